"""A grid's errors on a reward process.

The error of the weights w is their squared distance from the least-squares weights w*:

    (w − w*)ᵀΦᵀDΦ(w − w*)

Φ is the matrix of features, [state, feature], and the diagonal of D is the stationary distribution.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nexting import checks
from nexting.arrays import Floats
from nexting.features.sparse import as_rows, without_zeros
from nexting.sweeps.grid import DIVERGED_RATIO, Bank, Grid
from nexting.sweeps.runner import Runner
from nexting.worlds.reward_process import MAX_STEPS, Chain, RewardProcess

MAX_ERRORS = 50_000_000
_PART_WORK = 5e8  # Settings × steps × (features + 20), which is some tenths of a second.
_MIN_BANK_SIZE = 32  # settings
_MAX_BANK_SIZE = 1024  # settings
_NUMBERS_PER_BLOCK = 2**16  # Few enough for a block of rows to stay in the cache.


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
    features: Floats  # [state, feature]
    gamma: float
    probes: Floats  # [probe, feature]
    targets: Floats  # [probe]


@dataclass(frozen=True)
class _BankInWorld:
    bank: Bank
    runs: range
    steps: int
    seed: int

    def __str__(self) -> str:
        return f"{self.bank}, in runs {self.runs[0]} to {self.runs[-1]},"


def world_table(runner: Runner, grid: Grid, study: Study) -> pd.DataFrame:
    """A row for each setting. A setting has diverged if it did so in any run."""
    (errors,) = world_errors(runner, grid, [study])
    return grid.error_table("mse", errors.mean(axis=0), errors)


def world_errors(runner: Runner, grid: Grid, studies: list[Study]) -> list[Floats]:
    """Each study's errors, [run, setting], averaged over the steps. A diverged run has NaN."""
    for study in studies:
        checks.whole_number("runs × settings", study.runs * len(grid), 1, MAX_ERRORS)
    tasks = [_tasks(grid, study) for study in studies]
    calls = []
    for study, its_tasks in zip(studies, tasks, strict=True):
        world = _solve(study.world)
        calls += [(task, world) for task in its_tasks]
    parts = iter(runner.starmap(_errors, calls))
    results = []
    for study, its_tasks in zip(studies, tasks, strict=True):
        errors = np.empty((study.runs, len(grid)))
        for task in its_tasks:
            errors[task.runs.start : task.runs.stop, task.bank.places] = next(parts)
        results.append(errors)
    return results


def _solve(world: RewardProcess) -> _Solved:
    """The probes are a matrix R with RᵀR = ΦᵀDΦ: either √D·Φ or, if smaller, its QR factor."""
    shares = world.stationary
    weighted = (np.sqrt(shares)[:, None] * world.features)[shares > 0]
    probes = np.linalg.qr(weighted).R if len(weighted) > weighted.shape[1] else weighted
    return _Solved(world._chain, world._features, world.gamma, probes, probes @ world.least_squares)


def _tasks(grid: Grid, study: Study) -> list[_BankInWorld]:
    """Cut the settings and the runs into tasks of about `_PART_WORK` each."""
    work_per_setting = (study.steps + 100) * (study.world.features.shape[1] + 20)
    bank_size = int(np.clip(_PART_WORK / work_per_setting, _MIN_BANK_SIZE, _MAX_BANK_SIZE))
    runs = range(study.runs)
    tasks = []
    for bank in grid.banks(n_alphas=bank_size, n_lams=max(1, bank_size // len(grid.alpha))):
        n_runs = 1 + int(_PART_WORK / work_per_setting / (len(bank.alpha) + _MIN_BANK_SIZE))
        for first in runs[::n_runs]:
            tasks.append(_BankInWorld(bank, runs[first : first + n_runs], study.steps, study.seed))
    return tasks


def _errors(task: _BankInWorld, world: _Solved) -> Floats:
    """The task's errors, [run, setting]."""
    n_features = world.probes.shape[1]
    n_settings = len(task.bank.alpha)
    bank = task.bank.build(n_features, world.gamma)
    probes = without_zeros(as_rows("probes", world.probes, n_features).rows)
    totals = np.zeros((len(task.runs), n_settings))
    block_length = 1 + _NUMBERS_PER_BLOCK // (n_settings + n_features)
    for run, total in zip(task.runs, totals, strict=True):
        states, rewards, starts = world.chain.path(task.steps, (task.seed, run))
        bank.weights = np.zeros(n_features)
        for first in range(0, len(starts), block_length):
            rows = slice(first, first + block_length)
            X = world.features[states[rows]]
            errors = bank._probe_errors(X, rewards[rows], starts[rows], probes, world.targets)
            errors[starts[rows]] = 0.0  # The first row of an episode is not a transition.
            with np.errstate(over="ignore"):
                total += errors.sum(axis=0)
        total /= task.steps
        # Zero weights can have no error at all, so the rewards count towards the scale too.
        scale = np.sum(world.targets**2) + np.mean(rewards**2)
        is_bounded = total <= DIVERGED_RATIO**2 * scale
        total[bank.diverged | ~is_bounded] = np.nan
    return totals
