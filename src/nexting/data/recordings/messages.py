"""The channels of a recording of messages: each number in each topic, on one clock.

Messages are taken in the order in which they were received, however the file stores them. Those of
the topics in use are decoded once, into a temporary file, and each topic is then read from there.
"""

import heapq
import itertools
import math
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.data.channels import (
    MAX_DISORDER,
    Channel,
    SampleStore,
    Selection,
    stamped_channel,
    without_wild_stamps,
)
from nexting.data.log_warnings import handled_by
from nexting.data.names import FieldPath, field_name, is_known, is_pattern, listed
from nexting.data.recordings.decoders import MessageDecoder, field_values, find_fields
from nexting.data.recordings.recording import (
    STALE_SECONDS,
    Recording,
    RecordingFile,
    in_one_line,
    library_errors,
)
from nexting.data.resampling import CALENDAR, NO_COLUMNS, Samples
from nexting.errors import InputError

Message = tuple[str, int, int, bytes]
"""Its topic; the nanoseconds when it was received, and published (or 0); its encoded content."""

_PREVIEW_MESSAGES = 5_000  # of all topics together, in one pass
_PREVIEW_BYTES = 2**24  # likewise
_FEWEST_STAMPS = 32  # of a topic, to measure its rate
_FIRST_EXAMPLES = 8  # messages of a topic that are decoded to list its fields; a few more follow
_MOST_LAYOUTS = 1000  # of one topic, that are decoded to find the fields that begin late
_ROUND_MESSAGES = 4096  # that are decoded and stored together
_ROUND_BYTES = 2**23  # likewise
_DECODED_AT_ONCE = 256  # messages. Many live objects would make Python's collector slow.
_NOT_SIGNALS = re.compile(
    r"Image|Video|Scan|PointCloud|Grid|CameraInfo|^(rcl_interfaces|rosgraph_msgs|diagnostic_msgs)/"
)
_STAMP_FIELDS = frozenset({"header", "stamp", "timestamp", "timestamp_sample"})


class BagTopic(NamedTuple):
    """The messages that have one name. Making their decoder may fail, and costs time."""

    type_name: str
    n_messages: int
    make_decoder: Callable[[], MessageDecoder]


class MessageFile(NamedTuple):
    """One file of messages.

    Attributes:
        topics: By the names that they have in the file.
        start: The nanoseconds when its first message was received.
        end: The same for its last.
        messages: Gives those of some topics, in the order in which they were received.
    """

    topics: dict[str, BagTopic]
    start: int
    end: int
    messages: Callable[[Collection[str]], Iterator[Message]]


def by_name(topics: Iterable[tuple[str, BagTopic]]) -> dict[str, BagTopic]:
    """The topics that have messages. Those of one name, as from two publishers, are one topic."""
    joined: dict[str, BagTopic] = {}
    for name, topic in topics:
        if topic.n_messages:
            earlier = joined.get(name, topic._replace(n_messages=0))
            joined[name] = earlier._replace(n_messages=earlier.n_messages + topic.n_messages)
    return joined


def in_order_received(parts: Iterable[tuple[int, Iterator[Message]]]) -> Iterator[Message]:
    """Merge parts that are each in order. Each comes with the time of its first message.

    A part is not begun until it is due, so only those that overlap in time are in memory together.
    """
    heap: list[Any] = [(start, number, None, part) for number, (start, part) in enumerate(parts)]
    heapq.heapify(heap)
    while heap:
        _, number, due, messages = heapq.heappop(heap)
        if due:
            yield due
        limit = heap[0][0] if heap else math.inf
        for message in messages:
            if message[1] >= limit:
                heapq.heappush(heap, (message[1], number, message, messages))
                break
            yield message


def _stamp(message: Message, decoder: MessageDecoder) -> float:
    """The seconds that the sender gave a message, or 0."""
    return (decoder.header_stamp(message[3]) if decoder.header_stamp else message[2]) / 10**9


@dataclass
class _Preview:
    """The times of a topic's first messages, and the content of a few of them."""

    decoder: MessageDecoder
    is_signal: bool
    times: list[tuple[float, float]] = field(default_factory=list)  # as in `_Times`
    examples: list[bytes] = field(default_factory=list)

    def add(self, message: Message) -> None:
        count = len(self.times)
        is_example = count < _FIRST_EXAMPLES or count.bit_count() <= 2
        if not count or (is_example and self.is_signal):
            self.examples.append(message[3])
        self.times.append((message[1] / 10**9, _stamp(message, self.decoder)))


class MessageRecording(Recording):
    """A channel is `topic/field.subfield`. Opening decodes only a few messages of each topic.

    Args:
        source: Its `time` may be `receive`, which uses the recorder's clock for all topics.
        files: The parts of the recording.
    """

    def __init__(self, kind: str, source: RecordingFile, files: Sequence[MessageFile]) -> None:
        super().__init__(kind)
        if source.time not in (None, "header", "receive"):
            raise InputError("its topics have their own clocks, so --time is 'header' or 'receive'")
        self._stack = source.stack
        self._files = files
        self._topics = by_name(pair for file in files for pair in file.topics.items())
        previews = self._preview()
        examples = self._decode_examples(previews)
        # The best reference for the clock is the signal with the most messages.
        order = sorted(examples, key=lambda n: (not previews[n].is_signal, -self._count(n), n))
        self._decoders = {name: previews[name].decoder for name in order}
        times = {name: _Times(*np.array(previews[name].times).T) for name in order}
        self._clock = _SharedClock(times, uses_stamps=source.time != "receive")
        end = self._clock.from_received(np.array([max(file.end for file in files) / 10**9]))
        self._timing: dict[str, Channel] = {}
        self._fields: dict[str, dict[FieldPath, int]] = {name: {} for name in order}
        self._sparse = set()  # The topics whose messages each hold only some of the fields.
        for name in sorted(order):
            timing = stamped_channel(self._clock.first_seconds(name, times[name]), name)
            if timing.count < self._count(name):
                timing = replace(timing, count=self._count(name), last=float(end[0]))
            self._timing[name] = replace(timing, optional=not previews[name].is_signal)
            layouts = list(map(find_fields, examples[name]))
            if self._decoders[name].names_items or len(set(map(frozenset, layouts))) > 1:
                self._sparse.add(name)
            self._add_fields(name, layouts)
        self._notes.append(self._clock.note)

    def discover(self, names: Sequence[str] | None) -> None:
        """A joint, a frame or a key may first appear anywhere, so whole topics are searched."""
        topics = {
            topic: decoder.layout
            for topic, decoder in self._decoders.items()
            if decoder.layout and not self._timing[topic].optional and self._may_mean(names, topic)
        }
        found: dict[str, dict[Hashable, dict[FieldPath, int]]] = {topic: {} for topic in topics}
        with library_errors():
            for topic, _, _, content in self._messages(topics):
                layout = hash(topics[topic](content))
                if layout not in found[topic] and len(found[topic]) < _MOST_LAYOUTS:
                    found[topic][layout] = find_fields(self._decoders[topic].decode(content))
        for topic in sorted(found):
            self._add_fields(topic, found[topic].values())

    def _may_mean(self, names: Sequence[str] | None, topic: str) -> bool:
        if names is None or not all(is_known(name, self._by_name) for name in names):
            return True
        channels = [channel.name for channel in self.channels if channel.group == topic]
        return any(is_pattern(name) and is_known(name, channels) for name in names)

    def _prepare(self, selections: Sequence[Selection]) -> None:
        paths = {selection.group: selection.keys for selection in selections}
        if reference := self._clock.reference_for(paths):
            paths.setdefault(reference, [])
        self._store = SampleStore(self._stack)
        messages = self._messages(paths)
        while by_topic := _next_round(messages):
            for topic, its_messages in by_topic.items():
                self._store.add(topic, self._decode(topic, its_messages, paths[topic]))

    def _decode(self, topic: str, messages: list[Message], paths: list[FieldPath]) -> Floats:
        """For each message, when it was received, its stamp or 0, and the values."""
        decoder = self._decoders[topic]
        table = np.zeros((len(messages), 2 + len(paths)))
        table[:, 0] = [message[1] / 10**9 for message in messages]
        if topic in self._clock.stamped:
            table[:, 1] = [_stamp(message, decoder) for message in messages]
        for first in range(0, len(messages) if paths else 0, _DECODED_AT_ONCE):
            rows = slice(first, first + _DECODED_AT_ONCE)
            decoded = [decoder.decode(message[3]) for message in messages[rows]]
            table[rows, 2:] = field_values(decoded, paths)
        return table

    def _chunks(self, selection: Selection) -> Iterator[Samples]:
        topic, _, columns = selection
        for seconds, values in self._clock.timed(topic, self._store):
            yield Samples(seconds, values, columns, topic in self._sparse)

    def _messages(self, names: Collection[str]) -> Iterator[Message]:
        files = [file for file in self._files if not file.topics.keys().isdisjoint(names)]
        return in_order_received((file.start, file.messages(names)) for file in files)

    def _count(self, name: str) -> int:
        return self._topics[name].n_messages

    def _preview(self) -> dict[str, _Preview]:
        """Look at the first messages, and again at those of the topics that had too few."""
        decoders = {}
        for name, topic in self._topics.items():
            try:
                decoders[name] = topic.make_decoder()
            except Exception as error:  # The other topics can still be read.
                self._left_out[name.strip("/")] = in_one_line(error)
        previews: dict[str, _Preview] = {}
        while left := {name: decoders[name] for name in decoders if name not in previews}:
            previews |= self._preview_some(left)
        return {name: preview for name, preview in previews.items() if preview.times}

    def _preview_some(self, decoders: Mapping[str, MessageDecoder]) -> dict[str, _Preview]:
        previews = {
            name: _Preview(decoder, not _NOT_SIGNALS.search(self._topics[name].type_name))
            for name, decoder in decoders.items()
        }
        complete: dict[str, _Preview] = {}
        n_bytes = 0
        previous = 0
        for n_messages, message in enumerate(self._messages(decoders)):
            name, received, _, content = message
            spent = max(n_messages / _PREVIEW_MESSAGES, n_bytes / _PREVIEW_BYTES)
            # Stop between two times if possible, since a file may store equal times in any order.
            if complete and spent >= (2 if received == previous else 1):
                return complete
            previous = received
            previews[name].add(message)
            n_bytes += len(content)
            if len(previews[name].times) >= min(self._count(name), _FEWEST_STAMPS):
                complete[name] = previews[name]
        return previews

    def _decode_examples(self, previews: Mapping[str, _Preview]) -> dict[str, list[Any]]:
        examples = {}
        for name, preview in previews.items():
            try:
                examples[name] = list(map(preview.decoder.decode, preview.examples))
            except Exception as error:  # The other topics can still be read.
                reason = f"the messages are damaged or of another type ({in_one_line(error)})"
                self._left_out[name.strip("/")] = reason
        return examples

    def _add_fields(self, topic: str, layouts: Iterable[Mapping[FieldPath, int]]) -> None:
        """List the fields of some messages, unless they are listed already."""
        known = self._fields[topic]
        sizes = dict(known)
        for path, size in itertools.chain.from_iterable(layout.items() for layout in layouts):
            sizes[path] = max(size, sizes.get(path, 0))
        prefix = topic.strip("/")
        for path, size in sizes.items():
            channel = replace(self._timing[topic], name=f"{prefix}/{field_name(path) or 'value'}")
            if size:
                self._add(replace(channel, n_items=size, key=partial(_item_path, path)))
            elif path not in known and not sizes.get(path[:-1]):
                is_optional = channel.optional or not _STAMP_FIELDS.isdisjoint(path)
                self._add(replace(channel, optional=is_optional, key=path))
        self._fields[topic] = sizes
        self._left_out.pop(prefix, None)
        if not sizes:
            self._left_out[prefix] = "the messages hold no numbers"


def _item_path(array: FieldPath, place: int) -> FieldPath:
    return (*array, place)


def _next_round(messages: Iterator[Message]) -> dict[str, list[Message]]:
    by_topic: dict[str, list[Message]] = {}
    n_bytes = 0
    for message in itertools.islice(messages, _ROUND_MESSAGES):
        by_topic.setdefault(message[0], []).append(message)
        n_bytes += len(message[3])
        if n_bytes > _ROUND_BYTES:
            break
    return by_topic


# One clock for all topics

_MAX_LATENCY = 2.0  # seconds. Two times of one message that differ more are on different clocks.


class _Times(NamedTuple):
    """The seconds of a topic's first messages. `stamped` is 0 where a message has no stamp."""

    received: Floats
    stamped: Floats

    @property
    def has_clock(self) -> bool:
        """Whether most stamps are set, and they move forward."""
        stamps = self.stamped[self.stamped != 0]
        moves = (np.diff(stamps) > 0).sum()
        return bool(2 * len(stamps) > len(self.stamped) and moves >= max(len(stamps) / 10, 1))


class _SharedClock:
    """Which time each topic uses.

    The reference is the first topic whose stamps move, and its clock is the recording's. A topic
    uses its own stamps while they are on that clock. Otherwise it uses the *expected* time: when it
    was received. If the recorder's clock is another one, as beside a simulator, that time is moved
    by the offset between the two in the reference's latest message.

    Args:
        times: By topic, the best reference first.
        uses_stamps: False puts all topics on the recorder's clock.

    Attributes:
        stamped: The topics that use their own stamps.
    """

    def __init__(self, times: Mapping[str, _Times], uses_stamps: bool) -> None:
        self._topics = list(times)
        candidates = [name for name in times if uses_stamps and times[name].has_clock]
        self._reference: str | None = None  # None if no offset has to be followed.
        self._received = np.zeros(1)
        self._offsets = np.zeros(1)
        first_stamp = 0.0
        if candidates:
            received, stamps = times[candidates[0]]
            self._received = received[stamps != 0]
            self._offsets = (stamps - received)[stamps != 0]
            if self._offsets[0] < self._offsets[1] - STALE_SECONDS:
                self._offsets[0] = self._offsets[1]
            first_stamp = self._received[0] + self._offsets[0]
        self.stamped = {name for name in candidates if self._is_on_the_clock(times[name])}
        # A converter may write one topic after another, each at the time of writing.
        self._copied = {
            name
            for name in set(candidates) - self.stamped
            if first_stamp > CALENDAR and abs(times[name].stamped[0] - first_stamp) <= _MAX_LATENCY
        }
        self.stamped |= self._copied
        if np.abs(self._offsets).max() > _MAX_LATENCY:
            self._reference = candidates[0]
        else:
            self._offsets[:] = 0.0
        first_received = min((first.received[0] for first in times.values()), default=0.0)
        self._start = first_stamp if self._copied else first_received + self._offsets[0]

    @property
    def note(self) -> str:
        """The choice, in words."""
        received = [name.strip("/") for name in self._topics if name not in self.stamped]
        if not self.stamped:
            return "Time is when each message was received"
        note = "Time is each message's own stamp"
        if received:
            note += f", but for {listed(received)} it is when they were received"
        if received and self._reference:
            note += f", moved to the clock of {self._reference.strip('/')!r}"
        return note

    def from_received(self, seconds: Floats) -> Floats:
        """Expected times, as well as the first messages tell."""
        return seconds + np.interp(seconds, self._received, self._offsets)

    def first_seconds(self, topic: str, times: _Times) -> Floats:
        """The times of a topic's first messages."""
        is_stamped = (times.stamped != 0) & (topic in self.stamped)
        return self._not_stale(
            np.where(is_stamped, times.stamped, self.from_received(times.received))
        )

    def reference_for(self, topics: Collection[str]) -> str | None:
        """The topic whose times must be stored beside these."""
        return None if self._copied.issuperset(topics) else self._reference

    def timed(self, topic: str, store: SampleStore) -> Iterator[tuple[Floats, Floats]]:
        """A topic's seconds and values. Its tables hold what `MessageRecording._decode` gives."""
        is_trusted = topic == self._reference or topic in self._copied
        previous = self._start
        for chunk in without_wild_stamps(self._as_stamped(topic, store), repr(topic.strip("/"))):
            seconds = chunk.seconds.copy()
            expected = chunk.values[:, 0]
            is_off = (abs(seconds - expected) > _MAX_LATENCY) & (not is_trusted)
            for place in np.flatnonzero(is_off).tolist():
                # A message may come late. But it cannot come early, or take its topic back in time.
                earliest = (seconds[place - 1] if place else previous) - MAX_DISORDER
                if not earliest <= seconds[place] <= expected[place]:
                    seconds[place] = expected[place]
            previous = seconds[-1]
            yield seconds, chunk.values[:, 1:]

    def _as_stamped(self, topic: str, store: SampleStore) -> Iterator[Samples]:
        """The first column of the values is the expected time."""
        offsets = _Offsets(store.tables(self._reference), float(self._offsets[0]))
        for number, table in enumerate(store.tables(topic)):
            expected = table[:, 0] + offsets.at(table[:, 0])
            seconds = np.where(table[:, 1] != 0, table[:, 1], expected)
            table[:, 1] = expected
            yield Samples(seconds if number else self._not_stale(seconds), table[:, 1:], NO_COLUMNS)

    def _not_stale(self, seconds: Floats) -> Floats:
        if seconds[0] < self._start - STALE_SECONDS:
            seconds[0] = self._start
        return seconds

    def _is_on_the_clock(self, times: _Times) -> bool:
        lags = np.abs(times.stamped - self.from_received(times.received))
        return bool(np.median(lags) <= _MAX_LATENCY)


class _Offsets:
    """The stamp less the time of receiving, in the reference's latest message."""

    def __init__(self, tables: Iterator[Floats], first_offset: float) -> None:
        stamps = (Samples(np.where(t[:, 1], t[:, 1], np.nan), t[:, :1], NO_COLUMNS) for t in tables)
        self._chunks = without_wild_stamps(stamps, "the reference")
        self._received = np.array([-math.inf])
        self._offsets = np.array([first_offset])

    def at(self, received: Floats) -> Floats:
        """The offsets at some times, which rise within a call and from call to call."""
        with handled_by(lambda _: None):
            while self._received[-1] <= received[-1] and (chunk := next(self._chunks, None)):
                offsets = chunk.seconds - chunk.values[:, 0]
                if self._received[-1] == -math.inf:
                    offsets[0] = self._offsets[0]  # The first stamp may be stale.
                first = np.searchsorted(self._received, received[0], "right") - 1
                self._received = np.append(self._received[first:], chunk.values[:, 0])
                self._offsets = np.append(self._offsets[first:], offsets)
        return self._offsets[np.searchsorted(self._received, received, "right") - 1]
