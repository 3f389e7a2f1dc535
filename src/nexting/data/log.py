"""An open log: a schema, and its rows as blocks. Here are the logs that keep their own rows."""

import math
import re
import reprlib
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import PurePath
from typing import Any, NamedTuple, Self

import numpy as np

from nexting.checkpoint import Section, State
from nexting.data.cells import lost_its_start, to_number
from nexting.data.decoding import Decoder, RowDecoder
from nexting.data.detection import SeriesCheck, advise_on_time, decide_schema
from nexting.data.formats.stream import RowStream
from nexting.data.formats.table import TableReader
from nexting.data.log_warnings import Topic, WarningCounter, warn
from nexting.data.names import find_column, listed, matches, select_known
from nexting.data.options import ReadOptions, Request
from nexting.data.resampling import Resampler
from nexting.data.schema import Block, Chunk, Sample, Schema, from_json, to_json
from nexting.data.time import Clock, rate_in_words
from nexting.data.values import KEEP_ALL, MAX_LABELS, Codes, LabelNumbers
from nexting.errors import InputError
from nexting.options import given

# The options that hold for a whole log. The others describe the layout of one file.
_LASTING = (
    "encoding", "decimal", "day_first", "time_unit", "time_format", "missing", "resample", "series",
)  # fmt: skip
_REVIEW_ROWS = 100
_NUMBER_WITH_UNIT = re.compile(r"[+-]?[\d.,]+ ?([^\d\s.,:+-]\S*)")


@dataclass
class ReadingState:
    """What a checkpoint keeps about its input.

    Attributes:
        options: What the user gave, never what was detected. None if only Python calls gave rows.
        before_resampling: The same for the table that was resampled, if one was.
        resampler: Where resampling stands: the resampler, or its stored state.
        label_numbers: The number that each label has in the blocks.
        codes: Blocks still hold their codes. Whoever uses the rows takes them out with this.
            It is None where all values are kept.
    """

    schema: Schema
    clock: Clock
    label_numbers: LabelNumbers
    codes: Codes | None
    options: ReadOptions | None = None
    before_resampling: "ReadingState | None" = None
    resampler: Resampler | State | None = None

    @classmethod
    def first(cls, schema: Schema, warnings: WarningCounter) -> Self:
        """The state before a log's first row."""
        codes = None if KEEP_ALL in schema.missing else Codes()
        return cls(schema, Clock(schema, warnings), LabelNumbers(schema), codes)

    @property
    def labels(self) -> LabelNumbers:
        """The `label_numbers` of the table itself, also where its rows were resampled."""
        return (self.before_resampling or self).label_numbers

    def completed(self, options: ReadOptions) -> ReadOptions:
        """These options, with the lasting ones that they leave out taken from the earlier part."""
        earlier = {name: getattr(self.options, name, None) for name in _LASTING}
        return replace(options, **(earlier | given(options)))

    def state(self) -> State:
        lasting = {name: getattr(self.options, name) for name in _LASTING} if self.options else None
        return {
            "schema": to_json(self.schema),
            "clock": self.clock.state(),
            "label_numbers": {"columns": to_json(self.label_numbers.labels)},
            "codes": self.codes and self.codes.state(),
            "options": lasting,
            "before_resampling": self.before_resampling and self.before_resampling.state(),
            "resampler": self.resampler_state(),
        }

    def resampler_state(self) -> State | None:
        """Where resampling stands, if the log was resampled."""
        resampler = self.resampler
        return resampler if resampler is None or isinstance(resampler, dict) else resampler.state()

    @classmethod
    def restore(cls, state: Section) -> Self:
        schema = Schema.restore(state)
        restored = cls.first(schema, WarningCounter())
        restored.clock.load_state(state.section("clock"))
        stored = state.section("label_numbers").value("columns")
        for name, labels in from_json(stored, dict[str, list[str]], "labels").items():
            restored.label_numbers.labels[name] = labels[:MAX_LABELS]
        restored.codes = Codes.restore(state.section("codes")) if "codes" in state else None
        if "options" in state:
            options = state.section("options")
            restored.options = ReadOptions(**{name: options.value(name) for name in _LASTING})
        if "before_resampling" in state:
            restored.before_resampling = cls.restore(state.section("before_resampling"))
        restored.resampler = state.value("resampler", (dict, type(None)))
        return restored


class Opening(NamedTuple):
    """What a log is opened with. `earlier` says how the rows before its own were read."""

    options: ReadOptions
    request: Request
    earlier: ReadingState | None = None

    def for_channels(self) -> "Opening":
        """The same for a table whose columns become channels. All of it is read."""
        if self.options.time is False:
            raise InputError("its signals are joined on time, so --no-time cannot be used")
        options = replace(self.options, rate=None, exclude=None)
        return Opening(options, Request(max_magnitude=self.request.max_magnitude))

    def for_table(self) -> "Opening":
        """The same for the table itself, whose columns or rate may not be the log's."""
        if self.options.series:
            return self.for_channels()
        if not self.options.resample:
            return self
        earlier = self.earlier and self.earlier.before_resampling
        return Opening(replace(self.options, rate=None), self.request, earlier)


class Log:
    """An iterator of blocks, whose values are the columns `schema.numbers`.

    Attributes:
        name: What messages call the source.
        description: Its format and layout, in words.
        reading: Its schema and its clock, which always stands after the last block given.
        warnings: What was irregular so far. It is reported after the last block.
        is_live: Whether rows are answered as they arrive, and cannot be read again.
        units: The unit of each column that has one.
        most_rows: An upper bound on the number of rows, if one is known.
    """

    description: str
    reading: ReadingState
    most_rows: int | None = None

    def __init__(
        self, name: str, opening: Opening, warnings: WarningCounter, is_live: bool = False
    ) -> None:
        self.name = name
        self.warnings = warnings
        self.is_live = is_live
        self.units: dict[str, str] = {}
        self._options, self._request, self._earlier = opening

    @property
    def title(self) -> str:
        """What a report calls the source: its name without folders."""
        return PurePath(self.name).name

    @property
    def schema(self) -> Schema:
        return self.reading.schema

    def wait_for_first_row(self) -> None:
        """Complete the schema. Until then, a live log's schema rests on its header alone."""

    def blocks(self) -> Iterator[Block]:
        """All the rows, once, in constant memory. No block is empty."""
        raise NotImplementedError

    def blocks_without_codes(self) -> Iterator[Block]:
        """The `blocks`, with NaN for each code. They suit a reader that uses every row."""
        self.wait_for_first_row()
        names = self.schema.readings
        for block in self.blocks():
            if codes := self.reading.codes:
                values = codes.of_rows(block.values, names, block.lines, self.warnings.place)
                block = block._replace(values=values)
            yield block

    def find(self, name: str) -> str:
        """The column that a user means."""
        schema = self.schema
        return find_column(name, [*schema.numbers, *schema.labels, *schema.text])

    def position(self, block: Block) -> str:
        """Where the rows after a block begin, such as `after line 300`."""
        return f"after {self.warnings.place} {block.lines[-1]}"

    def skip(self, block: Block, cause: InputError) -> None:
        """Leave out a live row that its reader refused. The next row starts what it started."""
        if block.starts.any():
            self.reading.clock.start()
        warn(f"{self.warnings.place} {block.lines[0]} was skipped: {cause}")

    def notes(self) -> list[str]:
        """What was decided, in a few lines."""
        schema = self.schema
        used = {*schema.signals, *schema.excluded, schema.time_name}
        lines = {
            "layout": self.description + (", decimal commas" if schema.decimal == "," else ""),
            "time": _time_in_words(schema),
            "episode": listed([schema.episode] if schema.episode else []),
            "signals": listed([name for name in schema.signals if name not in schema.labelled]),
            "labels, which are inputs": listed(list(schema.labelled)),
            "excluded": listed(schema.excluded),
            "left out as text": listed(schema.text),
            "left out as counters, clocks or blank, unless named": listed(
                [name for name in schema.numbers if name not in used]
            ),
        }
        return [f"{topic}: {line}" for topic, line in lines.items() if line]

    def _begin(self, schema: Schema) -> None:
        """Take a schema, and start the clock or continue the earlier one."""
        options = self._options
        if (earlier := self._earlier) is None:
            self.reading = replace(ReadingState.first(schema, self.warnings), options=options)
            return
        before = earlier.schema
        if before.time and not schema.time and options.time is not False:
            raise InputError(
                f"it has no column {before.time.name!r}, which was the time; give it, or --no-time"
            )
        if before.episode and not schema.episode:
            raise InputError(f"it has no column {before.episode!r}, which was the episode")
        schema = replace(
            schema,
            rate=options.rate or before.rate,
            signals=tuple(name for name in before.signals if name in schema.numbers),
            excluded=tuple(dict.fromkeys(before.excluded + schema.excluded)),
        )
        clock = Clock(schema, self.warnings)
        clock.load_state(Section(earlier.clock.state()))
        clock.may_go_back = True
        codes = None if KEEP_ALL in schema.missing else earlier.codes
        self.reading = ReadingState(schema, clock, earlier.label_numbers, codes, options)


def _time_in_words(schema: Schema) -> str:
    rate = "the rate is unknown, so horizons are in rows unless --rate gives it"
    if schema.rate:
        rate = rate_in_words(schema.rate)
    if schema.time is None:
        return f"no time column; {rate}"
    details = [" and ".join(map(repr, schema.time.parts))]
    if schema.time.kind == "date" and schema.time.day_first is not None:
        details.append("day first" if schema.time.day_first else "month first")
    if schema.time.counts_days:
        details.append("a spreadsheet's count of days (if it is seconds, give --time-unit s)")
    if schema.days_a_week < 7:
        rate += f", on {schema.days_a_week} days of the week"
    if schema.newest_first:
        details.append("newest first")
    return f"{', '.join(details)}; {rate}"


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put a log's name in the errors that come from reading it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith("cannot read "):
            raise
        raise InputError(f"cannot read {source}: {error}") from error


# Files and frames

MAX_REVERSED_CELLS = 50_000_000
"""A log that is newest first is held in memory."""


class TableLog(Log):
    """Decides the schema from the table's sample, and decodes its chunks."""

    def __init__(
        self, name: str, table: TableReader, warnings: WarningCounter, opening: Opening
    ) -> None:
        super().__init__(name, opening, warnings)
        self.description = table.description
        self.most_rows = table.most_rows
        self.warnings.place = table.place
        self._table = table
        options, request, earlier = opening
        before = earlier.schema if earlier else None
        schema = decide_schema(table.sample, options, request, before, may_drop_rows=True)
        if len(schema.numbers) == len(schema.labelled) and not schema.labels:
            raise _no_numbers(table)
        units = zip(schema.columns, table.sample.units, strict=False)
        self.units = {column: unit.strip("()[] ") for column, unit in units if unit}
        self._begin(schema)
        self._series_check = SeriesCheck(schema, table.sample, options, request)
        if not earlier:
            advise_on_time(schema, table.sample, options)

    def blocks(self) -> Iterator[Block]:
        """All the rows, once. The warnings follow the last of them."""
        schema = self.schema
        reading = self.reading
        largest = self._request.max_magnitude
        decoder = Decoder(schema, schema.numbers, reading.clock, largest, reading.label_numbers)
        n_rows = 0
        with naming(self.name):
            chunks = self._table.chunks(schema)
            for chunk in _oldest_first(chunks, schema) if schema.newest_first else chunks:
                self._series_check.add(chunk)
                block = decoder.decode(chunk)
                if (marked := self._table.marked_starts) is not None:
                    block = block._replace(starts=block.starts | marked[block.lines])
                if len(block.lines):
                    n_rows += len(block.lines)
                    yield block
            if not n_rows:
                raise InputError("it holds no rows")
        if date := reading.clock.parser and reading.clock.parser.only_date:
            warn(f"{date!r} is read with the day first; if it is not, give --month-first")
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


def _no_numbers(table: TableReader) -> InputError:
    row = [str(cells[0]) for cells in table.sample.columns if len(cells)]
    if found := next(filter(None, map(_NUMBER_WITH_UNIT.fullmatch, row)), None):
        return InputError(
            f"no signal holds plain numbers: cells such as {reprlib.repr(found[0])} have the unit "
            f"{reprlib.repr(found[1])} in them; move the unit to the header"
        )
    return InputError(
        f"no signal holds plain numbers: it has the columns {reprlib.repr(table.sample.header)}, "
        f"and rows such as {reprlib.repr(row)} ({table.description}); "
        "if that layout is wrong, give --delimiter or --header"
    )


# Live streams


class StreamLog(Log):
    """The schema is decided from the header and the first row, by the same function as a file's.

    After `_REVIEW_ROWS` rows it is decided once more. The columns in use can no longer change, so
    any difference becomes a warning that names the flag to give next time.
    """

    def __init__(self, name: str, stream: RowStream, opening: Opening) -> None:
        super().__init__(name, opening, WarningCounter(stream.place, at_once=Topic), is_live=True)
        self.description = "live, a row at a time"
        self._stream = stream
        self._rows = stream.rows
        self._first_row: Sequence[Any] | None = None
        self._decide([])

    def wait_for_first_row(self) -> None:
        if self._first_row is None and (first := next(self._rows, None)):
            blanks = [None] * len(self._absent_columns())
            self._first_row = [*first[1], *blanks]
            self._rows = chain([first], self._rows)
            if blanks:
                self._rows = ((line, [*cells, *blanks]) for line, cells in self._rows)
            with naming(self.name):
                self._decide([self._first_row])

    def blocks(self) -> Iterator[Block]:
        """Each row as soon as it is complete. A row that cannot be used is reported and skipped."""
        self.wait_for_first_row()
        decoder = self._decoder()
        first_rows: list[Sequence[Any]] = []
        for line, cells in self._rows:
            if len(first_rows) == 1:
                self._check_first_row(first_rows[0][0], cells[0])
            try:
                block = decoder.block(cells, line)
            except InputError as error:
                warn(f"{self.warnings.place} {line} was skipped: {error}")
                continue
            yield block
            if len(first_rows) < _REVIEW_ROWS:
                first_rows.append(cells)
                if len(first_rows) == _REVIEW_ROWS and not self._earlier:
                    self._review(first_rows)
        self.warnings.report()

    def _absent_columns(self) -> list[str]:
        """The earlier rows' episode and labels, where this stream lacks them. They are blank."""
        schema = self._earlier.schema if self._earlier else Schema()
        optional = filter(None, [schema.episode, *schema.labelled])
        return [name for name in optional if not matches(name, self._stream.header)]

    def _check_first_row(self, first: object, second: object) -> None:
        """The first row has had its answer. If it was cut, let nothing be learned from it."""
        if self.schema.columns[0] in self.schema.signals and lost_its_start(first, second):
            warn(f"the first row seems to lack its start ({first!r}), so it is not learned from")
            self.reading.clock.start()

    def _decide(self, rows: list[Sequence[Any]]) -> None:
        self._begin(self._schema_from(self._sample(rows)))
        if parser := self.reading.clock.parser:
            parser.is_live = True

    def _schema_from(self, sample: Sample) -> Schema:
        earlier = self._earlier.schema if self._earlier else None
        try:
            return decide_schema(sample, self._options, self._request, earlier)
        except InputError:
            if not sample.n_rows or self._options.decimal:
                raise
        # The first row may have an ambiguous number. It is skipped later, with that cause.
        as_points = replace(self._options, decimal=".")
        return replace(decide_schema(sample, as_points, self._request, earlier), decimal=None)

    def _sample(self, rows: list[Sequence[Any]]) -> Sample:
        header = [*self._stream.header, *self._absent_columns()]
        columns = [np.fromiter((row[at] for row in rows), object) for at in range(len(header))]
        return Sample(header, columns, self._stream.units, self._stream.rate)

    def _decoder(self) -> RowDecoder:
        """Text is refused only in a column that is in use, and that began with a number."""
        schema = self.schema
        request = self._request
        in_use = set(select_known(request.named, schema.numbers))
        if request.inputs is None:
            in_use.update(schema.signals)
        first_row = dict(zip(schema.columns, self._first_row or (), strict=False))
        began_with_number = {name for name, cell in first_row.items() if _is_number(cell)}
        lenient = set(schema.numbers) - (in_use & began_with_number)
        keys = range(len(schema.columns))
        clock = self.reading.clock
        largest = request.max_magnitude
        return RowDecoder(
            schema, schema.numbers, clock, largest, self.reading.labels, keys, lenient
        )

    def _review(self, rows: list[Sequence[Any]]) -> None:
        schema = self.schema
        sample = self._sample(rows)
        try:
            better = self._schema_from(sample)
        except InputError:  # Such rows have been reported one by one.
            return
        with naming(self.name):
            SeriesCheck(better, sample, self._options, self._request)
        advise_on_time(better, sample, self._options)
        advice = []
        time = better.time
        if time and not schema.time:
            advice.append(f"{time.name!r} is the time (--time {shlex.quote(time.name)})")
        if time and time.counts_days and not (schema.time and schema.time.counts_days):
            advice.append(f"{time.name!r} counts days (--time-unit d)")
        for name, labels in schema.labelled.items():
            if name in better.numbers and name not in {*better.labelled, *better.switches}:
                advice.append(f"{name!r} holds numbers (--missing {shlex.quote(labels[0])})")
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
