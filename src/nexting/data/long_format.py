"""Tables in long format, where one column names the signal that each row is a sample of."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Any

import numpy as np
import pandas as pd

from nexting.arrays import Floats, Ints
from nexting.data.cells import warn_of_similar_labels
from nexting.data.channels import ListedChannels
from nexting.data.detection import VALUE_NAME
from nexting.data.formats.table import MAX_COLUMNS
from nexting.data.log import Log
from nexting.data.log_warnings import warn
from nexting.data.merging import Batch
from nexting.data.mixed_series import MixedSeriesCheck
from nexting.data.names import find_column, is_known, is_pattern, listed
from nexting.data.options import ReadOptions, Request
from nexting.data.recordings import Channel
from nexting.data.resampling import Samples
from nexting.data.sample_store import RECORD, SampleStore
from nexting.data.schema import SAMPLE_ROWS, Block, Schema
from nexting.data.time import measure_rate
from nexting.errors import InputError, unknown

_INFLUX_VALUE = "_value"  # Beside it, every other column is a tag, even one of numbers.


class _LongTable:
    """Numbers the series and the signals of a table, as its rows come.

    Attributes:
        labels: The number of each series, by its label.
        value_names: The columns that may hold values. Signal `s * len(value_names) + k` is
            column `k` of series `s`.
        has_several_values: Whether more than one of them has shown that it holds values.
    """

    def __init__(self, table: Log, options: ReadOptions) -> None:
        schema = table.schema
        if schema.time is None:
            raise InputError(
                "long format needs a time column, and none was found; name it with --time"
            )
        table.reading.clock.finds_gaps = False
        self._series = [find_column(name, schema.labels) for name in options.series or ()]
        self.labels: dict[str, int] = {}
        self.value_names = _value_names(schema)
        self.has_several_values = len(self.value_names) > 1
        self._numbers = schema.numbers
        self._places = [schema.numbers.index(name) for name in self.value_names]
        self._n_sure = len(self._places)

    def add_blank_columns(self, first: Block) -> None:
        """A column that is blank in the first rows may hold the values of a later series."""
        is_blank: Any = np.isnan(first.values[:SAMPLE_ROWS]).all(axis=0)
        for place, name in enumerate(self._numbers):
            if is_blank[place] and place not in self._places and name not in first.labels:
                self._places.append(place)
                self.value_names.append(name)

    def series(self, block: Block) -> Ints:
        """The number of each row's series, or −1 if the row has no label or no time."""
        codes, distinct = pd.factorize(block.labels[self._series[0]])
        labels = list(distinct)
        for name in self._series[1:]:
            own_codes, own = pd.factorize(block.labels[name])
            codes, pairs = pd.factorize(codes * len(own) + own_codes)
            parts = [(labels[pair // len(own)], own[pair % len(own)]) for pair in pairs]
            labels = [".".join(filter(None, part)) for part in parts]
        numbers = [self.labels.setdefault(own, len(self.labels)) if own else -1 for own in labels]
        if len(self.labels) * len(self.value_names) > MAX_COLUMNS:
            raise InputError(f"--series names more than the limit of {MAX_COLUMNS:,} signals")
        return np.where(np.isfinite(block.seconds), np.array(numbers)[codes], -1)

    def records(self, block: Block, series: Ints) -> Any:
        """A `RECORD` for each value."""
        values = block.values[:, self._places]
        rows, columns = np.nonzero(~np.isnan(values) & (series >= 0)[:, np.newaxis])
        self.has_several_values |= bool((columns >= self._n_sure).any())
        records = np.empty(len(rows), RECORD)
        records["seconds"] = block.seconds[rows]
        records["value"] = values[rows, columns]
        records["signal"] = series[rows] * len(self._places) + columns
        return records

    def names(self) -> list[str]:
        """The name of each signal so far, by its number."""
        endings = [f".{name}" if self.has_several_values else "" for name in self.value_names]
        return [label + ending for label in self.labels for ending in endings]


@dataclass
class _Stamps:
    """What is kept of one signal's stamps."""

    first_seconds: list[float] = field(default_factory=list)
    count: int = 0
    first: float = math.inf
    last: float = -math.inf

    def add(self, seconds: Floats) -> None:
        self.first_seconds += seconds[: SAMPLE_ROWS - len(self.first_seconds)].tolist()
        self.count += len(seconds)
        self.first = min(self.first, float(seconds.min()))
        self.last = max(self.last, float(seconds.max()))

    def channel(self, name: str) -> Channel:
        rate = measure_rate(np.sort(self.first_seconds))
        return Channel(name=name, rate=rate, count=self.count, first=self.first, last=self.last)


class LongFile(ListedChannels):
    """The table is read once, to list its signals. Its rows may come in any order.

    Args:
        scratch: A temporary file for the samples.
        expected: The signals of an earlier part of the log. This part may have no sample of some.
    """

    def __init__(
        self, table: Log, options: ReadOptions, scratch: IO[bytes], expected: Sequence[str] = ()
    ) -> None:
        long_table = _LongTable(table, options)
        self._store = SampleStore(scratch)
        stamps = self._read(table, long_table)
        if not stamps:
            raise InputError("no row has a label, a time and a number")
        warn_of_similar_labels(long_table.labels, ", ".join(options.series or ()))
        names = long_table.names()
        self._n_signals = len(names)
        self._signals = {names[signal]: signal for signal in sorted(stamps)}
        channels = [stamps[signal].channel(name) for name, signal in self._signals.items()]
        absent = [name for name in expected if name not in self._signals]
        if 0 < len(absent) < len(expected):
            warn(f"this part of the log has no sample of {listed(absent)}")
            channels += map(Channel, absent)
        super().__init__(f"long format, {table.description}", channels)
        used = {signal // len(long_table.value_names) for signal in stamps}
        if unused := [label for label, series in long_table.labels.items() if series not in used]:
            self.notes.append(f"left out, because they hold no numbers: {listed(unused)}")

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The samples of some signals."""
        places = np.full(self._n_signals, -1)
        for place, name in enumerate(names):
            if name in self._signals:
                places[self._signals[name]] = place
        for records in self._store.in_time_order(places >= 0):
            yield [_samples(own, places[signal]) for signal, own in _by_signal(records)]

    def _read(self, table: Log, long_table: _LongTable) -> dict[int, _Stamps]:
        schema = table.schema
        tags = _tag_names(schema)
        check = MixedSeriesCheck(tags, schema.newest_first)
        # The store sorts the rows. Only a time of day must be read in order, to count the days.
        must_reverse = schema.newest_first and schema.time and schema.time.kind == "time of day"
        table.reading.schema = replace(
            schema, labels=(*schema.labels, *tags), newest_first=bool(must_reverse)
        )
        stamps: dict[int, _Stamps] = {}
        for number, block in enumerate(table.blocks()):
            if not number:
                long_table.add_blank_columns(block)
            series = long_table.series(block)
            check.add(block, series)
            records = long_table.records(block, series)
            self._store.add(records)
            for signal, own in _by_signal(records):
                stamps.setdefault(signal, _Stamps()).add(own["seconds"])
        check.finish(list(long_table.labels))
        return stamps


class LongStream(ListedChannels):
    """A live stream cannot list its signals, so they are the ones that the reader names."""

    def __init__(self, stream: Log, options: ReadOptions, request: Request) -> None:
        names = list(dict.fromkeys(request.named))
        if any(map(is_pattern, names)):
            raise InputError("a live stream in long format needs each --input by its name")
        super().__init__("long format, live", [Channel(name) for name in names])
        self._stream = stream
        self._options = options

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Each sample as it arrives."""
        self._stream.wait_for_first_row()
        table = _LongTable(self._stream, self._options)
        signals: dict[int, str] = {}
        places: dict[int, int] = {}
        for n_rows, block in enumerate(self._stream.blocks(), 1):
            records = table.records(block, table.series(block))
            if new := set(records["signal"].tolist()) - signals.keys():
                signals |= {signal: table.names()[signal] for signal in new}
                places = _places_of_signals(names, signals)
            yield [_samples(own, places[s]) for s, own in _by_signal(records) if s in places]
            if n_rows == SAMPLE_ROWS and (absent := _absent(names, places)):
                warn(f"after {n_rows:,} rows, {unknown('signal', absent[0], signals.values())}")
        if signals and not places:
            raise unknown("signal", names[0], signals.values())
        if signals and (absent := _absent(names, places)):
            warn(f"the stream had no sample of {listed(absent)}")


def _value_names(schema: Schema) -> list[str]:
    if _INFLUX_VALUE in schema.numbers:
        return [_INFLUX_VALUE]
    names = [n for n in schema.numbers if n in schema.signals or VALUE_NAME.fullmatch(n)]
    if not names:
        raise InputError("it has no column of values beside those that --series names")
    return names


def _tag_names(schema: Schema) -> list[str]:
    """The other columns that could tell series apart. InfluxDB's `table` is the last choice."""
    numbers = schema.numbers[::-1] if _INFLUX_VALUE in schema.numbers else ()
    return [*schema.text, *(name for name in numbers if name != _INFLUX_VALUE)]


def _by_signal(records: Any) -> Iterator[tuple[int, Any]]:
    """The records of each signal, in their order."""
    grouped = records.take(np.argsort(records["signal"], kind="stable"))
    for own in np.split(grouped, np.flatnonzero(np.diff(grouped["signal"])) + 1):
        if len(own):
            yield int(own["signal"][0]), own


def _samples(records: Any, place: int) -> Samples:
    return Samples(records["seconds"], records["value"][:, np.newaxis], np.array([place]))


def _places_of_signals(names: Sequence[str], signals: dict[int, str]) -> dict[int, int]:
    """The place in `names` of each signal that one of them means."""
    numbers = {name: signal for signal, name in signals.items()}
    known = {place: name for place, name in enumerate(names) if is_known(name, numbers)}
    return {numbers[find_column(name, numbers)]: place for place, name in known.items()}


def _absent(names: Sequence[str], places: dict[int, int]) -> list[str]:
    return [name for place, name in enumerate(names) if place not in places.values()]
