"""One pass over a recording of messages, as a source of samples for each topic."""

import itertools
from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np

from nexting.data.recordings.fields import field_values
from nexting.data.recordings.message_clock import MessageClock
from nexting.data.recordings.recording import Selection
from nexting.data.recordings.topics import Decoder, Message
from nexting.data.resampling import Samples

_ROUND_MESSAGES = 4096
_ROUND_BYTES = 2**23
_DECODED_AT_ONCE = 256  # messages. Many live objects would make Python's collector slow.
_MAX_WAITING = 8  # chunks of one topic that wait for a topic that is silent


def stamp_of(message: Message, decoder: Decoder) -> float:
    """The seconds that the sender gave a message, or 0."""
    return (decoder.header_stamp(message[3]) if decoder.header_stamp else message[2]) / 10**9


class Queues:
    """Reads messages when any topic needs more, and keeps the others' samples until they do.

    Args:
        stamped: The decoders of the topics that use their own stamps.
        selections: What to decode. The messages of any other topic only set the clock.
    """

    def __init__(
        self,
        messages: Iterator[Message],
        clock: MessageClock,
        stamped: Mapping[str, Decoder],
        decoders: Mapping[str, Decoder],
        selections: Mapping[str, Selection],
    ) -> None:
        self._messages = messages
        self._clock = clock
        self._stamped = stamped
        self._decoders = decoders
        self._selections = selections
        self._queues = {topic: deque[Samples]() for topic in selections}

    def chunks(self, topic: str) -> Iterator[Samples]:
        """The samples of one topic. While it is silent, chunks without columns let time pass."""
        queue = self._queues[topic]
        while queue or self._read_round():
            longest = max(self._queues.values(), key=len)
            if queue:
                yield queue.popleft()
            elif len(longest) > _MAX_WAITING:
                seconds = longest[-_MAX_WAITING].seconds[-1:]
                yield Samples(seconds, np.empty((1, 0)), np.empty(0, np.int64))

    def _read_round(self) -> bool:
        """Add at most one chunk to each queue. False if the recording has ended."""
        seconds: dict[str, list[float]] = {topic: [] for topic in self._queues}
        contents: dict[str, list[bytes]] = {topic: [] for topic in self._queues}
        has_read = False
        n_bytes = 0
        for message in itertools.islice(self._messages, _ROUND_MESSAGES):
            has_read = True
            topic, received, _, content = message
            stamp = stamp_of(message, self._stamped[topic]) if topic in self._stamped else 0.0
            second = self._clock.seconds(topic, received / 10**9, stamp)
            if topic in seconds:
                seconds[topic].append(second)
                contents[topic].append(content)
                n_bytes += len(content)
                if n_bytes > _ROUND_BYTES:
                    break
        for topic, queue in self._queues.items():
            if seconds[topic]:
                queue.append(self._decode(topic, seconds[topic], contents[topic]))
        return has_read

    def _decode(self, topic: str, seconds: list[float], contents: list[bytes]) -> Samples:
        paths, columns = self._selections[topic]
        values = np.empty((len(contents), len(paths)))
        for first in range(0, len(contents), _DECODED_AT_ONCE):
            rows = slice(first, first + _DECODED_AT_ONCE)
            values[rows] = field_values(
                list(map(self._decoders[topic].decode, contents[rows])), paths
            )
        return Samples(np.array(seconds), values, columns)
