"""A log's size, ranges and missing values, gathered in one pass."""

import math
from collections import Counter
from dataclasses import dataclass, field

from nexting.logs.reading import FileLog
from nexting.logs.roles import SAMPLE_ROWS


@dataclass
class Survey:
    """What `nexting inspect` shows of the whole log. `first` and `last` are times as written."""

    rows: int = 0
    first: str = ""
    last: str = ""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    missing: Counter[str] = field(default_factory=Counter)
    blank_at_first: set[str] = field(default_factory=set)


def survey(log: FileLog) -> Survey:
    """Read a log to its end."""
    found = Survey(blank_at_first=set(log.columns))
    for frame, stamps, _, _ in log.blocks():
        early = frame.iloc[: max(SAMPLE_ROWS - found.rows, 0)]
        found.blank_at_first -= set(early.columns[early.notna().any()])
        found.rows += len(frame)
        if stamps is not None:
            found.first, found.last = found.first or stamps[0], stamps[-1]
        for name, column in frame.items():
            found.missing[str(name)] += int(column.isna().sum())
            if column.dtype.kind == "f" and name != log.roles.time and column.count():
                low, high = found.ranges.get(str(name), (math.inf, -math.inf))
                found.ranges[str(name)] = min(low, column.min()), max(high, column.max())
    return found
