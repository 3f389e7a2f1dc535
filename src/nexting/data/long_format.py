"""Tables as channels. In long format, one column names the signal that each row is a sample of."""

import itertools
import math
import shlex
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Floats, Ints
from nexting.data.cells import warn_of_similar_labels
from nexting.data.channels import (
    MAX_DISORDER,
    Batch,
    Channel,
    Channels,
    SampleStore,
    Selection,
    without_wild_stamps,
)
from nexting.data.detection import VALUE_NAME
from nexting.data.formats.table import MAX_COLUMNS
from nexting.data.log import Log, Opening
from nexting.data.log_warnings import naming_warnings, warn
from nexting.data.names import find_column, is_known, is_pattern, listed
from nexting.data.options import ReadOptions
from nexting.data.resampling import NO_COLUMNS, Samples
from nexting.data.schema import SAMPLE_ROWS, Block, Schema
from nexting.data.time import measure_rate
from nexting.errors import InputError, unknown

_INFLUX_VALUE = "_value"  # Beside it, every other column is a tag, even one of numbers.


class TableChannels(Channels):
    """A wide table as channels that share one clock, so that it can be joined with other files."""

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
        span = float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))
        for place, name in enumerate(schema.numbers, 1):
            unit = table.units.get(name, "")
            is_optional = name not in schema.signals
            self._add(Channel(name, schema.rate, unit, n_rows, *span, is_optional, key=place))

    def _chunks(self, selection: Selection) -> Iterator[Samples]:
        for table in self._store.tables(None):
            yield Samples(table[:, 0], table[:, selection.keys], selection.columns, is_sparse=True)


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
            next_codes, texts = pd.factorize(block.labels[name])
            codes, pairs = pd.factorize(codes * len(texts) + next_codes)
            parts = [(labels[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs]
            labels = [".".join(filter(None, part)) for part in parts]
        known = self.labels
        numbers = [known.setdefault(label, len(known)) if label else -1 for label in labels]
        if len(self.labels) * len(self.value_names) > MAX_COLUMNS:
            raise InputError(f"--series names more than the limit of {MAX_COLUMNS:,} signals")
        return np.where(np.isfinite(block.seconds), np.array(numbers)[codes], -1)

    def signals(self, values: Floats, series: Ints) -> Iterator[tuple[int, Ints, Floats]]:
        """Each signal that some rows have samples of, with those rows and its values.

        A row with no number at all, such as `unavailable`, says that its series is missing.
        """
        values = values[:, self._places]
        has_value = ~np.isnan(values)
        is_sample = has_value | ~has_value.any(axis=1, keepdims=True)
        self.has_several_values |= bool(has_value[series >= 0, self._n_sure :].any())
        rows, columns = np.nonzero(is_sample & (series >= 0)[:, np.newaxis])
        signals = series[rows] * len(self._places) + columns
        order = signals.argsort(kind="stable")
        firsts = np.flatnonzero(signals[order[1:]] != signals[order[:-1]]) + 1
        for first, end in itertools.pairwise([0, *firsts.tolist(), len(order)]):
            if len(cells := order[first:end]):
                yield int(signals[cells[0]]), rows[cells], values[rows[cells], columns[cells]]

    def names(self) -> list[str]:
        """The name of each signal so far, by its number."""
        endings = [f".{name}" if self.has_several_values else "" for name in self.value_names]
        return [label + ending for label in self.labels for ending in endings]


class LongFile(Channels):
    """The table is read once, into a temporary file. Its rows may come in any order."""

    def __init__(self, table: Log, opening: Opening, stack: ExitStack) -> None:
        super().__init__(f"long format, {table.description}")
        options, _, earlier = opening
        long_table = _LongTable(table, options)
        self._store = SampleStore(stack)
        # For each signal, by the resets of the clock before them, the key of its samples.
        self._keys: dict[int, dict[int, Hashable]] = {}
        stretches = self._read_table(table, long_table)
        if not self._keys:
            raise InputError("no row has a label, a time and a number")
        warn_of_similar_labels(long_table.labels, ", ".join(options.series or ()))
        resets = stretches.resets(map(self._store.sorted_tables, self._keys))
        names = long_table.names()
        for signal in sorted(self._keys):
            if resets is not None:
                self._cut_at_resets(signal, resets)
            self._add(self._describe(signal, names[signal]))
        expected = earlier.schema.numbers if earlier else ()
        absent = [name for name in expected if name not in self._by_name]
        if 0 < len(absent) < len(expected):
            warn(f"this part of the log has no sample of {listed(absent)}")
            for name in absent:
                self._add(Channel(name, group=name))
        used = {signal // len(long_table.value_names) for signal in self._keys}
        if unused := [label for label, series in long_table.labels.items() if series not in used]:
            self._notes.append(f"left out, because they hold no numbers: {listed(unused)}")

    def _read_table(self, table: Log, long_table: _LongTable) -> "_Stretches":
        """Store the seconds, the value and the stretch of each sample."""
        schema = table.schema
        tags = _tag_names(schema)
        # The store sorts the rows. Only a time of day must be read in order, to count the days.
        must_reverse = schema.newest_first and schema.time and schema.time.kind == "time of day"
        table.reading.schema = replace(
            schema, labels=(*schema.labels, *tags), newest_first=bool(must_reverse)
        )
        check = _MixedSeriesCheck(tags)
        stretches = _Stretches(is_newest_first=schema.newest_first and not must_reverse)
        for number, block in enumerate(table.blocks()):
            if not number:
                long_table.add_blank_columns(block)
            series = long_table.series(block)
            if (series < 0).all():
                continue
            by_series = np.argsort(series, kind="stable")[np.count_nonzero(series < 0) :]
            steps, stretch = stretches.add(block.seconds, series, by_series)
            check.add(block, by_series, series[by_series], steps)
            for signal, rows, values in long_table.signals(block.values, series):
                samples = np.column_stack([block.seconds[rows], values, stretch[rows]])
                self._store.add(signal, samples)
                if not np.isnan(values).all():
                    self._keys[signal] = {0: signal}
        check.finish(list(long_table.labels))
        return stretches

    def _cut_at_resets(self, signal: int, resets_of_stretch: Ints) -> None:
        self._keys[signal] = {}
        for table in self._store.tables(signal):
            resets = resets_of_stretch[table[:, 2].astype(int)]
            for count in np.unique(resets).tolist():
                self._store.add((signal, count), table[resets == count])
                self._keys[signal][count] = signal, count

    def _describe(self, signal: int, name: str) -> Channel:
        rate = None
        count = 0
        ends: list[float] = []
        every_chunk = self._chunks(Selection(signal, [], NO_COLUMNS))
        for _, chunks in itertools.groupby(every_chunk, lambda chunk: chunk.resets):
            first_stamps = np.empty(0)
            for chunk in chunks:
                if len(first_stamps) < SAMPLE_ROWS:
                    first_stamps = np.union1d(first_stamps, chunk.seconds)[:SAMPLE_ROWS]
                count += len(chunk.seconds)
                ends += chunk.seconds[[0, -1]].tolist()
            rate = rate or measure_rate(first_stamps)
        return Channel(name, rate, count=count, first=min(ends), last=max(ends), group=signal)

    def _chunks(self, selection: Selection) -> Iterator[Samples]:
        for resets, key in sorted(self._keys.get(selection.group, {}).items()):
            for table in filter(len, self._store.sorted_tables(key)):
                yield Samples(table[:, 0], table[:, 1:2], selection.columns, resets=resets)


class LongStream(Channels):
    """A live stream cannot list its signals, so they are the ones that the reader names."""

    def __init__(self, stream: Log, opening: Opening) -> None:
        super().__init__("long format, live")
        self._options, request, _ = opening
        if any(map(is_pattern, request.named)):
            raise InputError("a live stream in long format needs each --input by its name")
        for name in dict.fromkeys(request.named):
            self._add(Channel(name, group=name))
        self._stream = stream

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Each sample as it arrives."""
        self._stream.wait_for_first_row()
        table = _LongTable(self._stream, self._options)
        signals: dict[int, str] = {}
        places: dict[int, int] = {}
        rows = (  # The last column is the series.
            Samples(block.seconds, np.column_stack([block.values, table.series(block)]), NO_COLUMNS)
            for block in self._stream.blocks()
        )
        for n_rows, chunk in enumerate(without_wild_stamps(rows, "the stream"), 1):
            found = list(table.signals(chunk.values, chunk.values[:, -1].astype(int)))
            if new := {signal for signal, _, _ in found} - signals.keys():
                signals |= {signal: table.names()[signal] for signal in new}
                places = _places_of_signals(names, signals)
            yield [
                Samples(chunk.seconds[its_rows], values[:, np.newaxis], np.array([places[signal]]))
                for signal, its_rows, values in found
                if signal in places
            ]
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


def _places_of_signals(names: Sequence[str], signals: dict[int, str]) -> dict[int, int]:
    """The place in `names` of each signal that one of them means."""
    numbers = {name: signal for signal, name in signals.items()}
    known = {place: name for place, name in enumerate(names) if is_known(name, numbers)}
    return {numbers[find_column(name, numbers)]: place for place, name in known.items()}


def _absent(names: Sequence[str], places: dict[int, int]) -> list[str]:
    return [name for place, name in enumerate(names) if place not in places.values()]


# Telling a reset of the clock from rows that are stored out of order

_MOST_STRETCHES = 2 * MAX_COLUMNS  # With more, the rows are taken to be shuffled.
_FEWEST_STEPS = 10  # of one kind, to be more than an accident


class _Stretches:
    """A table's rows, cut wherever time runs back, to a new series or within one.

    Stretches are normally sorted together. But if the samples of two would then take turns, the
    same time has passed twice, and the clock was reset between them.
    """

    def __init__(self, is_newest_first: bool) -> None:
        self._direction = -1 if is_newest_first else 1
        self._last_second = -math.inf
        self._last_seconds = np.full(MAX_COLUMNS, np.nan)
        self._last_stretches = np.full(MAX_COLUMNS, -1)
        self._count = 1
        self._follows = [-1]  # For each stretch, the last one that held its first series.

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, seconds: Floats, series: Ints, by_series: Ints) -> tuple[Floats, Ints]:
        """For the rows `by_series`, the step within the series. For every row, its stretch."""
        seconds = self._direction * seconds
        sorted_series = series[by_series]
        steps = np.full(len(seconds), np.nan)
        steps[by_series] = _previous(seconds[by_series], sorted_series, self._last_seconds)
        steps = seconds - steps
        used = np.flatnonzero(series >= 0)
        is_cut = np.zeros(len(seconds), bool)
        is_cut[used] = np.diff(seconds[used], prepend=self._last_second) < -MAX_DISORDER
        is_cut &= ~(steps >= -MAX_DISORDER)
        stretches = self._count - 1 + is_cut.cumsum()
        follows = np.zeros(len(seconds), int)
        follows[by_series] = _previous(stretches[by_series], sorted_series, self._last_stretches)
        self._last_second = seconds[used[-1]]
        self._count = int(stretches[-1]) + 1
        if self._count <= _MOST_STRETCHES:
            self._follows += follows[is_cut].tolist()
        return steps[by_series], stretches

    def resets(self, signals: Iterator[Iterator[Floats]]) -> Ints | None:
        """The resets before each stretch, or None if there is none.

        Args:
            signals: For each, its samples in time order, as tables of seconds, value and stretch.
        """
        if self._count > _MOST_STRETCHES or max(self._follows) < 0:
            return None
        overlaps: dict[int, set[int]] = {}
        for tables in signals:
            for (earlier, later), turns in sum(map(_turns, tables), Counter()).items():
                if turns >= _FEWEST_STEPS:
                    overlaps.setdefault(later, set()).add(earlier)
        if not overlaps:
            return None
        resets = np.zeros(self._count, int)
        for stretch, follows in enumerate(self._follows):
            after_overlaps = [resets[earlier] + 1 for earlier in overlaps.get(stretch, ())]
            resets[stretch] = max([resets[follows] if follows >= 0 else 0, *after_overlaps])
        return resets if self._direction > 0 else resets.max() - resets


def _turns(table: Floats) -> Counter[tuple[int, int]]:
    """How often each pair of stretches follow one another. A sample stored twice counts once."""
    is_copy = np.append(False, (table[1:, :2] == table[:-1, :2]).all(axis=1))[: len(table)]
    stretches = table[~is_copy, 2].astype(int)
    pairs = np.column_stack([stretches[:-1], stretches[1:]])[np.diff(stretches) != 0]
    return Counter((min(pair), max(pair)) for pair in pairs.tolist())


def _previous(cells: Any, series: Ints, last: Any) -> Any:
    """For rows sorted by series, the cell before each in its series. `last[series]` is updated."""
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    previous = np.roll(cells, 1)
    previous[firsts] = last[series[firsts]]
    last[series[firsts]] = cells[np.append(firsts[1:], len(cells)) - 1]
    return previous


# Finding out that one label covers several series, such as a field of two hosts

_SURE_SHARE = 0.9  # of a tag's changes
_ROWS_FOR_EACH_TAG = 5  # A column with more distinct cells than that allows is free text.


class _StepCounts:
    """From each row to the next one of its series, the steps of each kind: `[series]`."""

    def __init__(self) -> None:
        self.total = np.zeros(MAX_COLUMNS, np.int64)
        self.still = np.zeros(MAX_COLUMNS, np.int64)
        self.back = np.zeros(MAX_COLUMNS, np.int64)

    def add(self, series: Ints, seconds: Any, counted: Bools) -> None:
        self.total += np.bincount(series[counted], minlength=MAX_COLUMNS)
        self.still += np.bincount(series[counted & (seconds == 0)], minlength=MAX_COLUMNS)
        self.back += np.bincount(series[counted & (seconds < 0)], minlength=MAX_COLUMNS)


class _MixedSeriesCheck:
    """Watches the other columns of text, here called tags, inside each series.

    A tag that changes only where time stands still or runs back names a further series, and the
    table is refused. Weaker signs give a warning.
    """

    def __init__(self, tags: Sequence[str]) -> None:
        self._steps = _StepCounts()
        self._changes = {tag: _StepCounts() for tag in tags}
        self._last_cells = {tag: np.full(MAX_COLUMNS, "", object) for tag in tags}
        self._is_first_block = True

    def add(self, block: Block, rows: Ints, series: Ints, steps: Floats) -> None:
        """Look at further `rows`, which are sorted by series. `steps` are within each series."""
        self._steps.add(series, steps, np.isfinite(steps))
        for tag, changes in list(self._changes.items()):
            cells = block.labels[tag][rows]
            most_tags = max(len(cells) / _ROWS_FOR_EACH_TAG, _FEWEST_STEPS)
            if self._is_first_block and len(pd.unique(cells)) > most_tags:
                del self._changes[tag]
                continue
            changed = cells != _previous(cells, series, self._last_cells[tag])
            changes.add(series, steps, changed & np.isfinite(steps))
        self._is_first_block = False

    def finish(self, labels: Sequence[str]) -> None:
        """Refuse, or warn, after the last row."""
        for tag, changes in self._changes.items():
            is_sure = changes.still + changes.back >= _SURE_SHARE * changes.total
            is_mixed = is_sure & ((changes.back > 0) | (changes.still >= _FEWEST_STEPS))
            if is_mixed.any():
                label = labels[int(is_mixed.argmax())]
                raise InputError(
                    f"{label!r} is several series, which {tag!r} tells apart; "
                    f"also give --series {shlex.quote(tag)}"
                )
        often = np.maximum(self._steps.total / 2, _FEWEST_STEPS)
        for tag, changes in self._changes.items():
            if (alternates := changes.total >= often).any():
                warn(
                    f"{tag!r} changes on most rows of {labels[int(alternates.argmax())]!r}; "
                    f"if it tells series apart, also give --series {shlex.quote(tag)}"
                )
                return
        if repeats := int(self._steps.still.sum()):
            warn(
                f"{repeats:,} rows have the label and the time of an earlier row, and replace it, "
                f"as in {labels[int(self._steps.still.argmax())]!r}; if another column tells them "
                "apart, give --series for it too"
            )
