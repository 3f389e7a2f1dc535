"""A TOML file of options, whose keys are the names of flags."""

import reprlib
import tomllib
from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from nexting import checks
from nexting.data.options import ReadOptions
from nexting.errors import InputError, unknown
from nexting.options import Option, declared, flag_name, given
from nexting.pipeline.options import PredictorOptions, RunOptions
from nexting.prediction.question import Question

MAX_CONFIG_BYTES = 10_000_000

_KIND_WORDS = {
    str: "text in quotes",
    float: "a number",
    int: "a whole number",
    bool: "true or false",
}


class Config(NamedTuple):
    """All the options of a run."""

    predictor: PredictorOptions
    run: RunOptions
    reading: ReadOptions

    def overridden_by(self, flags: "Config") -> "Config":
        """These options, with each one that `flags` gives in its place."""
        pairs: Iterable[tuple[Any, Any]] = zip(self, flags, strict=True)
        return Config._make(replace(own, **given(other)) for own, other in pairs)


_GROUPS = (PredictorOptions, RunOptions, ReadOptions)
_OPTIONS = {name: option for group in _GROUPS for name, option in declared(group).items()}


def _key_of(name: str, option: Option) -> str:
    return flag_name(name, option).partition("/")[0].removeprefix("--")


KEYS = {_key_of(name, option): name for name, option in _OPTIONS.items()}
"""Each key as its flag is spelled, and the field that it sets."""


def read_config(path: str) -> Config:
    """Read a config file. A key may also be spelled as the argument in Python is."""
    try:
        values = _by_field(_parse(path))
        if "questions" in values:
            values["questions"] = [_question(table) for table in values["questions"]]
        return Config._make(
            group(**{name: values[name] for name in declared(group) if name in values})
            for group in _GROUPS
        )
    except InputError as error:
        raise InputError(f"cannot use the config {path}: {error}") from error


def _parse(path: str) -> dict[str, Any]:
    try:
        with Path(path).open("rb") as stream:
            content = stream.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(error.strerror) from error
    if len(content) > MAX_CONFIG_BYTES:
        raise InputError(f"it is past the limit of {MAX_CONFIG_BYTES:,} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeError as error:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not TOML: {error}") from error


def _by_field(table: dict[str, Any]) -> dict[str, Any]:
    spellings: dict[str, str] = {}
    values = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        name = KEYS.get(key.removeprefix("no-"), written.replace("-", "_"))
        if name not in _OPTIONS or (key.startswith("no-") and not _OPTIONS[name].off_help):
            raise unknown("key", written, KEYS)
        if spellings.setdefault(name, written) != written:
            raise InputError(f"{spellings[name]!r} and {written!r} are one key; keep one of them")
        if not key.startswith("no-"):
            values[name] = _typed(written, value, _OPTIONS[name])
        elif checks.flag(written, value):
            values[name] = False
    return values


def _typed(key: str, value: object, option: Option) -> Any:
    """The value, if it has the option's type. An option that repeats gets a list."""
    kinds = {option.kind, *option.also, *([int] if option.kind is float else [])}
    items = value if option.repeats and isinstance(value, list) else [value]
    if not all(type(item) in kinds for item in items):
        wanted = option.wanted or _KIND_WORDS[option.kind]
        or_many = ", or a list of those" if option.repeats else ""
        raise InputError(f"{key} is {reprlib.repr(value)}; it must be {wanted}{or_many}")
    return items if option.repeats else value


def _question(table: dict[str, Any]) -> Question:
    if "name" not in table:
        raise InputError("each question must be a [[question]] table with a name")
    keys = [field.name for field in fields(Question)]
    for key in table:
        if key not in keys:
            raise InputError(f"question {table['name']!r} has an {unknown('key', key, keys)}")
    return Question(**table)
