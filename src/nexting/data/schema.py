"""The types that all stages share: a `Sample` decides a `Schema`, and rows leave as `Block`s."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting import checks
from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section
from nexting.data.cells import Labels
from nexting.data.stamps import UNITS, TimeFormat
from nexting.errors import InputError

SAMPLE_ROWS = 1000
"""The only look-ahead: a schema is decided from at most this many rows."""


@dataclass
class Sample:
    """The first rows of a table, before any cell is parsed.

    Attributes:
        header: A name for each column, empty where it has none.
        columns: Each column's cells: text, or typed values.
        units: The row under the header, if there is one.
        rate: The rows a second that a title or a comment states, if one does.
        read_all: Gives the cells of the whole table in chunks, by position. None for a stream.
    """

    header: list[str]
    columns: list[NDArray[Any]]
    units: tuple[str, ...] = ()
    rate: float | None = None
    read_all: "Callable[[Schema], Iterable[Any]] | None" = None

    @property
    def n_rows(self) -> int:
        return len(self.columns[0]) if self.columns else 0


@dataclass(frozen=True)
class Schema:
    """The columns, their roles, the rate and the formats. `decide_schema` makes it.

    Attributes:
        columns: A distinct name for every column, in the source's order.
        numbers: The columns that hold numbers: the signals, counters and those blank at first.
        signals: The default inputs.
        labelled: Those of the numbers whose cells are labels, each with its labels in the sample.
            A block holds the number of each label.
        switches: Those in which words such as on and off are 1 and 0.
        open_switches: The switches that showed only one state, and may have more than two.
        excluded: The columns that the user said are not inputs.
        labels: The columns that are kept as text, the episode's among them.
        text: The columns that are left out.
        rate: Rows a second.
        step: The usual seconds between stamps, against which gaps are judged.
        days_a_week: How many days of the week have rows, such as 5 in a log of working days.
        sample_rows: How many rows all this was decided from.
        decimal: The decimal mark, if it was given or some cell showed it.
        assumes_decimal: Whether the next file has that mark too, unless its cells show another.
        with_hundreds: While it is not known, the columns in which `1.234` is ambiguous.
        missing: The words and numbers that the user said mean "no value".
        newest_first: Whether the time runs backward.
        drops_repeats: Whether a row with the time and the numbers of the last one is left out.
    """

    columns: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()
    labelled: dict[str, tuple[str, ...]] = field(default_factory=dict)
    switches: tuple[str, ...] = ()
    open_switches: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    time: TimeFormat | None = None
    episode: str | None = None
    rate: float | None = None
    step: float | None = None
    days_a_week: int = 7
    sample_rows: int = SAMPLE_ROWS
    decimal: str | None = None
    assumes_decimal: bool = False
    with_hundreds: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    newest_first: bool = False
    drops_repeats: bool = False

    @property
    def time_name(self) -> str | None:
        return self.time.name if self.time else None

    @property
    def readings(self) -> list[str]:
        """The name of each of the `numbers`, or an empty one where its cells are words."""
        words = {*self.labelled, *self.open_switches}
        return ["" if name in words else name for name in self.numbers]

    def places(self) -> dict[str, int]:
        """The position of each column in a row."""
        return {name: place for place, name in enumerate(self.columns)}

    @classmethod
    def restore(cls, state: Section) -> "Schema":
        """The schema in a section that holds what `to_json` gave."""
        schema: Schema = from_json(state.value("schema"), cls, "schema")
        checks.whole_number("days_a_week", schema.days_a_week, 1, 7)
        checks.choice("decimal", schema.decimal or ".", ".", ",")
        for size in (schema.rate, schema.step):
            checks.positive("the rate or the step", 1 if size is None else size)
        if schema.time and not (schema.time.parts and schema.time.unit in (None, *UNITS)):
            raise InputError("its time has no column, or an unknown unit")
        return schema


class Chunk(NamedTuple):
    """Some rows of a table, as its format gave them.

    Attributes:
        columns: The cells of each column, by its position in a row.
        lines: What messages call each row.
        progress: The fraction of the source that has been read.
        frame: The frame that the cells came from, if any. Its stamps still have their time zone.
    """

    columns: Sequence[NDArray[Any]] | Mapping[int, NDArray[Any]]
    lines: Any
    progress: float = 0.0
    frame: pd.DataFrame | None = None


class Block(NamedTuple):
    """One row or many, in order. Nothing after this point parses or cleans them.

    Attributes:
        values: `[row, column]`, with NaN where a value is missing.
        seconds: Each row's time, with NaN where it has none.
        starts: The rows that start episodes.
        labels: The columns that are kept as text, by name. A blank label is empty.
        lines: What messages call each row: its line, its number or its index in a frame.
        stamps: Each row's time as the source gave it, if there is a time column.
        times: The same, parsed: numbers, `datetime64` or `timedelta64`. Files and frames only.
        progress: The fraction of the source that has been read, or 0 if that is not known.
        held: If the rows are resampled, the `values` that only repeat an older sample.
    """

    values: Floats
    seconds: Floats
    starts: Bools
    labels: Mapping[str, Labels]
    lines: Any
    stamps: Any = None
    times: Any = None
    progress: float = 0.0
    held: Bools | None = None

    def rows(self, rows: slice) -> "Block":
        """A view of some of the rows."""
        by_row = ("values", "seconds", "starts", "lines", "stamps", "times", "held")
        parts = {n: getattr(self, n)[rows] for n in by_row if getattr(self, n) is not None}
        labels = {name: texts[rows] for name, texts in self.labels.items()}
        return self._replace(labels=labels, **parts)

    @staticmethod
    def joined(blocks: "Sequence[Block]") -> "Block":
        """The rows of several blocks as one. The parsed `times` are left out."""
        if len(blocks) == 1:
            return blocks[0]
        values, seconds, starts, labels, lines, *_ = zip(*blocks, strict=True)
        stamps = [text for block in blocks for text in block.stamp_texts() or ()]
        return Block(
            np.concatenate(values),
            np.concatenate(seconds),
            np.concatenate(starts),
            {name: np.concatenate([each[name] for each in labels]) for name in labels[0]},
            np.concatenate(lines),
            np.array(stamps, object) if stamps else None,
        )

    def stamp_texts(self) -> list[str] | None:
        """Each row's time as text, for outputs. It is empty where the row has no time."""
        stamps = self.stamps
        if stamps is None:
            return None
        if isinstance(stamps, np.ndarray):
            stamps = pd.Index(stamps) if stamps.dtype.kind in "mM" else stamps.tolist()
        return [stamp if type(stamp) is str else _as_text(stamp) for stamp in stamps]


def _as_text(stamp: object) -> str:
    text = str(stamp)
    return "" if text in ("None", "nan", "NaT", "<NA>") else text


# What was decided, as a checkpoint stores it


def to_json(value: Any) -> Any:
    """Dataclasses, mappings and lists as JSON values. NaN becomes None.

    A mapping becomes a list of pairs, since its keys could be any text.
    """
    if is_dataclass(value):
        return {member.name: to_json(getattr(value, member.name)) for member in fields(value)}
    if isinstance(value, Mapping | tuple | list):
        return list(map(to_json, value.items() if isinstance(value, Mapping) else value))
    return None if value != value else value


def from_json(value: Any, kind: Any, name: str) -> Any:
    """What `to_json` was given, which had the type `kind`. Any other value is refused."""
    origin = get_origin(kind)
    inner = get_args(kind)
    if NoneType in inner:
        return None if value is None else from_json(value, inner[0], name)
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        return kind(**{f.name: from_json(value.get(f.name), f.type, f.name) for f in fields(kind)})
    if origin in (tuple, list) and isinstance(value, tuple | list):
        return origin(from_json(item, inner[0], name) for item in value)
    if origin is dict and all(len(pair) == 2 for pair in from_json(value, list[list[Any]], name)):
        return {from_json(key, str, name): from_json(item, inner[1], name) for key, item in value}
    if kind is float and value is None:
        return math.nan
    if kind in (bool, int, float, str) and isinstance(value, kind):
        return value
    if kind is Any or (origin is Literal and isinstance(value, str) and value in inner):
        return value
    raise InputError(f"its {name} is missing or of the wrong type")


def stored_names(state: Section, key: str) -> tuple[str, ...]:
    """A list of text from a checkpoint."""
    return tuple(from_json(state.value(key), list[str], key))


def stored_positive(state: Section, key: str) -> float | None:
    """An optional number above 0 from a checkpoint."""
    return checks.positive(key, state.value(key)) if key in state else None
