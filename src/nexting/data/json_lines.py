"""JSON Lines as frames of text, with a column for each key of the first rows."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pandas as pd

from nexting.data.findings import Findings
from nexting.data.records import MAX_COLUMNS, check_width
from nexting.data.roles import SAMPLE_ROWS
from nexting.errors import InputError

_CHUNK_CELLS = 10 * MAX_COLUMNS
# Numbers stay text, so that they are read by the same rule as those of any other log.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode


def json_frames(chunks: Iterator[str], findings: Findings) -> Iterator[pd.DataFrame]:
    """The rows, a chunk at a time, indexed by line."""
    rows = _rows(chunks, findings)
    head = list(islice(rows, SAMPLE_ROWS))
    keys = dict.fromkeys(key for _, row in head for key in row)
    if not keys:
        raise InputError("it is not JSON Lines, which has one {...} object on each line")
    check_width(len(keys))
    rows = chain(head, rows)
    while chunk := dict(islice(rows, _CHUNK_CELLS // len(keys))):
        for line, row in chunk.items():
            if not row.keys() <= keys.keys():
                findings.add("late", "a new key", line, example=min(row.keys() - keys))
        cells = [[row.get(key, "") for key in keys] for row in chunk.values()]
        yield pd.DataFrame(cells, list(chunk), list(keys), dtype=object)


def _rows(chunks: Iterator[str], findings: Findings) -> Iterator[tuple[int, dict[str, str]]]:
    lines = (line for chunk in chunks for line in chunk.removesuffix("\n").split("\n"))
    for number, line in enumerate(lines, 1):
        text = line.strip().strip("[], ")  # The objects may be the items of an array.
        if row := _row(text):
            yield number, row
        elif text:
            findings.add("skipped", "no JSON object", number, example=line)


def _row(line: str) -> dict[str, str]:
    try:
        value = _decode(line)
        return dict(_flat(value, "")) if isinstance(value, dict) else {}
    except (ValueError, RecursionError):
        return {}


def _flat(value: dict[str, Any] | list[Any], prefix: str) -> Iterator[tuple[str, str]]:
    """Nested values under names such as `imu.accel.1`."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
        if isinstance(item, dict | list):
            yield from _flat(item, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", "" if item is None else str(item)
