"""How an option is declared: once, as a field of a dataclass.

The command's flag, its help, its config key and its check are all made from that declaration.
"""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import Field, field, fields
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Group = TypeVar("Group")


class Option(NamedTuple):
    """What a flag and a config key need to know about a field.

    Attributes:
        kind: The type of one value. `str` also takes the types in `also`, from a config file.
        metavar: The word that stands for the value in `--help`.
        flag: The flag's spelling, where it is not the field's name.
        repeats: Whether the flag can be given more than once. The field is then a list.
        has_flag: False for an option that only a config file can give.
        off_help: The help of a second flag, `--no-NAME`, which sets the field to False.
        wanted: What a config file must give, in words, where `kind` does not say enough.
        check: Returns the value in its usual form, or raises an `InputError`.
        more: What the Python argument's documentation adds to `help`.
        panel: The flag's heading in `--help`, where it is not that of its group.
    """

    kind: type
    metavar: str | None
    help: str
    flag: str | None = None
    repeats: bool = False
    also: tuple[type, ...] = ()
    has_flag: bool = True
    off_help: str | None = None
    wanted: str | None = None
    check: Callable[[Any], Any] | None = None
    more: str = ""
    panel: str | None = None


def option(kind: type, metavar: str | None, help: str, **details: Any) -> Any:
    """A field that is None unless the user gives it. `details` are further fields of `Option`."""
    return field(default=None, metadata={"option": Option(kind, metavar, help, **details)})


def declared(group: Any) -> dict[str, Option]:
    """The options of a dataclass, by field name."""
    every_field: tuple[Field[Any], ...] = fields(group)
    return {each.name: each.metadata["option"] for each in every_field if each.metadata}


def given(group: Any) -> dict[str, Any]:
    """The options of a dataclass instance that the user gave."""
    values = {name: getattr(group, name) for name in declared(group)}
    return {name: value for name, value in values.items() if value is not None}


def apply_checks(group: Any) -> None:
    """Check each option that was given, and put it in its usual form."""
    for name in declared(group):
        value = getattr(group, name)
        if value is not None or getattr(type(group), name) is not None:
            object.__setattr__(group, name, checked(group, name, value))


def checked(group: Any, name: str, value: object) -> Any:
    """The value of one option in its usual form."""
    check = group.__dataclass_fields__[name].metadata["option"].check
    return check(value) if check else value


def flag_name(name: str, declaration: Option) -> str:
    """The flag of a field, such as `--time-unit` for `time_unit`."""
    return declaration.flag or "--" + name.replace("_", "-")


def with_arguments_of(
    group: Callable[Arguments, Group],
) -> Callable[[Callable[[Any, Group], None]], Callable[Concatenate[Any, Arguments], None]]:
    """Make a method that takes a dataclass of options take its fields, and document them."""

    def decorate(method: Callable[[Any, Group], None]) -> Any:
        def with_fields(self: Any, *values: Arguments.args, **named: Arguments.kwargs) -> None:
            try:
                signature.bind(self, *values, **named)
            except TypeError as error:
                raise TypeError(f"{method.__qualname__}() {error}") from None
            method(self, group(*values, **named))

        this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        parameters = inspect.signature(group).parameters.values()
        signature = inspect.Signature([this, *(p.replace(annotation=p.empty) for p in parameters)])
        with_fields.__signature__ = signature  # type: ignore[attr-defined]
        with_fields.__name__ = method.__name__
        with_fields.__qualname__ = method.__qualname__
        with_fields.__module__ = method.__module__
        with_fields.__doc__ = f"{method.__doc__}\n\nArgs:\n{_documentation(group)}"
        return with_fields

    return decorate


def _documentation(group: Any) -> str:
    paragraphs = []
    for name, declaration in declared(group).items():
        several = "Give one, or a list." if declaration.repeats else ""
        text = " ".join(filter(None, [f"{name}:", declaration.help, several, declaration.more]))
        paragraphs.append(
            textwrap.fill(text, 88, initial_indent=" " * 4, subsequent_indent=" " * 8)
        )
    return "\n".join(paragraphs)
