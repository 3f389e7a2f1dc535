"""SwiftTD: Javed, Sharifnassab and Sutton (2024)."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel, strict_helper
from nexting.features.rows import Rows, entry, scatter
from nexting.learners.block import Block
from nexting.learners.plain import PlainLearner, probe
from nexting.learners.settings import OnDivergence, check_size, resolve
from nexting.learners.signals import Signals, at

_NAMES = ("beta", "z", "z_delta", "delta_w", "p", "z_bar", "h", "h_old", "h_temp", "last_rate")
_FEATURE = np.dtype([(name, "f8") for name in _NAMES])
"""What the paper keeps for each feature. `last_rate` is 0 unless the feature is eligible."""

_SMALLEST = 1e-200


class _Options(NamedTuple):
    meta_step_size: float
    eta: float
    eta_min: float
    decay: float
    epsilon: float


class _Prediction(NamedTuple):
    w: Floats
    features: NDArray[np.void]
    eligible: Ints  # Its last entry counts the rest.


@strict_helper
def _learn_from(own: _Prediction, o: _Options, delta: float, v_delta: float, k: float) -> None:
    """Move each eligible feature's weight and step size, then scale its traces by k = γλ."""
    lowest, highest = math.log(o.eta_min), math.log(o.eta)
    for place in range(own.eligible[-1] - 1, -1, -1):
        i = own.eligible[place]
        f = own.features[i]
        f.delta_w = delta * f.z - f.z_delta * v_delta
        own.w[i] += f.delta_w
        beta = f.beta + o.meta_step_size * math.exp(-f.beta) * (delta - v_delta) * f.p
        f.beta = min(max(beta, lowest), highest)
        f.h_old = f.h
        f.h = f.h_temp = f.h_temp + delta * f.z_bar - f.z_delta * v_delta
        f.z_delta, f.z, f.p, f.z_bar = 0.0, k * f.z, k * f.p, k * f.z_bar
        if abs(f.z) <= max(o.epsilon * f.last_rate, _SMALLEST):
            _drop(own, place)


@strict_helper
def _drop(own: _Prediction, place: int) -> None:
    f = own.features[own.eligible[place]]
    f.z = f.z_delta = f.p = f.z_bar = f.delta_w = f.last_rate = 0.0
    own.eligible[-1] -= 1
    own.eligible[place] = own.eligible[own.eligible[-1]]


@strict_helper
def _arrive(own: _Prediction, o: _Options, active: Ints, x: Floats, learn: float) -> float:
    """Add x to the traces, with step sizes whose total is at most η. Returns vδ = Δw·x."""
    tau = T = v_delta = 0.0
    for n in range(len(active)):
        f = own.features[active[n]]
        tau += math.exp(f.beta) * x[n] * x[n]
        T += f.z * x[n]
        v_delta += f.delta_w * x[n]
    for n in range(len(active)):
        f = own.features[active[n]]
        if f.last_rate == 0:
            own.eligible[own.eligible[-1]] = active[n]
            own.eligible[-1] += 1
        rate = min(1.0, o.eta / tau) * math.exp(f.beta)
        f.last_rate, f.z_delta = rate if rate > _SMALLEST else _SMALLEST, rate * x[n]
        if tau > o.eta:
            f.h = f.h_old = f.h_temp = f.z_bar = 0.0
            f.beta = max(f.beta + learn * x[n] * x[n] * math.log(o.decay), math.log(_SMALLEST))
        f.z += f.z_delta * (1 - T)
        f.p += f.h_old * x[n]
        f.z_bar += f.z_delta * (1 - T - f.z_bar * x[n])
        f.h_temp = f.h - f.h_old * x[n] * (f.z - f.z_delta) - f.h * f.z_delta * x[n]
    return v_delta


@strict_helper
def _gather(rows: Rows, t: int, dense: Floats, active: Ints, x: Floats) -> int:
    """List row t's features that are not 0, each once, and count them. `dense` stays all 0."""
    scatter(rows, t, dense)
    count = 0
    for place in range(rows.bounds[t], rows.bounds[t + 1]):
        i, _ = entry(rows.indices, rows.values, rows.bounds[t], place)
        if dense[i] != 0:
            active[count], x[count], dense[i] = i, dense[i], 0.0
            count += 1
    return count


@strict_helper
def _value(w: Floats, active: Ints, x: Floats) -> float:
    total = 0.0
    for n in range(len(active)):
        total += w[active[n]] * x[n]
    return total


@kernel
def _learn(
    arrays: tuple[Any, ...],
    block: tuple[Any, ...],
    options: tuple[float, ...],
    scratch: tuple[Floats, Ints, Floats],
) -> None:
    weights, features, eligible, delta, v_old, v_delta = arrays
    rows, s, starts, probes = Rows(*block[0]), Signals(*block[1]), block[2], Rows(*block[3])
    o, (dense, indices, values) = _Options(*options), scratch
    for k in range(len(weights)):
        own = _Prediction(weights[k], features[k], eligible[k])
        for t in range(len(starts)):
            count = _gather(rows, t, dense, indices, values)
            active, x = indices[:count], values[:count]
            gamma, learn, v = at(s.gamma, t, k), at(s.learn, t, k), _value(own.w, active, x)
            if starts[t]:
                delta[k] = 0.0
                while own.eligible[-1]:
                    _drop(own, own.eligible[-1] - 1)
            else:
                error, decay = at(s.cumulant, t, k) + gamma * v - v_old[k], gamma * at(s.lam, t, k)
                _learn_from(own, o, learn * error, learn * v_delta[k], decay)
                delta[k] = error - v_delta[k]
            v_delta[k] = _arrive(own, o, active, x, learn)
            block[4][t, k] = _value(own.w, active, x)
            v_old[k] = v if gamma else block[4][t, k]  # Past a termination, as after `start`.
            probe(own.w, probes, block[6], block[5][t], k)


class SwiftTD(PlainLearner):
    """True online TD(λ) with a learned step size for each feature, and a bound on their total.

    Args:
        alpha: Each feature's first step size.
        meta_step_size: How fast the step sizes are learned, θ.
        eta: The most that one update may move its own prediction, as a fraction of the error.
        eta_min: The smallest step size.
        decay: Scales the active features' step sizes whenever `eta` has to hold them back.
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
        check_size("numbers", len(_NAMES) * settings.n_features * settings.n_predictions)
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
        self._v_old, self._v_delta = np.zeros((2, count))
        self._scratch = np.zeros(n), np.zeros(n, np.int64), np.zeros(n)

    def _learn(self, block: Block) -> None:
        arrays = self._w, self._features, self._eligible, self._delta, self._v_old, self._v_delta
        _learn(arrays, block.plain(), tuple(self._constants), self._scratch)

    def _row_cost(self, n_active: int) -> float:
        return 10.0 * len(self._w) * min(self.n_features, 100 * n_active + 1)

    def _options(self) -> State:
        return self._constants._asdict()

    def _extra_state(self) -> State:
        features = {name: self._features[name] for name in _NAMES}
        return super()._extra_state() | features | {"v_old": self._v_old, "v_delta": self._v_delta}

    def _load_extra_state(self, stored: Section, finite: bool) -> None:
        super()._load_extra_state(stored, finite)
        for name in _NAMES:
            self._features[name] = stored.array(name, self._w.shape, finite=finite)
        for name, array in (("v_old", self._v_old), ("v_delta", self._v_delta)):
            array[:] = stored.array(name, array.shape, finite=finite)
        for eligible, rates in zip(self._eligible, self._features["last_rate"], strict=True):
            eligible[-1] = np.count_nonzero(rates)
            eligible[: eligible[-1]] = np.flatnonzero(rates)
