"""What really came after a row, given as soon as it is known, in memory of a fixed size.

A row's label is known `delay` rows later. Until then the row waits in a queue, as a sample. About
31 rows in each delay are sampled, or all of them if the delay is shorter. With y the target:

    VALUE  y[t + n]
    PEAK   the greatest of sign × y[t + 1], ..., sign × y[t + n]
    MEAN   (1 − γᴰ) m + γᴰ × (the prediction on row t + D), with m the mean of the next D values,
           weighted by γᵏ. This is the D-step return. The delay D leaves γᴰ at most 0.01.

Missing values are left out. No label reaches into another episode.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import helper
from nexting.features.changes import Deltas
from nexting.prediction.uncertainty.goals import MEAN, PEAK, SAMPLES, VALUE
from nexting.state import record_type

N_SLOTS = math.ceil(SAMPLES) + 1
NO_SLOT = -1

# A sample sums up its stretch: the rows after it, up to and including the next sample.
_SAMPLE = record_type(
    row=np.int64,
    discount=float,  # γ to the power of the stretch's length.
    weight=float,  # The sum of the discounts on the rows that have a value.
    average=float,
    peak=float,
    travel=float,
    highest=float,  # The greatest prediction.
)

QUEUE = record_type(
    row=np.int64,
    taken=np.int64,  # All samples so far. The last `waiting` of them are in the queue.
    waiting=np.int64,
    phase=float,  # A sample is taken each time that this passes 1.
    highest=float,  # The greatest `highest` of the waiting samples.
    samples=(_SAMPLE, (N_SLOTS,)),
)


class Feedback(NamedTuple):
    """What one row revealed about a goal. Values have the goal's sign.

    A later step keeps what it needs of a sample in an array of `N_SLOTS` slots. It must read the
    slot that is `due` before it writes the one that is `taken`.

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
def follow_labels(queue: Any, goal: Any, deltas: Deltas, changes: Floats, t: int) -> Feedback:
    """Take in row t, on or after the target's first value. `changes` are those of a forecast."""
    i = goal.signal
    value = goal.sign * deltas.held[t, i]
    predicted = value + goal.sign * changes[t, goal.source]
    is_observed = deltas.observed[t, i]
    step = goal.sign * (deltas.change[t, i] + deltas.jump[t, i]) if is_observed else math.nan

    queue.row += 1
    queue.waiting = min(queue.waiting, N_SLOTS)  # A damaged checkpoint could hold any number.
    if deltas.starts[t]:
        queue.waiting = 0
        queue.phase = 0.0
    if queue.waiting:
        _extend(queue.samples[(queue.taken - 1) % N_SLOTS], value, step, predicted, goal.gamma)
    queue.highest = max(queue.highest, predicted) if queue.waiting else predicted

    label = math.nan
    travel = 0.0
    oldest = (queue.taken - queue.waiting) % N_SLOTS
    if queue.waiting and queue.row - queue.samples[oldest].row >= goal.delay:
        label, travel = _label(queue, goal.kind, predicted)
        if goal.kind == VALUE:
            label = value if is_observed else math.nan
        queue.waiting -= 1
        if goal.kind == PEAK:
            queue.highest = _highest(queue, predicted)
    due = NO_SLOT if np.isnan(label) else oldest

    taken = NO_SLOT
    queue.phase += goal.density
    if queue.phase >= 1:
        queue.phase -= 1
        taken = _take(queue, value, predicted)
    return Feedback(
        deltas.starts[t], value, predicted, step, taken, due, label, travel, queue.highest
    )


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
def _label(queue: Any, kind: int, predicted: float) -> tuple[float, float]:
    """The oldest sample's mean or peak, NaN if no value followed it. And its travel."""
    slot = (queue.taken - queue.waiting) % N_SLOTS
    origin = queue.samples[slot].average  # Sums of differences from this are exact for a constant.
    discount = 1.0
    weight = 0.0
    total = 0.0
    travel = 0.0
    peak = -math.inf
    for _ in range(queue.waiting):
        sample = queue.samples[slot]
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
def _highest(queue: Any, predicted: float) -> float:
    for number in range(queue.taken - queue.waiting, queue.taken):
        predicted = max(predicted, queue.samples[number % N_SLOTS].highest)
    return predicted


@helper
def _take(queue: Any, value: float, predicted: float) -> int:
    """Put the present row in the queue, and return its slot."""
    slot: int = queue.taken % N_SLOTS
    queue.taken += 1
    queue.waiting += 1
    sample = queue.samples[slot]
    sample.row = queue.row
    sample.discount = 1.0
    sample.weight = 0.0
    sample.average = value
    sample.travel = 0.0
    sample.highest = predicted
    return slot
