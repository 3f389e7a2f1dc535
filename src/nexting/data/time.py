"""Time: durations, a log's rate and gaps, where its episodes start, and a model's ticks.

`stamps.py` turns what a file holds into seconds.
"""

import datetime as dt
import math
import numbers
import re
import reprlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numba.extending import register_jitable
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.data.cells import Labels
from nexting.data.log_warnings import Topic, WarningCounter
from nexting.data.schema import SAMPLE_ROWS, Schema, stored_positive
from nexting.data.stamps import UNITS, StampParser, TimeFormat
from nexting.errors import InputError
from nexting.state import ANY_FLOAT, Records, between, records, scratch

_AMOUNT = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?) *([^\W\d]*)")
_LONGEST_TEXT = 63  # characters
_HERTZ = {"": 1.0, "hz": 1.0, "khz": 1e3}
_DURATION_UNITS = UNITS | {"w": 7 * UNITS["d"]}  # At the end of a column's name, w means watts.


@dataclass(frozen=True)
class Duration:
    """An amount of a unit of time or, where the unit is empty, of rows.

    Attributes:
        text: How it is written in a prediction's name, such as `33` or `250ms`.
    """

    text: str
    amount: float
    unit: str

    @property
    def seconds(self) -> float | None:
        """Its length, or None if it is a number of rows."""
        return float(f"{self.amount * _DURATION_UNITS[self.unit]:.15g}") if self.unit else None

    def rows(self, rate: float, days_a_week: int = 7) -> float:
        """Its length in rows, which need not be whole.

        In a log of working days, a day is a working day and a week is `days_a_week` of them.

        >>> [parse_duration(text).rows(1 / 86_400, days_a_week=5) for text in ("1d", "1w", "30d")]
        [1.0, 5.0, 22.0]
        """
        if (seconds := self.seconds) is None:
            return self.amount
        if days_a_week < 7 and math.isfinite(seconds):
            weeks, rest = divmod(seconds, _DURATION_UNITS["w"])
            working_week = days_a_week * UNITS["d"]
            seconds = weeks * working_week + min(rest, working_week)
        # A rate measured from time stamps carries their rounding, which should not show.
        return float(f"{seconds * rate:.6g}")


def parse_duration(given: object) -> Duration | None:
    """A number of rows, a text such as `250ms`, or a time delta. None if it is none of these.

    >>> [parse_duration(given).text for given in (33.0, "1.5 h", dt.timedelta(minutes=90))]
    ['33', '1.5h', '90min']
    """
    if isinstance(given, dt.timedelta | np.timedelta64):
        given = _delta_as_text(given)
    found = _amount_and_unit(given)
    if not found or (found[1] and found[1] not in _DURATION_UNITS):
        return None
    return Duration("".join(found), float(found[0]), found[1])


def parse_rate(given: object) -> float:
    """Rows a second, from a number, a frequency or a period.

    >>> parse_rate("100Hz"), parse_rate("10ms"), parse_rate(40)
    (100.0, 100.0, 40.0)
    """
    rate = math.nan
    period = parse_duration(given)
    if period and period.seconds:
        rate = 1 / period.seconds
    elif (found := _amount_and_unit(given)) and found[1] in _HERTZ:
        rate = float(found[0]) * _HERTZ[found[1]]
    if not 1e-12 < rate < 1e12:
        raise InputError(
            f"resample is {reprlib.repr(given)}; give a rate such as 100Hz, "
            "or a period such as 10ms or 1min"
        )
    return rate


def _amount_and_unit(given: object) -> tuple[str, str] | None:
    if isinstance(given, int) and abs(given) > 1e30:  # It may be too long even to print.
        return None
    if isinstance(given, numbers.Real):
        given = str(given).removesuffix(".0")
    if not isinstance(given, str) or len(given) > _LONGEST_TEXT:
        return None
    found = _AMOUNT.fullmatch(given.strip().lower())
    return (found[1], found[2]) if found else None


def _delta_as_text(delta: dt.timedelta | np.timedelta64) -> str | None:
    """In the largest unit, up to days, of which it is a whole number."""
    if isinstance(delta, np.timedelta64):
        unit = np.datetime_data(delta.dtype)[0]
        if np.isnat(delta) or unit in ("generic", "M", "Y"):  # These have no one length.
            return None
        if unit == "W":
            return f"{delta // np.timedelta64(1, 'W')}w"
    try:
        nanoseconds = pd.Timedelta(delta).value
    except (OverflowError, ValueError):
        return None
    sizes = {unit: round(UNITS[unit] * 1e9) for unit in ("d", "h", "min", "s", "ms", "us", "ns")}
    unit = next(unit for unit, size in sizes.items() if nanoseconds % size == 0)
    return f"{nanoseconds // sizes[unit]}{unit}"


def duration_in_words(seconds: float) -> str:
    """A duration in the largest unit that it fills.

    >>> duration_in_words(0.025), duration_in_words(5400)
    ('0.025 s', '1.5 h')
    """
    unit = next((unit for unit in ("d", "h", "min") if seconds >= UNITS[unit]), "s")
    return f"{seconds / UNITS[unit]:.6g} {unit}"


def rate_in_words(rate: float) -> str:
    """A rate in Hz or, if it is slow, as the time between rows."""
    return f"{rate:.6g} Hz" if rate >= 1 else f"a row every {duration_in_words(1 / rate)}"


# Rates and gaps

GAP_STEPS = 10
"""A step of more than this many usual steps, forward or back, is a long gap."""

GAP_FACTOR = GAP_STEPS + 0.01
"""`GAP_STEPS` with a margin, so that rounding does not make a gap of exactly that many steps."""

MAX_PACKET_SPACING = 2.0
"""Seconds. Bursts of rows that are further apart are separate episodes, not packets."""

_MAX_TINY_BURST = 5  # rows: too few for an episode, so they are a packet at any spacing
_MIN_PACKETS = 3  # packets, where the steps inside them are uneven
_MIN_EVEN_PACKETS = 8  # packets, where the steps inside them could be a real clock's
_FEW_STEPS = 3  # steps that may be odd in an evenly stamped log of any length
_FEW_SHARE = 0.01  # share of the steps that may be odd in a long one
_MAX_ROUNDING = 5e-4  # share of the rate by which it may be moved to a round number
_FEWEST_WORKING_DAYS = 13  # rows: these span two weekends
_MIN_STEP = 1e-12  # seconds
_MAX_STEP = 1e12  # seconds


class Timing(NamedTuple):
    """How fast the rows of a log come.

    Attributes:
        rate: Rows a second, outside long gaps.
        step: The usual seconds between arrivals. This is `1 / rate`, unless rows come in packets
            or share the stamps of a coarse clock.
    """

    rate: float
    step: float


@register_jitable  # type: ignore[untyped-decorator]
def longest_step(usual_step: float) -> float:
    """The one rule for gaps: a longer step than this, forward or back, is a long gap.

    It also limits the age of a held sample. Kernels may call it.
    """
    return GAP_FACTOR * usual_step


def measure_rate(seconds: Floats) -> float | None:
    """Rows a second: the number of rows over the time they took, outside long gaps.

    >>> measure_rate(1.7e9 + np.arange(100) / 1000)
    1000.0
    >>> measure_rate(np.round(np.arange(1000) / 256, 3))
    256.0
    """
    timing = measure_timing(seconds)
    return timing.rate if timing else None


def measure_timing(seconds: Floats) -> Timing | None:
    """The timing of stamps, of which some may be NaN. It is None if time does not move forward."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(seconds)
    steps = steps[np.isfinite(steps)]
    if not (steps > 0).any():
        return None
    median = float(np.median(steps))
    if median < 0:
        return None
    sizes = np.abs(seconds[np.isfinite(seconds)])
    noise = 2 * float(np.spacing(np.median(sizes)))
    tolerance = max(4 * float(np.spacing(sizes.max())), 1e-6 * median)

    spacing = _packet_spacing(steps, median, tolerance)
    if spacing is not None:
        step, error = _mean_step_of_packets(steps, median, spacing)
    elif _is_even(steps, median, tolerance):
        step = median
        error = 0.0
    else:
        step, error = _mean_step(steps, median)
    if not _MIN_STEP < step < _MAX_STEP:
        return None
    rate = _round_rate(step, max(noise, min(error, _MAX_ROUNDING * step)))
    return Timing(rate, max(1 / rate, spacing or 0.0))


def days_a_week(seconds: Floats) -> int:
    """How many days of the week a daily log has, such as 5 without weekends. Otherwise 7."""
    known = seconds[np.isfinite(seconds)]
    if len(known) < _FEWEST_WORKING_DAYS or abs(np.median(np.diff(known)) / UNITS["d"] - 1) > 0.05:
        return 7
    count = len(np.unique(np.round((known - known[0]) / UNITS["d"]) % 7))
    return count if count >= 4 else 7


def _is_even(steps: Floats, median: float, tolerance: float) -> bool:
    """Whether all steps are equal, apart from gaps, restarts and a few lost or repeated rows."""
    errors = np.abs(steps[(steps >= 0) & (steps <= longest_step(median))] - median)
    odd = errors[errors > tolerance]
    are_few = len(odd) <= max(_FEW_STEPS, _FEW_SHARE * len(steps)) and 2 * len(odd) <= len(errors)
    return are_few and bool((odd >= median / 2 - tolerance).all())


def _packet_spacing(steps: Floats, median: float, tolerance: float) -> float | None:
    """The usual pause between packets of rows, or None if the rows do not come in packets."""
    ends = np.flatnonzero(steps > longest_step(median))
    if len(ends) < 2:
        return None
    spacing = float(np.median(steps[ends]))
    if median == 0:  # A coarse clock, with several rows to each of its ticks.
        return float(np.quantile(steps[ends], 0.75, method="lower"))
    rows = float(np.median(np.diff(ends)))
    may_be_episodes = rows > _MAX_TINY_BURST and _is_even(steps, median, tolerance)
    needed = _MIN_EVEN_PACKETS if may_be_episodes else _MIN_PACKETS
    are_short = rows * median < spacing
    are_close = spacing <= MAX_PACKET_SPACING or rows <= _MAX_TINY_BURST
    fill_the_log = rows * len(ends) >= len(steps) / 4
    return spacing if len(ends) >= needed and are_short and are_close and fill_the_log else None


def _mean_step_of_packets(steps: Floats, median: float, spacing: float) -> tuple[float, float]:
    """The seconds a row, and their uncertainty, over whole packets that hold no long gap.

    A packet is stamped when it arrives, so its rows were measured during the pause before it.
    """
    ends = np.flatnonzero(steps > longest_step(median))
    inner = steps[ends[0] : ends[-1]]
    firsts = ends[:-1] - ends[0]
    durations = np.add.reduceat(inner, firsts)
    whole = (np.maximum.reduceat(np.abs(inner), firsts) <= longest_step(spacing)) & (durations > 0)
    if not whole.any():
        return math.nan, 0.0
    rows = int(np.diff(ends)[whole].sum())
    return float(durations[whole].sum()) / rows, float(np.ptp(durations[whole])) / rows


def _mean_step(steps: Floats, median: float) -> tuple[float, float]:
    """The mean of the steps that are not long gaps, and its uncertainty."""
    step = median
    kept = steps
    for _ in range(3):  # A gap is judged against the mean, which depends on the gaps.
        kept = steps[np.abs(steps) <= longest_step(max(step, median))]
        forward = kept[kept >= 0]
        if not len(forward):
            return math.nan, 0.0
        if kept.sum() < forward.sum() / 2:  # The clock restarts; the rows are not just swapped.
            kept = forward
        step = float(kept.mean())
    # The sum of a run of steps is wrong only by the errors of its first and last stamps.
    runs = len(steps) - len(kept) + 1
    return step, 4 * float(kept.std()) * math.sqrt(runs) / len(kept)


def _round_rate(step: float, error: float) -> float:
    """The rate, or the rate of the step, with the fewest digits within `error` seconds a step."""
    for digits in range(17):
        for rate in (1 / float(f"{step:.{digits}e}"), float(f"{1 / step:.{digits}e}")):
            if abs(1 / rate - step) <= max(error, step * 1e-12):
                return float(f"{rate:.15g}") if rate > 1 else rate
    return 1 / step


# The clock

_UNEVEN = 0.51  # A step is uneven if it differs from the usual one by more than this share.
_FEW_STAMPS = 16  # rows. Fewer may all belong to one packet, and then show too short a step.
_SLOW_STEPS = 4  # usual steps. A run of longer ones changes the usual step, as gaps do.
_LONG_RUN = 20  # rows. So many starts, or backward steps, one after another show a wrong clock.


def usual_step(seconds: Floats, rate: float | None) -> float | None:
    """The seconds between stamps against which gaps are judged, given the user's `rate` if any.

    The stamps overrule a rate that is far from them, for they may be in another unit.
    """
    measured = measure_timing(seconds)
    if measured is None:
        return None
    if rate and 0.5 < measured.step * rate < 2:
        return 1 / rate
    return measured.step


def count_gap(warnings: WarningCounter, step: float, line: Any, detail: str) -> None:
    """Count a long gap before a line."""
    what = "time jumps forward" if step > 0 else "time jumps backward"
    warnings.add(Topic.GAP, what, line, example=f"by {duration_in_words(abs(step))}, {detail}")


class Clock:
    """Starts an episode at a new episode label, after a long gap in time, or on request.

    The usual step comes from the schema. If that was decided from fewer than `SAMPLE_ROWS` rows, as
    a stream's is, the step is measured again from the rows so far until there are that many.

    Attributes:
        second: The time of the last row, or NaN if it had none.
        episode: The last episode label that was given, or an empty one.
        parser: Turns stamps into seconds. None while the rows have no time.
        warnings: Where irregular steps are counted.
        finds_gaps: False where the rows are resampled afterwards, which has its own rule for gaps.
        may_go_back: The next row opens a later log, which may overlap this one without a warning.
    """

    def __init__(self, schema: Schema, warnings: WarningCounter, finds_gaps: bool = True) -> None:
        self.warnings = warnings
        self.finds_gaps = finds_gaps
        self.may_go_back = False
        self.parser: StampParser | None = None
        self._last_parser = StampParser(TimeFormat("", ()), None, ())
        self.use_format(schema)
        self._rate = schema.rate
        self._days_off = 7 - schema.days_a_week
        self._set_step(schema.step)
        self._measured_rows = schema.sample_rows
        self._first_seconds: tuple[float, ...] = ()
        self._is_measuring = schema.time is not None and schema.sample_rows < SAMPLE_ROWS
        self.second = math.nan
        self.episode = ""
        self._start_next = True
        self._starts_in_a_row = 0
        self._back_in_a_row = 0

    def use_format(self, schema: Schema) -> None:
        """Parse the next stamps as this schema says. A log may continue in another format."""
        self.parser = None
        if schema.time:
            self.parser = StampParser(schema.time, schema.decimal, schema.missing)
            self.parser.latest = self._last_parser.latest
            self._last_parser = self.parser

    def start(self) -> None:
        """Let the next row start an episode."""
        self._start_next = True

    def restart(self) -> None:
        """The same, for a row whose time has nothing to do with the last one's."""
        self.start()
        self.second = math.nan
        self._last_parser.latest = 0

    def take_back(self, second: float, starts: Bools) -> None:
        """Forget the last rows, which had these `starts`. The row before them came at `second`."""
        self.second = second
        self._start_next = bool(starts[0])
        if starts.any():
            self.episode = ""

    def next_row(self, second: float, episode: str, line: Any) -> bool:
        """Whether the next row starts an episode. `second` may be NaN, and `episode` empty."""
        starts = False
        if episode:
            starts = self.episode not in ("", episode)
            self.episode = episode
        step = second - self.second
        self.second = second
        if self._is_measuring:
            self._measure(second, step)
        if abs(step - self._middle) > self._tolerance and self.finds_gaps and not starts:
            starts = self._judge_step(step, line)
        else:
            self._back_in_a_row = 0
        if starts or (step > _SLOW_STEPS * self._step and self.finds_gaps):
            self._count_start(step, line)
        else:
            self._starts_in_a_row = 0
        starts |= self._start_next
        self._start_next = self.may_go_back = False
        return starts

    def next_rows(self, seconds: Floats, episodes: Labels | None, lines: Any) -> Bools:
        """What `next_row` gives for each row, but faster."""
        starts = np.zeros(len(seconds), bool)
        row = 0
        while row < len(seconds):
            if self._is_measuring or row + 1 == len(seconds):
                episode = "" if episodes is None else episodes[row]
                starts[row] = self.next_row(float(seconds[row]), episode, lines[row])
                row += 1
            else:
                rest = None if episodes is None else episodes[row:]
                row += self._while_step_lasts(seconds[row:], rest, lines[row:], starts[row:])
        return starts

    def state(self) -> State:
        return {
            "episode": self.episode,
            "second": None if math.isnan(self.second) else self.second,
            "opening": self._start_next,
            "latest": self._last_parser.latest,
            "step": None if math.isnan(self._step) else self._step,
            "starts_in_a_row": self._starts_in_a_row,
            "measured_rows": self._measured_rows,
            "first_seconds": np.array(self._first_seconds) if self._is_measuring else None,
        }

    def load_state(self, state: Section) -> None:
        self.episode = state.value("episode", str)
        self.second = state.value("second", float) if "second" in state else math.nan
        self._start_next = state.value("opening", bool)
        self._last_parser.latest = state.integer("latest")
        self._set_step(stored_positive(state, "step"))
        self._starts_in_a_row = state.integer("starts_in_a_row")
        self._measured_rows = state.integer("measured_rows")
        self._is_measuring = "first_seconds" in state
        if self._is_measuring:
            seconds = state.array("first_seconds", (None,), finite=False)
            self._first_seconds = tuple(seconds.tolist())

    def _set_step(self, step: float | None) -> None:
        """While the step is not known it is NaN, so that no comparison with it is true."""
        self._step = step or math.nan
        # An even step lies within the tolerance of the middle. So does that over a weekend.
        self._middle = (1 + self._days_off / 2) * self._step
        self._tolerance = (_UNEVEN + self._days_off / 2) * self._step
        self._gap = longest_step(self._step)

    def _measure(self, second: float, step: float) -> None:
        """Measure again when the stamps have doubled, and before calling a step a gap."""
        count = len(self._first_seconds)
        is_last = count >= SAMPLE_ROWS
        is_due = is_last or count >= 2 * self._measured_rows or abs(step) > self._gap
        if is_due and count > self._measured_rows:
            self._measured_rows = count
            measured = usual_step(np.array(self._first_seconds), self._rate)
            if count >= _FEW_STAMPS:
                self._set_step(measured)
            elif measured and self._rate:
                self._set_step(max(measured, 1 / self._rate))
        self._is_measuring = not is_last
        self._first_seconds = () if is_last else (*self._first_seconds, second)

    def _judge_step(self, step: float, line: Any) -> bool:
        """Count an irregular step, and say whether it is a long gap."""
        if self.may_go_back and step <= 0:
            return bool(-step > self._gap)
        self._back_in_a_row = self._back_in_a_row + 1 if step < 0 else 0
        if self._back_in_a_row == _LONG_RUN:
            what = "the rows come newest first, so the past is predicted; sort them. This shows"
            self.warnings.add(Topic.NOT_LEARNING, what, line)
        if abs(step) > self._gap:
            self._count_gap(step, line)
            return True
        what = "it repeats" if step == 0 else "it runs backward" if step < 0 else "a step is uneven"
        self.warnings.add(Topic.UNEVEN, what, line)
        return False

    def _count_gap(self, step: float, line: Any) -> None:
        count_gap(self.warnings, step, line, f"expected {duration_in_words(self._step)}")

    def _count_start(self, step: float, line: Any) -> None:
        """Nothing is learned while every row starts an episode, so never let that pass silently."""
        self._starts_in_a_row += 1
        if self._starts_in_a_row != _LONG_RUN:
            return
        if abs(step) > self._gap and math.isfinite(step):
            self._set_step(abs(step))
            self._starts_in_a_row = 0
            what = f"{_LONG_RUN} gaps came one after another, so their size becomes the usual step"
            self.warnings.add(Topic.NOT_LEARNING, what, line, example=duration_in_words(abs(step)))
        elif step > _SLOW_STEPS * self._step:  # Or jitter would make gaps of many of these steps.
            self._set_step(step)
            self._starts_in_a_row = 0
        else:
            what = "nothing is learned while the episode column changes on every row, as it does"
            self.warnings.add(Topic.NOT_LEARNING, what, line)

    @np.errstate(over="ignore", invalid="ignore")
    def _while_step_lasts(
        self, seconds: Floats, episodes: Labels | None, lines: Any, starts: Bools
    ) -> int:
        """Fill in `starts` until the usual step changes. Return the number of rows taken.

        Only the rows that may start an episode or a run go through `next_row`, and so does the row
        after each, which ends the run. The others are at most uneven, and are counted together.
        """
        usual_step = self._step
        before = np.append(self.second, seconds[:-1])
        steps = seconds - before
        is_uneven = (np.abs(steps - self._middle) > self._tolerance) & self.finds_gaps
        is_judged = ((steps < 0) | (steps > _SLOW_STEPS * usual_step)) & self.finds_gaps
        if episodes is not None:
            is_judged[1:] |= episodes[1:] != episodes[:-1]
        is_judged[[0, -1]] = True
        is_judged[1:] |= is_judged[:-1]
        for row in np.flatnonzero(is_judged).tolist():
            self.second = float(before[row])
            episode = "" if episodes is None else episodes[row]
            starts[row] = self.next_row(float(seconds[row]), episode, lines[row])
            if abs(self._step - usual_step) > 0:
                break
        counted = np.flatnonzero((is_uneven & ~is_judged)[:row])
        self.warnings.add_each(Topic.UNEVEN, "it repeats", lines[counted[steps[counted] == 0]])
        self.warnings.add_each(Topic.UNEVEN, "a step is uneven", lines[counted[steps[counted] > 0]])
        return int(row) + 1


# A duration is a time. A model counts its horizons in *ticks* of the rate at which it began.
# Usually each row is one tick, and jitter, packets, weekends or a lost row do not alter that. But
# once the rows keep coming slower or faster, their stamps decide. A slow row then comes after ticks
# with no values, and a fast row may fall between two ticks.

MOST_TICKS = 1000
"""A row that is more ticks than this after the last one starts an episode."""

_TOLERANCE = 0.1  # A step is odd if it differs from one tick by more than this share.
_EVEN_SHARE = 0.25  # With more odd steps than this, a new rate must differ by `_LARGE_FACTOR`.
_LARGE_FACTOR = 2.5
_MEMORY = 256  # steps, over which the share of odd ones is measured
_LEAST_SHARE = 0.01
_CHANCE = 2e-6  # Odd steps in a row that are less likely than this show a new rate.
_PATIENCE = 8  # So many usual steps end the new rate.


def new_pace(rate: float) -> Records:
    """The state of `count_ticks`.

    `run` counts the odd steps in a row, and is negative for short ones. `patience` is above 0
    while the stamps decide. `lag` is then the time from the last tick, in ticks.
    """
    pace = records(
        1,
        rate=scratch(),
        second=ANY_FLOAT,
        odd_share=between(0, 1, float),
        n_steps=between(1, _MEMORY),
        run=between(-(2**62), 2**62),
        patience=between(0, _PATIENCE),
        lag=between(-1, 1, float),
    )
    pace[0] = (rate, math.nan, 1.0, 1, 0, 0, 0.0)  # A clock must first show that it is even.
    return pace


@kernel
def count_ticks(state: Records, seconds: Floats, starts: Bools, ticks: Ints) -> bool:
    """Fill in the ticks from the row before to each row. Return whether all of them are 1."""
    pace = state[0]
    all_are_one = True
    for t in range(len(seconds)):
        step = (seconds[t] - pace.second) * pace.rate
        pace.second = seconds[t]
        if step >= 0:
            side = (step > 1 + _TOLERANCE) - (step < 1 - _TOLERANCE)
            if side * pace.run < 0:
                pace.patience = 0
            if pace.patience:
                pace.patience = _PATIENCE if side else pace.patience - 1
            elif side * pace.run > 0 and step > 0:  # Equal stamps show no rate.
                pace.run += side
                if _shows_new_rate(pace, step):
                    pace.patience = _PATIENCE
            else:  # The run was only jitter, so it shows how common odd steps are.
                n_odd = min(abs(pace.run), _MEMORY - 1)
                n_new = n_odd + (side == 0)
                pace.n_steps = min(pace.n_steps + n_new, _MEMORY)
                pace.odd_share += (n_odd - n_new * pace.odd_share) / pace.n_steps
                pace.run = side
        ticks[t] = 1
        if pace.patience and step > MOST_TICKS:
            starts[t] = True
        if pace.patience and step >= 0 and not starts[t]:
            ticks[t] = math.floor(pace.lag + step + min(step, 1) / 2)  # The nearest row is taken.
            ticks[t] = max(ticks[t], 0)
            pace.lag += step - ticks[t]
            all_are_one &= ticks[t] == 1
        else:
            pace.lag = 0
    return all_are_one


@helper
def _shows_new_rate(pace: Any, step: float) -> bool:
    """Whether a run of odd steps is more than jitter."""
    is_large = not 1 / _LARGE_FACTOR < step < _LARGE_FACTOR
    is_unlikely = max(pace.odd_share, _LEAST_SHARE) ** abs(pace.run) < _CHANCE
    return bool(is_unlikely and (is_large or pace.odd_share < _EVEN_SHARE))


def at_ticks(rows: NDArray[Any], ticks: Ints, filler: object) -> NDArray[Any]:
    """An entry for each tick: that of the row which falls on it, or else the filler.

    >>> at_ticks(np.array([1, 2, 3]), np.array([1, 0, 3]), -1).tolist()
    [1, -1, -1, 3]
    """
    spread = np.full((ticks.sum(), *rows.shape[1:]), filler, rows.dtype)
    has_tick = ticks > 0
    spread[np.cumsum(ticks)[has_tick] - 1] = rows[has_tick]
    return spread
