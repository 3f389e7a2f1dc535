"""Each kernel against its equations."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

import nexting as nx
from tests.learners.streams import N, assert_close, every_learner, make, random_stream, seeds
from tests.reference import learners as references
from tests.reference.forward_view import online_lambda_return

START = np.linspace(-1, 1, N)


def weights_after_each_row(stream, learner, X=None):
    return stream.run(learner, X=X, probes=np.eye(N)).probes


def reference_history(stream, kind, **options):
    settings = {"alpha": 0.02, "gamma": 0.9, "lam": 0.8} | stream.signals
    reference = getattr(references, kind.__name__)(START, **options)
    try:
        return reference.run(stream.dense, stream.cumulants, stream.starts, **settings)
    except np.linalg.LinAlgError:  # LSTD's equations have no solution. `test_lstd` covers that.
        reject()


@given(seed=seeds, dense=st.booleans())
def test_true_online_equals_the_forward_view_at_every_step(seed, dense):
    stream = random_stream(seed, nx.TrueOnlineTD)
    del stream.signals["learn"]
    stream.signals["alpha"] *= 10
    X, learner = stream.dense if dense else None, nx.TrueOnlineTD(N, initial_weights=START)
    expected = online_lambda_return(
        START, stream.dense, stream.cumulants, stream.starts, **stream.signals
    )
    assert_close(weights_after_each_row(stream, learner, X), expected)


@every_learner
@given(seed=seeds, dense=st.booleans(), vary=st.booleans())
def test_each_learner_equals_its_reference(kind, seed, dense, vary):
    stream = random_stream(seed, kind, vary=vary)
    learner, X = make(kind, initial_weights=START), stream.dense if dense else None
    expected = reference_history(stream, kind, **({"alpha": 0.02} if kind is nx.SwiftTD else {}))
    assert_close(weights_after_each_row(stream, learner, X), expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nx.GTD, {"beta": 0.05}),
        (nx.LSTD, {"p0": 0.1}),
        (nx.LSTD, {"p0": 3.0, "forgetting": 0.97}),
        (nx.SwiftTD, {"alpha": 0.2, "meta_step_size": 0.1, "decay": 0.9, "epsilon": 0.01}),
        (nx.SwiftTD, {"alpha": 0.001, "meta_step_size": 0.01, "eta": 0.5, "eta_min": 0.0005}),
    ],
)
@given(seed=seeds)
def test_options_reach_the_kernel(kind, options, seed):
    stream, learner = random_stream(seed, kind), make(kind, initial_weights=START, **options)
    assert_close(
        weights_after_each_row(stream, learner), reference_history(stream, kind, **options)
    )


@pytest.mark.parametrize("kind", [nx.TrueOnlineTD, nx.AccumulatingTD, nx.ReplacingTD])
@given(seed=seeds)
def test_lambda_zero_is_one_step_td(kind, seed):
    stream, w = random_stream(seed, kind, vary=False), np.zeros(N)
    stream.run(learner := make(kind, lam=0))
    for t in np.flatnonzero(~stream.starts[1:]):
        x, x_next = stream.dense[t], stream.dense[t + 1]
        w += 0.02 * (stream.cumulants[t + 1] + 0.9 * w @ x_next - w @ x) * x
    assert_close(learner.weights, w)


@given(seed=seeds)
def test_gtd_without_its_correction_is_accumulating_td(seed):
    stream = random_stream(seed, nx.AccumulatingTD)
    assert_close(stream.run(make(nx.GTD, beta=0)), stream.run(make(nx.AccumulatingTD)))


@given(seed=seeds)
def test_emphatic_td_at_lambda_one_is_true_online_td(seed):
    stream = random_stream(seed, nx.TrueOnlineTD)
    stream.signals["lam"][:] = 1
    assert_close(stream.run(make(nx.EmphaticTD)), stream.run(make(nx.TrueOnlineTD)))


@given(seed=seeds)
def test_swift_with_fixed_step_sizes_is_true_online_td(seed):
    stream = random_stream(seed, nx.SwiftTD, vary=False)
    swift = make(nx.SwiftTD, meta_step_size=0, eta=1e6, decay=1, eta_min=1e-30, epsilon=0)
    assert_close(stream.run(swift), stream.run(make(nx.TrueOnlineTD)))


@pytest.mark.parametrize("alpha", [1e-4, 1e-2, 0.1])
def test_swift_equals_its_authors_package(alpha):
    swifttd = pytest.importorskip("swifttd")
    signal = np.sin(np.arange(2000) / 15)
    tiles = nx.TileCoder([(-1, 1)] * 2, tiles=6, tilings=4)
    ours = nx.SwiftTD(tiles.n_features, alpha, gamma=0.9, lam=0.9)
    theirs = swifttd.SwiftTDBinaryFeatures(
        tiles.n_features, lambda_=0.9, alpha=alpha, gamma=0.9, epsilon=1e-5, eta=0.1, decay=0.999,
        meta_step_size=1e-3, eta_min=1e-10,
    )  # fmt: skip
    for x, c in zip(tiles(np.c_[signal, np.roll(signal, 5)]), 0.1 * signal, strict=True):
        assert ours.predict(x) == pytest.approx(theirs.step(x.indices.tolist(), c), abs=1e-4)
        ours.step(x, c)


def test_swift_differs_from_its_authors_package_as_the_manual_says():
    swifttd = pytest.importorskip("swifttd")
    options = {"alpha": 0.001, "gamma": 0.9, "epsilon": 1e-5, "eta": 0.1, "decay": 0.999}
    options["meta_step_size"] = 1e-3

    def ours(value, eta_min):
        learner = nx.SwiftTD(2, lam=0.9, eta_min=eta_min, **options)
        return learner.run(nx.Sparse(np.c_[np.arange(30) % 2], np.full((30, 1), value)), 1.0)[-1]

    def theirs(value, eta_min):
        learner = swifttd.SwiftTD(2, lambda_=0.9, eta_min=eta_min, **options)
        return [learner.step([(t % 2, value)], 1.0) for t in range(30)][-1]

    assert ours(-1.0, 1e-10) == ours(1.0, 1e-10)
    assert theirs(-1.0, 1e-10) != pytest.approx(theirs(1.0, 1e-10), rel=0.1)
    assert ours(1.0, 0.09) != pytest.approx(ours(1.0, 1e-10), rel=0.1)
    assert theirs(1.0, 0.09) == theirs(1.0, 1e-10)
