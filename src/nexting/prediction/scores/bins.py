"""Series of any length, kept in a bounded number of bins."""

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


class Bins:
    """Either each series' least and greatest value in each bin, or its sum and count.

    NaN is left out. Bins start one row wide and merge as the series grow, so no peak is lost.

    Args:
        extremes: Keep what `envelope` needs. With False, keep what `means` needs.
    """

    def __init__(self, n_series: int, *, extremes: bool = True) -> None:
        self.rows = 0
        self.starts: Ints = np.empty(0, np.int64)
        self._extremes = extremes
        self._low: Floats = np.empty((0, n_series))
        self._high: Floats = np.empty((0, n_series))
        self._total: Floats = np.empty((0, n_series))
        self._count: Floats = np.empty((0, n_series))

    def add(self, values: Floats) -> None:
        """Take in the next rows, `[row, series]`."""
        starts = np.concatenate([self.starts, self.rows + np.arange(len(values))])
        self.rows += len(values)
        firsts = np.flatnonzero(starts % bin_width(self.rows) == 0)
        self.starts = starts[firsts]

        def merged(rule: np.ufunc, kept: Floats, new: Floats) -> Floats:
            return np.asarray(rule.reduceat(np.concatenate([kept, new]), firsts))

        if self._extremes:
            self._low = merged(np.fmin, self._low, values)
            self._high = merged(np.fmax, self._high, values)
        else:
            known = ~np.isnan(values)
            self._total = merged(np.add, self._total, np.where(known, values, 0.0))
            self._count = merged(np.add, self._count, known.astype(np.float64))

    def means(self, n_stretches: int) -> tuple[Ints, Floats]:
        """Cut the rows into about equal stretches. Return their edges and each series' means."""
        firsts = self._first_bins(n_stretches)
        total = np.add.reduceat(self._total, firsts)
        count = np.add.reduceat(self._count, firsts)
        return np.append(self.starts[firsts], self.rows), total / np.where(count, count, np.nan)

    def envelope(self, n_stretches: int) -> tuple[Ints, Floats, Floats]:
        """The same stretches' first rows, and each series' least and greatest values in them."""
        firsts = self._first_bins(n_stretches)
        low = np.fmin.reduceat(self._low, firsts)
        high = np.fmax.reduceat(self._high, firsts)
        return self.starts[firsts], low, high

    def _first_bins(self, n_stretches: int) -> Ints:
        if n_stretches >= len(self.starts):
            return np.arange(len(self.starts))
        return np.linspace(0, len(self.starts), n_stretches, endpoint=False, dtype=int)


class TimeLabels:
    """The log's own time at the start of each bin, by row."""

    def __init__(self) -> None:
        self._rows = 0
        self.labels: dict[int, str] = {}

    def add(self, stamps: Sequence[object]) -> None:
        """Take in the next rows' times."""
        first = self._rows
        self._rows += len(stamps)
        width = bin_width(self._rows)
        if width > bin_width(first):
            self.labels = {row: label for row, label in self.labels.items() if row % width == 0}
        skipped = -first % width
        rows = range(first + skipped, self._rows, width)
        self.labels.update(zip(rows, map(str, stamps[skipped::width]), strict=True))
