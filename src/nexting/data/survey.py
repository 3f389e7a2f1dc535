"""A log's size, ranges and missing values, gathered in one pass."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from nexting.arrays import Floats
from nexting.data.blocks import Block
from nexting.data.roles import SAMPLE_ROWS


@dataclass
class Summary:
    """One column over the whole log. `changes` counts values that differ from the one before."""

    low: float = math.inf
    high: float = -math.inf
    changes: int = 0
    missing: int = 0
    blank_at_first: bool = True
    _last: float = math.nan

    def add(self, values: Floats) -> None:
        """Take in the column's next numbers."""
        if len(known := values[~np.isnan(values)]):
            self.low, self.high = min(self.low, known.min()), max(self.high, known.max())
            before = np.append(known[0] if math.isnan(self._last) else self._last, known[:-1])
            self.changes += int(np.count_nonzero(known != before))
            self._last = known[-1]


@dataclass
class Survey:
    """What `nexting inspect` shows of the whole log. `first` and `last` are times as written."""

    rows: int = 0
    first: str = ""
    last: str = ""
    columns: dict[str, Summary] = field(default_factory=lambda: defaultdict(Summary))

    def add(self, block: Block) -> None:
        """Take in the log's next block."""
        if block.stamps is not None:
            self.first, self.last = self.first or block.stamps[0], block.stamps[-1]
        for name, column in block.frame.items():
            summary, absent = self.columns[str(name)], column.isna().to_numpy()
            summary.missing += int(absent.sum())
            summary.blank_at_first &= bool(absent[: max(SAMPLE_ROWS - self.rows, 0)].all())
            if column.dtype.kind == "f":
                summary.add(column.to_numpy())
        self.rows += len(block.lines)
