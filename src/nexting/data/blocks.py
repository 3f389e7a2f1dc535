"""A table's raw cells as a block of named numbers, with all that was odd in them counted."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats, Ints
from nexting.data.cells import MISSING_WORDS, label, plain_numbers, to_number
from nexting.data.columns import Columns, reordered
from nexting.data.dates import iso_moments
from nexting.data.findings import Findings
from nexting.data.options import LogOptions
from nexting.data.stamps import TimeColumn
from nexting.errors import InputError

Texts = NDArray[np.object_]

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|mean|average)\b", re.IGNORECASE)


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
    """A column's values; and, by row, the text that stood where it has none."""

    values: NDArray[Any]
    words: dict[int, str]

    def only(self, kept: Bools) -> "_Read":
        rows = np.cumsum(kept) - 1
        words = {int(rows[row]): word for row, word in self.words.items() if kept[row]}
        return _Read(self.values[kept], words)


def to_block(raw: pd.DataFrame, columns: Columns, options: LogOptions, findings: Findings) -> Block:
    """Read a frame that is indexed by line and has its columns by place."""
    lines, stamps, time = raw.index.to_numpy(np.int64), None, columns.time
    read = {
        name: _numbers(raw[place], lines, columns.decimal, options.words)
        for name, place in columns.numbers.items()
    }
    if time:
        stamps = _texts(raw[time.places[0]])
        for place in time.places[1:]:
            stamps = stamps + " " + _texts(raw[place])
        read[time.name] = _times(stamps, lines, time, options.words)
    if not (kept := _rows(read, lines, findings)).all():
        read = {name: column.only(kept) for name, column in read.items()}
        raw, lines, stamps = raw[kept], lines[kept], None if stamps is None else stamps[kept]
    data: dict[str, Any] = {name: _labels(raw[place]) for name, place in columns.labels.items()}
    for name, (values, words) in read.items():
        if name in columns.numbers and options.markers:
            values = np.where(np.isin(values, options.markers), np.nan, values)
        data[name], blank = values, np.isnan(values)
        if words:
            first = next(iter(words))
            findings.add("text", repr(name), int(lines[first]), len(words), words[first])
            blank[list(words)] = False
        topic = ("missing", repr(name)) if name in columns.numbers else ("time", "it is missing")
        findings.add_each(*topic, lines[blank])
    return Block(pd.DataFrame({name: data[name] for name in columns.names}), stamps, lines)


def _rows(read: dict[str, _Read], lines: Ints, findings: Findings) -> Bools:
    """Which lines are rows. The others hold only words, or a spreadsheet's totals."""
    kept = np.ones(len(lines), bool)
    first_words = {row: w for column in reversed(read.values()) for row, w in column.words.items()}
    if not first_words or len(read) < 2:
        return kept
    empty = np.all([np.isnan(column.values) for column in read.values()], axis=0)
    for row, word in sorted(first_words.items()):
        if empty[row] and _is_reordered({n: c.words.get(row) for n, c in read.items()}):
            raise reordered(int(lines[row]))
        if empty[row] or _TOTAL.match(word):
            kept[row] = False
            what = "no number" if empty[row] else "a summary"
            findings.add("skipped", what, int(lines[row]), example=word)
    return kept


def _is_reordered(words: dict[str, str | None]) -> bool:
    return sum(word in words and word != name for name, word in words.items()) > 1


def _texts(column: "pd.Series[Any]") -> Texts:
    cells: Texts = column.to_numpy(object)
    with suppress(TypeError):  # Not all are text.
        return np.fromiter(map(str.strip, cells.tolist()), object, len(cells))
    return np.array([str(cell).strip() for cell in np.where(column.isna(), "", cells)], object)


def _labels(column: "pd.Series[Any]") -> "pd.Series[Any]":
    codes, kinds = pd.factorize(column)
    return pd.Series(np.array([*map(label, kinds), None], object)[codes], dtype=object)


def _numbers(
    column: "pd.Series[Any]", lines: Ints, decimal: str | None, missing: tuple[str, ...]
) -> _Read:
    if column.dtype.kind in "biuf":
        return _Read(_finite(column.to_numpy(np.float64, na_value=np.nan)), {})
    return _parsed(_texts(column), lines, decimal, missing)


def _parsed(cells: Texts, lines: Ints, decimal: str | None, missing: tuple[str, ...]) -> _Read:
    texts = cells.tolist()
    if (plain := plain_numbers(texts, decimal)) is not None:
        return _Read(_finite(plain), {})
    values = _each(lambda cell: to_number(cell, decimal), texts, lines)
    return _Read(_finite(np.array(values, np.float64)), _words(values, texts, missing))


def _finite(values: Floats) -> Floats:
    finite = values + 0.0  # Whether -0 keeps its sign must not hang on how it was read.
    finite[np.isinf(finite)] = np.nan
    return finite


@np.errstate(over="ignore")
def _times(stamps: Texts, lines: Ints, time: TimeColumn, missing: tuple[str, ...]) -> _Read:
    if time.kind == "number":
        values, words = _parsed(stamps, lines, time.decimal, missing)
        return _Read(_finite(values * time.scale), words)
    texts = stamps.tolist()
    if time.kind == "date" and (moments := iso_moments(texts)) is not None:
        return _Read(moments, {})
    ticks = _each(time.microseconds, texts, lines)
    words = _words(ticks, texts, (*missing, *MISSING_WORDS, " ", "NaT"))
    return _Read(np.array(ticks, "M8[us]" if time.kind == "date" else "m8[us]"), words)


def _words(values: list[Any], cells: list[str], missing: tuple[str, ...]) -> dict[int, str]:
    """The cells that could not be read, and that are not a word for "missing"."""
    unread = (row for row, value in enumerate(values) if value is None)
    return {row: cells[row] for row in unread if cells[row] not in missing}


def _each(read: Callable[[str], Any], cells: list[str], lines: Ints) -> list[Any]:
    values = []
    try:
        for cell in cells:
            values.append(read(cell))
    except InputError as error:
        raise InputError(f"line {lines[len(values)]}: {error}") from error
    return values
