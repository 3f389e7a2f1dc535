"""Excel and OpenDocument workbooks."""

import datetime as dt
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nexting.data.cells import to_number
from nexting.data.decoding import Chunk
from nexting.data.formats import text
from nexting.data.formats.layout import HEAD_LINES, decide_layout
from nexting.data.formats.table import Source, chunk_rows, reading_as
from nexting.data.names import matches
from nexting.data.schema import SAMPLE_ROWS, Sample, Schema
from nexting.errors import InputError, unknown
from nexting.extras import require

_EXCEL_DAY_ZERO = dt.datetime(1899, 12, 31)


class WorkbookTable:
    """One sheet, loaded whole. Its titles, header and units are found as they are in text."""

    place = "row"

    def __init__(self, source: Source) -> None:
        calamine = require("python_calamine", "excel", "reading a workbook")
        with reading_as("a workbook"):
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.stream.read()))
            name = _sheet_name(book, source.options.sheet, calamine.SheetVisibleEnum.Visible)
            sheet = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        rows = [list(map(_typed, row)) for row in sheet]
        head = ["\t".join(map(_as_text, row)) for row in rows[:HEAD_LINES]]
        layout = decide_layout(head, replace(source.options, delimiter="\t"))[0]
        titles = rows[: layout.start]
        width = len(layout.names)
        body = enumerate(rows[layout.start :], layout.start + 1)
        kept = {n: row[:width] for n, row in body if any(map(_as_text, row)) and row not in titles}
        self._lines = np.array(list(kept))
        self._columns = [np.fromiter(cells, object) for cells in zip(*kept.values(), strict=True)]
        first_rows = [cells[:SAMPLE_ROWS] for cells in self._columns]
        self.sample = Sample(layout.names, first_rows, tuple(layout.units))
        n_sheets = len(book.sheet_names)
        others = f" of {n_sheets} (--sheet names another)" if n_sheets > 1 else ""
        self.description = f"sheet {name!r}{others}, {layout.rows_in_words('row')}"

    def chunks(self, schema: Schema) -> Iterator[Chunk]:
        """All the rows."""
        size = chunk_rows(len(self._columns))
        for first in range(0, len(self._lines), size):
            rows = slice(first, first + size)
            progress = min((first + size) / len(self._lines), 1.0)
            yield Chunk([cells[rows] for cells in self._columns], self._lines[rows], progress)


def _sheet_name(book: Any, given: str | int | None, visible: object) -> str:
    """The sheet that was given, by name or number; or else the first visible sheet of numbers."""
    names: list[str] = book.sheet_names
    if not names:
        raise InputError("it has no sheets")
    if given is None:
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible] or names
        return next((n for n in shown if _holds_numbers(book.get_sheet_by_name(n))), shown[0])
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    if found := matches(given, names):
        return found[0]
    if str(given) not in by_number:
        raise unknown("sheet", str(given), names)
    return by_number[str(given)]


def _holds_numbers(sheet: Any) -> bool:
    """Whether most of a sheet's first rows hold a number, as those of notes do not."""
    rows = [[cell for cell in row if cell != ""] for row in sheet.to_python(nrows=SAMPLE_ROWS)]
    with_number = sum(any(to_number(cell, ".") is not None for cell in row) for row in rows)
    return 2 * with_number > sum(map(bool, rows))


def _typed(cell: Any) -> Any:
    if isinstance(cell, str):
        return " ".join(text.cleaned(cell).split())
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    # A time of 24:00:00 or more, in a format for times of day, arrives as a date in 1900.
    if isinstance(cell, dt.date) and cell.year == 1900:
        time = cell.time() if isinstance(cell, dt.datetime) else dt.time()
        return dt.datetime.combine(cell, time) - _EXCEL_DAY_ZERO
    return cell


def _as_text(cell: Any) -> str:
    """For finding the layout only."""
    shown = str(cell)
    return '"' + shown.replace('"', '""') + '"' if '"' in shown else shown
