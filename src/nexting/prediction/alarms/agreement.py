"""Whether the signals of a group still agree with each other.

x is the row of signals, standardised. A ridge regression predicts x from the row before and from
its running mean of memory 8. With e its errors, P the inverse of their covariance, and
cᵢ = (Pe)ᵢ/√Pᵢᵢ the error of signal i that the other signals do not explain:

    misfit  = √(m₈ of eᵀPe / n)           any change in how the signals move together
    bias    = the largest |m₃₂ of cᵢ|     one signal that stays apart from the others
    scatter = the largest m₁₆ of |cᵢ|     one signal of many that follows the others less closely

All of it comes from one covariance matrix, by the sweep operator: Goodnight (1979),
https://doi.org/10.1080/00031305.1979.10482685. A sweep of P also leaves out missing signals.
Rows are learned late, and not at all if an alarm starts meanwhile, so a slow fault is not learned.
"""

import math
from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import helper
from nexting.prediction.alarms.thresholds import (
    ACCEPTED,
    KIND,
    NORMAL,
    RECOVERED,
    UNEXPECTED,
    Rules,
    accept,
    generation_of,
    has_threshold,
    judge,
    raise_peak,
    strength_of,
    tails,
    update_threshold,
)
from nexting.prediction.online import NO_SLOT, clear_queue, pop_due, queue_type, take_slot, toward
from nexting.state import Records, between, records, scratch

MAX_GROUP = 64  # signals

MISFIT = 0
BIAS = 1
SCATTER = 2
N_JOINT_STATISTICS = 3
BLOCKS = (16, 32, 32)  # rows, for each statistic
SHARES = (0.7, 0.1, 0.2)  # of the group's false alarms
NEUTRAL_INDICES = (0.3, 5.0, 5.0)  # See `thresholds.fit`. A mean of many errors has a light tail.

# A sample has three parts, each with a place for every signal.
BEFORE = 0
RECENT = 1
NOW = 2

MIN_GENERATION = 512  # rows. The peaks of a young regression are too high, so they soon go.
RECENT_MEMORY = 8.0  # rows
BIAS_MEMORY = 32.0  # rows
MAX_MISFIT = 2.0  # thresholds. So it soon falls after a large fault.
SCATTER_MEMORY = 16.0  # rows
MAX_OWN_ERROR = 8.0  # The largest c that the bias and the scatter take in.
BIAS_BLAME = 2.0  # A signal's blame is √(m₈ of c²), plus this many times its |m₃₂ of c|.

MEMORY = 4000.0  # rows
DELAY = 100  # rows
SMALL_GROUP = 32  # signals
LATE_SHARE = 0.4  # of the rows, that a larger group learns once it has many. It saves time.
_GOLDEN_RATIO = 0.618034  # Its multiples pick rows evenly from any cycle.
PENALTY = 10.0  # on the diagonal of the summed matrix
LEAST_VARIANCE = 1e-4  # of an error, as a share of its signal's. Equal signals need it.
PRIOR_ROWS = 0.5  # on which nothing was predicted. So a few rows do not promise tiny errors.
ROWS_PER_SIGNAL = 5
GROWTH = 0.2  # of the rows, from one solve to the next
LEAST_GROWTH = 16  # rows
KEPT_AT_ACCEPTANCE = 4.0  # times the rows of the first solve

MIN_PRESENT = 0.5  # of the rows, for a signal to take part
MIN_MOVING = 0.1
SHORT_GAP = 4  # rows. Guesses over a longer gap are not learned from.
ROUNDING = 1e-12  # of a number
_LEAST_SPREAD = 1e-100  # These two keep products from underflow and overflow.
_LARGEST_DEVIATION = 1e6  # spreads


class Group(NamedTuple):
    """One group of n signals. From `groups`, each array has one more axis in front, for the group.

    Attributes:
        sample: The present row's three parts, and then the variance of each value that is a guess.
        waiting: The samples in the queue.
        means: Of the three parts.
        products: Of their deviations, summed. Only the lower triangle is kept.
        centres: The means at the last solve.
        coefficients: The regression's, `[n, 2n]`.
        precision: P.
        swept: P, swept on the signals that are not scored on this row.
    """

    condition: Records
    signals: Records
    tails: Records
    sample: Floats
    waiting: Floats
    means: Floats
    products: Floats
    centres: Floats
    coefficients: Floats
    precision: Floats
    swept: Floats
    vector: Floats
    matrix: Floats


def groups(n_signals: int) -> Group:
    """Equal groups of neighbouring signals. The last may have places that no signal fills."""
    count = math.ceil(n_signals / MAX_GROUP)
    n = math.ceil(n_signals / count)
    condition = records(
        (count, 1),
        kind=KIND,
        strength=float,
        ending=between(RECOVERED, ACCEPTED),
        rows_in_alarm=np.int64,
        calm_values=np.int64,
        relearning=np.int64,
        rows_seen=np.int64,
        scored=np.int64,
        mean_misfit=float,
        statistics=(float, N_JOINT_STATISTICS),
        queue=queue_type(DELAY + 1),
        learned=np.int64,
        weight=float,  # The rows that the covariance rests on.
        next_solve=np.int64,
    )
    signals = records(
        (count, n),
        value=scratch(),  # On this row.
        gap=np.int64,
        present=float,  # Shares of the rows.
        moving=float,
        inverse_spread=float,  # 0 for a signal that takes no part.
        is_scored=bool,
        bias=float,  # m₃₂ of c
        scatter=float,  # m₁₆ of |c|
        square=float,  # m₈ of c²
        blame=float,  # From 0 to 1.
        expected=scratch(),
    )
    signals["value"] = np.nan
    signals["gap"] = SHORT_GAP + 1
    return Group(
        condition,
        signals,
        tails((count, N_JOINT_STATISTICS)),
        sample=np.zeros((count, 4 * n)),
        waiting=np.zeros((count, DELAY + 1, 4 * n)),
        means=np.zeros((count, 3 * n)),
        products=np.zeros((count, 3 * n, 3 * n)),
        centres=np.zeros((count, 3 * n)),
        coefficients=np.zeros((count, n, 2 * n)),
        precision=np.zeros((count, n, n)),
        swept=np.zeros((count, n, n)),
        vector=np.zeros(4 * n, scratch()),
        matrix=np.zeros((3 * n, 3 * n), scratch()),
    )


@helper
def group_at(all_groups: Group, g: int) -> Group:
    """One of `groups`. They share their working space."""
    return Group(
        all_groups.condition[g],
        all_groups.signals[g],
        all_groups.tails[g],
        all_groups.sample[g],
        all_groups.waiting[g],
        all_groups.means[g],
        all_groups.products[g],
        all_groups.centres[g],
        all_groups.coefficients[g],
        all_groups.precision[g],
        all_groups.swept[g],
        all_groups.vector,
        all_groups.matrix,
    )


@helper
def check_group(
    group: Group, starts: bool, is_calm: bool, is_accepted: bool, rate: float, rules: Rules
) -> None:
    """Take in each signal's `value`, in which NaN is missing.

    Args:
        is_calm: Whether none of its signals has an alarm of its own for unexpected values.
        is_accepted: Whether the change of one of them has just been accepted as normal.
        rate: False alarms for each row.
    """
    condition = group.condition[0]
    is_whole = _begin_sample(group, starts, rules.learn)
    n_scored = _score(group)
    condition.strength = 0.0
    for j in range(N_JOINT_STATISTICS if n_scored >= 2 else 0):
        strength = strength_of(group.tails[j], condition.statistics[j])
        condition.strength = max(condition.strength, strength)
    was_on = condition.kind == UNEXPECTED
    if n_scored >= 2 or was_on:
        judge(condition, n_scored >= 2 and condition.strength == 0, 1, rules)
    if is_accepted or (was_on and condition.relearning):
        _accept_group(group, rules.learn)
    if condition.kind == UNEXPECTED:
        _blame(group)

    generation = generation_of(condition.scored, rules.period, MIN_GENERATION)
    for j in range(N_JOINT_STATISTICS if n_scored >= 2 else 0):
        tail = group.tails[j]
        if rules.learn and condition.scored > RECENT_MEMORY:
            raise_peak(tail, condition.statistics[j], condition.relearning == 0)
        if condition.kind == NORMAL:
            aim = SHARES[j] * rate, NEUTRAL_INDICES[j]
            update_threshold(tail, rules.learn, BLOCKS[j], *aim, generation, rules.period)
    if rules.learn and is_calm and condition.kind == NORMAL:
        _learn_late(group, is_whole)
    else:
        clear_queue(condition.queue)
    _end_sample(group)


@helper
def _end_sample(group: Group) -> None:
    """The present row becomes the past."""
    n = len(group.signals)
    sample = group.sample
    for i in range(n):
        now = sample[NOW * n + i]
        sample[BEFORE * n + i] = now
        sample[RECENT * n + i] = toward(sample[RECENT * n + i], now, RECENT_MEMORY)


@helper
def _accept_group(group: Group, learn: bool) -> None:
    """Take the present levels as normal, and make room for new relations."""
    n = len(group.signals)
    condition = group.condition[0]
    accept(condition)
    for i in range(n):
        move = group.sample[RECENT * n + i] - group.centres[RECENT * n + i]
        for part in range(3):
            group.centres[part * n + i] += move
            group.means[part * n + i] = group.centres[part * n + i]
        group.signals[i].bias = 0.0
        group.signals[i].scatter = 0.0
    if learn:
        _forget(group, KEPT_AT_ACCEPTANCE * _least_rows(n))
        condition.next_solve = condition.learned + _least_rows(n) // 2


@helper
def _least_rows(n: int) -> int:
    """The rows that the first solve needs."""
    return ROWS_PER_SIGNAL * (n + 2)


@helper
def _begin_sample(group: Group, starts: bool, learn: bool) -> bool:
    """Put the values into the sample. Return False if one of them follows a long gap."""
    n = len(group.signals)
    condition = group.condition[0]
    sample = group.sample
    is_whole = True
    has_changed = False
    condition.rows_seen += learn
    memory = min(condition.rows_seen, MEMORY)
    for i in range(n):
        signal = group.signals[i]
        if starts:
            signal.gap = SHORT_GAP + 1
        value = signal.value
        is_present = not math.isnan(value)
        takes_part = signal.inverse_spread > 0
        if learn:
            signal.present = toward(signal.present, is_present, memory)
            has_moved = is_present and value != sample[BEFORE * n + i]
            signal.moving = toward(signal.moving, has_moved, memory)
        is_scored = is_present and takes_part and signal.gap == 0
        has_changed |= is_scored != signal.is_scored
        signal.is_scored = is_scored
        if is_present and signal.gap > SHORT_GAP:
            sample[BEFORE * n + i] = value
            sample[RECENT * n + i] = value
            is_whole &= not takes_part
        sample[NOW * n + i] = value if is_present else sample[RECENT * n + i]
        sample[3 * n + i] = 0.0
        signal.gap = 0 if is_present else signal.gap + 1
    if has_changed:
        _leave_out(group)
    return is_whole


@helper
def _score(group: Group) -> int:
    """Set the statistics, and guess the missing values. Return how many signals were scored."""
    n = len(group.signals)
    condition = group.condition[0]
    sample = group.sample
    x = group.vector
    errors = group.vector[3 * n :]
    for part in range(3):
        for i in range(n):
            k = part * n + i
            deviation = (sample[k] - group.centres[k]) * group.signals[i].inverse_spread
            x[k] = min(max(deviation, -_LARGEST_DEVIATION), _LARGEST_DEVIATION)
    n_scored = 0
    for i in range(n):
        signal = group.signals[i]
        predicted = _dot(group.coefficients[i], x, 2 * n)
        errors[i] = x[NOW * n + i] - predicted if signal.is_scored else 0.0
        x[NOW * n + i] = predicted
        n_scored += signal.is_scored

    total = 0.0
    bias = 0.0
    scatter = 0.0
    for i in range(n):
        signal = group.signals[i]
        signal.expected = sample[NOW * n + i]
        if signal.inverse_spread == 0:
            continue
        spread = 1 / signal.inverse_spread
        product = _dot(group.swept[i], errors, n)
        diagonal = group.swept[i, i]
        if signal.is_scored:
            total += errors[i] * product
            signal.expected -= spread * product / diagonal
            own_error = product / math.sqrt(diagonal)
            limited = min(max(own_error, -MAX_OWN_ERROR), MAX_OWN_ERROR)
            signal.bias = toward(signal.bias, limited, BIAS_MEMORY)
            signal.square = toward(signal.square, own_error**2, RECENT_MEMORY)
            signal.scatter = toward(signal.scatter, abs(limited), SCATTER_MEMORY)
            bias = max(bias, abs(signal.bias))
            scatter = max(scatter, signal.scatter)
        elif signal.gap:
            guess = group.centres[NOW * n + i] + spread * (x[NOW * n + i] - product)
            sample[NOW * n + i] = guess
            sample[3 * n + i] = -diagonal * spread**2
            signal.expected = guess
        if signal.gap > SHORT_GAP:  # Its blame fades no faster than the blame that it gave others.
            signal.bias = toward(signal.bias, 0.0, BIAS_MEMORY)
            signal.square = toward(signal.square, 0.0, RECENT_MEMORY)
    if n_scored >= 2:
        condition.scored += 1
        memory = min(condition.scored, RECENT_MEMORY)
        condition.mean_misfit = toward(condition.mean_misfit, max(total, 0.0) / n_scored, memory)
        if has_threshold(group.tails[MISFIT]):
            largest = MAX_MISFIT * group.tails[MISFIT].threshold
            condition.mean_misfit = min(condition.mean_misfit, largest**2)
        condition.statistics[MISFIT] = math.sqrt(condition.mean_misfit)
        condition.statistics[BIAS] = bias
        condition.statistics[SCATTER] = scatter
    return n_scored


@helper
def _blame(group: Group) -> None:
    n = len(group.signals)
    most = 0.0
    for i in range(n):
        signal = group.signals[i]
        blame = math.sqrt(signal.square) + BIAS_BLAME * abs(signal.bias)
        signal.blame = blame if signal.inverse_spread > 0 else 0.0
        most = max(most, signal.blame)
    for i in range(n):
        signal = group.signals[i]
        signal.blame = signal.blame / most if most > 0 else 0.0


@helper
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += a[k] * b[k]
    return total


# Learning.


@helper
def _learn_late(group: Group, is_whole: bool) -> None:
    n = len(group.signals)
    condition = group.condition[0]
    due = pop_due(condition.queue, min(DELAY, 1 + condition.learned // 2))
    if due != NO_SLOT:
        _add_sample(group, group.waiting[due])
    share = LATE_SHARE if n > SMALL_GROUP and condition.weight > MEMORY / 2 else 1.0
    if is_whole and condition.rows_seen * _GOLDEN_RATIO % 1 < share:
        waiting = group.waiting[take_slot(condition.queue, 1.0)]
        for k in range(4 * n):
            waiting[k] = group.sample[k]
    if condition.learned >= max(condition.next_solve, _least_rows(n)):
        condition.next_solve = condition.learned + max(int(condition.weight * GROWTH), LEAST_GROWTH)
        _forget(group, MEMORY)
        _solve(group)


@helper
def _add_sample(group: Group, sample: Floats) -> None:
    """Welford's update. A guess adds its variance, as in expectation-maximisation."""
    n = len(group.signals)
    condition = group.condition[0]
    deviations = group.vector
    condition.learned += 1
    condition.weight += 1
    for k in range(3 * n):
        deviations[k] = sample[k] - group.means[k]
        group.means[k] += deviations[k] / condition.weight
    for k in range(3 * n):
        row = group.products[k]
        factor = deviations[k] * (1 - 1 / condition.weight)
        for m in range(k + 1):
            row[m] += factor * deviations[m]
    for i in range(n):
        group.products[NOW * n + i, NOW * n + i] += sample[3 * n + i]


@helper
def _forget(group: Group, most_rows: float) -> None:
    condition = group.condition[0]
    kept = min(most_rows / max(condition.weight, 1.0), 1.0)
    condition.weight *= kept
    for k in range(len(group.products)):
        for m in range(k + 1):
            product = kept * group.products[k, m]
            group.products[k, m] = product if abs(product) > _LEAST_SPREAD**2 else 0.0


@helper
def _solve(group: Group) -> None:
    n = len(group.signals)
    condition = group.condition[0]
    work = group.matrix
    scales = group.vector
    least_variance = LEAST_VARIANCE + PRIOR_ROWS / condition.weight
    n_taking_part = 0
    for i in range(n):
        signal = group.signals[i]
        variance = group.products[NOW * n + i, NOW * n + i] / condition.weight
        takes_part = signal.present >= MIN_PRESENT and signal.moving >= MIN_MOVING
        takes_part &= variance > max(ROUNDING * abs(group.means[NOW * n + i]), _LEAST_SPREAD) ** 2
        signal.inverse_spread = 1 / math.sqrt(variance) if takes_part else 0.0
        signal.is_scored &= takes_part
        n_taking_part += takes_part
        for part in range(3):
            scales[part * n + i] = signal.inverse_spread
    for k in range(3 * n):
        group.centres[k] = group.means[k]
        for m in range(k + 1):
            work[k, m] = group.products[k, m] * scales[k] * scales[m] / condition.weight
            work[m, k] = work[k, m]
        work[k, k] += PENALTY / condition.weight if k < 2 * n else least_variance
    for k in range(2 * n):
        _sweep(work, k)
    # New rows have larger errors than those that were fitted.
    fitted = min(2 * n_taking_part / condition.weight, 0.6)
    inflation = 1 / (1 - fitted) ** 2 / (1 - min(n_taking_part / condition.weight, 0.3))
    for i in range(n):
        for k in range(2 * n):
            group.coefficients[i, k] = work[NOW * n + i, k]
        for j in range(n):
            group.precision[i, j] = work[NOW * n + i, NOW * n + j] * inflation
    for i in range(n):
        _sweep(group.precision, i)
    for i in range(n):
        for j in range(n):
            group.precision[i, j] *= -1
    _leave_out(group)


@helper
def _leave_out(group: Group) -> None:
    n = len(group.signals)
    for i in range(n):
        for j in range(n):
            group.swept[i, j] = group.precision[i, j]
    for i in range(n):
        signal = group.signals[i]
        if signal.inverse_spread > 0 and not signal.is_scored:
            _sweep(group.swept, i)


@helper
def _sweep(matrix: Floats, k: int) -> None:
    """Regress the other variables on variable k. Sweeping all of them gives minus the inverse."""
    pivot = matrix[k]
    inverse = 1 / max(pivot[k], ROUNDING)
    for i in range(len(matrix)):
        row = matrix[i]
        factor = row[k] * inverse
        if i != k:
            for j in range(len(row)):
                row[j] -= factor * pivot[j]
            row[k] = factor
    for j in range(len(pivot)):
        pivot[j] *= inverse
    pivot[k] = -inverse
