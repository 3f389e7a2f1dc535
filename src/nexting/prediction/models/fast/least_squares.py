"""Least-squares TD(λ) that forgets quickly and stays stable.

With a short memory, LSTD's matrix Σ z(x − γ′x′)ᵀ often comes near to singular. The only term that
can make it so is the newest, −γ′zx′ᵀ. Without it the matrix is that of an episode which ends here,
and is positive. So P is the inverse of that one, and the newest term is put back in the gain alone:

    u = x − γ(1 − λ)z;  z ← γλz + x;  P ← P − Pu(xᵀP) / (1 + x·Pu)
    w ← w + δ Pz / max(1 − γ′x′·Pz, ½)

Apart from the ½ and the forgetting, this is LSTD(λ) exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints, aligned_zeros
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.features.memory import INPUT_FEATURES
from nexting.features.records import Records, field_views, records
from nexting.learners.lstd import dot, forget
from nexting.prediction.models.fast.transitions import MISSING, STEP, Kinds, Transitions

LAMBDA = 0.9

_PRIOR = 0.2  # Each weight's variance, for a feature of the usual size.
_FAINT, _FAINTEST = 0.1, 1e-10  # Features with a lower mean square get a wider prior.
_LEAST_PIVOT = 0.5
_ROUNDS = 2  # Every feature has its turn to forget so many times in one memory.
_AVERAGED = 30  # The steady weights are the mean over so many memories.
_RUNAWAY = 1e3  # No valid prediction is this many times the most that a horizon could bring.
_NEGLIGIBLE = 1e-100
_W, _STEADY, _X, _Z, _GAIN = range(5)


class Fit(NamedTuple):
    """Indexed [prediction, row]: by the latest weights and by their mean, values and TD errors."""

    latest: Floats
    steady: Floats
    latest_error: Floats
    steady_error: Floats


class LeastSquares:
    """One learner for each prediction, on the first `n_features` of its features: a multiple of 4.

    Args:
        memories: For each prediction, about how many rows it remembers.
    """

    def __init__(self, n_features: int, horizons: Floats, memories: Floats) -> None:
        count, every = len(horizons), np.maximum(1, memories // (_ROUNDS * n_features))
        self._paces = np.column_stack([every, np.exp(-every / memories), memories, horizons])
        self._P = aligned_zeros((count, n_features, n_features))
        self._P[:] = _PRIOR * np.eye(n_features)
        # A loop over arrays that lie close in memory falls back to scalar code, which is slower and
        # rounds otherwise. So these rows are long, and the outer ones of the scratch stay unused.
        self._vectors, self._scratch = aligned_zeros((count, 5, 72)), aligned_zeros((5, 136))
        self._own = records(
            count,
            updates=np.int64,
            latest=float,
            steady=float,
            discount=float,
            largest=float,
            power=float,
        )
        self._own["power"] = 1.0

    def __call__(self, features: Floats, replaced: Ints, transitions: Transitions) -> Fit:
        """Learn from a block.

        Args:
            features: Indexed [prediction, row, feature].
            replaced: Indexed [prediction, row]: the first feature of a new input, or 0.
        """
        out = np.empty((4, *replaced.shape))
        state = self._P, self._vectors, self._own, self._paces, self._scratch
        _learn(*state, features, replaced, *transitions, out)
        return Fit(out[0], out[1], out[2], out[3])

    def state(self) -> State:
        """What a checkpoint keeps, as views."""
        names = ("weights", "steady_weights", "features", "trace", "gain")
        vectors = {
            name: self._vectors[:, place, : self._P.shape[1]] for place, name in enumerate(names)
        }
        return {"P": self._P, **vectors, **field_views(self._own)}


@helper
def _unlearn(P: Floats, vectors: Floats, first: int, last: int) -> None:
    """Make the features from `first` up to `last` as new."""
    for i in range(first, last):
        for j in range(len(P)):
            P[i, j] = P[j, i] = 0.0
        P[i, i] = _PRIOR
        for row in range(len(vectors)):
            vectors[row, i] = 0.0


@helper
def _forget(P: Floats, vectors: Floats, turn: int, kept: float, power: float, row: Floats) -> None:
    """The matrix becomes `kept` times itself, and one entry of its diagonal grows. Pz follows."""
    prior, i = _PRIOR * max(1.0, _FAINT / power), turn % len(P)
    forget(P, turn, kept, prior, row)
    grown = vectors[_GAIN, i] * (1 - kept ** len(P)) / prior
    for j in range(len(P)):
        vectors[_GAIN, j] = (vectors[_GAIN, j] - grown * P[j, i]) * (1 / kept)


@helper
def _absorb(P: Floats, u: Floats, x: Floats, g: Floats, xP: Floats) -> None:
    """As `lstd.absorb`, but four rows at a time, which is faster for so small a matrix."""
    for j in range(len(x)):
        xP[j] = 0.0
    for quarter in range(len(x) // 4):
        i = 4 * quarter
        a, b, c, d, at = P[i], P[i + 1], P[i + 2], P[i + 3], (x[i], x[i + 1], x[i + 2], x[i + 3])
        a_u = b_u = c_u = d_u = 0.0
        for j in range(len(x)):
            a_u, b_u, c_u, d_u = (
                a_u + a[j] * u[j],
                b_u + b[j] * u[j],
                c_u + c[j] * u[j],
                d_u + d[j] * u[j],
            )
            xP[j] += at[0] * a[j] + at[1] * b[j] + at[2] * c[j] + at[3] * d[j]
        g[i], g[i + 1], g[i + 2], g[i + 3] = a_u, b_u, c_u, d_u
    scale = 1 / (1 + dot(x, g))
    for i in range(len(x)):
        g_i = g[i] = g[i] * scale
        for j in range(len(x)):
            P[i, j] -= g_i * xP[j]


@helper
def _advance(P: Floats, vectors: Floats, gamma: float, scratch: Floats) -> None:
    """Take in x, whose discount is γ. The gain Pz follows from z = u + γz₋."""
    x, z, gain, u, g = vectors[_X, : len(P)], vectors[_Z], vectors[_GAIN], scratch[1], scratch[2]
    for i in range(len(x)):
        u[i] = x[i] - gamma * (1 - LAMBDA) * z[i]
        trace = gamma * LAMBDA * z[i] + x[i]
        z[i] = trace if abs(trace) > _NEGLIGIBLE else 0.0
    _absorb(P, u, x, g, scratch[3])
    share = 1 - gamma * dot(x, gain)
    for i in range(len(x)):
        entry = gamma * gain[i] + share * g[i]
        gain[i] = entry if abs(entry) > _NEGLIGIBLE else 0.0


@helper
def _correct(own: Any, vectors: Floats, n: int, step: float, memory: float) -> None:
    own.updates += 1
    share = 2 / min(own.updates + 1, 2 * _AVERAGED * memory)  # Early weights count for less.
    for i in range(n):
        vectors[_W, i] += step * vectors[_GAIN, i]
        vectors[_STEADY, i] += share * (vectors[_W, i] - vectors[_STEADY, i])


@helper
def _values(vectors: Floats, x: Floats) -> tuple[float, float]:
    latest = steady = 0.0
    for i in range(len(x)):
        latest += vectors[_W, i] * x[i]
        steady += vectors[_STEADY, i] * x[i]
    return latest, steady


@kernel
def _learn(
    matrices: Floats,
    all_vectors: Floats,
    state: Records,
    paces: Floats,
    scratch: Floats,
    features: Floats,
    replaced: Ints,
    kind: Kinds,
    cumulant: Floats,
    discount: Floats,
    out: Floats,
) -> None:
    for k in range(len(state)):
        P, vectors, own, n = matrices[k], all_vectors[k], state[k], matrices.shape[1]
        every, kept, memory, horizon = int(paces[k, 0]), paces[k, 1], paces[k, 2], paces[k, 3]
        for t in range(kind.shape[1]):
            x_next, gamma_next, steps = features[k, t, :n], discount[k, t], kind[k, t] == STEP
            # A new input starts afresh, and so does everything if the weights ever run away.
            first, count = replaced[k, t], INPUT_FEATURES * (replaced[k, t] > 0)
            if steps and not abs(own.latest) <= _RUNAWAY * horizon * own.largest:
                first, count, own.latest, own.steady = 0, n, 0.0, 0.0
            _unlearn(P, vectors, first, first + count)
            errors = 0.0, 0.0
            if steps:
                latest, steady = _values(vectors, x_next)
                errors = (
                    cumulant[k, t] + gamma_next * latest - own.latest,
                    cumulant[k, t] + gamma_next * steady - own.steady,
                )
                if own.updates % every == 0:
                    power = dot(vectors[_X, :n], vectors[_X]) / n + _FAINTEST
                    own.power += (power - own.power) * (1 - kept)
                    _forget(P, vectors, own.updates // every, kept, own.power, scratch[1, :n])
                _advance(P, vectors, own.discount, scratch)
                pivot = max(1 - gamma_next * dot(x_next, vectors[_GAIN]), _LEAST_PIVOT)
                _correct(own, vectors, n, errors[0] / pivot, memory)
                own.largest = max(own.largest, abs(cumulant[k, t]))
            latest, steady = _values(vectors, x_next)
            out[0, k, t], out[1, k, t] = latest, steady
            out[2, k, t], out[3, k, t] = errors
            if kind[k, t] != MISSING:
                own.latest, own.steady, own.discount = latest, steady, steps * gamma_next
                for i in range(n):
                    vectors[_X, i] = x_next[i]
