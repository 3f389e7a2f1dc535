"""`Predictor.forecast`: the checks of a plan, its path, and the frame that is returned."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.data.log import ReadingState
from nexting.data.log_warnings import warn
from nexting.data.names import is_known, listed, matches
from nexting.data.python_rows import read_seconds
from nexting.data.time import duration_in_words
from nexting.errors import InputError
from nexting.prediction.engine import Engine
from nexting.prediction.intake import Intake
from nexting.prediction.known import PlanColumns, padded, plan_columns, plan_values
from nexting.prediction.paths import PathValues

ROWS_AHEAD = "rows ahead"
"""The name of a forecast's index, and of the first column in its file."""

FAR = 0.5
"""A value is far if it lies beyond those seen by this share of their span."""

_WIDEST = 100.0  # times the usual interval
_UNEVEN = 0.5  # share of a step


def forecast(
    intake: Intake, reading: ReadingState, missing: Sequence[str], plan: object
) -> pd.DataFrame:
    """The paths from the last row. `missing` has the words that the user gave for "no value"."""
    engine = intake.engine
    assert engine.paths
    coming = intake.waiting.coming
    n_rows = min(len(coming), engine.paths.length) if engine.reach else engine.paths.length
    controls = np.empty((n_rows, 0))
    if plan is not None:
        cells = plan_columns(plan, "the plan")
        read = partial(plan_values, cells, reading=reading, missing=missing, what="the plan")
        coming = engine.columns.known_signals(read(engine.columns.known))
        controls = read(_planned_controls(cells, engine, reading))
        n_rows = _check_plan(cells, engine, reading)
    if not n_rows:
        raise InputError(
            f"the forecast needs the coming values of {listed(engine.columns.known)}; "
            "give a plan (--plan)"
        )
    planned = np.hstack([controls, padded(coming, n_rows)])
    if engine.controls and controls.size:
        engine.controls.check()
        path = engine.controls.path(planned, _widths_for(planned, engine))
    else:
        is_other_plan = plan is not None and engine.reach and not intake.waiting.parts
        other = padded(coming, engine.reach) if is_other_plan else None
        path = intake.caught_up(coming).engine.path(_widths_for(planned, engine), other)
    return _forecast_frame(path, engine.settings.targets, plan)


def _check_plan(plan: PlanColumns, engine: Engine, reading: ReadingState) -> int:
    """Refuse a plan whose rows are not the coming rows. Return their number."""
    assert engine.paths
    n_rows = len(next(iter(plan.values()), ()))
    if not n_rows:
        raise InputError("the plan has no rows")
    if n_rows > engine.paths.length:
        raise InputError(
            f"the plan is longer than the path of {engine.paths.length:,} rows; "
            "shorten it, or learn a longer path (--path)"
        )
    if not len(engine.spans):
        warn("the model has no known inputs or controls, so only the plan's length is used")
    _check_times(plan, engine, reading)
    return n_rows


def _planned_controls(plan: PlanColumns, engine: Engine, reading: ReadingState) -> list[str]:
    """The controls that must be read from a plan: all of them, or none if it means to set none."""
    controls = engine.columns.controls
    if not engine.reach or any(is_known(name, plan) for name in controls):
        return controls
    strangers = [name for name in plan if not is_known(name, reading.schema.columns)]
    if controls and strangers:
        warn(
            f"the plan has {listed(strangers)} but not {listed(controls)}, so the forecast "
            "supposes that the controls are chosen as usual"
        )
    return []


def _check_times(plan: PlanColumns, engine: Engine, reading: ReadingState) -> None:
    time = reading.schema.time
    rate = engine.columns.rate
    if not (time and rate and time.kind != "time of day" and engine.columns.days_a_week == 7):
        return
    if not (found := matches(time.name, plan)):
        return
    seconds = read_seconds(plan[found[0]], reading)
    steps = np.diff(seconds, prepend=reading.clock.second)
    is_uneven = np.abs(steps * rate - 1) > _UNEVEN
    if is_uneven.any():
        row = int(is_uneven.argmax())
        side = "before" if steps[row] < 0 else "after"
        earlier = f"its row {row}" if row else "the model's last row"
        raise InputError(
            f"the plan has a gap or an odd step in {time.name!r}: its row {row + 1} is "
            f"{duration_in_words(abs(steps[row]))} {side} {earlier}, and the model has a row every "
            f"{duration_in_words(1 / rate)}; give each of the coming rows, or leave out that column"
        )


def _widths_for(planned: Floats, engine: Engine) -> Floats:
    """The factor by which each row's interval is widened. Values far out get a warning.

    From the first such value on, it is 1 plus the distance, in spans of the values seen.

    Args:
        planned: `[row, signal]`: the controls, if the plan has them, and then the known signals.
    """
    first = len(engine.spans) - planned.shape[1]
    lowest, highest = engine.spans[first:].T
    beyond = np.fmax(np.fmax(lowest - planned, planned - highest), 0)
    has_moved = highest > lowest
    spans = np.where(has_moved, beyond / np.where(has_moved, highest - lowest, 1), beyond > 0)
    spans[spans <= FAR] = 0
    if spans.any():
        places = np.array(engine.columns.planned_places[first:])[spans.any(axis=0)]
        warn(
            f"the plan is far outside the values seen of {listed(engine.columns.holding(places))}, "
            f"first on its row {spans.any(axis=1).argmax() + 1}; the forecast is unsure from there"
        )
    widths: Floats = 1 + np.maximum.accumulate(spans.max(axis=1, initial=0))
    return np.minimum(widths, _WIDEST)


def _forecast_frame(path: PathValues, targets: Sequence[str], plan: object) -> pd.DataFrame:
    """Each target, followed by its bounds. A plan that is a frame gives its index."""
    columns = {}
    for place, name in enumerate(targets):
        columns[name] = path.predicted[:, place]
        if path.low is not None and path.high is not None:
            columns[f"{name}:low"] = path.low[:, place]
            columns[f"{name}:high"] = path.high[:, place]
    if isinstance(plan, pd.DataFrame | pd.Series):
        return pd.DataFrame(columns, plan.index)
    return pd.DataFrame(columns, pd.RangeIndex(1, len(path.predicted) + 1, name=ROWS_AHEAD))
