"""Parsing a time column from its first stamp to its last."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.data import dates
from nexting.data.cells import MISSING_WORDS, to_number
from nexting.data.column_numbers import each_cell, parse_numbers
from nexting.data.labels import label
from nexting.data.stamps import Kind, TimeFormat
from nexting.errors import InputError


class ParsedStamps(NamedTuple):
    """Some rows' times.

    Attributes:
        stamps: As the source gave them, with the parts joined.
        times: Numbers, `datetime64` or `timedelta64`, with NaN or NaT where there is no time.
        words: By row, what stood where a time should be.
    """

    stamps: NDArray[Any]
    times: NDArray[Any]
    words: dict[int, str]


class StampParser:
    """Follows a `TimeFormat`, and remembers the little that later stamps depend on.

    Attributes:
        latest: The latest time of day, in microseconds from the first midnight.
        only_date: The one date so far, if it does not show whether the day comes first.
        is_live: Whether the rows come one at a time, and so cannot be read again.
    """

    def __init__(self, time: TimeFormat, decimal: str | None, missing: Sequence[str]) -> None:
        self.time = time
        self.decimal = decimal
        self.latest = 0
        self.only_date: str | None = None
        self.is_live = False
        self._missing = missing

    def second(self, stamp: Any) -> float | None:
        """One stamp as seconds: NaN if it is blank, and None if it is no time."""
        time = self.time
        kind = time.kind or time.kind_of(stamp) or "number"
        if kind == "number":
            number = stamp if type(stamp) is float else to_number(stamp, self.decimal)
            second = None if number is None else time.number_to_second(number * time.scale)
        else:
            count = self._microseconds(stamp, kind)
            second = None if count is None else float(count) / 1e6
        return math.nan if second is None and self._is_blank(stamp) else second

    def parse(self, parts: Sequence[NDArray[Any]], lines: Any) -> ParsedStamps:
        """The stamps of many rows, from the columns of the format's `parts`."""
        stamps = parts[0]
        if len(parts) > 1:
            cells = [part.astype("M8[us]") if part.dtype.kind == "M" else part for part in parts]
            joined = map(self.time.join, zip(*(part.tolist() for part in cells), strict=True))
            stamps = np.fromiter(joined, object, len(stamps))
        if stamps.dtype.kind == "M":
            _check_years(stamps, lines)
        if stamps.dtype.kind in "mM":
            return ParsedStamps(stamps, stamps, {})
        kinds = (kind for kind in map(self.time.kind_of, stamps) if kind)
        kind = self.time.kind or next(kinds, None) or "number"
        if kind == "number":
            numbers, words = parse_numbers(stamps, lines, self.decimal, self._missing)
            with np.errstate(over="ignore"):
                scaled = numbers * self.time.scale
            return ParsedStamps(stamps, np.where(np.isinf(scaled), np.nan, scaled), words)
        return self._parse_dates_or_times(stamps, kind, lines)

    def _parse_dates_or_times(self, stamps: NDArray[Any], kind: Kind, lines: Any) -> ParsedStamps:
        cells = stamps.tolist()
        is_text = set(map(type, cells)) == {str}
        if kind == "date" and is_text and (times := self.time.parse_dates(cells)) is not None:
            return ParsedStamps(stamps, times, {})
        counts = each_cell(lambda stamp: self._microseconds(stamp, kind), cells, lines)
        unread = (row for row, count in enumerate(counts) if count is None)
        words = {row: str(cells[row]).strip() for row in unread if not self._is_blank(cells[row])}
        return ParsedStamps(
            stamps, np.array(counts, "M8[us]" if kind == "date" else "m8[us]"), words
        )

    def _microseconds(self, stamp: Any, kind: Kind) -> int | None:
        if kind == "date" and self.time.day_first is None and not self.time.pattern:
            self._check_order(stamp)
        count = self.time.microseconds(stamp, kind)
        if kind != "time of day" or count is None:
            return count
        # Time runs on past midnight: take the day that puts this stamp nearest the one before.
        days = max((self.latest - count + dates.DAY // 2) // dates.DAY, 0)
        self.latest = count + days * dates.DAY
        return self.latest

    def _check_order(self, stamp: Any) -> None:
        """Whether the day or the month comes first does not matter until the date changes."""
        if not isinstance(stamp, str) or not (date := dates.date_without_order(stamp.strip())):
            return
        self.only_date = self.only_date or date
        if date == self.only_date:
            return
        day_first = dates.day_comes_first([date])
        # The rows so far were read with the day first. A file can still be read again.
        if day_first is None or not (day_first or self.is_live):
            raise dates.ambiguous_date(self.only_date)
        self.time = replace(self.time, day_first=day_first)
        self.only_date = None

    def _is_blank(self, stamp: Any) -> bool:
        text = label(stamp)
        return text in MISSING_WORDS or text in self._missing


def _check_years(stamps: NDArray[np.datetime64], lines: Any) -> None:
    """Python cannot write a date outside the years 1 to 9999."""
    days = stamps.astype("M8[D]")
    outside = (days < np.datetime64("0001-01-01")) | (days > np.datetime64("9999-12-31"))
    if outside.any():
        row = int(outside.argmax())
        raise InputError(
            f"the time on row {lines[row]} is {days[row]}, outside the years 1 to 9999"
        )
