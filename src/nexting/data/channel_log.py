"""Channels as a log. Only those that its reader asks for are read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nexting.data.cells import mark_missing, missing_numbers
from nexting.data.channels import Channels
from nexting.data.log import ReadingState, naming
from nexting.data.log_warnings import WarningCounter
from nexting.data.merging import Batch
from nexting.data.names import is_pattern, select_columns
from nexting.data.options import ReadOptions, Request
from nexting.data.resampled_log import SECONDS, TickLog
from nexting.data.resampling import check_row_count
from nexting.data.schema import Block, Schema
from nexting.data.time import rate_in_words
from nexting.errors import InputError

_SAME_RATE = 0.01  # The share by which a later part's rate may differ without being resampled.


class ChannelLog(TickLog):
    """Channels are resampled, unless they are arrays that all have one clock, as a table has."""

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
        targets = [channels.find(target) for target in request.targets]
        excluded = self._select(options.exclude or ())
        signals = [own for own in self._select(request.inputs) if own not in excluded]
        names = list(dict.fromkeys([*signals, *targets]))
        if not names:
            raise InputError("it holds no channel of numbers that is not excluded")
        if earlier and set(names) <= set(earlier.schema.numbers):
            names.sort(key=earlier.schema.numbers.index)
        own_rate = self._fastest(targets) or self._fastest(names)
        rate = options.resample or options.rate or (earlier.schema.rate if earlier else own_rate)
        if rate is None:
            raise InputError("the rate of its channels is not known; give one with --resample")
        self.units = {own: unit for own in names if (unit := channels.channel(own).unit)}
        self._expected_rows = self._seconds_of(names) * rate
        schema = Schema(
            columns=("time", *names),
            numbers=tuple(names),
            signals=tuple(signals),
            excluded=tuple(excluded),
            time=SECONDS,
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
            check_row_count(self._seconds_of(names), rate)
            self.description = f"{channels.kind}, resampled to {rate_in_words(rate)}"
            self._begin_ticks(schema, replace(options, rate=rate), earlier)

    def notes(self) -> list[str]:
        """What was decided, in a few lines."""
        return [*super().notes(), *self.channels.notes]

    def blocks(self) -> Iterator[Block]:
        """The rows."""
        with naming(self.name):
            yield from self._recorded_rows() if self._keeps_rows else self._ticks()
            if not self._n_rows and not self.is_live and not self._is_continued:
                raise InputError("it holds no samples of those channels")

    def _recorded_rows(self) -> Iterator[Block]:
        for batch in self._batches():
            for seconds, values, _ in batch:
                lines = np.arange(self._n_rows, self._n_rows + len(seconds))
                self._n_rows += len(lines)
                starts = self.reading.clock.next_rows(seconds, None, lines)
                yield Block(values, seconds, starts, {}, lines, seconds, seconds, self._progress())
        self.warnings.report()

    def _ticks(self) -> Iterator[Block]:
        for batch in self._batches():
            for ticks in self._resampler.add(*batch):
                block = self._block(ticks, self._progress())
                self._count_gaps(block, ticks.starts)
                yield block
        yield from (self._block(ticks, 1.0) for ticks in self._resampler.finish())
        self._report()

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

    def _seconds_of(self, names: list[str]) -> float:
        """How long the longest channel lasts, without its gaps. It is 0 if that is not known."""
        channels = map(self.channels.channel, names)
        return max((own.count / own.rate for own in channels if own.rate), default=0.0)
