"""The guard: it blends the four experts by their recent error, and limits the result.

The two rules are in `models/blending.py`. This file measures the errors that they need. A true
return is never complete, so the guard samples about 13 rows in each horizon. For a sample from row
s it keeps R = Σ γᵏ Δy[s + 1 + k] over the rows so far, and d, the discount of the next row.

- One horizon later, each blend is scored against R + d × (the present prediction).
- Two horizons later, the gains over persistence are scored against R alone, which no prediction
  can influence. The gains so far of younger samples count as well, but only to lower the limit.

Once the target has been still for 25 samples, the gains stop decaying until it moves. Otherwise
the losses that follow one rare event would be forgotten before the next.

Unusually large predictions often behave differently, so they have their own losses and weights.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import State
from nexting.compiled import kernel, strict_helper
from nexting.prediction.models.blending import (
    GAIN_MEMORY,
    LOSS_MEMORY,
    TINY,
    add_losses,
    budget,
    weigh_experts,
)
from nexting.prediction.models.fast.transitions import MISSING, START, Transitions
from nexting.state import Records, field_views, records


class Experts(NamedTuple):
    """Each expert's predicted changes, `[prediction, row]`."""

    quick: Floats
    broad: Floats
    steady: Floats
    tiled: Floats


BLENDS = np.array(
    [  # quick, broad, steady, tiled
        [0.0, 0.0, 0.0, 0.0],
        [0.0, 0.0, 1.0, 0.0],
        [0.0, 0.0, 0.0, 1.0],
        [0.0, 0.0, 0.25, 0.25],
        [1.0, 0.0, 0.0, 0.0],
        [0.0, 1.0, 0.0, 0.0],
        [0.5, 0.5, 0.0, 0.0],
        [0.5, 0.0, 0.0, 0.5],
        [0.25, 0.25, 0.0, 0.0],
    ]
)
_N_BLENDS, _N_EXPERTS = BLENDS.shape
_N_FROZEN_BLENDS = 4  # Quick and broad are soon out of date, so a frozen model leaves them out.

_SAMPLES = 4 * math.pi  # in a horizon. It is irrational, so that no period of a signal fits it.
_MAX_SAMPLES = 2 * round(_SAMPLES) + 1
_LARGE = 2.5  # times the usual size of a prediction
_LONG_STILL = 25  # samples
_USUAL = 0  # The index of the losses and weights of usual predictions. That of large ones is 1.

_FORMAT_1_KEYS = {"gain": "earned", "unlimited_gain": "lead", "newest": "turn"}


class _Arrays(NamedTuple):
    horizons: Floats  # [prediction]
    blends: Floats  # [blend, expert]
    scalars: Records  # [prediction]
    samples: Records  # [prediction, place], a ring
    losses: Floats  # [prediction, usual or large, blend]
    weights: Floats  # [prediction, usual or large, expert]
    frozen_weights: Floats  # The same, as scratch.


class Guard:
    """One guard for each prediction.

    Args:
        forgets_while_still: Let the gains decay while the target does not move, as version 1 does.
    """

    def __init__(self, horizons: Floats, *, forgets_while_still: bool = False) -> None:
        count = len(horizons)
        scalars = records(
            count,
            rows=np.int64,
            newest=np.int64,  # The newest sample's place.
            still=np.int64,  # The samples since the target last moved.
            size=float,  # The usual size of a prediction, doubled.
            phase=float,  # A sample is taken each time that this passes 1.
            partial=float,  # R for the rows since the newest sample.
            discount=float,  # d for those rows.
            baseline=float,
            gain=float,
            unlimited_gain=float,
            limit=float,
        )
        samples = records(
            (count, _MAX_SAMPLES),
            experts=(float, (_N_EXPERTS,)),
            unlimited=float,
            predicted=float,
            so_far=float,  # R
            discount=float,  # d
            is_large=float,
            is_open=float,  # 0 once its episode has ended.
        )
        self._forgets_while_still = forgets_while_still
        self._arrays = _Arrays(
            horizons=horizons,
            blends=BLENDS,
            scalars=scalars,
            samples=samples,
            losses=np.zeros((count, 2, _N_BLENDS)),
            weights=np.zeros((count, 2, _N_EXPERTS)),
            frozen_weights=np.empty((count, 2, _N_EXPERTS)),
        )

    def __call__(
        self, experts: Experts, transitions: Transitions, learn: bool, changes: Floats, first: int
    ) -> None:
        """Learn from a block, and fill in `changes[row, first + prediction]`."""
        _guard(self._arrays, self._forgets_while_still, experts, transitions, learn, changes, first)

    @property
    def weights(self) -> Floats:
        """The experts' present weights for usual predictions, `[prediction, expert]`."""
        return self._arrays.weights[:, _USUAL]

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        arrays = self._arrays
        state = {
            "samples": arrays.samples.view(float).reshape(*arrays.samples.shape, -1),
            "losses": arrays.losses,
            "mixes": arrays.weights,
            **field_views(arrays.scalars, _FORMAT_1_KEYS),
        }
        if self._forgets_while_still:
            del state["still"]
        return state


@strict_helper
def _bootstrapped_return(sample: Any, predicted_now: float) -> float:
    return float(sample.so_far + sample.discount * predicted_now)


@strict_helper
def _gains(sample: Any) -> tuple[float, float, float]:
    """Against R: persistence's error, and the gain over it after limiting and before."""
    baseline = sample.is_open * abs(sample.so_far)
    gain = baseline - sample.is_open * abs(sample.so_far - sample.predicted)
    unlimited_gain = baseline - sample.is_open * abs(sample.so_far - sample.unlimited)
    return baseline, gain, unlimited_gain


@strict_helper
def _add_gains(scalars: Any, sample: Any, kept: float) -> None:
    baseline, gain, unlimited_gain = _gains(sample)
    scalars.baseline = kept * scalars.baseline + baseline + TINY
    scalars.gain = kept * scalars.gain + gain + TINY
    scalars.unlimited_gain = kept * scalars.unlimited_gain + unlimited_gain + TINY


@strict_helper
def _budget(scalars: Any, samples: Records) -> float:
    """The budget of one horizon, from the totals and the samples that are not in them yet."""
    baseline = scalars.baseline
    gain = scalars.gain
    unlimited_gain = scalars.unlimited_gain
    for s in range(len(samples)):
        its_baseline, its_gain, its_unlimited_gain = _gains(samples[s])
        baseline += its_baseline
        gain += its_gain
        unlimited_gain += its_unlimited_gain
    return budget(baseline, min(gain, scalars.gain), unlimited_gain)


@kernel
def _guard(
    arrays: _Arrays,
    forgets_while_still: bool,
    experts: Experts,
    transitions: Transitions,
    learn: bool,
    changes: Floats,
    first: int,
) -> None:
    for k in range(len(arrays.horizons)):
        horizon = arrays.horizons[k]
        samples_a_row = min(1.0, _SAMPLES / horizon)
        samples_a_horizon = int(samples_a_row * horizon + 0.5)
        count = 2 * samples_a_horizon + 1
        samples = arrays.samples[k, :count]
        scalars = arrays.scalars[k]
        losses = arrays.losses[k]
        weights = arrays.weights[k] if learn else arrays.frozen_weights[k]
        if not learn:
            for is_large in range(2):
                weigh_experts(losses[is_large], arrays.blends, _N_FROZEN_BLENDS, weights[is_large])
        for t in range(len(changes)):
            # Predict.
            if learn:
                size = abs(experts.quick[k, t] + experts.broad[k, t])
                scalars.rows += 1
                scalars.size += (size + TINY - scalars.size) / min(
                    scalars.rows, LOSS_MEMORY * horizon
                )
                scalars.phase += samples_a_row
            else:
                size = abs(2 * experts.steady[k, t])
            is_large = int(size > _LARGE * scalars.size)
            unlimited = 0.0
            for i in range(_N_EXPERTS):
                unlimited += weights[is_large, i] * experts[i][k, t]
            predicted = min(max(unlimited, -scalars.limit), scalars.limit)
            changes[t, first + k] = predicted

            # Follow the return.
            if transitions.kind[k, t] == MISSING:
                continue
            if transitions.kind[k, t] == START:
                for s in range(count):
                    samples[s].is_open = 0.0
            scalars.partial += scalars.discount * transitions.cumulant[k, t]
            scalars.discount *= transitions.discount[k, t]
            if scalars.phase < 1 or not learn:
                continue
            scalars.still = scalars.still + 1 if scalars.partial == 0 else 0
            for s in range(count):
                samples[s].so_far += samples[s].discount * scalars.partial
                samples[s].discount *= scalars.discount
            scalars.phase -= math.floor(scalars.phase)
            scalars.partial = 0.0
            scalars.discount = 1.0

            # Score the blends on the sample from one horizon ago.
            scalars.newest = (scalars.newest + 1) % count
            sample = samples[(scalars.newest + count - samples_a_horizon) % count]
            if sample.is_open:
                was_large = int(sample.is_large != 0)
                truth = _bootstrapped_return(sample, unlimited)
                kept = 1 - 1 / (LOSS_MEMORY * samples_a_horizon)
                add_losses(losses[was_large], arrays.blends, sample.experts, truth, kept)
                weigh_experts(losses[was_large], arrays.blends, _N_BLENDS, weights[was_large])

            # Count the gains of the sample from two horizons ago, and put this row in its place.
            sample = samples[scalars.newest]
            if sample.is_open:
                kept = 1 - 1 / (GAIN_MEMORY * samples_a_horizon)
                if scalars.still > _LONG_STILL and not forgets_while_still:
                    kept = 1.0
                _add_gains(scalars, sample, kept)
            for i in range(_N_EXPERTS):
                sample.experts[i] = experts[i][k, t]
            sample.unlimited = unlimited
            sample.predicted = predicted
            sample.so_far = 0.0
            sample.discount = 1.0
            sample.is_large = is_large
            sample.is_open = 1.0
            scalars.limit = _budget(scalars, samples) / samples_a_horizon
