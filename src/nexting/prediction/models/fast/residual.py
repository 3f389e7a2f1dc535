"""True online TD(λ) on tiles, which learns what a linear model leaves unexplained.

The cumulant c is the linear model's TD error. The return of that is the linear model's error, so
the two predictions add up to a better one. With x the active tiles, v = w·x and v′ = w·x′:

    e ← γλe + α(1 − γλ e·x)x
    w ← w + (c + γ′v′ − v_old)e − α(v − v_old)x;    v_old ← v′

van Seijen, Mahmood, Pilarski, Machado and Sutton (2016), https://arxiv.org/abs/1512.04087

As in `learners.lazy`, the trace is held as e = g·ê and the weights as w = u + S·ê, with scalars g
and S. A step then touches only the active tiles.
"""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import helper, kernel, strict_helper
from nexting.prediction.models.fast.transitions import MISSING, STEP, Transitions
from nexting.state import Records, field_views, records

TARGET_COORDINATES = 3
"""The first coordinates are the target's. The levels of the selected inputs follow."""

_PAIRS = ((0, 1), (1, 2), (3, 4), (3, 5), (4, 5))  # Coordinates that are also tiled together.
_TILES = 6
_TILINGS = 4
_SIDE = _TILES + 1  # A shifted tiling needs one tile more.
_STEP_SIZE = 0.03  # shared by the active tiles
_LAMBDA = 0.8
_LEAST_G = 1e-4
_NEGLIGIBLE = 1e-100  # Keeps the trace out of the slow subnormal range.
_U, _E = range(2)
_FIRST, _SECOND, _STRIDE = range(3)


class _Arrays(NamedTuple):
    tables: Floats  # [prediction, tile, u or ê]
    last_point: Floats  # [prediction, coordinate]
    scalars: Records  # [prediction]
    groups: Ints  # [group, first coordinate or second or the second's stride]
    active: Ints  # [x or x′, tiling of a group], scratch


class Residual:
    """Tiles over each coordinate alone, and over some pairs. Coordinates run from −1 to 1."""

    def __init__(self, n_predictions: int, n_coordinates: int) -> None:
        singles = [(i, i, 0) for i in range(n_coordinates)]
        pairs = [(i, j, _SIDE) for i, j in _PAIRS if j < n_coordinates]
        n_tiles = _TILINGS * (len(singles) * _SIDE + len(pairs) * _SIDE**2)
        scalars = dict.fromkeys(("g", "S", "discount", "v", "v_old", "e_x"), float)
        self._arrays = _Arrays(
            tables=np.zeros((n_predictions, n_tiles, 2)),
            last_point=np.zeros((n_predictions, n_coordinates)),
            scalars=records(n_predictions, **scalars),
            groups=np.array(singles + pairs, np.int64),
            active=np.empty((2, len(singles + pairs) * _TILINGS), np.int64),
        )

    def __call__(
        self, coordinates: Floats, linear: Floats, errors: Floats, transitions: Transitions
    ) -> Floats:
        """Learn from a block, and return the corrected predictions, `[prediction, row]`.

        Args:
            coordinates: `[prediction, row, coordinate]`.
            linear: The linear model's predictions, `[prediction, row]`.
            errors: Its TD errors, `[prediction, row]`.
        """
        corrected = np.empty(errors.shape)
        _learn(self._arrays, coordinates, linear, errors, transitions, corrected)
        return corrected

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {
            "u": self._arrays.tables[..., _U],
            "trace": self._arrays.tables[..., _E],
            "coordinates": self._arrays.last_point,
            **field_views(self._arrays.scalars),
        }


@helper
def _position(coordinate: float) -> int:
    """In quarters of a tile. Neither 0 nor an end of the range lies on a tile's edge."""
    position = (coordinate + 1) * (_TILES * _TILINGS / 2) + 0.5
    return int(min(position, _TILES * _TILINGS)) if position > 0 else 0


@helper
def _find_tiles(groups: Ints, point: Floats, active: Ints) -> None:
    """Tiling j is shifted by j quarters along the first coordinate, and 3j along the second."""
    first_tile = 0
    for g in range(len(groups)):
        first = _position(point[np.uint64(groups[g, _FIRST])])
        second = _position(point[np.uint64(groups[g, _SECOND])])
        stride = groups[g, _STRIDE]
        for j in range(_TILINGS):
            across = (first + j) // _TILINGS
            down = (second + 3 * j % _TILINGS) // _TILINGS
            active[g * _TILINGS + j] = first_tile + across + stride * down
            first_tile += _SIDE * max(stride, 1)


@helper
def _decay(scalars: Any, table: Floats) -> None:
    """e ← γλe. Before g is too small to divide by, g and S are multiplied into the table."""
    scalars.g *= scalars.discount * _LAMBDA
    if not scalars.g > _LEAST_G:
        for i in range(len(table)):
            table[i, _U] += scalars.S * table[i, _E]
            table[i, _E] = scalars.g * table[i, _E] + _NEGLIGIBLE
        scalars.g = 1.0
        scalars.S = 0.0


@strict_helper
def _update(
    scalars: Any, table: Floats, x: Ints, x_next: Ints, target: float
) -> tuple[float, float]:
    """Update e and w towards `target` = c + γ′v′. Return what that adds to u·x′ and to ê·x′."""
    alpha = _STEP_SIZE / len(x)
    added_to_e = alpha * (1 - scalars.discount * _LAMBDA * scalars.e_x) / scalars.g
    added_to_u = -alpha * (scalars.v - scalars.v_old) - scalars.S * added_to_e
    n_shared = 0
    for q in range(len(x)):
        table[np.uint64(x[q]), _U] += added_to_u
        table[np.uint64(x[q]), _E] += added_to_e
        n_shared += x[q] == x_next[q]
    scalars.S += (target - scalars.v_old) * scalars.g
    return n_shared * added_to_u, n_shared * added_to_e


@strict_helper
def _read(table: Floats, x: Ints) -> tuple[float, float]:
    """u·x and ê·x. They are summed in order, because vector gathers are slower than plain loads."""
    u = 0.0
    e = 0.0
    for q in range(len(x)):
        u += table[np.uint64(x[q]), _U]
        e += table[np.uint64(x[q]), _E]
    return u, e


@strict_helper
def _sum(linear: float, correction: float) -> float:
    """A sum that the compiler may not merge with those that made its terms."""
    return linear + correction


@kernel
def _learn(
    arrays: _Arrays,
    coordinates: Floats,
    linear: Floats,
    errors: Floats,
    transitions: Transitions,
    corrected: Floats,
) -> None:
    for k in range(len(errors)):
        table = arrays.tables[k]
        scalars = arrays.scalars[k]
        x = arrays.active[0]
        x_next = arrays.active[1]
        _find_tiles(arrays.groups, arrays.last_point[k], x)
        for t in range(errors.shape[1]):
            _find_tiles(arrays.groups, coordinates[k, t], x_next)
            is_step = transitions.kind[k, t] == STEP
            if is_step:
                _decay(scalars, table)
            u, e = _read(table, x_next)
            v_next = u + scalars.S * e
            if is_step:
                target = errors[k, t] + transitions.discount[k, t] * v_next
                added_to_u, added_to_e = _update(scalars, table, x, x_next, target)
                u += added_to_u
                e += added_to_e
            correction = u + scalars.S * e
            corrected[k, t] = _sum(linear[k, t], correction)
            if transitions.kind[k, t] != MISSING:
                scalars.v = correction
                scalars.v_old = v_next
                scalars.e_x = scalars.g * e
                scalars.discount = is_step * transitions.discount[k, t]
                x, x_next = x_next, x
                for i in range(coordinates.shape[2]):
                    arrays.last_point[k, i] = coordinates[k, t, i]
