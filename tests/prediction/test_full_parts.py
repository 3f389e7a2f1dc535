"""Each part of the `full` model against its slow reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nexting.prediction.models import brake
from nexting.prediction.models.full import model, network
from nexting.prediction.models.full.ticks import (
    EXPERTS,
    FAST,
    Band,
    Levels,
    Ticks,
    coming_ends,
    levellers,
    levels_of,
    window_ends,
)
from nexting.prediction.models.interface import Forecast
from tests.prediction.signals import smooth
from tests.prediction.test_fast_parts import deltas_of
from tests.reference import full as reference

DELAY = 7


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def band_of(*lengths, is_mean=False, n_inputs=0, known=()):
    band = Band.of(0, is_mean, dict(enumerate(lengths)), n_inputs, known)
    return band, model.Parts.of(band, [*range(1, 1 + n_inputs)], 1 + n_inputs + len(known))


def prepared(band, parts, z, observed=True, fast=0.0, coming=None):
    """The ticks of some levels `z[row, signal]`, whose unit is 1."""
    z = np.ascontiguousarray(z.reshape(len(z), -1))
    deltas = deltas_of(z)
    deltas.observed[:, 0] = observed
    fast = np.zeros((len(z), len(band.predictions))) + np.reshape(fast, (-1, 1))
    rows = model._Rows(
        deltas, Levels(z, np.ones_like(z)), fast, z[:0] if coming is None else coming
    )
    ticks = Ticks.empty(len(z), band, z.shape[1])
    selected = np.tile(np.array(parts.ticker.inputs.tolist(), np.int64), (len(z), 1))
    given = rows, selected, coming_ends(band), True
    model._prepare(parts.ticker, parts.lags, parts.labeller, band, *given, ticks)
    return ticks


def with_labels(band, parts, z, labels):
    """Ticks that get these labels `[tick, prediction]`, each as late as it would come."""
    ticks = prepared(band, parts, z)
    labels = labels.reshape(len(z), -1)
    ticks.example_labels[band.delay :] = labels[: -band.delay]
    for k, delay in enumerate(band.predictions["delay"]):
        ticks.labels[delay:, k] = labels[:-delay, k]
    return ticks


def test_a_level_is_the_value_in_units_of_a_first_change_without_spikes(rng):
    y = np.concatenate([[5, 7, 6.5, 8], 6 + smooth(rng.normal(size=300))])
    spiked = np.where(np.arange(len(y)) == 200, 1e6, y)
    levels = levels_of(levellers(1), deltas_of(spiked), True)
    expected = (y - 7) / -0.5
    expected[200] = expected[199]
    assert_allclose(levels.level[3:, 0], expected[3:])
    assert (levels.unit[3:] == -0.5).all()


def test_a_tick_is_the_mean_of_its_rows(rng):
    z = rng.normal(size=41)
    ticks = prepared(*band_of(1000), z)
    assert np.flatnonzero(ticks.rows["due"]).tolist() == [*range(0, 41, 4)]
    assert_allclose(ticks.rows["level"][4::4], z[1:].reshape(10, 4).mean(axis=1))


@pytest.mark.parametrize(("lengths", "is_mean"), [([1], True), ([3, 6.5], True), ([2, 5], False)])
def test_labels(lengths, is_mean, rng):
    z, fast = rng.normal(size=(2, 300))
    observed = (rng.random(300) < 0.85) | (np.arange(300) == 0)
    band, parts = band_of(*lengths, is_mean=is_mean)
    found = prepared(band, parts, z, observed, fast).example_labels[band.delay :]
    for k, length in enumerate(lengths):
        of_mean = (1 - 1 / length) ** np.arange(band.predictions["delay"][k]) / length
        weights = of_mean if is_mean else np.eye(length)[-1]
        expected = reference.labels(z, fast, observed, weights)[: -band.delay]
        expected[is_mean & ~observed[: -band.delay]] = np.nan
        assert_allclose(found[:, k], expected, atol=1e-9)


def test_lag_features(rng):
    z = rng.normal(size=(400, 2))
    features = prepared(*band_of(20, n_inputs=1), z).features
    for t in (0, 3, 150, 399):
        of_target = reference.lag_features(z[:, 0], t, window_ends(30, 100))
        of_input = reference.lag_features(z[:, 1], t, window_ends(63, 100))
        assert_allclose(features[t, :96], [1, *of_target, *of_input], atol=1e-6)


@pytest.mark.parametrize("is_mean", [False, True])
def test_features_of_the_coming_values(is_mean, rng):
    z = rng.normal(size=(300, 2))
    band, parts = band_of(20, 40, is_mean=is_mean, known=[1])
    ends = coming_ends(band)
    coming = np.append(z[1:, 1], np.full(ends[-1], np.nan))[:, None]
    ticks = prepared(band, parts, z, coming=coming)
    assert ticks.rows["complete"].tolist() == (np.arange(300) + ends[-1] < 300).tolist()
    for t in (0, 100, 290):
        later = z[np.minimum(t + 1 + np.arange(ends[-1]), 299), 1] - z[t, 1]
        means = [part.mean() for part in np.split(later, ends[1:-1])]
        assert_allclose(ticks.features[t, 56 : 56 + len(means)], means, atol=1e-6)
        for k, rows in enumerate([20, 40]):
            own = (
                later @ (1 - 1 / rows) ** np.arange(len(later)) / rows
                if is_mean
                else later[rows - 1]
            )
            assert ticks.features[t, band.n_shared + k * band.block + 15] == pytest.approx(
                own, abs=1e-6
            )


def searched(z, labels):
    """The blocks of two predictions on the last tick."""
    band, parts = band_of(3, DELAY)
    ticks = with_labels(band, parts, z, labels)
    model._search(parts.past, parts.neighbours, parts.seasons, parts.early, band, True, ticks)
    return parts, ticks.features[-1, band.n_shared :].reshape(2, -1)


def test_neighbours(rng):
    n_ticks = 840  # Every search has just chosen.
    z, labels = smooth(rng.normal(size=n_ticks), 0.8), rng.normal(size=(n_ticks, 2))
    parts, blocks = searched(z, labels)
    for s, memory in enumerate(parts.neighbours["memory"]):
        expected = reference.neighbours(z, labels.T, DELAY, memory)
        assert_allclose(blocks[:, 4 * s : 4 * s + 4], expected, atol=2e-3)


def test_the_early_searches(rng):
    z = np.sin(np.arange(150) / 3.1) + 0.2 * rng.normal(size=150)
    band, parts = band_of(4, DELAY)
    ticks = prepared(band, parts, z)
    model._search(parts.past, parts.neighbours, parts.seasons, parts.early, band, True, ticks)
    for t in (40, 149):
        for k, ahead in enumerate((4, DELAY)):
            experts, match = reference.early_experts(z[: t + 1], band.horizon, DELAY, ahead)
            assert_allclose(ticks.early[t, k], experts, atol=1e-4)
        assert ticks.rows["match"][t] == pytest.approx(
            np.interp(match, [0.04, 0.12], [1, 0]), abs=1e-3
        )


def test_seasons(rng):
    n_ticks = 44 * 20
    z = np.sin(np.arange(n_ticks) / 9.3) + 0.3 * rng.normal(size=n_ticks)
    labels = rng.normal(size=(n_ticks, 2))
    _, blocks = searched(z, labels)
    for k in range(2):
        assert_allclose(blocks[k, 12:15], reference.seasons(z, labels[:, k], 3), atol=1e-3)


def regressed(band, parts, ticks, rows):
    part = ticks._make(array[rows] for array in ticks)
    model._regress(parts.labeller, parts.network, parts.ridge, band, True, part)


def random_examples(rng, n_ticks):
    """Two predictions, whose first label comes on tick 2."""
    band, parts = band_of(1, 2)
    X = (3 + rng.normal(size=(n_ticks, band.width))).astype(np.float32)
    X[:, 0] = 1
    y = np.column_stack([X[:, 1] - X[:, 35], np.abs(X[:, 2] - 3) + X[:, 50]])
    ticks = with_labels(band, parts, np.zeros(n_ticks), y + rng.normal(size=y.shape))
    ticks.features[:] = X
    return band, parts, ticks, X, ticks.example_labels[2:]


def test_each_ridge_uses_the_shared_features_and_its_own_block(rng):
    band, parts, ticks, X, y = random_examples(rng, 72)
    regressed(band, parts, ticks, slice(None))
    assert_allclose(ticks.examples[2:], X[:-2])
    for k in range(2):
        own = X[:, [*range(32), *range(32 + 16 * k, 47 + 16 * k)]].astype(float)
        for i, (penalty, n_examples) in enumerate(zip(model.PENALTIES, (64, 48), strict=True)):
            weights = reference.ridge(own[:n_examples], y[:n_examples, k], penalty)
            found = ticks.experts[-1, k, EXPERTS.index("light ridge") + i]
            assert found == pytest.approx(own[-1] @ weights, rel=1e-4)


def test_the_network_takes_steps_of_adam_down_the_gradient_of_its_loss(rng):
    band, parts, ticks, X, y = random_examples(rng, 203)
    y[::5, 1] = np.nan
    regressed(band, parts, ticks, slice(202))
    net = parts.network
    layers = net.first, net.second, net.output
    before = [layer.copy() for layer in layers]
    regressed(band, parts, ticks, slice(202, None))

    steps = net.counts["steps"][0]
    inputs = np.clip((X[:, :32] - net.moments[0]) * net.moments[2], -6, 6).astype(float)
    inputs[:, 0] = 1
    drawn = [200 - int(network.uniform(steps * 32 + row) ** 2 * 201) for row in range(32)]
    batch = inputs[drawn], y[drawn] / net.sizes["label"], net.sizes["error"]
    gradients = net.first_gradient, net.work["second_gradient"][0], net.output_gradient
    for i, (old, new, gradient) in enumerate(zip(before, layers, gradients, strict=True)):
        for index in map(tuple, rng.integers(gradient.shape, size=(10, 2))):
            expected = reference.network_gradient([w[0] for w in before], *batch, i, index)
            assert gradient[index] == pytest.approx(expected, abs=1e-5)
        assert_allclose(
            new[0], reference.adam_step(old[0], old[2], old[3], gradient, steps), atol=1e-6
        )
    [outputs] = reference.network_output([layer[1] for layer in layers], inputs[-1:])
    found = ticks.experts[-1, :, EXPERTS.index("neural network")]
    assert_allclose(found, net.sizes["label"] * outputs, rtol=1e-4)


def test_the_ensembles_weights_minimise_its_objective_and_the_limiter_follows_its_gain(rng):
    y, *noise = rng.normal(size=(5, 3000))
    band, parts = band_of(DELAY)
    ticks = with_labels(band, parts, np.zeros(3000), y)
    ticks.rows["age"] = np.inf
    ticks.experts[:] = 0.0
    ticks.experts[:, 0, 2:5] = (y + np.array([[0.3], [0.5], [3]]) * noise[:3]).T
    ticks.experts[:, 0, FAST] = y + noise[3]
    forecast = Forecast(np.empty((3000, 1)), np.empty((3000, 1, 3)))
    [its] = parts.ensembles
    fast_errors, errors = [], []
    for t in range(3000):
        issued = parts.issued[ticks.rows["place"][t], 0].copy()
        rows = slice(t, t + 1)
        tick, out = ticks._make(a[rows] for a in ticks), forecast._make(a[rows] for a in forecast)
        model._combine(
            parts.ensembles,
            parts.trusts,
            parts.issued,
            parts.features,
            band,
            tick.experts[:, :, FAST].copy(),
            True,
            tick,
            out,
        )
        if t >= DELAY:
            fast_errors.append(noise[3][t - DELAY])
            errors.append(issued["unlimited"] - y[t - DELAY])
        if t in (60, 120, 2999):
            assert its["share"] == pytest.approx(
                reference.trusted_share(fast_errors, errors, DELAY)
            )

    n = len(EXPERTS)
    prior = DELAY * its["error_size"] / (20 + 3000 / 6)
    weights = its["weights"][:n]
    assert_allclose(weights, reference.ensemble_weights(its["products"][:n, :n], prior), atol=0.01)
    assert_allclose(weights[[0, 2, 3, 4]], [0.06, 0.64, 0.23, 0.01], atol=0.04)  # ∝ 1/variance
    assert np.std((forecast.changes[:, 0] - y)[1000:]) < 0.27


@pytest.mark.parametrize(("kind", "expected"), [("rare", 0.1), ("shifted", 0), ("no gain", 0)])
def test_only_a_bias_from_a_few_large_errors_is_corrected(kind, expected, rng):
    errors = 0.5 + rng.normal(size=6000) if kind == "shifted" else 1.0 * (rng.random(6000) < 0.1)
    state = np.zeros(1, brake.SKEW).view(np.recarray)[0]
    for error in errors:
        brake.follow_skew(state, 1, error, error if kind == "no gain" else 3 * error, False)
    assert state.correction == pytest.approx(expected, abs=0.015)
