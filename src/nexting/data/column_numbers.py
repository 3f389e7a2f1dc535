"""A column of cells as numbers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Floats
from nexting.data.cells import plain_numbers, to_number
from nexting.errors import InputError


class ParsedNumbers(NamedTuple):
    """A column's numbers, with NaN where it has none; and, by row, the text that stood there."""

    values: Floats
    words: dict[int, str]


def cells_of(column: "pd.Series[Any]") -> NDArray[Any]:
    """A frame's column as NumPy numbers, NumPy times or objects, whatever its pandas type."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmMO":
        return column.to_numpy()
    if dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if dtype.kind == "M":
        return pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_localize(None).to_numpy()
    if dtype.kind == "m":
        return pd.TimedeltaIndex(column).to_numpy()
    return column.to_numpy(object)


def parse_numbers(
    cells: NDArray[Any], lines: Any, decimal: str | None, missing: Sequence[str]
) -> ParsedNumbers:
    """`to_number` on each cell. The words in `missing` count as blank."""
    if cells.dtype.kind in "biuf":
        return ParsedNumbers(cells.astype(np.float64, copy=False), {})
    items = list(cells) if cells.dtype.kind in "mM" else cells.tolist()
    if (values := plain_numbers(items, decimal)) is not None:
        return ParsedNumbers(values, {})
    if set(map(type, items)) <= {float, bool, type(None)}:
        return ParsedNumbers(np.array(items, np.float64), {})
    numbers = each_cell(lambda cell: to_number(cell, decimal), items, lines)
    texts = {row: str(items[row]).strip() for row, number in enumerate(numbers) if number is None}
    words = {row: text for row, text in texts.items() if text not in missing}
    return ParsedNumbers(np.array(numbers, np.float64), words)


def mark_missing(values: Floats, markers: frozenset[float], max_magnitude: float) -> None:
    """In place, put NaN for each value that is infinite, too large or a marker."""
    largest = min(max_magnitude, np.finfo(np.float64).max)
    np.putmask(values, np.abs(values) > largest, np.nan)
    for marker in markers:
        np.putmask(values, values == marker, np.nan)
    values += 0.0  # Parsers differ in whether −0 keeps its sign. Here it never does.


def each_cell(parse: Callable[[Any], Any], cells: Sequence[Any], lines: Any) -> list[Any]:
    """`parse` on each cell. An error gains the cell's line."""
    results = []
    try:
        for cell in cells:
            results.append(parse(cell))
    except InputError as error:
        raise InputError(f"line {lines[len(results)]}: {error}") from error
    return results
