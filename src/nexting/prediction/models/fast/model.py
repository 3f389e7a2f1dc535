"""How the parts of the default learner fit together."""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel
from nexting.errors import InputError
from nexting.features.changes import Deltas
from nexting.features.memory import (
    INPUT_FEATURES,
    TARGET_FEATURES,
    Memory,
    input_lengths,
    target_lengths,
)
from nexting.features.records import load_arrays
from nexting.features.scaling import Scaling
from nexting.prediction.models.fast.guard import Guard
from nexting.prediction.models.fast.least_squares import LeastSquares
from nexting.prediction.models.fast.residual import OWN_COORDINATES, Residual
from nexting.prediction.models.fast.selection import Selection
from nexting.prediction.models.fast.transitions import TransitionBuilder
from nexting.prediction.models.task import Forecast, Task

MAX_PAIRS = 10_000_000
"""Predictions times inputs."""

_INPUT_SCALE = 0.35  # Less is expected of an input's feature than of the target's own.
_SHORT, _LONG, _REACH = 2, 5, 2.5  # The own features that are tiled, and how far out.


class Fast:
    """Four experts for each prediction, and a guard that weighs them against persistence.

    - quick: least squares on the target's own past, remembering little more than a horizon.
    - broad: least squares on that and on the seated inputs, remembering ten times as much.
    - steady: the mean of broad's weights over a long time.
    - tiled: steady, and what tiles can add to it.
    """

    n_uncertainty = 0

    def __init__(self, task: Task) -> None:
        horizons, self._targets = task.horizon_of, task.target_of
        if (pairs := len(horizons) * task.n_inputs) > MAX_PAIRS:
            raise InputError(
                f"predictions × inputs is {pairs:,}, past the limit of {MAX_PAIRS:,}; use fewer"
            )
        self._n_inputs, n_targets = task.n_inputs, len(task.targets)
        self._past = _memory(task.targets, [target_lengths(rows) for rows in task.horizons])
        self._inputs = _memory(np.arange(task.n_inputs), [*map(input_lengths, task.horizons)])
        place, horizon = np.divmod(np.arange(len(horizons)), len(task.horizons))
        self._past_at = (horizon * n_targets + place) * TARGET_FEATURES
        self._inputs_at = horizon * task.n_inputs * INPUT_FEATURES
        self._scaling, self._teacher = Scaling(task.ranges), TransitionBuilder(task)
        self._selection, self._guard = Selection(task), Guard(horizons)
        seats = self._selection.n_seats
        self._widths = TARGET_FEATURES + INPUT_FEATURES * seats, OWN_COORDINATES + seats
        self._quick = LeastSquares(TARGET_FEATURES, horizons, 40 + 1.5 * horizons)
        self._broad = LeastSquares(self._widths[0], horizons, 500 + 10 * horizons)
        self._residual = Residual(len(horizons), self._widths[1])

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        """The predicted changes, [row, prediction]."""
        # An input's jump may be news. The target's own says nothing of how it moves.
        past = self._past(deltas.change, deltas.starts, learn)
        memory = self._inputs(deltas.change + deltas.jump, deltas.starts, learn)
        transitions, shape = self._teacher(deltas, learn), (len(self._targets), len(past))
        features, replaced = np.empty((*shape, self._widths[0])), np.zeros(shape, np.int64)
        coordinates = np.empty((*shape, self._widths[1]))
        levels, directions = self._scaling(deltas, learn), self._scaling.records["direction"].copy()

        _own(self._targets, self._past_at, past, levels, directions, features, coordinates)
        quick = self._quick(features, replaced, transitions)
        before = self._selection.seats.copy()
        seated = self._selection(memory, self._inputs_at, quick.latest_error, transitions)
        inputs = self._n_inputs, self._inputs_at, memory, levels
        _seated(before, seated, *inputs, features, coordinates, replaced)
        broad = self._broad(features, replaced, transitions)
        tiled = broad.steady + self._residual(coordinates, broad.steady_error, transitions)
        experts = quick.latest, broad.latest, broad.steady, tiled
        return Forecast.of(self._guard(experts, transitions, learn))

    def state(self) -> State:
        """What a checkpoint keeps."""
        return {
            "past": self._past.state(),
            "inputs": self._inputs.state(),
            "scaling": self._scaling.state(),
            "teacher": self._teacher.state(),
            "selection": self._selection.state(),
            "quick": self._quick.state(),
            "broad": self._broad.state(),
            "residual": self._residual.state(),
            "guard": self._guard.state(),
        }

    def load_state(self, state: Section) -> None:
        """Take up a `state`."""
        load_arrays(self.state(), state)


def _memory(signals: Ints, lengths: list[Floats]) -> Memory:
    """Features in the order [horizon, signal, length], given each horizon's lengths."""
    each = np.tile(np.repeat(signals, len(lengths[0])), len(lengths))
    return Memory(each, np.tile(lengths, len(signals)).ravel())


@kernel
def _own(
    targets: Ints,
    firsts: Ints,
    memory: Floats,
    levels: Floats,
    directions: Floats,
    features: Floats,
    coordinates: Floats,
) -> None:
    """Fill in what each prediction sees of its own target."""
    for k in range(len(targets)):
        up = directions[targets[k]] / _REACH
        for t in range(len(memory)):
            for j in range(TARGET_FEATURES):
                features[k, t, j] = memory[t, firsts[k] + j]
            coordinates[k, t, 0] = levels[t, targets[k]]
            coordinates[k, t, 1] = up * features[k, t, _SHORT]
            coordinates[k, t, 2] = up * features[k, t, _LONG]


@kernel
def _seated(
    before: Ints,
    seated: Ints,
    n_inputs: int,
    firsts: Ints,
    memory: Floats,
    levels: Floats,
    features: Floats,
    coordinates: Floats,
    replaced: Ints,
) -> None:
    """Fill in what each prediction sees of its seated inputs, and mark where one is replaced."""
    for k in range(len(seated)):
        for t in range(len(memory)):
            for seat in range(seated.shape[2]):
                i, place = seated[k, t, seat], TARGET_FEATURES + INPUT_FEATURES * seat
                if i != before[k, seat]:
                    before[k, seat], replaced[k, t] = i, place
                taken = i < n_inputs
                coordinates[k, t, OWN_COORDINATES + seat] = levels[t, i] if taken else 0.0
                for j in range(INPUT_FEATURES):
                    at = firsts[k] + INPUT_FEATURES * i + j
                    features[k, t, place + j] = _INPUT_SCALE * memory[t, at] if taken else 0.0
