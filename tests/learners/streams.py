"""Random streams, and the learners that the shared suites run over."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import strategies as st

import nexting as nx

LEARNERS = [
    nx.TrueOnlineTD, nx.AccumulatingTD, nx.ReplacingTD, nx.GTD, nx.TDRC, nx.EmphaticTD, nx.LSTD,
    nx.SwiftTD,
]  # fmt: skip
every_learner = pytest.mark.parametrize("kind", LEARNERS)
seeds = st.integers(0, 2**32)
N = 12


def make(kind, alpha=0.02, gamma=0.9, lam=0.8, n_features=N, **options):
    """A learner of any kind, leaving out the step size where it has none."""
    step_size = {} if kind is nx.LSTD else {"alpha": alpha}
    return kind(n_features, gamma=gamma, lam=lam, **step_size, **options)


@dataclass
class Stream:
    sparse: nx.Sparse
    dense: np.ndarray
    cumulants: np.ndarray
    starts: np.ndarray
    signals: dict

    def run(self, learner, span=slice(None), X=None, **options):
        X = self.sparse if X is None else X
        signals = {name: signal[span] for name, signal in self.signals.items()}
        return learner.run(
            X[span], self.cumulants[span], starts=self.starts[span], **signals, **options
        )

    def column(self, k):
        """One prediction's part of a bank's stream."""
        signals = {name: s[:, k] if s.ndim == 2 else s for name, s in self.signals.items()}
        return Stream(self.sparse, self.dense, self.cumulants[:, k], self.starts, signals)


def random_stream(seed, kind, length=60, count=None, differing=False, vary=True):
    """Rows like tiles or like measurements, with repeats, and every override that `kind` takes.

    `count` makes a stream for a bank, whose overrides are `differing` between predictions or not.
    """
    rng = np.random.default_rng(seed)
    indices = rng.integers(N, size=(length, 4))
    for t in range(1, length):
        indices[t] = np.where(rng.random(4) < 0.8, indices[t - 1], indices[t])
    values = None if rng.random() < 0.5 else rng.normal(0, 0.7, indices.shape)
    dense = np.zeros((length, N))
    np.add.at(dense, (np.arange(length)[:, None], indices), 1 if values is None else values)
    bank = (length,) if count is None else (length, count)
    shape = bank if differing else (length,)
    signals = {
        "gamma": rng.choice([0, 0.5, 0.9, 1], shape, p=[0.05, 0.15, 0.6, 0.2]),
        "lam": rng.choice([0, 0.7, 1], shape, p=[0.05, 0.65, 0.3]),
        "alpha": rng.uniform(0, 0.02, shape),
        "rho": rng.choice([0, 0.5, 1, 1.6], shape, p=[0.1, 0.2, 0.4, 0.3]),
        "interest": rng.uniform(0, 1.5, shape),
    }
    signals = {name: signals[name] for name in kind._overrides} | {"learn": rng.random(bank) < 0.9}
    starts = rng.random(length) < 0.04
    signals["learn"][starts] = True
    cumulants = rng.normal(size=bank)
    return Stream(nx.Sparse(indices, values), dense, cumulants, starts, signals if vary else {})


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def checkpoint_bytes(learner, folder):
    learner.save(folder / "snapshot")
    return (folder / "snapshot").read_bytes()
