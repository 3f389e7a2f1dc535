"""A predictor's general questions: a learner for each, all on the same tiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.features.changes import Deltas
from nexting.features.records import field_views, load_records
from nexting.prediction.columns import Columns
from nexting.prediction.models.task import Ranges
from nexting.prediction.models.td_learners import restored
from nexting.prediction.models.tiles import Tiles
from nexting.prediction.outcome import Outcome
from nexting.prediction.question_learner import QuestionLearner
from nexting.prediction.targets.prediction import Prediction

_TRENDS = (8, 128)  # With these, tiles tell rising from falling, and how long ago an event was.


class QuestionBank:
    """Fills in the last columns of each outcome."""

    def __init__(self, asked: Sequence[Prediction], columns: Columns, ranges: Ranges) -> None:
        self._tiles = Tiles(len(ranges), ranges, _TRENDS)
        self._answers = [
            QuestionLearner(p.question, p.gamma, columns, self._tiles) for p in asked if p.question
        ]

    def ratios(self, values: Floats, cells: Mapping[str, Any], rows: Sequence[Any]) -> Floats:
        """The importance ratio of each row's action, for each question. Nothing changes.

        Args:
            cells: The columns of actions.
            rows: What to call each row in an error.
        """
        return np.column_stack([answer.ratios(values, cells, rows) for answer in self._answers])

    def fill(
        self, outcome: Outcome, valid: Bools, deltas: Deltas, rho: Floats, learn: bool
    ) -> None:
        """Learn from a block, and fill in the questions' columns of `outcome` and `valid`."""
        features = self._tiles(deltas, learn)
        for k, answer in enumerate(self._answers, -len(self._answers)):
            own = outcome.column(k)
            valid[:, k] = answer.fill(own, features, deltas, rho[:, k], learn)

    def state(self) -> State:
        """What a checkpoint keeps."""
        each = [{"learner": a.learner._state(), **field_views(a.memory)} for a in self._answers]
        return {"tiles": self._tiles.state(), "each": each}

    def load_state(self, state: Section) -> None:
        """Take up a `state`."""
        self._tiles.load_state(state.section("tiles"))
        if len(each := state.sections("each")) != len(self._answers):
            raise InputError("its answers do not fit its questions")
        for answer, section in zip(self._answers, each, strict=True):
            answer.learner = restored(answer.learner, section.section("learner"))
            load_records(answer.memory, section)
