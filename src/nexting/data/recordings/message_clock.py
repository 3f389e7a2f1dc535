"""One clock for the topics of a bag, from their own stamps and the times of receiving."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.data.merging import RESET_SECONDS
from nexting.data.recordings.recording import STALE_SECONDS

MAX_LATENCY = 2.0
"""Seconds. Two times of one message that are further apart are on different clocks."""


class Times(NamedTuple):
    """The seconds of a topic's first messages. `stamped` is 0 where a message has no stamp."""

    received: Floats
    stamped: Floats

    @property
    def has_clock(self) -> bool:
        """Whether most stamps are set, and they move forward."""
        stamps = self.stamped[self.stamped != 0]
        moves = (np.diff(stamps) > 0).sum()
        return bool(2 * len(stamps) > len(self.stamped) and moves >= max(len(stamps) / 10, 1))


class ClockChoice:
    """Which time each topic uses.

    The reference is the first topic whose stamps move, and its clock is the recording's. A topic
    uses its own stamps if they are on that clock. Any other uses the time when it was received.
    If the recorder's clock is another one, as beside a simulator, that time is moved by the
    difference between the two in the reference's latest message.

    Args:
        times: By topic, the best reference first.
        uses_stamps: False puts all topics on the recorder's clock.

    Attributes:
        stamped: The topics that use their own stamps.
        reference: None if no difference has to be followed.
        start: The seconds when the recording begins.
    """

    def __init__(self, times: Mapping[str, Times], uses_stamps: bool) -> None:
        candidates = [name for name in times if uses_stamps and times[name].has_clock]
        self.reference: str | None = None
        self._received = np.zeros(1)
        self._offsets = np.zeros(1)
        if candidates:
            received, stamps = times[candidates[0]]
            self._received = received[stamps != 0]
            self._offsets = (stamps - received)[stamps != 0]
            if self._offsets[0] < self._offsets[1] - STALE_SECONDS:
                self._offsets[0] = self._offsets[1]
        self.stamped = {name for name in candidates if self._is_on_the_clock(times[name])}
        if np.abs(self._offsets).max() > MAX_LATENCY:
            self.reference = candidates[0]
        else:
            self._offsets[:] = 0.0
        self.first_offset = float(self._offsets[0])
        self.start = min((own.received[0] for own in times.values()), default=0.0)
        self.start += self.first_offset

    def from_received(self, seconds: Floats) -> Floats:
        """Times of receiving on the recording's clock, as well as the first messages tell."""
        return seconds + np.interp(seconds, self._received, self._offsets)

    def seconds(self, name: str, times: Times) -> Floats:
        """The same for a topic's first messages, by the time that it uses."""
        is_stamped = (times.stamped != 0) & (name in self.stamped)
        seconds = np.where(is_stamped, times.stamped, self.from_received(times.received))
        if seconds[0] < self.start - STALE_SECONDS:
            seconds[0] = self.start
        return seconds

    def _is_on_the_clock(self, times: Times) -> bool:
        lags = np.abs(times.stamped - self.from_received(times.received))
        return bool(np.median(lags) <= MAX_LATENCY)


class MessageClock:
    """Gives each message its seconds, during one pass over a recording.

    A topic's time never runs back, unless the leading topic shows that the clock was reset.

    Args:
        topics: Those that are read. The first one that uses its own stamps leads.
    """

    def __init__(self, choice: ClockChoice, topics: Sequence[str]) -> None:
        self._choice = choice
        self._offset = choice.first_offset
        self._leader = next((name for name in topics if name in choice.stamped), topics[0])
        self._latest = dict.fromkeys(topics, -math.inf)
        self._resets = Counter[str]()

    def seconds(self, topic: str, received: float, stamped: float) -> float:
        """The time of the next message. `stamped` is 0 if it has no stamp that is used."""
        seconds = stamped or received + self._offset
        latest = self._latest[topic]
        if latest == -math.inf and seconds < self._choice.start - STALE_SECONDS:
            seconds = self._choice.start
        elif stamped and topic == self._choice.reference:
            self._offset = stamped - received
        if seconds < latest:
            may_reset = topic == self._leader or self._resets[topic] < self._resets[self._leader]
            if not may_reset or latest - seconds <= RESET_SECONDS:
                return latest
            self._resets[topic] += 1
        self._latest[topic] = seconds
        return seconds
