"""How far a prediction fell from what really came, beside the best simple rule."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Score:
    """One prediction's errors. All are measured on the same rows, and are None if there are none.

    Attributes:
        scored_rows: The rows that have a prediction and a realised value.
        mae: The prediction's mean absolute error.
        persistence_mae: The error of "it stays where it is". For a question that ends at an
            event, the error of "the same as the mean so far".
        name: The prediction's name. `score` is not told one.
        baseline: The name of the simple rule with the least error, such as `"running mean"`.
        baseline_mae: That rule's error.
        coverage: With an interval, the share of rows on which it held the realised value.
        brier: For the chance of a limit, its mean squared error. A chance has no absolute errors.
        baseline_brier: The same for the best simple rule.
        note: Why no row was scored, or which rows a question's score leaves out.
    """

    scored_rows: int
    mae: float | None
    persistence_mae: float | None
    name: str | None = field(default=None, compare=False)
    baseline: str | None = None
    baseline_mae: float | None = None
    coverage: float | None = None
    brier: float | None = None
    baseline_brier: float | None = None
    note: str | None = None

    @property
    def ratio(self) -> float | None:
        """`mae` over `persistence_mae`. None if persistence made no error."""
        return _ratio(self.mae, self.persistence_mae)

    @property
    def baseline_ratio(self) -> float | None:
        """The error over the best simple rule's: below 1 is useful. None if that made no error."""
        if self.brier is not None:
            return _ratio(self.brier, self.baseline_brier)
        return _ratio(self.mae, self.baseline_mae)

    def __str__(self) -> str:
        if not self.scored_rows:
            return self.note or "too short to score"
        if self.brier is not None:
            errors = f"Brier score {self.brier:.4g} against {self.baseline_brier:.4g}"
        elif self.baseline_mae is not None:
            errors = f"error {self.mae:.4g} against {self.baseline_mae:.4g}"
        else:
            errors = f"error {self.mae:.4g} against {self.persistence_mae:.4g}"
        rule = self.baseline or "persistence"
        return f"{errors} for the best simple rule ({rule}), on {self.scored_rows:,} rows"


def _ratio(error: float | None, other: float | None) -> float | None:
    return error / other if error is not None and other else None
