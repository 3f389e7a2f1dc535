"""A predictor's general questions: a learner for each, all on the same tiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.data.labels import labels
from nexting.errors import InputError
from nexting.features.changes import Deltas
from nexting.prediction.columns import Columns
from nexting.prediction.importance import ImportanceRatio
from nexting.prediction.models.task import Ranges
from nexting.prediction.models.tiles import Tiles
from nexting.prediction.outcome import Outcome
from nexting.prediction.question_learner import QuestionLearner
from nexting.prediction.targets.prediction import Prediction

_TRENDS = (8, 128)  # rows. They tell rising from falling, and how long ago an event was.


class QuestionBank:
    """Fills in the last columns of each outcome."""

    def __init__(self, asked: Sequence[Prediction], columns: Columns, ranges: Ranges) -> None:
        self._tiles = Tiles(len(ranges), ranges, _TRENDS)
        questions = [(own.question, own.gamma) for own in asked if own.question]
        self._learners = [QuestionLearner(*pair, columns, self._tiles) for pair in questions]
        self._ratios = {
            k: ImportanceRatio(question, columns)
            for k, (question, _) in enumerate(questions)
            if question.action
        }

    def ratios(self, values: Floats, cells: Mapping[str, Any], rows: Sequence[Any]) -> Floats:
        """The importance ratio of each row's action, `[row, question]`. Nothing changes.

        Args:
            cells: The columns of actions.
            rows: What to call each row in an error.
        """
        rho = np.ones((len(values), len(self._learners)))
        for k, ratio in self._ratios.items():
            probabilities = values[:, ratio.probability].tolist()
            rho[:, k] = list(map(ratio, labels(cells[ratio.action]), probabilities, rows))
        return rho

    def row_ratios(
        self, values: Sequence[float], actions: Mapping[str, str], row: int
    ) -> list[float]:
        """The same for one row."""
        rho = [1.0] * len(self._learners)
        for k, ratio in self._ratios.items():
            rho[k] = ratio(actions[ratio.action], float(values[ratio.probability]), row)
        return rho

    def fill(
        self, outcome: Outcome, valid: Bools, deltas: Deltas, rho: Floats, learn: bool
    ) -> None:
        """Learn from a block, and fill in the questions' columns of `outcome` and `valid`."""
        features = self._tiles(deltas, learn)
        for k, learner in enumerate(self._learners):
            learner.fill(outcome, valid, features, deltas, rho, k, learn)

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"tiles": self._tiles.state(), "each": [own.state() for own in self._learners]}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        self._tiles.load_state(state.section("tiles"))
        if len(each := state.sections("each")) != len(self._learners):
            raise InputError("its answers do not fit its questions")
        for learner, section in zip(self._learners, each, strict=True):
            learner.load_state(section)
