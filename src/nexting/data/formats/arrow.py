"""Parquet files, folders of Parquet parts, and Feather files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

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
from nexting.extras import require

MAX_LIST_ITEMS = 64
"""A column of longer lists, such as images or scans, is left out."""


def open_parquet(source: Source) -> Table:
    """A file, or the parts in a folder in the order of their names."""
    folder = Path(source.path).expanduser()
    files: list[Any] = _parts(folder) if folder.is_dir() else [source.stream]
    return FrameTable(numbered(_frames(_parquet_batches(files), "Parquet")), "Parquet", "row")


def open_feather(source: Source) -> Table:
    """A Feather file, which is Arrow's own format."""
    return FrameTable(numbered(_frames(_feather_batches(source), "Feather")), "Feather", "row")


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


def _feather_batches(source: Source) -> Iterator[Any]:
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
