"""From a predicted mean over a horizon of about n rows to the value exactly n rows ahead.

Three experts predict the change y[t + n] − y[t]: a regression with a long memory, one with a short
memory, and the change of the mean itself. They are blended and limited as in `guard.py`.

The regressions' features are the target's eight memory features, the mean's change over its running
RMS, the target's scaled level, and 1. The inputs thus act only through the mean. They are fitted
for the absolute error, by reweighted least squares: with e a sample's absolute error and ē its
running mean, the sample has the weight ē / max(e, 0.3ē). That bounds the effect of any one label.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel, strict_helper
from nexting.features.changes import Deltas
from nexting.features.memory import TARGET_FEATURES, Memory, scaled_levels, scalings, target_lengths
from nexting.prediction import online
from nexting.prediction.models.guard import (
    ACCOUNT,
    GAIN_MEMORY,
    LOSS_MEMORY,
    add_gains,
    add_losses,
    budget,
    weigh_experts,
)
from nexting.prediction.models.interface import Explanation, Forecast, Model, ModelSpec
from nexting.state import record_type, restore, scratch, stored

EXPERTS = ("long memory", "short memory", "mean")
_N_REGRESSIONS = _MEAN_EXPERT = 2

BLENDS = np.array(
    [  # long memory, short memory, the mean
        [0.0, 0.0, 0.0],
        [1.0, 0.0, 0.0],
        [0.5, 0.0, 0.0],
        [0.0, 0.0, 1.0],
        [0.5, 0.0, 0.5],
        [0.0, 1.0, 0.0],
        [0.0, 0.5, 0.0],
        [0.5, 0.5, 0.0],
        [0.0, 0.5, 0.5],
    ]
)
_N_BLENDS, _N_EXPERTS = BLENDS.shape
_N_FROZEN_BLENDS = 5  # The short memory is soon out of date, so a frozen model leaves it out.

_MEAN, _LEVEL, _BIAS = range(TARGET_FEATURES, TARGET_FEATURES + 3)
_N_FEATURES = _BIAS + 1
_MEMORIES = ((2000, 100), (200, 10))  # rows, plus so many times n
_PENALTY = 0.1
_ERROR_FLOOR = 0.3  # share of the mean error
_YOUTH = 256  # samples
_SOLVE_EVERY = (8, 32)  # samples, while young and later
_WEIGH_EVERY = (1, 4)  # The same for the weights of the blends.
_NEGLIGIBLE = 1e-140  # Keeps a decaying mean out of the slow subnormal range.

REGRESSION = record_type(ridge=online.ridge_type(_N_FEATURES), mean_error=float, samples=np.int64)

_SAMPLE = record_type(
    value=float,
    path=float,
    unlimited=float,
    predicted=float,
    experts=(float, _N_EXPERTS),
    features=(float, _N_FEATURES),
)

_READ_OUT = record_type(
    regressions=(REGRESSION, _N_REGRESSIONS),
    queue=online.queue_type(),
    samples=(_SAMPLE, online.N_SLOTS),
    account=ACCOUNT,
    path=float,  # The sum of the target's changes, without jumps.
    losses=(float, _N_BLENDS),
    weights=(float, _N_EXPERTS),
    frozen_weights=(scratch(), _N_EXPERTS),
    experts=(scratch(), _N_EXPERTS),
    features=(scratch(), _N_FEATURES),
    factor=(scratch(), (_N_FEATURES, _N_FEATURES)),
    memories=(scratch(), _N_REGRESSIONS),  # rows
    target=scratch(np.int64),
    ahead=scratch(np.int64),
    source=scratch(np.int64),  # The mean that it reads.
)


class ReadOuts:
    """Reads a spec's values ahead out of the means of another model.

    Args:
        bands: The places of the spec's aheads that share each mean. Its horizon is the geometric
            mean of their shortest and their longest.

    Attributes:
        source_spec: What that other model must predict.
        sources: For each value ahead, the place of its mean in that model's forecast.
    """

    def __init__(self, spec: ModelSpec, bands: Sequence[list[int]]) -> None:
        band_of = np.zeros(len(spec.aheads), np.int64)
        horizons = []
        for number, places in enumerate(bands):
            band_of[places] = number
            aheads = [spec.aheads[place] for place in places]
            horizons.append(math.sqrt(min(aheads) * max(aheads)))
        self.source_spec = source = spec._replace(horizons=horizons, aheads=())
        self.sources = np.add.outer(len(bands) * np.arange(len(spec.targets)), band_of).ravel()
        lengths = np.concatenate([target_lengths(horizon) for horizon in source.horizon_of])
        self._past = Memory.of(np.repeat(source.target_of, TARGET_FEATURES), lengths)
        self._scaled_means = Memory.of(np.arange(source.n_means), np.ones(source.n_means))
        self._scalings = scalings(spec.ranges[: spec.targets.max() + 1])
        self._read_outs = np.zeros(len(self.sources), _READ_OUT)
        self._read_outs["target"] = source.target_of[self.sources]
        self._read_outs["ahead"] = spec.ahead_of
        self._read_outs["source"] = self.sources
        for r, (rows, times) in enumerate(_MEMORIES):
            self._read_outs["memories"][:, r] = rows + times * spec.ahead_of

    def fill(self, deltas: Deltas, means: Floats, learn: bool, changes: Floats) -> None:
        """Take in a block of rows, and fill the last columns of `changes[row, prediction]`."""
        past = self._past.features(deltas.change, deltas.restarts, learn)
        scaled_means = self._scaled_means.features(means, np.zeros(means.shape, bool), learn)
        levels = scaled_levels(self._scalings, deltas, learn)
        _read_out(self._read_outs, deltas, means, past, scaled_means, levels, learn, changes)

    def explain(self, of_source: Sequence[Explanation]) -> list[Explanation]:
        """The inputs of a value ahead are those of the mean that it is read out of."""
        pairs = zip(self.sources, self._read_outs["weights"], strict=True)
        return [Explanation.of(of_source[k].inputs, EXPERTS, weights) for k, weights in pairs]

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        shared = {
            "past": self._past,
            "scaled_means": self._scaled_means,
            "scalings": self._scalings,
        }
        return stored({**shared, "predictions": self._read_outs})


class WithAheads:
    """Predicts a spec's means with one model, and reads its values ahead out of a second.

    Args:
        make: Makes a model for a spec that has no aheads.
        bands: As for `ReadOuts`. By default, each value ahead has a mean of its own.

    Attributes:
        models: That of the `means` and the `source` of the values ahead, where there are any.
    """

    n_uncertainty = 0

    def __init__(
        self, make: Callable[[ModelSpec], Model], spec: ModelSpec, bands: Sequence[list[int]] = ()
    ) -> None:
        self._n_predictions = spec.n_predictions
        self.models: dict[str, Model] = {}
        bands = bands or [[place] for place in range(len(spec.aheads))]
        self.read_outs = ReadOuts(spec, bands) if spec.aheads else None
        if spec.horizons:
            self.models["means"] = make(spec._replace(aheads=()))
        if self.read_outs:
            self.models["source"] = make(self.read_outs.source_spec)

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        """Take in a block of rows."""
        if not self.read_outs:
            return self.models["means"](deltas, learn)
        changes = np.empty((len(deltas.starts), self._n_predictions))
        if "means" in self.models:
            _copy_to_first_columns(self.models["means"](deltas, learn).changes, changes)
        self.read_outs.fill(deltas, self.models["source"](deltas, learn).changes, learn, changes)
        return Forecast.of(changes)

    def explain(self) -> list[Explanation]:
        """What each prediction rests on at present."""
        means = self.models["means"].explain() if "means" in self.models else []
        if not self.read_outs:
            return means
        return means + self.read_outs.explain(self.models["source"].explain())

    def state(self) -> State:
        """What a checkpoint stores."""
        models = {name: model.state() for name, model in self.models.items()}
        return models | {"read_outs": self.read_outs and self.read_outs.state()}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        for name, model in self.models.items():
            model.load_state(state.section(name))
        if self.read_outs:
            restore(self.read_outs.state(), state.section("read_outs"))


@kernel
def _copy_to_first_columns(source: Floats, destination: Floats) -> None:
    for t in range(len(source)):
        online.copy_features(source[t], destination[t])


@kernel
def _read_out(
    read_outs: Any,
    deltas: Deltas,
    means: Floats,
    past: Floats,
    scaled_means: Floats,
    levels: Floats,
    learn: bool,
    changes: Floats,
) -> None:
    first = changes.shape[1] - len(read_outs)
    for k in range(len(read_outs)):
        read_out = read_outs[k]
        target = read_out.target
        for t in range(len(changes)):
            for j in range(TARGET_FEATURES):
                read_out.features[j] = past[t, read_out.source * TARGET_FEATURES + j]
            read_out.features[_MEAN] = scaled_means[t, read_out.source]
            read_out.features[_LEVEL] = levels[t, target]
            read_out.features[_BIAS] = 1.0
            read_out.experts[_MEAN_EXPERT] = means[t, read_out.source]
            read_out.path += deltas.change[t, target]
            if deltas.restarts[t, target] or not learn:
                read_out.queue.waiting = 0
            due = online.pop_due(read_out.queue, read_out.ahead)
            if due != online.NO_SLOT and deltas.observed[t, target]:
                _learn(read_out, read_out.samples[due], deltas.held[t, target])
            changes[t, first + k] = _predict(read_out, deltas.held[t, target], learn)


@helper
def regress(regression: Any, x: Floats, label: float, memory: float, factor: Floats) -> None:
    """Learn from one sample. `memory` is in samples, and `factor` is working space."""
    regression.samples += 1
    error = abs(label - online.predict(regression.ridge, x)) + _NEGLIGIBLE
    regression.mean_error += (error - regression.mean_error) / min(regression.samples, memory)
    weight = regression.mean_error / max(error, _ERROR_FLOOR * regression.mean_error)
    online.add_sample(regression.ridge, x, weight, label, memory)
    if regression.samples % _SOLVE_EVERY[int(regression.samples > _YOUTH)] == 0:
        online.solve(regression.ridge, _PENALTY, factor)


@strict_helper
def _learn(read_out: Any, sample: Any, value: float) -> None:
    """The label is the true change since the sample, cut down if it holds a jump.

    It stays beyond every expert, so the cut changes no difference between two absolute errors. But
    a spike can then not swamp any sum.
    """
    bound = abs(read_out.path - sample.path)
    for i in range(_N_EXPERTS):
        bound = max(bound, 2 * abs(sample.experts[i]))
    label = min(max(value - sample.value, -bound), bound)

    density = online.sample_density(read_out.ahead)
    samples_in_n = density * read_out.ahead
    add_losses(read_out.losses, BLENDS, sample.experts, label, 1 - 1 / (LOSS_MEMORY * samples_in_n))
    n_samples = read_out.regressions[0].samples
    if n_samples % _WEIGH_EVERY[int(n_samples > _YOUTH)] == 0:
        weigh_experts(read_out.losses, BLENDS, _N_BLENDS, read_out.weights)
    # While the target is still, nothing is forgotten, so the account covers several rare events.
    kept = 1 - 1 / (GAIN_MEMORY * samples_in_n) if label != 0 else 1.0
    add_gains(read_out.account, sample, label, kept)
    for r in range(_N_REGRESSIONS):
        memory = density * read_out.memories[r]
        regress(read_out.regressions[r], sample.features, label, memory, read_out.factor)


@strict_helper
def _predict(read_out: Any, value: float, learn: bool) -> float:
    """The limited blend of the experts. The row may then wait for its label, as a sample."""
    for r in range(_N_REGRESSIONS):
        read_out.experts[r] = online.predict(read_out.regressions[r].ridge, read_out.features)
    if not learn:
        weigh_experts(read_out.losses, BLENDS, _N_FROZEN_BLENDS, read_out.frozen_weights)
    unlimited = 0.0
    for i in range(_N_EXPERTS):
        weight = read_out.weights[i] if learn else read_out.frozen_weights[i]
        unlimited += weight * read_out.experts[i]
    density = online.sample_density(read_out.ahead)
    account = read_out.account
    allowed = budget(account.baseline, account.gain, account.unlimited_gain)
    limit = allowed / (density * read_out.ahead)
    predicted: float = min(max(unlimited, -limit), limit)

    slot = online.take_slot(read_out.queue, density) if learn and value == value else online.NO_SLOT
    if slot != online.NO_SLOT:
        sample = read_out.samples[slot]
        sample.value = value
        sample.path = read_out.path
        sample.unlimited = unlimited
        sample.predicted = predicted
        online.copy_features(read_out.experts, sample.experts)
        online.copy_features(read_out.features, sample.features)
    return predicted
