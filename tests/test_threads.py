"""Threads may share a model: their calls take turns, and a save never sees half a step."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nexting as nx

RANDOM = np.random.default_rng(0)
X = nx.Sparse(RANDOM.integers(3000, size=(3000, 40)))
BITS = RANDOM.integers(2, size=20_000)


def play(agent):
    agent.start(X[0])
    return [agent.step(x, 1.0) for x in X[:30]]


def network():
    return nx.TDNetwork(nx.QuestionNetwork.tree(2, 2))


MODELS = {
    "learner": (lambda: nx.TrueOnlineTD(3000, 0.001), lambda td: td.run(X, 1.0)),
    "bank": (lambda: nx.TrueOnlineTD(3000, 0.001, n_predictions=2), lambda td: td.run(X, 1.0)),
    "swift": (lambda: nx.SwiftTD(3000, lam=0.1), lambda td: td.run(X[:500], 1.0)),
    "network": (network, lambda net: net.run(BITS, BITS)),
}


@pytest.mark.parametrize("name", MODELS)
def test_calls_from_two_threads_take_turns(name):
    make, learn = MODELS[name]
    alone = make()
    expected = {learn(alone).tobytes() for _ in range(8)}
    shared = make()
    with ThreadPoolExecutor(2) as threads:
        assert {result.tobytes() for result in threads.map(learn, [shared] * 8)} == expected


@pytest.mark.parametrize("name", MODELS)
def test_a_save_during_learning_holds_the_state_between_two_calls(name, tmp_path):
    make, learn = MODELS[name]
    shared = make()
    saved = []
    with ThreadPoolExecutor(1) as thread:
        learning = thread.submit(lambda: [learn(shared) for _ in range(8)])
        while not saved or not learning.done():
            shared.save(tmp_path / "model")
            saved.append(nx.load(tmp_path / "model").weights.tobytes())
    alone = make()
    between_calls = {alone.weights.tobytes()}
    for _ in learning.result():
        learn(alone)
        between_calls.add(alone.weights.tobytes())
    assert set(saved) <= between_calls


def test_an_agent_waits_while_another_thread_uses_it():
    agent = nx.TrueOnlineSarsa(3000, 2, alpha=0.001)
    player = threading.Thread(target=play, args=(agent,))
    nx.TrueOnlineSarsa(3000, 2).start(X[0])  # Compile first.
    with agent._lock:
        player.start()
        player.join(0.1)
        assert agent._n_choices == 0
    player.join()
    assert agent._n_choices == 31
