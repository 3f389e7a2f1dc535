"""What a signal does again and again: daily, weekly, or with a machine's cycle.

Rows are gathered into *ticks* at three scales, of 1, 8 and 64 rows. Each scale keeps every tick's
least and greatest value, and the models' distance D[P] between the signal and itself P ticks ago.
A scale's *cycle* is the shortest lag whose D is near the least, and far below the mean D of the
shorter lags. The finest scale that holds the longest such cycle gives the pattern.

The value that is expected is the median of the last three cycles, so one fault is not expected
again. A job may start early or late. So near a sharp edge, any value is expected that those cycles
had within a *tolerance*. In return, their extremes must be reached within that tolerance.
"""

import math
from typing import Any

import numpy as np

from nexting.compiled import helper
from nexting.prediction.models.full.searches import INTERVAL, between_lags, compare_lags
from nexting.prediction.online import toward
from nexting.state import Records, between, records
from nexting.vectors import LANES

TICK_BITS = 3
TICKS = tuple(1 << TICK_BITS * k for k in range(3))  # rows, at each scale
N_LAGS = 1536  # ticks
MIN_LAG = 48  # ticks
N_REPEATS = 3
RING = N_REPEATS * N_LAGS + 128  # ticks. The tolerance needs the extra ones.
SMOOTHING = 8.0  # ticks. It is done twice, so that D sees a spike alike at any phase.
MEMORY = 2 * N_LAGS / INTERVAL  # updates
LATE_INTERVAL = 29  # ticks between updates, once all lags count. It is prime too.
MAX_DISTANCE = 0.4  # of the mean D of shorter lags
NEAR_LEAST = 4.0  # times the least D. One fault can make a lag's D three times that of another.
NEGLIGIBLE_DISTANCE = 0.05  # of the mean D
SAME_CYCLE = 0.1  # The share by which a cycle may change, and still be the same.
VALLEY = 1.4  # times the first good lag. The least D up to there is the cycle.
LEAST_OFFSET = 0.25  # ticks
USEFUL = 0.5  # The share of the variance that a pattern may leave.
TOLERANCE = 0.6  # rows, times the square root of the cycle's rows
EDGE = 2.0  # usual ranges within the tolerance
RANGE_MEMORY = 256  # windows
LARGEST = 1e15  # units. Its square fits in 32 bits.


def scales(n_signals: int) -> Records:
    """What each scale remembers, `[signal, scale]`. Values are in the pattern's units."""
    return records(
        (n_signals, len(TICKS)),
        low=np.float32,  # Of the present tick so far.
        high=np.float32,
        lag=between(0, N_LAGS, float),  # Its cycle in ticks, or 0.
        next_choice=np.int64,  # tick
        once_smoothed=float,
        level=float,
        lows=(np.float32, RING),
        highs=(np.float32, RING),
        smoothed=(np.float32, 2 * N_LAGS + LANES),
        distances=(np.float32, N_LAGS + LANES),
        updates=(np.float32, N_LAGS + LANES),
    )


def patterns(n_signals: int) -> Records:
    """Each signal's pattern."""
    return records(
        n_signals,
        rows=np.int64,
        origin=float,  # Its first value.
        unit=float,  # Its first change. With these, 32 bits are enough for any signal.
        held=float,  # Its last value, in units.
        scale=between(0, len(TICKS) - 1),
        cycle=between(0, N_LAGS * TICKS[-1], float),  # rows, or 0 if it has no pattern
        is_new=bool,
        compared=np.int64,  # values
        whole_square=float,  # The mean squared distance from its usual level, with the pattern
        remainder_square=float,  # and without it.
        trial=np.int64,  # Rows until a new pattern has been followed through one cycle.
        doubt=np.int64,  # Rows until the cycles that it rests on are typical again.
        rows_in_alarm=np.int64,
        rows_complete=np.int64,  # Since the last unusual gap.
        expected=float,
        is_edge=bool,
        usual_range=float,
        windows=np.int64,
        low=float,  # What is allowed now,
        high=float,
        missed_low=float,  # and by how much the signal stayed inside the extremes that were due.
        missed_high=float,
    )


@helper
def is_trusted(pattern: Any) -> bool:
    """Whether a departure from the pattern may raise an alarm."""
    return bool(
        pattern.cycle > 0 and pattern.trial == 0 and pattern.doubt == 0 and is_useful(pattern)
    )


@helper
def is_useful(pattern: Any) -> bool:
    """Whether the pattern has predicted the signal since it was found."""
    return bool(pattern.remainder_square < USEFUL * pattern.whole_square)


@helper
def score_pattern(pattern: Any, whole: float, remainder: float) -> None:
    """Take in how far a normal value is from its usual level, with its pattern and without."""
    pattern.compared += 1
    memory = min(pattern.compared, max(4 * pattern.cycle, N_LAGS))
    pattern.whole_square = toward(pattern.whole_square, whole**2, memory)
    pattern.remainder_square = toward(pattern.remainder_square, remainder**2, memory)


@helper
def doubt(pattern: Any) -> None:
    """The past has stopped being typical. Two new cycles will outvote it."""
    pattern.doubt = int(2 * pattern.cycle + 4 * _tolerance(pattern) * TICKS[pattern.scale])


@helper
def without_pattern(pattern: Any, value: float, level: float) -> float:
    """What is left of a value. `level` is what was left of the last few."""
    if not pattern.is_edge:
        return float(value - pattern.expected)
    pattern.expected = min(max(value - level, pattern.low), pattern.high)
    pattern.expected += max(pattern.missed_high + level, 0.0)
    pattern.expected -= max(pattern.missed_low - level, 0.0)
    return float(value - pattern.expected)


@helper
def expect(pattern: Any, all_scales: Records) -> None:
    """Set what is expected on this row, from the last cycles. They are from before any alarm."""
    if not pattern.cycle:
        return
    scale = all_scales[pattern.scale]
    tick = TICKS[pattern.scale]
    lag = pattern.cycle / tick
    now = pattern.rows // tick
    tolerance = _tolerance(pattern)
    reach = min(now, RING) - 4 * tolerance - 2
    n_cycles = max(int(reach / lag), 1)
    skipped = min(int(pattern.rows_in_alarm / pattern.cycle), max(n_cycles - N_REPEATS, 0))
    first = (skipped + 1) * lag
    second = min(skipped + 2, n_cycles) * lag
    third = min(skipped + 3, n_cycles) * lag
    if n_cycles < N_REPEATS:
        third = first
    place = (pattern.rows + 0.5) / tick - 0.5
    a = _middle(scale, place - first)
    b = _middle(scale, place - second)
    pattern.expected = _value(pattern, _median(a, b, _middle(scale, place - third)))
    stride = 1 + tolerance // 2
    if pattern.rows % (tick * stride) and not pattern.is_new:
        return

    lags = int(first + 0.5), int(second + 0.5), int(third + 0.5)
    due = now - tolerance - 1
    low, high = _usual_extremes(scale, lags, due - stride, now + stride + tolerance)
    pattern.low = _value(pattern, low)
    pattern.high = _value(pattern, high)
    pattern.windows += 1
    usual = pattern.usual_range
    counted = min(high - low, EDGE * usual) if usual > 0 else high - low
    pattern.usual_range = toward(usual, counted, min(pattern.windows, RANGE_MEMORY))
    pattern.is_edge = high - low > EDGE * usual

    due_low, due_high = _usual_extremes(scale, lags, due - stride, due + 1)
    seen_low, seen_high = _extremes(scale, due - stride - tolerance, now)
    is_whole = pattern.rows_complete > tick * (2 * tolerance + stride + 1)
    pattern.missed_low = pattern.unit * (seen_low - due_low if is_whole else -LARGEST)
    pattern.missed_high = pattern.unit * (due_high - seen_high if is_whole else -LARGEST)


@helper
def remember(pattern: Any, all_scales: Records, value: float, in_alarm: bool, learn: bool) -> None:
    """Take in a row. A missing value is held. The cycle is not changed during an alarm."""
    if not math.isnan(value):
        if pattern.rows == 0:
            pattern.origin = value
        if pattern.unit == 0:
            pattern.unit = abs(value - pattern.origin)
        if pattern.unit > 0:
            pattern.held = min(max((value - pattern.origin) / pattern.unit, -LARGEST), LARGEST)
    elif pattern.rows == 0:
        return
    if not in_alarm and pattern.rows_in_alarm > pattern.cycle:
        doubt(pattern)
    pattern.rows_in_alarm = pattern.rows_in_alarm + 1 if in_alarm else 0
    pattern.rows_complete += 1
    pattern.trial = max(pattern.trial - 1, 0)
    pattern.doubt = max(pattern.doubt - 1, 0)

    has_chosen = False
    for k in range(len(TICKS)):
        scale = all_scales[k]
        now = pattern.rows >> TICK_BITS * k
        place = pattern.rows & (TICKS[k] - 1)
        scale.low = min(scale.low, pattern.held) if place else pattern.held
        scale.high = max(scale.high, pattern.held) if place else pattern.held
        if place == TICKS[k] - 1:
            _end_tick(scale, now, learn)
            if learn and not in_alarm and now >= scale.next_choice:
                scale.next_choice = now + min(INTERVAL + now // 32, N_LAGS // 4)
                _choose_lag(scale, pattern.trial > 0 or is_useful(pattern))
                has_chosen = True
    pattern.rows += 1
    if has_chosen:
        _choose_cycle(pattern, all_scales)


# The last cycles.


@helper
def _tolerance(pattern: Any) -> int:
    """In ticks."""
    return 1 + int(TOLERANCE * math.sqrt(pattern.cycle) / TICKS[pattern.scale])


@helper
def _value(pattern: Any, units: float) -> float:
    return float(pattern.origin + pattern.unit * units)


@helper
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@helper
def _middle(scale: Any, place: float) -> float:
    """The middle of a tick's range, at a place between two ticks."""
    before = math.floor(place)
    share = place - before
    first = scale.lows[before % RING] + scale.highs[before % RING]
    second = scale.lows[(before + 1) % RING] + scale.highs[(before + 1) % RING]
    return float((1 - share) * first + share * second) / 2


@helper
def _extremes(scale: Any, first: int, stop: int) -> tuple[float, float]:
    low = LARGEST
    high = -LARGEST
    for tick in range(first, stop):
        low = min(low, scale.lows[tick % RING])
        high = max(high, scale.highs[tick % RING])
    return low, high


@helper
def _usual_extremes(
    scale: Any, lags: tuple[int, int, int], first: int, stop: int
) -> tuple[float, float]:
    """The median extremes of the same ticks in three earlier cycles."""
    low_a, high_a = _extremes(scale, first - lags[0], stop - lags[0])
    low_b, high_b = _extremes(scale, first - lags[1], stop - lags[1])
    low_c, high_c = _extremes(scale, first - lags[2], stop - lags[2])
    return _median(low_a, low_b, low_c), _median(high_a, high_b, high_c)


# Finding the cycle.


@helper
def _end_tick(scale: Any, now: int, learn: bool) -> None:
    scale.lows[now % RING] = scale.low
    scale.highs[now % RING] = scale.high
    memory = min(now + 1, SMOOTHING)
    scale.once_smoothed = toward(scale.once_smoothed, (scale.low + scale.high) / 2, memory)
    scale.level = toward(scale.level, scale.once_smoothed, memory)
    newest = -now % N_LAGS
    scale.smoothed[newest] = scale.level
    scale.smoothed[newest + N_LAGS] = scale.level
    if learn and now % (INTERVAL if now < 2 * N_LAGS else LATE_INTERVAL) == 0:
        past = scale.smoothed[newest:]
        compare_lags(scale.level, past, scale.distances, scale.updates, min(now, N_LAGS), MEMORY, 0)


@helper
def _least(distances: Any, first: int, stop: int) -> int:
    best = first
    for lag in range(first, stop):
        if distances[lag] < distances[best]:
            best = lag
    return best


@helper
def _choose_lag(scale: Any, keeps_lag: bool) -> None:
    """A lag counts once it has been compared over its own length.

    Args:
        keeps_lag: Whether the present lag stays if none is good. One large fault spoils them all.
    """
    distances = scale.distances
    count = min(int(scale.updates[0] * INTERVAL / 2) + 1, N_LAGS)
    if count <= MIN_LAG + 2:
        return
    least = distances[_least(distances, MIN_LAG, count)]
    total = 0.0
    best = 0
    limit = 0.0
    for lag in range(count - 1):
        total += distances[lag]
        mean = total / (lag + 1)
        limit = min(MAX_DISTANCE * mean, NEAR_LEAST * least + NEGLIGIBLE_DISTANCE * mean)
        if lag >= MIN_LAG and distances[lag] < limit:
            best = _least(distances, lag, min(int(VALLEY * lag), count))
            break
    if not best:
        scale.lag *= keeps_lag
        return
    if scale.lag:  # A change of cycle costs what was learned, so it needs a clear reason.
        first = int((1 - SAME_CYCLE) * scale.lag)
        kept = _least(distances, first, min(int((1 + SAME_CYCLE) * scale.lag), N_LAGS))
        if kept < best:
            best = kept if distances[kept] < 2 * limit else best
        elif distances[kept] < limit / 2 < distances[best]:
            best = kept
    offset = between_lags(distances, best) if MIN_LAG <= best < count - 1 else math.nan
    if not math.isnan(offset):  # Most cycles are whole rows, and a small offset is only noise.
        scale.lag = best + (offset if abs(offset) > LEAST_OFFSET else 0.0)


@helper
def _choose_cycle(pattern: Any, all_scales: Records) -> None:
    """A coarser scale is used only for a cycle that is too long for the finer one."""
    cycle = 0.0
    covered = 0
    for k in range(len(TICKS)):
        rows = all_scales[k].lag * TICKS[k]
        if rows > covered:
            cycle = rows
            pattern.scale = k
        if rows > 0:
            covered = N_LAGS * TICKS[k]
    is_same = abs(cycle - pattern.cycle) <= _tolerance(pattern) * TICKS[pattern.scale]
    pattern.cycle = cycle
    if not is_same:
        pattern.is_new = True
        pattern.trial = int(cycle)
        pattern.doubt = 0
        pattern.windows = 0
        pattern.compared = 0
