"""A file's table, in the format that its extension names: text, Parquet, NumPy or Excel."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from nexting.data import source
from nexting.data.cells import to_number
from nexting.data.columns import Columns
from nexting.data.delimited import DelimitedTable
from nexting.data.findings import Findings
from nexting.data.json_lines import json_frames
from nexting.data.options import LogOptions
from nexting.data.records import check_width
from nexting.data.roles import SAMPLE_ROWS, matches
from nexting.errors import InputError, unknown
from nexting.extras import require

_CHUNK_CELLS = 1_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class TypedTable:
    """A table whose format names its columns. It is used as a `DelimitedTable` is."""

    def __init__(self, frames: Iterator[pd.DataFrame], description: str, place: str) -> None:
        head: list[pd.DataFrame] = []
        while sum(map(len, head)) < SAMPLE_ROWS and (frame := next(frames, None)) is not None:
            head.append(frame)
        if not sum(map(len, head)):
            raise InputError("it holds no rows")
        sample = pd.concat([frame.iloc[:SAMPLE_ROWS].astype(object) for frame in head])
        self.description, self.place = description, place
        self.names, self.units = list(map(str, sample.columns)), list[str]()
        cells = sample.iloc[:SAMPLE_ROWS].to_numpy(object, copy=True, na_value="").tolist()
        self.sample = [[str(cell).strip() for cell in row] for row in cells]
        self._frames = chain(head, frames)

    def frames(self, columns: Columns) -> Iterator[pd.DataFrame]:
        """The rows, a chunk at a time."""
        return (frame.set_axis(range(len(self.names)), axis=1) for frame in self._frames)


def open_table(
    stream: IO[bytes], path: str, options: LogOptions, findings: Findings
) -> DelimitedTable | TypedTable:
    """Read as far as the table's first rows."""
    suffix = source.suffix(path)
    if suffix in _WORKBOOKS:
        return _sheet(stream, options, findings)
    if options.sheet is not None:
        raise InputError("it is not a workbook, so it has no sheets; leave out --sheet")
    if suffix in (".parquet", ".pq"):
        return TypedTable(_numbered(_parquet(stream)), "Parquet", "row")
    if suffix in (".npy", ".npz"):
        return TypedTable(_numbered(_arrays(path)), "NumPy", "row")
    chunks = source.chunks(stream, path, options.encoding)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return TypedTable(json_frames(chunks, findings), "JSON Lines", "line")
    return DelimitedTable(chunks, options, findings)


def _sheet(stream: IO[bytes], options: LogOptions, findings: Findings) -> DelimitedTable:
    """A sheet has titles and units as text has, so it is read as the text that it would export."""
    calamine = require("python_calamine", "excel", "reading a workbook")
    with _as_format("a workbook"):
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        if not (names := book.sheet_names):
            raise InputError("it has no sheets")
        if options.sheet is None:
            name = next((n for n in names if _holds_numbers(book.get_sheet_by_name(n))), names[0])
        else:
            name = _sheet_name(str(options.sheet), names)
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    text = "".join("\t".join(map(_exported, row)) + "\n" for row in rows)
    table = DelimitedTable(iter([text]), replace(options, delimiter="\t"), findings)
    others = f" of {len(names)} (--sheet names another)" if len(names) > 1 else ""
    table.description = f"sheet {name!r}{others}, {table.description.partition(', ')[2]}"
    return table


def _holds_numbers(sheet: Any) -> bool:
    """Whether most of a sheet's first rows hold a number, as those of notes do not."""
    rows = [row for row in sheet.to_python(nrows=SAMPLE_ROWS) if any(cell != "" for cell in row)]
    numbered = sum(
        any(cell != "" and to_number(str(cell), ".") is not None for cell in row) for row in rows
    )
    return 2 * numbered > len(rows)


def _sheet_name(told: str, names: list[str]) -> str:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    if found := matches(told, names):
        return found[0]
    if told not in numbered:
        raise unknown("sheet", told, names)
    return numbered[told]


def _exported(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    text = " ".join(source.cleaned(str(cell)).split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def _parquet(stream: IO[bytes]) -> Iterator[pd.DataFrame]:
    parquet = require("pyarrow.parquet", "parquet", "reading Parquet")
    with _as_format("Parquet"):
        file = parquet.ParquetFile(stream, pre_buffer=False)
        check_width(len(file.schema_arrow))
        for batch in file.iter_batches(_chunk_rows(len(file.schema_arrow)), use_threads=False):
            yield batch.to_pandas(
                ignore_metadata=True, integer_object_nulls=True, timestamp_as_object=True
            )


def _arrays(path: str) -> Iterator[pd.DataFrame]:
    with _as_format("a NumPy file of numbers"):
        loaded = np.load(Path(path).expanduser(), mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {"": loaded}
        else:
            with loaded:
                arrays = {name: np.asarray(loaded[name]) for name in loaded.files}
    arrays = {name: array for name, array in arrays.items() if array.ndim}
    columns: dict[str, Any] = {}
    for name, array in arrays.items():
        columns |= _array_columns(name if len(arrays) > 1 or array.ndim == 1 else "", array)
    check_width(len(columns))
    if len(lengths := {len(column) for column in columns.values()}) > 1:
        raise InputError(
            f"its arrays have {min(lengths):,} to {max(lengths):,} rows; make them equal"
        )
    size = _chunk_rows(len(columns))
    for start in range(0, max(lengths, default=0), size):
        yield pd.DataFrame({n: _native(c[start : start + size]) for n, c in columns.items()})


def _array_columns(name: str, array: Any) -> dict[str, Any]:
    if array.dtype.names:
        fields = (_array_columns(field, array[field]) for field in array.dtype.names)
        return {key: column for field in fields for key, column in field.items()}
    if array.ndim > 2:
        raise InputError(f"it holds an array of shape {array.shape}; save it as (rows, signals)")
    if array.ndim == 1:
        return {name or "1": array}
    check_width(array.shape[1])
    return {f"{name}.{n}".lstrip("."): column for n, column in enumerate(array.T, 1)}


def _native(column: Any) -> Any:
    return column.astype(column.dtype.newbyteorder("="))


def _numbered(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    first = 1
    for frame in frames:
        yield frame.set_axis(range(first, first + len(frame)))
        first += len(frame)


def _chunk_rows(width: int) -> int:
    return min(source.CHUNK_LINES, _CHUNK_CELLS // max(width, 1))


@contextmanager
def _as_format(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Other libraries' readers fail in many ways on a damaged file.
        reason = str(error).partition("\n")[0].partition(". ")[0][:100]
        raise InputError(f"it is not {name} ({reason}); if it is text, name it .csv") from error
