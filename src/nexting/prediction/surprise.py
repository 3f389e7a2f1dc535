"""Surprise: a prediction's recent TD error over its usual size, both as root mean squares.

With δ the TD error from one observed value to the next, and n the number of such errors so far,

    recent ← recent + (δ² − recent)/5
    usual  ← usual + (δ² − usual)/min(n, 100 + n/8, 10,000)
    surprise = √(recent/usual)

In its first 50 horizons a model improves faster than that mean can follow. Meanwhile, with Δy the
signal's step, the usual square is at most 1.5 × (δ²/Δy² over the last 100 errors) × the usual Δy².

A checkpoint of format 1 continues by the rule that it was saved with: a memory of min(n, 10,000),
and no error across a missing value.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.targets import Prediction
from nexting.state import Records, field_views, record_type, records, restore

_RECENT = 5  # errors
_LEAST_MEMORY = 100  # errors
_MEMORY_SHARE = 1 / 8  # of the errors so far
_LONGEST_MEMORY = 10_000  # errors
_LONG_REST = 50  # rows
_LEARNING_TIME = 50  # horizons
_ROOM = 1.5  # times the square that the latest errors suggest
_FEW_MOVES = 200  # Before so many, the usual size is too unsure to divide by on its own.
_MOST_CARRIED = 100.0  # times the usual square. So the surprise falls soon after a fault.


class Surprise:
    """Works from the predictions alone, so it means the same for every learner."""

    def __init__(self, predictions: Sequence[Prediction]) -> None:
        self._gamma = np.array([prediction.gamma for prediction in predictions])
        self._is_sum = np.array([prediction.is_sum for prediction in predictions], bool)
        self._state = records(
            len(predictions),
            signal=float,  # At the last row that had a value.
            predicted=float,  # At that row.
            known=bool,  # Whether the episode has had such a row.
            recent=float,
            usual=float,
            rows=np.int64,
            moves=np.int64,
            is_format_1=bool,
            still=np.int64,  # Rows since the signal moved.
            learning=record_type(error=float, step=float, usual_step=float),  # Mean squares.
        )

    def fill(self, outcome: PredictedRows, valid: Bools, learn: bool) -> None:
        """Fill in `outcome.surprise`. Only `valid` rows count towards the usual size."""
        _measure(self._state, self._gamma, self._is_sum, outcome, valid, learn)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return field_views(self._state)

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        views = self.state()
        if "is_format_1" not in state:
            views.pop("is_format_1").fill(True)
            del views["still"], views["learning"]
        restore(views, state)


@helper
def _ratio(own: Any) -> float:
    unsure = own.moves < _FEW_MOVES or own.usual == 0
    usual = own.usual + unsure * own.recent * _RECENT / (own.rows + _RECENT)
    return math.sqrt(own.recent) / math.sqrt(usual) if usual > 0 else 0.0


@helper
def _learn_usual(own: Any, square: float, moved: bool) -> None:
    """A long rest only dilutes the mean, and so never brings it near 0."""
    own.rows += 1
    own.moves += moved
    own.still = 0 if moved else own.still + 1
    memory = min(own.rows, _LEAST_MEMORY + _MEMORY_SHARE * own.rows, _LONGEST_MEMORY)
    if own.is_format_1:
        memory = min(own.rows, _LONGEST_MEMORY)
    is_resting = own.still > (0 if own.is_format_1 else _LONG_REST)
    own.usual += (square - own.usual) / (own.rows if is_resting else memory)


@helper
def _follow_improvement(own: Any, square: float, step: float) -> None:
    means = own.learning
    step_square = min(step * step, 1e300)
    means.error += (square - means.error) / min(own.moves, _LEAST_MEMORY)
    means.step += (step_square - means.step) / min(own.moves, _LEAST_MEMORY)
    means.usual_step += (step_square - means.usual_step) / own.moves
    if means.step > 0:
        own.usual = min(own.usual, _ROOM * (means.error / means.step) * means.usual_step)


@kernel
def _measure(
    state: Records, gamma: Floats, is_sum: Bools, outcome: PredictedRows, valid: Bools, learn: bool
) -> None:
    for t in range(len(valid)):
        for k in range(len(state)):
            own = state[k]
            value = outcome.signal[t, k]
            predicted = outcome.predicted[t, k]
            if is_sum[k]:
                delta = (
                    value + (0.0 if outcome.ends[t, k] else gamma[k] * predicted) - own.predicted
                )
            else:
                delta = (1 - gamma[k]) * (value - predicted) + (predicted - own.predicted)
            if outcome.cuts[t, k]:
                own.known = False
            counts = own.known and not np.isnan(delta)
            square = min(delta * delta, 1e300) if counts else own.recent
            recent = own.recent + (square - own.recent) / _RECENT
            own.recent = recent if recent > 1e-300 else 0.0
            outcome.surprise[t, k] = _ratio(own)
            own.recent = min(own.recent, _MOST_CARRIED * own.usual)
            if learn and counts and valid[t, k]:
                moved = value != own.signal
                _learn_usual(own, square, is_sum[k] or moved)
                is_young = own.rows * (1 - gamma[k]) < _LEARNING_TIME
                if moved and is_young and not (is_sum[k] or own.is_format_1):
                    _follow_improvement(own, square, value - own.signal)
            if not np.isnan(value + predicted):
                own.known = True
                own.signal = value
                own.predicted = predicted
            elif is_sum[k] or own.is_format_1:  # A sum has lost a part.
                own.known = False
