"""Frames and rows that a program passes to a predictor, call by call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats
from nexting.data.decoding import Decoder, RowDecoder
from nexting.data.detection import decide_schema
from nexting.data.frames import frame_chunk, frame_sample
from nexting.data.log import ReadingState
from nexting.data.log_warnings import Topic, WarningCounter
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import Block, Sample, Schema
from nexting.data.time import Clock
from nexting.errors import InputError

_MOST_LAYOUTS = 64


def first_reading(sample: Sample, options: ReadOptions, request: Request) -> ReadingState:
    """Decide from the first frame or row."""
    schema = decide_schema(sample, options, request)
    if schema.newest_first and schema.time:
        raise InputError(
            f"the rows are newest first, so the past would be predicted; sort them by "
            f"{schema.time.name!r}, or give time=False"
        )
    return ReadingState.first(schema, WarningCounter())


def row_sample(row: Mapping[Any, Any]) -> Sample:
    """One row as a sample."""
    return Sample(list(map(str, row)), [np.fromiter([cell], object) for cell in row.values()])


def read_episodes(
    columns: Mapping[str, "pd.Series[Any]"], rate: float | None
) -> tuple[Bools, float | None]:
    """The rows that start episodes, and the rate, from a `time`, an `episode` or both.

    A time keeps its series' name, which may give its unit.
    """
    names: dict[str, Any] = {role: role for role in columns}
    if "time" in columns and columns["time"].name not in (None, "episode"):
        names["time"] = str(columns["time"].name)
    frame = pd.DataFrame({names[role]: column.array for role, column in columns.items()})
    reading = first_reading(frame_sample(frame), ReadOptions(**names, rate=rate), Request())
    return PythonRows(reading, [], [], []).block(frame).starts, reading.schema.rate


def read_seconds(stamps: NDArray[Any], reading: ReadingState) -> Floats:
    """Some further stamps of a log that has a time, in seconds. Its clock does not move."""
    schema = replace(reading.schema, episode=None)
    spare = replace(reading, schema=schema, clock=Clock(schema, WarningCounter()))
    return PythonRows(spare, [], [], []).block(pd.DataFrame({schema.time_name: stamps})).seconds


class _Decoding(NamedTuple):
    """How the frames or rows with one list of columns are read."""

    schema: Schema
    decoder: Any


class PythonRows:
    """Reads the columns `numbers` and `labels` from each frame or row, on one clock.

    Later frames and rows may order and spell their columns differently, and may lack the time and
    the episode. Only what would stop learning is warned of: the caller can see its own data.
    """

    def __init__(
        self,
        reading: ReadingState,
        numbers: Sequence[str],
        labels: Sequence[str],
        missing: Sequence[str],
    ) -> None:
        self._clock = reading.clock
        self._clock.warnings = WarningCounter("row", at_once=[Topic.NOT_LEARNING])
        self._clock.finds_gaps = True
        self._label_numbers = reading.labels
        self._numbers = numbers
        self._labels = labels
        self._options = ReadOptions(missing=missing, day_first=_day_first(reading.schema))
        self._earlier = _as_read(reading.schema, numbers, labels)
        self._layouts: dict[object, _Decoding] = {}
        self._current: _Decoding | None = None
        self._current_key: object = None

    def block(self, frame: pd.DataFrame) -> Block:
        """A frame's rows. A frame that is refused changes nothing."""
        key = (*frame.columns, *(dtype.kind for dtype in frame.dtypes))
        if key not in self._layouts:
            schema = self._schema(frame_sample(frame))
            decoder = Decoder(
                schema, self._numbers, self._clock, Request.max_magnitude, self._label_numbers
            )
            self._remember(key, _Decoding(schema, decoder))
        block: Block = self._use(key).decode_strictly(frame_chunk(frame))
        return block

    def row_decoder(self, row: Mapping[Any, Any]) -> RowDecoder:
        """The decoder for the rows that have this one's keys."""
        if self._current and row.keys() == self._current_key:
            return self._current.decoder  # type: ignore[no-any-return]
        key = frozenset(row)
        if key not in self._layouts:
            schema = self._schema(row_sample(row))
            decoder = RowDecoder(
                schema,
                self._numbers,
                self._clock,
                Request.max_magnitude,
                self._label_numbers,
                [*row],
            )
            self._remember(key, _Decoding(schema, decoder))
        found: RowDecoder = self._use(key)
        if self._clock.parser:
            self._clock.parser.is_live = True
        return found

    def _schema(self, sample: Sample) -> Schema:
        schema = decide_schema(sample, self._options, Request(), self._earlier)
        for name in (*self._numbers, *self._labels):
            if name not in schema.columns and name not in self._label_numbers.labelled:
                raise InputError(
                    f"column {name!r} is absent, and the predictor reads it; "
                    "give it, as NaN where it has no value"
                )
        return replace(schema, labels=tuple(dict.fromkeys([*schema.labels, *self._labels])))

    def _remember(self, key: object, layout: _Decoding) -> None:
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        self._layouts[key] = layout

    def _use(self, key: object) -> Any:
        layout = self._layouts[key]
        if layout is not self._current:
            self._clock.use_format(layout.schema)
            self._current = layout
            self._current_key = key
        return layout.decoder


def _day_first(schema: Schema) -> bool | None:
    return schema.time.day_first if schema.time else None


def _as_read(schema: Schema, numbers: Sequence[str], labels: Sequence[str]) -> Schema:
    """The schema of what `read_log` would give: the time is no longer in the file's own unit."""
    time = schema.time and replace(schema.time, unit=None)
    episode = [schema.episode] if schema.episode else []
    return replace(
        schema,
        numbers=tuple(numbers),
        signals=tuple(numbers),
        labels=(*labels, *episode),
        time=time,
        decimal=None,
    )
