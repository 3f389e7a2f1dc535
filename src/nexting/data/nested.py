"""Nested values as flat columns, with names such as `imu.accel.1`.

JSON, Arrow, messages and MATLAB all nest their values. Each says what the members of a value are,
and `leaves` does the rest.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

MAX_ITEMS = 64
"""The items of a longer array, such as an image or a scan, are not signals unless named."""

FieldPath = tuple[str | int, ...]
"""The way to a value: names of fields, and places in arrays counted from 0."""

Members = Iterable[tuple[str | int, Any]] | None
"""The fields of a value by name, or its items by place. None if it is not nested."""

_MAX_DEPTH = 32
_PLAIN = frozenset({float, int, bool, str, type(None)})


def json_members(value: Any) -> Members:
    """The members of a dictionary or a list."""
    if isinstance(value, dict):
        return zip(map(str, value), value.values(), strict=True)
    return enumerate(value) if isinstance(value, list) else None


def leaves(value: Any, members: Callable[[Any], Members] = json_members) -> dict[FieldPath, Any]:
    """Each value that is not nested, by its path."""
    found: dict[FieldPath, Any] = {}
    _collect(value, members, (), found)
    return found


def flattened(value: Any, members: Callable[[Any], Members] = json_members) -> dict[str, Any]:
    """Each value that is not nested, by its name.

    >>> flattened({"t": 0, "imu": {"accel": [0.5, 9.8]}})
    {'t': 0, 'imu.accel.1': 0.5, 'imu.accel.2': 9.8}
    """
    if type(value) is dict and _PLAIN.issuperset(map(type, value.values())):
        return dict(zip(map(str, value), value.values(), strict=True))  # The usual row, quickly.
    return {field_name(path): leaf for path, leaf in leaves(value, members).items()}


@functools.lru_cache(maxsize=2**14)
def field_name(path: FieldPath) -> str:
    """The name of a path. Items count from 1."""
    return ".".join(step if isinstance(step, str) else str(step + 1) for step in path)


def _collect(
    value: Any, members: Callable[[Any], Members], path: FieldPath, found: dict[FieldPath, Any]
) -> None:
    inner = None if type(value) in _PLAIN or len(path) > _MAX_DEPTH else members(value)
    if inner is None:
        found[path] = value
        return
    for step, member in inner:
        _collect(member, members, (*path, step), found)
