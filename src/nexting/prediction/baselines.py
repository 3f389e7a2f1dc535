"""Simple rules that a prediction has to beat. Each uses only the past, as the prediction does."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.compiled import kernel
from nexting.prediction.possible_values import short_way
from nexting.state import Records, records

_AVERAGE_LENGTHS = (1 / 64, 1 / 16, 1 / 4, 1, 4, 16, 64)  # horizons
_SHORTEST_AVERAGE = 2  # rows
_SEASONS = {"day": 86_400, "week": 604_800}  # seconds
_SHORTEST_SEASON = 2  # rows
_LONGEST_SEASON = 10**12  # rows
_KEPT_OF_A_SEASON = 16_384  # rows. Of a longer season, evenly spaced rows are kept.
_NEGLIGIBLE = 1e-12  # share of a return's weight


class SettledRows(NamedTuple):
    """The next rows of one prediction, for which the realised value is known. Arrays are `[row]`.

    Attributes:
        signal: The target, NaN where it is missing.
        realised: NaN where the row cannot be scored. A rule must not look at a realised value
            before the rows on which it depends have passed.
        cuts: The rows that cannot be reached from the row before.
        mean_so_far: For a sum, the mean of the sums that were complete by each row.
        turn: For an angle, the length of its circle. Otherwise 0.
    """

    signal: Floats
    realised: Floats
    cuts: Bools
    mean_so_far: Floats
    turn: float = 0.0


class Baseline(Protocol):
    """One simple rule, or a family of them. It sees each row once, in order."""

    names: list[str]

    def fill(self, rows: SettledRows, guesses: Floats) -> None:
        """Write each rule's predictions to `guesses[rule, row]`, with NaN where it has none."""


class Persistence:
    """The signal stays at its last value."""

    def __init__(self) -> None:
        self.names = ["persistence"]
        self._last = math.nan

    def fill(self, rows: SettledRows, guesses: Floats) -> None:
        self._last = _hold(rows.signal, self._last, guesses[0])


class MeanSoFar:
    """The next sum equals the mean of the earlier ones. The question's learner keeps that mean."""

    def __init__(self) -> None:
        self.names = ["mean so far"]

    def fill(self, rows: SettledRows, guesses: Floats) -> None:
        guesses[0] = rows.mean_so_far


class MovingAverages:
    """Exponential moving averages of several lengths L, and the mean of all values so far.

    On the i-th value, m ← m + (y − m) / min(L, i). For an angle, y − m is taken the short way.
    """

    def __init__(self, horizon: float) -> None:
        lengths = sorted({max(round(horizon * f), _SHORTEST_AVERAGE) for f in _AVERAGE_LENGTHS})
        self.names = [f"moving average of {length:,} rows" for length in lengths]
        self.names.append("running mean")
        self._least_steps = 1 / np.array([*lengths, math.inf])
        self._averages = np.zeros(len(self.names))
        self._count = 0

    def fill(self, rows: SettledRows, guesses: Floats) -> None:
        self._count = _average(rows, self._least_steps, self._averages, self._count, guesses)


class EarlierMean:
    """The mean of the values on all earlier rows. It is the rule for an estimate of this row."""

    def __init__(self) -> None:
        self.names = ["running mean"]
        self._mean = np.zeros(1)
        self._count = 0

    def fill(self, rows: SettledRows, guesses: Floats) -> None:
        before = self._mean[0] if self._count else math.nan
        self._count = _average(rows, np.zeros(1), self._mean, self._count, guesses)
        guesses[0] = np.append(before, guesses[0])[:-1]


class Season:
    """What happened one period of P rows ago happens again: the seasonal naive rule.

    The guess is the realised value G[t − P]. A discounted return reaches past row t, so that part
    is taken out again, which leaves only past rows: (G[t − P] − γᴾ G[t]) / (1 − γᴾ).
    """

    def __init__(self, name: str, period: int, gamma: float) -> None:
        self.names = [name]
        self._period = period
        self._gamma = gamma if gamma**period > _NEGLIGIBLE else 0.0
        self._stride = math.ceil(period / _KEPT_OF_A_SEASON)
        self._past = np.empty(period // self._stride + 2)
        self._clock = records(1, row=np.int64, last_cut=np.int64)

    def fill(self, rows: SettledRows, guesses: Floats) -> None:
        _repeat(rows, self._period, self._stride, self._gamma, self._past, self._clock, guesses[0])


class EventRules:
    """Rules for the chance that a signal is past a limit on any of the next n rows.

    Persistence says 1 if the signal is past the limit now, and otherwise 0. The rate so far is the
    share of earlier rows after which the limit was passed. The last rule keeps two such rates, for
    the rows on which persistence said 1 and for the others.
    """

    def __init__(self, sign: float, level: float, n: int) -> None:
        self.names = ["persistence", "rate so far", "rate on this side of the limit"]
        self._sign = sign
        self._level = level
        self._last = Persistence()
        self._waiting = records(n, side=np.int8, event=np.float32)
        self._waiting["event"] = np.nan
        self._counts = np.zeros((2, 2))  # [side, event]
        self._row = 0

    def fill(self, rows: SettledRows, guesses: Floats) -> None:
        self._last.fill(rows, guesses)
        guesses[0] = np.heaviside(self._sign * (guesses[0] - self._level), 0.0)
        _event_rates(rows.realised, self._waiting, self._row, self._counts, guesses)
        self._row += len(rows.realised)


def seasons(rate: float | None, shortest: float, gamma: float = 0.0) -> list[Baseline]:
    """The rules for a day and for a week, if the rate is known and they have `shortest` rows."""
    rules: list[Baseline] = []
    for name, seconds in _SEASONS.items():
        period = round(min(seconds * (rate or 0), _LONGEST_SEASON))
        if period >= max(shortest, _SHORTEST_SEASON):
            rules.append(Season(f"same time a {name} ago", period, gamma))
    return rules


@kernel
def _hold(signal: Floats, last: float, held: Floats) -> float:
    for t in range(len(signal)):
        if not np.isnan(signal[t]):
            last = signal[t]
        held[t] = last
    return last


@kernel
def _average(
    rows: SettledRows, least_steps: Floats, averages: Floats, count: int, guesses: Floats
) -> int:
    signal = rows.signal
    for t in range(len(signal)):
        if not np.isnan(signal[t]):
            count += 1
            step = 1 / count
            for j in range(len(averages)):
                distance = short_way(signal[t] - averages[j], rows.turn)
                # Without the cut-off, an average of zeros becomes subnormal, which is slow.
                if abs(distance) > 1e-300:
                    averages[j] += max(step, least_steps[j]) * distance
        for j in range(len(averages)):
            guesses[j, t] = averages[j] if count else np.nan
    return count


@kernel
def _repeat(
    rows: SettledRows,
    period: int,
    stride: int,
    gamma: float,
    past: Floats,
    clock: Records,
    guesses: Floats,
) -> None:
    """`past` is a ring that holds the realised value of every `stride`-th row."""
    now = clock[0]
    for t in range(len(guesses)):
        if rows.cuts[t]:
            now.last_cut = now.row
        if now.row % stride == 0:
            past[now.row // stride % len(past)] = rows.realised[t]
        guesses[t] = np.nan
        if now.row >= period:
            kept = (now.row - period) // stride
            guesses[t] = past[kept % len(past)]
            if gamma > 0 and now.last_cut <= kept * stride:
                share = gamma ** float(now.row - kept * stride)
                excess = short_way(guesses[t] - rows.realised[t], rows.turn)
                guesses[t] = rows.realised[t] + excess / (1 - share)
        now.row += 1


@kernel
def _event_rates(
    realised: Floats, waiting: Records, first_row: int, counts: Floats, guesses: Floats
) -> None:
    """`waiting` is a ring of the last n rows. A row is counted when its n rows have passed."""
    for t in range(len(realised)):
        oldest = waiting[(first_row + t) % len(waiting)]
        if not np.isnan(oldest.event):
            counts[oldest.side, int(oldest.event)] += 1
        side = int(guesses[0, t] > 0)
        oldest.side = side
        oldest.event = realised[t]
        events = counts[0, 1] + counts[1, 1]
        # Each rate starts with one imagined row, on which persistence was right.
        guesses[1, t] = (events + side) / (events + counts[0, 0] + counts[1, 0] + 1)
        guesses[2, t] = (counts[side, 1] + side) / (counts[side, 0] + counts[side, 1] + 1)
