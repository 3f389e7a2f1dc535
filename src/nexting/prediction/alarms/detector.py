"""One alarm at a time over all signals, at the asked rate of false alarms.

With P rows for each false alarm and n signals, each of the 4n statistics gets a threshold that it
should pass at the rate exp(−c)/(4nP). The statistics are not independent, and their tails are only
estimates, so the correction c follows the alarms themselves:

    c ← c + η (1[an alarm starts] − 1/P)

This is adaptive conformal inference: Gibbs and Candès (2021), https://arxiv.org/abs/2106.00170
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.prediction.alarms.monitor import (
    NO_DATA,
    NORMAL,
    UNEXPECTED,
    Rules,
    check_runs,
    check_value,
    monitors,
)
from nexting.prediction.alarms.runs import runs
from nexting.prediction.alarms.statistics import N_STATISTICS, trackers
from nexting.prediction.alarms.tail import tails
from nexting.state import Records, field_views, records, restore

MIN_PERIOD = 100  # rows
MAX_PERIOD = 10**12  # rows
WARM_UP = 100  # rows
WARMING_UP = -1  # in place of a kind
HOLD_SHARE = 0.1  # of the period
MIN_HOLD = 200  # rows
MAX_HOLD = 10_000  # rows
CORRECTION_STEP = 0.15  # η
MAX_CORRECTION = 3.0  # in both directions
SAME_EVENT = 30  # rows. A signal that fails so soon after an alarm starts is part of that alarm,
STRONGER = 2.0  # unless its strength is this many times the largest that the alarm has had.


class AlarmRows(NamedTuple):
    """What the detector says about a block. Each is indexed [row].

    Attributes:
        on: 1 while an alarm is on, else 0.
        kind: `WARMING_UP`, or one of the kinds in `monitor`.
        signal: The index of the target most to blame, or -1 while no alarm is on.
    """

    on: Floats
    kind: Ints
    signal: Ints

    @classmethod
    def empty(cls, n_rows: int) -> "AlarmRows":
        """Arrays for `Detector.fill`."""
        return cls(np.empty(n_rows), np.empty(n_rows, np.int64), np.empty(n_rows, np.int64))


class _Records(NamedTuple):
    """`alarm` is one record. `tails` is indexed [signal, statistic], and the others [signal]."""

    alarm: Records
    monitors: Records
    gaps: Records
    repeats: Records
    trackers: Records
    tails: Records


class Detector:
    """Watches some columns, and gives about one false alarm in `period` rows.

    Attributes:
        period: Rows for each false alarm.
        hold: Rows after which a lasting, unexpected change is accepted as normal.
        warm_up: Rows to learn from before an alarm can start.
    """

    warm_up = WARM_UP

    def __init__(self, targets: Ints, period: float) -> None:
        if not MIN_PERIOD <= period <= MAX_PERIOD:
            raise InputError(
                f"alarm is {period:g} rows; it must be from {MIN_PERIOD} to {MAX_PERIOD:g} rows"
            )
        self.period = float(period)
        self.hold = round(min(max(HOLD_SHARE * period, MIN_HOLD), MAX_HOLD))
        self._targets = np.array(targets, np.int64)
        n = len(targets)
        alarm = records(
            1,
            rows_learned=np.int64,
            correction=float,
            kind=np.int64,
            signal=np.int64,
            age=np.int64,
            strength=float,
        )
        self._records = _Records(
            alarm, monitors(n), runs(n), runs(n), trackers(n), tails((n, N_STATISTICS))
        )

    @property
    def is_ready(self) -> bool:
        """Whether the warm-up is over."""
        return bool(self._records.alarm["rows_learned"][0] >= WARM_UP)

    def __call__(self, values: Floats, starts: Bools, learn: bool) -> AlarmRows:
        """Take in rows of values, [row, column], in which NaN is missing."""
        rows = AlarmRows.empty(len(values))
        self.fill(values, starts, learn, rows)
        return rows

    def fill(self, values: Floats, starts: Bools, learn: bool, rows: AlarmRows) -> None:
        """As a call, into the given arrays."""
        _detect(*self._records, self._targets, self.period, self.hold, values, starts, learn, *rows)

    def state(self) -> State:
        """What a checkpoint stores."""
        return {name: field_views(array) for name, array in self._records._asdict().items()}

    def load_state(self, state: Section) -> None:
        """Continue from a `state`."""
        alarm = state.section("alarm")
        alarm.array("signal", (1,), np.int64, low=0, high=len(self._targets) - 1)
        alarm.array("kind", (1,), np.int64, low=NORMAL, high=NO_DATA)
        state.section("monitors").array("kind", (None,), np.int64, low=NORMAL, high=NO_DATA)
        restore(self.state(), state)


@helper
def _is_worse(monitor: Any, other: Any) -> bool:
    if monitor.kind != other.kind:
        return bool(monitor.kind > other.kind)
    return bool(monitor.strength > other.strength)


@helper
def _replaces(monitor: Any, alarm: Any) -> bool:
    """Whether a signal that has just failed starts a new alarm, while another is on."""
    if monitor.kind != alarm.kind or alarm.age > SAME_EVENT:
        return True
    return bool(monitor.kind == UNEXPECTED and monitor.strength > STRONGER * alarm.strength)


@helper
def _choose_alarm(alarm: Any, all_monitors: Records, just_failed: int) -> bool:
    """Continue, end or replace the alarm. Return whether a new one starts.

    An unexpected alarm continues while any signal is unexpected, since one fault often shows in
    several. The other kinds continue while the blamed signal has them.
    """
    blamed = all_monitors[alarm.signal]
    continues = alarm.kind != NORMAL and blamed.kind == alarm.kind
    worst = 0
    for i in range(len(all_monitors)):
        if all_monitors[i].kind == UNEXPECTED and alarm.kind == UNEXPECTED:
            continues = True
        if _is_worse(all_monitors[i], all_monitors[worst]):
            worst = i
    alarm.age += 1
    alarm.strength = max(alarm.strength, blamed.strength)
    if just_failed >= 0 and (not continues or _replaces(all_monitors[just_failed], alarm)):
        chosen = just_failed
    elif not continues:
        chosen = worst
    else:
        return False
    is_new = all_monitors[chosen].kind != alarm.kind or chosen != alarm.signal
    alarm.kind = all_monitors[chosen].kind
    alarm.signal = chosen
    alarm.strength = all_monitors[chosen].strength
    alarm.age = 0
    return bool(is_new and alarm.kind != NORMAL)


@kernel
def _detect(
    alarms: Records,
    all_monitors: Records,
    gaps: Records,
    repeats: Records,
    all_trackers: Records,
    all_tails: Records,
    targets: Ints,
    period: float,
    hold: int,
    values: Floats,
    starts: Bools,
    learn: bool,
    on: Floats,
    kind: Ints,
    signal: Ints,
) -> None:
    alarm = alarms[0]
    for t in range(len(values)):
        is_ready = alarm.rows_learned >= WARM_UP
        rate = math.exp(-alarm.correction) / (N_STATISTICS * len(targets) * period)
        rules = Rules(period, hold, period / (alarm.rows_learned + 1), rate, is_ready, learn)
        just_failed = -1
        for i in range(len(targets)):
            monitor = all_monitors[i]
            value = values[t, targets[i]]
            kind_before = monitor.kind
            gap = gaps[i].length
            monitor.must_restart |= starts[t]
            if check_runs(monitor, gaps[i], repeats[i], value, rules):
                check_value(monitor, all_trackers[i], all_tails[i], value, gap, rules)
            has_failed = monitor.kind not in (NORMAL, kind_before)
            if has_failed and (just_failed < 0 or _is_worse(monitor, all_monitors[just_failed])):
                just_failed = i
        has_started = _choose_alarm(alarm, all_monitors, just_failed)
        if learn:
            alarm.rows_learned += 1
        if learn and is_ready:
            correction = alarm.correction + CORRECTION_STEP * (has_started - 1 / period)
            alarm.correction = min(max(correction, -MAX_CORRECTION), MAX_CORRECTION)
        on[t] = alarm.kind != NORMAL
        kind[t] = alarm.kind if is_ready else WARMING_UP
        signal[t] = alarm.signal if alarm.kind != NORMAL else -1
