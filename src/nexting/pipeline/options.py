"""The options of `nexting predict`, and the TOML file that can give them.

Those of the predictor are declared in `Settings`, and those for reading in `ReadOptions`.
"""

import reprlib
import tomllib
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nexting import checks
from nexting.data.options import ReadOptions
from nexting.errors import InputError, unknown
from nexting.files import FORCE_HELP
from nexting.options import Option, apply_checks, declared, flag_name, given, option
from nexting.prediction.settings import Settings

MAX_CONFIG_BYTES = 10_000_000

_KIND_WORDS = {
    str: "text in quotes",
    float: "a number",
    int: "a whole number",
    bool: "true or false",
}


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What a run writes and prints, and where it starts from."""

    out: str | None = option(str, "FILE", "Write the predictions as CSV; - for standard output.")
    report: str | None = option(str, "FILE.html", "Write a page that shows whether to trust them.")
    json: bool | None = option(bool, None, "Print the scores as JSON.")
    events: str | None = option(
        str, "FILE", "Add a JSON line when an alarm starts or ends, or the stream falls silent."
    )
    serve: int | None = option(
        int, "PORT", "On 127.0.0.1, serve the report so far, and /metrics for Prometheus."
    )
    save: str | None = option(
        str, "FILE", "Save the model at intervals, at the end, and when a signal stops the run."
    )
    save_every: float | None = option(
        float,
        "SECONDS",
        "The time between saves. By default, 60.",
        check=partial(checks.positive, "--save-every"),
    )
    force: bool | None = option(bool, None, FORCE_HELP)
    resume: str | None = option(str, "FILE", "Continue from a saved model, with its settings.")
    frozen: bool | None = option(bool, None, "Predict without learning. It needs --resume.")
    repeat: bool | None = option(bool, None, "Learn rows again that the model has learned.")
    each: bool | None = option(
        bool, None, "Give each file its own model. --out, --report and --save are then folders."
    )
    workers: int | None = option(int, "N", "With --each: threads. By default, one for each core.")
    scheduler: str | None = option(str, "ADDRESS", "With --each: run on this Dask scheduler.")

    def __post_init__(self) -> None:
        apply_checks(self)


class Config(NamedTuple):
    """All the options of a run. `asked` has the arguments of `Predictor` that were given."""

    asked: dict[str, Any]
    run: RunOptions
    reading: ReadOptions


_GROUPS = (Settings, RunOptions, ReadOptions)  # Where two declare a name, the later one has it.
_OPTIONS = {name: option for group in _GROUPS for name, option in declared(group).items()}


def _key_of(name: str, option: Option) -> str:
    return flag_name(name, option).partition("/")[0].removeprefix("--")


KEYS = {_key_of(name, option): name for name, option in _OPTIONS.items()}
"""Each key as its flag is spelled, and the field that it sets."""


def with_config_file(flags: Config, path: str | None) -> Config:
    """The options of a config file, if there is one, and the flags, which take precedence."""
    config = flags
    if path:
        asked, run, reading = read_config(path)
        run = replace(run, **given(flags.run))
        config = Config(asked | flags.asked, run, replace(reading, **given(flags.reading)))
    if flags.run.save_every and config.run.save is None:
        raise InputError("--save-every needs --save, which names the checkpoint")
    if config.run.frozen and config.run.resume is None:
        raise InputError("--frozen needs --resume: a new model has learned nothing to keep")
    return config


def read_config(path: str) -> Config:
    """Read a config file. A key may also be spelled as the argument in Python is."""
    try:
        values = _by_field(_parse(path))
        if "questions" in values:
            values["questions"] = [_question(table) for table in values["questions"]]
        run = _take(RunOptions, values)
        reading = _take(ReadOptions, values)
        return Config(values, run, reading)
    except InputError as error:
        raise InputError(f"cannot use the config {path}: {error}") from error


def _take(group: type, values: dict[str, Any]) -> Any:
    """Remove a group's options from `values`, and return them as an instance of the group."""
    return group(**{name: values.pop(name) for name in declared(group) if name in values})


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


def _question(table: dict[str, Any]) -> object:
    from nexting.prediction.targets import Question  # `--help` must not wait for pandas.

    if "name" not in table:
        raise InputError("each question must be a [[question]] table with a name")
    keys = [field.name for field in fields(Question)]
    for key in table:
        if key not in keys:
            raise InputError(f"question {table['name']!r} has an {unknown('key', key, keys)}")
    return Question(**table)
