"""The tiles on which general questions, and learners that are chosen by name, work."""

import numpy as np

from nexting.checkpoint import Section, State
from nexting.features.changes import Deltas
from nexting.features.memory import Memory
from nexting.features.records import load_arrays
from nexting.features.scaling import Scaling
from nexting.features.sparse import Sparse
from nexting.features.tiles import TileCoder
from nexting.features.tilings import HASH_VERSION
from nexting.prediction.models.task import Ranges

_TILES, _TILINGS = 10, 8
_HIGH = 1 + 1e-6  # Keeps the mean, on which a quantised signal may land, off the tiles' edges.
_REACH = 3.0  # How far out a trend's tiles go.
_MOST_JOINT, _HASHED = 5, 2**14


class Tiles:
    """Tiles over each of the first `n_signals` alone, and over all together if they are few.

    Args:
        ranges: For each signal, a fixed `(low, high)`, or None to scale it from its past.
        trends: Lengths of average. Each signal is also tiled with its distance from each.
    """

    def __init__(
        self, n_signals: int, ranges: Ranges | None = None, trends: tuple[int, ...] = ()
    ) -> None:
        signals, joint = list(range(n_signals)), 1 < n_signals <= _MOST_JOINT
        self._scaling, self._trending = Scaling(ranges or [None] * n_signals), signals * len(trends)
        self._memory = Memory(self._trending, np.repeat(trends, n_signals))
        groups = [[signal] for signal in signals] + joint * [signals]
        groups += [[signal, n_signals + place] for place, signal in enumerate(self._trending)]
        self._coder = TileCoder(
            np.tile([-1, _HIGH], (n_signals + len(self._trending), 1)),
            _TILES,
            _TILINGS,
            size=_HASHED * (1 + len(trends)) if joint else None,
            groups=groups,
        )
        self.n_features, self.n_active = self._coder.n_features, len(groups) * _TILINGS + 1

    def __call__(self, deltas: Deltas, learn: bool) -> Sparse:
        """The active tiles of each row."""
        points = self._scaling(deltas, learn)
        if self._trending:
            trends = self._memory(deltas.change + deltas.jump, deltas.starts, learn)
            up = self._scaling.records["direction"][self._trending]
            points = np.hstack([points, trends * up / _REACH])
        return self._coder(points)

    def state(self) -> State:
        """What a checkpoint keeps."""
        return {"hash_version": HASH_VERSION, **self._arrays()}

    def load_state(self, state: Section) -> None:
        """Take up a `state`."""
        state.integer("hash_version", HASH_VERSION, HASH_VERSION)
        load_arrays(self._arrays(), state)

    def _arrays(self) -> State:
        return {"scaling": self._scaling.state(), "memory": self._memory.state()}
