"""NumPy's .npy and .npz files. Pickles are never loaded."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nexting.data.formats.table import (
    FrameTable,
    Source,
    Table,
    check_width,
    chunk_rows,
    numbered,
    reading_as,
)
from nexting.errors import InputError


def open_numpy(source: Source) -> Table:
    """Rows by signals, a record array, or an archive with an array for each column."""
    with reading_as("a NumPy file of numbers"):
        loaded = np.load(Path(source.path).expanduser(), mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {"": loaded}
        else:
            with loaded:
                arrays = {name: np.asarray(loaded[name]) for name in loaded.files}
    arrays = {name: array for name, array in arrays.items() if array.ndim}
    columns: dict[str, Any] = {}
    for name, array in arrays.items():
        columns |= _columns(name if len(arrays) > 1 or array.ndim == 1 else "", array)
    check_width(len(columns))
    return FrameTable(numbered(_frames(columns)), "NumPy", "row")


def _columns(name: str, array: Any) -> dict[str, Any]:
    if array.dtype.names:
        fields = (_columns(field, array[field]) for field in array.dtype.names)
        return {key: column for field in fields for key, column in field.items()}
    if array.ndim > 2:
        raise InputError(f"it holds an array of shape {array.shape}; save it as (rows, signals)")
    if array.ndim == 1:
        return {name or "1": array}
    check_width(array.shape[1])
    return {f"{name}.{number}".lstrip("."): column for number, column in enumerate(array.T, 1)}


def _frames(columns: dict[str, Any]) -> Iterator[pd.DataFrame]:
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        raise InputError(
            f"its arrays have {min(lengths):,} to {max(lengths):,} rows; make them equal"
        )
    size = chunk_rows(len(columns))
    for first in range(0, max(lengths, default=0), size):
        parts = {name: column[first : first + size] for name, column in columns.items()}
        yield pd.DataFrame(
            {n: part.astype(part.dtype.newbyteorder("=")) for n, part in parts.items()}
        )
