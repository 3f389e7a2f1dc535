"""What each row teaches each prediction: a transition, or nothing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel
from nexting.features.changes import Deltas
from nexting.prediction.models.task import Task

MISSING, OPENING, JUMP, STEP = range(4)
"""The kinds of row. Traces wait over a missing value, and are cut at an opening or a jump."""

Kinds = NDArray[np.int8]


class Transitions(NamedTuple):
    """The transition from the target's last observed value, indexed [prediction, row]."""

    kind: Kinds
    cumulant: Floats
    discount: Floats


class TransitionBuilder:
    """Bridges up to a horizon of missing values, as though the target had moved evenly."""

    def __init__(self, task: Task) -> None:
        self._targets, self._horizons = task.target_of, task.horizon_of
        self._waited = np.zeros(len(self._targets), np.int64)  # 0 until there is a last value.

    def __call__(self, deltas: Deltas, learn: bool) -> Transitions:
        """The transitions of a block. While frozen, every row is an opening."""
        shape = len(self._targets), len(deltas.starts)
        transitions = Transitions(np.empty(shape, np.int8), np.empty(shape), np.empty(shape))
        given = deltas.observed, deltas.change, deltas.jump, deltas.starts
        _teach(self._targets, self._horizons, self._waited, *given, learn, *transitions)
        return transitions

    def state(self) -> State:
        """What a checkpoint keeps, as views."""
        return {"waited": self._waited}


@kernel
def _teach(
    targets: Ints,
    horizons: Floats,
    waited: Ints,
    observed: Bools,
    change: Floats,
    jump: Floats,
    starts: Bools,
    learn: bool,
    kind: Kinds,
    cumulant: Floats,
    discount: Floats,
) -> None:
    for k in range(len(targets)):
        i, gamma = targets[k], 1 - 1 / horizons[k]
        for t in range(len(starts)):
            rows = 0 if starts[t] or not learn or waited[k] > horizons[k] else waited[k]
            if observed[t, i]:
                kind[k, t] = OPENING if rows == 0 else JUMP if jump[t, i] != 0 else STEP
                waited[k] = 1
            else:
                kind[k, t] = MISSING if learn else OPENING
                waited[k] = rows + (rows > 0)
            cumulant[k, t], discount[k, t] = change[t, i], gamma
            if rows > 1:
                discount[k, t] = gamma ** float(rows)
                cumulant[k, t] *= (1 - discount[k, t]) * horizons[k] / rows
