"""Each part of `fast` against its reference implementation, or a library learner."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nexting as nx
from nexting.compiled import kernel
from nexting.features.changes import Changes
from nexting.features.memory import Memory, input_lengths, scaled_levels, scalings, target_lengths
from nexting.prediction.models import ahead, brake, fast, guard
from nexting.prediction.models.fast_experts import JUMP, MISSING, START, STEP
from nexting.prediction.models.interface import Forecast, ModelSpec
from tests.prediction.signals import smooth
from tests.reference import full as full_reference
from tests.reference import streams as reference

T = 700


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def deltas_of(values, starts=None):
    values = np.ascontiguousarray(np.reshape(values, (len(values), -1)), float)
    return Changes(values.shape[1])(
        values, np.arange(len(values)) == 0 if starts is None else starts
    )


def model_of(n_signals, horizon):
    return fast.Fast(ModelSpec(n_signals, [None] * n_signals, np.array([0]), [horizon]))


def row_by_row(model, deltas):
    """What the model's one prediction saw and said on each row."""
    [parts] = model._predictions.parts
    found = SimpleNamespace(features=[], points=[], experts=[], changes=[], inputs=[])
    for t in range(len(deltas.starts)):
        forecast = model(deltas._make(array[t : t + 1] for array in deltas), True)
        found.changes.append(forecast.changes[0, 0])
        found.features.append(parts["features"][: parts["broad"]["n_features"]].copy())
        found.points.append(parts["point"][: 3 + model.selected.shape[2]].copy())
        found.experts.append(parts["guard"]["experts"].copy())
        found.inputs.append(model.selected[0, 0].tolist())
    return SimpleNamespace(**{name: np.array(rows) for name, rows in vars(found).items()})


def transitions_of(deltas, horizon):
    parts = SimpleNamespace(waited=0, horizon=horizon, target=0)
    rows = [fast.next_transition(parts, deltas, t, True) for t in range(len(deltas.starts))]
    return [np.array(column) for column in zip(*rows, strict=True)]


def untidy_deltas(rng, n_signals):
    """Every kind of transition comes up, and a stretch in which the target is still."""
    values = smooth(smooth(rng.normal(size=(T, n_signals))))
    values[300:450, 0] = values[300, 0]
    values[[200, 600], 0] += 1000
    values[rng.random(T) < 0.04, 0] = np.nan
    return deltas_of(values, np.arange(T) % 260 == 0)


@pytest.mark.parametrize(("horizon", "n_signals"), [(1.0, 1), (4.4, 2), (30.0, 4), (100.0, 7)])
def test_the_experts_and_the_guard(horizon, n_signals, rng):
    deltas = untidy_deltas(rng, n_signals)
    ours = row_by_row(model_of(n_signals, horizon), deltas)
    kinds, cumulants, discounts = transitions = transitions_of(deltas, horizon)
    assert set(kinds) == {MISSING, START, JUMP, STEP}

    quick, *_ = reference.least_squares(ours.features[:, :8], transitions, 40 + 1.5 * horizon)
    broad, steady, _, errors = reference.least_squares(
        ours.features, transitions, 500 + 10 * horizon
    )
    assert_allclose(ours.experts[:, :3].T, [quick, broad, steady], atol=1e-7)

    active, size = reference.active_tiles(ours.points[0])
    td = nx.TrueOnlineTD(size, alpha=0.03 / len(active), lam=0.8)
    for t, point in enumerate(ours.points):
        x = nx.Sparse(reference.active_tiles(point)[0])
        other = td.predict if kinds[t] == MISSING else td.start
        correction = td.step(x, errors[t], gamma=discounts[t]) if kinds[t] == STEP else other(x)
        assert ours.experts[t, guard.TILED] == pytest.approx(steady[t] + correction, abs=1e-7)

    expected = reference.guarded(ours.experts, transitions, horizon, guard.BLENDS)
    assert_allclose(ours.changes, expected, atol=1e-9)
    assert np.abs(ours.changes).max() > 0.1 * np.abs(cumulants).mean()


def test_without_forgetting_it_is_lstd(rng):
    deltas = deltas_of(rng.normal(size=T).cumsum().clip(-20, 20) + rng.uniform(size=T))
    model = model_of(1, 10.0)
    quick = model._predictions.parts["quick"]
    quick["forget_every"], quick["updates"] = (
        10**9,
        1,
    )  # The first update would be a turn to forget.
    quick["P"] /= 100  # So the bound on the size of a step never acts.
    ours = row_by_row(model, deltas._replace(jump=0 * deltas.jump))
    expected = nx.LSTD(8, gamma=0.9, lam=0.9, p0=0.002).run(ours.features, deltas.change[:, 0])
    assert_allclose(ours.experts[:, guard.QUICK], expected, atol=1e-9)


def test_weights_that_have_run_away_start_afresh(rng):
    deltas = deltas_of(smooth(rng.normal(size=T)))
    model = model_of(1, 10.0)
    model._predictions.parts["quick"]["weights"][:, :8] = 1e30
    sound = row_by_row(model_of(1, 10.0), deltas).experts[20:, guard.QUICK]
    assert_allclose(row_by_row(model, deltas).experts[20:, guard.QUICK], sound, atol=2)


def test_what_a_prediction_sees_and_which_inputs_it_selects(rng):
    values = smooth(rng.normal(size=(T, 20)), 0.5)
    values[:, 0] = (rng.normal(size=T) + np.roll(values[:, 17] - values[:, 9], 1)).cumsum()
    deltas = deltas_of(values)
    deltas = deltas._replace(jump=0 * deltas.jump)
    ours = row_by_row(model_of(20, 5.0), deltas)

    def memory(signals, lengths):
        return Memory.of_each(signals, [lengths]).features(deltas.change, deltas.restarts, True)

    own = memory([0], target_lengths(5))
    of_inputs = memory(range(20), input_lengths(5)).reshape(T, 20, 4)
    errors = reference.least_squares(own, transitions_of(deltas, 5.0), 47.5)[2]
    assert ours.inputs.tolist() == reference.selected_inputs(of_inputs, errors, 0, 0.8)
    assert {9, 17} < set(ours.inputs[-1])

    at = np.arange(T)[:, None], ours.inputs
    assert_allclose(ours.features, np.hstack([own, 0.35 * of_inputs[at].reshape(T, -1)]))
    levels = scaled_levels(signals := scalings([None] * 20), deltas, True)
    trends = signals["direction"][0] * own[:, [2, 5]] / 2.5
    assert_allclose(ours.points, np.hstack([levels[:, :1], trends, levels[at]]))


def test_a_short_run_of_missing_values_is_bridged_and_a_long_one_is_not():
    nan = np.nan
    deltas = deltas_of([0, 1, 2, 3, 4, nan, 6, nan, nan, nan, nan, 11, 1e6, 1e6])
    kinds, cumulants, discounts = transitions_of(deltas, 4.0)
    assert kinds[4:].tolist() == [STEP, MISSING, STEP, *[MISSING] * 4, START, JUMP, STEP]
    assert (cumulants[6], discounts[6]) == pytest.approx((1 + 0.75, 0.75**2))


@pytest.mark.parametrize("horizon", [1.0, 2.5, 30.0])
def test_transitions(horizon, rng):
    signal = np.where(rng.random(T) < 0.4, np.nan, rng.standard_t(1, T).cumsum())
    deltas = deltas_of(signal, rng.random(T) < 0.02)
    moved = deltas.change[:, 0], deltas.jump[:, 0]
    for t, transition in enumerate(np.transpose(transitions_of(deltas, horizon))):
        expected = reference.lesson(t, ~np.isnan(signal), *moved, deltas.starts, horizon)
        assert_allclose(transition[: len(expected)], expected, atol=1e-12)


def test_resets(rng):
    rows = np.arange(9000)
    signal = rows % 1000 + 0.3 * rng.normal(size=9000) + 300 * (rows > 4500) - 1e6 * (rows > 8500)
    deltas = deltas_of(signal)
    ours = fast.with_resets(fast.reset_finders(1, np.array([0])), deltas, True)
    found = np.flatnonzero(ours.change != deltas.change).tolist()
    assert found == reference.resets(signal, deltas.change[:, 0], deltas.jump[:, 0])
    assert {2000, 3000, 7000} < set(found)
    assert np.flatnonzero(ours.jump)[[0, -1]].tolist() == [1000, 8501]


@pytest.mark.parametrize("learn", [False, True])
@pytest.mark.parametrize(("horizons", "aheads"), [([4.0], []), ([30.0], []), ([], [12])])
def test_the_brake(horizons, aheads, learn, rng):
    deltas = deltas_of(
        np.sin(np.arange(T) / 9) * np.where(np.arange(T) < 300, 1, 0.05) + 0.01 * rng.normal(size=T)
    )
    deltas.restarts[1:] = False
    proposed = 0.5 * np.cos(np.arange(T) / 9 + 0.6) + 0.3
    model = SimpleNamespace(n_uncertainty=0)
    braked = brake.Braked(model, ModelSpec(1, [None], np.array([0]), horizons, aheads))
    braked._brakes["skew"]["magnitude"] = 1e9  # No skew is corrected.
    braked._brakes["skew"]["labels"] = 10**6
    braked.model = lambda *_: Forecast.of(proposed[:, None].copy())
    ours = braked(deltas, learn).changes[:, 0]
    [length] = horizons + aheads
    expected = reference.braked(deltas.held[:, 0], proposed, length, bool(horizons), learn)
    assert_allclose(ours, expected, atol=1e-9)
    assert np.abs(ours - proposed).max() > 0.2


def test_the_read_outs_regression(rng):
    X = rng.normal(size=(160, 11))
    y = X[:, :4] @ [1, 0, -2, 0.5] + rng.standard_t(2, 160)
    state = np.zeros(1, ahead.REGRESSION)
    regress = kernel(lambda state, x, y, memory, work: ahead.regress(state[0], x, y, memory, work))
    for x, label in zip(X, y, strict=True):
        regress(state, x, label, 50.0, np.empty((11, 11)))
    assert_allclose(state["ridge"]["w"][0], full_reference.absolute_error_regression(X, y, 50))
