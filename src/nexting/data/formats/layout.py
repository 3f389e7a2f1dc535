"""The layout of delimited text: its delimiter, its header, and where its rows begin."""

import re
from dataclasses import dataclass
from itertools import chain, islice
from statistics import median_high, median_low, mode
from typing import TypeVar

from nexting.data.cells import to_number
from nexting.data.dates import is_time
from nexting.data.formats.header import ColumnKinds, find_header, find_units
from nexting.data.formats.lines import COMMENT, Record, filled_width, records, split_line
from nexting.data.formats.table import check_width
from nexting.data.options import DELIMITERS, ReadOptions
from nexting.data.schema import SAMPLE_ROWS
from nexting.errors import InputError

HEAD_LINES = 4 * SAMPLE_ROWS
"""The lines that a layout is decided from: room for titles, and a blank line after each line."""

_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_Line = TypeVar("_Line")
_TRIAL_LINES = 40
# R's row names, and a date that a space parts from its time, have no name in the header.
_UNNAMED_FIRST = re.compile(r'"1"\s|\d+[-./]\d+[-./]\d+ \d+:')
_ONE_NUMBER = re.compile(r"\s*[+-]?[\d.]+(,\d+)?([eE][+-]?\d+)?\s*")


@dataclass(frozen=True)
class Layout:
    """How a file's lines are laid out.

    Attributes:
        names: One for each column, blank where it has none.
        units: The row under the header, or nothing.
        header: The header's line, counted from 1, or 0 where there is none.
        start: How many lines come before the first row.
        least: The fewest cells that a whole row has.
    """

    delimiter: str
    names: list[str]
    units: list[str]
    header: int
    start: int
    least: int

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


def decide_layout(lines: list[str], options: ReadOptions) -> tuple[Layout, list[list[str]]]:
    """The layout of a file that starts with `lines`, and the first rows that fit it."""
    delimiter = options.delimiter or _delimiter(lines[:SAMPLE_ROWS], options)
    filled = (record for record in records(lines, delimiter) if _is_filled(record))
    head = list(islice(filled, SAMPLE_ROWS))
    plain = [record for record in head if not record.is_comment]
    if not plain:
        where = f" in {SAMPLE_ROWS:,} lines" if len(lines) > SAMPLE_ROWS else ""
        raise InputError(f"it holds no rows{where}")
    kinds = ColumnKinds(_typical_lines([record.cells for record in plain]), options.missing_words)
    if header := find_header(head, delimiter, kinds, options.header):
        units = find_units(header, [r for r in plain if r.start >= header.stop], kinds)
        start = (units or [header])[-1].stop
    else:
        whole = (r for r in plain if len(r.cells) >= kinds.width and kinds.values(r.cells))
        units = []
        start = next((r.start for r in whole if kinds.is_row(r.cells)), 0)
    below = (r for r in chain(head, filled) if r.start >= start and not r.is_comment)
    if not (rows := list(islice(below, SAMPLE_ROWS))):
        raise InputError("it holds a header but no rows")
    names, least = _names_and_least(
        header, rows[:-1] or rows, delimiter
    )  # The last may be cut short.
    line = header.start + 1 if header else 0
    layout = Layout(delimiter, names, units[0].cells if units else [], line, rows[0].start, least)
    return layout, [row.cells for row in rows if layout.fits(row.cells)]


def declared_delimiter(line: str) -> str | None:
    """The delimiter that a line such as `sep=;` declares, as in files meant for Excel."""
    found = _DELIMITER_LINE.fullmatch(line)
    return ReadOptions(delimiter=found[1]).delimiter if found else None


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


def _typical_lines(rows: list[_Line]) -> list[_Line]:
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
    trial = _typical_lines(plain)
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
        return " " not in plain[0].strip() and all(map(_is_value, trial))
    if not all(map(_ONE_NUMBER.fullmatch, trial)):
        return False
    words = [line for line in plain if not _ONE_NUMBER.fullmatch(line)]
    return "," not in words[0] and "," not in words[-1] if words else options.decimal == ","


def _value_length(cells: list[str], tabbed: bool) -> int:
    """The length of a line's values. It counts for little if its words may be wrongly split."""
    length = 0
    doubtful = False
    for cell in cells:
        if cell == cell.strip(",") and _is_value(cell):
            length += len(cell)
        else:
            doubtful |= tabbed or re.search("[,;|\t]", cell) is not None
    return min(length, 2) - 1 if doubtful else length


def _is_value(cell: str) -> bool:
    return to_number(cell, ".") is not None or is_time(cell)
