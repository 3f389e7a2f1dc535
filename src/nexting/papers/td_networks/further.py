"""Experiments that go further than the paper: its open questions, and our own learners."""

import math
from functools import partial
from typing import NamedTuple

from nexting.papers.claims import Claim, Reproduction
from nexting.papers.td_networks import trials
from nexting.papers.td_networks.trials import (
    CROSS_ENTROPY,
    DISCOVERY,
    LAMBDAS,
    LEAST_SQUARES,
    PRINTED,
    Effort,
    Result,
    Setting,
    best_by_lambda,
    curve_table,
    measure,
    scan,
    summary_table,
)
from nexting.sweeps.runner import Runner
from nexting.worlds.network_scores import SOLVED

# What the paper mentions without figures, and two things that it leaves open.

_WORLDS = (trials.WALK, trials.FLOAT_RESET, trials.SEEN_TREE, trials.SEEN_CHAIN)
_HISTORY = 2  # Steps.


def open_questions(runner: Runner, effort: Effort) -> Reproduction:
    """Scan λ and α on four more problems, and combine λ with history on the 10-ring."""
    run = partial(measure, runner, steps=20_000, bin_steps=100, trials=effort.trials)
    scans = [run(problem, scan(LAMBDAS, effort)) for problem in _WORLDS]
    best = [best_by_lambda(results) for results in scans]
    walk, float_reset, *observable = best
    combinations = run(
        trials.ring_with_lines(10),
        [Setting(lam=lam, history=history) for lam in (1.0, 0.0) for history in (_HISTORY, 0)],
        steps=min(2_000_000, effort.longest),
        bin_steps=5_000,
        trials=effort.few_trials,
    )
    tables = {
        "other-worlds": curve_table(result for curves in best for result in curves.values()),
        "history": curve_table(combinations),
        "other-scan": summary_table(
            [*(result for each in scans for result in each), *combinations]
        ),
    }
    claims = [_traces_help(walk), _traces_help(float_reset), _combined(combinations)]
    return Reproduction(tables, claims + [_one_is_best(curves) for curves in observable])


def _traces_help(best: dict[float, Result]) -> Claim:
    holds = all(result.steps < best[0].steps for lam, result in best.items() if lam > 0)
    claim = f"{best[0].problem}: every λ > 0 learns sooner than λ = 0"
    return Claim(claim, "yes, without figures", " / ".join(map(str, best.values())), holds)


def _combined(combinations: list[Result]) -> Claim:
    both, traces, history, neither = combinations
    return Claim(
        f"10-ring: λ = 1 with a history of {_HISTORY} learns sooner than either alone",
        "expected, not tested",
        f"both: {both}; λ alone: {traces}; history alone: {history}; neither: {neither}",
        both.steps < min(traces.steps, history.steps),
    )


def _one_is_best(best: dict[float, Result]) -> Claim:
    holds = all(best[1].steps < result.steps for lam, result in best.items() if lam < 1)
    claim = f"{best[1].problem}: λ = 1 still learns soonest"
    return Claim(claim, "doubted, not tested", " / ".join(map(str, best.values())), holds)


# Five learners on six worlds.
#
# Four are given the questions, and have λ = 1: the paper's rule as printed, the same corrected,
# with the cross-entropy gradient, and least squares. The fifth, discovery, finds its own questions.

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

    problem: trials.Problem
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
    _Run(trials.CYCLE, 20_000, 50, 500),
    _Run(trials.SMALL_RING, 30_000, 100, 500),
    _Run(trials.LARGE_RING, 200_000, 1_000, 1_000),
    _Run(trials.ring_with_lines(10), 200_000, 1_000, 1_500),
    _Run(trials.ring_with_lines(12), 200_000, 1_000, 2_500),
    _Run(trials.FLOAT_RESET, 50_000, 100, 1_500),
)


def five_learners(runner: Runner, effort: Effort) -> Reproduction:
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


def _compare(runner: Runner, run: _Run, n_trials: int) -> _Results:
    on_problem = partial(measure, runner, run.problem, trials=n_trials)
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
