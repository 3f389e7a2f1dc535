"""Causal scaling: where each signal stands in its range, judged from its past alone.

With a running mean μ and spread σ, both of memory m = min(rows so far, 100,000):

    z = clip((y − μ) / σ, ±6);    μ ← μ + zσ/m;    σ ← σ (1 + (z² − 1) / 2m)
    level = clip(direction × (y − μ) / 2.43σ, ±1)

The direction is the sign of the signal's first change or jump, so negating a signal has no effect.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.features.changes import Deltas
from nexting.state import Records, field_views, records, restore

_EDGE = 2.43  # standard deviations, from the mean to an end of the range
_LARGEST_Z = 6.0  # standard deviations
_MEMORY = 100_000  # rows


class Scaling:
    """Maps each signal to the range from −1 to 1, whatever its units, offset and sign.

    A signal's `direction` is 0 until it first moves, and then never changes. Until then its memory
    features are 0 too, so a whole block of them may be multiplied by the direction at its end.

    Args:
        ranges: For each signal, a fixed `(low, high)`, or None to use its running mean and spread.
    """

    def __init__(self, ranges: Sequence[tuple[float, float] | None]) -> None:
        self.records = records(
            len(ranges), fixed=bool, rows=np.int64, mean=float, spread=float, direction=float
        )
        for signal, ends in zip(self.records, ranges, strict=True):
            if ends:
                low, high = ends
                signal["fixed"] = True
                signal["mean"] = (low + high) / 2
                signal["spread"] = (high - low) / (2 * _EDGE)
                signal["direction"] = 1.0

    def __call__(self, deltas: Deltas, learn: bool) -> Floats:
        """The levels of the first signals, `[row, signal]`. One that has not moved yet is at 0."""
        levels = np.empty((len(deltas.held), len(self.records)))
        _scale(self.records, deltas, learn, levels)
        return levels

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return field_views(self.records)

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        restore(self.records, state)


@helper
def _update(signal: Any, value: float, change: float) -> None:
    if signal.rows == 0:
        if change != 0:  # The first true change gives a scale.
            signal.rows = 2
            signal.mean = value - change / 2
            signal.spread = abs(change)
        return
    signal.rows = min(signal.rows + 1, _MEMORY)
    z = min(max((value - signal.mean) / signal.spread, -_LARGEST_Z), _LARGEST_Z)
    share = 1 / signal.rows
    signal.mean += share * z * signal.spread
    signal.spread = max(signal.spread * (1 + share * (z * z - 1) / 2), 1e-300)


@kernel
def _scale(signals: Records, deltas: Deltas, learn: bool, levels: Floats) -> None:
    for t in range(len(levels)):
        for i in range(len(signals)):
            signal = signals[i]
            value = deltas.held[t, i]
            if signal.direction == 0:
                signal.direction = np.sign(deltas.change[t, i] + deltas.jump[t, i])
            if learn and deltas.observed[t, i] and not signal.fixed:
                _update(signal, value, deltas.change[t, i])
            level = signal.direction * (value - signal.mean) / (_EDGE * signal.spread)
            levels[t, i] = min(max(level, -1.0), 1.0) if abs(level) < np.inf else 0.0
