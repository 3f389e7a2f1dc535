"""Paths: each target's values on all the coming rows, up to some length.

A path's *steps* are values ahead like any other, and the model shares its work between them. A long
path has only some of its steps learned, and straight lines join those.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel
from nexting.features.changes import Deltas
from nexting.prediction.intervals import Intervals
from nexting.prediction.models.full.model import in_bands
from nexting.prediction.models.interface import Forecast
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.possible_values import bounded, wrapped, wrapped_bounds
from nexting.prediction.targets import ValueAhead
from nexting.state import Records

_MOST_STEPS = 128
_LONG_PATH = 1024  # rows. Beyond this, few steps share a band, so each costs more.
_LONG_PATH_STEPS = 48
_FIRST_STEPS = 16  # Room for the steps that come before the even ones.
_STEPS_IN_A_PREDICTION = 10  # So many further steps of a band take one prediction's memory.


def learned_steps(length: int) -> list[int]:
    """The rows ahead that are learned. In a long path they double, until their spacing is even.

    >>> learned_steps(5), learned_steps(1000)[:7], len(learned_steps(10**7))
    ([1, 2, 3, 4, 5], [1, 2, 4, 8, 9, 18, 27], 51)
    """
    if length <= _MOST_STEPS:
        return list(range(1, length + 1))
    n_even = (_MOST_STEPS if length <= _LONG_PATH else _LONG_PATH_STEPS) - _FIRST_STEPS
    spacing = math.ceil(length / n_even)
    first = [2**power for power in range(spacing.bit_length())]
    return sorted({*first, *range(spacing, length, spacing), length})


def size_in_predictions(length: int) -> int:
    """How many separate predictions of `full` take as much memory as one target's path."""
    steps = learned_steps(length)
    n_bands = len(in_bands(steps, is_mean=False))
    return n_bands + (len(steps) - n_bands) // _STEPS_IN_A_PREDICTION


class PathValues(NamedTuple):
    """A path from one row, `[row ahead, target]`. Without an interval, the bounds are None."""

    predicted: Floats
    low: Floats | None
    high: Floats | None


class Paths:
    """Turns a model's forecast into the learned steps of each target's path.

    Args:
        steps: Each target's, in turn.
        places: For each step, as for `label_specs`.

    Attributes:
        length: In rows.
        rows: The `learned_steps`.
    """

    def __init__(
        self,
        steps: Sequence[ValueAhead],
        places: Records,
        coverage: float | None,
        n_uncertainty: int,
    ) -> None:
        self.steps = steps
        self.rows = sorted({int(step.rows) for step in steps})
        self.length = self.rows[-1]
        self._signals = places["signal"].copy()
        self._sources = places["source"].copy()
        self._last_changes = np.zeros(len(steps))
        self._intervals = Intervals(steps, places, coverage, n_uncertainty) if coverage else None

    @property
    def arrays(self) -> State:
        """What a checkpoint stores."""
        intervals = self._intervals and self._intervals.state
        return {"last_changes": self._last_changes, "intervals": intervals}

    def fill(
        self, out: PredictedRows, deltas: Deltas, ranges: Records, forecast: Forecast, learn: bool
    ) -> None:
        """Take in a block of rows, and write `out.steps` and their bounds."""
        places = self._signals, self._sources
        _fill_steps(*places, deltas.held, ranges, forecast.changes, self._last_changes, out.steps)
        if self._intervals:
            self._intervals.fill(deltas, ranges, forecast, learn, out.steps_low, out.steps_high)

    def from_last_row(
        self, held: Floats, ranges: Records, effects: Floats | None, widths: Floats
    ) -> PathValues:
        """The first rows of each path. Nothing changes.

        Args:
            held: Each signal's last value, unwrapped.
            ranges: Each signal's `RANGE`.
            effects: How far a plan moves each column of the model's forecast.
            widths: For each row, the factor by which its interval is widened.
        """
        values = held[self._signals]
        possible = ranges[self._signals]
        changes = self._last_changes + (0 if effects is None else effects[self._sources])
        levels = np.clip(values + changes, possible["floor"], possible["ceiling"])
        bounds = self._intervals.around(values, levels) if self._intervals else (levels, levels)

        by_step = np.stack([levels, *bounds]).reshape(-1, len(self.rows))
        ahead = np.arange(1, len(widths) + 1)
        by_row = np.array([np.interp(ahead, self.rows, line) for line in by_step])
        predicted, low, high = by_row.reshape(3, -1, len(widths))
        low += (widths - 1) * (low - predicted)
        high += (widths - 1) * (high - predicted)
        make_possible(possible[:: len(self.rows)].copy(), predicted, low, high)
        if not self._intervals:
            return PathValues(predicted.T, None, None)
        return PathValues(predicted.T, low.T, high.T)


@kernel
def _fill_steps(
    signals: Ints,
    sources: Ints,
    held: Floats,
    ranges: Records,
    changes: Floats,
    last_changes: Floats,
    steps: Floats,
) -> None:
    for t in range(len(steps)):
        for k in range(len(signals)):
            possible = ranges[t, signals[k]]
            last_changes[k] = changes[t, sources[k]]
            level = bounded(held[t, signals[k]] + last_changes[k], possible)
            steps[t, k] = wrapped(level - possible.offset, possible.circle)


@kernel
def make_possible(ranges: Records, predicted: Floats, low: Floats, high: Floats) -> None:
    """Bound and wrap levels, `[target, row ahead]`."""
    for i in range(len(ranges)):
        possible = ranges[i]
        for t in range(predicted.shape[1]):
            predicted[i, t] = wrapped(predicted[i, t] - possible.offset, possible.circle)
            ends = bounded(low[i, t], possible), bounded(high[i, t], possible)
            low[i, t], high[i, t] = wrapped_bounds(ends[0], ends[1], possible)
