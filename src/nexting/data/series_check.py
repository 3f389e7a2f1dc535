"""Refusing a table in long format, whose signals would otherwise be merged into one."""

import re
import shlex
from collections.abc import Mapping

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.data.cells import Labels, Tag, column_labels
from nexting.data.detection import VALUE_NAME, repeats_rows, sample_numbers, sample_seconds
from nexting.data.names import listed
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import Chunk, Sample, Schema
from nexting.errors import InputError

_SERIES_NAME = re.compile(
    r"_?(entity|sensor|series|metric|tag|signal|channel|variable|parameter|field|measurement|topic"
    r"|device|station|node|host|name|key|probe|meter|unit(?=.))[ _]?(id|name|no|nr|num|number)?|id",
    re.IGNORECASE,
)
_FEWEST_CHANGES = 10
_SMOOTHER = 0.2


class SeriesCheck:
    """Looks for a column that names the signal on each row. There are two signs of one:

    - Its label changes on most rows, and it is a format's tag or passes `_are_series`.
    - It is named like `sensor`, has several labels, and stands beside a column named like `value`.
      In a stacked export the second label may come late, so this is watched to the end.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, schema: Schema, sample: Sample, request: Request, options: ReadOptions
    ) -> None:
        self._watched: dict[str, str] = {}
        self._places = schema.places()
        if options.series or not schema.time or not schema.signals:
            return
        cells = dict(zip(schema.columns, sample.columns, strict=True))
        worded = [*schema.text, *schema.labelled]
        seconds = sample_seconds(schema.time, cells, schema.decimal)
        if repeats_rows(schema, cells, np.diff(seconds)):
            return
        numbers = {
            name: sample_numbers(cells[name], schema)
            for name in schema.signals
            if name not in schema.labelled
        }
        whole = [name for name, values in numbers.items() if _may_be_ids(values)]
        candidates = [name for name in (*worded, *whole) if name not in request.named]
        candidates.sort(key=lambda name: not _SERIES_NAME.fullmatch(name))
        tags = [name for name in worded if any(type(cell) is Tag for cell in cells[name][:1])]
        for name in candidates:
            series = column_labels(cells[name])
            if _alternates(series) and (
                name in tags or _are_series(name, series, seconds, numbers)
            ):
                raise _long_format(name, series)
        has_values = any(map(VALUE_NAME.fullmatch, schema.numbers))
        named = [name for name in candidates if name in worded and _SERIES_NAME.fullmatch(name)]
        if not schema.episode:
            self._watched = {name: "" for name in named if has_values or name in tags}
            self.add(Chunk(sample.columns, range(sample.n_rows)))

    def add(self, chunk: Chunk) -> None:
        """Look at further rows."""
        for name, first in self._watched.items():
            found = np.append(first, column_labels(chunk.columns[self._places[name]])).astype(
                object
            )
            distinct = [text for text in pd.unique(found) if text and text != name]
            if len(distinct) > 1:
                raise _long_format(name, np.array(distinct, object))
            self._watched[name] = distinct[0] if distinct else ""


@np.errstate(all="ignore")
def _may_be_ids(values: Floats) -> bool:
    return not (values % 1).any() and 2 * len(np.unique(values)) <= len(values)


def _alternates(series: Labels) -> bool:
    """Whether a few labels change on most rows."""
    changes = (series[1:] != series[:-1]) & (series[1:] != "") & (series[:-1] != "")
    are_few = 2 * len(set(series)) <= len(series)
    return are_few and bool(changes.sum() >= max(_FEWEST_CHANGES, len(changes) / 2))


@np.errstate(all="ignore")
def _are_series(name: str, series: Labels, seconds: Floats, numbers: Mapping[str, Floats]) -> bool:
    """Whether a column alternates because its rows belong to different series.

    That takes two of three signs: the time stands still where it changes, it is named like
    `sensor`, and the values are smooth only within its labels. For text, the first is enough.
    """
    changes = series[1:] != series[:-1]
    repeats = pd.DataFrame({"series": series, "seconds": seconds}).duplicated()
    shares_times = bool((np.diff(seconds) == 0)[changes].mean() > 0.3 and repeats.mean() < 0.1)
    is_named = bool(_SERIES_NAME.fullmatch(name))
    if not (shares_times or is_named):
        return False
    others = {other: values for other, values in numbers.items() if other != name}
    if shares_times and (is_named or name not in numbers):
        return True
    if is_named and any(map(VALUE_NAME.fullmatch, others)):
        return True
    return any(_separates(series, values) for values in others.values())


def _separates(series: Labels, values: Floats) -> bool:
    """Whether a column's steps are far smaller within each series than from row to row."""
    column = pd.Series(values)
    within = column.groupby(series).diff().abs().median()
    return bool(0 < within < _SMOOTHER * column.diff().abs().median())


def _long_format(name: str, series: Labels) -> InputError:
    found = [str(text) for text in pd.unique(series) if text]
    return InputError(
        f"it is in long format: {name!r} names the signal on each row ({listed(found)}); "
        f"give --series {shlex.quote(name)}"
    )
