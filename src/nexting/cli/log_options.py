"""The flags that say how to read a log, for every command that takes one."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nexting.cli.flags import flag

if TYPE_CHECKING:
    from nexting.data.options import LogOptions

_LOG = "Reading the log"

File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="The log: delimited text, JSON Lines, Parquet, Excel or NumPy; - for standard input.",
    ),
]
Time = Annotated[
    str | None, flag(_LOG, "NAME", "The time column, if its name or dates do not show it.")
]
Rate = Annotated[float | None, flag(_LOG, "HZ", "Rows a second. By default, from the time column.")]
Episode = Annotated[str | None, flag(_LOG, "NAME", "A column whose changes open episodes.")]
Missing = Annotated[
    list[str] | None, flag(_LOG, "VALUE", "A number or word that means missing. Repeats.")
]
Encoding = Annotated[str | None, flag(_LOG, "NAME", "The encoding, if it is not UTF-8.")]
Delimiter = Annotated[str | None, flag(_LOG, "SIGN", "What separates cells: a sign, tab or space.")]
Decimal = Annotated[str | None, flag(_LOG, "MARK", "Settles 1,234: point or comma.")]
DayFirst = Annotated[
    bool | None, flag(_LOG, None, "Settles 03/04/2024.", "--day-first/--month-first")
]
TimeUnit = Annotated[
    str | None, flag(_LOG, "UNIT", "Of a numeric time: ns, us, ms, s, min, h or d.")
]
Header = Annotated[int | None, flag(_LOG, "LINE", "The line that names the columns; 0 for none.")]
Sheet = Annotated[str | None, flag(_LOG, "NAME", "A workbook's sheet, by name or number.")]

_FLAGS = {
    "time": Time,
    "rate": Rate,
    "episode": Episode,
    "missing": Missing,
    "encoding": Encoding,
    "delimiter": Delimiter,
    "decimal": Decimal,
    "day_first": DayFirst,
    "time_unit": TimeUnit,
    "header": Header,
    "sheet": Sheet,
}


def as_flags(options: "LogOptions") -> list[tuple[str, str]]:
    """The flags that take a value and were given, each by its name and as it could be typed."""
    given = {
        name: getattr(options, name) for name in _FLAGS if name not in ("missing", "day_first")
    }
    flags = [
        (name.replace("_", "-"), "tab" if value == "\t" else str(value))
        for name, value in given.items()
        if value is not None
    ]
    return flags + [("missing", word) for word in options.words]


def with_log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all these flags, which it receives as one `LogOptions` named `options`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from nexting.data.options import LogOptions

        options = LogOptions(**{name: arguments.pop(name, None) for name in _FLAGS})
        command(**arguments, options=options)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _FLAGS.items()
    ]
    run.__signature__ = inspect.Signature(own + flags)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + flags}
    return run
