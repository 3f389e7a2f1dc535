"""Units of time, and rates written as text."""

import math
import numbers
import re
import reprlib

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

_HERTZ = {"": 1.0, "hz": 1.0, "khz": 1e3}
_AMOUNT = re.compile(r"([\d.]+(?:e[+-]?\d+)?) *([^\W\d]*)")


def parse_rate(given: object) -> float:
    """Rows a second, from a number, a frequency or a period.

    >>> parse_rate("100Hz"), parse_rate("10ms"), parse_rate(40)
    (100.0, 100.0, 40.0)
    """
    rate = math.nan
    found = _AMOUNT.fullmatch(str(given).strip().lower())
    if found and isinstance(given, str | numbers.Real) and found[1].count(".") < 2:
        amount = float("0" + found[1])
        if found[2] in _HERTZ:
            rate = amount * _HERTZ[found[2]]
        elif found[2] in UNITS and amount:
            rate = 1 / float(f"{amount * UNITS[found[2]]:.15g}")
    if not 1e-12 < rate < 1e12:
        raise InputError(
            f"resample is {reprlib.repr(given)}; give a rate such as 100Hz, "
            "or a period such as 10ms or 1min"
        )
    return rate


def duration_in_words(seconds: float) -> str:
    """A duration in the largest unit that it fills.

    >>> duration_in_words(0.025), duration_in_words(5400)
    ('0.025 s', '1.5 h')
    """
    unit = next((unit for unit in ("d", "h", "min") if seconds >= UNITS[unit]), "s")
    return f"{seconds / UNITS[unit]:.6g} {unit}"


def rate_in_words(rate: float) -> str:
    """A rate in Hz or, if it is slow, as the time between rows."""
    return f"{rate:.6g} Hz" if rate >= 1 else f"a row every {duration_in_words(1 / rate)}"
