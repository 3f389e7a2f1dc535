"""A partially observable world: seeded experience, and the exact answer to any question."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats
from nexting.errors import InputError
from nexting.networks.questions import Questions
from nexting.networks.symbols import Names, checked_names, mask, symbols
from nexting.networks.wiring import ANY, OBSERVATION
from nexting.worlds.chain import MAX_STEPS
from nexting.worlds.pomdp_walk import Dynamics, Experience, follow, walk

MAX_NUMBERS = 2**25
TOLERANCE = 1e-4  # How far from 1 the sum of probabilities may be, as files round them.


class POMDP:
    """A world whose state is seen only through observations. It has no rewards.

    Args:
        transitions: P(s′ | s, a), of shape `(actions, states, states)`.
        emissions: P(o | a, s′), of shape `(actions, states, observations)`; or P(o | a, s, s′), of
            shape `(actions, states, states, observations)`.
        start: The probability of starting in each state. By default all are equal.
        action_names: Words for the actions.
        observation_names: Words for the observations.

    Examples:
        >>> switch = POMDP([[[0, 1], [1, 0]]], [[[1, 0], [0, 1]]], start=[1, 0])
        >>> switch.sample(4).observations
        array([1, 0, 1, 0])
        >>> switch.answers(Questions.chain(2))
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
    ) -> None:
        moves, shows = _chances("transitions", transitions), _chances("emissions", emissions)
        if moves.ndim != 3 or moves.shape[1] != moves.shape[2]:
            raise InputError(f"transitions has shape {moves.shape}; give (actions, states, states)")
        n_actions, n_states, _ = moves.shape
        if shows.shape[:-1] not in (moves.shape, moves.shape[:2]):
            raise InputError(
                f"emissions has shape {shows.shape}; give ({n_actions}, {n_states}, observations)"
            )
        first = _chances("start", np.full(n_states, 1 / n_states) if start is None else start)
        if first.shape != (n_states,):
            raise InputError(
                f"start has shape {first.shape}; give one for each of {n_states} states"
            )
        self._dynamics = Dynamics(first, moves, shows.reshape(n_actions, -1, *shows.shape[-2:]))
        self._action_names = checked_names("action", action_names, n_actions)
        self._observation_names = checked_names("observation", observation_names, shows.shape[-1])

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
            episode_length: Starts afresh after this many steps, which a world needs if it has a
                state that no action leaves.
        """
        steps = checks.whole_number("steps", steps, 0, MAX_STEPS)
        seed = checks.whole_number("seed", seed)
        if episode_length is not None:
            episode_length = checks.whole_number("episode_length", episode_length, 1, 2**62)
        return walk(self._dynamics, seed, range(steps), episode_length)

    def answers(self, questions: Questions) -> Floats:
        """The exact answers from each state, of shape `(n_states, len(questions))`.

        A step that a question leaves open is taken uniformly at random, as in `sample`.
        """
        self._check_fit(questions)
        _, moves, shows = self._dynamics
        wiring, answers = questions._wiring, np.empty((len(questions), self.n_states))
        for node in np.argsort(questions._depths):
            action, parent = wiring.action[node], wiring.parent[node]
            taken = slice(None) if action == ANY else slice(action, action + 1)
            then = (
                shows[taken, ..., wiring.value[node]] if parent == OBSERVATION else answers[parent]
            )
            answers[node] = (moves[taken] * then).sum(axis=2).mean(axis=0)
        return np.ascontiguousarray(answers.T)

    def beliefs(
        self, actions: ArrayLike | None, observations: ArrayLike, *, starts: ArrayLike | None = None
    ) -> Floats:
        """The probability of each state after each step, given the episode so far.

        `beliefs(...) @ answers(questions)` is the best that any learner could answer.
        """
        seen = symbols("observations", observations, self._observation_names, (None,))
        taken = symbols("actions", actions, self._action_names, seen.shape)
        opens = mask("starts", False if starts is None else starts, len(seen))
        return follow(self._dynamics, self._dynamics.start, taken, seen, opens)

    def _check_fit(self, questions: Questions) -> None:
        checks.instance("questions", questions, Questions)
        if questions._bits:
            raise InputError("the questions are about bits, and this world shows symbols")
        for what, asked, size in (
            ("action", questions._wiring.action.max(), self.n_actions),
            ("observation", questions._wiring.value.max(), self.n_observations),
        ):
            if asked >= size:
                raise InputError(f"a question names {what} {asked}; this world's end at {size - 1}")


def check_size(what: str, numbers: int) -> None:
    """Refuse a table of probabilities before it is made, if it would be too large."""
    if numbers > MAX_NUMBERS:
        raise InputError(
            f"{what} would hold {numbers:,} numbers, past the limit of {MAX_NUMBERS:,}"
        )


def _chances(name: str, given: ArrayLike) -> Floats:
    """Probabilities along the last axis, with any rounding of their sum taken out."""
    chances = checks.finite(name, given, 0, 1 + TOLERANCE)
    if not chances.ndim or not chances.size:
        raise InputError(f"{name} has shape {chances.shape}; give an array of probabilities")
    sums = chances.sum(axis=-1)
    if (wrong := np.argwhere(abs(sums - 1) > TOLERANCE)).shape[0]:
        at = str(wrong[0].tolist()) if sums.ndim else ""
        raise InputError(f"{name}{at} sums to {sums[tuple(wrong[0])]:g}; it must sum to 1")
    return np.ascontiguousarray(chances / sums[..., None])
