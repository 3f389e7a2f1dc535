"""A partially observable world: seeded experience, and the exact answer to any question."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks, extras
from nexting.arrays import Floats
from nexting.errors import InputError
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import Names, checked_names, mask, symbols
from nexting.worlds.chain import MAX_STEPS
from nexting.worlds.pomdp_dimension import linear_dimension, rank_on_beliefs
from nexting.worlds.pomdp_rewards import Rewards
from nexting.worlds.pomdp_walk import Dynamics, Experience, filter_beliefs, walk

if TYPE_CHECKING:
    import gymnasium

MAX_NUMBERS = 2**25  # In one table of probabilities.
TOLERANCE = 1e-4  # How far from 1 the sum of probabilities may be, as files round them.


class POMDP:
    """A world whose state is seen only through observations.

    Args:
        transitions: P(s′ | s, a), of shape `(actions, states, states)`.
        emissions: P(o | a, s′), of shape `(actions, states, observations)`; or P(o | a, s, s′), of
            shape `(actions, states, states, observations)`.
        start: The probability of starting in each state. By default all are equal.
        action_names: Words for the actions.
        observation_names: Words for the observations.
        rewards: The rewards that `env` gives, of shape `(actions, states)` for the state left,
            `(actions, states, states)`, or `(actions, states, states, observations)`. By default
            all are 0.

    Examples:
        >>> switch = POMDP([[[0, 1], [1, 0]]], [[[1, 0], [0, 1]]], start=[1, 0])
        >>> switch.sample(4).observations
        array([1, 0, 1, 0])
        >>> switch.answers(QuestionNetwork.chain(2))
        array([[1., 0.],
               [0., 1.]])
    """

    def __init__(
        self,
        transitions: ArrayLike,
        emissions: ArrayLike,
        start: ArrayLike | None = None,
        *,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
        rewards: ArrayLike | None = None,
    ) -> None:
        self._dynamics = _checked_dynamics(transitions, emissions, start)
        n_actions, _, n_states, n_observations = self._dynamics.emissions.shape
        self._action_names = checked_names("action", action_names, n_actions)
        self._observation_names = checked_names("observation", observation_names, n_observations)
        self._rewards = Rewards()
        if rewards is not None:
            shape = (n_actions, n_states, n_states, n_observations)
            self._rewards.write((), _checked_rewards(rewards, shape))

    def __repr__(self) -> str:
        sizes = f"{self.n_states} states, {self.n_actions} actions"
        return f"<POMDP of {sizes} and {self.n_observations} observations>"

    @property
    def n_states(self) -> int:
        """How many states it has."""
        return len(self._dynamics.start)

    @property
    def n_actions(self) -> int:
        """How many actions it has."""
        return len(self._action_names)

    @property
    def n_observations(self) -> int:
        """How many symbols it can show."""
        return len(self._observation_names)

    @property
    def action_names(self) -> Names:
        """The actions' names, which are numerals unless given."""
        return self._action_names

    @property
    def observation_names(self) -> Names:
        """The observations' names, which are numerals unless given."""
        return self._observation_names

    def sample(self, steps: int, *, seed: int = 0, episode_length: int | None = None) -> Experience:
        """Take up to ten million uniformly random actions.

        Args:
            steps: How many. A longer sample begins with the shorter one of the same seed.
            seed: Fixes every draw.
            episode_length: Starts a new episode after this many steps. A world needs that if it
                has a state that no action leaves.
        """
        steps = checks.whole_number("steps", steps, 0, MAX_STEPS)
        seed = checks.whole_number("seed", seed)
        return walk(self._dynamics, seed, range(steps), _checked_length(episode_length))

    def env(self, episode_length: int | None = None) -> "gymnasium.Env[int, int]":
        """A Gymnasium environment with the world's rewards. It needs the gymnasium extra.

        Both spaces are `Discrete`. A POMDP shows nothing before the first action, so `reset` always
        returns the observation 0: do not pass that to a network. `info["state"]` is the hidden
        state. No state is terminal.

        Args:
            episode_length: Truncates each episode after this many steps.
        """
        length = _checked_length(episode_length)
        extras.require("gymnasium", "gymnasium", "an environment")
        from nexting.worlds.pomdp_env import POMDPEnv

        return POMDPEnv(self._dynamics, self._rewards, self._action_names, length)

    def answers(self, questions: QuestionNetwork) -> Floats:
        """The exact answers from each state, of shape `(n_states, len(questions))`.

        A step that a question leaves open is taken uniformly at random, as in `sample`.
        """
        checks.instance("questions", questions, QuestionNetwork)
        questions._check_fit(self.n_actions, self.n_observations, "world")
        transitions = self._dynamics.transitions
        next_symbol = np.einsum("ast,asto->aso", transitions, self._dynamics.emissions)
        return np.ascontiguousarray(questions._answers_by_state(transitions, next_symbol).T)

    def beliefs(
        self, actions: ArrayLike | None, observations: ArrayLike, *, starts: ArrayLike | None = None
    ) -> Floats:
        """The probability of each state after each step, given the episode so far.

        `beliefs(...) @ answers(questions)` is the best that any learner could answer.
        """
        seen = symbols("observations", observations, self._observation_names, (None,))
        taken = symbols("actions", actions, self._action_names, seen.shape)
        opens = mask("starts", False if starts is None else starts, len(seen))
        return filter_beliefs(self._dynamics, self._dynamics.start, taken, seen, opens)

    def linear_dimension(self) -> int:
        """The fewest numbers of which every prediction in this world is a linear function.

        One of them can be the constant 1. It is at most the number of states.

        Examples:
            >>> from nexting.worlds import ring
            >>> ring(8).linear_dimension(), ring(8).question_rank(QuestionNetwork.tree(2, 2))
            (8, 6)
        """
        return linear_dimension(self._dynamics)

    def question_rank(self, questions: QuestionNetwork) -> int:
        """How many of the questions' answers and the constant 1 are linearly independent here.

        If this equals `linear_dimension()`, the answers hold all that can be known of the future.
        If it is less, some predictions are not linear functions of them.
        """
        columns = np.column_stack([np.ones(self.n_states), self.answers(questions)])
        return rank_on_beliefs(self._dynamics, columns)


def check_size(what: str, numbers: int) -> None:
    """Refuse a table of probabilities before it is made, if it would be too large."""
    if numbers > MAX_NUMBERS:
        raise InputError(
            f"{what} would hold {numbers:,} numbers, past the limit of {MAX_NUMBERS:,}"
        )


def _checked_dynamics(
    transitions: ArrayLike, emissions: ArrayLike, start: ArrayLike | None
) -> Dynamics:
    transitions = _chances("transitions", transitions)
    emissions = _chances("emissions", emissions)
    shape = transitions.shape
    if len(shape) != 3 or shape[1] != shape[2]:
        raise InputError(f"transitions has shape {shape}; give (actions, states, states)")
    n_actions, n_states, _ = shape
    if emissions.shape[:-1] not in (shape, shape[:2]):
        raise InputError(
            f"emissions has shape {emissions.shape}; give ({n_actions}, {n_states}, observations)"
        )
    start = _chances("start", np.full(n_states, 1 / n_states) if start is None else start)
    if start.shape != (n_states,):
        raise InputError(f"start has shape {start.shape}; give one for each of {n_states} states")
    return Dynamics(start, transitions, emissions.reshape(n_actions, -1, *emissions.shape[-2:]))


def _checked_rewards(rewards: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """The rewards, repeated along the axes that they leave out."""
    table = checks.finite("rewards", rewards).copy()
    if table.ndim < 2 or table.shape != shape[: table.ndim]:
        raise InputError(
            f"rewards has shape {table.shape}; give {shape[:2]}, {shape[:3]} or {shape}"
        )
    return np.broadcast_to(np.expand_dims(table, tuple(range(table.ndim, len(shape)))), shape)


def _checked_length(episode_length: int | None) -> int | None:
    if episode_length is None:
        return None
    return checks.whole_number("episode_length", episode_length, 1, 2**62)


def _chances(name: str, given: ArrayLike) -> Floats:
    """Probabilities along the last axis, scaled to sum to exactly 1."""
    chances = checks.finite(name, given, 0, 1 + TOLERANCE)
    if not chances.ndim or not chances.size:
        raise InputError(f"{name} has shape {chances.shape}; give an array of probabilities")
    sums = chances.sum(axis=-1)
    if (wrong := np.argwhere(abs(sums - 1) > TOLERANCE)).shape[0]:
        at = str(wrong[0].tolist()) if sums.ndim else ""
        raise InputError(f"{name}{at} sums to {sums[tuple(wrong[0])]:g}; it must sum to 1")
    return np.ascontiguousarray(chances / sums[..., None])
