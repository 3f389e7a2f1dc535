"""Weights the experts by their recent errors, and keeps the result near `fast` until it gains.

With e the experts' errors on a newly labelled tick, w the weights, ē the running mean of |w·e|, and
m = min(500 + 50h, 20 + labels/6) the memory of both running means,

    C ← C + (e eᵀ / max(|w·e|, 0.3 ē) − C) / m

So wᵀCw approximates the absolute error of weights w. They are not negative, sum to 1, and minimise

    wᵀCw + (h ē / m) ‖w − w_fast‖²

by exact transfers of weight between pairs of experts. This is stacked regression, as in Breiman
(1996): https://doi.org/10.1007/BF00117832

**The limiter.** B is the discounted sum of `fast`'s absolute errors, and Γ that of `fast`'s minus
the ensemble's. Both have a memory of 500 + 50h labels. With s labels so far, the prediction is

    fast + clip(7 min(1, s/55h)² Γ/B, 0, 1) (ensemble − fast)

With known inputs, which `fast` cannot use, 10h takes the place of 55h.
"""

from typing import Any

import numpy as np

from nexting.arrays import Floats, aligned_zeros
from nexting.compiled import helper, strict_helper
from nexting.prediction.models.full.ticks import EXPERTS, FAST, N_EARLY_EXPERTS, PERSISTENCE
from nexting.state import Records, aligned_type, record_type, scratch
from nexting.vectors import DOUBLE_LANES, filled, if_less, load, store, total

N_EXPERTS = len(EXPERTS)

_PLACES = np.arange(DOUBLE_LANES, dtype=float)
_CLIP = 1.5  # times the peak label
_FORGETTING = 6.0  # The memory grows by one for every 6 labels.
_PEAK_MEMORY = 4000  # labels
_LEAST_ERROR = 0.3  # times ē
_PRIOR = 1.0  # horizons of labels
_INTERVAL = 4  # labels from one update of the weights to the next
_TRANSFERS = 4  # in an update
_TIE = 1e-9  # times ē. Gradients this close are equal.
_SLOPE = 7.0  # The ensemble is trusted in full once its error is 1/7 below that of `fast`.
_WARM_UP = 55.0  # horizons
_WARM_UP_WITH_KNOWN = 10.0
_FARTHEST = 0.25  # of the range of the learned levels
_TINY = 1e-30  # Keeps a decaying number out of the subnormal range.

ISSUED = record_type(
    experts=(float, DOUBLE_LANES), early=(float, N_EARLY_EXPERTS), unlimited=float, limited=float
)
"""What was predicted on a tick that waits for its label."""

ENSEMBLE = aligned_type(
    products=(float, (DOUBLE_LANES, DOUBLE_LANES)),  # C
    weights=(float, DOUBLE_LANES),
    latest=(float, DOUBLE_LANES),  # What each expert says now.
    work=(scratch(), DOUBLE_LANES),
    labels=np.int64,
    peak=float,
    error_size=float,  # ē
    baseline=float,  # B
    gain=float,  # Γ
    share=float,  # How far to go from `fast` towards the ensemble.
    familiarity=float,  # A further factor of that share, on the last row.
    level=float,  # At the last tick.
    lowest=float,  # Of the levels that it has learned from.
    highest=float,
    horizon=scratch(),  # ticks
    warm_up=scratch(),  # ticks
)


def ensembles(horizons: Floats, has_known: bool = False) -> Records:
    """One for each horizon. All the weight starts on `fast`."""
    made = aligned_zeros((len(horizons),), ENSEMBLE)
    made["horizon"] = horizons
    made["warm_up"] = (_WARM_UP_WITH_KNOWN if has_known else _WARM_UP) * made["horizon"]
    made["weights"][:, FAST] = 1.0
    return made


@strict_helper
def _update_weights(ensemble: Any, prior: float) -> None:
    """Each transfer moves the best amount from the expert of highest gradient to that of lowest.

    It leaves those two gradients equal. A tie goes to the first expert, so rounding cannot choose.
    """
    tie = _TIE * ensemble.error_size
    C = ensemble.products
    weights = ensemble.weights
    products = filled(weights, 0.0)  # Cw
    for j in range(N_EXPERTS):
        products = products + weights[j] * load(C, (j, 0))
    for _ in range(_TRANSFERS):
        store(ensemble.work, 0, products + prior * load(weights, 0))
        ensemble.work[FAST] -= prior
        giver = taker = FAST
        highest = -np.inf
        lowest = np.inf
        for i in range(N_EXPERTS):
            if ensemble.work[i] > highest + tie and weights[i] > 0:
                giver = i
                highest = ensemble.work[i]
            if ensemble.work[i] < lowest - tie:
                taker = i
                lowest = ensemble.work[i]
        if not highest > lowest + tie:
            return
        curvature = max(C[giver, giver] + C[taker, taker] - 2 * C[giver, taker], 0.0)
        amount = min((highest - lowest) / (curvature + 2 * prior), weights[giver])
        weights[giver] -= amount
        weights[taker] += amount
        products = products + amount * (load(C, (taker, 0)) - load(C, (giver, 0)))


@strict_helper
def learn(ensemble: Any, issued: Any, label: float) -> None:
    """Score what was issued on a tick against its label."""
    horizon = ensemble.horizon
    ensemble.labels += 1
    ensemble.peak = max((1 - 1 / _PEAK_MEMORY) * ensemble.peak, abs(label) + _TINY)
    memory = min(500 + 50 * horizon, 20 + ensemble.labels * (1 / _FORGETTING))
    errors = load(issued.experts, 0) - label
    error = abs(total(errors * load(ensemble.weights, 0)))
    ensemble.error_size += (error + _TINY - ensemble.error_size) / min(memory, ensemble.labels)
    rate = 1 / memory
    scaled = errors * (rate / max(error, _LEAST_ERROR * ensemble.error_size))
    for i in range(N_EXPERTS):
        kept = (1 - rate) * load(ensemble.products, (i, 0))
        store(ensemble.products, (i, 0), kept + ((issued.experts[i] - label) * scaled + _TINY))
    if ensemble.labels % _INTERVAL == 0:
        _update_weights(ensemble, _PRIOR * horizon * ensemble.error_size * rate)

    kept = 1 - 1 / (500 + 50 * horizon)
    fast_error = abs(issued.experts[FAST] - label)
    ensemble.baseline = kept * ensemble.baseline + fast_error + _TINY
    ensemble.gain = kept * ensemble.gain + fast_error - abs(issued.unlimited - label) - _TINY
    maturity = min(1.0, ensemble.labels / ensemble.warm_up) ** 2
    ensemble.share = min(max(_SLOPE * maturity * ensemble.gain / ensemble.baseline, 0.0), 1.0)


@helper
def hear(ensemble: Any, experts: Floats, is_tick: bool) -> None:
    """Take in what the experts say on a row. None may say much more than the largest label."""
    if is_tick:
        bound = _CLIP * ensemble.peak
        said = load(experts, 0)
        said = if_less(said, bound, said, if_less(0.0, said, bound, 0.0))  # NaN becomes 0.
        said = if_less(said, -bound, -bound, said)
        store(ensemble.latest, 0, if_less(load(_PLACES, 0), N_EXPERTS, said, 0.0))
    ensemble.latest[FAST] = experts[FAST]
    ensemble.latest[PERSISTENCE] = experts[PERSISTENCE]


@strict_helper
def weighted(ensemble: Any) -> tuple[float, float]:
    """The experts' weighted mean minus `fast`, and their mean distance from that mean."""
    differences = load(ensemble.latest, 0) - ensemble.latest[FAST]
    correction = total(differences * load(ensemble.weights, 0))
    distances = differences - correction
    distances = if_less(distances, 0.0, 0.0 - distances, distances)
    spread = total(if_less(load(_PLACES, 0), N_EXPERTS, distances, 0.0))
    return correction, spread * (1 / N_EXPERTS)


@helper
def issue(ensemble: Any, correction: float, issued: Any) -> None:
    """Keep what is predicted on this tick, until its label comes."""
    ensemble.lowest = min(ensemble.lowest, ensemble.level)
    ensemble.highest = max(ensemble.highest, ensemble.level)
    store(issued.experts, 0, load(ensemble.latest, 0))
    issued.unlimited = ensemble.latest[FAST] + correction
    issued.limited = ensemble.latest[FAST] + ensemble.share * correction


@helper
def familiarity(ensemble: Any) -> float:
    """While frozen, the experts are not trusted at levels that they have not learned from."""
    outside = max(ensemble.level - ensemble.highest, ensemble.lowest - ensemble.level, 0.0)
    return float(max(1 - outside / (_FARTHEST * (ensemble.highest - ensemble.lowest) + _TINY), 0.0))
