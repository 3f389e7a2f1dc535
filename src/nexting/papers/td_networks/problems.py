"""The worlds of the study, each with the questions asked about it."""

from dataclasses import dataclass

from nexting.networks import families
from nexting.networks.questions import QuestionNetwork
from nexting.worlds.pomdp import POMDP
from nexting.worlds.pomdp_examples import cycle, float_reset, random_walk, ring


@dataclass(frozen=True)
class Problem:
    """A world and its questions."""

    name: str
    world: POMDP
    questions: QuestionNetwork


def ring_with_lines(n_states: int) -> Problem:
    """Figure 6, at any size."""
    return Problem(f"{n_states}-ring", ring(n_states), QuestionNetwork.lines(2, n_states))


def _observable_walk(name: str, family: families.Family) -> Problem:
    """The seven-state walk that shows its state, with a family of questions about each end."""
    parents, actions, end = families.repeated(family, 2)
    questions = QuestionNetwork(parents, actions, 6 * end, n_actions=2, n_observations=7)
    return Problem(name, random_walk(observable=True), questions)


CYCLE = Problem("6-cycle", cycle(6), QuestionNetwork.chain(5))
SMALL_RING = Problem("5-ring", ring(5), QuestionNetwork.tree(2, 3))
LARGE_RING = ring_with_lines(8)
WALK = Problem("random walk", random_walk(), QuestionNetwork.tree(2, 4))
FLOAT_RESET = Problem("float-reset", float_reset(), QuestionNetwork.tree(2, 3))
SEEN_TREE = _observable_walk("observable walk, tree", families.tree(2, 4))
SEEN_CHAIN = _observable_walk("observable walk, chain", families.chain(5))
