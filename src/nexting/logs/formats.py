"""Logs that are not delimited text: Parquet, NumPy, JSON Lines and Excel."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from nexting.errors import InputError
from nexting.extras import require
from nexting.logs import source
from nexting.logs.columns import Columns
from nexting.logs.delimited import DelimitedTable
from nexting.logs.findings import Findings
from nexting.logs.options import LogOptions
from nexting.logs.records import check_width
from nexting.logs.roles import SAMPLE_ROWS, find_column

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
        sample = pd.concat([frame.astype(object) for frame in head]).iloc[:SAMPLE_ROWS]
        if description == "JSON Lines":  # A key that comes only later is no column.
            sample = sample.dropna(axis=1, how="all")
        check_width(sample.shape[1])
        self.description, self.place = description, place
        self.names, self.units = list(map(str, sample.columns)), list[str]()
        cells = sample.to_numpy(object, na_value="").tolist()
        self.sample = [[str(cell).strip() for cell in row] for row in cells]
        self._keys, self._frames = sample.columns, chain(head, frames)

    def frames(self, columns: Columns, findings: Findings) -> Iterator[pd.DataFrame]:
        """The rows, a chunk at a time."""
        for frame in self._frames:
            same = frame if frame.columns.equals(self._keys) else frame.reindex(columns=self._keys)
            yield same.set_axis(range(len(self._keys)), axis=1)


def open_table(
    stream: IO[bytes], path: str, options: LogOptions, findings: Findings
) -> DelimitedTable | TypedTable:
    """A file's table, in the format that its extension names."""
    suffix = source.suffix(path)
    if suffix in _WORKBOOKS:
        return _sheet(stream, options)
    if options.sheet is not None:
        raise InputError("it is not a workbook, so it has no sheets; leave out --sheet")
    if suffix in (".parquet", ".pq"):
        return TypedTable(_numbered(_parquet(stream)), "Parquet", "row")
    if suffix in (".npy", ".npz"):
        return TypedTable(_numbered(_arrays(path)), "NumPy", "row")
    chunks = source.chunks(stream, path, options.encoding)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return TypedTable(_json_lines(chunks, findings), "JSON Lines", "line")
    return DelimitedTable(chunks, options)


def _sheet(stream: IO[bytes], options: LogOptions) -> DelimitedTable:
    """A sheet has titles and units as text has, so it is read as the text that it would export."""
    calamine = require("python_calamine", "excel", "reading a workbook")
    with _as_format("a workbook", calamine.CalamineError):
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        names = book.sheet_names
        if options.sheet is None:
            name = next((n for n in names if book.get_sheet_by_name(n).height), names[0])
        else:
            name = _sheet_name(str(options.sheet), names)
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    text = "".join("\t".join(map(_exported, row)) + "\n" for row in rows)
    table = DelimitedTable(iter([text]), replace(options, delimiter="\t"))
    others = f" of {len(names)} (--sheet names another)" if len(names) > 1 else ""
    table.description = f"sheet {name!r}{others}, {table.description.partition(', ')[2]}"
    return table


def _sheet_name(told: str, names: list[str]) -> str:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    try:
        return (
            numbered[told] if told in numbered and told not in names else find_column(told, names)
        )
    except InputError as error:
        raise InputError(str(error).replace("column", "sheet", 1)) from error


def _exported(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    text = " ".join(source.cleaned(str(cell)).split())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def _parquet(stream: IO[bytes]) -> Iterator[pd.DataFrame]:
    parquet = require("pyarrow.parquet", "parquet", "reading Parquet")
    with _as_format("Parquet", require("pyarrow", "parquet", "reading Parquet").ArrowException):
        file = parquet.ParquetFile(stream, pre_buffer=False)
        check_width(len(file.schema_arrow))
        for batch in file.iter_batches(_chunk_rows(len(file.schema_arrow)), use_threads=False):
            yield batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def _arrays(path: str) -> Iterator[pd.DataFrame]:
    with _as_format("a NumPy file of numbers", zipfile.BadZipFile, zlib.error, EOFError):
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


def _json_lines(chunks: Iterator[str], findings: Findings) -> Iterator[pd.DataFrame]:
    decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
    first, found = 1, False
    for chunk in chunks:
        rows = {}
        for number, line in enumerate(chunk.split("\n"), first):
            if (row := _json_row(decode, line)) is not None:
                rows[number], found = row, True
            elif line.strip():
                findings.add("skipped", "no JSON object", number, example=line)
        if not found and chunk.strip():
            raise InputError("it is not JSON Lines, which has one {...} object on each line")
        first += chunk.count("\n")
        check_width(len(set().union(*rows.values())))
        yield pd.DataFrame(list(rows.values()), np.array(list(rows), int), dtype=object)


def _json_row(decode: Callable[[str], Any], line: str) -> dict[str, Any] | None:
    try:
        row = decode(line)
        return dict(_flat(row, "")) or None if isinstance(row, dict) else None
    except (ValueError, RecursionError):
        return None


def _flat(value: dict[str, Any] | list[Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Nested values under names such as `imu.accel.1`."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
        if isinstance(item, dict | list):
            yield from _flat(item, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", "" if item is None else item


def _numbered(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    first = 1
    for frame in frames:
        yield frame.set_axis(range(first, first + len(frame)))
        first += len(frame)


def _chunk_rows(width: int) -> int:
    return min(source.CHUNK_LINES, _CHUNK_CELLS // max(width, 1))


@contextmanager
def _as_format(name: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*errors, OSError, ValueError) as error:
        reason = str(error).partition(". ")[0]
        raise InputError(f"it is not {name} ({reason}); if it is text, name it .csv") from error
