"""What really came after a row, given as soon as it is known, in memory of a fixed size.

A row's label is known `delay` rows later. Until then the row waits in a queue, as a sample. About
31 rows in each delay are sampled, or all of them if the delay is shorter. With y the target:

    VALUE  y[t + n]
    PEAK   the greatest of sign × y[t + 1], ..., sign × y[t + n]
    MEAN   (1 − γᴰ) m + γᴰ × (the prediction on row t + D), with m the mean of the next D values,
           weighted by γᵏ. This is the D-step return. The delay D leaves γᴰ at most 0.1.

Missing values are left out. No label reaches into another episode.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.features.changes import Deltas
from nexting.features.records import Records, field_views, records
from nexting.prediction.returns import rows_to_fade

VALUE = 0
PEAK = 1
MEAN = 2

NO_SLOT = -1

_SAMPLES = 10 * math.pi  # in one delay. It is irrational, so that no period of a signal fits it.
N_SLOTS = math.ceil(_SAMPLES) + 1

_PREDICTED_SHARE = 0.1  # of a mean's label


class Goal(NamedTuple):
    """One label to follow.

    Attributes:
        kind: `VALUE`, `PEAK` or `MEAN`.
        signal: The target's index among the signals.
        rows: The horizon, or the number of rows ahead.
        source: The column of a model's forecast that predicts it. For a peak, the value ahead.
        sign: −1 turns the signal upside down, so that its peak is its lowest value.
        limit: For a peak, the level that it may pass, in the target's own sign.
    """

    kind: int
    signal: int
    rows: float
    source: int
    sign: float = 1.0
    limit: float = 0.0


class Feedback(NamedTuple):
    """What a block of rows revealed. Each is `[row, goal]`, and has the goal's sign.

    A later stage keeps what it needs of a sample in an array of `N_SLOTS` slots. On each row it
    must read the slot that is `due` before it writes the one that is `taken`.

    Attributes:
        value: The last value that was observed, or NaN before the first.
        predicted: The model's prediction.
        step: The value's change on this row, with a jump cut down. NaN if the value is missing.
        taken: The slot in which this row waits, or `NO_SLOT`.
        due: The slot whose label has arrived on this row, or `NO_SLOT`.
        label: That label.
        travel: The sum of |step| since that sample. Only a jump can take its label further.
        highest: The greatest of the predictions made in the last delay. For values ahead, this is
            the peak of the predicted path over the coming rows.
    """

    value: Floats
    predicted: Floats
    step: Floats
    taken: Ints
    due: Ints
    label: Floats
    travel: Floats
    highest: Floats


def goal_table(goals: Sequence[Goal]) -> Records:
    """The goals as constants for kernels, with the rates that follow from their horizons."""
    table = records(
        len(goals),
        kind=np.int64,
        signal=np.int64,
        rows=float,
        source=np.int64,
        sign=float,
        limit=float,
        gamma=float,
        delay=np.int64,  # rows
        density=float,  # samples a row
        memory=float,  # samples. What is learned from them fades over so many.
    )
    for entry, goal in zip(table, goals, strict=True):
        gamma = 1 - 1 / goal.rows if goal.kind == MEAN else 1.0
        delay = rows_to_fade(gamma, _PREDICTED_SHARE) if goal.kind == MEAN else int(goal.rows)
        density = min(1.0, _SAMPLES / delay)
        memory = density * (2000 + 100 * goal.rows)
        for name, value in goal._asdict().items():
            entry[name] = value
        entry["gamma"] = gamma
        entry["delay"] = delay
        entry["density"] = density
        entry["memory"] = memory
    return table


class Labels:
    """Samples rows for each of some goals, and gives each sample's label when it is known."""

    def __init__(self, goals: Records) -> None:
        self._goals = goals
        self._queues = records(
            len(goals),
            row=np.int64,
            taken=np.int64,  # All samples so far. The last `waiting` of them are in the queue.
            waiting=np.int64,
            phase=float,  # A sample is taken each time that this passes 1.
            highest=float,  # The greatest `highest` of the waiting samples.
        )
        # Each sample sums up its stretch: the rows after it, up to and including the next sample.
        self._samples = records(
            (len(goals), N_SLOTS),
            row=np.int64,
            discount=float,  # γ to the power of the stretch's length
            weight=float,  # The sum of the discounts on rows that have a value.
            mean=float,
            peak=float,
            travel=float,
            highest=float,  # The greatest prediction.
        )

    def __call__(self, deltas: Deltas, changes: Floats) -> Feedback:
        """Take in a block of rows, and the model's predicted `changes[row, source]`."""
        shape = len(changes), len(self._goals)
        feedback = Feedback(
            value=np.empty(shape),
            predicted=np.empty(shape),
            step=np.empty(shape),
            taken=np.empty(shape, np.int64),
            due=np.empty(shape, np.int64),
            label=np.empty(shape),
            travel=np.empty(shape),
            highest=np.empty(shape),
        )
        _follow(self._goals, self._queues, self._samples, deltas, changes, feedback)
        return feedback

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {"queues": field_views(self._queues), "samples": field_views(self._samples)}


@helper
def _extend(sample: Any, value: float, step: float, predicted: float, gamma: float) -> None:
    """Add a row to the newest sample's stretch."""
    if not np.isnan(step):
        sample.peak = max(sample.peak, value) if sample.weight else value
        sample.weight += sample.discount
        sample.mean += (value - sample.mean) * (sample.discount / sample.weight)
        sample.travel += abs(step)
    sample.highest = max(sample.highest, predicted)
    sample.discount *= gamma


@helper
def _label(kind: int, samples: Records, queue: Any, predicted: float) -> tuple[float, float]:
    """The oldest sample's mean or peak, NaN if no value followed it. And its travel."""
    first = queue.taken - queue.waiting
    origin = samples[first % N_SLOTS].mean
    discount = 1.0
    weight = 0.0
    total = 0.0
    travel = 0.0
    peak = -math.inf
    for number in range(first, queue.taken):
        sample = samples[number % N_SLOTS]
        if sample.weight:
            weight += discount * sample.weight
            total += discount * sample.weight * (sample.mean - origin)
            travel += sample.travel
            peak = max(peak, sample.peak)
        discount *= sample.discount
    if not weight:
        return math.nan, travel
    mean = origin + total / weight
    return (mean + discount * (predicted - mean) if kind == MEAN else peak), travel


@helper
def _highest(samples: Records, queue: Any, predicted: float) -> float:
    for number in range(queue.taken - queue.waiting, queue.taken):
        predicted = max(predicted, samples[number % N_SLOTS].highest)
    return predicted


@helper
def _take(sample: Any, row: int, value: float, predicted: float) -> None:
    sample.row = row
    sample.discount = 1.0
    sample.weight = 0.0
    sample.mean = value
    sample.travel = 0.0
    sample.highest = predicted


@kernel
def _follow(
    goals: Records,
    queues: Records,
    all_samples: Records,
    deltas: Deltas,
    changes: Floats,
    feedback: Feedback,
) -> None:
    for k in range(len(goals)):
        goal = goals[k]
        queue = queues[k]
        samples = all_samples[k]
        i = goal.signal
        for t in range(len(changes)):
            value = goal.sign * deltas.held[t, i]
            predicted = value + goal.sign * changes[t, goal.source]
            step = goal.sign * (deltas.change[t, i] + deltas.jump[t, i])
            step = step if deltas.observed[t, i] else np.nan
            queue.row += 1
            queue.waiting = min(queue.waiting, N_SLOTS)
            if deltas.starts[t]:
                queue.waiting = 0
                queue.phase = 0.0
            if queue.waiting:
                _extend(samples[(queue.taken - 1) % N_SLOTS], value, step, predicted, goal.gamma)
                queue.highest = max(queue.highest, predicted)
            elif not np.isnan(value):
                queue.highest = predicted

            label = np.nan
            travel = 0.0
            oldest = (queue.taken - queue.waiting) % N_SLOTS
            if queue.waiting and queue.row - samples[oldest].row >= goal.delay:
                label, travel = _label(goal.kind, samples, queue, predicted)
                if goal.kind == VALUE:
                    label = value if deltas.observed[t, i] else np.nan
                queue.waiting -= 1
                if goal.kind == PEAK:
                    queue.highest = _highest(samples, queue, predicted)

            taken = NO_SLOT
            if not np.isnan(value):
                queue.phase += goal.density
            if queue.phase >= 1:
                queue.phase -= 1
                taken = queue.taken % N_SLOTS
                _take(samples[taken], queue.row, value, predicted)
                queue.taken += 1
                queue.waiting += 1

            feedback.value[t, k] = value
            feedback.predicted[t, k] = predicted
            feedback.step[t, k] = step
            feedback.taken[t, k] = taken
            feedback.due[t, k] = NO_SLOT if np.isnan(label) else oldest
            feedback.label[t, k] = label
            feedback.travel[t, k] = travel
            feedback.highest[t, k] = queue.highest
