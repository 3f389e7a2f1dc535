"""What one cell means: a number, a missing value, or other text.

A cell is text, or a value from a format that has types. Only text is ever parsed.
"""

import math
import numbers
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.errors import InputError

MISSING_WORDS = ("", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "?")

_WORDS = {word.lower(): math.nan for word in MISSING_WORDS} | {"true": 1.0, "false": 0.0}
_GROUP_SIGNS = "'’ \xa0\u202f\u2009"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{other}{_GROUP_SIGNS}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}
_TO_PYTHON = {
    mark: str.maketrans(mark, ".", other + _GROUP_SIGNS) for mark, other in _OTHER_MARK.items()
}


def to_number(cell: object, decimal: str | None) -> float | None:
    """A cell's number. It is NaN where the cell is blank, and None where it holds something else.

    `decimal` decides only what could be read in two ways. Without it, such a comma is an error.

    >>> [to_number(text, ",") for text in ("1,5", "1.234", 1.234, "1 234,5", "n/a", "ERR")]
    [1.5, 1234.0, 1.234, 1234.5, nan, None]
    """
    if isinstance(cell, str):
        return _parse(cell, decimal)
    if cell is None or cell is pd.NA or cell is np.ma.masked:
        return math.nan
    if isinstance(cell, np.timedelta64):  # NumPy counts it as an integer.
        return None
    if isinstance(cell, numbers.Real | np.bool_):
        try:
            return float(cell)
        except OverflowError:
            return math.inf
    return _parse(str(cell), ".")  # A `Decimal`, for example.


def plain_numbers(cells: Sequence[str], decimal: str | None) -> Floats | None:
    """What `to_number` gives for each cell, but faster. None unless all are plain numbers."""
    try:
        joined = "\0".join(cells)
    except TypeError:  # Not all are text.
        return None
    if "_" in joined or (decimal == "," and "." in joined):
        return None
    with_points = joined.replace(",", ".").split("\0") if decimal == "," else cells
    try:
        return np.fromiter(map(float, with_points), np.float64, len(cells))
    except ValueError:
        return None


def read_with_mark(text: str, mark: str) -> float | None:
    """A text's number if `mark` is the decimal mark, or None if it would then be no number."""
    if not _NUMBER[mark].fullmatch(text):
        return None
    try:
        return float(text.translate(_TO_PYTHON[mark]))
    except ValueError:
        return None


def ambiguous_number(text: str) -> InputError:
    """The error for a number such as `1,234`."""
    with_point = read_with_mark(text, ".")
    with_comma = read_with_mark(text, ",")
    return InputError(
        f"{text!r} could be {with_point:g} or {with_comma:g}; "
        "give --decimal point or --decimal comma"
    )


def missing_numbers(words: Iterable[str], decimal: str | None) -> frozenset[float]:
    """The numbers among the words that a user gave for "missing".

    Each also stands for its nearest float32, in which many loggers store −999.9.
    """
    markers = set()
    for word in words:
        number = to_number(word, decimal or ".")
        if number is not None and math.isfinite(number):
            markers.add(number)
            with np.errstate(over="ignore"):
                single = np.float32(number)
            if float(str(single)) == number:
                markers.add(float(single))
    return frozenset(markers)


def canonical_missing(words: Iterable[str]) -> list[float | str]:
    """The words that a user gave for "missing", in one spelling and order.

    >>> canonical_missing(["ERR", "-1", "-1.0"])
    [-1.0, 'ERR']
    """
    read = {word: to_number(word, ".") for word in words}
    numbers = {number for number in read.values() if number is not None and math.isfinite(number)}
    return [*sorted(numbers), *sorted(word for word, number in read.items() if number is None)]


def _parse(text: str, decimal: str | None) -> float | None:
    if "_" in text:  # Python would read 1_2 as 12.
        return None
    try:
        if decimal != ",":
            return float(text)
        if "." not in text:
            return float(text.replace(",", "."))
    except ValueError:
        pass
    text = text.strip().replace("−", "-")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    with_point = read_with_mark(text, ".")
    with_comma = read_with_mark(text, ",")
    if with_point is None:
        return with_comma
    if with_comma is None or with_comma == with_point:
        return with_point
    if decimal is None and "," in text:
        raise ambiguous_number(text)
    return with_comma if decimal == "," else with_point
