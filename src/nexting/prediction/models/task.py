"""What a model is asked to predict, and what it offers in return."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.features.changes import Moves

Ranges = Sequence[tuple[float, float] | None]


class Task(NamedTuple):
    """Predict each of the signals at `targets`, at each of `horizons`, from the first `n_inputs`.

    Attributes:
        ranges: For each signal, a fixed `(low, high)` or None.
        horizons: In rows.
    """

    n_inputs: int
    ranges: Ranges
    targets: Ints
    horizons: Sequence[float]

    @property
    def target_of(self) -> Ints:
        """Each prediction's target. A target's horizons come together."""
        return np.repeat(self.targets, len(self.horizons))

    @property
    def horizon_of(self) -> Floats:
        """Each prediction's horizon."""
        return np.tile(np.array(self.horizons, float), len(self.targets))


class Model(Protocol):
    """Learns how far each target's coming mean lies from its present value."""

    def __call__(self, moves: Moves, learn: bool) -> Floats:
        """The predicted changes, [row, prediction]."""

    def state(self) -> State:
        """What a checkpoint keeps."""

    def load_state(self, state: Section) -> None:
        """Take up a `state`."""
