"""The sum of a signal up to an event, or the number of rows until it: `Question(until=...)`."""

from nexting.arrays import Bools, Floats
from nexting.prediction.baselines import Baseline, MeanSoFar
from nexting.prediction.returns import realised_returns
from nexting.prediction.targets.prediction import Prediction


class QuestionSum(Prediction):
    """G[t] = Σₖ γᵏ y[t + 1 + k], up to and including the next row on which the event happens.

    Without a target, y is 1. Without a horizon, γ is 1.
    """

    realised_name = "realised return"
    is_sum = True

    @property
    def rows_to_score(self) -> int:
        return 1  # The event may come on the next row.

    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        return realised_returns(signal, self.gamma, cuts, ends)

    def baselines(self, rate: float | None) -> list[Baseline]:
        return [MeanSoFar()]
