"""Question networks: what each node of a TD network is asked to predict."""

import copy
import itertools
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.networks.symbols import (
    BIT,
    MAX_SYMBOLS,
    Names,
    checked_count,
    checked_names,
    mask,
    symbols,
)

MAX_QUESTIONS = 10_000
OBSERVATION = -1  # The parent of a node that asks about the next observation.
ANY = -1  # The condition that every action meets.


class Wiring(NamedTuple):
    """A question network, with one entry a node in each array.

    An observation is a row of channels: one that holds a symbol, or one for each bit.

    Attributes:
        parent: The node's parent, or `OBSERVATION`.
        action: The action that the node is conditional on, or `ANY`.
        channel: The channel of the future observation that the node asks about.
        value: The node asks whether that channel will hold this value.
        n_values: How many values a channel can hold.
    """

    parent: Ints
    action: Ints
    channel: Ints
    value: Ints
    n_actions: int
    n_channels: int
    n_values: int


class Family(NamedTuple):
    """Each node's parent, and the action that it is conditional on."""

    parents: Ints
    actions: Ints


class QuestionNetwork:
    """A single-target question network.

    See section 1 of Tanner and Sutton (2005), https://doi.org/10.1145/1102351.1102463.

    Node i asks: if the next action is `actions[i]`, what will node `parents[i]` say then? A node
    with no parent asks about the next observation. There may be up to 10,000 nodes.

    Args:
        parents: Each node's parent. None or -1 stands for the observation.
        actions: The action that each node is conditional on. None or -1 stands for any action.
        observations: The symbol, or with `n_bits` the bit, that each node asks about. A node
            with a parent may give None. The default is the symbol 1, or bit 0.
        n_actions: How many actions the world has, if more than `actions` mentions.
        n_observations: How many symbols it has, if more than two and than `observations` mentions.
        n_bits: Makes an observation a vector of this many bits, in place of one symbol.

    Examples:
        >>> questions = QuestionNetwork(parents=[None, 0], actions=[1, 0])
        >>> questions.actions(1), questions.observation(1)
        ((0, 1), 1)
        >>> questions.named(actions=["left", "right"]).describe(1)
        'after left, right: is the observation 1?'
    """

    def __init__(
        self,
        parents: Iterable[int | None],
        actions: Iterable[int | None] | None = None,
        observations: Iterable[int | None] | None = None,
        *,
        n_actions: int | None = None,
        n_observations: int | None = None,
        n_bits: int | None = None,
    ) -> None:
        n_actions = None if n_actions is None else checked_count("n_actions", n_actions)
        n_asked = _observation_count(n_observations, n_bits)
        parent = node_entries("parent", parents, None, MAX_QUESTIONS)
        action = node_entries("action", actions, len(parent), n_actions or MAX_SYMBOLS)
        asked = node_entries("observation", observations, len(parent), n_asked or MAX_SYMBOLS)
        self._depths, roots = depths_and_roots(parent)

        self._asked = np.where(asked[roots] < 0, 0 if n_bits else 1, asked[roots])
        if (conflicts := np.flatnonzero((asked >= 0) & (asked != self._asked))).size:
            node = conflicts[0]
            raise InputError(
                f"node {node} has observation {asked[node]}, but its parents end in "
                f"{self._asked[node]}; give that, or None"
            )

        self._bits = n_bits is not None
        n_symbols = n_asked or max(2, int(self._asked.max()) + 1)
        n_actions = n_actions or max(1, int(action.max()) + 1)
        self._action_names = checked_names("action", None, n_actions)
        self._observation_names = checked_names("observation", None, n_symbols)
        self._wiring = Wiring(
            parent=parent,
            action=action,
            channel=self._asked if self._bits else np.zeros_like(parent),
            value=np.ones_like(parent) if self._bits else self._asked,
            n_actions=n_actions,
            n_channels=n_symbols if self._bits else 1,
            n_values=2 if self._bits else n_symbols,
        )

    @classmethod
    def chain(
        cls,
        depth: int,
        *,
        n_actions: int = 1,
        n_observations: int | None = None,
        n_bits: int | None = None,
    ) -> Self:
        """What is observed 1, 2, …, `depth` steps from now, whatever the actions (Figure 4).

        With `n_observations` or `n_bits`, here and in `tree` and `lines`, the whole family is
        repeated for each symbol or bit in turn.
        """
        return cls._from_family(chain_family(depth), n_actions, n_observations, n_bits)

    @classmethod
    def tree(
        cls,
        n_actions: int,
        depth: int,
        *,
        n_observations: int | None = None,
        n_bits: int | None = None,
    ) -> Self:
        """What is observed after each sequence of up to `depth` actions (Figure 1)."""
        return cls._from_family(tree_family(n_actions, depth), n_actions, n_observations, n_bits)

    @classmethod
    def lines(
        cls,
        n_actions: int,
        depth: int,
        *,
        n_observations: int | None = None,
        n_bits: int | None = None,
    ) -> Self:
        """What is observed after one action is repeated up to `depth` times (Figure 6)."""
        return cls._from_family(lines_family(n_actions, depth), n_actions, n_observations, n_bits)

    @classmethod
    def _from_family(
        cls, family: Family, n_actions: int, n_observations: int | None, n_bits: int | None
    ) -> Self:
        copies = _observation_count(n_observations, n_bits)
        nodes = family if copies is None else repeated(family, copies)
        return cls(*nodes, n_actions=n_actions, n_observations=n_observations, n_bits=n_bits)

    def __len__(self) -> int:
        return len(self._depths)

    def __repr__(self) -> str:
        return f"<{len(self)} questions, up to {self.depth} steps ahead>"

    @property
    def depth(self) -> int:
        """How many steps ahead the longest question asks."""
        return int(self._depths.max())

    @property
    def n_actions(self) -> int:
        """How many actions the world has."""
        return len(self._action_names)

    @property
    def action_names(self) -> Names:
        """The actions' names, which are numerals unless `named` gave others."""
        return self._action_names

    @property
    def observation_names(self) -> Names:
        """The names of the symbols, or of the bits."""
        return self._observation_names

    def actions(self, node: int) -> tuple[int | None, ...]:
        """The actions of a node's question, in the order taken. None stands for any action."""
        node = self._node(node)
        taken = []
        while node != OBSERVATION:
            taken.append(int(self._wiring.action[node]))
            node = self._wiring.parent[node]
        return tuple(None if action == ANY else action for action in taken)

    def observation(self, node: int) -> int:
        """The symbol, or the index of the bit, that a node's question asks about."""
        return int(self._asked[self._node(node)])

    def named(
        self, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
    ) -> Self:
        """The same questions, with words for the actions and for the symbols or bits."""
        named = copy.copy(self)
        if actions is not None:
            named._action_names = checked_names("action", actions, self.n_actions)
        if observations is not None:
            size = len(self._observation_names)
            named._observation_names = checked_names("observation", observations, size)
        return named

    def describe(self, node: int) -> str:
        """A node's question in words."""
        steps = [self._action_words(action) for action in self.actions(node)]
        if all(action is None for action in self.actions(node)):
            steps = ["1 step" if len(steps) == 1 else f"{len(steps)} steps"]
        return f"after {', '.join(steps)}: is {self._observation_words(node)}?"

    def outcomes(
        self, actions: ArrayLike | None, observations: ArrayLike, *, starts: ArrayLike | None = None
    ) -> Floats:
        """What really followed each step, to compare with the answers that a network's `run` gave.

        An entry is 1 or 0 where the question's actions were taken next, within the episode and the
        block. It is NaN elsewhere.
        """
        taken, seen = self._experience(actions, observations, block=True)
        opens = mask("starts", False if starts is None else starts, len(taken))
        return realised_outcomes(self._wiring, self._depths, taken, seen, opens)

    def _experience(self, actions: Any, observations: Any, block: bool) -> tuple[Ints, Ints]:
        """One step or a block, checked, as `(T,)` actions and `(T, channels)` observations."""
        plural = "s" if block else ""
        time = (None,) if block else ()
        n_channels = self._wiring.n_channels
        names = BIT if self._bits else self._observation_names
        shape = (*time, n_channels) if self._bits else time
        seen = symbols("observation" + plural, observations, names, shape)
        taken = symbols("action" + plural, actions, self._action_names, seen.shape[: len(time)])
        return taken.reshape(-1), seen.reshape(-1, n_channels)

    def _check_fit(self, n_actions: int, n_observations: int, owner: str) -> None:
        """Refuse questions that a world or network with these sizes cannot answer."""
        if self._bits:
            raise InputError(f"the questions are about bits, and this {owner} has symbols")
        for what, asked, size in (
            ("action", self._wiring.action.max(), n_actions),
            ("observation", self._wiring.value.max(), n_observations),
        ):
            if asked >= size:
                raise InputError(
                    f"a question names {what} {asked}; this {owner}'s end at {size - 1}"
                )

    def _answers_by_state(self, transitions: Floats, next_symbol: Floats) -> Floats:
        """The answers from each state of a hidden-state model, as `[node, state]`.

        Args:
            transitions: `[action, state left, state reached]`.
            next_symbol: P(symbol | action, state left), as `[action, state left, symbol]`.
        """
        wiring = self._wiring
        answers = np.empty((len(self), transitions.shape[1]))
        for node in np.argsort(self._depths):
            action = wiring.action[node]
            taken = slice(None) if action == ANY else slice(action, action + 1)
            if wiring.parent[node] == OBSERVATION:
                by_action = next_symbol[taken, :, wiring.value[node]]
            else:
                by_action = (transitions[taken] * answers[wiring.parent[node]]).sum(axis=2)
            answers[node] = by_action.mean(axis=0)
        return answers

    def _node(self, node: int) -> int:
        return checks.whole_number("node", node, 0, len(self) - 1)

    def _action_words(self, action: int | None) -> str:
        return "any action" if action is None else self._action_names[action]

    def _observation_words(self, node: int) -> str:
        name = self._observation_names[self.observation(node)]
        return f"bit {name} on" if self._bits else f"the observation {name}"

    def _state(self) -> State:
        return {
            "parents": self._wiring.parent,
            "actions": self._wiring.action,
            "observations": self._asked,
            "action_names": self._action_names,
            "observation_names": self._observation_names,
            "bits": self._bits,
        }

    @classmethod
    def _restore(cls, state: Section) -> Self:
        actions = state.value("action_names", list)
        seen = state.value("observation_names", list)
        bits = state.value("bits", bool)
        keys = ("parents", "actions", "observations")
        return cls(
            *(state.array(key, (None,), np.int64) for key in keys),
            n_actions=len(actions),
            n_observations=None if bits else len(seen),
            n_bits=len(seen) if bits else None,
        ).named(actions=actions, observations=seen)


def _observation_count(n_observations: int | None, n_bits: int | None) -> int | None:
    if n_observations is not None and n_bits is not None:
        raise InputError("n_observations and n_bits are both given; give one of them")
    if n_bits is not None:
        return checked_count("n_bits", n_bits)
    return None if n_observations is None else checked_count("n_observations", n_observations, 2)


def node_entries(
    what: str, given: Iterable[int | None] | None, size: int | None, limit: int
) -> Ints:
    """One whole number below `limit` for each node, with -1 for None. `size` is the node count."""
    if given is None and size is not None:
        return np.full(size, -1)
    if not isinstance(given, Iterable):
        raise InputError(f"{what}s is {reprlib.repr(given)}; give a list with one for each node")
    listed = list(itertools.islice(given, MAX_QUESTIONS + 1))
    if size is None and not 1 <= len(listed) <= MAX_QUESTIONS:
        raise InputError(f"{what}s must list from 1 to {MAX_QUESTIONS:,} nodes")
    if size is not None and len(listed) != size:
        raise InputError(f"{what}s has {len(listed):,} entries for {size:,} nodes; give one each")
    checked = [
        checks.whole_number(f"the {what} of node {node}", -1 if v is None else v, -1, limit - 1)
        for node, v in enumerate(listed)
    ]
    return np.array(checked, np.int64)


def depths_and_roots(parent: Ints) -> tuple[Ints, Ints]:
    """How many steps ahead each node asks, and its ancestor whose parent is the observation."""
    if (unknown := np.flatnonzero(parent >= len(parent))).size:
        raise InputError(
            f"the parent of node {unknown[0]} is {parent[unknown[0]]}; "
            f"it must be a node from 0 to {len(parent) - 1}, or None"
        )
    is_root = parent == OBSERVATION
    ancestor = np.where(is_root, np.arange(len(parent)), parent)
    distance = np.where(is_root, 0, 1)
    for _ in range(len(parent).bit_length()):  # Each pass doubles the distance to the ancestor.
        distance = distance + distance[ancestor]
        ancestor = ancestor[ancestor]
    if (in_cycle := ancestor[~is_root[ancestor]]).size:
        raise InputError(
            f"node {in_cycle.min()} is its own ancestor; break the cycle, "
            "so that every node's parents lead to the observation"
        )
    return distance + 1, ancestor


def realised_outcomes(
    wiring: Wiring, depths: Ints, actions: Ints, observations: Ints, starts: Bools
) -> Floats:
    """`[step, node]`: 1 or 0 where the node's actions were taken next, and NaN elsewhere."""
    outcomes = np.full((len(depths), len(actions)), np.nan)
    for node in np.argsort(depths):
        parent = wiring.parent[node]
        action = wiring.action[node]
        if parent == OBSERVATION:
            after = observations[1:, wiring.channel[node]] == wiring.value[node]
        else:
            after = outcomes[parent, 1:]
        met = ~starts[1:] & ((actions[1:] == action) | (action == ANY))
        outcomes[node, :-1] = np.where(met, after, np.nan)
    return np.ascontiguousarray(outcomes.T)


# The three families of question network in Tanner and Sutton (2005), whose figures are named.


def chain_family(depth: int) -> Family:
    """Figure 4: one line of nodes, with no condition on the actions."""
    nodes = np.arange(checked_count("depth", depth))
    return Family(parents=nodes - 1, actions=np.full_like(nodes, ANY))


def tree_family(n_actions: int, depth: int) -> Family:
    """Figure 1: every node has a child for each action. Nodes are numbered level by level."""
    n_actions = checked_count("n_actions", n_actions)
    size = 0
    for _ in range(checked_count("depth", depth)):
        size = n_actions * (size + 1)
        _check_size(size, f"a tree of depth {depth} over {n_actions} actions")
    nodes = np.arange(size)
    return Family(parents=nodes // n_actions - 1, actions=nodes % n_actions)


def lines_family(n_actions: int, depth: int) -> Family:
    """Figure 6: a line of nodes for each action. Nodes are numbered level by level."""
    size = checked_count("n_actions", n_actions) * checked_count("depth", depth)
    _check_size(size, f"a set of {n_actions} lines of depth {depth}")
    nodes = np.arange(size)
    return Family(parents=np.maximum(nodes - n_actions, OBSERVATION), actions=nodes % n_actions)


def repeated(family: Family, copies: int) -> tuple[Ints, Ints, Ints]:
    """A copy of a family for each symbol or bit: each node's parent, action, and symbol or bit."""
    size = len(family.parents)
    _check_size(copies * size, f"a family of {size:,} for each of {copies:,} observations")
    asked = np.repeat(np.arange(copies), size)
    parents = np.tile(family.parents, copies)
    parents = np.where(parents == OBSERVATION, OBSERVATION, parents + asked * size)
    return parents, np.tile(family.actions, copies), asked


def _check_size(size: int, what: str) -> None:
    if size > MAX_QUESTIONS:
        raise InputError(f"{what} is past the limit of {MAX_QUESTIONS:,} questions; ask fewer")
