"""SwiftTD: true online TD(λ) that learns a step size for each feature.

Javed, Sharifnassab and Sutton (2024), "SwiftTD: a fast and robust algorithm for temporal difference
learning", Algorithm 1. https://rlj.cs.umass.edu/2024/papers/RLJ_RLC_2024_111.pdf

Every vector has the shape `(n_features,)`. Feature i's step size is exp(βᵢ). With the features x′,
a step first updates the *eligible* features, which are those whose trace z is not 0:

    δ′ = c + γ′w·x′ − v_old
    Δwᵢ = δ′zᵢ − zδᵢ·vδ,  and wᵢ ← wᵢ + Δwᵢ
    βᵢ ← βᵢ + θ·exp(−βᵢ)(δ′ − vδ)pᵢ,  kept from ln η_min to ln η
    zᵢ ← γ′λ′zᵢ

It then adds x′ to the trace, with step sizes scaled so that their total is at most η:

    vδ = Δw·x′,  τ = Σ exp(βᵢ)x′ᵢ²,  T = z·x′
    zδᵢ = min(1, η/τ)·exp(βᵢ)x′ᵢ
    zᵢ ← zᵢ + zδᵢ(1 − T)

The vectors h, p and z̄ estimate the gradient of the error with respect to β.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel, strict_helper
from nexting.features.sparse import Rows, entry, scatter
from nexting.learners.arguments import Block, OnDivergence, at, check_size, named_block, resolve
from nexting.learners.base import PlainLearner, probe
from nexting.state import Records, record_type, stored

_FEATURE = record_type(
    beta=float,  # The logarithm of the step size
    z=float,  # The trace
    z_delta=float,  # The last increment of the trace, before its correction by T
    delta_w=float,  # The last change of the weight
    p=float,  # The trace of h·x
    z_bar=float,  # ∂z/∂β
    h=float,  # ∂w/∂β
    h_old=float,  # h on the previous step
    h_temp=float,  # The part of the next h that is known before the next TD error
    last_rate=float,  # The step size when the feature was last active, or 0 if it is not eligible
)

_SMALLEST = 1e-200
"""No step size or trace goes below this. Subnormal numbers are very slow."""


class _Options(NamedTuple):
    meta_step_size: float
    eta: float
    eta_min: float
    decay: float
    epsilon: float


class _Bank(NamedTuple):
    """The learner's state. The first axis is the prediction."""

    w: Floats
    features: Records
    eligible: Ints
    delta: Floats
    v_old: Floats
    v_delta: Floats


class _Prediction(NamedTuple):
    """One prediction's vectors."""

    w: Floats  # [feature]
    features: Records  # [feature], records of `_FEATURE`
    eligible: Ints  # [feature + 1]: a list of the eligible features. The last entry is its length.


class _Row(NamedTuple):
    """The features that are not 0, each listed once."""

    indices: Ints
    values: Floats


@kernel
def _learn(
    plain_bank: tuple[Any, ...],
    plain_block: tuple[Any, ...],
    plain_options: tuple[float, ...],
    scratch: tuple[Floats, Ints, Floats],
) -> None:
    bank = _Bank(*plain_bank)
    block = named_block(plain_block)
    options = _Options(*plain_options)
    signals = block.signals
    zeros, indices, values = scratch
    for k in range(len(bank.w)):
        prediction = _Prediction(bank.w[k], bank.features[k], bank.eligible[k])
        for t in range(len(block.starts)):
            count = _list_row(block.rows, t, zeros, indices, values)
            row = _Row(indices[:count], values[:count])
            gamma = at(signals.gamma, t, k)
            learn = at(signals.learn, t, k)
            v = _value(prediction.w, row)
            if block.starts[t]:
                bank.delta[k] = 0.0
                while prediction.eligible[-1]:
                    _end_trace(prediction, prediction.eligible[-1] - 1)
            else:
                error = at(signals.cumulant, t, k) + gamma * v - bank.v_old[k]
                decay = gamma * at(signals.lam, t, k)
                _update_eligible(prediction, options, learn * error, learn * bank.v_delta[k], decay)
                bank.delta[k] = error - bank.v_delta[k]
            bank.v_delta[k] = _add_to_trace(prediction, options, row, learn)
            block.predictions[t, k] = _value(prediction.w, row)
            # γ = 0 ends a return, and the next one begins as it would after `start`.
            bank.v_old[k] = v if gamma else block.predictions[t, k]
            probe(prediction.w, block.probes, block.targets, block.probed[t], k)


@strict_helper
def _update_eligible(
    prediction: _Prediction, options: _Options, delta: float, v_delta: float, decay: float
) -> None:
    """Update each eligible feature's weight and step size, and decay its traces."""
    lowest = math.log(options.eta_min)
    highest = math.log(options.eta)
    for place in range(prediction.eligible[-1] - 1, -1, -1):
        i = prediction.eligible[place]
        f = prediction.features[i]
        f.delta_w = delta * f.z - f.z_delta * v_delta
        prediction.w[i] += f.delta_w
        beta = f.beta + options.meta_step_size * math.exp(-f.beta) * (delta - v_delta) * f.p
        f.beta = min(max(beta, lowest), highest)
        f.h_old = f.h
        f.h = f.h_temp + delta * f.z_bar - f.z_delta * v_delta
        f.h_temp = f.h
        f.z_delta = 0.0
        f.z *= decay
        f.p *= decay
        f.z_bar *= decay
        if abs(f.z) <= max(options.epsilon * f.last_rate, _SMALLEST):
            _end_trace(prediction, place)


@strict_helper
def _end_trace(prediction: _Prediction, place: int) -> None:
    """Clear a feature's traces, and remove it from this place in the list of eligible ones."""
    f = prediction.features[prediction.eligible[place]]
    f.z = f.z_delta = f.p = f.z_bar = f.delta_w = f.last_rate = 0.0
    prediction.eligible[-1] -= 1
    prediction.eligible[place] = prediction.eligible[prediction.eligible[-1]]


@strict_helper
def _add_to_trace(prediction: _Prediction, options: _Options, row: _Row, learn: float) -> float:
    """Add a row to the traces, and return vδ."""
    tau = 0.0
    T = 0.0
    v_delta = 0.0
    for n in range(len(row.indices)):
        f = prediction.features[row.indices[n]]
        x = row.values[n]
        tau += math.exp(f.beta) * x * x
        T += f.z * x
        v_delta += f.delta_w * x
    for n in range(len(row.indices)):
        f = prediction.features[row.indices[n]]
        x = row.values[n]
        if f.last_rate == 0:
            prediction.eligible[prediction.eligible[-1]] = row.indices[n]
            prediction.eligible[-1] += 1
        rate = min(1.0, options.eta / tau) * math.exp(f.beta)
        f.last_rate = rate if rate > _SMALLEST else _SMALLEST
        f.z_delta = rate * x
        if tau > options.eta:  # The step sizes are too large. Shrink them, and reset the gradient.
            f.h = f.h_old = f.h_temp = f.z_bar = 0.0
            f.beta = max(f.beta + learn * x * x * math.log(options.decay), math.log(_SMALLEST))
        f.z += f.z_delta * (1 - T)
        f.p += f.h_old * x
        f.z_bar += f.z_delta * (1 - T - f.z_bar * x)
        f.h_temp = f.h - f.h_old * x * (f.z - f.z_delta) - f.h * f.z_delta * x
    return v_delta


@strict_helper
def _list_row(rows: Rows, t: int, zeros: Floats, indices: Ints, values: Floats) -> int:
    """List row t's features that are not 0, each once, and return how many there are.

    `zeros` is a dense row in which repeats are added up. It is all 0 again afterwards.
    """
    scatter(rows, t, zeros)
    count = 0
    for place in range(rows.bounds[t], rows.bounds[t + 1]):
        i, _ = entry(rows.indices, rows.values, rows.bounds[t], place)
        if zeros[i] != 0:
            indices[count] = i
            values[count] = zeros[i]
            zeros[i] = 0.0
            count += 1
    return count


@strict_helper
def _value(w: Floats, row: _Row) -> float:
    total = 0.0
    for n in range(len(row.indices)):
        total += w[row.indices[n]] * row.values[n]
    return total


class SwiftTD(PlainLearner):
    """True online TD(λ) with a learned step size for each feature, and a bound on their total.

    Args:
        alpha: Each feature's initial step size.
        meta_step_size: How fast the step sizes are learned, θ.
        eta: The most that one update may move its own prediction, as a fraction of the error.
        eta_min: The smallest step size.
        decay: Scales the active features' step sizes whenever their total is above `eta`.
        epsilon: A trace ends when it falls below this fraction of its step size.

    The other arguments are those of `TrueOnlineTD`.
    """

    _overrides = ("gamma", "lam")
    _divergence_advice = "lower eta or meta_step_size, or scale the features down"

    def __init__(
        self,
        n_features: int,
        alpha: ArrayLike = 0.01,
        gamma: ArrayLike = 0.97,
        lam: ArrayLike = 0.9,
        *,
        meta_step_size: float = 1e-3,
        eta: float = 0.1,
        eta_min: float = 1e-10,
        decay: float = 0.999,
        epsilon: float = 1e-5,
        n_predictions: int | None = None,
        independent: bool = False,
        initial_weights: ArrayLike | None = None,
        on_divergence: OnDivergence = "raise",
    ) -> None:
        rates = {"alpha": checks.finite("alpha", alpha, _SMALLEST), "gamma": gamma, "lam": lam}
        settings = resolve(n_features, n_predictions, independent, on_divergence, **rates)
        check_size("numbers", _FEATURE.itemsize // 8 * settings.n_features * settings.n_predictions)
        self._constants = _Options(
            checks.number("meta_step_size", meta_step_size, 0),
            checks.positive("eta", eta),
            checks.number("eta_min", eta_min, _SMALLEST, eta),
            checks.number("decay", decay, _SMALLEST, 1),
            checks.number("epsilon", epsilon, 0, 1),
        )
        super().__init__(settings, initial_weights)

    def _reset(self, weights: Floats) -> None:
        super()._reset(weights)
        count, n = weights.shape
        self._features = np.zeros((count, n), _FEATURE)
        self._features["beta"] = np.log(self._settings.rates["alpha"].T)
        self._eligible = np.zeros((count, n + 1), np.int64)
        self._v_old = np.zeros(count)
        self._v_delta = np.zeros(count)
        self._scratch = np.zeros(n), np.zeros(n, np.int64), np.zeros(n)

    def _learn(self, block: Block) -> None:
        bank = _Bank(
            self._w, self._features, self._eligible, self._delta, self._v_old, self._v_delta
        )
        _learn(tuple(bank), block.plain(), tuple(self._constants), self._scratch)

    def _row_cost(self, n_active: int) -> float:
        return 10.0 * len(self._w) * min(self.n_features, 100 * n_active + 1)

    def _options(self) -> State:
        return self._constants._asdict()

    def _memory(self) -> State:
        values = {"v_old": self._v_old, "v_delta": self._v_delta}
        return super()._memory() | stored(self._features) | values

    def _restore_memory(self, section: Section, finite: bool) -> None:
        super()._restore_memory(section, finite)
        for eligible, rates in zip(self._eligible, self._features["last_rate"], strict=True):
            features = np.flatnonzero(rates)
            eligible[: len(features)] = features
            eligible[-1] = len(features)
