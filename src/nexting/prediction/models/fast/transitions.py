"""The transition that each row gives each prediction to learn from.

A transition leads from the target's last observed value to its present one. Usually that is one row
earlier: the cumulant is the change Δy, and the discount is γ = 1 − 1/h. Up to a horizon of missing
values is bridged, as if the target had moved evenly. For a change Δy over m rows:

    cumulant = (Δy / m) (1 + γ + … + γᵐ⁻¹);    discount = γᵐ
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel
from nexting.features.changes import Deltas

MISSING = 0
"""The target has no value. Learners wait, and keep their traces."""

START = 1
"""There is no earlier value to learn from. Traces are cut."""

JUMP = 2
"""The change is too large to learn from. Traces are cut."""

STEP = 3
"""A transition to learn from."""


class Transitions(NamedTuple):
    """Each is `[prediction, row]`. A kind is `MISSING`, `START`, `JUMP` or `STEP`."""

    kind: NDArray[np.int8]
    cumulant: Floats
    discount: Floats


class TransitionBuilder:
    """Prediction k is of the signal `targets[k]`, over `horizons[k]` rows."""

    def __init__(self, targets: Ints, horizons: Floats) -> None:
        self._targets = targets
        self._horizons = horizons
        self._waited = np.zeros(len(targets), np.int64)  # Rows since the last value, or 0 if none.

    def __call__(self, deltas: Deltas, learn: bool) -> Transitions:
        """The transitions of a block. While frozen, every row is a `START`."""
        shape = len(self._targets), len(deltas.starts)
        transitions = Transitions(np.empty(shape, np.int8), np.empty(shape), np.empty(shape))
        _build(self._targets, self._horizons, self._waited, deltas, learn, transitions)
        return transitions

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {"waited": self._waited}


@kernel
def _build(
    targets: Ints, horizons: Floats, waited: Ints, deltas: Deltas, learn: bool, out: Transitions
) -> None:
    for k in range(len(targets)):
        target = targets[k]
        gamma = 1 - 1 / horizons[k]
        for t in range(len(deltas.starts)):
            rows = waited[k]
            if deltas.starts[t] or not learn or rows > horizons[k]:
                rows = 0
            if not deltas.observed[t, target]:
                out.kind[k, t] = MISSING if learn else START
                waited[k] = rows + 1 if rows > 0 else 0
            elif rows == 0:
                out.kind[k, t] = START
                waited[k] = 1
            else:
                out.kind[k, t] = JUMP if deltas.jump[t, target] != 0 else STEP
                waited[k] = 1
            out.cumulant[k, t] = deltas.change[t, target]
            out.discount[k, t] = gamma
            if rows > 1:
                out.discount[k, t] = gamma ** float(rows)
                out.cumulant[k, t] *= (1 - out.discount[k, t]) * horizons[k] / rows
