"""The size of error to expect on each row.

With u the running mean of the absolute errors |e|, the scale is s = u exp(w·x). The features x are
the target's level, the time since its last value, and log(c/c̄ + floor) for each of some clues c
with running mean c̄: the recent steps, the recent errors, the predicted change, and the model's own
measures of uncertainty. The scale is not raised past half of the range that the target has had.

w maximises the likelihood of a Laplace distribution of scale s. That is a generalised linear model,
fitted by Fisher scoring: ridge regression on the label w·x + |e|/s − 1.
Nelder and Wedderburn (1972), https://doi.org/10.2307/2344614
"""

import math
from typing import Any

import numpy as np

from nexting.arrays import Floats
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

# Each feature, with its weight before anything is learned. The model's own clues follow these.
SCALE_PRIOR = {
    "1": 0.0,
    "the level": 0.0,
    "the predicted level": 0.0,
    "the time since the last value": 0.5,
    "steps, short memory": 0.1,
    "steps, medium memory": 0.2,
    "steps, long memory": 0.0,
    "errors, short memory": 0.1,
    "errors, medium memory": 0.3,
    "the size of the predicted change": 0.0,
}
_FIRST_CLUE = 4  # among the features

# Each memory is so many rows, plus so many horizons.
_STEP_MEMORIES = ((2.0, 0.125), (10.0, 2.0), (100.0, 16.0))
_ERROR_MEMORIES = ((2.0, 0.5), (20.0, 4.0))

# Places among the clues.
_FIRST_ERROR = len(_STEP_MEMORIES)
_CHANGE = _FIRST_ERROR + len(_ERROR_MEMORIES)
_FIRST_OF_MODEL = _CHANGE + 1

_FLOOR = 0.02  # of a clue's ratio to its mean
_LARGEST_RATIO = 100.0  # of a clue to its mean
_LARGEST_LEVEL = 4.0  # mean absolute deviations
_LARGEST_EXPONENT = 5.0
_LARGEST_ERROR = 6.0  # scales. A larger error teaches no more than this one.
_PENALTY = 1.0  # independent samples


def scale_type(n_uncertainty: int) -> np.dtype[Any]:
    """The state for one goal, whose model gives `n_uncertainty` clues."""
    n_features = len(SCALE_PRIOR) + n_uncertainty
    features = (float, (n_features,))
    clues = (float, (n_features - _FIRST_CLUE,))
    usual = record_type(
        rows=np.int64,
        labels=np.int64,
        level=float,
        deviation=float,
        lowest=float,
        highest=float,
        step=float,
        error=float,
        clues=clues,
    )
    sample = record_type(value=float, predicted=float, unit=float, x=features)
    return record_type(
        regression=regression_type(n_features),
        usual=usual,  # Long running means. Like the regression, they change only by learning.
        age=np.int64,  # Rows since the last value.
        clues=clues,
        x=features,
        samples=(sample, (N_SLOTS,)),
    )


@helper
def follow_scale(
    state: Any, goal: Any, row: Feedback, predicted: float, uncertainty: Floats, learn: bool
) -> float:
    """Take in a row, and return the absolute error to expect of `predicted`."""
    usual = state.usual
    if row.starts:
        state.age = 0
        copy_features(usual.clues, state.clues)
    if row.due != NO_SLOT:
        _take_label(state, goal, row, learn)
    _follow_clues(state, goal, row, predicted, uncertainty, learn)
    _fill_features(state, goal, row.value, predicted)
    if row.taken != NO_SLOT:
        sample = state.samples[row.taken]
        sample.value = row.value
        sample.predicted = predicted
        sample.unit = usual.error
        copy_features(state.x, sample.x)
    # Until an error is known, the target is taken for a random walk.
    unit = usual.error if usual.error > 0 else usual.step * math.sqrt(goal.rows)
    span = max(usual.highest, row.value) - min(usual.lowest, row.value)
    return float(min(unit * math.exp(_exponent(state.regression, state.x)), max(unit, span / 2)))


@helper
def _exponent(regression: Any, x: Floats) -> float:
    return min(max(predict(regression, x), -_LARGEST_EXPONENT), _LARGEST_EXPONENT)


@helper
def _take_label(state: Any, goal: Any, row: Feedback, learn: bool) -> None:
    usual = state.usual
    sample = state.samples[row.due]
    without_jumps = row.travel + abs(sample.predicted - sample.value)
    error = min(abs(row.label - sample.predicted), without_jumps)  # So a spike swamps no mean.
    if learn:
        usual.labels += 1
        usual.error = toward(usual.error, error, min(usual.labels, goal.memory))
    for j, length in enumerate(_ERROR_MEMORIES):
        memory = min(1 + goal.density * rows_in(length, goal), max(usual.labels, 1))
        state.clues[_FIRST_ERROR + j] = toward(state.clues[_FIRST_ERROR + j], error, memory)
        usual.clues[_FIRST_ERROR + j] = usual.error
    if learn and sample.unit > 0:
        exponent = _exponent(state.regression, sample.x)
        label = exponent + ratio(error, sample.unit * math.exp(exponent), _LARGEST_ERROR) - 1
        update(state.regression, sample.x, 1.0, label, goal.memory, _PENALTY * goal.overlap)


@helper
def _follow_clues(
    state: Any, goal: Any, row: Feedback, predicted: float, uncertainty: Floats, learn: bool
) -> None:
    state.clues[_CHANGE] = abs(predicted - row.value)
    for j in range(len(uncertainty)):
        state.clues[_FIRST_OF_MODEL + j] = uncertainty[j]
    if np.isnan(row.step):
        state.age += 1
        return
    state.age = 0
    if learn:
        _learn_usual(state.usual, state.clues, row, goal.memory / goal.density)
    for j, length in enumerate(_STEP_MEMORIES):
        memory = min(rows_in(length, goal), max(state.usual.rows, 1))
        state.clues[j] = toward(state.clues[j], abs(row.step), memory)


@helper
def _learn_usual(usual: Any, clues: Floats, row: Feedback, memory: float) -> None:
    usual.lowest = min(usual.lowest, row.value) if usual.rows else row.value
    usual.highest = max(usual.highest, row.value) if usual.rows else row.value
    usual.rows += 1
    memory = min(usual.rows, memory)
    distance = row.value - usual.level
    if usual.rows > 1:
        largest = _LARGEST_RATIO * (usual.deviation + abs(row.step))
        distance = min(max(distance, -largest), largest)
        usual.deviation = toward(usual.deviation, abs(distance), memory)
    usual.level = toward(usual.level, usual.level + distance, memory)
    usual.step = toward(usual.step, abs(row.step), memory)
    for j in range(_FIRST_ERROR):
        usual.clues[j] = usual.step
    for j in range(_CHANGE, len(clues)):
        clue = min(clues[j], _LARGEST_RATIO * (usual.clues[j] + usual.step))
        usual.clues[j] = toward(usual.clues[j], clue, memory)


@helper
def _fill_features(state: Any, goal: Any, value: float, predicted: float) -> None:
    """In the order of `SCALE_PRIOR`."""
    usual = state.usual
    x = state.x
    x[0] = 1.0
    x[1] = ratio(value - usual.level, usual.deviation, _LARGEST_LEVEL) / 2
    x[2] = ratio(predicted - usual.level, usual.deviation, _LARGEST_LEVEL) / 2
    x[3] = math.log(1 + state.age / goal.rows) if state.age else 0.0
    for j in range(len(state.clues)):
        relative = max(ratio(state.clues[j], usual.clues[j], _LARGEST_RATIO), 0.0)
        x[_FIRST_CLUE + j] = math.log(relative + _FLOOR) if usual.clues[j] > 0 else 0.0
