"""The library's TD learners as models: LSTD on moving averages, and the others on tiles."""

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.features.changes import Deltas
from nexting.features.memory import INPUT_FEATURES, Memory, input_lengths
from nexting.learners.base import Learner
from nexting.learners.lstd import LSTD
from nexting.prediction.models.task import Explanation, Forecast, Task
from nexting.prediction.models.tiles import Tiles
from nexting.state import restore

_PRIOR = 0.1


def restored(like: Learner, state: Section) -> Learner:
    """A stored learner, which must have the shape of the one that it replaces."""
    learner = type(like)._restore(state)
    if learner.weights.shape != like.weights.shape:
        raise InputError("its learner does not fit its settings")
    return learner


class OnTiles:
    """One bank of a TD learner, on tiles over the inputs."""

    n_uncertainty = 0

    def __init__(self, kind: type[Learner], task: Task, alpha: float, lam: float) -> None:
        self._task = task
        self._tiles = Tiles(task.n_inputs, task.ranges[: task.n_inputs])
        self._targets = task.target_of
        gamma = 1 - 1 / task.horizon_of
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
        return [Explanation([*range(self._task.n_inputs)], {})] * self._task.n_means

    def state(self) -> State:
        return {"tiles": self._tiles.state(), "learner": self._learner._state()}

    def load_state(self, state: Section) -> None:
        self._tiles.load_state(state.section("tiles"))
        self._learner = restored(self._learner, state.section("learner"))


class OnMemory:
    """A bank of `LSTD` for each horizon, on the inputs' distances from their moving averages."""

    n_uncertainty = 0

    def __init__(self, task: Task, lam: float) -> None:
        self._task = task
        signals = np.repeat(np.arange(task.n_inputs), INPUT_FEATURES)
        self._targets = task.targets
        self._memories = [
            Memory(signals, np.tile(input_lengths(rows), task.n_inputs)) for rows in task.horizons
        ]
        count = len(task.targets)
        self._learners: list[Learner] = [
            LSTD(len(signals), gamma=1 - 1 / rows, lam=lam, p0=_PRIOR, n_predictions=count)
            for rows in task.horizons
        ]

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        cumulants = deltas.change[:, self._targets]
        valid = deltas.valid[:, self._targets]
        changes = np.empty((*cumulants.shape, len(self._learners)))
        for h, (memory, learner) in enumerate(zip(self._memories, self._learners, strict=True)):
            features = memory(deltas.change, deltas.starts, learn)
            changes[..., h] = learner.run(
                features, cumulants, starts=deltas.starts, learn=learn and valid
            )
        return Forecast.of(changes.reshape(len(changes), -1))

    def explain(self) -> list[Explanation]:
        """Every prediction uses every input."""
        return [Explanation([*range(self._task.n_inputs)], {})] * self._task.n_means

    def state(self) -> State:
        pairs = enumerate(zip(self._memories, self._learners, strict=True))
        return {str(h): m.state() | {"learner": learner._state()} for h, (m, learner) in pairs}

    def load_state(self, state: Section) -> None:
        for h, memory in enumerate(self._memories):
            section = state.section(str(h))
            restore(memory.state(), section)
            self._learners[h] = restored(self._learners[h], section.section("learner"))
