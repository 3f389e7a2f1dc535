"""The expected peak of a signal over its next n rows.

The rise from the present value to the peak is a linear function of the features below, fitted for
the absolute error by reweighted ridge regression. All are in units of the mean absolute rise.
"""

import math
from typing import Any

import numpy as np

from nexting.compiled import helper
from nexting.prediction.uncertainty.labels import N_SLOTS, NO_SLOT, Feedback
from nexting.prediction.uncertainty.means import ratio, rows_in, toward
from nexting.prediction.uncertainty.regression import (
    copy_features,
    predict,
    regression_type,
    update,
)
from nexting.state import record_type

# Each feature, with its weight before anything is learned.
PEAK_PRIOR = {
    "1": 0.0,
    "the predicted change": 0.25,
    "the predicted change, if it is up": 0.25,
    "the change to the peak of the predicted path": 0.0,
    "the change to the peak of the predicted path, if it is up": 0.25,
    "the change to the last known peak": 0.0,
    "the change to the mean of recent peaks": 0.0,
    "the last step": 0.0,
    "the mean size of recent steps, times √n": 0.5,
    "the distance from a short moving average": 0.0,
    "the distance from a longer one": 0.0,
    "the distance from a very long one": 0.0,
}
_FIRST_AVERAGE = 9  # among the features

# Each memory is so many rows, plus so many times n.
_AVERAGE_MEMORIES = ((2.0, 0.25), (5.0, 2.0), (100.0, 30.0))
_STEP_MEMORY = (5.0, 1.0)
_PEAK_MEMORY = (10.0, 4.0)

_LARGEST_FEATURE = 30.0  # units
_ERROR_FLOOR = 0.3  # units
_PENALTY = 1.0  # independent samples

_FEATURES = (float, (len(PEAK_PRIOR),))

PEAKS = record_type(
    regression=regression_type(len(PEAK_PRIOR)),
    labels=np.int64,
    unit=float,  # The mean absolute rise.
    rows=np.int64,  # In this episode.
    step=float,
    last_peak=float,
    mean_peak=float,
    averages=(float, (len(_AVERAGE_MEMORIES),)),
    x=_FEATURES,
    samples=(record_type(value=float, unit=float, x=_FEATURES), (N_SLOTS,)),
)


@helper
def follow_peak(state: Any, goal: Any, row: Feedback, learn: bool) -> float:
    """Take in a row, and return the expected peak."""
    step = 0.0 if np.isnan(row.step) else row.step
    _follow_signal(state, goal, row, step)
    if row.due != NO_SLOT:
        _take_label(state, goal, row, learn)
    _fill_features(state, goal, row, step)
    if row.taken != NO_SLOT:
        sample = state.samples[row.taken]
        sample.value = row.value
        sample.unit = state.unit
        copy_features(state.x, sample.x)
    return float(row.value + state.unit * predict(state.regression, state.x))


@helper
def _follow_signal(state: Any, goal: Any, row: Feedback, step: float) -> None:
    if row.starts or not state.rows:
        state.rows = 0
        state.last_peak = row.value
        state.mean_peak = row.value
    state.rows += 1
    state.step = toward(state.step, abs(step), min(rows_in(_STEP_MEMORY, goal), state.rows))
    for j, length in enumerate(_AVERAGE_MEMORIES):
        memory = min(rows_in(length, goal), state.rows)
        state.averages[j] = toward(state.averages[j], row.value, memory)


@helper
def _take_label(state: Any, goal: Any, row: Feedback, learn: bool) -> None:
    sample = state.samples[row.due]
    rise = min(max(row.label - sample.value, -row.travel), row.travel)  # Without jumps.
    memory = 1 + goal.density * rows_in(_PEAK_MEMORY, goal)
    state.last_peak = row.label
    state.mean_peak = toward(state.mean_peak, sample.value + rise, memory)
    if not learn:
        return
    state.labels += 1
    state.unit = toward(state.unit, abs(rise), min(state.labels, goal.memory))
    if sample.unit > 0:
        label = ratio(rise, sample.unit, _LARGEST_FEATURE)
        weight = 1 / max(abs(label - predict(state.regression, sample.x)), _ERROR_FLOOR)
        update(state.regression, sample.x, weight, label, goal.memory, _PENALTY * goal.overlap)


@helper
def _fill_features(state: Any, goal: Any, row: Feedback, step: float) -> None:
    """In the order of `PEAK_PRIOR`."""
    x = state.x
    x[0] = state.unit
    x[1] = row.predicted - row.value
    x[2] = max(x[1], 0.0)
    x[3] = row.highest - row.value
    x[4] = max(x[3], 0.0)
    x[5] = state.last_peak - row.value
    x[6] = state.mean_peak - row.value
    x[7] = step
    x[8] = state.step * math.sqrt(goal.rows)
    for j in range(len(state.averages)):
        x[_FIRST_AVERAGE + j] = row.value - state.averages[j]
    for j in range(len(x)):
        x[j] = ratio(x[j], state.unit, _LARGEST_FEATURE)
