"""Each part of `fast` against its reference implementation, or a library learner."""

import numpy as np
import pytest

import nexting as nx
from nexting.features.changes import Changes
from nexting.prediction.models.fast.features import FeatureBuilder, Signals
from nexting.prediction.models.fast.guard import BLENDS, Experts, Guard
from nexting.prediction.models.fast.least_squares import LeastSquares
from nexting.prediction.models.fast.resets import Resets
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
from nexting.state import records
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
    cumulants[300:450] = 0.0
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


def test_what_a_prediction_sees(rng):
    scaling = records(5, direction=float)
    scaling["direction"] = [1, 1, -1, 1, 1]
    of_targets = rng.normal(size=(T, 16))
    of_inputs = rng.normal(size=(T, 5, 4))
    levels = rng.normal(size=(T, 5))
    signals = Signals(of_targets, of_inputs.reshape(T, -1), levels, scaling)
    inputs = rng.integers(0, 6, (T, 2))  # 5 is an empty slot.
    replaced = rng.integers(-1, 2, T)

    builder = FeatureBuilder(np.array([2]), np.array([8]), np.array([0]), n_slots=2)
    seen = builder.of_targets(signals)
    builder.add_inputs(signals, Selected(inputs[None], replaced[None]), 5, seen)

    at = np.arange(T)[:, None], inputs
    own = of_targets[:, 8:]
    others = np.pad(of_inputs, [(0, 0), (0, 1), (0, 0)])[at].reshape(T, -1)
    np.testing.assert_allclose(seen.features[0], np.hstack([own, 0.35 * others]))
    coordinates = levels[:, [2]], -own[:, [2, 5]] / 2.5, np.pad(levels, [(0, 0), (0, 1)])[at]
    np.testing.assert_allclose(seen.coordinates[0], np.hstack(coordinates))
    np.testing.assert_array_equal(seen.first_new[0], np.array([0, 8, 12])[replaced + 1])


def test_resets(rng):
    rows = np.arange(9000)
    signal = rows % 1000 + 0.3 * rng.normal(size=9000) + 300 * (rows > 4500) - 1e6 * (rows > 8500)
    deltas = Changes(1)(signal[:, None].copy(), rows == 0, True)
    ours = Resets(np.array([True]))(deltas, True)
    found = np.flatnonzero(ours.change != deltas.change).tolist()
    assert found == reference.resets(signal, deltas.change[:, 0], deltas.jump[:, 0])
    assert {2000, 3000, 7000} < set(found)
    assert np.flatnonzero(ours.jump)[[0, -1]].tolist() == [1000, 8501]
