"""Lines of delimited text as rows of cells."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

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
