"""How an option is declared: once, as a field of a dataclass.

The command's flag, its help, its config key and its check are all made from that declaration.
"""

from collections.abc import Callable
from dataclasses import Field, field, fields
from typing import Any, NamedTuple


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
    options = declared(group)
    for name, value in given(group).items():
        if check := options[name].check:
            object.__setattr__(group, name, check(value))


def flag_name(name: str, declaration: Option) -> str:
    """The flag of a field, such as `--time-unit` for `time_unit`."""
    return declaration.flag or "--" + name.replace("_", "-")
