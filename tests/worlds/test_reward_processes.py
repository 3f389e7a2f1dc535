import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from nexting.worlds import RewardProcess, one_state, random_process, two_state
from tests.reference.reward_processes import walk

EPISODIC = RewardProcess(
    [[0.2, 0.5, 0.3, 0], [0, 0.1, 0.4, 0.5], [0.6, 0, 0, 0.4]], [1, -2, 3], gamma=1, start=1
)


def test_the_examples_have_the_values_that_their_definitions_give():
    assert_allclose(one_state().values, [1])
    assert_allclose(two_state().values, [2, 0])
    assert_allclose(two_state().stationary, [0.5, 0.5])
    assert_allclose(two_state().least_squares, [1])


@pytest.mark.parametrize("world", [EPISODIC, random_process(12, 3, 0.1, gamma=0.9)])
def test_values_are_the_limit_of_value_iteration(world):
    values = np.zeros(len(world.transitions))
    for _ in range(1000):
        values = (world.transitions * (world.rewards + world.gamma * np.append(values, 0))).sum(1)
    assert_allclose(world.values, values)


@pytest.mark.parametrize("world", [EPISODIC, random_process(8, 2, 0, seed=3)])
def test_a_long_sample_spends_its_time_as_the_stationary_distribution_says(world):
    visits = np.bincount(world.sample(100_000).states, minlength=9)[: len(world.transitions)]
    assert_allclose(visits / visits.sum(), world.stationary, atol=0.01)


def test_the_stationary_distribution_weighs_each_trap_by_the_chance_of_entering_it():
    transitions = [[0.5, 0.125, 0.375, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]
    world = RewardProcess(transitions, np.zeros(4), gamma=0.9)
    assert_allclose(world.stationary, [0, 0.25, 0.375, 0.375])


@pytest.mark.parametrize("features", ["tabular", "binary", "normal"])
def test_the_least_squares_residual_is_orthogonal_to_the_features(features):
    world = random_process(20, 2, 0, features=features, seed=1)
    residual = world.values - world.features @ world.least_squares
    assert_allclose(world.features.T @ (world.stationary * residual), 0, atol=1e-9)


def test_the_representations_are_the_papers_and_leave_the_process_alone():
    tabular, binary, normal = (
        random_process(10, 3, 0.1, features=name) for name in ("tabular", "binary", "normal")
    )
    assert_array_equal(tabular.features, np.eye(10))
    assert_array_equal(binary.features[:3], [[0, 0, 0, 1], [0, 0, 1, 0], [0, 0, 1, 1]])
    assert random_process(100, 3, 0, features="binary").features.shape == (100, 7)
    assert normal.features.shape == (10, 5)
    assert_allclose(np.linalg.norm(normal.features, axis=1), 1)
    assert_array_equal(tabular.values, normal.values)
    assert_array_equal((tabular.transitions > 0).sum(axis=1), 3)


def test_a_sample_is_the_twins_walk_with_a_row_to_open_each_episode():
    states, features, rewards, starts = EPISODIC.sample(300, seed=5)
    draws = np.random.default_rng(5).spawn(2)[0].random(300)
    assert states[~starts].tolist() == walk(EPISODIC.transitions, 1, draws)
    assert_array_equal(starts, np.append(True, states[:-1] == 3))
    assert_array_equal(states[starts], 1)
    assert_array_equal(features, np.eye(4, 3)[states])
    assert_array_equal(rewards[~starts], np.array([1, -2, 3, 0])[states[:-1]][~starts[1:]])


def test_rewards_have_the_stated_noise_and_a_longer_sample_extends_a_shorter():
    world = random_process(5, 2, 0.3)
    states, _, rewards, _ = world.sample(20_000, seed=(1, 2))
    noise = rewards[1:] - world.rewards[states[:-1], states[1:]]
    assert noise.std() == pytest.approx(0.3, rel=0.03)
    assert_array_equal(world.sample(50, seed=(1, 2)).rewards, rewards[:51])
    assert not np.array_equal(world.sample(50, seed=(1, 3)).rewards, rewards[:51])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RewardProcess([[0.5, 0.4], [1, 0]], [0, 0], gamma=0.9), r"transitions\[0\] sums"),
        (lambda: RewardProcess([[1.5, -0.5], [1, 0]], [0, 0], gamma=0.9), r"transitions\[0, 0\]"),
        (lambda: RewardProcess([0.5, 0.5], [0, 0], gamma=0.9), "transitions has shape"),
        (lambda: RewardProcess([[1]], [0, 0], gamma=0.9), "rewards has shape"),
        (lambda: RewardProcess([[1]], [np.nan], gamma=0.9), r"rewards\[0\] is nan"),
        (lambda: RewardProcess([[1]], [1], gamma=1), "never leads to termination"),
        (lambda: RewardProcess([[1]], [1], gamma=0.5, features=[[1], [2]]), "features has shape"),
        (lambda: RewardProcess([[1]], [1], gamma=0.5, start=1), "start is 1"),
        (lambda: random_process(5, 6, 0), "b is 6"),
        (lambda: random_process(10**6, 3, 0), "k is 1000000"),
        (lambda: random_process(5, 2, -1), "sigma is -1"),
        (lambda: random_process(5, 2, 0, features="binry"), "did you mean 'binary'"),
        (lambda: one_state().sample(0), "steps is 0"),
        (lambda: random_process(100, 2, 0).sample(10**7), "steps is 10000000"),
        (lambda: one_state().sample(5, seed=(1, -1)), "seed is -1"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(nx.InputError, match=message):
        build()
