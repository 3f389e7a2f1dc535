"""Baird's counterexample, as in Sutton and Barto (2018), Section 11.2.

http://incompleteideas.net/book/the-book-2nd.html
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.errors import InputError
from nexting.worlds.chain import MAX_STEPS

_STATES = 7
_LOWER = 6  # The state that the solid action leads to.


class BairdSample(NamedTuple):
    """Rows for a learner's `run`. A row's reward and ρ belong to the transition into it."""

    states: Ints
    features: Floats
    rewards: Floats
    rho: Floats


class Baird:
    """Seven states on which off-policy TD(0) diverges, although zero weights are exactly right.

    The dashed action leads to one of the six upper states, and the solid action to the lower one.
    The behaviour policy takes the solid action one time in seven; the target policy always does.
    Every reward is 0.

    Attributes:
        gamma: 0.99.
        features: `(7, 8)`, one row a state.
        initial_weights: The usual start, (1, 1, 1, 1, 1, 1, 10, 1).

    Examples:
        >>> world = Baird()
        >>> round(world.projected_bellman_error(world.initial_weights), 1)
        67.6
    """

    gamma: float
    features: Floats
    initial_weights: Floats

    def __init__(self) -> None:
        self.gamma = 0.99
        self.features = np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])
        self.initial_weights = np.array([1.0] * 6 + [10.0, 1.0])

    def sample(self, steps: int, *, seed: int = 0) -> BairdSample:
        """A first row, then one for each of `steps` transitions under the behaviour policy."""
        rows = checks.whole_number("steps", steps, 1, MAX_STEPS) + 1
        # Under the behaviour policy the next state is uniform, and it shows which action was taken.
        states = np.random.default_rng(checks.whole_number("seed", seed)).integers(0, _STATES, rows)
        rho = np.where(states == _LOWER, float(_STATES), 0.0)
        return BairdSample(states, self.features[states], np.zeros(rows), rho)

    def projected_bellman_error(self, weights: ArrayLike) -> float:
        """The mean squared projected Bellman error, over the behaviour policy's states.

        The features can represent any values, so projection changes nothing, and the error is
        the mean over states s of (γ v(lower) − v(s))².
        """
        checked = checks.finite("weights", weights)
        if checked.shape != self.initial_weights.shape:
            raise InputError(f"weights has shape {checked.shape}; it must be (8,)")
        values = self.features @ checked
        return float(np.mean((self.gamma * values[_LOWER] - values) ** 2))
