"""What a cell means: a number, a missing value, a label, or other text.

A cell is text, or a value from a format that has types. Only text is ever parsed.
"""

import math
import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Floats
from nexting.data.log_warnings import warn
from nexting.errors import InputError

MISSING_WORDS = (
    "", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-", "?", "unavailable",
    "unknown",
)  # fmt: skip

_WORDS = {word.lower(): math.nan for word in MISSING_WORDS} | {"true": 1.0, "false": 0.0}
_LONGEST_NUMBER = 1000  # characters
_GROUP_SIGNS = "'’ \xa0\u202f\u2009"
_TO_ASCII = str.maketrans("−０１２３４５６７８９．，＋－", "-0123456789.,+-")
_ACCOUNTING_NEGATIVE = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")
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
    return _parse_slowly(text, decimal) if len(text) <= _LONGEST_NUMBER else None


@lru_cache(maxsize=4096)  # The same few words come again and again.
def _parse_slowly(text: str, decimal: str | None) -> float | None:
    text = text.strip().translate(_TO_ASCII)
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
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


# A number that was cut short

CELLS_THAT_SHOW_A_FORM = 20
"""How many neighbouring cells of a column show how its numbers are written."""

_PLAIN_NUMBER = re.compile(r"([+-]?\d*)(?:([.,])(\d*))?i?", re.ASCII)
_FEWEST_NEIGHBOURS = 5
_CLOSE = 0.02  # share of the jump that may remain when lost digits are put back


def lost_its_end(cell: str, earlier: Sequence[str]) -> bool:
    """Whether the last cell of a line that has no newline is only the start of a number.

    >>> lost_its_end("10", ["1012.5", "1013"] * 3), lost_its_end("9", ["11", "10"] * 3)
    (True, False)
    """
    found = _PLAIN_NUMBER.fullmatch(cell)
    others = [other for text in earlier if text and (other := _PLAIN_NUMBER.fullmatch(text))]
    if not cell or not found or len(others) < _FEWEST_NEIGHBOURS:
        return False
    decimals = {len(other[3] or "") for other in others}
    if len(decimals) == 1 and len(found[3] or "") < min(decimals):
        return True
    if found[2] or len(found[1]) >= min(len(other[1]) for other in others):
        return False
    sizes = [float(other[1].lstrip("+-") or 0) for other in others]
    return min(sizes) - float(found[1].lstrip("+-") or 0) > 2 * (max(sizes) - min(sizes) + 1)


def lost_its_start(cell: object, following: object) -> bool:
    """Whether a line's first cell is only the end of a number, as where a port was opened late.

    >>> lost_its_start("1.01", "21.12"), lost_its_start("9.98", "10.02"), lost_its_start("0", "10")
    (True, False, False)
    """
    if not isinstance(cell, str) or not isinstance(following, str) or not cell:
        return False
    lost = following[: -len(cell)]
    cut, mended, near = (to_number(text, ".") for text in (cell, lost + cell, following))
    if not (cut and mended and near and lost.strip("+-0.,")) or cell.isdigit():
        return False
    return abs(mended - near) < _CLOSE * abs(cut - near) and abs(cut - near) > abs(near) / 2


# A whole column


class ParsedNumbers(NamedTuple):
    """A column's numbers, with NaN where it has none; and, by row, the text that stood there."""

    values: Floats
    words: dict[int, str]


def cells_of(column: "pd.Series[Any]") -> NDArray[Any]:
    """A frame's column as NumPy numbers, NumPy times or objects, whatever its pandas type."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufmMO":
        return column.to_numpy()
    if dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if dtype.kind == "M":
        return pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_localize(None).to_numpy()
    if dtype.kind == "m":
        return pd.TimedeltaIndex(column).to_numpy()
    return column.to_numpy(object)


def parse_numbers(
    cells: NDArray[Any], lines: Any, decimal: str | None, missing: Sequence[str]
) -> ParsedNumbers:
    """`to_number` on each cell. The words in `missing` count as blank."""
    if cells.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):  # A damaged float32 may be a signalling NaN.
            return ParsedNumbers(cells.astype(np.float64, copy=False), {})
    items = list(cells) if cells.dtype.kind in "mM" else cells.tolist()
    if (values := plain_numbers(items, decimal)) is not None:
        return ParsedNumbers(values, {})
    if set(map(type, items)) <= {float, bool, type(None)}:
        return ParsedNumbers(np.array(items, np.float64), {})
    numbers = each_cell(lambda cell: to_number(cell, decimal), items, lines)
    texts = {row: str(items[row]).strip() for row, number in enumerate(numbers) if number is None}
    words = {row: text for row, text in texts.items() if text not in missing}
    return ParsedNumbers(np.array(numbers, np.float64), words)


def mark_missing(values: Floats, markers: frozenset[float], max_magnitude: float) -> None:
    """In place, put NaN for each value that is infinite, too large or a marker."""
    largest = min(max_magnitude, np.finfo(np.float64).max)
    if not -largest <= values.min(initial=0.0) <= values.max(initial=0.0) <= largest:
        np.putmask(values, np.abs(values) > largest, np.nan)
    for marker in markers:
        np.putmask(values, values == marker, np.nan)
    values += 0.0  # Parsers differ in whether −0 keeps its sign. Here it never does.


def each_cell(parse: Callable[[Any], Any], cells: Sequence[Any], lines: Any) -> list[Any]:
    """`parse` on each cell. An error gains the cell's line."""
    results = []
    try:
        for cell in cells:
            results.append(parse(cell))
    except InputError as error:
        raise InputError(f"line {lines[len(results)]}: {error}") from error
    return results


# The decimal mark

_THOUSANDS_BY_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_THOUSANDS_BY_POINT = re.compile(r"[1-9]\.\d{3}")
_HUNDREDS = re.compile(r"[1-9]\d\d")


class DecimalMark:
    """The decimal mark, as far as the cells so far show it.

    A cell such as `0,5` shows the mark. Until one does, `1,234` is ambiguous. So is `1.234`, in a
    column that also holds whole hundreds such as `998`.

    Attributes:
        mark: `"."`, `","`, or None while it is not known.
    """

    def __init__(self, mark: str | None = None, with_hundreds: Iterable[str] = ()) -> None:
        self.mark = mark
        self.with_hundreds = set(with_hundreds)

    def observe(self, columns: Mapping[str, Sequence[object]]) -> None:
        """Look at further cells of numeric columns, by name. Refuse one that stays ambiguous."""
        if self.mark:
            return
        texts = {
            name: [cell.strip() for cell in cells if isinstance(cell, str)]
            for name, cells in columns.items()
        }
        marks = _marks_shown(texts.values())
        if len(marks) == 1:
            self.mark = marks.pop()
            return
        for name, cells in texts.items():
            if not marks and any(map(_HUNDREDS.fullmatch, cells)):
                self.with_hundreds.add(name)
            for cell in cells:
                if _THOUSANDS_BY_COMMA.fullmatch(cell):
                    raise ambiguous_number(cell)
                if name in self.with_hundreds and _THOUSANDS_BY_POINT.fullmatch(cell):
                    raise ambiguous_number(cell)


def _marks_shown(columns: Iterable[list[str]]) -> set[str]:
    """The marks that some cell needs as its decimal mark to be a number at all."""
    marks: set[str] = set()
    for cells in columns:
        joined = "".join(cells)
        if "," not in joined and ("." in marks or "." not in joined):
            continue
        for cell in cells:
            fitting = [mark for mark in ".," if read_with_mark(cell, mark) is not None]
            if len(fitting) == 1:
                marks.add(fitting[0])
    return marks


# Labels: the text by which modes, episodes, actions and series are told apart

Labels = NDArray[np.object_]

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0*")
_BLANK = ("", "nan", "NaN", "<NA>", "NaT")


class Tag(str):
    """Text that a format sets apart as the name of a series. It is an input only if it is named."""


def cell_text(value: object) -> str:
    """A cell as text, in one spelling. It is empty where the cell is blank.

    >>> cell_text(1), cell_text(1.0), cell_text(" 1"), cell_text("left"), cell_text(float("nan"))
    ('1', '1', '1', 'left', '')
    """
    text = str(value).strip()
    if value is None or text in _BLANK:
        return ""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def column_labels(column: Any) -> Labels:
    """The `cell_text` of each cell of a column."""
    if len(column) == 1:
        return np.array([cell_text(value) for value in column], object)
    codes, values = pd.factorize(pd.Series(column))
    return np.array([*map(cell_text, values), ""], object)[codes]  # A blank cell has the code −1.


@lru_cache(maxsize=1024)
def plain_label(text: str) -> str:
    """A label without what may differ between two ways of typing it. One letter keeps its case."""
    plain = unicodedata.normalize("NFKC", text).rstrip(".")
    return plain.casefold() if len(plain) > 1 else plain


def warn_of_similar_labels(names: Iterable[str], column: str) -> None:
    """Warn if two labels differ only in their case, their Unicode form or a last full stop."""
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(plain_label(name).casefold(), name)) != name:
            warn(f"{other!r} and {name!r} in {column!r} count as different labels")
            return
