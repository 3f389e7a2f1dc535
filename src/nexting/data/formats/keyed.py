"""JSON with an object for each row: one on each line, or as the items of an array."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pandas as pd

from nexting.data.formats import text
from nexting.data.formats.table import FrameReader, TableFile, TableReader, check_width, chunk_rows
from nexting.data.log_warnings import Topic, WarningCounter
from nexting.data.names import is_known
from nexting.data.schema import SAMPLE_ROWS
from nexting.errors import InputError

Row = dict[str, Any]

_BETWEEN_OBJECTS = re.compile(r"[\s\[\],]*")
_decode_at = json.JSONDecoder().raw_decode


def open_json(source: TableFile) -> TableReader:
    """The columns are the keys of the first rows, and any later key that the reader names."""
    rows = _rows(source, source.warnings)
    head = list(islice(rows, SAMPLE_ROWS))
    keys = list(dict.fromkeys(key for _, row in head for key in row))
    if not keys:
        raise InputError("it is not JSON Lines or a JSON array, with one {...} object for each row")
    if len(head) == SAMPLE_ROWS and source.stream.seekable():
        keys += _late_keys(source, [n for n in source.request.named if not is_known(n, keys)])
    check_width(len(keys))
    return FrameReader(_frames(chain(head, rows), keys, source.warnings), "JSON", "line")


def parse_row(line: str) -> Row | None:
    """The object on one line, or None if there is none."""
    try:
        value = json.loads(line.strip().strip("[], "))
        return flattened(value) if isinstance(value, dict) else None
    except (RecursionError, ValueError):
        return None


def flattened(value: Any, prefix: str = "") -> Row:
    """Nested values under names such as `imu.accel.1`."""
    row: Row = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
        if isinstance(item, dict | list):
            row |= flattened(item, f"{prefix}{key}.")
        else:
            row[f"{prefix}{key}"] = item
    return row


def _late_keys(source: TableFile, names: list[str]) -> list[str]:
    """Read the file once more, until each name is found."""
    keys: dict[str, None] = {}
    if names:
        with text.open_bytes(source.path) as stream:
            for _, row in _rows(source._replace(stream=stream), WarningCounter()):
                if not row.keys() <= keys.keys():
                    keys |= dict.fromkeys(row)
                    if all(is_known(name, keys) for name in names):
                        break
    return [key for key in keys if any(is_known(name, [key]) for name in names)]


def _frames(
    rows: Iterator[tuple[int, Row]], keys: list[str], warnings: WarningCounter
) -> Iterator[pd.DataFrame]:
    known = set(keys)
    while chunk := list(islice(rows, chunk_rows(10 * len(keys)))):
        for line, row in chunk:
            if not row.keys() <= known:
                warnings.add_text(Topic.LATE_KEY, "a new key", line, min(row.keys() - known))
        cells = [[row.get(key) for key in keys] for _, row in chunk]
        yield pd.DataFrame(cells, [line for line, _ in chunk], keys, dtype=object)


def _rows(source: TableFile, warnings: WarningCounter) -> Iterator[tuple[int, Row]]:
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
            warnings.add_text(Topic.SKIPPED, "no JSON object", line, held[start:end])
        line += held.count("\n", start, end)
        position = end
