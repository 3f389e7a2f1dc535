"""How well a network answers as it learns: against a world's exact answers, or what happened."""

import math
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.compiled import kernel
from nexting.errors import InputError
from nexting.networks.discovery.network import DiscoveringNetwork
from nexting.networks.network import Network
from nexting.networks.questions import QuestionNetwork
from nexting.networks.symbols import Steps, mask
from nexting.worlds.pomdp import POMDP

MAX_CURVE_NUMBERS = 10_000_000  # Bins times questions.

_DEFAULT_BINS = 50
_BLOCK_NUMBERS = 2**18  # Steps times questions.

AnyNetwork = Network | DiscoveringNetwork


@dataclass(frozen=True, eq=False)
class NetworkScore:
    """Every error is an RMSE, of answers given before their truth was known.

    The questions of a `DiscoveringNetwork` change as it learns, so it is scored on its predictions
    of the next observation.

    Attributes:
        curve: A row for each bin of steps: `steps` so far, and `error`. That is the mean of the
            questions' errors, or for a `DiscoveringNetwork` one RMSE over all its predictions.
        questions: A row for each node: the `question` in words, its last `answer`, how many times
            it was `scored`, its `error` over all those and its `late_error` over the last fifth of
            the bins. `base_rate` is the mean truth, and `base_error` that of always answering it.
            For a `DiscoveringNetwork` there are only the first two columns.
        next_observation: For a `DiscoveringNetwork`, all those columns for each action and symbol.
    """

    curve: pd.DataFrame
    questions: pd.DataFrame
    next_observation: pd.DataFrame | None = None


def score_network(
    network: AnyNetwork,
    actions: ArrayLike | None,
    observations: ArrayLike,
    *,
    starts: ArrayLike | None = None,
    world: POMDP | None = None,
    learn: bool = True,
    bin_steps: int | None = None,
) -> NetworkScore:
    """Run a network on some steps, as `network.run` does, and score its answers.

    Args:
        network: A `TDNetwork`, a `LeastSquaresTDNetwork` or a `DiscoveringNetwork`.
        actions: The actions taken, or None in a world without actions.
        observations: What each produced.
        starts: A mask of the steps that open episodes.
        world: The world that the steps came from, beginning at its start. The truth is then the
            exact answer from the belief. Otherwise each question is scored where its actions were
            really taken, against what followed.
        learn: False scores the network without changing what it has learned.
        bin_steps: The steps in a bin of the curve. By default there are 50 bins.
    """
    if not isinstance(network, AnyNetwork):
        raise InputError(f"network is {reprlib.repr(network)}; it must be a TD network")
    if not isinstance(world, POMDP | None):
        raise InputError(f"world is {reprlib.repr(world)}; it must be a POMDP, or None")
    questions = scored_questions(network)
    steps = questions._steps(actions, observations, starts)
    scorer = NetworkScorer(network, len(steps.actions), bin_steps, learn)
    if world is None:
        for block, truth in with_outcomes(questions, steps):
            scorer.run(block, truth)
    else:
        answers = world.answers(questions)
        beliefs = world.beliefs(steps.actions, steps.observations[:, 0], starts=steps.starts)
        scorer.run(steps, beliefs @ answers)
    return scorer.score()


def scored_questions(network: AnyNetwork) -> QuestionNetwork:
    """The questions that `network.run` answers, in the order of its flattened rows."""
    if isinstance(network, Network):
        return network.questions
    n_actions = len(network.action_names)
    n_observations = len(network.observation_names)
    actions, symbols = np.divmod(np.arange(n_actions * n_observations), n_observations)
    questions = QuestionNetwork([None] * len(actions), actions, symbols)
    return questions.named(actions=network.action_names, observations=network.observation_names)


def with_outcomes(
    questions: QuestionNetwork, steps: Steps, max_block: int = _BLOCK_NUMBERS
) -> Iterator[tuple[Steps, Floats]]:
    """The steps a block at a time, with what followed each, also past the end of the block."""
    return questions._outcome_blocks(steps, min(max_block, 1 + _BLOCK_NUMBERS // len(questions)))


class NetworkScorer:
    """Runs a network on `steps` steps, a block at a time, and keeps its score.

    Attributes:
        questions: The questions that are scored.
    """

    def __init__(self, network: AnyNetwork, steps: int, bin_steps: int | None, learn: bool) -> None:
        self.questions = scored_questions(network)
        n_questions = len(self.questions)
        steps = checks.whole_number("the number of steps", steps, 1, 2**53)
        shortest = math.ceil(steps * n_questions / MAX_CURVE_NUMBERS)
        if bin_steps is None:
            bin_steps = math.ceil(steps / _DEFAULT_BINS)
        bin_steps = checks.whole_number("the length of a bin", bin_steps, shortest)
        self._network = network
        self._learn = mask("learn", learn, 1)[0]
        self._curve = Curve(steps, min(bin_steps, steps), n_questions)
        self._truth_sums = np.zeros(n_questions)
        self._truth_squares = np.zeros(n_questions)

    def run(self, steps: Steps, truth: Floats) -> Floats:
        """Take the next steps, and return the answers. They and `truth` are `[step, question]`."""
        seen = steps.observations if self.questions._bits else steps.observations[:, 0]
        answers = self._network.run(steps.actions, seen, starts=steps.starts, learn=self._learn)
        answers = answers.reshape(truth.shape)
        self._curve.add(answers, truth)
        self._truth_sums += np.nansum(truth, axis=0)
        self._truth_squares += np.nansum(truth**2, axis=0)
        return answers

    def score(self) -> NetworkScore:
        """The score, after all the steps. A figure is NaN where no question was scored."""
        network = self._network
        curve = self._curve
        if isinstance(network, Network):
            errors = pd.DataFrame({"steps": curve.ends, "error": curve.errors()})
            return NetworkScore(errors, self._table(network.answers))
        errors = pd.DataFrame({"steps": curve.ends, "error": curve.pooled_errors()})
        found = pd.DataFrame({"question": _in_words(network.questions), "answer": network.answers})
        return NetworkScore(errors, found, self._table(network.ask(self.questions)))

    @np.errstate(invalid="ignore")
    def _table(self, answers: Floats) -> pd.DataFrame:
        curve = self._curve
        scored = curve.counts.sum(axis=0)
        mean = self._truth_sums / scored
        columns = {
            "question": _in_words(self.questions),
            "answer": answers,
            "scored": scored.astype(np.int64),
            "base_rate": mean,
            "base_error": np.sqrt(np.maximum(self._truth_squares / scored - mean**2, 0)),
            "error": curve.errors_by_question(),
            "late_error": curve.errors_by_question(first_bin=len(curve.ends) * 4 // 5),
        }
        return pd.DataFrame(columns)


def _in_words(questions: QuestionNetwork | None) -> list[str]:
    return [questions.describe(node) for node in range(len(questions))] if questions else []


# Learning curves: the RMSE of a network's answers, over bins of steps.

SOLVED = 0.05  # The RMSE below which Tanner and Sutton (2005) count a world as solved.


class Curve:
    """Sums squared errors, a block of steps at a time. The last bin may be short.

    Attributes:
        squares: The sum of the squared errors, `[bin, question]`.
        counts: How many errors are in each sum.
        n_steps: How many steps have been added.
    """

    def __init__(self, steps: int, bin_steps: int, n_questions: int) -> None:
        self.ends: Ints = np.minimum(np.arange(bin_steps, steps + bin_steps, bin_steps), steps)
        self.squares = np.zeros((len(self.ends), n_questions))
        self.counts = np.zeros_like(self.squares)
        self.n_steps = 0
        self._bin_steps = bin_steps

    def add(self, answers: Floats, truth: Floats) -> None:
        """Score the next steps. Both are `[step, question]`, and a NaN truth is not scored."""
        assert truth.shape == answers.shape == (len(answers), self.squares.shape[1])
        assert self.n_steps + len(answers) <= self.ends[-1]
        _add(self.squares, self.counts, self._bin_steps, self.n_steps, answers, truth)
        self.n_steps += len(answers)

    @np.errstate(invalid="ignore")
    def errors(self) -> Floats:
        """For each bin, the mean of the RMSEs of the questions that were scored in it."""
        each = np.sqrt(self.squares / self.counts)
        mean: Floats = np.nansum(each, axis=1) / (self.counts > 0).sum(axis=1)
        return mean

    @np.errstate(invalid="ignore")
    def pooled_errors(self) -> Floats:
        """For each bin, one RMSE over all its answers. This gives large errors more weight."""
        pooled: Floats = np.sqrt(self.squares.sum(axis=1) / self.counts.sum(axis=1))
        return pooled

    @np.errstate(invalid="ignore")
    def errors_by_question(self, first_bin: int = 0) -> Floats:
        """Each question's RMSE from a bin on, or NaN if it was never scored."""
        squares = self.squares[first_bin:].sum(axis=0)
        each: Floats = np.sqrt(squares / self.counts[first_bin:].sum(axis=0))
        return each


def steps_to_solve(ends: Ints, errors: Floats) -> float:
    """The end of the first bin whose error is below 0.05, or infinity.

    >>> steps_to_solve(np.array([500, 1000]), np.array([0.3, 0.04]))
    1000.0
    """
    return float(min(ends[errors < SOLVED], default=np.inf))


def steps_to_stay_solved(ends: Ints, errors: Floats) -> float:
    """The end of the first bin from which the error stays below 0.05, or infinity.

    >>> steps_to_stay_solved(np.array([100, 200, 300]), np.array([0.04, 0.06, 0.03]))
    300.0
    """
    later = ends > max(ends[errors >= SOLVED], default=0)
    return steps_to_solve(ends[later], errors[later])


@kernel
def _add(
    squares: Floats, counts: Floats, bin_steps: int, first: int, answers: Floats, truth: Floats
) -> None:
    for t in range(len(answers)):
        bin_index = (first + t) // bin_steps
        for i in range(answers.shape[1]):
            error = answers[t, i] - truth[t, i]
            is_scored = not np.isnan(error)
            squares[bin_index, i] += error * error if is_scored else 0.0
            counts[bin_index, i] += is_scored
