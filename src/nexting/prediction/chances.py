"""The chance that a signal passes a limit within its next n rows.

It does so if its peak over those rows is above the limit. With s the scale of the error of the
expected peak, each of some levels v gives a feature asinh((v − limit)/2s). The chance is
p = 1/(1 + exp(−w·x)), a logistic regression, fitted by reweighted ridge regression: a sample has
the weight u = p(1 − p) and the label w·x + (1[passed] − p)/u.

At first only the expected peak has a weight. The peak and its scale are learned on every row, so
the chance is useful even for a limit that has never been passed.

The expected peak is the present value plus a linear function of some features, fitted for the
absolute error by reweighted ridge regression. While the model is frozen, only the scale changes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.data.schema import stored_names
from nexting.features.changes import Deltas
from nexting.prediction.intervals import SCALE_PRIOR, follow_scale, scale_type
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
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.possible_values import LINE, bounded, wrapped
from nexting.prediction.targets import LimitChance
from nexting.state import Records, record_type, records, restore, stored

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
    """The chances of the limits on one model's signals. `places` are as for `label_specs`."""

    def __init__(
        self, predictions: Sequence[LimitChance], places: Records, n_uncertainty: int
    ) -> None:
        self._names = [prediction.name for prediction in predictions]
        self._specs = label_specs(predictions, places)
        self._limits = np.array([prediction.limit.level for prediction in predictions])
        self._state = records(
            len(predictions),
            waiting=WAITING,
            peak=_PEAK,
            scale=scale_type(n_uncertainty),
            regression=ridge_type(len(_PRIOR)),
            x=(float, (len(_PRIOR),)),
            samples=(float, (N_SLOTS, len(_PRIOR))),
        )
        set_prior(self._state["peak"]["regression"], _PEAK_PRIOR.values())
        set_prior(self._state["scale"]["regression"], SCALE_PRIOR.values())
        set_prior(self._state["regression"], _PRIOR.values())

    def fill(
        self, out: PredictedRows, deltas: Deltas, ranges: Records, forecast: Forecast, learn: bool
    ) -> None:
        """Take in a block of rows, and write the chances into `out.predicted`."""
        settings = self._specs, self._limits
        _give_chances(self._state, *settings, deltas, ranges, forecast, learn, out.predicted)

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"names": self._names, **stored(self._state)}

    def load_state(self, state: Section) -> None:
        """Continue each chance that a stored `state` has. Any other starts anew."""
        names = stored_names(state, "names")
        earlier = np.zeros(len(names), self._state.dtype)
        restore(earlier, state)
        by_name = dict(zip(names, earlier, strict=True))
        for k, name in enumerate(self._names):
            if name in by_name:
                self._state[k] = by_name[name]


@kernel
def _give_chances(
    states: Records,
    specs: Records,
    limits: Floats,
    deltas: Deltas,
    ranges: Records,
    forecast: Forecast,
    learn: bool,
    chances: Floats,
) -> None:
    for k in range(len(specs)):
        spec = specs[k]
        state = states[k]
        limit = spec.sign * limits[k]
        for t in range(len(chances)):
            value = deltas.held[t, spec.signal]
            if np.isnan(value):
                chances[t, spec.place] = np.nan
                continue
            possible = ranges[t, spec.signal]
            predicted = bounded(value + forecast.changes[t, spec.source], possible)
            if possible.circle != LINE:  # A limit is about an angle as the log has it.
                value = wrapped(value - possible.offset, possible.circle)
                predicted = wrapped(predicted - possible.offset, possible.circle)
            row = follow_labels(state.waiting, spec, deltas, t, value, predicted)
            peak = _follow_peak(state.peak, spec, row, learn)
            scale = follow_scale(state.scale, spec, row, peak, forecast.uncertainty[t, spec.source])
            if learn and row.due != NO_SLOT:
                _learn(state, spec, row, limit)
            _fill_features(state.x, limit, row, peak, scale)
            if row.taken != NO_SLOT:
                copy_features(state.x, state.samples[row.taken])
            chances[t, spec.place] = _sigmoid(_logit(state.regression, state.x))


@helper
def _logit(regression: Any, x: Floats) -> float:
    return min(max(predict(regression, x), -_LARGEST_LOGIT), _LARGEST_LOGIT)


@helper
def _sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


@helper
def _learn(state: Any, spec: Any, row: LabelRow, limit: float) -> None:
    x = state.samples[row.due]
    logit = _logit(state.regression, x)
    chance = _sigmoid(logit)
    error = (row.label > limit) - chance
    weight = max(chance * (1 - chance), abs(error) / _LARGEST_CORRECTION, _LEAST_WEIGHT)
    label = logit + error / weight
    add_sample(state.regression, x, weight, label, spec.memory)
    sweep(state.regression, _PENALTY * spec.overlap)


@helper
def _fill_features(x: Floats, limit: float, row: LabelRow, peak: float, scale: float) -> None:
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


# The expected peak. Its features are in units of the mean absolute rise to the peak.

# Each feature, with its weight before anything is learned.
_PEAK_PRIOR = {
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
_PEAK_PENALTY = 1.0  # independent samples

_FEATURES = (float, (len(_PEAK_PRIOR),))

_PEAK = record_type(
    regression=ridge_type(len(_PEAK_PRIOR)),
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
def _follow_peak(state: Any, spec: Any, row: LabelRow, learn: bool) -> float:
    """Take in a row, and return the expected peak."""
    step = 0.0 if np.isnan(row.step) else row.step
    _follow_signal(state, spec, row, step)
    if row.due != NO_SLOT:
        _take_label(state, spec, row, learn)
    _fill_peak_features(state, spec, row, step)
    if row.taken != NO_SLOT:
        sample = state.samples[row.taken]
        sample.value = row.value
        sample.unit = state.unit
        copy_features(state.x, sample.x)
    return float(row.value + state.unit * predict(state.regression, state.x))


@helper
def _follow_signal(state: Any, spec: Any, row: LabelRow, step: float) -> None:
    if row.starts or not state.rows:
        state.rows = 0
        state.last_peak = row.value
        state.mean_peak = row.value
    state.rows += 1
    state.step = toward(state.step, abs(step), min(rows_in(_STEP_MEMORY, spec), state.rows))
    for j, length in enumerate(_AVERAGE_MEMORIES):
        memory = min(rows_in(length, spec), state.rows)
        state.averages[j] = toward(state.averages[j], row.value, memory)


@helper
def _take_label(state: Any, spec: Any, row: LabelRow, learn: bool) -> None:
    sample = state.samples[row.due]
    rise = min(max(row.label - sample.value, -row.travel), row.travel)  # Without jumps.
    memory = 1 + spec.density * rows_in(_PEAK_MEMORY, spec)
    state.last_peak = row.label
    state.mean_peak = toward(state.mean_peak, sample.value + rise, memory)
    if not learn:
        return
    state.labels += 1
    state.unit = toward(state.unit, abs(rise), min(state.labels, spec.memory))
    if sample.unit > 0:
        label = ratio(rise, sample.unit, _LARGEST_FEATURE)
        weight = 1 / max(abs(label - predict(state.regression, sample.x)), _ERROR_FLOOR)
        add_sample(state.regression, sample.x, weight, label, spec.memory)
        sweep(state.regression, _PEAK_PENALTY * spec.overlap)


@helper
def _fill_peak_features(state: Any, spec: Any, row: LabelRow, step: float) -> None:
    """In the order of `_PEAK_PRIOR`."""
    x = state.x
    x[0] = state.unit
    x[1] = row.predicted - row.value
    x[2] = max(x[1], 0.0)
    x[3] = row.highest - row.value
    x[4] = max(x[3], 0.0)
    x[5] = state.last_peak - row.value
    x[6] = state.mean_peak - row.value
    x[7] = step
    x[8] = state.step * math.sqrt(spec.rows)
    for j in range(len(state.averages)):
        x[_FIRST_AVERAGE + j] = row.value - state.averages[j]
    for j in range(len(x)):
        x[j] = ratio(x[j], state.unit, _LARGEST_FEATURE)
