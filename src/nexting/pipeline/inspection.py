"""What `nexting inspect` finds out about a log in one pass, and the command that it suggests."""

import math
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.data.channel_log import ChannelLog
from nexting.data.log import Log
from nexting.data.log_warnings import Topic
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import SAMPLE_ROWS, Schema
from nexting.data.time import rate_in_words
from nexting.options import declared, flag_name, given

_INPUT_ROLES = ("signal", "signal (constant)", "label")


@dataclass
class ColumnSummary:
    """One numeric column over the rows so far.

    Attributes:
        rate: The column's own rate, if the source has several clocks.
        rises: How many values are above the one before. `falls` is the same for below.
        rises_by_one: How many are exactly 1 above it, as in a count of hours or weekdays.
    """

    name: str
    rate: float | None
    unit: str
    role: str = ""
    lowest: float = math.nan
    highest: float = math.nan
    latest: float = math.nan
    missing: int = 0
    rises: int = 0
    falls: int = 0
    rises_by_one: int = 0
    is_blank_at_first: bool = True

    @property
    def changes(self) -> int:
        """How many values differ from the one before."""
        return self.rises + self.falls

    def add(self, values: Floats, rows_before: int) -> None:
        """Take in the next rows."""
        is_missing = np.isnan(values)
        present = np.append(self.latest, values[~is_missing])
        steps = np.diff(present)
        self.lowest = np.fmin.reduce(present, initial=self.lowest)
        self.highest = np.fmax.reduce(present, initial=self.highest)
        self.latest = present[-1]
        self.missing += int(is_missing.sum())
        self.rises += int((steps > 0).sum())
        self.falls += int((steps < 0).sum())
        self.rises_by_one += int((steps == 1).sum())
        self.is_blank_at_first &= bool(is_missing[: max(SAMPLE_ROWS - rows_before, 0)].all())


class Inspection:
    """Reads a whole log.

    Attributes:
        notes: What was decided about it, and its length.
        columns: A summary of each numeric column.
    """

    def __init__(self, log: Log, progress: Callable[[float], object] | None) -> None:
        self.schema = log.schema
        self.rows = 0
        self.columns = []
        for name in self.schema.numbers:
            rate = log.channels.channel(name).rate if isinstance(log, ChannelLog) else None
            self.columns.append(ColumnSummary(name, rate, log.units.get(name, "")))
        first = last = ""
        for block in log.blocks_without_codes():
            for column, values in zip(self.columns, block.values.T, strict=True):
                column.add(values, self.rows)
            self.rows += len(block.values)
            if stamps := block.rows(slice(None, None, max(len(block.values) - 1, 1))).stamp_texts():
                first = first or stamps[0]
                last = stamps[-1]
            if progress:
                progress(block.progress)
        for column in self.columns:
            column.role = _role(column, self.schema)
        span = f", from {first} to {last}" if last else ""
        self.notes = [*log.notes(), f"rows: {self.rows:,}{span}"]
        if self.schema.time:
            self.notes.append(f"long gaps: {log.warnings.count(Topic.GAP) or 'none'}")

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
    with open_log(source, options, Request(takes_labels=True), as_file=True) as log:
        return Inspection(log, progress)


def _role(column: ColumnSummary, schema: Schema) -> str:
    if column.name in schema.signals:
        role = "label" if column.name in schema.labelled else "signal"
        return role if column.changes else f"{role} (constant)"
    if column.name in schema.excluded:
        return "excluded"
    return "blank at first" if column.is_blank_at_first else "counter"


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


# A command to try

_EPISODE_NAME = re.compile(r"(episode|trial|run|session)[ _]?(id|no|number)?", re.IGNORECASE)
_CALENDAR_NAME = re.compile(
    r"(is[ _]?)?(year|yr|season|quarter|month|mnth|week|day|hour|hr|minute|dow|doy|holiday"
    r"|(week|work|working)[ _]?(day|end))([ _]?of[ _]?(day|week|month|year))?([ _]?(sin|cos))?",
    re.IGNORECASE,
)
_DURATIONS = {
    "7d": 604_800, "1d": 86_400, "6h": 21_600, "1h": 3600, "10min": 600, "1min": 60, "10s": 10,
    "1s": 1, "250ms": 0.25, "100ms": 0.1, "10ms": 0.01,
}  # fmt: skip
_LONGEST_HORIZON = 50  # rows
_LEAST_TURNS = 0.02  # A real signal moves in its rarer direction on this share of its changes.


def suggested_command(files: Sequence[str], options: ReadOptions, found: Inspection) -> str | None:
    """The command as it can be typed, with the flags that were given. None without a signal."""
    if not (signals := [signal for signal in found.signals if signal.role != "label"]):
        return None
    target = _target(signals)
    rate = options.resample or target.rate or found.schema.rate
    if list(files) == ["-"]:
        rate = options.resample or options.rate
    rows = found.rows * (rate / found.schema.rate if rate and found.schema.rate else 1)
    words = ["nexting", "predict", *(f"./{f}" if re.match("-.", f) else f for f in files)]
    words += _flag("--target", target.name)
    words += _flag("--horizon", _horizon(rate, int(rows)))
    if options.episode is None and not target.rate and (episode := _episode(found, target)):
        words += _flag("--episode", episode)
    return " ".join(map(_quoted, words + _as_flags(options)))


def _target(signals: list[ColumnSummary]) -> ColumnSummary:
    """The first signal that changes often, and in both directions, as a counter does not."""
    signals = [s for s in signals if s.changes and not _is_calendar(s)] or signals
    turning = [s for s in signals if min(s.rises, s.falls) > _LEAST_TURNS * s.changes] or signals
    most_changes = max(signal.changes for signal in turning)
    return next(signal for signal in turning if 2 * signal.changes >= most_changes)


def _is_calendar(signal: ColumnSummary) -> bool:
    """Whether it is named as a part of a date, or counts up and starts again as those do."""
    counts_up = signal.rises_by_one > 0.95 * signal.rises and signal.rises > 3 * signal.falls
    return counts_up or bool(_CALENDAR_NAME.fullmatch(signal.name))


def _episode(found: Inspection, target: ColumnSummary) -> str | None:
    steady = [s.name for s in found.signals if s is not target and 0 < 20 * s.changes < found.rows]
    return next(filter(_EPISODE_NAME.fullmatch, [*steady, *found.schema.text]), None)


def _horizon(rate: float | None, rows: int) -> str:
    """A round duration of some tens of rows, and short enough to be scored."""
    most = min(_LONGEST_HORIZON, max(rows // 20, 2))
    fitting = (name for name, seconds in _DURATIONS.items() if 2 <= seconds * (rate or 0) <= most)
    return next(fitting, str(min(most, 20)))


def _as_flags(options: ReadOptions) -> list[str]:
    words = []
    for name, value in given(options).items():
        option = declared(options)[name]
        flag, _, opposite = flag_name(name, option).partition("/")
        if isinstance(value, bool):
            words.append(flag if value else opposite or f"--no-{name}")
        else:
            for item in value if option.repeats else [value]:
                words += _flag(flag, "tab" if item == "\t" else str(item))
    return words


def _flag(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _quoted(word: str) -> str:
    """A word for a shell. A control character is written as an escape, never sent to a terminal."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (c if c.isprintable() and c not in "\\'" else _escape(c) for c in word)
    return "$'" + "".join(escaped) + "'"


def _escape(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))
