"""The `fast` model: four experts for each prediction, and a guard that falls back to persistence.

With γ = 1 − 1/h, the wanted mean minus the present value is a return of row-to-row changes:

    (1 − γ) Σₖ γᵏ y[t + 1 + k] − y[t] = Σₖ γᵏ Δy[t + 1 + k]

So each expert is a TD learner whose cumulant is Δy, and zero weights predict persistence.

| Expert | Learner | Sees | Memory in rows |
|---|---|---|---|
| quick | LSTD(0.9) | The target's past | 40 + 1.5h |
| broad | LSTD(0.9) | That, and the past of six selected inputs | 500 + 10h |
| steady | The running mean of broad's weights | The same | 30 times broad's |
| tiled | Steady, plus true online TD(0.8) on steady's TD errors | Tiles over levels and trends | |

A row passes through these files in turn. `group.py` joins those from `transitions.py` on.

1. `resets.py`: which of the target's jumps are to be learned.
2. `features/memory.py` and `features/scaling.py`: each signal's distances from its moving
   averages, and its level.
3. `transitions.py`: the cumulant and the discount, across missing values.
4. `features.py` and `selection.py`: what each prediction sees.
5. `least_squares.py` and `residual.py`: the experts.
6. `guard.py`: the blend of the experts, and the limit on its distance from persistence.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.features.changes import Deltas
from nexting.features.memory import Memory, input_lengths, target_lengths
from nexting.features.scaling import Scaling
from nexting.prediction.models.fast.features import Signals
from nexting.prediction.models.fast.group import Group
from nexting.prediction.models.fast.resets import Resets
from nexting.prediction.models.task import Explanation, Forecast, Task
from nexting.prediction.models.threads import joined_state, load_joined_state, run_jobs
from nexting.state import restore

MAX_PAIRS = 10_000_000
"""The limit on predictions times inputs."""


class Fast:
    """Predicts the means of a task that has no aheads.

    Args:
        version: Version 1 learns no resets, and its guard forgets while the target is still.
    """

    n_uncertainty = 0

    def __init__(self, task: Task, version: int) -> None:
        if (pairs := task.n_means * task.n_inputs) > MAX_PAIRS:
            raise InputError(
                f"predictions × inputs is {pairs:,}, past the limit of {MAX_PAIRS:,}; use fewer"
            )
        self._n_predictions = task.n_means
        is_target = np.isin(np.arange(len(task.ranges)), task.targets)
        self._resets = Resets(is_target) if version > 1 else None
        self._targets = _memory(task.targets, [*map(target_lengths, task.horizons)])
        self._inputs = _memory(np.arange(task.n_inputs), [*map(input_lengths, task.horizons)])
        self._scaling = Scaling(task.ranges)
        n_groups = min(task.threads, task.n_means)
        edges = [task.n_means * g // n_groups for g in range(n_groups + 1)]
        self._groups = [Group(task, first, end, version) for first, end in pairwise(edges)]

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        """Take in a block of rows."""
        changes, _ = self.predict(deltas, learn)
        return Forecast.of(changes)

    def predict(self, deltas: Deltas, learn: bool) -> tuple[Floats, Ints]:
        """Take in a block of rows.

        Returns:
            The predicted changes, `[row, prediction]`, and the input selected for each slot,
            `[prediction, row, slot]`. An empty slot holds the number of inputs.
        """
        if self._resets:
            deltas = self._resets(deltas, learn)
        # An input's jump may announce a change. The target's own says nothing of how it moves.
        signals = Signals(
            targets=self._targets(deltas.change, deltas.starts, learn),
            inputs=self._inputs(deltas.with_jumps(), deltas.starts, learn),
            levels=self._scaling(deltas, learn),
            scaling=self._scaling.records,
        )
        n_rows = len(deltas.starts)
        changes = np.empty((n_rows, self._n_predictions))
        inputs = np.empty((self._n_predictions, n_rows, self._groups[0].n_slots), np.int64)
        jobs = [partial(g.predict, deltas, signals, learn, changes, inputs) for g in self._groups]
        run_jobs(jobs, len(jobs), n_rows)
        return changes, inputs

    def explain(self) -> list[Explanation]:
        """Each prediction's selected inputs, and its experts' weights."""
        return [explanation for group in self._groups for explanation in group.explain()]

    def state(self) -> State:
        """What a checkpoint stores. It is the same for any number of threads."""
        return self._shared_state() | joined_state([group.state() for group in self._groups])

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        restore(self._shared_state(), state)
        load_joined_state([group.state() for group in self._groups], state)

    def _shared_state(self) -> State:
        state = {
            "past": self._targets.state(),
            "inputs": self._inputs.state(),
            "scaling": self._scaling.state(),
        }
        if self._resets:
            state["resets"] = self._resets.state()
        return state


def _memory(signals: Ints, lengths: list[Floats]) -> Memory:
    """Features in the order [horizon, signal, length], given each horizon's lengths."""
    signal_of = np.tile(np.repeat(signals, len(lengths[0])), len(lengths))
    return Memory(signal_of, np.tile(lengths, len(signals)).ravel())
