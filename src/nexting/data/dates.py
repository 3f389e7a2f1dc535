"""Dates and times of day as people write them, to microseconds."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.errors import InputError

DAY = 86_400_000_000

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LONGEST = 64
_TIME = re.compile(
    r"(?:^|[ T_])(\d{1,4})(?::(\d\d?)(?::(\d\d?))?|\.(\d\d)\.(\d\d)(?=$|[.,]))(?:[.,:](\d+))?"
    r" ?([AP]M)? ?(?:Z|UTC|(?-i:[A-Z]{2,3}T))?(?:([+-])(\d\d):?(\d\d)?)?(?!\S)",
    re.IGNORECASE,
)
_ELAPSED_DAYS = re.compile(r"(\d{1,5}) days?,? (.+)")
_DAY_DIGITS = r"(?:19|20)\d\d[01]\d[0-3]\d"
_ALL_DIGITS = re.compile(_DAY_DIGITS + r"[0-2]\d(?:[0-5]\d){1,2}")
_DATE_NAME = re.compile(r"(?<![a-z])date|yyyymmdd", re.IGNORECASE)
_NUMERIC_DATE = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?![\d.])")
_FORMS = {
    _DAY_DIGITS: "%Y%m%d",
    r"\d{4} \d\d? \d\d?": "%Y %m %d",
    r"\d\d? [a-z]{3} \d{4}": "%d %b %Y",
    r"\d\d? [a-z]{3} \d\d": "%d %b %y",
    r"\d\d? [a-z]+ \d{4}": "%d %B %Y",
    r"[a-z]{3} \d\d? \d{4}": "%b %d %Y",
    r"[a-z]+ \d\d? \d{4}": "%B %d %Y",
    r"[a-z]{3} [a-z]{3} \d\d? \d{4}": "%a %b %d %Y",
}


def to_moment(text: str, day_first: bool | None = None) -> int | None:
    """A date, with or without a time, counted from 1970. An offset is taken off; none means UTC.

    >>> to_moment("1970-01-02T01:00+01:00"), to_moment("1/2/1970 12:00:00.5 AM", day_first=False)
    (86400000000, 86400500000)
    """
    text = f"{text[:8]}T{text[8:]}" if is_all_digits(text) else text
    if is_iso(text):
        try:
            moment = datetime.fromisoformat(text + "-01" * (len(text) == 7))
            return (moment - (_UTC_EPOCH if moment.tzinfo else _EPOCH)) // _MICROSECOND
        except ValueError:
            pass
    if len(text) > _LONGEST:
        return None
    if not (time := _TIME.search(text, 1)):
        return _date(text, day_first is not False)
    date = _date(text[: time.start()] + text[time.end() :], day_first is not False)
    return None if date is None else date + _microseconds(time)


def iso_moments(stamps: list[str]) -> NDArray[np.datetime64] | None:
    """What `to_moment` gives for each stamp, but sooner; or None unless all are ISO 8601."""
    if any(map(str.isdigit, stamps)):  # Python would take the ninth digit for a separator.
        return None
    try:
        moments = pd.to_datetime(list(map(datetime.fromisoformat, stamps)), utc=True)
    except ValueError:
        return None
    return moments.tz_localize(None).to_numpy("M8[us]")


def is_all_digits(text: str) -> bool:
    """Whether a number reads as a date and a time, as 20240331140000 does."""
    return bool(_ALL_DIGITS.fullmatch(text))


def is_digit_date(name: str, text: str) -> bool:
    """Whether a number such as 20240331 is a date. Only its column's name can tell."""
    dated = re.fullmatch(_DAY_DIGITS, text) or is_all_digits(text)
    return bool(dated and _DATE_NAME.search(name))


def is_iso(text: str) -> bool:
    """Whether a stamp starts as in ISO 8601, with the year first."""
    return text[4:5] == "-" or text[8:9] == "T"


def to_daytime(text: str) -> int | None:
    """A time of day, or a time elapsed, counted from 0:00.

    >>> to_daytime("00.00.02"), to_daytime("0:01"), to_daytime("00:01.5")
    (2000000, 60000000, 1500000)
    """
    days, rest = found.groups() if (found := _ELAPSED_DAYS.fullmatch(text)) else ("0", text)
    time = _TIME.fullmatch(rest) if len(text) <= _LONGEST else None
    return int(days) * DAY + _microseconds(time) if time else None


def is_time(text: str) -> bool:
    """Whether a cell is a date, with its day and month in either order, or a time of day."""
    moments = (to_moment(text, True), to_moment(text, False), to_daytime(text))
    return moments != (None, None, None)


def unordered_date(text: str) -> str | None:
    """The date in a stamp such as `03/04/2024 10:00`, which does not say which is the month."""
    found = _NUMERIC_DATE.match(text)
    return found[0] if found and found[2] != "." else None  # Points always follow the day.


def day_comes_first(stamps: Iterable[str]) -> bool | None:
    """The order of day and month, or None where the steps between the stamps do not hang on it."""
    dates = list(dict.fromkeys(filter(None, map(unordered_date, stamps))))
    as_days, as_months = (
        sum(_date(d, order) is not None for d in dates) for order in (True, False)
    )
    if as_days != as_months:
        return as_days > as_months
    if len(dates) > 1:
        raise InputError(either_date(dates[1]))
    return None


def either_date(date: str) -> str:
    """What to say of a date such as `03/04/2024`."""
    return f"in {date!r} the day or the month could come first; give --day-first or --month-first"


@lru_cache(maxsize=4096)
def _date(text: str, day_first: bool) -> int | None:
    text = text.strip(" ,")
    words = re.sub(r"[-./, ]+", " ", text).lower()
    if found := _NUMERIC_DATE.fullmatch(text):
        order = "%d %m" if day_first or found[2] == "." else "%m %d"
        form = f"{order} %Y" if len(found[4]) == 4 else f"{order} %y"
    else:
        form = next((form for shape, form in _FORMS.items() if re.fullmatch(shape, words)), "")
    try:
        return (datetime.strptime(words, form) - _EPOCH) // _MICROSECOND if form else None
    except ValueError:
        return None


def _microseconds(time: re.Match[str]) -> int:
    hour, minute, second, dotted_minute, dotted_second, fraction, half, sign, *offset = (
        time.groups()
    )
    minute, second = minute or dotted_minute, second or dotted_second
    if fraction and not second:  # A spreadsheet's mm:ss.0
        hour, minute, second = "0", hour, minute
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    minutes = 60 * hours + int(minute)
    if sign:
        minutes -= int(sign + "1") * (60 * int(offset[0]) + int(offset[1] or 0))
    return (60 * minutes + int(second or 0)) * 10**6 + int((fraction or "").ljust(6, "0")[:6])
