"""Small parts for learning online: running means, a queue of labels, and ridge regression.

The queue and the ridge are each a record type, and functions that kernels call on one record.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import helper
from nexting.state import Records, between, record_type
from nexting.vectors import LINE, load_line, store

# Smaller numbers become 0, so that a decaying one never reaches the slow subnormal range.
_LEAST_MEAN = 1e-290
_LEAST_PRODUCT = 1e-140  # of two features
_LEAST_WEIGHT = 0.03  # of the greatest


@helper
def toward(mean: float, value: float, memory: float) -> float:
    """One step of a running mean."""
    return _cut_off(mean + (value - mean) / memory, _LEAST_MEAN)


@helper
def ratio(value: float, unit: float, largest: float) -> float:
    """value/unit, cut down to ±largest. It is 0 if the unit is."""
    return min(max(value / unit, -largest), largest) if unit > 0 else 0.0


@helper
def ramp(value: float, ends: tuple[float, float]) -> float:
    """0 at the first end, and 1 at the second."""
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)


@helper
def weigh_by_loss(losses: Floats, power: float, weights: Floats) -> None:
    """Weights in proportion to (least loss / loss) ** power. A small one becomes 0."""
    least = math.inf
    for loss in losses:
        least = min(least, loss)
    total = 0.0
    for i in range(len(losses)):
        weight = (least / losses[i]) ** power if losses[i] > least else 1.0
        weights[i] = _cut_off(weight, _LEAST_WEIGHT)
        total += weights[i]
    for i in range(len(losses)):
        weights[i] /= total


@helper
def copy_features(source: Floats, destination: Floats) -> None:
    """A plain loop compiles much faster than a slice assignment."""
    for j in range(len(source)):
        destination[j] = source[j]


@helper
def _cut_off(number: float, least: float) -> float:
    return number if abs(number) > least else 0.0


# The queue of labels.
#
# A row's label is known `delay` rows later. Until then the row waits in a slot, as a sample. The
# queue only hands out slots. Its user keeps an array with a place for each, and on every row:
#
#     due = pop_due(queue, delay)         and reads that slot, if there is one
#     taken = take_slot(queue, density)   and then writes that slot, if there is one

SAMPLES = 10 * math.pi
"""The most rows that are sampled in one delay. It is irrational, so no period of a signal fits."""

N_SLOTS = math.ceil(SAMPLES) + 1
NO_SLOT = -1


def queue_type(n_slots: int = N_SLOTS) -> np.dtype[Any]:
    """A queue. The default size fits `sample_density`. To sample every row, give `delay + 1`."""
    return record_type(
        row=np.int64,
        taken=np.int64,  # All samples so far. The last `waiting` of them are in the queue.
        waiting=between(0, n_slots),
        phase=float,  # A sample is taken each time that this passes 1.
        rows=(np.int64, (n_slots,)),  # The row of each slot's sample.
    )


@helper
def sample_density(delay: float) -> float:
    """The samples in a row, such that `N_SLOTS` slots are enough for any delay."""
    return min(1.0, SAMPLES / delay)


@helper
def clear_queue(queue: Any) -> None:
    """Drop the waiting samples, so that no label reaches into another episode."""
    queue.waiting = 0
    queue.phase = 0.0


@helper
def recent_slot(queue: Any, age: int) -> int:
    """The slot of the newest sample if `age` is 1, and of the oldest if it is `queue.waiting`."""
    return int((queue.taken - age) % len(queue.rows))


@helper
def pop_due(queue: Any, delay: int) -> int:
    """Move on to the next row. Return the slot that has now waited `delay` rows, or `NO_SLOT`."""
    queue.row += 1
    oldest = recent_slot(queue, queue.waiting)
    if not queue.waiting or queue.row - queue.rows[oldest] < delay:
        return NO_SLOT
    queue.waiting -= 1
    return oldest


@helper
def take_slot(queue: Any, density: float) -> int:
    """The slot in which the present row will wait, or `NO_SLOT` if it is not sampled."""
    queue.phase += density
    if queue.phase < 1:
        return NO_SLOT
    queue.phase -= 1
    queue.taken += 1
    queue.waiting = min(queue.waiting + 1, len(queue.rows))
    slot = recent_slot(queue, 1)
    queue.rows[slot] = queue.row
    return slot


# Ridge regression with few features.
#
# The weights w minimise the weighted squared error plus penalty × ‖w − prior‖², so they solve
#
#     (A + penalty I) w = b + penalty × prior
#
# After `add_sample`, `sweep` moves w toward that solution, and `solve` finds it exactly.


def ridge_type(n_features: int) -> np.dtype[Any]:
    """One regression."""
    vector = (float, (n_features,))
    return record_type(A=(float, (n_features, n_features)), b=vector, w=vector, prior=vector)


def set_prior(ridges: Records, prior: Iterable[float]) -> None:
    """Give the first features their weights before anything is learned. Any others have 0."""
    for j, weight in enumerate(prior):
        ridges["prior"][..., j] = weight
        ridges["w"][..., j] = weight


@helper
def predict(ridge: Any, x: Floats) -> float:
    """w·x"""
    total = 0.0
    for i in range(len(ridge.w)):
        total += ridge.w[i] * x[i]
    return total


@helper
def add_sample(ridge: Any, x: Floats, weight: float, label: float, memory: float) -> None:
    """A ← kA + weight xxᵀ;  b ← kb + weight label x;  k = 1 − 1/memory, in samples."""
    kept = 1 - 1 / memory
    for i in range(len(ridge.w)):
        weighted = weight * x[i]
        ridge.b[i] = _cut_off(kept * ridge.b[i] + weighted * label, _LEAST_MEAN)
        if len(ridge.w) < LINE:
            for j in range(len(ridge.w)):
                ridge.A[i, j] = _cut_off(kept * ridge.A[i, j] + weighted * x[j], _LEAST_PRODUCT)
            continue
        last = len(ridge.w) - LINE  # The last vector may overlap the one before.
        end = kept * load_line(ridge.A, (i, last)) + weighted * load_line(x, last)
        for j in range(0, last, LINE):
            sums = kept * load_line(ridge.A, (i, j)) + weighted * load_line(x, j)
            store(ridge.A, (i, j), sums + _LEAST_PRODUCT)
        store(ridge.A, (i, last), end + _LEAST_PRODUCT)


@helper
def sweep(ridge: Any, penalty: float) -> None:
    """Set each weight in turn to its best value, given the others: one Gauss-Seidel sweep."""
    for i in range(len(ridge.w)):
        residual = ridge.b[i] - predict(ridge, ridge.A[i])
        residual += penalty * (ridge.prior[i] - ridge.w[i])
        ridge.w[i] += residual / (ridge.A[i, i] + penalty)


@helper
def solve(ridge: Any, penalty: float, L: Floats) -> None:
    """Cholesky's method: factor A + penalty I as LLᵀ, then solve Lv = b and Lᵀw = v.

    It reads only the lower triangle of A. `L` is working space of the same shape.
    """
    w = ridge.w
    for i in range(len(w)):
        for j in range(i + 1):
            entry = ridge.A[i, j]
            for m in range(j):
                entry -= L[i, m] * L[j, m]
            L[i, j] = entry / L[j, j] if j < i else math.sqrt(max(entry, 0.0) + penalty)
        entry = ridge.b[i] + penalty * ridge.prior[i]
        for m in range(i):
            entry -= L[i, m] * w[m]
        w[i] = entry / L[i, i]
    for i in range(len(w) - 1, -1, -1):
        entry = w[i]
        for m in range(i + 1, len(w)):
            entry -= L[m, i] * w[m]
        w[i] = entry / L[i, i]
