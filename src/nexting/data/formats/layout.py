"""The layout of delimited text: its cells, its delimiter, its header, and where its rows begin."""

import csv
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from statistics import median_high, median_low, mode
from typing import NamedTuple, TypeVar

from nexting.data.cells import to_number
from nexting.data.detection import TimeEvidence, name_evidence
from nexting.data.formats.table import check_width
from nexting.data.options import DELIMITERS, ReadOptions
from nexting.data.schema import SAMPLE_ROWS
from nexting.data.stamps import UNITS, is_value, kind_of_text
from nexting.data.time import parse_rate
from nexting.errors import InputError

QUOTED_LINES = 100
"""A quote that is not closed within this many lines is taken to be a stray one."""

COMMENT = re.compile(r"[ \t]*(#(?![A-Z/0]+[!?]|N/A)|//|%|```)")
"""How a comment starts. A spreadsheet's `#DIV/0!` is a cell."""

ARROW = re.compile(r"^(\d\d:\d\d:\d\d\.\d+) -> ")
"""How Arduino's serial monitor puts the time before a line."""


class Record(NamedTuple):
    """A row of cells, and the lines that it takes, from `start` up to `stop`, counted from 0."""

    start: int
    stop: int
    text: str
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        """Whether it starts as a comment does."""
        return COMMENT.match(self.text) is not None


def split_line(line: str, delimiter: str) -> list[str]:
    """One line's cells, without the spaces around them.

    >>> split_line('1; "a;b" ;', ";"), split_line("  1 \\t 2 ", " ")
    (['1', 'a;b', ''], ['1', '2'])
    """
    if ">" in line:
        line = ARROW.sub(lambda time: time[1] + delimiter, line)
    if delimiter == " ":
        line = line.replace("\t", " ").strip(" ")
    if '"' not in line:
        cells = line.split(delimiter)
        return list(map(str.strip, filter(None, cells) if delimiter == " " else cells))
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        cells = [line]
    return [cell.strip() for cell in cells]


def records(lines: list[str], delimiter: str) -> Iterator[Record]:
    """Every row of some lines, which have no line ends. A quoted cell may span several."""
    start = 0
    while start < len(lines):
        record = Record(start, start + 1, lines[start], split_line(lines[start], delimiter))
        if record.text.count('"') % 2 and not record.is_comment:
            record = _spanning(lines, start, delimiter) or record
        yield record
        start = record.stop


def filled_width(cells: list[str]) -> int:
    """How many cells there are, without the blank ones at the end."""
    count = len(cells)
    while count and not cells[count - 1]:
        count -= 1
    return count


def _spanning(lines: list[str], start: int, delimiter: str) -> Record | None:
    """The record whose quoted cell continues on later lines, if that quote is ever closed."""
    following = (line + "\n" for line in lines[start : start + QUOTED_LINES])
    reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        cells = [cell.strip() for cell in next(reader)]
    except csv.Error:
        return None
    stop = start + reader.line_num
    return Record(start, stop, lines[start], cells) if stop > start + 1 else None


# The layout

HEAD_LINES = 4 * SAMPLE_ROWS
"""The lines that a layout is decided from: room for titles, and a blank line after each line."""

_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_Line = TypeVar("_Line")
_TRIAL_LINES = 40
_LONGEST_SETTINGS = 10_000  # characters
_STATED_RATE = re.compile(
    r"""
    (?<![a-z]) (?: sampl(?:e|ing)[ _]?(?:rate|freq(?:uency)?|(?P<period>interval|period))
                 | srate | fs(?=\s*[:=(\[]) | ^[\#%/ ]*rate )
    (?:[ _]*[(\[]?(?P<unit_before>k?hz|[mu]?s)\b[)\]]?)? [ \t"':=,;]+
    (?P<amount>\d+(?:[.,]\d+)?(?:e[+-]?\d+)?) [ \t,;]*(?P<unit>[a-zµ]+\b(?!\s*[:=]))?
    """,
    re.IGNORECASE | re.VERBOSE,
)
# R's row names, and a date that a space parts from its time, have no name in the header.
_UNNAMED_FIRST = re.compile(r'"1"\s|\d+[-./]\d+[-./]\d+ \d+:')
_ONE_NUMBER = re.compile(r"\s*[+-]?[\d.]+(,\d+)?([eE][+-]?\d+)?\s*")


@dataclass(frozen=True)
class TextLayout:
    """How a file's lines are laid out.

    Attributes:
        names: One for each column, blank where it has none.
        units: The row under the header, or nothing.
        header: The header's line, counted from 1, or 0 where there is none.
        start: How many lines come before the first row.
        least: The fewest cells that a whole row has.
        rate: The rows a second that a line above the rows states, if one does.
    """

    delimiter: str
    names: list[str]
    units: list[str]
    header: int
    start: int
    least: int
    rate: float | None

    def fits(self, cells: list[str]) -> bool:
        """Whether a line has a row's number of cells."""
        return self.least <= len(cells) and filled_width(cells) <= len(self.names)

    def rows_in_words(self, place: str) -> str:
        """Where the header and the rows are. `place` is the word for a line."""
        header = f"header on {place} {self.header}" if self.header else "no header"
        units = ", units below it" if self.units else ""
        return f"{header}{units}, rows from {place} {self.start + 1}"

    def __str__(self) -> str:
        words = {mark: f"{word}s" for word, mark in DELIMITERS.items()}
        separated = f"separated by {words.get(self.delimiter, repr(self.delimiter))}"
        return f"{separated if len(self.names) > 1 else 'one column'}, {self.rows_in_words('line')}"


def decide_layout(lines: list[str], options: ReadOptions) -> tuple[TextLayout, list[list[str]]]:
    """The layout of a file that starts with `lines`, and the first rows that fit it."""
    delimiter = options.delimiter or _delimiter(lines[:SAMPLE_ROWS], options)
    filled = (record for record in records(lines, delimiter) if _is_filled(record))
    head = list(islice(filled, SAMPLE_ROWS))
    plain = [record for record in head if not record.is_comment]
    if not plain:
        where = f" in {SAMPLE_ROWS:,} lines" if len(lines) > SAMPLE_ROWS else ""
        raise InputError(f"it holds no rows{where}")
    kinds = _ColumnKinds(typical_lines([record.cells for record in plain]), options.missing_words)
    if header := _find_header(head, delimiter, kinds, options.header):
        units = _find_units(header, [r for r in plain if r.start >= header.stop], kinds)
        start = (units or [header])[-1].stop
    else:
        whole = (r for r in plain if len(r.cells) >= kinds.width and kinds.values(r.cells))
        units = []
        start = next((r.start for r in whole if kinds.is_row(r.cells)), 0)
    below = (r for r in chain(head, filled) if r.start >= start and not r.is_comment)
    if not (rows := list(islice(below, SAMPLE_ROWS))):
        raise InputError("it holds a header but no rows")
    names, least = _names_and_least(header, rows[:-1] or rows, delimiter)  # The last may be cut.
    line = header.start + 1 if header else 0
    start = rows[0].start
    rate = next(filter(None, map(stated_rate, lines[:start])), None)
    layout = TextLayout(delimiter, names, units[0].cells if units else [], line, start, least, rate)
    return layout, [row.cells for row in rows if layout.fits(row.cells)]


def declared_delimiter(line: str) -> str | None:
    """The delimiter that a line such as `sep=;` declares, as in files meant for Excel."""
    found = _DELIMITER_LINE.fullmatch(line)
    return ReadOptions(delimiter=found[1]).delimiter if found else None


def stated_rate(line: str) -> float | None:
    """The rows a second that a title or a comment states.

    >>> [stated_rate(line) for line in ("# Sampling Rate (kHz):= 2", "Sample interval,10 ms", "x")]
    [2000.0, 100.0, None]
    """
    if not (found := _STATED_RATE.search(line[:_LONGEST_SETTINGS])):
        return None
    unit = (found["unit_before"] or found["unit"] or "").lower()
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", found["amount"]) or (found["period"] and not unit):
        return None  # It could mean two things.
    amount = found["amount"].replace(",", ".")
    with suppress(InputError):
        return parse_rate(amount + ("" if unit in ("sps", "samples") else unit))
    return None


def _is_filled(record: Record) -> bool:
    check_width(filled_width(record.cells))
    return any(record.cells) and not _DELIMITER_LINE.fullmatch(record.text)


def _names_and_least(
    header: Record | None, rows: list[Record], delimiter: str
) -> tuple[list[str], int]:
    """A name for each column, and the fewest cells that a whole row has."""
    lengths = sorted(len(row.cells) for row in rows)
    # Some writers leave out a row's last cells where those are blank.
    usual = mode(lengths)
    least = lengths[len(lengths) // 10]
    if header is None:
        check_width(usual)
        return [""] * usual, min(least, usual)
    names = [" ".join(map(str.strip, name.split("\n"))) for name in header.cells]
    used = median_low(filled_width(row.cells) for row in rows)
    if len(names) == used - 1 and _UNNAMED_FIRST.match(rows[0].text):
        names = ["", *names]
    if len(names) < used or (delimiter == " " and len(names) > usual):
        raise InputError(
            f"line {header.start + 1} names {len(names)} columns, but the rows have {used}; "
            "give --delimiter, or --header with the header's line (0 for none)"
        )
    check_width(width := max(filled_width(names), min(usual, len(names))))
    return names[:width], min(least, max(filled_width(names), used))


def typical_lines(rows: list[_Line]) -> list[_Line]:
    """A few rows from the second half, where titles have ended."""
    late = rows[len(rows) // 2 :]
    return late[:: len(late) // _TRIAL_LINES + 1]


def _delimiter(lines: list[str], options: ReadOptions) -> str:
    """The delimiter that leaves the most text in cells that are numbers or times."""
    if lines and (declared := declared_delimiter(lines[0])):
        return declared
    plain = [line for line in lines if line.strip(" \t,;|") and not COMMENT.match(line)]
    if plain and plain[0].lstrip(" [").startswith('{"'):
        raise InputError("it looks like JSON Lines; give it the extension .jsonl")
    trial = typical_lines(plain)
    scores = {}
    for mark in DELIMITERS.values():
        rows = [split_line(line, mark) for line in trial]
        check_width(max(map(filled_width, rows), default=0))
        if rows and 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            tabbed = mark == " " and "\t" in trial[0]
            scores[mark] = median_high(_value_length(row, tabbed) for row in rows)
    best = max(scores, key=scores.__getitem__, default=";")
    return ";" if best in ", " and _one_column(plain, trial, best, options) else best


def _one_column(plain: list[str], trial: list[str], mark: str, options: ReadOptions) -> bool:
    """Whether the commas or spaces lie within numbers, under a header of one name."""
    if mark == " ":
        return " " not in plain[0].strip() and all(map(is_value, trial))
    if not all(map(_ONE_NUMBER.fullmatch, trial)):
        return False
    words = [line for line in plain if not _ONE_NUMBER.fullmatch(line)]
    return "," not in words[0] and "," not in words[-1] if words else options.decimal == ","


def _value_length(cells: list[str], tabbed: bool) -> int:
    """The length of a line's values. It counts for little if its words may be wrongly split."""
    length = 0
    doubtful = False
    for cell in cells:
        if cell == cell.strip(",") and is_value(cell):
            length += len(cell)
        else:
            doubtful |= tabbed or re.search("[,;|\t]", cell) is not None
    return min(length, 2) - 1 if doubtful else length


# Which line names the columns, and which gives their units

SETTING = re.compile(r":=|[:=]\s*[+-]?\d|^[^,;\t]*:\s[^,;\t]*$")
"""What shows that a comment gives a setting, such as `# gain: 2`, and names no columns."""

_UNIT = re.compile(
    r"""
    [(\[].*[)\]] | .*[°%²³].* | - | 1 | hh:mm\S* | (?i:(deg|rad)(ree|ian)?s?\ ?[CFT]?(/\S+)?)
    | [pnuµμmcdhkMG]?(V|A|N|W|g|m|s|Hz|Pa|bar|T|J|L|l|S|Ω|rad|[Oo]hm|mol|Wh|Ah)([/*·.^]\S+|m)?
    | (?i:[CFK]|a\.?u\.?|adc|counts?|raw|rpm|bpm|pp[mb]|psi|db[am]?|lu?x|in|ft|lb[fs]?|mph|mmhg
      |volts?|amps?|newtons?|units?|secs?|seconds?|min|hr|dy|mo|yr|ts|rn)
    """,
    re.VERBOSE,
)


class _ColumnKinds:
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
            return "time" if kind_of_text(cell) else "word"
        return None if math.isnan(number) else "number"


def _find_header(
    head: list[Record], delimiter: str, kinds: _ColumnKinds, given: int | None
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


def _find_units(header: Record, below: list[Record], kinds: _ColumnKinds) -> list[Record]:
    """The lines between a header and the rows. The first of them gives the units."""
    worded = takewhile(lambda r: kinds.words(r.cells) and not kinds.values(r.cells), below)
    return list(worded) or [record for record in below[:1] if _is_units(record, header, kinds)]


def _named(record: Record, delimiter: str, kinds: _ColumnKinds) -> Record:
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


def _likeliest(above: list[Record], delimiter: str, kinds: _ColumnKinds) -> Record | None:
    """Of the lines that name half the columns, the last with the most names that is not units."""
    ranks: dict[int, tuple[int, ...]] = {}  # Earlier parts of a rank count more.
    settings = [at for at, r in enumerate(above) if r.is_comment and SETTING.search(r.text)]
    # Any words would do as names where no sign separates them.
    n_titles = settings[-1] if settings and (delimiter == " " or kinds.width == 1) else 0
    for place, record in enumerate(above):
        cells = record.cells
        timed = any(name_evidence(cell) == TimeEvidence.SURE_NAME for cell in cells)
        if record.is_comment and (place in settings or (place < n_titles and not timed)):
            continue
        is_wide_enough = delimiter != " " and len(cells) >= kinds.width
        fits = is_wide_enough or filled_width(cells) == kinds.width
        named = sum(map(bool, cells[: kinds.width]))
        covers = 2 * named >= len(kinds.places) and len(cells) >= min(kinds.width, 2)
        if covers and not kinds.is_row(cells) and (fits or not record.is_comment):
            units = place > 0 and not timed and _is_units(record, above[place - 1], kinds)
            ranks[place] = fits, not units, not record.is_comment, kinds.names(cells), timed, place
    return above[max(ranks, key=ranks.__getitem__)] if ranks else None


def _is_units(record: Record, names: Record, kinds: _ColumnKinds) -> bool:
    """Whether a line gives the units of the line above: mostly known units, or one of time."""
    cells = [cell for cell in record.cells if cell]
    if record.start != names.stop or not (kinds.words(record.cells) or set(cells) == {"-"}):
        return False
    units = [cell for cell in cells if _UNIT.fullmatch(cell)]
    pairs = zip(names.cells, record.cells, strict=False)
    timed = any(name_evidence(name) and unit in UNITS for name, unit in pairs)
    return timed or (2 * len(units) > len(cells) and set(units) != {"1"})
