"""Values that are not plain readings: labels, which become inputs, and codes, which are missing.

Both rules take the rows in order, and remember what they have seen. So a file, a pipe, a frame and
`step` give the same values, and a label or a code may first come at any time.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.data.cells import ParsedNumbers, cell_text, parse_numbers, plain_label
from nexting.data.log_warnings import warn
from nexting.data.names import listed
from nexting.data.schema import SAMPLE_ROWS, Schema, from_json, to_json
from nexting.errors import InputError

# Labels

MAX_LABELS = 32
"""A model has this many inputs for each column of labels, so that a new label finds one free."""

_PAIRS = ("off on", "no yes", "closed open", "disabled enabled", "inactive active", "false true")
SWITCH_WORDS = {word: float(value) for pair in _PAIRS for value, word in enumerate(pair.split())}


class LabelNumbers:
    """Numbers the labels of each column in the order in which they first come, in any spelling.

    A block holds these numbers, and `one_hot` makes a model's inputs of them.

    Attributes:
        labelled: The columns of labels.
        labels: For each of them, and for each switch that may have more states, its labels so far.
    """

    def __init__(self, schema: Schema) -> None:
        self.labelled = frozenset(schema.labelled)
        self.labels = {name: list(labels) for name, labels in schema.labelled.items()}
        self.labels |= {name: ["0", "1"] for name in schema.open_switches}
        self._blanks = schema.missing
        self._full: set[str] = set()

    def number(self, name: str, cell: object) -> float:
        """A cell's number. It is NaN for a blank, and for a new label when there is no room."""
        labels = self.labels[name]
        text = cell_text(cell)
        if text in labels:
            return float(labels.index(text))
        if not text or text in self._blanks:
            return math.nan
        if (plain := plain_label(text)) in (spellings := [*map(plain_label, labels)]):
            return float(spellings.index(plain))
        if len(labels) < MAX_LABELS:
            labels.append(text)
            return float(len(labels) - 1)
        if name not in self._full:
            self._full.add(name)
            warn(
                f"{name!r} has more than {MAX_LABELS} labels, so further ones such as "
                f"{text[:40]!r} count as blank; to leave the column out, give --exclude"
            )
        return math.nan

    def numbers(self, name: str, cells: NDArray[Any]) -> Floats:
        """The `number` of each cell of a column."""
        places, distinct = _factorized(cells)
        numbers: Floats = np.array([self.number(name, cell) for cell in distinct])[places]
        return numbers

    def switch(self, name: str, word: str) -> float | None:
        """The number of a word in a column of on and off, or None if it has none.

        A column that had shown only one state may turn out to have more than two.
        """
        if (number := SWITCH_WORDS.get(word.lower())) is not None or name not in self.labels:
            return number
        n_labels = len(self.labels[name])
        number = self.number(name, word)
        if number == n_labels:
            warn(f"{word!r} in {name!r} is neither on nor off, and is read as {number:g}")
        return number

    def switches(
        self, name: str, cells: NDArray[Any], lines: Any, decimal: str | None
    ) -> ParsedNumbers:
        """`parse_numbers` on a column, with `switch` for its words."""
        if cells.dtype.kind != "O":
            return parse_numbers(cells, lines, decimal, self._blanks)
        places, distinct = _factorized(cells)
        try:
            values, words = parse_numbers(distinct, range(len(distinct)), decimal, self._blanks)
        except InputError:  # This raises it again, with the right line.
            return parse_numbers(np.asarray(cells), lines, decimal, self._blanks)
        others = {}
        for place, word in words.items():
            if (number := self.switch(name, word)) is None:
                others[place] = word
            else:
                values[place] = number
        rows = np.flatnonzero(np.isin(places, list(others))).tolist() if others else []
        return ParsedNumbers(values[places], {row: others[places[row]] for row in rows})

    def texts(self, name: str, numbers: Floats) -> NDArray[np.object_]:
        """The labels that some numbers stand for, with None for a blank."""
        places = np.nan_to_num(numbers, nan=-1).astype(np.int64)
        return np.array([*self.labels[name], None], object)[places]


def _factorized(cells: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
    """The distinct cells in the order in which they come, and each cell's place among them."""
    try:
        places, distinct = pd.factorize(cells)
    except TypeError:  # A cell is a list, for example.
        return np.arange(len(cells)), cells
    return places, np.array([*distinct, None], object)  # A blank cell has the place −1.


def one_hot_names(name: str, labels: Sequence[str]) -> list[str]:
    """What a model calls the inputs for a column that began with these labels.

    >>> one_hot_names("mode", ["low", "high"])[:3]
    ['mode=low', 'mode=high', 'mode#3']
    """
    free = range(len(labels) + 1, MAX_LABELS + 1)
    return [*(f"{name}={label}" for label in labels), *(f"{name}#{number}" for number in free)]


def one_hot(values: Floats, places: Collection[int]) -> Floats:
    """Values `[row, column]`, with `MAX_LABELS` columns of 0 and 1 for each of some columns."""
    pieces = []
    first = 0
    for place in sorted(places):
        pieces += [values[:, first:place], values[:, place : place + 1] == np.arange(MAX_LABELS)]
        first = place + 1
    return np.concatenate([*pieces, values[:, first:]], axis=1, dtype=float)


# Codes

KEEP_ALL = "none"
"""Among the words for "missing", this one keeps all values."""

_LEVELS = 12  # distinct values. A column with fewer may be a setting, whose values can be anything.
N_USUAL_VALUES = 2 + _LEVELS
_FAR = 5.0  # ranges of the other values, beyond which any repeated value is a code
_MARGIN = 0.1  # ranges. A value within this margin changes nothing, which makes most rows quick.
_LEAST_GAP = 0.25  # share of its own size by which a code differs from the other values
_MOST_CODES = 8  # for each column
_READINGS = (0.0, 1.0, 100.0)  # Nothing and full scale are never codes.
_REWARD = re.compile("reward", re.IGNORECASE)  # A rare large reward is the point of a task.

_NINES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999, 99999999)
_LIMITS = (2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1, 3276.7, 6553.5)
_FILLS = (1e20, 1e30, 9.9e37, 9.91e37, 9.96921e36, 3.4028235e38)  # netCDF, SCPI and float32
_USUAL_CODES = frozenset(
    f"{code:.7g}"  # These digits are the same in float32.
    for code in (
        *(sign * size for size in (*_NINES, *_LIMITS, *_FILLS) for sign in (1, -1)),
        *(-99, -99.9, -99.99, -127, -128, -200, -273.15, -7777, -8888, -9998),
        *(-(2**15), -(2**31), -3276.8),
    )
)


@dataclass
class _Readings:
    """What one column's values have shown so far.

    Attributes:
        levels: Its distinct values, until there are `_LEVELS` of them. Then it is empty.
        span: After that, its lowest and highest readings, to within `_MARGIN`.
        low: With `high`, the bounds within which a value needs no judging.
        suspects: The last value that lay far below the span, and far above it. Either may be NaN.
        suspect_rows: The last row on which each of those stood.
        codes: The values that were found to be codes.
    """

    levels: list[float] = field(default_factory=list)
    span: list[float] = field(default_factory=list)
    suspects: list[float] = field(default_factory=lambda: [math.nan, math.nan])
    suspect_rows: list[int] = field(default_factory=lambda: [0, 0])
    codes: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.low = math.inf
        self.high = -math.inf
        if len(self.suspects) != 2 or len(self.suspect_rows) != 2:
            raise InputError("its codes are damaged")
        if self.span:
            self.widen()

    def preview(self, values: Floats) -> None:
        """Look ahead at the first rows, so that a code among them is missing from the start."""
        known = values[~np.isnan(values)]
        runs = known[np.diff(known, prepend=np.nan) != 0]
        distinct, counts = np.unique(runs, return_counts=True)
        if len(distinct) >= _LEVELS:
            self._find_span(distinct.tolist(), counts > 1)
            self.suspects = [math.nan, math.nan]  # They are still to come for their first time.
        elif 1 < len(values) < _LEVELS and len(distinct) == len(known):  # Too few to judge by.
            self.levels = distinct.tolist()
        else:
            for value in sorted(distinct.tolist(), key=abs):
                self.is_code(value, 0)

    def code_rows(self, values: Floats, n_earlier: int) -> list[int]:
        """The rows for which `is_code` is true, taken in order after `n_earlier` others."""
        found = []
        first = 0
        while True:
            before = (self.low, self.high, len(self.levels))
            code = math.nan  # While nothing changes, the same value needs no second look.
            rows = first + np.flatnonzero(self._need_judging(values[first:]))
            for row, value in zip(rows.tolist(), values[rows].tolist(), strict=True):
                if value == code or self.is_code(value, n_earlier + row):
                    code = value
                    found.append(row)
                elif (self.low, self.high, len(self.levels)) != before:
                    first = row + 1
                    break
            else:
                return found

    def is_code(self, value: float, row: int) -> bool:
        """Take in the next value, and say whether it is a code."""
        if self.low <= value <= self.high or value in self.levels or math.isnan(value):
            return False
        is_code = self._judge(value, row) if self.span else self._judge_early(value)
        if is_code and value not in self.codes:
            self.codes = [*self.codes, value][-_MOST_CODES:]
        return is_code

    def widen(self, *readings: float) -> None:
        """Let the span hold some further readings."""
        lowest = min((*self.span, *readings))
        highest = max((*self.span, *readings))
        self.span = [lowest, highest]
        self.low = lowest - _MARGIN * (highest - lowest)
        self.high = highest + _MARGIN * (highest - lowest)
        self.codes = [code for code in self.codes if not self.low <= code <= self.high]

    def _need_judging(self, values: Floats) -> Bools:
        if self.span:
            return (values < self.low) | (values > self.high)
        return ~np.isin(values, self.levels) & ~np.isnan(values)

    def _judge(self, value: float, row: int) -> bool:
        """A usual code counts from its first time. Any other value must go away and come back.

        One that only stays may be a real step, a stuck sensor, or a slow channel's held sample.
        """
        lowest, highest = self.span
        gap = max(lowest - value, value - highest)
        may_be_code = value not in _READINGS and gap > _LEAST_GAP * abs(value)
        if may_be_code and (value in self.codes or f"{value:.7g}" in _USUAL_CODES):
            has_wrong_sign = value < 0 <= lowest
            if gap > highest - lowest or has_wrong_sign:
                return True
        if not may_be_code or gap <= _FAR * (highest - lowest):
            self.widen(value)
            return False
        side = int(value > highest)
        suspect = self.suspects[side]
        stays = row == self.suspect_rows[side] + 1
        self.suspect_rows[side] = row
        if value == suspect and stays:
            return False
        if value == suspect:
            self.suspects[side] = math.nan
            return True
        if not math.isnan(suspect):  # Two different values on one side show that the signal moved.
            nearer, value = sorted([suspect, value], reverse=value < lowest)
            self.widen(nearer)
        self.suspects[side] = value
        return False

    def _judge_early(self, value: float) -> bool:
        """A few levels show no range, so only a usual code that dwarfs them is one."""
        if f"{value:.7g}" in _USUAL_CODES:
            gap = min((abs(value - level) for level in self.levels), default=math.inf)
            size = max(map(abs, self.levels), default=0.0)
            if value <= -999 and gap > _LEAST_GAP * abs(value):
                return True
            if gap > 2 * size > 0 or (value >= 9999 and not self.levels):
                return True
        self.levels.append(value)
        self.codes = [code for code in self.codes if code != value]
        if len(self.levels) >= _LEVELS:
            self._find_span(sorted(self.levels), np.zeros(len(self.levels), bool))
        return False

    def _find_span(self, distinct: list[float], is_repeated: Bools) -> None:
        """Trust all but the two lowest and the two highest, and judge those from the inside out."""
        self.levels = []
        self.widen(distinct[2], distinct[-3])
        for place in (1, -2, 0, -1):
            for _ in range(2 if is_repeated[place] else 1):
                self.is_code(distinct[place], 0)


class Codes:
    """Makes a value missing where it is a code: a recurring value far outside its column's others.

    It changes with each row, so give it only rows that it has not seen.
    """

    def __init__(self) -> None:
        self._columns: dict[str, _Readings] = {}
        self.n_rows = 0
        self._told: set[tuple[str, float]] = set()
        self._names: Sequence[str] = ()
        self._watched: list[tuple[int, _Readings]] = []

    def found(self) -> dict[str, list[float]]:
        """The codes so far, for each column that has any."""
        return {name: list(column.codes) for name, column in self._columns.items() if column.codes}

    def of_rows(self, values: Floats, names: Sequence[str], lines: Any, place: str) -> Floats:
        """Values `[row, column]`, with NaN for each code.

        Args:
            names: Each column's name, or an empty one if it cannot hold codes.
            place: The word for a row's position in `lines`.
        """
        cleaned = values
        firsts = []
        by_column = np.ascontiguousarray(values.T)  # NumPy is slow across short rows.
        lowest = np.fmin.reduce(by_column, axis=1, initial=math.inf)
        highest = np.fmax.reduce(by_column, axis=1, initial=-math.inf)
        for column, readings in self._watch(names):
            if readings.low <= lowest[column] and highest[column] <= readings.high:
                continue
            cells = by_column[column]
            if not (readings.span or readings.levels):
                readings.preview(cells[:SAMPLE_ROWS])
            if rows := readings.code_rows(cells, self.n_rows):
                cleaned = values.copy() if cleaned is values else cleaned
                cleaned[rows, column] = np.nan
                first_rows = dict(zip(cells[rows[::-1]].tolist(), rows[::-1], strict=True))
                firsts += [(row, names[column], code) for code, row in first_rows.items()]
        self.n_rows += len(values)
        self._tell([(lines[row], name, code) for row, name, code in sorted(firsts)], place)
        return cleaned

    def of_row(
        self, values: Sequence[float], names: Sequence[str], line: Any, place: str
    ) -> Sequence[float]:
        """What `of_rows` gives for one row, but faster."""
        for column, readings in self._watched if names is self._names else self._watch(names):
            value = values[column]
            if readings.low <= value <= readings.high:
                continue
            if readings.is_code(float(value), self.n_rows):
                values = [*values[:column], math.nan, *values[column + 1 :]]
                self._tell([(line, names[column], float(value))], place)
        self.n_rows += 1
        return values

    def usual_values(self, names: Sequence[str]) -> list[float]:
        """For each column in turn, `N_USUAL_VALUES` numbers: two bounds, and then single values.

        On a row of such values, `of_row` would do nothing but add 1 to `n_rows`.
        """
        numbers = [-math.inf, math.inf, *[math.nan] * _LEVELS] * len(names)
        for column, readings in self._watch(names):
            usual = [readings.low, readings.high, *readings.levels[:_LEVELS]]
            first = column * N_USUAL_VALUES
            numbers[first : first + len(usual)] = usual
        return numbers

    def state(self) -> State:
        return {"rows": self.n_rows, "columns": to_json(self._columns)}

    @classmethod
    def restore(cls, state: Section) -> Self:
        restored = cls()
        restored.n_rows = state.integer("rows")
        restored._columns = from_json(state.value("columns"), dict[str, _Readings], "codes")
        return restored

    def _watch(self, names: Sequence[str]) -> list[tuple[int, _Readings]]:
        if names is not self._names:
            self._names = names
            self._watched = [
                (place, self._columns.setdefault(name, _Readings()))
                for place, name in enumerate(names)
                if name and not _REWARD.search(name)
            ]
        return self._watched

    def _tell(self, firsts: list[tuple[Any, str, float]], place: str) -> None:
        """Warn once of each code in each column. `firsts` has the line, the column and the code."""
        new = [first for first in firsts if first[1:] not in self._told]
        self._told.update(first[1:] for first in new)
        for code in dict.fromkeys(first[2] for first in new):
            lines, names, _ = zip(*(first for first in new if first[2] == code), strict=True)
            warn(
                f"{code:.10g} is far outside the other values of {listed(names)}, so it counts as "
                f"missing, first on {place} {lines[0]}; if it is a reading, "
                f"give --missing={KEEP_ALL}"
            )
