"""Rows of features: `Sparse`, and the one checked form in which kernels read rows of any kind."""

import reprlib
from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.compiled import helper, kernel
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


MAX_ROW_ENTRIES = 2**27

NO_INDICES: Ints = np.empty(0, np.int64)
NO_VALUES: Floats = np.empty(0)


class Rows(NamedTuple):
    """Row t is the entries from `bounds[t]` up to `bounds[t + 1]`.

    For dense rows `indices` is empty, because an entry's place in its row is its index. For binary
    rows `values` is empty, because every value is 1.
    """

    bounds: Ints  # [row + 1]
    indices: Ints  # [entry]
    values: Floats  # [entry]


class Checked(NamedTuple):
    """Checked features, and whether they were given as a block or as one row."""

    rows: Rows
    is_block: bool


NO_ROWS = Rows(np.zeros(1, np.int64), NO_INDICES, NO_VALUES)
EMPTY_ROW = Rows(np.zeros(2, np.int64), NO_INDICES, NO_VALUES)


@helper
def entry(indices: Ints, values: Floats, first: int, k: int) -> tuple[int, float]:
    """The index and value of entry k, in the row whose entries begin at `first`."""
    index = indices[k] if len(indices) else k - first
    value = values[k] if len(values) else 1.0
    return index, value


@helper
def scatter(rows: Rows, t: int, dense: Floats) -> None:
    """Add row t to a dense row."""
    for k in range(rows.bounds[t], rows.bounds[t + 1]):
        i, value = entry(rows.indices, rows.values, rows.bounds[t], k)
        dense[i] += value


@helper
def is_valid(indices: Ints, values: Floats, n_features: int) -> bool:
    """Whether every index is in range and every value finite."""
    n_invalid = 0
    for k in range(len(indices)):
        n_invalid += (indices[k] < 0) | (indices[k] >= n_features)
    for k in range(len(values)):
        n_invalid += not abs(values[k]) < np.inf
    return n_invalid == 0


@kernel
def _is_valid(indices: Ints, values: Floats, n_features: int) -> bool:
    return is_valid(indices, values, n_features)


def as_rows(name: str, x: Any, n_features: int) -> Checked:
    """Check features of any accepted kind. `name` is the argument's name, for messages."""
    if isinstance(x, Sparse):
        values = NO_VALUES if x.values is None else x.values.ravel()
        rows = Rows(_even_bounds(x.indices), x.indices.ravel(), values)
        is_block = x.indices.ndim == 2
    elif hasattr(x, "tocsr"):
        _check_shape(name, x.shape, n_features)
        rows = _from_csr(name, x.tocsr())
        is_block = x.ndim == 2
    else:
        dense = checks.floats(name, x)
        _check_shape(name, dense.shape, n_features)
        rows = Rows(_even_bounds(dense), NO_INDICES, dense.ravel())
        is_block = dense.ndim == 2
    if rows.bounds[-1] > MAX_ROW_ENTRIES and longest_row(rows) > MAX_ROW_ENTRIES:
        raise InputError(f"{name} has a row past the limit of {MAX_ROW_ENTRIES:,} entries")
    if not _is_valid(rows.indices, rows.values, n_features):
        raise _invalid_entry(name, rows, is_block, n_features)
    return Checked(rows, is_block)


def one_row(name: str, x: Any, n_features: int) -> Rows:
    """As `as_rows`, for a call that takes no block."""
    rows, is_block = as_rows(name, x, n_features)
    is_matrix_row = hasattr(x, "tocsr") and len(rows.bounds) == 2  # SciPy gives rows as 1 × n.
    if is_block and not is_matrix_row:
        raise InputError(f"{name} is a block of rows, and this call takes one row; use run")
    return rows


def longest_row(rows: Rows) -> int:
    """The most entries in any row."""
    if len(rows.bounds) == 2:  # One row. This is much quicker than `np.diff`.
        return count_entries(rows)
    return int(np.diff(rows.bounds).max(initial=0))


def count_entries(rows: Rows) -> int:
    """The number of entries in all the rows."""
    return int(rows.bounds[-1] - rows.bounds[0])


def without_zeros(rows: Rows) -> Rows:
    """The same rows, without the zeros of dense ones."""
    if len(rows.indices) or not len(rows.values):
        return rows
    kept = np.flatnonzero(rows.values)
    n_features = rows.bounds[1]
    return Rows(kept.searchsorted(rows.bounds), kept % n_features, rows.values[kept])


def _even_bounds(array: Ints | Floats) -> Ints:
    """The bounds of rows that all have the same length."""
    if array.ndim == 1:
        return np.array((0, len(array)))
    return np.arange(len(array) + 1, dtype=np.int64) * int(array.shape[1])


def _check_shape(name: str, shape: tuple[int, ...], n_features: int) -> None:
    if len(shape) not in (1, 2) or shape[-1] != n_features:
        raise InputError(
            f"{name} has shape {shape}; a row needs {n_features} values, "
            "or give its active indices as nexting.Sparse"
        )


def _from_csr(name: str, matrix: Any) -> Rows:
    bounds = matrix.indptr.astype(np.int64)
    indices = matrix.indices.astype(np.int64)
    values = checks.floats(name, matrix.data)
    n_entries = bounds[-1]
    rises_from_zero = bounds[0] == 0 and (np.diff(bounds) >= 0).all()
    if not (rises_from_zero and n_entries <= len(indices) == len(values)):
        raise InputError(f"{name} is a malformed CSR matrix: its row pointers do not fit its data")
    return Rows(bounds, indices[:n_entries], values[:n_entries])


def _invalid_entry(name: str, rows: Rows, is_block: bool, n_features: int) -> InputError:
    """The error for the first index out of range, or else for the first value not finite."""
    outside = np.flatnonzero((rows.indices < 0) | (rows.indices >= n_features))
    k = int(outside[0] if len(outside) else np.argmin(np.isfinite(rows.values)))
    t = int(rows.bounds.searchsorted(k, "right")) - 1
    index, value = entry(rows.indices, rows.values, rows.bounds[t], k)
    place = f"row {t} of {name}" if is_block else name
    if len(outside):
        return InputError(f"{place} has index {index}; it must be from 0 to {n_features - 1}")
    return InputError(f"feature {index} in {place} is {value}; it must be finite")
