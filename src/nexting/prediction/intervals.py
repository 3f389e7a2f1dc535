"""Bounds that hold the truth on a chosen share of the rows, for any model.

Each bound is the prediction ± q × the scale of its error.

**The scale.** With u the running mean of the absolute errors |e|, it is s = u exp(w·x). The
features x are the target's level, the time since its last value, and log(c/c̄ + floor) for each of
some clues c with running mean c̄: the recent steps, the recent errors, the predicted change, and
the model's own measures of uncertainty. s is not raised past half of the target's range so far.

w maximises the likelihood of a Laplace distribution of scale s. That is a generalised linear model,
fitted by Fisher scoring: ridge regression on the label w·x + |e|/s − 1.
Nelder and Wedderburn (1972), https://doi.org/10.2307/2344614

**The factor.** A bound should be passed on a share α = (1 − coverage)/2 of the rows. When a label
arrives,

    q ← q + η (1[the label passed the bound that was given] − α)

so the share of misses tends to α, whatever the errors' distribution. This is quantile tracking:
Angelopoulos, Candès and Tibshirani (2023), https://arxiv.org/abs/2307.16895

A few labels show too little of what can happen. So after n independent ones, α is lowered by a
margin of 2/n, as in conformal prediction, but by no more than 0.012.

Both measure the model and are no part of it. So they follow its errors even while it is frozen.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import helper, kernel, large_kernel
from nexting.features.changes import Deltas
from nexting.prediction.labels import WAITING, LabelRow, follow_labels, label_specs, rows_in
from nexting.prediction.models.interface import Forecast
from nexting.prediction.online import (
    N_SLOTS,
    NO_SLOT,
    add_sample,
    copy_features,
    predict,
    ratio,
    ridge_type,
    set_prior,
    sweep,
    toward,
)
from nexting.prediction.possible_values import bounded, wrapped_bounds
from nexting.prediction.targets import Prediction
from nexting.state import Records, record_type, records

_STEP = 0.05  # η, for a horizon's labels together, times √α
_FROZEN_STEP = 0.3  # A frozen model's errors can become biased, and q must then move far.
_SHARED = 0.5  # The share of one bound's step that the other bound takes too.
_MARGIN_LABELS = 2.0
_MOST_MARGIN = 0.012  # of the rows


class Intervals:
    """Gives each of the first predictions its bounds. `places` are as for `label_specs`."""

    def __init__(
        self,
        predictions: Sequence[Prediction],
        places: Records,
        coverage: float,
        n_uncertainty: int,
    ) -> None:
        self._specs = label_specs(predictions, places)
        self._miss_rate = (1 - coverage) / 2
        self.state = records(
            len(predictions),
            waiting=WAITING,
            scale=scale_type(n_uncertainty),
            below=float,  # The lower bound's q.
            above=float,
            labels=np.int64,
            given=(record_type(low=float, high=float, scale=float), (N_SLOTS,)),
        )
        set_prior(self.state["scale"]["regression"], SCALE_PRIOR.values())
        # The quantile of a logistic distribution whose mean absolute value is 1.
        first_q = math.log(1 / self._miss_rate - 1) / math.log(4)
        self.state["below"] = first_q
        self.state["above"] = first_q

    def fill(
        self,
        deltas: Deltas,
        ranges: Records,
        forecast: Forecast,
        learn: bool,
        low: Floats,
        high: Floats,
    ) -> None:
        """Take in a block of rows, and write the bounds, `[row, prediction]`."""
        settings = self._specs, self._miss_rate, _STEP if learn else _FROZEN_STEP
        _give_bounds(self.state, *settings, deltas, ranges, forecast, low, high)

    def around(self, values: Floats, predicted: Floats) -> tuple[Floats, Floats]:
        """The last row's bounds, had these been its values and predictions. Nothing changes."""
        errors = np.empty(len(values))
        _scales_at(self.state["scale"].copy(), self._specs, values, predicted, errors)
        return predicted - self.state["below"] * errors, predicted + self.state["above"] * errors


@large_kernel
def _give_bounds(
    states: Records,
    specs: Records,
    miss_rate: float,
    eta: float,
    deltas: Deltas,
    ranges: Records,
    forecast: Forecast,
    lows: Floats,
    highs: Floats,
) -> None:
    for k in range(len(specs)):
        spec = specs[k]
        state = states[k]
        for t in range(len(lows)):
            value = deltas.held[t, spec.signal]
            if np.isnan(value):
                lows[t, k] = np.nan
                highs[t, k] = np.nan
                continue
            possible = ranges[t, spec.signal]
            predicted = bounded(value + forecast.changes[t, spec.source], possible)
            row = follow_labels(state.waiting, spec, deltas, t, value, predicted)
            clues = forecast.uncertainty[t, spec.source]
            scale = follow_scale(state.scale, spec, row, predicted, clues)
            if row.due != NO_SLOT:
                _track_quantiles(state, spec, row, miss_rate, eta)
            low = bounded(predicted - state.below * scale, possible)
            high = bounded(predicted + state.above * scale, possible)
            if row.taken != NO_SLOT:
                state.given[row.taken].low = low
                state.given[row.taken].high = high
                state.given[row.taken].scale = scale
            lows[t, k], highs[t, k] = wrapped_bounds(low, high, possible)


@kernel
def _scales_at(
    scales: Records, specs: Records, values: Floats, predicted: Floats, errors: Floats
) -> None:
    for k in range(len(specs)):
        scales[k].clues[_CHANGE] = abs(predicted[k] - values[k])
        _fill_features(scales[k], specs[k], values[k], predicted[k])
        errors[k] = _expected_error(scales[k], specs[k], values[k])


@helper
def _track_quantiles(state: Any, spec: Any, row: LabelRow, miss_rate: float, eta: float) -> None:
    given = state.given[row.due]
    if not given.scale:  # The target had never moved, so q played no part.
        return
    state.labels += 1
    step = eta / (spec.density * (spec.rows + 2)) / math.sqrt(miss_rate)
    independent_labels = state.labels / spec.overlap
    miss_rate -= min(_MARGIN_LABELS / independent_labels, _MOST_MARGIN, miss_rate / 3)
    below = (row.label < given.low) - miss_rate
    above = (row.label > given.high) - miss_rate
    state.below = max(state.below + step * (below + _SHARED * above), 0.0)
    state.above = max(state.above + step * (above + _SHARED * below), 0.0)


# The scale of the error.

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
    """The state of one scale, whose model gives `n_uncertainty` clues."""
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
        regression=ridge_type(n_features),
        usual=usual,  # Long running means.
        age=np.int64,  # Rows since the last value.
        clues=clues,
        x=features,
        samples=(sample, (N_SLOTS,)),
    )


@helper
def follow_scale(
    state: Any, spec: Any, row: LabelRow, predicted: float, uncertainty: Floats
) -> float:
    """Take in a row, and return the absolute error to expect of `predicted`."""
    usual = state.usual
    if row.starts:
        state.age = 0
        copy_features(usual.clues, state.clues)
    if row.due != NO_SLOT:
        _take_label(state, spec, row)
    _follow_clues(state, spec, row, predicted, uncertainty)
    _fill_features(state, spec, row.value, predicted)
    if row.taken != NO_SLOT:
        sample = state.samples[row.taken]
        sample.value = row.value
        sample.predicted = predicted
        sample.unit = usual.error
        copy_features(state.x, sample.x)
    return _expected_error(state, spec, row.value)


@helper
def _expected_error(state: Any, spec: Any, value: float) -> float:
    usual = state.usual
    # Until an error is known, the target is taken for a random walk.
    unit = usual.error if usual.error > 0 else usual.step * math.sqrt(spec.rows)
    span = max(usual.highest, value) - min(usual.lowest, value)
    return float(min(unit * math.exp(_exponent(state.regression, state.x)), max(unit, span / 2)))


@helper
def _exponent(regression: Any, x: Floats) -> float:
    return min(max(predict(regression, x), -_LARGEST_EXPONENT), _LARGEST_EXPONENT)


@helper
def _take_label(state: Any, spec: Any, row: LabelRow) -> None:
    usual = state.usual
    sample = state.samples[row.due]
    without_jumps = row.travel + abs(sample.predicted - sample.value)
    error = min(abs(row.label - sample.predicted), without_jumps)  # So a spike swamps no mean.
    usual.labels += 1
    usual.error = toward(usual.error, error, min(usual.labels, spec.memory))
    for j, length in enumerate(_ERROR_MEMORIES):
        memory = min(1 + spec.density * rows_in(length, spec), usual.labels)
        state.clues[_FIRST_ERROR + j] = toward(state.clues[_FIRST_ERROR + j], error, memory)
        usual.clues[_FIRST_ERROR + j] = usual.error
    if sample.unit > 0:
        exponent = _exponent(state.regression, sample.x)
        label = exponent + ratio(error, sample.unit * math.exp(exponent), _LARGEST_ERROR) - 1
        add_sample(state.regression, sample.x, 1.0, label, spec.memory)
        sweep(state.regression, _PENALTY * spec.overlap)


@helper
def _follow_clues(
    state: Any, spec: Any, row: LabelRow, predicted: float, uncertainty: Floats
) -> None:
    state.clues[_CHANGE] = abs(predicted - row.value)
    for j in range(len(uncertainty)):
        state.clues[_FIRST_OF_MODEL + j] = uncertainty[j]
    if np.isnan(row.step):
        state.age += 1
        return
    state.age = 0
    _learn_usual(state.usual, state.clues, row, spec.memory / spec.density)
    for j, length in enumerate(_STEP_MEMORIES):
        memory = min(rows_in(length, spec), state.usual.rows)
        state.clues[j] = toward(state.clues[j], abs(row.step), memory)


@helper
def _learn_usual(usual: Any, clues: Floats, row: LabelRow, memory: float) -> None:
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
def _fill_features(state: Any, spec: Any, value: float, predicted: float) -> None:
    """In the order of `SCALE_PRIOR`."""
    usual = state.usual
    x = state.x
    x[0] = 1.0
    x[1] = ratio(value - usual.level, usual.deviation, _LARGEST_LEVEL) / 2
    x[2] = ratio(predicted - usual.level, usual.deviation, _LARGEST_LEVEL) / 2
    x[3] = math.log(1 + state.age / spec.rows) if state.age else 0.0
    for j in range(len(state.clues)):
        relative = max(ratio(state.clues[j], usual.clues[j], _LARGEST_RATIO), 0.0)
        x[_FIRST_CLUE + j] = math.log(relative + _FLOOR) if usual.clues[j] > 0 else 0.0
