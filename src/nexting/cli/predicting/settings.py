"""The settings of `nexting predict`: from a TOML file, and from flags, which take precedence."""

import reprlib
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from nexting import checks
from nexting.data.options import LogOptions
from nexting.errors import InputError, unknown
from nexting.prediction.question import Question

MAX_CONFIG_BYTES = 10_000_000

_PLURALS = {"targets": "target", "horizons": "horizon", "inputs": "input", "questions": "question"}


def _question(table: object) -> Question:
    if not isinstance(table, dict) or "name" not in table:
        raise InputError("each question must be a [[question]] table with a name")
    keys = [field.name for field in fields(Question)]
    for key in table:
        if key not in keys:
            raise InputError(f"question {table['name']!r} has an {unknown('key', key, keys)}")
    return Question(**table)


_Item = TypeVar("_Item")
_OneOrMore = Annotated[list[_Item] | None, BeforeValidator(checks.listed)]


class Settings(BaseModel):
    """One field for each flag, and two more. None means that nothing was said."""

    model_config = ConfigDict(frozen=True, strict=True)

    target: _OneOrMore[str] = Field(default=None, description="a name in quotes, or a list of them")
    horizon: _OneOrMore[int | float | str] = Field(
        default=None, description='a number of rows, a duration such as "0.5s", or a list of them'
    )
    input: _OneOrMore[str] = Field(default=None, description="a name in quotes, or a list of them")
    question: _OneOrMore[Annotated[Question, BeforeValidator(_question)]] = None
    learner: str | None = None
    alpha: float | None = Field(default=None, description="a number")
    lam: float | None = Field(default=None, description="a number from 0 to 1")
    ranges: dict[str, list[float]] | None = Field(
        default=None, description="a table of name = [low, high]"
    )

    out: str | None = None
    surprise: bool = Field(default=False, description="true or false")
    report: str | None = None
    as_json: bool = Field(default=False, alias="json", description="true or false")
    save: str | None = None
    save_every: float = Field(default=60.0, description="a number of seconds")
    resume: str | None = None

    time: str | None = None
    rate: float | None = Field(default=None, description="a number of rows a second")
    episode: str | None = None
    missing: _OneOrMore[int | float | str] = Field(default=None, description="numbers or words")
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    day_first: bool | None = Field(default=None, description="true or false")
    time_unit: str | None = None
    header: int | None = Field(default=None, description="a line's number")
    sheet: str | int | None = Field(default=None, description="a name in quotes, or a number")

    @property
    def out_file(self) -> str | None:
        """`out`, unless that is standard output."""
        return None if self.out == "-" else self.out

    def overridden(self, flags: Mapping[str, Any]) -> Self:
        """These settings, with each flag that was given in the place of its key."""
        given = {key: value for key, value in flags.items() if value is not None}
        settings = self.model_copy(update={k: given[k] for k in _FIELDS if k in given})
        checks.positive("--save-every", settings.save_every)
        if "save_every" in given and settings.save is None:
            raise InputError("--save-every needs --save, which names the checkpoint")
        return settings

    def log_options(self) -> LogOptions:
        """Those that say how to read the log."""
        keys = [field.name for field in fields(LogOptions) if field.name in _FIELDS]
        return LogOptions(**{key: getattr(self, key) for key in keys})


_FIELDS = Settings.model_fields
_BY_KEY = {field.alias or name: field for name, field in _FIELDS.items()}


def read_config(path: str) -> Settings:
    """Read a TOML file whose keys are the names of flags."""
    try:
        settings = _validated(_respelled(_parsed(path)))
        settings.log_options()
    except InputError as error:
        raise InputError(f"cannot use the config {path}: {error}") from error
    return settings


def _parsed(path: str) -> dict[str, Any]:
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


def _respelled(table: dict[str, Any]) -> dict[str, Any]:
    """A key may be spelled as the flag is, or as the argument in Python is."""
    spellings: dict[str, str] = {}
    for written in table:
        key = _PLURALS.get(written, written.replace("-", "_"))
        if key not in _BY_KEY:
            raise unknown("key", written, [key.replace("_", "-") for key in _BY_KEY])
        if key in spellings:
            raise InputError(f"{spellings[key]!r} and {written!r} are one key; keep one of them")
        spellings[key] = written
    return {key: table[written] for key, written in spellings.items()}


def _validated(table: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            raise cause from None
        key = str(fault["loc"][0])
        wanted = _BY_KEY[key].description or "text in quotes"
        raise InputError(f"{key} is {reprlib.repr(table[key])}; it must be {wanted}") from error
