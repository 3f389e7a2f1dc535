"""A threshold that a statistic passes at a given rate, from its largest values so far.

The statistic is cut into blocks, and the maximum of each block is a *peak*. Let x₁ … x_k be the
largest peaks of the last N rows, and u the next largest. With rᵢ = xᵢ/u, the model is that the
Box-Cox transform

    g(r) = (r^λ − 1)/λ        (ln r for λ = 0)

is exponentially distributed. λ = 2 is a Gaussian tail, λ = 1 an exponential one and λ = 0 a power
law. With the exponential's scale integrated out, and G = Σ g(rᵢ),

    P(λ | peaks) ∝ prior(λ) · G^(−k) · Π rᵢ^(λ − 1)
    peaks above u·r, for each row = (k/N) · Σ_λ P(λ | peaks) · (1 + g(r)/G)^(−k)

The threshold solves the second equation. It is high while there are few peaks, or while they leave
λ in doubt. So it also holds for rates far below one in N rows.

Box and Cox (1964), https://doi.org/10.1111/j.2517-6161.1964.tb00553.x
"""

import math
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import helper
from nexting.state import Records, records

KEPT_PEAKS = 32
MIN_PEAKS = 4  # before there is a threshold
TAIL_SHARE = 0.5  # of all peaks, at most
SHAPES = (0.0, 0.5, 1.0, 2.0, 4.0)  # λ
NEUTRAL_INDEX = 5.0  # The prior is flat where the peaks fit a power law with this index.
PRIOR_STRENGTH = 1.0
LIGHTEST_FAVOURED = 2.0  # λ. The prior treats all lighter tails alike.
MIN_EXCESS = 0.03  # of u. Peaks that are all equal still get a threshold above them.
MAX_GROWTH = 2.0  # thresholds. A fault is learned as a peak of at most this height.
NEAR_THRESHOLD = 0.8  # thresholds. A peak above this is fitted at once.
MIN_GENERATION = 4096  # values
_MAX_LOG_RATIO = 20.0
_BISECTIONS = 18


def tails(shape: tuple[int, ...]) -> Records:
    """The state of one tail for each statistic.

    Peaks are forgotten by generations: `largest` covers the present generation and the one before.
    """
    return records(
        shape,
        peak=float,
        values_in_block=np.int64,
        largest=(float, KEPT_PEAKS),
        blocks=np.int64,
        largest_in_generation=(float, KEPT_PEAKS),
        blocks_in_generation=np.int64,
        blocks_since_fit=np.int64,
        start=float,  # u
        threshold=float,
        shape_sums=(float, len(SHAPES)),
        shape_weights=(float, len(SHAPES)),
    )


@helper
def has_threshold(tail: Any) -> bool:
    """Whether enough peaks have been seen."""
    return bool(tail.blocks >= MIN_PEAKS)


@helper
def raise_peak(tail: Any, statistic: float, is_limited: bool) -> None:
    """Count a value towards the present block's peak."""
    if is_limited and tail.threshold > 0:
        statistic = min(statistic, MAX_GROWTH * tail.threshold)
    tail.peak = max(tail.peak, statistic)


@helper
def end_block(tail: Any, block: int, generation: float, period: float) -> bool:
    """Store the peak of a block of `block` values. Return whether a new `fit` is due."""
    is_near = tail.peak > NEAR_THRESHOLD * tail.threshold
    if tail.blocks_in_generation * block >= max(generation, MIN_GENERATION):
        for rank in range(KEPT_PEAKS):
            tail.largest[rank] = tail.largest_in_generation[rank]
            tail.largest_in_generation[rank] = 0.0
        tail.blocks = tail.blocks_in_generation
        tail.blocks_in_generation = 0
    _insert(tail.largest, tail.peak)
    _insert(tail.largest_in_generation, tail.peak)
    tail.blocks += 1
    tail.blocks_in_generation += 1
    tail.blocks_since_fit += 1
    tail.peak = 0.0
    tail.values_in_block = 0
    is_old = tail.blocks_since_fit >= min(tail.blocks / 8, period / block)
    return has_threshold(tail) and bool(is_near or is_old)


@helper
def fit(tail: Any, peaks_per_block: float) -> None:
    """Set the threshold that a block's peak passes with this probability."""
    k = min(KEPT_PEAKS - 1, int(TAIL_SHARE * tail.blocks))
    tail.blocks_since_fit = 0
    tail.start = tail.largest[k]
    mean_excess = 0.0
    for rank in range(k):
        mean_excess += (tail.largest[rank] - tail.start) / k
    # Where u is near 0, as for rare events, the ratios are measured from a lower origin.
    unit = max(tail.start, mean_excess)
    if unit <= 0:
        tail.threshold = 0.0
        return
    _weigh_shapes(tail, k, unit, max(MIN_EXCESS - mean_excess / unit, 0.0))
    wanted = min(peaks_per_block * tail.blocks / k, 0.5)
    low = 0.0
    high = _MAX_LOG_RATIO
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if _chance_above(tail, k, middle) > wanted:
            low = middle
        else:
            high = middle
    tail.threshold = tail.start + unit * math.expm1(high)


@helper
def _insert(descending: Floats, peak: float) -> None:
    rank = KEPT_PEAKS - 1
    if peak <= descending[rank]:
        return
    while rank > 0 and descending[rank - 1] < peak:
        descending[rank] = descending[rank - 1]
        rank -= 1
    descending[rank] = peak


@helper
def _box_cox(log_ratio: float, shape: float) -> float:
    return math.expm1(shape * log_ratio) / shape if shape > 0 else log_ratio


@helper
def _weigh_shapes(tail: Any, k: int, unit: float, extra_excess: float) -> None:
    """Set G and P(λ | peaks) for each λ.

    Peaks that lie close together suggest a light tail, and scattered ones a heavy tail. So with
    a = k/Σ ln rᵢ, the index of the best power law, prior(λ) ∝ (a/NEUTRAL_INDEX)^(PRIOR_STRENGTH·λ).
    """
    sums = tail.shape_sums
    weights = tail.shape_weights
    log_sum = 0.0
    for j in range(len(SHAPES)):
        sums[j] = 0.0
    for rank in range(k):
        log_ratio = math.log1p((tail.largest[rank] - tail.start) / unit + extra_excess)
        log_sum += log_ratio
        for j in range(len(SHAPES)):
            sums[j] += _box_cox(log_ratio, SHAPES[j])
    tilt = PRIOR_STRENGTH * math.log(k / log_sum / NEUTRAL_INDEX)
    total = 0.0
    for j in range(len(SHAPES)):
        log_prior = tilt * min(SHAPES[j], LIGHTEST_FAVOURED)
        weights[j] = math.exp(log_prior + SHAPES[j] * log_sum - k * math.log(sums[j] / log_sum))
        total += weights[j]
    for j in range(len(SHAPES)):
        weights[j] /= total


@helper
def _chance_above(tail: Any, k: int, log_ratio: float) -> float:
    """The chance that a peak above u is also above u·r."""
    chance = 0.0
    for j in range(len(SHAPES)):
        growth = _box_cox(log_ratio, SHAPES[j]) / tail.shape_sums[j]
        chance += tail.shape_weights[j] * math.exp(-k * math.log1p(growth))
    return chance
