"""The library's TD learners as models: LSTD on moving averages, and the others on tiles.

General questions and sweeps work on the same tiles.
"""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel, strict_helper
from nexting.errors import InputError
from nexting.features.changes import Deltas
from nexting.features.memory import (
    INPUT_FEATURES,
    Memory,
    Ranges,
    input_lengths,
    scaled_levels,
    scalings,
)
from nexting.features.sparse import Sparse
from nexting.features.tiles import TileCoder
from nexting.learners.base import Learner
from nexting.learners.lstd import LSTD
from nexting.prediction.models.interface import Explanation, Forecast, ModelSpec
from nexting.state import Records, restore, stored

_PRIOR = 0.1  # LSTD's p₀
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
        self._scaling = scalings(ranges or [None] * n_signals)
        self._trending = np.array(signals * len(trends), np.int64)
        self._memory = Memory.of(self._trending, np.repeat(trends, n_signals))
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
        points = scaled_levels(self._scaling, deltas, learn)
        if len(self._trending):
            levels = points
            trends = self._memory.features(deltas.with_jumps(), deltas.restarts, learn)
            points = np.empty((len(levels), levels.shape[1] + trends.shape[1]))
            _join(levels, trends, self._trending, self._scaling, points)
        return Sparse._unchecked(self._coder._unchecked(points))

    def state(self) -> State:
        """What a checkpoint stores."""
        return stored(self._arrays())

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        restore(self._arrays(), state)

    def _arrays(self) -> State:
        return {"scaling": self._scaling, "memory": self._memory}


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


def restored(like: Learner, state: Section) -> Learner:
    """A stored learner, which must have the shape of the one that it replaces."""
    learner = type(like)._restore(state)
    if learner.weights.shape != like.weights.shape:
        raise InputError("its learner does not fit its settings")
    return learner


class OnTiles:
    """One bank of a TD learner, on tiles over the inputs."""

    n_uncertainty = 0

    def __init__(self, kind: type[Learner], spec: ModelSpec, alpha: float, lam: float) -> None:
        self._spec = spec
        self._tiles = Tiles(spec.n_inputs, spec.ranges[: spec.n_inputs])
        self._targets = spec.target_of
        gamma = 1 - 1 / spec.horizon_of
        rates = {"alpha": alpha / self._tiles.n_active, "gamma": gamma, "lam": lam}
        self._learner = kind(self._tiles.n_features, **rates)  # type: ignore[arg-type]

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        changes: Floats = self._learner.run(
            self._tiles(deltas, learn),
            deltas.change[:, self._targets],
            starts=deltas.starts,
            learn=learn and deltas.valid[:, self._targets],
        )
        return Forecast.of(changes)

    def explain(self) -> list[Explanation]:
        """Every prediction uses every input."""
        return [Explanation([*range(self._spec.n_inputs)], {})] * self._spec.n_means

    def state(self) -> State:
        return {"tiles": self._tiles.state(), "learner": self._learner._state()}

    def load_state(self, state: Section) -> None:
        self._tiles.load_state(state.section("tiles"))
        self._learner = restored(self._learner, state.section("learner"))


class OnMemory:
    """A bank of `LSTD` for each horizon, on the inputs' distances from their moving averages."""

    n_uncertainty = 0

    def __init__(self, spec: ModelSpec, lam: float) -> None:
        self._spec = spec
        signals = np.repeat(np.arange(spec.n_inputs), INPUT_FEATURES)
        self._targets = spec.targets
        self._memories = [
            Memory.of(signals, np.tile(input_lengths(rows), spec.n_inputs))
            for rows in spec.horizons
        ]
        count = len(spec.targets)
        self._learners: list[Learner] = [
            LSTD(len(signals), gamma=1 - 1 / rows, lam=lam, p0=_PRIOR, n_predictions=count)
            for rows in spec.horizons
        ]

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        cumulants = deltas.change[:, self._targets]
        valid = deltas.valid[:, self._targets]
        changes = np.empty((*cumulants.shape, len(self._learners)))
        for h, (memory, learner) in enumerate(zip(self._memories, self._learners, strict=True)):
            features = memory.features(deltas.change, deltas.restarts, learn)
            changes[..., h] = learner.run(
                features, cumulants, starts=deltas.starts, learn=learn and valid
            )
        return Forecast.of(changes.reshape(len(changes), -1))

    def explain(self) -> list[Explanation]:
        """Every prediction uses every input."""
        return [Explanation([*range(self._spec.n_inputs)], {})] * self._spec.n_means

    def state(self) -> State:
        pairs = enumerate(zip(self._memories, self._learners, strict=True))
        return {str(h): stored(m) | {"learner": learner._state()} for h, (m, learner) in pairs}

    def load_state(self, state: Section) -> None:
        for h, memory in enumerate(self._memories):
            section = state.section(str(h))
            restore(memory, section)
            self._learners[h] = restored(self._learners[h], section.section("learner"))
