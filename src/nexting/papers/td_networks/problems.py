"""The worlds of the study, each with the questions asked about it."""

from dataclasses import dataclass

from nexting.networks import families
from nexting.networks.questions import Questions
from nexting.worlds.pomdp import POMDP
from nexting.worlds.pomdp_examples import cycle, float_reset, random_walk, ring


@dataclass(frozen=True)
class Problem:
    """A world and its questions."""

    name: str
    world: POMDP
    questions: Questions


def ring_with_lines(n_states: int) -> Problem:
    """Figure 6, at any size."""
    return Problem(f"{n_states}-ring", ring(n_states), Questions.lines(2, n_states))


def _observable_walk(name: str, family: families.Family) -> Problem:
    """The seven-state walk that shows its state, with a family of questions about each end."""
    parents, actions, end = families.repeated(family, 2)
    questions = Questions(parents, actions, 6 * end, n_actions=2, n_observations=7)
    return Problem(name, random_walk(observable=True), questions)


CYCLE = Problem("6-cycle", cycle(6), Questions.chain(5))
SMALL_RING = Problem("5-ring", ring(5), Questions.tree(2, 3))
LARGE_RING = ring_with_lines(8)
WALK = Problem("random walk", random_walk(), Questions.tree(2, 4))
FLOAT_RESET = Problem("float-reset", float_reset(), Questions.tree(2, 3))
SEEN_TREE = _observable_walk("observable walk, tree", families.tree(2, 4))
SEEN_CHAIN = _observable_walk("observable walk, chain", families.chain(5))
