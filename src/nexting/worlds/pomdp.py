"""A partially observable world: seeded experience, and the exact answer to any question."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks, extras
from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import Names, checked_names, checked_steps
from nexting.worlds.reward_process import MAX_STEPS

if TYPE_CHECKING:
    import gymnasium

MAX_NUMBERS = 2**25  # In one table of probabilities.
TOLERANCE = 1e-4  # How far from 1 the sum of probabilities may be, as files round them.


class Dynamics(NamedTuple):
    """Probabilities, each summing to 1 along its last axis.

    Attributes:
        start: `[state]`.
        transitions: `[action, state left, state reached]`.
        emissions: `[action, state left, state reached, observation]`. The second axis has length 1
            where the state left makes no difference.
    """

    start: Floats
    transitions: Floats
    emissions: Floats


class Experience(NamedTuple):
    """Steps in a world. Each field has one entry a step.

    Attributes:
        actions: The action taken.
        observations: The observation that it produced.
        states: The state that it led to, which a learner is not shown.
        starts: Whether the step opens an episode.
    """

    actions: Ints
    observations: Ints
    states: Ints
    starts: Bools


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
        policy: The chance of each action in `sample`. By default all are equal.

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
        policy: ArrayLike | None = None,
    ) -> None:
        self._dynamics = _checked_dynamics(transitions, emissions, start)
        n_actions, _, n_states, n_observations = self._dynamics.emissions.shape
        self._action_names = checked_names("action", action_names, n_actions)
        self._observation_names = checked_names("observation", observation_names, n_observations)
        self._policy = _one_each("policy", policy, n_actions, "actions")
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
        """Take up to ten million random actions, with the chances of the world's `policy`.

        Args:
            steps: How many. A longer sample begins with the shorter one of the same seed.
            seed: Fixes every draw.
            episode_length: Starts a new episode after this many steps. A world needs that if it
                has a state that no action leaves.
        """
        steps = checks.whole_number("steps", steps, 0, MAX_STEPS)
        seed = checks.whole_number("seed", seed)
        return walk(self, seed, range(steps), _checked_length(episode_length))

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

        A step that a question leaves open is taken at random, as in `sample`. A question is
        refused if it can never stop from some state.
        """
        checks.instance("questions", questions, QuestionNetwork)
        questions._check_fit(self.n_actions, self.n_observations, "world")
        _, transitions, emissions = self._dynamics
        return questions._answers_by_state(transitions, emissions, self._policy).T.copy()

    def beliefs(
        self, actions: ArrayLike | None, observations: ArrayLike, *, starts: ArrayLike | None = None
    ) -> Floats:
        """The probability of each state after each step, given the episode so far.

        `beliefs(...) @ answers(questions)` is the best that any learner could answer.
        """
        names = (self._action_names, self._observation_names)
        taken, seen, opens, _ = checked_steps(
            actions, observations, starts, True, *names, block=True
        )
        return filter_beliefs(self._dynamics, self._dynamics.start, taken, seen.ravel(), opens)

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
    start = _one_each("start", start, n_states, "states")
    return Dynamics(start, transitions, emissions.reshape(n_actions, -1, *emissions.shape[-2:]))


def _one_each(name: str, given: ArrayLike | None, size: int, what: str) -> Floats:
    """A probability for each state or action. By default all are equal."""
    chances = _chances(name, np.full(size, 1 / size) if given is None else given)
    if chances.shape != (size,):
        raise InputError(f"{name} has shape {chances.shape}; give one for each of {size} {what}")
    return chances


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


Index = tuple[int | slice, ...]


class Rewards:
    """Entries that may have wildcards. The last that matches a step gives its reward, or else 0.

    The full table is never made, since it can be far larger than the rest of the model.
    """

    def __init__(self) -> None:
        # By index, with None for a wildcard: the entry's position among all, and its values.
        self._entries: dict[tuple[int | None, ...], tuple[int, Floats]] = {}
        self._patterns: set[tuple[bool, ...]] = set()  # Which axes an entry names exactly.
        self._n_written = 0

    def write(self, index: Index, values: Floats) -> None:
        """Do as `table[index] = values`. Each slice is a whole axis, and `values` has the rest."""
        key = tuple(None if isinstance(part, slice) else part for part in index)
        self._entries[key] = (self._n_written, values)
        self._patterns.add(tuple(part is not None for part in key))
        self._n_written += 1

    def __call__(self, action: int, left: int, reached: int, observation: int) -> float:
        step = (action, left, reached, observation)
        latest = -1
        reward = 0.0
        for pattern in self._patterns:
            key = tuple(step[axis] if is_exact else None for axis, is_exact in enumerate(pattern))
            position, values = self._entries.get(key, (-1, np.zeros(())))
            if position > latest:
                latest = position
                reward = float(values[step[len(key) :]])
        return reward


# A random walk through a partially observable world, and the belief after each step.

_DRAWS_PER_STEP = 4  # For a start state, the action, the state reached and the observation.
_WORK_PER_CALL = 10**8  # Multiplications, so that Ctrl-C is heard within about 100 ms.


def walk(
    world: POMDP, seed: int, steps: range, episode_length: int | None, state: int = 0
) -> Experience:
    """Some steps of a seed's walk, from `state`. Any split into ranges gives the same steps."""
    bits = np.random.PCG64(seed).advance(_DRAWS_PER_STEP * steps.start)
    draws = np.random.Generator(bits).random((len(steps), _DRAWS_PER_STEP))
    starts = np.zeros(len(steps), bool)
    length = episode_length or steps.stop + 1
    starts[-steps.start % length :: length] = True
    actions, observations, states = np.empty((3, len(steps)), np.int64)
    taken = Experience(actions, observations, states, starts)
    for piece in _pieces(len(steps), world.n_states + world.n_observations + world.n_actions):
        part = Experience._make(field[piece] for field in taken)
        _walk(world._dynamics, world._policy, state, draws[piece], part)
        state = int(taken.states[piece][-1])
    return taken


def filter_beliefs(
    dynamics: Dynamics, belief: Floats, actions: Ints, observations: Ints, starts: Bools
) -> Floats:
    """The belief after each step, `[step, state]`, given the belief before the first."""
    beliefs = np.zeros((len(actions), len(belief)))
    for piece in _pieces(len(actions), len(belief) ** 2):
        steps = actions[piece], observations[piece], starts[piece]
        if (impossible := _filter(dynamics, belief, *steps, beliefs[piece])) >= 0:
            t = piece.start + impossible
            raise InputError(
                f"observations[{t}] is {observations[t]}, which this world cannot show after the "
                "steps before it; check the world and the episodes' starts"
            )
        belief = beliefs[piece][-1]
    return beliefs


def _pieces(steps: int, work_per_step: int) -> list[slice]:
    length = max(1, _WORK_PER_CALL // (work_per_step + 50))
    return [slice(first, first + length) for first in range(0, steps, length)]


@kernel
def _walk(dynamics: Dynamics, policy: Floats, state: int, draws: Floats, taken: Experience) -> None:
    for t in range(len(draws)):
        left = draw_outcome(dynamics.start, draws[t, 0]) if taken.starts[t] else state
        action = draw_outcome(policy, draws[t, 1])
        state, observation = draw_step(dynamics, left, action, draws[t, 2:])
        taken.actions[t] = action
        taken.observations[t] = observation
        taken.states[t] = state


@kernel
def _filter(
    dynamics: Dynamics,
    belief: Floats,
    actions: Ints,
    observations: Ints,
    starts: Bools,
    beliefs: Floats,
) -> int:
    """Bayes' rule: b′(s′) ∝ Σₛ b(s) P(s′ | s, a) P(o | s, a, s′).

    Return the first step that could not have happened, or −1.
    """
    for t in range(len(actions)):
        before = dynamics.start if starts[t] else belief
        after = beliefs[t]
        total = 0.0
        for left in range(len(before)):
            if before[left] > 0:
                transitions = dynamics.transitions[actions[t], left]
                emissions = dynamics.emissions[actions[t], _left_index(dynamics, left)]
                for reached in range(len(after)):
                    emission = emissions[reached, observations[t]]
                    chance = before[left] * transitions[reached] * emission
                    after[reached] += chance
                    total += chance
        if total == 0:
            return t
        for reached in range(len(after)):
            after[reached] /= total
        belief = after
    return -1


@helper
def draw_step(dynamics: Dynamics, left: int, action: int, draws: Floats) -> tuple[int, int]:
    """The state reached and the observation, from two uniform draws."""
    reached = draw_outcome(dynamics.transitions[action, left], draws[0])
    emissions = dynamics.emissions[action, _left_index(dynamics, left), reached]
    return reached, draw_outcome(emissions, draws[1])


@helper
def _left_index(dynamics: Dynamics, left: int) -> int:
    """The index of the state left on the second axis of the emissions."""
    return left if dynamics.emissions.shape[1] > 1 else 0


@helper
def draw_outcome(chances: Floats, draw: float) -> int:
    """The outcome that a uniform draw falls on. Rounding cannot make it an impossible one."""
    picked = 0
    for outcome in range(len(chances)):
        if chances[outcome] > 0 and draw >= 0:
            picked = outcome
            draw = draw - chances[outcome]
    return picked


_BLOCK_NUMBERS = 2**16  # A block's answers stay in the processor's cache.


@dataclass
class LongWalk:
    """The walk that `world.sample` takes with a seed, and the position reached in it.

    Attributes:
        steps: How many steps have been taken.
        state: The state after the last of them.
        belief: The belief after the last of them.
    """

    world: POMDP
    seed: int
    episode_length: int | None = None
    steps: int = 0
    state: int = 0
    belief: Floats = field(default_factory=lambda: np.empty(0))

    def blocks(
        self, questions: QuestionNetwork, steps: int, max_block: int = _BLOCK_NUMBERS
    ) -> Iterator[tuple[Experience, Floats]]:
        """The next steps, with the exact answers from the belief after each, `[step, question]`."""
        dynamics = self.world._dynamics
        answers = self.world.answers(questions)
        end = self.steps + steps
        length = min(max_block, 1 + _BLOCK_NUMBERS // max(answers.shape))
        while self.steps < end:
            block = range(self.steps, min(self.steps + length, end))
            taken = walk(self.world, self.seed, block, self.episode_length, self.state)
            before = self.belief if self.steps else dynamics.start
            beliefs = filter_beliefs(
                dynamics, before, taken.actions, taken.observations, taken.starts
            )
            self.steps = block.stop
            self.state = int(taken.states[-1])
            self.belief = beliefs[-1]
            # Not `@`: BLAS would start threads of its own inside a sweep's workers.
            yield taken, np.einsum("ts,sq->tq", beliefs, answers)


# How many numbers it takes to predict a world linearly, and how many some questions give.
#
# The *linear dimension* is the rank of the matrix of P(future | history), over all histories and
# futures: Singh, James and Rudary (2004), https://arxiv.org/abs/1207.4167. With M_ao[s, s′] =
# P(s′, o | s, a), histories span the rows start · M ⋯ M, and futures span the columns M ⋯ M · 1.

_RANK_TOLERANCE = 1e-9  # A singular value below this is taken as rounding.


def linear_dimension(dynamics: Dynamics) -> int:
    """The rank of (a basis of the histories) × (a basis of the futures)."""
    futures = _closure(dynamics, np.ones_like(dynamics.start), lambda rows, joint: rows @ joint.T)
    return rank_on_beliefs(dynamics, futures.T)


def rank_on_beliefs(dynamics: Dynamics, columns: Floats) -> int:
    """The rank of vectors `[state, vector]`, as functions of the beliefs that can occur."""
    histories = _closure(dynamics, dynamics.start, lambda rows, joint: rows @ joint)
    return int(np.linalg.matrix_rank(histories @ columns, tol=_RANK_TOLERANCE))


def _closure(
    dynamics: Dynamics, first: Floats, apply: Callable[[Floats, Floats], Floats]
) -> Floats:
    """Orthonormal rows that span `first`, and all that any sequence of M_ao makes of it."""
    n_actions, _, n_states, n_observations = dynamics.emissions.shape
    basis = first[None] / np.linalg.norm(first)
    n_followed = 0
    while n_followed < len(basis) < n_states:
        newest = basis[n_followed:]
        n_followed = len(basis)
        for action, symbol in np.ndindex(n_actions, n_observations):
            joint = dynamics.transitions[action] * dynamics.emissions[action, :, :, symbol]
            basis = _extended(basis, apply(newest, joint))
    return basis


def _extended(basis: Floats, rows: Floats) -> Floats:
    """An orthonormal basis that also spans `rows`."""
    remainder = rows - rows @ basis.T @ basis
    _, sizes, directions = np.linalg.svd(remainder, full_matrices=False)
    added = directions[sizes > _RANK_TOLERANCE]
    added -= added @ basis.T @ basis  # Again, for a small remainder has a large relative error.
    return np.vstack([basis, added / np.linalg.norm(added, axis=1, keepdims=True)])
