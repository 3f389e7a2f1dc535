"""The row decoder: what `Decoder` does, for one row at a time and without pandas."""

import math
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from nexting.data.block import Block
from nexting.data.cells import missing_numbers, to_number
from nexting.data.clock import Clock
from nexting.data.decimals import DecimalMark
from nexting.data.decoding import SUMMARY, not_a_number
from nexting.data.labels import label
from nexting.data.log_warnings import Topic
from nexting.data.schema import Schema
from nexting.errors import InputError


class RowDecoder:
    """Decodes the columns `names`, and the schema's time and labels.

    Args:
        keys: The index or key of each of the schema's columns in a row.
        lenient: The columns in which text counts as missing. In the others it is refused.
    """

    def __init__(
        self,
        schema: Schema,
        names: Sequence[str],
        clock: Clock,
        max_magnitude: float,
        keys: Sequence[Any],
        lenient: Collection[str] = (),
    ) -> None:
        key_of = dict(zip(schema.columns, keys, strict=True))
        self.decimal = DecimalMark(schema.decimal, schema.with_hundreds)
        self._schema = schema
        self._names = names
        self._clock = clock
        self._lenient = lenient
        self._max_magnitude = max_magnitude
        self._markers = missing_numbers(schema.missing, schema.decimal)
        self._number_keys = [key_of[name] for name in names]
        self._get_numbers = itemgetter(*self._number_keys) if len(names) > 1 else None
        self._time_keys = [key_of[name] for name in schema.time.parts] if schema.time else []
        self._label_keys = {name: key_of[name] for name in schema.labels}

    def block(self, row: Any, line: int) -> Block:
        """One row as a block. A row that is refused changes nothing."""
        values = np.array([self.numbers(row, line)], np.float64)
        stamp = self._stamp(row)
        if isinstance(stamp, str) and SUMMARY.match(stamp):
            raise InputError(f"{stamp!r} starts a summary, not a row")
        second = self._second(stamp, line)
        starts = self._clock.next_row(second, self._episode(row), line)
        stamps = [stamp] if self._time_keys else None
        labels = {name: np.array([text], object) for name, text in self.labels(row).items()}
        return Block(values, np.array([second]), np.array([starts]), labels, [line], stamps)

    def numbers(self, row: Any, line: int) -> Sequence[float]:
        """The row's values, with NaN where one is missing. The clock does not move."""
        get = self._get_numbers
        cells: Sequence[Any] = get(row) if get else [row[key] for key in self._number_keys]
        try:
            # The usual case in one call: all are numbers, and none is NaN, infinite or too large.
            if math.hypot(*cells) <= self._max_magnitude and self._markers.isdisjoint(cells):
                return cells
        except (OverflowError, TypeError):
            pass
        if self.decimal.mark is None:
            self._observe_decimal_mark(cells)
        return [self._number(n, cell, line) for n, cell in zip(self._names, cells, strict=True)]

    def labels(self, row: Any) -> dict[str, str]:
        """The row's labels, by column."""
        return {name: label(row[key]) for name, key in self._label_keys.items()}

    def starts(self, row: Any, line: int) -> bool:
        """Move the clock to this row, and say whether it starts an episode."""
        second = self._second(self._stamp(row), line) if self._time_keys else math.nan
        episode = self._episode(row) if self._label_keys else ""
        return self._clock.next_row(second, episode, line)

    def _observe_decimal_mark(self, cells: Sequence[Any]) -> None:
        pairs = zip(self._names, cells, strict=True)
        texts = {n: [c] for n, c in pairs if isinstance(c, str) and c not in self._schema.missing}
        self.decimal.observe(texts)
        if self._clock.parser:
            self._clock.parser.decimal = self.decimal.mark

    def _number(self, name: str, cell: Any, line: int) -> float:
        value = to_number(cell, self.decimal.mark)
        if value is None and str(cell).strip() not in self._schema.missing:
            if name not in self._lenient:
                raise not_a_number(name, cell)
            self._clock.warnings.add_text(Topic.TEXT, repr(name), line, cell)
            return math.nan
        if value is not None and abs(value) <= self._max_magnitude and value not in self._markers:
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
        return label(row[self._label_keys[episode]]) if episode else ""
