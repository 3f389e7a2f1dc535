"""Files of messages: ROS 1 bags, MCAP, and ROS 2 bags.

The records around the messages are read here. The formats' libraries hold an index of every message
in memory, expand a chunk of any size, or refuse a file that was not closed.
"""

import bz2
import io
import re
import shutil
import sqlite3
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, NamedTuple

from nexting.data.formats.text import check_expansion
from nexting.data.log_warnings import warn
from nexting.data.names import listed
from nexting.data.recordings.decoders import mcap_decoder, ros_decoder
from nexting.data.recordings.messages import (
    BagTopic,
    Message,
    MessageFile,
    MessageRecording,
    by_name,
    in_order_received,
)
from nexting.data.recordings.recording import (
    RecordingFile,
    check_beginning,
    limited_pieces,
    tell_of_loss,
)
from nexting.errors import InputError
from nexting.extras import require

_Numbered = tuple[int, int, int, bytes]  # A `Message` that has a number in place of its topic.


class _BagChunk(NamedTuple):
    start: int  # nanoseconds
    end: int  # nanoseconds
    place: int  # bytes
    size: int  # bytes, when unpacked
    numbers: Collection[int]  # of its connections or channels. Empty if they are not known.


class _ChunkedFile:
    """A file of chunks of messages. Only the chunks that hold a wanted topic are read."""

    def __init__(self, source: RecordingFile, kind: str, magic: bytes) -> None:
        self._file = source.stack.enter_context(source.path.open("rb"))
        self._file_bytes = source.path.stat().st_size
        check_beginning(self._file.read(len(magic)), kind, magic)
        self._path = source.path
        self._is_cut = False
        self._names: dict[int, str] = {}
        self._topics: dict[int, BagTopic] = {}
        self._chunks: list[_BagChunk] = []
        self._counts = Counter[int]()
        self._scanned_bytes = 0

    def opened(self) -> MessageFile:
        """What the index or the scan has found."""
        tell_of_loss(self._path, has_samples=bool(self._chunks), is_cut=self._is_cut)
        topics = by_name(
            (self._names[number], topic._replace(n_messages=self._counts[number]))
            for number, topic in self._topics.items()
        )
        start = min((chunk.start for chunk in self._chunks), default=0)
        end = max((chunk.end for chunk in self._chunks), default=0)
        return MessageFile(topics, start, end, self._messages)

    def _messages(self, topics: Collection[str]) -> Iterator[Message]:
        names = {number: name for number, name in self._names.items() if name in topics}
        chunks = [c for c in self._chunks if not c.numbers or names.keys() & c.numbers]
        check_expansion(sum(chunk.size for chunk in chunks), self._file_bytes)
        return in_order_received((chunk.start, self._sorted(chunk, names)) for chunk in chunks)

    def _sorted(self, chunk: _BagChunk, names: dict[int, str]) -> Iterator[Message]:
        messages = [
            (names[number], received, published, content)
            for number, received, published, content in self._messages_in(chunk)
            if number in names
        ]
        yield from sorted(messages, key=itemgetter(1))

    def _messages_in(self, chunk: _BagChunk) -> Iterable[_Numbered]:
        raise NotImplementedError

    def _scan_chunk(self, place: int, size: int) -> None:
        """Find what an index would tell of a chunk."""
        self._scanned_bytes += size
        check_expansion(self._scanned_bytes, self._file_bytes)
        messages = list(self._messages_in(_BagChunk(0, 0, place, size, ()))) if size else []
        if times := [message[1] for message in messages]:
            counts = Counter(message[0] for message in messages)
            self._counts += counts
            self._chunks.append(_BagChunk(min(times), max(times), place, size, set(counts)))


def _unpacking(compression: str, stream: IO[bytes]) -> Any:
    if compression == "bz2":
        return bz2.open(stream)
    if compression == "lz4":
        return require("lz4.frame", "ros", "reading lz4").open(stream)
    if compression == "zstd":
        decompressor = require("zstandard", "ros", "reading zstd").ZstdDecompressor()
        return decompressor.stream_reader(stream, read_across_frames=True)
    raise InputError(f"its compression {compression!r} is not bz2, lz4 or zstd")


def _unpacked(packed: bytes, compression: str, size: int) -> bytes:
    """A chunk is never expanded past the size that it states."""
    if compression in ("", "none"):
        return packed
    with _unpacking(compression, io.BytesIO(packed)) as stream:
        content: bytes = stream.read(size + 1)
    if len(content) != size:
        raise ValueError("a chunk does not have its stated size")
    return content


# ROS 1: https://wiki.ros.org/Bags/Format/2.0

_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE = b"\x02"
_CHUNK = b"\x05"
_CHUNK_INFO = b"\x06"
_CONNECTION = b"\x07"
_PAIR = struct.Struct("<II")  # seconds and nanoseconds; or a connection and its count

_Fields = dict[bytes, bytes]


def open_ros1(source: RecordingFile) -> MessageRecording:
    require("rosbags", "ros", "reading a ROS bag")
    return MessageRecording("ROS 1 bag", source, [_Ros1File(source).opened()])


class _Ros1File(_ChunkedFile):
    def __init__(self, source: RecordingFile) -> None:
        super().__init__(source, "a ROS 1 bag", _ROS1_MAGIC)
        header, _ = _read_record(self._file)
        if b"encryptor" in header:
            raise InputError("it is encrypted; decrypt it with 'rosbag decrypt'")
        first_chunk = self._file.tell()
        if not self._read_index(header):
            self._is_cut = True
            self._file.seek(first_chunk)
            for place, fields, packed in _whole_records(self._file):
                if fields.get(b"op") == _CHUNK and packed:  # The last chunk's size is not set.
                    self._scan_chunk(place, _integer(fields[b"size"]))

    def _messages_in(self, chunk: _BagChunk) -> Iterator[_Numbered]:
        self._file.seek(chunk.place)
        header, packed = _read_record(self._file)
        unpacked = _unpacked(packed, header[b"compression"].decode(), chunk.size)
        stream = io.BytesIO(unpacked)
        while stream.tell() < len(unpacked):
            fields, content = _read_record(stream)
            if fields[b"op"] == _MESSAGE:
                yield _integer(fields[b"conn"]), _nanoseconds(fields[b"time"]), 0, content
            elif fields[b"op"] == _CONNECTION:
                self._add_connection(fields, content)

    def _read_index(self, header: _Fields) -> bool:
        """Read the list of connections and chunks at the end. False if it is not complete."""
        if not _integer(header[b"index_pos"]):
            return False
        self._file.seek(_integer(header[b"index_pos"]))
        infos = []
        for _, fields, content in _whole_records(self._file):
            if fields[b"op"] == _CONNECTION:
                self._add_connection(fields, content)
            elif fields[b"op"] == _CHUNK_INFO:
                infos.append((fields, dict(_PAIR.iter_unpack(content))))
        if len(infos) != _integer(header[b"chunk_count"]):
            return False
        for fields, counts in infos:
            place = self._file.seek(_integer(fields[b"chunk_pos"]))
            size = _integer(_fields(_read_sized(self._file))[b"size"])
            start = _nanoseconds(fields[b"start_time"])
            end = _nanoseconds(fields[b"end_time"])
            self._chunks.append(_BagChunk(start, end, place, size, set(counts)))
            self._counts.update(counts)
        return True

    def _add_connection(self, fields: _Fields, content: bytes) -> None:
        number = _integer(fields[b"conn"])
        details = _fields(content)
        type_name = details[b"type"].decode()
        definition = details[b"message_definition"].decode(errors="replace")
        decoder = partial(ros_decoder, type_name, definition, True)
        self._names[number] = fields[b"topic"].decode()
        self._topics[number] = BagTopic(type_name, 0, decoder)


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


# MCAP: https://mcap.dev/spec

_MCAP_MAGIC = b"\x89MCAP0\r\n"
_SCHEMA_CODE = 3
_CHANNEL_CODE = 4
_MESSAGE_CODE = 5
_CHUNK_CODE = 6
_DATA_END_CODE = 15
_RECORD_START = struct.Struct("<BQ")  # code, size
_MESSAGE_START = struct.Struct("<H4xQQ")  # channel, time of logging, time of publishing
_CHUNK_START = struct.Struct("<16xQ")  # size when unpacked
_LOOSE_BYTES = 2**20  # of records outside chunks, that are read together as if they were one


def open_mcap(source: RecordingFile) -> MessageRecording:
    return MessageRecording("MCAP", source, [_McapFile(source).opened()])


class _McapFile(_ChunkedFile):
    def __init__(self, source: RecordingFile) -> None:
        reader = require("mcap.reader", "ros", "reading MCAP")
        super().__init__(source, "MCAP", _MCAP_MAGIC)
        self._schemas: dict[int, Any] = {}
        self._channels: dict[int, Any] = {}
        self._file.seek(-len(_MCAP_MAGIC), io.SEEK_END)
        self._is_cut = self._file.read() != _MCAP_MAGIC or self._file_bytes == len(_MCAP_MAGIC)
        self._file.seek(0)
        if self._is_cut or not self._read_index(reader.SeekingReader(self._file).get_summary()):
            self._scan()
        for number, channel in self._channels.items():
            schema = self._schemas.get(channel.schema_id)
            decoder = partial(mcap_decoder, channel.message_encoding, schema)
            self._names[number] = channel.topic
            self._topics[number] = BagTopic(schema.name if schema else "", 0, decoder)

    def _messages_in(self, chunk: _BagChunk) -> Iterator[_Numbered]:
        records = self._records_in(chunk)
        end = 0
        while end < len(records):
            code, size = _RECORD_START.unpack_from(records, end)
            start = end + _RECORD_START.size
            end = start + size
            if code == _MESSAGE_CODE:
                channel, logged, published = _MESSAGE_START.unpack_from(records, start)
                yield channel, logged, published, records[start + _MESSAGE_START.size : end]
            elif code in (_SCHEMA_CODE, _CHANNEL_CODE):
                kind = "Schema" if code == _SCHEMA_CODE else "Channel"
                record = _mcap_record(kind, io.BytesIO(records[start:end]))
                (self._schemas if code == _SCHEMA_CODE else self._channels)[record.id] = record

    def _records_in(self, chunk: _BagChunk) -> bytes:
        self._file.seek(chunk.place)
        start = self._file.read(_RECORD_START.size)
        if start[0] != _CHUNK_CODE:
            return start + self._file.read(chunk.size - len(start))
        record = _mcap_record("Chunk", self._file)
        records = _unpacked(record.data, record.compression, chunk.size)
        if record.uncompressed_crc not in (0, zlib.crc32(records)):
            raise ValueError("the crc of a chunk does not match")
        return records

    def _read_index(self, summary: Any) -> bool:
        """False if the file has no summary, or one that lacks a part."""
        counts = summary and summary.statistics and summary.statistics.channel_message_counts
        if not (counts and summary.channels and summary.schemas and summary.chunk_indexes):
            return False
        self._schemas = summary.schemas
        self._channels = summary.channels
        self._counts.update(counts)
        for index in summary.chunk_indexes:
            times = index.message_start_time, index.message_end_time
            extent = index.chunk_start_offset, index.uncompressed_size
            self._chunks.append(_BagChunk(*times, *extent, set(index.message_index_offsets)))
        return True

    def _scan(self) -> None:
        """Go from record to record, up to the end of the data or to a cut."""
        place = loose = len(_MCAP_MAGIC)  # `loose` is the first record that has not been scanned.
        while place + _RECORD_START.size <= self._file_bytes:
            self._file.seek(place)
            code, size = _RECORD_START.unpack(self._file.read(_RECORD_START.size))
            end = place + _RECORD_START.size + size
            if end > self._file_bytes or code in (0, _DATA_END_CODE):
                break
            if code == _CHUNK_CODE:
                [unpacked_size] = _CHUNK_START.unpack(self._file.read(_CHUNK_START.size))
                self._scan_chunk(loose, place - loose)
                self._scan_chunk(place, unpacked_size)
                loose = end
            elif end - loose > _LOOSE_BYTES:
                self._scan_chunk(loose, end - loose)
                loose = end
            place = end
        self._scan_chunk(loose, place - loose)


def _mcap_record(kind: str, stream: IO[bytes]) -> Any:
    reader = require("mcap.data_stream", "ros", "reading MCAP").ReadDataStream(stream)
    return getattr(require("mcap.records", "ros", "reading MCAP"), kind).read(reader)


# ROS 2: a folder of SQLite or MCAP files, or one such file. https://github.com/ros2/rosbag2

METADATA = "metadata.yaml"

_LISTED_PART = re.compile(r"[^\s/'\"]+\.(?:db3|mcap)(?:\.zstd)?(?=['\"]?$)", re.MULTILINE)
# A part's name, in which the bag's name is a group.
_PART = re.compile(r"^\d+_(.*)_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d$|^(.*)_\d+$")
_COMPRESSES_MESSAGES = re.compile(r"compression_mode:\W*message", re.IGNORECASE)
_SQLITE_HEADER = struct.Struct(">16xH10xI")  # the size of a page, and the number of pages


def is_bag_folder(path: Path) -> bool:
    """Whether a folder is a bag. One that was not closed has no metadata."""
    return path.is_dir() and ((path / METADATA).is_file() or bool(_parts(path)))


def open_ros2(source: RecordingFile) -> MessageRecording:
    """A folder, its `metadata.yaml`, or a `.db3` file."""
    require("rosbags", "ros", "reading a ROS bag")
    path = source.path.parent if source.path.name == METADATA else source.path
    metadata_file = (path if path.is_dir() else path.parent) / METADATA
    metadata = metadata_file.read_text("utf-8", "replace") if metadata_file.is_file() else ""
    parts = _parts_of_one_recording(path, metadata) if path.is_dir() else [path]
    files: list[MessageFile] = []
    for part in parts:
        plain = source._replace(path=part)
        if part.suffix == ".zstd":
            plain = plain.unpacked(partial(_unpacking, "zstd"))
        file = _McapFile(plain).opened() if plain.path.suffix == ".mcap" else _open_sqlite(plain)
        if _COMPRESSES_MESSAGES.search(metadata) and part.name in metadata:
            file = file._replace(messages=partial(_unpacked_messages, file))
        files.append(file)
    return MessageRecording("ROS 2 bag", source, files)


def _parts(folder: Path) -> list[Path]:
    """`ros2 bag play` leaves an unpacked copy beside a compressed part. Only one of them counts."""
    plain = [*folder.glob("*.db3"), *folder.glob("*.mcap")]
    packed = [*folder.glob("*.db3.zstd"), *folder.glob("*.mcap.zstd")]
    parts = plain + [file for file in packed if file.with_suffix("") not in plain]
    return sorted(parts, key=lambda file: (len(file.name), file.name))


def _parts_of_one_recording(folder: Path, metadata: str) -> list[Path]:
    """Parts are named `run_0`, `run_1`, or with a number in front and a date behind."""
    parts = _parts(folder)
    if not parts:
        raise InputError(f"it has a {METADATA}, but no .db3 or .mcap file")
    names = [part.name.removesuffix(".zstd") for part in parts]
    stems = {_PART.sub(r"\1\2", Path(name).stem) for name in names}
    if not all(name in metadata for name in names) and len(stems) > 1:
        raise InputError("it holds several recordings; name the files, not the folder")
    promised = dict.fromkeys(name.removesuffix(".zstd") for name in _LISTED_PART.findall(metadata))
    if absent := [name for name in promised if not any(n.endswith(name) for n in names)]:
        warn(f"{METADATA} names {listed(absent)}, which the folder lacks; the rest is used")
    return parts


def _unpacked_messages(file: MessageFile, topics: Collection[str]) -> Iterator[Message]:
    """Those of a file in which each message is compressed by itself."""
    for topic, received, published, packed in file.messages(topics):
        stream = _unpacking("zstd", io.BytesIO(packed))
        yield topic, received, published, b"".join(limited_pieces(stream, len(packed)))


def _open_sqlite(source: RecordingFile) -> MessageFile:
    query = source.stack.enter_context(closing(_connect(source))).execute
    definitions = {}
    if query("PRAGMA table_info(message_definitions)").fetchall():
        columns = "topic_type, encoded_message_definition, encoding"
        rows = query(f"SELECT {columns} FROM message_definitions")
        definitions = {name: (text, encoding == "ros2idl") for name, text, encoding in rows}
    counts = dict(query("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
    names = dict(query("SELECT id, name FROM topics"))
    topics = []
    for number, type_name in query("SELECT id, type FROM topics"):
        definition, is_idl = definitions.get(type_name, ("", False))
        decoder = partial(ros_decoder, type_name, definition, False, is_idl)
        topics.append((names[number], BagTopic(type_name, counts.get(number, 0), decoder)))

    def messages(wanted: Collection[str]) -> Iterator[Message]:
        numbers = [number for number, name in names.items() if name in wanted]
        rows = query(
            "SELECT topic_id, timestamp, data FROM messages "
            f"WHERE topic_id IN ({','.join('?' * len(numbers))}) ORDER BY timestamp, id",
            numbers,
        )
        for number, received, content in rows:
            yield names[number], received, 0, content

    [start] = query("SELECT min(timestamp) FROM messages").fetchone()
    [end] = query("SELECT max(timestamp) FROM messages").fetchone()
    return MessageFile(by_name(topics), start or 0, end or 0, messages)


def _connect(source: RecordingFile) -> sqlite3.Connection:
    """Open a database so that SQLite writes nothing in its folder.

    A recorder that was killed leaves its last messages in a write-ahead log. SQLite can read that
    only by writing beside it, so both files are copied.
    """
    path = source.path
    with path.open("rb") as file:
        header = file.read(_SQLITE_HEADER.size)
    check_beginning(header, "an SQLite file", b"SQLite format 3")
    write_ahead_log = path.with_name(f"{path.name}-wal")
    if write_ahead_log.is_file() and write_ahead_log.stat().st_size:
        folder = source.scratch_folder()
        shutil.copyfile(write_ahead_log, folder / write_ahead_log.name)
        return sqlite3.connect(shutil.copyfile(path, folder / path.name))
    page_bytes, n_pages = _SQLITE_HEADER.unpack(header)
    if path.stat().st_size < page_bytes * n_pages:  # SQLite would read zeros in place of the end.
        raise InputError(
            f"{path.name} is cut short; the '.recover' command of sqlite3 may restore a part"
        )
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
