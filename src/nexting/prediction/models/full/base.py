"""The base of the `full` model: what `fast` predicts for the same task, and from which inputs."""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.features.changes import Deltas
from nexting.prediction.models.ahead.model import WithAheads
from nexting.prediction.models.fast.model import Fast
from nexting.prediction.models.task import Explanation, Forecast, Model, Task


class FromFast(NamedTuple):
    """What `fast` gave for a block of rows, for one prediction.

    Attributes:
        changes: The predicted changes, `[row, prediction]`.
        column: This prediction's place in `changes`.
        selected: The selected inputs, `[row, slot]`.
    """

    changes: Floats
    column: int
    selected: Ints


class _Selecting(Fast):
    """`fast`, which also keeps the last block's selected inputs, `[prediction, row, slot]`."""

    selected: Ints = np.empty((0, 0, 0), np.int64)

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        changes, self.selected = self.predict(deltas, learn)
        return Forecast.of(changes)


class Base:
    """One `fast` model for a task's means, and one for its values ahead."""

    def __init__(self, task: Task) -> None:
        self._selecting: list[_Selecting] = []
        self._models: dict[str, Model] = {}
        if task.horizons:
            self._models["means"] = self._make(task._replace(aheads=()))
        if task.aheads:
            self._models["aheads"] = WithAheads(self._make, task._replace(horizons=()))

    def __call__(self, deltas: Deltas, learn: bool) -> list[FromFast]:
        """Take in a block of rows. The result has an item for each prediction."""
        results = []
        for model, selecting in zip(self._models.values(), self._selecting, strict=True):
            changes = model(deltas, learn).changes
            for column, selected in enumerate(selecting.selected):
                results.append(FromFast(changes, column, selected))
        return results

    def explain(self) -> list[Explanation]:
        """What each prediction of `fast` rests on at present."""
        return [explanation for model in self._models.values() for explanation in model.explain()]

    def state(self) -> State:
        """What a checkpoint stores."""
        return {name: model.state() for name, model in self._models.items()}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        for name, model in self._models.items():
            model.load_state(state.section(name))

    def _make(self, task: Task) -> Model:
        self._selecting.append(_Selecting(task, version=2))
        return self._selecting[-1]
