"""Dense, `Sparse` and CSR features, checked and brought to the one form that kernels read."""

from typing import Any, NamedTuple

import numpy as np

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.features.sparse import Sparse

MAX_ROW_ENTRIES = 2**27

NO_INDICES: Ints = np.empty(0, np.int64)
NO_VALUES: Floats = np.empty(0)


class Rows(NamedTuple):
    """Row t is the entries from `bounds[t]` up to `bounds[t + 1]`.

    Dense rows have no `indices`, for an entry's place in its row is its index. Binary rows have
    no `values`.
    """

    bounds: Ints
    indices: Ints
    values: Floats


NO_ROWS = Rows(np.zeros(1, np.int64), NO_INDICES, NO_VALUES)
EMPTY_ROW = Rows(np.zeros(2, np.int64), NO_INDICES, NO_VALUES)


@helper
def entry(indices: Ints, values: Floats, first: int, k: int) -> tuple[int, float]:
    """The index and value of entry k, in the row whose entries begin at `first`."""
    return indices[k] if len(indices) else k - first, values[k] if len(values) else 1.0


@helper
def scatter(rows: Rows, t: int, dense: Floats) -> None:
    """Add row t to a dense row."""
    for k in range(rows.bounds[t], rows.bounds[t + 1]):
        i, value = entry(rows.indices, rows.values, rows.bounds[t], k)
        dense[i] += value


@helper
def is_sound(indices: Ints, values: Floats, n_features: int) -> bool:
    """Whether every index is in range and every value finite."""
    faults = 0
    for k in range(len(indices)):
        faults += (indices[k] < 0) | (indices[k] >= n_features)
    for k in range(len(values)):
        faults += not abs(values[k]) < np.inf
    return faults == 0


@kernel
def _is_sound(indices: Ints, values: Floats, n_features: int) -> bool:
    return is_sound(indices, values, n_features)


def as_rows(name: str, x: Any, n_features: int) -> tuple[Rows, bool]:
    """Check features of any accepted kind. Also say whether they came as a block or as one row."""
    if isinstance(x, Sparse):
        values = NO_VALUES if x.values is None else x.values.ravel()
        rows, block = Rows(_even_bounds(x.indices), x.indices.ravel(), values), x.indices.ndim == 2
    elif hasattr(x, "tocsr"):
        _check_shape(name, x.shape, n_features)
        rows, block = _from_csr(name, x.tocsr()), x.ndim == 2
    else:
        dense = checks.floats(name, x)
        _check_shape(name, dense.shape, n_features)
        rows, block = Rows(_even_bounds(dense), NO_INDICES, dense.ravel()), dense.ndim == 2
    if rows.bounds[-1] > MAX_ROW_ENTRIES and longest_row(rows) > MAX_ROW_ENTRIES:
        raise InputError(f"{name} has a row past the limit of {MAX_ROW_ENTRIES:,} entries")
    if not _is_sound(rows.indices, rows.values, n_features):
        raise _fault(name, rows, block, n_features)
    return rows, block


def one_row(name: str, x: Any, n_features: int) -> Rows:
    """As `as_rows`, for a call that takes no block."""
    rows, is_block = as_rows(name, x, n_features)
    if is_block and not (hasattr(x, "tocsr") and len(rows.bounds) == 2):
        raise InputError(f"{name} is a block of rows, and this call takes one row; use run")
    return rows


def longest_row(rows: Rows) -> int:
    """The most entries in any row."""
    bounds = rows.bounds
    return int(bounds[1] - bounds[0] if len(bounds) == 2 else np.diff(bounds).max(initial=0))


def without_zeros(rows: Rows) -> Rows:
    """The same rows, without the zeros of dense ones."""
    if len(rows.indices) or not len(rows.values):
        return rows
    kept = np.flatnonzero(rows.values)
    return Rows(kept.searchsorted(rows.bounds), kept % rows.bounds[1], rows.values[kept])


def _even_bounds(array: Ints | Floats) -> Ints:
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
    bounds, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    values = checks.floats(name, matrix.data)
    if bounds[0] or (np.diff(bounds) < 0).any() or not bounds[-1] <= len(indices) == len(values):
        raise InputError(f"{name} is a malformed CSR matrix: its row pointers do not fit its data")
    return Rows(bounds, indices[: bounds[-1]], values[: bounds[-1]])


def _fault(name: str, rows: Rows, block: bool, n_features: int) -> InputError:
    outside = np.flatnonzero((rows.indices < 0) | (rows.indices >= n_features))
    k = int(outside[0] if len(outside) else np.argmin(np.isfinite(rows.values)))
    t = int(rows.bounds.searchsorted(k, "right")) - 1
    index, value = entry(rows.indices, rows.values, rows.bounds[t], k)
    place = f"row {t} of {name}" if block else name
    if len(outside):
        return InputError(f"{place} has index {index}; it must be from 0 to {n_features - 1}")
    return InputError(f"feature {index} in {place} is {value}; it must be finite")
