"""The three families of question network in Tanner and Sutton (2005), whose figures are named."""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Ints
from nexting.errors import InputError
from nexting.networks.symbols import checked_count
from nexting.networks.wiring import ANY, MAX_QUESTIONS, OBSERVATION


class Family(NamedTuple):
    """Each node's parent, and the action that it is conditional on."""

    parents: Ints
    actions: Ints


def chain(depth: int) -> Family:
    """Figure 4: one line of nodes, with no condition on the actions."""
    nodes = np.arange(checked_count("depth", depth))
    return Family(parents=nodes - 1, actions=np.full_like(nodes, ANY))


def tree(n_actions: int, depth: int) -> Family:
    """Figure 1: every node has a child for each action. Nodes are numbered level by level."""
    n_actions = checked_count("n_actions", n_actions)
    size = 0
    for _ in range(checked_count("depth", depth)):
        size = n_actions * (size + 1)
        _check_size(size, f"a tree of depth {depth} over {n_actions} actions")
    nodes = np.arange(size)
    return Family(parents=nodes // n_actions - 1, actions=nodes % n_actions)


def lines(n_actions: int, depth: int) -> Family:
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
