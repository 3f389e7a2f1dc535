"""Decoders of ROS 1 and ROS 2 messages, from the definitions that a recording carries."""

import functools
import struct
from collections.abc import Callable
from types import ModuleType
from typing import Any

from nexting.data.recordings.topics import Decoder
from nexting.errors import InputError
from nexting.extras import require

# Where a bag has no definitions, these releases are tried in turn. Some types changed between them.
_RELEASES = ("LATEST", "ROS2_HUMBLE", "ROS2_FOXY", "ROS2_DASHING")
_IDL_SEPARATOR = "=" * 80 + "\n"
_ROS1_STAMP = struct.Struct("<4xII")  # after the sequence number
_BIG_ENDIAN_STAMP = struct.Struct(">4xiI")  # after CDR's prefix
_LITTLE_ENDIAN_STAMP = struct.Struct("<4xiI")


def ros_decoder(type_name: str, definition: str, is_ros1: bool, is_idl: bool = False) -> Decoder:
    """The decoder of a type. Without a definition, it must be a standard type of ROS 2."""
    if "/msg/" not in type_name:
        type_name = type_name.replace("/", "/msg/", 1)
    if definition or is_ros1:
        store = _defined_store(type_name, definition, is_idl)
        deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
    else:
        store = _standard_store(_RELEASES[0])
        deserialize = _StandardDeserializer()
    if type_name not in store.fielddefs:
        raise InputError(f"the bag does not define the type {type_name}")
    rename = _NAMED_ITEMS.get(type_name)

    def decode(content: bytes) -> Any:
        message = deserialize(content, type_name)
        return rename(message) if rename else message

    types = [kind[1] for _, kind in store.fielddefs[type_name][1]]
    if types[:1] != ["std_msgs/msg/Header"]:
        return Decoder(decode, lambda _: 0)
    return Decoder(decode, functools.partial(_header_stamp, is_ros1))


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
    return {"transforms": {own.child_frame_id.strip("/"): own for own in message.transforms}}


_NAMED_ITEMS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "sensor_msgs/msg/JointState": _joints_by_name,
    "tf/msg/tfMessage": _transforms_by_frame,
    "tf2_msgs/msg/TFMessage": _transforms_by_frame,
}


class _StandardDeserializer:
    """Uses the newest release whose definition fits the first message."""

    def __init__(self) -> None:
        self._store: Any = None

    def __call__(self, content: bytes, type_name: str) -> Any:
        if self._store is None:
            self._store = self._choose(content, type_name)
        return self._store.deserialize_cdr(content, type_name)

    def _choose(self, content: bytes, type_name: str) -> Any:
        for release in _RELEASES:
            try:
                _standard_store(release).deserialize_cdr(content, type_name)
            except Exception:  # A wrong definition fails in many ways.
                continue
            return _standard_store(release)
        raise InputError(f"no release of ROS 2 has a {type_name} that fits")


def _type_system() -> ModuleType:
    return require("rosbags.typesys", "ros", "reading ROS messages")


@functools.cache
def _standard_store(release: str) -> Any:
    return _type_system().get_typestore(_type_system().Stores[release])


@functools.lru_cache(maxsize=256)
def _defined_store(type_name: str, definition: str, is_idl: bool) -> Any:
    """Each type has its own store, since two topics may define a type differently."""
    system = _type_system()
    types = {}
    if not is_idl:
        types = system.get_types_from_msg(definition, type_name)
    else:
        for part in filter(None, definition.split(_IDL_SEPARATOR)):
            text = part.partition("\n")[2] if part.startswith("IDL: ") else part
            types |= system.get_types_from_idl(text)
    store = system.get_typestore(system.Stores.EMPTY)
    store.register(types)
    return store
