"""The problems of the study, and learning curves on them, averaged over seeded trials."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from nexting.arrays import Floats, Ints
from nexting.networks.discovery.network import DiscoveringNetwork
from nexting.networks.least_squares import LeastSquaresTDNetwork
from nexting.networks.questions import QuestionNetwork
from nexting.networks.td_network import TDNetwork
from nexting.sweeps.grid import margin
from nexting.sweeps.runner import Runner
from nexting.worlds.network_scores import AnyNetwork, Curve, steps_to_solve
from nexting.worlds.pomdp import POMDP, Experience, LongWalk
from nexting.worlds.pomdp_examples import cycle, float_reset, random_walk, ring


@dataclass(frozen=True)
class Problem:
    """A world and its questions."""

    name: str
    world: POMDP
    questions: QuestionNetwork


def ring_with_lines(n_states: int) -> Problem:
    """Figure 6, at any size."""
    return Problem(f"{n_states}-ring", ring(n_states), QuestionNetwork.lines(2, n_states))


def _observable_walk(name: str, two_families: QuestionNetwork) -> Problem:
    """The seven-state walk that shows its state, with a family of questions about each end."""
    wiring = two_families._wiring
    nodes = (wiring.parent, wiring.action, 6 * wiring.value)
    return Problem(name, random_walk(observable=True), QuestionNetwork(*nodes, n_actions=2))


CYCLE = Problem("6-cycle", cycle(6), QuestionNetwork.chain(5))
SMALL_RING = Problem("5-ring", ring(5), QuestionNetwork.tree(2, 3))
LARGE_RING = ring_with_lines(8)
WALK = Problem("random walk", random_walk(), QuestionNetwork.tree(2, 4))
FLOAT_RESET = Problem("float-reset", float_reset(), QuestionNetwork.tree(2, 3))
SEEN_TREE = _observable_walk("observable walk, tree", QuestionNetwork.tree(2, 4, n_observations=2))
SEEN_CHAIN = _observable_walk("observable walk, chain", QuestionNetwork.chain(5, n_observations=2))


LAMBDAS = (1.0, 0.75, 0.5, 0.25, 0.0)

# The learners, as tables and figures name them.
TD = "TD(λ)"
CROSS_ENTROPY = "cross-entropy"
PRINTED = "as printed"
LEAST_SQUARES = "least squares"
DISCOVERY = "discovery"


@dataclass(frozen=True)
class Effort:
    """How large a run is.

    Attributes:
        trials: How many seeds each curve is averaged over.
        few_trials: The same, for the longest experiments.
        alphas: The step sizes that are tried.
        longest: The steps of the longest experiment.
        restarts: How many random starts EM gets.
    """

    trials: int
    few_trials: int
    alphas: tuple[float, ...]
    longest: int
    restarts: int


FULL = Effort(50, 10, (1.0, 0.5, 0.25, 0.125, 0.0625), longest=10_000_000, restarts=100)
QUICK = Effort(2, 1, (1.0, 0.5), longest=600_000, restarts=3)


@dataclass(frozen=True)
class Setting:
    """A learner and its options. Least squares has no α, and discovery has neither α nor λ."""

    learner: str = TD
    lam: float = 1.0
    alpha: float | None = 1.0
    history: int = 0

    def build(self, questions: QuestionNetwork, seed: int) -> AnyNetwork:
        """A new network."""
        if self.learner == DISCOVERY:
            return DiscoveringNetwork(questions.n_actions, len(questions.observation_names), seed)
        if self.alpha is None:
            return LeastSquaresTDNetwork(questions, lam=self.lam, history=self.history)
        return TDNetwork(
            questions,
            alpha=self.alpha,
            lam=self.lam,
            history=self.history,
            gradient="cross-entropy" if self.learner == CROSS_ENTROPY else "paper",
            answer_network="printed" if self.learner == PRINTED else "per-action",
        )


@dataclass(frozen=True)
class Result:
    """The learning curves of one setting.

    Attributes:
        ends: The last step of each bin, `[bin]`.
        errors: The mean of the questions' RMSEs, `[trial, bin]`.
    """

    problem: str
    setting: Setting
    ends: Ints
    errors: Floats

    @property
    def steps(self) -> float:
        """Steps until the mean curve is below 0.05, or infinity."""
        return steps_to_solve(self.ends, self.errors.mean(axis=0))

    @property
    def last_error(self) -> float:
        """The mean error over the last tenth of the run."""
        return float(self.errors[:, -math.ceil(len(self.ends) / 10) :].mean())

    def __str__(self) -> str:
        if self.steps < math.inf:
            return f"{self.steps:,.0f}"
        return f"not in {self.ends[-1]:,} (error {self.last_error:.2f})"


@dataclass(frozen=True)
class _Trial:
    problem: Problem
    settings: tuple[Setting, ...]
    steps: int
    bin_steps: int
    seed: int

    def __str__(self) -> str:
        return f"trial {self.seed} on the {self.problem.name}"


def measure(
    runner: Runner,
    problem: Problem,
    settings: Iterable[Setting],
    *,
    steps: int,
    bin_steps: int,
    trials: int,
) -> list[Result]:
    """Run each setting on the same seeded walks. The cycle has only one walk."""
    settings = tuple(settings)
    seeds = range(trials if problem.world.n_actions > 1 else 1)
    tasks = [_Trial(problem, settings, steps, bin_steps, seed) for seed in seeds]
    errors = np.array(runner.map(_run, tasks))  # [trial, setting, bin]
    ends = Curve(steps, bin_steps, 0).ends
    return [Result(problem.name, each, ends, errors[:, at]) for at, each in enumerate(settings)]


def _run(trial: _Trial) -> Floats:
    questions = trial.problem.questions
    networks = [setting.build(questions, trial.seed) for setting in trial.settings]
    curves = [Curve(trial.steps, trial.bin_steps, len(questions)) for _ in networks]
    for taken, truth in LongWalk(trial.problem.world, trial.seed).blocks(questions, trial.steps):
        for network, curve in zip(networks, curves, strict=True):
            curve.add(_answers(network, questions, taken), truth)
    return np.array([curve.errors() for curve in curves])


def _answers(network: AnyNetwork, questions: QuestionNetwork, steps: Experience) -> Floats:
    """`[step, question]`. Discovery is scored on the same questions, but never learns from them."""
    if not isinstance(network, DiscoveringNetwork):
        return network.run(steps.actions, steps.observations)
    answers = []
    for action, observation in zip(
        steps.actions.tolist(), steps.observations.tolist(), strict=True
    ):
        network.step(action, observation)
        answers.append(network.ask(questions))
    return np.array(answers)


def scan(lambdas: Sequence[float], effort: Effort) -> list[Setting]:
    """The paper's learner at each λ and α."""
    return [Setting(lam=lam, alpha=alpha) for lam in lambdas for alpha in effort.alphas]


def best_by_lambda(results: Iterable[Result]) -> dict[float, Result]:
    """For each λ, largest first: the result that is solved soonest, or else has the least error."""
    ranked = sorted(results, key=lambda result: (result.steps, result.last_error), reverse=True)
    best = {result.setting.lam: result for result in ranked}
    return dict(sorted(best.items(), reverse=True))


def curve_table(results: Iterable[Result]) -> pd.DataFrame:
    """A row for each bin: the mean error, and half the width of its 95% interval."""
    return pd.concat(
        pd.DataFrame(
            {"problem": result.problem, **asdict(result.setting), "steps": result.ends}
            | {"error": result.errors.mean(axis=0), "margin": margin(result.errors)}
        ).astype({"alpha": float})
        for result in results
    )


def summary_table(results: Iterable[Result]) -> pd.DataFrame:
    """A row for each setting. `steps_to_solve` is blank where the mean curve never got there."""
    return pd.DataFrame(
        {"problem": result.problem, **asdict(result.setting)}
        | {"steps_run": result.ends[-1], "trials": len(result.errors)}
        | {"trials_solved": sum(steps_to_solve(result.ends, e) < math.inf for e in result.errors)}
        | {"steps_to_solve": result.steps, "last_error": result.last_error}
        for result in results
    ).replace(math.inf, math.nan)
