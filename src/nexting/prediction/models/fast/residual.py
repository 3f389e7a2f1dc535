"""True online TD(λ) on tiles, learning what a linear model leaves over.

Each prediction tiles its own few coordinates. As in `learners.lazy`, the trace is held as e = g·ê
and the weights as w = u + S·ê, so that a step touches only the active tiles.
"""

from typing import Any

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import helper, kernel, strict_helper
from nexting.features.records import Records, field_views, records
from nexting.prediction.models.fast.transitions import MISSING, STEP, Kinds, Transitions

OWN_COORDINATES = 3
"""The target's level, and its distances from a short and a long average. Seats' levels follow."""

_PAIRS = ((0, 1), (1, 2), (3, 4), (3, 5), (4, 5))
_TILES, _TILINGS = 6, 4
_SIDE = _TILES + 1  # A shifted tiling needs one tile more.
_STEP, _LAMBDA = 0.03, 0.8
_LEAST_G, _NEGLIGIBLE = 1e-4, 1e-100
_U, _E = 0, 1


class Residual:
    """Tiles over each coordinate alone and over some pairs. Coordinates lie from −1 to 1."""

    def __init__(self, n_predictions: int, n_coordinates: int) -> None:
        pairs = [pair for pair in _PAIRS if max(pair) < n_coordinates]
        groups = [(i, i, 0) for i in range(n_coordinates)] + [(i, j, _SIDE) for i, j in pairs]
        self._groups = np.array(groups)  # Two coordinates, and the stride of the second.
        size = _TILINGS * (n_coordinates * _SIDE + len(pairs) * _SIDE**2)
        self._tables = np.zeros((n_predictions, size, 2))
        self._last = np.zeros((n_predictions, n_coordinates))
        scalars = ("g", "S", "discount", "v", "v_old", "e_x")
        self._own = records(n_predictions, **dict.fromkeys(scalars, float))
        self._active = np.empty((2, len(groups) * _TILINGS), np.int64)

    def __call__(self, coordinates: Floats, errors: Floats, transitions: Transitions) -> Floats:
        """The return of the linear model's TD `errors`, indexed [prediction, row]."""
        values = np.empty(errors.shape)
        state = self._tables, self._last, self._own, self._groups, self._active
        _learn(*state, coordinates, errors, transitions.kind, transitions.discount, values)
        return values

    def state(self) -> State:
        """What a checkpoint keeps, as views."""
        tables = {"u": self._tables[..., _U], "trace": self._tables[..., _E]}
        return {**tables, "coordinates": self._last, **field_views(self._own)}


@helper
def _place(coordinate: float) -> int:
    """In steps of a quarter of a tile. Neither 0 nor an end lies on an edge."""
    place = (coordinate + 1) * (_TILES * _TILINGS / 2) + 0.5
    return int(min(place, _TILES * _TILINGS)) if place > 0 else 0


@helper
def _find(groups: Ints, point: Floats, active: Ints) -> None:
    first = 0
    for g in range(len(groups)):
        a, b = _place(point[np.uint64(groups[g, 0])]), _place(point[np.uint64(groups[g, 1])])
        stride = groups[g, 2]
        for j in range(_TILINGS):
            across, down = (a + j) // _TILINGS, (b + 3 * j % _TILINGS) // _TILINGS
            active[g * _TILINGS + j] = first + across + stride * down
            first += _SIDE * max(stride, 1)


@helper
def _decay(own: Any, table: Floats) -> None:
    """e ← γλe. Before g grows too small to divide by, it and S are folded into the table."""
    own.g *= own.discount * _LAMBDA
    if not own.g > _LEAST_G:
        for i in range(len(table)):
            table[i, _U] += own.S * table[i, _E]
            table[i, _E] = own.g * table[i, _E] + _NEGLIGIBLE
        own.g, own.S = 1.0, 0.0


@strict_helper
def _update(own: Any, table: Floats, x: Ints, x_next: Ints, target: float) -> tuple[float, float]:
    """e ← e + α(1 − γλ e·x)x, with e·x from before the decay
    w ← w + δe + (v − v_old)(e − αx), with δ = target − v

    Returns what that adds to u·x′ and to ê·x′.
    """
    alpha, shared = _STEP / len(x), 0
    onto_e = alpha * (1 - own.discount * _LAMBDA * own.e_x) / own.g
    onto_u = -alpha * (own.v - own.v_old) - own.S * onto_e
    for q in range(len(x)):
        table[np.uint64(x[q]), _U] += onto_u
        table[np.uint64(x[q]), _E] += onto_e
        shared += x[q] == x_next[q]
    own.S += (target - own.v_old) * own.g
    return shared * onto_u, shared * onto_e


@strict_helper
def _read(table: Floats, x: Ints) -> tuple[float, float]:
    """u·x and ê·x. Summed in order, since vector gathers are slower than plain loads."""
    u = e = 0.0
    for q in range(len(x)):
        u += table[np.uint64(x[q]), _U]
        e += table[np.uint64(x[q]), _E]
    return u, e


@kernel
def _learn(
    tables: Floats,
    last: Floats,
    state: Records,
    groups: Ints,
    active: Ints,
    coordinates: Floats,
    errors: Floats,
    kind: Kinds,
    discount: Floats,
    values: Floats,
) -> None:
    for k in range(len(state)):
        table, own, x, x_next = tables[k], state[k], active[0], active[1]
        _find(groups, last[k], x)
        for t in range(kind.shape[1]):
            _find(groups, coordinates[k, t], x_next)
            steps = kind[k, t] == STEP
            if steps:
                _decay(own, table)
            u, e = _read(table, x_next)
            v_next = u + own.S * e
            if steps:
                added = _update(own, table, x, x_next, errors[k, t] + discount[k, t] * v_next)
                u, e = u + added[0], e + added[1]
            values[k, t] = u + own.S * e
            if kind[k, t] != MISSING:
                own.v, own.v_old, own.e_x = values[k, t], v_next, own.g * e
                own.discount = steps * discount[k, t]
                x, x_next = x_next, x
                for i in range(last.shape[1]):
                    last[k, i] = coordinates[k, t, i]
