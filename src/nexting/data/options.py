"""What a user may say about a log. Whatever is left unsaid is decided from its first rows."""

import io
import math
import numbers
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from nexting import checks
from nexting.checkpoint import Section, State
from nexting.data.cells import to_number
from nexting.data.clock import UNITS
from nexting.data.roles import find_column, matches
from nexting.errors import InputError, unknown

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
"""By name, in the order of preference where two would fit. A space stands for any run of them."""

_DECIMALS = {".": ".", ",": ",", "point": ".", "comma": ","}
_KEPT = ("encoding", "decimal", "day_first", "time_unit", "missing")


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """The arguments of `read_log`, checked.

    `labels` names columns to be kept as text, and `optional_labels` those that a log may lack.
    """

    time: str | None = None
    rate: float | None = None
    episode: str | None = None
    missing: float | str | Sequence[float | str] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    time_unit: str | None = None
    header: int | None = None
    sheet: str | int | None = None
    labels: tuple[str, ...] = ()
    optional_labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check(value))

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The values that mean "missing", as text."""
        return _missing(() if self.missing is None else self.missing)

    @cached_property
    def markers(self) -> tuple[float, ...]:
        """Those of them that are numbers."""
        values = (to_number(word, self.decimal or ".") for word in self.words)
        return tuple(value for value in values if value is not None and math.isfinite(value))

    def labels_among(self, names: Collection[str]) -> list[str]:
        """The columns to be kept as text, the episode's among them."""
        wanted = [*self.labels, *([] if self.episode is None else [self.episode])]
        wanted += [name for name in self.optional_labels if matches(name, names)]
        return [find_column(name, names) for name in wanted]

    def state(self) -> State:
        """What holds for the rest of a log too, however that is laid out."""
        return {name: getattr(self, name) for name in _KEPT} | {"missing": list(self.words)}

    def filled_from(self, state: Section) -> Self:
        """These options, with the unsaid ones taken from an earlier `state`."""
        unsaid = [name for name in _KEPT if getattr(self, name) in (None, ())]
        return replace(self, **{name: state.value(name) for name in unsaid})


def _missing(value: Any) -> tuple[str, ...]:
    values = checks.listed(value)
    if not all(isinstance(item, str | numbers.Real) for item in values):
        raise InputError(f"missing is {value!r}; it must be a number, a word or a list of them")
    return tuple(str(item).strip() for item in values)


def _encoding(value: Any) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), value)
    except (LookupError, TypeError, ValueError):
        raise unknown("encoding", value, ["utf-8", "utf-16", "cp1252", "latin-1"]) from None
    return str(value)


def _delimiter(value: Any) -> str:
    mark = (DELIMITERS | {"\\t": "\t"}).get(str(value), str(value))
    if len(mark) != 1 or mark.isalnum() or not mark.isascii() or mark in '"\r\n\0':
        raise InputError(f"delimiter is {value!r}; it must be one sign, 'tab' or 'space'")
    return mark


def _decimal(value: Any) -> str:
    if str(value) not in _DECIMALS:
        raise unknown("decimal mark", value, _DECIMALS)
    return _DECIMALS[value]


def _time_unit(value: Any) -> str:
    if str(value) not in UNITS:
        raise unknown("time unit", value, ["ns", "us", "ms", "s", "min", "h", "d"])
    return str(value)


_CHECKS: dict[str, Any] = {
    "rate": lambda value: checks.positive("rate", value),
    "header": lambda value: checks.whole_number("header", value, 0, 1000),
    "missing": _missing,
    "encoding": _encoding,
    "delimiter": _delimiter,
    "decimal": _decimal,
    "day_first": lambda value: checks.flag("day_first", value),
    "time_unit": _time_unit,
}
