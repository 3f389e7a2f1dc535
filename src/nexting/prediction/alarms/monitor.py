"""The condition of one signal: normal, unexpected, stuck, or without data."""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.compiled import helper
from nexting.prediction.alarms.runs import MIN_RUNS, end_run, is_too_long
from nexting.prediction.alarms.statistics import (
    ERROR,
    N_STATISTICS,
    SIZE_MEMORY,
    forget_fault,
    learn_step,
    restart,
    toward,
    track,
)
from nexting.prediction.alarms.tail import MAX_GROWTH, end_block, fit, has_threshold, raise_peak
from nexting.state import Records, between, records

# The kinds of alarm, from the least definite to the most.
NORMAL = 0
UNEXPECTED = 1
STUCK = 2
NO_DATA = 3

# How a signal leaves an alarm, from the best way to the worst.
RECOVERED = 0
ACCEPTED = 1
REPLACED = 2  # by an alarm of another kind

BLOCKS = (16, 32, 16, 128)  # values, for each statistic. Slower statistics have longer blocks.
IGNORED_VALUES = 8  # at the start, where loggers write placeholders
SETTLING_VALUES = 24  # after those, before peaks are kept
FIRST_MAX_ERROR = 30.0  # usual steps, until the error has a threshold
CALM_VALUES = 20  # in a row, that end an alarm
RELEARNING_VALUES = 64  # after a lasting fault is accepted
MEMORY = 16.0  # periods
LARGEST_VALUE = 1e100  # Products of two values must not overflow.
MAX_STRENGTH = 1e9  # thresholds


class Rules(NamedTuple):
    """What all signals share on one row.

    Attributes:
        period: Rows for each false alarm.
        hold: Rows after which a lasting fault is accepted as normal.
        period_over_rows: The period over the rows learned so far.
        rate: False alarms for each row, statistic and signal.
        is_ready: Whether the warm-up is over.
    """

    period: float
    hold: int
    period_over_rows: float
    rate: float
    is_ready: bool
    learn: bool


def monitors(n_signals: int) -> Records:
    """The condition of each signal. `strength` is its largest statistic, in thresholds."""
    return records(
        n_signals,
        kind=between(NORMAL, NO_DATA),
        strength=float,
        values=np.int64,
        last_value=float,
        usual_gap=float,
        must_restart=bool,
        rows_in_alarm=np.int64,
        calm_values=np.int64,
        relearning=np.int64,
    )


@helper
def check_runs(monitor: Any, gaps: Any, repeats: Any, value: float, rules: Rules) -> bool:
    """Look for no data and for a stuck value. Return whether `check_value` should follow."""
    if math.isnan(value):
        gaps.length += 1
        if rules.is_ready and is_too_long(gaps, rules.period_over_rows):
            monitor.kind = NO_DATA
        return False
    memory = MEMORY * rules.period
    end_run(gaps, rules.period_over_rows, memory, rules.learn)
    if monitor.values > 0 and value == monitor.last_value:
        repeats.length += 1
    else:
        end_run(repeats, rules.period_over_rows, memory, rules.learn)
    monitor.values += 1
    monitor.last_value = value
    can_be_stuck = rules.is_ready and repeats.count >= MIN_RUNS
    if can_be_stuck and is_too_long(repeats, rules.period_over_rows):
        monitor.kind = STUCK
        return False
    if monitor.kind > UNEXPECTED:
        monitor.kind = NORMAL
        monitor.must_restart = True
        monitor.relearning = 0
    return True


@helper
def check_value(
    monitor: Any, tracker: Any, tails: Records, value: float, gap: int, rules: Rules
) -> None:
    """Compare the statistics with their thresholds, and learn. `gap` rows were missing before."""
    value = min(max(value, -LARGEST_VALUE), LARGEST_VALUE)
    if monitor.must_restart or monitor.values <= IGNORED_VALUES:
        monitor.must_restart = False
        restart(tracker, value)
        return
    max_error = _max_error(monitor, tracker, tails[ERROR])
    track(tracker, value, gap - monitor.usual_gap, max_error, monitor.kind == UNEXPECTED)
    _judge(monitor, tracker, tails, gap, rules)
    if not rules.learn:
        return
    if monitor.kind == NORMAL:
        learn_step(tracker)
        monitor.usual_gap = toward(monitor.usual_gap, gap, min(tracker.learned, SIZE_MEMORY))
    if tracker.learned > SETTLING_VALUES:
        _learn_peaks(monitor, tracker, tails, max_error, rules)


@helper
def _max_error(monitor: Any, tracker: Any, tail: Any) -> float:
    if has_threshold(tail):
        limit = float(MAX_GROWTH * tail.threshold)
    else:
        limit = float(FIRST_MAX_ERROR * tracker.usual_step)
    return limit if limit > 0 and monitor.relearning == 0 else math.inf


@helper
def _judge(monitor: Any, tracker: Any, tails: Records, gap: int, rules: Rules) -> None:
    """Start an alarm above a threshold. End it halfway down from there to the tail's start."""
    is_calm = True
    monitor.strength = 0.0
    for j in range(N_STATISTICS):
        tail = tails[j]
        statistic = tracker.statistics[j]
        if has_threshold(tail) and statistic > (tail.start + tail.threshold) / 2:
            is_calm = False
            monitor.strength = max(monitor.strength, min(statistic / tail.threshold, MAX_STRENGTH))
    if monitor.relearning > 0:
        monitor.relearning -= 1
    elif monitor.kind == UNEXPECTED:
        monitor.rows_in_alarm += gap + 1
        monitor.calm_values = monitor.calm_values + 1 if is_calm else 0
        if monitor.calm_values >= CALM_VALUES:
            monitor.kind = NORMAL
            forget_fault(tracker)
        elif monitor.rows_in_alarm >= rules.hold:
            monitor.kind = NORMAL
            monitor.must_restart = True
            monitor.relearning = RELEARNING_VALUES
    elif rules.is_ready and monitor.strength > 1:
        monitor.kind = UNEXPECTED
        monitor.rows_in_alarm = 0
        monitor.calm_values = 0


@helper
def _learn_peaks(
    monitor: Any, tracker: Any, tails: Records, max_error: float, rules: Rules
) -> None:
    """A block does not end during an alarm, so a whole alarm gives each statistic one peak."""
    rows_per_value = 1 + monitor.usual_gap
    period = rules.period / rows_per_value
    for j in range(N_STATISTICS):
        tail = tails[j]
        statistic = tracker.statistics[j]
        if j == ERROR:
            statistic = min(statistic, max_error)
        if not monitor.must_restart:
            raise_peak(tail, statistic, monitor.relearning == 0)
        if monitor.kind == NORMAL:
            tail.values_in_block += 1
        if tail.values_in_block >= BLOCKS[j]:
            generation = min(tracker.learned / 2, MEMORY * period)
            if end_block(tail, BLOCKS[j], generation, period):
                fit(tail, rules.rate * BLOCKS[j] * rows_per_value)
