"""Markov reward processes, with their exact answers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.errors import InputError
from nexting.worlds.chain import MAX_STEPS, Chain, closed_classes
from nexting.worlds.state_features import state_features

MAX_STATES = 2_000
_MAX_SAMPLED_FEATURES = 250_000_000


class Sample(NamedTuple):
    """Rows for a learner: `run(sample.features, sample.rewards, starts=sample.starts)`.

    A row's reward belongs to the transition into it. Of k states, the terminal one is numbered k
    and has zero features; the row after it starts an episode.
    """

    states: Ints
    features: Floats
    rewards: Floats
    starts: Bools


class RewardProcess:
    """A Markov reward process of up to 2,000 states, seen through linear features.

    Args:
        transitions: `(k, k)` probabilities, from a row's state to a column's. With `(k, k + 1)`,
            the last column is the probability of terminating.
        rewards: Each transition's expected reward, in the same shape; or `(k,)`, the reward for
            leaving each state.
        gamma: The discount. It can be 1 only if every state leads to termination.
        features: `"tabular"`, `"binary"` (the digits of 1 to k), `"normal"` (five random features
            of unit length together), or a matrix with one row a state.
        noise: The standard deviation of the normal noise on each reward.
        start: The state in which every episode begins.
        seed: Draws the normal features.

    Examples:
        >>> world = RewardProcess([[0.5, 0.5], [1, 0]], [1, 0], gamma=0.5)
        >>> world.values.round(2), world.stationary.round(2)
        (array([1.6, 0.8]), array([0.67, 0.33]))
    """

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        *,
        gamma: float,
        features: str | ArrayLike = "tabular",
        noise: float = 0.0,
        start: int = 0,
        seed: int = 0,
    ) -> None:
        chances = _checked_transitions(transitions)
        k = len(chances)
        terminal_column = ((0, 0), (0, k + 1 - chances.shape[1]))
        self._chain = Chain(
            np.pad(chances, terminal_column),
            np.pad(_checked_rewards(rewards, chances.shape), terminal_column),
            checks.number("noise", noise, 0),
            checks.whole_number("start", start, 0, k - 1),
        )
        self._gamma = checks.number("gamma", gamma, 0, 1)
        if self._gamma == 1:
            _check_termination(self._chain.transitions)
        visible = state_features(features, k, checks.whole_number("seed", seed))
        self._features: Floats = np.pad(visible, ((0, 1), (0, 0)))

    @property
    def gamma(self) -> float:
        """The discount."""
        return self._gamma

    @property
    def transitions(self) -> Floats:
        """`(k, k + 1)` probabilities. The last column is that of terminating."""
        return self._chain.transitions.copy()

    @property
    def rewards(self) -> Floats:
        """`(k, k + 1)`: each transition's expected reward."""
        return self._chain.rewards.copy()

    @property
    def features(self) -> Floats:
        """`(k, n_features)`: what a learner sees in each state."""
        return self._features[:-1].copy()

    @property
    def values(self) -> Floats:
        """Each state's expected return: the solution of v = r + γPv."""
        chances = self._chain.transitions
        rewards = self._chain.rewards
        system = np.eye(len(chances)) - self._gamma * chances[:, :-1]
        return np.linalg.solve(system, (chances * rewards).sum(axis=1)).astype(float)

    @property
    def stationary(self) -> Floats:
        """The long-run share of time in each state, from `start` and over all episodes."""
        return self._chain.stationary()

    @property
    def least_squares(self) -> Floats:
        """The shortest weights that fit the values best, under the stationary distribution."""
        root = np.sqrt(self.stationary)
        return np.linalg.lstsq(root[:, None] * self.features, root * self.values)[0].astype(float)

    def sample(self, steps: int, *, seed: int | tuple[int, ...] = 0) -> Sample:
        """One row for each of `steps` transitions, and one more to open each episode.

        A longer sample with the same seed begins with the shorter one.
        """
        max_steps = min(MAX_STEPS, _MAX_SAMPLED_FEATURES // self._features.shape[1])
        for part in seed if isinstance(seed, tuple) else (seed,):
            checks.whole_number("seed", part)
        states, rewards, starts = self._chain.path(
            checks.whole_number("steps", steps, 1, max_steps), seed
        )
        return Sample(states, self._features[states], rewards, starts)


def _checked_transitions(transitions: ArrayLike) -> Floats:
    chances = checks.finite("transitions", transitions, 0, 1)
    if chances.ndim != 2 or chances.shape[1] - len(chances) not in (0, 1):
        raise InputError(f"transitions has shape {chances.shape}; it must be (k, k) or (k, k + 1)")
    checks.whole_number("the number of states", len(chances), 1, MAX_STATES)
    totals = chances.sum(axis=1)
    worst = np.argmax(abs(totals - 1))
    if abs(totals[worst] - 1) > 1e-6:
        raise InputError(
            f"transitions[{worst}] sums to {totals[worst]:.8g}; it must sum to 1, "
            "with any probability of terminating in a further column"
        )
    return np.asarray(chances / totals[:, None])


def _checked_rewards(rewards: ArrayLike, shape: tuple[int, ...]) -> Floats:
    checked = checks.finite("rewards", rewards)
    if checked.shape not in (shape, shape[:1]):
        raise InputError(f"rewards has shape {checked.shape}; it must be {shape} or {shape[:1]}")
    return np.broadcast_to(checked.reshape(shape[0], -1), shape)


def _check_termination(transitions: Floats) -> None:
    for members in closed_classes(transitions[:, :-1]):
        if not transitions[members, -1].any():
            raise InputError(
                f"gamma is 1, but state {np.argmax(members)} never leads to termination, "
                "so it has no value; lower gamma"
            )
