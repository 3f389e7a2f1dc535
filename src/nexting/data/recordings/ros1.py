"""ROS 1 bags (https://wiki.ros.org/Bags/Format/2.0).

`rosbags` decodes the messages. The records around them are read here, because its reader holds an
index of every message in memory, and refuses a bag that was not closed.
"""

import bz2
import io
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from typing import IO, NamedTuple

from nexting.data.recordings.messages import MessageRecording
from nexting.data.recordings.recording import (
    Source,
    check_beginning,
    cut_before_samples,
    warn_of_cut,
)
from nexting.data.recordings.ros_types import ros_decoder
from nexting.data.recordings.topics import Message, Topic, add_topic
from nexting.errors import InputError
from nexting.extras import require

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE = b"\x02"
_CHUNK = b"\x05"
_CHUNK_INFO = b"\x06"
_CONNECTION = b"\x07"
_PAIR = struct.Struct("<II")  # seconds and nanoseconds; or a connection and its count

_Fields = dict[bytes, bytes]


class _Chunk(NamedTuple):
    start: int  # nanoseconds
    end: int  # nanoseconds
    place: int  # bytes
    counts: dict[int, int]  # messages, by connection


def open_ros1(source: Source) -> MessageRecording:
    """A `.bag` file."""
    require("rosbags", "ros", "reading a ROS bag")
    return MessageRecording("ROS 1 bag", [_Bag(source)], source.time)


class _Bag:
    def __init__(self, source: Source) -> None:
        self._file = source.stack.enter_context(source.path.open("rb"))
        check_beginning(self._file.read(len(_MAGIC)), "a ROS 1 bag", _MAGIC)
        self._names: dict[int, str] = {}
        self._connections: dict[int, _Fields] = {}
        self._chunks: list[_Chunk] = []
        header, _ = _read_record(self._file)
        if b"encryptor" in header:
            raise InputError("it is encrypted; decrypt it with 'rosbag decrypt'")
        first_chunk = self._file.tell()
        if not self._read_index(header):
            self._scan(first_chunk)
            if not self._chunks:
                raise cut_before_samples()
            warn_of_cut(source.path)
        self._chunks.sort(key=lambda chunk: chunk.start)
        self.end = max((chunk.end for chunk in self._chunks), default=0)
        self.topics: dict[str, Topic] = {}
        for number, fields in self._connections.items():
            type_name = fields[b"type"].decode()
            definition = fields[b"message_definition"].decode(errors="replace")
            count = sum(chunk.counts.get(number, 0) for chunk in self._chunks)
            topic = Topic(type_name, count, partial(ros_decoder, type_name, definition, True))
            add_topic(self.topics, self._names[number], topic)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        names = {number: name for number, name in self._names.items() if name in topics}
        for chunk in self._chunks:
            if names.keys().isdisjoint(chunk.counts):
                continue
            self._file.seek(chunk.place)
            for fields, content in _unpack(*_read_record(self._file)):
                if fields[b"op"] == _MESSAGE and (name := names.get(_integer(fields[b"conn"]))):
                    yield name, _nanoseconds(fields[b"time"]), 0, content

    def _read_index(self, header: _Fields) -> bool:
        """Read the list of connections and chunks at the end. False if it is not complete."""
        if not _integer(header[b"index_pos"]):
            return False
        self._file.seek(_integer(header[b"index_pos"]))
        for _, fields, content in _whole_records(self._file):
            if fields[b"op"] == _CONNECTION:
                self._add_connection(fields, content)
            elif fields[b"op"] == _CHUNK_INFO:
                start = _nanoseconds(fields[b"start_time"])
                end = _nanoseconds(fields[b"end_time"])
                counts = dict(_PAIR.iter_unpack(content))
                self._chunks.append(_Chunk(start, end, _integer(fields[b"chunk_pos"]), counts))
        return len(self._chunks) == _integer(header[b"chunk_count"])

    def _scan(self, first_chunk: int) -> None:
        """Make that list from the chunks themselves."""
        self._chunks = []
        self._file.seek(first_chunk)
        for place, header, packed in _whole_records(self._file):
            if header.get(b"op") != _CHUNK or not packed:  # The last chunk's size is not set.
                continue
            counts = Counter[int]()
            times = []
            for fields, content in _unpack(header, packed):
                if fields[b"op"] == _CONNECTION:
                    self._add_connection(fields, content)
                else:
                    counts[_integer(fields[b"conn"])] += 1
                    times.append(_nanoseconds(fields[b"time"]))
            if times:
                self._chunks.append(_Chunk(min(times), max(times), place, counts))

    def _add_connection(self, fields: _Fields, content: bytes) -> None:
        self._names[_integer(fields[b"conn"])] = fields[b"topic"].decode()
        self._connections[_integer(fields[b"conn"])] = _fields(content)


def _unpack(header: _Fields, packed: bytes) -> Iterator[tuple[_Fields, bytes]]:
    """The records in a chunk."""
    if header[b"compression"] == b"bz2":
        packed = bz2.decompress(packed)
    elif header[b"compression"] == b"lz4":
        packed = require("lz4.frame", "ros", "reading a ROS bag").decompress(packed)
    stream = io.BytesIO(packed)
    while stream.tell() < len(packed):
        yield _read_record(stream)


def _whole_records(stream: IO[bytes]) -> Iterator[tuple[int, _Fields, bytes]]:
    """The place, header and content of each record, up to the end or to one that is cut."""
    while True:
        place = stream.tell()
        try:
            fields, content = _read_record(stream)
        except EOFError:
            return
        yield place, fields, content


def _read_record(stream: IO[bytes]) -> tuple[_Fields, bytes]:
    return _fields(_read_sized(stream)), _read_sized(stream)


def _read_sized(stream: IO[bytes]) -> bytes:
    prefix = stream.read(4)
    size = int.from_bytes(prefix, "little")
    content = stream.read(size)
    if len(prefix) < 4 or len(content) < size:
        raise EOFError("a record ends early")
    return content


def _fields(header: bytes) -> _Fields:
    """Each field is its size, and then `name=value`."""
    fields = {}
    end = 0
    while end < len(header):
        start = end + 4
        end = start + int.from_bytes(header[end:start], "little")
        name, _, value = header[start:end].partition(b"=")
        fields[name] = value
    return fields


def _integer(value: bytes) -> int:
    return int.from_bytes(value, "little")


def _nanoseconds(value: bytes) -> int:
    seconds, nanoseconds = _PAIR.unpack(value)
    return int(seconds * 10**9 + nanoseconds)
