"""What every open log offers, whatever its source."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath

from nexting.data.block import Block
from nexting.data.clock import Clock
from nexting.data.durations import rate_in_words
from nexting.data.log_warnings import WarningCounter, warn
from nexting.data.names import find_column, listed
from nexting.data.options import ReadOptions
from nexting.data.reading_state import ReadingState
from nexting.data.schema import Schema
from nexting.errors import InputError

_ROWS_THAT_SHOW_A_RATE = 100
_RATE_TOLERANCE = 0.2  # The share by which a later part's rate may differ.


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

    name: str
    description: str
    reading: ReadingState
    warnings: WarningCounter
    units: dict[str, str]
    is_live = False
    most_rows: int | None = None

    @property
    def title(self) -> str:
        """What a report calls the source: its name without folders."""
        return PurePath(self.name).name

    @property
    def schema(self) -> Schema:
        """What was decided about the columns."""
        return self.reading.schema

    def wait_for_first_row(self) -> None:
        """Complete the schema. Until then, a live log's schema rests on its header alone."""

    def blocks(self) -> Iterator[Block]:
        """All the rows, once, in constant memory. No block is empty."""
        raise NotImplementedError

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
        self.report_skipped(block.lines[0], cause)

    def report_skipped(self, line: int, cause: InputError) -> None:
        """Warn of a live row that gets no answer."""
        warn(f"{self.warnings.place} {line} was skipped: {cause}")

    def notes(self) -> list[str]:
        """What was decided, in a few lines."""
        schema = self.schema
        used = {*schema.signals, *schema.excluded, schema.time_name}
        lines = {
            "layout": self.description + (", decimal commas" if schema.decimal == "," else ""),
            "time": _time_in_words(schema),
            "episode": listed([schema.episode] if schema.episode else []),
            "signals": listed(schema.signals),
            "excluded": listed(schema.excluded),
            "left out as text": listed(schema.text),
            "left out as counters, clocks or blank, unless named": listed(
                [name for name in schema.numbers if name not in used]
            ),
        }
        return [f"{topic}: {line}" for topic, line in lines.items() if line]

    def _begin(self, schema: Schema, options: ReadOptions, earlier: ReadingState | None) -> None:
        """Take a schema, and start the clock or continue the earlier one."""
        if earlier is None:
            self.reading = ReadingState(schema, Clock(schema, self.warnings), options)
            return
        _check_continues(schema, earlier.schema, options)
        schema = replace(
            schema,
            rate=options.rate or earlier.schema.rate,
            signals=tuple(name for name in earlier.schema.signals if name in schema.numbers),
            excluded=tuple(dict.fromkeys(earlier.schema.excluded + schema.excluded)),
        )
        self.reading = ReadingState(schema, earlier.continued_clock(schema, self.warnings), options)


def _check_continues(schema: Schema, earlier: Schema, options: ReadOptions) -> None:
    """Refuse a later part in which episodes would be missed, or horizons mean something else."""
    if earlier.time and not schema.time and options.time is not False:
        raise InputError(
            f"it has no column {earlier.time.name!r}, which was the time; give it, or --no-time"
        )
    if earlier.episode and not schema.episode:
        raise InputError(f"it has no column {earlier.episode!r}, which was the episode")
    if options.rate or options.resample or schema.sample_rows < _ROWS_THAT_SHOW_A_RATE:
        return
    if not (schema.rate and earlier.rate and earlier.step):
        return
    clock_agreed = 0.5 < earlier.step * earlier.rate < 2
    if clock_agreed and not math.isclose(schema.rate, earlier.rate, rel_tol=_RATE_TOLERANCE):
        raise InputError(
            f"the earlier rows came at {earlier.rate:g} Hz, and this log has {schema.rate:g} Hz; "
            f"to go on anyway, give --rate {earlier.rate}"
        )


def _time_in_words(schema: Schema) -> str:
    rate = "the rate is unknown, so horizons are in rows unless --rate gives it"
    if schema.rate:
        rate = rate_in_words(schema.rate)
    if schema.time is None:
        return f"no time column; {rate}"
    details = [" and ".join(map(repr, schema.time.parts))]
    if schema.time.kind == "date" and schema.time.day_first is not None:
        details.append("day first" if schema.time.day_first else "month first")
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
