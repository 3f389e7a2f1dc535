"""Seasons: the lags at which the target repeats itself over a long time, such as whole weeks.

x is the level, smoothed over a few ticks. Every few ticks, for each lag P that has a label,

    D[P] ← D[P] + ((x[t] − x[t − P])² − D[P]) / min(updates of P, M)

The lags are cut into 32 ranges, and each range offers its best. So the candidates are different
repeats, such as one, two and three weeks ago, and their mean has less noise than any of them. Each
has the weight (least D / its D)³. A parabola through three distances refines its lag between ticks.

Unlike `neighbours.py`, this compares levels and not shapes, and remembers for much longer. It is
the average squared difference function: de Cheveigné and Kawahara (2002),
https://doi.org/10.1121/1.1458024
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, aligned_zeros
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.prediction.models.full.storage import views
from nexting.prediction.models.full.ticks import Ticks
from nexting.prediction.models.full.vectors import LANES, Singles, if_less, load, store
from nexting.state import Records, records

# The columns that it fills. Each is a change from the present level, to where the signal went:
SAME_CHANGE = 0  # if it moves as far as it did then,
SAME_LEVEL = 1  # if it goes to the same level as then,
SHIFTED_LEVEL = 2  # or to that level, plus the difference between the smoothed levels now and then.
N_OUTPUTS = 3

N_LAGS = 16_384
_N_RANGES = 32
_INTERVAL = (
    11  # ticks from one update to the next. It is prime, so few periods are multiples of it.
)
_UPDATES_A_CHOICE = 4
_LEAST_SMOOTHING = 8.0  # ticks
_SMOOTHING = 0.25  # horizons
_LEAST_MEMORY = 2000.0  # ticks
_MEMORY = 100.0  # horizons
_YOUTH = 4.0  # horizons
_YOUTH_SHARE = 0.4  # of the lag
_LEAST_YOUTH = 100.0  # ticks
_SHARPNESS = 3.0
_TINY = 1e-20  # Keeps a decaying number out of the subnormal range, where arithmetic is slow.


class _Settings(NamedTuple):
    delay: int  # ticks
    smoothing: float  # ticks
    memory: float  # updates
    youth: float  # updates


class _Memory(NamedTuple):
    """The first axis of the first five is 0 to learn, and 1 while frozen."""

    own: Records
    distances: Singles  # [2, lag − delay]
    updates: Singles  # [2, lag − delay]
    lags: Floats  # [2, candidate]
    weights: Floats  # [2, candidate]
    # Rings in which lag P is P places after the newest tick.
    smoothed: Singles  # x, stored twice in a row so that vectors need not wrap
    levels: Singles
    labels: Singles
    labelled: Bools


class Seasons:
    """While frozen, no tick is stored, so each lag falls by one at each tick."""

    def __init__(self, horizon: float, delay: int) -> None:
        self._settings = _Settings(
            delay=delay,
            smoothing=max(_SMOOTHING * horizon, _LEAST_SMOOTHING),
            memory=max(_MEMORY * horizon, _LEAST_MEMORY) / _INTERVAL,
            youth=max(_YOUTH * horizon, _LEAST_YOUTH) / _INTERVAL,
        )
        size = delay + N_LAGS + LANES
        self._memory = _Memory(
            records(2, ticks=np.int64, stored=np.int64, frozen=bool, smoothed=float),
            distances=aligned_zeros((2, N_LAGS + 2 * LANES), np.float32),
            updates=aligned_zeros((2, N_LAGS + 2 * LANES), np.float32),
            lags=np.zeros((2, _N_RANGES)),
            weights=np.zeros((2, _N_RANGES)),
            smoothed=np.zeros(2 * size, np.float32),
            levels=np.zeros(size, np.float32),
            labels=np.zeros(size, np.float32),
            labelled=np.zeros(size, bool),
        )

    def __call__(
        self, ticks: Ticks, labels: Records, learn: bool, features: Singles, column: int
    ) -> None:
        """Fill `N_OUTPUTS` columns of `features`, on the rows where a tick ends."""
        _follow(self._memory, self._settings, ticks.rows, labels, learn, features, column)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return views(self._memory)


@helper
def _compare(memory: _Memory, longest: float, copy: int, first: int, count: int) -> None:
    """Update `count` distances. While frozen, each also moves to its new, shorter lag."""
    shift = copy * _INTERVAL
    smoothed = memory.own[copy].smoothed
    for i in range(0, count, LANES):
        difference = smoothed - load(memory.smoothed, first + i)
        updates = load(memory.updates, (copy, i + shift)) + 1.0
        updates = if_less(updates, longest, updates, longest)
        distance = load(memory.distances, (copy, i + shift))
        distance = distance + (difference * difference + _TINY - distance) / updates
        store(memory.distances, (copy, i), distance)
        store(memory.updates, (copy, i), updates)
    store(memory.updates, (copy, count), 0.0)  # These lags do not exist yet.


@helper
def _youth(settings: _Settings, index: int) -> float:
    """The updates that a lag needs before it can be chosen. Over fewer, it may match by chance."""
    return min(max(settings.youth, _YOUTH_SHARE * index / _INTERVAL), settings.memory - 1)


@helper
def _choose(memory: _Memory, settings: _Settings, copy: int, count: int) -> None:
    distances = memory.distances[copy]
    weights = memory.weights[copy]
    while count > 0 and memory.updates[copy, count - 1] < _youth(settings, count - 1):
        count -= 1
    least = math.inf
    for r in range(_N_RANGES):
        best = max(r * count // _N_RANGES, 1)
        lowest = math.inf
        for i in range(best, min((r + 1) * count // _N_RANGES, count - 1)):
            if distances[i] < lowest:
                best = i
                lowest = distances[i]
        before = distances[best - 1] - lowest
        after = distances[best + 1] - lowest
        is_minimum = before >= 0 and after >= 0 and before + after > 0
        between = (before - after) / (2 * (before + after)) if is_minimum else 0.0
        memory.lags[copy, r] = settings.delay + best + between
        weights[r] = lowest + _TINY if is_minimum else math.inf
        least = min(least, weights[r])
    for r in range(_N_RANGES):
        weight = (least / weights[r]) ** _SHARPNESS if weights[r] < math.inf else 0.0
        weights[r] = weight if weight > 0.01 else 0.0


@helper
def _summarise(memory: _Memory, copy: int, newest: int, level: float, outputs: Singles) -> None:
    size = len(memory.labels)
    total = change = offset = smoothed = 0.0
    for r in range(_N_RANGES):
        lag = memory.lags[copy, r]
        if not (memory.weights[copy, r] and 0 <= lag < size):
            continue
        for side in range(2):  # Interpolate between two ticks.
            place = newest + int(lag) + side
            place = place if place < size else place - size
            share = lag - int(lag) if side else 1 - (lag - int(lag))
            weight = share * memory.weights[copy, r] if memory.labelled[place] else 0.0
            total += weight
            change += weight * memory.labels[place]
            offset += weight * (memory.levels[place] - level)
            smoothed += weight * (memory.own[copy].smoothed - memory.smoothed[place])
    scale = 1 / total if total > 0 else 0.0
    outputs[SAME_CHANGE] = scale * change
    outputs[SHIFTED_LEVEL] = scale * (change + offset + smoothed)
    # A frozen ensemble could not stop trusting old levels when the signal drifts away from them.
    outputs[SAME_LEVEL] = outputs[SHIFTED_LEVEL] if copy else scale * (change + offset)


@helper
def _freeze(memory: _Memory, starts: bool) -> None:
    """Copy what was learned. A new episode may be at any phase, so it is compared anew."""
    memory.own[1] = memory.own[0]
    kept = 0.0 if starts else 1.0
    for i in range(0, memory.distances.shape[1], LANES):
        store(memory.distances, (1, i), load(memory.distances, (0, i)))
        store(memory.updates, (1, i), kept * load(memory.updates, (0, i)))
    for r in range(_N_RANGES):
        memory.lags[1, r] = memory.lags[0, r]
        memory.weights[1, r] = kept * memory.weights[0, r]


@helper
def _store(memory: _Memory, delay: int, newest: int, level: float, label: Any) -> None:
    size = len(memory.labels)
    memory.smoothed[newest] = memory.smoothed[newest + size] = memory.own[0].smoothed
    memory.levels[newest] = level
    memory.labels[(newest + delay) % size] = label.change
    memory.labelled[(newest + delay) % size] = label.known
    memory.labelled[newest] = False


@kernel
def _follow(
    memory: _Memory,
    settings: _Settings,
    ticks: Records,
    labels: Records,
    learn: bool,
    features: Singles,
    column: int,
) -> None:
    copy = 0 if learn else 1
    for t in range(len(ticks)):
        tick = ticks[t]
        if not tick.due:
            continue
        if not learn and (tick.start or not memory.own[0].frozen):
            _freeze(memory, tick.start)
        memory.own[0].frozen = not learn

        own = memory.own[copy]
        own.ticks += 1
        own.stored += learn
        own.smoothed += (tick.level - own.smoothed + _TINY) / min(own.ticks, settings.smoothing)
        newest = -own.stored % len(memory.labels)
        if learn:
            _store(memory, settings.delay, newest, tick.level, labels[t])
        for r in range(0 if learn else _N_RANGES):
            memory.lags[1, r] = max(memory.lags[1, r] - 1, 0.0)

        count = min(own.stored - settings.delay, N_LAGS)
        if own.ticks % _INTERVAL == 0 and count > 0:
            _compare(memory, settings.memory, copy, newest + settings.delay, count)
            if own.ticks % (_INTERVAL * _UPDATES_A_CHOICE) == 0:
                _choose(memory, settings, copy, count)
        _summarise(memory, copy, newest, tick.level, features[t, column:])
