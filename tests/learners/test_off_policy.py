"""Off-policy learners find one policy's values from another's behaviour."""

import numpy as np
import pytest

import nexting as nx

GAMMA, STEPS = 0.7, 200_000
REWARDS = np.array([0.0, 0, 1, 0, -1])  # For arriving in each state of a ring.
CLOCKWISE = np.array([0.9, 0.5, 0.2])  # Each target policy's chance. The behaviour's is 0.5.


def true_values(chance):
    moves = chance * np.roll(np.eye(5), 1, axis=1) + (1 - chance) * np.roll(np.eye(5), -1, axis=1)
    return np.linalg.solve(np.eye(5) - GAMMA * moves, moves @ REWARDS)


@pytest.mark.parametrize("kind", [nx.GTD, nx.TDRC, nx.EmphaticTD])
def test_one_stream_teaches_three_target_policies(kind):
    clockwise = np.random.default_rng(0).random((STEPS, 1)) < 0.5
    states = np.where(clockwise, 1, -1).cumsum() % 5
    rho = np.where(clockwise, CLOCKWISE, 1 - CLOCKWISE) / 0.5
    bank = kind(5, gamma=GAMMA, lam=0.5, n_predictions=3, independent=True)
    bank.run(
        nx.Sparse(states[:, None]), REWARDS[states], rho=rho, alpha=20 / (2000 + np.arange(STEPS))
    )
    expected = np.array([true_values(chance) for chance in CLOCKWISE])
    assert np.abs(expected[[0, 2]] - expected[1]).max(axis=1).min() > 0.5
    np.testing.assert_allclose(bank.weights, expected, atol=0.05)
