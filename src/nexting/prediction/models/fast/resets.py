"""Telling a target's resets from its other jumps.

A meter that returns to zero each day, or an angle that wraps, drifts one way and jumps back. If its
jumps were set aside like spikes, a model would learn the drift alone and predict it for ever.

Let D be the sum of the changes learned so far, and S the sum of the jumps that were set aside but
were at most π|D| in size. A jump J is a reset, and is learned as an ordinary change, if

    J and D have opposite signs,    J and S have the same sign,    |J| ≤ π min(|D|, |S|).

So the first reset is set aside and later ones are learned. A spike is never one, because its two
jumps cancel in S. No reset is much larger than the distance that the signal has really moved.
"""

import math
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import State
from nexting.compiled import kernel, strict_helper
from nexting.features.changes import Deltas, undoes
from nexting.state import Records, field_views, records

_MARGIN = math.pi  # It is irrational, so that a quantised signal never lands on the threshold.


class Resets:
    """Follows the signals that `is_target` marks, and leaves the others as they are."""

    def __init__(self, is_target: Bools) -> None:
        self._is_target = is_target
        self._signals = records(
            len(is_target), last=float, drift=float, set_aside=float, last_reset=float
        )

    def __call__(self, deltas: Deltas, learn: bool) -> Deltas:
        """The same rows, with each reset moved from `jump` to `change`."""
        change = np.empty(deltas.change.shape)
        jump = np.empty(deltas.change.shape)
        _find_resets(self._is_target, self._signals, deltas, learn, change, jump)
        return deltas._replace(change=change, jump=jump)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return field_views(self._signals)


@strict_helper
def _is_reset(signal: Any, jump: float, learn: bool) -> bool:
    """Whether a jump is to be learned. One that undoes a reset is learned too."""
    undoes_reset = undoes(jump, signal.last_reset)
    signal.last_reset = 0.0
    if undoes_reset:
        return True
    if abs(jump) > _MARGIN * abs(signal.drift):
        return False
    opposes_drift = (jump > 0) != (signal.drift > 0)
    repeats = (jump > 0) == (signal.set_aside > 0) and abs(jump) <= _MARGIN * abs(signal.set_aside)
    if opposes_drift and repeats:
        signal.last_reset = jump
        return True
    if learn:
        signal.set_aside += jump
    return False


@kernel
def _find_resets(
    is_target: Bools,
    signals: Records,
    deltas: Deltas,
    learn: bool,
    change: Floats,
    jump: Floats,
) -> None:
    for t in range(len(change)):
        for i in range(len(signals)):
            change[t, i] = deltas.change[t, i]
            jump[t, i] = deltas.jump[t, i]
            if not (is_target[i] and deltas.observed[t, i]):
                continue
            signal = signals[i]
            step = deltas.held[t, i] - signal.last
            signal.last = deltas.held[t, i]
            if jump[t, i] != 0 and _is_reset(signal, step, learn):
                change[t, i] = step
                jump[t, i] = 0.0
            if learn:
                signal.drift += change[t, i]
