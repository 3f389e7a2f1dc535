"""Guards keep a prediction from doing much worse than persistence.

**Blending.** A blend is a fixed weighted sum of some experts' predicted changes. The first blend is
always 0, which is persistence. With Lⱼ the recent absolute error of blend j, the blends are
averaged with weights

    exp(−25 (Lⱼ / min L − 1)),  doubled for persistence.

**Limiting.** A predicted change of size c can add at most c to persistence's absolute error. With B
the recent sum of persistence's errors, G the sum of what the limited predictions gained over it,
and G′ the same for the predictions before limiting, the changes of one horizon may add up to

    1.3 max(G + 0.008 B, 0) + 3 max(G′ − 0.3 B, 0).

The first term risks about what has been gained, and a small allowance. The second lets a model that
is clearly better than persistence start sooner.
"""

import math
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import strict_helper
from nexting.prediction.models.fast_experts import MISSING, START, Transition
from nexting.state import record_type, scratch

TINY = 1e-300
"""Added to a decaying sum, so that it is never 0 and never a slow subnormal number."""

LOSS_MEMORY = 40  # horizons
GAIN_MEMORY = 100  # horizons

ACCOUNT = record_type(baseline=float, gain=float, unlimited_gain=float)
"""B, G and G′."""

_SHARPNESS = 25.0
_LARGEST_EXPONENT = 100.0
_PERSISTENCE_FACTOR = 2.0
_ALLOWANCE = 0.008  # share of persistence's error
_GAIN_FACTOR = 1.3
_CLEAR_LEAD = 0.3  # share of persistence's error
_LEAD_FACTOR = 3.0


@strict_helper
def add_losses(losses: Floats, blends: Floats, experts: Floats, truth: float, kept: float) -> None:
    """L ← kept · L + |truth − the blend of `experts`|, for each blend."""
    for j in range(len(losses)):
        error = truth
        for i in range(len(experts)):
            error -= blends[j, i] * experts[i]
        losses[j] = kept * losses[j] + abs(error) + TINY


@strict_helper
def weigh_experts(losses: Floats, blends: Floats, count: int, weights: Floats) -> None:
    """Average the first `count` rows of `blends[blend, expert]` into `weights[expert]`."""
    least = losses[0]
    for j in range(count):
        least = min(least, losses[j])
    for i in range(len(weights)):
        weights[i] = 0.0
    total = _PERSISTENCE_FACTOR * TINY
    for j in range(count if least > 0 else 0):
        exponent = min(_SHARPNESS * (losses[j] / least - 1), _LARGEST_EXPONENT)
        share = math.exp(-exponent) * (_PERSISTENCE_FACTOR if j == 0 else 1.0)
        total += share
        for i in range(len(weights)):
            weights[i] += share * blends[j, i]
    for i in range(len(weights)):
        weights[i] /= total


@strict_helper
def add_gains(account: Any, sample: Any, truth: float, kept: float) -> None:
    """Score a sample, which has the fields `predicted` and `unlimited`."""
    account.baseline = kept * account.baseline + abs(truth) + TINY
    account.gain = kept * account.gain + abs(truth) - abs(truth - sample.predicted) + TINY
    unlimited_gain = abs(truth) - abs(truth - sample.unlimited)
    account.unlimited_gain = kept * account.unlimited_gain + unlimited_gain + TINY


@strict_helper
def budget(baseline: float, gain: float, unlimited_gain: float) -> float:
    """What the sizes of one horizon's predicted changes may add up to, given B, G and G′."""
    balance = gain + _ALLOWANCE * baseline
    clear_lead = unlimited_gain - _CLEAR_LEAD * baseline
    return _GAIN_FACTOR * max(balance, 0.0) + _LEAD_FACTOR * max(clear_lead, 0.0)


# The guard of a mean, in `fast`.
#
# A true return is never complete, so the guard samples about 13 rows in each horizon. For a sample
# from row s it keeps R = Σ γᵏ Δy[s + 1 + k] over the rows so far, and d, the next row's discount.
#
# - One horizon later, each blend is scored against R + d × (the present prediction).
# - Two horizons later, the gains over persistence are scored against R alone, which no prediction
#   can influence. The gains so far of younger samples count as well, but only to lower the limit.
#
# Once the target has been still for 25 samples, the gains stop decaying until it moves. Otherwise
# the losses that follow one rare event would be forgotten before the next.
#
# Unusually large predictions often behave differently, so they have their own losses and weights.

EXPERTS = ("quick", "broad", "steady", "tiled")
QUICK, BROAD, STEADY, TILED = range(len(EXPERTS))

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

_SAMPLE = record_type(
    experts=(float, _N_EXPERTS),
    unlimited=float,
    predicted=float,
    so_far=float,  # R
    discount=float,  # d
    is_large=bool,
    is_open=bool,  # False once its episode has ended.
)

GUARD = record_type(
    experts=(scratch(), _N_EXPERTS),  # Their predicted changes on this row.
    samples=(_SAMPLE, _MAX_SAMPLES),  # A ring.
    losses=(float, (2, _N_BLENDS)),  # For usual predictions, and for large ones.
    weights=(float, (2, _N_EXPERTS)),
    frozen_weights=(scratch(), _N_EXPERTS),
    account=ACCOUNT,
    rows=np.int64,
    newest=np.int64,  # The newest sample's place.
    still=np.int64,  # The samples since the target last moved.
    size=float,  # The usual size of a prediction, doubled.
    phase=float,  # A sample is taken each time that this passes 1.
    partial=float,  # R for the rows since the newest sample.
    discount=float,  # d for those rows.
    limit=float,
)


@strict_helper
def _budget_with_young_samples(guard: Any, count: int) -> float:
    baseline = guard.account.baseline
    gain = guard.account.gain
    unlimited_gain = guard.account.unlimited_gain
    for s in range(count):
        sample = guard.samples[s]
        if sample.is_open:
            baseline += abs(sample.so_far)
            gain += abs(sample.so_far) - abs(sample.so_far - sample.predicted)
            unlimited_gain += abs(sample.so_far) - abs(sample.so_far - sample.unlimited)
    return budget(baseline, min(gain, guard.account.gain), unlimited_gain)


@strict_helper
def guarded(guard: Any, horizon: float, transition: Transition, learn: bool) -> float:
    """Learn from one row, and return the limited blend of `guard.experts`."""
    experts = guard.experts
    density = min(1.0, _SAMPLES / horizon)
    delay = int(density * horizon + 0.5)  # samples in a horizon
    count = 2 * delay + 1

    # Predict.
    size = abs(experts[QUICK] + experts[BROAD]) if learn else abs(2 * experts[STEADY])
    if learn:
        guard.rows += 1
        guard.size += (size + TINY - guard.size) / min(guard.rows, LOSS_MEMORY * horizon)
        guard.phase += density
    is_large = size > _LARGE * guard.size
    if not learn:
        weigh_experts(guard.losses[int(is_large)], BLENDS, _N_FROZEN_BLENDS, guard.frozen_weights)
    unlimited = 0.0
    for i in range(_N_EXPERTS):
        weight = guard.weights[int(is_large), i] if learn else guard.frozen_weights[i]
        unlimited += weight * experts[i]
    predicted: float = min(max(unlimited, -guard.limit), guard.limit)

    # Follow the return.
    if transition.kind == MISSING:
        return predicted
    if transition.kind == START:
        for s in range(count):
            guard.samples[s].is_open = False
    guard.partial += guard.discount * transition.cumulant
    guard.discount *= transition.discount
    if guard.phase < 1 or not learn:
        return predicted
    guard.still = guard.still + 1 if guard.partial == 0 else 0
    for s in range(count):
        guard.samples[s].so_far += guard.samples[s].discount * guard.partial
        guard.samples[s].discount *= guard.discount
    guard.phase -= math.floor(guard.phase)
    guard.partial = 0.0
    guard.discount = 1.0

    # Score the blends on the sample from one horizon ago.
    guard.newest = (guard.newest + 1) % count
    sample = guard.samples[(guard.newest + count - delay) % count]
    if sample.is_open:
        losses = guard.losses[int(sample.is_large)]
        truth = sample.so_far + sample.discount * unlimited
        add_losses(losses, BLENDS, sample.experts, truth, 1 - 1 / (LOSS_MEMORY * delay))
        weigh_experts(losses, BLENDS, _N_BLENDS, guard.weights[int(sample.is_large)])

    # Count the gains of the sample from two horizons ago, and put this row in its place.
    sample = guard.samples[guard.newest]
    if sample.is_open:
        kept = 1.0 if guard.still > _LONG_STILL else 1 - 1 / (GAIN_MEMORY * delay)
        add_gains(guard.account, sample, sample.so_far, kept)
    for i in range(_N_EXPERTS):
        sample.experts[i] = experts[i]
    sample.unlimited = unlimited
    sample.predicted = predicted
    sample.so_far = 0.0
    sample.discount = 1.0
    sample.is_large = is_large
    sample.is_open = True
    guard.limit = _budget_with_young_samples(guard, count) / delay
    return predicted
