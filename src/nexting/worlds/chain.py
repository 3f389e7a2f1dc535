"""Markov chains with rewards: drawing a path, and where a path spends its time."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import kernel

MAX_STEPS = 10_000_000


@dataclass(frozen=True, eq=False)
class Chain:
    """k states and a terminal one, numbered k, after which a path begins again at `start`.

    Attributes:
        transitions: `(k, k + 1)` probabilities.
        rewards: `(k, k + 1)` expected rewards.
        noise: The standard deviation of a reward.
    """

    transitions: Floats
    rewards: Floats
    noise: float
    start: int

    def path(self, steps: int, seed: int | tuple[int, ...]) -> tuple[Ints, Floats, Bools]:
        """States, rewards and starts of `steps` transitions, and a row to open each episode."""
        moves, noises = np.random.default_rng(seed).spawn(2)
        bounds = np.cumsum(self.transitions, axis=1)
        origins, arrivals = np.empty(steps, np.int64), np.empty(steps, np.int64)
        _walk(bounds / bounds[:, -1:], self.start, moves.random(steps), origins, arrivals)
        rewards = self.rewards[origins, arrivals] + self.noise * noises.standard_normal(steps)
        opening = np.flatnonzero(np.append(True, arrivals[:-1] == len(bounds)))
        return (
            np.insert(arrivals, opening, self.start),
            np.insert(rewards, opening, 0.0),
            np.insert(np.zeros(steps, bool), opening, True),
        )

    def stationary(self) -> Floats:
        """The long-run share of transitions that leave each state, on average over paths."""
        moves = self.transitions[:, :-1].copy()
        moves[:, self.start] += self.transitions[:, -1]
        classes = closed_classes(moves)
        passing = ~np.any(classes, axis=0)
        # A path visits the passing states n = start·(I − P)⁻¹ times, then enters a closed class.
        entries = (np.arange(len(moves)) == self.start).astype(float)
        entries += np.linalg.solve(_leaving(moves, passing).T, entries[passing]) @ moves[passing]
        shares = np.zeros(len(moves))
        for members in classes:
            # Within a class, d(I − P) = 0 and Σd = 1, so d(I − P + 1) = 1.
            within = np.linalg.solve(_leaving(moves, members).T + 1, np.ones(members.sum()))
            shares[members] = entries[members].sum() * within
        return np.maximum(shares, 0.0)


def closed_classes(moves: Floats) -> list[Bools]:
    """Each set of states that all reach one another and lead to no other."""
    count, labels = connected_components(moves > 0, connection="strong")
    classes = [labels == label for label in range(count)]
    return [members for members in classes if not moves[members][:, ~members].any()]


def _leaving(moves: Floats, states: Bools) -> Floats:
    return np.eye(states.sum()) - moves[np.ix_(states, states)]


@kernel
def _walk(bounds: Floats, start: int, draws: Floats, origins: Ints, arrivals: Ints) -> None:
    """Each row of `bounds` ends in exactly 1 and each draw is below 1, so the search stops."""
    state = start
    for t in range(len(draws)):
        origins[t] = state
        arrivals[t] = np.searchsorted(bounds[state], draws[t], side="right")
        state = start if arrivals[t] == len(bounds) else arrivals[t]
