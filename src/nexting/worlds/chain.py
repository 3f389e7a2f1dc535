"""Markov chains with rewards: drawing a path, and the stationary distribution."""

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
        for_states, for_noise = np.random.default_rng(seed).spawn(2)
        bounds = np.cumsum(self.transitions, axis=1)
        origins = np.empty(steps, np.int64)
        arrivals = np.empty(steps, np.int64)
        _walk(bounds / bounds[:, -1:], self.start, for_states.random(steps), origins, arrivals)
        rewards = self.rewards[origins, arrivals] + self.noise * for_noise.standard_normal(steps)
        opening = np.flatnonzero(np.append(True, arrivals[:-1] == len(bounds)))
        return (
            np.insert(arrivals, opening, self.start),
            np.insert(rewards, opening, 0.0),
            np.insert(np.zeros(steps, bool), opening, True),
        )

    def stationary(self) -> Floats:
        """The long-run share of transitions that leave each state, on average over paths."""
        chances = self.transitions[:, :-1].copy()
        chances[:, self.start] += self.transitions[:, -1]
        classes = closed_classes(chances)
        transient = ~np.any(classes, axis=0)
        # A path visits the transient states n = start·(I − P)⁻¹ times. Then it enters a class.
        entries = (np.arange(len(chances)) == self.start).astype(float)
        visits = np.linalg.solve(_identity_minus(chances, transient).T, entries[transient])
        entries += visits @ chances[transient]
        shares = np.zeros(len(chances))
        for members in classes:
            # Within a class, d(I − P) = 0 and Σd = 1, so d(I − P + 1) = 1.
            within = np.linalg.solve(
                _identity_minus(chances, members).T + 1, np.ones(members.sum())
            )
            shares[members] = entries[members].sum() * within
        return np.maximum(shares, 0.0)


def closed_classes(chances: Floats) -> list[Bools]:
    """Each set of states that all reach one another and lead to no other."""
    count, labels = connected_components(chances > 0, connection="strong")
    classes = [labels == label for label in range(count)]
    return [members for members in classes if not chances[members][:, ~members].any()]


def _identity_minus(chances: Floats, states: Bools) -> Floats:
    """I − P, among some of the states."""
    return np.eye(states.sum()) - chances[np.ix_(states, states)]


@kernel
def _walk(bounds: Floats, start: int, draws: Floats, origins: Ints, arrivals: Ints) -> None:
    """Each row of `bounds` ends in exactly 1 and each draw is below 1, so the search stops."""
    state = start
    for t in range(len(draws)):
        origins[t] = state
        arrivals[t] = np.searchsorted(bounds[state], draws[t], side="right")
        state = start if arrivals[t] == len(bounds) else arrivals[t]
