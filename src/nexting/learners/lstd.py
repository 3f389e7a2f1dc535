"""Recursive least-squares TD(λ).

Boyan (2002), "Technical update: least-squares temporal difference learning".
https://doi.org/10.1023/A:1017936530646. The recursive form is that of Xu, He and Hu (2002).

With n features, the vectors have the shape `(n,)`, and P has the shape `(n, n)`. A step is

    z ← γλz + x            the trace
    d = x − γ′x′
    g = Pz / (1 + d·Pz)    the gain
    P ← P − g(dᵀP)
    w ← w + g(c − d·w)

P starts as p₀I. By the Sherman–Morrison formula it is always the inverse of I/p₀ + Σzdᵀ.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.features.sparse import scatter
from nexting.learners.arguments import Block, OnDivergence, at, check_size, named_block, resolve
from nexting.learners.base import PlainLearner, probe

_NEGLIGIBLE = 1e-100
"""Smaller values are set to 0. Left to decay they would become subnormal, which is very slow."""

_LEAST_PIVOT = 1e-6
"""An early row can make 1 + d·Pz zero. This takes its place, which barely changes the row."""

_LEAST_KEPT = 1e-6
"""The least that forgetting may keep over n rows, which is how often `forget` reaches a feature."""


class _Groups(NamedTuple):
    """The state that a group of predictions shares. The first axis is the group."""

    P: Floats  # [group, feature, feature]
    z: Floats  # [group, feature]
    x: Floats  # [group, feature]
    decay: Floats  # γλ at x
    updates: Ints  # The number of updates so far


class _Members(NamedTuple):
    """The predictions. Those of group i are `order[bounds[i] : bounds[i + 1]]`."""

    order: Ints
    bounds: Ints
    w: Floats  # [prediction, feature]
    delta: Floats  # [prediction]


class _Scratch(NamedTuple):
    """Working space. Each is [feature]."""

    x_next: Floats
    d: Floats
    g: Floats
    spare: Floats


@kernel
def _learn(
    plain_groups: tuple[Any, ...],
    plain_members: tuple[Any, ...],
    plain_block: tuple[Any, ...],
    plain_scratch: tuple[Any, ...],
    forgetting: float,
    p0: float,
) -> None:
    groups = _Groups(*plain_groups)
    members = _Members(*plain_members)
    block = named_block(plain_block)
    scratch = _Scratch(*plain_scratch)
    signals = block.signals
    x_next = scratch.x_next
    for group in range(len(groups.P)):
        P = groups.P[group]
        z = groups.z[group]
        x = groups.x[group]
        predictions = members.order[members.bounds[group] : members.bounds[group + 1]]
        first = predictions[0]  # All of them have the same γ, λ and `learn`.
        for t in range(len(block.starts)):
            starts = block.starts[t]
            learns = at(signals.learn, t, first) != 0 and not starts
            gamma_next = at(signals.gamma, t, first)
            x_next[:] = 0.0
            scatter(block.rows, t, x_next)
            _update_trace(z, scratch.d, x, x_next, groups.decay[group], gamma_next)
            if starts:
                z[:] = 0.0
            if learns:
                if forgetting < 1:
                    forget(P, groups.updates[group], forgetting, p0, scratch.spare)
                _update_inverse(P, z, scratch.d, scratch.g, scratch.spare)
                groups.updates[group] += 1
            for k in predictions:
                w = members.w[k]
                members.delta[k] = 0.0 if starts else at(signals.cumulant, t, k) - dot(scratch.d, w)
                if learns:
                    _update_weights(w, scratch.g, members.delta[k])
                block.predictions[t, k] = dot(w, x_next)
                probe(w, block.probes, block.targets, block.probed[t], k)
            for i in range(len(x)):
                x[i] = x_next[i]
            groups.decay[group] = gamma_next * at(signals.lam, t, first)


@helper
def _update_trace(
    z: Floats, d: Floats, x: Floats, x_next: Floats, decay: float, gamma_next: float
) -> None:
    """z ← γλz + x, and d = x − γ′x′."""
    for i in range(len(z)):
        trace = decay * z[i] + x[i]
        z[i] = trace if abs(trace) > _NEGLIGIBLE else 0.0
        d[i] = x[i] - gamma_next * x_next[i]


@helper
def _update_inverse(P: Floats, z: Floats, d: Floats, g: Floats, dP: Floats) -> None:
    """g = Pz / (1 + d·Pz), and P ← P − g(dᵀP)."""
    dP[:] = 0.0
    for i in range(len(z)):
        Pz_i = dot(P[i], z)
        d_i = d[i]
        g[i] = Pz_i
        for j in range(len(z)):
            dP[j] += d_i * P[i, j]
    pivot = 1 + dot(d, g)
    scale = 1 / (_LEAST_PIVOT if abs(pivot) < _LEAST_PIVOT else pivot)
    for i in range(len(z)):
        g_i = g[i] * scale
        g[i] = g_i
        for j in range(len(z)):
            P[i, j] -= g_i * dP[j]


@helper
def _update_weights(w: Floats, g: Floats, delta: float) -> None:
    """w ← w + gδ, where δ = c − d·w."""
    for i in range(len(w)):
        w[i] += g[i] * delta


@helper
def forget(P: Floats, turn: int, forgetting: float, p0: float, row: Floats) -> None:
    """Discount all earlier rows by the factor f, and restore the prior of one feature, i.

        P⁻¹ ← f·P⁻¹ + (1 − fⁿ)/p₀ · uuᵀ,  where u is 1 at i = `turn` mod n, and 0 elsewhere

    With the first term alone, P would grow without bound along an input that stays at 0. The
    second keeps it near p₀ there. That prior is centred on the current weights, so they do not
    change. `row` is working space.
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


class LSTD(PlainLearner):
    """Recursive least-squares TD(λ). It has no step size, and a step costs `n_features` squared.

    The weights solve (I/p₀ + Σzdᵀ)w = w₀/p₀ + Σzc after every step. Predictions with equal γ and λ
    share one matrix, until a `learn=` mask differs between them.

    Args:
        p0: The prior variance of each weight. Larger values trust the first rows more.
        forgetting: Each row scales the weight of all earlier ones by this, so 0.999 remembers about
            1,000 rows. It is stable even if an input stops changing.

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
        least = round(_LEAST_KEPT ** (1 / settings.n_features), 6)
        self._forgetting = checks.number("forgetting", forgetting, least, 1)
        self._p0 = checks.positive("p0", p0)
        super().__init__(settings, initial_weights)

    def _reset(self, weights: Floats) -> None:
        super()._reset(weights)
        n = self.n_features
        n_groups = self._settings.n_traces
        groups = _Groups(
            P=np.zeros((n_groups, n, n)),
            z=np.zeros((n_groups, n)),
            x=np.zeros((n_groups, n)),
            decay=np.zeros(n_groups),
            updates=np.zeros(n_groups, np.int64),
        )
        groups.P[:, range(n), range(n)] = self._p0
        self._set_groups(self._settings.trace_of, groups)
        self._scratch = _Scratch(*np.empty((len(_Scratch._fields), n)))

    def _set_groups(self, group_of: Ints, groups: _Groups) -> None:
        self._group_of = group_of
        self._groups = groups
        self._order = group_of.argsort(kind="stable")
        self._bounds = np.append(0, np.bincount(group_of).cumsum())

    def _prepare(self, block: Block) -> None:
        """Split any group whose predictions are about to learn from different rows."""
        learn = block.signals.learn
        first_in_group = self._order[self._bounds[self._group_of]]
        if learn.shape[1] == 1 or (learn == learn[:, first_in_group]).all():
            return
        keys = np.vstack([self._group_of, np.packbits(learn != 0, axis=0)])
        _, firsts, group_of = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        check_size("matrix entries", len(firsts) * self.n_features**2)
        copies = (array[self._group_of[firsts]] for array in self._groups)
        self._set_groups(group_of.ravel(), _Groups._make(copies))

    def _learn(self, block: Block) -> None:
        members = _Members(self._order, self._bounds, self._w, self._delta)
        _learn(
            tuple(self._groups),
            tuple(members),
            block.plain(),
            tuple(self._scratch),
            self._forgetting,
            self._p0,
        )

    def _row_cost(self, n_active: int) -> float:
        return float(50 + self._groups.P.size + self._w.size)

    def _options(self) -> State:
        return {"p0": self._p0, "forgetting": self._forgetting}

    def _memory(self) -> State:
        return super()._memory() | {"group_of": self._group_of} | self._groups._asdict()

    def _restore_memory(self, section: Section, finite: bool) -> None:
        count = self._settings.n_predictions
        group_of = section.array("group_of", (count,), np.int64, low=0, high=count - 1)
        n_groups = int(group_of.max()) + 1
        # No group may be empty, and each may hold only one setting of γ and λ.
        pairs = set(zip(group_of, self._settings.trace_of, strict=True))
        if len(set(group_of)) != n_groups or len(pairs) != n_groups:
            raise InputError("its groups of predictions do not fit its settings")
        groups = (np.zeros((n_groups, *like.shape[1:]), like.dtype) for like in self._groups)
        self._set_groups(group_of, _Groups._make(groups))
        super()._restore_memory(section, finite)
