"""Each part of `fast` against its reference implementation, or a library learner."""

import numpy as np
import pytest

import nexting as nx
from nexting.features.changes import Changes
from nexting.prediction.models.fast.guard import BLENDS, Experts, Guard
from nexting.prediction.models.fast.least_squares import LeastSquares
from nexting.prediction.models.fast.residual import Residual
from nexting.prediction.models.fast.selection import Selected, Selection
from nexting.prediction.models.fast.transitions import (
    JUMP,
    MISSING,
    START,
    STEP,
    TransitionBuilder,
    Transitions,
)
from tests.prediction.signals import smooth
from tests.reference import streams as reference

T = 700


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def transitions_of(cumulants, gamma, rng=None):
    """One unbroken episode, or with `rng` one of every kind of row."""
    kinds = np.full(T, STEP, np.int8)
    if rng:
        kinds[:] = rng.choice([MISSING, START, JUMP, STEP], T, p=[0.04, 0.005, 0.015, 0.94])
    kinds[0] = START
    return Transitions(kinds[None], cumulants[None].copy(), np.full((1, T), gamma))


def alone(transitions):
    return [array[0] for array in transitions]


def fit(features, transitions, horizon, memory):
    learner = LeastSquares(features.shape[1], np.array([horizon]), np.array([memory]))
    return learner(np.ascontiguousarray(features[None]), np.zeros((1, T), np.int64), transitions)


@pytest.mark.parametrize(("horizon", "memory"), [(1.0, 40.0), (10.0, 55.0), (100.0, 1500.0)])
@pytest.mark.parametrize("scale", [1, 0.01])
def test_least_squares(horizon, memory, scale, rng):
    features = scale * smooth(rng.normal(size=(T, 8)))
    transitions = transitions_of(rng.normal(size=T), 1 - 1 / horizon, rng)
    ours = fit(features, transitions, horizon, memory)
    expected = reference.least_squares(features, alone(transitions), memory)
    np.testing.assert_allclose([ours.latest[0], ours.steady[0]], expected, atol=1e-8)


def test_without_forgetting_it_is_lstd(rng):
    features, cumulants = 0.3 * smooth(rng.normal(size=(T, 8))), rng.normal(size=T)
    learner = LeastSquares(8, np.array([10.0]), np.array([1e15]))
    learner.state()["updates"][:] = 1  # The first update would be a turn to forget.
    ours = learner(
        features[None].copy(), np.zeros((1, T), np.int64), transitions_of(cumulants, 0.9)
    )
    expected = nx.LSTD(8, gamma=0.9, lam=0.9, p0=0.2).run(features, cumulants)
    np.testing.assert_allclose(ours.latest[0], expected, atol=1e-9)


def test_weights_that_have_run_away_start_afresh(rng):
    features, transitions = smooth(rng.normal(size=(T, 8))), transitions_of(rng.normal(size=T), 0.9)
    learner = LeastSquares(8, np.array([10.0]), np.array([55.0]))
    learner.state()["weights"][:] = 1e30
    ours = learner(features[None].copy(), np.zeros((1, T), np.int64), transitions)
    np.testing.assert_allclose(
        ours.latest[0, 2:], fit(features, transitions, 10.0, 55.0).latest[0, 2:], atol=2
    )


@pytest.mark.parametrize("n_coordinates", [3, 5, 9])
def test_the_tiles_learn_by_true_online_td(n_coordinates, rng):
    points, errors = 0.6 * smooth(rng.normal(size=(T, n_coordinates))), rng.normal(size=T)
    transitions = transitions_of(errors, 0.9, rng)
    residual = Residual(1, n_coordinates)
    ours = residual(points[None].copy(), np.zeros((1, T)), errors[None].copy(), transitions)[0]
    active, size = reference.active_tiles(points[0])
    td = nx.TrueOnlineTD(size, alpha=0.03 / len(active), gamma=0.9, lam=0.8)
    for point, error, kind, value in zip(points, errors, transitions.kind[0], ours, strict=True):
        x = nx.Sparse(reference.active_tiles(point)[0])
        other = td.predict if kind == MISSING else td.start
        assert value == pytest.approx(td.step(x, error) if kind == STEP else other(x), abs=1e-9)


def test_selection(rng):
    features = smooth(rng.normal(size=(T, 20, 4)), 0.5)
    errors = rng.normal(size=T) + np.roll(features[:, 17, 2] - features[:, 9, 0], 1)
    selection = Selection(np.array([3]), 20, 19)
    memory, transitions = features.reshape(T, -1).copy(), transitions_of(errors, 0.8)
    selected = Selected(np.empty((1, T, 6), np.int64), np.empty((1, T), np.int64))
    selection(memory, np.array([0]), errors[None].copy(), transitions, selected)
    assert selected.inputs[0].tolist() == reference.selected_inputs(features, errors, 3, 0.8)
    assert {9, 17} < set(selected.inputs[0, -1])


@pytest.mark.parametrize("horizon", [1.0, 4.4, 30.0])
@pytest.mark.parametrize("skill", [0, 1])
def test_the_guard(horizon, skill, rng):
    cumulants = smooth(rng.normal(size=T), 0.98) if skill else rng.normal(size=T)
    experts = horizon * (0.6 * skill * cumulants + 0.2 * rng.standard_t(3, (4, T)))
    transitions = transitions_of(cumulants, 1 - 1 / horizon, rng)
    ours = np.empty(T)
    Guard(np.array([horizon]))(Experts(*experts[:, None]), transitions, True, ours.reshape(T, 1), 0)
    expected = reference.guarded(experts.T, alone(transitions), horizon, BLENDS)
    np.testing.assert_allclose(ours, expected, atol=1e-9)
    assert np.abs(ours).max() > 0.01


def test_a_short_run_of_missing_values_is_bridged_and_a_long_one_is_not():
    nan = np.nan
    values = np.array([[0, 1, 2, 3, 4, nan, 6, nan, nan, nan, nan, 11, 1e6, 1e6]]).T.copy()
    deltas = Changes(1)(values, np.arange(14) == 0, True)
    kinds, cumulants, discounts = alone(
        TransitionBuilder(np.array([0]), np.array([4.0]))(deltas, True)
    )
    assert kinds[4:].tolist() == [STEP, MISSING, STEP, *[MISSING] * 4, START, JUMP, STEP]
    assert (cumulants[6], discounts[6]) == pytest.approx((1 + 0.75, 0.75**2))
