"""Which column is the time, which the episode and which are signals; and the rate."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from nexting import checks
from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.data import clock
from nexting.data.cells import label, to_number
from nexting.data.dates import day_comes_first
from nexting.errors import InputError, unknown

SAMPLE_ROWS = 1000
"""The only look-ahead: layout, rate and roles are decided from this many rows."""

_RISING_ROWS = 20
_UNNAMED_INDEX = ("1", "1.1", "Unnamed: 0")
_COUNTER_NAME = re.compile("frame|seq|index|idx|sample|packet|counter", re.IGNORECASE)


@dataclass(frozen=True)
class Roles:
    """What was decided about a log's columns.

    `step` is the time column's usual step in seconds, by which gaps are judged. It is 1 / `rate`
    unless the clock is coarse or disagrees with a rate that was given.
    """

    time: str | None = None
    episode: str | None = None
    rate: float | None = None
    signals: tuple[str, ...] = ()
    step: float | None = None
    day_first: bool | None = None

    def seconds(self, column: "pd.Series[Any]") -> Floats:
        """The time column as seconds, with NaN where it has no time."""
        return clock.to_seconds(column, self.time or "", self.day_first)

    def second(self, value: object) -> float:
        """One value of the time column as seconds."""
        return clock.to_second(value, self.time or "", self.day_first)

    def long_gap(self, step: Any) -> Any:
        """Whether a step in seconds, or each of an array of them, is a time limit."""
        # The margin keeps rounding from deciding a step of just that many.
        return abs(step) > (clock.GAP_STEPS + 0.01) * (self.step or np.inf)

    def state(self) -> State:
        """The roles as JSON values."""
        return asdict(self) | {"signals": list(self.signals)}

    @classmethod
    def restore(cls, state: Section) -> Self:
        """The roles that `state` stored."""
        signals = state.value("signals", list)
        if not all(isinstance(name, str) for name in signals):
            raise InputError("the signals' names are not all text")
        time, episode = (state.value(key, (str, type(None))) for key in ("time", "episode"))
        rate, step = (
            checks.positive(key, state.value(key)) if key in state else None
            for key in ("rate", "step")
        )
        day_first = state.value("day_first", (bool, type(None)))
        return cls(time, episode, rate, tuple(signals), step, day_first)


def find_column(name: object, columns: Iterable[object]) -> str:
    """The column that a user means, whatever its case and the spaces around or within it.

    >>> find_column("grip_force", ["time", "Grip Force "])
    'Grip Force '
    """
    names = [str(column) for column in columns]
    if not (found := matches(name, names)):
        raise unknown("column", name, names)
    if len(found) > 1:
        raise InputError(
            f"column {name!r} could be {' or '.join(map(repr, found))}; write it exactly"
        )
    return found[0]


def matches(name: object, names: Collection[str]) -> list[str]:
    """The names that equal `name` by the strictest comparison by which any does."""
    if str(name) in names:
        return [str(name)]
    for fold in (str.strip, _folded, _bare):
        if found := [other for other in names if fold(other) == fold(str(name))]:
            return found
    return []


def roles_from_names(
    names: Sequence[str],
    *,
    time: str | None = None,
    episode: str | None = None,
    rate: float | None = None,
) -> Roles:
    """Decide without seeing a row: every column but time and episode is a signal."""
    episode = None if episode is None else find_column(episode, names)
    others = [name for name in names if name != episode]
    if time is not None:
        time = find_column(time, names)
    else:
        sure = [name for name in others if clock.likeness(name) == 2]
        time = next(iter(sure + [n for n in others if n.lower() in ("date", "t", "millis")]), None)
    rate = None if rate is None else checks.positive("rate", rate)
    signals = tuple(name for name in others if name != time)
    return Roles(time, episode, rate, signals, 1 / rate if rate and time else None)


def decide_roles(
    frame: pd.DataFrame,
    *,
    time: str | None = None,
    episode: str | None = None,
    rate: float | None = None,
) -> Roles:
    """Decide from the first rows. Signals are the numeric columns that are not plain counters."""
    sample = {str(name): column for name, column in frame.iloc[:SAMPLE_ROWS].items()}
    episode = None if episode is None else find_column(episode, sample)
    others = {name: column for name, column in sample.items() if name != episode}
    time = choose_time(others) if time is None else find_column(time, sample)
    rate = None if rate is None else checks.positive("rate", rate)
    step, day_first = None, None
    if time is not None:
        day_first = day_comes_first(v.strip() for v in sample[time] if isinstance(v, str))
        rate, step = _pace(clock.to_seconds(sample[time], time, day_first), rate)
    numeric = {name: _numbers(column) for name, column in others.items() if name != time}
    filled = {name: values for name, values in numeric.items() if np.isfinite(values).any()}
    episodes = [] if episode is None else [label(value) for value in sample[episode]]
    starts = [row for row in range(len(episodes) - 1) if episodes[row] != episodes[row + 1]]
    signals = [name for name, values in filled.items() if not _counts(name, values, starts)]
    return Roles(time, episode, rate, tuple(signals or filled), step, day_first)


def choose_time(columns: dict[str, "pd.Series[Any]"]) -> str | None:
    """The best of the columns that hold dates or are named like time."""
    ranks = {}
    for name, column in columns.items():
        likeness = clock.likeness(name)
        if not np.isfinite(_numbers(column)).any():
            likeness = 3  # Dates, if it is anything that a clock can read.
        if likeness == 0:
            continue
        orders = (True, False) if likeness == 3 else (None,)
        seconds = [clock.to_seconds(column, name, order) for order in orders]
        known = max((times[np.isfinite(times)] for times in seconds), key=len)
        rises, falls = (known[1:] > known[:-1]).sum(), (known[1:] < known[:-1]).sum()
        steady = 2 * rises >= len(known)
        # Nanoseconds that start again each second are only a part of the time.
        running = steady and rises > 9 * falls and not (falls and known.max() < 1)
        if 2 * len(known) > column.count() and (likeness > 1 or running):
            ranks[name] = (steady, rises > 0, likeness)
    return max(ranks, key=ranks.__getitem__, default=None)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _bare(text: str) -> str:
    return re.sub(r"^[-#%]+(?=\s*[^\W\d])|[\s_']", "", _folded(text))


def _numbers(column: "pd.Series[Any]") -> Floats:
    """A column's numbers. All are NaN where most of what it holds is something else."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    read = [to_number(str(value), ".") for value in column.to_numpy(object, na_value=np.nan)]
    values = np.array(read, np.float64)
    return values if np.isfinite(values).sum() >= read.count(None) else values * np.nan


@np.errstate(all="ignore")
def _pace(seconds: Floats, given: float | None) -> tuple[float | None, float | None]:
    """The rate, and the step by which to judge gaps."""
    rate = given or clock.rate_of(seconds)
    if rate is None:
        return None, None
    steps = np.diff(seconds)
    ticks = steps[(steps > 0) & np.isfinite(steps)]
    tick = float(np.median(ticks)) if len(ticks) else 1 / rate
    return rate, 1 / rate if 0.5 < tick * rate < 2 else tick


@np.errstate(all="ignore")
def _counts(name: str, values: Floats, episode_ends: list[int]) -> bool:
    """Whether a column counts rows, or is a second clock or an index that only ever rises.

    One that is named as a counter may also wrap, or count in stairs.
    """
    steps = np.diff(values)
    steps[episode_ends] = np.nan
    known = np.isfinite(steps)
    if (clock.likeness(name) and name != "T") or name in _UNNAMED_INDEX:
        rising = steps[known] > 0
        if len(rising) >= _RISING_ROWS and rising.all():
            return True
    if known.sum() < 2 or not (steps == 1).any() or (values[np.isfinite(values)] % 1).any():
        return False
    counting = steps == 1
    if _COUNTER_NAME.search(name):
        counting |= (steps == 0) | (values[1:] == np.nanmin(values))
    return bool(counting[known].mean() >= 0.99)
