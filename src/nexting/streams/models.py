"""What turns a block of moves into each target's predicted change, by the learner's name."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.features.changes import Moves
from nexting.learners.base import Learner
from nexting.learners.names import LEARNERS
from nexting.streams.tiled import Ranges, Tiles

NAMES = ("auto", *LEARNERS)

_STEP, _LAMBDA = 0.1, 0.9


class Task(NamedTuple):
    """Predict each of the signals at `targets`, at each of `horizons`, from the first signals.

    Attributes:
        ranges: One entry for each input.
    """

    ranges: Ranges
    targets: Ints
    horizons: Sequence[float]


class Model(Protocol):
    """Learns how far each target's coming mean lies from its present value."""

    def __call__(self, moves: Moves, learn: bool) -> Floats:
        """The predicted changes, [row, prediction], with each target's horizons together."""

    def state(self) -> State:
        """What a checkpoint keeps."""

    def recall(self, state: Section) -> None:
        """Take up a `state`."""


def build(name: str, task: Task) -> Model:
    """The model that `learner=name` means."""
    return OnTiles(LEARNERS["true-online" if name in ("auto", "lstd") else name], task)


def restored(like: Learner, state: Section) -> Learner:
    """A stored learner, which must have the shape of the one that it replaces."""
    learner = type(like)._restore(state)
    if learner.weights.shape != like.weights.shape:
        raise InputError("its learner does not fit its settings")
    return learner


class OnTiles:
    """One bank of a TD learner, on tiles over the inputs."""

    def __init__(self, kind: type[Learner], task: Task) -> None:
        self._tiles = Tiles(len(task.ranges), task.ranges)
        self._targets = np.repeat(task.targets, len(task.horizons))
        gamma = np.tile(1 - 1 / np.array(task.horizons), len(task.targets))
        rates = {"alpha": _STEP / self._tiles.n_active, "gamma": gamma, "lam": _LAMBDA}
        self._learner = kind(self._tiles.n_features, **rates)  # type: ignore[arg-type, call-arg]

    def __call__(self, moves: Moves, learn: bool) -> Floats:
        changes: Floats = self._learner.run(
            self._tiles(moves, learn),
            moves.change[:, self._targets],
            starts=moves.starts,
            learn=learn and moves.sound[:, self._targets],
        )
        return changes

    def state(self) -> State:
        return {"tiles": self._tiles.state(), "learner": self._learner._state()}

    def recall(self, state: Section) -> None:
        self._tiles.recall(state.section("tiles"))
        self._learner = restored(self._learner, state.section("learner"))
