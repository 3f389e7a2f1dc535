"""Which of the lines above a file's rows names the columns, and which gives their units."""

import math
import re
from statistics import median_low

from nexting.errors import InputError
from nexting.logs.cells import to_number
from nexting.logs.clock import UNITS, likeness
from nexting.logs.dates import to_daytime, to_moment
from nexting.logs.records import COMMENT, Record, extent, split

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°%²³].*|[-1]|[numkMµμc]?(V|A|N|W|g|m|s|Hz|Pa|Nm|bar|T|J|L|l|S|Ω)(/\S+|\^\d)?"
    r"|(?i:(deg|rad)\w*( ?[CF]|/\S+)?|[CFK]|a\.?u\.?|adc|counts?|raw|rpm|ppm|ppb|psi|hpa|db|lux"
    r"|volts?|amps?|newtons?|units?|sec|seconds|min|ts|rn|avg|smp|hh:mm\S*)"
)


class Kinds:
    """Tells values from words, in the columns where typical rows hold values."""

    def __init__(self, rows: list[list[str]], missing: tuple[str, ...]) -> None:
        self._missing = missing
        self.width = median_low(map(extent, rows))
        votes = [0] * max(map(len, rows))
        for row in rows:
            for place, cell in enumerate(row):
                votes[place] += {"value": 1, "word": -1, "blank": 0}[self._kind(cell)]
        self.places = [place for place, vote in enumerate(votes) if vote > 0]
        self.usual = median_low(self.count(row)[0] for row in rows)

    def count(self, cells: list[str]) -> tuple[int, int]:
        """How many values, and how many words, a line has where values belong."""
        kinds = [self._kind(cells[place]) for place in self.places if place < len(cells)]
        return kinds.count("value"), kinds.count("word")

    def is_row(self, cells: list[str]) -> bool:
        """Whether a line is more like a row, if a faulty one, than like a header."""
        if len(cells) > 1 and cells == ["", *map(str, range(len(cells) - 1))]:
            return False  # How pandas names the columns of an array.
        values, words = self.count(cells)
        return (
            bool(self.places) and values >= words and (not words or self._kind(cells[0]) != "word")
        )

    def words(self, cells: list[str]) -> set[str]:
        """The distinct words of a line."""
        return {cell for cell in cells if self._kind(cell) == "word"}

    def _kind(self, cell: str) -> str:
        number = math.nan if cell in self._missing else to_number(cell, ".")
        if number is not None:
            return "blank" if math.isnan(number) else "value"
        return "word" if to_moment(cell) is None and to_daytime(cell) is None else "value"


def find_header(
    head: list[Record], lines: list[str], delimiter: str, kinds: Kinds, told: int | None
) -> tuple[Record | None, list[str], int]:
    """The header, the units, and the line from which rows may follow, counted from 0."""
    comments = {record.start for record in head if COMMENT.match(lines[record.start])}
    plain = [record for record in head if record.start not in comments]
    first = next((r for r in plain if _is_typical(r.cells, kinds)), None)
    above = [r for r in head if r.start < first.start] if first else plain[:1]
    if told is None:
        named = [_named(record, lines, delimiter, kinds) for record in above]
        header = _likeliest(named, comments, delimiter, kinds)
    elif found := [record for record in head if record.start == told - 1]:
        header = _named(found[0], lines, delimiter, kinds)
    elif told:
        raise InputError(f"line {told} is empty or past the end; give --header the header's line")
    else:
        header = None
    below = [record for record in plain if record.start >= (header.stop if header else 0)]
    rows = (r for r in below if kinds.count(r.cells)[0] and (header or len(r.cells) >= kinds.width))
    start = next((r.start for r in rows if header or kinds.is_row(r.cells)), None)
    between = [
        r for r in below if start is not None and r.start < start and kinds.count(r.cells)[1]
    ]
    if header and below and _is_units(below[0], header, kinds):
        between = between or below[:1]
    if header is None:
        return None, [], start or 0
    return header, between[0].cells if between else [], (between or [header])[-1].stop


def _is_typical(cells: list[str], kinds: Kinds) -> bool:
    values, words = kinds.count(cells)
    return values >= max(kinds.usual, 1) and not words and kinds.is_row(cells)


def _named(record: Record, lines: list[str], delimiter: str, kinds: Kinds) -> Record:
    """A line as names: without a comment's sign, and with `Time (s)` as one name among spaces."""
    line, cells = lines[record.start], record.cells
    if (COMMENT.match(line) and cells[0] not in ("#", "%"[: delimiter != " "])) or delimiter == " ":
        line = re.sub(r"^\s*([#%]+|//)", "", line)
        cells = split(line, delimiter)
    if delimiter == " " and len(cells) > kinds.width:
        for pattern in (r"\s{2,}|\t", r"\s+(?![\s(\[])"):
            if len(names := re.split(pattern, line.strip())) == kinds.width:
                cells = names
    return record._replace(cells=cells)


def _likeliest(
    above: list[Record], comments: set[int], delimiter: str, kinds: Kinds
) -> Record | None:
    """Of the lines that name half the columns, the last with the most names that is not units."""
    ranks = {}
    for place, record in enumerate(above):
        cells, comment = record.cells, record.start in comments
        fits = extent(cells) == kinds.width or (delimiter != " " and len(cells) >= kinds.width)
        named = sum(map(bool, cells[: kinds.width]))
        covers = 2 * named >= len(kinds.places) and len(cells) > (kinds.width > 1)
        if covers and not kinds.is_row(cells) and (fits or not comment):
            units = place > 0 and _is_units(record, above[place - 1], kinds)
            words = len(kinds.words(cells[: kinds.width]))
            ranks[place] = (fits, not units, not comment, words, place)
    return above[max(ranks, key=ranks.__getitem__)] if ranks else None


def _is_units(record: Record, names: Record, kinds: Kinds) -> bool:
    cells = [cell for cell in record.cells if cell]
    if record.start != names.stop or not kinds.count(record.cells)[1]:
        return False
    timed = any(
        likeness(name) and unit in UNITS
        for name, unit in zip(names.cells, record.cells, strict=False)
    )
    return timed or 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)
