"""The size of error to expect on each row.

With u the running mean of the absolute errors |e|, the scale is s = u exp(w·x). The features x are
the target's level, the time since its last value, and log(c/c̄ + floor) for each of some clues c
with running mean c̄: the recent steps, the recent errors, the predicted change, and the model's own
measures of uncertainty.

w maximises the likelihood of a Laplace distribution of scale s. That is a generalised linear model,
fitted by Fisher scoring: ridge regression on the label w·x + |e|/s − 1.
Nelder and Wedderburn (1972), https://doi.org/10.2307/2344614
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

# Recent means have a memory of so many rows, plus so many horizons.
_STEP_MEMORIES = ((2.0, 0.125), (10.0, 2.0), (100.0, 16.0))
_ERROR_MEMORIES = ((2.0, 0.5), (20.0, 4.0))

# The clues, in order: recent steps, recent errors, the predicted change, and the model's own.
_FIRST_ERROR = len(_STEP_MEMORIES)
_CHANGE = _FIRST_ERROR + len(_ERROR_MEMORIES)
_N_OWN_CLUES = _CHANGE + 1

# The features, in order: these, and then one for each clue.
_BIAS = 0
_LEVEL = 1
_PREDICTED_LEVEL = 2
_AGE = 3
_FIRST_CLUE = 4

_PRIOR = (0.0, 0.0, 0.0, 0.5, 0.1, 0.2, 0.0, 0.1, 0.3, 0.0)
_FLOOR = 0.02
_LARGEST_RATIO = 100.0  # of a clue to its mean
_LARGEST_LEVEL = 4.0  # mean absolute deviations
_LARGEST_EXPONENT = 5.0
_LARGEST_ERROR = 6.0  # scales. A larger error teaches no more than this one.
_NEGLIGIBLE = 1e-290  # Keeps decaying means out of the slow subnormal range.


class ErrorScale:
    """Learns the expected absolute error of a prediction of each goal's label."""

    def __init__(self, goals: Records, n_uncertainty: int) -> None:
        n_clues = _N_OWN_CLUES + n_uncertainty
        features = (float, (_FIRST_CLUE + n_clues,))
        self._goals = goals
        self._prior = np.append(_PRIOR, np.zeros(n_uncertainty))
        self._regressions = regressions(len(goals), self._prior)
        self._recent = records(len(goals), age=np.int64, clues=(float, (n_clues,)), x=features)
        self._usual = records(
            len(goals),
            rows=np.int64,
            labels=np.int64,
            level=float,
            deviation=float,
            step=float,
            error=float,
            clues=(float, (n_clues,)),
        )
        self._samples = records(
            (len(goals), N_SLOTS), value=float, predicted=float, unit=float, x=features
        )

    def __call__(
        self, feedback: Feedback, predicted: Floats, uncertainty: Floats, starts: Bools, learn: bool
    ) -> Floats:
        """The scale of the error of `predicted`, both `[row, goal]`.

        Args:
            uncertainty: A model's features, `[row, source, feature]`.
        """
        scales = np.empty(predicted.shape)
        state = self._regressions, self._recent, self._usual, self._samples
        rows = feedback, predicted, uncertainty, starts
        _follow(self._goals, self._prior, *state, *rows, learn, scales)
        return scales

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {
            "regressions": field_views(self._regressions),
            "recent": field_views(self._recent),
            "usual": field_views(self._usual),
            "samples": field_views(self._samples),
        }


@helper
def toward(mean: float, value: float, memory: float) -> float:
    """One step of a running mean."""
    moved = mean + (value - mean) / memory
    return moved if abs(moved) > _NEGLIGIBLE else 0.0


@helper
def ratio(value: float, unit: float, largest: float) -> float:
    """value/unit, cut down to ±largest. It is 0 if the unit is."""
    return min(max(value / unit, -largest), largest) if unit > 0 else 0.0


@helper
def absolute_error(sample: Any, label: float, travel: float) -> float:
    """|label − prediction|, with any jump cut down, so that a spike swamps no mean."""
    return float(min(abs(label - sample.predicted), travel + abs(sample.predicted - sample.value)))


@helper
def _scale(regression: Any, x: Floats, unit: float) -> tuple[float, float]:
    exponent = min(max(predict(regression, x), -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    return unit * math.exp(exponent), exponent


@helper
def _learn_usual(usual: Any, recent: Any, value: float, step: float, memory: float) -> None:
    usual.rows += 1
    memory = min(usual.rows, memory)
    distance = value - usual.level
    if usual.rows > 1:
        largest = _LARGEST_RATIO * (usual.deviation + abs(step))
        distance = min(max(distance, -largest), largest)
        usual.deviation = toward(usual.deviation, abs(distance), memory)
    usual.level = toward(usual.level, usual.level + distance, memory)
    usual.step = toward(usual.step, abs(step), memory)
    for j in range(_CHANGE, len(usual.clues)):
        clue = min(recent.clues[j], _LARGEST_RATIO * (usual.clues[j] + usual.step))
        usual.clues[j] = toward(usual.clues[j], clue, memory)
    for j in range(_FIRST_ERROR):
        usual.clues[j] = usual.step


@helper
def _fill_features(recent: Any, usual: Any, value: float, predicted: float, rows: float) -> None:
    x = recent.x
    x[_BIAS] = 1.0
    x[_LEVEL] = ratio(value - usual.level, usual.deviation, _LARGEST_LEVEL) / 2
    x[_PREDICTED_LEVEL] = ratio(predicted - usual.level, usual.deviation, _LARGEST_LEVEL) / 2
    x[_AGE] = math.log(1 + recent.age / rows) if recent.age else 0.0
    for j in range(len(recent.clues)):
        relative = ratio(recent.clues[j], usual.clues[j], _LARGEST_RATIO)
        x[_FIRST_CLUE + j] = math.log(max(relative, 0.0) + _FLOOR) if usual.clues[j] > 0 else 0.0


@kernel
def _follow(
    goals: Records,
    prior: Floats,
    all_regressions: Records,
    all_recent: Records,
    all_usual: Records,
    samples: Records,
    feedback: Feedback,
    predictions: Floats,
    uncertainty: Floats,
    starts: Bools,
    learn: bool,
    scales: Floats,
) -> None:
    for k in range(len(goals)):
        goal = goals[k]
        regression = all_regressions[k]
        recent = all_recent[k]
        usual = all_usual[k]
        clues = recent.clues
        for t in range(len(starts)):
            value = feedback.value[t, k]
            step = feedback.step[t, k]
            predicted = predictions[t, k]
            if np.isnan(value):
                scales[t, k] = np.nan
                continue
            if starts[t]:
                recent.age = 0
                for j in range(len(clues)):
                    clues[j] = usual.clues[j]

            # Learn from the label that has arrived.
            if feedback.due[t, k] != NO_SLOT:
                sample = samples[k, feedback.due[t, k]]
                error = absolute_error(sample, feedback.label[t, k], feedback.travel[t, k])
                if learn:
                    usual.labels += 1
                    usual.error = toward(usual.error, error, min(usual.labels, goal.memory))
                for j, (rows, horizons) in enumerate(_ERROR_MEMORIES):
                    memory = 1 + goal.density * (rows + horizons * goal.rows)
                    memory = min(memory, max(usual.labels, 1))
                    clues[_FIRST_ERROR + j] = toward(clues[_FIRST_ERROR + j], error, memory)
                    usual.clues[_FIRST_ERROR + j] = usual.error
                if learn and sample.unit > 0:
                    scale, exponent = _scale(regression, sample.x, sample.unit)
                    label = exponent + ratio(error, scale, _LARGEST_ERROR) - 1
                    add_sample(regression, sample.x, 1.0, label, goal.memory)
                    improve(regression, prior, 3 * (1 + goal.density * goal.rows))

            # Follow the clues.
            clues[_CHANGE] = abs(predicted - value)
            for j in range(uncertainty.shape[2]):
                clues[_N_OWN_CLUES + j] = uncertainty[t, goal.source, j]
            recent.age += 1
            if not np.isnan(step):
                recent.age = 0
                if learn:
                    _learn_usual(usual, recent, value, step, goal.memory / goal.density)
                for j, (rows, horizons) in enumerate(_STEP_MEMORIES):
                    memory = min(rows + horizons * goal.rows, max(usual.rows, 1))
                    clues[j] = toward(clues[j], abs(step), memory)

            # Predict. Until an error is known, the target is taken for a random walk.
            _fill_features(recent, usual, value, predicted, goal.rows)
            unit = usual.error if usual.error > 0 else usual.step * math.sqrt(goal.rows)
            scales[t, k] = _scale(regression, recent.x, unit)[0]
            if feedback.taken[t, k] != NO_SLOT:
                sample = samples[k, feedback.taken[t, k]]
                sample.value = value
                sample.predicted = predicted
                sample.unit = usual.error
                for j in range(len(recent.x)):
                    sample.x[j] = recent.x[j]
