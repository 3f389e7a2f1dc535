"""Each part of the `full` model against its slow reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nexting.features.changes import Changes
from nexting.prediction.models.ahead import regression
from nexting.prediction.models.full import ensemble, lags, limiter, network, seasons, skew
from nexting.prediction.models.full.examples import Examples
from nexting.prediction.models.full.goal import TickGoal
from nexting.prediction.models.full.labels import LABEL, Labeller
from nexting.prediction.models.full.levels import Leveller, Levels
from nexting.prediction.models.full.neighbours import Neighbours
from nexting.prediction.models.full.ridge import PENALTIES, Ridge
from nexting.prediction.models.full.ticks import TICK, Ticker, Ticks
from tests.prediction.signals import smooth
from tests.reference import full as reference

DELAY = 7


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def ticks_of(*levels, observed=True, fast=0.0):
    rows = np.zeros(len(levels[0]), TICK)
    rows["due"], rows["observed"], rows["level"], rows["fast"] = True, observed, levels[0], fast
    rows["start"][0] = True
    return Ticks(rows, np.column_stack(levels))


def arriving(labels, delay=DELAY):
    """The labels as the parts get them: each `delay` ticks late."""
    late = np.zeros(len(labels), LABEL)
    late["known"][delay:], late["change"][delay:] = True, labels[: len(labels) - delay]
    return late


def deltas_of(y):
    return Changes(1)(y[:, None].copy(), np.arange(len(y)) == 0, True)


def test_a_level_is_the_value_in_units_of_a_first_change_without_spikes(rng):
    y = np.concatenate([[5, 7, 6.5, 8], 6 + smooth(rng.normal(size=300))])
    spiked = np.where(np.arange(len(y)) == 200, 1e6, y)
    levels = Leveller(1)(deltas_of(spiked), True)
    expected = (y - 7) / -0.5
    expected[200] = expected[199]
    assert_allclose(levels.level[3:, 0], expected[3:])
    assert (levels.unit[3:] == -0.5).all()


def test_a_tick_is_the_mean_of_its_rows(rng):
    z = rng.normal(size=(41, 1))
    levels = Levels(z, np.ones_like(z))
    no_inputs = np.empty((41, 0), np.int64)
    ticks = Ticker(0, np.empty(0, np.int64), 4)(deltas_of(z[:, 0]), levels, z, 0, no_inputs, True)
    assert np.flatnonzero(ticks.rows["due"]).tolist() == [*range(0, 41, 4)]
    assert_allclose(ticks.rows["level"][4::4], z[1:].reshape(10, 4).mean(axis=1))


@pytest.mark.parametrize("goal", [TickGoal.mean(1), TickGoal.mean(6.5), TickGoal.ahead(5)])
def test_labels(goal, rng):
    z, fast = rng.normal(size=(2, 300))
    observed = (rng.random(300) < 0.85) | (np.arange(300) == 0)
    found = Labeller(goal)(ticks_of(z, observed=observed, fast=fast), True)[goal.delay :]
    expected = reference.labels(z, fast, observed, goal.weights)[: -goal.delay]
    assert_allclose(np.where(found["known"], found["change"], np.nan), expected, atol=1e-9)


def test_lag_features(rng):
    z, x = rng.normal(size=(2, 400))
    part = lags.Lags(20, 1)
    features = np.empty((400, part.width), np.float32)
    part(ticks_of(z, x), features)
    for t in (0, 3, 150, 399):
        of_target = reference.lag_features(z, t, lags.window_ends(30, 100))
        of_input = reference.lag_features(x, t, lags.window_ends(63, 100))
        assert_allclose(features[t], [1, *of_target, *of_input], atol=1e-6)


def test_examples_are_the_features_of_a_delay_ago(rng):
    features = rng.normal(size=(50, 32)).astype(np.float32)
    labelled = Examples(DELAY, 32, 4)(ticks_of(np.zeros(50)), features, True)
    assert_allclose(labelled[DELAY:], features[:-DELAY])


@pytest.mark.parametrize("memory", [2.0, 40.0])
def test_neighbours(memory, rng):
    z, labels = smooth(rng.normal(size=300), 0.8), rng.normal(size=300)
    features = np.empty((300, 32), np.float32)
    Neighbours(memory, DELAY)(ticks_of(z), arriving(labels), True, features, 2)
    assert_allclose(features[-1, 2:6], reference.neighbours(z, labels, DELAY, memory), atol=1e-3)


def test_seasons(rng):
    n_ticks = 44 * 20
    z = np.sin(np.arange(n_ticks) / 9.3) + 0.3 * rng.normal(size=n_ticks)
    labels = rng.normal(size=n_ticks)
    features = np.empty((n_ticks, 32), np.float32)
    seasons.Seasons(5, DELAY)(ticks_of(z), arriving(labels), True, features, 2)
    assert_allclose(features[-1, 2:5], reference.seasons(z, labels, DELAY), atol=1e-3)


def test_ridge(rng):
    X = np.column_stack([np.ones(70), 3 + rng.normal(size=(70, 31))]).astype(np.float32)
    y = X[:, 1] - X[:, 5] + rng.normal(size=70)
    features = np.hstack([X, np.zeros_like(X)])
    Ridge(20, 4)(ticks_of(y), features, X, arriving(y, 0), 40)
    for i, (penalty, n_examples) in enumerate(zip(PENALTIES, (64, 48), strict=True)):
        weights = reference.ridge(X[:n_examples, :20].astype(float), y[:n_examples], penalty)
        assert features[-1, 40 + i] == pytest.approx(X[-1, :20] @ weights, rel=1e-4)


def test_the_network_takes_steps_of_adam_down_the_gradient_of_its_loss(rng):
    X = rng.normal(size=(201, 32)).astype(np.float32)
    y = np.abs(X[:, 1]) - X[:, 2]
    features, ticks, labels = np.hstack([X, X]), ticks_of(y), arriving(y, 0)
    part = network.Network(32, 4)
    part(ticks._replace(rows=ticks.rows[:200]), features[:200], X[:200], labels[:200], 40)
    memory, scratch = part._memory, part._scratch
    layers = memory.first, memory.second, memory.output
    before = [layer.copy() for layer in layers]
    part(ticks._replace(rows=ticks.rows[200:]), features[200:], X[200:], labels[200:], 40)

    [own] = memory.own
    inputs = np.clip((X - memory.moments[0]) * memory.moments[2], -6, 6).astype(float)
    inputs[:, 0] = 1
    ages = [int(network.uniform(own["steps"] * 32 + row) ** 2 * 201) for row in range(32)]
    batch = inputs[::-1][ages], y[::-1][ages] / own["label_size"], own["error_size"]
    gradients = scratch.first_gradient, scratch.second_gradient, scratch.output_gradient
    for i, (old, new, gradient) in enumerate(zip(before, layers, gradients, strict=True)):
        for index in map(tuple, rng.integers(gradient.shape, size=(10, 2))):
            expected = reference.network_gradient([w[0] for w in before], *batch, i, index)
            assert gradient[index] == pytest.approx(expected, abs=1e-5)
        stepped = reference.adam_step(old[0], old[2], old[3], gradient, own["steps"])
        assert_allclose(new[0], stepped, atol=1e-6)
    output = reference.network_output([layer[1] for layer in layers], inputs[-1:])
    assert features[-1, 40] == pytest.approx(own["label_size"] * output[0], rel=1e-4)


def test_the_ensembles_weights_minimise_its_objective(rng):
    y, *noise = rng.normal(size=(5, 3000))
    experts = (y + np.array([[0.3], [0.5], [3]]) * noise[:3]).T.astype(np.float32, order="C")
    part = ensemble.Ensemble(TickGoal.ahead(DELAY), [0, 1, 2])
    combined = part(ticks_of(y, fast=y + noise[3]), experts, arriving(y), True)
    state = part.state()
    prior = DELAY * state["own"]["error_size"][0] / (20 + 3000 / 6)
    assert_allclose(part.weights, reference.ensemble_weights(state["products"], prior), atol=0.01)
    assert_allclose(part.weights, [0.06, 0.06, 0.64, 0.23, 0.01], atol=0.04)  # ∝ 1/variance
    assert np.std((combined[:, 0] + noise[3])[1000:]) < 0.27


@pytest.mark.parametrize(("n_labels", "size"), [(100, 0.5), (900, 0.95), (900, 1.2)])
def test_the_limiter(n_labels, size, rng):
    fast_errors = rng.normal(size=n_labels)
    errors = size * fast_errors[::-1]
    state = np.zeros(1, limiter.LIMITER).view(np.recarray)[0]
    for pair in zip(fast_errors, errors, strict=True):
        limiter.record_errors(state, 10, *pair)
    expected = reference.trusted_share(fast_errors, errors, 10)
    assert limiter.trusted_share(state, 10, n_labels) == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "expected"), [("rare", 0.1), ("shifted", 0), ("no gain", 0)])
def test_only_a_bias_from_a_few_large_errors_is_corrected(kind, expected, rng):
    errors = 0.5 + rng.normal(size=6000) if kind == "shifted" else 1.0 * (rng.random(6000) < 0.1)
    state = np.zeros(1, skew.SKEW).view(np.recarray)[0]
    for n, error in enumerate(errors, 1):
        skew.record_error(state, 1, n, error, error if kind == "no gain" else 3 * error)
    assert skew.skew_correction(state, 1, 6000) == pytest.approx(expected, abs=0.015)


def test_the_read_outs_regression(rng):
    X = rng.normal(size=(160, 4))
    y = X @ [1, 0, -2, 0.5] + rng.standard_t(2, 160)
    state = regression.regressions((1,), 4).view(np.recarray)[0]
    for x, label in zip(X, y, strict=True):
        regression.update(state, x, label, 50, np.empty((4, 4)))
    assert_allclose(state.w, reference.absolute_error_regression(X, y, 50))
