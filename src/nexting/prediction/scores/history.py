"""What is kept of one prediction's rows, so that the report can draw them."""

import math
from collections.abc import Sequence

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.prediction.scores.bins import Bins
from nexting.prediction.scores.close_up import CloseUp
from nexting.prediction.targets.prediction import Prediction

SIGNAL = 0
PREDICTED = 1
REALISED = 2
LOW = 3
HIGH = 4
_N_SERIES = 5

N_TENTHS = 10

_MOST_STRETCHES = 40
_SHORTEST_STRETCH = 8  # horizons
_ROWS_TO_AN_EVENT = 50  # Sets the scale of the pictures of a question that has no horizon.


class History:
    """One prediction's series, in bounded memory.

    Attributes:
        whole: The series `SIGNAL` to `HIGH` over the whole run.
        close_up: The same series row by row, over one stretch.
    """

    def __init__(self, prediction: Prediction, rules: Sequence[str]) -> None:
        self.horizon = prediction.rows if math.isfinite(prediction.rows) else _ROWS_TO_AN_EVENT
        self.whole = Bins(_N_SERIES)
        self.close_up = CloseUp(self.horizon, prediction.is_chance)
        self._is_chance = prediction.is_chance
        self._rules = rules
        self._losses = Bins(1 + len(rules), extremes=False)
        self._tenths = np.zeros((3, N_TENTHS))  # Rows, the sum of chances, and events.

    def add(
        self, signal: Floats, realised: Floats, guesses: Floats, low: Floats, high: Floats
    ) -> None:
        """Take in the next rows.

        Args:
            realised: NaN on a row that is not scored.
            guesses: The prediction, and then each simple rule's, `[1 + rule, row]`.
            low: The lower bounds. It is empty if there is no interval, and so is `high`.
        """
        if not len(low):
            low = high = np.full(len(signal), np.nan)
        errors = np.abs(np.where(np.isnan(guesses), guesses[1], guesses) - realised)
        series = np.column_stack([signal, guesses[0], realised, low, high])
        self.whole.add(series)
        self.close_up.add(np.column_stack([series, errors[1]]))
        self._losses.add((errors**2 if self._is_chance else errors).T)
        if self._is_chance:
            scored = ~np.isnan(realised)
            self._count_tenths(guesses[0, scored], realised[scored])

    def losses(self, rule: str | None) -> tuple[Ints, Floats, Floats]:
        """The edges of stretches of the run, and in each the prediction's and a rule's mean loss.

        Each stretch is several horizons long. Without a name, the rule is the first one.
        """
        fitting = self.whole.rows / (_SHORTEST_STRETCH * self.horizon)
        edges, means = self._losses.means(int(np.clip(fitting, 1, _MOST_STRETCHES)))
        place = self._rules.index(rule) if rule else 0
        return edges, means[:, 0], means[:, 1 + place]

    def calibration(self) -> tuple[Floats, Floats, Floats]:
        """For each tenth of a chance's range that was used: rows, mean chance, share of events."""
        rows, chances, events = self._tenths[:, self._tenths[0] > 0]
        return rows, chances / rows, events / rows

    def _count_tenths(self, chances: Floats, events: Floats) -> None:
        tenths = np.minimum((N_TENTHS * chances).astype(np.int64), N_TENTHS - 1)
        for sums, weights in zip(self._tenths, (None, chances, events), strict=True):
            sums += np.bincount(tenths, weights, N_TENTHS)
