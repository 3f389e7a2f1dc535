"""Features that come from a signal's own past: its distances from its averages, and its level.

**Memory features.** For an average of length n, and a signal that has just changed by Δ:

    d ← (1 − 1/n) d + Δ;    feature = clip(d / RMS(d), ±4)

d is the signal's distance from its exponential moving average. With n = 1 it is the last change.
It is built from changes alone, so units and offsets have no effect. It starts at 0 in each episode.
The RMS is a running one, with a memory of 10,000 + 30n rows.

**Levels.** With a running mean μ and spread σ, both of memory m = min(rows so far, 100,000):

    z = clip((y − μ) / σ, ±6);    μ ← μ + zσ/m;    σ ← σ (1 + (z² − 1) / 2m)
    level = clip(direction × (y − μ) / 2.43σ, ±1)

The direction is the sign of the signal's first change or jump, so negating a signal has no effect.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import helper, kernel, strict_helper
from nexting.features.changes import Deltas
from nexting.state import Records, records, scratch

Ranges = Sequence[tuple[float, float] | None]
"""For each signal, a fixed `(low, high)`, or None to use its running mean and spread."""

INPUT_FEATURES = 4
TARGET_FEATURES = 8

_CLIP = 4.0
_RMS_ROWS = 10_000
_RMS_LENGTHS = 30
_NEGLIGIBLE = 1e-140  # Neither it nor its square is one of the slow subnormal numbers.

_EDGE = 2.43  # standard deviations, from the mean to an end of the range
_LARGEST_Z = 6.0  # standard deviations
_MEMORY = 100_000  # rows


def input_lengths(horizon: float) -> Floats:
    """Four lengths of average, from a tenth of a horizon to six horizons.

    >>> input_lengths(30).round()
    array([  3.,  12.,  46., 180.])
    """
    return np.geomspace(max(1, horizon / 10), 6 * horizon, INPUT_FEATURES)


def target_lengths(horizon: float) -> Floats:
    """The last change, and seven averages from a twentieth of a horizon to twelve horizons."""
    return np.append(1, np.geomspace(max(2, horizon / 20), 12 * horizon, TARGET_FEATURES - 1))


class Memory(NamedTuple):
    """Computes memory features. All its arrays but `rows` are `[feature]`."""

    signal: Ints
    kept: Floats  # 1 − 1/n
    rms_rate: Floats
    distance: Floats
    mean_square: Floats
    rows: Ints  # One number: the rows learned so far.

    @classmethod
    def of(cls, signals: ArrayLike, lengths: ArrayLike) -> Self:
        """Feature i follows `signals[i]`, with an average of `lengths[i]` rows."""
        n = np.array(lengths, float)
        return cls(
            signal=np.array(signals, np.int64).view(scratch(np.int64)),
            kept=(1 - 1 / n).view(scratch()),
            rms_rate=(1 / (_RMS_ROWS + _RMS_LENGTHS * n)).view(scratch()),
            distance=np.zeros(len(n)),
            mean_square=np.zeros(len(n)),
            rows=np.zeros(1, np.int64),
        )

    @classmethod
    def of_each(cls, signals: Ints, lengths: Sequence[Floats]) -> Self:
        """Features in the order [horizon, signal, length], given each horizon's lengths."""
        signal_of = np.tile(np.repeat(signals, len(lengths[0])), len(lengths))
        return cls.of(signal_of, np.tile(lengths, len(signals)).ravel())

    def features(self, changes: Floats, restarts: Bools, learn: bool) -> Floats:
        """The features `[row, feature]`, given the signals' changes and `Deltas.restarts`."""
        features = np.empty((len(changes), len(self.signal)))
        _compute(self, changes, restarts, learn, features)
        return features


@strict_helper
def _advance(memory: Memory, share: float, learn: bool, row: Floats) -> None:
    """Turn a row of changes into features, in place."""
    for i in range(len(row)):
        distance = memory.kept[i] * memory.distance[i] + row[i]
        distance = distance if abs(distance) > _NEGLIGIBLE else 0.0
        difference = distance * distance + _NEGLIGIBLE**2 - memory.mean_square[i]
        mean_square = memory.mean_square[i] + learn * max(share, memory.rms_rate[i]) * difference
        memory.distance[i] = distance
        memory.mean_square[i] = mean_square
        row[i] = min(max(distance / math.sqrt(mean_square + _NEGLIGIBLE**2), -_CLIP), _CLIP)


@kernel
def _compute(
    memory: Memory, changes: Floats, restarts: Bools, learn: bool, features: Floats
) -> None:
    for t in range(len(changes)):
        memory.rows[0] += learn
        for i in range(len(memory.signal)):
            features[t, i] = changes[t, np.uint64(memory.signal[i])]
            if restarts[t, np.uint64(memory.signal[i])]:
                memory.distance[i] = 0.0
        _advance(memory, 1 / (memory.rows[0] + 1e-9), learn, features[t])


def scalings(ranges: Ranges) -> Records:
    """A record for each signal, for `scaled_levels`.

    A signal's `direction` is 0 until it first moves, and then never changes. Until then its memory
    features are 0 too, so a whole block of them may be multiplied by the direction at its end.
    """
    signals = records(
        len(ranges), fixed=bool, rows=np.int64, mean=float, spread=float, direction=float
    )
    for signal, ends in zip(signals, ranges, strict=True):
        if ends:
            low, high = ends
            signal["fixed"] = True
            signal["mean"] = (low + high) / 2
            signal["spread"] = (high - low) / (2 * _EDGE)
            signal["direction"] = 1.0
    return signals


def scaled_levels(signals: Records, deltas: Deltas, learn: bool) -> Floats:
    """The first signals' levels, `[row, signal]`, from −1 to 1. One that has not moved is at 0."""
    levels = np.empty((len(deltas.held), len(signals)))
    _scale(signals, deltas, learn, levels)
    return levels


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
