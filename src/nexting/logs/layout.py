"""The layout of delimited text: its delimiter, its header, and where its rows begin."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from statistics import median_low

from nexting.errors import InputError
from nexting.logs.cells import to_number
from nexting.logs.dates import to_daytime, to_moment
from nexting.logs.header import Kinds, find_header
from nexting.logs.options import DELIMITERS, LogOptions
from nexting.logs.records import COMMENT, Record, check_width, extent, records, split
from nexting.logs.roles import SAMPLE_ROWS

DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
"""The first line of some files meant for Excel."""

_TRIAL_LINES = 40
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
        return self.least <= len(cells) and extent(cells) <= len(self.names)

    def __str__(self) -> str:
        words = {mark: f"{word}s" for word, mark in DELIMITERS.items()}
        parts = [f"separated by {words.get(self.delimiter, repr(self.delimiter))}"]
        if len(self.names) == 1:
            parts = ["one column"]
        parts += [f"header on line {self.header}" if self.header else "no header"]
        parts += ["units below it"] * bool(self.units)
        return ", ".join([*parts, f"rows from line {self.start + 1}"])


def decide_layout(lines: list[str], options: LogOptions) -> tuple[Layout, list[list[str]]]:
    """The layout of a file that starts with `lines`, and the first rows that fit it."""
    delimiter = options.delimiter or _delimiter(lines[:SAMPLE_ROWS], options)
    filled = []
    for record in records(lines, delimiter):
        check_width(extent(record.cells))
        if any(record.cells) and not DELIMITER_LINE.fullmatch(lines[record.start]):
            filled.append(record)
    head = filled[:SAMPLE_ROWS]
    plain = [record for record in head if not COMMENT.match(lines[record.start])]
    if not plain:
        raise InputError("it holds no rows")
    kinds = Kinds(_spread([record.cells for record in plain]), options.words)
    header, units, start = find_header(head, lines, delimiter, kinds, options.header)
    below = (r for r in filled if r.start >= start and not COMMENT.match(lines[r.start]))
    rows = list(islice(below, SAMPLE_ROWS))
    if not rows:
        raise InputError("it holds a header but no rows")
    layout = _measured(delimiter, header, units, rows)
    return layout, [row.cells for row in rows if layout.fits(row.cells)]


def _measured(
    delimiter: str, header: Record | None, units: list[str], rows: list[Record]
) -> Layout:
    names = header.cells if header else []
    whole = rows[:-1] or rows  # The last line may have been cut short.
    usual = Counter(len(row.cells) for row in whole).most_common(1)[0][0]
    used = median_low(extent(row.cells) for row in whole)
    if header and (len(names) < used or (delimiter == " " and len(names) > usual)):
        raise InputError(
            f"line {header.start + 1} names {len(names)} columns, but the rows have {used}; mend "
            "it, or give --delimiter, or --header with the header's line (0 for none)"
        )
    width = max(extent(names), usual if not header else min(usual, len(names)))
    check_width(width)
    names = (names + [""] * width)[:width]
    # Some writers leave out a row's last cells where those are blank.
    least = min(sorted(len(row.cells) for row in whole)[len(whole) // 10], width)
    least = min(least, extent(names)) if header and extent(names) >= used else least
    return Layout(delimiter, names, units, header.start + 1 if header else 0, rows[0].start, least)


def _spread(rows: list[list[str]]) -> list[list[str]]:
    """A few rows from the second half, where titles have ended."""
    late = rows[len(rows) // 2 :]
    return late[:: len(late) // _TRIAL_LINES + 1]


def _delimiter(lines: list[str], options: LogOptions) -> str:
    """The delimiter that leaves the most text in cells that are numbers or times."""
    if lines and (told := DELIMITER_LINE.fullmatch(lines[0])):
        return LogOptions(delimiter=told[1]).delimiter or ","
    plain = [line for line in lines if line.strip(" \t,;|") and not COMMENT.match(line)]
    if any(line.lstrip().startswith('{"') for line in plain[:1]):
        raise InputError("it looks like JSON Lines; give it the extension .jsonl")
    trial = [line for (line,) in _spread([[line] for line in plain])]
    scores = {}
    for mark in DELIMITERS.values():
        rows = [split(line, mark) for line in trial]
        check_width(max(map(extent, rows), default=0))
        if 2 * sum(len(row) > 1 for row in rows) >= len(rows):
            scores[mark] = sum(_worth(cell) for row in rows for cell in row)
    best = max(scores, key=scores.__getitem__, default=";")
    return ";" if best in ", " and _one_column(plain, trial, best, options) else best


def _one_column(plain: list[str], trial: list[str], mark: str, options: LogOptions) -> bool:
    """Whether the commas or spaces lie within numbers, under a header of one name."""
    if mark == " ":
        return " " not in plain[0].strip() and all(to_number(line, ".") for line in trial)
    if not all(map(_ONE_NUMBER.fullmatch, trial)):
        return False
    words = [line for line in plain if not _ONE_NUMBER.fullmatch(line)]
    return "," not in words[0] and "," not in words[-1] if words else options.decimal == ","


def _worth(cell: str) -> int:
    if to_number(cell, ".") is not None or to_moment(cell) or to_daytime(cell) is not None:
        return len(cell)
    return -len(re.findall("[,;\t]", cell))
