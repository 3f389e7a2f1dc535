"""Which columns a predictor reads, and how rows and frames become arrays."""

import math
import numbers
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nexting import checks
from nexting.arrays import Floats
from nexting.data.cells import to_number
from nexting.data.options import LogOptions
from nexting.data.roles import Roles, decide_roles, find_column, matches, roles_from_names
from nexting.errors import InputError
from nexting.prediction.settings import Settings

MAX_MAGNITUDE = 1e100
"""A larger value counts as missing, as an infinite one does, for sums of squares would overflow."""


class Columns:
    """The columns that the settings mean, as a log spells them.

    Attributes:
        roles: Whose `signals` are the inputs.
        numeric: The columns of a block of values: the inputs, then any others that are needed.
        actions: The columns of labels that questions need.
    """

    def __init__(self, settings: Settings, roles: Roles, available: Sequence[str]) -> None:
        questions = settings.questions
        actions = [q.action for q in questions if q.action]
        chances = [q.probability for q in questions if q.probability]
        others = settings.needed_columns
        named = [*(settings.inputs or ()), *others, *chances, *actions, *settings.ranges]
        present = set(available)
        self._found = {n: n if n in present else find_column(n, available) for n in named}
        if settings.inputs is None:
            policy = self._all_found(actions + chances)
            inputs = [name for name in roles.signals if name not in policy]
        else:
            inputs = self._all_found(settings.inputs)
        self.roles = replace(roles, signals=tuple(inputs))
        self.numeric = list(dict.fromkeys([*inputs, *self._all_found(others + chances)]))
        self.n_inputs = len(inputs or self.numeric)  # Without inputs, the targets are used.
        self.rate = roles.rate
        self.actions = self._all_found(actions)
        self._places = {name: place for place, name in enumerate(self.numeric)}
        self._needed = frozenset(self.numeric + self.actions)
        self._usual = self._needed.union(filter(None, (roles.time, roles.episode)))
        options = LogOptions(missing=settings.missing)
        self._words, self._markers = options.words, options.markers

    @property
    def named(self) -> list[str]:
        """Every column that is read or that the settings mention."""
        return list(dict.fromkeys([*self.numeric, *self._found.values()]))

    @property
    def missing(self) -> list[float | str]:
        """What means "no value", in one spelling and order."""
        words = {word for word in self._words if to_number(word, ".") is None}
        return [*sorted(set(self._markers)), *sorted(words)]

    def find(self, name: str) -> str:
        """The column that a name in the settings means."""
        return self._found[name]

    def place(self, name: str) -> int:
        """Where that column is in a block of values."""
        return self._places[self._found[name]]

    def spelled_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A frame that has every column that is needed, under its usual name."""
        spellings = self.spellings(list(frame.columns))
        return frame.rename(columns=spellings) if spellings else frame

    def spelled_row(self, row: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """The same for a row."""
        if row.keys() >= self._usual or row.keys() == self._needed:
            return row
        spellings = self.spellings([str(key) for key in row])
        return {spellings.get(str(key), str(key)): value for key, value in row.items()}

    def spellings(self, available: Sequence[str]) -> dict[str, str]:
        """The usual names of columns spelled otherwise here. Time and episode may be absent."""
        spellings = {}
        for name in sorted(self._usual.difference(available)):
            if len(found := matches(name, set(available) - self._usual)) == 1:
                spellings[found[0]] = name
            elif name in self._needed:
                raise InputError(
                    f"column {name!r} is absent, and the predictor reads it; "
                    "give it, as NaN where it has no value"
                )
        return spellings

    def frame_values(self, frame: pd.DataFrame) -> Floats:
        """A frame's values, with NaN where one is missing."""
        by_column = np.empty((len(self.numeric), len(frame)))
        for place, name in enumerate(self.numeric):
            column = frame[name]
            if column.dtype.kind in "biuf":
                by_column[place] = column.to_numpy(np.float64, na_value=np.nan)
            else:
                by_column[place] = [self._number(cell, name, at) for at, cell in column.items()]
            np.putmask(by_column[place], np.abs(by_column[place]) > MAX_MAGNITUDE, np.nan)
        values = np.ascontiguousarray(by_column.T)
        for marker in self._markers:
            np.putmask(values, values == marker, np.nan)
        return values

    def row_values(self, row: Mapping[Any, Any]) -> Floats:
        """A row's values, as a block of one row."""
        values, markers = [], self._markers
        for name in self.numeric:
            value = row[name]
            value = value if isinstance(value, float) else self._number(value, name)
            values.append(math.nan if abs(value) > MAX_MAGNITUDE or value in markers else value)
        return np.array([values])

    def _number(self, value: object, name: str, row: object = None) -> float:
        if value is None or value is pd.NA:
            return math.nan
        if isinstance(value, numbers.Real | np.bool_):
            too_large = isinstance(value, int) and abs(value) > MAX_MAGNITUDE  # Even for a float.
            return math.nan if too_large else float(value)
        text = str(value).strip()
        number = math.nan if text in self._words else to_number(text, ".")
        if number is None:
            place = "" if row is None else f" on row {row}"
            raise InputError(
                f"{name!r} is {reprlib.repr(value)}{place}, which is not a number; "
                "if it means that there is no value, give it as missing="
            )
        return number

    def _all_found(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(self._found[name] for name in names))


def as_frame(given: object, names: Sequence[str] | None) -> pd.DataFrame:
    """A frame whose columns have text names. An index of times becomes a column too."""
    if isinstance(given, pd.Series) and given.name is not None:
        given = given.to_frame()
    if not isinstance(given, pd.DataFrame):
        return pd.DataFrame(as_array("frame", given, names, 2), columns=list(names or ()))
    frame = given if all(isinstance(name, str) for name in given) else given.rename(columns=str)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"two columns are named {twice!r}; rename or drop one")
    if frame.index.dtype.kind in "mM" and (time := str(frame.index.name or "time")) not in frame:
        frame = frame.copy(deep=False)
        frame[time] = frame.index
    return frame


def as_array(what: str, given: object, names: Sequence[str] | None, ndim: int) -> Floats:
    """One row or many, given as numbers in the order of `names`."""
    kind = "a DataFrame" if ndim == 2 else "a dict"
    if names is None:
        raise InputError(f"{what} has no column names; give {kind}, or name them with inputs=")
    array = checks.floats(what, given)
    if array.ndim != ndim or array.shape[-1] != len(names):
        raise InputError(
            f"{what} has shape {array.shape}; give {kind}, or {len(names)} values a row: "
            f"{reprlib.repr(list(names))}"
        )
    return array


def frame_roles(settings: Settings, frame: pd.DataFrame) -> Roles:
    """Decide from a frame's first rows. A target is not taken for the time."""
    told: dict[str, Any] = {"episode": settings.episode, "rate": settings.rate}
    roles = decide_roles(frame, time=settings.time, **told)
    targets = [find_column(name, frame.columns) for name in settings.targets]
    if settings.time is None and roles.time in targets:
        return decide_roles(frame.drop(columns=roles.time), **told)
    return roles


def row_roles(settings: Settings, row: Mapping[Any, Any]) -> Roles:
    """Decide from one row. Columns that hold text are left out."""
    cells = {str(key): value for key, value in row.items()}
    targets = [find_column(name, cells) for name in settings.targets]
    told: dict[str, Any] = {"episode": settings.episode, "rate": settings.rate}
    roles = roles_from_names(list(cells), time=settings.time, **told)
    if settings.time is None and roles.time in targets:
        roles = roles_from_names([name for name in cells if name != roles.time], **told)
    numeric = [name for name in roles.signals if not _is_text(cells[name], settings.missing)]
    return replace(roles, signals=tuple(numeric))


def _is_text(value: object, missing: Sequence[str]) -> bool:
    if value is None or value is pd.NA or isinstance(value, numbers.Real | np.bool_):
        return False
    return str(value).strip() not in missing and to_number(str(value), ".") is None
