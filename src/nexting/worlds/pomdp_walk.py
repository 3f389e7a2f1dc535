"""A random walk through a partially observable world, and the belief after each step."""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import helper, kernel
from nexting.errors import InputError

_DRAWS_PER_STEP = 4  # For a start state, the action, the state reached and the observation.
_WORK_PER_CALL = 10**8  # Multiplications, so that Ctrl-C is heard within about 100 ms.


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


def walk(
    dynamics: Dynamics, seed: int, steps: range, episode_length: int | None, state: int = 0
) -> Experience:
    """Some steps of a seed's walk, from `state`. Any split into ranges gives the same steps."""
    bits = np.random.PCG64(seed).advance(_DRAWS_PER_STEP * steps.start)
    draws = np.random.Generator(bits).random((len(steps), _DRAWS_PER_STEP))
    starts = np.zeros(len(steps), bool)
    length = episode_length or steps.stop + 1
    starts[-steps.start % length :: length] = True
    actions, observations, states = np.empty((3, len(steps)), np.int64)
    taken = Experience(actions, observations, states, starts)
    for piece in _pieces(len(steps), len(dynamics.start) + dynamics.emissions.shape[-1]):
        _walk(dynamics, state, draws[piece], Experience._make(field[piece] for field in taken))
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
def _walk(dynamics: Dynamics, state: int, draws: Floats, taken: Experience) -> None:
    for t in range(len(draws)):
        left = draw_outcome(dynamics.start, draws[t, 0]) if taken.starts[t] else state
        action = int(draws[t, 1] * len(dynamics.transitions))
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
