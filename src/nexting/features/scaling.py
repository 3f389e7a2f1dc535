"""Causal scaling: where each signal stands in its range, judged from its past alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.features.changes import Deltas
from nexting.features.records import Records, field_views, load_records, records

_EDGE = 2.43  # Standard deviations from the mean to an end of the range.
_LARGEST_PULL = 6.0  # A value counts as at most this many standard deviations away.
_MEMORY = 100_000  # rows


class Scaling:
    """Maps each signal to the range from -1 to 1, whatever its units, offset and sign.

    A signal's first change or jump says which way is up. Until then its distance from any moving
    average is 0, so a whole block of distances may be turned by the direction at the block's end.

    Args:
        ranges: For each signal, a fixed `(low, high)`, or None to use its running mean and spread.
    """

    def __init__(self, ranges: Sequence[tuple[float, float] | None]) -> None:
        self.records = records(
            len(ranges), fixed=bool, rows=np.int64, mean=float, spread=float, direction=float
        )
        for i, ends in enumerate(ranges):
            if ends:
                self.records[i] = True, 0, sum(ends) / 2, (ends[1] - ends[0]) / (2 * _EDGE), 1.0

    def __call__(self, deltas: Deltas, learn: bool) -> Floats:
        """The first of the moves' signals, scaled. One that has not moved yet is at 0."""
        scaled = np.empty((len(deltas.held), len(self.records)))
        _scale(
            self.records, deltas.held, deltas.change, deltas.jump, deltas.observed, learn, scaled
        )
        return scaled

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return field_views(self.records)

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        load_records(self.records, state)


@helper
def _absorb(signal: Any, value: float, change: float) -> None:
    if signal.rows == 0:
        if change != 0:  # The first true change gives a scale.
            signal.rows, signal.mean, signal.spread = 2, value - change / 2, abs(change)
        return
    signal.rows = min(signal.rows + 1, _MEMORY)
    pull = min(max((value - signal.mean) / signal.spread, -_LARGEST_PULL), _LARGEST_PULL)
    share = 1 / signal.rows
    signal.mean += share * pull * signal.spread
    signal.spread = max(signal.spread * (1 + share * (pull * pull - 1) / 2), 1e-300)


@kernel
def _scale(
    state: Records,
    held: Floats,
    change: Floats,
    jump: Floats,
    observed: Bools,
    learn: bool,
    scaled: Floats,
) -> None:
    for t in range(len(held)):
        for i in range(len(state)):
            signal, value = state[i], held[t, i]
            if signal.direction == 0:
                signal.direction = np.sign(change[t, i] + jump[t, i])
            if learn and observed[t, i] and not signal.fixed:
                _absorb(signal, value, change[t, i])
            place = signal.direction * (value - signal.mean) / (_EDGE * signal.spread)
            scaled[t, i] = min(max(place, -1.0), 1.0) if abs(place) < np.inf else 0.0
