"""Rows that arrive one at a time: delimited lines, JSON Lines, or Python objects."""

import difflib
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import IO, Any, Protocol

from nexting.data.cells import to_number
from nexting.data.decoding import reordered_header
from nexting.data.formats import text
from nexting.data.formats.keyed import flattened, parse_row
from nexting.data.formats.layout import COMMENT, declared_delimiter, filled_width, split_line
from nexting.data.formats.table import as_row, check_width
from nexting.data.log_warnings import warn
from nexting.data.names import is_known, is_pattern
from nexting.data.options import DELIMITERS, ReadOptions, Request
from nexting.data.stamps import is_time
from nexting.errors import InputError

Lines = Iterator[tuple[int, str]]
Rows = Iterator[tuple[int, Sequence[Any]]]


class RowStream(Protocol):
    """A header, which has arrived, and the rows that are still to come.

    Attributes:
        units: The row under the header, if any. It is known once the first row has come.
        place: The word for a row's position.
    """

    header: list[str]
    units: tuple[str, ...]
    place: str

    def rows(self) -> Rows:
        """Each row's position, and a cell for each column of the header."""


def open_text_stream(lines: Lines, options: ReadOptions, request: Request) -> RowStream:
    """Wait for the header: the first line that is not blank or a comment.

    If that line is a row of numbers, a comment just above it may be the header.
    """
    delimiter = options.delimiter
    comment = ""
    for number, line in lines:
        from_here = chain([(number, line)], lines)
        if declared := declared_delimiter(line):
            delimiter = delimiter or declared
        elif options.header:
            if number == options.header:
                return _DelimitedStream(line, delimiter, lines)
        elif COMMENT.match(line):
            comment = line
        elif line.lstrip(" \t[").startswith("{"):
            return _ObjectStream(_json_rows(from_here), request, "line")
        elif line.strip(" \t,;["):
            stream = _DelimitedStream(line, delimiter, lines)
            below_comment = _DelimitedStream(comment, stream.delimiter, from_here)
            is_number = [to_number(name, ".") is not None for name in stream.header if name]
            if is_number[:1] == [True] and len(below_comment.header) == len(stream.header):
                return below_comment
            if all(is_number):
                raise InputError(f"line {number} holds numbers; send a header of names first")
            _check_is_header(stream.header, number, request)
            return stream
    raise InputError("it ended before a header came")


def open_object_stream(rows: Iterable[Any], request: Request) -> RowStream:
    """Wait for the first row. Each is anything that `Predictor.step` takes."""
    mappings = (flattened(dict(as_row(row, request.array_order))) for row in rows)
    return _ObjectStream(enumerate(mappings), request, "row")


def numbered_lines(stream: IO[str]) -> Lines:
    """Each line as soon as it ends. One that is too long is skipped, and never held whole."""
    number = 0
    limit = text.MAX_LINE_CHARACTERS + 1
    while line := _next_line(stream, limit):
        number += 1
        if len(line) < limit or line.endswith("\n"):
            yield number, text.cleaned(line).rstrip("\r\n")
            continue
        warn(f"line {number} was skipped: it is {text.TOO_LONG}")
        while line and not line.endswith("\n"):
            line = _next_line(stream, limit)


def _next_line(stream: IO[str], limit: int) -> str:
    try:
        return stream.readline(limit)
    except UnicodeError as error:
        raise text.wrong_encoding(stream.encoding) from error  # type: ignore[attr-defined]


class _DelimitedStream:
    place = "line"

    def __init__(self, header: str, delimiter: str | None, lines: Lines) -> None:
        unquoted = re.sub('"[^"]*"', "", header).strip()
        self.delimiter = delimiter or next((m for m in DELIMITERS.values() if m in unquoted), ";")
        names = split_line(
            header.lstrip("#%/ ") if COMMENT.match(header) else header, self.delimiter
        )
        check_width(filled_width(names))
        self.header = names[: filled_width(names)]
        self.units: tuple[str, ...] = ()
        self._lines = lines

    def rows(self) -> Rows:
        width = len(self.header)
        is_first = True
        for number, line in self._lines:
            cells = split_line(line, self.delimiter)
            row = cells[:width]
            if not any(cells) or row == self.header:
                continue
            if cells[0] in self.header and set(row) == set(self.header):
                raise reordered_header(number)
            if COMMENT.match(line):
                if len(cells) == width and any(map(_is_value, cells[1:])):
                    warn(f"line {number} was skipped: it is a row that starts as a comment does")
            elif len(cells) < width or filled_width(cells) > width:
                shown = reprlib.repr(line)
                warn(f"line {number} was skipped: {shown} does not have the header's {width} cells")
            elif is_first and not self.units and _is_units(row):
                self.units = tuple(row)
            elif tuple(row) != self.units:
                is_first = False
                yield number, row


class _ObjectStream:
    """The columns are the first row's keys, and any others that the reader names."""

    units: tuple[str, ...] = ()

    def __init__(
        self, rows: Iterator[tuple[int, Mapping[str, Any]]], request: Request, place: str
    ) -> None:
        first = next(rows, None)
        if first is None:
            raise InputError("it ended before a row came")
        keys = list(first[1])
        absent = [name for name in request.named if not is_known(name, keys)]
        keys += [name for name in absent if not is_pattern(name) and not _is_misspelled(name, keys)]
        check_width(len(keys))
        self.header = list(dict.fromkeys(keys))
        self.place = place
        self._rows = chain([first], rows)

    def rows(self) -> Rows:
        known = set(self.header)
        has_warned = False
        for number, row in self._rows:
            if not has_warned and not row.keys() <= known:
                has_warned = True
                warn(
                    f"keys that the first row lacks are left out, unless --input names them: "
                    f"{min(row.keys() - known)!r} on {self.place} {number}"
                )
            yield number, list(map(row.get, self.header))


def _json_rows(lines: Lines) -> Iterator[tuple[int, Mapping[str, Any]]]:
    for number, line in lines:
        if row := parse_row(line):
            yield number, row
        elif line.strip(" \t[],"):
            warn(f"line {number} was skipped: {reprlib.repr(line)} is no JSON object")


def _check_is_header(header: list[str], number: int, request: Request) -> None:
    """A stream cannot look past a title, so say how to skip one."""
    if "\ufffd" in "".join(header):  # The decoder puts this for bytes that it cannot read.
        raise text.wrong_encoding(None)
    wanted = request.targets
    if wanted and not any(
        is_known(name, header) or _is_misspelled(name, header) for name in wanted
    ):
        raise InputError(
            f"unknown column {wanted[0]!r}: line {number} names {reprlib.repr(header)}; "
            "if that line is a title, give the header's line with --header"
        )


def _is_misspelled(name: str, names: list[str]) -> bool:
    return bool(difflib.get_close_matches(name.lower(), map(str.lower, names), cutoff=0.8))


def _is_value(cell: str) -> bool:
    return cell not in ("", "-") and (to_number(cell, ".") is not None or is_time(cell))


def _is_units(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(map(_is_value, cells))
