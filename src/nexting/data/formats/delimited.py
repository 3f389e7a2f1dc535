"""Delimited text. pandas splits the chunks that are regular, and the others go line by line."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Bools
from nexting.data.cells import (
    CELLS_THAT_SHOW_A_FORM,
    MISSING_WORDS,
    DecimalMark,
    cells_of,
    lost_its_end,
    lost_its_start,
    to_number,
)
from nexting.data.detection import name_evidence
from nexting.data.formats import keyed
from nexting.data.formats import text as text_files
from nexting.data.formats.layout import (
    COMMENT,
    HEAD_LINES,
    QUOTED_LINES,
    Record,
    TextLayout,
    decide_layout,
    records,
    split_line,
    typical_lines,
)
from nexting.data.formats.table import TableFile, TableReader
from nexting.data.log_warnings import Topic
from nexting.data.schema import Chunk, Sample, Schema
from nexting.errors import InputError

_HEAD_CHARACTERS = 16_000_000
_ENDING_CHARACTERS = 100_000  # These are kept, to compare the last line with.
# Before 3.1, pandas may miss the float nearest to a number's text. It then only splits the lines.
_PANDAS_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_COMMENT_LINE = re.compile("^" + COMMENT.pattern, re.MULTILINE)
_POINT_IN_NUMBER = re.compile(r"\.(?<![:.]\d\d\.)\d+(?![\d.])")  # Not in a date or a time.


def open_text(source: TableFile) -> TableReader:
    """A file of text, compressed or not. It is delimited, unless its lines name their values."""
    chunks = text_files.line_chunks(source)
    text = ""
    for chunk in chunks:
        text += chunk
        if text.count("\n") >= HEAD_LINES or len(text) > _HEAD_CHARACTERS:
            break
    lines = text[:_HEAD_CHARACTERS].split("\n", HEAD_LINES)[:HEAD_LINES]
    trial = typical_lines([line for line in lines if line.strip() and not COMMENT.match(line)])
    forms = [keyed.line_format(line) for line in trial]
    form = mode(forms) if forms and not source.options.delimiter else None
    if form and form is not keyed.JSON:
        return keyed.open_keyed_lines(source, form, chain([text], chunks))
    return DelimitedReader(source, lines, text, chunks)


class DelimitedReader(TableReader):
    """Delimited text.

    Args:
        lines: The first lines, which decide the layout.
        text: All that has been read so far. `chunks` are the rest.
    """

    def __init__(
        self, source: TableFile, lines: list[str], text: str, chunks: Iterator[str]
    ) -> None:
        layout, rows = decide_layout(lines, source.options)
        n_cut = int(_starts_mid_line(rows, layout))
        if n_cut:
            what = "a row that lacks its start"
            source.warnings.add_text(Topic.SKIPPED, what, layout.start + 1, lines[layout.start])
            layout = replace(layout, start=layout.start + 1)
        self.description = str(layout)
        columns = list(_as_table(rows[n_cut:], layout).T)
        self.sample = Sample(layout.names, columns, tuple(layout.units), layout.rate)
        if text_files.without_archive_suffix(source.path) == source.path != "-":
            # A row takes at least one byte for each column.
            self.most_rows = text_files.file_size(source.stream) // len(layout.names) or None
        above = lines[: layout.start]
        self._layout = layout
        self._worded: set[int] = set()
        self._source = source
        self._titles = {
            line for line in above[: len(above) - n_cut] if line.strip() and not COMMENT.match(line)
        }
        self._texts = chain([text[sum(len(line) + 1 for line in above) :]], chunks)
        self._line = layout.start + 1  # The first that has not been read.

    def chunks(self, schema: Schema) -> Iterator[Chunk]:
        """All the rows. Where the text is cut into chunks changes nothing."""
        for frame in filter(len, self._frames(schema)):
            columns = [_cells(column) for _, column in frame.items()]
            progress = text_files.fraction_read(self._source.stream)
            yield Chunk(columns, np.array(frame.index), progress)

    def _frames(self, schema: Schema) -> Iterator[pd.DataFrame]:
        """Frames that are indexed by line, and have a column for each position."""
        places = schema.places()
        worded = {*schema.labelled, *(() if self._source.options.series else schema.switches)}
        numeric = {places[name] for name in schema.numbers if name not in worded}
        self._worded = {places[name] for name in worded}
        as_text = {places[name] for name in schema.time.parts} if schema.time else set()
        decimal = DecimalMark(schema.decimal, schema.with_hundreds)
        held = ""
        ending = ""
        for chunk in self._texts:
            text, newline, unended = (held + chunk).rpartition("\n")
            held = ""
            if newline:
                ending = (ending + text[-_ENDING_CHARACTERS:] + newline)[-_ENDING_CHARACTERS:]
                self._check_points(text, schema, decimal)
                frame = self._split_by_pandas(text + newline, numeric - as_text, schema.decimal)
                if frame is None:
                    # A quote that opens near the end of a chunk may be closed in the next.
                    frame, held = self._split_by_line(text, QUOTED_LINES if '"' in text else 0)
                yield frame
            held += unended
        self._check_points(held, schema, decimal)
        never_blank = {place for place in numeric if all(self.sample.columns[place][:-1])}
        unended = held.rpartition("\n")[2]
        is_cut = self._is_cut(unended, ending.split("\n")[1:-1], never_blank)
        yield self._split_by_line(held, 0, is_cut)[0]

    def _is_cut(self, line: str, earlier: list[str], never_blank: set[int]) -> bool:
        """Whether a last line that has no newline ends with a part of a number, or with none."""
        delimiter = self._layout.delimiter
        *others, cell = split_line(line, delimiter) or [""]
        place = len(others)
        if place not in never_blank:
            return False
        if not cell.strip("+-") or to_number(cell, ".") is None:
            return True
        rows = [split_line(text, delimiter) for text in earlier[-CELLS_THAT_SHOW_A_FORM:]]
        return lost_its_end(cell, [row[place] for row in rows if len(row) > place])

    def _check_points(self, text: str, schema: Schema, decimal: DecimalMark) -> None:
        """Until a cell shows the decimal mark, a late `1.005` is as ambiguous as an early one."""
        if decimal.mark or not decimal.with_hundreds or not _POINT_IN_NUMBER.search(text):
            return
        places = schema.places()
        for offset, line in enumerate(text.split("\n")):
            cells = split_line(line, self._layout.delimiter) if "." in line else []
            row = {name: cells[places[name] : places[name] + 1] for name in schema.numbers}
            try:
                decimal.observe(row)
            except InputError as error:
                raise InputError(f"line {self._line + offset}: {error}") from error
            if decimal.mark:
                return

    def _split_by_pandas(
        self, text: str, numeric: set[int], decimal: str | None
    ) -> pd.DataFrame | None:
        """The rows of a chunk that pandas splits just as `records` would, or else None."""
        if self._has_other_lines(text):
            return None
        layout = self._layout
        numeric = numeric if _PANDAS_IS_EXACT else set()
        try:
            frame: pd.DataFrame = _read_csv(text, layout, numeric, self._worded, decimal)
        except (ValueError, OverflowError):
            return None
        if frame.shape[1] < layout.least or ('"' in text and len(frame) != text.count("\n")):
            return None
        kept = ~self._doubtful(frame, text)
        if not kept.all():
            lines = text.split("\n")
            for row in np.flatnonzero(~kept).tolist():
                cells = split_line(lines[row], layout.delimiter)
                kept[row] = self._is_row(Record(row, row + 1, lines[row], cells))
        frame.index += self._line
        self._line += len(frame)
        frame = frame if kept.all() else frame[kept]
        width = len(layout.names)
        return frame if frame.shape[1] == width else frame.reindex(columns=range(width))

    def _has_other_lines(self, text: str) -> bool:
        """Whether comments, a serial monitor's arrows or titles may be among the rows."""
        has_sign = any(sign in text for sign in "#%`") or ("/" in text and "//" in text)
        if (has_sign and _COMMENT_LINE.search(text)) or (">" in text and " -> " in text):
            return True
        return any(title[0] in text and title + "\n" in text for title in self._titles)

    def _doubtful(self, frame: pd.DataFrame, text: str) -> Bools:
        """Which lines may be blank, may have been padded by pandas, or run past the header."""
        layout = self._layout
        doubtful: Bools = np.array(pd.isna(frame[layout.least - 1].array))
        if doubtful.any() and layout.delimiter != " " and '"' not in text:
            padded = text.count(layout.delimiter) < len(frame) * (frame.shape[1] - 1)
            doubtful &= padded or frame.isna().all(axis=1).to_numpy()
        for place in frame.columns[len(layout.names) :]:
            doubtful |= frame[place].notna().to_numpy()
        return doubtful

    def _split_by_line(
        self, text: str, n_held: int, ends_cut: bool = False
    ) -> tuple[pd.DataFrame, str]:
        """The rows that start before the last `n_held` lines, and the text that is left."""
        lines = text.split("\n")
        rows = {}
        n_used = 0
        for record in records(lines, self._layout.delimiter):
            if record.start >= len(lines) - n_held:
                break
            n_used = record.stop
            if self._is_row(record, is_cut=ends_cut and record.start == len(lines) - 1):
                rows[self._line + record.start] = record.cells
        self._line += n_used
        table = _as_table(list(rows.values()), self._layout)
        frame = pd.DataFrame(table, np.array(list(rows), int), dtype=object)
        return frame, "".join(line + "\n" for line in lines[n_used:])

    def _is_row(self, record: Record, is_cut: bool = False) -> bool:
        """Whether a record is a row. One that was meant as a row, and is faulty, is counted."""
        is_blank_cell = len(self._layout.names) == 1 and record.text == '""'
        if not (any(record.cells) or is_blank_cell) or record.text in self._titles:
            return False
        fits = self._layout.fits(record.cells)
        if record.is_comment:
            has_number = any(cell and to_number(cell, ".") is not None for cell in record.cells)
            if not (fits and has_number):
                return False
            what = "a row that starts as a comment does"
        elif fits and not is_cut:
            return True
        else:
            is_long = len(record.cells) > len(self._layout.names)
            what = "too many cells" if is_long else "a row cut short"
        self._source.warnings.add_text(Topic.SKIPPED, what, self._line + record.start, record.text)
        return False


def _cells(column: "pd.Series[Any]") -> Any:
    """A column of a few words stays categorical, which saves making a text for each cell."""
    return column.array if isinstance(column.dtype, pd.CategoricalDtype) else cells_of(column)


def _as_table(rows: list[list[str]], layout: TextLayout) -> Any:
    """Rows of cells as an array of text, each padded or cut to the header's width."""
    width = len(layout.names)
    padded = [(cells + [""] * (width - len(cells)))[:width] for cells in rows]
    return np.array(padded, object).reshape(len(rows), width)


def _read_csv(
    text: str, layout: TextLayout, numeric: set[int], worded: set[int], decimal: str | None
) -> Any:
    """One row for each line, with numbers where a column has only those, and otherwise text."""
    places = range(len(layout.names) + 1)
    missing: Any = {place: MISSING_WORDS if place in numeric else [""] for place in places}
    return pd.read_csv(
        io.BytesIO(text.encode()),
        sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
        header=None,
        dtype={at: "category" if at in worded else object for at in places if at not in numeric},
        decimal=decimal or ".",
        na_values=missing,
        keep_default_na=False,
        skipinitialspace=" " in text,
        skip_blank_lines=False,
        low_memory=False,
    )


def _starts_mid_line(rows: list[list[str]], layout: TextLayout) -> bool:
    """Whether the first row lost the start of its first number. No later one is as short."""
    if len(rows) <= CELLS_THAT_SHOW_A_FORM or name_evidence(layout.names[0]):
        return False
    first, *later = (row[0] for row in rows)
    return lost_its_start(first, later[0]) and len(first) < min(map(len, later[:-1]))
