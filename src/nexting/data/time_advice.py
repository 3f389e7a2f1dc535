"""Warnings about a clock that was probably misread, each with the flag that would mend it."""

import reprlib

import numpy as np

from nexting.data.durations import duration_in_words
from nexting.data.labels import label
from nexting.data.log_warnings import warn
from nexting.data.options import ReadOptions
from nexting.data.schema import Sample, Schema
from nexting.data.time_detection import Cells, name_evidence, sample_seconds

_SLOW_STEP = 5.0  # seconds. A bare number that steps by this much is often in a smaller unit.
_SINCE_1990 = 6.3e8  # seconds from 1970


def advise_on_time(schema: Schema, sample: Sample, options: ReadOptions) -> None:
    """Warn if the sample suggests that the time needs `--time-unit` or `--time-format`."""
    cells = dict(zip(schema.columns, sample.columns, strict=True))
    if schema.time and not options.rate:
        _advise_on_unit(schema, cells)
    if not schema.time and options.time is None:
        _advise_on_format(schema, cells)


def _advise_on_unit(schema: Schema, cells: Cells) -> None:
    """A bare number is read as seconds. Say so where that gives a suspiciously slow log."""
    time = schema.time
    if not time or time.kind != "number" or time.unit or time.name_unit or not schema.rate:
        return
    is_slow = schema.rate * _SLOW_STEP <= 1
    if is_slow and np.nanmax(sample_seconds(time, cells, schema.decimal)) < _SINCE_1990:
        warn(
            f"{time.name!r} has no unit, so it is read as seconds, with a row every "
            f"{duration_in_words(1 / schema.rate)}; if that is wrong, give --time-unit, "
            "such as ms or us"
        )


def _advise_on_format(schema: Schema, cells: Cells) -> None:
    for name in schema.text:
        first = next(filter(None, map(label, cells[name])), "")
        if (name_evidence(name) or "date" in name.lower()) and any(map(str.isdigit, first)):
            warn(
                f"{name!r} is named like a time, but {reprlib.repr(first)} is in no known format; "
                "to use it, give --time-format"
            )
            return
