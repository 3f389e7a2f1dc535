"""The scorekeeping of one run."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nexting.errors import InputError
from nexting.prediction.alarms.log import AlarmEvent, AlarmLog
from nexting.prediction.engine import Engine
from nexting.prediction.outcome import Outcome
from nexting.prediction.scores.bins import Bins, TimeLabels
from nexting.prediction.scores.moments import Moments
from nexting.prediction.scores.score import Score
from nexting.prediction.scores.tally import BATCH_ROWS, Rows, Tally, waiting_bytes
from nexting.prediction.targets.prediction import Prediction

MAX_DRAWN = 12  # predictions
MAX_WATCHED_DRAWN = 32  # signals

MAX_WAITING_BYTES = 8 * 10**9
"""The limit on the memory for rows whose realised value is not known yet."""

_BATCH_NUMBERS = 2**21  # With many predictions, a batch has fewer rows.
_MOMENTS_APART = 3  # horizons
_FEWEST_ROWS_APART = 50


class Result(NamedTuple):
    """A prediction and its score."""

    prediction: Prediction
    score: Score


class Scoreboard:
    """Scores every prediction of an engine, and keeps what the report shows.

    Rows are gathered into batches of one fixed size, so the scores do not depend on the blocks in
    which the rows came, and adding a single row only copies it.

    Args:
        drawn: Also keep the surprise, and the histories of the first `MAX_DRAWN` predictions.
        most_rows: An upper bound on the run's length, if one is known.

    Attributes:
        rows: The number of rows so far.
        surprise: The greatest surprise of any prediction, over the run.
        alarms: The run's alarms, if the engine has a detector.
        watched: If it is drawn, the series of the signals `watched_names` that can raise an alarm.
    """

    def __init__(
        self, engine: Engine, *, drawn: bool = False, most_rows: int | None = None
    ) -> None:
        _check_memory(engine, most_rows)
        self.engine = engine
        self.rows = 0
        self._tallies = [
            Tally(prediction, engine.columns.rate, drawn=drawn and k < MAX_DRAWN)
            for k, prediction in enumerate(engine.predictions)
        ]
        self.histories = [tally.history for tally in self._tallies if tally.history]
        self._is_drawn = drawn
        targets = [engine.columns.find(name) for name in engine.settings.targets]
        self.alarms = AlarmLog(targets) if engine.detector else None
        self.watched_names = targets[:MAX_WATCHED_DRAWN] if self.alarms and drawn else []
        self.watched = Bins(len(self.watched_names))
        self.time_labels = TimeLabels()
        self.surprise = Bins(1)
        shortest = min((history.horizon for history in self.histories), default=0)
        self.moments = Moments(max(math.ceil(_MOMENTS_APART * shortest), _FEWEST_ROWS_APART))

        self._batch_rows = min(BATCH_ROWS, _BATCH_NUMBERS // max(len(self._tallies), len(targets)))
        self._batch = engine.empty_outcome(self._batch_rows)
        self._n_gathered = 0
        self._stamps: list[object] = []
        self._fields = ["signal", "predicted", "cuts"]  # Those of an outcome that are needed.
        if engine.answers:
            self._fields += ["ends", "baseline"]
        if engine.n_intervals:
            self._fields += ["low", "high"]
        if drawn:
            self._fields.append("surprise")
        if self.watched_names:
            self._fields.append("watched")

    def add(self, outcome: Outcome, stamps: Sequence[object] | None) -> list[AlarmEvent]:
        """Take in the next rows, and their times if the log has any. Return what to announce."""
        n_rows = len(outcome.predicted)
        first = 0
        while first < n_rows:
            count = min(n_rows - first, self._batch_rows - self._n_gathered)
            source = slice(first, first + count)
            place = slice(self._n_gathered, self._n_gathered + count)
            for field in self._fields:
                getattr(self._batch, field)[place] = getattr(outcome, field)[source]
            if self._is_drawn and stamps is not None:
                self._stamps.extend(stamps[source])
            first += count
            self._n_gathered += count
            if self._n_gathered == self._batch_rows:
                self._score_batch()
        self.rows += n_rows
        return self.alarms.add(outcome.alarm_rows, stamps) if self.alarms else []

    def finish(self) -> None:
        """The run has ended: score the rows that are still waiting."""
        if self._n_gathered:
            self._score_batch()
        for tally in self._tallies:
            tally.finish()

    def results(self) -> list[Result]:
        """Each prediction with its score."""
        return [Result(tally.prediction, tally.score()) for tally in self._tallies]

    def scores(self) -> dict[str, Score]:
        """Each prediction's score, by its name."""
        return {result.prediction.name: result.score for result in self.results()}

    def _score_batch(self) -> None:
        batch = self._batch.rows(slice(self._n_gathered))
        first_of_target: dict[str | None, Rows] = {}
        for k, tally in enumerate(self._tallies):
            prediction = tally.prediction
            rows = Rows(
                batch.signal[:, k].copy(), batch.predicted[:, k].copy(), batch.cuts[:, k].copy()
            )
            if not prediction.question:  # One copy of a signal serves all its predictions.
                shared = first_of_target.setdefault(prediction.target, rows)
                rows = shared._replace(predicted=rows.predicted)
            if prediction.is_sum:
                rows = rows._replace(
                    ends=batch.ends[:, k].copy(), mean_so_far=batch.baseline[:, k].copy()
                )
            if k < self.engine.n_intervals:
                rows = rows._replace(low=batch.low[:, k].copy(), high=batch.high[:, k].copy())
            tally.add(rows)
        if self.histories:
            has_surprise = [tally.prediction.has_surprise for tally in self._tallies]
            surprise = np.where(has_surprise, batch.surprise, 0.0)
            self.surprise.add(np.fmax.reduce(surprise, axis=1, keepdims=True))
            self.moments.add(surprise, self._stamps or None)
        if self.watched_names:
            self.watched.add(batch.watched[:, :MAX_WATCHED_DRAWN])
        self.time_labels.add(self._stamps)
        self._n_gathered = 0
        self._stamps = []


def _check_memory(engine: Engine, most_rows: int | None) -> None:
    needed = sum(
        waiting_bytes(prediction, k < engine.n_intervals, most_rows)
        for k, prediction in enumerate(engine.predictions)
    )
    if needed > MAX_WAITING_BYTES:
        longest = max(engine.predictions, key=lambda prediction: prediction.rows_to_settle)
        raise InputError(
            f"scoring could need {needed / 1e9:,.1f} GB, past the limit of "
            f"{MAX_WAITING_BYTES / 1e9:g} GB, because each row of {longest.name} waits for "
            f"{longest.rows_to_settle:,} more; use fewer predictions, shorter horizons, or a lower "
            "rate (--resample)"
        )
