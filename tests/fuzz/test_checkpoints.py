"""A checkpoint that was altered and sealed again is refused, or else gives a model that works.

With NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, an index that a kernel trusts is checked too.
"""

import copy
import functools
import math
import operator
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import nexting as nx
from nexting import checkpoint
from nexting.data.log import ReadingState
from nexting.loading import kind_named
from tests.data.logs import read_all
from tests.fuzz.logs import pick

pytestmark = pytest.mark.filterwarnings("ignore::nexting.errors.LogWarning")

_SPARSE = nx.Sparse(np.array([[0, 3], [1, 5], [2, 3], [0, 4]]))
_LOG = "time,trial,a,b,act,p\n" + "".join(
    f"10:00:0{row},1,{row * row % 5},{row % 3 // 2},{row % 2},0.5\n" for row in range(6)
)
_FRAME = pd.DataFrame(
    [line.split(",") for line in _LOG.split()[1:]], columns=_LOG.split()[0].split(",")
)
_FRAME = _FRAME.astype(dict.fromkeys("abp", float))
_QUESTIONS = [
    {"name": "wait", "until": "b"},
    {"name": "if", "target": "a", "horizon": 2, "keep": 1}
    | {"action": "act", "actions": [0, 1], "probability": "p"},
]  # fmt: skip
_VALUES = [
    None, True, False, 0, 1, -1, 2, 7, 1000, 2**40, 2**63, -(2**63), 10**400, 0.5, -0.5, 1e308,
    math.nan, math.inf, "", "a", "auto", "1s", [], [[]], [None], [1, 2], ["a", "a"], {}, {"a": 1},
    np.zeros(0), np.ones(3), np.zeros((2, 2), int), np.array(1.0), np.array(["a"]) == "a",
]  # fmt: skip


def _learn(learner):
    learner.run(_SPARSE, np.ones((4, 2)))
    learner.step(nx.Sparse([1, 2]), [0.5, 1.0])
    return learner.weights


def _control(agent):
    agent.step(nx.Sparse([1, 2]), 1.0)


def _observe(network):
    network.run([0, 1, 1, 0], [1, 0, 0, 1])


def _discover(network):
    network.run([0, 1, 1, 0] * 6, [1, 0, 0] * 8)
    network.ask(network.questions or nx.QuestionNetwork.tree(2, 2))


def _predict(predictor):
    predictor.run(_FRAME, repeat=True)
    predictor.run(_FRAME.assign(a=_FRAME.a + predictor._rows_seen % 97))
    predictor.step(_FRAME.iloc[0].to_dict())


def _predictor(learner, questions=()):
    asked = [nx.Question(**question) for question in questions]
    return nx.Predictor(
        ["a"], ["2s"], ["a", "b"], episode="trial", learner=learner, questions=asked
    )


_LEARNERS = [
    "AccumulatingTD",
    "EmphaticTD",
    "GTD",
    "LSTD",
    "ReplacingTD",
    "SwiftTD",
    "TDRC",
    "TrueOnlineTD",
]
# How to make a model of each kind, and how to use it.
MODELS = {
    **{kind: (lambda k=kind: getattr(nx, k)(6, gamma=[0.5, 0.9]), _learn) for kind in _LEARNERS},
    "TrueOnlineSarsa": (lambda: nx.TrueOnlineSarsa(6, 2, epsilon=0.5), _control),
    "TileCoder": (lambda: nx.TileCoder([(0, 1)] * 2, size=64), lambda tiles: tiles([0.2, 0.9])),
    "TDNetwork": (lambda: nx.TDNetwork(nx.QuestionNetwork.tree(2, 2)), _observe),
    "LeastSquaresTDNetwork": (
        lambda: nx.LeastSquaresTDNetwork(nx.QuestionNetwork.tree(2, 2)),
        _observe,
    ),
    "DiscoveringNetwork": (lambda: nx.DiscoveringNetwork(2, 2, spread=True), _discover),
    "Predictor": (lambda: _predictor("auto"), _predict),
    "Predictor on tiles": (lambda: _predictor("true-online", _QUESTIONS), _predict),
}


def _places(state):
    """Each container within a state, with each of its keys."""
    for key, value in state.items() if isinstance(state, dict) else enumerate(state):
        yield state, key
        if isinstance(value, dict | list):
            yield from _places(value)


def _altered(random, value):
    if isinstance(value, np.ndarray) and value.size and value.ndim and random.random() < 0.8:
        odd = {"f": [math.nan, math.inf, -1, 0, 1e308], "i": [-1, 0, 1, 5, 6, 2**62]}
        changed = value.copy()
        changed.flat[random.integers(value.size)] = pick(random, odd.get(value.dtype.kind, [0, 1]))
        return pick(random, [changed, changed, changed, value[1:], value.T, value[None], value > 0])
    if isinstance(value, int | float) and abs(value) < 1e9 and random.random() < 0.4:
        return pick(random, [value + 1, value - 1, -value, 2 * value])
    if isinstance(value, list) and random.random() < 0.4:
        return pick(random, [value[1:], value + value[:1], value[::-1]])
    return copy.deepcopy(pick(random, _VALUES))


def _mutant(random, state):
    state = copy.deepcopy(state)
    if random.random() < 0.3:  # Other learned numbers, which a checkpoint may well hold.
        for container, key in _places(state):
            if getattr(container[key], "dtype", None) == np.float64 and random.random() < 0.1:
                container[key] = container[key] * random.uniform(0.99, 1)
        return state
    for _ in range(pick(random, [1, 1, 2])):
        container, key = pick(random, list(_places(state)))
        if random.random() < 0.05:
            del container[key]
        else:
            container[key] = _altered(random, container[key])
    return state


def test_every_kind_is_fuzzed():
    assert set(filter(kind_named, dir(nx))) <= set(MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_s_state(fuzz, tmp_path, name):
    make, use = MODELS[name]
    use(model := make())
    path, state = tmp_path / "model.nx", model._state()

    works = []

    def load_and_use(stored):
        checkpoint.write(path, type(model).__name__, stored)
        use(loaded := nx.load(path))
        loaded.save(path)

    def attempt(random):
        works.append(False)
        with suppress(nx.InputError, nx.DivergenceError):
            load_and_use(_mutant(random, state))
            works[-1] = True

    load_and_use(state)
    fuzz(attempt, 25)
    assert 0.15 < np.mean(works) < 0.95


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("TrueOnlineTD", ["independent"], np.ones(3)),
        ("TrueOnlineTD", ["n_predictions"], np.ones(3)),
        ("Predictor", ["surprise"], np.ones(3)),
        ("Predictor on tiles", ["questions", 1, "until"], ""),
    ],
)
def test_what_the_fuzz_found(tmp_path, name, place, value):
    make, use = MODELS[name]
    use(model := make())
    state = copy.deepcopy(model._state())
    functools.reduce(operator.getitem, place[:-1], state["settings"])[place[-1]] = value
    checkpoint.write(tmp_path / "model.nx", type(model).__name__, state)
    with pytest.raises(nx.InputError):
        use(nx.load(tmp_path / "model.nx"))


def test_what_was_decided_about_a_log(fuzz, tmp_path):
    (path := tmp_path / "log.csv").write_text(_LOG)
    state = read_all(path, episode="trial", missing=[-1, "x"]).log.reading.state()

    def attempt(random):
        with suppress(nx.InputError):
            earlier = ReadingState.restore(checkpoint.Section(_mutant(random, state)))
            assert len(read_all(path, earlier=earlier).values) == 6

    fuzz(attempt, 40)
