"""Memory features: how far a signal lies from its own moving averages."""

import math

import numpy as np
from numpy.typing import ArrayLike

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel, strict_helper

CLIP = 4.0
"""No feature is further than this from 0."""

INPUT_FEATURES = 4
TARGET_FEATURES = 8

_SCALE_ROWS, _SCALE_LENGTHS = 10_000, 30  # A scale remembers so many rows and lengths of average.
_NEGLIGIBLE = 1e-140


def input_lengths(horizon: float) -> Floats:
    """Four lengths of average, from a tenth of a horizon to six horizons.

    >>> input_lengths(30).round()
    array([  3.,  12.,  46., 180.])
    """
    return np.geomspace(max(1, horizon / 10), 6 * horizon, INPUT_FEATURES)


def target_lengths(horizon: float) -> Floats:
    """The last change, and seven averages from a twentieth of a horizon to twelve horizons."""
    return np.append(1, np.geomspace(max(2, horizon / 20), 12 * horizon, TARGET_FEATURES - 1))


class Memory:
    """Each feature is one signal's distance from one average, over that distance's running RMS.

    Distances are built from changes alone, so units and offsets drop out. With a length of 1 the
    distance is the last change. All are 0 where an episode opens.

    Args:
        signals: For each feature, the signal that it follows.
        lengths: For each feature, the length of its average in rows.
    """

    def __init__(self, signals: ArrayLike, lengths: ArrayLike) -> None:
        self._signals, spans = np.array(signals, np.int64), np.array(lengths, float)
        self._rates = np.array([1 - 1 / spans, 1 / (_SCALE_ROWS + _SCALE_LENGTHS * spans)])
        self._sums, self._rows = np.zeros((2, len(spans))), np.zeros(1, np.int64)
        self.n_features = len(spans)

    def __call__(self, changes: Floats, starts: Bools, learn: bool) -> Floats:
        """The features of each row, given the signals' changes."""
        features = np.empty((len(changes), self.n_features))
        own = self._signals, self._rates, self._sums, self._rows
        _remember(*own, changes, starts, learn, features)
        return features

    def state(self) -> State:
        """What a checkpoint keeps, as views."""
        return {"distance": self._sums[0], "mean_square": self._sums[1], "rows": self._rows}


@strict_helper
def _advance(
    sums: Floats, rates: Floats, carried: float, share: float, learn: bool, row: Floats
) -> None:
    """Turn a row of changes into its features."""
    for i in range(len(row)):
        distance = carried * rates[0, i] * sums[0, i] + row[i]
        distance = distance if abs(distance) > _NEGLIGIBLE else 0.0
        pull = distance * distance + _NEGLIGIBLE**2 - sums[1, i]
        mean_square = sums[1, i] + learn * max(share, rates[1, i]) * pull
        sums[0, i], sums[1, i] = distance, mean_square
        row[i] = min(max(distance / math.sqrt(mean_square + _NEGLIGIBLE**2), -CLIP), CLIP)


@kernel
def _remember(
    signals: Ints,
    rates: Floats,
    sums: Floats,
    rows: Ints,
    changes: Floats,
    starts: Bools,
    learn: bool,
    features: Floats,
) -> None:
    for t in range(len(changes)):
        rows[0] += learn
        carried, share = 1.0 - starts[t], 1 / (rows[0] + 1e-9)
        for i in range(len(signals)):
            features[t, i] = changes[t, np.uint64(signals[i])]
        _advance(sums, rates, carried, share, learn, features[t])
