"""Markov reward processes with their exact answers, and the examples of two publications."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import kernel
from nexting.errors import InputError, unknown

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


# Markov chains with rewards: drawing a path, and the stationary distribution.

MAX_STEPS = 10_000_000


@dataclass(frozen=True, eq=False)
class Chain:
    """k states and a terminal one, numbered k, after which a path begins again at `start`.

    Attributes:
        transitions: `(k, k + 1)` probabilities.
        rewards: `(k, k + 1)` expected rewards.
        noise: The standard deviation of a reward.
    """

    transitions: Floats
    rewards: Floats
    noise: float
    start: int

    def path(self, steps: int, seed: int | tuple[int, ...]) -> tuple[Ints, Floats, Bools]:
        """States, rewards and starts of `steps` transitions, and a row to open each episode."""
        for_states, for_noise = np.random.default_rng(seed).spawn(2)
        bounds = np.cumsum(self.transitions, axis=1)
        origins = np.empty(steps, np.int64)
        arrivals = np.empty(steps, np.int64)
        _walk(bounds / bounds[:, -1:], self.start, for_states.random(steps), origins, arrivals)
        rewards = self.rewards[origins, arrivals] + self.noise * for_noise.standard_normal(steps)
        opening = np.flatnonzero(np.append(True, arrivals[:-1] == len(bounds)))
        return (
            np.insert(arrivals, opening, self.start),
            np.insert(rewards, opening, 0.0),
            np.insert(np.zeros(steps, bool), opening, True),
        )

    def stationary(self) -> Floats:
        """The long-run share of transitions that leave each state, on average over paths."""
        chances = self.transitions[:, :-1].copy()
        chances[:, self.start] += self.transitions[:, -1]
        classes = closed_classes(chances)
        transient = ~np.any(classes, axis=0)
        # A path visits the transient states n = start·(I − P)⁻¹ times. Then it enters a class.
        entries = (np.arange(len(chances)) == self.start).astype(float)
        visits = np.linalg.solve(_identity_minus(chances, transient).T, entries[transient])
        entries += visits @ chances[transient]
        shares = np.zeros(len(chances))
        for members in classes:
            # Within a class, d(I − P) = 0 and Σd = 1, so d(I − P + 1) = 1.
            within = np.linalg.solve(
                _identity_minus(chances, members).T + 1, np.ones(members.sum())
            )
            shares[members] = entries[members].sum() * within
        return np.maximum(shares, 0.0)


def closed_classes(chances: Floats) -> list[Bools]:
    """Each set of states that all reach one another and lead to no other."""
    count, labels = connected_components(chances > 0, connection="strong")
    classes = [labels == label for label in range(count)]
    return [members for members in classes if not chances[members][:, ~members].any()]


def _identity_minus(chances: Floats, states: Bools) -> Floats:
    """I − P, among some of the states."""
    return np.eye(states.sum()) - chances[np.ix_(states, states)]


@kernel
def _walk(bounds: Floats, start: int, draws: Floats, origins: Ints, arrivals: Ints) -> None:
    """Each row of `bounds` ends in exactly 1 and each draw is below 1, so the search stops."""
    state = start
    for t in range(len(draws)):
        origins[t] = state
        arrivals[t] = np.searchsorted(bounds[state], draws[t], side="right")
        state = start if arrivals[t] == len(bounds) else arrivals[t]


# The three representations of a state in van Seijen et al. (2015), Appendix A.

REPRESENTATIONS = ("tabular", "binary", "normal")
_NORMAL_FEATURES = 5


def state_features(features: str | ArrayLike, n_states: int, seed: int) -> Floats:
    """One row a state: a representation by name, or the caller's own matrix, checked.

    >>> state_features("binary", 4, seed=0)
    array([[0., 0., 1.],
           [0., 1., 0.],
           [0., 1., 1.],
           [1., 0., 0.]])
    """
    if not isinstance(features, str):
        return _checked(features, n_states)
    if features == "tabular":
        return np.eye(n_states)
    if features == "binary":
        digits = np.arange(n_states.bit_length())[::-1]
        return ((np.arange(1, n_states + 1)[:, None] >> digits) & 1).astype(float)
    if features == "normal":
        drawn = np.random.default_rng((seed, 1)).standard_normal((n_states, _NORMAL_FEATURES))
        return np.asarray(drawn / np.linalg.norm(drawn, axis=1, keepdims=True))
    raise unknown("features", features, REPRESENTATIONS)


def _checked(features: ArrayLike, n_states: int) -> Floats:
    matrix = checks.finite("features", features)
    if matrix.ndim != 2 or len(matrix) != n_states or not matrix.size:
        raise InputError(
            f"features has shape {matrix.shape}; it must have one row for each of {n_states} states"
        )
    return matrix


# The reward processes of van Seijen et al. (2015), Sections 4.1 and 4.2.
#
# https://arxiv.org/abs/1507.00353


def one_state() -> RewardProcess:
    """One state that is revisited with probability 0.9, and otherwise ends with reward 1.

    Its feature recurs within an episode, which is hard for accumulating traces.
    """
    return RewardProcess([[0.9, 0.1]], [[0, 1]], gamma=1)


def two_state() -> RewardProcess:
    """Two states in a row, worth 2 and 0, that share their only feature.

    Their values cannot be represented, which is hard for replacing traces.

    Examples:
        >>> two_state().values, two_state().least_squares
        (array([2., 0.]), array([1.]))
    """
    return RewardProcess([[0, 1, 0], [0, 0, 1]], [2, 0], gamma=1, features=[[1], [1]])


def random_process(
    k: int,
    b: int,
    sigma: float,
    *,
    features: str | ArrayLike = "tabular",
    gamma: float = 0.99,
    seed: int = 0,
) -> RewardProcess:
    """A random process that starts in state 0 and never ends.

    Args:
        k: The number of states.
        b: The number of distinct successors of each state. Their probabilities are the pieces
            left by b − 1 uniform cuts of the unit interval.
        sigma: The standard deviation of a reward. Its mean is drawn from N(0, 1) for each
            transition.
        features: As for `RewardProcess`. They do not change which process is drawn.
        gamma: The discount.
        seed: Draws the process and any normal features.
    """
    k = checks.whole_number("k", k, 1, MAX_STATES)
    b = checks.whole_number("b", b, 1, k)
    noise = checks.number("sigma", sigma, 0)
    rng = np.random.default_rng(checks.whole_number("seed", seed))
    transitions = np.zeros((k, k))
    for row in transitions:
        cuts = np.sort(rng.random(b - 1))
        row[rng.choice(k, b, replace=False)] = np.diff(cuts, prepend=0, append=1)
    rewards = rng.standard_normal((k, k))
    return RewardProcess(
        transitions, rewards, gamma=gamma, features=features, noise=noise, seed=seed
    )


# Baird's counterexample, as in Sutton and Barto (2018), Section 11.2.
#
# http://incompleteideas.net/book/the-book-2nd.html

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
