"""Section 4.2 and Figure 3: random reward processes, each method at its best α and λ."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.studies.claims import Claim, Reproduction
from nexting.studies.grid import Grid
from nexting.studies.intervals import margin
from nexting.studies.runner import Runner
from nexting.studies.true_online import ACCUMULATING, METHODS, RIVALS, TRUE_ONLINE
from nexting.studies.world_errors import Study, world_errors
from nexting.worlds import random_process
from nexting.worlds.state_features import REPRESENTATIONS

PROCESSES = {(10, 3, 0.1): 100, (100, 10, 0.1): 1000, (100, 3, 0): 1000}  # (k, b, σ): steps
ALPHAS = np.r_[10 ** (np.arange(-15, -5) / 5), np.arange(1, 21) / 10]
LAMS = np.r_[np.arange(10) / 10, np.arange(91, 101) / 100]
RUNS, DRAWS = 50, 10

_CELL = ["process", "features"]
_NEGLIGIBLE = 0.005


def reproduce(runner: Runner, quick: bool) -> Reproduction:
    """Repeat the paper's study on several drawn processes, since the results depend on the draw."""
    grid = Grid(METHODS, ALPHAS[::3], LAMS[::3]) if quick else Grid(METHODS, ALPHAS, LAMS)
    runs, draws = (10, 3) if quick else (RUNS, DRAWS)
    cases = list(product(PROCESSES, REPRESENTATIONS, range(draws)))
    studies = [
        Study(random_process(*shape, features=features, seed=draw), PROCESSES[shape], runs, draw)
        for shape, features, draw in cases
    ]
    errors = world_errors(runner, grid, studies)
    # Bonferroni's correction: the chance of any false alarm, among all comparisons, is 5%.
    level = 1 - 0.05 / (len(cases) * len(RIVALS))
    best = pd.DataFrame(
        {"process": str(shape), "features": features, "draw": draw, **row}
        for (shape, features, draw), error in zip(cases, errors, strict=True)
        for row in at_best(grid, error, level)
    )
    cells = _over_draws(best)
    claims = [
        _same_without_traces(grid, errors),
        never_worse(best),
        _never_worse_on_average(cells),
        _often_better(cells),
        _more_stable(best),
    ]
    note = f"{len(grid):,} settings, {runs} runs, and {draws} drawn processes of each shape."
    return Reproduction({"random-mrp": cells, "random-mrp-draws": best}, claims, (note,))


def at_best(grid: Grid, errors: Floats, level: float) -> Iterator[dict[str, object]]:
    """Each method at its best setting, from errors by [run, setting], over the best at λ = 0.

    `lead` is how much lower true online's error is on the same runs, give or take `lead_margin`.
    """
    table = grid.table().assign(error=errors.mean(axis=0))
    without_traces = table["error"][table["lam"] == 0].min()
    places = table.groupby("learner")["error"].idxmin()
    for name in METHODS:
        leads = errors[:, places[name]] - errors[:, places[TRUE_ONLINE]]
        leads /= without_traces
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


def never_worse(best: pd.DataFrame) -> Claim:
    """Judge each drawn process by its paired runs."""
    rivals = best[best["learner"] != TRUE_ONLINE]
    losses = rivals[_behind(rivals)]
    return Claim(
        "Random processes: true online is never worse on any drawn process "
        f"(paired runs, 95% over all comparisons together, by more than {_NEGLIGIBLE})",
        "never worse",
        f"worse in {len(losses)} of {len(rivals)} comparisons{_worst(losses)}",
        losses.empty,
    )


def _never_worse_on_average(cells: pd.DataFrame) -> Claim:
    rivals = cells[cells["learner"] != TRUE_ONLINE]
    losses = rivals[_behind(rivals)]
    return Claim(
        "Random processes: true online is never worse on average over the drawn processes "
        f"(paired, 95%, by more than {_NEGLIGIBLE})",
        "never worse",
        f"worse in {len(losses)} of {len(rivals)} comparisons{_worst(losses)}",
        losses.empty,
    )


def _behind(rivals: pd.DataFrame) -> "pd.Series[bool]":
    return -rivals["lead"] > rivals["lead_margin"].clip(lower=_NEGLIGIBLE)


def _worst(losses: pd.DataFrame) -> str:
    if losses.empty:
        return ""
    row = losses.sort_values("lead").iloc[0]
    return (
        f"; most by {-row['lead']:.3f}, to {row['learner']} on {row['process']} {row['features']}"
    )


def _often_better(cells: pd.DataFrame) -> Claim:
    rivals = cells[cells["learner"] != TRUE_ONLINE]
    ahead = rivals["lead"] > rivals["lead_margin"].clip(lower=_NEGLIGIBLE)
    wins = rivals.assign(ahead=ahead).groupby(_CELL)["ahead"].all()
    return Claim(
        "Random processes: true online beats both other methods in at least 5 of the 9 cells "
        f"(paired over the drawn processes, 95%, by more than {_NEGLIGIBLE})",
        "5 of 9",
        f"{wins.sum()} of {len(wins)}",
        bool(wins.sum() >= 5),
    )


def _more_stable(best: pd.DataFrame) -> Claim:
    shares = best.groupby("learner")["diverged_share"].mean()
    return Claim(
        "Random processes: true online diverges at fewer settings of the grid than accumulating",
        "more stable with respect to α",
        ", ".join(f"{name} {shares[name]:.0%}" for name in METHODS),
        bool(shares[TRUE_ONLINE] < shares[ACCUMULATING]),
    )
