"""How far predictions fell from the realised return, beside persistence."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats
from nexting.data.episodes import episode_changes, labels
from nexting.errors import InputError
from nexting.learners.signals import episode_starts
from nexting.prediction.columns import MAX_MAGNITUDE
from nexting.prediction.horizons import Horizon
from nexting.prediction.returns import realised_returns


@dataclass(frozen=True)
class Score:
    """Mean absolute errors against the realised return, which are None if no row was scored.

    Attributes:
        scored_rows: The rows with a value, a prediction, and 99% of their return's weight observed.
        mae: The prediction's error.
        persistence_mae: On the same rows, the error of "it stays where it is". For a question that
            ends at an event, the error of "the same as the mean so far".
    """

    scored_rows: int
    mae: float | None
    persistence_mae: float | None

    @property
    def ratio(self) -> float | None:
        """`mae` over `persistence_mae`: below 1 is useful. None if persistence made no error."""
        return (
            self.mae / self.persistence_mae
            if self.mae is not None and self.persistence_mae
            else None
        )

    def __str__(self) -> str:
        if not self.scored_rows:
            return "too short to score"
        return (
            f"error {self.mae:.4g} against persistence's {self.persistence_mae:.4g}, "
            f"on {self.scored_rows:,} rows"
        )


class Tally:
    """Adds up one prediction's errors."""

    def __init__(self) -> None:
        self._rows, self._error, self._baseline_error = 0, 0.0, 0.0

    def add(self, predicted: Floats, baseline: Floats, realised: Floats) -> Bools:
        """Count the rows on which all three are known, and return them as a mask."""
        errors, baseline_errors = np.abs(predicted - realised), np.abs(baseline - realised)
        scored: Bools = ~np.isnan(errors + baseline_errors)
        self._rows += int(scored.sum())
        self._error += float(errors[scored].sum())
        self._baseline_error += float(baseline_errors[scored].sum())
        return scored

    def score(self) -> Score:
        """The score of the rows so far."""
        if not self._rows:
            return Score(0, None, None)
        return Score(self._rows, self._error / self._rows, self._baseline_error / self._rows)


def score(
    signal: ArrayLike,
    predicted: ArrayLike,
    horizon: float | str,
    *,
    rate: float | None = None,
    episode: ArrayLike | None = None,
    starts: ArrayLike | None = None,
) -> Score:
    """Score predictions against what the signal then did, beside persistence.

    The realised return of row t is (1 − γ) Σₖ γᵏ signal[t + 1 + k], with γ = 1 − 1/horizon. A row
    is scored where at least 99% of that weight was observed, and the weight is renormalised.

    Args:
        signal: One value for each row, NaN or infinite where it is missing.
        predicted: The prediction made on each row, NaN where there is none.
        horizon: A number of rows, or a duration such as `"0.5s"`.
        rate: Rows a second, for a duration.
        episode: Each row's episode label. No return crosses a change of label.
        starts: Or a mask of the rows that open episodes.

    Examples:
        >>> score([0, 1, 2, 3], [1, 2, 2.5, 9], horizon=1)
        Score(scored_rows=3, mae=0.16666666666666666, persistence_mae=1.0)
    """
    rows = Horizon.parse(horizon).rows(None if rate is None else checks.positive("rate", rate))
    values = _series("signal", signal)
    values = np.where(np.abs(values) > MAX_MAGNITUDE, np.nan, values)
    predictions = _series("predicted", predicted, len(values))
    checks.finite("predicted", np.where(np.isnan(predictions), 0.0, predictions))
    cuts = episode_starts(starts, len(values))
    if episode is not None:
        if np.shape(episode) != values.shape:
            raise InputError(f"episode has shape {np.shape(episode)}; give one label for each row")
        cuts |= episode_changes(labels(episode), "")[0]
    tally = Tally()
    tally.add(predictions, values, realised_returns(values, 1 - 1 / rows, cuts)[0])
    return tally.score()


def _series(name: str, given: Any, length: int | None = None) -> Floats:
    series = checks.floats(name, given)
    series = series[:, 0] if series.shape[1:] == (1,) else series
    if series.ndim != 1 or length not in (None, len(series)):
        rows = "row" if length is None else f"of the signal's {length} rows"
        raise InputError(f"{name} has shape {series.shape}; give one value for each {rows}")
    return series
