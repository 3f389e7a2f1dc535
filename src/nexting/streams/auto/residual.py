"""True online TD(λ) on tiles, learning what a linear model leaves over.

Each prediction tiles its own few coordinates, so the tables are small enough to be dense.
"""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.features.records import Records, records, stored
from nexting.streams.auto.lessons import MISSING, STEP, Kinds, Lessons

OWN_COORDINATES = 3
"""The target's level, and its distances from a short and a long average. Seats' levels follow."""

_PAIRS = ((0, 1), (1, 2), (3, 4), (3, 5), (4, 5))
_TILES, _TILINGS = 6, 4
_SIDE = _TILES + 1  # A shifted tiling needs one tile more.
_STEP, _LAMBDA = 0.03, 0.8
_NEGLIGIBLE = 1e-100


class Residual:
    """Tiles over each coordinate alone and over some pairs. Coordinates lie from −1 to 1."""

    def __init__(self, n_predictions: int, n_coordinates: int) -> None:
        pairs = [pair for pair in _PAIRS if max(pair) < n_coordinates]
        groups = [(i, i, 0) for i in range(n_coordinates)] + [(i, j, _SIDE) for i, j in pairs]
        self._groups = np.array(groups)  # Two coordinates, and the stride of the second.
        size = _TILINGS * (n_coordinates * _SIDE + len(pairs) * _SIDE**2)
        self._tables = np.zeros((n_predictions, 2, size))
        self._last = np.zeros((n_predictions, n_coordinates))
        self._own = records(n_predictions, discount=float, v_old=float)
        self._active = np.empty((2, len(groups) * _TILINGS), np.uint64)

    def __call__(self, coordinates: Floats, errors: Floats, lessons: Lessons) -> Floats:
        """The return of the linear model's TD `errors`, indexed [prediction, row]."""
        values = np.empty(errors.shape)
        state = self._tables, self._last, self._own, self._groups, self._active
        _learn(*state, coordinates, errors, lessons.kind, lessons.discount, values)
        return values

    def arrays(self) -> State:
        """What a checkpoint keeps, as views."""
        tables = {"weights": self._tables[:, 0], "trace": self._tables[:, 1]}
        return {**tables, "coordinates": self._last, **stored(self._own)}


@helper
def _place(coordinate: float) -> int:
    """In steps of a quarter of a tile. Neither 0 nor an end lies on an edge."""
    place = (coordinate + 1) * (_TILES * _TILINGS / 2) + 0.5
    return int(min(place, _TILES * _TILINGS)) if place > 0 else 0


@helper
def _find(groups: Ints, point: Floats, active: Ints) -> None:
    first = 0
    for g in range(len(groups)):
        a, b, stride = _place(point[groups[g, 0]]), _place(point[groups[g, 1]]), groups[g, 2]
        for j in range(_TILINGS):
            across, down = (a + j) // _TILINGS, (b + 3 * j % _TILINGS) // _TILINGS
            active[g * _TILINGS + j] = first + across + stride * down
            first += _SIDE * max(stride, 1)


@helper
def _total(table: Floats, active: Ints) -> float:
    total = 0.0
    for q in range(len(active)):
        total += table[active[q]]
    return total


@helper
def _update(w: Floats, e: Floats, x: Ints, k: float, target: float, v_old: float) -> None:
    """e ← ke + α(1 − k e·x)x, with k = γλ
    w ← w + δe + (v − v_old)(e − αx), with δ = target − v
    """
    alpha, v = _STEP / len(x), _total(w, x)
    increment, along_e = alpha * (1 - k * _total(e, x)), target - v_old
    for i in range(len(w)):
        e[i] = k * e[i] + _NEGLIGIBLE
        w[i] += along_e * e[i]
    for q in range(len(x)):
        e[x[q]] += increment
        w[x[q]] += along_e * increment - alpha * (v - v_old)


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
        w, e, own, x, x_next = tables[k, 0], tables[k, 1], state[k], active[0], active[1]
        _find(groups, last[k], x)
        for t in range(kind.shape[1]):
            _find(groups, coordinates[k, t], x_next)
            v_next = _total(w, x_next)
            if kind[k, t] == STEP:
                target = errors[k, t] + discount[k, t] * v_next
                _update(w, e, x, own.discount * _LAMBDA, target, own.v_old)
            values[k, t] = _total(w, x_next)
            if kind[k, t] != MISSING:
                own.v_old, own.discount = v_next, discount[k, t] * (kind[k, t] == STEP)
                x, x_next = x_next, x
                for i in range(last.shape[1]):
                    last[k, i] = coordinates[k, t, i]
