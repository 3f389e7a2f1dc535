"""What a file of messages offers, whether it is a ROS bag or MCAP."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple, Protocol

Message = tuple[str, int, int, bytes]
"""Its topic; the nanoseconds when it was received, and published (or 0); its encoded content."""


class Decoder(NamedTuple):
    """How to read the messages of one topic.

    Attributes:
        decode: From the content to an object or a dictionary.
        header_stamp: From the content to the nanoseconds in its header, or to 0 if it has none.
            None if the format has no headers, so that the time of publishing is its stamp.
    """

    decode: Callable[[bytes], Any]
    header_stamp: Callable[[bytes], int] | None = None


class Topic(NamedTuple):
    """The messages that have one name. Making their decoder may fail, and costs time."""

    type_name: str
    n_messages: int
    make_decoder: Callable[[], Decoder]


class MessageFile(Protocol):
    """One file of messages.

    Attributes:
        topics: By the names that they have in the file.
        end: The nanoseconds when its last message was received.
    """

    topics: dict[str, Topic]
    end: int

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """The messages of some topics, about in the order in which they were received."""


def add_topic(topics: dict[str, Topic], name: str, topic: Topic) -> None:
    """List a topic. One that is listed already, as from another publisher, gains the messages."""
    earlier = topics.get(name, topic._replace(n_messages=0))
    if topic.n_messages:
        topics[name] = earlier._replace(n_messages=earlier.n_messages + topic.n_messages)
