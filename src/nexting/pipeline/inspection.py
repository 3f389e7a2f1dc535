"""What `nexting inspect` finds out about a log in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nexting.data.channel_log import ChannelLog
from nexting.data.log import Log
from nexting.data.log_warnings import Topic
from nexting.data.opening import open_as_file
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import SAMPLE_ROWS, Block
from nexting.data.time import rate_in_words

_INPUT_ROLES = ("signal", "signal (constant)", "label")


@dataclass(frozen=True)
class ColumnSummary:
    """One numeric column over the whole log.

    Attributes:
        rate: The column's own rate, if the source has several clocks.
        rises: How many values are above the one before. `falls` is the same for below.
        rises_by_one: How many are exactly 1 above it, as in a count of hours or weekdays.
    """

    name: str
    role: str
    rate: float | None
    unit: str
    lowest: float
    highest: float
    missing: int
    rises: int
    falls: int
    rises_by_one: int

    @property
    def changes(self) -> int:
        """How many values differ from the one before."""
        return self.rises + self.falls


class Inspection:
    """Reads a whole log.

    Attributes:
        notes: What was decided about it, and its length.
        columns: A summary of each numeric column.
    """

    def __init__(self, log: Log, progress: Callable[[float], object] | None = None) -> None:
        self.schema = log.schema
        counts = _Counts(len(self.schema.numbers))
        for block in log.blocks_without_codes():
            counts.add(block)
            if progress:
                progress(block.progress)
        self.rows = counts.rows
        span = f", from {counts.first} to {counts.last}" if counts.last else ""
        self.notes = [*log.notes(), f"rows: {self.rows:,}{span}"]
        if self.schema.time:
            self.notes.append(f"long gaps: {log.warnings.count(Topic.GAP) or 'none'}")
        self.columns = [_summary(log, counts, place) for place in range(len(self.schema.numbers))]

    @property
    def signals(self) -> list[ColumnSummary]:
        """The default inputs, apart from a label that never changes."""
        return [column for column in self.columns if column.role in _INPUT_ROLES]

    @property
    def json(self) -> dict[str, Any]:
        """What `nexting inspect --json` prints."""
        schema = self.schema
        return {
            "rows": self.rows,
            "rate": schema.rate,
            "time": schema.time_name,
            "signals": [column.name for column in self.signals],
            "channels": [
                {"name": c.name, "rate": c.rate or schema.rate, "unit": c.unit}
                for c in self.signals
            ],
        }

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        """The headings, and a row of cells for each column."""
        rows = [_cells(column) for column in self.columns]
        optional = [heading for heading in ("rate", "unit") if any(row[heading] for row in rows)]
        headings = ["column", "role", *optional, "lowest", "highest", "missing"]
        return headings, [[row[heading] for heading in headings] for row in rows]


def inspect_log(
    source: Any, options: ReadOptions, progress: Callable[[float], object] | None = None
) -> Inspection:
    """Read a log to its end, and summarise it."""
    with open_as_file(source, options, Request(takes_labels=True)) as log:
        return Inspection(log, progress)


class _Counts:
    """Running figures for each column, as arrays `[column]`."""

    def __init__(self, n_columns: int) -> None:
        self.rows = 0
        self.first = ""
        self.last = ""
        self.lowest = np.full(n_columns, np.nan)
        self.highest = np.full(n_columns, np.nan)
        self.missing = np.zeros(n_columns, np.int64)
        self.rises = np.zeros(n_columns, np.int64)
        self.falls = np.zeros(n_columns, np.int64)
        self.rises_by_one = np.zeros(n_columns, np.int64)
        self.blank_at_first = np.ones(n_columns, bool)
        self._latest = np.full(n_columns, np.nan)

    def add(self, block: Block) -> None:
        values = block.values
        if stamps := block.rows(slice(None, None, max(len(values) - 1, 1))).stamp_texts():
            self.first = self.first or stamps[0]
            self.last = stamps[-1]
        is_missing = np.isnan(values)
        self.lowest = np.fmin(self.lowest, np.fmin.reduce(values))
        self.highest = np.fmax(self.highest, np.fmax.reduce(values))
        self.missing += is_missing.sum(axis=0)
        self.blank_at_first &= is_missing[: max(SAMPLE_ROWS - self.rows, 0)].all(axis=0)
        for place, column in enumerate(values.T):
            known = np.append(self._latest[place], column[~is_missing[:, place]])
            self.rises[place] += np.count_nonzero(known[1:] > known[:-1])
            self.falls[place] += np.count_nonzero(known[1:] < known[:-1])
            self.rises_by_one[place] += np.count_nonzero(np.diff(known) == 1)
            self._latest[place] = known[-1]
        self.rows += len(values)


def _summary(log: Log, counts: _Counts, place: int) -> ColumnSummary:
    schema = log.schema
    name = schema.numbers[place]
    if name in schema.signals:
        role = "label" if name in schema.labelled else "signal"
        role += "" if counts.rises[place] or counts.falls[place] else " (constant)"
    elif name in schema.excluded:
        role = "excluded"
    else:
        role = "blank at first" if counts.blank_at_first[place] else "counter"
    return ColumnSummary(
        name=name,
        role=role,
        rate=log.channels.channel(name).rate if isinstance(log, ChannelLog) else None,
        unit=log.units.get(name, ""),
        lowest=float(counts.lowest[place]),
        highest=float(counts.highest[place]),
        missing=int(counts.missing[place]),
        rises=int(counts.rises[place]),
        falls=int(counts.falls[place]),
        rises_by_one=int(counts.rises_by_one[place]),
    )


def _cells(column: ColumnSummary) -> dict[str, str]:
    has_values = column.lowest <= column.highest and not column.role.startswith("label")
    return {
        "column": column.name,
        "role": column.role,
        "rate": rate_in_words(column.rate) if column.rate else "",
        "unit": column.unit,
        "lowest": f"{column.lowest:.6g}" if has_values else "",
        "highest": f"{column.highest:.6g}" if has_values else "",
        "missing": f"{column.missing:,}",
    }
