"""State that is kept in arrays, under names that kernels and checkpoints share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.checkpoint import Section, State

Records = NDArray[Any]
"""A structured array. In a kernel, `state[i].name` reads or writes one field of one record."""

_LARGEST_COUNT = 2**62


def record_type(**fields: Any) -> np.dtype[Any]:
    """A field is a type, or a pair of a type and a shape. That type may be a record's too."""
    return np.dtype(list(fields.items()), align=True)


def records(shape: int | tuple[int, ...], **fields: Any) -> Records:
    """Records of zeros, with the fields of a `record_type`."""
    return np.zeros(shape, record_type(**fields))


def field_views(state: Records, keys: Mapping[str, str] | None = None) -> State:
    """A view of each field as a plain array, which is the form that a checkpoint stores.

    Args:
        keys: The keys in a checkpoint of any fields that are not stored under their own names.
    """
    keys = keys or {}
    views = {keys.get(name, name): state[name] for name in state.dtype.names or ()}
    return {key: field_views(view) if view.dtype.names else view for key, view in views.items()}


def load_records(state: Records, section: Section) -> None:
    """Fill records in place from their stored `field_views`."""
    load_arrays(field_views(state), section)


def load_arrays(arrays: State, section: Section) -> None:
    """Fill a nested dictionary of arrays in place, from a section with the same keys and shapes.

    Stored numbers must be finite. Whole numbers are counts, so they must not be negative.
    """
    for name, array in arrays.items():
        if isinstance(array, dict):
            load_arrays(array, section.section(name))
        elif array.dtype.kind == "i":
            array[...] = section.array(name, array.shape, array.dtype, low=0, high=_LARGEST_COUNT)
        else:
            array[...] = section.array(name, array.shape, array.dtype)
