"""Logs whose rows are even ticks: what all of them share, and a resampled table."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Bools
from nexting.checkpoint import Section
from nexting.data.log import Log, ReadingState, naming
from nexting.data.log_warnings import Topic, WarningCounter, warn
from nexting.data.options import ReadOptions
from nexting.data.resampling import MAX_ROWS, Resampler, Samples, Ticks, check_row_count
from nexting.data.schema import Block, Schema
from nexting.data.stamps import TimeFormat
from nexting.data.time import duration_in_words
from nexting.errors import InputError

SECONDS = TimeFormat("time", ("time",), "number")
"""The time column of a log whose stamps are not its source's."""


class TickLog(Log):
    """Turns a resampler's ticks into blocks."""

    _resampler: Resampler
    _n_rows = 0
    _last_second = math.nan

    def position(self, block: Block) -> str:
        """Where the rows after a block begin."""
        return f"after the time {block.stamps[-1]}"

    def _begin_ticks(
        self, schema: Schema, options: ReadOptions, earlier: ReadingState | None
    ) -> None:
        assert schema.rate
        self.warnings = WarningCounter("row", at_once=list(Topic) if self.is_live else ())
        self._begin(
            replace(schema, step=1 / schema.rate, episode=None, labels=()), options, earlier
        )
        self.reading.clock.finds_gaps = False
        limit = None if self.is_live else MAX_ROWS
        self._resampler = Resampler(schema.rate, len(schema.numbers), max_rows=limit)
        stored = earlier.resampler_state() if earlier else None
        if earlier and stored and earlier.schema.numbers == schema.numbers:
            self._resampler.load_state(Section(stored, "resampler"))
        self.reading.resampler = self._resampler

    def _block(self, ticks: Ticks, progress: float) -> Block:
        lines = np.arange(self._n_rows, self._n_rows + len(ticks.seconds))
        self._n_rows += len(lines)
        starts = self.reading.clock.next_rows(ticks.seconds, None, lines) | ticks.starts
        times: Any = ticks.seconds
        stamps: Any = ticks.seconds
        if self.schema.time and self.schema.time.kind == "date":
            times = np.round(ticks.seconds * 1e6).astype(np.int64).astype("M8[us]")
            stamps = pd.DatetimeIndex(times)
        return Block(ticks.values, ticks.seconds, starts, {}, lines, stamps, times, progress)

    def _count_gaps(self, block: Block, starts: Bools) -> None:
        steps = np.diff(block.seconds, prepend=self._last_second)
        self._last_second = block.seconds[-1]
        for row in np.flatnonzero(starts & np.isfinite(steps)):
            what = "time jumps forward" if steps[row] > 0 else "time jumps backward"
            size = f"by {duration_in_words(abs(steps[row]))}, to {block.stamps[row]}"
            self.warnings.add(Topic.GAP, what, block.lines[row], example=size)

    def _report(self) -> None:
        if late := self._resampler.late:
            warn(f"{late:,} samples came after their row was made, and count for the next row")
        self.warnings.report()


class ResampledTable(TickLog):
    """A table or a stream with one clock, at the rate that the user asked for."""

    def __init__(self, table: Log, options: ReadOptions, earlier: ReadingState | None) -> None:
        self.name = table.name
        self.description = f"{table.description}, resampled"
        self.units = table.units
        self.is_live = table.is_live
        self._has_schema = not table.is_live
        self._table = table
        self._options = options
        self._earlier = earlier
        self._follow_table()

    def wait_for_first_row(self) -> None:
        """Complete the schema."""
        if not self._has_schema:
            self._has_schema = True
            self._table.wait_for_first_row()
            self._follow_table()

    def blocks(self) -> Iterator[Block]:
        """The ticks, each as soon as a later stamp has come."""
        self.wait_for_first_row()
        columns = np.arange(len(self.schema.numbers))
        has_episodes = self._table.schema.episode is not None
        with naming(self.name):
            for rows in self._table.blocks():
                if not self._n_rows:
                    self._check_length(rows)
                starts = rows.starts if has_episodes else None
                samples = Samples(rows.seconds, rows.values, columns)
                for ticks in self._resampler.add(samples, starts=starts):
                    block = self._block(ticks, rows.progress)
                    if not has_episodes:
                        self._count_gaps(block, ticks.starts)
                    yield block
            yield from (self._block(ticks, 1.0) for ticks in self._resampler.finish())
        self._report()

    def _check_length(self, first: Block) -> None:
        """Refuse at once what would be too long, as far as the first block shows."""
        if first.progress and (rate := self._table.schema.rate):
            check_row_count(len(first.lines) / first.progress / rate, self._resampler.rate)

    def _follow_table(self) -> None:
        schema = self._table.schema
        if schema.time is None:
            raise InputError(
                "--resample needs a time column, and none was found; name it with --time"
            )
        if set(schema.labels) - {schema.episode}:
            raise InputError("columns of labels, such as actions, cannot be resampled")
        self._table.reading.clock.finds_gaps = False
        name = schema.time.name
        keeps_dates = schema.time.kind == "date" and not self.is_live
        time = TimeFormat(name, (name,), "date") if keeps_dates else SECONDS
        ticks = replace(schema, time=time, rate=self._options.resample, newest_first=False)
        self._begin_ticks(ticks, self._options, self._earlier)
        self.reading.before_resampling = self._table.reading
