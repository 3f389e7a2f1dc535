"""The paper's three families of question network, each as its nodes' parents and actions."""

import numpy as np

from nexting.arrays import Ints
from nexting.errors import InputError
from nexting.networks.symbols import count
from nexting.networks.wiring import ANY, MAX_QUESTIONS, OBSERVATION

Family = tuple[Ints, Ints]


def chain(depth: int) -> Family:
    """Figure 4."""
    nodes = np.arange(count("depth", depth))
    return nodes - 1, np.full_like(nodes, ANY)


def tree(n_actions: int, depth: int) -> Family:
    """Figure 1, numbered level by level."""
    n_actions, size = count("n_actions", n_actions), 0
    for _ in range(count("depth", depth)):
        size = n_actions * (size + 1)
        _check_size(size, f"a tree of depth {depth} over {n_actions} actions")
    above, actions = np.divmod(np.arange(size), n_actions)
    return above - 1, actions


def lines(n_actions: int, depth: int) -> Family:
    """Figure 6, numbered level by level."""
    size = count("n_actions", n_actions) * count("depth", depth)
    _check_size(size, f"a set of {n_actions} lines of depth {depth}")
    nodes = np.arange(size)
    return np.maximum(nodes - n_actions, OBSERVATION), nodes % n_actions


def repeated(family: Family, copies: int) -> tuple[Ints, Ints, Ints]:
    """A copy of a family for each symbol or bit: parents, actions, and what each node asks."""
    size = len(family[0])
    _check_size(copies * size, f"a family of {size:,} for each of {copies:,} observations")
    parents, actions = (np.tile(column, copies) for column in family)
    asked = np.repeat(np.arange(copies), size)
    return np.where(parents == OBSERVATION, OBSERVATION, parents + asked * size), actions, asked


def _check_size(size: int, what: str) -> None:
    if size > MAX_QUESTIONS:
        raise InputError(f"{what} is past the limit of {MAX_QUESTIONS:,} questions; ask fewer")
