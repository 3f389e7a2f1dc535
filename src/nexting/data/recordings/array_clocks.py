"""Finding the clock of an array: an array of time that has the same length, or a rate."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.data.detection import Evidence, name_evidence
from nexting.data.names import find_column, is_known
from nexting.data.recordings.recording import Channel, Source, stamped_channel
from nexting.data.stamps import UNITS, TimeFormat, split_unit
from nexting.data.time import duration_in_words, measure_rate, rate_in_words
from nexting.errors import InputError

_FIRST_STAMPS = 20_000  # from which the rate is measured
_RATE_NAME = re.compile(
    r"(sampl(e|ing)(rate|freq|frequency)|[sf]?rate|fs|sr|s?freq|frequency)(hz)?"
)
_STEP_NAME = re.compile(r"dt|timestep|sampl(e|ing)(period|interval)")


@dataclass(frozen=True, eq=False)
class Array:
    """An array of numbers that may still be on disk.

    Attributes:
        name: Its path, with slashes.
        stored: Anything that has a shape and can be sliced.
        axes: The stored axes that are longer than 1. The first one counts the samples.
    """

    name: str
    stored: Any
    axes: tuple[int, ...]
    unit: str = ""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The length of each of `axes`."""
        return tuple(self.stored.shape[axis] for axis in self.axes)

    def rows(self, rows: slice) -> Any:
        """`[sample, item]`."""
        stored = self.stored[(*[slice(None)] * self.axes[0], rows)]
        table = np.moveaxis(stored, self.axes, range(len(self.axes)))
        return table.reshape(len(table), -1)

    def along(self, length: int) -> "Array":
        """The array with its samples on the first axis that has this length."""
        first = self.axes[self.shape.index(length)]
        return replace(self, axes=(first, *(axis for axis in self.axes if axis != first)))


def long_axes(shape: Sequence[int]) -> tuple[int, ...]:
    """The axes that are longer than 1."""
    return tuple(axis for axis, length in enumerate(shape) if length > 1)


@dataclass(frozen=True)
class ArrayClock:
    """The seconds of each sample.

    Attributes:
        per_second: The units of the stamps in a second or, without stamps, the samples.
        column: The item of `stamps` that is the time.
    """

    name: str
    note: str
    length: int
    per_second: float
    stamps: Array | None = None
    column: int = 0

    def seconds(self, rows: slice) -> Floats:
        """The seconds of some samples."""
        if self.stamps is None:
            return np.arange(*rows.indices(self.length)) / self.per_second
        seconds: Floats = np.divide(
            self.stamps.rows(rows)[:, self.column], self.per_second, dtype=float
        )
        return seconds

    @cached_property
    def channel(self) -> Channel:
        """A channel without a name that has this clock."""
        if self.stamps is None:
            last = (self.length - 1) / self.per_second
            return Channel("", self.per_second, count=self.length, first=0.0, last=last)
        channel = stamped_channel(self.seconds(slice(0, _FIRST_STAMPS)))
        end = self.seconds(slice(self.length - 1, self.length))[0]
        return replace(channel, count=self.length, last=float(np.fmax(end, channel.last or end)))


class ArrayClocks:
    """The clocks in a file. An array takes the first of these that there is:

    1. an array of time with its length, in its group or a group above;
    2. the rate that the user gave, or the nearest one that is stored on it or above it;
    3. an array of time with its length, anywhere.
    """

    def __init__(
        self, arrays: Sequence[Array], scalars: Mapping[str, float], source: Source
    ) -> None:
        self._given_rate = source.rate
        self._rates = {name: rate for name in scalars if (rate := _as_rate(name, scalars[name]))}
        named_like_time = [
            own for own in arrays if len(own.shape) == 1 and _is_named_like_time(own)
        ]
        clocks = [_stamp_clock(own.name, own, 0, source) for own in named_like_time]
        self._time_names = {clock.name for clock in clocks if clock}
        self._stamped = [] if source.time is False else list(filter(None, clocks))
        if isinstance(source.time, str):
            chosen = _named_clock(source.time, arrays, source)
            self._time_names.add(chosen.name)
            self._stamped = [chosen, *(own for own in self._stamped if own.length != chosen.length)]

    def is_time(self, array: Array) -> bool:
        """Whether an array holds stamps."""
        return array.name in self._time_names

    def find(self, array: Array) -> tuple[Array, ArrayClock] | None:
        """The clock of an array, and the array with its samples along the first axis."""
        fitting = [clock for clock in self._stamped if clock.length in array.shape]
        fitting.sort(key=lambda clock: (-_closeness(clock.name, array), -clock.length))
        near = [clock for clock in fitting if _is_above(clock.name, array)]
        clock = near[0] if near else self._even_clock(array) or next(iter(fitting), None)
        return (array.along(clock.length), clock) if clock else None

    def _even_clock(self, array: Array) -> ArrayClock | None:
        stored = [name for name in self._rates if _is_above(name, array)]
        if self._given_rate:
            rate = self._given_rate
            origin = "as given"
        elif stored:
            nearest = max(stored, key=lambda name: _closeness(name, array))
            rate = self._rates[nearest]
            origin = f"from {nearest!r}"
        else:
            return None
        length = array.shape[0] if len(array.shape) > 2 else max(array.shape)
        note = f"Arrays without stamps begin at 0 s and have {rate_in_words(rate)}, {origin}"
        return ArrayClock(f"{length} at {rate} Hz", note, length, rate)


def _named_clock(name: str, arrays: Sequence[Array], source: Source) -> ArrayClock:
    """The time may also be a column of a table, as in `data.1`."""
    by_name = {array.name: array for array in arrays}
    table, _, number = name.rpartition(".")
    is_column = number.isdecimal() and not is_known(name, by_name)
    array = by_name[find_column(table if is_column else name, by_name)]
    array = array.along(max(array.shape))
    n_items = math.prod(array.shape[1:])
    if not (1 <= int(number) <= n_items if is_column else n_items == 1):
        raise InputError(f"{array.name!r} has {n_items} columns; name one, as in '{array.name}.1'")
    if is_column:
        clock = _stamp_clock(f"{array.name}.{int(number)}", array, int(number) - 1, source)
    else:
        clock = _stamp_clock(array.name, array, 0, source)
    if clock is None:
        raise InputError(f"{name!r} cannot be the time, because its values do not rise")
    return clock


def _stamp_clock(name: str, array: Array, column: int, source: Source) -> ArrayClock | None:
    """The clock of some stamps, or None if they do not rise."""
    stamps = array.rows(slice(0, _FIRST_STAMPS))[:, column].astype(float)
    steps = np.diff(stamps)
    rate = measure_rate(stamps)
    if rate is None or (steps > 0).sum() < 2 * (steps < 0).sum():
        return None
    stem, named_unit = split_unit(_last_part(name))
    stated = UNITS.get(array.unit.lower().partition(" ")[0])
    known = source.time_unit or stated or named_unit
    unit = known or _guess_unit(stem, float(np.nanmedian(stamps)), rate)
    note = f"Time is {name!r}, in units of {duration_in_words(unit)}"
    if not known:
        note += "; if that is wrong, give --time-unit"
    per_second = round(1 / unit) if unit < 1 else 1 / unit
    return ArrayClock(name, note, array.shape[0], per_second, array, column)


def _guess_unit(stem: str, stamp: float, rate: float) -> float:
    """The seconds in a unit, by the rule for a table's column, or from a name."""
    if stem == "timer" and rate <= 1:  # A microcontroller's timer counts milliseconds.
        return 1e-3
    size = max(stamp, 1.0)
    return TimeFormat("", (), "number").number_to_second(size) / size


def _as_rate(name: str, value: float) -> float | None:
    """The rate that a stored number gives, if its name says that it is a rate or a step."""
    stem, unit = split_unit(_last_part(name))
    if not 1e-12 < value < 1e12:
        return None
    if _STEP_NAME.fullmatch(stem):
        return float(f"{1 / (value * (unit or 1.0)):.15g}")
    return value if _RATE_NAME.fullmatch(stem) else None


def _is_named_like_time(array: Array) -> bool:
    name = _last_part(array.name)
    return name_evidence(name) > Evidence.NONE or bool(re.search(r"stamps$|times$|^t_|_t$", name))


def _last_part(name: str) -> str:
    return name.rpartition("/")[2]


def _is_above(name: str, array: Array) -> bool:
    """Whether something belongs to an array, to its group or to a group above."""
    return f"{array.name}/".startswith(name.removesuffix(_last_part(name)))


def _closeness(name: str, array: Array) -> int:
    """So `imu/acc_time` is closer to `imu/acc` than `imu/gyro_time` is."""
    pairs = zip(name, f"{array.name}/", strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
