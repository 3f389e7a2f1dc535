import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nexting as nx
from tests.learners.streams import (
    N,
    assert_close,
    assert_same,
    checkpoint_bytes,
    random_stream,
    seeds,
)

ROW = np.ones(N)


def agent_for(seed=0, **options):
    return nx.TrueOnlineSarsa(N, 3, alpha=0.05, gamma=0.9, lam=0.8, seed=seed, **options)


def act(agent, X, rewards):
    return [agent.step(x, reward) for x, reward in zip(X, rewards, strict=True)]


@given(seed=seeds, dense=st.booleans())
def test_it_equals_the_published_algorithm(seed, dense):
    stream, agent = random_stream(seed, nx.TrueOnlineTD), agent_for(initial_weights=np.arange(N))
    agent.weights = w = np.random.default_rng(seed).normal(size=(3, N))
    X, e, q_old = stream.dense if dense else stream.sparse, np.zeros((3, N)), 0.0
    x = np.outer(np.eye(3)[agent.start(X[0])], stream.dense[0])
    for t in range(1, 60):
        action, values = agent.step(X[t], stream.cumulants[t]), w @ stream.dense[t]
        assert values[action] == pytest.approx(values.max())  # Chosen before the update.
        q, q_next = (w * x).sum(), values[action]
        e = 0.72 * e + (1 - 0.05 * 0.72 * (e * x).sum()) * x
        w = w + 0.05 * ((stream.cumulants[t] + 0.9 * q_next - q_old) * e - (q - q_old) * x)
        x, q_old = np.outer(np.eye(3)[action], stream.dense[t]), q_next
    assert_close(agent.weights, w)
    assert_close(agent.predict(ROW), w @ ROW)


def test_ties_are_broken_at_random_and_epsilon_explores():
    agent = agent_for(initial_weights=[ROW, 0 * ROW, ROW])
    for epsilon, shares in ((0, [0.5, 0, 0.5]), (0.3, [0.45, 0.1, 0.45])):
        agent.epsilon = epsilon
        counts = np.bincount([agent.start(ROW) for _ in range(3000)])
        np.testing.assert_allclose(counts / 3000, shares, atol=0.04)


def test_the_seed_fixes_the_actions():
    runs = [act(agent_for(seed, epsilon=1), [ROW] * 30, [0] * 30) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_termination_differs_from_truncation():
    ended, cut = (nx.TrueOnlineSarsa(1, 1, alpha=1, gamma=1, initial_weights=5) for _ in range(2))
    ended.start([1])
    ended.end(1)
    cut.start([1])
    cut.step([1], 1)
    cut.start([1])
    assert (ended.weights.item(), cut.weights.item()) == (1, 6)


def test_a_frozen_agent_keeps_its_weights():
    agent = agent_for(initial_weights=1)
    agent.start(ROW)
    agent.step(ROW, 5, learn=False)
    agent.end(5, learn=False)
    assert_same(agent.weights, np.ones((3, N)))


def test_a_loaded_agent_carries_on_exactly(tmp_path):
    stream, agent = random_stream(0, nx.TrueOnlineTD), agent_for(7, epsilon=0.4)
    act(agent, stream.dense, stream.cumulants)
    agent.save(tmp_path / "agent")
    loaded = nx.load(tmp_path / "agent")
    assert act(loaded, stream.dense, stream.cumulants) == act(agent, stream.dense, stream.cumulants)
    assert_same(loaded.weights, agent.weights)


def test_a_refused_call_names_the_cause_and_changes_nothing(tmp_path):
    agent = agent_for()
    act(agent, [ROW] * 3, [1] * 3)
    before = checkpoint_bytes(agent, tmp_path)
    for cause, call in {
        "reward is nan": lambda: agent.step(ROW, np.nan),
        "reward is inf": lambda: agent.end(np.inf),
        f"index {N}": lambda: agent.step(nx.Sparse([N]), 0),
        r"x has shape \(2,\)": lambda: agent.start([1, 2]),
        "epsilon is 2": lambda: setattr(agent, "epsilon", 2),
        "weights has shape": lambda: setattr(agent, "weights", [1, 2]),
    }.items():
        with pytest.raises(nx.InputError, match=cause):
            call()
        assert checkpoint_bytes(agent, tmp_path) == before
