"""Logs that have one row for each tick: channels, or a table that is resampled."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.checkpoint import Section
from nexting.data.cells import mark_missing, missing_numbers
from nexting.data.channels import Channel, Channels, without_wild_stamps
from nexting.data.log import Log, Opening, naming
from nexting.data.log_warnings import Topic, WarningCounter, warn
from nexting.data.names import select_known
from nexting.data.options import ReadOptions
from nexting.data.resampling import Resampler, Samples, Ticks, check_row_count
from nexting.data.schema import Block, Schema
from nexting.data.stamps import TimeFormat
from nexting.data.time import count_gap, duration_in_words, rate_in_words
from nexting.errors import InputError

ROWS_PER_SAMPLE = 100
"""The most rows that a source may make for each of its samples, at a rate that nobody asked for."""

ROWS_PER_SAMPLE_ON_REQUEST = 10_000
"""The same, at the rate of `--resample`."""

_FEW_ROWS = 100_000  # are never refused
_SAME_RATE = 0.01  # The share by which a later part's rate may differ without being resampled.
_SECONDS = TimeFormat("time", ("time",), "number")  # for stamps that are not the source's own


class _TickLog(Log):
    """Turns a resampler's ticks into blocks. A target's held values become missing there."""

    def __init__(self, name: str, opening: Opening, is_live: bool) -> None:
        warnings = WarningCounter("row", at_once=Topic if is_live else ())
        super().__init__(name, opening, warnings, is_live)
        self._n_rows = 0
        self._last_second = math.nan
        self._counts_gaps = True

    def position(self, block: Block) -> str:
        return f"after the time {block.stamps[-1]}"

    def _progress(self) -> float:
        raise NotImplementedError

    def _begin_ticks(self, schema: Schema, targets: list[str]) -> None:
        assert schema.rate
        self._begin(replace(schema, step=1 / schema.rate, episode=None, labels=()))
        self.reading.clock.finds_gaps = False
        self._targets = [schema.numbers.index(name) for name in targets]
        self._resampler = Resampler(schema.rate, len(schema.numbers), self.is_live)
        self.reading.resampler = self._resampler
        earlier = self._earlier
        if earlier and earlier.resampler and earlier.schema.numbers == schema.numbers:
            self._resampler.load_state(Section(earlier.resampler_state(), "resampler"))

    def _resampled(self, ticks: Iterable[Ticks]) -> Iterator[Block]:
        yield from map(self._block, ticks)
        yield from map(self._block, self._resampler.finish())
        if late := self._resampler.late:
            warn(f"{late:,} samples came after their row was made, and count for the next row")

    def _block(self, ticks: Ticks) -> Block:
        seconds, values, starts, held = ticks
        for target in self._targets:
            values[held[:, target], target] = np.nan
        block = self._next_rows(seconds, values)
        if self.schema.time and self.schema.time.kind == "date":
            times = np.round(seconds * 1e6).astype(np.int64).astype("M8[us]")
            block = block._replace(times=times, stamps=pd.DatetimeIndex(times))
        for row in np.flatnonzero(starts) if self._counts_gaps else ():
            step = seconds[row] - (seconds[row - 1] if row else self._last_second)
            if math.isfinite(step):
                count_gap(self.warnings, step, block.lines[row], f"to {block.stamps[row]}")
        self._last_second = seconds[-1]
        return block._replace(starts=block.starts | starts, held=held)

    def _next_rows(self, seconds: Floats, values: Floats) -> Block:
        lines = np.arange(self._n_rows, self._n_rows + len(seconds))
        self._n_rows += len(lines)
        starts = self.reading.clock.next_rows(seconds, None, lines)
        return Block(values, seconds, starts, {}, lines, seconds, seconds, self._progress())


class ChannelLog(_TickLog):
    """Channels are resampled, unless they are arrays that all have one clock, as a table has.

    Only the channels that the log's reader asks for are read.
    """

    def __init__(
        self, name: str, channels: Channels, opening: Opening, is_live: bool = False
    ) -> None:
        super().__init__(name, opening, is_live)
        options, request, earlier = opening
        if request.labels or options.episode:
            raise InputError(
                "its signals are joined on time, so no column can be an episode or an action"
            )
        self.channels = channels
        channels.discover(None if request.inputs is None else request.named)
        targets = channels.select(request.targets, request.optional)
        excluded = channels.select(options.exclude or ())
        inputs = channels.select(request.inputs, request.optional)
        signals = [name for name in inputs if name not in excluded]
        names = list(dict.fromkeys([*signals, *targets]))
        if not names:
            raise channels.no_channel("is a signal, and is not excluded")
        if earlier and set(names) <= set(earlier.schema.numbers):
            names.sort(key=earlier.schema.numbers.index)
        channel_rate = channels.fastest_rate(targets) or channels.fastest_rate(names)
        rate = (
            options.resample or options.rate or (earlier.schema.rate if earlier else channel_rate)
        )
        if rate is None:
            raise InputError("the rate of its channels is not known; give one with --resample")
        self.units = {name: unit for name in names if (unit := channels.channel(name).unit)}
        longest = max(map(channels.channel, names), key=lambda channel: channel.seconds)
        self._expected_rows = longest.seconds * rate
        schema = Schema(
            columns=("time", *names),
            numbers=tuple(names),
            signals=tuple(signals),
            excluded=tuple(excluded),
            time=_SECONDS,
            rate=rate,
            missing=options.missing_words,
        )
        continues_ticks = earlier is not None and earlier.resampler is not None
        self._keeps_rows = (
            channels.is_table(names)
            and not (options.resample or continues_ticks)
            and math.isclose(rate, channel_rate or 0.0, rel_tol=_SAME_RATE)
        )
        if self._keeps_rows:
            self.description = channels.kind
            self._begin(replace(schema, step=1 / rate, sample_rows=0))
        else:
            _check_length(longest, channels.count_samples(names), rate, options)
            self.description = f"{channels.kind}, resampled to {rate_in_words(rate)}"
            self._options = replace(options, rate=rate)
            self._begin_ticks(schema, targets)

    def notes(self) -> list[str]:
        return [*super().notes(), *self.channels.notes]

    def blocks(self) -> Iterator[Block]:
        markers = missing_numbers(self.schema.missing, ".")

        def cleaned(part: Samples) -> Samples:
            values = np.require(part.values, float, "W")
            mark_missing(values, markers, self._request.max_magnitude)
            return part._replace(values=values)

        with naming(self.name):
            batches = (map(cleaned, parts) for parts in self.channels.batches(self.schema.numbers))
            if self._keeps_rows:
                yield from (self._next_rows(part.seconds, part.values) for [part] in batches)
            else:
                ticks = (self._resampler.add(*parts) for parts in batches)
                yield from self._resampled(chain.from_iterable(ticks))
            self.warnings.report()
            if not self._n_rows and not self.is_live and not self._earlier:
                raise InputError("it holds no samples of those channels")

    def _progress(self) -> float:
        return min(self._n_rows / self._expected_rows, 1.0) if self._expected_rows else 0.0


def _check_length(longest: Channel, n_samples: int, rate: float, options: ReadOptions) -> None:
    """Refuse a clock that would make far more rows than there are samples."""
    n_rows = longest.seconds * rate
    rows_per_sample = ROWS_PER_SAMPLE_ON_REQUEST if options.resample else ROWS_PER_SAMPLE
    if n_rows > max(rows_per_sample * n_samples, _FEW_ROWS):
        raise InputError(
            f"{longest.name!r} lasts {duration_in_words(longest.seconds)}, which at {rate:g} Hz "
            f"would make {n_rows:,.0f} rows from {n_samples:,} samples, past the limit of "
            f"{rows_per_sample:,} rows a sample; leave it out with --exclude, give --resample a "
            "lower rate, or give --time-unit"
        )
    check_row_count(n_rows, rate)


class ResampledTable(_TickLog):
    """A table or a stream with one clock, at the rate that the user asked for."""

    def __init__(self, table: Log, opening: Opening) -> None:
        super().__init__(table.name, opening, table.is_live)
        self.description = f"{table.description}, resampled"
        self.units = table.units
        self._table = table
        self._share_read = 0.0
        self._follow_table()

    def wait_for_first_row(self) -> None:
        self._table.wait_for_first_row()
        if self._table.reading is not self.reading.before_resampling:  # It decided again.
            self._follow_table()

    def blocks(self) -> Iterator[Block]:
        """The ticks, each as soon as a later stamp has come."""
        self.wait_for_first_row()
        with naming(self.name):
            yield from self._resampled(self._ticks())
        self.warnings.report()

    def _progress(self) -> float:
        return self._share_read

    def _ticks(self) -> Iterator[Ticks]:
        if self._table.schema.episode:
            self._counts_gaps = False
            for block in self._table.blocks():
                yield from self._resampler.add(self._samples(block), starts=block.starts)
            return
        for samples in without_wild_stamps(map(self._samples, self._table.blocks()), "the table"):
            yield from self._resampler.add(samples)

    def _samples(self, block: Block) -> Samples:
        schema = self._table.schema
        if block.progress and not self._share_read and schema.rate:
            n_samples = round(len(block.lines) / block.progress)
            time = Channel(str(schema.time_name), schema.rate, count=n_samples)
            _check_length(time, n_samples, self._resampler.rate, self._options)
        self._share_read = block.progress
        return Samples(block.seconds, block.values, np.arange(len(schema.numbers)), is_sparse=True)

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
        self._begin_ticks(ticks, select_known(self._request.targets, schema.numbers))
        self.reading.before_resampling = self._table.reading
