"""Rows that arrive one at a time: lines of text, or Python objects."""

import difflib
import re
import reprlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

from nexting.data.cells import CELLS_THAT_SHOW_A_FORM, lost_its_end
from nexting.data.decoding import reordered_header
from nexting.data.formats import keyed, layout, text
from nexting.data.formats.table import check_width
from nexting.data.frames import as_row
from nexting.data.log_warnings import warn
from nexting.data.names import flattened, is_known, is_pattern
from nexting.data.options import DELIMITERS, ReadOptions, Request
from nexting.data.stamps import is_value
from nexting.errors import InputError

Rows = Iterator[tuple[int, Sequence[Any]]]

_MOST_ROWS_WITHOUT_HEADER = 20  # A board that restarts may first send a few rows of its last run.
_NOISE_FIRST = re.compile("^.*[\ufffd\x00-\x08\x0e-\x1f\x7f]")


class RowStream:
    """A header, which has arrived, and the rows that are still to come.

    Attributes:
        rows: Each row's position, and a cell for each column of the header.
        header: It may still change until the first row has come, and so may `units`.
        units: The row under the header, if any.
        rate: The rows a second that a line above the header states, if one does.
        place: The word for a row's position.
    """

    rows: Rows
    header: list[str]
    units: tuple[str, ...] = ()
    rate: float | None = None
    place = "line"

    def _take_keys(self, rows: keyed.Rows, request: Request) -> Rows:
        """Wait for the first row. The columns are its keys, and others that the reader names."""
        first = next(rows, None)
        if first is None:
            raise InputError("it ended before a row came")
        keys = list(first[1])
        absent = [name for name in request.named if not is_known(name, keys)]
        keys += [name for name in absent if not is_pattern(name) and not _is_misspelled(name, keys)]
        check_width(len(keys))
        self.header = list(dict.fromkeys(keys))
        return self._by_key(chain([first], rows))

    def _by_key(self, rows: keyed.Rows) -> Rows:
        known = set(self.header)
        has_warned = False
        for number, row in rows:
            if not has_warned and not row.keys() <= known:
                has_warned = True
                warn(
                    f"keys that the first row lacks are left out, unless --input names them: "
                    f"{min(row.keys() - known)!r} on {self.place} {number}"
                )
            yield number, list(map(row.get, self.header))


class ObjectStream(RowStream):
    """Rows from Python. Each is anything that `Predictor.step` takes."""

    place = "row"

    def __init__(self, rows: Iterable[Any], request: Request) -> None:
        mappings = (flattened(dict(as_row(row, request.array_order))) for row in rows)
        self.rows = self._take_keys(enumerate(mappings), request)


class TextStream(RowStream):
    """Lines of text. They begin at a header that names a target, or at a row that names its values.

    What a device prints before that is skipped. It is refused only when it is plain that no header
    will come: rows of numbers keep coming, or the stream ends.
    """

    def __init__(self, stream: IO[str], options: ReadOptions, request: Request) -> None:
        self.header = []
        self._lines = _numbered_lines(stream)
        self._options = options
        self._request = request
        self._delimiter = ""
        self._given_delimiter = options.delimiter
        self._keyed_rows: Rows | None = None
        self._wait_for_header()
        self.rows = self._keyed_rows or self._delimited_rows()

    def _wait_for_header(self) -> None:
        comment = ""
        fault = None
        n_rows = 0
        for number, ended in self._lines:
            line = ended.rstrip("\n")
            self.rate = self.rate or layout.stated_rate(line)
            if declared := layout.declared_delimiter(line):
                self._given_delimiter = self._given_delimiter or declared
            elif self._options.header:
                if number == self._options.header:
                    self.header, self._delimiter = self._names(line)
                    return
            elif layout.COMMENT.match(line):
                comment = comment if layout.SETTING.search(line) else line
            elif line.strip(" \t,;["):
                if self._begins(number, ended, comment):
                    return
                is_row = self._is_row(line) or keyed.line_format(line) is not None
                if not (is_row and fault):  # The line just above the rows explains them best.
                    fault = self._no_header(number, line)
                n_rows = n_rows + 1 if is_row else 0
                if n_rows > _MOST_ROWS_WITHOUT_HEADER:
                    break
                if n_rows <= 1:
                    _skip(number, "no header", line)
        raise fault or InputError("it ended before a header came")

    def _begins(self, number: int, line: str, comment: str = "") -> bool:
        """Take a line as the header or as the first row, if it can be one."""
        from_here = chain([(number, line)], self._lines)
        if not self._given_delimiter and (form := keyed.line_format(line)):
            keys = list(form.parse(line) or ())
            if not keys or not (form is keyed.JSON or self._names_a_target(keys)):
                return False
            rows = keyed.keyed_rows(from_here, form, _skip)
            self._keyed_rows = self._take_keys(rows, self._request)
            return True
        names, delimiter = self._names(line.rstrip("\n"))
        if names and _is_value(names[0]):
            above = self._names(comment, delimiter)[0]
            if len(above) == len(names):  # The comment above a row may be its header.
                self.header, self._delimiter, self._lines = above, delimiter, from_here
                return True
        if self._is_row(line) or _NOISE_FIRST.match("".join(names)) or line.rstrip().endswith("}"):
            return False
        if not self._names_a_target(names):
            return False
        self.header, self._delimiter, self.units = names, delimiter, ()
        return True

    def _names(self, line: str, delimiter: str | None = None) -> tuple[list[str], str]:
        """A line as a header, without any noise before it; and its delimiter."""
        unquoted = re.sub('"[^"]*"', "", line).strip()
        found = next((mark for mark in DELIMITERS.values() if mark in unquoted), ";")
        delimiter = delimiter or self._given_delimiter or found
        names = layout.split_line(
            line.lstrip("#%/ ") if layout.COMMENT.match(line) else line, delimiter
        )
        check_width(layout.filled_width(names))
        if layout.ARROW.match(line):
            names[0] = "time"
        if names:
            names[0] = _NOISE_FIRST.sub("", names[0]) or names[0]
        return names[: layout.filled_width(names)], delimiter

    def _is_row(self, line: str) -> bool:
        """Whether a line holds values, and no word that is a name beyond doubt."""
        cells = list(filter(None, self._names(line.rstrip("\n"))[0]))
        values = list(filter(_is_value, cells))
        may_be_names = not self._request.targets or self._names_a_target(cells)
        return len(values) == len(cells) or (2 * len(values) >= len(cells) > 1 and not may_be_names)

    def _names_a_target(self, names: list[str]) -> bool:
        """With `--series`, or for a reader that has no targets, any names will do.

        Where a target may be absent, an input's name will do.
        """
        wanted = self._request.named if self._request.optional else self._request.targets
        if any(map(is_pattern, wanted)) and any(map(_is_value, names)):
            return False  # A pattern would fit the cells of any row.
        return not wanted or any(is_known(n, names) or _is_misspelled(n, names) for n in wanted)

    def _no_header(self, number: int, line: str) -> InputError:
        if "\ufffd" in line:  # The decoder puts this for bytes that it cannot read.
            return text.wrong_encoding(None)
        if self._is_row(line):
            return InputError(f"line {number} holds numbers; send a header of names first")
        if not self._request.targets:
            return InputError(f"it ended before a header came; line {number} is none")
        form = keyed.line_format(line)
        names = list(form.parse(line) or ()) if form else self._names(line)[0]
        return InputError(
            f"unknown column {self._request.targets[0]!r}: line {number} names "
            f"{reprlib.repr(names)}; if the header is on another line, give that with --header"
        )

    def _delimited_rows(self) -> Rows:
        endings: deque[str] = deque(maxlen=CELLS_THAT_SHOW_A_FORM)
        for number, ended in self._lines:
            line = ended.rstrip("\n")
            cells = layout.split_line(line, self._delimiter)
            width = len(self.header)
            row = cells[:width]
            if not any(cells) or row == self.header or tuple(row) == self.units:
                continue
            if endings and cells[0] in self.header and set(row) == set(self.header):
                raise reordered_header(number)
            fits = width <= len(cells) and layout.filled_width(cells) <= width
            if layout.COMMENT.match(line):
                if fits and any(map(_is_value, cells[1:])):
                    warn(f"line {number} was skipped: it is a row that starts as a comment does")
            elif not endings and self._is_better_header(number, ended, cells, fits):
                if self._keyed_rows:
                    yield from self._keyed_rows
                    return
            elif not fits:
                shown = reprlib.repr(line)
                warn(f"line {number} was skipped: {shown} does not have the header's {width} cells")
            elif not endings and not self.units and _is_units(row):
                self.units = tuple(row)
            elif line == ended and lost_its_end(row[-1], endings):
                _skip(number, "a row cut short", line)
            else:
                endings.append(row[-1])
                yield number, row

    def _is_better_header(self, number: int, line: str, cells: list[str], fits: bool) -> bool:
        """Until a row has come, the header so far may be only a sentence that names a target."""
        may_be_units = fits and not (self._request.targets and self._names_a_target(cells))
        if self._options.header or (may_be_units and not keyed.line_format(line)):
            return False
        earlier = self._delimiter.join(self.header)
        if not self._begins(number, line):
            return False
        warn(f"{reprlib.repr(earlier)} was skipped: the rows begin at line {number}")
        return True


def _numbered_lines(stream: IO[str]) -> keyed.Lines:
    """Each line as soon as it ends. One that is too long is skipped, and never held whole."""
    number = 0
    limit = text.MAX_LINE_CHARACTERS + 1
    while line := _next_line(stream, limit):
        number += 1
        if len(line) < limit or line.endswith("\n"):
            newline = "\n" if line.endswith(("\r", "\n")) else ""
            yield number, text.cleaned(line).rstrip("\r\n") + newline
            continue
        warn(f"line {number} was skipped: it is {text.TOO_LONG}")
        while line and not line.endswith("\n"):
            line = _next_line(stream, limit)


def _next_line(stream: IO[str], limit: int) -> str:
    try:
        return stream.readline(limit)
    except UnicodeError as error:
        raise text.wrong_encoding(stream.encoding) from error  # type: ignore[attr-defined]


def _skip(number: int, fault: str, line: str) -> None:
    warn(f"line {number} was skipped: {reprlib.repr(line)} is {fault}")


def _is_misspelled(name: str, names: list[str]) -> bool:
    return bool(difflib.get_close_matches(name.lower(), map(str.lower, names), cutoff=0.8))


def _is_value(cell: str) -> bool:
    return cell not in ("", "-") and is_value(cell)


def _is_units(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(map(_is_value, cells))
