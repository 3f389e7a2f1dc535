"""What `DiscoveringNetwork` finds, and the contract that it shares with the other networks."""

import copy
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from benchmarks.discovery_cases import exact_tables, noisy_ring
from nexting import DiscoveringNetwork, InputError, QuestionNetwork
from nexting.networks.discovery import search
from nexting.worlds import POMDP, cycle, float_reset, ring

ACTIONS, SEEN, _, STARTS = ring(4).sample(150, seed=3, episode_length=40)
LEARN = np.arange(150) % 50 < 45
SPREAD = pytest.mark.parametrize("spread", [False, True])


def trained(world, steps, episode_length=None, **options):
    """A network, and its RMSE against the exact belief over the last 100 steps."""
    walk = world.sample(steps, episode_length=episode_length)
    network = DiscoveringNetwork(world.n_actions, world.n_observations, **options)
    tables = network.run(walk.actions, walk.observations, starts=walk.starts)
    return network, np.sqrt(np.mean((tables - exact_tables(world, walk))[-100:] ** 2))


def run(network, steps=slice(None)):
    return network.run(ACTIONS[steps], SEEN[steps], starts=STARTS[steps], learn=LEARN[steps])


def saved(network, folder):
    network.save(folder / "network")
    return (folder / "network").read_bytes()


@pytest.mark.parametrize(
    ("world", "steps", "n_questions"),
    [
        (cycle(6), 250, 5),
        (ring(5), 300, 4),
        (ring(8), 1_250, 7),
        (cycle(20), 1_500, 19),
        (noisy_ring(4, 0.1), 1_500, 3),
    ],
)
def test_it_finds_the_fewest_questions_and_answers_any_others(world, steps, n_questions):
    network, error = trained(world, steps)
    assert error < 0.05
    assert len(network.questions) == n_questions
    assert world.question_rank(network.questions) == world.linear_dimension()
    belief = world.beliefs(*world.sample(steps)[:2])[-1]
    assert_allclose(network.answers, belief @ world.answers(network.questions), atol=0.1)
    for deeper in (QuestionNetwork.tree(world.n_actions, 6), QuestionNetwork.chain(9)):
        assert np.sqrt(np.mean((network.ask(deeper) - belief @ world.answers(deeper)) ** 2)) < 0.05


def test_it_learns_observations_that_depend_on_the_state_left():
    assert trained(float_reset(), 1_500)[1] < 0.05


def test_pure_noise_needs_no_questions():
    network, error = trained(POMDP(np.ones((2, 1, 1)), [[[0.3, 0.7]]] * 2), 1_200)
    assert error < 0.05
    assert (network.questions, network.answers.shape) == (None, (0,))
    assert network.ask(QuestionNetwork.chain(1)) == pytest.approx([0.7], abs=0.05)


def test_an_episode_opens_with_the_learned_prior():
    network, _ = trained(ring(4), 400, episode_length=10)
    network.start()
    assert_allclose(network.answers, ring(4).answers(network.questions)[0], atol=0.05)


def test_a_spread_search_learns_too():
    assert trained(ring(5), 1_000, spread=True)[1] < 0.05


def test_old_steps_are_dropped_when_the_world_changes():
    network, _ = trained(ring(5), 1_000)
    walk = ring(4).sample(700, seed=1)
    tables = network.run(walk.actions, walk.observations)
    assert_allclose(tables[-200:], exact_tables(ring(4), walk)[-200:], atol=0.05)
    assert len(network.questions) == 3
    assert abs(network._buffer.oldest - 1_000) < 50


def test_a_world_past_the_limit_on_states_gives_one_warning():
    with pytest.warns(nx.LogWarning, match="may need more than max_states=4 states") as caught:
        network, _ = trained(cycle(9), 1_500, max_states=4)
    assert len(caught) == 1
    assert network._network.model.n_states <= 4
    with warnings.catch_warnings(action="error"):
        trained(cycle(4), 1_500, max_states=4)


@SPREAD
def test_blocks_and_steps_give_the_same_bits(spread):
    expected = run(DiscoveringNetwork(2, 2, spread=spread))
    cut = DiscoveringNetwork(2, 2, spread=spread)
    pieces = [slice(0, 1), slice(1, 1), slice(1, 20), slice(20, 97), slice(97, None)]
    assert_array_equal(np.vstack([run(cut, piece) for piece in pieces]), expected)

    words = {"action_names": ["left", "right"], "observation_names": ["dark", "light"]}
    stepped = DiscoveringNetwork(2, 2, spread=spread, **words)
    for t in range(150):
        if STARTS[t]:
            stepped.start()
        table = stepped.step(words["action_names"][ACTIONS[t]], SEEN[t], learn=LEARN[t])
        assert_array_equal(table, expected[t])
    assert_allclose(expected.sum(axis=2), 1)


@SPREAD
@pytest.mark.parametrize("cut", [0, 47, 110])
def test_a_saved_or_pickled_network_carries_on_exactly(spread, cut, tmp_path):
    whole, network = (DiscoveringNetwork(2, 2, 5, spread=spread, buffer=100) for _ in range(2))
    expected = run(whole)
    run(network, slice(cut))
    assert (network._revision is not None) == (spread and cut > 0)
    network.save(tmp_path / "network")
    for other in (nx.load(tmp_path / "network"), pickle.loads(pickle.dumps(network))):
        assert_array_equal(run(other, slice(cut, None)), expected[cut:])
        assert saved(other, tmp_path) == saved(whole, tmp_path)


def test_the_seed_decides_the_search():
    assert not np.array_equal(*(run(DiscoveringNetwork(2, 2, seed)) for seed in (0, 1)))


def test_a_frozen_network_answers_without_learning():
    network, _ = trained(ring(4), 200)
    model = network._network
    walk = ring(4).sample(500, seed=1)
    network.start()
    tables = network.run(walk.actions, walk.observations, learn=False)
    assert_allclose(tables[50:], exact_tables(ring(4), walk)[50:], atol=0.05)
    assert network._network is model
    assert network._buffer.n_added == 200


def test_after_ctrl_c_in_a_search_it_carries_on_exactly(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    expected, network = run(DiscoveringNetwork(2, 2)), DiscoveringNetwork(2, 2)
    with monkeypatch.context() as patch:
        patch.setattr(search, "merge_states", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(network)
    for other in (copy.deepcopy(network), network):
        assert_array_equal(run(other, slice(20, None)), expected[20:])


def test_a_checkpoint_is_bounded_by_the_buffer(tmp_path):
    short, long = (trained(cycle(3), steps, buffer=100)[0] for steps in (200, 3_000))
    assert len(saved(long, tmp_path)) < 1.05 * len(saved(short, tmp_path))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: n.step(2, 0), "action is 2"),
        (lambda n: n.step(None, 0), "action is None"),
        (lambda n: n.step(0, "dark"), "observation is 'dark'"),
        (lambda n: n.step(0, 0, learn="no"), "learn is 'no'"),
        (lambda n: n.run([0, 1, 0], [0, 1, 2]), r"observations\[2\] is 2"),
        (lambda n: n.run([0, 1], [0, 1], starts=[True]), "starts has shape"),
        (lambda n: n.ask(QuestionNetwork.tree(3, 1)), "names action 2"),
        (lambda n: n.ask(QuestionNetwork.chain(1, n_bits=2)), "about bits"),
        (lambda n: n.ask("tree:2"), "questions is 'tree:2'"),
    ],
)
def test_a_refused_call_changes_nothing(call, message, tmp_path):
    network = DiscoveringNetwork(2, 2)
    run(network, slice(19))
    before = saved(network, tmp_path)
    with pytest.raises(InputError, match=message):
        call(network)
    assert saved(network, tmp_path) == before


@pytest.mark.parametrize(
    "setting",
    [
        {"n_actions": 65},
        {"n_observations": 1},
        {"n_observations": 257},
        {"seed": -1},
        {"spread": "yes"},
        {"max_states": 129},
        {"buffer": 10**9},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} is"):
        DiscoveringNetwork(**{"n_actions": 2, "n_observations": 2} | setting)
