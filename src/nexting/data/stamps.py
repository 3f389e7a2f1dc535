"""Time stamps as people write them, and how each becomes seconds.

pandas parses the dates. Times of day are parsed here, because loggers write forms that pandas does
not know, such as `18.00.00`, `10:22:33:250` and `27:00:00`.
"""

import datetime as dt
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Floats
from nexting.data.cells import MISSING_WORDS, cell_text, each_cell, parse_numbers, to_number
from nexting.errors import InputError

_UNIT_WORDS = {
    1e-9: "ns nsec nanos nanosec nanoseconds",
    1e-6: "us µs μs usec micros microsec microseconds",
    1e-3: "ms msec millis millisec millisecond milliseconds",
    1.0: "s sec secs second seconds",
    60.0: "min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86400.0: "d day days",
}

UNITS = {word: seconds for seconds, words in _UNIT_WORDS.items() for word in words.split()}
"""The seconds in each unit."""

Kind = Literal["number", "date", "time of day", "duration"]

SECOND = 1_000_000  # microseconds
DAY = 86_400 * SECOND

_LONGEST_STAMP = 64  # characters
_TIME_OF_DAY = re.compile(
    r"""
    (?:^|[ T_]) (?P<hour>\d{1,4})
    (?: :(?P<minute>\d\d?) (?::(?P<second>\d\d?))?
      | \.(?P<dotted_minute>\d\d) \.(?P<dotted_second>\d\d) (?=$|[.,]) )
    (?:[.,:](?P<fraction>\d+))?
    \ ?(?P<half>[AP]M)?
    \ ?(?P<zone>Z|UTC|(?-i:[A-Z]{2,3}T))?
    (?:(?P<sign>[+-]) (?P<offset_hours>\d\d) :? (?P<offset_minutes>\d\d)?)?
    (?!\S)
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Hours ahead of UTC. Any other zone's name is ignored, and its change shows as a jump in time.
_ZONES = {
    "WET": 0, "WEST": 1, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip
_ISO = re.compile(
    r"""
    \d{4}-\d\d (-\d\d ([T\ ]\d\d (:\d\d (:\d\d (\.\d{1,9})?)?)? (Z|\ ?[+-]\d\d(:?\d\d)?)?)?)?
    | \d{8}T\d\d (\d\d (\d\d (\.\d{1,9})?)?)? (Z|[+-]\d\d(:?\d\d)?)?
    """,
    re.ASCII | re.VERBOSE,
)
_DIGITS_TO_ZERO = str.maketrans("123456789", "000000000")
_ELAPSED_DAYS = re.compile(r"(\d{1,5}) days?,? (.+)")
_DATE_DIGITS = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d")
_DATE_AND_TIME_DIGITS = re.compile(_DATE_DIGITS.pattern + r"[0-2]\d(?:[0-5]\d){1,2}")
_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?![\d.])")
_UNAMBIGUOUS_DATE = re.compile(
    _DATE_DIGITS.pattern
    + r"|\d{4} \d\d? \d\d?|\d\d? [a-z]{3,9} (\d\d){1,2}|([a-z]{3} )?[a-z]{3,9} \d\d? \d{4}"
)


def parse_date(text: str, day_first: bool | None = None) -> int | None:
    """A date, with or without a time, counted from 1970 in UTC. None if it is not a valid one.

    >>> parse_date("1970-01-02T01:00+01:00"), parse_date("1/2/1970 12:00:00.5 AM", day_first=False)
    (86400000000, 86400500000)
    """
    if _DATE_AND_TIME_DIGITS.fullmatch(text):
        text = f"{text[:8]}T{text[8:]}"
    if _ISO.fullmatch(text) and (date := _timestamp(text)) is not None:
        return date
    if len(text) > _LONGEST_STAMP:
        return None
    time = _TIME_OF_DAY.search(text, 1)
    if not time:
        return _calendar_date(text, day_first is not False)
    date = _calendar_date(text[: time.start()] + text[time.end() :], day_first is not False)
    since_midnight = _microseconds(time, has_date=True)
    return None if date is None or since_midnight is None else date + since_midnight


def parse_iso_dates(stamps: Sequence[str]) -> NDArray[np.datetime64] | None:
    """What `parse_date` gives for each stamp, but faster. None unless all are valid ISO 8601."""
    shapes = set("\n".join(stamps).translate(_DIGITS_TO_ZERO).split("\n"))
    matched = [_ISO.fullmatch(shape) for shape in shapes]
    has_offset = {bool(re.search(r":00(\.0+)?(Z| ?[+-])|T0+(\.0+)?[Z+-]", s)) for s in shapes}
    if not all(matched) or len(has_offset) > 1:
        return None
    try:
        dates = pd.to_datetime(list(stamps), format="ISO8601", utc=True)
    except ValueError:
        return None
    return dates.tz_localize(None).to_numpy("M8[us]")


def parse_time_of_day(text: str) -> int | None:
    """A time of day, or a time elapsed, counted from 0:00. None if it is not a valid one.

    >>> parse_time_of_day("00.00.02"), parse_time_of_day("0:01"), parse_time_of_day("00:01.5")
    (2000000, 60000000, 1500000)
    """
    if len(text) > _LONGEST_STAMP:
        return None
    elapsed = _ELAPSED_DAYS.fullmatch(text)
    time = _TIME_OF_DAY.fullmatch(elapsed[2] if elapsed else text)
    since_midnight = _microseconds(time, has_date=False) if time else None
    if since_midnight is None:
        return None
    return since_midnight + (int(elapsed[1]) * DAY if elapsed else 0)


def kind_of_text(text: str) -> Kind | None:
    """Whether a text is a date, with the day or the month first, or a time of day."""
    if parse_date(text, True) is not None or parse_date(text, False) is not None:
        return "date"
    return None if parse_time_of_day(text) is None else "time of day"


def is_value(text: str) -> bool:
    """Whether a cell is a number, a time or a blank, and so no word."""
    return to_number(text, ".") is not None or kind_of_text(text) is not None


def date_without_order(text: str) -> str | None:
    """The date in a stamp such as `03/04/2024 10:00`, whose form does not show the month."""
    found = _YEAR_LAST.match(text)
    return found[0] if found and found[2] != "." else None  # With points, the day is always first.


def day_comes_first(stamps: Iterable[str], otherwise: bool | None = None) -> bool | None:
    """The order of day and month that the stamps show, or else `otherwise`.

    If both are unknown, several different dates are refused. With one date, the order does not
    change the steps between the stamps.
    """
    dates = list(dict.fromkeys(filter(None, map(date_without_order, stamps))))
    valid_day_first = sum(_calendar_date(date, True) is not None for date in dates)
    valid_month_first = sum(_calendar_date(date, False) is not None for date in dates)
    if valid_day_first != valid_month_first:
        return valid_day_first > valid_month_first
    if len(dates) > 1 and otherwise is None:
        raise ambiguous_date(dates[1])
    return otherwise


def ambiguous_date(date: str) -> InputError:
    """The error for a date such as `03/04/2024`."""
    return InputError(
        f"in {date!r} the day or the month could come first; give --day-first or --month-first"
    )


def _since_1970(stamp: pd.Timestamp) -> int:
    return int(stamp.asm8.astype("M8[us]").astype(np.int64))


def _timestamp(text: str) -> int | None:
    try:
        return _since_1970(pd.Timestamp(text))
    except (OverflowError, ValueError):
        return None


@lru_cache(maxsize=4096)
def _calendar_date(text: str, day_first: bool) -> int | None:
    text = text.strip(" ,")
    words = re.sub(r"[-./, ]+", " ", text).lower()
    if found := _YEAR_LAST.fullmatch(text):
        order = "%d %m" if day_first or found[2] == "." else "%m %d"
        year = "%Y" if len(found[4]) == 4 else "%y"
        date = pd.to_datetime(words, format=f"{order} {year}", errors="coerce")
        return None if pd.isna(date) else _since_1970(date)
    if not _UNAMBIGUOUS_DATE.fullmatch(words):
        return None
    date_only = _timestamp(words)
    return None if date_only is None or date_only % DAY else date_only


def _microseconds(time: re.Match[str], *, has_date: bool) -> int | None:
    """The time since midnight in UTC, or None if a field is out of its range."""
    hour = int(time["hour"])
    minute = int(time["minute"] or time["dotted_minute"])
    second_text = time["second"] or time["dotted_second"]
    second = int(second_text or 0)
    if time["fraction"] and not second_text:
        # Alone, this is a spreadsheet's mm:ss.0. After a date it could also be hh:mm.m.
        if has_date or minute >= 60:
            return None
        second = 60 * hour + minute
        hour = minute = 0
    elif minute >= 60 or second > 60 or (has_date and hour > 24):  # 60 is a leap second.
        return None
    if time["half"]:
        hour = hour % 12 + (12 if time["half"].upper() == "PM" else 0)
    minutes = 60 * hour + minute - _offset_minutes(time, has_date)
    fraction = int((time["fraction"] or "").ljust(6, "0")[:6])
    return (60 * minutes + second) * SECOND + fraction


def _offset_minutes(time: re.Match[str], has_date: bool) -> int:
    if time["sign"]:
        size = 60 * int(time["offset_hours"]) + int(time["offset_minutes"] or 0)
        return -size if time["sign"] == "-" else size
    return 60 * _ZONES.get(time["zone"], 0) if has_date else 0


# A time column's format

# A number of at least this size counts this many seconds from 1970.
_EPOCH_UNITS = {1e17: 1e-9, 1e14: 1e-6, 1e11: 1e-3}
_DAYS_TO_1970 = 25_569  # from a spreadsheet's day 0
_DAYS_TO_YEAR_10000 = 2_958_466
DATE_NAME = re.compile(r"(?<![a-z])date|yyyymmdd", re.IGNORECASE)
_DATE_DIRECTIVE = re.compile("%[YyjdxcG]")


@dataclass(frozen=True)
class TimeFormat:
    """Where a log has its time, and how that is written.

    Attributes:
        name: The time's name in the outputs.
        parts: Its columns: one; a date and a time of day; or year, month, day and so on.
        kind: What a stamp is. None where no stamp had been seen: each is then judged alone.
        unit: The unit of a number, if the user or a row of units gave it.
        pattern: The user's `strptime` format.
        counts_days: Whether a number is a date as spreadsheets store it: days from 1899-12-30.
    """

    name: str
    parts: tuple[str, ...]
    kind: Kind | None = None
    unit: str | None = None
    day_first: bool | None = None
    pattern: str | None = None
    counts_days: bool = False

    @cached_property
    def name_unit(self) -> float | None:
        """The seconds in the unit that the column's name ends with, if any."""
        return split_unit(self.name)[1]

    @cached_property
    def scale(self) -> float:
        """The factor from `unit` to the unit of the column's name, which by default is seconds."""
        return UNITS[self.unit] / (self.name_unit or 1.0) if self.unit else 1.0

    def join(self, cells: Sequence[Any]) -> Any:
        """One stamp from a row's cells in the `parts`."""
        if len(cells) == 1:
            return cells[0]
        texts = [cell_text(cell) for cell in cells]
        if len(texts) == 2:
            return f"{texts[0].removesuffix(' 00:00:00')} {texts[1]}".strip()
        date = "-".join(text.zfill(2) for text in texts[:3])
        return f"{date} {':'.join(text.zfill(2) for text in texts[3:])}".strip()

    def joined(self, columns: Sequence[NDArray[Any]]) -> list[Any]:
        """The stamp of each row, as a Python object, from the columns of the `parts`."""
        columns = [c.astype("M8[us]") if c.dtype.kind == "M" else c for c in columns]
        cells = [list(c) if c.dtype.kind == "m" else c.tolist() for c in columns]
        return list(map(self.join, zip(*cells, strict=True)))

    def kind_of(self, stamp: object) -> Kind | None:
        """What one stamp is, or None if it is blank or no time at all."""
        if not (text := cell_text(stamp)):
            return None
        if isinstance(stamp, dt.date | np.datetime64):
            return "date"
        if isinstance(stamp, dt.timedelta | np.timedelta64):
            return "duration"
        if self.pattern:
            kind: Kind = "date" if _DATE_DIRECTIVE.search(self.pattern) else "time of day"
            return None if self.microseconds(stamp, kind) is None else kind
        if (number := to_number(stamp, ".")) is not None:
            if self.counts_days and not math.isnan(number):
                return "date"
            is_day = DATE_NAME.search(self.name) and _DATE_DIGITS.fullmatch(text)
            if not self.unit and (is_day or _DATE_AND_TIME_DIGITS.fullmatch(text)):
                return "date"
            return None if math.isnan(number) else "number"
        return kind_of_text(text)

    def microseconds(self, stamp: Any, kind: Kind) -> int | None:
        """A date from 1970, or a time from 0:00. None if the stamp is not of this kind."""
        if not isinstance(stamp, str):
            if stamp is pd.NaT or (isinstance(stamp, np.generic) and stamp != stamp):
                return None
            if isinstance(stamp, dt.date | np.datetime64):
                return _since_1970(pd.Timestamp(stamp))
            if isinstance(stamp, dt.timedelta | np.timedelta64):
                return int(pd.Timedelta(stamp).asm8.astype("m8[us]").astype(np.int64))
        text = stamp.strip() if isinstance(stamp, str) else cell_text(stamp)
        if self.pattern:
            parsed = _parse_with_pattern(text, self.pattern)
            if pd.isna(parsed):
                return None
            count = _since_1970(parsed)
            return count if kind == "date" else count % DAY
        if self.counts_days and (days := day_count(text)) is not None:
            date = _from_day_counts(np.array([days]))[0]
            return None if np.isnat(date) else int(date.astype(np.int64))
        if kind == "date":
            return parse_date(text, self.day_first)
        return parse_time_of_day(text)

    def parse_dates(self, stamps: Sequence[str]) -> NDArray[np.datetime64] | None:
        """What `microseconds` gives for each text, but faster. None if that cannot be done."""
        if not self.pattern:
            return parse_iso_dates(stamps)
        parsed = _parse_with_pattern(list(stamps), self.pattern)
        return None if parsed.hasnans else parsed.tz_localize(None).to_numpy("M8[us]")

    def number_to_second(self, number: float) -> float:
        """A number, already multiplied by `scale`, as seconds.

        Without a unit in the column's name it is seconds, unless it is so large that it must count
        milliseconds, microseconds or nanoseconds from 1970.
        """
        if not math.isfinite(number):
            return math.nan
        if self.name_unit:
            return number * self.name_unit
        for size, unit in _EPOCH_UNITS.items():
            if number >= size:
                return number * unit
        return number

    @np.errstate(over="ignore")
    def to_seconds(self, times: NDArray[Any]) -> Floats:
        """Parsed stamps as seconds. For numbers, this is `number_to_second` on each."""
        if times.dtype.kind in "mM":
            microseconds = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
            return np.where(np.isnat(times), np.nan, microseconds / 1e6)
        by_size = [times >= size for size in _EPOCH_UNITS]
        unit = self.name_unit or np.select(by_size, list(_EPOCH_UNITS.values()), 1.0)
        return np.where(np.isfinite(times), times * unit, np.nan)


@lru_cache(maxsize=256)
def split_unit(name: str) -> tuple[str, float | None]:
    """A column's name without case, separators or unit of time; and the seconds in that unit.

    >>> split_unit("Elapsed Time [min]"), split_unit("force")
    (('elapsedtime', 60.0), ('force', None))
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    words = re.findall(r"[^\W_]+", spaced.lower())
    if words and words[-1] in UNITS:
        return "".join(words[:-1]).removesuffix("in"), UNITS[words[-1]]
    return "".join(words), None


def day_count(cell: object) -> float | None:
    """A cell as a spreadsheet's count of days. Its size shows the decimal mark of `45 000,125`."""
    days = to_number(cell, ".")
    return to_number(cell, ",") if days and days > _DAYS_TO_YEAR_10000 else days


def _from_day_counts(days: Floats) -> NDArray[np.datetime64]:
    """A spreadsheet's dates. Six decimals cannot show a fraction of a second, and more show ms."""
    is_date = (days >= 0) & (days < _DAYS_TO_YEAR_10000)
    days = np.where(is_date, days, 0.0)
    resolution = np.where(np.round(days, 6) == days, SECOND, SECOND // 1000)
    counts = np.round((days - _DAYS_TO_1970) * DAY / resolution).astype(np.int64) * resolution
    return np.where(is_date, counts.astype("M8[us]"), np.datetime64("NaT", "us"))


def _parse_with_pattern(stamps: Any, pattern: str) -> Any:
    try:
        return pd.to_datetime(stamps, format=pattern, utc=True, errors="coerce")
    except (re.error, ValueError) as error:
        raise InputError(f"the time format {pattern!r} cannot be used: {error}") from error


# A time column, from its first stamp to its last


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
        stamps = parts[0] if len(parts) == 1 else np.fromiter(self.time.joined(parts), object)
        if stamps.dtype.kind == "M":
            _check_years(stamps, lines)
        if stamps.dtype.kind in "mM":
            return ParsedStamps(stamps, stamps, {})
        if self.time.counts_days and self.time.kind == "date":
            days, words = parse_numbers(stamps, lines, self.decimal or ".", self._missing)
            if not words:
                return ParsedStamps(stamps, _from_day_counts(days), {})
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
        dtype = "M8[us]" if kind == "date" else "m8[us]"
        return ParsedStamps(stamps, np.array(counts, dtype), words)

    def _microseconds(self, stamp: Any, kind: Kind) -> int | None:
        if kind == "date" and self.time.day_first is None and not self.time.pattern:
            self._check_order(stamp)
        count = self.time.microseconds(stamp, kind)
        if kind != "time of day" or count is None:
            return count
        # Time runs on past midnight: take the day that puts this stamp nearest the one before.
        days = max((self.latest - count + DAY // 2) // DAY, 0)
        self.latest = count + days * DAY
        return self.latest

    def _check_order(self, stamp: Any) -> None:
        """Whether the day or the month comes first does not matter until the date changes."""
        if not isinstance(stamp, str) or not (date := date_without_order(stamp.strip())):
            return
        self.only_date = self.only_date or date
        if date == self.only_date:
            return
        day_first = day_comes_first([date])
        # The rows so far were read with the day first. A file can still be read again.
        if day_first is None or not (day_first or self.is_live):
            raise ambiguous_date(self.only_date)
        self.time = replace(self.time, day_first=day_first)
        self.only_date = None

    def _is_blank(self, stamp: Any) -> bool:
        text = cell_text(stamp)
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
