"""Whether a log's text uses decimal points or decimal commas."""

import re
from collections.abc import Iterable, Mapping, Sequence

from nexting.data.cells import ambiguous_number, read_with_mark

_THOUSANDS_BY_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_THOUSANDS_BY_POINT = re.compile(r"[1-9]\.\d{3}")
_HUNDREDS = re.compile(r"[1-9]\d\d")


class DecimalMark:
    """The decimal mark, as far as the cells so far show it.

    A cell such as `0,5` shows the mark. Until one does, `1,234` is ambiguous. So is `1.234`, in a
    column that also holds whole hundreds such as `998`.

    Attributes:
        mark: `"."`, `","`, or None while it is not known.
    """

    def __init__(self, mark: str | None = None, with_hundreds: Iterable[str] = ()) -> None:
        self.mark = mark
        self.with_hundreds = set(with_hundreds)

    def observe(self, columns: Mapping[str, Sequence[object]]) -> None:
        """Look at further cells of numeric columns, by name. Refuse one that stays ambiguous."""
        if self.mark:
            return
        texts = {
            name: [cell.strip() for cell in cells if isinstance(cell, str)]
            for name, cells in columns.items()
        }
        marks = _marks_shown(texts.values())
        if len(marks) == 1:
            self.mark = marks.pop()
            return
        for name, cells in texts.items():
            if not marks and any(map(_HUNDREDS.fullmatch, cells)):
                self.with_hundreds.add(name)
            for cell in cells:
                if _THOUSANDS_BY_COMMA.fullmatch(cell):
                    raise ambiguous_number(cell)
                if name in self.with_hundreds and _THOUSANDS_BY_POINT.fullmatch(cell):
                    raise ambiguous_number(cell)


def _marks_shown(columns: Iterable[list[str]]) -> set[str]:
    """The marks that some cell needs as its decimal mark to be a number at all."""
    marks: set[str] = set()
    for cells in columns:
        joined = "".join(cells)
        if "," not in joined and ("." in marks or "." not in joined):
            continue
        for cell in cells:
            fitting = [mark for mark in ".," if read_with_mark(cell, mark) is not None]
            if len(fitting) == 1:
                marks.add(fitting[0])
    return marks
