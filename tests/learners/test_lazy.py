"""The lazy form over long streams and wide banks, where it folds, forgets and shares."""

import numpy as np
import pytest

import nexting as nx
from nexting.learners.lazy import learner as lazy
from tests.learners.streams import assert_close, assert_same
from tests.reference import learners as references

LAZY = [nx.TrueOnlineTD, nx.AccumulatingTD, nx.ReplacingTD, nx.GTD, nx.TDRC, nx.EmphaticTD]
every_rule = pytest.mark.parametrize("kind", LAZY)
CODER = nx.TileCoder([(0, 1)] * 2, tiles=12, tilings=6, size=150)


def tiled_stream(length):
    """Signals that drift and sometimes jump. Some tiles collide, and some are left for good."""
    rng = np.random.default_rng(0)
    moves = rng.normal(0, 0.01, (length, 2)) * np.where(rng.random((length, 1)) < 0.01, 50, 1)
    signals = np.abs(moves.cumsum(axis=0) % 2 - 1)
    x, dense = CODER(signals), np.zeros((length, CODER.n_features))
    np.add.at(dense, (np.arange(length)[:, None], x.indices), 1)
    return x, dense, signals[:, 0]


def reference_predictions(kind, dense, cumulants, **settings):
    reference = getattr(references, kind.__name__)(np.zeros(dense.shape[1]))
    history = reference.run(dense, cumulants, np.zeros(len(dense), bool), **settings)
    return (history * dense).sum(axis=1)


@every_rule
@pytest.mark.parametrize(("gamma", "lam"), [(0, 0.9), (0.8, 0.9), (0.999, 1), (1, 1)])
def test_a_long_stream_stays_exact(kind, gamma, lam):
    x, dense, cumulants = tiled_stream(3000)
    settings = {"alpha": 0.01 * (1.001 - gamma), "gamma": gamma, "lam": lam}
    expected = reference_predictions(kind, dense, cumulants, **settings)
    assert_close(kind(CODER.n_features, **settings).run(x, cumulants), expected)
    bank = kind(CODER.n_features, **settings, n_predictions=9)
    assert_close(bank.run(x, np.outer(cumulants, range(9))), np.outer(expected, range(9)))


def test_tdrc_stays_exact_while_its_auxiliary_weights_shrink_past_any_float():
    _, dense, cumulants = tiled_stream(6000)
    settings, X = {"alpha": 0.2, "gamma": 0.5, "lam": 0.5}, dense / 7
    expected = reference_predictions(nx.TDRC, X, cumulants, **settings)
    assert_close(nx.TDRC(CODER.n_features, **settings).run(X, cumulants), expected)


def test_features_that_have_gone_quiet_are_no_longer_visited():
    td = nx.TrueOnlineTD(5000, gamma=0.9, lam=0.9)
    td.run(nx.Sparse(np.arange(5000)[:, None]), 1)
    assert td._store.memory.is_listed.sum() < 400  # 0.81 to the power of 330 is 1e-30.


def wide_bank(**options):
    """300 predictions, whose three discounts alternate."""
    return nx.TrueOnlineTD(CODER.n_features, 0.01, np.tile([0.9, 0, 0.5], 100), 0.9, **options)


@pytest.mark.parametrize("independent", [False, True])
def test_a_wide_bank_keeps_its_members_apart(independent):
    x, dense, signal = tiled_stream(600)
    scales, bank = np.arange(300), wide_bank(independent=independent)
    alone = [reference_predictions(nx.TrueOnlineTD, dense, signal, alpha=0.01, gamma=g, lam=0.9)
             for g in (0.9, 0, 0.5)]  # fmt: skip
    expected = np.tile(np.transpose(alone), 100) * scales
    assert_close(bank.run(x[:500], np.outer(signal[:500], scales)), expected[:500])
    assert_close([bank.step(x[t], signal[t] * scales) for t in range(500, 600)], expected[500:])
    assert_close(bank.predict(x[:5]), dense[:5] @ bank.weights.T)


def test_threads_and_the_length_of_a_piece_change_no_bit(monkeypatch):
    x, _, signal = tiled_stream(2000)
    cumulants, one, three = np.outer(signal, range(300)), wide_bank(), wide_bank(threads=3)
    expected = one.run(x, cumulants, probes=x[:2])
    monkeypatch.setattr(lazy, "_LEAST_THREADED_COST", 0)
    monkeypatch.setattr(lazy, "_ENTRIES_PER_PIECE", 5000)
    for found, wanted in zip(three.run(x, cumulants, probes=x[:2]), expected, strict=True):
        assert_same(found, wanted)
    assert_same(three.weights, one.weights)


@pytest.mark.parametrize("count", [None, 3])
def test_rows_may_change_their_length_and_form(count):
    rng, learner = np.random.default_rng(1), nx.TrueOnlineTD(40, alpha=0.002, n_predictions=count)
    rows = [rng.integers(40, size=rng.choice([0, 1, 3, 90])) for _ in range(300)]
    dense = np.array([np.bincount(row, minlength=40) for row in rows], float)
    given = [
        nx.Sparse(row) if rng.random() < 0.6 else x for row, x in zip(rows, dense, strict=True)
    ]
    expected = reference_predictions(
        nx.TrueOnlineTD, dense, np.ones(300), alpha=0.002, gamma=0.97, lam=0.9
    )
    assert_close([np.max(learner.step(x, 1.0)) for x in given], expected)


@every_rule
def test_tiles_may_swap_places_and_collide_in_any_split_into_calls(kind, tmp_path):
    rng, rows = np.random.default_rng(2), [np.arange(6)]
    for _ in range(700):
        rows.append(rows[-1].copy())
        places = rng.choice(6, rng.choice([0, 1, 1, 2, 3, 5]), replace=False)
        is_swap = rng.random() < 0.2
        rows[-1][places] = rows[-2][places[::-1]] if is_swap else rng.integers(25, size=len(places))
    x, cumulants = nx.Sparse(rows), rng.normal(size=len(rows))
    dense = np.array([np.bincount(row, minlength=25) for row in rows], float)
    settings = {"alpha": 0.002, "gamma": 0.8, "lam": 0.9}
    whole = kind(25, **settings).run(x, cumulants)
    assert_close(whole, reference_predictions(kind, dense, cumulants, **settings))

    first = kind(25, **settings)
    first.run(x[:333], cumulants[:333])
    first.save(tmp_path / "first.nx")
    resumed = nx.load(tmp_path / "first.nx")
    assert_same([resumed.step(x[t], cumulants[t]) for t in range(333, len(x))], whole[333:])
