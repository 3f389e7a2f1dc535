"""Scoring a stream as it goes by, keeping only the rows whose truth has yet to arrive."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.prediction.outcome import Outcome, Prediction
from nexting.prediction.returns import realised_returns
from nexting.prediction.scoring import Score, Tally


class Settled(NamedTuple):
    """Rows whose truth has arrived, indexed [row, prediction]. Unscored rows' `realised` is NaN."""

    signal: Floats
    predicted: Floats
    realised: Floats
    baseline: Floats


class Scorer:
    """Hands every row back once, in order, with its realised return."""

    def __init__(self, predictions: Sequence[Prediction]) -> None:
        self._predictions = predictions
        self._tallies = [Tally() for _ in predictions]
        self._waiting: list[Outcome] = []
        self._n_waiting = self._n_unsettled = 0

    def add(self, outcome: Outcome) -> Settled:
        """Take in the next rows, and hand back any that are now settled."""
        self._waiting.append(outcome)
        self._n_waiting += len(outcome.signal)
        # Looking back only when the wait has doubled keeps the work in proportion to the rows.
        return (
            self._settle(final=False) if self._n_waiting > 2 * self._n_unsettled else self._none()
        )

    def finish(self) -> Settled:
        """The stream has ended: hand back the remaining rows."""
        return self._settle(final=True) if self._waiting else self._none()

    def scores(self) -> list[Score]:
        """Each prediction's score over the rows handed back so far."""
        return [tally.score() for tally in self._tallies]

    def _none(self) -> Settled:
        return Settled(*np.empty((4, 0, len(self._predictions))))

    def _settle(self, final: bool) -> Settled:
        rows = Outcome._make(map(np.concatenate, zip(*self._waiting, strict=True)))
        realised, count = np.empty(rows.signal.shape), len(rows.signal)
        for k, prediction in enumerate(self._predictions):
            ends = rows.ends[:, k] if prediction.is_sum else None
            realised[:, k], settled = realised_returns(
                rows.signal[:, k], prediction.gamma, rows.cuts[:, k], ends
            )
            count = count if final else min(count, settled)
        done = Settled(*(a[:count] for a in (rows.signal, rows.predicted, realised, rows.baseline)))
        for k, tally in enumerate(self._tallies):
            scored = tally.add(done.predicted[:, k], done.baseline[:, k], done.realised[:, k])
            done.realised[~scored, k] = np.nan
        self._waiting = [Outcome._make(array[count:].copy() for array in rows)]
        self._n_waiting = self._n_unsettled = len(rows.signal) - count
        return done
