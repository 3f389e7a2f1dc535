"""Alarms over all signals, at the asked rate of false alarms.

On each row, every signal is checked by itself (`monitor`) and against its pattern (`patterns`),
and then against the rest of its group (`agreement`). Signals that fail together share an alarm.

With P rows for each false alarm, the statistics share the rate exp(−c)/P. They are not independent,
and their tails are only estimates, so the correction c follows the alarms themselves:

    c ← c + η (1[an alarm starts] − 1/P)

This is adaptive conformal inference: Gibbs and Candès (2021), https://arxiv.org/abs/2106.00170

Over a long period, a real signal does things that its first rows give no sign of. So after N rows,
the thresholds of n signals' own statistics are multiplied by a *margin*, of at most 2.2:

    (1 + min(n (Q/5600)², 50) exp(−N²/Q²))^0.2,    Q = min(P, 10000)

An alarm that still comes is a strong hint of such a signal, so it raises c by more.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.prediction.alarms.agreement import Group, check_group, group_at, groups
from nexting.prediction.alarms.monitor import (
    IGNORED_VALUES,
    N_STATISTICS,
    N_VIEWS,
    VALUES,
    check_runs,
    check_value,
    expected_value,
    monitors,
    start_episode,
    trackers,
    update_thresholds,
)
from nexting.prediction.alarms.patterns import doubt, expect, patterns, remember, scales
from nexting.prediction.alarms.thresholds import (
    KIND,
    NO_DATA,
    NORMAL,
    RECOVERED,
    REPLACED,
    UNEXPECTED,
    Rules,
    runs,
    tails,
)
from nexting.state import Records, record_type, records, restore, stored

MIN_PERIOD = 100  # rows
MAX_PERIOD = 10**12  # rows
WARM_UP = 100  # rows
HOLD_SHARE = 0.1  # of the period
MIN_HOLD = 200  # rows
MAX_HOLD = 10_000  # rows
CORRECTION_STEP = 0.15  # η
MAX_CORRECTION = 3.0  # in both directions
CAUTIOUS_PERIOD = 5600  # rows
MAX_YOUTH = 10_000  # rows. A longer margin hides plain faults, and prevents few false alarms.
MAX_CAUTION = 50.0
MARGIN_POWER = 0.2
MARGIN_STEP = 2.0  # What an alarm adds to c, for each unit of ln(margin).
JOINT_SHARE = 0.25  # of the false alarms, for the groups
BLAMED = 0.7  # of the most blame. A group's alarm names each signal that has had this much.
LEAST_BLAME = 1e-3  # on each row of an alarm
LARGEST_VALUE = 1e100  # Products of two values must not overflow.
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


class _State(NamedTuple):
    """Each is indexed by signal first, but for the one `alarm` and the groups."""

    alarm: Records
    members: Records
    monitors: Records
    gaps: Records
    repeats: Records
    trackers: Records  # [signal, view]
    tails: Records  # [signal, view, statistic]
    patterns: Records
    scales: Records  # [signal, scale]
    groups: Group


class Detector:
    """Watches some columns, and gives about one false alarm in `period` rows.

    Attributes:
        period: Rows for each false alarm.
        hold: Rows after which a lasting, unexpected change is accepted as normal.
    """

    def __init__(self, targets: Ints, period: float) -> None:
        if not MIN_PERIOD <= period <= MAX_PERIOD:
            raise InputError(
                f"alarm is {period:g} rows; it must be from {MIN_PERIOD} to {MAX_PERIOD:g} rows"
            )
        self.period = float(period)
        self.hold = round(min(max(HOLD_SHARE * period, MIN_HOLD), MAX_HOLD))
        self._targets = np.array(targets, np.int64)
        n = len(targets)
        for_each_kind = np.int64, NO_DATA + 1
        self._state = _State(
            alarm=records(
                1,
                rows=np.int64,
                rows_learned=np.int64,
                correction=float,
                count=np.int64,
                latest=for_each_kind,  # The number of the latest alarm,
                joined=for_each_kind,  # and the row on which a signal last joined it.
            ),
            members=records(
                n,
                alarm=np.int64,
                kind=KIND,
                blame=float,
                disagrees=bool,  # Whether its group's alarm blames it.
                is_compared=bool,  # Whether its group, not its own past, says what is expected.
            ),
            monitors=monitors(n),
            gaps=runs(n),
            repeats=runs(n),
            trackers=trackers(n),
            tails=tails((n, N_VIEWS, N_STATISTICS)),
            patterns=patterns(n),
            scales=scales(n),
            groups=groups(n),
        )

    @property
    def is_ready(self) -> bool:
        """Whether the warm-up is over."""
        return bool(self._state.alarm["rows_learned"][0] >= WARM_UP)

    def last_row(self) -> Records:
        """The alarms that are on now, as `WATCHED` records."""
        row = np.zeros(len(self._targets), WATCHED)
        for name in ("alarm", "kind", "blame"):
            row[name] = self._state.members[name]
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
        _detect(self._state, *settings, values, starts, learn, on, watched)

    def state(self) -> State:
        """What a checkpoint stores."""
        return stored(self._state)

    def load_state(self, state: Section) -> None:
        """Continue from a `state`, which may be that of a detector with another period."""
        restore(self._state, state)


@helper
def _join(alarm: Any, members: Records, i: int, kind: int, is_same_event: bool) -> bool:
    """Put a signal that has just failed into an alarm. Return whether that alarm is new."""
    is_new = True
    if is_same_event or alarm.rows - alarm.joined[kind] <= SAME_EVENT:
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


@helper
def _check_signal(
    state: _State, i: int, value: float, starts: bool, rate: float, rules: Rules
) -> float:
    """Check a signal by itself. Return the value that its group should see, or NaN."""
    monitor = state.monitors[i]
    views = state.trackers[i]
    pattern = state.patterns[i]
    gap = state.gaps[i].length
    if abs(value) > LARGEST_VALUE:
        value = math.copysign(LARGEST_VALUE, value)
    if starts:
        start_episode(monitor, views)
        doubt(pattern)
    if gap > 2 * monitor.usual_gap:
        pattern.rows_complete = 0
    expect(pattern, state.scales[i])
    is_moving = check_runs(monitor, state.gaps[i], state.repeats[i], value, rules)
    if is_moving:
        check_value(monitor, views, state.tails[i], pattern, value, gap, rules)
    if is_moving and monitor.kind == NORMAL:
        update_thresholds(monitor, views, state.tails[i], pattern, rate, rules)
    if monitor.values <= IGNORED_VALUES:
        return math.nan
    remember(pattern, state.scales[i], value, monitor.kind != NORMAL, rules.learn)
    return float(views[VALUES].last) if is_moving and not monitor.is_explained else math.nan


@helper
def _tell(state: _State, i: int, condition: Any, in_group: Any, out: Any) -> bool:
    """Move a signal into or out of an alarm, and fill `out`. Return whether an alarm starts.

    Args:
        condition: Its group's.
        in_group: Its record in that group.
    """
    monitor = state.monitors[i]
    member = state.members[i]
    joint_strength = in_group.blame * condition.strength if condition.kind == UNEXPECTED else 0.0
    if member.disagrees and condition.kind == NORMAL:
        member.disagrees = False
        monitor.ending = max(monitor.ending, condition.ending)
    if condition.kind == UNEXPECTED and condition.strength > 1 and in_group.blame > BLAMED:
        member.disagrees = True
    kind = max(monitor.kind, UNEXPECTED if member.disagrees else NORMAL)
    out.ending = monitor.ending if kind == NORMAL else REPLACED

    starts = False
    if kind != member.kind:
        member.alarm = 0
        member.kind = NORMAL
        member.blame = 0.0
        monitor.ending = RECOVERED
        if kind != NORMAL:
            starts = _join(state.alarm[0], state.members, i, kind, monitor.kind == NORMAL)
    if kind != NORMAL:
        strength = max(monitor.strength, joint_strength) if kind == UNEXPECTED else 0.0
        member.blame += max(strength, LEAST_BLAME)

    out.expected = expected_value(monitor, state.trackers[i], state.patterns[i])
    member.is_compared = member.disagrees and (member.is_compared or monitor.kind == NORMAL)
    is_guessed = monitor.kind > UNEXPECTED and in_group.inverse_spread > 0
    if member.is_compared or is_guessed:
        out.expected = in_group.expected
    out.alarm = member.alarm
    out.blame = member.blame
    out.kind = member.kind
    return starts


@kernel
def _detect(
    state: _State,
    targets: Ints,
    period: float,
    hold: int,
    values: Floats,
    starts: Bools,
    learn: bool,
    on: Floats,
    watched: Records,
) -> None:
    alarm = state.alarm[0]
    n = len(targets)
    n_groups, size = state.groups.signals.shape
    joint_share = JOINT_SHARE if n > 1 else 0.0
    youth = min(period, MAX_YOUTH)
    caution = min(n * (youth / CAUTIOUS_PERIOD) ** 2, MAX_CAUTION)
    for t in range(len(values)):
        is_ready = alarm.rows_learned >= WARM_UP
        margin = (1 + caution * math.exp(-((alarm.rows_learned / youth) ** 2))) ** MARGIN_POWER
        rules = Rules(period, hold, period / (alarm.rows_learned + 1), margin, is_ready, learn)
        rate = math.exp(-alarm.correction) / period
        own_rate = (1 - joint_share) * rate / n
        has_started = False
        on[t, 0] = 0.0
        for g in range(n_groups):
            group = group_at(state.groups, g)
            first = g * size
            is_calm = True
            is_accepted = False
            for i in range(first, min(first + size, n)):
                monitor = state.monitors[i]
                was_on = monitor.kind == UNEXPECTED
                value = values[t, targets[i]]
                watched[t, i].value = value
                watched[t, i].is_ready = is_ready
                seen = _check_signal(state, i, value, starts[t], own_rate, rules)
                group.signals[i - first].value = seen
                is_calm &= monitor.kind != UNEXPECTED
                is_accepted |= was_on and monitor.relearning > 0
            if n > 1:
                check_group(
                    group, starts[t], is_calm, is_accepted, joint_share * rate / n_groups, rules
                )
            for i in range(first, min(first + size, n)):
                in_group = group.signals[i - first]
                has_started |= _tell(state, i, group.condition[0], in_group, watched[t, i])
                if state.members[i].alarm:
                    on[t, 0] = 1.0
        alarm.rows += 1
        alarm.rows_learned += learn
        if learn and is_ready:
            correction = alarm.correction + CORRECTION_STEP * (has_started - 1 / period)
            correction += MARGIN_STEP * math.log(margin) if has_started else 0.0
            alarm.correction = min(max(correction, -MAX_CORRECTION), MAX_CORRECTION)
