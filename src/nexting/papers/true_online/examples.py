"""Section 4.1 and Figure 2: an example that is hard for each kind of conventional trace."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nexting import worlds
from nexting.arrays import Floats
from nexting.papers.claims import Claim, Reproduction
from nexting.papers.true_online import ACCUMULATING, METHODS, REPLACING, TRUE_ONLINE
from nexting.sweeps.grid import Bank, Grid
from nexting.sweeps.intervals import margin
from nexting.sweeps.runner import Runner

# The two-state example's values are 2 and 0. The best weight is 1, and TD(0) converges to 2.
LEAST_SQUARES_ERROR = 1.0
TD0_ERROR = 2**0.5

_EXACT = 1e-9  # The largest error that counts as none
_NEAR = 0.02  # A relative tolerance. A constant α of 0.01 misses √2 by about half of it.


@dataclass(frozen=True)
class _Task:
    """Runs of `episodes` episodes each. `steps` transitions must be enough for one run."""

    world: worlds.RewardProcess
    bank: Bank
    runs: int
    episodes: int
    steps: int

    def __str__(self) -> str:
        return str(self.bank)


def one_state(runner: Runner, quick: bool) -> Reproduction:
    """The RMS error at the end of each of the first ten episodes, against α at λ = 1."""
    grid = Grid(METHODS, np.r_[np.arange(1, 20) / 100, np.arange(4, 41) / 20], 1)
    runs = 200 if quick else 1000
    # Ten episodes take 100 steps on average, and over 1,000 once in 1e31 runs.
    errors = _by_episode(runner, grid, worlds.one_state(), runs, episodes=10, steps=1000)
    table = grid.table().assign(
        error=errors.mean(axis=(0, 1)),
        margin=margin(errors.mean(axis=1)),
        worst=errors.max(axis=(0, 1)),
    )
    at_one = table[table["alpha"] == 1].set_index("learner")
    lowest = table[table["learner"] == ACCUMULATING].sort_values("error").iloc[0]
    claims = [
        Claim(
            f"One state, α = 1: {name} is exact from the first episode on (within {_EXACT:g})",
            "error 0",
            f"at most {at_one['worst'][name]:.2g} in {runs:,} runs",
            bool(at_one["worst"][name] <= _EXACT),
        )
        for name in (TRUE_ONLINE, REPLACING)
    ]
    claims += [
        Claim(
            "One state, α = 1: accumulating diverges (mean error over ten episodes above 1,000)",
            "diverges",
            f"{at_one['error'][ACCUMULATING]:.3g} over {runs:,} runs",
            bool(at_one["error"][ACCUMULATING] > 1000),
        ),
        Claim(
            "One state: accumulating is not exact at any α (mean error above 0.01)",
            "never reaches 0",
            f"{lowest['error']:.3f} at best, with α = {lowest['alpha']:g}",
            bool(lowest["error"] > 0.01),
        ),
    ]
    return Reproduction({"one-state": table}, claims)


def two_state(runner: Runner, quick: bool) -> Reproduction:
    """The RMS error after convergence, against λ at α = 0.01. Nothing here is random."""
    grid = Grid(METHODS, 0.01, np.arange(21) / 20)
    episodes = 1000 if quick else 5000
    errors = _by_episode(runner, grid, worlds.two_state(), 1, episodes, steps=2 * episodes)
    table = grid.table().assign(error=errors[0, -1])
    curves = table.pivot_table(index="lam", columns="learner", values="error")
    claims = [_approaches_least_squares(name, curves[name]) for name in (TRUE_ONLINE, ACCUMULATING)]
    replacing = curves[REPLACING]
    stays = Claim(
        f"Two states: replacing stays at TD(0)'s error of √2 for every λ (within {_NEAR:.0%})",
        "λ has no effect",
        f"from {replacing.min():.4f} to {replacing.max():.4f}",
        bool(np.allclose(replacing, TD0_ERROR, rtol=_NEAR, atol=0)),
    )
    return Reproduction({"two-state": table}, [*claims, stays])


def _approaches_least_squares(name: str, curve: "pd.Series[float]") -> Claim:
    first = curve.iloc[0]
    last = curve.iloc[-1]
    return Claim(
        f"Two states: as λ goes from 0 to 1, {name} goes from TD(0)'s error of √2 "
        f"to the least-squares error of 1 (within {_NEAR:.0%})",
        "least squares at λ = 1",
        f"{first:.4f} at λ = 0, {last:.4f} at λ = 1",
        bool(np.allclose([first, last], [TD0_ERROR, LEAST_SQUARES_ERROR], rtol=_NEAR, atol=0)),
    )


def _by_episode(
    runner: Runner, grid: Grid, world: worlds.RewardProcess, runs: int, episodes: int, steps: int
) -> Floats:
    """The RMS error over states at the end of each episode, as [run, episode, setting]."""
    banks = grid.banks(n_alphas=len(grid.alpha), n_lams=len(grid.lam))
    tasks = [_Task(world, bank, runs, episodes, steps) for bank in banks]
    return np.concatenate(runner.map(_errors, tasks), axis=2)


def _errors(task: _Task) -> Floats:
    world = task.world
    states = world.features
    values = world.values[:, None]
    bank = task.bank.build(states.shape[1], world.gamma)
    errors = []
    for run in range(task.runs):
        visited, features, rewards, starts = world.sample(task.steps, seed=run)
        is_terminal = visited == len(states)
        ends = np.flatnonzero(is_terminal)[: task.episodes]
        rows = slice(ends[-1] + 1)
        bank.weights = np.zeros(states.shape[1])
        learned = bank.run(features[rows], rewards[rows], starts=starts[rows], probes=states).probes
        errors.append(np.sqrt(np.mean((learned[ends] - values) ** 2, axis=1)))
    return np.array(errors)
