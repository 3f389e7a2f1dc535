"""A grid's errors on a reward process: the squared distance from the least-squares values."""

from dataclasses import dataclass

import numpy as np

from nexting import checks
from nexting.arrays import Bools, Floats
from nexting.compiled import kernel
from nexting.studies.grid import RUNAWAY, Bank, Grid
from nexting.studies.runner import Runner
from nexting.worlds.chain import MAX_STEPS
from nexting.worlds.reward_process import RewardProcess

MAX_ERRORS = 50_000_000
_BANK_SHAPE = 64, 32  # α by λ
_PART_WORK = 2e8  # Settings × steps × (features + 20), which is some tenths of a second.
_PROBED_AT_ONCE = 2**19


@dataclass(frozen=True)
class Study:
    """Runs on a world. Run r of every setting sees `world.sample(steps, seed=(seed, r))`."""

    world: RewardProcess
    steps: int
    runs: int
    seed: int

    def __post_init__(self) -> None:
        checks.whole_number("steps", self.steps, 1, MAX_STEPS)
        checks.whole_number("runs", self.runs, 1)
        checks.whole_number("seed", self.seed)


@dataclass(frozen=True)
class _Task:
    """Some runs of one bank. Weights w have the error ‖probes·w − targets‖²."""

    study: Study
    probes: Floats
    targets: Floats
    bank: Bank
    runs: range

    def __str__(self) -> str:
        return f"{self.bank}, in runs {self.runs[0]} to {self.runs[-1]},"


def world_errors(runner: Runner, grid: Grid, studies: list[Study]) -> list[Floats]:
    """For each study, each [run, setting]'s error, averaged over the steps; NaN if it diverged."""
    for study in studies:
        checks.whole_number("runs × settings", study.runs * len(grid), 1, MAX_ERRORS)
    errors = [np.empty((study.runs, len(grid))) for study in studies]
    work = [(out, task) for out, s in zip(errors, studies, strict=True) for task in _tasks(grid, s)]
    parts = runner.map(_errors, [task for _, task in work])
    for (out, task), part in zip(work, parts, strict=True):
        out[task.runs.start : task.runs.stop, task.bank.places] = part
    return errors


def _tasks(grid: Grid, study: Study) -> list[_Task]:
    probes = _probes(study.world)
    targets = probes @ study.world.least_squares
    tasks = []
    for bank in grid.banks(*_BANK_SHAPE):
        work = (len(bank.alpha) + 32) * (study.steps + 100) * (probes.shape[1] + 20)
        runs, size = range(study.runs), 1 + int(_PART_WORK / work)
        tasks += [_Task(study, probes, targets, bank, runs[r : r + size]) for r in runs[::size]]
    return tasks


def _probes(world: RewardProcess) -> Floats:
    """Rows R with RᵀR = ΦᵀDΦ. With fewer features than states, a triangle of them is enough."""
    weighted = np.sqrt(world.stationary)[:, None] * world.features
    return np.linalg.qr(weighted).R if len(weighted) > weighted.shape[1] else weighted


def _errors(task: _Task) -> Floats:
    study, n_features = task.study, task.probes.shape[1]
    bank = task.bank.build(n_features, study.world.gamma)
    totals = np.zeros((len(task.runs), len(task.bank.alpha)))
    length = 1 + _PROBED_AT_ONCE // (len(task.probes) * totals.shape[1])
    for run, total in zip(task.runs, totals, strict=True):
        _, features, rewards, starts = study.world.sample(study.steps, seed=(study.seed, run))
        bank.weights = np.zeros(n_features)
        for first in range(0, len(starts), length):
            rows = slice(first, first + length)
            seen = bank.run(features[rows], rewards[rows], starts=starts[rows], probes=task.probes)
            _add_squared_errors(seen.probes, task.targets, starts[rows], total)
        total /= study.steps
        # Zero weights can be exactly right, so the rewards set the scale too.
        unlearned = np.sum(task.targets**2) + np.mean(rewards**2)
        total[~(total <= RUNAWAY**2 * unlearned)] = np.nan
    return totals


@kernel
def _add_squared_errors(probed: Floats, targets: Floats, starts: Bools, total: Floats) -> None:
    for t in range(len(probed)):
        if not starts[t]:
            for probe in range(len(targets)):
                target, row = targets[probe], probed[t, probe]
                for k in range(len(total)):
                    total[k] += (row[k] - target) ** 2
