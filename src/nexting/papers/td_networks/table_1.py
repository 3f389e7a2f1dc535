"""Table 1: TD(1) against the best of many POMDPs learned by EM.

Both are scored on the 1,000 steps that follow their data, without learning: the RMSE of their
probability that the next observation is 1, given the action taken, against the true one.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nexting.arrays import Floats, Ints
from nexting.networks.questions import QuestionNetwork
from nexting.networks.td_network import TDNetwork
from nexting.papers.claims import Claim, Reproduction
from nexting.papers.td_networks.baum_welch import improved, random_model
from nexting.papers.td_networks.problems import CYCLE, LARGE_RING, SMALL_RING, Problem
from nexting.papers.td_networks.trials import Effort
from nexting.sweeps.runner import Runner
from nexting.worlds.pomdp import POMDP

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


def reproduce(runner: Runner, effort: Effort) -> Reproduction:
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
