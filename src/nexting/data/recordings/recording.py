"""What all recordings share: named channels, in groups that each have one clock."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.data.log_warnings import warn
from nexting.data.merging import Batch, check_overlap, merge
from nexting.data.names import find_column, is_known, listed
from nexting.data.resampling import Resampler, Samples, Ticks
from nexting.data.time import measure_rate
from nexting.errors import InputError

MAX_ITEMS = 64
"""The items of a longer array are left out unless they are named."""

CHUNK_CELLS = 2**17
"""The values of one group that are read at a time."""

STALE_SECONDS = 5.0
"""A topic's first message may repeat an old value. If it is this old, it counts at the start."""

_ITEM = re.compile(r"(?P<array>.+)\.(?P<number>[0-9]{1,12})")


@dataclass(frozen=True)
class Channel:
    """One signal with its own clock.

    Attributes:
        rate: Samples a second, or None if there are too few to tell.
        count: How many samples it has, or 0 if that is not known.
        first: The seconds of its earliest sample, if they are known.
        last: The seconds of its latest sample, if they are known.
        optional: Whether it is left out unless it is named, as a counter or a stamp is.
        varies: False if all the values that were looked at are equal.
    """

    name: str
    rate: float | None = None
    unit: str = ""
    count: int = 0
    first: float | None = None
    last: float | None = None
    optional: bool = False
    varies: bool = True


class Source(NamedTuple):
    """What an adapter opens. It puts whatever must be closed on `stack`."""

    path: Path
    stack: ExitStack
    rate: float | None
    time: str | bool | None
    time_unit: float | None

    def refuse_choice_of_time(self) -> None:
        """For a format in which each channel has exactly one clock."""
        if self.time is not None:
            raise InputError("its channels have their own clocks; leave out --time and --no-time")


class Selection(NamedTuple):
    """The channels to read from one group: the adapter's keys, and their places in a row."""

    keys: list[Any]
    columns: Ints


class _LongArray(NamedTuple):
    channel: Channel
    size: int
    group: str
    key_of_item: Callable[[int], Any]


class Recording(ABC):
    """An open recording. An adapter adds the channels, and reads the groups that are asked for.

    Attributes:
        kind: The format, in words.
        channels: All but the items of long arrays, which `find` also knows.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.channels: list[Channel] = []
        self._notes: list[str] = []
        self._by_name: dict[str, Channel] = {}
        self._origins: dict[str, tuple[str, Any]] = {}
        self._long_arrays: dict[str, _LongArray] = {}
        self._unusable: dict[str, str] = {}

    @property
    def notes(self) -> list[str]:
        """What was decided about the recording, and what was left out."""
        notes = list(self._notes)
        if self._long_arrays:
            names = listed(list(self._long_arrays))
            notes.append(f"Left out unless their items are named, as in 'name.1': {names}")
        for reason in dict.fromkeys(self._unusable.values()):
            names = listed([name for name, why in self._unusable.items() if why == reason])
            notes.append(f"Left out, because {reason}: {names}")
        return notes

    def find(self, name: str) -> str:
        """The full name of the channel that a user means."""
        if is_known(name, self._by_name):
            return find_column(name, self._by_name)
        item = _ITEM.fullmatch(name)
        if item and is_known(item["array"], self._long_arrays):
            return self._add_item(
                find_column(item["array"], self._long_arrays), int(item["number"])
            )
        self._explain_if_left_out(name)
        return find_column(name, self._by_name)

    def channel(self, name: str) -> Channel:
        """The channel with this full name."""
        return self._by_name[name]

    def is_table(self, names: Sequence[str]) -> bool:
        """Whether these channels and all the usual ones are the columns of one table."""
        return False

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The samples of some channels, in time order. Their columns are places in `names`."""
        self._check_clocks(names)
        places: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            places.setdefault(self._origins[name][0], []).append(place)
        selections = {
            group: Selection([self._origins[names[place]][1] for place in own], np.array(own))
            for group, own in places.items()
        }
        with library_errors():
            for batch in merge(self._read(selections)):
                yield [part for part in batch if len(part.columns)]

    def samples(self, name: str) -> tuple[Floats, Floats]:
        """The seconds and the values of one channel, as they were recorded."""
        parts = [part for batch in self.batches([self.find(name)]) for part in batch]
        seconds = np.concatenate([np.empty(0), *(part.seconds for part in parts)])
        return seconds, np.concatenate([np.empty(0), *(part.values[:, 0] for part in parts)])

    def ticks(self, names: Sequence[str], rate: float) -> Iterator[Ticks]:
        """Some channels, resampled to `rate` rows a second."""
        resampler = Resampler(rate, len(names))
        for batch in self.batches([self.find(name) for name in names]):
            yield from resampler.add(*batch)
        yield from resampler.finish()

    def check_not_empty(self) -> None:
        """Refuse a recording of which nothing can be read."""
        if not self.channels and not self._long_arrays:
            reasons = "".join(f"; {reason}" for reason in dict.fromkeys(self._unusable.values()))
            raise InputError(f"it holds no channel of numbers that can be read{reasons}")

    @abstractmethod
    def _read(self, selections: Mapping[str, Selection]) -> Sequence[Iterable[Samples]]:
        """The chunks of each group. A chunk without columns only shows that time has passed."""

    def _add(self, channel: Channel, group: str, key: Any) -> None:
        """List a channel. `key` tells the adapter where it is in its group."""
        name = channel.name
        repeats = 0
        while name in self._by_name:
            repeats += 1
            name = f"{channel.name}.{repeats}"
        self.channels.append(replace(channel, name=name))
        self._by_name[name] = self.channels[-1]
        self._origins[name] = (group, key)

    def _add_long_array(
        self, channel: Channel, size: int, group: str, key_of_item: Callable[[int], Any]
    ) -> None:
        """Let the items of an array be named. `key_of_item` counts them from 0."""
        self._long_arrays[channel.name] = _LongArray(channel, size, group, key_of_item)

    def _leave_out(self, name: str, reason: str) -> None:
        """Note a topic or an array that cannot be read."""
        self._unusable[name] = reason

    def _add_item(self, array_name: str, number: int) -> str:
        array = self._long_arrays[array_name]
        if not 1 <= number <= array.size:
            raise InputError(f"the items of {array_name!r} count from 1 to {array.size}")
        name = f"{array_name}.{number}"
        self._by_name[name] = replace(array.channel, name=name, optional=True)
        self._origins[name] = (array.group, array.key_of_item(number - 1))
        return name

    def _explain_if_left_out(self, name: str) -> None:
        plain = name.strip("/")
        if is_known(name, self._long_arrays):
            array = find_column(name, self._long_arrays)
            size = self._long_arrays[array].size
            raise InputError(f"{array!r} has {size:,} items; name one, such as '{array}.1'")
        if fields := [other for other in self._by_name if _is_part(other, plain)]:
            raise InputError(f"{name!r} has several channels; name one of {listed(fields)}")
        for unusable, reason in self._unusable.items():
            if _is_part(plain, unusable) or is_known(name, [unusable]):
                raise InputError(f"{unusable!r} cannot be read, because {reason}")

    def _check_clocks(self, names: Sequence[str]) -> None:
        """A channel may begin after another has ended, but not by more than the longest lasts."""
        spans = {
            channel.name: (channel.first, channel.last)
            for channel in map(self.channel, names)
            if channel.first is not None and channel.last is not None and channel.rate
        }
        check_overlap(spans, margin=max((end - start for start, end in spans.values()), default=0))


class LoadedRecording(Recording):
    """A recording that is in memory. The key of a channel is the array of its values."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._seconds: dict[str, Floats] = {}

    def _read(self, selections: Mapping[str, Selection]) -> list[Iterator[Samples]]:
        return [self._chunks(group, selection) for group, selection in selections.items()]

    def _chunks(self, group: str, selection: Selection) -> Iterator[Samples]:
        seconds = self._seconds[group]
        for rows in row_ranges(len(seconds), len(selection.keys)):
            values = np.array([column[rows] for column in selection.keys], np.float64).T
            yield Samples(seconds[rows], values, selection.columns)


def stamped_channel(seconds: Floats) -> Channel:
    """A channel without a name, which has the rate and the span of some stamps."""
    known = seconds[np.isfinite(seconds)]
    if not len(known):
        return Channel("")
    first = float(known.min())
    return Channel("", measure_rate(known), count=len(known), first=first, last=float(known.max()))


def varies(values: Any) -> bool:
    """Whether an array holds two different numbers."""
    return bool(len(values) and np.fmin.reduce(values) < np.fmax.reduce(values))


def row_ranges(n_rows: int, n_columns: int) -> Iterator[slice]:
    """The rows of each chunk."""
    size = max(CHUNK_CELLS // (n_columns + 1), 1)
    return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size))


def check_beginning(start: bytes, kind: str, *magics: bytes) -> None:
    """Refuse a file that does not begin with one of its format's marks."""
    if start.startswith(magics):
        return
    if any(magic.startswith(start) for magic in magics):
        raise cut_before_samples()
    raise InputError(f"it is damaged, or not {kind}: it does not begin as that format does")


def cut_before_samples() -> InputError:
    """The error for a file that is cut so early that nothing can be recovered."""
    return InputError("it is cut short before its first whole block of samples")


def warn_of_cut(path: Path) -> None:
    """Say that the end of a file is missing."""
    warn(f"{path.name} is cut short; what comes before the cut is used")


def warn_of_damage(path: Path) -> None:
    """Say that a part of a file was skipped."""
    warn(f"{path.name} is damaged; the parts that can be read are used")


@contextmanager
def library_errors() -> Iterator[None]:
    """Turn a library's failure on a file into an `InputError`. They raise errors of every type."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(error.strerror or str(error)) from error
    except Exception as error:
        raise InputError(f"it is damaged or cut short ({in_one_line(error)})") from error


def in_one_line(error: Exception) -> str:
    """A library's message, made short and printable."""
    text = "".join(filter(str.isprintable, " ".join(str(error).split())))
    return text[:160].rstrip(".") or type(error).__name__


def _is_part(name: str, whole: str) -> bool:
    return name.startswith((whole + "/", whole + "."))
