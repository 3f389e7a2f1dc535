"""A table's raw cells as a block of named numbers, with all that was odd in them counted."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats, Ints
from nexting.errors import InputError
from nexting.logs.cells import MISSING_WORDS, label, to_number
from nexting.logs.columns import Columns
from nexting.logs.findings import Findings
from nexting.logs.options import LogOptions
from nexting.logs.stamps import TimeColumn

Texts = NDArray[np.object_]

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|mean|average)\b", re.IGNORECASE)
_NO_TIME = np.iinfo(np.int64).min


class Block(NamedTuple):
    """Some consecutive rows of a log.

    Attributes:
        frame: Signals as float64 with NaN where missing, the time, and labels as text or None.
        stamps: The time as it was written, where there is a time column.
        lines: Each row's line in the file.
        done: The fraction of the file read so far.
    """

    frame: pd.DataFrame
    stamps: Texts | None
    lines: Ints
    done: float = 0.0


class _Read(NamedTuple):
    """A column's values; and, for those that are missing, which were text and what they said."""

    values: NDArray[Any]
    text: Bools
    cells: Texts | None


def to_block(raw: pd.DataFrame, columns: Columns, options: LogOptions, findings: Findings) -> Block:
    """Read a frame that is indexed by line and has its columns by place."""
    lines, stamps = raw.index.to_numpy(np.int64), None
    read = {
        name: _numbers(raw[place], lines, columns.decimal, options.words)
        for name, place in columns.numbers.items()
    }
    if time := columns.time:
        stamps = _texts(raw[time.places[0]])
        for place in time.places[1:]:
            stamps = stamps + " " + _texts(raw[place])
        read[time.name] = _times(stamps, lines, time, options.words)
    absent = {name: pd.isna(column.values) for name, column in read.items()}
    kept = _rows(read, absent, columns, lines, findings)
    data = {name: _labels(raw[place]) for name, place in columns.labels.items()}
    for name, (values, text, cells) in read.items():
        if name in columns.numbers and options.markers:
            absent[name] |= np.isin(values, options.markers)
            values = np.where(absent[name], np.nan, values)
        data[name] = values
        for topic, odd in (("text", text), ("missing", absent[name] & ~text)):
            if odd.any() and len(found := np.flatnonzero(odd & kept)):
                example = cells[found[0]] if topic == "text" and cells is not None else None
                findings.add(topic, repr(name), int(lines[found[0]]), len(found), example)
    rows = slice(None) if kept.all() else kept
    series = {n: pd.Series(data[n][rows], dtype=data[n].dtype, copy=False) for n in columns.names}
    return Block(pd.DataFrame(series), None if stamps is None else stamps[rows], lines[rows])


def _rows(
    read: dict[str, _Read],
    absent: dict[str, Bools],
    columns: Columns,
    lines: Ints,
    findings: Findings,
) -> Bools:
    """Which lines are rows. The others hold only words, or a spreadsheet's totals."""
    kept = np.ones(len(lines), bool)
    worded = [column for column in read.values() if column.text.any()]
    if not worded or len(columns.names) < 2:
        return kept
    empty = np.all(list(absent.values()), axis=0) & (len(read) > 1)
    for row in np.flatnonzero(np.any([column.text for column in worded], axis=0)):
        word = next(c.cells[row] for c in worded if c.text[row] and c.cells is not None)
        if empty[row] or _TOTAL.match(word):
            kept[row] = False
            what = "no number" if empty[row] else "a summary"
            findings.add("skipped", what, int(lines[row]), example=word)
    return kept


def _texts(column: "pd.Series[Any]") -> Texts:
    cells = column.to_numpy(object, na_value="").tolist()
    return np.array([str(cell).strip() for cell in cells], object)


def _labels(column: "pd.Series[Any]") -> NDArray[Any]:
    codes, kinds = pd.factorize(column)
    labels: Texts = np.array([*map(label, kinds), None], object)[codes]
    return labels


def _numbers(
    column: "pd.Series[Any]", lines: Ints, decimal: str | None, missing: tuple[str, ...]
) -> _Read:
    if column.dtype.kind in "biuf":
        return _finite(column.to_numpy(np.float64, na_value=np.nan))
    return _parsed(_texts(column), lines, decimal, missing)


def _parsed(cells: Texts, lines: Ints, decimal: str | None, missing: tuple[str, ...]) -> _Read:
    joined = "".join(cells.tolist())
    if "_" not in joined and not (decimal == "," and "." in joined):
        with suppress(ValueError):
            return _finite(cells.astype(np.float64))
    values = np.array(_each(lambda cell: to_number(cell, decimal), cells, lines), object)
    text = _among(np.equal(values, np.array(None)), cells, missing)
    return _Read(_finite(values.astype(np.float64)).values, text, cells)


def _finite(values: Floats) -> _Read:
    if (infinite := np.isinf(values)).any():
        values = np.where(infinite, np.nan, values)
    return _Read(values, np.zeros(len(values), bool), None)


def _times(stamps: Texts, lines: Ints, time: TimeColumn, missing: tuple[str, ...]) -> _Read:
    if time.kind == "number":
        read = _parsed(stamps, lines, time.decimal, missing)
        with np.errstate(over="ignore"):
            return read._replace(values=read.values * time.scale)
    read_out = _each(time.microseconds, stamps, lines)
    ticks = np.array([_NO_TIME if tick is None else tick for tick in read_out], np.int64)
    text = _among(ticks == _NO_TIME, stamps, (*missing, *MISSING_WORDS, " ", "NaT"))
    return _Read(ticks.view("M8[us]" if time.kind == "date" else "m8[us]"), text, stamps)


def _among(unread: Bools, cells: Texts, missing: tuple[str, ...]) -> Bools:
    """Which unread cells are text, and not a word for "missing"."""
    unread[unread] = [cell not in missing for cell in cells[unread]]
    return unread


def _each(read: Callable[[str], Any], cells: Texts, lines: Ints) -> list[Any]:
    values = []
    try:
        for cell in cells.tolist():
            values.append(read(cell))
    except InputError as error:
        raise InputError(f"line {lines[len(values)]}: {error}") from error
    return values
