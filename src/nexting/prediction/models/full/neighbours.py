"""Nearest neighbours in the target's own past: find similar moments, and see what followed them.

For each lag P, a running distance of memory M compares the recent past with the past P ticks ago:

    D[P] ← D[P] + ((x[t] − x[t − P])² − D[P]) / M
    K[P] = D[P] − 0.9 (μ[t] − μ[t − P])²

x is the level, and μ its running mean of memory M. So K compares shapes, and mostly ignores an
offset. The lags start at `delay`, where labels are known. The least K in each class of P modulo 31
is a candidate. Of the labelled candidates, the best eight have weights ∝ (1 − Kᵢ/K₉)².

This is the method of analogues of Lorenz (1969), on an incremental distance profile:
https://doi.org/10.1175/1520-0469(1969)26<636:APARBN>2.0.CO;2
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints, aligned_zeros
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.prediction.models.full.storage import views
from nexting.prediction.models.full.ticks import Ticks
from nexting.prediction.models.full.vectors import (
    LANES,
    Singles,
    filled,
    if_less,
    load,
    rotated,
    store,
)
from nexting.state import Records, records

# The columns that a search fills. All are in units of level.
CHANGE = 0  # The weighted mean of the neighbours' labels.
OFFSET = 1  # The weighted mean of their levels, minus the present level.
SPREAD = 2  # The weighted standard deviation of their labels.
DISTANCE = 3  # √K of the nearest.
N_OUTPUTS = 4

_N_LAGS = 4096
_NEIGHBOURS = 8
_OFFSET_IGNORED = 0.9  # The share of the squared offset that K leaves out.
_FIRST_DISTANCE = 4.0  # variances
_VARIANCE_MEMORY = 4000  # ticks
_FAR = 1e30  # The distance of a lag that does not exist.
_TINY = 1e-20  # Keeps a decaying number out of the subnormal range, where arithmetic is slow.


class _Memory(NamedTuple):
    """The first axis of `own`, `distances`, `lags` and `weights` is 0 to learn, 1 while frozen."""

    own: Records
    distances: Singles  # [2, lag − delay]
    lags: Ints  # [2, neighbour]
    weights: Floats  # [2, neighbour]
    # Rings in which lag P is P places after the newest tick.
    levels: Singles  # x, stored twice in a row so that vectors need not wrap
    means: Singles  # μ, stored in the same way
    labels: Singles
    labelled: Bools


class Neighbours:
    """One search, whose `memory` M is in ticks.

    While frozen, no tick is stored. The recent past is then compared with the stored ticks only,
    so the lag of each distance falls by one at each tick.
    """

    def __init__(self, memory: float, delay: int) -> None:
        self._length = float(memory)
        self._delay = delay
        size = delay + _N_LAGS + LANES
        own = records(
            2,
            ticks=np.int64,
            stored=np.int64,
            frozen=bool,
            mean=float,
            variance=float,
            nearest=float,
        )
        self._memory = _Memory(
            own,
            distances=aligned_zeros((2, _N_LAGS + 2 * LANES), np.float32),
            lags=np.zeros((2, _NEIGHBOURS), np.int64),
            weights=np.zeros((2, _NEIGHBOURS)),
            levels=np.zeros(2 * size, np.float32),
            means=np.zeros(2 * size, np.float32),
            labels=np.zeros(size, np.float32),
            labelled=np.zeros(size, bool),
        )

    def __call__(
        self, ticks: Ticks, labels: Records, learn: bool, features: Singles, column: int
    ) -> None:
        """Fill `N_OUTPUTS` columns of `features`, on the rows where a tick ends."""
        candidates = np.empty((4, LANES), np.float32)
        given = self._delay, ticks.rows, labels, learn
        _search(self._memory, self._length, *given, candidates, features, column)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return views(self._memory)


@helper
def _compare(
    memory: _Memory, copy: int, first: int, count: int, x: float, rate: float, found: Singles
) -> None:
    """Update `count` distances. Put each class's least K in `found[0]`, its index in `found[1]`."""
    distances = memory.distances
    shift = copy  # While frozen, each distance moves to its new, shorter lag.
    level = filled(distances, x)
    mean = filled(distances, memory.own[copy].mean)
    least = filled(distances, _FAR)
    best_block = block = filled(distances, 0.0)
    for i in range(0, count, LANES):
        difference = level - load(memory.levels, first + i)
        distance = load(distances, (copy, i + shift))
        distance = (1 - rate) * distance + rate * (difference * difference + _TINY)
        store(distances, (copy, i), distance)
        offset = mean - load(memory.means, first + i)
        shape_distance = distance - _OFFSET_IGNORED * offset * offset
        least = rotated(least)
        best_block = if_less(shape_distance, least, block, rotated(best_block))
        least = if_less(shape_distance, least, shape_distance, least)
        block = block + 1.0
    store(found, (0, 0), if_less(least, 0.0, 0.0, least))
    store(found, (1, 0), best_block)
    last_block = (count - 1) // LANES
    for lane in range(LANES):
        its_block = int(found[1, lane])
        found[1, lane] = its_block * LANES + (lane + last_block - its_block) % LANES


@helper
def _choose(memory: _Memory, copy: int, newest: int, delay: int, count: int, found: Singles) -> Any:
    """Weight the best labelled candidates, and return the least K. Ties go to the shorter lag."""
    size = len(memory.labels)
    for lane in range(LANES):
        place = newest + delay + int(found[1, lane])
        if found[1, lane] >= count or not memory.labelled[place if place < size else place - size]:
            found[0, lane] = _FAR
            found[1, lane] = count + lane
    distances = load(found, (0, 0))
    indices = load(found, (1, 0))
    ranks = filled(found, 0.0)
    for lane in range(LANES):
        if_tied = if_less(found[1, lane], indices, 1.0, 0.0)
        nearer = if_less(distances, found[0, lane], 0.0, if_tied)
        ranks = ranks + if_less(found[0, lane], distances, 1.0, nearer)
    store(found, (2, 0), ranks)
    for lane in range(LANES):
        rank = int(found[2, lane])
        found[3, rank] = found[0, lane]
        if rank < _NEIGHBOURS:
            memory.lags[copy, rank] = delay + int(found[1, lane])
    for i in range(_NEIGHBOURS):
        closeness = 1 + 1e-6 - found[3, i] / (found[3, _NEIGHBOURS] + _TINY)
        memory.weights[copy, i] = closeness * closeness if found[3, i] < _FAR else 0.0
    return found[3, 0] if found[3, 0] < _FAR else 0.0


@helper
def _summarise(memory: _Memory, copy: int, newest: int, level: float, outputs: Singles) -> None:
    weight = change = square = offset = 0.0
    for i in range(_NEIGHBOURS):
        place = (newest + memory.lags[copy, i]) % len(memory.labels)
        share = memory.weights[copy, i] if memory.labelled[place] else 0.0
        label = float(memory.labels[place])
        weight += share
        change += share * label
        square += share * label * label
        offset += share * (memory.levels[place] - level)
    scale = 1 / weight if weight > 0 else 0.0
    outputs[CHANGE] = scale * change
    outputs[OFFSET] = scale * offset
    outputs[SPREAD] = math.sqrt(max(scale * square - (scale * change) ** 2, 0.0))
    outputs[DISTANCE] = math.sqrt(max(memory.own[copy].nearest, 0.0))


@kernel
def _search(
    memory: _Memory,
    length: float,
    delay: int,
    ticks: Records,
    labels: Records,
    learn: bool,
    found: Singles,
    features: Singles,
    column: int,
) -> None:
    size = len(memory.labels)
    copy = 0 if learn else 1
    distances = memory.distances
    for t in range(len(ticks)):
        tick = ticks[t]
        if not tick.due:
            continue
        if not learn and (tick.start or not memory.own[0].frozen):
            memory.own[1] = memory.own[0]
            for i in range(0, distances.shape[1], LANES):
                store(distances, (1, i), load(distances, (0, i)))
        memory.own[0].frozen = not learn

        own = memory.own[copy]
        own.ticks += 1
        own.mean += (tick.level - own.mean + _TINY) / min(own.ticks, length)
        deviation = tick.level - own.mean
        own.variance += (deviation**2 + _TINY - own.variance) / min(own.ticks, _VARIANCE_MEMORY)
        own.stored += learn
        newest = -own.stored % size
        if learn:
            memory.levels[newest] = memory.levels[newest + size] = tick.level
            memory.means[newest] = memory.means[newest + size] = own.mean
            memory.labels[(newest + delay) % size] = labels[t].change
            memory.labelled[(newest + delay) % size] = labels[t].known
            memory.labelled[newest] = False

        if own.stored > delay:
            count = min(own.stored - delay, _N_LAGS)
            first = newest + delay
            if not learn or own.stored - delay <= _N_LAGS:  # The longest lag is new.
                offset = own.mean - memory.means[first + count - 1]
                distances[copy, count - 1 + copy] = _FIRST_DISTANCE * own.variance + offset * offset
            store(distances, (copy, count + copy), _FAR)
            _compare(memory, copy, first, count, tick.level, 1 / length, found)
            own.nearest = _choose(memory, copy, newest, delay, count, found)
        _summarise(memory, copy, newest, tick.level, features[t, column:])
