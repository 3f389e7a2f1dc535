"""Channels, which are signals that each have a clock, and their merging in time order.

Channels with one clock are a *group*. Each group's samples pass through these steps, a chunk at a
time, so the memory stays flat:

    drop wild stamps → cut where the clock is reset → sort → merge with the other groups
"""

import io
import itertools
import math
import re
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.data.log_warnings import naming_warnings, warn
from nexting.data.names import find_column, is_known, is_pattern, listed, select_columns
from nexting.data.resampling import Samples
from nexting.data.time import longest_step, measure_rate, measure_timing
from nexting.errors import InputError

MAX_DISORDER = 2.0
"""Seconds. A stamp that is out of order by no more than this, or than a long gap, is sorted."""

CHUNK_CELLS = 2**17
"""The values of one group that are read at a time."""

Batch = list[Samples]
"""Samples of several groups from one stretch of time. The next batch holds later ones."""

_ITEM = re.compile(r"(?P<array>.+)\.(?P<number>[0-9]{1,12})")


@dataclass(frozen=True, eq=False)
class Channel:
    """One signal with its own clock.

    Attributes:
        rate: Samples a second, or None if there are too few to tell.
        count: How many samples it has, or 0 if that is not known.
        first: The seconds of its earliest sample, if they are known.
        last: The seconds of its latest sample, if they are known.
        optional: Whether it is left out unless it is named, as a counter or a stamp is.
        group: What the channels that share its clock have in common.
        key: Tells its source where it is in its group.
        n_items: The size of a long array, whose items are channels only once they are named. Its
            `key` is then a function from an item's place to that item's key.
    """

    name: str
    rate: float | None = None
    unit: str = ""
    count: int = 0
    first: float | None = None
    last: float | None = None
    optional: bool = False
    group: Any = None
    key: Any = None
    n_items: int = 0

    @property
    def seconds(self) -> float:
        """How long it lasts, without its gaps. It is 0 if that is not known."""
        return self.count / self.rate if self.rate else 0.0


def stamped_channel(seconds: Floats, group: Hashable) -> Channel:
    """A channel without a name, which has the rate and the span of some stamps."""
    known = seconds[np.isfinite(seconds)]
    if not len(known):
        return Channel("", group=group)
    span = float(known.min()), float(known.max())
    return Channel("", measure_rate(known), "", len(known), *span, group=group)


class Selection(NamedTuple):
    """The channels to read from one group: their keys, and their places in a row."""

    group: Any
    keys: list[Any]
    columns: Ints


class Channels:
    """A recording, a table in long format, or several files joined on time.

    A subclass adds its channels, and reads the groups that are asked for.

    Attributes:
        kind: What it is, in words.
        channels: All but the items of long arrays, which `find` also knows.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.channels: list[Channel] = []
        self._notes: list[str] = []
        self._by_name: dict[str, Channel] = {}
        self._long_arrays: dict[str, Channel] = {}
        self._left_out: dict[str, str] = {}  # The reason, for what cannot be read.

    @property
    def notes(self) -> list[str]:
        """What was decided, and what was left out."""
        notes = list(self._notes)
        if self._long_arrays:
            names = listed(list(self._long_arrays))
            notes.append(f"Left out unless their items are named, as in 'name.1': {names}")
        for reason in dict.fromkeys(self._left_out.values()):
            names = listed([name for name, why in self._left_out.items() if why == reason])
            notes.append(f"Left out, because {reason}: {names}")
        return notes

    def discover(self, names: Sequence[str] | None) -> None:
        """Also list the channels that begin late, as far as some names may mean them, or all."""

    def find(self, name: str) -> str:
        """The full name of the channel that a user means."""
        if not is_known(name, self._by_name):
            item = _ITEM.fullmatch(name)
            if item and is_known(item["array"], self._long_arrays):
                return self._add_item(item["array"], int(item["number"]))
            self._explain_if_left_out(name)
        return find_column(name, self._by_name)

    def select(self, names: Sequence[str] | None, may_lack: Sequence[str] = ()) -> list[str]:
        """The channels that some names and patterns mean. None means all that are not optional."""
        every = [channel.name for channel in self.channels]
        usual = [channel.name for channel in self.channels if not channel.optional]
        if names is None:
            return usual
        present = [name for name in names if name not in may_lack or self._has(name)]
        found = [name if is_pattern(name) else self.find(name) for name in present]
        return select_columns(found, self._by_name, usual or every)

    def channel(self, name: str) -> Channel:
        """The channel with this full name."""
        return self._by_name[name]

    def fastest_rate(self, names: Sequence[str]) -> float | None:
        return max(filter(None, (self.channel(name).rate for name in names)), default=None)

    def no_channel(self, that: str) -> InputError:
        """The error for a source with nothing to use. It says why anything was left out."""
        reasons = "".join(f"; {reason}" for reason in dict.fromkeys(self._left_out.values()))
        return InputError(f"it holds no channel of numbers that {that}{reasons}")

    def count_samples(self, names: Sequence[str]) -> int:
        """The samples of some channels. Those of one group count once."""
        return sum({channel.group: channel.count for channel in map(self.channel, names)}.values())

    def is_table(self, names: Sequence[str]) -> bool:
        """Whether these channels and all the usual ones are the columns of one table."""
        return False

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The samples of some channels, in time order. Their columns are places in `names`."""
        return merge(self.groups({name: place for place, name in enumerate(names)}))

    def groups(self, places: Mapping[str, int]) -> list[Iterator[Samples]]:
        """The samples of some channels, for each group in time order."""
        groups: dict[Hashable, list[Channel]] = {}
        for channel in map(self.channel, places):
            groups.setdefault(channel.group, []).append(channel)
        selections = [
            Selection(group, [c.key for c in members], np.array([places[c.name] for c in members]))
            for group, members in groups.items()
        ]
        self._prepare(selections)
        return [in_time_order(self._chunks(its), groups[its.group][0]) for its in selections]

    def _prepare(self, selections: Sequence[Selection]) -> None:
        """Do what must be done for all groups together, before any is read."""

    def _chunks(self, selection: Selection) -> Iterator[Samples]:
        """The samples of one group, as they are stored."""
        raise NotImplementedError

    def _add(self, channel: Channel) -> None:
        if channel.n_items:
            self._long_arrays[channel.name] = channel
            return
        spellings = (f"{channel.name}.{n}" if n else channel.name for n in itertools.count())
        name = next(name for name in spellings if name not in self._by_name)
        self._by_name[name] = replace(channel, name=name)
        self.channels.append(self._by_name[name])

    def _has(self, name: str) -> bool:
        return is_known(name, self._by_name) or name.rpartition(".")[0] in self._long_arrays

    def _add_item(self, array_name: str, number: int) -> str:
        array = self._long_arrays[find_column(array_name, self._long_arrays)]
        if not 1 <= number <= array.n_items:
            raise InputError(f"the items of {array.name!r} count from 1 to {array.n_items}")
        name = f"{array.name}.{number}"
        key = array.key(number - 1)
        self._by_name[name] = replace(array, name=name, optional=True, key=key, n_items=0)
        return name

    def _explain_if_left_out(self, name: str) -> None:
        plain = name.strip("/")
        if is_known(name, self._long_arrays):
            array = find_column(name, self._long_arrays)
            size = self._long_arrays[array].n_items
            raise InputError(f"{array!r} has {size:,} items; name one, such as '{array}.1'")
        if fields := [other for other in self._by_name if _is_part(other, plain)]:
            raise InputError(f"{name!r} has several channels; name one of {listed(fields)}")
        for left_out, reason in self._left_out.items():
            if _is_part(plain, left_out) or is_known(name, [left_out]):
                raise InputError(f"{left_out!r} cannot be read, because {reason}")


def _is_part(name: str, whole: str) -> bool:
    return name.startswith((whole + "/", whole + "."))


class JoinedChannels(Channels):
    """Several files joined on time. A channel is named `file/column`."""

    def __init__(self, files: Mapping[str, Channels]) -> None:
        super().__init__(f"{len(files)} files joined on time")
        self._files = files
        for file, source in files.items():
            source.discover(None)
            self._notes += [f"{file}: {note}" for note in source.notes]
            for channel in source.channels:
                self._add(
                    replace(channel, name=f"{file}/{channel.name}", group=file, key=channel.name)
                )

    def groups(self, places: Mapping[str, int]) -> list[Iterator[Samples]]:
        """The groups of all the files. A warning names its file."""
        wanted: dict[str, dict[str, int]] = {}
        for name, place in places.items():
            channel = self.channel(name)
            wanted.setdefault(channel.group, {})[channel.key] = place
        check_overlap({file: map(self._files[file].channel, wanted[file]) for file in wanted})
        return [
            naming_warnings(file, chunks)
            for file in wanted
            for chunks in self._files[file].groups(wanted[file])
        ]


def check_overlap(sources: Mapping[str, Iterable[Channel]], allows_pause: bool = False) -> None:
    """Refuse sources of which one ends before another begins. A lone sample may come at any time.

    Args:
        allows_pause: Whether the pause between them may be as long as the longest source.
    """
    spans = {}
    for name, channels in sources.items():
        ends = [end for c in channels if c.rate for end in (c.first, c.last) if end is not None]
        if ends:
            spans[name] = min(ends), max(ends)
    if not spans:
        return
    early = min(spans, key=lambda name: spans[name][1])
    late = max(spans, key=lambda name: spans[name][0])
    pause = max(last - first for first, last in spans.values()) if allows_pause else 0.0
    if spans[early][1] + pause < spans[late][0]:
        raise InputError(
            f"the clocks do not overlap: {early!r} ends at {spans[early][1]:,.3f} s, "
            f"and {late!r} begins at {spans[late][0]:,.3f} s"
        )


class SampleStore:
    """Keeps tables of numbers in a temporary file, by key, until `stack` closes."""

    def __init__(self, stack: ExitStack) -> None:
        self._file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # For each table, the lowest value in its first column, its offset in bytes, and its shape.
        self._tables: dict[Hashable, list[tuple[float, int, tuple[int, ...]]]] = {}

    def add(self, key: Hashable, table: Floats) -> None:
        """Store a table `[row, column]` that is not empty."""
        offset = self._file.seek(0, io.SEEK_END)
        self._file.write(table.tobytes())
        self._tables.setdefault(key, []).append((float(table[:, 0].min()), offset, table.shape))

    def tables(self, key: Hashable) -> Iterator[Floats]:
        """A key's tables, as they were added."""
        return (self._load(offset, shape) for _, offset, shape in self._tables.get(key, ()))

    def sorted_tables(self, key: Hashable) -> Iterator[Floats]:
        """A key's rows, sorted by their first column. Equal ones keep their order.

        Only the tables that overlap are in memory together.
        """
        entries = sorted(self._tables.get(key, ()))
        next_lowest = [*(lowest for lowest, _, _ in entries[1:]), math.inf]
        waiting: dict[int, Floats] = {}
        for (_, new, shape), limit in zip(entries, next_lowest, strict=False):
            waiting[new] = _by_first_column(self._load(new, shape))
            finished = []
            for offset, table in sorted(waiting.items()):
                end = np.searchsorted(table[:, 0], limit)
                finished.append(table[:end])
                waiting[offset] = table[end:]
            waiting = {offset: table for offset, table in waiting.items() if len(table)}
            yield _by_first_column(np.concatenate(finished))

    def _load(self, offset: int, shape: tuple[int, ...]) -> Floats:
        table = np.empty(shape)
        self._file.seek(offset)
        self._file.readinto(table.data)
        return table


def _by_first_column(table: Floats) -> Floats:
    is_sorted = (table[1:, 0] >= table[:-1, 0]).all()
    return table if is_sorted else table[np.argsort(table[:, 0], kind="stable")]


# Wild stamps

_RECENT_STAMPS = 100  # that show the usual step around a stamp
_FEWEST_EVEN_STAMPS = 20  # that show an even clock, from which a first or last stamp can stray
_STRAY_GAPS = 100  # long gaps by which such a stamp must stray, if it is in order


def without_wild_stamps(chunks: Iterable[Samples], name: str) -> Iterator[Samples]:
    """Drop each lone stamp that is far from both of its neighbours, and warn at the first one.

    Only a sample after a long gap waits for the next one, so a live stream is not delayed.
    """
    recent = np.empty(0)
    waiting = None
    has_warned = False
    for chunk in itertools.chain(_stamped(chunks), [None]):
        samples = waiting if chunk is None else chunk.after(waiting)
        if samples is None:
            return
        seconds = np.concatenate([recent, samples.seconds])
        is_one_more = chunk is not None and len(seconds) - 1 == len(recent) > 0
        if is_one_more and not _is_far(recent, float(seconds[-1]) - float(recent[-1])):
            recent = seconds[-_RECENT_STAMPS:]  # The usual row of a stream, quickly.
            yield samples
            continue
        is_wild = wild_stamps(seconds)[len(recent) :]
        is_wild[0] |= not len(recent) and _strays(-seconds[:_RECENT_STAMPS][::-1])
        is_wild[-1] |= chunk is None and _strays(seconds)
        if is_wild.any() and not has_warned:
            has_warned = True
            warn(
                f"a sample of {name} is stamped {samples.seconds[is_wild][0]:,.3f} s, far from "
                "both of its neighbours; each such sample is dropped"
            )
        last_step = float(seconds[-1]) - float(seconds[-2:][0])
        waits = chunk is not None and _is_far(seconds[:-1], last_step)
        waiting = samples.rows(slice(-1, None)) if waits else None
        is_kept = ~is_wild
        is_kept[-1] &= not waits
        samples = samples if is_kept.all() else samples.rows(is_kept)
        recent = np.concatenate([recent, samples.seconds[-_RECENT_STAMPS:]])[-_RECENT_STAMPS:]
        if len(samples.seconds):
            yield samples


@np.errstate(over="ignore", invalid="ignore")
def wild_stamps(seconds: Floats) -> Bools:
    """The stamps to which time jumps, only to jump back at once."""
    is_wild = np.zeros(len(seconds), bool)
    steps = np.diff(seconds)
    if not (steps < -MAX_DISORDER).any():
        return is_wild
    before = steps[:-1]
    after = steps[1:]
    distances = np.where(np.sign(before) == -np.sign(after), np.fmin(abs(before), abs(after)), 0)
    for place in np.flatnonzero(distances > longest_step(abs(before + after) / 2)) + 1:
        neighbours = np.append(seconds[:place][-_RECENT_STAMPS:], seconds[place + 1])
        is_wild[place] = _is_far(neighbours, distances[place - 1])
    return is_wild


def _is_far(seconds: Floats, step: float) -> bool:
    """Whether a step is more than disorder, after these stamps."""
    recent = seconds[-_RECENT_STAMPS:]
    if abs(step) <= MAX_DISORDER or len(recent) < 2:
        return False
    if abs(step) <= 2 * (float(recent[-1]) - float(recent[-2])):  # This saves the measuring.
        return False
    timing = measure_timing(recent)
    return timing is not None and abs(step) > longest_step(timing.step)


@np.errstate(over="ignore", invalid="ignore")
def _strays(seconds: Floats) -> bool:
    """Whether the last stamp, which has only one neighbour, is wild."""
    steps = np.diff(seconds[-_RECENT_STAMPS:])
    if len(steps) < _FEWEST_EVEN_STAMPS or not _is_far(seconds[:-1], steps[-1]):
        return False
    usual = float(np.median(steps))
    is_even = (abs(steps[:-1] - usual) < usual / 2).all()
    return bool(steps[-1] < 0 or (is_even and steps[-1] > _STRAY_GAPS * longest_step(usual)))


def _stamped(chunks: Iterable[Samples]) -> Iterator[Samples]:
    for chunk in chunks:
        is_stamped = np.isfinite(chunk.seconds)
        if count := np.count_nonzero(is_stamped):
            yield chunk if count == len(is_stamped) else chunk.rows(is_stamped)


# Sorting and merging

_MERGED_SAMPLES = 2**16  # of all groups together, that are read ahead
_READ_AHEAD = (16, 2048)  # samples of one group, at least and at most


def in_time_order(chunks: Iterable[Samples], channel: Channel) -> Iterator[Samples]:
    """One group's samples without wild stamps, and sorted between the resets of its clock."""
    disorder = max(MAX_DISORDER, longest_step(1 / channel.rate) if channel.rate else 0.0)
    for known_resets, stretch in itertools.groupby(chunks, lambda chunk: chunk.resets):
        tame = without_wild_stamps(stretch, repr(channel.name))
        pieces = _cut_at_resets(tame, known_resets, disorder)
        for _, run in itertools.groupby(pieces, lambda piece: piece.resets):
            yield from _sorted(run, disorder)


def _cut_at_resets(chunks: Iterable[Samples], resets: int, disorder: float) -> Iterator[Samples]:
    previous = -math.inf
    for chunk in chunks:
        is_reset = chunk.seconds + disorder < np.append(previous, chunk.seconds[:-1])
        previous = float(chunk.seconds[-1])
        firsts = sorted({0, *np.flatnonzero(is_reset).tolist()})
        for first, end in itertools.pairwise([*firsts, None]):
            resets += int(is_reset[first])
            yield chunk.rows(slice(first, end))._replace(resets=resets)


def _sorted(chunks: Iterable[Samples], disorder: float) -> Iterator[Samples]:
    """The latest samples wait, because the next chunk may hold earlier ones."""
    waiting = None
    for chunk in chunks:
        samples = chunk.after(waiting)
        if (samples.seconds[1:] < samples.seconds[:-1]).any():
            samples = samples.rows(np.argsort(samples.seconds, kind="stable"))
        end = int(np.searchsorted(samples.seconds, samples.seconds[-1] - disorder))
        end = max(end, len(samples.seconds) - CHUNK_CELLS)
        waiting = samples.rows(slice(end, None))
        if end:
            yield samples.rows(slice(end))
    if waiting is not None:
        yield waiting


def merge(groups: Sequence[Iterator[Samples]]) -> Iterator[Batch]:
    """Join groups that are each in time order, and have no empty chunk.

    A group whose clock is reset waits until the others have been reset too, or have ended.
    """
    read_ahead = int(np.clip(_MERGED_SAMPLES // max(len(groups), 1), *_READ_AHEAD))
    cursors = [_Cursor(chunks, read_ahead) for chunks in groups]
    while unread := {cursor: chunk for cursor in cursors if (chunk := cursor.unread())}:
        resets = min(chunk.resets for chunk in unread.values())
        current = {cursor: chunk for cursor, chunk in unread.items() if chunk.resets == resets}
        ends = [chunk.seconds[-1] for cursor, chunk in current.items() if cursor.continues]
        batch = [cursor.take(min(ends, default=math.inf)) for cursor in current]
        yield [part for part in batch if len(part.seconds)]


class _Cursor:
    """The samples of one group that are in memory."""

    def __init__(self, chunks: Iterator[Samples], read_ahead: int) -> None:
        self._chunks = chunks
        self._read_ahead = read_ahead
        self._unread: Samples | None = None
        self._next = next(chunks, None)

    @property
    def continues(self) -> bool:
        """Whether more samples follow the unread ones, before the next reset."""
        return bool(self._unread and self._next and self._next.resets == self._unread.resets)

    def unread(self) -> Samples | None:
        """The next samples, or None once the group has ended."""
        while self._next and (not self._unread or self._is_short(self._unread)):
            self._unread = self._next.after(self._unread)
            self._next = next(self._chunks, None)
        return self._unread

    def take(self, seconds: float) -> Samples:
        """Remove and return the unread samples up to a time."""
        unread = self._unread
        assert unread
        is_later = unread.seconds > seconds
        takes_all = unread.seconds[-1] <= seconds
        end = len(is_later) if takes_all else int(is_later.argmax())
        self._unread = None if takes_all else unread.rows(slice(end, None))
        return unread.rows(slice(end))

    def _is_short(self, samples: Samples) -> bool:
        is_small = len(samples.seconds) < self._read_ahead and samples.values.size < CHUNK_CELLS
        return is_small and self.continues
