"""The kernels that prepare rows for a predictor's learners, against their slow twins."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nexting as nx
from nexting.features.changes import Changes
from nexting.features.scaling import Scaling
from nexting.prediction.models.fast import model
from nexting.prediction.models.fast.transitions import TransitionBuilder
from nexting.prediction.models.task import Task
from nexting.prediction.models.tiles import Tiles
from nexting.prediction.outcome import Outcome
from nexting.prediction.surprise import Surprise
from nexting.prediction.targets.mean import DiscountedMean
from tests.reference import streams as twins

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
    deltas = Changes(1)(signal[:, None].copy(), starts, True)
    changes, jumps = twins.changes_and_jumps(signal, starts)
    assert jumps.any()
    assert_allclose([deltas.change[:, 0], deltas.jump[:, 0]], [changes, jumps])
    assert_array_equal(deltas.held[:, 0], pd.Series(signal).ffill())


def test_scaling(rng):
    signal = rough(rng, 0)
    ours = Scaling([None])(Changes(1)(signal[:, None].copy(), FIRST, True), True)[:, 0]
    assert_allclose(ours, twins.scaled(signal, *twins.changes_and_jumps(signal, FIRST)), atol=1e-9)


@pytest.mark.parametrize("horizon", [1.0, 2.5, 30.0])
def test_lessons(horizon, rng):
    signal, starts = rough(rng, 0.4), FIRST | (rng.random(T) < 0.02)
    deltas = Changes(1)(signal[:, None].copy(), starts, True)
    ours = np.vstack(TransitionBuilder(Task(1, [None], np.array([0]), [horizon]))(deltas, True)).T
    moved = twins.changes_and_jumps(signal, starts)
    for t, lesson in enumerate(ours):
        expected = twins.lesson(t, ~np.isnan(signal), *moved, starts, horizon)
        assert_allclose(lesson[: len(expected)], expected, atol=1e-12)


def test_surprise(rng):
    signal, predicted = rng.normal(size=(2, T, 1))
    signal[400] = 1e3
    ours, flags = np.empty((T, 1)), np.zeros((T, 1), bool)
    outcome = Outcome(signal, predicted, signal, ours, flags, FIRST[:, None].copy(), *[None] * 3)
    Surprise([DiscountedMean("y@5", "y", "5", 5.0, None)]).fill(outcome, ~flags, True)
    assert_allclose(ours[:, 0], twins.surprises(signal[:, 0], predicted[:, 0], 0.8))


def test_a_question_is_true_online_td_at_the_rates_of_its_twin(rng):
    cost, ends, kept = rng.normal(size=T), rng.random(T) < 0.1, rng.random(T) < 0.9
    chance = rng.uniform(0.2, 1, T)
    frame = pd.DataFrame({"cost": cost, "bump": ends, "move": 1 * kept, "chance": chance})
    policy = {"keep": 1, "action": "move", "actions": [0, 1], "probability": "chance"}
    question = nx.Question("q", target="cost", until="bump", **policy)
    tiles = Tiles(1, None, (8, 128))
    X = tiles(Changes(1)(cost[:, None].copy(), FIRST, True), True)
    step, lam = twins.rates_of_a_question(ends, kept / chance)
    rates = {"gamma": 1.0 - ends, "lam": lam, "alpha": step / tiles.n_active}
    expected = nx.TrueOnlineTD(tiles.n_features).run(X, cost, **rates)
    assert_allclose(nx.Predictor(inputs="cost", questions=question).run(frame)["q"], expected)


def test_a_questions_baseline_is_the_mean_of_the_sums_so_far(rng):
    cost, ends = rng.normal(size=100), rng.random(100) < 0.1
    predictor = nx.Predictor(questions=nx.Question("q", target="cost", until="bump"))
    ours = predictor._run(pd.DataFrame({"cost": cost, "bump": ends})).baseline[:, 0]
    assert_allclose(ours, [twins.mean_sum_so_far(t, cost, ends) for t in range(100)])


def test_what_the_default_learner_sees_of_its_target(rng):
    targets, firsts, up = np.array([2, 0]), np.array([8, 0]), np.array([1.0, 1.0, -1.0])
    memory, levels = rng.normal(size=(T, 16)), rng.normal(size=(T, 3))
    features, coordinates = np.empty((2, T, 8)), np.empty((2, T, 3))
    model._own(targets, firsts, memory, levels, up, features, coordinates)
    for k, (target, first) in enumerate(zip(targets, firsts, strict=True)):
        assert_array_equal(features[k], memory[:, first : first + 8])
        trends = features[k][:, [2, 5]] * up[target] / 2.5
        assert_allclose(coordinates[k], np.column_stack([levels[:, target], trends]))


def test_what_it_sees_of_its_seated_inputs(rng):
    memory, levels = rng.normal(size=(T, 5, 4)), rng.normal(size=(T, 5))
    seated = np.column_stack([np.zeros(T, np.int64), rng.integers(1, 6, T)])  # 5 is an empty seat.
    features, coordinates = np.zeros((1, T, 16)), np.zeros((1, T, 5))
    replaced, inputs = np.zeros((1, T), np.int64), (5, np.array([0]), memory.reshape(T, -1), levels)
    model._seated(seated[:1].copy(), seated[None], *inputs, features, coordinates, replaced)
    at = np.arange(T)[:, None], seated
    seen = np.pad(memory, [(0, 0), (0, 1), (0, 0)])[at].reshape(T, -1)
    assert_allclose(features[0, :, 8:], 0.35 * seen)
    assert_array_equal(coordinates[0, :, 3:], np.pad(levels, [(0, 0), (0, 1)])[at])
    assert_array_equal(replaced[0], 12 * (np.diff(seated[:, 1], prepend=seated[0, 1]) != 0))
