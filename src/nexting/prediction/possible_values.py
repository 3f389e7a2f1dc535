"""Which values a signal can have, judged from its past alone: a floor, a ceiling, or a circle.

**A floor** is the signal's lowest value, once the signal has come down to exactly that value three
times, or has had it on three rows. A floor ends on the row on which it is passed. Every later floor
then needs twice as many visits, or eight times as many rows, so a quantised signal that drifts down
soon stops having floors. One glitch does not remove a true floor for ever, because the floor that
was passed last can earn its visits again. A ceiling is the same, upside down.

**An angle** lies on one of four circles: degrees or radians, from 0 or symmetric about 0. A step of
over half a turn is either a short step across the circle's seam, or a true leap. With P the length
of a turn, d the short step minus the step before, and s the usual size of such a difference,

    evidence ← evidence + log(P/2s) − |d|/s

which is the log of a Laplace density for d, over a uniform one. A value off the circle counts
against it. A counter's reset and a switch to "off" are leaps, although they may fit a circle.

All of this follows the signal whether or not the model is learning.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import helper, kernel, strict_helper
from nexting.prediction.online import toward
from nexting.state import ANY_FLOAT, Records, between, record_type, records

LINE = 0
"""The number that a signal has in place of a circle's, if it is no angle."""

# By the circle's number.
_STARTS = (0.0, 0.0, -180.0, 0.0, -math.pi)
_TURNS = (0.0, 360.0, 360.0, 2 * math.pi, 2 * math.pi)
_N_CIRCLES = len(_TURNS)

_ROUNDING = 2e-3  # turns. A log may write π as 3.142, or 2π as 6.29.
_STEP_MEMORY = 30  # steps
_LEAST_SPREAD = 0.05  # times the step before
_LONGER = 1.1  # times the step before. A longer step to or from exactly 0 is a switch.
_ENOUGH_EVIDENCE = 2.5
_MOST_EVIDENCE = 10.0  # for a circle, or against it
_MOST_FROM_A_STEP = 4.0
_FROM_A_LEAP = -1.0
_FROM_OFF_THE_CIRCLE = -4.0

_FIRST_VISITS = 3  # or rows
_MOST_PASSES = 20

# A floor. For a ceiling, all levels are negated.
_EDGE = record_type(
    lowest=float,
    lowest_visits=np.int64,
    lowest_rows=np.int64,
    passed=float,  # The last floor that was passed. At first, the first value.
    passed_visits=np.int64,  # Since the signal was last below it.
    passes=between(0, _MOST_PASSES),
)

_ANGLE = record_type(
    circle=between(0, _N_CIRCLES - 1),
    turns=between(-(2**62), 2**62),  # Since the episode began.
    evidence=(float, (_N_CIRCLES,)),
    has_fallen=bool,
    steps=np.int64,
    step=float,  # The last one that was not 0.
    spread=float,  # s
)

RANGE = record_type(
    floor=ANY_FLOAT, ceiling=ANY_FLOAT, circle=between(0, _N_CIRCLES - 1), offset=float
)
"""What a signal can be, as known on one row. Its unwrapped value is its value plus `offset`."""


class PossibleValues:
    """Follows the signals that are predicted. An input keeps its wrapped value, which says more.

    Attributes:
        state: A record for every signal, followed or not.
    """

    def __init__(self, n_signals: int, followed: Sequence[int]) -> None:
        self._followed = np.unique(np.array(followed, np.int64))
        self.state = records(
            n_signals,
            last=float,
            ever_observed=bool,
            observed_in_episode=bool,
            floor=_EDGE,
            ceiling=_EDGE,
            angle=_ANGLE,
        )

    def __call__(self, values: Floats, starts: Bools) -> tuple[Floats, Records]:
        """The values with angles unwrapped, and the followed signals' `RANGE`s, `[row, signal]`."""
        unwrapped = np.empty(values.shape)
        ranges = np.empty(values.shape, RANGE)
        _follow_signals(self.state, self._followed, values, starts, unwrapped, ranges)
        return unwrapped, ranges


@strict_helper
def bounded(level: float, possible: Any) -> float:
    """A level, kept between the floor and the ceiling of a `RANGE`. NaN stays NaN."""
    if level < possible.floor:
        return float(possible.floor)
    return float(possible.ceiling) if level > possible.ceiling else level


@strict_helper
def turn_of(circle: int) -> float:
    """The length of a circle. It is 0 for the `LINE`."""
    return _TURNS[circle]


@strict_helper
def start_of(circle: int) -> float:
    """The least value on a circle."""
    return _STARTS[circle]


@strict_helper
def wrapped(level: float, circle: int) -> float:
    """The point of a circle at which a level lies. On the `LINE`, the level itself."""
    start = _STARTS[circle]
    turn = _TURNS[circle]
    if circle == LINE or start <= level <= start + turn:
        return level
    return start + (level - start) % turn


@helper
def wrapped_bounds(low: float, high: float, possible: Any) -> tuple[float, float]:
    """An angle's interval runs upwards from one bound to the other, perhaps across the seam."""
    circle = possible.circle
    if circle != LINE and high - low >= _TURNS[circle]:
        return _STARTS[circle], _STARTS[circle] + _TURNS[circle]
    return wrapped(low - possible.offset, circle), wrapped(high - possible.offset, circle)


@strict_helper
def short_way(difference: Any, turn: float) -> Any:
    """A difference of angles, or an array of them, as at most half a turn. A turn of 0 keeps it."""
    return difference - turn * np.rint(difference / turn) if turn else difference


def unwrap(signal: Floats, circle: int) -> Floats:
    """A series of angles, with every step taken the short way. NaN stays NaN.

    >>> unwrap(np.array([350.0, np.nan, 10.0]), circle=1).tolist()
    [350.0, nan, 370.0]
    """
    observed = ~np.isnan(signal)
    unwrapped = signal.copy()
    unwrapped[observed] = np.unwrap(signal[observed], period=_TURNS[circle])
    return unwrapped


def wrap(levels: Floats, circle: int) -> Floats:
    """As `wrapped`, for an array of levels and a true circle."""
    return _STARTS[circle] + (levels - _STARTS[circle]) % _TURNS[circle]


@kernel
def _follow_signals(
    signals: Records,
    followed: Ints,
    values: Floats,
    starts: Bools,
    unwrapped: Floats,
    ranges: Records,
) -> None:
    for t in range(len(values)):
        for i in range(len(signals)):
            unwrapped[t, i] = values[t, i]
        for i in followed:
            _follow_signal(signals[i], values[t, i], starts[t])
            _fill_range(ranges[t, i], signals[i])
            if ranges[t, i].offset:
                unwrapped[t, i] += ranges[t, i].offset


@helper
def _follow_signal(signal: Any, value: float, starts: bool) -> None:
    if starts:
        signal.observed_in_episode = False
    if np.isnan(value):
        return
    if not signal.ever_observed:
        signal.last = value
        signal.floor.lowest = signal.floor.passed = value
        signal.ceiling.lowest = signal.ceiling.passed = -value
    is_off_circle = signal.angle.circle != LINE and not _lies_on(value, signal.angle.circle)
    if not signal.observed_in_episode:
        signal.angle.turns = 0
    elif value != signal.last or is_off_circle:
        _follow_angle(signal.angle, value, signal.last)
    _follow_edge(signal.floor, value, signal.last)
    _follow_edge(signal.ceiling, -value, -signal.last)
    signal.last = value
    signal.ever_observed = True
    signal.observed_in_episode = True


@helper
def _fill_range(possible: Any, signal: Any) -> None:
    possible.circle = signal.angle.circle
    possible.offset = signal.angle.turns * _TURNS[signal.angle.circle]
    possible.floor = -math.inf
    possible.ceiling = math.inf
    if possible.circle == LINE:
        possible.floor = _floor(signal.floor)
        possible.ceiling = -_floor(signal.ceiling)


@helper
def _floor(edge: Any) -> float:
    """The level that is a floor at present, or −∞."""
    needed = _FIRST_VISITS << edge.passes
    needed_rows = _FIRST_VISITS << 3 * edge.passes
    if edge.lowest_visits >= needed or edge.lowest_rows >= needed_rows:
        return float(edge.lowest)
    return float(edge.passed) if edge.passed_visits >= needed else -math.inf


@helper
def _follow_edge(edge: Any, value: float, last: float) -> None:
    floor = _floor(edge)
    if value < floor:
        edge.passed = floor
        edge.passes = min(edge.passes + 1, _MOST_PASSES)
    if value < edge.passed:
        edge.passed_visits = 0
    if value < edge.lowest:
        edge.lowest = value
        edge.lowest_visits = 0
        edge.lowest_rows = 0
    edge.lowest_rows += value == edge.lowest
    if value < last:
        edge.lowest_visits += value == edge.lowest
        edge.passed_visits += value == edge.passed


@helper
def _follow_angle(angle: Any, value: float, last: float) -> None:
    step = value - last
    may_cross = False
    for circle in range(1, _N_CIRCLES):
        evidence = angle.evidence[circle]
        if not _lies_on(value, circle):
            evidence += _FROM_OFF_THE_CIRCLE
        elif abs(step) > _TURNS[circle] / 2 and _lies_on(last, circle):
            may_cross = True
            evidence += _evidence_from(angle, value, last, _TURNS[circle])
        angle.evidence[circle] = min(max(evidence, -_MOST_EVIDENCE), _MOST_EVIDENCE)
        if angle.circle == LINE and evidence >= _ENOUGH_EVIDENCE:
            angle.circle = circle
    if angle.evidence[angle.circle] <= 0:
        angle.circle = LINE
        angle.turns = 0

    turn = _TURNS[angle.circle]
    if angle.circle == LINE:
        if not may_cross:  # Such a step says nothing about the usual ones.
            _follow_steps(angle, step)
    else:
        angle.turns += int(step < -turn / 2) - int(step > turn / 2)
        _follow_steps(angle, short_way(step, turn))


@helper
def _lies_on(value: float, circle: int) -> bool:
    return -_ROUNDING <= (value - _STARTS[circle]) / _TURNS[circle] <= 1 + _ROUNDING


@helper
def _evidence_from(angle: Any, value: float, last: float, turn: float) -> float:
    """What a step of over half a turn says for a circle."""
    short_step = short_way(value - last, turn)
    is_reset = value == 0 and not angle.has_fallen
    is_switch = (value == 0 or last == 0) and abs(short_step) > _LONGER * abs(angle.step)
    spread = angle.spread + _LEAST_SPREAD * abs(angle.step)
    if is_reset or is_switch or not spread > 0:
        return _FROM_A_LEAP
    evidence = math.log(turn / (2 * spread)) - abs(short_step - angle.step) / spread
    return float(min(max(evidence, _FROM_A_LEAP), _MOST_FROM_A_STEP))


@helper
def _follow_steps(angle: Any, step: float) -> None:
    angle.has_fallen |= step < 0
    if angle.steps:
        memory = min(angle.steps, _STEP_MEMORY)
        angle.spread = toward(angle.spread, abs(step - angle.step), memory)
    angle.steps += 1
    angle.step = step
