"""A predictor's general questions: a learner for each, all on the same tiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.features.changes import Moves
from nexting.features.records import recall, stored
from nexting.prediction.answer import Answer
from nexting.prediction.columns import Columns
from nexting.prediction.models.table import restored
from nexting.prediction.models.task import Ranges
from nexting.prediction.models.tiled import Tiles
from nexting.prediction.outcome import Outcome, Prediction

_TRENDS = (8, 128)  # With these, tiles tell rising from falling, and how long ago an event was.


class Answers:
    """Fills in the last columns of each outcome."""

    def __init__(self, asked: Sequence[Prediction], columns: Columns, ranges: Ranges) -> None:
        self._tiles = Tiles(len(ranges), ranges, _TRENDS)
        self._answers = [
            Answer(p.question, p.gamma, columns, self._tiles) for p in asked if p.question
        ]

    def ratios(self, values: Floats, cells: Mapping[str, Any], rows: Sequence[Any]) -> Floats:
        """The importance ratio of each row's action, for each question. Nothing changes.

        Args:
            cells: The columns of actions.
            rows: What to call each row in an error.
        """
        return np.column_stack([answer.ratios(values, cells, rows) for answer in self._answers])

    def fill(self, outcome: Outcome, sound: Bools, moves: Moves, rho: Floats, learn: bool) -> None:
        """Learn from a block, and fill in the questions' columns of `outcome` and `sound`."""
        features = self._tiles(moves, learn)
        for k, answer in enumerate(self._answers, -len(self._answers)):
            own = Outcome._make(array[:, k] for array in outcome)
            sound[:, k] = answer.fill(own, features, moves, rho[:, k], learn)

    def state(self) -> State:
        """What a checkpoint keeps."""
        each = [{"learner": a.learner._state(), **stored(a.memory)} for a in self._answers]
        return {"tiles": self._tiles.state(), "each": each}

    def load_state(self, state: Section) -> None:
        """Take up a `state`."""
        self._tiles.load_state(state.section("tiles"))
        if len(each := state.sections("each")) != len(self._answers):
            raise InputError("its answers do not fit its questions")
        for answer, section in zip(self._answers, each, strict=True):
            answer.learner = restored(answer.learner, section.section("learner"))
            recall(answer.memory, section)
