"""Tables whose cells have types: Parquet and Feather, NumPy's files, and workbooks."""

import datetime as dt
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nexting.data.cells import to_number
from nexting.data.decoding import Chunk
from nexting.data.formats import text
from nexting.data.formats.layout import HEAD_LINES, decide_layout
from nexting.data.formats.table import (
    FrameReader,
    TableFile,
    TableReader,
    check_width,
    chunk_rows,
    numbered,
    reading_as,
)
from nexting.data.names import matches
from nexting.data.schema import SAMPLE_ROWS, Sample, Schema
from nexting.errors import InputError, unknown
from nexting.extras import require

MAX_LIST_ITEMS = 64
"""A column of longer lists, such as images or scans, is left out."""


def open_parquet(source: TableFile) -> TableReader:
    """A file, or the parts in a folder in the order of their names."""
    folder = Path(source.path).expanduser()
    files: list[Any] = _parts(folder) if folder.is_dir() else [source.stream]
    return FrameReader(numbered(_frames(_parquet_batches(files), "Parquet")), "Parquet", "row")


def open_feather(source: TableFile) -> TableReader:
    """A Feather file, which is Arrow's own format."""
    return FrameReader(numbered(_frames(_feather_batches(source), "Feather")), "Feather", "row")


def _parts(folder: Path) -> list[Path]:
    def numbers_by_size(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))

    parts = [path for path in folder.rglob("*") if path.suffix.lower() in (".parquet", ".pq")]
    if not parts:
        raise InputError("it is a folder, with no Parquet parts or ROS 2 bag; name the files in it")
    return sorted(parts, key=numbers_by_size)


def _parquet_batches(files: list[Any]) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "parquet", "reading Parquet")
    for file in files:
        with parquet.ParquetFile(file, pre_buffer=False) as reader:
            check_width(len(reader.schema_arrow))
            yield from reader.iter_batches(chunk_rows(len(reader.schema_arrow)), use_threads=False)


def _feather_batches(source: TableFile) -> Iterator[Any]:
    reader = require("pyarrow.ipc", "parquet", "reading Feather").open_file(source.stream)
    return (reader.get_batch(number) for number in range(reader.num_record_batches))


def _frames(batches: Iterator[Any], format_name: str) -> Iterator[pd.DataFrame]:
    """The first batch decides the columns."""
    names: list[str] = []
    with reading_as(format_name):
        for batch in batches:
            columns: dict[str, Any] = {}
            for name, array in zip(batch.schema.names, batch.columns, strict=True):
                columns |= _flattened(name if name not in columns else f"{name}.1", array)
            names = names or list(columns)
            check_width(len(names))
            yield pd.DataFrame(columns).reindex(columns=names)


def _flattened(name: str, array: Any) -> dict[str, Any]:
    """Structs and lists as columns such as `imu.accel.1`, which is how JSON's are named."""
    import pyarrow as pa
    import pyarrow.compute as pc

    columns: dict[str, Any] = {}
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            columns |= _flattened(f"{name}.{field.name}", child)
    elif isinstance(array.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        length = pc.max(pc.list_value_length(array)).as_py() or 0
        for item in range(length if length <= MAX_LIST_ITEMS else 0):
            padded = pc.list_slice(array, item, item + 1, return_fixed_size_list=True)
            columns |= _flattened(f"{name}.{item + 1}", pc.list_element(padded, 0))
    else:
        columns[name] = array.to_pandas()
    return columns


# NumPy. Pickles are never loaded.


def open_numpy(source: TableFile) -> TableReader:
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
    return FrameReader(numbered(_array_frames(columns)), "NumPy", "row")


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


def _array_frames(columns: dict[str, Any]) -> Iterator[pd.DataFrame]:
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


# Excel and OpenDocument

_EXCEL_DAY_ZERO = dt.datetime(1899, 12, 31)


class WorkbookReader:
    """One sheet, loaded whole. Its titles, header and units are found as they are in text."""

    place = "row"

    def __init__(self, source: TableFile) -> None:
        calamine = require("python_calamine", "excel", "reading a workbook")
        with reading_as("a workbook"):
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.stream.read()))
            name = _sheet_name(book, source.options.sheet, calamine.SheetVisibleEnum.Visible)
            sheet = _sheet(book, name).to_python(skip_empty_area=False)
        rows = [list(map(_typed, row)) for row in sheet]
        head = ["\t".join(map(_as_text, row)) for row in rows[:HEAD_LINES]]
        layout = decide_layout(head, replace(source.options, delimiter="\t"))[0]
        titles = rows[: layout.start]
        width = len(layout.names)
        body = enumerate(rows[layout.start :], layout.start + 1)
        kept = {n: row[:width] for n, row in body if any(map(_as_text, row)) and row not in titles}
        self._lines = np.array(list(kept))
        self._columns = [np.fromiter(cells, object) for cells in zip(*kept.values(), strict=True)]
        first_rows = [cells[:SAMPLE_ROWS] for cells in self._columns]
        self.sample = Sample(layout.names, first_rows, tuple(layout.units))
        n_sheets = len(book.sheet_names)
        others = f" of {n_sheets} (--sheet names another)" if n_sheets > 1 else ""
        self.description = f"sheet {name!r}{others}, {layout.rows_in_words('row')}"

    def chunks(self, schema: Schema) -> Iterator[Chunk]:
        """All the rows."""
        size = chunk_rows(len(self._columns))
        for first in range(0, len(self._lines), size):
            rows = slice(first, first + size)
            progress = min((first + size) / len(self._lines), 1.0)
            yield Chunk([cells[rows] for cells in self._columns], self._lines[rows], progress)


def _sheet(book: Any, name: str) -> Any:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _sheet_name(book: Any, given: str | int | None, visible: object) -> str:
    """The sheet that was given, by name or number; or else the first visible sheet of numbers."""
    names: list[str] = book.sheet_names
    if not names:
        raise InputError("it has no sheets")
    if given is None:
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible] or names
        return next((n for n in shown if _holds_numbers(_sheet(book, n))), shown[0])
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    if found := matches(given, names):
        return found[0]
    if str(given) not in by_number:
        raise unknown("sheet", str(given), names)
    return by_number[str(given)]


def _holds_numbers(sheet: Any) -> bool:
    """Whether most of a sheet's first rows hold a number, as those of notes do not."""
    rows = [[cell for cell in row if cell != ""] for row in sheet.to_python(nrows=SAMPLE_ROWS)]
    with_number = sum(any(to_number(cell, ".") is not None for cell in row) for row in rows)
    return 2 * with_number > sum(map(bool, rows))


def _typed(cell: Any) -> Any:
    if isinstance(cell, str):
        return " ".join(text.cleaned(cell).split())
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    # A time of 24:00:00 or more, in a format for times of day, arrives as a date in 1900.
    if isinstance(cell, dt.date) and cell.year == 1900:
        time = cell.time() if isinstance(cell, dt.datetime) else dt.time()
        return dt.datetime.combine(cell, time) - _EXCEL_DAY_ZERO
    return cell


def _as_text(cell: Any) -> str:
    """For finding the layout only."""
    shown = str(cell)
    return '"' + shown.replace('"', '""') + '"' if '"' in shown else shown
