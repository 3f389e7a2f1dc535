"""Surprise: a prediction's recent TD error over its usual size, both as root mean squares.

With δ the TD error from one observed value to the next, and n the number of such errors so far,

    recent ← recent + (δ² − recent)/5
    usual  ← usual + (δ² − usual)/min(n, 100 + n/8, 10,000)
    surprise = √(recent/usual)

In its first 50 horizons a model improves faster than that mean can follow. Meanwhile, with Δy the
signal's step, the usual square is at most 1.5 × (δ²/Δy² over the last 100 errors) × the usual Δy².

It works from the predictions alone, so it means the same for every learner.
"""

import math
from typing import Any

import numpy as np

from nexting.compiled import helper
from nexting.state import record_type

_RECENT = 5  # errors
_LEAST_MEMORY = 100  # errors
_MEMORY_SHARE = 1 / 8  # of the errors so far
_LONGEST_MEMORY = 10_000  # errors
_LONG_REST = 50  # rows
_LEARNING_TIME = 50  # horizons
_ROOM = 1.5  # times the square that the latest errors suggest
_FEW_MOVES = 200  # Before so many, the usual size is too unsure to divide by on its own.
_MOST_CARRIED = 100.0  # times the usual square. So the surprise falls soon after a fault.

SURPRISE = record_type(
    signal=float,  # At the last row that had a value.
    predicted=float,  # At that row.
    known=bool,  # Whether the episode has had such a row.
    recent=float,
    usual=float,
    rows=np.int64,
    moves=np.int64,
    still=np.int64,  # Rows since the signal moved.
    learning=record_type(error=float, step=float, usual_step=float),  # Mean squares.
)


@helper
def follow_surprise(
    state: Any, spec: Any, value: float, predicted: float, ends: bool, cuts: bool, learn: bool
) -> float:
    """Take in a row, and return its surprise.

    Args:
        spec: The prediction's `gamma`, and whether it `is_sum`.
        ends: As in `PredictedRows`, and so is `cuts`.
        learn: Whether the row counts towards the usual size.
    """
    if spec.is_sum:
        delta = value + (0.0 if ends else spec.gamma * predicted) - state.predicted
    else:
        delta = (1 - spec.gamma) * (value - predicted) + (predicted - state.predicted)
    if cuts:
        state.known = False
    counts = state.known and not np.isnan(delta)
    square = min(delta * delta, 1e300) if counts else state.recent
    recent = state.recent + (square - state.recent) / _RECENT
    state.recent = recent if recent > 1e-300 else 0.0
    surprise = _ratio(state)
    state.recent = min(state.recent, _MOST_CARRIED * state.usual)
    if learn and counts:
        moved = value != state.signal
        _learn_usual(state, square, spec.is_sum or moved)
        is_young = state.rows * (1 - spec.gamma) < _LEARNING_TIME
        if moved and is_young and not spec.is_sum:
            _follow_improvement(state, square, value - state.signal)
    if not np.isnan(value + predicted):
        state.known = True
        state.signal = value
        state.predicted = predicted
    elif spec.is_sum:  # A sum has lost a part.
        state.known = False
    return surprise


@helper
def _ratio(state: Any) -> float:
    unsure = state.moves < _FEW_MOVES or state.usual == 0
    usual = state.usual + unsure * state.recent * _RECENT / (state.rows + _RECENT)
    return math.sqrt(state.recent) / math.sqrt(usual) if usual > 0 else 0.0


@helper
def _learn_usual(state: Any, square: float, moved: bool) -> None:
    """A long rest only dilutes the mean, and so never brings it near 0."""
    state.rows += 1
    state.moves += moved
    state.still = 0 if moved else state.still + 1
    memory = min(state.rows, _LEAST_MEMORY + _MEMORY_SHARE * state.rows, _LONGEST_MEMORY)
    is_resting = state.still > _LONG_REST
    state.usual += (square - state.usual) / (state.rows if is_resting else memory)


@helper
def _follow_improvement(state: Any, square: float, step: float) -> None:
    means = state.learning
    step_square = min(step * step, 1e300)
    means.error += (square - means.error) / min(state.moves, _LEAST_MEMORY)
    means.step += (step_square - means.step) / min(state.moves, _LEAST_MEMORY)
    means.usual_step += (step_square - means.usual_step) / state.moves
    if means.step > 0:
        state.usual = min(state.usual, _ROOM * (means.error / means.step) * means.usual_step)
