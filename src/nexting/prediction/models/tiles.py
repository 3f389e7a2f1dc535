"""The tiles on which general questions, and learners that are chosen by name, work."""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel, strict_helper
from nexting.features.changes import Deltas
from nexting.features.memory import Memory
from nexting.features.scaling import Scaling
from nexting.features.sparse import Sparse
from nexting.features.tiles import HASH_VERSION, TileCoder
from nexting.prediction.models.task import Ranges
from nexting.state import Records, restore

_TILES = 10
_TILINGS = 8
_HIGH = 1 + 1e-6  # Keeps the mean, on which a quantised signal may land, off the tiles' edges.
_REACH = 3.0  # root mean squares. The tiles of a trend cover this far on each side of 0.
_MOST_JOINT = 5  # signals
_HASHED = 2**14  # features


class Tiles:
    """Tiles over each of the first `n_signals` alone, and over all together if they are few.

    Args:
        ranges: For each signal, a fixed `(low, high)`, or None to scale it from its past.
        trends: Lengths of average. Each signal is also tiled with its distance from each.
    """

    def __init__(
        self, n_signals: int, ranges: Ranges | None = None, trends: tuple[int, ...] = ()
    ) -> None:
        signals = list(range(n_signals))
        joint = 1 < n_signals <= _MOST_JOINT
        self._scaling = Scaling(ranges or [None] * n_signals)
        self._trending = np.array(signals * len(trends), np.int64)
        self._memory = Memory(self._trending, np.repeat(trends, n_signals))
        groups = [[signal] for signal in signals] + joint * [signals]
        groups += [
            [signal, n_signals + place] for place, signal in enumerate(self._trending.tolist())
        ]
        self._coder = TileCoder(
            np.tile([-1, _HIGH], (n_signals + len(self._trending), 1)),
            _TILES,
            _TILINGS,
            size=_HASHED * (1 + len(trends)) if joint else None,
            groups=groups,
        )
        self.n_features = self._coder.n_features
        self.n_active = len(groups) * _TILINGS + 1

    def __call__(self, deltas: Deltas, learn: bool) -> Sparse:
        """The active tiles of each row."""
        points = self._scaling(deltas, learn)
        if len(self._trending):
            levels = points
            trends = self._memory(deltas.with_jumps(), deltas.starts, learn)
            points = np.empty((len(levels), levels.shape[1] + trends.shape[1]))
            _join(levels, trends, self._trending, self._scaling.records, points)
        return Sparse._unchecked(self._coder._unchecked(points))

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"hash_version": HASH_VERSION, **self._arrays()}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        state.integer("hash_version", HASH_VERSION, HASH_VERSION)
        restore(self._arrays(), state)

    def _arrays(self) -> State:
        return {"scaling": self._scaling.state(), "memory": self._memory.state()}


@kernel
def _join(levels: Floats, trends: Floats, trending: Ints, scaling: Records, points: Floats) -> None:
    """A point is the signals' levels, and then their trends, each in its signal's direction."""
    n_levels = levels.shape[1]
    for t in range(len(points)):
        for i in range(n_levels):
            points[t, i] = levels[t, i]
        for j in range(len(trending)):
            points[t, n_levels + j] = _scaled(trends[t, j], scaling[trending[j]].direction)


@strict_helper
def _scaled(trend: float, direction: float) -> float:
    return trend * direction / _REACH
