"""What is kept of a run, in bounded memory, so that the report can draw it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.prediction.possible_values import LINE, short_way, turn_of
from nexting.prediction.targets import Prediction

MAX_BINS = 10_000

_HORIZONS_SHOWN = 20
_FEWEST_ROWS = 200
_MOST_ROWS = 20_000

# The series of a history.
SIGNAL = 0
PREDICTED = 1
REALISED = 2
LOW = 3
HIGH = 4
_N_SERIES = 5

N_TENTHS = 10

_MOST_STRETCHES = 40
_SHORTEST_STRETCH = 8  # horizons
_ROWS_TO_AN_EVENT = 50  # Sets the scale of the pictures of a question that has no horizon.

N_MOMENTS = 8
WARM_UP = 100  # rows. Until then, the usual size of an error is not known well enough to rank by.


def bin_width(rows: int, most: int = MAX_BINS) -> int:
    """The rows in a bin. It is a power of ten, so an axis has its ticks where bins start.

    >>> bin_width(10_000), bin_width(10_001)
    (1, 10)
    """
    width = 1
    while rows > width * most:
        width *= 10
    return width


class Bins:
    """Either each series' least and greatest value in each bin, or its sum and count.

    NaN is left out. Bins start one row wide and merge as the series grow, so no peak is lost.

    Args:
        extremes: Keep what `envelope` needs. With False, keep what `means` needs.
        most: The most bins that are kept.
    """

    def __init__(self, n_series: int, *, extremes: bool = True, most: int = MAX_BINS) -> None:
        self.rows = 0
        self._most = most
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
        firsts = np.flatnonzero(starts % bin_width(self.rows, self._most) == 0)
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
    """The log's own time and row at the start of each bin.

    Both are kept by tick. A tick is a row, unless the log's rate has changed.
    """

    def __init__(self) -> None:
        self._ticks = 0
        self.labels: dict[int, str] = {}
        self._rows: dict[int, int] = {}

    def add(self, stamps: Sequence[object], rows: Sequence[int]) -> None:
        """Take in the next ticks' times and rows."""
        first = self._ticks
        self._ticks += len(stamps)
        width = bin_width(self._ticks)
        if width > bin_width(first):
            self.labels = {tick: text for tick, text in self.labels.items() if tick % width == 0}
            self._rows = {tick: self._rows[tick] for tick in self.labels}
        skipped = -first % width
        ticks = range(first + skipped, self._ticks, width)
        self.labels.update(zip(ticks, map(str, stamps[skipped::width]), strict=True))
        self._rows.update(zip(ticks, rows[skipped::width], strict=True))

    def row_at(self, tick: float) -> float:
        """The row of a tick. Between two bins it is interpolated."""
        if not self._rows:
            return tick
        ticks, rows = np.array(list(self._rows.items())).T
        return tick + float(np.interp(tick, ticks, rows - ticks))


class CloseUp:
    """A late stretch in which the signal moved a lot. How well it was predicted plays no part.

    The stream is cut into equal stretches. Each is rated by persistence's median error in it,
    times the row on which it ends. For a chance the mean is used, because most errors are 0.
    """

    def __init__(self, horizon: float, is_chance: bool = False) -> None:
        self._average: Callable[..., Floats] = np.mean if is_chance else np.median
        self._length = int(np.clip(_HORIZONS_SHOWN * horizon, _FEWEST_ROWS, _MOST_ROWS))
        self._waiting: Floats | None = None
        self._start = 0
        self._rating = -1.0
        self.first_row = 0
        self.values: Floats = np.empty((0, 0))

    def add(self, values: Floats) -> None:
        """Take in the next rows. The last column is persistence's error."""
        rows = values if self._waiting is None else np.concatenate([self._waiting, values])
        n_whole = len(rows) // self._length
        if n_whole:
            self._keep_best(rows[: n_whole * self._length].reshape(n_whole, self._length, -1))
        elif self._start == 0:
            self.values = rows
        self._start += n_whole * self._length
        self._waiting = rows[n_whole * self._length :].copy()

    def _keep_best(self, stretches: Floats) -> None:
        ends = self._start + self._length * np.arange(1, len(stretches) + 1)
        ratings = self._average(np.nan_to_num(stretches[:, :, -1]), axis=1) * ends
        best = int(ratings.argmax())
        if ratings[best] > self._rating:
            self._rating = ratings[best]
            self.first_row = int(ends[best]) - self._length
            self.values = stretches[best].copy()


class History:
    """One prediction's series, in bounded memory.

    Attributes:
        whole: The series `SIGNAL` to `HIGH` over the whole run.
        close_up: The same series row by row, over one stretch.
        circle: The circle on which the signal lies, if it is an angle.
    """

    def __init__(self, prediction: Prediction, rules: Sequence[str]) -> None:
        self.horizon = prediction.rows if math.isfinite(prediction.rows) else _ROWS_TO_AN_EVENT
        self.whole = Bins(_N_SERIES)
        self.close_up = CloseUp(self.horizon, prediction.is_chance)
        self.circle = LINE
        self._is_chance = prediction.is_chance
        self._rules = rules
        self._losses = Bins(1 + len(rules), extremes=False)
        self._tenths = np.zeros((3, N_TENTHS))  # Rows, the sum of chances, and events.

    def add(
        self,
        signal: Floats,
        realised: Floats,
        guesses: Floats,
        low: Floats,
        high: Floats,
        circle: int,
    ) -> None:
        """Take in the next rows.

        Args:
            realised: NaN on a row that is not scored.
            guesses: The prediction, and then each simple rule's, `[1 + rule, row]`.
            low: The lower bounds. It is empty if there is no interval, and so is `high`.
        """
        if not len(low):
            low = high = np.full(len(signal), np.nan)
        self.circle = circle or self.circle
        differences = np.where(np.isnan(guesses), guesses[1], guesses) - realised
        errors = np.abs(short_way(differences, turn_of(circle)))
        series = np.column_stack([signal, guesses[0], realised, low, high])
        self.whole.add(series)
        self.close_up.add(np.column_stack([series, errors[1]]))
        self._losses.add((errors**2 if self._is_chance else errors).T)
        if self._is_chance:
            scored = ~np.isnan(realised)
            self._count_tenths(guesses[0, scored], realised[scored])

    def losses(self, rule: str | None) -> tuple[Ints, Floats, Floats]:
        """The edges of stretches of the run, and in each the prediction's and a rule's mean loss.

        Each stretch is several horizons long. Without a name, the rule is the first one.
        """
        fitting = self.whole.rows / (_SHORTEST_STRETCH * self.horizon)
        edges, means = self._losses.means(int(np.clip(fitting, 1, _MOST_STRETCHES)))
        place = self._rules.index(rule) if rule else 0
        return edges, means[:, 0], means[:, 1 + place]

    def calibration(self) -> tuple[Floats, Floats, Floats]:
        """For each tenth of a chance's range that was used: rows, mean chance, share of events."""
        rows, chances, events = self._tenths[:, self._tenths[0] > 0]
        return rows, chances / rows, events / rows

    def _count_tenths(self, chances: Floats, events: Floats) -> None:
        tenths = np.minimum((N_TENTHS * chances).astype(np.int64), N_TENTHS - 1)
        for sums, weights in zip(self._tenths, (None, chances, events), strict=True):
            sums += np.bincount(tenths, weights, N_TENTHS)


@dataclass(frozen=True)
class Moment:
    """A row on which a prediction was surprised."""

    tick: int
    row: int
    stamp: str
    prediction: int
    surprise: float


class Moments:
    """The highest peaks of surprise, greatest first, more than `apart` ticks from each other."""

    def __init__(self, apart: int) -> None:
        self._apart = apart
        self._ticks = 0
        self.peaks: list[Moment] = []

    def add(self, surprise: Floats, stamps: Sequence[object], rows: Sequence[int]) -> None:
        """Take in `surprise[tick, prediction]`, and the ticks' times and rows if it has times."""
        found = [*self.peaks, *self._peaks_in(surprise, stamps, rows)]
        self._ticks += len(surprise)
        self.peaks = []
        for moment in sorted(found, key=lambda moment: -moment.surprise):
            if all(abs(moment.tick - higher.tick) > self._apart for higher in self.peaks):
                self.peaks.append(moment)
        # A later peak can replace two of these, so one more is kept than is shown.
        del self.peaks[N_MOMENTS + 1 :]

    def _peaks_in(
        self, surprise: Floats, stamps: Sequence[object], rows: Sequence[int]
    ) -> list[Moment]:
        heights = surprise.max(axis=1)
        heights[: max(WARM_UP - self._ticks, 0)] = 0
        peaks: list[Moment] = []
        while len(peaks) <= N_MOMENTS and heights.any():
            at = int(heights.argmax())
            prediction = int(surprise[at].argmax())
            tick = self._ticks + at
            row, stamp = (rows[at], str(stamps[at])) if len(stamps) else (tick, "")
            peaks.append(Moment(tick, row, stamp, prediction, float(heights[at])))
            heights[max(at - self._apart, 0) : at + self._apart + 1] = 0
        return peaks
