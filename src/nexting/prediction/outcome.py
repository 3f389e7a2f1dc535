"""What is predicted, and what came of predicting a block of rows."""

from typing import NamedTuple

from nexting.arrays import Bools, Floats
from nexting.prediction.question import Question


class Prediction(NamedTuple):
    """One column of results.

    Attributes:
        target: As given. A question that counts rows has none.
        horizon: As given. A question that ends at an event may have none.
        rows: The horizon in rows, which is infinite where there is none.
        question: The general question that it answers, if any.
    """

    name: str
    target: str | None
    horizon: str | None
    rows: float
    question: Question | None = None

    @property
    def gamma(self) -> float:
        """The discount."""
        return 1 - 1 / self.rows

    @property
    def is_sum(self) -> bool:
        """Whether this is a sum until an event, rather than a weighted mean."""
        return self.question is not None and self.question.until is not None


class Outcome(NamedTuple):
    """Each is indexed [row, prediction].

    Attributes:
        signal: The target, NaN where it is missing. A question that counts rows has ones.
        baseline: What the prediction has to beat: persistence, or for a sum its mean so far.
        ends: Where a question's event happened.
        cuts: Where no return may reach back from this row to the one before: at a new episode,
            after a long gap, or after an action other than the one that is supposed.
    """

    signal: Floats
    predicted: Floats
    baseline: Floats
    surprise: Floats
    ends: Bools
    cuts: Bools


def surprise_name(name: str) -> str:
    """The name of the column that holds a prediction's surprise."""
    return f"{name}:surprise"
