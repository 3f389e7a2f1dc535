"""The chance that a signal passes a limit within its next n rows.

It does so if its peak over those rows is above the limit. With s the scale of the error of the
expected peak, each of some levels v gives a feature asinh((v − limit)/2s). The chance is
p = 1/(1 + exp(−w·x)), a logistic regression, fitted by reweighted ridge regression: a sample has
the weight u = p(1 − p) and the label w·x + (1[passed] − p)/u.

At first only the expected peak has a weight. The peak and its scale are learned on every row, so
the chance is useful even for a limit that has never been passed.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.features.changes import Deltas
from nexting.prediction.models.interface import Forecast
from nexting.prediction.uncertainty.goals import Goal, goal_table
from nexting.prediction.uncertainty.labels import N_SLOTS, NO_SLOT, QUEUE, Feedback, follow_labels
from nexting.prediction.uncertainty.peaks import PEAK_PRIOR, PEAKS, follow_peak
from nexting.prediction.uncertainty.regression import (
    copy_features,
    predict,
    regression_type,
    set_prior,
    update,
)
from nexting.prediction.uncertainty.scale import SCALE_PRIOR, follow_scale, scale_type
from nexting.state import Records, field_views, records

# Each feature, with its weight before anything is learned.
_PRIOR = {
    "1": 0.0,
    "the expected peak": 3.0,
    "the present value": 0.0,
    "the predicted value": 0.0,
    "the peak of the predicted path": 0.0,
    "whether the present value is past the limit": 0.0,
}

_BEND = 2.0  # scales. A feature is linear up to about this distance, and logarithmic beyond.
_FARTHEST = 1000.0  # scales
_LARGEST_LOGIT = 30.0
_LARGEST_CORRECTION = 20.0  # How far a sample's label can be from w·x.
_LEAST_WEIGHT = 1e-12
_PENALTY = 0.3  # independent samples


class Chances:
    """Gives the chance that each goal's peak is past its limit.

    Args:
        first: The column of the first goal's chance among the predictions.
    """

    def __init__(self, goals: Sequence[Goal], first: int, n_uncertainty: int) -> None:
        self._goals = goal_table(goals)
        self._first = first
        self._state = records(
            len(goals),
            queue=QUEUE,
            peak=PEAKS,
            scale=scale_type(n_uncertainty),
            regression=regression_type(len(_PRIOR)),
            x=(float, (len(_PRIOR),)),
            samples=(float, (N_SLOTS, len(_PRIOR))),
        )
        set_prior(self._state["peak"]["regression"], PEAK_PRIOR.values())
        set_prior(self._state["scale"]["regression"], SCALE_PRIOR.values())
        set_prior(self._state["regression"], _PRIOR.values())

    def fill(self, deltas: Deltas, forecast: Forecast, learn: bool, predicted: Floats) -> None:
        """Take in a block of rows, and write the chances into `predicted[row, prediction]`."""
        _give_chances(self._goals, self._state, self._first, deltas, *forecast, learn, predicted)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return field_views(self._state)


@kernel
def _give_chances(
    goals: Records,
    states: Records,
    first: int,
    deltas: Deltas,
    changes: Floats,
    uncertainty: Floats,
    learn: bool,
    predicted: Floats,
) -> None:
    for k in range(len(goals)):
        goal = goals[k]
        state = states[k]
        for t in range(len(changes)):
            if np.isnan(deltas.held[t, goal.signal]):
                predicted[t, first + k] = np.nan
                continue
            row = follow_labels(state.queue, goal, deltas, changes, t)
            peak = follow_peak(state.peak, goal, row, learn)
            scale = follow_scale(state.scale, goal, row, peak, uncertainty[t, goal.source], learn)
            if learn and row.due != NO_SLOT:
                _learn(state, goal, row)
            _fill_features(state.x, goal.sign * goal.limit, row, peak, scale)
            if row.taken != NO_SLOT:
                copy_features(state.x, state.samples[row.taken])
            predicted[t, first + k] = _sigmoid(_logit(state.regression, state.x))


@helper
def _logit(regression: Any, x: Floats) -> float:
    return min(max(predict(regression, x), -_LARGEST_LOGIT), _LARGEST_LOGIT)


@helper
def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@helper
def _learn(state: Any, goal: Any, row: Feedback) -> None:
    x = state.samples[row.due]
    logit = _logit(state.regression, x)
    chance = _sigmoid(logit)
    error = (row.label > goal.sign * goal.limit) - chance
    weight = max(chance * (1 - chance), abs(error) / _LARGEST_CORRECTION, _LEAST_WEIGHT)
    label = logit + error / weight
    update(state.regression, x, weight, label, goal.memory, _PENALTY * goal.overlap)


@helper
def _fill_features(x: Floats, limit: float, row: Feedback, peak: float, scale: float) -> None:
    """In the order of `_PRIOR`."""
    x[0] = 1.0
    x[1] = _feature(peak - limit, scale)
    x[2] = _feature(row.value - limit, scale)
    x[3] = _feature(row.predicted - limit, scale)
    x[4] = _feature(row.highest - limit, scale)
    x[5] = row.value > limit


@helper
def _feature(excess: float, scale: float) -> float:
    """How far a level is above the limit. A level exactly at the limit has not passed it."""
    if abs(excess) >= _FARTHEST * scale:
        return math.asinh((_FARTHEST if excess > 0 else -_FARTHEST) / _BEND)
    return math.asinh(excess / scale / _BEND)
