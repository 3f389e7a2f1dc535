"""Tables in long format, where one column names the signal that each row is a sample of."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nexting.arrays import Floats, Ints
from nexting.data.block import Block
from nexting.data.channels import ListedChannels
from nexting.data.formats.table import CHUNK_CELLS, MAX_COLUMNS
from nexting.data.log import Log
from nexting.data.log_warnings import handled_by
from nexting.data.merging import Batch
from nexting.data.names import find_column, is_pattern
from nexting.data.options import ReadOptions, Request
from nexting.data.rates import measure_rate
from nexting.data.recordings import Channel
from nexting.data.resampling import Samples
from nexting.data.schema import SAMPLE_ROWS
from nexting.data.series_check import VALUE_NAME
from nexting.errors import InputError


@dataclass
class _Series:
    """What a first pass finds out about one signal."""

    first_seconds: list[float] = field(default_factory=list)
    count: int = 0
    first: float = math.inf
    last: float = -math.inf

    def add(self, seconds: Floats) -> None:
        self.first_seconds += seconds[: SAMPLE_ROWS - len(self.first_seconds)].tolist()
        self.count += len(seconds)
        self.first = min(self.first, seconds.min())
        self.last = max(self.last, seconds.max())

    def channel(self, name: str) -> Channel:
        rate = measure_rate(np.sort(self.first_seconds))
        return Channel(name=name, rate=rate, count=self.count, first=self.first, last=self.last)


class LongFile(ListedChannels):
    """A first pass lists the signals, and a second one reads them.

    Rows in time order pass through in constant memory. Otherwise, as when the series are stacked
    one after another, the samples that are asked for are held and sorted.
    """

    def __init__(
        self, open_table: Callable[[], AbstractContextManager[Log]], options: ReadOptions
    ) -> None:
        self._open_table = open_table
        self._options = options
        self._is_sorted = True
        found: dict[str, _Series] = {}
        with open_table() as table:
            latest = -math.inf
            for block, signals in _signals_by_block(table, options):
                seconds = np.append(latest, block.seconds[np.isfinite(block.seconds)])
                self._is_sorted &= bool((seconds[1:] >= seconds[:-1]).all())
                latest = seconds[-1]
                for name, rows, _ in signals:
                    found.setdefault(name, _Series()).add(block.seconds[rows])
                if len(found) > MAX_COLUMNS:
                    raise InputError(
                        f"--series names more than the limit of {MAX_COLUMNS:,} signals"
                    )
        channels = [series.channel(name) for name, series in found.items()]
        super().__init__(f"long format, {table.description}", channels)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The samples of some signals."""
        with self._open_table() as table:
            batches = _batches(table, self._options, names)
            quietly = iter(lambda: _next_without_warnings(batches), None)
            yield from quietly if self._is_sorted else _sorted(quietly)


class LongStream(ListedChannels):
    """A live stream cannot list its signals, so they are the ones that the reader names."""

    def __init__(self, stream: Log, options: ReadOptions, request: Request) -> None:
        names = list(dict.fromkeys(request.named))
        if any(map(is_pattern, names)):
            raise InputError("a live stream in long format needs each --input by its full name")
        super().__init__("long format, live", [Channel(name=name, rate=None) for name in names])
        self._stream = stream
        self._options = options

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Each sample as it arrives."""
        self._stream.wait_for_first_row()
        return _batches(self._stream, self._options, names)


def _next_without_warnings(batches: Iterator[Batch]) -> Batch | None:
    """The first pass has given them."""
    with handled_by(lambda _: None):
        return next(batches, None)


def _signals_by_block(
    table: Log, options: ReadOptions
) -> Iterator[tuple[Block, list[tuple[str, Ints, int]]]]:
    """For each signal in a block: its name, the rows with a sample, and the column of values."""
    schema = table.schema
    if schema.time is None:
        raise InputError("long format needs a time column, and none was found; name it with --time")
    table.reading.clock.finds_gaps = False
    series = [find_column(name, schema.labels) for name in options.series or ()]
    value_names = list(filter(VALUE_NAME.fullmatch, schema.numbers))
    if not any(name.startswith("_") for name in value_names):  # InfluxDB adds a column of ids.
        value_names = [n for n in schema.numbers if n in value_names or n in schema.signals]
    if not value_names:
        raise InputError("it has no column of values beside those that --series names")
    columns = {name: schema.numbers.index(name) for name in value_names}
    for block in table.blocks():
        labels = block.labels[series[0]]
        for name in series[1:]:
            labels = labels + "." + block.labels[name]
        codes, distinct = pd.factorize(labels)
        order = np.argsort(codes, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        signals = []
        for label, rows in zip(distinct, groups, strict=True):
            for name, column in columns.items():
                is_sample = np.isfinite(block.seconds[rows]) & ~np.isnan(block.values[rows, column])
                if label and is_sample.any():
                    full_name = f"{label}.{name}" if len(columns) > 1 else label
                    signals.append((full_name, rows[is_sample], column))
        yield block, signals


def _batches(table: Log, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    places = {name: np.array([place]) for place, name in enumerate(names)}
    for block, signals in _signals_by_block(table, options):
        yield [
            Samples(block.seconds[rows], block.values[rows, column, np.newaxis], places[name])
            for name, rows, column in signals
            if name in places
        ]


def _sorted(batches: Iterator[Batch]) -> Iterator[Batch]:
    parts = [part for batch in batches for part in batch]
    if not parts:
        return
    seconds = np.concatenate([part.seconds for part in parts])
    values = np.concatenate([part.values for part in parts])
    places = np.concatenate([part.columns.repeat(len(part.seconds)) for part in parts])
    order = np.argsort(seconds, kind="stable")
    for rows in np.array_split(order, len(order) // (CHUNK_CELLS // 10) + 1):
        groups = {place: rows[places[rows] == place] for place in np.unique(places[rows])}
        yield [
            Samples(seconds[own], values[own], np.array([place])) for place, own in groups.items()
        ]
