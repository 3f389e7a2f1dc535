"""Recordings written by their formats' own libraries, or by hand where a library only reads."""

import functools
import json
import struct

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from mcap.writer import Writer as McapWriter
from mcap_protobuf.writer import Writer as ProtobufWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

BAGS = ("ros1", "ros1-lz4", "sqlite", "mcap")
EPOCH = 1_700_000_000


def nanoseconds(seconds):
    whole = int(seconds)
    return whole * 10**9 + round((seconds - whole) * 1e6) * 1000


@functools.cache
def typestore(release):
    return get_typestore(Stores[release])


class Bag:
    """A ROS bag that is being written. Leaving the `with` block writes messages as received."""

    def __init__(self, folder, kind, release="LATEST", keeps_order=False):
        self.keeps_order = keeps_order
        self.chunk_bytes = 2000 if keeps_order else 20_000
        self.kind = kind
        self.is_ros1 = kind.startswith("ros1")
        self.path = folder / ("run.bag" if self.is_ros1 else "run")
        self.store = typestore("ROS1_NOETIC" if self.is_ros1 else release)
        self.messages = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._writer() as writer:
            connections = {}
            if not self.keeps_order:
                self.messages.sort(key=lambda message: message[0])
            for received, topic, type_name, content in self.messages:
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, type_name, typestore=self.store
                    )
                writer.write(connections[topic], nanoseconds(received), content)

    def _writer(self):
        if self.is_ros1:
            writer = rosbag1.Writer(self.path)
            writer.chunk_threshold = self.chunk_bytes
            if self.kind == "ros1-lz4":
                writer.set_compression(writer.CompressionFormat.LZ4)
            return writer
        plugin = (
            rosbag2.StoragePlugin.MCAP if self.kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        )
        writer = rosbag2.Writer(self.path, version=9, storage_plugin=plugin)
        if self.kind.startswith("zstd"):
            mode = rosbag2.CompressionMode["FILE" if self.kind == "zstd-file" else "MESSAGE"]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
        return writer

    def new(self, type_name, *fields):
        return self.store.types[type_name.replace("/", "/msg/")](*fields)

    def header(self, seconds):
        stamp = self.new("builtin_interfaces/Time", *divmod(nanoseconds(seconds), 10**9))
        return self.new("std_msgs/Header", *[0] * self.is_ros1, stamp, "base")

    def add(self, topic, received, message, content=None):
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        content = content or bytes(serialize(message, message.__msgtype__))
        self.messages.append((received, topic, message.__msgtype__, content))

    def imu(self, topic, received, stamp, z):
        vector = self.new("geometry_msgs/Vector3", 0.0, 1.0, z)
        turn = self.new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
        spread = np.arange(9.0)
        fields = (self.header(stamp), turn, spread, vector, spread, vector, spread)
        self.add(topic, received, self.new("sensor_msgs/Imu", *fields))

    def temperature(self, topic, received, stamp, value):
        fields = (self.header(stamp), float(value), 0.0)
        self.add(topic, received, self.new("sensor_msgs/Temperature", *fields))

    def number(self, topic, received, value):
        self.add(topic, received, self.new("std_msgs/Float64", value))


def write_json_mcap(path, messages, **options):
    """`messages` are (topic, seconds, content)."""
    with path.open("wb") as file:
        writer = McapWriter(file, **options)
        writer.start()
        schema = writer.register_schema("reading", "jsonschema", b"{}")
        channels = {}
        for topic, seconds, content in messages:
            if topic not in channels:
                channels[topic] = writer.register_channel(topic, "json", schema)
            time = nanoseconds(seconds)
            writer.add_message(channels[topic], time, json.dumps(content).encode(), time)
        writer.finish()
    return path


@functools.cache
def motor_type():
    """`message Motor { double speed; int32 gear; repeated float phases; Load load; }`"""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="motor.proto", syntax="proto3")
    file.message_type.add(name="Load").field.add(name="torque", number=1, type=field.TYPE_DOUBLE)
    motor = file.message_type.add(name="Motor")
    motor.field.add(name="speed", number=1, type=field.TYPE_DOUBLE)
    motor.field.add(name="gear", number=2, type=field.TYPE_INT32)
    motor.field.add(name="phases", number=3, type=field.TYPE_FLOAT, label=field.LABEL_REPEATED)
    motor.field.add(name="load", number=4, type=field.TYPE_MESSAGE, type_name=".Load")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Motor"))


def write_protobuf_mcap(path, messages, topics=("/motor",)):
    """`messages` are (seconds, the fields of a Motor)."""
    with path.open("wb") as file, ProtobufWriter(file) as writer:
        for seconds, fields in messages:
            time = nanoseconds(seconds)
            for topic in topics:
                writer.write_message(topic, motor_type()(**fields), time, time)
    return path


def write_ulog(path, topics, start=0):
    """`topics` maps (name, instance) to its microseconds and its values `[sample, 3]`."""

    def message(kind, content):
        return struct.pack("<HB", len(content), ord(kind)) + content

    parts = [b"ULog\x01\x12\x35\x01" + struct.pack("<Q", start)]
    for name in dict.fromkeys(name for name, _ in topics):
        parts.append(message("F", f"{name}:uint64_t timestamp;float speed;float[2] q;".encode()))
    samples = []
    for number, ((name, instance), (stamps, values)) in enumerate(topics.items()):
        parts.append(message("A", struct.pack("<BH", instance, number) + name.encode()))
        for stamp, row in zip(stamps, values, strict=True):
            samples.append(message("D", struct.pack("<HQ3f", number, stamp, *row)))
    path.write_bytes(b"".join(parts + samples))
    return path


def write_xdf(path, streams):
    """Each stream is (name, nominal rate, labels, stamps, rows, clock offsets as (time, value))."""

    def chunk(tag, content):
        return b"\x04" + struct.pack("<IH", len(content) + 2, tag) + content

    parts = [b"XDF:", chunk(1, b"<info><version>1.0</version></info>")]
    footers = []
    for number, (name, rate, labels, stamps, rows, offsets) in enumerate(streams, 1):
        prefix = struct.pack("<I", number)
        is_text = len(rows) > 0 and isinstance(rows[0], str)
        described = "".join(f"<channel><label>{x}</label><unit>uV</unit></channel>" for x in labels)
        header = (
            f"<info><name>{name}</name><channel_count>{len(labels)}</channel_count>"
            f"<nominal_srate>{rate}</nominal_srate>"
            f"<channel_format>{'string' if is_text else 'double64'}</channel_format>"
            f"<desc><channels>{described}</channels></desc></info>"
        )
        parts.append(chunk(2, prefix + header.encode()))
        for stamp, row in zip(stamps, rows, strict=True):
            values = b"\x01" + bytes([len(row)]) + row.encode() if is_text else row.tobytes()
            parts.append(chunk(3, prefix + b"\x01\x01\x08" + struct.pack("<d", stamp) + values))
        parts += [chunk(4, prefix + struct.pack("<2d", *offset)) for offset in offsets]
        footer = f"<info><sample_count>{len(stamps)}</sample_count></info>"
        footers.append(chunk(6, prefix + footer.encode()))
    path.write_bytes(b"".join(parts + footers))
    return path


def cut(path, share):
    """Keep only the beginning of a file."""
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])
    return path
