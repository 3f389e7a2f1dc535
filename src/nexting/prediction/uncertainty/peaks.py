"""The expected peak of a signal over its next n rows.

The rise from the present value to the peak is a linear function of the features below, fitted for
the absolute error by reweighted ridge regression. All are in units of the mean absolute rise.
"""

import math
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.features.records import Records, field_views, records
from nexting.prediction.uncertainty.labels import N_SLOTS, NO_SLOT, Feedback
from nexting.prediction.uncertainty.regression import add_sample, improve, predict, regressions
from nexting.prediction.uncertainty.scale import ratio, toward

# Each feature, with its weight before anything is learned.
_PRIOR = {
    "1": 0.0,
    "the predicted change": 0.25,
    "that, where it is a rise": 0.25,
    "the rise to the peak of the predicted path": 0.0,
    "that, where it is a rise ": 0.25,
    "the rise to the last known peak": 0.0,
    "the rise to the mean of recent peaks": 0.0,
    "the last step": 0.0,
    "the mean size of recent steps, times √n": 0.5,
    "the distance from a short moving average": 0.0,
    "the distance from a longer one": 0.0,
    "the distance from a very long one": 0.0,
}
_FIRST_AVERAGE = 9

# Moving averages have a memory of so many rows, plus so many times n.
_AVERAGE_MEMORIES = ((2.0, 0.25), (5.0, 2.0), (100.0, 30.0))
_STEP_MEMORY = (5.0, 1.0)
_PEAK_MEMORY = (10.0, 4.0)

_LARGEST_FEATURE = 30.0  # units
_ERROR_FLOOR = 0.3  # units


class Peaks:
    """Learns each goal's `PEAK` label."""

    def __init__(self, goals: Records) -> None:
        features = (float, (len(_PRIOR),))
        self._goals = goals
        self._prior = np.array([*_PRIOR.values()])
        self._regressions = regressions(len(goals), self._prior)
        self._usual = records(len(goals), labels=np.int64, rise=float)
        self._recent = records(
            len(goals),
            rows=np.int64,  # in this episode
            step=float,
            last_peak=float,
            mean_peak=float,
            averages=(float, (len(_AVERAGE_MEMORIES),)),
            x=features,
        )
        self._samples = records((len(goals), N_SLOTS), value=float, unit=float, x=features)

    def __call__(self, feedback: Feedback, starts: Bools, learn: bool) -> Floats:
        """The expected peaks, `[row, goal]`."""
        peaks = np.empty(feedback.value.shape)
        state = self._regressions, self._usual, self._recent, self._samples
        _follow(self._goals, self._prior, *state, feedback, starts, learn, peaks)
        return peaks

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {
            "regressions": field_views(self._regressions),
            "usual": field_views(self._usual),
            "recent": field_views(self._recent),
            "samples": field_views(self._samples),
        }


@helper
def _follow_signal(recent: Any, value: float, step: float, n: float) -> None:
    if not recent.rows:
        recent.last_peak = value
        recent.mean_peak = value
    recent.rows += 1
    rows, times = _STEP_MEMORY
    recent.step = toward(recent.step, abs(step), min(rows + times * n, recent.rows))
    for j, (rows, times) in enumerate(_AVERAGE_MEMORIES):
        recent.averages[j] = toward(recent.averages[j], value, min(rows + times * n, recent.rows))


@helper
def _fill_features(
    recent: Any, value: float, step: float, change: float, path_rise: float, n: float, unit: float
) -> None:
    x = recent.x
    x[0] = unit
    x[1] = change
    x[2] = max(change, 0.0)
    x[3] = path_rise
    x[4] = max(path_rise, 0.0)
    x[5] = recent.last_peak - value
    x[6] = recent.mean_peak - value
    x[7] = step
    x[8] = recent.step * math.sqrt(n)
    for j in range(len(recent.averages)):
        x[_FIRST_AVERAGE + j] = value - recent.averages[j]
    for j in range(len(x)):
        x[j] = ratio(x[j], unit, _LARGEST_FEATURE)


@kernel
def _follow(
    goals: Records,
    prior: Floats,
    all_regressions: Records,
    all_usual: Records,
    all_recent: Records,
    samples: Records,
    feedback: Feedback,
    starts: Bools,
    learn: bool,
    peaks: Floats,
) -> None:
    for k in range(len(goals)):
        goal = goals[k]
        regression = all_regressions[k]
        usual = all_usual[k]
        recent = all_recent[k]
        for t in range(len(starts)):
            value = feedback.value[t, k]
            step = feedback.step[t, k]
            if np.isnan(value):
                peaks[t, k] = np.nan
                continue
            if starts[t]:
                recent.rows = 0
            if np.isnan(step):
                step = 0.0
            _follow_signal(recent, value, step, goal.rows)

            # Learn from the peak that has arrived.
            if feedback.due[t, k] != NO_SLOT:
                sample = samples[k, feedback.due[t, k]]
                travel = feedback.travel[t, k]
                rise = min(max(feedback.label[t, k] - sample.value, -travel), travel)
                rows, times = _PEAK_MEMORY
                memory = 1 + goal.density * (rows + times * goal.rows)
                recent.last_peak = feedback.label[t, k]
                recent.mean_peak = toward(recent.mean_peak, sample.value + rise, memory)
                if learn:
                    usual.labels += 1
                    usual.rise = toward(usual.rise, abs(rise), min(usual.labels, goal.memory))
                if learn and sample.unit > 0:
                    label = ratio(rise, sample.unit, _LARGEST_FEATURE)
                    weight = 1 / max(abs(label - predict(regression, sample.x)), _ERROR_FLOOR)
                    add_sample(regression, sample.x, weight, label, goal.memory)
                    improve(regression, prior, 1 + goal.density * goal.rows)

            # Predict.
            change = feedback.predicted[t, k] - value
            path_rise = feedback.highest[t, k] - value
            _fill_features(recent, value, step, change, path_rise, goal.rows, usual.rise)
            peaks[t, k] = value + usual.rise * predict(regression, recent.x)
            if feedback.taken[t, k] != NO_SLOT:
                sample = samples[k, feedback.taken[t, k]]
                sample.value = value
                sample.unit = usual.rise
                for j in range(len(recent.x)):
                    sample.x[j] = recent.x[j]
