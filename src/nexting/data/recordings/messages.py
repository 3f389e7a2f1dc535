"""The channels of a recording of messages: each number in each topic."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from nexting.data.names import listed
from nexting.data.recordings.fields import FieldPath, field_name, field_values, find_fields
from nexting.data.recordings.message_clock import ClockChoice, MessageClock, Times
from nexting.data.recordings.message_queues import Queues, stamp_of
from nexting.data.recordings.recording import (
    Channel,
    Recording,
    Selection,
    in_one_line,
    stamped_channel,
    varies,
)
from nexting.data.recordings.topics import Decoder, Message, MessageFile, Topic, add_topic
from nexting.data.resampling import Samples
from nexting.errors import InputError

_PREVIEW_MESSAGES = 5_000  # of all topics together, in one pass
_PREVIEW_BYTES = 2**24  # likewise
_FEWEST_STAMPS = 32  # of a topic, to measure its rate
_FIRST_EXAMPLES = 8  # messages of a topic that are decoded to list its fields; a few more follow
_NOT_SIGNALS = re.compile(
    r"Image|Video|Scan|PointCloud|Grid|CameraInfo|^(rcl_interfaces|rosgraph_msgs|diagnostic_msgs)/"
)
_STAMP_FIELDS = frozenset({"header", "stamp", "timestamp", "timestamp_sample"})


@dataclass
class _Preview:
    """The times of a topic's first messages, and the content of a few of them."""

    decoder: Decoder
    is_signal: bool
    received: list[float] = field(default_factory=list)
    stamped: list[float] = field(default_factory=list)
    examples: list[bytes] = field(default_factory=list)

    def add(self, message: Message) -> None:
        count = len(self.received)
        is_example = count < _FIRST_EXAMPLES or count.bit_count() <= 2
        if not count or (is_example and self.is_signal):
            self.examples.append(message[3])
        self.received.append(message[1] / 10**9)
        self.stamped.append(stamp_of(message, self.decoder))

    def times(self) -> Times:
        return Times(np.array(self.received), np.array(self.stamped))


class MessageRecording(Recording):
    """A channel is `topic/field.subfield`.

    Opening decodes a few messages of each topic. Reading decodes only the topics that are used.

    Args:
        files: The parts of the recording, one after another.
        time: `receive` uses the recorder's clock for all topics.
    """

    def __init__(self, kind: str, files: Sequence[MessageFile], time: str | bool | None) -> None:
        super().__init__(kind)
        if time not in (None, "header", "receive"):
            raise InputError("its topics have their own clocks, so --time is 'header' or 'receive'")
        self._files = files
        self._topics: dict[str, Topic] = {}
        for file in files:
            for name, topic in file.topics.items():
                add_topic(self._topics, name, topic)
        previews = self._preview()
        examples = self._decode_examples(previews)
        # The best reference for the clock is the signal with the most messages.
        order = sorted(examples, key=lambda n: (not previews[n].is_signal, -self._count(n), n))
        self._decoders = {name: previews[name].decoder for name in order}
        times = {name: previews[name].times() for name in order}
        self._choice = ClockChoice(times, uses_stamps=time != "receive")
        end = self._choice.from_received(np.array([max(file.end for file in files) / 10**9]))
        for name in sorted(order):
            clock = stamped_channel(self._choice.seconds(name, times[name]))
            if clock.count < self._count(name):
                clock = replace(clock, count=self._count(name), last=float(end[0]))
            self._add_topic(name, examples[name], clock, previews[name].is_signal)
        self._note_clocks(order)

    def _read(self, selections: Mapping[str, Selection]) -> list[Iterator[Samples]]:
        used = [name for name in self._decoders if name in selections]
        names = set(used)
        if self._choice.reference and not names <= self._choice.stamped:
            names.add(self._choice.reference)
        clock = MessageClock(self._choice, [name for name in self._decoders if name in names])
        stamped = {name: self._decoders[name] for name in names & self._choice.stamped}
        queues = Queues(self._messages(names), clock, stamped, self._decoders, selections)
        return [queues.chunks(name) for name in used]

    def _messages(self, names: Collection[str]) -> Iterator[Message]:
        for file in self._files:
            if own := [name for name in names if name in file.topics]:
                yield from file.messages(own)

    def _count(self, name: str) -> int:
        return self._topics[name].n_messages

    def _preview(self) -> dict[str, _Preview]:
        """Look at the first messages, and again at those of the topics that had too few."""
        decoders = {}
        for name, topic in self._topics.items():
            try:
                decoders[name] = topic.make_decoder()
            except Exception as error:  # The other topics can still be read.
                self._leave_out(name.strip("/"), in_one_line(error))
        previews: dict[str, _Preview] = {}
        while left := {name: own for name, own in decoders.items() if name not in previews}:
            previews |= self._preview_some(left)
        return {name: preview for name, preview in previews.items() if preview.received}

    def _preview_some(self, decoders: Mapping[str, Decoder]) -> dict[str, _Preview]:
        previews = {
            name: _Preview(decoder, not _NOT_SIGNALS.search(self._topics[name].type_name))
            for name, decoder in decoders.items()
        }
        complete = {}
        n_bytes = 0
        for n_messages, message in enumerate(self._messages(decoders)):
            name = message[0]
            previews[name].add(message)
            n_bytes += len(message[3])
            if len(previews[name].received) >= min(self._count(name), _FEWEST_STAMPS):
                complete[name] = previews[name]
            if complete and (n_messages >= _PREVIEW_MESSAGES or n_bytes >= _PREVIEW_BYTES):
                return complete
        return previews

    def _decode_examples(self, previews: Mapping[str, _Preview]) -> dict[str, list[Any]]:
        examples = {}
        for name, preview in previews.items():
            try:
                examples[name] = list(map(preview.decoder.decode, preview.examples))
            except Exception as error:  # The other topics can still be read.
                reason = f"the messages are damaged or of another type ({in_one_line(error)})"
                self._leave_out(name.strip("/"), reason)
        return examples

    def _add_topic(self, topic: str, examples: list[Any], clock: Channel, is_signal: bool) -> None:
        sizes: dict[FieldPath, int] = {}
        for example in examples:
            for path, size in find_fields(example):
                sizes[path] = max(size or 0, sizes.get(path, 0))
        long_arrays = [path for path, size in sizes.items() if size]
        paths = [path for path in sizes if not sizes[path] and path[:-1] not in long_arrays]
        prefix = topic.strip("/")
        for path in long_arrays:
            channel = replace(clock, name=f"{prefix}/{field_name(path)}")
            self._add_long_array(channel, sizes[path], topic, partial(_item_path, path))
        for path, values in zip(paths, field_values(examples, paths).T, strict=True):
            is_optional = not is_signal or not _STAMP_FIELDS.isdisjoint(path)
            channel = replace(clock, name=f"{prefix}/{field_name(path)}", optional=is_optional)
            self._add(replace(channel, varies=varies(values)), topic, path)
        if not sizes:
            self._leave_out(prefix, "the messages hold no numbers")

    def _note_clocks(self, topics: list[str]) -> None:
        received = [name.strip("/") for name in topics if name not in self._choice.stamped]
        if len(received) == len(topics):
            self._notes.append("Time is when each message was received")
            return
        note = "Time is each message's own stamp"
        if received:
            note += f", but for {listed(received)} it is when they were received"
        if received and self._choice.reference:
            note += f", moved to the clock of {self._choice.reference.strip('/')!r}"
        self._notes.append(note)


def _item_path(array: FieldPath, place: int) -> FieldPath:
    return (*array, place)
