"""The reward processes of van Seijen et al. (2015), Sections 4.1 and 4.2.

https://arxiv.org/abs/1507.00353
"""

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.worlds.reward_process import MAX_STATES, RewardProcess


def one_state() -> RewardProcess:
    """One state that is revisited with probability 0.9, and otherwise ends with reward 1.

    Its feature recurs within an episode, which is hard for accumulating traces.
    """
    return RewardProcess([[0.9, 0.1]], [[0, 1]], gamma=1)


def two_state() -> RewardProcess:
    """Two states in a row, worth 2 and 0, that share their only feature.

    Their values cannot be represented, which is hard for replacing traces.

    Examples:
        >>> two_state().values, two_state().least_squares
        (array([2., 0.]), array([1.]))
    """
    return RewardProcess([[0, 1, 0], [0, 0, 1]], [2, 0], gamma=1, features=[[1], [1]])


def random_process(
    k: int,
    b: int,
    sigma: float,
    *,
    features: str | ArrayLike = "tabular",
    gamma: float = 0.99,
    seed: int = 0,
) -> RewardProcess:
    """A random process that starts in state 0 and never ends.

    Args:
        k: The number of states.
        b: The number of distinct successors of each state. Their probabilities are the pieces
            left by b − 1 uniform cuts of the unit interval.
        sigma: The standard deviation of a reward. Its mean is drawn from N(0, 1) for each
            transition.
        features: As for `RewardProcess`. They do not change which process is drawn.
        gamma: The discount.
        seed: Draws the process and any normal features.
    """
    k = checks.whole_number("k", k, 1, MAX_STATES)
    b = checks.whole_number("b", b, 1, k)
    noise = checks.number("sigma", sigma, 0)
    rng = np.random.default_rng(checks.whole_number("seed", seed))
    transitions = np.zeros((k, k))
    for row in transitions:
        cuts = np.sort(rng.random(b - 1))
        row[rng.choice(k, b, replace=False)] = np.diff(cuts, prepend=0, append=1)
    rewards = rng.standard_normal((k, k))
    return RewardProcess(
        transitions, rewards, gamma=gamma, features=features, noise=noise, seed=seed
    )
