"""The chance that a signal passes a limit within its next n rows.

It does so if its peak over those rows is above the limit. With s the scale of the error of the
expected peak, each of some levels v gives a feature asinh((v − limit)/s). The chance is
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
from nexting.features.records import Records, field_views
from nexting.prediction.models.task import Forecast
from nexting.prediction.uncertainty.labels import (
    N_SLOTS,
    NO_SLOT,
    Feedback,
    Goal,
    Labels,
    goal_table,
)
from nexting.prediction.uncertainty.peaks import Peaks
from nexting.prediction.uncertainty.regression import add_sample, improve, predict, regressions
from nexting.prediction.uncertainty.scale import ErrorScale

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


class Chances:
    """Gives the chance that each goal's peak is past its limit. The first goal's is in the
    column `first` of the predictions."""

    def __init__(self, goals: Sequence[Goal], first: int, n_uncertainty: int) -> None:
        self._goals = goal_table(goals)
        self._first = first
        self._labels = Labels(self._goals)
        self._peaks = Peaks(self._goals)
        self._scale = ErrorScale(self._goals, n_uncertainty)
        self._prior = np.array([*_PRIOR.values()])
        self._regressions = regressions(len(goals), self._prior)
        self._samples = np.zeros((len(goals), N_SLOTS, len(_PRIOR)))
        self._x = np.empty(len(_PRIOR))

    def fill(self, deltas: Deltas, forecast: Forecast, learn: bool, predicted: Floats) -> None:
        """Take in a block of rows, and write the chances into `predicted[row, prediction]`."""
        feedback = self._labels(deltas, forecast.changes)
        peaks = self._peaks(feedback, deltas.starts, learn)
        scales = self._scale(feedback, peaks, forecast.uncertainty, deltas.starts, learn)
        constants = self._goals, self._first, self._prior
        state = self._regressions, self._samples, self._x
        _follow(*constants, *state, feedback, peaks, scales, learn, predicted)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {
            "labels": self._labels.state(),
            "peaks": self._peaks.state(),
            "scale": self._scale.state(),
            "regressions": field_views(self._regressions),
            "samples": self._samples,
        }


@helper
def _feature(excess: float, scale: float) -> float:
    """How far a level is above the limit. A level exactly at the limit has not passed it."""
    if abs(excess) >= _FARTHEST * scale:
        return math.asinh((_FARTHEST if excess > 0 else -_FARTHEST) / _BEND)
    return math.asinh(excess / scale / _BEND)


@helper
def _chance(regression: Any, x: Floats) -> tuple[float, float]:
    logit = min(max(predict(regression, x), -_LARGEST_LOGIT), _LARGEST_LOGIT)
    return 1 / (1 + math.exp(-logit)), logit


@kernel
def _follow(
    goals: Records,
    first: int,
    prior: Floats,
    all_regressions: Records,
    samples: Floats,
    x: Floats,
    feedback: Feedback,
    peaks: Floats,
    scales: Floats,
    learn: bool,
    predicted: Floats,
) -> None:
    for k in range(len(goals)):
        goal = goals[k]
        limit = goal.sign * goal.limit
        regression = all_regressions[k]
        for t in range(len(peaks)):
            value = feedback.value[t, k]
            if np.isnan(value):
                predicted[t, first + k] = np.nan
                continue
            if learn and feedback.due[t, k] != NO_SLOT:
                sample = samples[k, feedback.due[t, k]]
                chance, logit = _chance(regression, sample)
                error = (feedback.label[t, k] > limit) - chance
                weight = max(chance * (1 - chance), 0.05 * abs(error), 1e-12)
                add_sample(regression, sample, weight, logit + error / weight, goal.memory)
                improve(regression, prior, 1 + goal.density * goal.rows)
            x[0] = 1.0
            x[1] = _feature(peaks[t, k] - limit, scales[t, k])
            x[2] = _feature(value - limit, scales[t, k])
            x[3] = _feature(feedback.predicted[t, k] - limit, scales[t, k])
            x[4] = _feature(feedback.highest[t, k] - limit, scales[t, k])
            x[5] = value > limit
            predicted[t, first + k] = _chance(regression, x)[0]
            if feedback.taken[t, k] != NO_SLOT:
                for j in range(len(x)):
                    samples[k, feedback.taken[t, k], j] = x[j]
