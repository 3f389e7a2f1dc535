"""The paper's baseline: a POMDP learned by EM, with a transition matrix for each action.

This is the Baum-Welch algorithm: Rabiner (1989), https://doi.org/10.1109/5.18626.
"""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.compiled import kernel
from nexting.worlds.pomdp import POMDP
from nexting.worlds.pomdp_walk import Dynamics

_PRIOR_COUNT = 1e-12  # So that the model calls nothing impossible, and no number is subnormal.


def random_model(like: POMDP, generator: np.random.Generator) -> POMDP:
    """A model of the same size, each of whose rows is uniform over all distributions."""
    rows = (like.n_actions, like.n_states)
    flat = np.ones(like.n_states)
    return POMDP(
        generator.dirichlet(flat, rows),
        generator.dirichlet(np.ones(like.n_observations), rows),
        generator.dirichlet(flat),
    )


def improved(model: POMDP, actions: Ints, observations: Ints) -> POMDP:
    """One iteration of EM on one episode, for a model whose observations ignore the state left."""
    old = model._dynamics
    beliefs = model.beliefs(actions, observations)
    counts = Dynamics(*(np.full_like(table, _PRIOR_COUNT) for table in old))
    _count(old, beliefs, actions, observations, np.ones((2, model.n_states)), counts)
    new = Dynamics._make(table / table.sum(axis=-1, keepdims=True) for table in counts)
    return POMDP(new.transitions, new.emissions[:, 0], new.start)


@kernel
def _count(
    model: Dynamics,
    beliefs: Floats,
    actions: Ints,
    observations: Ints,
    scratch: Floats,
    counts: Dynamics,
) -> None:
    """The backward pass, in which β(s) ∝ P(the later observations | s) starts at 1.

    Step t adds ξ(s, s′) ∝ b(s) P(s′ | s, a) P(o | a, s′) β(s′), where b is the belief before it.
    """
    beta = scratch[0]
    ahead = scratch[1]  # P(o | a, s′) β(s′)
    for t in range(len(actions) - 1, -1, -1):
        a = actions[t]
        o = observations[t]
        before = beliefs[t - 1] if t else model.start
        transitions = model.transitions[a]
        total = 0.0
        for reached in range(len(beta)):
            ahead[reached] = model.emissions[a, 0, reached, o] * beta[reached]
        for left in range(len(beta)):
            onward = 0.0
            for reached in range(len(beta)):
                onward += transitions[left, reached] * ahead[reached]
            beta[left] = onward
            total += before[left] * onward
        scale = 1 / total
        for left in range(len(beta)):
            beta[left] *= scale
            for reached in range(len(beta)):
                xi = before[left] * transitions[left, reached] * ahead[reached] * scale
                counts.transitions[a, left, reached] += xi
                counts.emissions[a, 0, reached, o] += xi
    for state in range(len(beta)):
        counts.start[state] += model.start[state] * beta[state]
