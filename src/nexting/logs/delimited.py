"""Delimited text as a table: by pandas where a chunk is regular, and line by line where not."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from nexting.logs.cells import MISSING_WORDS, to_number
from nexting.logs.columns import Columns
from nexting.logs.findings import Findings
from nexting.logs.layout import Layout, decide_layout
from nexting.logs.options import LogOptions
from nexting.logs.records import COMMENT, QUOTED_LINES, records
from nexting.logs.roles import SAMPLE_ROWS

_HEAD_CHARACTERS = 16_000_000
# Before 3.1, pandas must be asked to round a number's text correctly, as `float` does.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT: dict[str, Any] = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}
_THOUSANDS_POINT = re.compile(r"\.\d{3}(?![\d.])")


class DelimitedTable:
    """Names, units and a sample of rows; then frames indexed by line, with columns by place."""

    place = "line"

    def __init__(self, chunks: Iterator[str], options: LogOptions) -> None:
        text = ""
        for chunk in chunks:
            text += chunk
            if text.count("\n") >= 2 * SAMPLE_ROWS or len(text) > _HEAD_CHARACTERS:
                break
        lines = text[:_HEAD_CHARACTERS].split("\n", 2 * SAMPLE_ROWS)[: 2 * SAMPLE_ROWS]
        self._layout, self.sample = decide_layout(lines, options)
        self.names, self.units = self._layout.names, self._layout.units
        self.description = str(self._layout)
        above = lines[: self._layout.start]
        self._titles = {line for line in above if line.strip() and not COMMENT.match(line)}
        self._chunks = chain([text[sum(len(line) + 1 for line in above) :]], chunks)

    def frames(self, columns: Columns, findings: Findings) -> Iterator[pd.DataFrame]:
        """The rows, a chunk at a time. Where the chunks are cut changes nothing."""
        line, held = self._layout.start + 1, ""
        for chunk in chain(self._chunks, [None]):
            text, held = held + (chunk or ""), ""
            if chunk is not None and not text.endswith("\n"):  # The last line may be cut short.
                whole, newline, held = text.rpartition("\n")
                text = whole + newline
            frame = self._regular(text, columns) if text.endswith("\n") else None
            used = len(frame) if frame is not None else 0
            if frame is None:
                lines = text.removesuffix("\n").split("\n")
                # A quote opened near the end of a chunk may be closed in the next.
                stop = len(lines) - (QUOTED_LINES if chunk is not None and '"' in text else 0)
                unended = not text.endswith("\n")
                frame, used = self._irregular(lines, stop, unended, line, columns, findings)
                held = "".join(rest + "\n" for rest in lines[used:]) + held
            frame.index += line
            line += used if text else 0
            yield frame

    def _regular(self, text: str, columns: Columns) -> pd.DataFrame | None:
        """A chunk in which every line is one whole row, or else None."""
        layout = self._layout
        if _has_asides(text, self._titles):
            return None
        if columns.decimal == "," and _EXACT and _THOUSANDS_POINT.search(text):
            return None  # Before 3.1, pandas would take that point for a decimal one.
        words = set(range(len(layout.names))) - set(columns.numbers.values())
        try:
            frame: pd.DataFrame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
                header=None,
                dtype=dict.fromkeys(words, object),
                decimal="," if columns.decimal == "," else ".",
                na_values=list(MISSING_WORDS) if not columns.labels else [""],
                keep_default_na=False,
                skipinitialspace=True,
                low_memory=False,
                **_EXACT,
            )
        except (ValueError, OverflowError):
            return None
        if len(frame) != text.count("\n") or not _all_whole(frame, text, layout):
            return None
        return frame.reindex(columns=range(len(layout.names)))

    def _irregular(
        self,
        lines: list[str],
        stop: int,
        unended: bool,
        first: int,
        columns: Columns,
        findings: Findings,
    ) -> tuple[pd.DataFrame, int]:
        """The rows that start before `stop`, and how many lines they and the rest took."""
        width = len(self._layout.names)
        rows, used = {}, 0
        for start, end, cells in records(lines, self._layout.delimiter):
            if start >= stop:
                break
            used, line = end, lines[start]
            blank = not any(cells) and (width > 1 or line != '""')
            if blank or line in self._titles or COMMENT.match(line):
                continue
            if unended and end == len(lines) and _is_cut(cells, columns):
                findings.add("skipped", "a row cut short", first + start, example=line)
            elif self._layout.fits(cells):
                rows[start] = (cells + [""] * (width - len(cells)))[:width]
            else:
                what = "too many cells" if len(cells) > width else "a row cut short"
                findings.add("skipped", what, first + start, example=line)
        table = np.array(list(rows.values()), object).reshape(len(rows), width)
        return pd.DataFrame(table, np.array(list(rows), int), dtype=object), used


def _has_asides(text: str, titles: Iterable[str]) -> bool:
    """Whether a comment, or a line from above the first row, may be among the rows."""
    if any(sign in text for sign in "#%`") or ("/" in text and "//" in text):
        signs = re.finditer("^" + COMMENT.pattern, text, re.MULTILINE)
        if next(signs, None):
            return True
    return any(title + "\n" in text for title in titles)


def _all_whole(frame: pd.DataFrame, text: str, layout: Layout) -> bool:
    """Whether pandas padded no line, and no line is blank or has cells beyond the header."""
    width = frame.shape[1]
    if width < layout.least or frame.iloc[:, len(layout.names) :].notna().any(axis=None):
        return False
    unopened = frame[0].isna().to_numpy()
    if unopened.any() and frame[unopened].isna().all(axis=1).any():
        return False
    countable = layout.delimiter != " " and '"' not in text
    if countable and text.count(layout.delimiter) == len(frame) * (width - 1):
        return True
    return bool(frame[layout.least - 1].notna().all())


def _is_cut(cells: Sequence[str], columns: Columns) -> bool:
    """Whether a last line with no line end stops before the digits of a signal's value."""
    unfinished = not cells[-1].strip("+-") or to_number(cells[-1], ".") is None
    return unfinished and len(cells) - 1 in columns.filled
