"""Which of the lines above a file's rows names the columns, and which gives their units."""

import math
import re
from collections import Counter, defaultdict
from itertools import takewhile
from statistics import median_low
from typing import NamedTuple

from nexting.data.cells import to_number
from nexting.data.dates import is_time
from nexting.data.durations import UNITS
from nexting.data.formats.lines import ARROW, COMMENT, Record, filled_width, split_line
from nexting.data.time_detection import Evidence, name_evidence
from nexting.errors import InputError

_UNIT = re.compile(
    r"""
    [(\[].*[)\]] | .*[°%²³].* | - | 1 | hh:mm\S* | (?i:(deg|rad)(ree|ian)?s?\ ?[CFT]?(/\S+)?)
    | [pnuµμmcdhkMG]?(V|A|N|W|g|m|s|Hz|Pa|bar|T|J|L|l|S|Ω|rad|[Oo]hm|mol|Wh|Ah)([/*·.^]\S+|m)?
    | (?i:[CFK]|a\.?u\.?|adc|counts?|raw|rpm|bpm|pp[mb]|psi|db[am]?|lu?x|in|ft|lb[fs]?|mph|mmhg
      |volts?|amps?|newtons?|units?|secs?|seconds?|min|hr|dy|mo|yr|ts|rn)
    """,
    re.VERBOSE,
)


class _HeaderRank(NamedTuple):
    """How much a line looks like the header. Earlier fields count more."""

    fits_rows: bool
    is_not_units: bool
    is_not_comment: bool
    n_names: int
    names_time: bool
    place: int


class ColumnKinds:
    """Which columns hold numbers or times in typical rows. Other lines are compared with that.

    Attributes:
        width: The usual number of cells in a row.
        places: `"number"` or `"time"`, by the position of each column that holds values.
    """

    def __init__(self, rows: list[list[str]], missing: tuple[str, ...]) -> None:
        self._missing = missing
        rows = [row for row in rows if {*map(self._kind, row)} - {"word", None}] or rows
        self.width = median_low(map(filled_width, rows))
        votes: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for row in rows:
            for place, cell in enumerate(row):
                if kind := self._kind(cell):
                    votes[place][kind] += 1
        usual = {place: kinds.most_common(1)[0][0] for place, kinds in votes.items()}
        self.places = {place: kind for place, kind in usual.items() if kind != "word"}
        self._usual = median_low(self.values(row) for row in rows)
        self._starts_blank = not any(row[0] for row in rows)
        self._fractional = all("." in cell for row in rows for cell in row)

    def values(self, cells: list[str]) -> int:
        """How many numbers and times a line has where those belong."""
        return sum(found == wanted for found, wanted in self._found(cells))

    def words(self, cells: list[str]) -> int:
        """How many other things it has there."""
        return sum(found not in (wanted, None) for found, wanted in self._found(cells))

    def names(self, cells: list[str]) -> int:
        """How many distinct words a line has in all."""
        return len({cell for cell in cells[: self.width] if self._kind(cell) == "word"})

    def is_row(self, cells: list[str]) -> bool:
        """Whether a line is more like a row, if a faulty one, than like a header."""
        if not self.places or self._is_from_pandas(cells):
            return False
        words = self.words(cells)
        return not words or (self.values(cells) >= words and self._kind(cells[0]) != "word")

    def is_typical(self, cells: list[str]) -> bool:
        """Whether a line is a row beyond doubt."""
        if self._starts_blank and cells[0]:
            return False
        full = self.values(cells) >= max(self._usual, 1)
        return full and not self.words(cells) and self.is_row(cells)

    def _is_from_pandas(self, cells: list[str]) -> bool:
        """Whether a line is a header that has no word above any value, as pandas may write it."""
        numbers = [str(number) for number in range(len(cells))]
        if cells[0] or self._fractional:
            return self._fractional and len(cells) > 1 and cells == numbers
        return cells[1:] == numbers[:-1] or self.names(cells) == len(cells) - 1

    def _found(self, cells: list[str]) -> list[tuple[str | None, str]]:
        return [
            (self._kind(cells[at]), kind) for at, kind in self.places.items() if at < len(cells)
        ]

    def _kind(self, cell: str) -> str | None:
        number = math.nan if cell in self._missing else to_number(cell, ".")
        if number is None:
            return "time" if is_time(cell) else "word"
        return None if math.isnan(number) else "number"


def find_header(
    head: list[Record], delimiter: str, kinds: ColumnKinds, given: int | None
) -> Record | None:
    """The header among a file's first records: on the line that was given, or the likeliest."""
    if given == 0:
        return None
    if given is not None:
        if not (found := [record for record in head if record.start == given - 1]):
            raise InputError(f"line {given} is empty or past the end; give --header another line")
        return _named(found[0], delimiter, kinds)
    above = list(takewhile(lambda r: r.is_comment or not kinds.is_typical(r.cells), head))
    if len(above) == len(head):
        above = [record for record in head if not record.is_comment][:1]
    return _likeliest([_named(record, delimiter, kinds) for record in above], delimiter, kinds)


def find_units(header: Record, below: list[Record], kinds: ColumnKinds) -> list[Record]:
    """The lines between a header and the rows. The first of them gives the units."""
    worded = takewhile(lambda r: kinds.words(r.cells) and not kinds.values(r.cells), below)
    return list(worded) or [record for record in below[:1] if _is_units(record, header, kinds)]


def _named(record: Record, delimiter: str, kinds: ColumnKinds) -> Record:
    """A line as names: without a comment's sign, and with `Time (s)` as one name among spaces."""
    line = record.text
    cells = record.cells
    if record.is_comment and (delimiter == " " or cells[0] not in ("#", "%")):
        line = COMMENT.sub("", line, count=1).lstrip("#%")
        cells = split_line(line, delimiter)
    if ARROW.match(line):
        cells = ["time", *cells[1:]]
    if delimiter == " " and len(cells) > kinds.width:
        for pattern in (r"\s{2,}|\t", r"(?<!\s)\s++(?![(\[])"):
            if len(names := re.split(pattern, line.strip())) == kinds.width:
                cells = names
    return record._replace(cells=cells)


def _likeliest(above: list[Record], delimiter: str, kinds: ColumnKinds) -> Record | None:
    """Of the lines that name half the columns, the last with the most names that is not units."""
    ranks: dict[int, _HeaderRank] = {}
    for place, record in enumerate(above):
        cells = record.cells
        fits = filled_width(cells) == kinds.width or (
            delimiter != " " and len(cells) >= kinds.width
        )
        named = sum(map(bool, cells[: kinds.width]))
        covers = 2 * named >= len(kinds.places) and len(cells) >= min(kinds.width, 2)
        if covers and not kinds.is_row(cells) and (fits or not record.is_comment):
            timed = any(name_evidence(cell) == Evidence.SURE_NAME for cell in cells)
            units = place > 0 and not timed and _is_units(record, above[place - 1], kinds)
            ranks[place] = _HeaderRank(
                fits_rows=fits,
                is_not_units=not units,
                is_not_comment=not record.is_comment,
                n_names=kinds.names(cells),
                names_time=timed,
                place=place,
            )
    return above[max(ranks, key=ranks.__getitem__)] if ranks else None


def _is_units(record: Record, names: Record, kinds: ColumnKinds) -> bool:
    """Whether a line gives the units of the line above: mostly known units, or one of time."""
    cells = [cell for cell in record.cells if cell]
    if record.start != names.stop or not (kinds.words(record.cells) or set(cells) == {"-"}):
        return False
    units = [cell for cell in cells if _UNIT.fullmatch(cell)]
    pairs = zip(names.cells, record.cells, strict=False)
    timed = any(name_evidence(name) and unit in UNITS for name, unit in pairs)
    return timed or (2 * len(units) > len(cells) and set(units) != {"1"})
