"""A stream of any length, kept in a bounded number of bins."""

from collections.abc import Sequence

import numpy as np

from nexting.arrays import Floats, Ints

MAX_BINS = 10_000


def bin_width(rows: int) -> int:
    """The rows in a bin. It is a power of ten, so an axis has its ticks where bins start.

    >>> bin_width(10_000), bin_width(10_001)
    (1, 10)
    """
    width = 1
    while rows > width * MAX_BINS:
        width *= 10
    return width


class Timeline:
    """Each series' least value, greatest value, sum and count, bin by bin. NaN counts for nothing.

    Bins start one row wide and merge as the stream grows, so no peak is ever lost.
    """

    def __init__(self, n_series: int) -> None:
        self.rows = 0
        self.starts: Ints = np.empty(0, np.int64)
        self.low = self.high = self.total = self.count = np.empty((0, n_series))

    def add(self, values: Floats) -> None:
        """Take in the next rows, with one column for each series."""
        starts = np.concatenate([self.starts, self.rows + np.arange(len(values))])
        self.rows += len(values)
        firsts = np.flatnonzero(starts % bin_width(self.rows) == 0)

        def merged(rule: np.ufunc, kept: Floats, new: Floats) -> Floats:
            return np.asarray(rule.reduceat(np.concatenate([kept, new]), firsts))

        known = ~np.isnan(values)
        self.starts = starts[firsts]
        self.low = merged(np.fmin, self.low, values)
        self.high = merged(np.fmax, self.high, values)
        self.total = merged(np.add, self.total, np.where(known, values, 0.0))
        self.count = merged(np.add, self.count, known.astype(np.float64))

    def means(self, n_stretches: int) -> tuple[Ints, Floats]:
        """Cut the stream into about equal stretches. Return their edges and each series' means."""
        firsts = self._first_bins(n_stretches)
        total, count = np.add.reduceat(self.total, firsts), np.add.reduceat(self.count, firsts)
        return np.append(self.starts[firsts], self.rows), total / np.where(count, count, np.nan)

    def envelope(self, n_stretches: int) -> tuple[Ints, Floats, Floats]:
        """The same stretches' first rows, and each series' least and greatest values in them."""
        firsts = self._first_bins(n_stretches)
        low, high = np.fmin.reduceat(self.low, firsts), np.fmax.reduceat(self.high, firsts)
        return self.starts[firsts], low, high

    def _first_bins(self, n_stretches: int) -> Ints:
        return np.unique(np.linspace(0, len(self.starts), n_stretches, endpoint=False, dtype=int))


class Milestones:
    """The log's own time label at the start of each bin."""

    def __init__(self) -> None:
        self._rows = 0
        self.labels: dict[int, str] = {}

    def add(self, labels: Sequence[object]) -> None:
        """Take in the next rows' labels."""
        first, self._rows = self._rows, self._rows + len(labels)
        width = bin_width(self._rows)
        if width > bin_width(first):
            self.labels = {row: label for row, label in self.labels.items() if row % width == 0}
        rows = range(first + -first % width, self._rows, width)
        self.labels.update(zip(rows, map(str, labels[-first % width :: width]), strict=True))
