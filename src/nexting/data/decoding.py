"""The vectorised decoder: rows of cells to a `Block`. It follows a schema and decides nothing."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats
from nexting.data.block import Block
from nexting.data.cells import missing_numbers
from nexting.data.clock import Clock
from nexting.data.column_numbers import mark_missing, parse_numbers
from nexting.data.labels import labels
from nexting.data.log_warnings import Topic
from nexting.data.schema import Schema
from nexting.data.stamp_parser import ParsedStamps
from nexting.errors import InputError

SUMMARY = re.compile(r"(grand )?(totals?|sum|summe|mean|average)\b", re.IGNORECASE)
"""How a spreadsheet's line of totals starts. Such a line is no row."""

Words = dict[str, dict[int, str]]
"""By column and then by row, the text that stood where a number or a time should be."""


class Chunk(NamedTuple):
    """Some rows of a table, as its format gave them.

    Attributes:
        columns: The cells of each column, by its position in a row.
        lines: What messages call each row.
        progress: The fraction of the source that has been read.
        frame: The frame that the cells came from, if any. Its stamps still have their time zone.
    """

    columns: Sequence[NDArray[Any]] | Mapping[int, NDArray[Any]]
    lines: Any
    progress: float = 0.0
    frame: pd.DataFrame | None = None


class Decoder:
    """Decodes the columns `names`, and the schema's time and labels."""

    def __init__(
        self, schema: Schema, names: Sequence[str], clock: Clock, max_magnitude: float
    ) -> None:
        self._schema = schema
        self._names = names
        self._clock = clock
        self._places = schema.places()
        self._markers = missing_numbers(schema.missing, schema.decimal)
        self._max_magnitude = max_magnitude

    def decode_strictly(self, chunk: Chunk) -> Block:
        """Every row gives a row. Text among the numbers is refused before anything changes."""
        values, words = self._numbers(chunk)
        for name, texts in words.items():
            for row, text in texts.items():
                raise not_a_number(name, text, f" on row {chunk.lines[row]}")
        return self._block(chunk, values, self._stamps(chunk), slice(None))

    def decode(self, chunk: Chunk) -> Block:
        """Text among the numbers is missing, and lines that are no rows are left out."""
        values, words = self._numbers(chunk)
        stamps = self._stamps(chunk)
        if stamps and self._schema.time:
            words[self._schema.time.name] = stamps.words
        is_row = self._find_rows(values, stamps, words, chunk.lines)
        self._count_missing(values, stamps, words, is_row, chunk.lines)
        return self._block(chunk, values, stamps, slice(None) if is_row.all() else is_row)

    def _numbers(self, chunk: Chunk) -> tuple[Floats, Words]:
        schema = self._schema
        by_column = np.empty((len(self._names), len(chunk.lines)))
        words = {}
        for index, name in enumerate(self._names):
            cells = chunk.columns[self._places[name]]
            parsed = parse_numbers(cells, chunk.lines, schema.decimal, schema.missing)
            by_column[index] = parsed.values
            mark_missing(by_column[index], self._markers, self._max_magnitude)
            words[name] = parsed.words
        return by_column.T, words

    def _stamps(self, chunk: Chunk) -> ParsedStamps | None:
        if (parser := self._clock.parser) is None:
            return None
        parts = [chunk.columns[self._places[name]] for name in parser.time.parts]
        parsed = parser.parse(parts, chunk.lines)
        if chunk.frame is None or parsed.stamps.dtype.kind not in "mM":
            return parsed
        as_given: Any = chunk.frame.iloc[:, self._places[parser.time.parts[0]]].array
        return parsed._replace(stamps=as_given)

    def _block(
        self, chunk: Chunk, values: Floats, stamps: ParsedStamps | None, rows: Bools | slice
    ) -> Block:
        schema = self._schema
        lines = chunk.lines[rows]
        texts = {name: labels(chunk.columns[self._places[name]][rows]) for name in schema.labels}
        seconds = np.full(len(lines), np.nan)
        if stamps and schema.time:
            stamps = ParsedStamps(stamps.stamps[rows], stamps.times[rows], {})
            seconds = schema.time.to_seconds(stamps.times)
        episodes = texts[schema.episode] if schema.episode else None
        return Block(
            values=values[rows],
            seconds=seconds,
            starts=self._clock.next_rows(seconds, episodes, lines),
            labels=texts,
            lines=lines,
            stamps=stamps.stamps if stamps else None,
            times=stamps.times if stamps else None,
            progress=chunk.progress,
        )

    def _find_rows(
        self, values: Floats, stamps: ParsedStamps | None, words: Words, lines: Any
    ) -> Bools:
        """Which lines are rows. The others hold only words, or a spreadsheet's totals."""
        is_row = np.ones(len(lines), bool)
        first_words = {row: w for texts in reversed(words.values()) for row, w in texts.items()}
        if not first_words or len(words) < 2:
            return is_row
        is_empty = np.asarray(np.isnan(values).all(axis=1))
        if stamps:
            is_empty &= np.isnan(stamps.times)
        for row, word in sorted(first_words.items()):
            if is_empty[row] and _names_other_columns(words, row):
                raise reordered_header(lines[row])
            if is_empty[row] or SUMMARY.match(word):
                is_row[row] = False
                what = "no number" if is_empty[row] else "a summary"
                self._clock.warnings.add_text(Topic.SKIPPED, what, lines[row], word)
        return is_row

    def _count_missing(
        self, values: Floats, stamps: ParsedStamps | None, words: Words, is_row: Bools, lines: Any
    ) -> None:
        warnings = self._clock.warnings
        columns = [
            (n, v, Topic.MISSING, repr(n)) for n, v in zip(self._names, values.T, strict=True)
        ]
        if stamps and self._schema.time:
            columns.append((self._schema.time.name, stamps.times, Topic.UNEVEN, "it is missing"))
        for name, column, topic, what in columns:
            is_blank = np.isnan(column) & is_row
            if rows := [row for row in words[name] if is_row[row]]:
                text = words[name][rows[0]]
                warnings.add_text(Topic.TEXT, repr(name), lines[rows[0]], text, len(rows))
                is_blank[rows] = False
            warnings.add_each(topic, what, lines[is_blank])


def _names_other_columns(words: Words, row: int) -> bool:
    """Whether a line holds the names of at least two columns, each in another's position."""
    found = {name: texts.get(row) for name, texts in words.items()}
    return sum(word in words and word != name for name, word in found.items()) > 1


def not_a_number(name: str, cell: object, place: str = "") -> InputError:
    """The error for text in a column that is in use."""
    return InputError(
        f"{name!r} is {reprlib.repr(cell)}{place}, which is not a number; "
        "if it means that there is no value, give it as missing= or --missing"
    )


def reordered_header(line: int) -> InputError:
    """The error for a repeated header after which each signal would be taken for another."""
    return InputError(f"line {line} names the columns in another order; split the log there")
