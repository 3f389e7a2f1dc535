"""Question networks: what each node of a TD network is asked to predict, and its true answer.

Figures are those of Tanner and Sutton (2005), https://doi.org/10.1145/1102351.1102463. A node that
keeps its action for several steps asks about an *option*: Sutton, Rafols and Koop (2005), "Temporal
abstraction in temporal-difference networks", NIPS 18.
"""

import copy
import itertools
import math
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.networks.symbols import (
    BIT,
    MAX_SYMBOLS,
    Names,
    Steps,
    checked_count,
    checked_names,
    checked_steps,
)

MAX_QUESTIONS = 10_000
OBSERVATION = -1  # The parent of a node that asks about the next observation.
ANY = -1  # The condition that every action meets.

COMPASS_ACTIONS = ("forward", "left", "right")
COMPASS_COLOURS = ("white", "orange", "yellow", "red", "blue", "green")

_KNOWN_ENOUGH = 0.999  # An outcome is given where the steps that followed show this much of it.
_NEGLIGIBLE = 1e-100  # A decaying sum is cut off here, before it becomes subnormal and slow.


class Wiring(NamedTuple):
    """A question network, with one entry a node in each array.

    An observation is a row of channels: one that holds a symbol, or one for each bit.

    Attributes:
        parent: The node's parent, or `OBSERVATION`.
        action: The action that the node is conditional on, or `ANY`.
        channel: The channel of the future observation that the node asks about.
        value: The node asks whether that channel will hold this value.
        until: `[node, channel, value]`: whether the node stops when the channel holds the value.
        gamma: The chance that the node otherwise goes on for another step.
        has_option: Whether the node or one of its ancestors may go on.
        n_values: How many values a channel can hold.
    """

    parent: Ints
    action: Ints
    channel: Ints
    value: Ints
    until: Bools
    gamma: Floats
    has_option: Bools
    n_actions: int
    n_channels: int
    n_values: int


class QuestionNetwork:
    """A single-target question network of up to 10,000 nodes.

    Node i asks: if the next action is `actions[i]`, what will node `parents[i]` say then? A node
    with no parent asks about the observation. With `until` or `gamma`, the action is kept until
    the node stops, and the question is about that step.

    Args:
        parents: Each node's parent. None or -1 stands for the observation.
        actions: The action that each node is conditional on. None or -1 stands for any action.
        observations: The symbol, or with `n_bits` the bit, that each node asks about. A node
            with a parent may give None. The default is the symbol 1, or bit 0.
        until: For each node, None or the symbols at which it stops. With `n_bits` they are bits,
            and it stops when any of them is on.
        gamma: For each node, or for all, the chance of going on after any other step. The
            default, or None, is 1 with `until` and 0 without.
        n_actions: How many actions the world has, if more than `actions` mentions.
        n_observations: How many symbols it has, if more than two and than are mentioned.
        n_bits: Makes an observation a vector of this many bits, in place of one symbol.

    Examples:
        >>> questions = QuestionNetwork(parents=[None, 0], actions=[1, 0])
        >>> questions.actions(1), questions.observation(1)
        ((0, 1), 1)
        >>> questions.named(actions=["left", "right"]).describe(1)
        'after left, right: is the observation 1?'
        >>> QuestionNetwork([None], [0], [2], until=[[1, 2]]).named(actions=["go"]).describe(0)
        'after go until not 0: is the observation 2?'
    """

    def __init__(
        self,
        parents: Iterable[int | None],
        actions: Iterable[int | None] | None = None,
        observations: Iterable[int | None] | None = None,
        *,
        until: Iterable[Iterable[int] | int | None] | None = None,
        gamma: Iterable[float | None] | float | None = None,
        n_actions: int | None = None,
        n_observations: int | None = None,
        n_bits: int | None = None,
    ) -> None:
        n_actions = None if n_actions is None else checked_count("n_actions", n_actions)
        n_asked = _observation_count(n_observations, n_bits)
        parent = _node_numbers("parent", parents, None, MAX_QUESTIONS)
        action = _node_numbers("action", actions, len(parent), n_actions or MAX_SYMBOLS)
        asked = _node_numbers("observation", observations, len(parent), n_asked or MAX_SYMBOLS)
        self._until, gammas = _stopping_rules(until, gamma, len(parent), n_asked or MAX_SYMBOLS)
        self._depths, roots = _depths_and_roots(parent)

        self._asked = np.where(asked[roots] < 0, 0 if n_bits else 1, asked[roots])
        if (conflicts := np.flatnonzero((asked >= 0) & (asked != self._asked))).size:
            node = conflicts[0]
            raise InputError(
                f"node {node} has observation {asked[node]}, but its parents end in "
                f"{self._asked[node]}; give that, or None"
            )

        self._bits = n_bits is not None
        n_symbols = n_asked or max(2, int(self._last_symbols().max()) + 1)
        n_actions = n_actions or max(1, int(action.max()) + 1)
        self._action_names = checked_names("action", None, n_actions)
        self._observation_names = checked_names("observation", None, n_symbols)
        n_channels, n_values = (n_symbols, 2) if self._bits else (1, n_symbols)
        stops = np.zeros((len(parent), n_channels, n_values), bool)
        by_symbol = stops[:, :, 1] if self._bits else stops[:, 0]
        for node, ending in enumerate(self._until):
            by_symbol[node, ending] = True
        has_option = gammas > 0
        for node in np.argsort(self._depths):
            has_option[node] |= parent[node] != OBSERVATION and has_option[parent[node]]
        self._wiring = Wiring(
            parent=parent,
            action=action,
            channel=self._asked if self._bits else np.zeros_like(parent),
            value=np.ones_like(parent) if self._bits else self._asked,
            until=stops,
            gamma=gammas,
            has_option=has_option,
            n_actions=n_actions,
            n_channels=n_channels,
            n_values=n_values,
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
        nodes = np.arange(checked_count("depth", depth))
        return cls._repeated(nodes - 1, np.full_like(nodes, ANY), n_actions, n_observations, n_bits)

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
        n_actions = checked_count("n_actions", n_actions)
        size = 0
        for _ in range(checked_count("depth", depth)):
            size = n_actions * (size + 1)
            _check_size(size, f"a tree of depth {depth} over {n_actions} actions")
        parents, actions = np.divmod(np.arange(size), n_actions)  # Level by level.
        return cls._repeated(parents - 1, actions, n_actions, n_observations, n_bits)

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
        size = checked_count("n_actions", n_actions) * checked_count("depth", depth)
        _check_size(size, f"a set of {n_actions} lines of depth {depth}")
        nodes = np.arange(size)  # Level by level.
        parents = np.maximum(nodes - n_actions, OBSERVATION)
        return cls._repeated(parents, nodes % n_actions, n_actions, n_observations, n_bits)

    @classmethod
    def compass(cls) -> Self:
        """The 40 questions of Compass World: eight for each colour of a wall, in turn.

        With J for "forward until a colour shows", they ask whether that colour is seen after
        F, L, R, J, LJ, RJ, JLJ and JRJ. So the five J questions are the nodes `3::8`.
        """
        forward, left, right = range(len(COMPASS_ACTIONS))
        colours = range(1, len(COMPASS_COLOURS))
        parents = np.array([OBSERVATION] * 4 + [3, 3, 4, 5])
        actions = np.array([forward, left, right, forward, left, right, forward, forward])
        until = [None, None, None, colours, None, None, colours, colours]
        nodes = _copies(parents, actions, colours)
        questions = cls(*nodes, until=until * len(colours))
        return questions.named(actions=COMPASS_ACTIONS, observations=COMPASS_COLOURS)

    @classmethod
    def _repeated(
        cls,
        parents: Ints,
        actions: Ints,
        n_actions: int,
        n_observations: int | None,
        n_bits: int | None,
    ) -> Self:
        count = _observation_count(n_observations, n_bits)
        nodes = _copies(parents, actions, [1] if count is None else range(count))
        return cls(*nodes, n_actions=n_actions, n_observations=n_observations, n_bits=n_bits)

    def __len__(self) -> int:
        return len(self._depths)

    def __repr__(self) -> str:
        unit = "steps or options" if self._has_options else "steps"
        return f"<{len(self)} questions, up to {self.depth} {unit} ahead>"

    @property
    def depth(self) -> int:
        """How many steps ahead the longest question asks. An option counts as one."""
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
        taken = self._wiring.action[self._course(node)].tolist()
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
        steps = [self._option_words(each) for each in self._course(node)]
        if set(steps) == {"any action"} and set(self.actions(node)) == {None}:
            steps = ["1 step" if len(steps) == 1 else f"{len(steps)} steps"]
        name = self._observation_names[self.observation(node)]
        asked = f"bit {name} on" if self._bits else f"the observation {name}"
        return f"after {', '.join(steps)}: is {asked}?"

    def outcomes(
        self, actions: ArrayLike | None, observations: ArrayLike, *, starts: ArrayLike | None = None
    ) -> Floats:
        """What really followed each step, to compare with the answers that a network's `run` gave.

        An entry is 1 or 0 where the question's actions were taken next, within the episode and the
        block. It is NaN elsewhere. With a `gamma` below 1, it is the mean over the steps at which
        the question may stop, if the actions were kept until it has stopped with the chance 0.999.
        """
        steps = self._steps(actions, observations, starts)
        return self._fill_outcomes(steps, np.zeros((2, len(self))))

    def _outcome_blocks(self, steps: Steps, length: int) -> Iterator[tuple[Steps, Floats]]:
        """The steps a block at a time, with the outcomes that `outcomes` gives for all of them.

        An option may end many blocks later. So a first pass, from the last block to the first,
        keeps what follows each block. Blocks are long enough for that to take little memory.
        """
        length = max(length, math.isqrt(len(steps.actions)))
        blocks = [steps.part(slice(t, t + length)) for t in range(0, len(steps.actions), length)]
        following = [np.zeros((2, len(self)))]
        for block in blocks[:0:-1]:
            following.append(following[-1].copy())
            self._fill_outcomes(block, following[-1])
        for block in blocks:
            yield block, self._fill_outcomes(block, following.pop())

    def _fill_outcomes(self, steps: Steps, following: Floats) -> Floats:
        outcomes = np.empty((len(steps.actions), len(self)))
        _follow_back(self._wiring, steps, following, np.empty_like(following), outcomes)
        return outcomes

    def _steps(
        self,
        actions: Any,
        observations: Any,
        starts: Any = None,
        learn: Any = True,
        block: bool = True,
    ) -> Steps:
        """A block of steps, or one step, checked."""
        names = (self._action_names, BIT if self._bits else self._observation_names)
        width = (self._wiring.n_channels,) if self._bits else ()
        return checked_steps(actions, observations, starts, learn, *names, block, width)

    @property
    def _has_options(self) -> bool:
        return bool(self._wiring.has_option.any())

    def _last_symbols(self) -> Ints:
        """The largest symbol or bit that each node names."""
        return np.maximum(self._asked, [max(ending, default=0) for ending in self._until])

    def _check_fit(self, n_actions: int, n_observations: int, owner: str) -> None:
        """Refuse questions that a world or network with these sizes cannot answer."""
        if self._bits:
            raise InputError(f"the questions are about bits, and this {owner} has symbols")
        for what, named, size in (
            ("action", self._wiring.action, n_actions),
            ("observation", self._last_symbols(), n_observations),
        ):
            node = named.argmax()
            if named[node] >= size:
                raise InputError(
                    f"node {node} names {what} {named[node]}; this {owner}'s end at {size - 1}"
                )

    def _answers_by_state(self, transitions: Floats, emissions: Floats, policy: Floats) -> Floats:
        """The answers u from each state of a hidden-state model, as `[node, state]`.

        Let C[s, s′] be the chance of reaching s′ and going on, and r[s] the expected target where
        the node stops after one step. Then u = r + C u.

        Args:
            transitions: `[action, state left, state reached]`.
            emissions: `[action, state left, state reached, symbol]`. Either of the first two axes
                may have length 1.
            policy: The chance of each action, where a question leaves it open.
        """
        wiring = self._wiring
        n_actions, n_states, _ = transitions.shape
        next_symbol = np.einsum("ast,asto->aso", transitions, emissions)
        answers = np.empty((len(self), n_states))
        for node in np.argsort(self._depths):
            is_open = wiring.action[node] == ANY
            taken = slice(None) if is_open else slice(wiring.action[node], wiring.action[node] + 1)
            chances = policy if is_open else np.ones(1)
            beta = np.full(emissions.shape[-1], 1 - wiring.gamma[node])  # For each symbol.
            beta[self._until[node]] = 1
            stopping = transitions[taken]
            if wiring.gamma[node]:
                shown = np.broadcast_to(emissions, (n_actions, *emissions.shape[1:]))[taken]
                stopping = stopping * (shown @ beta)
            if wiring.parent[node] == OBSERVATION:
                by_action = next_symbol[taken, :, wiring.value[node]] * beta[wiring.value[node]]
            else:
                by_action = (stopping * answers[wiring.parent[node]]).sum(axis=2)
            answers[node] = chances @ by_action
            if wiring.gamma[node]:
                going_on = np.tensordot(chances, transitions[taken] * (shown @ (1 - beta)), 1)
                _check_stops(node, going_on, chances @ stopping.sum(axis=2) > 0)
                answers[node] = np.linalg.solve(np.eye(n_states) - going_on, answers[node]).clip(
                    0, 1
                )
        return answers

    def _node(self, node: int) -> int:
        return checks.whole_number("node", node, 0, len(self) - 1)

    def _course(self, node: int) -> list[int]:
        """A node and its ancestors, whose actions are taken in that order."""
        course = [self._node(node)]
        while (parent := self._wiring.parent[course[-1]]) != OBSERVATION:
            course.append(parent)
        return course

    def _option_words(self, node: int) -> str:
        """A node's own action, and when it stops."""
        action = self._wiring.action[node]
        words = "any action" if action == ANY else self._action_names[action]
        return " ".join([words, *self._stopping_words(node)])

    def _stopping_words(self, node: int) -> list[str]:
        gamma = self._wiring.gamma[node]
        names = [self._observation_names[symbol] for symbol in self._until[node]]
        ending = " or ".join(names)
        if self._bits:
            ending = f"bit {ending} is on"
        elif len(self._observation_names) - 1 == len(names) > 1:
            (other,) = set(self._observation_names) - set(names)
            ending = f"not {other}"
        words = [f"until {ending}"] if names and gamma else []
        return [*words, f"(gamma {gamma:.12g})"] if 0 < gamma < 1 else words

    def _state(self) -> State:
        return {
            "parents": self._wiring.parent,
            "actions": self._wiring.action,
            "observations": self._asked,
            "until": [ending or None for ending in self._until],
            "gamma": self._wiring.gamma,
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
            until=state.value("until"),
            gamma=state.value("gamma"),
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


def _node_entries(name: str, given: Any, size: int | None) -> list[Any]:
    """One entry for each node. `size` is their number, unless this list decides it."""
    if given is None and size is not None:
        return [None] * size
    if not checks.is_many(given):
        raise InputError(f"{name} is {reprlib.repr(given)}; give a list with one for each node")
    listed = list(itertools.islice(given, MAX_QUESTIONS + 1))
    if size is None and not 1 <= len(listed) <= MAX_QUESTIONS:
        raise InputError(f"{name} must list from 1 to {MAX_QUESTIONS:,} nodes")
    if size is not None and len(listed) != size:
        raise InputError(f"{name} has {len(listed):,} entries for {size:,} nodes; give one each")
    return listed


def _node_numbers(what: str, given: Any, size: int | None, limit: int) -> Ints:
    """One whole number below `limit` for each node, with -1 for None."""
    checked = [
        checks.whole_number(f"the {what} of node {node}", -1 if v is None else v, -1, limit - 1)
        for node, v in enumerate(_node_entries(f"{what}s", given, size))
    ]
    return np.array(checked, np.int64)


def _stopping_rules(
    until: Any, gamma: Any, size: int, limit: int
) -> tuple[list[list[int]], Floats]:
    """For each node, the symbols below `limit` at which it stops, and its chance of going on."""
    gammas = _node_entries("gamma", gamma if checks.is_many(gamma) else [gamma] * size, size)
    endings = []
    for node, entry in enumerate(_node_entries("until", until, size)):
        given = [] if entry is None else entry if checks.is_many(entry) else [entry]
        name = f"a symbol in the until of node {node}"
        some = itertools.islice(given, MAX_SYMBOLS + 1)
        endings.append(sorted({checks.whole_number(name, each, 0, limit - 1) for each in some}))
        chance = float(entry is not None) if gammas[node] is None else gammas[node]
        gammas[node] = checks.number(f"the gamma of node {node}", chance, 0, 1)
        if gammas[node] == 1 and not endings[node]:
            raise InputError(
                f"node {node} can never stop; give it a symbol in until, or a gamma below 1"
            )
    return endings, np.array(gammas)


def _depths_and_roots(parent: Ints) -> tuple[Ints, Ints]:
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


def _copies(parents: Ints, actions: Ints, asked: Sequence[int]) -> tuple[Ints, Ints, Ints]:
    """A copy of a family for each symbol or bit: each node's parent, action, and symbol or bit."""
    size = len(parents)
    _check_size(len(asked) * size, f"a family of {size:,} for each of {len(asked):,} observations")
    firsts = size * np.arange(len(asked))[:, None]
    parents = np.where(parents == OBSERVATION, OBSERVATION, parents + firsts)
    return parents.ravel(), np.tile(actions, len(asked)), np.repeat(asked, size)


def _check_size(size: int, what: str) -> None:
    if size > MAX_QUESTIONS:
        raise InputError(f"{what} is past the limit of {MAX_QUESTIONS:,} questions; ask fewer")


def _check_stops(node: int, going_on: Floats, may_stop: Bools) -> None:
    """Refuse an option unless each state leads to one from which it may stop."""
    newest = may_stop
    while newest.any():
        newest = going_on[:, newest].any(axis=1) & ~may_stop
        may_stop = may_stop | newest
    if not may_stop.all():
        raise InputError(
            f"node {node} can never stop from state {may_stop.argmin()} of this world; "
            "give it more symbols in until, or a gamma below 1"
        )


# One step of a question, for kernels.


@helper
def condition_met(wiring: Wiring, node: int, action: int) -> bool:
    """Figure 3's checkCondition."""
    return bool(wiring.action[node] == action or wiring.action[node] == ANY)


@helper
def continuation(wiring: Wiring, node: int, observation: Ints) -> float:
    """γ = 1 − β, the chance that the node goes on after this step. In the paper it is always 0."""
    if wiring.gamma[node] > 0:
        for channel in range(wiring.n_channels):
            if wiring.until[node, channel, observation[channel]]:
                return 0.0
    return float(wiring.gamma[node])


@helper
def target(wiring: Wiring, node: int, gamma: float, answers: Floats, observation: Ints) -> float:
    """Equation 3: the new answer of the node's parent, or the observation itself.

    With the chance γ the node goes on, and the target is its own new answer.
    """
    if wiring.parent[node] == OBSERVATION:
        stopped = 1.0 if observation[wiring.channel[node]] == wiring.value[node] else 0.0
    else:
        stopped = answers[wiring.parent[node]]
    return float((1 - gamma) * stopped + gamma * answers[node]) if gamma else stopped


@kernel
def _follow_back(
    wiring: Wiring, steps: Steps, following: Floats, scratch: Floats, outcomes: Floats
) -> None:
    """Fill in the outcomes, `[step, node]`, from the last step to the first.

    An outcome is the target of the outcomes one step later. `following` is `[2, node]`: the part of
    each outcome that the later steps show, and the share of the whole that they show. It is given
    for the last step, and is left as it is for the step before the first.
    """
    shown = following[0]
    share = following[1]
    for t in range(len(outcomes) - 1, -1, -1):
        for node in range(len(shown)):
            is_known = share[node] >= _KNOWN_ENOUGH
            outcomes[t, node] = shown[node] / share[node] if is_known else np.nan
            scratch[0, node] = scratch[1, node] = 0.0
            if condition_met(wiring, node, steps.actions[t]) and not steps.starts[t]:
                gamma = continuation(wiring, node, steps.observations[t])
                parent = wiring.parent[node]
                if_stopped = 1.0 if parent == OBSERVATION else share[parent]
                scratch[0, node] = target(wiring, node, gamma, shown, steps.observations[t])
                scratch[1, node] = (1 - gamma) * if_stopped + gamma * share[node]
        for node in range(len(shown)):
            shown[node] = scratch[0, node] if scratch[0, node] > _NEGLIGIBLE else 0.0
            share[node] = scratch[1, node]
