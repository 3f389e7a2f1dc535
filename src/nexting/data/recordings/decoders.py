"""From the bytes of a message to its numbers: ROS 1, ROS 2, JSON and protobuf."""

import dataclasses
import functools
import json
import math
import re
import struct
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from operator import attrgetter, itemgetter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.data.names import MAX_ITEMS, FieldPath, Members, json_members, leaves
from nexting.errors import InputError
from nexting.extras import require

_JSON_NUMBER = re.compile(rb"(?<=[:,[]) *-?[0-9][0-9.eE+-]*")


class MessageDecoder(NamedTuple):
    """How to read the messages of one topic.

    Attributes:
        decode: From the content to an object or a dictionary.
        header_stamp: From the content to the nanoseconds in its header, or to 0 if it has none.
            None if the format has no headers, so that the time of publishing is its stamp.
        layout: From the content to something that is equal for messages with the same fields.
            None if all have the same fields.
        names_items: Whether each message names the joints or frames that it is about.
    """

    decode: Callable[[bytes], Any]
    header_stamp: Callable[[bytes], int] | None = None
    layout: Callable[[bytes], Hashable] | None = None
    names_items: bool = False


def mcap_decoder(encoding: str, schema: Any) -> MessageDecoder:
    """The decoder of a channel of an MCAP file."""
    if encoding == "json":
        return MessageDecoder(json.loads, layout=functools.partial(_JSON_NUMBER.sub, b""))
    if schema and encoding in ("ros1", "cdr"):
        is_idl = schema.encoding == "ros2idl"
        return ros_decoder(schema.name, schema.data.decode(), encoding == "ros1", is_idl)
    if schema and encoding == "protobuf":
        factory = require("mcap_protobuf.decoder", "ros", "reading protobuf").DecoderFactory()
        return MessageDecoder(factory.decoder_for(encoding, schema), layout=len)
    raise InputError(f"the encoding {encoding!r} is not JSON, or protobuf or ROS with a schema")


# ROS

# Where a bag has no definitions, these releases are tried in turn. Some types changed between them.
_RELEASES = ("LATEST", "ROS2_HUMBLE", "ROS2_FOXY", "ROS2_DASHING")
_IDL_SEPARATOR = "=" * 80 + "\n"
_ROS1_STAMP = struct.Struct("<4xII")  # after the sequence number
_BIG_ENDIAN_STAMP = struct.Struct(">4xiI")  # after CDR's prefix
_LITTLE_ENDIAN_STAMP = struct.Struct("<4xiI")


def ros_decoder(
    type_name: str, definition: str, is_ros1: bool, is_idl: bool = False
) -> MessageDecoder:
    """The decoder of a type. Without a definition, it must be a standard type of ROS 2."""
    if "/msg/" not in type_name:
        type_name = type_name.replace("/", "/msg/", 1)
    if is_defined := bool(definition or is_ros1):
        store = _defined_store(type_name, definition, is_ros1, is_idl)
    else:
        store = _standard_store(_RELEASES[0])
    if type_name not in store.fielddefs:
        raise InputError(f"the bag does not define the type {type_name}")
    rename = _NAMED_ITEMS.get(type_name)

    def decode(content: bytes) -> Any:
        nonlocal store, is_defined
        if not is_defined:  # The first message decides.
            store = _fitting_store(content, type_name)
            is_defined = True
        message = (store.deserialize_ros1 if is_ros1 else store.deserialize_cdr)(content, type_name)
        return rename(message) if rename else message

    def item_names(content: bytes) -> Hashable:
        return tuple(tuple(field) for field in decode(content).values() if isinstance(field, dict))

    kinds = [kind for _, kind in store.fielddefs[type_name][1]]
    has_header = bool(kinds) and kinds[0][1] == "std_msgs/msg/Header"
    has_sequence = any(kind[0].name == "SEQUENCE" for kind in kinds)
    return MessageDecoder(
        decode=decode,
        header_stamp=functools.partial(_header_stamp, is_ros1) if has_header else lambda _: 0,
        layout=item_names if rename else len if has_sequence else None,
        names_items=rename is not None,
    )


def _header_stamp(is_ros1: bool, content: bytes) -> int:
    """The header comes first, so its stamp can be read without decoding the message."""
    if len(content) < _ROS1_STAMP.size:
        return 0
    layout = _ROS1_STAMP if is_ros1 else _LITTLE_ENDIAN_STAMP if content[1] else _BIG_ENDIAN_STAMP
    seconds, nanoseconds = layout.unpack_from(content)
    return int(seconds * 10**9 + nanoseconds)


def _joints_by_name(message: Any) -> dict[str, Any]:
    """The order of the joints, and which are present, may change from message to message."""
    names = message.name or [str(number + 1) for number in range(len(message.position))]
    fields = {"header": message.header}
    for quantity in ("position", "velocity", "effort"):
        fields[quantity] = dict(zip(names, getattr(message, quantity).tolist(), strict=False))
    return fields


def _transforms_by_frame(message: Any) -> dict[str, Any]:
    return {"transforms": {item.child_frame_id.strip("/"): item for item in message.transforms}}


_NAMED_ITEMS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "sensor_msgs/msg/JointState": _joints_by_name,
    "tf/msg/tfMessage": _transforms_by_frame,
    "tf2_msgs/msg/TFMessage": _transforms_by_frame,
}


def _fitting_store(content: bytes, type_name: str) -> Any:
    """That of the newest release whose definition fits a message."""
    for store in map(_standard_store, _RELEASES):
        with suppress(Exception):  # A wrong definition fails in many ways.
            store.deserialize_cdr(content, type_name)
            return store
    raise InputError(f"no release of ROS 2 has a {type_name} that fits")


def _type_system() -> ModuleType:
    return require("rosbags.typesys", "ros", "reading ROS messages")


@functools.cache
def _standard_store(release: str) -> Any:
    system = _type_system()
    return _store_of(system.get_typestore(system.Stores[release]).fielddefs, is_ros1=False)


@functools.lru_cache(maxsize=256)
def _defined_store(type_name: str, definition: str, is_ros1: bool, is_idl: bool) -> Any:
    """Each type has its own store, since two topics may define a type differently."""
    system = _type_system()
    types = {}
    if not is_idl:
        types = system.get_types_from_msg(definition, type_name)
    else:
        for part in filter(None, definition.split(_IDL_SEPARATOR)):
            text = part.partition("\n")[2] if part.startswith("IDL: ") else part
            types |= system.get_types_from_idl(text)
    return _store_of(types, is_ros1)


def _store_of(types: dict[str, Any], is_ros1: bool) -> Any:
    """The library reads `byte` with a sign, as ROS 1 does. In ROS 2 it has none."""
    if not is_ros1:
        types = {
            name: (constants, [(field, _unsigned(kind)) for field, kind in fields])
            for name, (constants, fields) in types.items()
        }
    store = _type_system().get_typestore(_type_system().Stores.EMPTY)
    store.register(types)
    return store


def _unsigned(kind: Any) -> Any:
    """A field's type is nested tuples."""
    if isinstance(kind, tuple):
        return tuple(map(_unsigned, kind))
    return "uint8" if kind == "byte" else kind


# The numbers in decoded messages, which are objects (ROS, protobuf) or dictionaries (JSON)

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def find_fields(message: Any) -> dict[FieldPath, int]:
    """The path to each number, with 0; and to each long array of numbers, with its size."""
    sizes = {}
    for path, leaf in leaves(message, _members).items():
        if isinstance(leaf, _NUMBERS):
            sizes[path] = 0
        elif _is_array(leaf) and any(isinstance(item, _NUMBERS) for item in leaf):
            sizes[path] = len(leaf)
    return sizes


def field_values(messages: list[Any], paths: Sequence[FieldPath]) -> Floats:
    """`[message, path]`. It is NaN where a message lacks a field, or holds no number there."""
    columns = np.empty((len(paths), len(messages)))
    _fill(columns, messages, list(enumerate(paths)), 0)
    return columns.T


def _members(node: Any) -> Members:
    if _is_array(node):
        return enumerate(node) if len(node) <= MAX_ITEMS else None
    if dataclasses.is_dataclass(node):
        # A ROS message's constants, and its type, are fields with a default.
        names = [f.name for f in dataclasses.fields(node) if f.default is dataclasses.MISSING]
        return [(name, getattr(node, name)) for name in names]
    if _is_protobuf(node):
        names = list(node.DESCRIPTOR.fields_by_name)
        return [(name, _protobuf_children([node], name)[0]) for name in names]
    return json_members(node)


def _is_array(node: Any) -> bool:
    return isinstance(node, Sequence | np.ndarray) and not isinstance(node, str | bytes)


def _fill(
    columns: Floats, nodes: list[Any], paths: list[tuple[int, FieldPath]], depth: int
) -> None:
    """Take one step of the paths at a time, in all messages at once."""
    by_step: dict[Any, list[tuple[int, FieldPath]]] = {}
    for column, path in paths:
        if len(path) == depth:
            columns[column] = _as_numbers(nodes)
        else:
            by_step.setdefault(path[depth], []).append((column, path))
    table = _as_table(nodes) if by_step else None
    for step, deeper in by_step.items():
        if table is not None and isinstance(step, int) and step < table.shape[1]:
            columns[[column for column, _ in deeper]] = table[:, step]
        else:
            _fill(columns, _children(nodes, step), deeper, depth + 1)


def _as_table(nodes: list[Any]) -> Any:
    """Short NumPy arrays of one length as a table, which is faster than taking their items."""
    if set(map(type, nodes)) != {np.ndarray} or len(set(map(len, nodes))) > 1:
        return None
    return np.array(nodes) if len(nodes[0]) <= MAX_ITEMS else None


def _children(nodes: list[Any], step: str | int) -> list[Any]:
    """One field or item of each node, or None where it has none."""
    first = next((node for node in nodes if node is not None), None)
    if isinstance(step, str) and _is_protobuf(first):
        return _protobuf_children(nodes, step)
    is_attribute = isinstance(step, str) and dataclasses.is_dataclass(first)
    get = attrgetter(str(step)) if is_attribute else itemgetter(step)
    try:
        return list(map(get, nodes))
    except (AttributeError, LookupError, TypeError):
        return [_child_or_none(get, node) for node in nodes]


def _child_or_none(get: Any, node: Any) -> Any:
    try:
        return get(node)
    except (AttributeError, LookupError, TypeError):
        return None


def _is_protobuf(node: Any) -> bool:
    return hasattr(node, "DESCRIPTOR")


def _protobuf_children(nodes: list[Any], name: str) -> list[Any]:
    """A zero is not sent, but it is a value. Only a field that can be unset may be missing."""
    descriptor = next(node for node in nodes if node is not None).DESCRIPTOR
    if descriptor.fields_by_name[name].has_presence:
        nodes = [node if node is not None and node.HasField(name) else None for node in nodes]
    return [None if node is None else getattr(node, name) for node in nodes]


def _as_numbers(nodes: list[Any]) -> Any:
    if set(map(type, nodes)) <= {float, bool}:
        return nodes
    return [node if isinstance(node, _NUMBERS) and _fits(node) else math.nan for node in nodes]


def _fits(number: Any) -> bool:
    """JSON has integers of any size."""
    return not isinstance(number, int) or number.bit_length() < 1000
