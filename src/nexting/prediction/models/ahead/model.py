"""A model of means, extended to predict values ahead too."""

from collections.abc import Callable

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel
from nexting.features.changes import Deltas
from nexting.features.memory import TARGET_FEATURES, Memory, target_lengths
from nexting.features.scaling import Scaling
from nexting.prediction.models.ahead.read_out import EXPERTS, ReadOut
from nexting.prediction.models.task import Explanation, Forecast, Model, Task
from nexting.state import restore

_MEAN, _LEVEL, _BIAS = range(TARGET_FEATURES, TARGET_FEATURES + 3)
_N_FEATURES = _BIAS + 1


class WithAheads:
    """Predicts a task's means with one model, and reads its values ahead out of a second.

    For the value n rows ahead, the second model predicts the mean over a horizon of n rows. The
    read-out's features are the target's eight memory features, that mean's change over its running
    RMS, the target's scaled level, and 1. The inputs thus act only through the mean.

    Args:
        make: Makes a model for a task that has no aheads.
    """

    n_uncertainty = 0

    def __init__(self, make: Callable[[Task], Model], task: Task) -> None:
        self._means = make(task._replace(aheads=())) if task.n_means else None
        self._source = make(task._replace(horizons=task.aheads, aheads=()))
        self._targets = task.target_of[task.n_means :]
        count = len(self._targets)
        lengths = np.concatenate([target_lengths(n) for n in task.ahead_of])
        self._past = Memory(np.repeat(self._targets, TARGET_FEATURES), lengths)
        self._scaled_means = Memory(np.arange(count), np.ones(count))
        self._scaling = Scaling(task.ranges[: self._targets.max() + 1])
        self._read_out = ReadOut(self._targets, task.ahead_of, _N_FEATURES)

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        """Take in a block of rows."""
        means = self._source(deltas, learn).changes
        past = self._past(deltas.change, deltas.starts, learn)
        scaled_means = self._scaled_means(means, deltas.starts, learn)
        levels = self._scaling(deltas, learn)
        features = np.empty((len(self._targets), len(means), _N_FEATURES))
        _gather(self._targets, past, scaled_means, levels, features)
        aheads = self._read_out(deltas, features, means, learn)
        if self._means is None:
            return Forecast.of(aheads)
        first = self._means(deltas, learn).changes
        changes = np.empty((len(first), first.shape[1] + aheads.shape[1]))
        _side_by_side(first, aheads, changes)
        return Forecast.of(changes)

    def explain(self) -> list[Explanation]:
        """The inputs of a value ahead are those of the mean that it is read out of."""
        sources = zip(self._source.explain(), self._read_out.weights, strict=True)
        aheads = [Explanation.of(source.inputs, EXPERTS, weights) for source, weights in sources]
        return self._means.explain() + aheads if self._means else aheads

    def state(self) -> State:
        """What a checkpoint stores."""
        means = self._means.state() if self._means else None
        return {"means": means, "source": self._source.state(), **self._own_state()}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        if self._means:
            self._means.load_state(state.section("means"))
        self._source.load_state(state.section("source"))
        restore(self._own_state(), state)

    def _own_state(self) -> State:
        return {
            "past": self._past.state(),
            "scaled_means": self._scaled_means.state(),
            "scaling": self._scaling.state(),
            "read_out": self._read_out.state(),
        }


@kernel
def _gather(targets: Ints, past: Floats, means: Floats, levels: Floats, features: Floats) -> None:
    for k in range(len(targets)):
        for t in range(len(past)):
            for j in range(TARGET_FEATURES):
                features[k, t, j] = past[t, k * TARGET_FEATURES + j]
            features[k, t, _MEAN] = means[t, k]
            features[k, t, _LEVEL] = levels[t, targets[k]]
            features[k, t, _BIAS] = 1.0


@kernel
def _side_by_side(left: Floats, right: Floats, both: Floats) -> None:
    for t in range(len(both)):
        for k in range(left.shape[1]):
            both[t, k] = left[t, k]
        for k in range(right.shape[1]):
            both[t, left.shape[1] + k] = right[t, k]
