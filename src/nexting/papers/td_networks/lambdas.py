"""Figures 5, 7 and 8: the effect of λ on the cycle and on two rings."""

import itertools
import math
from collections.abc import Iterable
from functools import partial

from nexting.papers.claims import Claim, Reproduction
from nexting.papers.td_networks.problems import CYCLE, LARGE_RING, SMALL_RING
from nexting.papers.td_networks.trials import (
    LAMBDAS,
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

_TOLERANCE = 0.25  # Steps within this share of the paper's count as equal to them.


def reproduce(runner: Runner, effort: Effort) -> Reproduction:
    """Scan λ and α on each world, and keep the curve of each λ's best α."""
    run = partial(measure, runner, bin_steps=500, trials=effort.trials)
    on_large_ring = partial(run, LARGE_RING, bin_steps=5_000)
    cycle = run(CYCLE, scan(LAMBDAS, effort), steps=500_000)
    small = run(SMALL_RING, scan(LAMBDAS, effort), steps=200_000)
    large = on_large_ring(scan((1.0, 0.75, 0.5, 0.0), effort), steps=400_000)
    large += on_large_ring(scan([0.25], effort), steps=2_000_000)
    long = on_large_ring(scan([0.0], effort), steps=effort.longest, trials=effort.few_trials)
    (history,) = run(CYCLE, [Setting(lam=0.0, history=4)], steps=500_000)

    best = [best_by_lambda(results) for results in (cycle, small, large)]
    tables = {
        f"figure-{number}": curve_table(curves.values())
        for number, curves in zip((5, 7, 8), best, strict=True)
    }
    tables["scan"] = summary_table([*cycle, history, *small, *large, *long])
    claims = [
        *_figure_5(best[0], history),
        *_figure_7(best[1]),
        *_figure_8(best[2], long),
        *_step_sizes([cycle, small, large]),
    ]
    return Reproduction(tables, claims)


def _figure_5(best: dict[float, Result], history: Result) -> list[Claim]:
    return [
        Claim("6-cycle: λ = 1 solves it", "under 5,000", str(best[1]), best[1].steps < 5_000),
        _near(best[0.75], 7_000),
        _near(best[0.5], 32_000),
        _near(best[0.25], 189_000),
        Claim("6-cycle: λ = 0 fails", "never solved", str(best[0]), best[0].steps == math.inf),
        Claim(
            "6-cycle: with a history of 4, λ = 0 solves it",
            "solved",
            str(history),
            history.steps < math.inf,
        ),
        _ordered(best),
    ]


def _figure_7(best: dict[float, Result]) -> list[Claim]:
    return [
        _near(best[1], 5_000),
        _all_traces(best, "in under 10,000", 10_000),
        Claim("5-ring: λ = 0 is slow", "over 150,000", str(best[0]), best[0].steps > 150_000),
        _ordered(best),
    ]


def _figure_8(best: dict[float, Result], long: list[Result]) -> list[Claim]:
    lowest = min(result.errors.min() for result in long)
    return [
        _near(best[1], 125_000),
        _all_traces(best, "solved", math.inf),
        Claim(
            "8-ring: λ = 0 fails at every α",
            "not in 10,000,000",
            f"{best_by_lambda(long)[0]}; the lowest bin of any trial is {lowest:.2f}",
            all(result.steps == math.inf for result in long),
        ),
        _ordered(best),
    ]


def _step_sizes(scans: list[list[Result]]) -> list[Claim]:
    by_alpha = [[result for result in results if result.setting.lam == 1] for results in scans]
    at_half = [next(r for r in results if r.setting.alpha == 0.5) for results in by_alpha]
    paper = (5_000, 5_000, 125_000)
    return [
        Claim(
            "At λ = 1, a smaller α needs more steps on all three worlds",
            "yes",
            "; ".join(_listed(r for r in results if r.steps < math.inf) for results in by_alpha),
            all(_rising([r.steps for r in results]) for results in by_alpha),
        ),
        Claim(
            "The paper's largest α, 0.5, gives its steps at λ = 1, within 25%",
            " / ".join(f"{steps:,}" for steps in paper),
            _listed(at_half),
            all(_close(r.steps, steps) for r, steps in zip(at_half, paper, strict=True)),
        ),
    ]


def _near(result: Result, paper: int) -> Claim:
    claim = f"{result.problem}: λ = {result.setting.lam:g} takes the paper's steps, within 25%"
    return Claim(claim, f"{paper:,}", str(result), _close(result.steps, paper))


def _all_traces(best: dict[float, Result], paper: str, limit: float) -> Claim:
    traced = [result for lam, result in best.items() if lam > 0]
    holds = all(result.steps < limit for result in traced)
    return Claim(f"{best[1].problem}: every λ > 0 solves it", paper, _listed(traced), holds)


def _ordered(best: dict[float, Result]) -> Claim:
    holds = _rising([result.steps for result in best.values()])
    return Claim(
        f"{best[1].problem}: a larger λ learns sooner", "yes", _listed(best.values()), holds
    )


def _close(steps: float, paper: int) -> bool:
    return abs(steps / paper - 1) <= _TOLERANCE


def _rising(steps: list[float]) -> bool:
    """Whether the first is finite, and each of the others is infinite or above the one before."""
    pairs = itertools.pairwise(steps)
    return steps[0] < math.inf and all(a < b or b == math.inf for a, b in pairs)


def _listed(results: Iterable[Result]) -> str:
    return " / ".join(map(str, results))
