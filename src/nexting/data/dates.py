"""Dates and times of day as people write them, counted in microseconds.

pandas parses the dates. Times of day are parsed here, because loggers write forms that pandas does
not know, such as `18.00.00`, `10:22:33:250` and `27:00:00`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.errors import InputError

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


def parse_in_either_order(text: str) -> int | None:
    """A date, with the day first if that gives a valid one, and otherwise with the month first."""
    date = parse_date(text, True)
    return parse_date(text, False) if date is None else date


def is_time(text: str) -> bool:
    """Whether a text is a date or a time of day."""
    return parse_in_either_order(text) is not None or parse_time_of_day(text) is not None


def is_date_in_digits(text: str, *, needs_time: bool) -> bool:
    """Whether a number has the form of 20240331140000 or, unless it `needs_time`, of 20240331."""
    if _DATE_AND_TIME_DIGITS.fullmatch(text):
        return True
    return not needs_time and bool(_DATE_DIGITS.fullmatch(text))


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


def timestamp_microseconds(stamp: pd.Timestamp) -> int:
    """A pandas stamp, counted from 1970 in UTC."""
    return int(stamp.asm8.astype("M8[us]").astype(np.int64))


def _timestamp(text: str) -> int | None:
    try:
        return timestamp_microseconds(pd.Timestamp(text))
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
        return None if pd.isna(date) else timestamp_microseconds(date)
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
