"""Each learning kernel's compile time, its vector loops, and its distance from the machine's peak.

Cached code cannot be inspected, so all is compiled afresh.
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np

import nexting as nx
from benchmarks import workloads
from benchmarks.timing import Work, duration, seconds
from nexting.arrays import Floats, aligned_zeros
from nexting.learners.lazy import kernels


class Case(NamedTuple):
    """Some work, and for one of its steps a count of the arithmetic and the bytes that it needs."""

    name: str
    module: str
    work: Work
    n_steps: int
    flops: float
    traffic: float
    footprint: int  # The bytes that it keeps returning to.


@numba.njit(fastmath=True)
def _multiply_and_add(x: Floats, rounds: int) -> None:
    for _ in range(rounds):
        for i in range(len(x)):
            y = x[i]
            for _ in range(16):
                y = y * y + 0.125
            x[i] = y


@numba.njit
def _update_in_place(x: Floats, rounds: int) -> None:
    for _ in range(rounds):
        for i in range(len(x)):
            x[i] += 1.0


def best(work: Work) -> float:
    """The shortest of several timings."""
    return min(seconds(work) for _ in range(7))


def peak_flops() -> float:
    """Fused multiply-adds in registers, counted as two operations each."""
    x = aligned_zeros((1024,))
    return 2 * 16 * len(x) * 20_000 / best(lambda: _multiply_and_add(x, 20_000))


def bandwidth(footprint: int) -> float:
    """Bytes read plus bytes written a second, on an array of this size."""
    x, rounds = aligned_zeros((footprint // 8,)), 1 + 2**29 // footprint
    return 2 * x.nbytes * rounds / best(lambda: _update_in_place(x, rounds))


def vector_loops(module: str, known: set[Any]) -> tuple[int, int]:
    """A module's newly compiled loops of packed arithmetic: how many, and the widest's bits."""
    new = [k for k in _kernels(module) if k.signatures and k not in known]
    known.update(new)
    code = "".join(kernel.inspect_asm(kernel.signatures[0]) for kernel in new)
    loops = re.findall(r"(?s)(\.LBB\w+):\n((?:(?!\n\.LBB\w+:).)*?)\1\n", code)
    packed = r"v?(?:fn?m\w+|mul|add|sub)pd\s.*?%([xyz])mm|f(?:mla|mul|add)\s+(v)\d+\.2d"
    found = [re.findall(packed, body) for _, body in loops]
    bits = {"x": 128, "y": 256, "z": 512, "v": 128}
    widths = [max(bits["".join(match)] for match in loop) for loop in found if loop]
    return len(widths), max(widths, default=0)


def _kernels(module: str) -> list[Any]:
    found = list(vars(sys.modules[module]).values())
    if module == kernels.__name__:
        rule = nx.TrueOnlineTD._rule
        found = [kernels.single_kernels(rule).learn, kernels.bank_kernels(rule).learn]
    return [value.dispatcher for value in found if hasattr(value, "dispatcher")]


def lazy_case(name: str, w: workloads.Workload) -> Case:
    """A feature that changes has its weights read, and then read and written. So has a fold's."""
    td = w.learner()
    n_active, count = w.x.indices.shape[1], np.size(w.gamma)
    touched = n_active * (min(1, 2 * w.turnover) if count > 1 else 1)
    folded = 0.0
    for k in np.unique(np.multiply(w.gamma, workloads.LAM)):
        if k:
            live = len(np.unique(w.x.indices[: int(np.log(1e-30 / w.alpha) / np.log(k))]))
            folded += live * np.log(k) / np.log(1e-4) / len(np.unique(w.gamma))
    flops, traffic = count * (4 * touched + 2 * folded + 40), count * 8 * (3 * touched + 2 * folded)
    footprint = 8 * w.coder.n_features * (112 if count > 1 else 3)
    work = lambda: td.run(w.x, w.cumulants)  # noqa: E731
    return Case(name, kernels.__name__, work, len(w.x), flops, traffic, footprint)


def cases() -> Iterator[Case]:
    """One for each kernel that learns."""
    X, n = workloads.signals(20_000, 100, True) - 0.5, 100
    c, td, lstd = X[:, 0].copy(), nx.TrueOnlineTD(n, 0.001), nx.LSTD(n)
    counts = len(X), 12 * n, 16 * n, X.nbytes
    yield Case("100 dense features", kernels.__name__, lambda: td.run(X, c), *counts)
    yield lazy_case("Arm, smooth", workloads.arm(True))
    yield lazy_case("Robot, smooth", workloads.robot(True))
    yield lazy_case("Robot, uncorrelated", workloads.robot(False, 1000))
    counts = len(X), 6 * n**2, 24 * n**2, 8 * n**2
    yield Case("LSTD, 100 features", "nexting.learners.lstd", lambda: lstd.run(X, c), *counts)
    swift, counts = nx.SwiftTD(n), (len(X), 45 * n, 4 * 88 * n, 88 * n)
    yield Case("SwiftTD, 100 features", "nexting.learners.swift", lambda: swift.run(X, c), *counts)
    yield network_case(nx.TDNetwork, "8-ring, TD(λ) network", 14, 2 * 17)
    yield network_case(nx.LeastSquaresTDNetwork, "8-ring, least squares", 8, 4 * 17**2)


def network_case(kind: Any, name: str, updates: int, update_flops: int) -> Case:
    """16 nodes, each with about 17 inputs that are not 0, and so many updates a step."""
    net, seen = kind(nx.QuestionNetwork.lines(2, 8)), nx.worlds.ring(8).sample(20_000)
    work = lambda: net.run(seen.actions, seen.observations)  # noqa: E731
    flops = 16 * 2 * 17 + updates * update_flops
    return Case(name, kind.__module__, work, 20_000, flops, 6 * flops, 2**15)


def main() -> None:
    """Print a line for each kernel."""
    peak, known = peak_flops(), set[Any]()
    rates = ", ".join(
        f"{bandwidth(2**k) / 1e9:.0f} GB/s in {2 ** (k - 10):,} KiB" for k in (15, 22, 29)
    )
    print(f"One core: {peak / 1e9:.0f} GFLOP/s; {rates}")
    for case in cases():
        first, step = seconds(case.work), best(case.work) / case.n_steps
        loops, bits = vector_loops(case.module, known)
        compiling = first - step * case.n_steps
        compiled = f"compiled in {compiling:.1f} s, {loops} vector loops"
        print(
            f"{case.name:<24}{duration(step):>8} a step, {case.flops / step / peak:4.0%} of peak "
            f"arithmetic, {case.traffic / step / bandwidth(case.footprint):4.0%} of bandwidth"
            + (f"; {compiled}" + f" of up to {bits} bits" * bool(loops) if compiling > 0.9 else "")
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as numba.config.CACHE_DIR:
        main()
