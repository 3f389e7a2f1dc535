"""Feature rows given by their active indices."""

import reprlib
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.errors import InputError


class Sparse:
    """One row of features, or a block of rows, given by the features that are not zero.

    The values of a repeated index are added. A block has a length, and can be indexed, sliced and
    iterated by row.

    Args:
        indices: Whole numbers, of shape `(m,)` for one row or `(T, m)` for a block.
        values: The features' values, in the same shape. Without them, each is 1.

    Examples:
        >>> Sparse([[0, 7], [2, 7]])[1]
        Sparse([2, 7])
    """

    __slots__ = ("_indices", "_values")

    def __init__(self, indices: ArrayLike, values: ArrayLike | None = None) -> None:
        self._indices = _checked_indices(indices)
        self._values = None if values is None else checks.floats("values", values)
        if self._values is not None and self._values.shape != self._indices.shape:
            raise InputError(
                f"values has shape {self._values.shape} and indices {self._indices.shape}; "
                "give one value for each index"
            )

    @classmethod
    def _unchecked(cls, indices: Ints, values: Floats | None = None) -> "Sparse":
        """Wrap arrays that are already C-contiguous and of the right types and shapes."""
        sparse = cls.__new__(cls)
        sparse._indices = indices
        sparse._values = values
        return sparse

    @property
    def indices(self) -> Ints:
        """The active features."""
        return self._indices

    @property
    def values(self) -> Floats | None:
        """Their values, or None where each is 1."""
        return self._values

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, rows: Any) -> "Sparse":
        if self._indices.ndim == 1:
            raise TypeError("a single Sparse row cannot be indexed; read its indices or values")
        return Sparse(self._indices[rows], None if self._values is None else self._values[rows])

    def __iter__(self) -> Iterator["Sparse"]:
        if self._indices.ndim == 1:
            raise TypeError("a single Sparse row cannot be iterated; read its indices or values")
        values = repeat(None) if self._values is None else self._values
        return map(Sparse._unchecked, self._indices, values)

    def __repr__(self) -> str:
        parts = (part for part in (self._indices, self._values) if part is not None)
        return f"Sparse({', '.join(np.array2string(part, separator=', ') for part in parts)})"


def _checked_indices(indices: ArrayLike) -> Ints:
    if checks.is_masked(indices):
        raise InputError("indices has masked entries; leave them out, or use a SciPy CSR matrix")
    try:
        array = np.asarray(indices)
    except ValueError as error:
        raise InputError("indices has rows of unequal length; use a SciPy CSR matrix") from error
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"indices is {reprlib.repr(indices)}; it must hold whole numbers")
    if array.ndim not in (1, 2):
        raise InputError(f"indices has shape {array.shape}; it must be (m,) or (T, m)")
    return array.astype(np.int64, order="C", copy=not array.flags.carray)
