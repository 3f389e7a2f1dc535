"""Learned state, as trees of arrays that kernels and checkpoints share.

A *tree* is an array, or a named tuple, dictionary or list of trees. An array of records is a tree
of its fields. Any other member, such as a number or None, is a setting and is not stored.

Kernels check no bounds, so a stored number is checked when it is loaded. It must be finite, and a
whole number must not be negative, unless its type says otherwise: see `between` and `scratch`.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nexting.arrays import CACHE_LINE
from nexting.checkpoint import Section, State

Records = NDArray[Any]
"""A structured array. In a kernel, `state[i].name` reads or writes one field of one record."""

_LARGEST_COUNT = 2**62

ANY_FLOAT = np.dtype(float, metadata={"finite": False})
"""The type of numbers that may also be NaN or infinite."""


def between(low: float, high: float, kind: DTypeLike = np.int64) -> np.dtype[Any]:
    """The type of numbers from `low` to `high`. Every stored index needs one."""
    return np.dtype(kind, metadata={"low": low, "high": high})


def scratch(kind: DTypeLike = float) -> np.dtype[Any]:
    """The type of numbers that are not stored, because they are settings or working space."""
    return np.dtype(kind, metadata={"scratch": True})


def record_type(**fields: Any) -> np.dtype[Any]:
    """A field is a type, or a pair of a type and a shape. That type may be a record's too."""
    return np.dtype(list(fields.items()), align=True)


def aligned_type(**fields: Any) -> np.dtype[Any]:
    """As `record_type`, but long fields begin on cache lines in an array from `aligned_zeros`."""
    formats = [np.dtype(field) for field in fields.values()]
    offsets = []
    end = 0
    for field in formats:
        end += -end % (CACHE_LINE if field.itemsize >= CACHE_LINE else field.alignment)
        offsets.append(end)
        end += field.itemsize
    layout = {"names": [*fields], "formats": formats, "offsets": offsets}
    return np.dtype(layout | {"itemsize": end + -end % CACHE_LINE}, align=True)  # type: ignore[call-overload, no-any-return]


def records(shape: int | tuple[int, ...], **fields: Any) -> Records:
    """Records of zeros, with the fields of a `record_type`."""
    return np.zeros(shape, record_type(**fields))


def stored(tree: Any) -> State:
    """A tree as a checkpoint stores it: nested dictionaries of views of its arrays."""
    views: State = {}
    for name, member in _members(tree):
        if isinstance(member, np.ndarray) and "scratch" in (member.dtype.metadata or ()):
            continue
        if isinstance(member, np.ndarray) and not member.dtype.names:
            views[name] = member
        elif inner := stored(member):
            views[name] = inner
    return views


def restore(tree: Any, section: Section, finite: bool = True) -> None:
    """Fill a tree's arrays in place, from what `stored` gave for a tree of the same shapes.

    A member that is stored as None has learned nothing yet, and stays as it is. Without
    `finite`, floats are not checked.
    """
    for name, view in stored(tree).items():
        if section.value(name) is None:
            continue
        if isinstance(view, dict):
            restore(view, section.section(name), finite)
            continue
        low, high = (0, _LARGEST_COUNT) if view.dtype.kind in "iu" else (-math.inf, math.inf)
        limits = {"low": low, "high": high, **(view.dtype.metadata or {})}
        if view.dtype.kind in "iu":  # A section gives every whole number in 64 bits.
            view[...] = section.array(name, view.shape, np.int64, **limits)
        else:
            limits["finite"] = finite and limits.get("finite", True)
            view[...] = section.array(name, view.shape, view.dtype, **limits)


def _members(tree: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(tree, np.ndarray):
        return [(name, tree[name]) for name in tree.dtype.names or ()]
    if isinstance(tree, Mapping):
        return tree.items()
    if isinstance(tree, tuple | list):
        names = getattr(tree, "_fields", map(str, range(len(tree))))
        return zip(names, tree, strict=True)
    return ()
