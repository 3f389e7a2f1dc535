"""`score`: the score of predictions that are already in memory."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats
from nexting.data.options import Request
from nexting.data.python_rows import read_episodes
from nexting.errors import InputError
from nexting.learners.signals import episode_starts
from nexting.prediction.horizons import Horizon
from nexting.prediction.scores.score import Score
from nexting.prediction.scores.tally import BATCH_ROWS, Rows, Tally
from nexting.prediction.targets.ahead import ValueAhead
from nexting.prediction.targets.mean import DiscountedMean
from nexting.prediction.targets.prediction import Prediction


def score(
    signal: ArrayLike,
    predicted: ArrayLike,
    horizon: float | str | None = None,
    *,
    rate: float | None = None,
    episode: ArrayLike | None = None,
    starts: ArrayLike | None = None,
    ahead: float | str | None = None,
    time: ArrayLike | None = None,
) -> Score:
    """Score predictions against what the signal then did, beside the best simple rule.

    The realised return of row t is (1 − γ) Σₖ γᵏ signal[t + 1 + k], with γ = 1 − 1/horizon. A row
    is scored where at least 99% of that weight lies within its episode. Missing values are left
    out, and the other weights are scaled to add up to 1.

    Args:
        signal: One value for each row, NaN or infinite where it is missing.
        predicted: The prediction made on each row, NaN where there is none.
        horizon: A number of rows, or a duration such as `"0.5s"`.
        rate: Rows a second, for a duration and for the daily and weekly rules.
        episode: Each row's episode label. No return crosses a change of label.
        starts: Or a mask of the rows that open episodes.
        ahead: In place of `horizon`, for predictions of the value exactly that much later.
        time: Each row's time. No return crosses a long gap in it, and it gives the rate.

    Examples:
        >>> print(score([0, 1, 2, 3], [1, 2, 2.5, 9], horizon=1))
        error 0.1667 against 1 for the best simple rule (persistence), on 3 rows
    """
    rate = None if rate is None else checks.positive("rate", rate)
    prediction = _prediction(horizon, ahead)
    values = _series("signal", signal)
    values = np.where(np.abs(values) > Request.max_magnitude, np.nan, values)
    predictions = _series("predicted", predicted, len(values))
    checks.finite("predicted", np.where(np.isnan(predictions), 0.0, predictions))
    cuts = episode_starts(starts, len(values))
    if clock := _clock_columns(len(values), time=time, episode=episode):
        clock_starts, rate = read_episodes(clock, rate)
        cuts |= clock_starts

    tally = Tally(prediction.at_rate(rate), rate)
    rows = Rows(values, predictions, cuts)
    for first in range(0, len(values), BATCH_ROWS):
        tally.add(rows.part(slice(first, first + BATCH_ROWS)))
    tally.finish()
    return replace(tally.score(), name=None)


def _prediction(horizon: object, ahead: object) -> Prediction:
    if (horizon is None) == (ahead is None):
        raise InputError("say what was predicted with one of horizon= and ahead=")
    if ahead is None:
        return DiscountedMean("signal", "signal", Horizon.parse(horizon).label)
    return ValueAhead("signal", "signal", Horizon.parse(ahead, "ahead").label)


def _clock_columns(n_rows: int, **columns: Any) -> dict[str, "pd.Series[Any]"]:
    """Those of the columns that were given. There are none for no rows."""
    given = {name: column for name, column in columns.items() if column is not None}
    for name, column in given.items():
        if np.shape(column) != (n_rows,):
            raise InputError(f"{name} has shape {np.shape(column)}; give one for each row")
    return {name: pd.Series(column) for name, column in given.items() if n_rows}


def _series(name: str, given: Any, length: int | None = None) -> Floats:
    series = checks.floats(name, given)
    if series.shape[1:] == (1,):
        series = series[:, 0]
    if series.ndim != 1 or length not in (None, len(series)):
        rows = "row" if length is None else f"of the signal's {length} rows"
        raise InputError(f"{name} has shape {series.shape}; give one value for each {rows}")
    return series
