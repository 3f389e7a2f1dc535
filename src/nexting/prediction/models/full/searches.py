"""Experts that search the target's own past for similar moments, and see what followed them.

While frozen, no tick is stored. The recent past is then compared with the stored ticks only, so
each lag falls by one at each tick. That happens in a second copy of each search's distances: the
first axis of such a field is 0 to learn, and 1 while frozen.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nexting.arrays import aligned_zeros
from nexting.compiled import helper
from nexting.prediction.models.full.ticks import EXPERTS, MAX_DELAY, Band, Ticks
from nexting.state import Records, aligned_type, between, record_type, scratch
from nexting.vectors import (
    LANES,
    SINGLE_LINE,
    Singles,
    filled,
    filled_line,
    if_less,
    load,
    load_line,
    square_root,
    store,
)

_NEIGHBOUR_LAGS = 4096
SEASON_LAGS = 16_384
_TINY = 1e-20  # Keeps a decaying number out of the subnormal range, where arithmetic is slow.

# In every ring, lag P is P places after the newest tick. A ring that vectors read is stored twice
# in a row, so that they need not wrap.
SHORT_RING = MAX_DELAY + _NEIGHBOUR_LAGS + LANES
LONG_RING = MAX_DELAY + SEASON_LAGS + LANES

_PAST = aligned_type(
    levels=(np.float32, 2 * LONG_RING),
    labelled=(between(0, 1, np.int8), LONG_RING),
    stored=np.int64,
    frozen=bool,
)


class Past(NamedTuple):
    """The stored ticks of a band."""

    ticks: Records  # One record.
    labels: Singles  # `[tick, prediction]`, flat, and then room for a vector. NaN is no label.
    work: Singles

    @classmethod
    def of(cls, n_predictions: int) -> Self:
        """Before the first tick."""
        kind = np.dtype(np.float32, metadata={"finite": False})
        labels = np.full(LONG_RING * n_predictions + SINGLE_LINE, np.nan, kind)
        work = np.zeros((3, SINGLE_LINE), scratch(np.float32))
        return cls(aligned_zeros((1,), _PAST), labels, work)


@helper
def store_tick(past: Past, band: Band, ticks: Ticks, t: int, learn: bool) -> bool:
    """Take in the tick that ends on row t. Return whether a frozen search must now start anew."""
    stored = past.ticks[0]
    tick = ticks.rows[t]
    freezes = not learn and (tick.start or not stored.frozen)
    stored.frozen = not learn
    if learn:
        stored.stored += 1
        newest = -stored.stored % LONG_RING
        stored.levels[newest] = stored.levels[newest + LONG_RING] = tick.level
        stored.labelled[newest] = False
        stored.labelled[(newest + band.delay) % LONG_RING] = tick.labelled
        for k in range(len(band.predictions)):
            place = (newest + band.predictions[k].delay) % LONG_RING
            past.labels[newest * len(band.predictions) + k] = np.nan
            past.labels[place * len(band.predictions) + k] = ticks.labels[t, k]
    return bool(freezes)


@helper
def _weighted_labels(past: Past, band: Band, place: Any, weight: float) -> tuple[Any, Any]:
    """The weight and the label, with a lane for each prediction. Without a label, both are 0."""
    labels = load_line(past.labels, np.int64(place) * len(band.predictions))
    return if_less(labels, np.inf, weight, 0.0), if_less(labels, np.inf, labels, 0.0)


# Nearest neighbours.
#
# For each lag P, a running distance of memory M compares the recent past with the past P ticks ago:
#
#     D[P] ← D[P] + ((x[t] − x[t − P])² − D[P]) / M
#     K[P] = D[P] − 0.9 (μ[t] − μ[t − P])²
#
# x is the level, and μ its running mean of memory M. So K compares shapes, and mostly ignores an
# offset. The lags start at `delay`, where labels are known. The least K in each class of P modulo
# 31 is a candidate. Of the labelled candidates, the best eight have weights ∝ (1 − Kᵢ/K₉)².
#
# This is the method of analogues of Lorenz (1969), on an incremental distance profile:
# https://doi.org/10.1175/1520-0469(1969)26<636:APARBN>2.0.CO;2

# The features that a search gives each prediction. All are in units of level.
CHANGE = 0  # The weighted mean of the neighbours' labels.
OFFSET = 1  # The weighted mean of their levels, minus the present level.
SPREAD = 2  # The weighted standard deviation of their labels.
DISTANCE = 3  # √K of the nearest.
PER_SEARCH = 4

N_SEARCHES = 3
_OFFSET_IGNORED = 0.9  # The share of the squared offset that K leaves out.

_FIRST_NEIGHBOURS = EXPERTS.index("short neighbours")
_NEIGHBOURS = 8
_CLASSES = LANES - 1  # It is prime, so the repeats of most periods fall in different classes.
_FIRST_DISTANCE = 4.0  # variances
_VARIANCE_MEMORY = 4000  # ticks
_FAR = 1e30  # The distance of a lag that does not exist.
_CHOICES = 16  # in one memory M
_LONGEST_WAIT = 4  # ticks from one choice to the next

_FOUND = record_type(
    ticks=np.int64,
    mean=float,
    variance=float,
    nearest=float,
    lags=(np.int64, _NEIGHBOURS),
    weights=(float, _NEIGHBOURS),
)

SEARCH = aligned_type(
    distances=(np.float32, (2, _NEIGHBOUR_LAGS + 2 * LANES)),  # by lag − delay
    means=(np.float32, 2 * SHORT_RING),  # μ
    candidates=(scratch(np.float32), (4, LANES)),  # Their K, index, rank, and K by rank.
    found=(_FOUND, 2),
    memory=scratch(),  # M, in ticks
    wait=scratch(np.int64),  # The ticks from one choice of neighbours to the next.
)


def neighbour_searches(horizon: float) -> Records:
    """A short, a medium and a long search."""
    searches = aligned_zeros((N_SEARCHES,), SEARCH)
    searches["memory"] = max(horizon / 4, 1.5), 2 * horizon, 16 * horizon
    searches["wait"] = np.clip(searches["memory"] / _CHOICES, 1, _LONGEST_WAIT)
    return searches


@helper
def _update_distances(search: Any, copy: int, levels: Singles, count: int, x: float) -> None:
    """While frozen, each distance also moves to its new, shorter lag."""
    rate = 1 / search.memory
    for i in range(0, count, LANES):
        difference = x - load(levels, i)
        distance = (1 - rate) * load(search.distances, (copy, i + copy))
        store(search.distances, (copy, i), distance + rate * (difference * difference + _TINY))


@helper
def _find_candidates(search: Any, copy: int, means: Singles, count: int) -> None:
    """Put each class's least K, and its index, in the first two rows of `candidates`."""
    candidates = search.candidates
    mean = filled(means, search.found[copy].mean)
    least = filled(means, _FAR)
    best_start = filled(means, 0.0)
    for i in range(0, count, _CLASSES):
        offset = mean - load(means, i)
        shape_distance = load(search.distances, (copy, i)) - _OFFSET_IGNORED * offset * offset
        best_start = if_less(shape_distance, least, i, best_start)
        least = if_less(shape_distance, least, shape_distance, least)
    store(candidates, (0, 0), if_less(least, 0.0, 0.0, least))
    store(candidates, (1, 0), best_start)
    for lane in range(_CLASSES):
        candidates[1, lane] += lane
    candidates[1, _CLASSES] = count  # The last lane only repeats the first, so it is no candidate.


@helper
def _choose_neighbours(search: Any, found: Any, stored: Any, delay: int, count: int) -> None:
    """Weight the best labelled candidates. Ties go to the shorter lag."""
    candidates = search.candidates
    first = -stored.stored % LONG_RING + delay
    for lane in range(LANES):
        index = int(candidates[1, lane])
        if index >= count or not stored.labelled[np.uint64(first + index) % np.uint64(LONG_RING)]:
            candidates[0, lane] = _FAR
            candidates[1, lane] = count + lane
    distances = load(candidates, (0, 0))
    indices = load(candidates, (1, 0))
    ranks = filled(candidates, 0.0)
    for lane in range(LANES):
        if_tied = if_less(candidates[1, lane], indices, 1.0, 0.0)
        nearer = if_less(distances, candidates[0, lane], 0.0, if_tied)
        ranks = ranks + if_less(candidates[0, lane], distances, 1.0, nearer)
    store(candidates, (2, 0), ranks)
    for lane in range(LANES):
        rank = int(candidates[2, lane])
        candidates[3, rank] = candidates[0, lane]
        if rank < _NEIGHBOURS:
            found.lags[rank] = delay + int(candidates[1, lane])
    for i in range(_NEIGHBOURS):
        closeness = 1 + 1e-6 - candidates[3, i] / (candidates[3, _NEIGHBOURS] + _TINY)
        found.weights[i] = closeness * closeness if candidates[3, i] < _FAR else 0.0
    found.nearest = candidates[3, 0] if candidates[3, 0] < _FAR else 0.0


@helper
def search_neighbours(search: Any, stored: Any, delay: int, level: float, freezes: bool) -> None:
    """Take in a tick that `store_tick` has seen, and find its neighbours."""
    copy = int(stored.frozen)
    if freezes:
        search.found[1] = search.found[0]
        for i in range(0, search.distances.shape[1], LANES):
            store(search.distances, (1, i), load(search.distances, (0, i)))
    found = search.found[copy]
    found.ticks += 1
    found.mean += (level - found.mean + _TINY) / min(found.ticks, search.memory)
    deviation = level - found.mean
    found.variance += (deviation**2 + _TINY - found.variance) / min(found.ticks, _VARIANCE_MEMORY)
    newest = -stored.stored % SHORT_RING
    if not stored.frozen:
        search.means[newest] = search.means[newest + SHORT_RING] = found.mean
    if stored.stored <= delay:
        return

    count = min(stored.stored - delay, _NEIGHBOUR_LAGS)
    means = search.means[newest + delay :]
    if stored.frozen or stored.stored - delay <= _NEIGHBOUR_LAGS:  # The longest lag is new.
        offset = found.mean - means[count - 1]
        search.distances[copy, count - 1 + copy] = (
            _FIRST_DISTANCE * found.variance + offset * offset
        )
    store(search.distances, (copy, count + copy), _FAR)
    levels = stored.levels[-stored.stored % LONG_RING + delay :]
    _update_distances(search, copy, levels, count, level)
    if stored.frozen or found.ticks % search.wait == 0:
        _find_candidates(search, copy, means, count)
        _choose_neighbours(search, found, stored, delay, count)


@helper
def ask_neighbours(searches: Records, s: int, past: Past, band: Band, ticks: Ticks, t: int) -> None:
    """Give each prediction the features and the expert of search s."""
    stored = past.ticks[0]
    found = searches[s].found[int(stored.frozen)]
    newest = -stored.stored % LONG_RING
    total = change = square = offset = filled_line(past.labels, 0.0)  # A lane for each prediction.
    for i in range(_NEIGHBOURS):
        place = np.uint64(newest + found.lags[i]) % np.uint64(LONG_RING)
        weight, labels = _weighted_labels(past, band, place, found.weights[i])
        total = total + weight
        change = change + weight * labels
        square = square + weight * labels * labels
        offset = offset + weight * (stored.levels[place] - ticks.rows[t].level)
    scale = if_less(0.0, total, 1.0 / total, 0.0)
    variance = scale * square - (scale * change) * (scale * change)
    store(past.work, (CHANGE, 0), scale * change)
    store(past.work, (OFFSET, 0), scale * offset)
    store(past.work, (SPREAD, 0), square_root(if_less(0.0, variance, variance, 0.0)))
    distance = math.sqrt(max(found.nearest, 0.0))
    for k in range(len(band.predictions)):
        features = ticks.features[t, band.n_shared + k * band.block + s * PER_SEARCH :]
        for j in range(DISTANCE):
            features[j] = past.work[j, k]
        features[DISTANCE] = distance
        ticks.experts[t, k, _FIRST_NEIGHBOURS + s] = features[CHANGE]


# Seasons: the lags at which the target repeats itself over a long time, such as whole weeks.
#
# x is the level, smoothed over a few ticks. Every few ticks, for each lag P from `delay` on,
#
#     D[P] ← D[P] + ((x[t] − x[t − P])² − D[P]) / min(updates of P, M)
#
# The lags are cut into 32 ranges, and each range offers its best. So the candidates are different
# repeats, such as one, two and three weeks ago, and their mean has less noise than any of them.
# Each has the weight (least D / its D)³. A parabola through three distances refines its lag.
#
# Unlike a search for neighbours, this compares levels and not shapes, and remembers for much
# longer. It is the average squared difference function: de Cheveigné and Kawahara (2002),
# https://doi.org/10.1121/1.1458024

N_RANGES = 32

_FIRST_SEASONAL = EXPERTS.index("seasonal change")
INTERVAL = 11  # ticks between updates. It is prime, so few periods are multiples of it.
_UPDATES_A_CHOICE = 4
_LEAST_SMOOTHING = 8.0  # ticks
_SMOOTHING = 0.25  # horizons
_LEAST_MEMORY = 2000.0  # ticks
_MEMORY = 100.0  # horizons
_YOUTH = 4.0  # horizons
_YOUTH_SHARE = 0.4  # of the lag
_LEAST_YOUTH = 100.0  # ticks
_SHARPNESS = 3.0

_REPEATS = record_type(
    ticks=np.int64, smoothed=float, lags=(float, N_RANGES), weights=(float, N_RANGES)
)

SEASONS = aligned_type(
    distances=(np.float32, (2, SEASON_LAGS + 2 * LANES)),  # by lag − delay
    updates=(np.float32, (2, SEASON_LAGS + 2 * LANES)),
    smoothed=(np.float32, 2 * LONG_RING),  # x
    found=(_REPEATS, 2),
    smoothing=scratch(),  # ticks
    memory=scratch(),  # updates
    youth=scratch(),  # updates
)


def season_search(horizon: float) -> Records:
    """An array of one record."""
    seasons = aligned_zeros((1,), SEASONS)
    seasons["smoothing"] = max(_SMOOTHING * horizon, _LEAST_SMOOTHING)
    seasons["memory"] = max(_MEMORY * horizon, _LEAST_MEMORY) / INTERVAL
    seasons["youth"] = max(_YOUTH * horizon, _LEAST_YOUTH) / INTERVAL
    return seasons


@helper
def compare_lags(
    x: float, past: Singles, distances: Singles, updates: Singles, count: int, M: float, shift: int
) -> None:
    """Update D for `count` lags, whose values are in `past`. Each moves down by `shift` places."""
    for i in range(0, count, LANES):
        difference = x - load(past, i)
        n = load(updates, i + shift) + 1.0
        n = if_less(n, M, n, M)
        distance = load(distances, i + shift)
        store(distances, i, distance + (difference * difference + _TINY - distance) / n)
        store(updates, i, n)
    store(updates, count, 0.0)  # These lags do not exist yet.


@helper
def between_lags(distances: Singles, i: int) -> float:
    """From lag i to the bottom of the parabola through it. NaN if i is no local minimum."""
    before = distances[i - 1] - distances[i]
    after = distances[i + 1] - distances[i]
    is_minimum = before >= 0 and after >= 0 and before + after > 0
    return float((before - after) / (2 * (before + after))) if is_minimum else math.nan


@helper
def _choose_repeats(seasons: Any, copy: int, delay: int, count: int) -> None:
    distances = seasons.distances[copy]
    found = seasons.found[copy]
    while count > 0:  # A lag that has had few updates may match by chance.
        needed = max(seasons.youth, _YOUTH_SHARE * (count - 1) / INTERVAL)
        if seasons.updates[copy, count - 1] >= min(needed, seasons.memory - 1):
            break
        count -= 1
    least = math.inf
    for r in range(N_RANGES):
        best = max(r * count // N_RANGES, 1)
        lowest = math.inf
        for i in range(best, min((r + 1) * count // N_RANGES, count - 1)):
            if distances[i] < lowest:
                best = i
                lowest = distances[i]
        offset = between_lags(distances, best) if lowest < math.inf else math.nan
        is_minimum = not math.isnan(offset)
        found.lags[r] = delay + best + (offset if is_minimum else 0.0)
        found.weights[r] = lowest + _TINY if is_minimum else math.inf
        least = min(least, found.weights[r])
    for r in range(N_RANGES):
        weight = (least / found.weights[r]) ** _SHARPNESS if found.weights[r] < math.inf else 0.0
        found.weights[r] = weight if weight > 0.01 else 0.0


@helper
def freeze_seasons(seasons: Any, starts: bool) -> None:
    """Copy what was learned. A new episode may be at any phase, so it is compared anew."""
    seasons.found[1] = seasons.found[0]
    kept = 0.0 if starts else 1.0
    for i in range(0, seasons.distances.shape[1], LANES):
        store(seasons.distances, (1, i), load(seasons.distances, (0, i)))
        store(seasons.updates, (1, i), kept * load(seasons.updates, (0, i)))
    for r in range(N_RANGES):
        seasons.found[1].weights[r] *= kept


@helper
def search_seasons(seasons: Any, n_stored: int, delay: int, level: float, frozen: bool) -> None:
    """Take in a tick. `found[frozen]` then has the lags of the repeats, and their weights.

    Args:
        n_stored: The ticks so far that were not frozen, this one included.
        delay: The shortest lag, up to `MAX_DELAY`.
    """
    copy = int(frozen)
    found = seasons.found[copy]
    found.ticks += 1
    found.smoothed += (level - found.smoothed + _TINY) / min(found.ticks, seasons.smoothing)
    newest = -n_stored % LONG_RING
    if not frozen:
        seasons.smoothed[newest] = seasons.smoothed[newest + LONG_RING] = found.smoothed
    for r in range(N_RANGES if frozen else 0):
        found.lags[r] = max(found.lags[r] - 1, 0.0)
    count = min(n_stored - delay, SEASON_LAGS)
    if found.ticks % INTERVAL == 0 and count > 0:
        past = seasons.smoothed[newest + delay :]
        learned = seasons.distances[copy], seasons.updates[copy]
        shift = copy * INTERVAL  # While frozen, each distance moves to its new, shorter lag.
        compare_lags(found.smoothed, past, *learned, count, seasons.memory, shift)
        if found.ticks % (INTERVAL * _UPDATES_A_CHOICE) == 0:
            _choose_repeats(seasons, copy, delay, count)


@helper
def ask_seasons(seasons: Any, past: Past, band: Band, ticks: Ticks, t: int) -> None:
    """Give each prediction three experts, which are also features. The signal will:

    1. move as far as it did at the repeats,
    2. go to the same level as then,
    3. or go to that level, plus the difference between the smoothed levels now and then.
    """
    stored = past.ticks[0]
    found = seasons.found[int(stored.frozen)]
    newest = -stored.stored % LONG_RING
    total = changes = offsets = shifts = filled_line(past.labels, 0.0)
    for r in range(N_RANGES):
        lag = found.lags[r]
        for side in range(2 if found.weights[r] and 0 <= lag < LONG_RING else 0):  # Interpolate.
            place = np.uint64(newest + int(lag) + side) % np.uint64(LONG_RING)
            share = lag - int(lag) if side else 1 - (lag - int(lag))
            weight, labels = _weighted_labels(past, band, place, share * found.weights[r])
            total = total + weight
            changes = changes + weight * labels
            offsets = offsets + weight * (stored.levels[place] - ticks.rows[t].level)
            shifts = shifts + weight * (found.smoothed - seasons.smoothed[place])
    scale = if_less(0.0, total, 1.0 / total, 0.0)
    store(past.work, (0, 0), scale * changes)
    store(past.work, (1, 0), scale * offsets)
    store(past.work, (2, 0), scale * shifts)

    for k in range(len(band.predictions)):
        change, offset, shift = past.work[0, k], past.work[1, k], past.work[2, k]
        experts = ticks.experts[t, k, _FIRST_SEASONAL:]
        experts[0] = change
        # A frozen ensemble could not stop trusting old levels when the signal drifts from them.
        experts[1] = change + offset + shift if stored.frozen else change + offset
        experts[2] = change + offset + shift
        for i in range(3):
            column = band.n_shared + k * band.block + N_SEARCHES * PER_SEARCH + i
            ticks.features[t, column] = experts[i]
