"""The numbers in decoded messages, which are objects (ROS, protobuf) or dictionaries (JSON)."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.data.recordings.recording import MAX_ITEMS

FieldPath = tuple[str | int, ...]
"""The way to a number: names of fields, and places in arrays counted from 0."""

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_MAX_DEPTH = 32


def field_name(path: FieldPath) -> str:
    """The name of a field. Items count from 1.

    >>> field_name(("pose", "covariance", 0))
    'pose.covariance.1'
    """
    return ".".join(step if isinstance(step, str) else str(step + 1) for step in path) or "value"


def find_fields(node: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, int | None]]:
    """The path to each number, with None; and to each long array of numbers, with its size."""
    if isinstance(node, _NUMBERS):
        yield path, None
    elif len(path) > _MAX_DEPTH or isinstance(node, str | bytes):
        return
    elif (names := _field_names(node)) is not None:
        for name, child in names.items():
            yield from find_fields(child, (*path, name))
    elif isinstance(node, Sequence | np.ndarray):
        if len(node) <= MAX_ITEMS:
            for place, item in enumerate(node):
                yield from find_fields(item, (*path, place))
        elif any(isinstance(item, _NUMBERS) for item in node):
            yield path, len(node)


def field_values(messages: list[Any], paths: Sequence[FieldPath]) -> Floats:
    """`[message, path]`. It is NaN where a message lacks a field, or holds no number there."""
    columns = np.empty((len(paths), len(messages)))
    _fill(columns, messages, list(enumerate(paths)), 0)
    return columns.T


def _field_names(node: Any) -> dict[str, Any] | None:
    if isinstance(node, dict):
        return node
    if dataclasses.is_dataclass(node):
        # A ROS message's constants, and its type, are fields with a default.
        own = [f.name for f in dataclasses.fields(node) if f.default is dataclasses.MISSING]
        return {name: getattr(node, name) for name in own}
    if _is_protobuf(node):
        return {
            name: _protobuf_children([node], name)[0] for name in node.DESCRIPTOR.fields_by_name
        }
    return None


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
    for step, own in by_step.items():
        if table is not None and isinstance(step, int) and step < table.shape[1]:
            columns[[column for column, _ in own]] = table[:, step]
        else:
            _fill(columns, _children(nodes, step), own, depth + 1)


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
        return list(map(_child_or_none, itertools.repeat(get), nodes))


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
