"""Weights the experts by their recent errors, and keeps the result near `fast` until it gains.

With e the experts' errors on a newly labelled tick, w the weights, ē the running mean of |w·e|, and
m = min(500 + 50h, 20 + labels/6) the memory of both running means,

    C ← C + (e eᵀ / max(|w·e|, 0.3 ē) − C) / m

So wᵀCw approximates the absolute error of weights w. They are not negative, sum to 1, and minimise

    wᵀCw + (h ē / m) ‖w − w_fast‖²

by exact transfers of weight between pairs of experts. This is stacked regression, as in Breiman
(1996): https://doi.org/10.1007/BF00117832
"""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import helper, kernel, strict_helper
from nexting.prediction.models.full.goal import TickGoal
from nexting.prediction.models.full.limiter import LIMITER, record_errors, trusted_share
from nexting.prediction.models.full.skew import SKEW, record_error, skew_correction
from nexting.prediction.models.full.storage import views
from nexting.prediction.models.full.ticks import Ticks
from nexting.prediction.models.full.vectors import Singles
from nexting.state import Records, records

FAST = 0
PERSISTENCE = 1
FIRST_LEARNED = 2  # These experts predict once a tick. The two above predict on every row.

_CLIP = 1.5  # times the peak label
_FORGETTING = 6.0  # The memory grows by one for every 6 labels.
_PEAK_MEMORY = 4000  # labels
_LEAST_ERROR = 0.3  # times ē
_PRIOR = 1.0  # horizons of labels
_INTERVAL = 4  # labels from one update of the weights to the next
_TRANSFERS = 4  # in an update
_FARTHEST = 0.25  # of the range of the learned levels
_TINY = 1e-30  # Keeps a decaying number out of the subnormal range.


class _Memory(NamedTuple):
    own: Records
    limiter: Records
    skew: Records
    latest: Floats  # The experts' changes at the last tick.
    waiting: (
        Floats  # [tick, expert], a ring. Then their weighted mean, before and after the limiter.
    )
    products: Floats  # C
    weights: Floats


class Ensemble:
    """Combines `fast`, persistence and the experts whose changes are in `columns` of features."""

    def __init__(self, goal: TickGoal, columns: list[int]) -> None:
        self._columns = np.array(columns, np.int64)
        self._horizon = float(goal.horizon)
        self._is_mean = goal.is_mean
        n_experts = FIRST_LEARNED + len(columns)
        self._memory = _Memory(
            records(
                1,
                ticks=np.int64,
                labels=np.int64,
                peak=float,
                error_size=float,
                share=float,
                to_mean=float,
                level=float,  # At the last tick.
                lowest=float,  # Of the levels that it has learned from.
                highest=float,
            ),
            np.zeros(1, LIMITER),
            np.zeros(1, SKEW),
            np.zeros(n_experts),
            np.zeros((goal.delay, n_experts + 2)),
            np.zeros((n_experts, n_experts)),
            np.eye(n_experts)[FAST].copy(),
        )

    @property
    def weights(self) -> Floats:
        """Each expert's present share of the prediction, after the limiter."""
        share = self._memory.own["share"][0]
        weights: Floats = share * self._memory.weights
        weights[FAST] += 1 - share
        return weights

    def __call__(self, ticks: Ticks, features: Singles, labels: Records, learn: bool) -> Floats:
        """The prediction minus that of `fast`, and the experts' spread: `[row, 2]`, as levels."""
        combined = np.empty((len(labels), 2))
        scratch = np.empty(len(self._memory.weights))
        given = ticks.rows, features, self._columns, labels, learn
        _combine(self._memory, self._horizon, self._is_mean, *given, scratch, combined)
        return combined

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return views(self._memory)


@strict_helper
def _transfer(products: Floats, prior: float, weights: Floats) -> None:
    """Move the best amount of weight from the expert of highest gradient to that of lowest."""
    giver = taker = FAST
    highest = -np.inf
    lowest = np.inf
    for i in range(len(weights)):
        gradient = prior * (weights[i] - (i == FAST))
        for j in range(len(weights)):
            gradient += products[i, j] * weights[j]
        if gradient > highest and weights[i] > 0:
            giver = i
            highest = gradient
        if gradient < lowest:
            taker = i
            lowest = gradient
    if highest > lowest:
        curvature = products[giver, giver] + products[taker, taker] - 2 * products[giver, taker]
        amount = min((highest - lowest) / (max(curvature, 0.0) + 2 * prior), weights[giver])
        weights[giver] -= amount
        weights[taker] += amount


@strict_helper
def _learn(memory: _Memory, horizon: float, issued: Any, label: float, errors: Floats) -> None:
    """Strict, or its rounding would depend on how near one another these small arrays lie."""
    own = memory.own[0]
    own.labels += 1
    own.peak = max((1 - 1 / _PEAK_MEMORY) * own.peak, abs(label) + _TINY)
    length = min(500 + 50 * horizon, 20 + own.labels / _FORGETTING)
    error = 0.0
    for i in range(len(errors)):
        errors[i] = issued[i] - label
        error += memory.weights[i] * errors[i]
    own.error_size += (abs(error) + _TINY - own.error_size) / min(length, own.labels)
    scale = 1 / max(abs(error), _LEAST_ERROR * own.error_size)
    for i in range(len(errors)):
        for j in range(len(errors)):
            product = scale * errors[i] * errors[j] + _TINY
            memory.products[i, j] += (product - memory.products[i, j]) / length
    if own.labels % _INTERVAL == 0:
        for _ in range(_TRANSFERS):
            _transfer(memory.products, _PRIOR * horizon * own.error_size / length, memory.weights)
    record_errors(memory.limiter[0], horizon, errors[FAST], issued[len(errors)] - label)
    own.share = trusted_share(memory.limiter[0], horizon, own.labels)


@helper
def _familiarity(own: Any) -> float:
    """While frozen, the experts are not trusted at levels that they have not learned from."""
    outside = max(own.level - own.highest, own.lowest - own.level, 0.0)
    return float(max(1 - outside / (_FARTHEST * (own.highest - own.lowest) + _TINY), 0.0))


@kernel
def _combine(
    memory: _Memory,
    horizon: float,
    is_mean: bool,
    ticks: Records,
    features: Singles,
    columns: Ints,
    labels: Records,
    learn: bool,
    scratch: Floats,
    combined: Floats,
) -> None:
    own = memory.own[0]
    latest = memory.latest
    for t in range(len(ticks)):
        tick = ticks[t]
        issued = memory.waiting[own.ticks % len(memory.waiting)]
        if labels[t].known:
            _learn(memory, horizon, issued, labels[t].change, scratch)
        if labels[t].known and is_mean:
            skew = memory.skew[0]
            error = labels[t].change - issued[len(latest) + 1]
            record_error(skew, horizon, own.labels, error, labels[t].change - issued[PERSISTENCE])
            own.to_mean = skew_correction(skew, horizon, own.labels)
        if tick.due:
            own.level = tick.level
        bound = _CLIP * own.peak
        for i in range(len(columns) if tick.due else 0):
            change = features[t, columns[i]]
            latest[FIRST_LEARNED + i] = min(max(change, -bound), bound) if change == change else 0.0
        latest[FAST] = tick.fast
        latest[PERSISTENCE] = tick.present

        correction = spread = 0.0
        for i in range(len(latest)):
            correction += memory.weights[i] * (latest[i] - tick.fast)
        for i in range(len(latest)):
            spread += abs(latest[i] - tick.fast - correction) / len(latest)
        familiar = 1.0 if learn else _familiarity(own)
        combined[t, 0] = familiar * (own.share * correction + own.to_mean)
        combined[t, 1] = spread
        if learn and tick.due:
            own.ticks += 1
            own.lowest = min(own.lowest, tick.level)
            own.highest = max(own.highest, tick.level)
            for i in range(len(latest)):
                issued[i] = latest[i]
            issued[len(latest)] = tick.fast + correction
            issued[len(latest) + 1] = tick.fast + own.share * correction
