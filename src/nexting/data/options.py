"""What a user may say about a log, and what its reader asks of it. Its rows decide the rest."""

import io
import numbers
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from nexting import checks
from nexting.errors import InputError, unknown
from nexting.options import apply_checks, option

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
"""By name, in the order of preference where two would fit. A space stands for any run of them."""

MAX_HEADER_LINE = 1000

_DECIMAL_MARKS = {".": ".", ",": ",", "point": ".", "comma": ","}


def column_name(what: str, name: object) -> str:
    """The name of a column, which may be given as its number."""
    if isinstance(name, bool) or not isinstance(name, str | numbers.Integral):
        raise InputError(f"{what} holds {reprlib.repr(name)}; give a column's name")
    return str(name)


def column_names(what: str, names: object) -> tuple[str, ...]:
    """One name or several."""
    return tuple(column_name(what, name) for name in checks.listed(names))


def _time(value: object) -> str | Literal[False]:
    return False if value is False else column_name("time", value)


def _missing(value: object) -> tuple[str, ...]:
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


def _delimiter(value: object) -> str:
    mark = (DELIMITERS | {"\\t": "\t"}).get(str(value), str(value))
    if len(mark) != 1 or mark.isalnum() or not mark.isascii() or mark in '"\r\n\0':
        raise InputError(f"delimiter is {value!r}; it must be one sign, 'tab' or 'space'")
    return mark


def _decimal(value: object) -> str:
    if str(value) not in _DECIMAL_MARKS:
        raise unknown("decimal mark", value, _DECIMAL_MARKS)
    return _DECIMAL_MARKS[str(value)]


def _resample(value: object) -> float:
    from nexting.data.time import parse_rate  # It loads pandas, which `--help` should not wait for.

    return parse_rate(value)


def _time_unit(value: object) -> str:
    from nexting.data.stamps import UNITS

    if str(value) not in UNITS:
        raise unknown("time unit", value, ["ns", "us", "ms", "s", "min", "h", "d"])
    return str(value)


def _time_format(value: object) -> str:
    if not isinstance(value, str) or "%" not in value:
        raise InputError(
            f"time format is {reprlib.repr(value)}; give one such as '%Y/%m/%d %H:%M:%S.%f'"
        )
    return value


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The reading arguments of `read_log` and `run`, and the reading flags of every command."""

    time: str | Literal[False] | None = option(
        str,
        "NAME",
        "The time column, if it is not found by itself.",
        also=(bool,),
        off_help="Ignore every clock: the rows are evenly spaced.",
        check=_time,
    )
    rate: float | None = option(
        float,
        "HZ",
        "Rows a second. By default, measured from the time column.",
        check=partial(checks.positive, "rate"),
    )
    resample: Any = option(
        str,
        "RATE",
        "Make one row a tick, from the latest samples: 100Hz, or a period such as 10ms.",
        also=(int, float),
        check=_resample,
    )
    episode: str | None = option(
        str,
        "NAME",
        "A column whose every change starts an episode.",
        check=partial(column_name, "episode"),
    )
    series: str | Sequence[str] | None = option(
        str,
        "NAME",
        "For long format: the column that names the signal on each row.",
        repeats=True,
        check=partial(column_names, "series"),
    )
    exclude: str | Sequence[str] | None = option(
        str,
        "NAME",
        "A column that is not an input, or a pattern such as 'imu/*'.",
        repeats=True,
        check=partial(column_names, "exclude"),
    )
    missing: Any = option(
        str,
        "VALUE",
        "A number or word that means that there is no value. With none, codes such as -9999 stay.",
        repeats=True,
        also=(int, float),
        check=_missing,
    )
    encoding: str | None = option(str, "NAME", "The encoding, if it is not UTF-8.", check=_encoding)
    delimiter: str | None = option(
        str, "SIGN", "What separates cells: a sign, tab or space.", check=_delimiter
    )
    decimal: str | None = option(
        str, "MARK", "Read 1,234 as 1234 (point) or as 1.234 (comma).", check=_decimal
    )
    day_first: bool | None = option(
        bool,
        None,
        "Read 03/04/2024 as 3 April, or as March 4.",
        flag="--day-first/--month-first",
        check=partial(checks.flag, "day_first"),
    )
    time_unit: str | None = option(
        str, "UNIT", "The unit of a numeric time: ns, us, ms, s, min, h or d.", check=_time_unit
    )
    time_format: str | None = option(
        str, "FORMAT", "The strptime format of the time, such as '%H:%M:%S.%f'.", check=_time_format
    )
    header: int | None = option(
        int,
        "LINE",
        "The line that names the columns; 0 for none.",
        check=partial(checks.whole_number, "header", low=0, high=MAX_HEADER_LINE),
    )
    sheet: str | int | None = option(
        str, "NAME", "A workbook's sheet, by name or number.", also=(int,)
    )

    def __post_init__(self) -> None:
        apply_checks(self)

    @property
    def missing_words(self) -> tuple[str, ...]:
        """The values that mean "missing", as text."""
        return tuple(self.missing or ())


@dataclass(frozen=True)
class Request:
    """The columns that the reader of a log will use, spelled as its user gave them.

    Attributes:
        targets: Columns of numbers that must exist. None is taken for the time.
        inputs: Names or patterns of further columns. None means every signal.
        labels: Columns to keep as text.
        optional_labels: The same, if the log has them.
        takes_labels: Whether a column of labels can be an input. Otherwise it is left out.
        max_magnitude: A larger value counts as missing, since sums of squares would overflow.
        known: Inputs whose coming values are used. None is taken for the time.
        optional: Those of the targets and inputs that this log may lack.
    """

    targets: Sequence[str] = ()
    inputs: Sequence[str] | None = None
    labels: Sequence[str] = ()
    optional_labels: Sequence[str] = ()
    takes_labels: bool = False
    max_magnitude: float = 1e100
    known: Sequence[str] = ()
    optional: Sequence[str] = ()

    @property
    def named(self) -> list[str]:
        """The targets and the inputs that were named."""
        return [*self.targets, *(self.inputs or ()), *self.known]

    @property
    def array_order(self) -> list[str] | None:
        """The columns of an array that has no names: the inputs, then any other targets."""
        return list(dict.fromkeys([*self.inputs, *self.targets])) if self.inputs else None
