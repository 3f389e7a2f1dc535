"""Memory features: how far a signal lies from its own moving averages.

For an average of length n, and a signal that has just changed by Δ:

    d ← (1 − 1/n) d + Δ;    feature = clip(d / RMS(d), ±4)

d is the signal's distance from its exponential moving average. With n = 1 it is the last change.
It is built from changes alone, so units and offsets have no effect. It starts at 0 in each episode.
The RMS is a running one, with a memory of 10,000 + 30n rows.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel, strict_helper

INPUT_FEATURES = 4
TARGET_FEATURES = 8

_CLIP = 4.0
_RMS_ROWS = 10_000
_RMS_LENGTHS = 30
_NEGLIGIBLE = 1e-140  # Neither it nor its square is one of the slow subnormal numbers.


def input_lengths(horizon: float) -> Floats:
    """Four lengths of average, from a tenth of a horizon to six horizons.

    >>> input_lengths(30).round()
    array([  3.,  12.,  46., 180.])
    """
    return np.geomspace(max(1, horizon / 10), 6 * horizon, INPUT_FEATURES)


def target_lengths(horizon: float) -> Floats:
    """The last change, and seven averages from a twentieth of a horizon to twelve horizons."""
    return np.append(1, np.geomspace(max(2, horizon / 20), 12 * horizon, TARGET_FEATURES - 1))


class _Arrays(NamedTuple):
    """All but `rows` are `[feature]`."""

    signal: Ints
    kept: Floats  # 1 − 1/n
    rms_rate: Floats
    distance: Floats
    mean_square: Floats
    rows: Ints  # One number: the rows learned so far.


class Memory:
    """Computes memory features.

    Args:
        signals: For each feature, the signal that it follows.
        lengths: For each feature, the length of its average in rows.
    """

    def __init__(self, signals: ArrayLike, lengths: ArrayLike) -> None:
        n = np.array(lengths, float)
        self.n_features = len(n)
        self._arrays = _Arrays(
            signal=np.array(signals, np.int64),
            kept=1 - 1 / n,
            rms_rate=1 / (_RMS_ROWS + _RMS_LENGTHS * n),
            distance=np.zeros(len(n)),
            mean_square=np.zeros(len(n)),
            rows=np.zeros(1, np.int64),
        )

    def __call__(self, changes: Floats, starts: Bools, learn: bool) -> Floats:
        """The features `[row, feature]`, given `changes[row, signal]`."""
        features = np.empty((len(changes), self.n_features))
        _compute(self._arrays, changes, starts, learn, features)
        return features

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {name: getattr(self._arrays, name) for name in ("distance", "mean_square", "rows")}


@strict_helper
def _advance(arrays: _Arrays, carried: float, share: float, learn: bool, row: Floats) -> None:
    """Turn a row of changes into features, in place. `carried` is 0 where an episode starts."""
    for i in range(len(row)):
        distance = carried * arrays.kept[i] * arrays.distance[i] + row[i]
        distance = distance if abs(distance) > _NEGLIGIBLE else 0.0
        difference = distance * distance + _NEGLIGIBLE**2 - arrays.mean_square[i]
        mean_square = arrays.mean_square[i] + learn * max(share, arrays.rms_rate[i]) * difference
        arrays.distance[i] = distance
        arrays.mean_square[i] = mean_square
        row[i] = min(max(distance / math.sqrt(mean_square + _NEGLIGIBLE**2), -_CLIP), _CLIP)


@kernel
def _compute(
    arrays: _Arrays, changes: Floats, starts: Bools, learn: bool, features: Floats
) -> None:
    for t in range(len(changes)):
        arrays.rows[0] += learn
        for i in range(len(arrays.signal)):
            features[t, i] = changes[t, np.uint64(arrays.signal[i])]
        _advance(arrays, 1.0 - starts[t], 1 / (arrays.rows[0] + 1e-9), learn, features[t])
