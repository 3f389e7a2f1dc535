"""Refusing a table in long format, whose signals would otherwise be merged into one."""

import re
import shlex

import numpy as np
import pandas as pd

from nexting.data.cells import Labels, column_labels
from nexting.data.decoding import Chunk
from nexting.data.detection import VALUE_NAME, sample_seconds
from nexting.data.names import listed
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import Sample, Schema
from nexting.errors import InputError

_SERIES_NAME = re.compile(
    r"_?(entity|sensor|series|metric|tag|signal|channel|variable|parameter|field|measurement|topic"
    r"|device|station|node|host|name|key)[ _]?(id|name)?|id",
    re.IGNORECASE,
)
_FEWEST_CHANGES = 10


class SeriesCheck:
    """Looks for a column that names the signal on each row. There are two signs of one:

    - Its label changes on most rows, often while the time stands still.
    - It is named like `sensor`, has several labels, and stands beside a column named like `value`.
      In a stacked export the second label may come late, so this is watched to the end.
    """

    def __init__(
        self, schema: Schema, sample: Sample, request: Request, options: ReadOptions
    ) -> None:
        self._watched: dict[str, str] = {}
        self._places = schema.places()
        if options.series or not schema.time or not schema.signals:
            return
        cells = dict(zip(schema.columns, sample.columns, strict=True))
        named_like_series = [n for n in schema.columns if _SERIES_NAME.fullmatch(n)]
        candidates = [*schema.text, *(name for name in named_like_series if name in schema.signals)]
        seconds = sample_seconds(schema.time, cells, schema.decimal) if candidates else np.empty(0)
        interleaved = [
            name for name in candidates if _is_interleaved(column_labels(cells[name]), seconds)
        ]
        if interleaved := [name for name in interleaved if name not in request.named]:
            named = [name for name in interleaved if name in named_like_series] or interleaved
            raise _long_format(named[0], column_labels(cells[named[0]]))
        if any(map(VALUE_NAME.fullmatch, schema.numbers)) and not schema.episode:
            self._watched = {name: "" for name in named_like_series if name in schema.text}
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
def _is_interleaved(series: Labels, seconds: np.ndarray) -> bool:
    changes = (series[1:] != series[:-1]) & (series[1:] != "") & (series[:-1] != "")
    if changes.sum() < max(_FEWEST_CHANGES, len(changes) / 2) or 2 * len(set(series)) > len(series):
        return False
    stands_still = np.diff(seconds) == 0
    repeats = pd.DataFrame({"series": series, "seconds": seconds}).duplicated()
    return bool(stands_still[changes].mean() > 0.3 and repeats.mean() < 0.1)


def _long_format(name: str, series: Labels) -> InputError:
    found = [str(text) for text in pd.unique(series) if text]
    return InputError(
        f"it is in long format: {name!r} names the signal on each row ({listed(found)}); "
        f"give --series {shlex.quote(name)}"
    )
