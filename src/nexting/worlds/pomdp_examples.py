"""Small partially observable worlds from the literature. None has rewards.

Figures are those of Tanner and Sutton (2005), https://doi.org/10.1145/1102351.1102463. Each world
but `compass` starts in state 0.
"""

import math

import numpy as np

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.networks.questions import COMPASS_ACTIONS, COMPASS_COLOURS
from nexting.worlds.pomdp import POMDP

MAX_STATES = 1_000


def cycle(n_states: int = 6) -> POMDP:
    """States visited in turn, with no actions. Only state 0 shows 1 (Figure 4)."""
    states = _states(n_states)
    return _deterministic([(states + 1) % n_states], _one_where(states == 0), ["step"])


def ring(n_states: int = 5) -> POMDP:
    """A ring of states, with the actions left and right. Only state 0 shows 1 (Figure 6)."""
    states = _states(n_states)
    successors = [(states - 1) % n_states, (states + 1) % n_states]
    return _deterministic(successors, _one_where(states == 0), ["left", "right"])


def random_walk(n_states: int = 7, *, observable: bool = False) -> POMDP:
    """A row of states, with the actions left and right. A move off either end stays put.

    Args:
        n_states: How many states there are.
        observable: Shows the state's number. Otherwise both ends show 1, and the rest 0.
    """
    states = _states(n_states)
    at_an_end = (states == 0) | (states == n_states - 1)
    shown = np.eye(n_states) if observable else _one_where(at_an_end)
    return _deterministic(_neighbours(states), shown, ["left", "right"])


def float_reset(n_states: int = 5) -> POMDP:
    """The row of states of Littman, Sutton and Singh (2002).

    `float` moves one state either way, staying put where blocked, and shows 0. `reset` moves to
    state 0, and shows 1 only if the state was 0 already.
    """
    states = _states(n_states)
    certain = np.eye(n_states)
    floating = certain[_neighbours(states)].mean(axis=0)
    resetting = certain[np.zeros_like(states)]
    shown = np.zeros((2, n_states, n_states), int)  # [action, state left, state reached]
    shown[1, 0] = 1
    emissions = np.eye(2)[shown]
    return POMDP([floating, resetting], emissions, certain[0], action_names=["float", "reset"])


def compass(size: int = 6) -> POMDP:
    """Compass World (Sutton, Rafols and Koop, 2005): a square room of `size` cells a side.

    The actions are forward, left and right, which `sample` takes with the chances ½, ¼ and ¼. The
    agent sees only what is directly ahead: white, or a wall. The north wall is orange, the east
    yellow, the south red, and the west blue but for its northmost cell, which is green.

    The state is `(row * size + column) * 4 + heading`, from the north-west corner, with the
    headings north, east, south and west. It starts in any state with equal chances.
    """
    size = checks.whole_number("size", size, 2, math.isqrt(MAX_STATES // 4))
    shape = (size, size, 4)
    row, column, heading = np.indices(shape).reshape(3, -1)
    row_ahead = np.clip(row + np.array([-1, 0, 1, 0])[heading], 0, size - 1)
    column_ahead = np.clip(column + np.array([0, 1, 0, -1])[heading], 0, size - 1)
    successors = [
        np.ravel_multi_index((row_ahead, column_ahead, heading), shape),
        np.ravel_multi_index((row, column, (heading - 1) % 4), shape),
        np.ravel_multi_index((row, column, (heading + 1) % 4), shape),
    ]
    wall = np.where((heading == 3) & (row == 0), COMPASS_COLOURS.index("green"), 1 + heading)
    colour = np.where((row_ahead == row) & (column_ahead == column), wall, 0)
    return POMDP(
        np.eye(len(row))[successors],
        [np.eye(len(COMPASS_COLOURS))[colour]] * len(successors),
        action_names=COMPASS_ACTIONS,
        observation_names=COMPASS_COLOURS,
        policy=[0.5, 0.25, 0.25],
    )


def _states(n_states: int) -> Ints:
    return np.arange(checks.whole_number("n_states", n_states, 2, MAX_STATES))


def _one_where(shows_one: Bools) -> Floats:
    """Emissions, `[state, symbol]`, for the symbols 0 and 1."""
    return np.column_stack([~shows_one, shows_one]).astype(np.float64)


def _neighbours(states: Ints) -> list[Ints]:
    return [np.maximum(states - 1, 0), np.minimum(states + 1, states[-1])]


def _deterministic(successors: list[Ints], shown: Floats, actions: list[str]) -> POMDP:
    """`successors[action][state]` is the state reached, and `shown` is `[state, symbol]`."""
    certain = np.eye(len(shown))
    return POMDP(certain[successors], [shown] * len(successors), certain[0], action_names=actions)
