"""What both kinds of network promise."""

import gc
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nexting as nx
from nexting import InputError, LeastSquaresTDNetwork, QuestionNetwork, TDNetwork, checkpoint

TREE = QuestionNetwork.tree(2, 3).named(actions=["left", "right"], observations=["dark", "light"])
OPTIONS = QuestionNetwork(
    [None, 0, None, 2], [0, 1, None, 1], until=[[1], None, None, [0]], gamma=[1, 0, 0.7, 0.9]
).named(actions=TREE.action_names, observations=TREE.observation_names)
ACTIONS, SEEN, _, STARTS = nx.worlds.ring(5).sample(300, seed=3, episode_length=70)


@pytest.fixture(params=[TDNetwork, LeastSquaresTDNetwork])
def kind(request):
    return request.param


@pytest.fixture(params=[TREE, OPTIONS], ids=["steps", "options"])
def make(kind, request):
    return lambda: kind(request.param, lam=0.8, history=1)


def saved(network, folder):
    network.save(folder / "network")
    return (folder / "network").read_bytes()


def test_blocks_and_steps_give_the_same_bits(make):
    whole, cut, stepped, answers = make(), make(), make(), []
    expected = whole.run(ACTIONS, SEEN, starts=STARTS)
    pieces = [slice(0, 1), slice(1, 1), slice(1, 141), slice(141, None)]
    assert_array_equal(
        np.vstack([cut.run(ACTIONS[p], SEEN[p], starts=STARTS[p]) for p in pieces]), expected
    )
    for action, seen, opens in zip(ACTIONS, SEEN, STARTS, strict=True):
        if opens:
            stepped.start()
        answers.append(stepped.step(action, seen))
    assert_array_equal(answers, expected)
    assert_array_equal(stepped.weights, whole.weights)
    assert_array_equal(stepped.answers, expected[-1])


def test_a_block_longer_than_one_kernel_call_gives_the_same_bits(make):
    network = make()
    network._steps_per_call = 7
    assert_array_equal(network.run(ACTIONS, SEEN), make().run(ACTIONS, SEEN))


def test_words_stand_for_numbers(make):
    actions, seen = np.take(TREE.action_names, ACTIONS), np.take(TREE.observation_names, SEEN)
    assert_array_equal(make().run(actions, list(seen)), make().run(ACTIONS, SEEN))
    assert_array_equal(make().step("right", "dark"), make().step(1, False))


def test_a_world_without_actions_passes_none_or_zero(kind):
    expected = kind(QuestionNetwork.chain(3)).run([0] * 300, SEEN)
    assert_array_equal(kind(QuestionNetwork.chain(3)).run(None, SEEN), expected)
    assert_array_equal(kind(QuestionNetwork.chain(3)).run([None] * 300, SEEN), expected)
    assert_array_equal(kind(QuestionNetwork.chain(3)).step(None, SEEN[0]), expected[0])


@pytest.mark.parametrize("cut", [0, 1, 100])
def test_a_saved_or_pickled_network_carries_on_exactly(make, cut, tmp_path):
    network, expected = make(), make().run(ACTIONS, SEEN)
    network.run(ACTIONS[:cut], SEEN[:cut])
    network.save(tmp_path / "network")
    for other in (nx.load(tmp_path / "network"), pickle.loads(pickle.dumps(network)), network):
        assert_array_equal(other.run(ACTIONS[cut:], SEEN[cut:]), expected[cut:])
        assert other.questions.describe(3) == network.questions.describe(3)
        assert type(other) is type(network)


def test_a_frozen_network_answers_without_learning(make):
    network = make()
    network.run(ACTIONS, SEEN)
    weights, updates = network.weights, network.updates
    assert network.run(ACTIONS, SEEN, learn=False).std(axis=0).min() > 0
    network.step(0, 1, learn=False)
    assert_array_equal(network.weights, weights)
    assert network.updates == updates


def test_what_a_caller_is_given_is_a_copy(make, tmp_path):
    network = make()
    answers = network.step(0, 1)
    before = saved(network, tmp_path)
    answers[:] = network.answers[:] = 9
    assert not network.weights.flags.writeable
    assert saved(network, tmp_path) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: n.step(2, 0), "action is 2"),
        (lambda n: n.step(-1, 0), "action is -1"),
        (lambda n: n.step(None, 0), "action is None"),
        (lambda n: n.step("up", 0), "action is 'up'.*'left', 'right'"),
        (lambda n: n.step(0, 0.5), "observation is 0.5"),
        (lambda n: n.step(0, np.nan), "observation is nan"),
        (lambda n: n.step(0, 10**30), "observation is 1000"),
        (lambda n: n.step(0, [0, 1]), "observation has shape"),
        (lambda n: n.step(0, 0, learn="no"), "learn is 'no'"),
        (lambda n: n.run([0, 1, 0], [0, 1, 2]), r"observations\[2\] is 2"),
        (lambda n: n.run([0, "left", "up"], [0, 1, 0]), r"actions\[2\] is 'up'"),
        (lambda n: n.run([0, 1], [0, 1, 0]), r"actions has shape \(2,\)"),
        (lambda n: n.run([0, [1]], [0, 1]), "actions is"),
        (lambda n: n.run(None, [0, 1]), "actions is None"),
        (lambda n: n.run([0, 1], [0, 1], starts=[True]), "starts has shape"),
    ],
)
def test_a_refused_call_changes_nothing(make, call, message, tmp_path):
    network = make()
    network.run(ACTIONS[:20], SEEN[:20])
    before = saved(network, tmp_path)
    with pytest.raises(InputError, match=message):
        call(network)
    assert saved(network, tmp_path) == before


@pytest.mark.parametrize(
    "setting", [{"lam": 1.5}, {"lam": np.nan}, {"lookahead": 0}, {"history": -1}, {"history": 0.5}]
)
def test_bad_settings_are_named(kind, setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} is"):
        kind(TREE, **setting)


@pytest.mark.parametrize("setting", [{"alpha": -1}, {"gradient": "x"}, {"answer_network": None}])
def test_bad_settings_of_the_papers_learner_are_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} is"):
        TDNetwork(TREE, **setting)


def test_too_much_memory_is_refused_with_its_size(kind):
    with pytest.raises(InputError, match=r"8,190 questions .* needs [\d,.]+ GiB"):
        kind(QuestionNetwork.tree(2, 12))
    with pytest.raises(InputError, match=r"history 64 needs .*e\+\d+ GiB"):
        kind(TREE, history=64)


def test_memory_does_not_grow_with_the_stream(make):
    network = make()
    network.run(ACTIONS, SEEN)
    tracemalloc.start()
    for _ in range(100):
        network.run(ACTIONS, SEEN)
    gc.collect()  # Python's own free lists and attribute cache fill up too, to a fixed size.
    sys._clear_type_cache()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 3_000  # Over 30,000 steps.


@pytest.mark.parametrize(
    ("section", "name", "value"),
    [
        ("memory", "traces.node", 10**6),
        ("memory", "traces.ancestor", -1),
        ("memory", "traces.step", 0),
        ("memory", "traces.step", 10**6),
        ("memory", "traces.chance", 2),
        ("memory", "ones", 10**6),
        ("memory", "ones", -1),
        ("memory", "actions", 2),
        ("memory", "counts.traces", 10**6),
        ("memory", "previous", np.nan),
        ("learned", "weights", np.inf),
        ("questions", "parents", 0),
        ("questions", "actions", 2),
        ("questions", "gamma", 1),
    ],
)
def test_a_checkpoint_that_a_kernel_could_not_follow_is_refused(
    make, section, name, value, tmp_path
):
    network = make()
    network.run(ACTIONS, SEEN)
    state = network._state()
    part, _, name = name.rpartition(".")
    arrays = state[section][part] if part else state[section]
    arrays[name] = np.full_like(arrays[name], value)
    checkpoint.write(tmp_path / "network", type(network).__name__, state)
    with pytest.raises(InputError, match="cannot load checkpoint"):
        nx.load(tmp_path / "network")


@pytest.mark.parametrize("place", [(0, 0, 1, 1), (0, 0, 0, 1)])
def test_a_checkpoint_with_an_impossible_covariance_is_refused(place, tmp_path):
    network = LeastSquaresTDNetwork(TREE)
    network._learned.covariances[place] = -50
    network.save(tmp_path / "network")
    with pytest.raises(InputError, match="covariance"):
        nx.load(tmp_path / "network")
