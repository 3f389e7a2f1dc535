"""Section 3.2: the time and memory of true online TD(λ) over those of accumulating traces."""

import time
import tracemalloc
from typing import NamedTuple

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.features.sparse import Sparse
from nexting.learners.conventional import AccumulatingTD
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.true_online import TrueOnlineTD
from nexting.papers.claims import Claim, Reproduction
from nexting.papers.true_online.myoelectric import GAMMA, arm_tiles
from nexting.sweeps.runner import Runner

_DENSE_FEATURES = 1000
_TIME_ALLOWED = {"sparse": 1.25, "dense": 2.0}  # times that of accumulating traces


class _Work(NamedTuple):
    """A stream with n features, of which m are active."""

    features: str
    n: int
    m: int
    rows: Sparse | Floats
    cumulants: Floats

    def learner(self, kind: type[LazyLearner]) -> LazyLearner:
        return kind(self.n, alpha=0.1 / self.m, gamma=GAMMA, lam=0.9)


def reproduce(_: Runner, quick: bool) -> Reproduction:
    """Measure on this thread, whatever the executor, so that all timings come from one machine."""
    repeats = 7 if quick else 51
    table = pd.DataFrame([_measure(work, repeats) for work in (_sparse(), _dense())])
    claims = [
        Claim(
            f"Cost, {row['features']} features: true online takes at most "
            f"{_TIME_ALLOWED[row['features']]:g} times accumulating's time",
            f"{row['operations_ratio']:.2f} times the operations",
            f"{row['time_ratio']:.2f} times: {row['true_online_ns']:.0f} ns a step "
            f"against {row['accumulating_ns']:.0f}",
            row["time_ratio"] <= _TIME_ALLOWED[row["features"]],
        )
        for row in table.to_dict("records")
    ]
    memory = Claim(
        "Cost: true online needs the same memory as accumulating (within 1%)",
        "the same",
        ", ".join(f"{row.memory_ratio:.3f} times if {row.features}" for row in table.itertuples()),
        bool(np.allclose(table["memory_ratio"], 1, rtol=0, atol=0.01)),
    )
    note = (
        "Timings depend on the machine and its load. Here both methods make the same passes "
        "over the active features, so their costs differ by less than the paper's counts do."
    )
    return Reproduction({"cost": table}, [*claims, memory], (note,))


def _sparse() -> _Work:
    """The arm's tiles, over smooth signals."""
    signals = (1 + np.sin(np.outer(np.arange(50_000), np.sqrt([2, 3, 5, 7, 11]) / 100))) / 2
    tiles = arm_tiles(signals.shape[1])
    rows = tiles(signals)
    return _Work("sparse", tiles.n_features, rows.indices.shape[1], rows, signals[:, 0].copy())


def _dense() -> _Work:
    rows = np.random.default_rng(0).standard_normal((2000, _DENSE_FEATURES))
    return _Work("dense", _DENSE_FEATURES, _DENSE_FEATURES, rows, rows[:, 0].copy())


def _measure(work: _Work, repeats: int) -> dict[str, object]:
    """Time the two methods alternately, so that a busy machine slows both alike."""
    _step_time(work, AccumulatingTD)  # The first calls include compiling.
    _step_time(work, TrueOnlineTD)
    accumulating_ns = np.empty(repeats)
    true_online_ns = np.empty(repeats)
    for repeat in range(repeats):
        accumulating_ns[repeat] = _step_time(work, AccumulatingTD)
        true_online_ns[repeat] = _step_time(work, TrueOnlineTD)
    low, median, high = np.quantile(true_online_ns / accumulating_ns, [0.25, 0.5, 0.75])
    accumulating_bytes = _peak_bytes(work, AccumulatingTD)
    true_online_bytes = _peak_bytes(work, TrueOnlineTD)
    accumulating_operations = 3 * work.n + 5 * work.m  # As the paper counts them
    true_online_operations = 3 * work.n + 11 * work.m
    return {
        "features": work.features,
        "n": work.n,
        "m": work.m,
        "accumulating_operations": accumulating_operations,
        "true_online_operations": true_online_operations,
        "operations_ratio": true_online_operations / accumulating_operations,
        "accumulating_ns": np.median(accumulating_ns),
        "true_online_ns": np.median(true_online_ns),
        "time_ratio": median,
        "time_ratio_low": low,
        "time_ratio_high": high,
        "accumulating_bytes": accumulating_bytes,
        "true_online_bytes": true_online_bytes,
        "memory_ratio": true_online_bytes / accumulating_bytes,
    }


def _step_time(work: _Work, kind: type[LazyLearner]) -> float:
    learner = work.learner(kind)
    began = time.perf_counter_ns()
    learner.run(work.rows, work.cumulants)
    return (time.perf_counter_ns() - began) / len(work.cumulants)


def _peak_bytes(work: _Work, kind: type[LazyLearner]) -> int:
    """NumPy reports its arrays to `tracemalloc`, and kernels allocate nothing."""
    tracemalloc.start()
    try:
        work.learner(kind).run(work.rows, work.cumulants)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
