"""The experts and guards of some predictions. Such groups can run on separate threads."""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.features.changes import Deltas
from nexting.features.memory import INPUT_FEATURES, TARGET_FEATURES
from nexting.prediction.models.fast.features import FeatureBuilder, Signals
from nexting.prediction.models.fast.guard import Experts, Guard
from nexting.prediction.models.fast.least_squares import LeastSquares
from nexting.prediction.models.fast.residual import Residual
from nexting.prediction.models.fast.selection import Selected, Selection
from nexting.prediction.models.fast.transitions import TransitionBuilder
from nexting.prediction.models.task import Explanation, Task


class Group:
    """A task's predictions from `first` up to `end`. They are the first axis of all its state."""

    def __init__(self, task: Task, first: int, end: int, version: int) -> None:
        self._span = slice(first, end)
        self._n_inputs = task.n_inputs
        targets = task.target_of[first:end]
        horizons = task.horizon_of[first:end]
        self._transitions = TransitionBuilder(targets, horizons)

        targets_are_inputs = bool((task.targets < task.n_inputs).all())
        self._selection = Selection(targets, task.n_inputs, task.n_inputs - targets_are_inputs)
        self.n_slots = self._selection.n_slots

        # The shared memory features are in the order [horizon, signal, length].
        target_number, horizon_number = np.divmod(np.arange(first, end), len(task.horizons))
        target_firsts = (horizon_number * len(task.targets) + target_number) * TARGET_FEATURES
        input_firsts = horizon_number * task.n_inputs * INPUT_FEATURES
        self._features = FeatureBuilder(targets, target_firsts, input_firsts, self.n_slots)

        self._quick = LeastSquares(TARGET_FEATURES, horizons, 40 + 1.5 * horizons)
        self._broad = LeastSquares(self._features.n_features, horizons, 500 + 10 * horizons)
        self._residual = Residual(len(targets), self._features.n_coordinates)
        self._guard = Guard(horizons, forgets_while_still=version == 1)

    def predict(
        self, deltas: Deltas, signals: Signals, learn: bool, changes: Floats, inputs: Ints
    ) -> None:
        """Fill in this group's part of the two results of `Fast.predict`."""
        transitions = self._transitions(deltas, learn)
        seen = self._features.of_targets(signals)
        quick = self._quick(seen.features, seen.first_new, transitions)

        selected = Selected(inputs[self._span], np.empty(seen.first_new.shape, np.int64))
        firsts = self._features.input_firsts
        self._selection(signals.inputs, firsts, quick.latest_error, transitions, selected)
        self._features.add_inputs(signals, selected, self._n_inputs, seen)

        broad = self._broad(seen.features, seen.first_new, transitions)
        tiled = self._residual(seen.coordinates, broad.steady, broad.steady_error, transitions)
        experts = Experts(quick.latest, broad.latest, broad.steady, tiled)
        self._guard(experts, transitions, learn, changes, self._span.start)

    def explain(self) -> list[Explanation]:
        """Each prediction's selected inputs, and its experts' weights."""
        return [
            Explanation.of([i for i in inputs if i < self._n_inputs], Experts._fields, weights)
            for inputs, weights in zip(
                self._selection.inputs.tolist(), self._guard.weights, strict=True
            )
        ]

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {
            "teacher": self._transitions.state(),  # The key of format 1.
            "selection": self._selection.state(),
            "quick": self._quick.state(),
            "broad": self._broad.state(),
            "residual": self._residual.state(),
            "guard": self._guard.state(),
        }
