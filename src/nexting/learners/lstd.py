"""Recursive least-squares TD(λ): Boyan (2002), and Xu, He and Hu (2002)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.features.rows import Rows, scatter
from nexting.learners.block import Block
from nexting.learners.plain import PlainLearner, probe
from nexting.learners.settings import OnDivergence, check_size, resolve
from nexting.learners.signals import Signals, at

_NEGLIGIBLE = 1e-100
_LEAST_PIVOT = _LEAST_KEPT_A_ROUND = 1e-6


@helper
def advance(z: Floats, d: Floats, x: Floats, x_next: Floats, k: float, gamma_next: float) -> None:
    """z ← kz + x, with k = γλ
    d = x − γ′x′
    """
    for i in range(len(z)):
        trace = k * z[i] + x[i]
        z[i] = trace if abs(trace) > _NEGLIGIBLE else 0.0
        d[i] = x[i] - gamma_next * x_next[i]


@helper
def absorb(P: Floats, z: Floats, d: Floats, g: Floats, dP: Floats) -> None:
    """g = Pz / (1 + d·Pz)
    P ← P − g(dᵀP)

    Early on, a row can leave the equations singular. Its weight is then changed by a millionth.
    """
    dP[:] = 0.0
    for i in range(len(z)):
        g[i], d_i = dot(P[i], z), d[i]
        for j in range(len(z)):
            dP[j] += d_i * P[i, j]
    pivot = 1 + dot(d, g)
    scale = 1 / (_LEAST_PIVOT if abs(pivot) < _LEAST_PIVOT else pivot)
    for i in range(len(z)):
        g_i = g[i] = g[i] * scale
        for j in range(len(z)):
            P[i, j] -= g_i * dP[j]


@helper
def correct(w: Floats, g: Floats, delta: float) -> None:
    """w ← w + gδ, with δ = c − d·w"""
    for i in range(len(w)):
        w[i] += g[i] * delta


@helper
def forget(P: Floats, turn: int, forgetting: float, p0: float, row: Floats) -> None:
    """Scale the past by `forgetting`, and give one feature back the prior that it has lost.

    Scaling alone would let P grow without bound along an input that has gone quiet. Taken in turn,
    the features' priors hold it near p₀. They centre on the current weights, which do not move.
    """
    n = len(row)
    i = turn % n
    scale = 1 / (forgetting * p0 / (1 - forgetting**n) + P[i, i])
    for b in range(n):
        row[b] = P[i, b] * scale
    for a in range(n):
        column = P[a, i]
        for b in range(n):
            entry = (P[a, b] - column * row[b]) * (1 / forgetting)
            P[a, b] = entry if abs(entry) > _NEGLIGIBLE else 0.0


@helper
def dot(a: Floats, b: Floats) -> float:
    """a·b, without BLAS."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


class _Matrices(NamedTuple):
    """What a group of predictions shares, indexed by group."""

    P: Floats
    z: Floats
    x: Floats
    decay: Floats  # γλ at x
    updates: Ints


@kernel
def _learn(
    shared: tuple[Any, ...],
    own: tuple[Ints, Ints, Floats, Floats],
    block: tuple[Any, ...],
    prior: tuple[float, float],
    scratch: Floats,
) -> None:
    m, (members, bounds, weights, delta) = _Matrices(*shared), own
    rows, s, starts, probes = Rows(*block[0]), Signals(*block[1]), block[2], Rows(*block[3])
    x_next, d, g, spare = scratch[0], scratch[1], scratch[2], scratch[3]
    for group in range(len(m.P)):
        P, z, x, lead = m.P[group], m.z[group], m.x[group], members[bounds[group]]
        for t in range(len(starts)):
            x_next[:] = 0.0
            scatter(rows, t, x_next)
            advance(z, d, x, x_next, m.decay[group], at(s.gamma, t, lead))
            learns = at(s.learn, t, lead) != 0 and not starts[t]
            if starts[t]:
                z[:] = 0.0
            if learns:
                if prior[0] < 1:
                    forget(P, m.updates[group], prior[0], prior[1], spare)
                absorb(P, z, d, g, spare)
                m.updates[group] += 1
            for k in members[bounds[group] : bounds[group + 1]]:
                delta[k] = 0.0 if starts[t] else at(s.cumulant, t, k) - dot(d, weights[k])
                if learns:
                    correct(weights[k], g, delta[k])
                block[4][t, k] = dot(weights[k], x_next)
                probe(weights[k], probes, block[6], block[5][t], k)
            for i in range(len(x)):
                x[i] = x_next[i]
            m.decay[group] = at(s.gamma, t, lead) * at(s.lam, t, lead)


class LSTD(PlainLearner):
    """Recursive least-squares TD(λ). It has no step size, and a step costs `n_features` squared.

    The weights solve (I/p₀ + Σzdᵀ)w = w₀/p₀ + Σzc after every step. Predictions with equal γ and λ
    share one matrix, until a `learn=` mask sets them apart.

    Args:
        p0: The prior variance of each weight. Larger values trust the first rows more.
        forgetting: Each row scales the weight of all earlier ones by this, so 0.999 remembers about
            1,000 rows. It stays stable when an input goes quiet.

    The other arguments are those of `TrueOnlineTD`.
    """

    _overrides = ("gamma", "lam")
    _divergence_advice = "lower p0, or scale the features down"

    def __init__(
        self,
        n_features: int,
        *,
        gamma: ArrayLike = 0.97,
        lam: ArrayLike = 0.9,
        p0: float = 1.0,
        forgetting: float = 1.0,
        n_predictions: int | None = None,
        independent: bool = False,
        initial_weights: ArrayLike | None = None,
        on_divergence: OnDivergence = "raise",
    ) -> None:
        rates = {"gamma": gamma, "lam": lam}
        settings = resolve(n_features, n_predictions, independent, on_divergence, **rates)
        check_size("matrix entries", settings.n_traces * settings.n_features**2)
        least = round(_LEAST_KEPT_A_ROUND ** (1 / settings.n_features), 6)
        self._forgetting = checks.number("forgetting", forgetting, least, 1)
        self._p0 = checks.positive("p0", p0)
        super().__init__(settings, initial_weights)

    def _reset(self, weights: Floats) -> None:
        super()._reset(weights)
        n, count = self.n_features, self._settings.n_traces
        P, vectors = np.zeros((count, n, n)), np.zeros((2, count, n))
        P[:, range(n), range(n)] = self._p0
        shared = _Matrices(P, vectors[0], vectors[1], np.zeros(count), np.zeros(count, np.int64))
        self._regroup(self._settings.trace_of, shared)
        self._scratch = np.empty((4, n))

    def _regroup(self, group_of: Ints, shared: _Matrices) -> None:
        self._group_of, self._shared = group_of, shared
        self._members = group_of.argsort(kind="stable")
        self._bounds = np.append(0, np.bincount(group_of).cumsum())

    def _prepare(self, block: Block) -> None:
        """Give their own copy of a matrix to predictions that learn from different rows."""
        learn, leads = block.signals.learn, self._members[self._bounds[self._group_of]]
        if learn.shape[1] > 1 and (learn != learn[:, leads]).any():
            keys = np.vstack([self._group_of, np.packbits(learn != 0, axis=0)])
            _, first, group_of = np.unique(keys, axis=1, return_index=True, return_inverse=True)
            check_size("matrix entries", len(first) * self.n_features**2)
            copies = (array[self._group_of[first]] for array in self._shared)
            self._regroup(group_of.ravel(), _Matrices._make(copies))

    def _learn(self, block: Block) -> None:
        own, prior = (
            (self._members, self._bounds, self._w, self._delta),
            (self._forgetting, self._p0),
        )
        _learn(tuple(self._shared), own, block.plain(), prior, self._scratch)

    def _row_cost(self, n_active: int) -> float:
        return float(50 + self._shared.P.size + self._w.size)

    def _options(self) -> State:
        return {"p0": self._p0, "forgetting": self._forgetting}

    def _extra_state(self) -> State:
        return super()._extra_state() | {"group_of": self._group_of} | self._shared._asdict()

    def _load_extra_state(self, stored: Section, finite: bool) -> None:
        super()._load_extra_state(stored, finite)
        size, trace_of = len(self._w), self._settings.trace_of
        group_of = stored.array("group_of", (size,), np.int64, low=0, high=size - 1)
        count = int(group_of.max()) + 1
        if not len(set(group_of)) == len(set(zip(group_of, trace_of, strict=True))) == count:
            raise InputError("its groups of predictions do not fit its settings")
        arrays = (
            stored.array(name, (count, *like.shape[1:]), like.dtype, finite=finite)
            for name, like in self._shared._asdict().items()
        )
        self._regroup(group_of, _Matrices._make(arrays))
