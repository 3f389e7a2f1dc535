"""What really came after a row, given as soon as it is known, in memory of a fixed size.

Intervals and chances learn from these labels. With y the target, the three kinds are

    VALUE  y[t + n]
    PEAK   the greatest of sign × y[t + 1], ..., sign × y[t + n]
    MEAN   (1 − γᴰ) m + γᴰ × (the prediction on row t + D), with m the mean of the next D values,
           weighted by γᵏ. This is the D-step return. The delay D leaves γᴰ at most 0.01.

Missing values are left out. No label reaches into another episode.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nexting.compiled import helper
from nexting.features.changes import Deltas
from nexting.prediction.online import (
    N_SLOTS,
    NO_SLOT,
    clear_queue,
    pop_due,
    queue_type,
    recent_slot,
    sample_density,
    take_slot,
)
from nexting.prediction.targets import MEAN, PEAK, VALUE, Prediction, rows_to_fade
from nexting.state import Records, record_type, records

_PREDICTED_SHARE = 0.01  # of a mean's label
_MEMORY_ROWS = 2000
_MEMORY_HORIZONS = 100


def label_specs(predictions: Sequence[Prediction], places: Records) -> Records:
    """The constants of each prediction's labels.

    Args:
        places: Each one's `place` among the predictions, the index of its `signal`, and its
            `source` in the model's forecast.
    """
    specs = records(
        len(predictions),
        place=np.int64,
        signal=np.int64,
        source=np.int64,
        kind=np.int64,
        rows=float,  # The horizon, or the number of rows ahead.
        sign=float,  # −1 turns the signal upside down, so that its peak is its lowest value.
        gamma=float,
        delay=np.int64,  # Rows until a label is known.
        density=float,  # Samples a row.
        overlap=float,  # About so many samples in a row have nearly the same error.
        memory=float,  # What is learned fades over so many samples.
    )
    for name in ("place", "signal", "source"):
        specs[name] = places[name]
    for spec, prediction in zip(specs, predictions, strict=True):
        is_mean = prediction.label_kind == MEAN
        rows = prediction.rows
        delay = rows_to_fade(prediction.gamma, _PREDICTED_SHARE) if is_mean else int(rows)
        density = sample_density(delay)
        spec["kind"] = prediction.label_kind
        spec["rows"] = rows
        spec["sign"] = prediction.label_sign
        spec["gamma"] = prediction.gamma if is_mean else 1.0
        spec["delay"] = delay
        spec["density"] = density
        spec["overlap"] = 1 + density * rows
        spec["memory"] = density * (_MEMORY_ROWS + _MEMORY_HORIZONS * rows)
    return specs


@helper
def rows_in(memory: tuple[float, float], spec: Any) -> float:
    """The length of a memory that is given as so many rows, plus so many horizons."""
    rows, horizons = memory
    return float(rows + horizons * spec.rows)


# A sample sums up its stretch: the rows after it, up to and including the next sample.
_SAMPLE = record_type(
    discount=float,  # γ to the power of the stretch's length.
    weight=float,  # The sum of the discounts on the rows that have a value.
    average=float,
    peak=float,
    travel=float,
    highest=float,  # The greatest prediction.
)

WAITING = record_type(
    queue=queue_type(),
    samples=(_SAMPLE, (N_SLOTS,)),
    highest=float,  # The greatest `highest` of the waiting samples.
)


class LabelRow(NamedTuple):
    """What one row revealed about a prediction's labels. Values have the label's sign.

    Attributes:
        starts: Whether the row starts an episode.
        value: The last value that was observed.
        predicted: The model's prediction.
        step: The value's change on this row, with a jump cut down. NaN if the value is missing.
        taken: The slot in which this row waits, or `NO_SLOT`.
        due: The slot whose label has arrived on this row, or `NO_SLOT`.
        label: That label.
        travel: The sum of |step| since that sample. Only a jump can take its label further.
        highest: For a peak, the greatest of the predictions made in the last delay. That is the
            peak of the predicted path over the coming rows.
    """

    starts: bool
    value: float
    predicted: float
    step: float
    taken: int
    due: int
    label: float
    travel: float
    highest: float


@helper
def follow_labels(
    waiting: Any, spec: Any, deltas: Deltas, t: int, value: float, predicted: float
) -> LabelRow:
    """Take in row t, with the target's last value and its prediction. Neither is NaN."""
    i = spec.signal
    value *= spec.sign
    predicted *= spec.sign
    is_observed = deltas.observed[t, i]
    step = spec.sign * (deltas.change[t, i] + deltas.jump[t, i]) if is_observed else math.nan

    queue = waiting.queue
    if deltas.starts[t]:
        clear_queue(queue)
    if queue.waiting:
        _extend(waiting.samples[recent_slot(queue, 1)], value, step, predicted, spec.gamma)
    waiting.highest = max(waiting.highest, predicted) if queue.waiting else predicted

    label = math.nan
    travel = 0.0
    due = pop_due(queue, spec.delay)
    if due != NO_SLOT:
        label, travel = _label(waiting, due, spec.kind, predicted)
        if spec.kind == VALUE:
            label = value if is_observed else math.nan
        if spec.kind == PEAK:
            waiting.highest = _highest(waiting, predicted)
    if np.isnan(label):
        due = NO_SLOT

    taken = take_slot(queue, spec.density)
    if taken != NO_SLOT:
        _begin(waiting.samples[taken], value, predicted)
    return LabelRow(
        deltas.starts[t], value, predicted, step, taken, due, label, travel, waiting.highest
    )


@helper
def _begin(sample: Any, value: float, predicted: float) -> None:
    sample.discount = 1.0
    sample.weight = 0.0
    sample.average = value
    sample.travel = 0.0
    sample.highest = predicted


@helper
def _extend(sample: Any, value: float, step: float, predicted: float, gamma: float) -> None:
    """Add a row to the newest sample's stretch."""
    if not np.isnan(step):
        sample.peak = max(sample.peak, value) if sample.weight else value
        sample.weight += sample.discount
        sample.average += (value - sample.average) * (sample.discount / sample.weight)
        sample.travel += abs(step)
    sample.highest = max(sample.highest, predicted)
    sample.discount *= gamma


@helper
def _label(waiting: Any, slot: int, kind: int, predicted: float) -> tuple[float, float]:
    """The due sample's mean or peak, NaN if no value followed it. And its travel."""
    origin = waiting.samples[slot].average  # Differences from this are exact for a constant.
    discount = 1.0
    weight = 0.0
    total = 0.0
    travel = 0.0
    peak = -math.inf
    for _ in range(1 + waiting.queue.waiting):
        sample = waiting.samples[slot]
        if sample.weight:
            weight += discount * sample.weight
            total += discount * sample.weight * (sample.average - origin)
            travel += sample.travel
            peak = max(peak, sample.peak)
        discount *= sample.discount
        slot = slot + 1 if slot + 1 < N_SLOTS else 0
    if not weight:
        return math.nan, travel
    mean = origin + total / weight
    return (mean + discount * (predicted - mean) if kind == MEAN else peak), travel


@helper
def _highest(waiting: Any, predicted: float) -> float:
    for age in range(1, waiting.queue.waiting + 1):
        predicted = max(predicted, waiting.samples[recent_slot(waiting.queue, age)].highest)
    return predicted
