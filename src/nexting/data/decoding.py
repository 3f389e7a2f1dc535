"""The two decoders, which turn cells into a `Block`: one for many rows, and one for a single row.

Both follow a schema, and a property test shows that they agree.
"""

import math
import re
import reprlib
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats
from nexting.data.cells import (
    DecimalMark,
    cell_text,
    column_labels,
    mark_missing,
    missing_numbers,
    parse_numbers,
    plain_numbers,
    to_number,
)
from nexting.data.log_warnings import Topic
from nexting.data.schema import Block, Chunk, Schema
from nexting.data.stamps import ParsedStamps
from nexting.data.time import Clock
from nexting.data.values import LabelNumbers
from nexting.errors import InputError

_SUMMARY = re.compile(r"(grand )?(totals?|sum|summe|mean|average)\b", re.IGNORECASE)
"""How a spreadsheet's line of totals starts. Such a line is no row."""

Words = dict[str, dict[int, str]]
"""By column and then by row, the text that stood where a number or a time should be."""


class Decoder:
    """Decodes the columns `names`, and the schema's time and labels, a chunk at a time."""

    def __init__(
        self,
        schema: Schema,
        names: Sequence[str],
        clock: Clock,
        max_magnitude: float,
        label_numbers: LabelNumbers,
    ) -> None:
        self._schema = schema
        self._names = names
        self._clock = clock
        self._places = schema.places()
        self._markers = missing_numbers(schema.missing, schema.decimal)
        self._max_magnitude = max_magnitude
        self._label_numbers = label_numbers
        self._last_row = np.empty(0)

    def decode_strictly(self, chunk: Chunk) -> Block:
        """Every row gives a row. Text among the numbers is refused before anything changes."""
        values, words = self._numbers(chunk)
        for name, texts in words.items():
            for row, text in texts.items():
                raise _not_a_number(name, text, f" on row {chunk.lines[row]}")
        return self._block(chunk, values, self._stamps(chunk), slice(None))

    def decode(self, chunk: Chunk) -> Block:
        """Text among the numbers is missing, and lines that are no rows are left out."""
        values, words = self._numbers(chunk)
        stamps = self._stamps(chunk)
        if stamps and self._schema.time:
            words[self._schema.time.name] = stamps.words
        is_row = self._find_rows(values, stamps, words, chunk.lines)
        if stamps and self._schema.drops_repeats:
            is_row &= ~self._find_repeats(values, stamps, chunk.lines)
        self._count_missing(values, stamps, words, is_row, chunk.lines)
        return self._block(chunk, values, stamps, slice(None) if is_row.all() else is_row)

    def _cells(self, chunk: Chunk, name: str) -> NDArray[Any]:
        return chunk.columns[self._places[name]]

    def _numbers(self, chunk: Chunk) -> tuple[Floats, Words]:
        schema = self._schema
        by_column = np.empty((len(self._names), len(chunk.lines)))
        words = {}
        for index, name in enumerate(self._names):
            if name in self._label_numbers.labelled:
                by_column[index] = np.nan  # `_block` numbers the labels of the true rows.
                continue
            cells = self._cells(chunk, name)
            if name in schema.switches:
                parsed = self._label_numbers.switches(name, cells, chunk.lines, schema.decimal)
            else:
                parsed = parse_numbers(cells, chunk.lines, schema.decimal, schema.missing)
            by_column[index] = parsed.values
            mark_missing(by_column[index], self._markers, self._max_magnitude)
            words[name] = parsed.words
        return by_column.T, words

    def _stamps(self, chunk: Chunk) -> ParsedStamps | None:
        if (parser := self._clock.parser) is None:
            return None
        parts = [self._cells(chunk, name) for name in parser.time.parts]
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
        texts = {name: column_labels(self._cells(chunk, name)[rows]) for name in schema.labels}
        seconds = np.full(len(lines), np.nan)
        if stamps and schema.time:
            stamps = ParsedStamps(stamps.stamps[rows], stamps.times[rows], {})
            seconds = schema.time.to_seconds(stamps.times)
        episodes = texts[schema.episode] if schema.episode else None
        values = values[rows]
        for index, name in enumerate(self._names):
            if name in schema.labelled:
                cells = self._cells(chunk, name)[rows]
                values[:, index] = self._label_numbers.numbers(name, cells)
        return Block(
            values=values,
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
        if not first_words or len(words) + len(self._schema.labelled) < 2:
            return is_row
        is_empty = np.asarray(np.isnan(values).all(axis=1))
        if stamps:
            is_empty &= np.isnan(stamps.times)
        for row, word in sorted(first_words.items()):
            if is_empty[row] and _names_other_columns(words, row):
                raise reordered_header(lines[row])
            if is_empty[row] or _SUMMARY.match(word):
                is_row[row] = False
                what = "no number" if is_empty[row] else "a summary"
                self._clock.warnings.add_text(Topic.SKIPPED, what, lines[row], word)
        return is_row

    def _find_repeats(self, values: Floats, stamps: ParsedStamps, lines: Any) -> Bools:
        """Which rows have the time and the signals of the row before them."""
        assert self._schema.time
        is_signal = [name in self._schema.signals for name in self._names]
        rows = np.column_stack([self._schema.time.to_seconds(stamps.times), values[:, is_signal]])
        before = np.roll(rows, 1, axis=0)
        before[0] = self._last_row if len(self._last_row) else np.nan
        self._last_row = rows[-1]
        is_same = (rows == before) | (np.isnan(rows) & np.isnan(before))
        repeats: Bools = is_same.all(axis=1) & ~np.isnan(rows[:, 0])
        what = "the time and the numbers of the row before"
        self._clock.warnings.add_each(Topic.SKIPPED, what, lines[repeats])
        return repeats

    def _count_missing(
        self, values: Floats, stamps: ParsedStamps | None, words: Words, is_row: Bools, lines: Any
    ) -> None:
        warnings = self._clock.warnings
        pairs = zip(self._names, values.T, strict=True)
        columns = [(n, column, Topic.MISSING, repr(n)) for n, column in pairs if n in words]
        if stamps and self._schema.time:
            columns.append((self._schema.time.name, stamps.times, Topic.UNEVEN, "it is missing"))
        for name, column, topic, what in columns:
            is_blank = np.isnan(column) & is_row
            if not is_blank.any():
                continue
            if rows := [row for row in words[name] if is_row[row]]:
                text = words[name][rows[0]]
                warnings.add_text(Topic.TEXT, repr(name), lines[rows[0]], text, len(rows))
                is_blank[rows] = False
            warnings.add_each(topic, what, lines[is_blank])


def _names_other_columns(words: Words, row: int) -> bool:
    """Whether a line holds the names of at least two columns, each in another's position."""
    found = {name: texts.get(row) for name, texts in words.items()}
    return sum(word in words and word != name for name, word in found.items()) > 1


def _not_a_number(name: str, cell: object, place: str = "") -> InputError:
    return InputError(
        f"{name!r} is {reprlib.repr(cell)}{place}, which is not a number; "
        "if it means that there is no value, give it as missing= or --missing"
    )


def reordered_header(line: int) -> InputError:
    """The error for a repeated header after which each signal would be taken for another."""
    return InputError(f"line {line} names the columns in another order; split the log there")


class RowDecoder:
    """The same for one row at a time.

    Args:
        keys: The index or key of each of the schema's columns in a row.
        lenient: The columns in which text counts as missing. In the others it is refused.

    Attributes:
        markers: The numbers that mean "missing".
        number_keys: The keys of the columns that hold no labels.
        moves_clock: Whether the rows have a time or labels, which `starts` reads.
    """

    def __init__(
        self,
        schema: Schema,
        names: Sequence[str],
        clock: Clock,
        max_magnitude: float,
        label_numbers: LabelNumbers,
        keys: Sequence[Any],
        lenient: Collection[str] = (),
    ) -> None:
        key_of = dict(zip(schema.columns, keys, strict=True))
        self.decimal = DecimalMark(schema.decimal, schema.with_hundreds)
        self._schema = schema
        self._clock = clock
        self._lenient = lenient
        self._max_magnitude = max_magnitude
        self.markers = missing_numbers(schema.missing, schema.decimal)
        self._label_numbers = label_numbers
        self._plain_names = [name for name in names if name not in label_numbers.labelled]
        self.number_keys = [key_of[name] for name in self._plain_names]
        self._get_numbers = itemgetter(*self.number_keys) if len(self.number_keys) > 1 else None
        self._labelled = [
            (place, name, key_of.get(name))
            for place, name in enumerate(names)
            if name in label_numbers.labelled
        ]
        self._time_keys = [key_of[name] for name in schema.time.parts] if schema.time else []
        self._label_keys = {name: key_of[name] for name in schema.labels}
        self.moves_clock = bool(self._time_keys or self._label_keys)

    def block(self, row: Any, line: int) -> Block:
        """One row as a block. A row that is refused changes nothing."""
        values = np.array([self.numbers(row, line)], np.float64)
        stamp = self._stamp(row)
        if isinstance(stamp, str) and _SUMMARY.match(stamp):
            raise InputError(f"{stamp!r} starts a summary, not a row")
        second = self._second(stamp, line)
        starts = self._clock.next_row(second, self._episode(row), line)
        stamps = [stamp] if self._time_keys else None
        labels = {name: np.array([text], object) for name, text in self.labels(row).items()}
        return Block(values, np.array([second]), np.array([starts]), labels, [line], stamps)

    def numbers(self, row: Any, line: int) -> Sequence[float]:
        """The row's values, with NaN where one is missing. The clock does not move."""
        get = self._get_numbers
        cells: Sequence[Any] = get(row) if get else [row[key] for key in self.number_keys]
        is_text = self.decimal.mark and cells and type(cells[0]) is str
        plain = plain_numbers(cells, self.decimal.mark) if is_text else None
        values = cells if plain is None else [value + 0.0 for value in plain.tolist()]
        try:
            # The usual case in one call: all are numbers, and none is NaN, infinite or too large.
            if math.hypot(*values) <= self._max_magnitude and self.markers.isdisjoint(values):
                return self._with_labels(values, row) if self._labelled else values
        except (OverflowError, TypeError):
            pass
        if self.decimal.mark is None:
            self._observe_decimal_mark(cells)
        pairs = zip(self._plain_names, cells, strict=True)
        return self._with_labels([self._number(name, cell, line) for name, cell in pairs], row)

    def labels(self, row: Any) -> dict[str, str]:
        return {name: cell_text(row[key]) for name, key in self._label_keys.items()}

    def starts(self, row: Any, line: int) -> bool:
        """Move the clock to this row, and say whether it starts an episode."""
        second = self._second(self._stamp(row), line) if self._time_keys else math.nan
        episode = self._episode(row) if self._label_keys else ""
        return self._clock.next_row(second, episode, line)

    def _with_labels(self, numbers: Sequence[float], row: Any) -> list[float]:
        """A column of labels that the row lacks is blank."""
        values = list(numbers)
        for place, name, key in self._labelled:
            cell = None if key is None else row[key]
            values.insert(place, self._label_numbers.number(name, cell))
        return values

    def _observe_decimal_mark(self, cells: Sequence[Any]) -> None:
        pairs = zip(self._plain_names, cells, strict=True)
        texts = {n: [c] for n, c in pairs if isinstance(c, str) and c not in self._schema.missing}
        self.decimal.observe(texts)
        if self._clock.parser:
            self._clock.parser.decimal = self.decimal.mark

    def _number(self, name: str, cell: Any, line: int) -> float:
        value = to_number(cell, self.decimal.mark)
        if value is None and str(cell).strip() not in self._schema.missing:
            if name in self._schema.switches:
                number = self._label_numbers.switch(name, str(cell).strip())
                if number is not None:
                    return number
            if name not in self._lenient:
                raise _not_a_number(name, cell)
            self._clock.warnings.add_text(Topic.TEXT, repr(name), line, cell)
            return math.nan
        if value is not None and abs(value) <= self._max_magnitude and value not in self.markers:
            return value + 0.0  # As in `mark_missing`, −0 loses its sign.
        self._clock.warnings.add(Topic.MISSING, repr(name), line)
        return math.nan

    def _stamp(self, row: Any) -> Any:
        if len(self._time_keys) == 1:
            return row[self._time_keys[0]]
        time = self._schema.time
        return time.join([row[key] for key in self._time_keys]) if time else None

    def _second(self, stamp: Any, line: int) -> float:
        """A row whose time cannot be read is still worth a prediction."""
        if (parser := self._clock.parser) is None:
            return math.nan
        what = repr(parser.time.name)
        try:
            if (second := parser.second(stamp)) is not None:
                return second
        except InputError:
            what += ", which needs --decimal, --day-first or --month-first,"
        self._clock.warnings.add_text(Topic.TEXT, what, line, stamp)
        return math.nan

    def _episode(self, row: Any) -> str:
        episode = self._schema.episode
        return cell_text(row[self._label_keys[episode]]) if episode else ""
