"""Least-squares TD(λ) that forgets quickly and stays stable.

LSTD(λ) solves Aw = Σzc, with A = Σ z(x − γ′x′)ᵀ (Boyan 2002, doi:10.1023/A:1017936530646). Here x
and x′ are the features before and after a transition, c is its cumulant and γ′ its discount.

With a short memory, A is often nearly singular. The only term that can make it so is the newest,
−γ′zx′ᵀ. Without that term, A is the matrix of an episode that ends here, and is positive definite.
So P is the inverse of that matrix, and the newest term enters only the size of the step:

    u = x − γ(1 − λ)z;    z ← γλz + x;    P ← P − Pu(xᵀP) / (1 + x·Pu)
    δ = c + γ′w·x′ − w·x;    w ← w + δ Pz / max(1 − γ′x′·Pz, ½)

Apart from the ½ and the forgetting, this is exactly LSTD(λ). To forget, A is scaled down every few
rows, and one feature in turn gets its prior back, so that P stays bounded.

The *steady* weights are a running mean of w over 30 times the memory.
"""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints, aligned_zeros
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.features.memory import INPUT_FEATURES
from nexting.learners.lstd import dot, forget
from nexting.prediction.models.fast.transitions import MISSING, STEP, Transitions
from nexting.state import Records, field_views, records

LAMBDA = 0.9

_PRIOR = 0.2  # Each weight's variance, for a feature of the usual size.
_LOW_POWER = 0.1  # Features with a lower mean square get a wider prior.
_LEAST_POWER = 1e-10
_LEAST_PIVOT = 0.5
_TURNS = 2  # Each feature gets its prior back so many times in one memory.
_STEADY_MEMORY = 30  # memories
_DIVERGED = 1e3  # times the largest change so far, times the horizon
_NEGLIGIBLE = 1e-100  # Smaller numbers become 0, and so never the slow subnormal ones.

_W, _STEADY, _X, _Z, _GAIN = range(5)  # A prediction's vectors. The gain is Pz.
_VECTOR_NAMES = ("weights", "steady_weights", "features", "trace", "gain")

# A loop over arrays that lie close in memory falls back to scalar code, which is slower and rounds
# differently. So vectors are padded, and the first and last rows of the scratch are not used.
_PADDED_LENGTH = 72
_SCRATCH_SHAPE = (5, 136)


class Fit(NamedTuple):
    """Predictions and TD errors, by the latest and the steady weights, `[prediction, row]`."""

    latest: Floats
    steady: Floats
    latest_error: Floats
    steady_error: Floats


class _Arrays(NamedTuple):
    P: Floats  # [prediction, feature, feature]
    vectors: Floats  # [prediction, vector, feature]
    scalars: Records  # [prediction]
    settings: Records  # [prediction]
    scratch: Floats


class LeastSquares:
    """One learner for each prediction, on its first `n_features` features: a multiple of 4.

    Args:
        horizons: Each prediction's horizon, in rows.
        memories: About how many rows each prediction remembers.
    """

    def __init__(self, n_features: int, horizons: Floats, memories: Floats) -> None:
        count = len(horizons)
        settings = records(count, horizon=float, memory=float, forget_every=np.int64, kept=float)
        forget_every = np.maximum(1, memories // (_TURNS * n_features))
        settings["horizon"] = horizons
        settings["memory"] = memories
        settings["forget_every"] = forget_every
        settings["kept"] = np.exp(-forget_every / memories)
        scalars = records(
            count,
            updates=np.int64,
            latest=float,  # w·x
            steady=float,  # The same by the steady weights.
            discount=float,  # γ at x
            largest=float,  # The largest size of a cumulant.
            power=float,  # The features' mean square.
        )
        scalars["power"] = 1.0
        P = aligned_zeros((count, n_features, n_features))
        P[:] = _PRIOR * np.eye(n_features)
        vectors = aligned_zeros((count, len(_VECTOR_NAMES), _PADDED_LENGTH))
        self._arrays = _Arrays(P, vectors, scalars, settings, aligned_zeros(_SCRATCH_SHAPE))

    def __call__(self, features: Floats, first_new: Ints, transitions: Transitions) -> Fit:
        """Learn from a block.

        Args:
            features: `[prediction, row, feature]`.
            first_new: The first feature of a newly selected input, or 0, `[prediction, row]`.
        """
        fit = Fit._make(np.empty(first_new.shape) for _ in Fit._fields)
        _learn(self._arrays, features, first_new, transitions, fit)
        return fit

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        arrays = self._arrays
        n_features = arrays.P.shape[1]
        vectors = {name: arrays.vectors[:, i, :n_features] for i, name in enumerate(_VECTOR_NAMES)}
        return {"P": arrays.P, **vectors, **field_views(arrays.scalars)}


@helper
def _reset(P: Floats, vectors: Floats, first: int, end: int) -> None:
    """Forget all about the features from `first` up to `end`."""
    for i in range(first, end):
        for j in range(len(P)):
            P[i, j] = 0.0
            P[j, i] = 0.0
        P[i, i] = _PRIOR
        for vector in range(len(vectors)):
            vectors[vector, i] = 0.0


@helper
def _forget(P: Floats, vectors: Floats, turn: int, kept: float, power: float, row: Floats) -> None:
    """A ← kept · A, and one entry of its diagonal gets its prior back. P and Pz follow."""
    prior = _PRIOR * max(1.0, _LOW_POWER / power)
    i = turn % len(P)
    forget(P, turn, kept, prior, row)
    grown = vectors[_GAIN, i] * (1 - kept ** len(P)) / prior
    for j in range(len(P)):
        vectors[_GAIN, j] = (vectors[_GAIN, j] - grown * P[j, i]) * (1 / kept)


@helper
def _update_inverse(P: Floats, u: Floats, x: Floats, g: Floats, xP: Floats) -> None:
    """g = Pu / (1 + x·Pu);  P ← P − g(xᵀP). Four rows at a time is faster for so small a matrix."""
    for j in range(len(x)):
        xP[j] = 0.0
    for quarter in range(len(x) // 4):
        i = 4 * quarter
        rows = P[i], P[i + 1], P[i + 2], P[i + 3]
        factors = x[i], x[i + 1], x[i + 2], x[i + 3]
        sum_0 = sum_1 = sum_2 = sum_3 = 0.0
        for j in range(len(x)):
            sum_0 += rows[0][j] * u[j]
            sum_1 += rows[1][j] * u[j]
            sum_2 += rows[2][j] * u[j]
            sum_3 += rows[3][j] * u[j]
            xP[j] += (
                factors[0] * rows[0][j]
                + factors[1] * rows[1][j]
                + factors[2] * rows[2][j]
                + factors[3] * rows[3][j]
            )
        g[i] = sum_0
        g[i + 1] = sum_1
        g[i + 2] = sum_2
        g[i + 3] = sum_3
    scale = 1 / (1 + dot(x, g))
    for i in range(len(x)):
        g_i = g[i] * scale
        g[i] = g_i
        for j in range(len(x)):
            P[i, j] -= g_i * xP[j]


@helper
def _update_gain(P: Floats, vectors: Floats, gamma: float, scratch: Floats) -> None:
    """Take x into z and P. The new z is u + γ times the old one, and Pz follows from that."""
    x = vectors[_X, : len(P)]
    z = vectors[_Z]
    gain = vectors[_GAIN]
    u = scratch[1]
    g = scratch[2]
    for i in range(len(x)):
        u[i] = x[i] - gamma * (1 - LAMBDA) * z[i]
        trace = gamma * LAMBDA * z[i] + x[i]
        z[i] = trace if abs(trace) > _NEGLIGIBLE else 0.0
    _update_inverse(P, u, x, g, scratch[3])
    share = 1 - gamma * dot(x, gain)
    for i in range(len(x)):
        entry = gamma * gain[i] + share * g[i]
        gain[i] = entry if abs(entry) > _NEGLIGIBLE else 0.0


@helper
def _update_weights(scalars: Any, vectors: Floats, n: int, step: float, memory: float) -> None:
    """w ← w + step · Pz, and the steady weights follow. Early weights count for less in those."""
    scalars.updates += 1
    share = 2 / min(scalars.updates + 1, 2 * _STEADY_MEMORY * memory)
    for i in range(n):
        vectors[_W, i] += step * vectors[_GAIN, i]
        vectors[_STEADY, i] += share * (vectors[_W, i] - vectors[_STEADY, i])


@helper
def _predict(vectors: Floats, x: Floats) -> tuple[float, float]:
    """By the latest weights, and by the steady ones."""
    latest = 0.0
    steady = 0.0
    for i in range(len(x)):
        latest += vectors[_W, i] * x[i]
        steady += vectors[_STEADY, i] * x[i]
    return latest, steady


@kernel
def _learn(
    arrays: _Arrays, features: Floats, first_new: Ints, transitions: Transitions, fit: Fit
) -> None:
    n = arrays.P.shape[1]
    scratch = arrays.scratch
    for k in range(len(features)):
        P = arrays.P[k]
        vectors = arrays.vectors[k]
        scalars = arrays.scalars[k]
        every = arrays.settings[k].forget_every
        kept = arrays.settings[k].kept
        memory = arrays.settings[k].memory
        horizon = arrays.settings[k].horizon
        for t in range(features.shape[1]):
            x_next = features[k, t, :n]
            gamma_next = transitions.discount[k, t]
            is_step = transitions.kind[k, t] == STEP

            # A new input's features start again. If the weights have diverged, all features do.
            first = first_new[k, t]
            count = INPUT_FEATURES if first > 0 else 0
            if is_step and not abs(scalars.latest) <= _DIVERGED * horizon * scalars.largest:
                first = 0
                count = n
                scalars.latest = 0.0
                scalars.steady = 0.0
            _reset(P, vectors, first, first + count)

            latest_error = 0.0
            steady_error = 0.0
            if is_step:
                latest, steady = _predict(vectors, x_next)
                latest_error = transitions.cumulant[k, t] + gamma_next * latest - scalars.latest
                steady_error = transitions.cumulant[k, t] + gamma_next * steady - scalars.steady
                if scalars.updates % every == 0:
                    power = dot(vectors[_X, :n], vectors[_X]) / n + _LEAST_POWER
                    scalars.power += (power - scalars.power) * (1 - kept)
                    _forget(
                        P, vectors, scalars.updates // every, kept, scalars.power, scratch[1, :n]
                    )
                _update_gain(P, vectors, scalars.discount, scratch)
                pivot = max(1 - gamma_next * dot(x_next, vectors[_GAIN]), _LEAST_PIVOT)
                _update_weights(scalars, vectors, n, latest_error / pivot, memory)
                scalars.largest = max(scalars.largest, abs(transitions.cumulant[k, t]))

            latest, steady = _predict(vectors, x_next)
            fit.latest[k, t] = latest
            fit.steady[k, t] = steady
            fit.latest_error[k, t] = latest_error
            fit.steady_error[k, t] = steady_error
            if transitions.kind[k, t] != MISSING:
                scalars.latest = latest
                scalars.steady = steady
                scalars.discount = is_step * gamma_next
                for i in range(n):
                    vectors[_X, i] = x_next[i]
