"""The discounted mean of a signal's coming values: `force@1s`."""

from collections.abc import Sequence

from nexting.arrays import Bools, Floats
from nexting.prediction.baselines import Baseline, MovingAverages, Persistence, seasons
from nexting.prediction.returns import NEGLIGIBLE, UNSEEN_SHARE, realised_returns, rows_to_fade
from nexting.prediction.targets.prediction import Prediction

# A season's rule needs the return of a season ago, so nearly all of that must be in the past.
_HORIZONS_IN_A_SEASON = 3


class DiscountedMean(Prediction):
    """G[t] = (1 − γ) Σₖ γᵏ y[t + 1 + k], with γ = 1 − 1/h for a horizon of h rows.

    This is a nexting prediction (Modayil, White and Sutton, 2014, https://arxiv.org/abs/1112.1133),
    scaled to the signal's own units.
    """

    realised_name = "realised return"

    @classmethod
    def asked(cls, targets: Sequence[str], horizons: Sequence[str]) -> list[Prediction]:
        """Each target at each horizon."""
        return [cls(f"{target}@{h}", target, h) for target in targets for h in horizons]

    @property
    def rows_to_score(self) -> int:
        return rows_to_fade(self.gamma, UNSEEN_SHARE)

    @property
    def rows_to_settle(self) -> int:
        return rows_to_fade(self.gamma, NEGLIGIBLE)

    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        return realised_returns(signal, self.gamma, cuts)

    def baselines(self, rate: float | None) -> list[Baseline]:
        same_time = seasons(rate, _HORIZONS_IN_A_SEASON * self.rows, self.gamma)
        return [Persistence(), MovingAverages(self.rows), *same_time]
