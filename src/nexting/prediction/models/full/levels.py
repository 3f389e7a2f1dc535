"""Each signal without its units, its offset and its spikes.

The level of a value y is z = z₀ + (y − y₀)/u. The unit u is the smallest of the signal's first
three changes, with its sign, and (y₀, z₀) is the anchor. Until then the level is 0.

A change is an outlier if it is many times the largest recent change, and also leads far outside
the range of all earlier levels. The anchor then moves, so that the level stays where it was. If
the signal comes back, the earlier anchor is restored. A meter that resets to an earlier value
stays inside its range, so its jumps are kept and can be learned.
"""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import State
from nexting.compiled import kernel, strict_helper
from nexting.features.changes import Deltas
from nexting.state import Records, field_views, records

MAX_LEVEL = 1e12
"""In units. Sums of squares of such levels fit in a `float32`."""

_FIRST_CHANGES = 3  # One spike makes two, so the smallest of three is an ordinary change.
_SMALLER = 0.987  # A first change replaces the unit below this share, so rounding decides no tie.
_OUTLIER = 9.87  # times the largest recent change
_MARGIN = 0.987  # times the width of the range
_GROWTH = 2.0  # of the largest recent change, at an outlier
_DECAY = 0.999  # of the largest recent change, at each change
_RETURN = 0.247  # A change comes back from an outlier if less than this share of it is left.


class Levels(NamedTuple):
    """A block of rows, `[row, signal]`.

    Attributes:
        level: z. A missing value keeps the last level.
        unit: u. It is 0 where the level is not known yet, or has reached `MAX_LEVEL`.
    """

    level: Floats
    unit: Floats


class Leveller:
    """Turns values into levels. While frozen it works on a copy of what it has learned."""

    def __init__(self, n_signals: int) -> None:
        self._signals = records(
            (2, n_signals),
            seen=bool,
            frozen=bool,
            changes=np.int64,
            value=float,
            level=float,
            unit=float,
            anchor_value=float,
            anchor_level=float,
            earlier_value=float,
            earlier_level=float,
            largest_change=float,
            low=float,
            high=float,
        )

    def __call__(self, deltas: Deltas, learn: bool) -> Levels:
        """Take in a block of rows."""
        levels = Levels(np.empty(deltas.held.shape), np.empty(deltas.held.shape))
        _level(self._signals, deltas.held, deltas.observed, deltas.starts, learn, *levels)
        return levels

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return field_views(self._signals)


@strict_helper
def bounded(level: float) -> float:
    """A level or a change of level, clipped at `MAX_LEVEL`."""
    return min(max(level, -MAX_LEVEL), MAX_LEVEL)


@strict_helper
def _find_unit(signal: Any, value: float) -> None:
    change = value - signal.value
    if signal.changes == 0 or abs(change) < _SMALLER * abs(signal.unit):
        signal.unit = change
        signal.anchor_value = signal.earlier_value = signal.value
    signal.changes += 1
    signal.largest_change = signal.high = 1.0


@strict_helper
def _follow(signal: Any, value: float, learn: bool) -> None:
    level = bounded(signal.anchor_level + (value - signal.anchor_value) / signal.unit)
    earlier = bounded(signal.earlier_level + (value - signal.earlier_value) / signal.unit)
    size = abs(level - signal.level)
    outside = max(level - signal.high, signal.low - level) > _MARGIN * (signal.high - signal.low)
    if size > signal.largest_change and abs(earlier - signal.level) < _RETURN * size:
        signal.anchor_value = signal.earlier_value
        signal.anchor_level = signal.earlier_level
        level = earlier
    elif size > _OUTLIER * signal.largest_change and outside:
        signal.earlier_value = signal.anchor_value
        signal.earlier_level = signal.anchor_level
        signal.anchor_value = value
        signal.anchor_level = level = signal.level
        signal.largest_change *= _GROWTH if learn else 1.0
    if learn:
        signal.largest_change = max(_DECAY * signal.largest_change, abs(level - signal.level), 1e-9)
        signal.low = min(signal.low, level)
        signal.high = max(signal.high, level)
    signal.level = level


@kernel
def _level(
    signals: Records,
    values: Floats,
    observed: Bools,
    starts: Bools,
    learn: bool,
    levels: Floats,
    units: Floats,
) -> None:
    for t in range(len(values)):
        for i in range(signals.shape[1]):
            if not learn and (starts[t] or not signals[0, i].frozen):
                signals[1, i] = signals[0, i]
            signals[0, i].frozen = not learn
            signal = signals[0 if learn else 1, i]
            value = values[t, i]
            if observed[t, i]:
                if signal.seen and value != signal.value:
                    if signal.changes < _FIRST_CHANGES and learn:
                        _find_unit(signal, value)
                    if signal.changes >= _FIRST_CHANGES and signal.unit != 0:
                        _follow(signal, value, learn)
                signal.seen = True
                signal.value = value
            known = signal.changes >= _FIRST_CHANGES and abs(signal.level) < MAX_LEVEL
            levels[t, i] = signal.level
            units[t, i] = signal.unit if known else 0.0
