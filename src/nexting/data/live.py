"""Rows of a stream as they arrive, with no look-ahead and no pandas between a line and its row."""

import math
import reprlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any, NamedTuple

from nexting.checkpoint import Section, State
from nexting.data import source
from nexting.data.cells import decimal_marks, label, to_number
from nexting.data.columns import Columns, distinct, reordered
from nexting.data.dates import day_comes_first, is_all_digits, is_digit_date, is_time, to_daytime
from nexting.data.findings import Findings, warn
from nexting.data.live_lines import Opening, wait_for_header
from nexting.data.log import Earlier, Log, naming
from nexting.data.options import LogOptions
from nexting.data.records import COMMENT, extent, split
from nexting.data.roles import roles_from_names
from nexting.data.stamps import TimeColumn, irregularities
from nexting.errors import InputError


class Row(NamedTuple):
    """One row: its values for `Predictor.step`, its time as written, and its line."""

    values: dict[str, Any]
    stamp: str | None
    line: int


@contextmanager
def open_live(
    options: LogOptions, decided: State | Section | None = None, stream: IO[bytes] | None = None
) -> Iterator["LiveLog"]:
    """Wait for the header of a stream, by default standard input."""
    earlier = Earlier.of(options, decided)
    text = source.decoded(stream or sys.stdin.buffer, earlier.options.encoding, "replace")
    try:
        with naming("standard input"), source.decoding(earlier.options.encoding):
            log = LiveLog(wait_for_header(text, earlier.options), earlier)
        yield log
        log.findings.report()
    finally:
        text.detach()  # The stream is its opener's to close.


class LiveLog(Log):
    """An open stream. Every column but time, episode and labels is a signal."""

    def __init__(self, opening: Opening, earlier: Earlier) -> None:
        options, self.findings = earlier.options, Findings(prompt=True)
        self._delimiter, self._heading, self._lines = opening
        if "\ufffd" in "".join(self._heading):  # What the decoder put for bytes it could not read.
            raise UnicodeError
        header = earlier.spelled(self._heading)
        places = {name: at for at, name in enumerate(distinct(header)) if header[at]}
        roles = roles_from_names(
            list(places), time=options.time, episode=options.episode, rate=options.rate
        )
        labels = {name: places[name] for name in options.labels_among(places)}
        time = _time_column(roles.time, places, earlier) if roles.time else None
        taken = [*labels.values(), *(time.places if time else ())]
        numbers = {name: at for name, at in places.items() if at not in taken}
        columns = Columns(numbers, labels, time, frozenset(), [], options.decimal)
        roles = replace(roles, signals=tuple(numbers))
        super().__init__("live, a row at a time", header, columns, roles, earlier)
        self._numeric: set[str] = set()  # The columns that have held a number.
        self._second, self._episode = math.nan, None

    def rows(self) -> Iterator[Row]:
        """Each row as soon as its line ends. A bad line is reported and skipped."""
        for number, line in self._lines:
            cells = split(line, self._delimiter)
            named = cells[: len(self._heading)]
            if not any(cells) or named == self._heading or COMMENT.match(line):
                continue
            if cells[0] in self._heading and set(named) == set(self._heading):
                raise reordered(number)
            try:
                row = self._row(cells, number)
            except InputError as error:
                warn(f"line {number} was skipped: {error}")
            else:
                yield row
        self.findings.report()

    def _row(self, cells: list[str], line: int) -> Row:
        if len(cells) < len(self._header) or extent(cells) > len(self._header):
            shown = reprlib.repr(self._delimiter.join(cells))
            raise InputError(f"{shown} does not have the header's {len(self._header)} cells")
        if not self._numeric and self._columns.numbers and _is_units(cells):
            raise InputError("it holds no number")
        values: dict[str, Any] = self._numbers(cells, line)
        for name, place in self._columns.labels.items():
            values[name] = label(cells[place])
        if not (time := self._columns.time):
            return Row(values, None, line)
        stamp = " ".join([cells[place] for place in time.places])
        values[time.name] = self._time(time, stamp, cells[time.places[-1]], line)
        self._note_step(values, line)
        return Row(values, stamp, line)

    def _numbers(self, cells: list[str], line: int) -> dict[str, Any]:
        """The signals. Text is a fault in a column that has held numbers, or if it is in all."""
        if self._columns.decimal is None and len(marks := decimal_marks(cells)) == 1:
            self._columns = replace(self._columns, decimal=marks.pop())
        places, decimal, options = self._columns.numbers, self._columns.decimal, self._options
        values = {
            name: math.nan if cells[at] in options.words else to_number(cells[at], decimal)
            for name, at in places.items()
        }
        words = [name for name, value in values.items() if value is None]
        for name in words:
            if name in self._numeric or len(words) == len(values):
                shown = reprlib.repr(cells[places[name]])
                raise InputError(f"{name!r} is {shown}, which is not a number")
        for name, value in values.items():
            if value is not None and math.isfinite(value) and value not in options.markers:
                self._numeric.add(name)
                values[name] = value + 0.0  # As in a file, -0 loses its sign.
            elif value is None:
                self.findings.add("words", repr(name), line, example=cells[places[name]])
                values[name] = math.nan
            else:
                self.findings.add("missing", repr(name), line)
                values[name] = math.nan
        return values

    def _time(self, time: TimeColumn, stamp: str, cell: str, line: int) -> float:
        """A number as it would be in a file's frame, or a date or time of day as seconds."""
        time.decimal, what = self._columns.decimal, repr(time.name)
        dated = not time.unit and (is_all_digits(cell) or is_digit_date(time.name, cell))
        try:
            if dated or (value := time.number(cell)) is None:
                time.kind = "date" if to_daytime(stamp) is None else "daytime"
                if time.day_first is None:
                    time.day_first = day_comes_first([stamp])
                ticks = time.microseconds(stamp)
                value = None if ticks is None else float(ticks) / 1e6
        except InputError:  # The row is still worth an answer.
            value, what = None, f"{what}, which needs --decimal, --day-first or --month-first,"
        if value is None:
            self.findings.add("text", what, line, example=stamp)
        return math.nan if value is None else value

    def _note_step(self, values: dict[str, Any], line: int) -> None:
        second = self.roles.second(values.get(self.roles.time or "", math.nan))
        episode = values.get(self.roles.episode or "") or self._episode
        if episode == self._episode:
            for (topic, what), odd in irregularities(second - self._second, self.roles).items():
                if odd:
                    self.findings.add(topic, what, line)
        self._second, self._episode = second, episode


def _is_units(cells: list[str]) -> bool:
    return all(
        cell in ("", "-") or (to_number(cell, ".") is None and not is_time(cell)) for cell in cells
    )


def _time_column(name: str, places: dict[str, int], earlier: Earlier) -> TimeColumn:
    options = earlier.options
    named = {other.lower(): at for other, at in places.items()}
    apart = name.lower() in ("date", "time") and "date" in named and "time" in named
    where = (named["date"], named["time"]) if apart else (places[name],)
    return TimeColumn(
        name, where, "number", options.day_first, options.time_unit, latest=earlier.latest
    )
