"""A live stream, whose rows are used one by one as they arrive."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from nexting.data.block import Block
from nexting.data.cells import to_number
from nexting.data.detection import decide_schema
from nexting.data.formats.stream import RowStream
from nexting.data.log import Log, naming
from nexting.data.log_warnings import Topic, WarningCounter, warn
from nexting.data.names import is_known, listed, select_columns
from nexting.data.options import ReadOptions, Request
from nexting.data.reading_state import ReadingState
from nexting.data.row_decoding import RowDecoder
from nexting.data.schema import Sample, Schema
from nexting.data.series_check import SeriesCheck
from nexting.data.time_advice import advise_on_time
from nexting.errors import InputError

_REVIEW_ROWS = 100


class StreamLog(Log):
    """The schema is decided from the header and the first row, by the same function as a file's.

    After `_REVIEW_ROWS` rows it is decided once more. The columns in use can no longer change, so
    any difference becomes a warning that names the flag to give next time.
    """

    is_live = True

    def __init__(
        self,
        name: str,
        stream: RowStream,
        options: ReadOptions,
        request: Request,
        earlier: ReadingState | None,
    ) -> None:
        self.name = name
        self.description = "live, a row at a time"
        self.warnings = WarningCounter(stream.place, at_once=list(Topic))
        self.units = {}
        self._stream = stream
        self._rows = stream.rows()
        self._options = options
        self._request = request
        self._earlier = earlier
        self._first_row: Sequence[Any] | None = None
        self._decide([])

    def wait_for_first_row(self) -> None:
        """Complete the schema."""
        if self._first_row is None and (first := next(self._rows, None)):
            self._first_row = first[1]
            self._rows = chain([first], self._rows)
            with naming(self.name):
                self._decide([self._first_row])

    def blocks(self) -> Iterator[Block]:
        """Each row as soon as it is complete. A row that cannot be used is reported and skipped."""
        self.wait_for_first_row()
        decoder = self._decoder()
        first_rows: list[Sequence[Any]] = []
        for line, cells in self._rows:
            try:
                block = decoder.block(cells, line)
            except InputError as error:
                self.report_skipped(line, error)
                continue
            yield block
            if len(first_rows) < _REVIEW_ROWS:
                first_rows.append(cells)
                if len(first_rows) == _REVIEW_ROWS:
                    self._review(first_rows)
        self.warnings.report()

    def _decide(self, rows: list[Sequence[Any]]) -> None:
        self._begin(self._schema_from(rows), self._options, self._earlier)
        if parser := self.reading.clock.parser:
            parser.is_live = True

    def _schema_from(self, rows: list[Sequence[Any]]) -> Schema:
        earlier = self._earlier.schema if self._earlier else None
        try:
            return decide_schema(self._sample(rows), self._options, self._request, earlier)
        except InputError:
            if not rows or self._options.decimal:
                raise
        # The first row may have an ambiguous number. It is skipped later, with that cause.
        as_points = replace(self._options, decimal=".")
        return replace(
            decide_schema(self._sample(rows), as_points, self._request, earlier), decimal=None
        )

    def _sample(self, rows: list[Sequence[Any]]) -> Sample:
        header = self._stream.header
        columns = [np.fromiter((row[at] for row in rows), object) for at in range(len(header))]
        return Sample(header, columns, self._stream.units)

    def _decoder(self) -> RowDecoder:
        """Text is refused only in a column that is in use, and that began with a number."""
        schema = self.schema
        request = self._request
        names = [name for name in request.named if is_known(name, schema.numbers)]
        in_use = set(select_columns(names, schema.numbers))
        if request.inputs is None:
            in_use.update(schema.signals)
        first_row = dict(zip(schema.columns, self._first_row or (), strict=False))
        began_with_number = {name for name, cell in first_row.items() if _is_number(cell)}
        lenient = set(schema.numbers) - (in_use & began_with_number)
        keys = range(len(schema.columns))
        clock = self.reading.clock
        return RowDecoder(schema, schema.numbers, clock, request.max_magnitude, keys, lenient)

    def _review(self, rows: list[Sequence[Any]]) -> None:
        if self._earlier:
            return
        schema = self.schema
        try:
            better = self._schema_from(rows)
        except InputError:  # Such rows have been reported one by one.
            return
        sample = self._sample(rows)
        with naming(self.name):
            SeriesCheck(better, sample, self._request, self._options)
        advise_on_time(better, sample, self._options)
        advice = []
        if better.time and not schema.time:
            advice.append(
                f"{better.time.name!r} is the time (--time {shlex.quote(better.time.name)})"
            )
        if self._request.inputs is None:
            needless = [n for n in schema.signals if n not in (*better.signals, better.time_name)]
            if needless:
                advice.append(f"{listed(needless)} should not be an input (--exclude)")
            if absent := [name for name in better.signals if name not in schema.signals]:
                advice.append(f"{listed(absent)} could be an input (--input)")
        if advice:
            warn(
                f"the first {len(rows)} rows show what the first one did not: {'; '.join(advice)}. "
                "Give those flags to get the predictions that a file would"
            )


def _is_number(cell: object) -> bool:
    number = to_number(cell, ".")
    return number is not None and not math.isnan(number)
