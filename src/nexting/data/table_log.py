"""A table whose first rows can be seen before any is used: a file or a frame."""

import re
import reprlib
from collections.abc import Iterator, Mapping

from nexting.data.block import Block
from nexting.data.decoding import Chunk, Decoder
from nexting.data.detection import decide_schema
from nexting.data.formats.table import Table
from nexting.data.log import Log, naming
from nexting.data.log_warnings import Topic, WarningCounter, warn
from nexting.data.options import ReadOptions, Request
from nexting.data.reading_state import ReadingState
from nexting.data.schema import Schema
from nexting.data.sentinels import SentinelCounter
from nexting.data.series_check import SeriesCheck
from nexting.data.time_advice import advise_on_time
from nexting.errors import InputError

MAX_REVERSED_CELLS = 50_000_000
"""A log that is newest first is held in memory."""

_NUMBER_WITH_UNIT = re.compile(r"[+-]?[\d.,]+ ?([^\d\s.,:+-]\S*)")


class TableLog(Log):
    """Decides the schema from the table's sample, and decodes its chunks."""

    def __init__(
        self,
        name: str,
        table: Table,
        warnings: WarningCounter,
        options: ReadOptions,
        request: Request,
        earlier: ReadingState | None,
    ) -> None:
        self.name = name
        self.description = table.description
        self.warnings = warnings
        self.warnings.place = table.place
        self._table = table
        self._request = request
        schema = decide_schema(table.sample, options, request, earlier.schema if earlier else None)
        if not schema.numbers and not schema.labels:
            raise _no_numbers(table)
        units = zip(schema.columns, table.sample.units, strict=False)
        self.units = {column: unit.strip("()[] ") for column, unit in units if unit}
        self._begin(schema, options, earlier)
        self._series_check = SeriesCheck(schema, table.sample, request, options)
        if not earlier:
            advise_on_time(schema, table.sample, options)

    def blocks(self) -> Iterator[Block]:
        """All the rows, once. The warnings follow the last of them."""
        schema = self.schema
        decoder = Decoder(schema, schema.numbers, self.reading.clock, self._request.max_magnitude)
        sentinels = SentinelCounter(schema)
        n_rows = 0
        with naming(self.name):
            chunks = self._table.chunks(schema)
            for chunk in _oldest_first(chunks, schema) if schema.newest_first else chunks:
                self._series_check.add(chunk)
                block = decoder.decode(chunk)
                if len(block.lines):
                    n_rows += len(block.lines)
                    sentinels.add(block.values)
                    yield block
            if not n_rows:
                raise InputError("it holds no rows")
        if (parser := self.reading.clock.parser) and parser.only_date:
            warn(
                f"{parser.only_date!r} is read with the day first; if it is not, give --month-first"
            )
        sentinels.report()
        self.warnings.discard(Topic.MISSING, n_rows)  # A column with no value is not a signal.
        self.warnings.report()


def _oldest_first(chunks: Iterator[Chunk], schema: Schema) -> Iterator[Chunk]:
    warn("the log is newest first, so it is read from its last row to its first")
    held = []
    n_cells = 0
    for chunk in chunks:
        held.append(chunk)
        n_cells += len(chunk.lines) * len(schema.columns)
        if n_cells > MAX_REVERSED_CELLS:
            raise InputError(
                f"it is newest first, and past the limit of {MAX_REVERSED_CELLS:,} cells for "
                "reading backward; sort it by time"
            )
    for done, chunk in enumerate(reversed(held), 1):
        columns = chunk.columns.values() if isinstance(chunk.columns, Mapping) else chunk.columns
        frame = None if chunk.frame is None else chunk.frame[::-1]
        yield Chunk([cells[::-1] for cells in columns], chunk.lines[::-1], done / len(held), frame)


def _no_numbers(table: Table) -> InputError:
    row = [str(cells[0]) for cells in table.sample.columns if len(cells)]
    for cell in row:
        if found := _NUMBER_WITH_UNIT.fullmatch(cell):
            return InputError(
                f"no signal holds plain numbers: cells such as {reprlib.repr(cell)} have the unit "
                f"{reprlib.repr(found[1])} in them; move the unit to the header"
            )
    names = reprlib.repr(table.sample.header)
    return InputError(
        f"no signal holds plain numbers: it has the columns {names}, and rows such as "
        f"{reprlib.repr(row)} ({table.description}); "
        "if that layout is wrong, give --delimiter or --header"
    )
