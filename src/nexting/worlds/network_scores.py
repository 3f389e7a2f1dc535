"""How well a network answers as it learns: against a world's exact answers, or what happened."""

import math
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.errors import InputError
from nexting.networks.curves import Curve
from nexting.networks.network import Network
from nexting.networks.questions import Questions
from nexting.networks.symbols import mask
from nexting.networks.wiring import realised
from nexting.worlds.pomdp import POMDP

MAX_CURVE_NUMBERS = 10_000_000

_BINS = 50
_BLOCK_NUMBERS = 2**18


@dataclass(frozen=True, eq=False)
class NetworkScore:
    """Every error is an RMSE, of answers given before their truth was known.

    Attributes:
        curve: A row for each bin of steps: `steps` so far, and `error`, the mean over questions.
        questions: A row for each node: the `question` in words, its last `answer`, how many times
            it was `scored`, its `error` over all those and its `late_error` over the last fifth of
            the bins. `base_rate` is the mean truth, and `base_error` that of always answering it.
    """

    curve: pd.DataFrame
    questions: pd.DataFrame


class Judged(NamedTuple):
    """Checked steps, and the truth after each, which is NaN where a question was not put."""

    actions: Ints
    observations: Ints
    starts: Bools
    truth: Floats


def score_network(
    network: Network,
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
        network: A `TDNetwork` or a `LeastSquaresTDNetwork`.
        actions: The actions taken, or None in a world without actions.
        observations: What each produced.
        starts: A mask of the steps that open episodes.
        world: The world that the steps came from, beginning at its start. The truth is then the
            exact answer from the belief. Otherwise each question is scored where its actions were
            really taken, against what followed.
        learn: False freezes the weights.
        bin_steps: The steps in a bin of the curve. By default there are 50 bins.
    """
    if not isinstance(network, Network):
        raise InputError(f"network is {reprlib.repr(network)}; it must be a TD network")
    if not isinstance(world, POMDP | None):
        raise InputError(f"world is {reprlib.repr(world)}; it must be a POMDP, or None")
    questions = network.questions
    taken, seen = questions._experience(actions, observations, block=True)
    opens = mask("starts", False if starts is None else starts, len(taken))
    card = Scorecard(network, len(taken), bin_steps, learn)
    if world is None:
        for steps in against_outcomes(questions, taken, seen, opens):
            card.run(steps)
    else:
        answers = world.answers(questions)
        truth = world.beliefs(taken, seen[:, 0], starts=opens) @ answers
        card.run(Judged(taken, seen, opens, truth))
    return card.score()


def against_outcomes(
    questions: Questions, actions: Ints, observations: Ints, starts: Bools
) -> Iterator[Judged]:
    """The steps a block at a time, each block's outcomes looking as far past it as they need."""
    length = questions.depth + _BLOCK_NUMBERS // len(questions)
    for first in range(0, len(actions), length):
        reach, block = slice(first, first + length + questions.depth), slice(first, first + length)
        ahead = actions[reach], observations[reach], starts[reach]
        outcomes = realised(questions._wiring, questions._depths, *ahead)
        yield Judged(actions[block], observations[block], starts[block], outcomes[:length])


class Scorecard:
    """Runs a network on a known number of steps, a block at a time, and keeps its score."""

    def __init__(self, network: Network, steps: int, bin_steps: int | None, learn: bool) -> None:
        n_questions = len(network.questions)
        steps = checks.whole_number("the number of steps", steps, 1, 2**53)
        shortest = math.ceil(steps * n_questions / MAX_CURVE_NUMBERS)
        bin_steps = math.ceil(steps / _BINS) if bin_steps is None else bin_steps
        bin_steps = checks.whole_number("the length of a bin", bin_steps, shortest)
        self._network, self._learn = network, mask("learn", learn, 1)[0]
        self._curve = Curve(steps, min(bin_steps, steps), n_questions)
        self._moments = np.zeros((2, n_questions))

    def run(self, steps: Judged) -> Floats:
        """Take the next steps, and return the answers."""
        seen = steps.observations if self._network.questions._bits else steps.observations[:, 0]
        answers = self._network.run(steps.actions, seen, starts=steps.starts, learn=self._learn)
        self._curve.add(answers, steps.truth)
        self._moments += np.nansum([steps.truth, steps.truth**2], axis=1)
        return answers

    @np.errstate(invalid="ignore")
    def score(self) -> NetworkScore:
        """The score of all the steps. A figure is NaN where no question was put."""
        curve, questions = self._curve, self._network.questions
        scored = curve.counts.sum(axis=0)
        mean, mean_square = self._moments / scored
        table = {
            "question": [questions.describe(node) for node in range(len(questions))],
            "answer": self._network.answers,
            "scored": scored.astype(np.int64),
            "base_rate": mean,
            "base_error": np.sqrt(np.maximum(mean_square - mean**2, 0)),
            "error": curve.errors_by_question(),
            "late_error": curve.errors_by_question(first_bin=len(curve.ends) * 4 // 5),
        }
        errors = {"steps": curve.ends, "error": curve.errors()}
        return NetworkScore(pd.DataFrame(errors), pd.DataFrame(table))
