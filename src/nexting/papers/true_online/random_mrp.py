"""Section 4.2 and Figure 3: random reward processes, each method at its best α and λ."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.papers.claims import Claim, Reproduction
from nexting.papers.true_online import (
    ACCUMULATING,
    CONVENTIONAL,
    METHODS,
    NEGLIGIBLE,
    TRUE_ONLINE,
    paper_grid,
)
from nexting.sweeps.grid import Grid
from nexting.sweeps.intervals import margin
from nexting.sweeps.runner import Runner
from nexting.sweeps.world_errors import Study, world_errors
from nexting.worlds import random_process
from nexting.worlds.reward_process import REPRESENTATIONS

PROCESSES = {(10, 3, 0.1): 100, (100, 10, 0.1): 1000, (100, 3, 0): 1000}  # (k, b, σ): steps
RUNS = 50  # on each process
DRAWS = 10  # processes of each shape

_CELL = ["process", "features"]


def reproduce(runner: Runner, quick: bool) -> Reproduction:
    """Repeat the paper's study on several drawn processes, since the results depend on the draw."""
    grid = paper_grid(quick)
    runs = 10 if quick else RUNS
    draws = 3 if quick else DRAWS
    cases = list(product(PROCESSES, REPRESENTATIONS, range(draws)))
    errors = world_errors(runner, grid, [study(*case, runs) for case in cases])
    # Bonferroni's correction: the chance of any false alarm, among all comparisons, is 5%.
    level = 1 - 0.05 / (len(cases) * len(CONVENTIONAL))
    best = pd.DataFrame(
        {"process": str(shape), "features": features, "draw": draw, **row}
        for (shape, features, draw), error in zip(cases, errors, strict=True)
        for row in at_best(grid, error, level)
    )
    cells = _over_draws(best)
    claims = [
        _same_without_traces(grid, errors),
        never_worse(best, "on any drawn process (paired runs, 95% over all comparisons together)"),
        never_worse(cells, "on average (paired over the drawn processes, 95%)"),
        _often_better(cells, best),
        _more_stable(best),
    ]
    note = f"{len(grid):,} settings, {runs} runs, and {draws} drawn processes of each shape."
    if quick:
        note += " That is too few to tell close methods apart; leave out --quick."
    return Reproduction({"random-mrp": cells, "random-mrp-draws": best}, claims, (note,))


def study(shape: tuple[int, int, float], features: str, draw: int, runs: int) -> Study:
    """Runs on one drawn process, of the length that the paper gives its shape."""
    return Study(random_process(*shape, features=features, seed=draw), PROCESSES[shape], runs, draw)


def at_best(grid: Grid, errors: Floats, level: float) -> Iterator[dict[str, object]]:
    """A row for each method at its best setting. `errors` is [run, setting].

    `normalised` is the method's error divided by the best error at λ = 0. `lead` is how much lower
    true online's is on the same runs, and `lead_margin` is half the width of its interval.
    """
    table = grid.table().assign(error=errors.mean(axis=0))
    without_traces = table["error"][table["lam"] == 0].min()
    places = table.groupby("learner")["error"].idxmin()
    for name in METHODS:
        leads = (errors[:, places[name]] - errors[:, places[TRUE_ONLINE]]) / without_traces
        yield {
            **table.loc[places[name]],
            "normalised": table["error"][places[name]] / without_traces,
            "lead": leads.mean(),
            "lead_margin": float(margin(leads, level)),
            "diverged_share": table["error"][table["learner"] == name].isna().mean(),
        }


def _over_draws(best: pd.DataFrame) -> pd.DataFrame:
    """Means over the drawn processes, with the margins of their 95% intervals."""

    def spread(values: "pd.Series[float]") -> float:
        return float(margin(values.to_numpy()))

    cells = best.groupby([*_CELL, "learner"], sort=False, as_index=False)
    return cells.agg(
        normalised=("normalised", "mean"),
        margin=("normalised", spread),
        lead=("lead", "mean"),
        lead_margin=("lead", spread),
    )


def _same_without_traces(grid: Grid, errors: list[Floats]) -> Claim:
    at_zero = np.reshape(errors, (-1, *grid.shape))[..., 0]
    gap = np.nanmax(abs(at_zero / at_zero[:, :1] - 1))
    return Claim(
        "Random processes: the three methods agree at λ = 0 (within 1e-9, in every run)",
        "the same algorithm",
        f"errors differ by at most {gap:.1g} of their size",
        bool(gap <= 1e-9),
    )


def never_worse(results: pd.DataFrame, how: str) -> Claim:
    """Judge each row's `lead`. It is a loss if it is negative beyond its margin."""
    others = results[results["learner"] != TRUE_ONLINE]
    behind = others[others["lead"] < -NEGLIGIBLE].sort_values("lead")
    losses = int((-behind["lead"] > behind["lead_margin"]).sum())
    measured = f"behind in {len(behind)} of {len(others)} comparisons"
    if len(behind):
        worst = behind.iloc[0]
        measured += (
            f", most by {-worst['lead']:.3f} (to {worst['learner']} on {worst['process']} "
            f"{worst['features']}); beyond chance in {losses}"
        )
    claim = f"Random processes: true online is never worse, by more than {NEGLIGIBLE}, {how}"
    return Claim(claim, "never worse", measured, not losses)


def _often_better(cells: pd.DataFrame, best: pd.DataFrame) -> Claim:
    wins = _wins(cells, _CELL)
    by_draw = _wins(best, ["draw", *_CELL]).groupby("draw").sum()
    return Claim(
        "Random processes: true online beats both other methods in at least 5 of the 9 cells "
        f"(paired over the drawn processes, 95%, by more than {NEGLIGIBLE})",
        "5 of 9",
        f"{wins.sum()} of {len(wins)}; on a single draw, {by_draw.min()} to {by_draw.max()}",
        bool(wins.sum() >= 5),
    )


def _wins(results: pd.DataFrame, by: list[str]) -> "pd.Series[bool]":
    others = results[results["learner"] != TRUE_ONLINE]
    ahead = others["lead"] > others["lead_margin"].clip(lower=NEGLIGIBLE)
    return others.assign(ahead=ahead).groupby(by)["ahead"].all()


def _more_stable(best: pd.DataFrame) -> Claim:
    shares = best.groupby("learner")["diverged_share"].mean()
    return Claim(
        "Random processes: true online diverges at fewer settings of the grid than accumulating",
        "more stable with respect to α",
        ", ".join(f"{name} {shares[name]:.0%}" for name in METHODS),
        bool(shares[TRUE_ONLINE] < shares[ACCUMULATING]),
    )
