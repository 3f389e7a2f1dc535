"""Surprise: a prediction's recent TD error over its usual size, both as root mean squares."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.compiled import helper, kernel
from nexting.features.records import Records, records
from nexting.prediction.outcome import Outcome
from nexting.prediction.targets.prediction import Prediction

_RECENT, _USUAL = 5, 10_000  # rows
_FEW_MOVES = 200  # Before so many, the usual size is too unsure to divide by on its own.
_LINGERING = 100.0  # The most that is carried on, in usual squares, so that an alarm soon ends.


class Surprise:
    """Works from the predictions alone, so it means the same for every learner."""

    def __init__(self, predictions: Sequence[Prediction]) -> None:
        self._gamma = np.array([prediction.gamma for prediction in predictions])
        self._is_sum = np.array([prediction.is_sum for prediction in predictions])
        self.state = records(
            len(predictions),
            signal=float,
            predicted=float,
            known=bool,
            recent=float,
            usual=float,
            rows=np.int64,
            moves=np.int64,
        )

    def fill(self, outcome: Outcome, sound: Bools, learn: bool) -> None:
        """Fill in `outcome.surprise`. Only `sound` rows count towards the usual size."""
        signal, predicted, _, surprise, ends, cuts, *_ = outcome
        kinds = self._gamma, self._is_sum
        _measure(self.state, kinds, signal, predicted, ends, cuts, sound, learn, surprise)


@helper
def _ratio(own: Any) -> float:
    unsure = own.moves < _FEW_MOVES or own.usual == 0
    usual = own.usual + unsure * own.recent * _RECENT / (own.rows + _RECENT)
    ratio = math.sqrt(own.recent) / math.sqrt(usual) if usual > 0 else 0.0
    own.recent = min(own.recent, _LINGERING * own.usual)
    return ratio


@helper
def _grow_used_to(own: Any, square: float, moved: bool) -> None:
    """Still rows only dilute the mean, so that no rest, however long, wipes it out."""
    own.rows += 1
    own.moves += moved
    own.usual += (square - own.usual) / (min(own.rows, _USUAL) if moved else own.rows)


@kernel
def _measure(
    state: Records,
    kinds: tuple[Floats, Bools],
    signal: Floats,
    predicted: Floats,
    ends: Bools,
    cuts: Bools,
    sound: Bools,
    learn: bool,
    surprise: Floats,
) -> None:
    for t in range(len(signal)):
        for k in range(len(state)):
            own, gamma, is_sum = state[k], kinds[0][k], kinds[1][k]
            value, v = signal[t, k], predicted[t, k]
            if is_sum:
                delta = value + (0.0 if ends[t, k] else gamma * v) - own.predicted
            else:
                delta = (1 - gamma) * (value - v) + (v - own.predicted)
            counts = own.known and not cuts[t, k] and delta == delta
            square = min(delta * delta, 1e300) if counts else own.recent
            recent = own.recent + (square - own.recent) / _RECENT
            own.recent = recent if recent > 1e-300 else 0.0
            surprise[t, k] = _ratio(own)
            if learn and counts and sound[t, k]:
                _grow_used_to(own, square, is_sum or value != own.signal)
            own.known = value == value and v == v
            if own.known:
                own.signal, own.predicted = value, v
