"""`read_log`: a whole log as a frame."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from nexting.data.block import Block
from nexting.data.log_warnings import warn
from nexting.data.names import listed, select_columns
from nexting.data.opening import as_paths, open_as_file
from nexting.data.options import ReadOptions, Request, column_names
from nexting.data.schema import Schema
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.options import declared


def read_log(
    path: PathLike | Sequence[PathLike],
    *,
    time: str | Literal[False] | None = None,
    rate: float | None = None,
    episode: str | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    time_unit: str | None = None,
    header: int | None = None,
    sheet: str | int | None = None,
    time_format: str | None = None,
    resample: float | str | None = None,
    series: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read a recording as a robot, a logger or a spreadsheet saved it.

    Whatever is not given is decided from the first 1,000 rows. Anything irregular, such as missing
    values or uneven time, gives one `LogWarning` for each kind, with its count and first line.

    Args:
        path: A file in any format that the manual lists, or several. Files with the same columns
            follow one another. Others are joined on time.
        time: The time column, if it is not found by itself. False ignores every clock.
        rate: Rows a second. By default, measured from the time column.
        episode: A column whose every change starts an episode. It is kept even if it holds text.
        missing: A number or word that means that there is no value, or a list of them.
        encoding: The encoding of text that is not UTF-8.
        delimiter: What separates cells: one sign, `"tab"`, or `"space"` for runs of spaces.
        decimal: `"."` reads `1,234` as 1234, and `","` as 1.234.
        day_first: Whether `03/04/2024` is 3 April.
        time_unit: The unit of a numeric time column, from `"ns"` to `"d"`.
        header: The line that names the columns, counted from 1; or 0 for none.
        sheet: A workbook's sheet, by name or by number from 1.
        time_format: The `strptime` format of the time column.
        resample: Make one row a tick from the latest samples: `"100Hz"`, or a period as `"10ms"`.
            A source with several clocks always is, by default at its fastest channel's rate.
        series: For long format: the column that names the signal on each row, or a list.
        exclude: Names or patterns of columns to leave out.
        columns: Names or patterns of the columns to load. By default, all.

    Returns:
        A frame that `Predictor.run` takes as it is: the time column, and every numeric column as
        float64 with NaN where a value is missing. Text and empty columns are left out.
        `attrs["rate"]` is the rate in Hz or None, and `attrs["notes"]` says what was decided.

    Raises:
        InputError: The file cannot be read, or could be read in two ways.
    """
    arguments = locals()
    options = ReadOptions(**{name: arguments[name] for name in declared(ReadOptions)})
    wanted = None if columns is None else column_names("columns", columns)
    request = Request(inputs=wanted, max_magnitude=math.inf)
    if (paths := as_paths(path)) is None:
        raise InputError(f"the log is a {type(path).__name__}; give a file's path")
    with open_as_file(paths, options, request) as log:
        schema = log.schema
        names = list(schema.numbers)
        if wanted is not None:
            names = select_columns(wanted, [*schema.numbers, *filter(None, [schema.time_name])])
        names = [name for name in schema.numbers if name in names and name not in schema.excluded]
        frame = pd.concat(
            [_frame(block, schema, names) for block in log.blocks()], ignore_index=True
        )
    empty = [name for name in names if not frame[name].count()]
    if unused := [*(schema.text if wanted is None else ()), *empty]:
        warn(f"columns of text, or with no value, are left out: {listed(unused)}")
    frame = frame.drop(columns=empty)
    frame.attrs["rate"] = schema.rate
    frame.attrs["notes"] = "\n".join(log.notes())
    return frame


def _frame(block: Block, schema: Schema, names: list[str]) -> pd.DataFrame:
    """A block's columns, in the file's order."""
    places = {name: place for place, name in enumerate(schema.numbers)}
    columns: dict[str, Any] = {name: block.values[:, places[name]] for name in names}
    for name, labels in block.labels.items():
        columns[name] = pd.Series([label or None for label in labels], dtype=np.dtype(object))
    order = schema.places()
    if schema.time:
        columns[schema.time.name] = block.times
        order[schema.time.name] = order.get(schema.time.parts[-1], -1)
    return pd.DataFrame({name: columns[name] for name in sorted(columns, key=order.__getitem__)})
