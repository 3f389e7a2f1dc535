"""When a statistic is too high, when a run is too long, and when an alarm is over.

A threshold is passed at a given rate, and is learned from the statistic's largest values so far.
The statistic is cut into blocks, and the maximum of each block is a *peak*. Let x₁ … x_k be the
largest peaks of the last N rows, and u the next largest. With rᵢ = xᵢ/u, the model is that the
Box-Cox transform

    g(r) = (r^λ − 1)/λ        (ln r for λ = 0)

is exponentially distributed. λ = 2 is a Gaussian tail, λ = 1 an exponential one and λ = 0 a power
law. With the exponential's scale integrated out, and G = Σ g(rᵢ),

    P(λ | peaks) ∝ prior(λ) · G^(−k) · Π rᵢ^(λ − 1)
    peaks above u·r, for each row = (k/N) · Σ_λ P(λ | peaks) · (1 + g(r)/G)^(−k)

The threshold solves the second equation. It is high while there are few peaks, or while they leave
λ in doubt. So it also holds for rates far below one in N rows.

Box and Cox (1964), https://doi.org/10.1111/j.2517-6161.1964.tb00553.x
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import helper
from nexting.state import Records, between, records, scratch

KEPT_PEAKS = 32
MIN_PEAKS = 4  # before there is a threshold
TAIL_SHARE = 0.5  # of all peaks, at most
SHAPES = (0.0, 0.5, 1.0, 2.0, 4.0)  # λ
LIGHTEST_FAVOURED = 2.0  # λ. The prior treats all lighter tails alike.
MIN_EXCESS = 0.03  # of u. Peaks that are all equal still get a threshold above them.
MAX_GROWTH = 2.0  # thresholds. A fault is learned as a peak of at most this height.
NEAR_THRESHOLD = 0.8  # thresholds. A peak above this is fitted at once.
_MAX_LOG_RATIO = 20.0
_BISECTIONS = 18
MEMORY = 16.0  # periods
STALE_CHANCE = 1.5  # A threshold is fitted again if the wanted chance changes by this factor.
MAX_STRENGTH = 1e9  # thresholds

# The kinds of alarm, from the least definite to the most.
NORMAL = 0
UNEXPECTED = 1
STUCK = 2
NO_DATA = 3
KIND = between(NORMAL, NO_DATA)

# How an alarm ends, from the best way to the worst.
RECOVERED = 0
ACCEPTED = 1
REPLACED = 2  # by an alarm of another kind

CALM = 0.95  # of the way from u to the threshold
CALM_VALUES = 20  # in a row, that end an alarm
RELEARNING_VALUES = 64  # after a lasting fault is accepted


class Rules(NamedTuple):
    """What all signals share on one row.

    Attributes:
        period: Rows for each false alarm.
        hold: Rows after which a lasting fault is accepted as normal.
        period_over_rows: The period over the rows learned so far.
        margin: By which a young detector multiplies its thresholds. See `detector`.
        is_ready: Whether the warm-up is over.
    """

    period: float
    hold: int
    period_over_rows: float
    margin: float
    is_ready: bool
    learn: bool


def tails(shape: tuple[int, ...]) -> Records:
    """The state of one tail for each statistic.

    Peaks are forgotten by generations: `largest` covers the present generation and the one before.
    """
    return records(
        shape,
        peak=float,
        values_in_block=np.int64,
        largest=(float, KEPT_PEAKS),
        blocks=np.int64,
        largest_in_generation=(float, KEPT_PEAKS),
        blocks_in_generation=np.int64,
        blocks_since_fit=np.int64,
        start=float,  # u
        chance=float,  # For which the threshold was fitted.
        threshold=float,
        shape_sums=(scratch(), len(SHAPES)),
        shape_weights=(scratch(), len(SHAPES)),
    )


@helper
def has_threshold(tail: Any) -> bool:
    """Whether enough peaks have been seen."""
    return bool(tail.blocks >= MIN_PEAKS)


@helper
def forget(tail: Any) -> None:
    """Start again, with no peaks."""
    for rank in range(KEPT_PEAKS):
        tail.largest[rank] = 0.0
        tail.largest_in_generation[rank] = 0.0
    tail.blocks = 0
    tail.blocks_in_generation = 0
    tail.values_in_block = 0
    tail.peak = 0.0
    tail.threshold = 0.0


@helper
def strength_of(tail: Any, statistic: float) -> float:
    """A statistic in thresholds. It is 0 where it is calm: well below the threshold."""
    if has_threshold(tail) and statistic > tail.start + CALM * (tail.threshold - tail.start):
        return float(min(statistic / tail.threshold, MAX_STRENGTH))
    return 0.0


@helper
def judge(condition: Any, is_calm: bool, rows: int, rules: Rules) -> None:
    """Start or end the alarm of a signal or a group, from its `strength` after `rows` more rows."""
    if condition.relearning > 0:
        condition.relearning -= 1
    elif condition.kind == UNEXPECTED:
        condition.rows_in_alarm += rows
        condition.calm_values = condition.calm_values + 1 if is_calm else 0
        if condition.calm_values >= CALM_VALUES:
            condition.kind = NORMAL
        elif condition.rows_in_alarm >= rules.hold:
            accept(condition)
    elif rules.is_ready and condition.strength > 1:
        condition.kind = UNEXPECTED
        condition.ending = RECOVERED
        condition.rows_in_alarm = 0
        condition.calm_values = 0


@helper
def accept(condition: Any) -> None:
    """End an alarm whose cause is still there."""
    condition.kind = NORMAL
    condition.ending = ACCEPTED
    condition.relearning = RELEARNING_VALUES


@helper
def generation_of(learned: int, period: float, least: float) -> float:
    """A generation of peaks grows with the values that have been learned."""
    return max(min(learned / 2, MEMORY * period), least)


@helper
def update_threshold(
    tail: Any,
    counts: bool,
    block: int,
    rate: float,
    neutral: float,
    generation: float,
    period: float,
) -> None:
    """Move on by one value, if it `counts`, and fit the threshold again if that is due.

    It is not called during an alarm, so a whole alarm gives one peak.

    Args:
        rate: False alarms for each value.
        generation: Values. Peaks are forgotten after one or two generations.
        period: Values for each false alarm of the whole detector.
    """
    chance = rate * block
    is_due = max(chance, tail.chance) > STALE_CHANCE * min(chance, tail.chance)
    tail.values_in_block += counts
    if tail.values_in_block >= block:
        is_due |= end_block(tail, block, generation, period)
    if is_due and has_threshold(tail):
        fit(tail, chance, neutral)


@helper
def raise_peak(tail: Any, statistic: float, is_limited: bool) -> None:
    """Count a value towards the present block's peak."""
    if is_limited and tail.threshold > 0:
        statistic = min(statistic, MAX_GROWTH * tail.threshold)
    tail.peak = max(tail.peak, statistic)


@helper
def end_block(tail: Any, block: int, generation: float, period: float) -> bool:
    """Store the peak of a block of `block` values. Return whether a new `fit` is due."""
    is_near = tail.peak > NEAR_THRESHOLD * tail.threshold
    if tail.blocks_in_generation * block >= generation:
        for rank in range(KEPT_PEAKS):
            tail.largest[rank] = tail.largest_in_generation[rank]
            tail.largest_in_generation[rank] = 0.0
        tail.blocks = tail.blocks_in_generation
        tail.blocks_in_generation = 0
    _insert(tail.largest, tail.peak)
    _insert(tail.largest_in_generation, tail.peak)
    tail.blocks += 1
    tail.blocks_in_generation += 1
    tail.blocks_since_fit += 1
    tail.peak = 0.0
    tail.values_in_block = 0
    is_old = tail.blocks_since_fit >= min(tail.blocks / 8, period / block)
    return has_threshold(tail) and bool(is_near or is_old)


@helper
def fit(tail: Any, peaks_per_block: float, neutral: float) -> None:
    """Set the threshold that a block's peak passes with this probability.

    The prior is flat where the peaks fit a power law whose index is `neutral`.
    """
    k = min(KEPT_PEAKS - 1, int(TAIL_SHARE * tail.blocks))
    tail.blocks_since_fit = 0
    tail.chance = peaks_per_block
    tail.start = tail.largest[k]
    mean_excess = 0.0
    for rank in range(k):
        mean_excess += (tail.largest[rank] - tail.start) / k
    # Where u is near 0, as for rare events, the ratios are measured from a lower origin.
    unit = max(tail.start, mean_excess)
    if unit <= 0:
        tail.threshold = 0.0
        return
    _weigh_shapes(tail, k, unit, neutral, max(MIN_EXCESS - mean_excess / unit, 0.0))
    wanted = min(peaks_per_block * tail.blocks / k, 0.5)
    low = 0.0
    high = _MAX_LOG_RATIO
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if _chance_above(tail, k, middle) > wanted:
            low = middle
        else:
            high = middle
    tail.threshold = tail.start + unit * math.expm1(high)


@helper
def _insert(descending: Floats, peak: float) -> None:
    rank = KEPT_PEAKS - 1
    if peak <= descending[rank]:
        return
    while rank > 0 and descending[rank - 1] < peak:
        descending[rank] = descending[rank - 1]
        rank -= 1
    descending[rank] = peak


@helper
def _box_cox(log_ratio: float, shape: float) -> float:
    return math.expm1(shape * log_ratio) / shape if shape > 0 else log_ratio


@helper
def _weigh_shapes(tail: Any, k: int, unit: float, neutral: float, extra_excess: float) -> None:
    """Set G and P(λ | peaks) for each λ.

    Peaks that lie close together suggest a light tail, and scattered ones a heavy tail. So with
    a = k/Σ ln rᵢ, the index of the best power law, prior(λ) ∝ (a/neutral)^λ.
    """
    sums = tail.shape_sums
    weights = tail.shape_weights
    log_sum = 0.0
    for j in range(len(SHAPES)):
        sums[j] = 0.0
    for rank in range(k):
        log_ratio = math.log1p((tail.largest[rank] - tail.start) / unit + extra_excess)
        log_sum += log_ratio
        for j in range(len(SHAPES)):
            sums[j] += _box_cox(log_ratio, SHAPES[j])
    tilt = math.log(k / log_sum / neutral)
    total = 0.0
    for j in range(len(SHAPES)):
        log_prior = tilt * min(SHAPES[j], LIGHTEST_FAVOURED)
        weights[j] = math.exp(log_prior + SHAPES[j] * log_sum - k * math.log(sums[j] / log_sum))
        total += weights[j]
    for j in range(len(SHAPES)):
        weights[j] /= total


@helper
def _chance_above(tail: Any, k: int, log_ratio: float) -> float:
    """The chance that a peak above u is also above u·r."""
    chance = 0.0
    for j in range(len(SHAPES)):
        growth = _box_cox(log_ratio, SHAPES[j]) / tail.shape_sums[j]
        chance += tail.shape_weights[j] * math.exp(-k * math.log1p(growth))
    return chance


# Runs of missing values, or of equal values, that are too long for their signal.
#
# With L the longest recent run, N the rows learned and P the rows for each false alarm, a run is
# too long past
#
#     MIN_LIMIT + (2 + ln(1 + P/N)/2) · L
#
# Each signal has its own L, so one that is logged rarely, or that often rests, raises no alarm.

MIN_LIMIT = 10  # rows
MIN_RUNS = 20  # before L is trusted


def runs(n_signals: int) -> Records:
    """The state of one kind of run for each signal."""
    return records(n_signals, length=np.int64, longest=float, count=np.int64)


@helper
def is_too_long(run: Any, period_over_rows: float) -> bool:
    """Whether the present run is past its limit."""
    return bool(run.length > MIN_LIMIT and run.length > _limit(run, period_over_rows))


@helper
def end_run(run: Any, period_over_rows: float, memory: float, learn: bool) -> None:
    """End the present run, which may be empty. A fault is learned as a run at the limit."""
    if learn:
        length = float(run.length)
        if run.count >= MIN_RUNS and is_too_long(run, period_over_rows):
            length = _limit(run, period_over_rows)
        run.longest = max(length, run.longest * (1 - (length + 1) / memory))
        if run.longest < 1:
            run.longest = 0.0
        run.count += 1
    run.length = 0


@helper
def _limit(run: Any, period_over_rows: float) -> float:
    return float(MIN_LIMIT + (2 + math.log1p(period_over_rows) / 2) * run.longest)
