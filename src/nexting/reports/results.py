"""A prediction's score, in plain words and in the forms that the command and the report show."""

from dataclasses import asdict, dataclass

from nexting.prediction.outcome import Prediction
from nexting.prediction.scoring import Score

HEADINGS = ("Target", "Horizon", "Rows scored", "Error", "Persistence", "Ratio")

_CLEAR_WIN = 0.98


@dataclass(frozen=True)
class Result:
    """A prediction and its score."""

    prediction: Prediction
    score: Score

    @property
    def rival(self) -> str:
        """The guess that the prediction has to beat."""
        return "the mean so far" if self.prediction.is_sum else "persistence"

    @property
    def wins(self) -> bool:
        """Whether the prediction beats its rival by enough to matter."""
        return self.score.ratio is not None and self.score.ratio < _CLEAR_WIN

    @property
    def percent_less_error(self) -> int:
        """By how much it does so, rounded down."""
        return 0 if self.score.ratio is None else int(100 * (1 - self.score.ratio))

    @property
    def verdict(self) -> str:
        """Whether to trust the prediction, in a few words."""
        ratio = self.score.ratio
        if not self.score.scored_rows:
            return "cannot be scored" if self.prediction.question else "too short to score"
        if ratio is None:
            return f"does not beat {self.rival}, which made no error"
        if ratio >= 1:
            return f"does not beat {self.rival}"
        return f"beats {self.rival}" if self.wins else f"hardly differs from {self.rival}"

    @property
    def caveat(self) -> str | None:
        """What the score of a general question leaves out, or why there is none."""
        if (question := self.prediction.question) is None:
            return None
        needs = []
        if question.until is not None:
            within = "" if question.horizon is None else ", or the horizon ran out,"
            needs.append(f"{question.until!r} came{within} before the episode ended")
        if question.keep is not None:
            needs.append(f"{question.keep!r} really was kept for the whole return")
        condition = " and ".join(needs)
        if not self.score.scored_rows:
            return f"cannot be scored: there is no row after which {condition}"
        against = ", against the mean so far," if self.prediction.is_sum else ""
        return f"scored{against} only on rows after which {condition}; these may not be typical"

    def cells(self) -> list[str]:
        """A row of the table that has these `HEADINGS`."""
        prediction, score = self.prediction, self.score
        return [
            prediction.name if prediction.question else str(prediction.target),
            prediction.horizon or "–",
            f"{score.scored_rows:,}",
            _figure(score.mae),
            _figure(score.persistence_mae),
            "–" if score.ratio is None else f"{score.ratio:.3f}",
        ]

    def as_json(self) -> dict[str, object]:
        """An entry of `predict --json`."""
        prediction = self.prediction
        entry = {"target": prediction.target, "horizon": prediction.horizon, **asdict(self.score)}
        return entry | ({"name": prediction.name, "note": self.caveat} if self.caveat else {})


def _figure(value: float | None) -> str:
    """An error, to four digits or more.

    >>> _figure(0.123456), _figure(12345.6), _figure(1e12), _figure(None)
    ('0.1235', '12,346', '1e+12', '–')
    """
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.4g}"
