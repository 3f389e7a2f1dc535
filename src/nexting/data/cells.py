"""What one cell's text means: a number, a missing value, a label, or none of them."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from nexting.arrays import Floats
from nexting.errors import InputError

MISSING_WORDS = ("", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "?")

_WORDS = {word.lower(): math.nan for word in MISSING_WORDS} | {"true": 1.0, "false": 0.0}
_SPELLINGS = {
    decimal: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{group}'’ \xa0\u202f\u2009]\d{{3}})+)"
        rf"([{decimal}]\d*)?([eE][+-]?\d+)?"
    )
    for decimal, group in (".,", ",.")
}
_PLAIN = {
    decimal: str.maketrans(decimal, ".", group + "'’ \xa0\u202f\u2009")
    for decimal, group in (".,", ",.")
}
_WHOLE = re.compile(r"(-?\d+)[.,]0*")


def to_number(text: str, decimal: str | None) -> float | None:
    """A cell's number, which is NaN where it is missing and None where it is other text.

    `decimal` settles only what could be read two ways. Without it, such a comma is an error.

    >>> [to_number(text, ",") for text in ("1,5", "1.234", "1.5", "1 234,5", "n/a", "ERR")]
    [1.5, 1234.0, 1.5, 1234.5, nan, None]
    """
    if "_" in text:  # Python would read 1_2 as 12.
        return None
    try:
        if decimal != "," or "." not in text:
            return float(text.replace(",", ".") if decimal == "," else text or "nan")
    except ValueError:
        pass
    text = text.strip().replace("−", "-")
    if (word := text.lower()) in _WORDS:
        return _WORDS[word]
    point, comma = _reading(text, "."), _reading(text, ",")
    if point is None or comma is None or point == comma:
        return comma if point is None else point
    if decimal is None and "," in text:
        raise InputError(either_number(text))
    return comma if decimal == "," else point


def plain_numbers(cells: Sequence[str], decimal: str | None) -> Floats | None:
    """What `to_number` gives for each cell, but sooner; or None unless all are plain numbers."""
    joined = "\0".join(cells)
    if "_" in joined or (decimal == "," and "." in joined):
        return None
    pointed = joined.replace(",", ".").split("\0") if decimal == "," else cells
    try:
        return np.fromiter(map(float, pointed), np.float64, len(cells))
    except ValueError:
        return None


def either_number(text: str) -> str:
    """What to say of a number such as `1,234`."""
    point, comma = _reading(text, "."), _reading(text, ",")
    return f"{text!r} could be {point:g} or {comma:g}; give --decimal point or --decimal comma"


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell needs as its decimal mark to be a number at all.

    >>> decimal_marks(["1,234", "12", "0,5"]), decimal_marks(["1,234"])
    ({','}, set())
    """
    marks = set()
    for cell in cells:
        fitting = [mark for mark in ".," if _reading(cell, mark) is not None]
        if len(fitting) == 1:
            marks.add(fitting[0])
    return marks


def label(value: object) -> str | None:
    """The text by which episodes, actions and observations are told apart. None where blank.

    >>> label(1), label(1.0), label(" 1"), label("left"), label(math.nan)
    ('1', '1', '1', 'left', None)
    """
    text = str(value).strip()
    if value is None or text in ("", "nan", "NaN", "<NA>", "NaT"):
        return None
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _reading(text: str, decimal: str) -> float | None:
    try:
        return (
            float(text.translate(_PLAIN[decimal])) if _SPELLINGS[decimal].fullmatch(text) else None
        )
    except ValueError:
        return None
