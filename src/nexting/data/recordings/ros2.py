"""ROS 2 bags: a folder of SQLite or MCAP files, or one such file."""

import re
import struct
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from nexting.data.recordings.mcap import McapFile
from nexting.data.recordings.messages import MessageRecording
from nexting.data.recordings.recording import Source, check_beginning
from nexting.data.recordings.ros_types import ros_decoder
from nexting.data.recordings.topics import Message, MessageFile, Topic, add_topic
from nexting.errors import InputError
from nexting.extras import require

METADATA = "metadata.yaml"

_COMPRESSED = re.compile(r"compression_mode:\W*(file|message)", re.IGNORECASE)
_SQLITE_HEADER = struct.Struct(">16xH10xI")  # the size of a page, and the number of pages


def is_bag_folder(path: Path) -> bool:
    """Whether a folder is a bag. One that was not closed has no metadata."""
    return path.is_dir() and ((path / METADATA).is_file() or bool(_storage_files(path)))


def open_ros2(source: Source) -> MessageRecording:
    """A folder, its `metadata.yaml`, or a `.db3` file."""
    path = source.path.parent if source.path.name == METADATA else source.path
    metadata = path / METADATA
    parts = [path]
    if path.is_dir() and not (metadata.is_file() and _COMPRESSED.search(metadata.read_text())):
        parts = _storage_files(path)
    if not parts:
        raise InputError(f"it has a {METADATA}, but no .db3 or .mcap file")
    if len({_without_number(part) for part in parts}) > 1:
        raise InputError("it holds several recordings; name the files, not the folder")
    files: list[MessageFile] = [
        (McapFile if part.suffix == ".mcap" else _Storage)(source._replace(path=part))
        for part in parts
    ]
    return MessageRecording("ROS 2 bag", files, source.time)


class _Storage:
    """An SQLite file, or a folder that ROS compressed."""

    def __init__(self, source: Source) -> None:
        rosbag2 = require("rosbags.rosbag2", "ros", "reading a ROS bag")
        if source.path.is_file():
            _check_whole(source.path)
        self._reader = source.stack.enter_context(rosbag2.Reader(source.path))
        self.end: int = self._reader.end_time
        self.topics: dict[str, Topic] = {}
        for connection in self._reader.connections:
            definition = connection.msgdef
            is_idl = definition.format.name == "IDL"
            decoder = partial(ros_decoder, connection.msgtype, definition.data, False, is_idl)
            topic = Topic(connection.msgtype, connection.msgcount, decoder)
            add_topic(self.topics, connection.topic, topic)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        connections = [own for own in self._reader.connections if own.topic in topics]
        for connection, received, content in self._reader.messages(connections):
            yield connection.topic, received, 0, content


def _check_whole(database: Path) -> None:
    """SQLite would read zeros in place of the missing end of a page."""
    with database.open("rb") as file:
        header = file.read(_SQLITE_HEADER.size)
    check_beginning(header, "an SQLite file", b"SQLite format 3")
    page_bytes, n_pages = _SQLITE_HEADER.unpack(header)
    if database.stat().st_size < page_bytes * n_pages:
        raise InputError(
            f"{database.name} is cut short; the '.recover' command of sqlite3 may restore a part"
        )


def _storage_files(folder: Path) -> list[Path]:
    """The parts of a bag, which are numbered `name_0`, `name_1`, …, `name_10`."""
    files = [*folder.glob("*.db3"), *folder.glob("*.mcap")]
    return sorted(files, key=lambda file: (len(file.name), file.name))


def _without_number(file: Path) -> str:
    return re.sub(r"_\d+$", "", file.stem)
