"""Logs whose rows are even ticks: a resampled table, or channels with several clocks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Bools
from nexting.checkpoint import Section
from nexting.data.block import Block
from nexting.data.cells import missing_numbers
from nexting.data.channels import Channels
from nexting.data.column_numbers import mark_missing
from nexting.data.durations import rate_in_words
from nexting.data.log import Log, naming
from nexting.data.log_warnings import Topic, WarningCounter, warn
from nexting.data.names import is_pattern, select_columns
from nexting.data.options import ReadOptions, Request
from nexting.data.reading_state import ReadingState
from nexting.data.resampling import MAX_ROWS, Resampler, Samples, Ticks, check_row_count
from nexting.data.schema import Schema
from nexting.data.stamps import TimeFormat
from nexting.errors import InputError

_SECONDS = TimeFormat("time", ("time",), "number")


class _TickLog(Log):
    """Turns a resampler's ticks into blocks."""

    _resampler: Resampler
    _n_rows = 0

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
        self.warnings.add_each(Topic.GAP, "time jumps", block.lines[starts])

    def _report(self) -> None:
        if late := self._resampler.late:
            warn(f"{late:,} samples came after their row was made, and count for the next row")
        self.warnings.report()


class ResampledTable(_TickLog):
    """A table or a stream with one clock, at the rate that the user asked for."""

    def __init__(self, table: Log, options: ReadOptions, earlier: ReadingState | None) -> None:
        self.name = table.name
        self.description = f"{table.description}, resampled"
        self.units = table.units
        self.is_live = table.is_live
        self._table = table
        self._options = options
        self._earlier = earlier
        self._follow_table()

    def wait_for_first_row(self) -> None:
        """Complete the schema."""
        if self.is_live and not self._n_rows:
            self._table.wait_for_first_row()
            self._follow_table()

    def blocks(self) -> Iterator[Block]:
        """The ticks, each as soon as a later stamp has come."""
        columns = np.arange(len(self.schema.numbers))
        has_episodes = self._table.schema.episode is not None
        with naming(self.name):
            for rows in self._table.blocks():
                starts = rows.starts if has_episodes else None
                samples = Samples(rows.seconds, rows.values, columns)
                for ticks in self._resampler.add(samples, starts=starts):
                    block = self._block(ticks, rows.progress)
                    if not has_episodes:
                        self._count_gaps(block, ticks.starts)
                    yield block
            yield from (self._block(ticks, 1.0) for ticks in self._resampler.finish())
        self._report()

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
        time = TimeFormat(name, (name,), "date") if keeps_dates else _SECONDS
        ticks = replace(schema, time=time, rate=self._options.resample, newest_first=False)
        self._begin_ticks(ticks, self._options, self._earlier)
        self.reading.before_resampling = self._table.reading


class ResampledChannels(_TickLog):
    """Channels with several clocks. Only those that the reader asks for are read."""

    def __init__(
        self,
        name: str,
        channels: Channels,
        options: ReadOptions,
        request: Request,
        earlier: ReadingState | None,
        is_live: bool = False,
    ) -> None:
        if request.labels or options.episode:
            raise InputError(
                "its signals are joined on time, so no column can be an episode or an action"
            )
        self.name = name
        self.is_live = is_live
        self.channels = channels
        self._request = request
        usual = [channel.name for channel in channels.channels if not channel.optional]
        targets = [channels.find(target) for target in request.targets]
        excluded = self._select(options.exclude or (), usual)
        inputs = usual if request.inputs is None else self._select(request.inputs, usual)
        signals = [name for name in inputs if name not in excluded]
        names = list(dict.fromkeys([*signals, *targets]))
        if not names:
            raise InputError("it holds no channel of numbers that is not excluded")
        rate = options.resample or options.rate or (earlier.schema.rate if earlier else None)
        rate = rate or self._fastest(targets) or self._fastest(names)
        if rate is None:
            raise InputError("the rate of its channels is not known; give one with --resample")
        self._check_length(names, rate)
        self.description = f"{channels.kind}, resampled to {rate_in_words(rate)}"
        self.units = {name: unit for name in names if (unit := channels.channel(name).unit)}
        schema = Schema(
            columns=("time", *names),
            numbers=tuple(names),
            signals=tuple(signals),
            excluded=tuple(excluded),
            time=_SECONDS,
            rate=rate,
            missing=options.missing_words,
        )
        self._begin_ticks(schema, replace(options, rate=rate), earlier)

    def notes(self) -> list[str]:
        """What was decided, in a few lines."""
        return [*super().notes(), *self.channels.notes]

    def blocks(self) -> Iterator[Block]:
        """The ticks."""
        names = list(self.schema.numbers)
        markers = missing_numbers(self.schema.missing, ".")
        first, last = self._span(names)
        with naming(self.name):
            for batch in self.channels.batches(names):
                parts = [part._replace(values=np.array(part.values, np.float64)) for part in batch]
                for part in parts:
                    mark_missing(part.values, markers, self._request.max_magnitude)
                for ticks in self._resampler.add(*parts):
                    progress = (ticks.seconds[-1] - first) / (last - first) if last > first else 0.0
                    block = self._block(ticks, min(progress, 1.0))
                    self._count_gaps(block, ticks.starts)
                    yield block
            yield from (self._block(ticks, 1.0) for ticks in self._resampler.finish())
            if not self._n_rows and not self.is_live:
                raise InputError("it holds no samples of those channels")
        self._report()

    def _select(self, names: Sequence[str], usual: list[str]) -> list[str]:
        every = [channel.name for channel in self.channels.channels]
        selected = []
        for name in names:
            if is_pattern(name) and name not in every:
                selected += select_columns([name], every, usual or every)
            else:
                selected.append(self.channels.find(name))
        return list(dict.fromkeys(selected))

    def _fastest(self, names: list[str]) -> float | None:
        return max(filter(None, (self.channels.channel(name).rate for name in names)), default=None)

    def _span(self, names: list[str]) -> tuple[float, float]:
        """The first and last seconds of some channels, or zeros if they are not known."""
        channels = [self.channels.channel(name) for name in names]
        firsts = [channel.first for channel in channels if channel.first is not None]
        lasts = [channel.last for channel in channels if channel.last is not None]
        return (min(firsts), max(lasts)) if firsts and lasts else (0.0, 0.0)

    def _check_length(self, names: list[str], rate: float) -> None:
        channels = [self.channels.channel(name) for name in names]
        lengths = [c.count / c.rate for c in channels if c.count and c.rate]
        check_row_count(max(lengths, default=0.0), rate)
