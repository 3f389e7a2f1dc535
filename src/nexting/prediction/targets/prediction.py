"""What every kind of prediction has in common."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from nexting.arrays import Bools, Floats
from nexting.prediction.baselines import Baseline
from nexting.prediction.horizons import Horizon
from nexting.prediction.question import Question
from nexting.prediction.uncertainty.goals import MEAN, Goal


@dataclass(frozen=True)
class Prediction(ABC):
    """One thing that is predicted on every row.

    Attributes:
        name: The name of its output column.
        target: The column that it is about, as given. A question that counts rows has none.
        horizon: How far it looks, as given. A question that ends at an event may have none.
        rows: The horizon in rows. It is infinite where there is none, and before `at_rate`.
        question: The general question that it answers, if any.
    """

    name: str
    target: str | None
    horizon: str | None
    rows: float = math.inf
    question: Question | None = None

    realised_name: ClassVar[str]
    """What the report calls the realised value."""

    is_chance: ClassVar[bool] = False
    """A chance is scored by its squared error, the Brier score. All else, by absolute error."""

    is_sum: ClassVar[bool] = False
    """Whether it is a sum up to an event. A sum is on another scale than its signal."""

    def at_rate(self, rate: float | None) -> Self:
        """The same prediction with its horizon in rows, for a log of `rate` rows a second."""
        if self.horizon is None:
            return self
        return replace(self, rows=Horizon.parse(self.horizon).rows(rate))

    @property
    def gamma(self) -> float:
        """The discount, γ = 1 − 1/rows."""
        return 1 - 1 / self.rows

    @property
    def has_interval(self) -> bool:
        """Whether `interval=` gives it bounds."""
        return self.question is None and not self.is_chance

    @property
    def has_surprise(self) -> bool:
        """Whether `surprise=` gives it a column of surprise."""
        return not self.is_chance

    @property
    def bound_names(self) -> tuple[str, str]:
        """The names of the output columns for its interval."""
        return f"{self.name}:low", f"{self.name}:high"

    @property
    def surprise_name(self) -> str:
        """The name of the output column for its surprise."""
        return f"{self.name}:surprise"

    @property
    def labels(self) -> tuple[str, str]:
        """What is predicted and how far ahead, for the first two cells of a table."""
        return self.name if self.question else str(self.target), self.horizon or "–"

    @property
    def source_name(self) -> str:
        """The name of the mean or the value ahead that the model must predict for it."""
        return self.name

    def goal(self, signal: int, source: int) -> Goal:
        """The label of its interval or chance, given the places of its target and source.

        This is the discounted mean. A kind that predicts anything else must override it.
        """
        return Goal(MEAN, signal, self.rows, source)

    @property
    @abstractmethod
    def rows_to_score(self) -> int:
        """How many rows of the same episode must follow a row for it to be scored."""

    @property
    def rows_to_settle(self) -> int:
        """After how many rows a realised value can no longer change."""
        return self.rows_to_score

    @abstractmethod
    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        """What a perfect prediction would have been on each row.

        Args:
            signal: The target, NaN where it is missing, `[row]`.
            cuts: The rows that cannot be reached from the row before, such as episode starts.
            ends: The rows of a question's event. It is empty unless this `is_sum`.

        Returns:
            The values, NaN on a row that cannot be scored. And the number of settled rows: the
            first rows, whose values no further row could change.
        """

    @abstractmethod
    def baselines(self, rate: float | None) -> list[Baseline]:
        """New simple rules to compare it with. The first one is persistence, or its equivalent."""
