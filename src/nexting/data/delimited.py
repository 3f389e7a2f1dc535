"""Delimited text as a table: by pandas where a chunk is regular, and line by line where not."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, cast

import numpy as np
import pandas as pd

from nexting.arrays import Bools
from nexting.data.cells import MISSING_WORDS, to_number
from nexting.data.columns import Columns
from nexting.data.findings import Findings
from nexting.data.layout import Layout, decide_layout
from nexting.data.options import LogOptions
from nexting.data.records import COMMENT, QUOTED_LINES, Record, records, split
from nexting.data.roles import SAMPLE_ROWS

_HEAD_LINES = 4 * SAMPLE_ROWS  # Room for titles, and for a blank line after each line.
_HEAD_CHARACTERS = 16_000_000
# Before 3.1, pandas must be asked to round a number's text correctly, as `float` does.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT: dict[str, Any] = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}
_COMMENTED = re.compile("^" + COMMENT.pattern, re.MULTILINE)


class DelimitedTable:
    """Names, units and a sample of rows; then frames indexed by line, with columns by place."""

    place = "line"

    def __init__(self, chunks: Iterator[str], options: LogOptions, findings: Findings) -> None:
        text = ""
        for chunk in chunks:
            text += chunk
            if text.count("\n") >= _HEAD_LINES or len(text) > _HEAD_CHARACTERS:
                break
        lines = text[:_HEAD_CHARACTERS].split("\n", _HEAD_LINES)[:_HEAD_LINES]
        self._layout, self.sample = decide_layout(lines, options)
        self.names, self.units = self._layout.names, self._layout.units
        self.description, self._findings = str(self._layout), findings
        above = lines[: self._layout.start]
        self._titles = {line for line in above if line.strip() and not COMMENT.match(line)}
        self._chunks = chain([text[sum(len(line) + 1 for line in above) :]], chunks)
        self._line = self._layout.start + 1  # The first that has not been read.

    def frames(self, columns: Columns) -> Iterator[pd.DataFrame]:
        """The rows, a chunk at a time. Where the chunks are cut changes nothing."""
        held = ""
        for chunk in self._chunks:
            text, newline, unended = (held + chunk).rpartition("\n")
            held = ""
            if newline:
                frame = self._regular(text + newline, columns)
                if frame is None:
                    # A quote opened near the end of a chunk may be closed in the next.
                    frame, held = self._irregular(text, QUOTED_LINES if '"' in text else 0)
                yield frame
            held += unended
        yield self._irregular(held, 0, columns.filled)[0]

    def _regular(self, text: str, columns: Columns) -> pd.DataFrame | None:
        """The rows of a chunk that pandas splits just as `records` would, or else None."""
        if self._has_asides(text) or (columns.decimal == "," and _has_thousands(text)):
            return None
        layout = self._layout
        try:
            frame = _read_csv(text, layout, columns)
        except (ValueError, OverflowError):
            return None
        if frame.shape[1] < layout.least or ('"' in text and len(frame) != text.count("\n")):
            return None
        kept = ~self._doubtful(frame, text)
        if not kept.all():
            lines = text.split("\n")
            for at in np.flatnonzero(~kept).tolist():
                cells = split(lines[at], layout.delimiter)
                kept[at] = self._is_row(Record(at, at + 1, lines[at], cells))
        frame.index += self._line
        self._line += len(frame)
        return (frame if kept.all() else frame[kept]).reindex(columns=range(len(self.names)))

    def _has_asides(self, text: str) -> bool:
        """Whether comments, a serial monitor's arrows or titles may be among the rows."""
        signs = any(sign in text for sign in "#%`") or ("/" in text and "//" in text)
        if (signs and _COMMENTED.search(text)) or (">" in text and " -> " in text):
            return True
        return any(title[0] in text and title + "\n" in text for title in self._titles)

    def _doubtful(self, frame: pd.DataFrame, text: str) -> Bools:
        """Which lines may be blank, may have been padded by pandas, or run past the header."""
        layout = self._layout
        doubtful: Bools = frame[layout.least - 1].isna().to_numpy(copy=True)
        if doubtful.any() and layout.delimiter != " " and '"' not in text:
            padded = text.count(layout.delimiter) < len(frame) * (frame.shape[1] - 1)
            doubtful &= padded or frame.isna().all(axis=1).to_numpy()
        for place in frame.columns[len(layout.names) :]:
            doubtful |= frame[place].notna().to_numpy()
        return doubtful

    def _irregular(
        self, text: str, spared: int, filled: frozenset[int] = frozenset()
    ) -> tuple[pd.DataFrame, str]:
        """The rows that start before the last `spared` lines, and the text that is left.

        The last line was cut short if it ends, with no number, in one of the `filled` columns.
        """
        lines, width = text.split("\n"), len(self.names)
        rows, used = {}, 0
        for record in records(lines, self._layout.delimiter):
            if record.start >= len(lines) - spared:
                break
            used, cells = record.stop, record.cells
            cut = used == len(lines) and len(cells) - 1 in filled and _is_unfinished(cells[-1])
            if self._is_row(record, cut):
                rows[self._line + record.start] = (cells + [""] * (width - len(cells)))[:width]
        self._line += used
        table = np.array(list(rows.values()), object).reshape(len(rows), width)
        frame = pd.DataFrame(table, np.array(list(rows), int), dtype=object)
        return frame, "".join(line + "\n" for line in lines[used:])

    def _is_row(self, record: Record, cut: bool = False) -> bool:
        """Whether a record is a row. One that is faulty, and not just an aside, is counted."""
        lone_blank = len(self.names) == 1 and record.text == '""'
        if (
            not (any(record.cells) or lone_blank)
            or record.is_comment
            or record.text in self._titles
        ):
            return False
        if self._layout.fits(record.cells) and not cut:
            return True
        what = "too many cells" if len(record.cells) > len(self.names) else "a row cut short"
        self._findings.add("skipped", what, self._line + record.start, example=record.text)
        return False


def _read_csv(text: str, layout: Layout, columns: Columns) -> pd.DataFrame:
    """One row for each line, with numbers where a column has only those, and otherwise text."""
    numbers, places = set(columns.numbers.values()), range(len(layout.names) + 1)
    missing: Any = {place: MISSING_WORDS if place in numbers else [""] for place in places}
    frame: Any = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
        header=None,
        dtype={place: object for place in places if place not in numbers},
        decimal=columns.decimal or ".",
        na_values=missing,
        keep_default_na=False,
        skipinitialspace=" " in text,
        skip_blank_lines=False,
        low_memory=False,
        **_EXACT,
    )
    return cast(pd.DataFrame, frame)


def _has_thousands(text: str) -> bool:
    """Whether, among decimal commas, there is a point that old pandas would take for one too."""
    return bool(_EXACT and re.search(r"\.\d{3}(?![\d.])", text))


def _is_unfinished(cell: str) -> bool:
    return not cell.strip("+-") or to_number(cell, ".") is None
