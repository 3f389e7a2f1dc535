"""Selecting the six inputs that a prediction uses, so that cost grows linearly with the inputs.

Each feature x of each input has a trace z ← γλz + x. With δ the TD error of a model that sees only
the target, over its usual size, and sums that forget over 3,000 rows, an input's score is

    Σ over its features of (Σ zδ)² / Σ (zδ)².

A feature that explains nothing adds about 1. Every 50 rows, the best input that is not selected
replaces the worst that is, if its score is above 1.5 times that one's plus 4.
"""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel, strict_helper
from nexting.features.memory import INPUT_FEATURES
from nexting.prediction.models.fast.least_squares import LAMBDA
from nexting.prediction.models.fast.transitions import MISSING, STEP, Transitions
from nexting.state import Records, field_views, records

MAX_SLOTS = 6

NONE_REPLACED = -1

_MEMORY = 3000  # updates
_ERROR_MEMORY = 100  # updates
_COMPARE_EVERY = 50  # updates
_FACTOR = 1.5
_MARGIN = 4.0
_TIE_BREAK = 1e-6  # Of two copies of one input the first wins, whatever the rounding.
_NEGLIGIBLE = 1e-100  # Keeps decaying sums out of the slow subnormal range.
_TRACE, _SUM, _SQUARES = range(3)


class Selected(NamedTuple):
    """The selection on each row of a block.

    Attributes:
        inputs: The input in each slot, `[prediction, row, slot]`. An empty slot holds `n_inputs`.
        replaced: The slot that got a new input, or `NONE_REPLACED`, `[prediction, row]`.
    """

    inputs: Ints
    replaced: Ints


class _Arrays(NamedTuple):
    targets: Ints  # [prediction]
    inputs: Ints  # [prediction, slot]
    sums: Floats  # [prediction, z or Σzδ or Σ(zδ)², feature]
    scalars: Records  # [prediction]
    scores: Floats  # [input], scratch


class Selection:
    """Starts with the first inputs other than each prediction's own target.

    Args:
        targets: Each prediction's target.
        n_candidates: The most inputs that any prediction can choose from.
    """

    def __init__(self, targets: Ints, n_inputs: int, n_candidates: int) -> None:
        self.n_slots = min(MAX_SLOTS, n_candidates)
        self._has_choice = n_candidates > MAX_SLOTS
        first_inputs = range(min(n_inputs, MAX_SLOTS + 1))
        others = [[i for i in first_inputs if i != target] + [n_inputs] for target in targets]
        self.inputs = np.array([inputs[: self.n_slots] for inputs in others], np.int64)
        n_features = INPUT_FEATURES * n_inputs if self._has_choice else 0
        self._arrays = _Arrays(
            targets=targets,
            inputs=self.inputs,
            sums=np.zeros((len(targets), 3, n_features)),
            scalars=records(len(targets), updates=np.int64, size=float),
            scores=np.empty(n_inputs),
        )

    def __call__(
        self, memory: Floats, firsts: Ints, errors: Floats, transitions: Transitions, out: Selected
    ) -> None:
        """Learn from a block, and fill in `out`.

        Args:
            memory: The inputs' memory features for all horizons, `[row, feature]`.
            firsts: For each prediction, the first feature of its horizon.
            errors: The TD errors to explain, `[prediction, row]`.
        """
        if self._has_choice:
            _select(self._arrays, memory, firsts, errors, transitions, out)
        else:
            _keep(self.inputs, out)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        sums = self._arrays.sums
        return {
            "seats": self.inputs,  # The key of format 1.
            "trace": sums[:, _TRACE],
            "sum": sums[:, _SUM],
            "squares": sums[:, _SQUARES],
            **field_views(self._arrays.scalars),
        }


@strict_helper
def _add_products(sums: Floats, x: Floats, error: float, kept: float, decay: float) -> None:
    """Add zδ and its square to their sums, and then take x into z."""
    for j in range(sums.shape[1]):
        product = sums[_TRACE, j] * error + _NEGLIGIBLE
        sums[_TRACE, j] = decay * sums[_TRACE, j] + x[j] + _NEGLIGIBLE
        sums[_SUM, j] = kept * sums[_SUM, j] + product
        sums[_SQUARES, j] = kept * sums[_SQUARES, j] + product * product


@strict_helper
def _replace_worst(inputs: Ints, sums: Floats, target: int, scores: Floats) -> int:
    """Replace the worst selected input if another is clearly better, and return its slot."""
    for i in range(len(scores)):
        score = 0.0
        for j in range(INPUT_FEATURES * i, INPUT_FEATURES * (i + 1)):
            score += sums[_SUM, j] * sums[_SUM, j] / (sums[_SQUARES, j] + 1e-9)
        scores[i] = 0.0 if i == target else (score + _TIE_BREAK) * (1 - _TIE_BREAK * i)
    worst_slot = 0
    worst_score = np.inf
    for slot in range(len(inputs)):
        if inputs[slot] < len(scores):
            if scores[inputs[slot]] < worst_score:
                worst_slot = slot
                worst_score = scores[inputs[slot]]
            scores[inputs[slot]] = 0.0
    best = 0
    for i in range(len(scores)):
        if scores[i] > scores[best]:
            best = i
    if scores[best] > _FACTOR * worst_score + _MARGIN:
        inputs[worst_slot] = best
        return worst_slot
    return NONE_REPLACED


@kernel
def _select(
    arrays: _Arrays,
    memory: Floats,
    firsts: Ints,
    errors: Floats,
    transitions: Transitions,
    out: Selected,
) -> None:
    for k in range(len(errors)):
        inputs = arrays.inputs[k]
        sums = arrays.sums[k]
        scalars = arrays.scalars[k]
        for t in range(len(memory)):
            kind = transitions.kind[k, t]
            error = 0.0
            kept = 1.0
            decay = 0.0
            if kind == STEP:
                scalars.updates += 1
                difference = abs(errors[k, t]) + _NEGLIGIBLE - scalars.size
                scalars.size += difference / min(scalars.updates, _ERROR_MEMORY)
                error = errors[k, t] / scalars.size
                kept = 1 - 1 / _MEMORY
                decay = transitions.discount[k, t] * LAMBDA
            if kind != MISSING:
                _add_products(sums, memory[t, firsts[k] :], error, kept, decay)
            out.replaced[k, t] = NONE_REPLACED
            if kind == STEP and scalars.updates % _COMPARE_EVERY == 0:
                out.replaced[k, t] = _replace_worst(inputs, sums, arrays.targets[k], arrays.scores)
            for slot in range(len(inputs)):
                out.inputs[k, t, slot] = inputs[slot]


@kernel
def _keep(inputs: Ints, out: Selected) -> None:
    for k in range(len(inputs)):
        for t in range(out.inputs.shape[1]):
            out.replaced[k, t] = NONE_REPLACED
            for slot in range(inputs.shape[1]):
                out.inputs[k, t, slot] = inputs[k, slot]
