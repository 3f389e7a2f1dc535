"""Five learners on six worlds.

Four are given the questions, and have λ = 1: the paper's rule as printed, the same corrected, with
the cross-entropy gradient, and least squares. The fifth, discovery, finds its own questions.
"""

import math
from functools import partial
from typing import NamedTuple

from nexting.networks.curves import SOLVED
from nexting.papers.claims import Claim, Reproduction
from nexting.papers.td_networks import problems
from nexting.papers.td_networks.trials import (
    CROSS_ENTROPY,
    DISCOVERY,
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
_DISCOVERY = Setting(DISCOVERY, lam=math.nan, alpha=None)
_DISCOVERY_BIN = 50  # Steps.


class _Run(NamedTuple):
    """A problem, and how long to run it. Discovery needs far fewer steps, which each cost more."""

    problem: problems.Problem
    steps: int
    bin_steps: int
    discovery_steps: int


class _Results(NamedTuple):
    """A result for each of `_SETTINGS`, and for discovery."""

    least_squares: Result
    cross_entropy: Result
    td: Result
    printed: Result
    discovery: Result


_RUNS = (
    _Run(problems.CYCLE, 20_000, 50, 500),
    _Run(problems.SMALL_RING, 30_000, 100, 500),
    _Run(problems.LARGE_RING, 200_000, 1_000, 1_000),
    _Run(problems.ring_with_lines(10), 200_000, 1_000, 1_500),
    _Run(problems.ring_with_lines(12), 200_000, 1_000, 2_500),
    _Run(problems.FLOAT_RESET, 50_000, 100, 1_500),
)


def reproduce(runner: Runner, effort: Effort) -> Reproduction:
    """Each learner keeps the same settings on every world."""
    runs = [_compare(runner, run, effort.trials) for run in _RUNS]
    *deterministic, float_reset = runs
    _, small_ring, large_ring, *_ = runs
    printed = [small_ring.printed, large_ring.printed]
    claims = [
        Claim(
            "The answer network as printed learns the 5-ring and the 8-ring",
            "5,000 / 125,000",
            " / ".join(map(str, printed)),
            all(result.steps < math.inf for result in printed),
        ),
        *(_sooner(results.least_squares, results.td, "TD(1)") for results in deterministic),
        _stays_solved(float_reset.least_squares, float_reset.td),
        *(_sooner(results.discovery, results.least_squares, LEAST_SQUARES) for results in runs),
    ]
    everything = [result for results in runs for result in results]
    tables = {"learners": curve_table(everything), "learners-summary": summary_table(everything)}
    return Reproduction(tables, claims)


def _compare(runner: Runner, run: _Run, trials: int) -> _Results:
    on_problem = partial(measure, runner, run.problem, trials=trials)
    results = on_problem(_SETTINGS, steps=run.steps, bin_steps=run.bin_steps)
    results += on_problem([_DISCOVERY], steps=run.discovery_steps, bin_steps=_DISCOVERY_BIN)
    return _Results._make(results)


def _sooner(ours: Result, rival: Result, rival_name: str) -> Claim:
    return Claim(
        f"{ours.problem}: {ours.setting.learner} learns sooner than {rival_name}",
        "future work",
        f"{ours} against {rival}",
        ours.steps < rival.steps,
    )


def _stays_solved(least_squares: Result, td: Result) -> Claim:
    later = least_squares.errors.mean(axis=0)[least_squares.ends >= least_squares.steps]
    return Claim(
        f"{td.problem}: least squares is below 0.05 sooner than TD(1), and stays there",
        "future work",
        f"{least_squares} against {td}; last errors "
        f"{least_squares.last_error:.3f} and {td.last_error:.3f}",
        least_squares.steps < td.steps and bool((later < SOLVED).all()),
    )
