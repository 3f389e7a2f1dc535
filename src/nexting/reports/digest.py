"""All that the scores and the pictures need to know about a run, gathered in constant memory."""

import math
from collections.abc import Sequence

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.prediction.outcome import Outcome, Prediction
from nexting.prediction.scorer import Scorer, Settled
from nexting.reports.close_up import CloseUp
from nexting.reports.moments import Moments
from nexting.reports.results import Result
from nexting.reports.timeline import Milestones, Timeline

MAX_DRAWN = 12
SIGNAL, PREDICTED, REALISED, ERROR, RIVAL_ERROR = _SERIES = range(5)

_MOST_STRETCHES, _HORIZONS_IN_A_STRETCH = 40, 8
_FEWEST_ROWS_APART = 50
_ROWS_TO_AN_EVENT = 50  # Stands in, for laying out pictures, where a question has no horizon.


class History:
    """One prediction's series: over the whole run, and row by row over one stretch."""

    def __init__(self, prediction: Prediction) -> None:
        self.horizon = prediction.rows if math.isfinite(prediction.rows) else _ROWS_TO_AN_EVENT
        self.whole = Timeline(len(_SERIES))
        self.close_up = CloseUp(self.horizon)

    def add(self, signal: Floats, predicted: Floats, realised: Floats, baseline: Floats) -> None:
        """Take in the next rows. The realised return is NaN on a row that is not scored."""
        errors = np.abs(predicted - realised), np.abs(baseline - realised)
        values = np.column_stack([signal, predicted, realised, *errors])
        self.whole.add(values)
        self.close_up.add(values)

    def stretches(self) -> tuple[Ints, Floats]:
        """Edges and means of stretches that are long enough for a mean error to say something."""
        fitting = self.whole.rows / (_HORIZONS_IN_A_STRETCH * self.horizon)
        return self.whole.means(int(np.clip(fitting, 1, _MOST_STRETCHES)))


class Digest:
    """Scores a run. If it is to be `drawn`, also keeps surprise and the first few histories."""

    def __init__(self, predictions: Sequence[Prediction], *, drawn: bool = False) -> None:
        self._predictions, self._scorer = predictions, Scorer(predictions)
        self.rows = 0
        self.histories = [History(prediction) for prediction in predictions[: MAX_DRAWN * drawn]]
        self.milestones = Milestones()
        self.surprise = Timeline(1)
        shortest = min((history.horizon for history in self.histories), default=0)
        self.moments = Moments(apart=max(math.ceil(3 * shortest), _FEWEST_ROWS_APART))

    def add(self, outcome: Outcome, stamps: Sequence[object] | None) -> None:
        """Take in the next rows, and their times if the log has any."""
        self.rows += len(outcome.predicted)
        self._add_truth(self._scorer.add(outcome))
        if self.histories:
            self.surprise.add(np.fmax.reduce(outcome.surprise, axis=1, keepdims=True))
            self.moments.add(outcome.surprise, stamps)
            self.milestones.add(() if stamps is None else stamps)

    def finish(self) -> None:
        """The run has ended: score the rows that were still waiting for their truth."""
        self._add_truth(self._scorer.finish())

    def results(self) -> list[Result]:
        """Each prediction with its score."""
        return list(map(Result, self._predictions, self._scorer.scores()))

    def _add_truth(self, settled: Settled) -> None:
        if len(settled.signal):
            for k, history in enumerate(self.histories):
                history.add(*(series[:, k] for series in settled))
