"""The random-process study against a NumPy loop over settings, and a sweep's memory."""

import tracemalloc
from itertools import product

import numpy as np

from benchmarks.timing import duration, race, report
from nexting.arrays import Floats
from nexting.papers.true_online import ALPHAS, LAMS, METHODS, PROCESSES, RUNS, paper_grid, study
from nexting.sweeps.runner import Runner
from nexting.sweeps.sweep import sweep
from nexting.sweeps.worlds import Study, world_errors
from nexting.worlds import random_process
from nexting.worlds.reward_process import REPRESENTATIONS

GRID = paper_grid(quick=False)
SAMPLED = np.arange(len(GRID)).reshape(GRID.shape)[:, 3::8, 2::5].ravel()
"""The loop would take most of an hour, so it runs these 48 settings once in each of nine cells."""


class NumpyLoop:
    """One run of one setting at a time, with all that the settings share worked out beforehand."""

    def __init__(self, case: Study) -> None:
        world = case.world
        sample = world.sample(case.steps, seed=(case.seed, 0))
        self.steps = list(zip(sample.features, sample.features[1:], sample.rewards[1:].tolist()))  # noqa: B905
        self.gamma, self.best = world.gamma, world.least_squares
        metric = world.features.T @ (world.stationary[:, None] * world.features)
        is_diagonal = np.count_nonzero(metric) <= len(metric)
        self.weigh = metric.diagonal().copy().__mul__ if is_diagonal else metric.dot

    def error(self, method: str, alpha: float, lam: float) -> float:
        """The mean over steps of the squared distance from the least-squares values."""
        w, e, v_old, total = np.zeros(len(self.best)), np.zeros(len(self.best)), 0.0, 0.0
        k = self.gamma * lam
        for x, x_next, reward in self.steps:
            v, v_next = w.dot(x), w.dot(x_next)
            delta = reward + self.gamma * v_next - v
            e *= k
            if method == "true-online":
                e += (1 - alpha * e.dot(x)) * x
                w += alpha * (delta + v - v_old) * e - alpha * (v - v_old) * x
                v_old = v_next
            else:
                e = np.where(x, x, e) if method == "replacing" else e + x
                w += alpha * delta * e
            gap = w - self.best
            total += gap.dot(self.weigh(gap))
        return total / len(self.steps)


def speed() -> None:
    """The whole study, for one drawn process of each shape. Both sides have one thread."""
    cases = [study(*cell, 0, RUNS) for cell in product(PROCESSES, REPRESENTATIONS)]
    loops, settings = [NumpyLoop(case) for case in cases], GRID.table().iloc[SAMPLED].to_numpy()
    results: dict[str, Floats] = {}

    def banks() -> None:
        results["banks"] = np.array(world_errors(Runner(), GRID, cases))[:, 0, SAMPLED]

    @np.errstate(all="ignore")
    def loop() -> None:
        results["loop"] = np.array([[each.error(*row) for row in settings] for each in loops])

    ratio = race(banks, loop, units=(len(GRID) * RUNS, len(SAMPLED)), rounds=3)
    sound = ~np.isnan(results["banks"])
    np.testing.assert_allclose(results["banks"][sound], results["loop"][sound], rtol=1e-6)
    report("Random-process study, against a NumPy loop over settings", ratio, "setting's 9 runs")
    print(f"The whole study: {duration(np.median(ratio.ours) * len(GRID) * RUNS)}")


def memory() -> None:
    """Peak bytes allocated, beside what one number for each step and setting would take."""
    world = random_process(10, 3, 0.1)
    for steps, (alpha, lam) in product(
        (10_000, 100_000), ((ALPHAS[::3], LAMS[::3]), (ALPHAS, LAMS))
    ):
        tracemalloc.start()
        table = sweep(world, learners=METHODS, alpha=alpha, lam=lam, steps=steps, runs=1, workers=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"Memory, {steps:>7,} steps × {len(table):>5,} settings: {peak / 1e6:5.1f} MB "
            f"(a number for each would be {8 * steps * len(table) / 1e6:,.0f} MB)"
        )


if __name__ == "__main__":
    speed()
    memory()
