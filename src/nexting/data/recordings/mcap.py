"""MCAP files (https://mcap.dev/spec) with JSON, protobuf or ROS messages."""

import json
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from nexting.data.recordings.messages import MessageRecording
from nexting.data.recordings.recording import (
    Source,
    check_beginning,
    cut_before_samples,
    warn_of_cut,
)
from nexting.data.recordings.ros_types import ros_decoder
from nexting.data.recordings.topics import Decoder, Message, Topic, add_topic
from nexting.errors import InputError
from nexting.extras import require

_MAGIC = b"\x89MCAP0\r\n"
_MESSAGE = 5  # the code of that kind of record
_RECORD_START = struct.Struct("<BQ")  # code, size
_MESSAGE_START = struct.Struct("<H4xQQ")  # channel, time of logging, time of publishing


def open_mcap(source: Source) -> MessageRecording:
    """An `.mcap` file."""
    return MessageRecording("MCAP", [McapFile(source)], source.time)


class McapFile:
    """With an index, only the chunks that hold a wanted topic are read. Without one, all are."""

    def __init__(self, source: Source) -> None:
        reader = _library("reader")
        self._file = source.stack.enter_context(source.path.open("rb"))
        check_beginning(self._file.read(len(_MAGIC)), "MCAP", _MAGIC)
        self._file.seek(-len(_MAGIC), 2)
        self._is_cut = self._file.read() != _MAGIC
        self._file.seek(0)
        summary = None if self._is_cut else reader.SeekingReader(self._file).get_summary()
        self._chunks: list[Any] = []
        self.topics: dict[str, Topic] = {}
        self.end = 0
        if summary and summary.channels and summary.statistics:
            self._chunks = sorted(summary.chunk_indexes, key=lambda own: own.message_start_time)
            self.end = summary.statistics.message_end_time
        counts = summary.statistics.channel_message_counts if summary and self._chunks else {}
        if summary and counts and summary.schemas:
            self._channels = summary.channels
            self._list_topics(summary.schemas, counts)
        else:
            self._scan()
        if self._is_cut and not self.topics:
            raise cut_before_samples()
        if self._is_cut:
            warn_of_cut(source.path)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """The messages of some topics."""
        names = {number: own.topic for number, own in self._channels.items() if own.topic in topics}
        if not self._chunks:
            for channel, record in self._in_file_order({}, {}):
                if channel in names:
                    yield names[channel], record.log_time, record.publish_time, record.data
        for chunk in self._chunks:
            channels = chunk.message_index_offsets
            if not channels or not names.keys().isdisjoint(channels):
                yield from _messages_in(self._unpack(chunk), names)

    def _unpack(self, index: Any) -> bytes:
        self._file.seek(index.chunk_start_offset + _RECORD_START.size)
        chunk = _library("records").Chunk.read(_library("data_stream").ReadDataStream(self._file))
        stream, size = _library("stream_reader").get_chunk_data_stream(chunk, validate_crc=True)
        return bytes(stream.read(size))

    def _scan(self) -> None:
        """Find what the index would tell."""
        self._channels = {}
        schemas: dict[int, Any] = {}
        counts = Counter[int]()
        for channel, record in self._in_file_order(self._channels, schemas):
            counts[channel] += 1
            self.end = max(self.end, record.log_time)
        self._list_topics(schemas, counts)

    def _in_file_order(
        self, channels: dict[int, Any], schemas: dict[int, Any]
    ) -> Iterator[tuple[int, Any]]:
        """Each message with its channel, up to a cut. The two tables are filled on the way."""
        records = _library("records")
        self._file.seek(0)
        reader = _library("stream_reader").StreamReader(self._file, validate_crcs=True)
        try:
            for record in reader.records:
                if isinstance(record, records.Message):
                    yield record.channel_id, record
                elif isinstance(record, records.Channel):
                    channels[record.id] = record
                elif isinstance(record, records.Schema):
                    schemas[record.id] = record
        except Exception:  # The library fails in many ways on a record that is cut.
            if not self._is_cut:
                raise

    def _list_topics(self, schemas: dict[int, Any], counts: dict[int, int]) -> None:
        for number, channel in self._channels.items():
            schema = schemas.get(channel.schema_id)
            decoder = partial(_decoder, channel.message_encoding, schema)
            topic = Topic(schema.name if schema else "", counts.get(number, 0), decoder)
            add_topic(self.topics, channel.topic, topic)


def _messages_in(chunk: bytes, names: dict[int, str]) -> Iterator[Message]:
    """The library would make an object of each message, also of the topics that are not used."""
    end = 0
    while end < len(chunk):
        code, size = _RECORD_START.unpack_from(chunk, end)
        start = end + _RECORD_START.size
        end = start + size
        if code == _MESSAGE:
            channel, logged, published = _MESSAGE_START.unpack_from(chunk, start)
            if channel in names:
                yield names[channel], logged, published, chunk[start + _MESSAGE_START.size : end]


def _decoder(encoding: str, schema: Any) -> Decoder:
    if encoding == "json":
        return Decoder(json.loads)
    if schema and encoding in ("ros1", "cdr"):
        is_idl = schema.encoding == "ros2idl"
        return ros_decoder(schema.name, schema.data.decode(), encoding == "ros1", is_idl)
    if schema and encoding == "protobuf":
        factory = require("mcap_protobuf.decoder", "ros", "reading protobuf").DecoderFactory()
        return Decoder(factory.decoder_for(encoding, schema))
    raise InputError(f"the encoding {encoding!r} is not JSON, or protobuf or ROS with a schema")


def _library(module: str) -> ModuleType:
    return require(f"mcap.{module}", "ros", "reading MCAP")
