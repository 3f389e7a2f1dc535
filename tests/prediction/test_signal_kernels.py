"""The kernels that prepare rows for a predictor's learners, against their slow reference."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from nexting.features.changes import Changes
from nexting.features.memory import scaled_levels, scalings
from nexting.prediction.models.td_learners import Tiles
from nexting.prediction.surprise import SURPRISE, follow_surprise
from tests.reference import streams as reference

T = 500
FIRST = np.arange(T) == 0


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def rough(rng, holes):
    """A quantised walk with spikes and new offsets."""
    walk = (rng.normal(size=T) + 300 * rng.normal(size=T) * (rng.random(T) < 0.02)).cumsum()
    return np.where(rng.random(T) < holes, np.nan, walk.round() + 1e4 * (rng.random(T) < 0.02))


def test_changes(rng):
    signal, starts = rough(rng, 0.1), FIRST | (rng.random(T) < 0.02)
    deltas = Changes(1)(signal[:, None].copy(), starts)
    changes, jumps = reference.changes_and_jumps(signal, starts)
    assert jumps.any()
    assert_allclose([deltas.change[:, 0], deltas.jump[:, 0]], [changes, jumps])
    assert_array_equal(deltas.held[:, 0], pd.Series(signal).ffill())


def test_scaling(rng):
    signal = rough(rng, 0)
    ours = scaled_levels(scalings([None]), Changes(1)(signal[:, None].copy(), FIRST), True)[:, 0]
    assert_allclose(
        ours, reference.scaled(signal, *reference.changes_and_jumps(signal, FIRST)), atol=1e-9
    )


def test_surprise(rng):
    signal, predicted = rng.normal(size=(2, T))
    signal[400] = 1e3
    state, spec = np.zeros(1, SURPRISE).view(np.recarray)[0], SimpleNamespace(gamma=0.8, is_sum=0)
    rows = zip(signal, predicted, ~np.ones(T, bool), FIRST, strict=True)
    ours = [follow_surprise(state, spec, *row, True) for row in rows]
    assert_allclose(ours, reference.surprises(signal, predicted, 5))


def test_a_question_is_true_online_td_at_the_rates_of_its_reference(rng):
    cost, ends, kept = rng.normal(size=T), rng.random(T) < 0.1, rng.random(T) < 0.9
    chance = rng.uniform(0.2, 1, T)
    frame = pd.DataFrame({"cost": cost, "bump": ends, "move": 1 * kept, "chance": chance})
    policy = {"keep": 1, "action": "move", "actions": [0, 1], "probability": "chance"}
    question = nx.Question("q", target="cost", until="bump", **policy)
    tiles = Tiles(1, None, (8, 128))
    X = tiles(Changes(1)(cost[:, None].copy(), FIRST), True)
    step, lam = reference.rates_of_a_question(ends, kept / chance)
    rates = {"gamma": 1.0 - ends, "lam": lam, "alpha": step / tiles.n_active}
    expected = nx.TrueOnlineTD(tiles.n_features).run(X, cost, **rates)
    assert_allclose(nx.Predictor(inputs="cost", questions=question).run(frame)["q"], expected)


def test_a_questions_baseline_is_the_mean_of_the_sums_so_far(rng):
    cost, ends = rng.normal(size=100), rng.random(100) < 0.1
    predictor = nx.Predictor(questions=nx.Question("q", target="cost", until="bump"))
    answers = next(predictor._run(pd.DataFrame({"cost": cost, "bump": ends})))
    ours = answers.predicted.mean_so_far[:, 0]
    assert_allclose(ours, [reference.mean_sum_so_far(t, cost, ends) for t in range(100)])
