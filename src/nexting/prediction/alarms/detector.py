"""Alarms over all signals, at the asked rate of false alarms.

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
    ACCEPTED,
    BLOCKS,
    NO_DATA,
    NORMAL,
    RECOVERED,
    REPLACED,
    Rules,
    check_runs,
    check_value,
    monitors,
)
from nexting.prediction.alarms.runs import runs
from nexting.prediction.alarms.statistics import N_STATISTICS, SHIFT_REFERENCE, trackers
from nexting.prediction.alarms.tail import fit, has_threshold, tails
from nexting.state import Records, between, record_type, records, restore, stored

MIN_PERIOD = 100  # rows
MAX_PERIOD = 10**12  # rows
WARM_UP = 100  # rows
HOLD_SHARE = 0.1  # of the period
MIN_HOLD = 200  # rows
MAX_HOLD = 10_000  # rows
CORRECTION_STEP = 0.15  # η
MAX_CORRECTION = 3.0  # in both directions
SAME_EVENT = 30  # rows. A signal that fails so soon after another is part of the same alarm.

WATCHED = record_type(
    value=float,
    expected=float,
    alarm=np.int64,  # The number of the alarm that blames this target, or 0.
    blame=float,  # It is summed over that alarm's rows so far.
    kind=np.int8,  # That alarm's.
    ending=np.int8,  # How the target left an alarm, if it did so on this row.
    is_ready=bool,  # Whether the warm-up is over.
)
"""What the detector says about one target on one row."""


class _Records(NamedTuple):
    """`alarm` is one record. `tails` is indexed [signal, statistic], and the others [signal]."""

    alarm: Records
    members: Records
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
            period=float,
            count=np.int64,
            latest=(np.int64, NO_DATA + 1),
            joined=(np.int64, NO_DATA + 1),
            rows=np.int64,
        )
        members = records(n, alarm=np.int64, kind=between(NORMAL, NO_DATA), blame=float)
        self._records = _Records(
            alarm, members, monitors(n), runs(n), runs(n), trackers(n), tails((n, N_STATISTICS))
        )

    @property
    def is_ready(self) -> bool:
        """Whether the warm-up is over."""
        return bool(self._records.alarm["rows_learned"][0] >= WARM_UP)

    def last_row(self) -> Records:
        """The alarms that are on now, as `WATCHED` records."""
        row = np.zeros(len(self._targets), WATCHED)
        for name in ("alarm", "kind", "blame"):
            row[name] = self._records.members[name]
        return row

    def fill(
        self, values: Floats, starts: Bools, learn: bool, on: Floats, watched: Records
    ) -> None:
        """Take in `values[row, column]`, in which NaN is missing.

        Args:
            on: Is set to 1 while an alarm is on, and else to 0, `[row, 1]`.
            watched: Is filled with `WATCHED` records, `[row, target]`.
        """
        settings = self._targets, self.period, self.hold
        _detect(*self._records, *settings, values, starts, learn, on, watched)

    def state(self) -> State:
        """What a checkpoint stores."""
        return stored(self._records)

    def load_state(self, state: Section) -> None:
        """Continue from a `state`, which may be that of a detector with another period."""
        restore(self._records, state)


@helper
def _join(alarm: Any, members: Records, i: int, kind: int) -> bool:
    """Put a signal that has just failed into an alarm. Return whether that alarm is new."""
    is_new = True
    if alarm.rows - alarm.joined[kind] <= SAME_EVENT:
        for other in range(len(members)):
            if members[other].kind == kind and members[other].alarm == alarm.latest[kind]:
                is_new = False
    if is_new:
        alarm.count += 1
        alarm.latest[kind] = alarm.count
    alarm.joined[kind] = alarm.rows
    members[i].alarm = alarm.latest[kind]
    members[i].kind = kind
    return is_new


@kernel
def _detect(
    alarms: Records,
    members: Records,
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
    watched: Records,
) -> None:
    alarm = alarms[0]
    for t in range(len(values)):
        is_ready = alarm.rows_learned >= WARM_UP
        rate = math.exp(-alarm.correction) / (N_STATISTICS * len(targets) * period)
        rules = Rules(period, hold, period / (alarm.rows_learned + 1), rate, is_ready, learn)
        n_started = 0
        on[t, 0] = 0.0
        for i in range(len(targets)):
            monitor = all_monitors[i]
            member = members[i]
            out = watched[t, i]
            for j in range(N_STATISTICS if alarm.period not in (0.0, period) else 0):
                if has_threshold(all_tails[i, j]):
                    fit(all_tails[i, j], rate * BLOCKS[j] * (1 + monitor.usual_gap))
            value = values[t, targets[i]]
            gap = gaps[i].length
            monitor.must_restart |= starts[t]
            if check_runs(monitor, gaps[i], repeats[i], value, rules):
                check_value(monitor, all_trackers[i], all_tails[i], value, gap, rules)
            out.ending = ACCEPTED if monitor.relearning else RECOVERED
            if monitor.kind != member.kind:
                out.ending = out.ending if monitor.kind == NORMAL else REPLACED
                member.alarm = 0
                member.kind = NORMAL
                member.blame = 0.0
                if monitor.kind != NORMAL:
                    n_started += _join(alarm, members, i, monitor.kind)
            if member.alarm:
                member.blame += max(monitor.strength, 1.0)
                on[t, 0] = 1.0
            out.value = value
            out.expected = all_trackers[i].means[SHIFT_REFERENCE]
            out.alarm = member.alarm
            out.blame = member.blame
            out.kind = member.kind
            out.is_ready = is_ready
        alarm.period = period
        alarm.rows += 1
        if learn:
            alarm.rows_learned += 1
        if learn and is_ready:
            correction = alarm.correction + CORRECTION_STEP * (min(n_started, 1) - 1 / period)
            alarm.correction = min(max(correction, -MAX_CORRECTION), MAX_CORRECTION)
