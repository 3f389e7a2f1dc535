"""A stream's lines as they arrive, and the header among the first of them."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, NamedTuple

from nexting.data import source
from nexting.data.cells import to_number
from nexting.data.findings import warn
from nexting.data.layout import DELIMITER_LINE
from nexting.data.options import DELIMITERS, LogOptions
from nexting.data.records import COMMENT, check_width, extent, split
from nexting.errors import InputError

Lines = Iterator[tuple[int, str]]


class Opening(NamedTuple):
    """What a stream's header says, and the numbered lines after it."""

    delimiter: str
    names: list[str]
    lines: Lines


def wait_for_header(text: IO[str], options: LogOptions) -> Opening:
    """The first line that is not blank or a comment; or, if that is a row, the comment above."""
    lines, delimiter, comment = _lines(text), options.delimiter, ""
    for number, line in lines:
        if told := DELIMITER_LINE.fullmatch(line):
            delimiter = delimiter or LogOptions(delimiter=told[1]).delimiter
        elif options.header:
            if number == options.header:
                return _opening(line, delimiter, lines)
        elif COMMENT.match(line):
            comment = line
        elif line.strip(" \t,;"):
            first = _opening(line, delimiter, lines)
            above = _opening(comment, first.delimiter, chain([(number, line)], lines))
            numeric = [to_number(name, ".") is not None for name in first.names if name]
            if numeric[:1] == [True] and len(above.names) == len(first.names):
                return above
            if all(numeric):
                raise InputError(f"line {number} holds numbers; send a header of names first")
            return first
    raise InputError("it ended before a header came")


def _opening(header: str, delimiter: str | None, lines: Lines) -> Opening:
    if header.lstrip().startswith('{"'):
        raise InputError("it looks like JSON Lines; send a header and then delimited rows")
    unquoted = re.sub('"[^"]*"', "", header).strip()
    delimiter = delimiter or next((mark for mark in DELIMITERS.values() if mark in unquoted), ";")
    names = split(header.lstrip("#%/ ") if COMMENT.match(header) else header, delimiter)
    check_width(extent(names))
    return Opening(delimiter, names[: extent(names)], lines)


def _lines(text: IO[str]) -> Lines:
    number, limit = 0, source.MAX_LINE_CHARACTERS + 1
    while line := text.readline(limit):
        number += 1
        if len(line) < limit or line.endswith("\n"):
            yield number, source.cleaned(line).removesuffix("\n")
            continue
        warn(f"line {number} was skipped: it is {source.too_long()}")
        while line and not line.endswith("\n"):
            line = text.readline(limit)
