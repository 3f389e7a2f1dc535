"""The worlds of Tanner and Sutton (2005), https://doi.org/10.1145/1102351.1102463.

Each starts in state 0, and has no rewards.
"""

import numpy as np

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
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
