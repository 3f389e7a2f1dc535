"""The paper's own results: the effect of λ, the comparison with EM, and the costs."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from nexting.arrays import Floats, Ints
from nexting.compiled import kernel
from nexting.networks.questions import QuestionNetwork
from nexting.networks.td_network import TDNetwork
from nexting.papers.claims import Claim, Reproduction
from nexting.papers.td_networks.trials import (
    CYCLE,
    LAMBDAS,
    LARGE_RING,
    SMALL_RING,
    Effort,
    Problem,
    Result,
    Setting,
    best_by_lambda,
    curve_table,
    measure,
    scan,
    summary_table,
)
from nexting.sweeps.runner import Runner
from nexting.worlds.pomdp import POMDP, Dynamics

# Figures 5, 7 and 8: the effect of λ on the cycle and on two rings.

_TOLERANCE = 0.25  # Steps within this share of the paper's count as equal to them.


def effect_of_lambda(runner: Runner, effort: Effort) -> Reproduction:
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


# Table 1: TD(1) against the best of many POMDPs learned by EM.
#
# Both are scored on the 1,000 steps that follow their data, without learning: the RMSE of their
# probability that the next observation is 1, given the action taken, against the true one.

ITERATIONS = 20  # Of EM.
TEST_STEPS = 1_000

_PAPER = (  # A problem, EM's error and steps, and TD(1)'s steps.
    (CYCLE, 0.313, 10_000, 5_000),
    (SMALL_RING, 0.37, 10_000, 5_000),
    (LARGE_RING, 0.28, 250_000, 125_000),
)


@dataclass(frozen=True)
class _Fit:
    problem: Problem
    steps: int
    seed: int

    def __str__(self) -> str:
        return f"fit {self.seed} on the {self.problem.name}"


def table_1(runner: Runner, effort: Effort) -> Reproduction:
    """EM's restarts share one sequence. TD(1) has no restarts, so its error is a mean of trials."""
    rows = []
    claims = []
    for problem, paper, em_steps, td_steps in _PAPER:
        em = runner.map(_em_error, [_Fit(problem, em_steps, n) for n in range(effort.restarts)])
        td = runner.map(_td_error, [_Fit(problem, td_steps, n) for n in range(effort.trials)])
        best = np.min(em)
        typical = np.median(em)
        ours = np.mean(td)
        rows.append(
            {"problem": problem.name, "em_steps": em_steps, "paper_em": paper, "best_em": best}
            | {"median_em": typical, "td_steps": td_steps, "paper_td": 0.05, "td": ours}
        )
        claims.append(
            Claim(
                f"{problem.name}: TD(1) has a lower test error than EM's best restart",
                f"0.05 against {paper}",
                f"{ours:.3f} against {best:.3f} (EM's median is {typical:.3f})",
                bool(ours < best),
            )
        )
    return Reproduction({"table-1": pd.DataFrame(rows)}, claims)


def _em_error(fit: _Fit) -> Floats:
    world = fit.problem.world
    actions, observations, *_ = world.sample(fit.steps + TEST_STEPS)
    model = random_model(world, np.random.default_rng(fit.seed))
    for _iteration in range(ITERATIONS):
        model = improved(model, actions[: fit.steps], observations[: fit.steps])
    return _test_error(_one_step(model, actions, observations), world, actions, observations)


def _td_error(fit: _Fit) -> Floats:
    """In every family of questions, node a asks about the observation after the action a."""
    actions, observations, *_ = fit.problem.world.sample(fit.steps + TEST_STEPS, seed=fit.seed)
    learn = np.arange(len(actions)) < fit.steps
    answers = TDNetwork(fit.problem.questions).run(actions, observations, learn=learn)
    return _test_error(answers, fit.problem.world, actions, observations)


def _one_step(model: POMDP, actions: Ints, observations: Ints) -> Floats:
    """P(the next observation is 1 | the next action), `[step, action]`."""
    questions = QuestionNetwork.tree(model.n_actions, 1)
    return model.beliefs(actions, observations) @ model.answers(questions)


def _test_error(answers: Floats, world: POMDP, actions: Ints, observations: Ints) -> Floats:
    """The RMSE over the test steps, of the answer about the action that was taken next."""
    before = np.arange(len(actions) - TEST_STEPS, len(actions)) - 1
    asked = before, actions[before + 1]
    errors = answers[asked] - _one_step(world, actions, observations)[asked]
    return np.array(np.sqrt(np.mean(errors**2)))


# The paper's baseline: a POMDP learned by EM, with a transition matrix for each action.
#
# This is the Baum-Welch algorithm: Rabiner (1989), https://doi.org/10.1109/5.18626.

_PRIOR_COUNT = 1e-12  # So that the model calls nothing impossible, and no number is subnormal.


def random_model(like: POMDP, generator: np.random.Generator) -> POMDP:
    """A model of the same size, each of whose rows is uniform over all distributions."""
    rows = (like.n_actions, like.n_states)
    flat = np.ones(like.n_states)
    return POMDP(
        generator.dirichlet(flat, rows),
        generator.dirichlet(np.ones(like.n_observations), rows),
        generator.dirichlet(flat),
    )


def improved(model: POMDP, actions: Ints, observations: Ints) -> POMDP:
    """One iteration of EM on one episode, for a model whose observations ignore the state left."""
    old = model._dynamics
    beliefs = model.beliefs(actions, observations)
    counts = Dynamics(*(np.full_like(table, _PRIOR_COUNT) for table in old))
    _count(old, beliefs, actions, observations, np.ones((2, model.n_states)), counts)
    new = Dynamics._make(table / table.sum(axis=-1, keepdims=True) for table in counts)
    return POMDP(new.transitions, new.emissions[:, 0], new.start)


@kernel
def _count(
    model: Dynamics,
    beliefs: Floats,
    actions: Ints,
    observations: Ints,
    scratch: Floats,
    counts: Dynamics,
) -> None:
    """The backward pass, in which β(s) ∝ P(the later observations | s) starts at 1.

    Step t adds ξ(s, s′) ∝ b(s) P(s′ | s, a) P(o | a, s′) β(s′), where b is the belief before it.
    """
    beta = scratch[0]
    ahead = scratch[1]  # P(o | a, s′) β(s′)
    for t in range(len(actions) - 1, -1, -1):
        a = actions[t]
        o = observations[t]
        before = beliefs[t - 1] if t else model.start
        transitions = model.transitions[a]
        total = 0.0
        for reached in range(len(beta)):
            ahead[reached] = model.emissions[a, 0, reached, o] * beta[reached]
        for left in range(len(beta)):
            onward = 0.0
            for reached in range(len(beta)):
                onward += transitions[left, reached] * ahead[reached]
            beta[left] = onward
            total += before[left] * onward
        scale = 1 / total
        for left in range(len(beta)):
            beta[left] *= scale
            for reached in range(len(beta)):
                xi = before[left] * transitions[left, reached] * ahead[reached] * scale
                counts.transitions[a, left, reached] += xi
                counts.emissions[a, 0, reached, o] += xi
    for state in range(len(beta)):
        counts.start[state] += model.start[state] * beta[state]


# Section 5: the weight updates in a step, counted and by the paper's formulas.
#
# For the depth d and b actions, TD(1) makes this many times the updates of TD(0):
#
#     chain   (d + 1) / 2
#     tree    b / (b − 1) − d / (bᵈ − 1)

_LINES_IN_THE_PAPER = 14.5


def updates_a_step(
    questions: QuestionNetwork, lam: float = 1.0, lookahead: int | None = None, steps: int = 200
) -> float:
    """The mean number of updates in a step, under random actions, after the first steps."""
    network = TDNetwork(questions, lam=lam, lookahead=lookahead)
    generator = np.random.default_rng(0)
    counts = []
    for length in (questions.depth, steps):
        network.run(generator.integers(questions.n_actions, size=length), np.zeros(length, int))
        counts.append(network.updates)
    return (counts[1] - counts[0]) / steps


def costs(runner: Runner, effort: Effort) -> Reproduction:
    """Count the updates. This is quick, so it does not use the runner or the effort."""
    chains = [_row("chain", QuestionNetwork.chain(d), (d + 1) / 2) for d in range(1, 9)]
    trees = [
        _row("tree", QuestionNetwork.tree(b, d), b / (b - 1) - d / (b**d - 1))
        for b, deepest in ((2, 8), (3, 5), (4, 4))
        for d in range(1, deepest + 1)
    ]
    lines = updates_a_step(QuestionNetwork.lines(2, 8), steps=200_000)
    bounded = [updates_a_step(QuestionNetwork.chain(8), lookahead=n) for n in range(1, 9)]
    claims = [
        _formula("A chain takes (d + 1)/2 times TD(0)'s updates", chains),
        _formula("A tree takes b/(b − 1) − d/(b^d − 1) times TD(0)'s updates", trees),
        Claim(
            "Lines of depth 8 take the paper's updates a step, within 5%",
            f"{_LINES_IN_THE_PAPER}",
            f"{lines:.1f}",
            abs(lines / _LINES_IN_THE_PAPER - 1) <= 0.05,
        ),
        Claim(
            "A lookahead tunes a chain's updates from d to d(d + 1)/2",
            "8 to 36 at d = 8",
            ", ".join(f"{count:g}" for count in bounded),
            bounded == sorted(set(bounded)) and (bounded[0], bounded[-1]) == (8, 36),
        ),
    ]
    return Reproduction({"costs": pd.DataFrame(chains + trees)}, claims)


def _row(family: str, questions: QuestionNetwork, formula: float) -> dict[str, object]:
    traced = updates_a_step(questions)
    plain = updates_a_step(questions, lam=0)
    shape = {"family": family, "actions": questions.n_actions, "depth": questions.depth}
    counted = {"updates": traced, "td0_updates": plain, "ratio": traced / plain}
    return {**shape, **counted, "formula": formula}


def _formula(claim: str, rows: list[dict[str, object]]) -> Claim:
    table = pd.DataFrame(rows)
    equal = np.isclose(table["ratio"], table["formula"], rtol=1e-12)
    return Claim(claim, "exactly", f"equal for {equal.sum()} of {len(rows)}", bool(equal.all()))
