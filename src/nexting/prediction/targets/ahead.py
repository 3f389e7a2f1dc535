"""The value of a signal at one later moment: `force+0.5s`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.prediction.baselines import Baseline, MovingAverages, Persistence, seasons
from nexting.prediction.horizons import Horizon
from nexting.prediction.targets.prediction import Prediction
from nexting.prediction.uncertainty.goals import VALUE, Goal


class ValueAhead(Prediction):
    """y[t + n], where row t + n has a value and lies in the same episode as row t."""

    realised_name = "value that came"

    @classmethod
    def asked(cls, targets: Sequence[str], aheads: Sequence[str]) -> list[Prediction]:
        """Each target at each time ahead."""
        return [cls(f"{target}+{n}", target, n) for target in targets for n in aheads]

    def at_rate(self, rate: float | None) -> Self:
        return replace(self, rows=Horizon.parse(self.horizon, "ahead").whole_rows(rate))

    @property
    def labels(self) -> tuple[str, str]:
        return str(self.target), f"+{self.horizon}"

    @property
    def rows_to_score(self) -> int:
        return int(self.rows)

    def goal(self, signal: int, source: int) -> Goal:
        return Goal(VALUE, signal, self.rows, source)

    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        n = self.rows_to_score
        later = signal[n:]
        realised = np.full(len(signal), np.nan)
        realised[: len(later)] = np.where(any_within(cuts, n), np.nan, later)
        return realised, len(later)

    def baselines(self, rate: float | None) -> list[Baseline]:
        return [Persistence(), MovingAverages(self.rows), *seasons(rate, self.rows)]


def any_within(flags: Bools, n: int) -> Bools:
    """Whether a flag is set on any of the next n rows, for each row that has n rows after it.

    >>> any_within(np.array([True, False, False, True, False]), 2).tolist()
    [False, True, True]
    """
    counts = np.cumsum(flags)
    later = counts[n:]
    return later > counts[: len(later)]
