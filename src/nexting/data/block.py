"""The one form in which rows leave this package."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Floats
from nexting.data.labels import Labels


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
    """

    values: Floats
    seconds: Floats
    starts: Bools
    labels: Mapping[str, Labels]
    lines: Any
    stamps: Any = None
    times: Any = None
    progress: float = 0.0

    def rows(self, rows: slice) -> "Block":
        """A view of some of the rows."""
        return self._replace(
            values=self.values[rows],
            seconds=self.seconds[rows],
            starts=self.starts[rows],
            labels={name: labels[rows] for name, labels in self.labels.items()},
            lines=self.lines[rows],
            stamps=None if self.stamps is None else self.stamps[rows],
            times=None if self.times is None else self.times[rows],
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
