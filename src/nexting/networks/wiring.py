"""A question network as plain arrays, and the checks that make them safe to follow."""

import itertools
import reprlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.errors import InputError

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
