"""From a predicted mean over a horizon of n rows to the value exactly n rows ahead.

Three experts predict the change y[t + n] − y[t]: a regression with a long memory, one with a short
memory, and the change of the mean itself. They are blended and limited as in `blending.py`.

A row's label comes n rows later. Until then the row waits in a queue, as a sample. About 31 rows in
every n are sampled, so the state has the same size for any n.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel, strict_helper
from nexting.features.changes import Deltas
from nexting.prediction.models.ahead import regression
from nexting.prediction.models.ahead.regression import predict, update
from nexting.prediction.models.blending import (
    GAIN_MEMORY,
    LOSS_MEMORY,
    TINY,
    add_losses,
    budget,
    weigh_experts,
)
from nexting.state import Records, field_views, records

EXPERTS = ("long memory", "short memory", "mean")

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
_MEAN = 2  # The expert after the regressions.

_SAMPLES = 10 * math.pi  # in n rows. It is irrational, so that no period of a signal fits it.
_QUEUE = math.ceil(_SAMPLES) + 1  # samples
_LONG_MEMORY = (2000, 100)  # rows, plus so many times n
_SHORT_MEMORY = (200, 10)  # rows, plus so many times n


class _Arrays(NamedTuple):
    """All are indexed by prediction first, apart from `blends` and the scratch."""

    targets: Ints
    aheads: Ints
    memories: Floats  # [prediction, regression], in rows
    blends: Floats
    totals: Records
    queues: Records  # [prediction, place]
    regressions: Records  # [prediction, regression]
    experts: Floats  # scratch
    factor: Floats  # scratch


class ReadOut:
    """Predicts the change of the signal `targets[k]` over the next `aheads[k]` rows, for each k."""

    def __init__(self, targets: Ints, aheads: Ints, n_features: int) -> None:
        count = len(targets)
        totals = records(
            count,
            row=np.int64,
            oldest=np.int64,  # The queue holds the samples from number `oldest` up to `taken`.
            taken=np.int64,
            phase=float,  # A sample is taken each time that this passes 1.
            path=float,  # The sum of the target's changes, without jumps.
            baseline=float,
            gain=float,
            unlimited_gain=float,
            losses=(float, (_N_BLENDS,)),
            weights=(float, (_N_EXPERTS,)),
            frozen_weights=(float, (_N_EXPERTS,)),
        )
        queues = records(
            (count, _QUEUE),
            row=np.int64,
            value=float,
            path=float,
            unlimited=float,
            predicted=float,
            experts=(float, (_N_EXPERTS,)),
            features=(float, (n_features,)),
        )
        memories = [rows + times * aheads for rows, times in (_LONG_MEMORY, _SHORT_MEMORY)]
        self._arrays = _Arrays(
            targets=targets,
            aheads=aheads,
            memories=np.column_stack(memories).astype(float),
            blends=BLENDS,
            totals=totals,
            queues=queues,
            regressions=regression.regressions((count, len(memories)), n_features),
            experts=np.empty(_N_EXPERTS),
            factor=np.empty((n_features, n_features)),
        )

    def __call__(self, deltas: Deltas, features: Floats, means: Floats, learn: bool) -> Floats:
        """The predicted changes, `[row, prediction]`.

        Args:
            features: `[prediction, row, feature]`.
            means: The predicted changes of the means, `[row, prediction]`.
        """
        changes = np.empty(means.shape)
        signals = deltas.held, deltas.observed, deltas.change, deltas.starts
        _read_out(self._arrays, *signals, features, means, learn, changes)
        return changes

    @property
    def weights(self) -> Floats:
        """The experts' present weights, `[prediction, expert]`."""
        return self._arrays.totals["weights"]

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        names = ("totals", "queues", "regressions")
        return {name: field_views(getattr(self._arrays, name)) for name in names}


@strict_helper
def _label(sample: Any, value: float, path: float) -> float:
    """The true change since a sample, cut down if it holds a jump.

    It stays beyond every expert, so the cut changes no difference between two absolute errors. But
    a spike can then not swamp any sum.
    """
    bound = abs(path - sample.path)
    for i in range(_N_EXPERTS):
        bound = max(bound, 2 * abs(sample.experts[i]))
    return float(min(max(value - sample.value, -bound), bound))


@strict_helper
def _score(totals: Any, sample: Any, label: float, blends: Floats, samples_in_n: float) -> None:
    """Update the blends' losses and weights, and the gains over persistence."""
    add_losses(totals.losses, blends, sample.experts, label, 1 - 1 / (LOSS_MEMORY * samples_in_n))
    weigh_experts(totals.losses, blends, _N_BLENDS, totals.weights)
    # While the target is still, nothing is forgotten, so the totals cover several rare events.
    kept = 1 - 1 / (GAIN_MEMORY * samples_in_n) if label != 0 else 1.0
    totals.baseline = kept * totals.baseline + abs(label) + TINY
    gain = abs(label) - abs(label - sample.predicted)
    totals.gain = kept * totals.gain + gain + TINY
    unlimited_gain = abs(label) - abs(label - sample.unlimited)
    totals.unlimited_gain = kept * totals.unlimited_gain + unlimited_gain + TINY


@kernel
def _read_out(
    arrays: _Arrays,
    held: Floats,
    observed: Bools,
    change: Floats,
    starts: Bools,
    features: Floats,
    means: Floats,
    learn: bool,
    changes: Floats,
) -> None:
    experts = arrays.experts
    for k in range(len(arrays.targets)):
        target = arrays.targets[k]
        n = arrays.aheads[k]
        totals = arrays.totals[k]
        queue = arrays.queues[k]
        samples_a_row = min(1.0, _SAMPLES / n)
        weights = totals.weights
        if not learn:
            weights = totals.frozen_weights
            weigh_experts(totals.losses, arrays.blends, _N_FROZEN_BLENDS, weights)
        for t in range(len(starts)):
            value = held[t, target]
            totals.row += 1
            totals.path += change[t, target]
            if starts[t] or not learn:
                totals.oldest = totals.taken

            # Learn from the sample that was taken n rows ago, if there is one.
            sample = queue[totals.oldest % _QUEUE]
            if totals.oldest < totals.taken and totals.row - sample.row >= n:
                totals.oldest += 1
                if observed[t, target]:
                    label = _label(sample, value, totals.path)
                    _score(totals, sample, label, arrays.blends, samples_a_row * n)
                    for r in range(_MEAN):
                        memory = samples_a_row * arrays.memories[k, r]
                        learner = arrays.regressions[k, r]
                        update(learner, sample.features, label, memory, arrays.factor)

            # Predict.
            unlimited = 0.0
            for i in range(_N_EXPERTS):
                if i == _MEAN:
                    experts[i] = means[t, k]
                else:
                    experts[i] = predict(arrays.regressions[k, i], features[k, t])
                unlimited += weights[i] * experts[i]
            allowed = budget(totals.baseline, totals.gain, totals.unlimited_gain)
            limit = allowed / (samples_a_row * n)
            changes[t, k] = min(max(unlimited, -limit), limit)

            # Take a sample.
            if not learn or value != value:
                continue
            totals.phase += samples_a_row
            if totals.phase >= 1:
                totals.phase -= 1
                sample = queue[totals.taken % _QUEUE]
                totals.taken += 1
                sample.row = totals.row
                sample.value = value
                sample.path = totals.path
                sample.unlimited = unlimited
                sample.predicted = changes[t, k]
                for i in range(_N_EXPERTS):
                    sample.experts[i] = experts[i]
                for j in range(features.shape[2]):
                    sample.features[j] = features[k, t, j]
