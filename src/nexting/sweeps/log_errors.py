"""A grid's errors on a recording: the absolute distance from the realised return."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.errors import InputError
from nexting.features.sparse import Sparse
from nexting.sweeps.grid import RUNAWAY, Bank, Grid
from nexting.sweeps.runner import Runner

STRETCHES = 20
"""A recording is one run, so intervals come from this many consecutive stretches of it."""

_PART_WORK = 2e9  # Settings × rows × (active features + 20), which is about a second.
_PART_WEIGHTS = 2**23
_NARROWEST, _WIDEST = 4, 64  # Settings in a bank.
_ENTRIES_AT_ONCE = 2**19


class Coding(Protocol):
    """A recording's features, of which `n_active` are on in each row."""

    @property
    def n_features(self) -> int: ...

    @property
    def n_active(self) -> int: ...

    def reader(self) -> Callable[[slice], Sparse]:
        """A function to call with one span of rows after another, from the first."""


@dataclass(frozen=True)
class Goal:
    """One prediction to learn, row by row.

    Attributes:
        starts: The rows that open episodes.
        learn: The rows whose cumulant can be trusted.
        wanted: What the learner should have said, or NaN where the row is not scored.
    """

    name: str
    gamma: float
    cumulants: Floats
    starts: Bools
    learn: Bools
    wanted: Floats

    def __post_init__(self) -> None:
        if np.isnan(self.wanted).all():
            needed = max(1, np.ceil(np.log(0.01) / np.log(max(self.gamma, 1e-9))))
            raise InputError(
                f"{self.name} cannot be scored: no row is followed by the {needed:,.0f} values "
                "that its return needs, within its episode; use a longer log or a shorter horizon"
            )

    @property
    def unlearned(self) -> float:
        """The mean error of zero weights."""
        return float(np.nanmean(abs(self.wanted)))

    def stretches(self) -> tuple[Ints, Ints]:
        """The edges of stretches that have nearly equal numbers of scored rows; those numbers."""
        scored = np.flatnonzero(~np.isnan(self.wanted))
        groups = np.array_split(scored, min(STRETCHES, len(scored)))
        edges = [0, *(group[0] for group in groups[1:]), len(self.wanted)]
        return np.array(edges), np.array([len(group) for group in groups])


class Errors(NamedTuple):
    """Mean absolute errors, which are NaN for a setting that diverged."""

    overall: Floats  # [setting]
    by_stretch: Floats  # [stretch, setting]


@dataclass(frozen=True)
class _Task:
    bank: Bank
    goal: str

    def __str__(self) -> str:
        return f"{self.bank}, for {self.goal},"


def log_errors(runner: Runner, grid: Grid, coding: Coding, goals: Sequence[Goal]) -> list[Errors]:
    """Each goal's errors. A setting's step size is its α over the number of active features."""
    work = len(goals[0].wanted) * (coding.n_active + 20)
    width = np.clip(min(_PART_WORK / work, _PART_WEIGHTS / coding.n_features), _NARROWEST, _WIDEST)
    # One λ a bank: over many features, a short trace slows the long ones that run beside it.
    banks = list(grid.banks(int(width), 1))
    calls = [(_Task(bank, goal.name), coding, goal) for goal in goals for bank in banks]
    parts, results = iter(runner.starmap(_error_sums, calls)), []
    for goal in goals:
        _, counts = goal.stretches()
        sums = np.empty((len(counts), len(grid)))
        for bank in banks:
            sums[:, bank.places] = next(parts)
        results.append(Errors(sums.sum(axis=0) / counts.sum(), sums / counts[:, None]))
    return results


def _error_sums(task: _Task, coding: Coding, goal: Goal) -> Floats:
    bank = task.bank.build(coding.n_features, goal.gamma, coding.n_active)
    features, (edges, counts) = coding.reader(), goal.stretches()
    sums = np.zeros((len(counts), len(task.bank.alpha)))
    for stretch, rows in _spans(edges, 1 + _ENTRIES_AT_ONCE // max(coding.n_active, _WIDEST)):
        predicted = bank.run(
            features(rows), goal.cumulants[rows], starts=goal.starts[rows], learn=goal.learn[rows]
        )
        wanted = goal.wanted[rows, None]
        sums[stretch] += abs(predicted - wanted)[~np.isnan(wanted[:, 0])].sum(axis=0)
    scale = max(goal.unlearned, abs(goal.cumulants).mean())
    sums[:, bank.diverged | ~(sums.sum(axis=0) <= RUNAWAY * scale * counts.sum())] = np.nan
    return sums


def _spans(edges: Ints, length: int) -> Iterator[tuple[int, slice]]:
    for stretch, (first, end) in enumerate(pairwise(edges)):
        for row in range(first, end, length):
            yield stretch, slice(row, min(row + length, end))
