"""The worlds that `DiscoveringNetwork` is measured on, and the measure."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import nexting as nx
from nexting.arrays import Floats, Ints
from nexting.worlds import POMDP
from nexting.worlds.network_scores import steps_to_stay_solved

_EARLY_BIN_ENDS = (50, 100, 150, 200, 250, 300, 400, 500, 600, 800, 1000, 1250, 1500, 2000, 2500)


@dataclass(frozen=True)
class Case:
    """A world for each seed, and how long to run it."""

    name: str
    world: Callable[[int], POMDP]
    steps: int
    episode_length: int | None = None


def noisy_ring(n_states: int, noise: float) -> POMDP:
    """A ring whose sensor is wrong with the probability `noise`."""
    certain = np.eye(n_states)
    moves = [np.roll(certain, -1, axis=1), np.roll(certain, 1, axis=1)]
    shows_one = np.where(np.arange(n_states) == 0, 1 - noise, noise)
    return POMDP(moves, [np.column_stack([1 - shows_one, shows_one])] * 2, certain[0])


def permutation_automaton(n_states: int, seed: int) -> POMDP:
    """Each of two actions permutes the states, and each state shows one of two symbols.

    It is drawn again until every state can be reached, and told from the others.
    """
    random = np.random.default_rng([seed, n_states])
    certain = np.eye(n_states)
    while True:
        moves = [certain[random.permutation(n_states)] for _ in range(2)]
        world = POMDP(moves, [np.eye(2)[random.integers(2, size=n_states)]] * 2, certain[0])
        if world.linear_dimension() == n_states:
            return world


def sparse_pomdp(n_states: int, seed: int) -> POMDP:
    """Two actions and three symbols. Each row of probabilities has two outcomes, drawn at random.

    It is drawn again until every state can be reached from every other, and told from the others.
    """
    random = np.random.default_rng([seed, n_states])

    def rows(count: int, length: int) -> Floats:
        table = np.zeros((count, length))
        for row in table:
            row[random.choice(length, 2, replace=False)] = random.dirichlet([1, 1])
        return table

    while True:
        moves = [rows(n_states, n_states) for _ in range(2)]
        world = POMDP(moves, [rows(n_states, 3)] * 2)
        is_connected = np.linalg.matrix_power(np.eye(n_states) + sum(moves), n_states).all()
        if is_connected and world.linear_dimension() == n_states:
            return world


def cases() -> list[Case]:
    """The published POMDP files are left out unless NEXTING_TEST_DATA names their folder."""
    listed = [
        Case("6-cycle", lambda seed: nx.worlds.cycle(6), 1_000),
        Case("5-ring", lambda seed: nx.worlds.ring(5), 1_000),
        Case("8-ring", lambda seed: nx.worlds.ring(8), 2_000),
        Case("10-ring", lambda seed: nx.worlds.ring(10), 2_000),
        Case("12-ring", lambda seed: nx.worlds.ring(12), 4_000),
        Case("14-ring", lambda seed: nx.worlds.ring(14), 6_000),
        Case("20-cycle", lambda seed: nx.worlds.cycle(20), 3_000),
        Case("noisy 8-ring", lambda seed: noisy_ring(8, 0.1), 3_000),
        Case("float-reset", lambda seed: nx.worlds.float_reset(), 2_000),
        Case("automaton", lambda seed: permutation_automaton(20, seed), 1_500),
        Case("sparse POMDP", lambda seed: sparse_pomdp(5, seed), 5_000),
        Case("noise", lambda seed: POMDP(np.ones((2, 1, 1)), np.full((2, 1, 2), 0.5)), 3_000),
    ]
    if folder := os.environ.get("NEXTING_TEST_DATA"):

        def read(name: str) -> Callable[[int], POMDP]:
            return lambda seed: nx.worlds.read_pomdp(Path(folder, "pomdp", name))

        listed += [
            Case("tiger", read("tiger.original.pomdp"), 6_000),
            Case("cheese", read("cheese.95.POMDP"), 4_000, 50),
            Case("4x3", read("4x3.POMDP"), 10_000, 50),
            Case("network", read("network.POMDP"), 4_000, 50),
            Case("shuttle", read("shuttle.POMDP"), 4_000, 50),
        ]
    return listed


def exact_tables(world: POMDP, steps: nx.worlds.Experience) -> Floats:
    """P(next observation | action) from the exact belief, after each step."""
    shape = (world.n_observations, world.n_actions)
    questions = nx.QuestionNetwork.tree(world.n_actions, 1, n_observations=world.n_observations)
    beliefs = world.beliefs(steps.actions, steps.observations, starts=steps.starts)
    return (beliefs @ world.answers(questions)).reshape(-1, *shape).transpose(0, 2, 1)


def bin_ends(steps: int) -> Ints:
    """Bins widen from 50 steps to 1,000."""
    ends = np.append(_EARLY_BIN_ENDS, np.arange(3_000, steps + 1, 1_000))
    return ends[ends <= steps]


def steps_needed(tables: Floats, exact: Floats) -> float:
    """The end of the first bin from which the RMSE stays below 0.05, or infinity."""
    ends = bin_ends(len(tables))
    squares = ((tables - exact) ** 2).mean(axis=(1, 2))
    errors = np.sqrt([part.mean() for part in np.split(squares, ends)[:-1]])
    return steps_to_stay_solved(ends, errors)
