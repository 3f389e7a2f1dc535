"""The channels of a file of named arrays, and the search for each array's clock."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.data.channels import Channel, Selection, stamped_channel
from nexting.data.detection import TimeEvidence, name_evidence
from nexting.data.formats.text import check_expansion
from nexting.data.names import MAX_ITEMS, find_column, is_known
from nexting.data.recordings.recording import Recording, RecordingFile, chunk_ranges
from nexting.data.resampling import Samples
from nexting.data.stamps import UNITS, TimeFormat, split_unit
from nexting.data.time import duration_in_words, longest_step, measure_rate, rate_in_words
from nexting.errors import InputError

_FIRST_STAMPS = 20_000  # from which the rate is measured
_RATE_NAME = re.compile(
    r"(sampl(e|ing)(rate|freq|frequency)|[sf]?rate|fs|sr|s?freq|frequency)(hz)?"
)
_STEP_NAME = re.compile(r"dt|timestep|sampl(e|ing)(period|interval)")
_RATE_TOLERANCE = 0.2  # share by which stamps may miss the stored rate, and still fit it
_NUMBER_KINDS = "biuf"
_UNIT_NAMES = ("unit", "units", "Unit", "Units")
_COMPLEX = "complex numbers are not signals; save their magnitude, or their two parts"
_DOUBTFUL = "its time has no unit, and in seconds it would last far longer than the signals"
_NO_CLOCK = "no array of time has the same length, and no rate is stored; give --rate, or --time"


@dataclass(frozen=True, eq=False)
class Array:
    """An array of numbers that may still be on disk.

    Attributes:
        name: Its path, with slashes.
        stored: Anything that has a shape and a dtype, and can be sliced.
        axes: The stored axes that are longer than 1. The first one counts the samples.
        unit: That of a time may name its origin, as in `hours since 2024-01-01`.
        packing: The attributes that say how to unpack it, by the CF conventions.
    """

    name: str
    stored: Any
    axes: tuple[int, ...]
    unit: str = ""
    packing: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The length of each of `axes`."""
        return tuple(self.stored.shape[axis] for axis in self.axes)

    @property
    def n_items(self) -> int:
        """The numbers in one sample."""
        return math.prod(self.shape[1:])

    @property
    def appended(self) -> int:
        """The length of its axis that has no limit, or 0 if it has none."""
        limits = getattr(self.stored, "maxshape", self.stored.shape)
        return next((self.stored.shape[axis] for axis in self.axes if limits[axis] is None), 0)

    def rows(self, rows: slice) -> Any:
        """`[sample, item]`."""
        stored = self.stored[(*[slice(None)] * self.axes[0], rows)]
        table = np.moveaxis(stored, self.axes, range(len(self.axes)))
        table = table.reshape(len(table), -1)
        return _unpacked(table, self.packing) if self.packing else table

    def along(self, length: int) -> "Array":
        """The array with its samples on the first axis that has this length."""
        first = self.axes[self.shape.index(length)]
        return replace(self, axes=(first, *(axis for axis in self.axes if axis != first)))


# https://cfconventions.org/cf-conventions/cf-conventions.html#packed-data
_PACKING = (
    "_FillValue", "missing_value", "valid_range", "valid_min", "valid_max", "scale_factor",
    "add_offset", "_Unsigned",
)  # fmt: skip


def _packing(attributes: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: np.ravel(attributes[name]) for name in _PACKING if name in attributes}
    packing = {name: value for name, value in given.items() if value.dtype.kind in _NUMBER_KINDS}
    if as_text(attributes.get("_Unsigned")).lower() == "true":
        packing["_Unsigned"] = np.ones(1)
    return packing


def as_text(value: object) -> str:
    """An attribute's text, or none if it is something else."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


def _unpacked(stored: Any, packing: Mapping[str, Any]) -> Floats:
    """What is missing is judged on the stored numbers, before they are scaled."""
    is_missing = np.zeros(stored.shape, bool)
    for name in packing.keys() & {"_FillValue", "missing_value"}:
        with np.errstate(all="ignore"):  # The marker may be a double, and the array single.
            marker = packing[name].astype(stored.dtype if stored.dtype.kind == "f" else float)
        is_missing |= np.isin(stored, marker)
    values: Floats = stored.astype(float)
    limits = [packing.get("valid_min", [-np.inf])[0], packing.get("valid_max", [np.inf])[0]]
    low, high = map(float, packing.get("valid_range", limits))
    if "_Unsigned" in packing and stored.dtype.kind == "i":
        values %= 256.0**stored.itemsize
        high += 256.0**stored.itemsize * (high < 0)
    values[is_missing | (values < low) | (values > high)] = np.nan
    values *= packing.get("scale_factor", [1.0])[0]
    values += packing.get("add_offset", [0.0])[0]
    return values


@dataclass
class Contents:
    """What a file holds, by path.

    Attributes:
        scalars: The single numbers and the attributes. A rate may be among them.
        left_out: The reason for each array that cannot be read.
    """

    arrays: list[Array] = field(default_factory=list)
    scalars: dict[str, float] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def add(
        self, name: str, stored: Any, attributes: Mapping[str, Any], is_transposed: bool = False
    ) -> None:
        """An array or a single number. Text is passed over."""
        axes = tuple(axis for axis, length in enumerate(stored.shape) if length > 1)
        if stored.dtype.kind == "c" or stored.dtype.names == ("real", "imag"):
            self.left_out[name] = _COMPLEX
        elif stored.dtype.kind not in _NUMBER_KINDS or 0 in stored.shape:
            return
        elif not axes:
            self.scalars[name] = float(np.ravel(stored[()])[0])
        else:
            unit = next((as_text(attributes[key]) for key in _UNIT_NAMES if key in attributes), "")
            axes = axes[::-1] if is_transposed else axes
            self.arrays.append(Array(name, stored, axes, unit, _packing(attributes)))

    def add_attributes(self, prefix: str, attributes: Mapping[str, Any]) -> None:
        """Those that are one number, also as text."""
        for name, value in attributes.items():
            with suppress(TypeError, ValueError):
                self.scalars[prefix + name] = float(np.asarray(value).item())


class ArrayRecording(Recording):
    """A channel is the path of an array, or `path.1` and so on for its columns.

    Its group is its clock, and its key is the array with the item's place in one sample.
    """

    def __init__(self, kind: str, contents: Contents, source: RecordingFile) -> None:
        super().__init__(kind)
        self._left_out.update(contents.left_out)
        self._file_bytes = source.path.stat().st_size
        self._check_size(array for array in contents.arrays if array.n_items <= MAX_ITEMS)
        clocks = _ClockSearch(contents, source)
        timed = []
        for array in contents.arrays:
            if found := clocks.find(array):
                timed.append(found)
            else:
                self._left_out[array.name] = _NO_CLOCK
        main = max((clock for _, clock in timed), key=lambda clock: clock.length, default=None)
        for array, clock in timed:
            assert main
            # Beside the signals, a rate is also inherited by short tables such as a calibration.
            is_table = not clock.stamps and clock.length <= MAX_ITEMS and clock.length < main.length
            # Events may be stamped with the numbers of samples, or in some other unknown unit.
            is_far_too_long = clock.channel.seconds > longest_step(main.channel.seconds)
            is_doubtful = clock.is_guessed and not main.stamps and is_far_too_long
            if is_doubtful and not clocks.is_time(array):
                self._notes.append(f"{array.name!r} is left out unless named: {_DOUBTFUL}")
            self._add_array(array, clock, is_table or is_doubtful or clocks.is_time(array))
        self._notes += dict.fromkeys({clock: clock.note for _, clock in timed}.values())

    def is_table(self, names: Sequence[str]) -> bool:
        return len({self.channel(name).group for name in [*names, *self.select(None)]}) == 1

    def _add_array(self, array: Array, clock: "_ArrayClock", is_optional: bool) -> None:
        channel = replace(clock.channel, name=array.name, unit=array.unit, optional=is_optional)
        if array.n_items > MAX_ITEMS:
            self._add(replace(channel, n_items=array.n_items, key=lambda place: (array, place)))
            return
        for place in range(array.n_items):
            name = f"{array.name}.{place + 1}" if array.n_items > 1 else array.name
            optional = is_optional or name == clock.name
            self._add(replace(channel, name=name, optional=optional, key=(array, place)))

    def _check_size(self, arrays: Iterable[Array]) -> None:
        n_bytes = sum(math.prod(array.shape) * array.stored.dtype.itemsize for array in arrays)
        check_expansion(n_bytes, self._file_bytes)

    def _prepare(self, selections: Sequence[Selection]) -> None:
        self._check_size({array for selection in selections for array, _ in selection.keys})

    def _chunks(self, selection: Selection) -> Iterator[Samples]:
        """Each array is read once, however many of its items are used."""
        clock, items, columns = selection
        arrays = {array for array, _ in items}
        for rows in chunk_ranges(clock.length, sum(array.n_items for array in arrays)):
            tables = {array: array.rows(rows) for array in arrays}
            values = np.array([tables[array][:, place] for array, place in items], float)
            yield Samples(clock.seconds(rows), values.T, columns)


# Clocks


@dataclass(frozen=True)
class _ArrayClock:
    """The seconds of each sample.

    Attributes:
        per_second: The units of the stamps in a second or, without stamps, the samples.
        column: The item of `stamps` that is the time.
        origin: The seconds at which a stamp is 0.
        is_guessed: Whether nothing shows the unit of the stamps.
    """

    name: str
    note: str = field(compare=False)
    length: int
    per_second: float
    stamps: Array | None = None
    column: int = 0
    origin: float = 0.0
    is_guessed: bool = False

    def seconds(self, rows: slice) -> Floats:
        """The seconds of some samples."""
        if self.stamps is None:
            return np.arange(*rows.indices(self.length)) / self.per_second
        stamps: Floats = self.stamps.rows(rows)[:, self.column].astype(float)
        return stamps / self.per_second + self.origin

    @cached_property
    def channel(self) -> Channel:
        """A channel without a name that has this clock."""
        if self.stamps is None:
            last = (self.length - 1) / self.per_second
            return Channel("", self.per_second, count=self.length, first=0.0, last=last, group=self)
        channel = stamped_channel(self.seconds(slice(0, min(self.length, _FIRST_STAMPS))), self)
        end = self.seconds(slice(self.length - 1, self.length))[0]
        return replace(channel, count=self.length, last=float(np.fmax(end, channel.last or end)))


class _ClockSearch:
    """The clocks in a file. An array takes the first of these that there is:

    1. an array of time with its length, in its group or a group above;
    2. the rate that the user gave, or the nearest one that is stored on it or above it;
    3. an array of time with its length, anywhere.
    """

    def __init__(self, contents: Contents, source: RecordingFile) -> None:
        arrays = contents.arrays
        scalars = contents.scalars
        self._given_rate = source.rate
        self._rates = {name: rate for name in scalars if (rate := _as_rate(name, scalars[name]))}
        self._time_unit = source.time_unit
        times = [array for array in arrays if len(array.shape) == 1 and _looks_like_time(array)]
        clocks = [self._stamp_clock(array.name, array, 0) for array in times]
        self._time_names = {clock.name for clock in clocks if clock}
        self._stamped = [] if source.time is False else list(filter(None, clocks))
        if isinstance(source.time, str):
            chosen = self._named_clock(source.time, arrays)
            self._time_names.add(chosen.name)
            others = [clock for clock in self._stamped if clock.length != chosen.length]
            self._stamped = [chosen, *others]

    def is_time(self, array: Array) -> bool:
        """Whether an array holds stamps."""
        return array.name in self._time_names

    def find(self, array: Array) -> tuple[Array, _ArrayClock] | None:
        """The clock of an array, and the array with its samples along the first axis."""
        fitting = [clock for clock in self._stamped if clock.length in array.shape]
        fitting.sort(key=lambda clock: (-_closeness(clock.name, array), -clock.length))
        near = [clock for clock in fitting if _is_above(clock.name, array)]
        clock = near[0] if near else self._even_clock(array) or next(iter(fitting), None)
        clock = clock or self._longer_clock(array)
        return (array.along(clock.length), clock) if clock else None

    def _longer_clock(self, array: Array) -> _ArrayClock | None:
        """An array that is appended to may end before its time does, as NetCDF allows."""
        length = array.appended
        near = [clock for clock in self._stamped if _is_above(clock.name, array)]
        if len(near) != 1 or not 0 < length <= near[0].length:
            return None
        is_appended = near[0].stamps and near[0].stamps.appended
        name = f"{length} of {near[0].name}"
        return replace(near[0], name=name, length=length) if is_appended else None

    def _stored_rate(self, array: Array) -> str | None:
        """The name of the nearest one."""
        names = [name for name in self._rates if _is_above(name, array)]
        return max(names, key=lambda name: _closeness(name, array), default=None)

    def _even_clock(self, array: Array) -> _ArrayClock | None:
        if self._given_rate:
            rate = self._given_rate
            origin = "as given"
        elif nearest := self._stored_rate(array):
            rate = self._rates[nearest]
            origin = f"from {nearest!r}"
        else:
            return None
        length = array.shape[0] if len(array.shape) > 2 else max(array.shape)
        note = f"Arrays without stamps begin at 0 s and have {rate_in_words(rate)}, {origin}"
        return _ArrayClock(f"{length} at {rate} Hz", note, length, rate)

    def _named_clock(self, name: str, arrays: Sequence[Array]) -> _ArrayClock:
        """The time may also be a column of a table, as in `data.1`."""
        by_name = {array.name: array for array in arrays}
        table, _, number = name.rpartition(".")
        is_column = number.isdecimal() and not is_known(name, by_name)
        array = by_name[find_column(table if is_column else name, by_name)]
        array = array.along(max(array.shape))
        if not (1 <= int(number) <= array.n_items if is_column else array.n_items == 1):
            raise InputError(
                f"{array.name!r} has {array.n_items} columns; name one, as in '{array.name}.1'"
            )
        column = int(number) - 1 if is_column else 0
        full_name = f"{array.name}.{column + 1}" if is_column else array.name
        clock = self._stamp_clock(full_name, array, column)
        if clock is None:
            raise InputError(f"{name!r} cannot be the time, because its values do not rise")
        return clock

    def _stamp_clock(self, name: str, array: Array, column: int) -> _ArrayClock | None:
        """The clock of some stamps, or None if they do not rise."""
        stamps = array.rows(slice(0, _FIRST_STAMPS))[:, column].astype(float)
        steps = np.diff(stamps)
        rate = measure_rate(stamps)
        if rate is None or (steps > 0).sum() < 2 * (steps < 0).sum():
            return None
        stem, named_unit = split_unit(_last_part(name))
        stated = UNITS.get(array.unit.lower().partition(" ")[0])
        known = self._time_unit or stated or named_unit or self._unit_from_rate(array, rate)
        unit = known or _guess_unit(stem, float(np.nanmedian(stamps)), rate)
        note = f"Time is {name!r}, in units of {duration_in_words(unit)}"
        if not known:
            note += "; if that is wrong, give --time-unit"
        per_second = float(f"{1 / unit:.15g}") if unit < 1 else 1 / unit
        origin = _origin(array.unit)
        return _ArrayClock(name, note, array.shape[0], per_second, array, column, origin, not known)

    def _unit_from_rate(self, array: Array, samples_per_unit: float) -> float | None:
        """The unit, or the sample, in which stamps have the rate that is stored beside them."""
        if (nearest := self._stored_rate(array)) is None:
            return None
        rate = self._rates[nearest]
        units = [*dict.fromkeys(UNITS.values()), 1 / rate]
        misses = {unit: abs(samples_per_unit / unit / rate - 1) for unit in units}
        best = min(units, key=misses.__getitem__)
        return best if misses[best] <= _RATE_TOLERANCE else None


def _origin(unit: str) -> float:
    """The seconds of the date in a unit such as `hours since 2024-01-01`, or 0."""
    date = pd.to_datetime(unit.partition(" since ")[2], errors="coerce", utc=True)
    return 0.0 if pd.isna(date) else date.timestamp()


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


def _looks_like_time(array: Array) -> bool:
    name = _last_part(array.name)
    if " since " in array.unit:
        return True
    return name_evidence(name) > TimeEvidence.NONE or bool(
        re.search(r"stamps$|times$|^t_|_t$", name)
    )


def _last_part(name: str) -> str:
    return name.rpartition("/")[2]


def _is_above(name: str, array: Array) -> bool:
    """Whether something belongs to an array, to its group or to a group above."""
    return f"{array.name}/".startswith(name.removesuffix(_last_part(name)))


def _closeness(name: str, array: Array) -> int:
    """So `imu/acc_time` is closer to `imu/acc` than `imu/gyro_time` is."""
    pairs = zip(name, f"{array.name}/", strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
