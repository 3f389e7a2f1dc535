"""Learners side by side at λ = 1: as printed, as corrected, cross-entropy and least squares."""

import math

from nexting.networks.curves import SOLVED
from nexting.papers.claims import Claim, Reproduction
from nexting.papers.td_networks import problems
from nexting.papers.td_networks.trials import (
    CROSS_ENTROPY,
    LEAST_SQUARES,
    PRINTED,
    Effort,
    Result,
    Setting,
    curve_table,
    measure,
    summary_table,
)
from nexting.sweeps.runner import Runner

_SETTINGS = (
    Setting(LEAST_SQUARES, alpha=None),
    Setting(CROSS_ENTROPY, alpha=0.5),
    Setting(),
    Setting(PRINTED),
)
_RUNS = (  # A problem, its steps, and the steps in a bin.
    (problems.CYCLE, 20_000, 50),
    (problems.SMALL_RING, 30_000, 100),
    (problems.LARGE_RING, 200_000, 1_000),
    (problems.ring_with_lines(10), 200_000, 1_000),
    (problems.ring_with_lines(12), 200_000, 1_000),
    (problems.FLOAT_RESET, 50_000, 100),
)


def reproduce(runner: Runner, effort: Effort) -> Reproduction:
    """Each learner keeps the same settings on every world."""
    runs = [
        measure(runner, problem, _SETTINGS, steps=steps, bin_steps=bin_steps, trials=effort.trials)
        for problem, steps, bin_steps in _RUNS
    ]
    printed = [results[-1] for results in runs[1:3]]
    claims = [
        Claim(
            "The answer network as printed learns the 5-ring and the 8-ring",
            "5,000 / 125,000",
            " / ".join(map(str, printed)),
            all(result.steps < math.inf for result in printed),
        ),
        *(_sooner(least_squares, td) for least_squares, _, td, _ in runs[:-1]),
        _settles(runs[-1][0], runs[-1][2]),
    ]
    everything = [result for results in runs for result in results]
    tables = {"learners": curve_table(everything), "learners-summary": summary_table(everything)}
    return Reproduction(tables, claims)


def _sooner(least_squares: Result, td: Result) -> Claim:
    return Claim(
        f"{td.problem}: least squares learns sooner than TD(1)",
        "future work",
        f"{least_squares} against {td}",
        least_squares.steps < td.steps,
    )


def _settles(least_squares: Result, td: Result) -> Claim:
    later = least_squares.errors.mean(axis=0)[least_squares.ends >= least_squares.steps]
    return Claim(
        f"{td.problem}: least squares is below 0.05 sooner than TD(1), and stays there",
        "future work",
        f"{least_squares} against {td}; last errors "
        f"{least_squares.last_error:.3f} and {td.last_error:.3f}",
        least_squares.steps < td.steps and bool((later < SOLVED).all()),
    )
