"""Rewards, and the Gymnasium environment of a POMDP."""

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose

from nexting import InputError, worlds
from nexting.worlds import POMDP
from nexting.worlds.pomdp_file import parse
from tests.reference import pomdps

SWITCH = "states: a b  actions: stay go  observations: x y  start: a  O: * identity\n"
SWITCH += "T: stay identity  T: go 0 1 1 0\n"


def rewards(world, actions):
    env = world.env()
    env.reset(seed=0)
    return [env.step(action)[1] for action in actions]


@pytest.mark.parametrize(
    "make", [worlds.cycle, worlds.ring, worlds.random_walk, worlds.float_reset]
)
def test_each_world_passes_gymnasiums_checker(make):
    check_env(make().env(episode_length=50), skip_render_check=True)


def test_the_published_worlds_pass_it_and_keep_their_rewards(data):
    paths = list((data / "pomdp").glob("*.*"))
    assert len(paths) == 6
    for path in paths:
        check_env(worlds.read_pomdp(path).env(), skip_render_check=True)
    tiger = worlds.read_pomdp(data / "pomdp" / "tiger.original.pomdp")
    assert set(rewards(tiger, ["listen"] * 20)) == {-1}
    assert set(rewards(tiger, ["open-left"] * 20)) == {-100, 10}


@pytest.mark.parametrize("by_state_left", [False, True])
def test_steps_follow_the_model(by_state_left):
    start, transitions, emissions = pomdps.random_tables(0, by_state_left, n_states=2)
    env = POMDP(transitions, emissions, start).env()
    counts = np.zeros((2, 2, 3))
    state = env.reset(seed=0)[1]["state"]
    for _ in range(6_000):
        observation, *_, info = env.step(1)
        counts[state, info["state"], observation] += 1
        state = info["state"]
    expected = transitions[1, :, :, None] * emissions[1]
    assert_allclose(counts / counts.sum(axis=(1, 2), keepdims=True), expected, atol=0.04)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", [0, 0, 0, 0]),
        ("R: * : * : * : * 1  R: go : b : * : * 5", [1, 1, 1, 5]),
        ("R: go : b : * : * 5  R: * : * : * : * 1", [1, 1, 1, 1]),
        ("R: * : * : * : y 2  R: stay : b : b 7 8", [0, 2, 8, 0]),
        ("R: go : a 1 2 3 4", [0, 4, 0, 0]),
    ],
)
def test_the_last_matching_line_of_a_file_gives_the_reward(lines, expected):
    actions = ["stay", "go", "stay", "go"]
    assert rewards(parse(SWITCH + lines), actions) == expected
    assert rewards(parse("values: cost " + SWITCH + lines), actions) == [-r for r in expected]


def test_rewards_can_be_given_as_an_array():
    tables = ([[[0, 1], [1, 0]]], [np.eye(2)], [1, 0])
    assert rewards(POMDP(*tables, rewards=[[1, 2]]), [0, 0]) == [1, 2]
    assert rewards(POMDP(*tables, rewards=[[[1, 2], [3, 4]]]), [0, 0]) == [2, 3]
    with pytest.raises(InputError, match=r"rewards has shape \(2,\)"):
        POMDP(*tables, rewards=[1, 2])


def test_episodes_are_truncated_and_bad_steps_are_refused():
    env = worlds.ring().env(episode_length=2)
    with pytest.raises(ResetNeeded):
        env.step(0)
    for _ in range(2):
        env.reset()
        with pytest.raises(InputError, match="action is 2"):
            env.step(2)
        assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (False, True)]
