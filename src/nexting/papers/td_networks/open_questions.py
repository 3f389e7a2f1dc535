"""What the paper mentions without figures, and two things that it leaves open."""

from functools import partial

from nexting.papers.claims import Claim, Reproduction
from nexting.papers.td_networks import problems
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

_WORLDS = (problems.WALK, problems.FLOAT_RESET, problems.SEEN_TREE, problems.SEEN_CHAIN)
_HISTORY = 2  # Steps.


def reproduce(runner: Runner, effort: Effort) -> Reproduction:
    """Scan λ and α on four more problems, and combine λ with history on the 10-ring."""
    run = partial(measure, runner, steps=20_000, bin_steps=100, trials=effort.trials)
    scans = [run(problem, scan(LAMBDAS, effort)) for problem in _WORLDS]
    best = [best_by_lambda(results) for results in scans]
    walk, float_reset, *observable = best
    combinations = run(
        problems.ring_with_lines(10),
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
