"""What each column of a file holds, decided from the text of its first rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nexting.data import clock
from nexting.data.cells import decimal_marks, either_number, plain_numbers, to_number
from nexting.data.dates import (
    DAY,
    day_comes_first,
    is_all_digits,
    is_digit_date,
    to_daytime,
    to_moment,
)
from nexting.data.options import LogOptions
from nexting.data.roles import choose_time, find_column
from nexting.data.stamps import TimeColumn
from nexting.errors import InputError

_GROUPED_BY_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED_BY_POINT = re.compile(r"[1-9]\.\d{3}")
_HUNDREDS = re.compile(r"[1-9]\d\d")


@dataclass(frozen=True)
class Columns:
    """The columns that are read, each by its name with its place in a line.

    Attributes:
        filled: The places of the numeric columns that are never blank in the first rows.
        text: The names of the columns that are left out.
    """

    numbers: dict[str, int]
    labels: dict[str, int]
    time: TimeColumn | None
    filled: frozenset[int]
    text: list[str]
    decimal: str | None

    @property
    def names(self) -> list[str]:
        """The columns of a block, in the file's order."""
        time = {self.time.name: self.time.places[-1]} if self.time else {}
        places = self.numbers | self.labels | time
        return sorted(places, key=places.__getitem__)


def distinct(names: Sequence[str]) -> list[str]:
    """Names for all columns: a blank one gets its number, and a repeated one a suffix.

    >>> distinct(["", "x", "x", "grip\\nforce"])
    ['1', 'x', 'x.1', 'grip force']
    """
    names = [" ".join(map(str.strip, name.strip().split("\n"))) for name in names]
    given, repeats, chosen = set(names), Counter[str](), dict[str, None]()
    for place, name in enumerate(names):
        stem = choice = name or str(place + 1)
        while choice in chosen or (choice != name and choice in given):
            repeats[stem] += 1
            choice = f"{stem}.{repeats[stem]}"
        chosen[choice] = None
    return list(chosen)


def reordered(line: int) -> InputError:
    """The error for a repeated header after which each signal would be taken for another."""
    return InputError(f"line {line} names the columns in another order; split the log there")


def decide_columns(
    header: Sequence[str],
    units: Sequence[str],
    rows: Sequence[Sequence[str]],
    options: LogOptions,
    signals: Sequence[str] = (),
) -> Columns:
    """Sort the columns. `signals` are known to be numeric, whatever the first rows hold."""
    places = {name: place for place, name in enumerate(distinct(header))}
    cells = {name: _cells(rows, at, options.words) for name, at in places.items()}
    cells = {name: column for name, column in cells.items() if header[places[name]] or any(column)}
    labels = options.labels_among(cells)
    others = {name: column for name, column in cells.items() if name not in labels}
    if not options.time_unit:
        others = {name: _dashed_if_dates(name, column) for name, column in others.items()}
    numeric = [name for name in others if name in signals or _is_numeric(others[name])]
    decimal = options.decimal or _decimal([others[name] for name in numeric])
    clocks = {n: column for n, column in others.items() if n not in signals or options.time}
    time = _time(clocks, numeric, places, units, decimal, options)
    timed = time.places if time else ()
    return Columns(
        numbers={name: places[name] for name in numeric if places[name] not in timed},
        labels={name: places[name] for name in labels},
        time=time,
        filled=frozenset(places[name] for name in numeric if all(others[name][:-1])),
        text=[name for name in others if name not in numeric and places[name] not in timed],
        decimal=decimal,
    )


def _cells(rows: Sequence[Sequence[str]], place: int, missing: tuple[str, ...]) -> list[str]:
    return ["" if place >= len(row) or row[place] in missing else row[place] for row in rows]


def _dashed_if_dates(name: str, cells: list[str]) -> list[str]:
    """Dates in digits alone, written so that they are not taken for a signal."""
    if not all(is_digit_date(name, cell) for cell in cells if cell):
        return cells
    return [c and f"{c[:4]}-{c[4:6]}-{c[6:8]}T{c[8:]}".removesuffix("T") for c in cells]


def _is_numeric(cells: list[str]) -> bool:
    """Whether numbers are at least as many as words."""
    if plain_numbers(cells, ".") is not None:
        return True
    values = [to_number(cell, ".") for cell in cells]
    return bool((~np.isnan(np.array(values, float))).sum() >= values.count(None))


def _decimal(columns: list[list[str]]) -> str | None:
    """The decimal mark that the numbers show, if they agree on one."""
    marks: set[str] = set()
    for cells in columns:
        joined = "".join(cells)
        if "," in joined or ("." in joined and "." not in marks):
            marks |= decimal_marks(cells)
    if len(marks) == 1:
        return marks.pop()
    for cells in columns:
        # 1.360 among 998 and 975 may well be a thousand and more.
        doubt_points = not marks and any(map(_HUNDREDS.fullmatch, cells))
        for cell in cells:
            if _GROUPED_BY_COMMA.fullmatch(cell) or (
                doubt_points and _GROUPED_BY_POINT.fullmatch(cell)
            ):
                raise InputError(either_number(cell))
    return None


def _time(
    cells: dict[str, list[str]],
    numeric: list[str],
    places: dict[str, int],
    units: Sequence[str],
    decimal: str | None,
    options: LogOptions,
) -> TimeColumn | None:
    name, parts = _time_names(cells, numeric, options.time)
    if name is None:
        return None
    where = tuple(places[part] for part in parts)
    stamps = [" ".join(row) for row in zip(*(cells[part] for part in parts), strict=True)]
    if name in numeric and (options.time_unit or not all(map(is_all_digits, filter(None, stamps)))):
        below = units[where[0]].strip("()[] ").lower() if where[0] < len(units) else None
        unit = options.time_unit or (below if below in clock.UNITS else None)
        return TimeColumn(name, where, "number", unit=unit, decimal=decimal)
    if _mostly(stamps, _moment):
        given = options.day_first
        return TimeColumn(name, where, "date", day_comes_first(stamps) if given is None else given)
    if _mostly(stamps, to_daytime):
        return TimeColumn(name, where, "daytime")
    raise InputError(
        f"the time column {name!r} holds {max(stamps, key=bool)[:40]!r}, which is not a number, "
        "a date or a time of day; name another with --time"
    )


def _time_names(
    cells: dict[str, list[str]], numeric: list[str], told: str | None
) -> tuple[str | None, list[str]]:
    """The time column's name, and the columns that it is made of: itself, or a date and a time."""
    text = {name: column for name, column in cells.items() if name not in numeric}
    dates = [name for name in text if _mostly(text[name], _midnight)]
    times = [name for name in text if name not in dates[:1] and _mostly(text[name], to_daytime)]
    pair = dates[:1] + times[:1] if dates and times else []
    if told is None:
        sample = {name: pd.Series([c or None for c in cells[name]], dtype=object) for name in cells}
        name = choose_time({n: c for n, c in sample.items() if n in text or clock.likeness(n)})
        return (pair[1], pair) if name in pair else (name, [name] if name else [])
    if pair and re.sub(r"[\s,+_]", "", str(told)).lower() == "".join(pair).lower():
        return pair[1], pair
    name = find_column(told, cells)
    return name, pair if name in pair else [name]


def _moment(text: str) -> int | None:
    return to_moment(text, False) if (moment := to_moment(text, True)) is None else moment


def _midnight(text: str) -> int | None:
    return None if (moment := _moment(text)) is None or moment % DAY else moment


def _mostly(cells: list[str], read: Callable[[str], int | None]) -> bool:
    filled = [cell for cell in cells if cell.strip()]
    return 2 * sum(read(cell) is not None for cell in filled) > len(filled)
