"""The tiles on which a learner that is chosen by name works."""

import numpy as np

from nexting.checkpoint import Section, State
from nexting.features.changes import Moves
from nexting.features.records import recall, stored
from nexting.features.scaling import Scaling
from nexting.features.sparse import Sparse
from nexting.features.tiles import TileCoder
from nexting.features.tilings import HASH_VERSION
from nexting.streams.task import Ranges

_TILES, _TILINGS = 10, 8
_HIGH = 1 + 1e-6  # Keeps the mean, on which a quantised signal may land, off the tiles' edges.
_MOST_JOINT, _HASHED = 5, 2**14


class Tiles:
    """Tiles over each of the first `n_signals` alone, and over all together if they are few.

    Args:
        ranges: For each signal, a fixed `(low, high)`, or None to scale it from its past.
    """

    def __init__(self, n_signals: int, ranges: Ranges | None = None) -> None:
        self._scaling = Scaling(ranges or [None] * n_signals)
        joint = 1 < n_signals <= _MOST_JOINT
        groups = [[signal] for signal in range(n_signals)] + joint * [list(range(n_signals))]
        self._coder = TileCoder(
            np.tile([-1, _HIGH], (n_signals, 1)),
            _TILES,
            _TILINGS,
            size=_HASHED if joint else None,
            groups=groups,
        )
        self.n_features, self.n_active = self._coder.n_features, len(groups) * _TILINGS + 1

    def __call__(self, moves: Moves, learn: bool) -> Sparse:
        """The active tiles of each row."""
        return self._coder(self._scaling(moves, learn))

    def state(self) -> State:
        """What a checkpoint keeps."""
        return {"hash_version": HASH_VERSION, "scaling": stored(self._scaling.state)}

    def recall(self, state: Section) -> None:
        """Take up a `state`."""
        state.integer("hash_version", HASH_VERSION, HASH_VERSION)
        recall(self._scaling.state, state.section("scaling"))
