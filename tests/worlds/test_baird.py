import numpy as np
import pytest

import nexting as nx
from nexting.worlds import Baird

WORLD = Baird()


def errors_while_learning(learner, seed, blocks=20, length=500):
    """The projected Bellman error and the largest weight, at the start and after each block."""
    sample = WORLD.sample(blocks * length, seed=seed)
    weights = [learner.weights]
    for rows in np.split(np.arange(blocks * length), blocks):
        learner.run(sample.features[rows], sample.rewards[rows], rho=sample.rho[rows])
        weights.append(learner.weights)
    return np.array([WORLD.projected_bellman_error(w) for w in weights]), np.abs(weights).max(1)


def build(kind, **settings):
    return kind(8, gamma=WORLD.gamma, lam=0, initial_weights=WORLD.initial_weights, **settings)


@pytest.mark.parametrize("seed", range(3))
def test_off_policy_td0_diverges(seed):
    errors, sizes = errors_while_learning(build(nx.GTD, alpha=0.005, beta=0), seed)
    assert (np.diff(sizes) > 0).all()
    assert sizes[-1] > 1000 * sizes[0]
    assert errors[-1] > 1e6 * errors[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["GTD", "TDRC"])
def test_gradient_learners_stay_bounded_and_their_error_falls(name, seed):
    errors, sizes = errors_while_learning(build(getattr(nx, name), alpha=0.005), seed)
    assert sizes.max() < 3 * sizes[0]
    assert errors[-1] < errors[0] / 1000


def test_the_error_is_the_projected_one():
    features, weights = WORLD.features, np.random.default_rng(0).normal(size=8)
    values = features @ weights
    projected = features @ np.linalg.lstsq(features, WORLD.gamma * values[6] - values)[0]
    assert WORLD.projected_bellman_error(weights) == pytest.approx(np.mean(projected**2))


def test_the_ratios_turn_the_behaviour_into_the_target_policy():
    states, _, rewards, rho = WORLD.sample(50_000)
    assert np.bincount(states) / len(states) == pytest.approx(np.full(7, 1 / 7), abs=0.01)
    assert np.bincount(states, rho) / len(states) == pytest.approx([0] * 6 + [1], abs=0.05)
    assert not rewards.any()


def test_weights_of_another_shape_are_refused():
    with pytest.raises(nx.InputError, match="weights has shape"):
        WORLD.projected_bellman_error(np.zeros(7))
