"""What every linear learner promises."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import nexting as nx
from nexting.features.sparse import as_rows, without_zeros
from tests.learners.streams import (
    N,
    assert_close,
    assert_same,
    checkpoint_bytes,
    every_learner,
    make,
    random_stream,
    seeds,
)

pytestmark = every_learner
counts = st.sampled_from([None, 3])


@given(seed=seeds, count=counts)
def test_sparse_and_csr_equal_dense(kind, seed, count):
    stream = random_stream(seed, kind, count=count)
    expected = stream.run(dense := make(kind, n_predictions=count), X=stream.dense)
    for X in (stream.sparse, scipy.sparse.csr_array(stream.dense)):
        assert_close(stream.run(learner := make(kind, n_predictions=count), X=X), expected)
        assert_close(learner.weights, dense.weights)


@given(seed=seeds, independent=st.booleans(), vary=st.booleans())
def test_a_bank_equals_its_members_alone(kind, seed, independent, vary):
    settings = {"alpha": [0.02, 0.01, 0.02, 0.02], "gamma": [0.9, 0.5, 0.9, 0], "lam": [0.8] * 4}
    stream = random_stream(seed, kind, count=4, differing=independent, vary=vary)
    predictions = stream.run(bank := make(kind, **settings, independent=independent))
    for k in range(4):
        alone = make(kind, **{name: values[k] for name, values in settings.items()})
        assert_close(predictions[:, k], stream.column(k).run(alone))
        assert_close(bank.weights[k], alone.weights)
        assert_close(bank.td_error[k], alone.td_error)


@given(seed=seeds, count=counts, cuts=st.lists(st.integers(0, 60), max_size=5), dense=st.booleans())
def test_blocks_reads_and_checkpoints_change_nothing(kind, tmp_path, seed, count, cuts, dense):
    stream = random_stream(seed, kind, count=count)
    X = stream.dense if dense else stream.sparse
    expected = stream.run(whole := make(kind, n_predictions=count), X=X)
    learner, edges = make(kind, n_predictions=count), [0, *sorted(cuts), 60]
    for number, span in enumerate(map(slice, edges, edges[1:])):
        assert_same(stream.run(learner, span, X), expected[span])
        assert_close(learner.predict(X), stream.dense @ learner.weights.T)
        learner.save(tmp_path / "model")
        learner = nx.load(tmp_path / "model") if number % 2 else learner
    assert type(learner) is kind
    assert_same(learner.weights, whole.weights)


@given(seed=seeds, count=counts, vary=st.booleans(), dense=st.booleans())
def test_steps_equal_a_block(kind, seed, count, vary, dense):
    stream = random_stream(seed, kind, count=count, vary=vary)
    X = stream.dense if dense else stream.sparse
    expected = stream.run(whole := make(kind, n_predictions=count), X=X)
    learner = make(kind, n_predictions=count)
    for t, x in enumerate(X):
        signals = {name: signal[t] for name, signal in stream.signals.items()}
        if stream.starts[t]:
            for name in ("alpha", "rho", "learn"):
                signals.pop(name, None)
            prediction = learner.start(x, **signals)
        else:
            prediction = learner.step(x, stream.cumulants[t], **signals)
        assert_same(prediction, expected[t])
        assert_close(learner.predict(x), prediction)
    assert_same(learner.weights, whole.weights)


@given(seed=seeds, count=counts, dense=st.booleans())
def test_probes_are_predictions_after_each_row(kind, seed, count, dense):
    stream, asked = random_stream(seed, kind, 20, count), random_stream(seed + 1, kind, 3)
    X, probes = (stream.dense, asked.dense) if dense else (stream.sparse, asked.sparse)
    predictions, probed = stream.run(make(kind, n_predictions=count), X=X, probes=probes)
    learner = make(kind, n_predictions=count)
    for t in range(20):
        assert_same(stream.run(learner, slice(t, t + 1), X)[0], predictions[t])
        assert_close(probed[t], asked.dense @ learner.weights.T)


@given(seed=seeds, count=counts)
def test_probe_errors_are_the_sums_of_those_of_probes(kind, seed, count):
    stream, rng = random_stream(seed, kind, 20, vary=False), np.random.default_rng(seed)
    X, starts = stream.dense, rng.random(20) < 0.1
    probes = np.vstack([np.diag(rng.normal(size=N)), X[:2], np.zeros(N)])
    targets, rows = rng.normal(size=len(probes)), without_zeros(as_rows("probes", probes, N)[0])
    probed = make(kind, n_predictions=count).run(X, stream.cumulants, starts=starts, probes=probes)
    gaps = probed.probes.reshape(20, len(probes), -1) - targets[:, None]
    learner = make(kind, n_predictions=count)
    errors = learner._probe_errors(X, stream.cumulants, starts, rows, targets)
    assert_close(errors, np.square(gaps).sum(axis=1))


@given(seed=seeds)
def test_a_discount_of_zero_ends_an_episode(kind, seed):
    stream = random_stream(seed, kind, 20, vary=False)
    X, cumulants, by_gamma, by_end = stream.dense, stream.cumulants, make(kind), make(kind)
    expected = by_gamma.run(X, cumulants, gamma=np.where(np.arange(20) == 10, 0, 0.9))
    by_end.run(X[:10], cumulants[:10])
    by_end.end(cumulants[10])
    assert_close(by_end.run(X[10:], cumulants[10:]), expected[10:])


def test_an_override_holds_for_one_call(kind):
    stream, stepped = random_stream(1, kind, vary=False), make(kind)
    expected = make(kind).run(stream.dense, 1, lam=np.where(np.arange(60) == 5, 0.1, 0.8))
    for t, x in enumerate(stream.dense):
        assert stepped.step(x, 1, lam=0.1 if t == 5 else None) == expected[t]


def test_td_error_is_the_last_delta(kind):
    X, learner = random_stream(2, kind).dense, make(kind, initial_weights=np.arange(N))
    learner.run(X[:9], 1.0)
    expected = 3.0 + 0.9 * learner.predict(X[9]) - learner.predict(X[8])
    learner.step(X[9], 3.0)
    assert learner.td_error == pytest.approx(expected)
    learner.start(X[0])
    assert learner.td_error == 0


def test_frozen_steps_leave_the_weights(kind):
    stream, learner = random_stream(3, kind, vary=False), make(kind)
    stream.run(learner)
    before = learner.weights
    assert_close(stream.run(learner, learn=False), stream.dense @ before)
    assert_close(learner.weights, before)


def test_weights_are_a_copy_and_assigning_closes_the_episode(kind):
    stream, learner = random_stream(4, kind, vary=False), make(kind)
    stream.run(learner)
    with pytest.raises(ValueError, match="read-only"):
        learner.weights[0] = 1
    learner.weights = np.arange(N)
    assert learner.step(np.ones(N), 100.0) == sum(range(N))
    assert_same(learner.weights, np.arange(N, dtype=float))


def test_the_caller_may_reuse_its_arrays(kind):
    stream, learner, buffer = random_stream(5, kind, vary=False), make(kind), np.empty(N)
    for x, expected in zip(stream.dense, make(kind).run(stream.dense, 1.0), strict=True):
        buffer[:] = x
        assert learner.step(buffer, 1.0) == expected


def test_any_array_layout_gives_the_same_bits(kind):
    X = np.random.default_rng(6).integers(-2, 3, (30, N))
    frozen = X.astype(float)
    frozen.flags.writeable = False
    expected = make(kind, alpha=0.001).run(X.astype(float), 1)
    for same in (
        X,
        X.tolist(),
        X.astype("f4"),
        np.asfortranarray(X, float),
        frozen,
        np.ma.array(X),
    ):
        assert_same(make(kind, alpha=0.001).run(same, 1), expected)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_carries_on_alone(kind, clone):
    X, learner = random_stream(7, kind).dense, make(kind)
    learner.run(X[:30], 1.0)
    learner.step(X[30], 1.0)
    reference = clone(learner)
    assert [reference.step(x, 1.0) for x in X] == [learner.step(x, 1.0) for x in X]
    assert_same(reference.weights, learner.weights)


ROW, BLOCK = np.ones(N), np.ones((5, N))
SPOILT = np.where(np.arange(5)[:, None] == 4, np.inf, BLOCK)
REFUSED = {
    "feature 0 in x is nan": lambda td: td.step(ROW * np.nan, 1.0),
    "feature 3 in x is inf": lambda td: td.step(nx.Sparse([3], [np.inf]), 1.0),
    "feature 0 in row 4 of X is inf": lambda td: td.run(SPOILT, 1),
    "cumulant is nan": lambda td: td.step(ROW, np.nan),
    "cumulant is -inf": lambda td: td.end(-np.inf),
    r"cumulant\[4\] is inf": lambda td: td.run(BLOCK, SPOILT[:, 0]),
    "cumulant is 'a'": lambda td: td.step(ROW, "a"),
    "cumulant is None": lambda td: td.step(ROW, None),
    r"cumulant has shape \(2,\)": lambda td: td.step(ROW, [1, 2]),
    r"cumulant has shape \(4,\)": lambda td: td.run(BLOCK, np.ones(4)),
    "index -1": lambda td: td.step(nx.Sparse([0, -1]), 1.0),
    f"index {N}": lambda td: td.step(nx.Sparse([N]), 1.0),
    f"x has index {N}": lambda td: td.predict(nx.Sparse([N])),
    "row 0 of probes": lambda td: td.run(BLOCK, 1, probes=nx.Sparse([[N]])),
    r"x has shape \(3,\)": lambda td: td.start([0, 1, 2]),
    "use run": lambda td: td.step(BLOCK, 1.0),
    "use step": lambda td: td.run(ROW, 1.0),
    "gamma is 1.5": lambda td: td.step(ROW, 1.0, gamma=1.5),
    r"lam\[4\] is -1": lambda td: td.run(BLOCK, 1, lam=[0, 0, 0, 0, -1]),
    "alpha": lambda td: td.step(ROW, 1.0, alpha=-0.1),
    "rho": lambda td: td.step(ROW, 1.0, rho=-1),
    "rho(=| is nan)": lambda td: td.step(ROW, 1.0, rho=np.nan),
    "starts has shape": lambda td: td.run(BLOCK, 1, starts=[True]),
    "learn holds 0.5": lambda td: td.step(ROW, 1.0, learn=0.5),
    "feature 1 in x is nan": lambda td: td.step(np.ma.masked_equal(np.arange(N), 1), 1.0),
    "feature 0 in row 4 of X is nan": lambda td: td.run(np.ma.masked_invalid(SPOILT), 1),
    "feature 2 in row 1 of X is nan": lambda td: td.run([ROW, np.ma.masked_equal(range(N), 2)], 1),
    "feature 5 in x is nan": lambda td: td.step(nx.Sparse([5], np.ma.array([1], mask=True)), 1),
    "indices has masked": lambda td: td.step(nx.Sparse(np.ma.masked_equal([1, 2], 2)), 1.0),
    "cumulant is nan;": lambda td: td.step(ROW, np.ma.masked),
    r"cumulant\[3\] is nan": lambda td: td.run(BLOCK, np.ma.masked_equal(range(5), 3)),
    "starts holds nan": lambda td: td.run(BLOCK, 1, starts=np.ma.array([False] * 5, mask=True)),
    "weights has shape": lambda td: setattr(td, "weights", [1, 2]),
}


@pytest.mark.parametrize("count", [None, 3])
def test_a_refused_call_names_the_cause_and_changes_nothing(kind, count, tmp_path):
    learner = make(kind, n_predictions=count)
    learner.run(random_stream(8, kind).dense, 1.0)
    before = checkpoint_bytes(learner, tmp_path)
    for cause, call in REFUSED.items():
        with pytest.raises(nx.InputError, match=cause):
            call(learner)
        assert checkpoint_bytes(learner, tmp_path) == before


@pytest.mark.parametrize(
    ("cause", "settings"),
    [
        ("gamma is 1.5", {"gamma": 1.5}),
        (r"lam\[1\] is nan", {"lam": [0, np.nan]}),
        ("n_features is 0", {"n_features": 0}),
        ("gamma has shape", {"gamma": [0.1, 0.2], "n_predictions": 3}),
        ("past the limit", {"n_features": 10**12}),
        ("on_divergence", {"on_divergence": "ignore"}),
        ("initial_weights", {"initial_weights": [1, 2]}),
    ],
)
def test_bad_settings_are_named(kind, cause, settings):
    with pytest.raises(nx.InputError, match=cause):
        make(kind, **settings)


def test_overrides_that_differ_need_independent_traces(kind):
    with pytest.raises(nx.InputError, match="independent=True"):
        make(kind, n_predictions=2).step(ROW, [1, 1], gamma=[0.5, 0.9])


def test_end_needs_an_episode(kind):
    with pytest.raises(nx.InputError, match="open episode"):
        make(kind).end(1.0)


@pytest.mark.parametrize("stepwise", [False, True])
def test_divergence_is_raised_and_spares_the_checkpoint(kind, stepwise, tmp_path):
    learner, cumulants = make(kind), [1.0, 1.0, 1.0, 1e300, 1.0]
    before = checkpoint_bytes(learner, tmp_path)
    with pytest.raises(nx.DivergenceError, match="lower") as caught:
        _ = [learner.step(ROW, c) for c in cumulants] if stepwise else learner.run(BLOCK, cumulants)
    assert (caught.value.row, caught.value.prediction) == (3, 0)
    for call in (lambda: learner.step(ROW, 1.0), lambda: learner.save(tmp_path / "snapshot")):
        with pytest.raises(nx.DivergenceError):
            call()
    assert (tmp_path / "snapshot").read_bytes() == before


def test_marked_divergence_spares_the_rest_of_the_bank(kind, tmp_path):
    stream = random_stream(9, kind, count=3, vary=False)
    stream.starts[:] = False
    expected = stream.run(make(kind, n_predictions=3))
    stream.cumulants[20, 1], expected[20:, 1] = 1e308, np.nan
    bank = make(kind, n_predictions=3, on_divergence="mark")
    assert_same(stream.run(bank, slice(40)), expected[:40])
    bank.save(tmp_path / "model")
    bank = nx.load(tmp_path / "model")
    assert_same(stream.run(bank, slice(40, 60)), expected[40:])
    assert bank.diverged.tolist() == np.isnan(bank.predict(ROW)).tolist() == [False, True, False]


def test_a_marked_prediction_stays_blank(kind):
    learner = make(kind, on_divergence="mark")
    learner.run(BLOCK, [0, 0, 1e300, 0, 0])
    assert np.isnan([learner.step(x, 0.0) for x in (0 * ROW, 0 * ROW, ROW)]).all()
