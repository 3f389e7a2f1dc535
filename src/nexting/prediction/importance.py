"""The importance ratio of a row's action, for a question that supposes that one action is kept."""

import math
from typing import Any

from nexting.errors import InputError, unknown
from nexting.prediction.columns import Columns
from nexting.prediction.question import Question

_LEAST_PROBABILITY = 1e-12


class ImportanceRatio:
    """It is 1/probability where the action was kept, 0 where not, and NaN where it is not known.

    Attributes:
        action: The column of actions.
        probability: The index of the probability among a row's values.
    """

    def __init__(self, question: Question, columns: Columns) -> None:
        self._question = question
        self._known = [*map(str, question.actions or ())]
        self.action = columns.find(str(question.action))
        self.probability = columns.place(str(question.probability))

    def __call__(self, taken: str, probability: float, row: Any) -> float:
        """The ratio of one row. `row` is what to call it in an error."""
        question = self._question
        if not taken:
            return math.nan
        if taken not in self._known:
            fault = unknown("action", taken, self._known)
            raise InputError(f"{question.action!r} on row {row} holds an {fault}")
        if probability <= 0 or probability > 1:
            raise InputError(
                f"{question.probability!r} is {probability:g} on row {row}; the probability "
                "of an action that was taken must be above 0 and at most 1"
            )
        return (taken == question.keep) / max(probability, _LEAST_PROBABILITY)
