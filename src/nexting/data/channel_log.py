"""Logs that are made from other sources: channels, a resampled table, or several files."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nexting.checkpoint import Section
from nexting.data.cells import mark_missing, missing_numbers
from nexting.data.channels import (
    Batch,
    Channel,
    Channels,
    SampleStore,
    Selection,
    naming_warnings,
    without_wild_stamps,
)
from nexting.data.log import Log, ReadingState, naming
from nexting.data.log_warnings import Topic, WarningCounter, warn
from nexting.data.names import is_known, is_pattern, listed, select_columns
from nexting.data.options import ReadOptions, Request
from nexting.data.resampling import Resampler, Samples, Ticks, check_row_count
from nexting.data.schema import Block, Schema
from nexting.data.stamps import TimeFormat
from nexting.data.time import duration_in_words, rate_in_words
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

    _resampler: Resampler
    _n_rows = 0
    _last_second = math.nan
    _counts_gaps = True

    def position(self, block: Block) -> str:
        """Where the rows after a block begin."""
        return f"after the time {block.stamps[-1]}"

    def _begin_ticks(
        self, schema: Schema, options: ReadOptions, targets: list[str], earlier: ReadingState | None
    ) -> None:
        assert schema.rate
        self.warnings = WarningCounter("row", at_once=list(Topic) if self.is_live else ())
        self._begin(
            replace(schema, step=1 / schema.rate, episode=None, labels=()), options, earlier
        )
        self.reading.clock.finds_gaps = False
        self._targets = [schema.numbers.index(name) for name in targets]
        self._resampler = Resampler(schema.rate, len(schema.numbers), self.is_live)
        stored = earlier.resampler_state() if earlier else None
        if earlier and stored and earlier.schema.numbers == schema.numbers:
            self._resampler.load_state(Section(stored, "resampler"))
        self.reading.resampler = self._resampler

    def _blocks(self, pieces: Iterable[Ticks], progress: Callable[[], float]) -> Iterator[Block]:
        for seconds, values, starts, held in pieces:
            for target in self._targets:
                values[held[:, target], target] = np.nan
            lines = np.arange(self._n_rows, self._n_rows + len(seconds))
            self._n_rows += len(lines)
            times: Any = seconds
            stamps: Any = seconds
            if self.schema.time and self.schema.time.kind == "date":
                times = np.round(seconds * 1e6).astype(np.int64).astype("M8[us]")
                stamps = pd.DatetimeIndex(times)
            block = Block(values, seconds, starts, {}, lines, stamps, times, progress(), held=held)
            if self._counts_gaps:
                self._count_gaps(block)
            yield block._replace(starts=self.reading.clock.next_rows(seconds, None, lines) | starts)

    def _count_gaps(self, block: Block) -> None:
        steps = np.diff(block.seconds, prepend=self._last_second)
        self._last_second = block.seconds[-1]
        for row in np.flatnonzero(block.starts & np.isfinite(steps)):
            what = "time jumps forward" if steps[row] > 0 else "time jumps backward"
            size = f"by {duration_in_words(abs(steps[row]))}, to {block.stamps[row]}"
            self.warnings.add(Topic.GAP, what, block.lines[row], example=size)

    def _finish(self) -> Iterator[Block]:
        yield from self._blocks(self._resampler.finish(), lambda: 1.0)
        if late := self._resampler.late:
            warn(f"{late:,} samples came after their row was made, and count for the next row")


class ChannelLog(_TickLog):
    """Channels are resampled, unless they are arrays that all have one clock, as a table has.

    Only the channels that the log's reader asks for are read.
    """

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
        self._is_continued = earlier is not None
        self._max_magnitude = request.max_magnitude
        channels.discover(None if request.inputs is None else request.named)
        targets = self._select(request.targets)
        excluded = self._select(options.exclude or ())
        signals = [name for name in self._select(request.inputs) if name not in excluded]
        names = list(dict.fromkeys([*signals, *targets]))
        if not names:
            raise channels.no_channel("is a signal, and is not excluded")
        if earlier and set(names) <= set(earlier.schema.numbers):
            names.sort(key=earlier.schema.numbers.index)
        own_rate = self._fastest(targets) or self._fastest(names)
        rate = options.resample or options.rate or (earlier.schema.rate if earlier else own_rate)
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
            and math.isclose(rate, own_rate or 0.0, rel_tol=_SAME_RATE)
        )
        if self._keeps_rows:
            self.description = channels.kind
            self.warnings = WarningCounter("row")
            self._begin(replace(schema, step=1 / rate, sample_rows=0), options, earlier)
        else:
            _check_length(longest, channels.count_samples(names), rate, options)
            self.description = f"{channels.kind}, resampled to {rate_in_words(rate)}"
            self._begin_ticks(schema, replace(options, rate=rate), targets, earlier)

    def notes(self) -> list[str]:
        """What was decided, in a few lines."""
        return [*super().notes(), *self.channels.notes]

    def blocks(self) -> Iterator[Block]:
        """The rows."""
        with naming(self.name):
            yield from self._recorded_rows() if self._keeps_rows else self._resampled_rows()
            self.warnings.report()
            if not self._n_rows and not self.is_live and not self._is_continued:
                raise InputError("it holds no samples of those channels")

    def _recorded_rows(self) -> Iterator[Block]:
        for [samples] in self._batches():
            seconds = samples.seconds
            lines = np.arange(self._n_rows, self._n_rows + len(seconds))
            self._n_rows += len(lines)
            starts = self.reading.clock.next_rows(seconds, None, lines)
            progress = self._progress()
            yield Block(samples.values, seconds, starts, {}, lines, seconds, seconds, progress)

    def _resampled_rows(self) -> Iterator[Block]:
        for batch in self._batches():
            yield from self._blocks(self._resampler.add(*batch), self._progress)
        yield from self._finish()

    def _batches(self) -> Iterator[Batch]:
        markers = missing_numbers(self.schema.missing, ".")
        for batch in self.channels.batches(self.schema.numbers):
            parts = [part._replace(values=np.require(part.values, float, "W")) for part in batch]
            for part in parts:
                mark_missing(part.values, markers, self._max_magnitude)
            yield parts

    def _progress(self) -> float:
        return min(self._n_rows / self._expected_rows, 1.0) if self._expected_rows else 0.0

    def _select(self, names: Sequence[str] | None) -> list[str]:
        """The channels that some names and patterns mean. None means all that are not optional."""
        every = [channel.name for channel in self.channels.channels]
        usual = [channel.name for channel in self.channels.channels if not channel.optional]
        if names is None:
            return usual
        selected = []
        for name in names:
            if is_pattern(name) and name not in every:
                selected += select_columns([name], every, usual or every)
            else:
                selected.append(self.channels.find(name))
        return list(dict.fromkeys(selected))

    def _fastest(self, names: list[str]) -> float | None:
        return max(filter(None, (self.channels.channel(name).rate for name in names)), default=None)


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

    def __init__(
        self, table: Log, options: ReadOptions, request: Request, earlier: ReadingState | None
    ) -> None:
        self.name = table.name
        self.description = f"{table.description}, resampled"
        self.units = table.units
        self.is_live = table.is_live
        self._has_schema = not table.is_live
        self._table = table
        self._options = options
        self._request = request
        self._earlier = earlier
        self._progress = 0.0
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
        with naming(self.name):
            yield from self._blocks(self._ticks(), lambda: self._progress)
            yield from self._finish()
        self.warnings.report()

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
        if block.progress and not self._progress and schema.rate:
            n_samples = round(len(block.lines) / block.progress)
            time = Channel(str(schema.time_name), schema.rate, count=n_samples)
            _check_length(time, n_samples, self._resampler.rate, self._options)
        self._progress = block.progress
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
        known = [target for target in self._request.targets if is_known(target, schema.numbers)]
        targets = select_columns(known, schema.numbers)
        self._begin_ticks(ticks, self._options, targets, self._earlier)
        self.reading.before_resampling = self._table.reading


# Several files


class TableChannels(Channels):
    """A table as channels that share one clock, so that it can be joined with other files."""

    def __init__(self, table: Log, stack: ExitStack) -> None:
        super().__init__(table.description)
        schema = table.schema
        if schema.time is None:
            raise InputError(
                "it has other columns than the rest, so it is joined with them on time, "
                "but no time column was found in it; for a model for each file, give --each"
            )
        table.reading.clock.finds_gaps = False
        if schema.text:
            self._notes.append(f"left out as text: {listed(schema.text)}")
        self._store = SampleStore(stack)
        n_rows = 0
        ends = []
        for block in naming_warnings(table.title, table.blocks()):
            self._store.add(None, np.column_stack([block.seconds, block.values]))
            n_rows += len(block.seconds)
            ends += [np.fmin.reduce(block.seconds), np.fmax.reduce(block.seconds)]
        first = float(np.fmin.reduce(ends))
        last = float(np.fmax.reduce(ends))
        for place, name in enumerate(schema.numbers, 1):
            unit = table.units.get(name, "")
            is_optional = name not in schema.signals
            self._add(Channel(name, schema.rate, unit, n_rows, first, last, is_optional), 0, place)

    def _read(self, selections: Mapping[Any, Selection]) -> list[Iterator[Samples]]:
        [(places, columns)] = selections.values()
        tables = self._store.tables(None)
        return [(Samples(t[:, 0], t[:, places], columns, is_sparse=True) for t in tables)]


class EpisodeFiles(Log):
    """Files with the same columns. The first decides the rate, and each starts an episode."""

    def __init__(
        self,
        first: Log,
        later_paths: Sequence[str],
        open_file: Callable[[str, ReadingState | None], AbstractContextManager[Log]],
    ) -> None:
        self.name = f"{first.name} and {len(later_paths)} more"
        self.description = f"{len(later_paths) + 1} files as episodes; {first.description}"
        self.units = first.units
        self._schema = first.schema
        self._later_paths = later_paths
        self._open_file = open_file
        self._use(first)

    @property
    def schema(self) -> Schema:
        """The first file's."""
        return self._schema

    def position(self, block: Block) -> str:
        """Where the rows after a block begin."""
        return f"{self._file.position(block)} of {self._file.name}"

    def blocks(self) -> Iterator[Block]:
        """The rows of all the files. A warning names its file."""
        yield from self._blocks_of_file(0)
        for number, path in enumerate(self._later_paths, 1):
            earlier = self.reading
            for part in filter(None, (earlier, earlier.before_resampling)):
                part.clock.restart()
            with self._open_file(path, replace(earlier, resampler=None)) as file:
                self._use(file)
                yield from self._blocks_of_file(number)

    def _use(self, file: Log) -> None:
        self._file = file
        self.reading = file.reading
        self.warnings = file.warnings

    def _blocks_of_file(self, number: int) -> Iterator[Block]:
        places = {name: place for place, name in enumerate(self._file.schema.numbers)}
        order = np.array([places.get(name, -1) for name in self._schema.numbers], int)
        for block in naming_warnings(self._file.name, self._file.blocks()):
            values = np.column_stack([block.values, np.full(len(block.values), np.nan)])[:, order]
            held = None if block.held is None else block.held[:, order] & (order >= 0)
            progress = (number + block.progress) / (len(self._later_paths) + 1)
            yield block._replace(values=values, held=held, progress=progress)
