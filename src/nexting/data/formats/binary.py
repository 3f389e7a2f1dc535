"""Tables whose cells have types: Parquet and Feather, NumPy's files, and workbooks."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from nexting.data.cells import Tag, to_number
from nexting.data.formats import text
from nexting.data.formats.layout import HEAD_LINES, decide_layout
from nexting.data.formats.table import (
    FrameReader,
    TableFile,
    TableReader,
    check_width,
    chunk_rows,
    row_ranges,
)
from nexting.data.log_warnings import Topic, WarningCounter
from nexting.data.names import MAX_ITEMS, Members, distinct, flattened, matches
from nexting.data.schema import SAMPLE_ROWS, Sample
from nexting.errors import InputError, unknown
from nexting.extras import require

MAX_SHEET_CELLS = 50_000_000
"""A sheet is loaded whole, from its first cell to its last, with the empty ones between."""

_NUMBER_BYTES = 8
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def _reading_as(format_name: str) -> Iterator[None]:
    """Turn another library's failure on a damaged file into a refusal."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0].partition(". ")[0][:100]
        raise InputError(
            f"it is not {format_name} ({reason}); if it is text, name it .csv"
        ) from error


# Arrow


def open_parquet(source: TableFile) -> TableReader:
    """A file, or the parts in a folder in the order of their names."""
    frames = _frames(_parquet_batches(source), "Parquet", source.warnings)
    return FrameReader(frames, "Parquet", "row")


def open_feather(source: TableFile) -> TableReader:
    frames = _frames(_feather_batches(source.stream), "Feather", source.warnings)
    return FrameReader(frames, "Feather", "row")


def _parts(folder: Path) -> list[Path]:
    """As for Spark and Arrow, a name that starts with `_` or `.` is no part of the table."""

    def is_part(path: Path) -> bool:
        names = path.relative_to(folder).parts
        is_hidden = any(name.startswith(("_", ".")) and "=" not in name for name in names)
        return path.suffix.lower() in (".parquet", ".pq") and path.is_file() and not is_hidden

    def numbers_by_size(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))

    if not (parts := list(filter(is_part, folder.rglob("*")))):
        raise InputError("it is a folder, with no Parquet parts or ROS 2 bag; name the files in it")
    return sorted(parts, key=numbers_by_size)


def _partition(part: Path) -> dict[str, Tag]:
    """The columns that a part's folders stand for, as `sensor=temp` does."""
    pairs = (name.split("=", 1) for name in part.parent.parts if "=" in name)
    return {unquote(key): Tag(unquote(value).replace(_NO_PARTITION, "")) for key, value in pairs}


def _parquet_batches(source: TableFile) -> Iterator[tuple[Any, dict[str, Tag]]]:
    folder = Path(source.path).expanduser()
    if not folder.is_dir():
        yield from ((batch, {}) for batch in _batches_in_file(source.stream))
        return
    for part in _parts(folder):
        partition = _partition(part.relative_to(folder))
        with _reading_as(f"Parquet in {part.relative_to(folder)}"), part.open("rb") as stream:
            yield from ((batch, partition) for batch in _batches_in_file(stream))


def _batches_in_file(stream: IO[bytes]) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "parquet", "reading Parquet")
    with parquet.ParquetFile(stream, pre_buffer=False) as reader:
        check_width(len(reader.schema_arrow))
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        columns = (group.column(place) for group in groups for place in range(group.num_columns))
        sizes = (max(c.total_uncompressed_size, _NUMBER_BYTES * c.num_values) for c in columns)
        text.check_expansion(sum(sizes), text.file_size(stream))
        yield from reader.iter_batches(chunk_rows(len(reader.schema_arrow)), use_threads=False)


def _feather_batches(stream: IO[bytes]) -> Iterator[tuple[Any, dict[str, Tag]]]:
    reader = require("pyarrow.ipc", "parquet", "reading Feather").open_file(stream)
    width = len(reader.schema)
    check_width(width)
    dataset = require("pyarrow.dataset", "parquet", "reading Feather")
    n_rows = dataset.IpcFileFormat().make_fragment(stream).count_rows()  # This unpacks nothing.
    text.check_expansion(_NUMBER_BYTES * width * n_rows, text.file_size(stream))
    size = chunk_rows(width)
    for batch in map(reader.get_batch, range(reader.num_record_batches)):
        yield from ((batch.slice(first, size), {}) for first in range(0, len(batch), size))


def _frames(
    batches: Iterator[tuple[Any, dict[str, Tag]]], format_name: str, warnings: WarningCounter
) -> Iterator[pd.DataFrame]:
    """The first batch decides the columns."""
    names: list[str] = []
    row = 1
    with _reading_as(format_name):
        for batch, partition in batches:
            arrays = dict(zip(distinct(batch.schema.names), batch.columns, strict=True))
            leaves = flattened(arrays, _arrow_members)
            columns = {name: array.to_pandas() for name, array in leaves.items()}
            for name, tag in partition.items():
                columns.setdefault(name, pd.Series([tag] * len(batch), dtype=object))
            names = names or list(columns)
            check_width(len(names))
            if late := columns.keys() - set(names):
                warnings.add_text(Topic.LATE_KEY, "a new column", row, min(late))
            frame = pd.DataFrame(columns, copy=False)
            frame.index += row
            row += len(batch)
            yield frame if list(columns) == names else frame.reindex(columns=names)


def _arrow_members(array: Any) -> Members:
    """The fields of a column of structs, or the items of a column of short lists."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, dict):
        return array.items()
    if pa.types.is_struct(array.type):
        return zip((field.name for field in array.type), array.flatten(), strict=True)
    if not isinstance(array.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return None
    length = pc.max(pc.list_value_length(array)).as_py() or 0
    places = range(length if length <= MAX_ITEMS else 0)
    padded = (pc.list_slice(array, at, at + 1, return_fixed_size_list=True) for at in places)
    return enumerate(pc.list_element(items, 0) for items in padded)


# NumPy. Pickles are never loaded.


def open_numpy(source: TableFile) -> TableReader:
    """Rows by signals, a record array, or an archive with an array for each column."""
    with _reading_as("a NumPy file of numbers"):
        text.check_zip(source.stream)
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
    return FrameReader(_array_frames(columns), "NumPy", "row")


def _columns(name: str, array: Any) -> dict[str, Any]:
    if array.dtype.names:
        fields = (_columns(field, array[field]) for field in array.dtype.names)
        return {key: column for field in fields for key, column in field.items()}
    if array.dtype.kind == "c":
        raise InputError("it holds complex numbers; save their real and imaginary parts")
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
    for rows in row_ranges(max(lengths, default=0), chunk_rows(len(columns))):
        native = {n: c[rows].astype(c.dtype.newbyteorder("=")) for n, c in columns.items()}
        yield pd.DataFrame(native, range(rows.start + 1, rows.stop + 1))


# Excel and OpenDocument

# Day 0 of the two systems of dates, by the year in which its first days fall.
_DAY_ZERO = {1900: dt.datetime(1899, 12, 31), 1904: dt.datetime(1904, 1, 1)}
_DAY_59 = dt.date(1900, 2, 28)


def open_workbook(source: TableFile) -> TableReader:
    """One sheet, loaded whole. Its titles, header and units are found as they are in text."""
    calamine = require("python_calamine", "excel", "reading a workbook")
    with _reading_as("a workbook"):
        text.check_zip(source.stream)
        book = calamine.CalamineWorkbook.from_filelike(source.stream)
        name = _sheet_name(book, source.options.sheet, calamine.SheetVisibleEnum.Visible)
        sheet = _sheet(book, name).to_python(skip_empty_area=False)
    rows = [list(map(_typed, row)) for row in sheet]
    _restore_elapsed_times(rows)
    head = ["\t".join(map(_as_text, row)) for row in rows[:HEAD_LINES]]
    layout = decide_layout(head, replace(source.options, delimiter="\t"))[0]
    titles = rows[: layout.start]
    width = len(layout.names)
    body = enumerate(rows[layout.start :], layout.start + 1)
    kept = {n: row[:width] for n, row in body if any(map(_as_text, row)) and row not in titles}
    n_sheets = len(book.sheet_names)
    others = f" of {n_sheets} (--sheet names another)" if n_sheets > 1 else ""
    frame = pd.DataFrame(list(kept.values()), list(kept), dtype=object)
    table = FrameReader.whole(frame, f"sheet {name!r}{others}, {layout.rows_in_words('row')}")
    table.sample = Sample(layout.names, table.sample.columns, tuple(layout.units), layout.rate)
    return table


def _sheet(book: Any, name: str) -> Any:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    last_row, last_column = sheet.end or (0, 0)
    if (last_row + 1) * (last_column + 1) > MAX_SHEET_CELLS:
        raise InputError(
            f"sheet {name!r} reaches to row {last_row + 1:,} and column {last_column + 1:,}, past "
            f"the limit of {MAX_SHEET_CELLS:,} cells; delete any stray cell, or save it as CSV"
        )
    return sheet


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
    return cell


def _restore_elapsed_times(rows: list[list[Any]]) -> None:
    """In place, turn the columns of elapsed time into durations.

    In a format for times of day, 24:00:00 or more arrives as a date soon after day 0.
    """
    for place, cells in enumerate(zip(*rows, strict=True)):
        dates = [cell for cell in cells if isinstance(cell, dt.date)]
        year = next((date.year for date in dates if date.year in _DAY_ZERO), None)
        if year is None:
            continue
        has_times = any(isinstance(cell, dt.time) for cell in cells)
        if not has_times and dates[-1].year != year:  # A series of real dates from that year.
            continue
        latest = dt.timedelta.min
        for row in rows:
            if isinstance(row[place], dt.date | dt.time):
                row[place] = latest = _elapsed(row[place], _DAY_ZERO[year], latest)


def _elapsed(cell: dt.date | dt.time, day_zero: dt.datetime, latest: dt.timedelta) -> dt.timedelta:
    if isinstance(cell, dt.time):
        return dt.datetime.combine(day_zero, cell) - day_zero
    time = cell.time() if isinstance(cell, dt.datetime) else dt.time()
    moment = dt.datetime.combine(cell, time)
    elapsed = moment - day_zero
    # The 1900 system counts a 29 February that never was. That day arrives as a second 28th.
    is_day_60 = moment.date() == _DAY_59 and elapsed <= latest
    is_later = day_zero.year < 1900 and moment.date() > _DAY_59
    return elapsed + dt.timedelta(days=is_day_60 or is_later)


def _as_text(cell: Any) -> str:
    """For finding the layout only."""
    shown = str(cell)
    return '"' + shown.replace('"', '""') + '"' if '"' in shown else shown
