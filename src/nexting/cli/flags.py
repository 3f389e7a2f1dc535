"""Declaring flags, one by one or from a dataclass of options."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer

from nexting.errors import InputError
from nexting.files import FORCE_HELP
from nexting.options import Option, declared, flag_name

Command = Callable[..., None]

READING = "Reading the log"
REPEATS = "Can be given more than once."


def flag(panel: str | None, metavar: str | None, help: str, *names: str) -> Any:
    """A flag that `--help` shows under the heading `panel`. By default its argument names it."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel)


Force = Annotated[bool, flag(None, None, FORCE_HELP, "--force")]


def with_options(**panels: str) -> Callable[[Command], Command]:
    """Replace some of a command's parameters, each a dataclass of options, by their flags.

    A parameter of the type `Annotated[dict, Group]` gets only the values that were given.

    Args:
        panels: For each such parameter, the heading of its flags in `--help`.
    """

    def decorate(command: Command) -> Command:
        original = inspect.signature(command).parameters
        types = {name: original[name].annotation for name in panels}
        kinds = {name: get_args(types[name]) or [types[name]] for name in panels}
        makers = {name: kinds[name][0] for name in panels}
        groups = {name: kinds[name][-1] for name in panels}

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            built = {name: makers[name](**_take(groups[name], arguments)) for name in groups}
            command(**arguments, **built)

        parameters = []
        for name, parameter in original.items():
            parameters += _parameters(groups[name], panels[name]) if name in groups else [parameter]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameters(group: type, panel: str) -> list[inspect.Parameter]:
    annotations: dict[str, Any] = {}
    for name, option in declared(group).items():
        if option.has_flag:
            annotations[name] = _annotation(name, option, panel)
        if option.has_flag and option.off_help:
            off = flag(panel, None, option.off_help, f"--no-{name}")
            annotations[f"no_{name}"] = Annotated[bool | None, off]
    return [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]


def _annotation(name: str, option: Option, panel: str) -> Any:
    kind: Any = list[option.kind] if option.repeats else option.kind  # type: ignore[name-defined]
    help = f"{option.help} {REPEATS}" if option.repeats else option.help
    panel = option.panel or panel
    return Annotated[kind | None, flag(panel, option.metavar, help, flag_name(name, option))]


def _take(group: type, arguments: dict[str, Any]) -> dict[str, Any]:
    """Remove a group's flags from `arguments`, and return those that were given."""
    values = {}
    for name, option in declared(group).items():
        if not option.has_flag:
            continue
        value = arguments.pop(name)
        if option.off_help and arguments.pop(f"no_{name}", None):
            if value is not None:
                raise InputError(f"--{name} and --no-{name} contradict each other; give one")
            value = False
        if value is not None and value != []:
            values[name] = value
    return values
