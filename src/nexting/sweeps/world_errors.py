"""A grid's errors on a reward process: the squared distance from the least-squares values."""

from dataclasses import dataclass

import numpy as np

from nexting import checks
from nexting.arrays import Floats
from nexting.features.rows import as_rows, without_zeros
from nexting.sweeps.grid import RUNAWAY, Bank, Grid
from nexting.sweeps.runner import Runner
from nexting.worlds.chain import MAX_STEPS, Chain
from nexting.worlds.reward_process import RewardProcess

MAX_ERRORS = 50_000_000
_PART_WORK = 5e8  # Settings × steps × (features + 20), which is some tenths of a second.
_NARROWEST, _WIDEST = 32, 1024  # Settings in a bank.
_NUMBERS_AT_ONCE = 2**16  # In a block of rows, so that it stays in the cache.


@dataclass(frozen=True)
class Study:
    """Runs on a world. Run r of every setting sees `world.sample(steps, seed=(seed, r))`."""

    world: RewardProcess
    steps: int = 1000
    runs: int = 50
    seed: int = 0

    def __post_init__(self) -> None:
        checks.whole_number("steps", self.steps, 1, MAX_STEPS)
        checks.whole_number("runs", self.runs, 1)
        checks.whole_number("seed", self.seed)


@dataclass(frozen=True)
class _Solved:
    """A world, in which weights w have the error ‖probes·w − targets‖²."""

    chain: Chain
    features: Floats
    gamma: float
    probes: Floats
    targets: Floats


@dataclass(frozen=True)
class _Task:
    bank: Bank
    runs: range
    steps: int
    seed: int

    def __str__(self) -> str:
        return f"{self.bank}, in runs {self.runs[0]} to {self.runs[-1]},"


def world_errors(runner: Runner, grid: Grid, studies: list[Study]) -> list[Floats]:
    """For each study, each [run, setting]'s error, averaged over the steps; NaN if it diverged."""
    for study in studies:
        checks.whole_number("runs × settings", study.runs * len(grid), 1, MAX_ERRORS)
    errors = [np.empty((study.runs, len(grid))) for study in studies]
    outs, calls = [], []
    for out, study in zip(errors, studies, strict=True):
        world, tasks = _solve(study.world), _tasks(grid, study)
        calls += [(task, world) for task in tasks]
        outs += [out] * len(tasks)
    for out, (task, _), part in zip(outs, calls, runner.starmap(_errors, calls), strict=True):
        out[task.runs.start : task.runs.stop, task.bank.places] = part
    return errors


def _solve(world: RewardProcess) -> _Solved:
    """Probes are rows R with RᵀR = ΦᵀDΦ. With fewer features than states, a triangle will do."""
    shares = world.stationary
    weighted = (np.sqrt(shares)[:, None] * world.features)[shares > 0]
    probes = np.linalg.qr(weighted).R if len(weighted) > weighted.shape[1] else weighted
    return _Solved(world._chain, world._features, world.gamma, probes, probes @ world.least_squares)


def _tasks(grid: Grid, study: Study) -> list[_Task]:
    each = (study.steps + 100) * (study.world.features.shape[1] + 20)
    width = int(np.clip(_PART_WORK / each, _NARROWEST, _WIDEST))
    runs, tasks = range(study.runs), []
    for bank in grid.banks(width, max(1, width // len(grid.alpha))):
        size = 1 + int(_PART_WORK / each / (len(bank.alpha) + _NARROWEST))
        tasks += [_Task(bank, runs[r : r + size], study.steps, study.seed) for r in runs[::size]]
    return tasks


def _errors(task: _Task, world: _Solved) -> Floats:
    n_features = world.probes.shape[1]
    bank = task.bank.build(n_features, world.gamma)
    probes = without_zeros(as_rows("probes", world.probes, n_features)[0])  # Checked just once.
    totals = np.zeros((len(task.runs), len(task.bank.alpha)))
    length = 1 + _NUMBERS_AT_ONCE // (totals.shape[1] + n_features)
    for run, total in zip(task.runs, totals, strict=True):
        states, rewards, starts = world.chain.path(task.steps, (task.seed, run))
        bank.weights = np.zeros(n_features)
        for first in range(0, len(starts), length):
            rows = slice(first, first + length)
            X, opening = world.features[states[rows]], starts[rows]
            errors = bank._probe_errors(X, rewards[rows], opening, probes, world.targets)
            errors[opening] = 0.0
            with np.errstate(over="ignore"):
                total += errors.sum(axis=0)
        total /= task.steps
        # Zero weights can be exactly right, so the rewards set the scale too.
        unlearned = np.sum(world.targets**2) + np.mean(rewards**2)
        total[bank.diverged | ~(total <= RUNAWAY**2 * unlearned)] = np.nan
    return totals
