"""Rows that name their own values: JSON, InfluxDB's line protocol, and a serial plotter's lines."""

import io
import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import pandas as pd

from nexting.data.cells import CELLS_THAT_SHOW_A_FORM, Tag, lost_its_end, to_number
from nexting.data.formats import text
from nexting.data.formats.layout import ARROW, COMMENT
from nexting.data.formats.table import FrameReader, TableFile, TableReader, check_width, chunk_rows
from nexting.data.log_warnings import Topic, WarningCounter
from nexting.data.names import flattened, is_known
from nexting.data.schema import SAMPLE_ROWS
from nexting.errors import InputError

Lines = Iterator[tuple[int, str]]
"""Numbered lines. Each has its newline, unless it is the last and lacks one."""

Row = dict[str, Any]
Rows = Iterator[tuple[int, Row]]

_BETWEEN_OBJECTS = re.compile(r"[\s\[\],]*")
_decode_at = json.JSONDecoder().raw_decode

# A backslash escapes the next sign in a name, a tag or a quoted field of the line protocol.
_NAME = r"(?:[^\\,= ]|\\.)++"
_PAIR = re.compile(rf'({_NAME})=("(?:[^\\"]|\\.)*+"|{_NAME})')
_POINT = re.compile(
    rf"(?P<measurement>{_NAME})(?P<tags>(?:,{_NAME}={_NAME})*+) +"
    rf"(?P<fields>{_PAIR.pattern}(?:,{_PAIR.pattern})*+)(?: +(?P<stamp>-?\d+))?"
)
_TRUTHS = {"t": "true", "T": "true", "f": "false", "F": "false"}
_PLOTTED = re.compile(r">?([^\W\d][\w./()\[\]%°-]*+) ?[:=][ \t]*+([^\s,;:=]*+)[\s,;]*+")


class LineFormat(NamedTuple):
    """A format with a row on each line. `parse` gives None for a line that is not of it."""

    name: str
    parse: Callable[[str], Row | None]


def _json_row(line: str) -> Row | None:
    try:
        value = json.loads(line.strip().strip("[], "))
    except (RecursionError, ValueError):
        return None
    return flattened(value) if isinstance(value, dict) else None


def _protocol_row(line: str) -> Row | None:
    """A point of the line protocol.

    >>> _protocol_row('air,room=lab temp=21.5,hum=40i 17')
    {'time': '17', 'measurement': 'air', 'room': 'lab', 'temp': '21.5', 'hum': '40'}
    """
    if not (point := _POINT.fullmatch(line.strip())):
        return None
    row: Row = {"time": point["stamp"]} if point["stamp"] else {}
    row["measurement"] = Tag(_unescaped(point["measurement"]))
    for key, value in _PAIR.findall(point["tags"]):
        row[_unescaped(key)] = Tag(_unescaped(value))
    for key, value in _PAIR.findall(point["fields"]):
        if value.startswith('"'):
            row[_unescaped(key)] = _unescaped(value[1:-1])
        else:
            row[_unescaped(key)] = _TRUTHS.get(value) or re.sub(r"(?<=\d)[iu]$", "", value)
    return row


def _unescaped(text: str) -> str:
    return re.sub(r'\\([\\,= "])', r"\1", text) if "\\" in text else text


def _plotter_row(line: str) -> Row | None:
    """Pairs of a name and a value, as Arduino's serial plotter takes them.

    >>> _plotter_row("temp:21.5, hum: 40"), _plotter_row("clock: 80 MHz")
    ({'temp': '21.5', 'hum': '40'}, None)
    """
    line = line.strip()
    arrow = ARROW.match(line)
    row: Row = {"time": arrow[1]} if arrow else {}
    position = arrow.end() if arrow else 0
    while pair := _PLOTTED.match(line, position):
        row[pair[1]] = pair[2]
        position = pair.end()
    return row if position == len(line) else None


JSON = LineFormat("JSON object", _json_row)
_OTHER_FORMATS = (
    LineFormat("line of names and values", _plotter_row),
    LineFormat("point of the line protocol", _protocol_row),
)


def line_format(line: str) -> LineFormat | None:
    """The format of which a line is a row, if any. Other than JSON, it must hold a number."""
    if line.lstrip(" \t[").startswith("{"):
        return JSON
    for candidate in _OTHER_FORMATS:
        values = (candidate.parse(line) or {}).values()
        if any(value and to_number(value, ".") is not None for value in values):
            return candidate
    return None


def keyed_rows(lines: Lines, form: LineFormat, skip: Callable[[int, str, str], object]) -> Rows:
    """The row on each line. `skip` is given the number, the fault and the text of any other."""
    endings: deque[str] = deque(maxlen=CELLS_THAT_SHOW_A_FORM)
    for number, line in lines:
        if not line.strip(" \t\n[],") or COMMENT.match(line):
            continue
        row = form.parse(line)
        ending = line.rstrip().replace("=", " ").replace(":", " ").rpartition(" ")[2]
        if not row:
            skip(number, f"no {form.name}", line.rstrip())
        elif not line.endswith("\n") and lost_its_end(ending, endings):
            skip(number, "a row cut short", line)
        else:
            endings.append(ending)
            yield number, row


def open_json(source: TableFile) -> TableReader:
    """JSON Lines, or an array of objects."""
    return _open(source, _json_rows, "JSON")


def open_keyed_lines(source: TableFile, form: LineFormat, chunks: Iterator[str]) -> TableReader:
    """A file with a row on each line. `chunks` are its text, which has been opened already."""

    def rows(file: TableFile) -> Rows:
        def skip(number: int, fault: str, line: str) -> None:
            file.warnings.add_text(Topic.SKIPPED, fault, number, line)

        texts = chunks if file is source else text.line_chunks(file)
        return keyed_rows(enumerate(chain.from_iterable(map(io.StringIO, texts)), 1), form, skip)

    return _open(source, rows, f"each row is a {form.name}")


def _open(source: TableFile, read: Callable[[TableFile], Rows], description: str) -> TableReader:
    """The columns are the keys of the first rows, and any later key that the reader names."""
    rows = read(source)
    head = list(islice(rows, SAMPLE_ROWS))
    keys = list(dict.fromkeys(key for _, row in head for key in row))
    if not keys:
        raise InputError("it is not JSON Lines or a JSON array, with one {...} object for each row")
    absent = [name for name in source.request.named if not is_known(name, keys)]
    if absent and len(head) == SAMPLE_ROWS and source.path != "-" and source.stream.seekable():
        with text.open_bytes(source.path) as stream:
            again = source._replace(stream=stream, warnings=WarningCounter())
            keys += _late_keys(read(again), absent)
    check_width(len(keys))
    return FrameReader(_frames(chain(head, rows), keys, source.warnings), description, "line")


def _late_keys(rows: Rows, names: list[str]) -> list[str]:
    """Read until each name is found."""
    keys: dict[str, None] = {}
    for _, row in rows:
        if not row.keys() <= keys.keys():
            keys |= dict.fromkeys(row)
            if all(is_known(name, keys) for name in names):
                break
    return [key for key in keys if any(is_known(name, [key]) for name in names)]


def _frames(rows: Rows, keys: list[str], warnings: WarningCounter) -> Iterator[pd.DataFrame]:
    known = set(keys)
    while chunk := list(islice(rows, chunk_rows(10 * len(keys)))):
        for line, row in chunk:
            if not row.keys() <= known:
                warnings.add_text(Topic.LATE_KEY, "a new key", line, min(row.keys() - known))
        cells = [[row.get(key) for key in keys] for _, row in chunk]
        yield pd.DataFrame(cells, [line for line, _ in chunk], keys, dtype=object)


def _json_rows(source: TableFile) -> Rows:
    """Each object with the line on which it starts. After a fault, go on at the next line."""
    pieces = text.pieces(source)
    held = ""
    position = 0
    line = 1
    while True:
        start = _BETWEEN_OBJECTS.match(held, position).end()  # type: ignore[union-attr]
        try:
            value, end = _decode_at(held, start)
            row = flattened(value) if isinstance(value, dict) else {}
        except (RecursionError, ValueError):
            row = {}
        if not row and len(held) - start < text.MAX_LINE_CHARACTERS and (piece := next(pieces, "")):
            held = held[position:] + piece  # The object may only be incomplete so far.
            position = 0
            continue
        if start == len(held):
            return
        line += held.count("\n", position, start)
        if row:
            yield line, row
        else:
            newline = held.find("\n", start)
            end = len(held) if newline < 0 else newline
            if end - start >= text.MAX_LINE_CHARACTERS:
                raise InputError(f"line {line} has an object that is damaged, or {text.TOO_LONG}")
            source.warnings.add_text(Topic.SKIPPED, "no JSON object", line, held[start:end])
        line += held.count("\n", start, end)
        position = end
