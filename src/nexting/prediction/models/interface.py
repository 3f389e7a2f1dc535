"""The interface of every model: what it is asked to predict, and what it returns."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.features.changes import Deltas
from nexting.features.memory import Ranges


class ModelSpec(NamedTuple):
    """What a model predicts, and from which signals.

    The predictions come in this order: each target at each horizon (the means), then each target
    at each number of rows ahead. Either list may be empty.

    Attributes:
        n_inputs: The inputs are the first `n_inputs` signals.
        ranges: For each signal, a fixed `(low, high)` or None.
        targets: The index of each target among the signals.
        horizons: In rows. A horizon h asks for the mean (1 − γ) Σₖ γᵏ y[t + 1 + k], γ = 1 − 1/h.
        aheads: In whole rows. An ahead n asks for the value y[t + n].
        known: The signals whose coming values are given to the model. Only `full` takes any.
        threads: How many threads a model may use for a block. Results never depend on it.
    """

    n_inputs: int
    ranges: Ranges
    targets: Ints
    horizons: Sequence[float]
    aheads: Sequence[int] = ()
    threads: int = 1
    known: Sequence[int] = ()

    @property
    def n_means(self) -> int:
        """The number of predictions that have a horizon."""
        return len(self.targets) * len(self.horizons)

    @property
    def n_predictions(self) -> int:
        """The number of all predictions."""
        return len(self.targets) * (len(self.horizons) + len(self.aheads))

    @property
    def target_of(self) -> Ints:
        """The target of each prediction, `[n_predictions]`."""
        of_means = np.repeat(self.targets, len(self.horizons))
        of_aheads = np.repeat(self.targets, len(self.aheads))
        return np.concatenate([of_means, of_aheads])

    @property
    def horizon_of(self) -> Floats:
        """The horizon of each mean, `[n_means]`."""
        return np.tile(np.array(self.horizons, float), len(self.targets))

    @property
    def ahead_of(self) -> Ints:
        """The rows ahead of each of the other predictions, `[n_predictions − n_means]`."""
        return np.tile(np.array(self.aheads, np.int64), len(self.targets))


class Forecast(NamedTuple):
    """What a model returns for a block of rows.

    Attributes:
        changes: Each prediction minus its target's last observed value, `[row, prediction]`.
        uncertainty: Features that are not negative, and grow when a large error is likely,
            `[row, prediction, n_uncertainty]`. Intervals use them.
    """

    changes: Floats
    uncertainty: Floats

    @classmethod
    def of(cls, changes: Floats) -> "Forecast":
        """A forecast with no uncertainty features."""
        return cls(changes, np.empty((*changes.shape, 0)))


class Explanation(NamedTuple):
    """What one prediction rests on at present.

    Attributes:
        inputs: The indices of the inputs in use.
        experts: Each expert's weight, by name. It is empty for a model that has no experts.
    """

    inputs: list[int]
    experts: dict[str, float]

    @classmethod
    def of(cls, inputs: list[int], names: Sequence[str], weights: Floats) -> "Explanation":
        """An explanation in which persistence has the weight that the named experts leave."""
        experts = dict(zip(names, weights.tolist(), strict=True))
        return cls(inputs, {"persistence": max(1 - sum(experts.values()), 0.0), **experts})


class Model(Protocol):
    """Learns, row by row, how far each target will move from its last observed value.

    Attributes:
        n_uncertainty: The number of uncertainty features of each prediction. It may be 0.
    """

    n_uncertainty: int

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        """Take in a block of rows. With `learn=False`, follow the signals but learn nothing."""

    def explain(self) -> list[Explanation]:
        """What each prediction rests on at present."""

    def state(self) -> State:
        """What a checkpoint stores."""

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""


def run_jobs(jobs: Sequence[Callable[[], object]], threads: int, n_rows: int) -> None:
    """Run jobs that write to no common state or scratch array, and wait for all of them.

    A single row always runs on the calling thread, where its kernel calls can be recorded.
    """
    if threads == 1 or len(jobs) == 1 or n_rows == 1:
        for job in jobs:
            job()
        return
    with ThreadPoolExecutor(threads) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()
