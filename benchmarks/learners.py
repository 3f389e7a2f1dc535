"""The linear learners beside their peers. Each pair is first checked to learn the same thing."""

import operator
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PyFixedReps import TileCoder, TileCoderConfig

import nexting as nx
from benchmarks import baselines, workloads
from benchmarks.timing import race, report
from benchmarks.workloads import LAM, Workload

FLOAT32 = 1e-3
"""How far rounding to float32, and SwiftTD's cut-off of small traces, may carry a prediction."""


def agree(name: str, ours: ArrayLike, theirs: ArrayLike, tolerance: float = 1e-9) -> None:
    """Stop unless two results differ by less than this share of their size."""
    gap = np.abs(np.subtract(ours, theirs)).max() / np.abs(ours).max()
    if not gap < tolerance:
        sys.exit(f"{name} differs from ours by {gap:.1e}")
    print(f"  {name} agrees to {gap:.0e}")


def agree_with_swift(td: nx.TrueOnlineTD, peer: Any, rows: Any, cumulants: ArrayLike) -> None:
    """SwiftTD cannot open an episode, so both begin on a row with no features."""
    ours, theirs = [], []
    td.start(np.zeros(td.n_features))
    for x, cumulant in zip(rows, np.asarray(cumulants).tolist(), strict=False):
        is_sparse = isinstance(x, nx.Sparse)
        if is_sparse:  # It would count a hash collision twice over.
            x = nx.Sparse(np.unique(x.indices))
        ours.append(td.predict(x))
        td.step(x, cumulant)
        theirs.append(peer.step((x.indices if is_sparse else x).tolist(), cumulant))
    agree("SwiftTD", ours, theirs, FLOAT32)


def arm(smooth: bool) -> None:
    """One prediction, 200,001 weights."""
    w = workloads.arm(smooth)
    n, steps, cumulants = w.coder.n_features, len(w.x), w.cumulants.tolist()
    print(f"Arm, {_kind(smooth)}: {w.turnover:.0%} of the tiles change on a step")
    agree_with_swift(w.learner(), baselines.swift(n, w.alpha, 0.97), w.x[:3000], w.cumulants)

    td, peer = w.learner(), baselines.swift(n, w.alpha, 0.97)
    coder = TileCoder(TileCoderConfig(tiles=10, tilings=8, dims=5, input_ranges=[(0, 1)] * 5))

    def code_and_learn() -> None:
        for signals, cumulant in zip(w.signals[:10_000], cumulants, strict=False):
            peer_on_tiles.step([*coder.get_indices(signals).tolist(), bias], cumulant)

    bias = coder.features()
    peer_on_tiles = baselines.swift(bias + 1, w.alpha, 0.97)
    ratio = race(lambda: td.run(w.coder(w.signals), w.cumulants), code_and_learn, (steps, 10_000))
    report("  by block, with coding, against SwiftTD with PyFixedReps", ratio)

    rows, lists = list(w.x[:20_000]), w.x.indices[:20_000].tolist()
    ratio = race(_stepping(td, rows, cumulants), _stepping(peer, lists, cumulants), (20_000,) * 2)
    report("  one step a call, against SwiftTD", ratio)

    def in_numpy() -> Any:
        return baselines.dense_algorithm_1(n, w.x.indices[:1000], w.cumulants, w.alpha, 0.97)

    agree("NumPy", _weights_after(w.learner(), w, 1000), in_numpy())
    by_block = _running(td, w)
    report("  by block, against Algorithm 1 in NumPy", race(by_block, in_numpy, (steps, 1000)))
    wide = workloads.arm(smooth, size=2_000_000)
    ratio = race(by_block, _running(wide.learner(), wide), (steps, steps))
    report("  against ourselves with ten times the weights", ratio)
    ratio = race(_running(w.learner(nx.AccumulatingTD), w), by_block, (steps, steps))
    report("  accumulating traces against true online", ratio)


def robot(smooth: bool) -> None:
    """2,160 predictions."""
    w = workloads.robot(smooth)
    n, steps, discounts = w.coder.n_features, len(w.x), np.unique(w.gamma).tolist()
    print(f"Robot, {_kind(smooth)}: {w.turnover:.0%} of the tiles change on a step")
    for gamma in discounts[1:]:
        peer = baselines.swift(n, w.alpha, gamma)
        agree_with_swift(w.learner(gamma=gamma), peer, w.x[:500], w.cumulants[:, 0])

    ours = _running(w.learner(), w)
    peers = [baselines.swift(n, w.alpha, gamma) for gamma in discounts]
    lists, cumulants = w.x.indices[:1000].tolist(), w.cumulants[:, 0].tolist()
    each = [_stepping(peer, lists, cumulants) for peer in peers]
    # Timing one learner for each discount, and scaling up, leaves SwiftTD all the cache.
    ratio = race(ours, lambda: [work() for work in each], (steps, len(lists) / 540), rounds=5)
    report("  by block, against SwiftTD, a learner a prediction", ratio)

    def in_numpy() -> Any:
        work = (w.x.indices[:100], w.cumulants[:, :540], w.alpha)
        return np.vstack([baselines.shared_trace(n, *work, gamma) for gamma in discounts])

    agree("NumPy", _weights_after(w.learner(), w, 100), in_numpy())
    report("  against NumPy with shared traces and BLAS", race(ours, in_numpy, (steps, 100), 5))
    ratio = race(_running(w.learner(threads=2), w), ours, (steps, steps), rounds=15)
    report("  two threads against one", ratio)
    ratio = race(_at_once(ours, _running(w.learner(), w)), ours, (2 * steps, steps), rounds=15)
    report("  this machine's ceiling: two separate learners at once", ratio)
    ratio = race(ours, _stepping(w.learner(), list(w.x[:500]), w.cumulants), (steps, 500), 5)
    report("  by block against one step a call", ratio)


def dense(smooth: bool) -> None:
    """100 dense features."""
    X = workloads.signals(20_000, 100, smooth) - 0.5
    cumulants, lists = X[:, 0].copy(), X[:5000].tolist()
    td, accumulating = (
        kind(100, 0.001, 0.97, LAM) for kind in (nx.TrueOnlineTD, nx.AccumulatingTD)
    )
    peer = baselines.swift(100, 0.001, 0.97, dense=True)
    print(f"100 dense features, {_kind(smooth)}")
    agree_with_swift(td, peer, X[:3000], cumulants)
    theirs = _stepping(peer, lists, cumulants.tolist())
    ratio = race(lambda: td.run(X, cumulants), theirs, (len(X), len(lists)))
    report("  by block, against SwiftTD's dense learner", ratio)
    ratio = race(
        lambda: accumulating.run(X, cumulants), lambda: td.run(X, cumulants), (len(X),) * 2
    )
    report("  accumulating traces against true online", ratio)


def off_policy(smooth: bool) -> None:
    """1,000 target policies, each of which favours one of two actions by its own amount."""
    signals, rng = workloads.signals(2000, 2, smooth), np.random.default_rng(0)
    coder, chance = nx.TileCoder([(0, 1)] * 2, tiles=10, tilings=8), rng.uniform(0.3, 0.7, 1000)
    x, cumulants, n = coder(signals), signals[:, 0].copy(), coder.n_features
    rho = np.where(rng.random((len(x), 1)) < 0.5, chance, 1 - chance) / 0.5
    bank = nx.GTD(n, 0.001, 0.9, LAM, n_predictions=1000, independent=True)
    print(f"1,000 off-policy predictions over {n} tiles, {_kind(smooth)}")

    def in_numpy() -> Any:
        return baselines.dense_gtd(n, x.indices[:100], cumulants, rho, 0.001, 0.9)

    bank.run(x[:100], cumulants[:100], rho=rho[:100])
    agree("NumPy", bank.weights, in_numpy())
    ratio = race(lambda: bank.run(x, cumulants, rho=rho), in_numpy, (len(x), 100), rounds=5)
    report("  GTD by block, against vectorised dense NumPy", ratio)


def _kind(smooth: bool) -> str:
    return "smooth signals" if smooth else "uncorrelated signals"


def _running(learner: nx.TrueOnlineTD, w: Workload) -> Callable[[], object]:
    return lambda: learner.run(w.x, w.cumulants)


def _at_once(*works: Callable[[], object]) -> Callable[[], None]:
    def work() -> None:
        with ThreadPoolExecutor(len(works)) as pool:
            list(pool.map(operator.call, works))

    return work


def _stepping(learner: Any, rows: list[Any], cumulants: Any) -> Callable[[], None]:
    def work() -> None:
        for x, cumulant in zip(rows, cumulants, strict=False):
            learner.step(x, cumulant)

    return work


def _weights_after(learner: nx.TrueOnlineTD, w: Workload, n_steps: int) -> ArrayLike:
    learner.run(w.x[:n_steps], w.cumulants[:n_steps])
    return learner.weights


if __name__ == "__main__":
    for benchmark in (arm, robot, dense, off_policy):
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            benchmark(smooth=True)
            benchmark(smooth=False)
