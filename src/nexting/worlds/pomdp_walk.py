"""A random walk through a partially observable world, and the belief that follows it."""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import helper, kernel
from nexting.errors import InputError

_DRAWS_A_STEP = 4
_WORK_PER_CALL = 10**8  # Multiplications, so that Ctrl-C is heard within about 100 ms.


class Dynamics(NamedTuple):
    """Probabilities, each summing to 1 along its last axis.

    Attributes:
        start: By state.
        transitions: By action, state left and state reached.
        emissions: By the same and observation. Its second axis is of length 1 where the state left
            makes no difference.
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
    """These steps of a seed's walk, the first from `state`. Cutting it up changes nothing."""
    bits = np.random.PCG64(seed).advance(_DRAWS_A_STEP * steps.start)
    draws = np.random.Generator(bits).random((len(steps), _DRAWS_A_STEP))
    starts = np.zeros(len(steps), bool)
    length = episode_length or steps.stop + 1
    starts[-steps.start % length :: length] = True
    actions, observations, states = np.empty((3, len(steps)), np.int64)
    taken = Experience(actions, observations, states, starts)
    for piece in _pieces(len(steps), len(dynamics.start) + dynamics.emissions.shape[-1]):
        _walk(dynamics, state, draws[piece], Experience._make(field[piece] for field in taken))
        state = int(taken.states[piece][-1])
    return taken


def follow(
    dynamics: Dynamics, belief: Floats, actions: Ints, observations: Ints, starts: Bools
) -> Floats:
    """The belief after each step, given that before the first."""
    beliefs = np.zeros((len(actions), len(belief)))
    for piece in _pieces(len(actions), len(belief) ** 2):
        steps = actions[piece], observations[piece], starts[piece]
        if (impossible := _follow(dynamics, belief, *steps, beliefs[piece])) >= 0:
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
        left = _pick(dynamics.start, draws[t, 0]) if taken.starts[t] else state
        action = int(draws[t, 1] * len(dynamics.transitions))
        state = _pick(dynamics.transitions[action, left], draws[t, 2])
        shows = dynamics.emissions[action, _layer(dynamics, left), state]
        taken.observations[t] = _pick(shows, draws[t, 3])
        taken.actions[t], taken.states[t] = action, state


@kernel
def _follow(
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
        before, after, total = dynamics.start if starts[t] else belief, beliefs[t], 0.0
        for left in range(len(before)):
            if before[left] > 0:
                moves = dynamics.transitions[actions[t], left]
                shows = dynamics.emissions[actions[t], _layer(dynamics, left)]
                for reached in range(len(after)):
                    chance = before[left] * moves[reached] * shows[reached, observations[t]]
                    after[reached] += chance
                    total += chance
        if total == 0:
            return t
        for reached in range(len(after)):
            after[reached] /= total
        belief = after
    return -1


@helper
def _layer(dynamics: Dynamics, left: int) -> int:
    """The place of the state left on the second axis of the emissions."""
    return left if dynamics.emissions.shape[1] > 1 else 0


@helper
def _pick(chances: Floats, draw: float) -> int:
    """The outcome that a uniform draw falls on. Rounding cannot make it an impossible one."""
    picked = 0
    for outcome in range(len(chances)):
        if chances[outcome] > 0 and draw >= 0:
            picked, draw = outcome, draw - chances[outcome]
    return picked
