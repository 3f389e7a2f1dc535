"""The steps that turn rows of values into predictions.

values → changes → model → questions → surprise → output columns
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel
from nexting.features.changes import Changes, Deltas
from nexting.features.records import field_views, load_records
from nexting.prediction.columns import Columns
from nexting.prediction.horizons import Horizon
from nexting.prediction.models import table
from nexting.prediction.models.task import Task
from nexting.prediction.outcome import Outcome
from nexting.prediction.outputs import OutputTable
from nexting.prediction.question_bank import QuestionBank
from nexting.prediction.settings import Settings
from nexting.prediction.surprise import Surprise

# A block is processed in pieces. These three constants set the rows in a piece.
_CACHED_NUMBERS = 2**19  # A piece of this many numbers stays in the processor's cache.
_FEWEST_ROWS = 128  # With fewer rows, fetching each model's state takes most of the time.
_MOST_NUMBERS = 2**21  # A larger piece would delay Ctrl-C.


class _Sources(NamedTuple):
    """For each prediction that is no question, its signal, and its column in a model's forecast."""

    signal: Ints
    forecast: Ints


class Engine:
    """All that a predictor holds once it knows its columns.

    Attributes:
        predictions: In the order of an outcome's columns.
        output_names: The names of the columns of `Outcome.outputs`.
        n_intervals: How many of the first predictions have an interval.
        answers: The learners of the general questions, if there are any.
    """

    def __init__(self, settings: Settings, columns: Columns) -> None:
        self.settings = settings
        self.columns = columns
        self.predictions = settings.predictions(columns.rate)
        self.n_intervals = 0
        self._outputs = OutputTable(settings.output_columns)
        self.output_names = self._outputs.names
        self._changes = Changes(len(columns.numeric))
        self._surprise = Surprise(self.predictions)

        task = _task(settings, columns)
        self._model = None
        if task.n_predictions:
            self._model = table.build(settings.model, task, settings.alpha, settings.lam)
        self._sources = _Sources(task.target_of, np.arange(task.n_predictions))

        questions = [prediction for prediction in self.predictions if prediction.question]
        self.answers = None
        if questions:
            self.answers = QuestionBank(questions, columns, task.ranges[: task.n_inputs])

        n_times = len(task.horizons) + len(task.aheads)
        width = 64 * len(self.predictions) + len(task.ranges) * (8 + 4 * n_times)  # numbers a row
        self._piece = max(_CACHED_NUMBERS // width, min(_FEWEST_ROWS, 1 + _MOST_NUMBERS // width))

    def add_surprise_columns(self) -> None:
        """Put surprise among the outputs. It is always followed, so this can be done at any row."""
        self.settings = replace(self.settings, surprise=True)
        self._outputs = OutputTable(self.settings.output_columns)
        self.output_names = self._outputs.names

    def advance(self, values: Floats, starts: Bools, rho: Floats | None, learn: bool) -> Outcome:
        """Take in rows, and predict on each.

        Args:
            values: `[row, column]`, in the order of `columns.numeric`, with NaN where missing.
            starts: The rows that open episodes.
            rho: What `answers.ratios` gave for these rows, if there are questions.
            learn: With False, the signals are followed, but nothing is learned.
        """
        outcome = self.empty_outcome(len(values))
        if len(values) == 1:
            self._fill(outcome, values, starts, rho, learn)
            return outcome
        for first in range(0, len(values), self._piece):
            rows = slice(first, first + self._piece)
            ratios = None if rho is None else rho[rows]
            self._fill(outcome.rows(rows), values[rows], starts[rows], ratios, learn)
        return outcome

    def empty_outcome(self, n_rows: int) -> Outcome:
        """An outcome of the right shapes, whose arrays have not been filled."""
        shape = n_rows, len(self.predictions)
        return Outcome(
            signal=np.empty(shape),
            predicted=np.empty(shape),
            baseline=np.empty(shape),
            surprise=np.empty(shape),
            ends=np.empty(shape, bool),
            cuts=np.empty(shape, bool),
            low=np.empty((n_rows, self.n_intervals)),
            high=np.empty((n_rows, self.n_intervals)),
            outputs=np.empty((n_rows, len(self.output_names))),
        )

    def state(self) -> State:
        """What a checkpoint stores."""
        return {
            "changes": self._changes.state(),
            "surprise": field_views(self._surprise.state),
            "model": self._model and self._model.state(),
            "answers": self.answers and self.answers.state(),
        }

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        self._changes.load_state(state.section("changes"))
        load_records(self._surprise.state, state.section("surprise"))
        if self._model:
            self._model.load_state(state.section("model"))
        if self.answers:
            self.answers.load_state(state.section("answers"))

    def _fill(
        self, outcome: Outcome, values: Floats, starts: Bools, rho: Floats | None, learn: bool
    ) -> None:
        deltas = self._changes(values, starts, learn)
        valid = np.empty(outcome.signal.shape, bool)
        if self._model:
            forecast = self._model(deltas, learn)
            _add_changes(self._sources, values, deltas, forecast.changes, outcome, valid)
        if self.answers and rho is not None:
            self.answers.fill(outcome, valid, deltas, rho, learn)
        self._surprise.fill(outcome, valid, learn)
        self._outputs.fill(outcome)


def _task(settings: Settings, columns: Columns) -> Task:
    """What the model has to predict."""
    fixed = {columns.find(name): ends for name, ends in settings.ranges.items()}
    return Task(
        n_inputs=columns.n_inputs,
        ranges=[fixed.get(name) for name in columns.numeric],
        targets=np.array([columns.place(name) for name in settings.targets], np.int64),
        horizons=[Horizon.parse(label).rows(columns.rate) for label in settings.horizons],
        aheads=[Horizon.parse(label).whole_rows(columns.rate) for label in settings.ahead],
    )


@kernel
def _add_changes(
    sources: _Sources,
    values: Floats,
    deltas: Deltas,
    changes: Floats,
    outcome: Outcome,
    valid: Bools,
) -> None:
    """A prediction is its target's last observed value, plus the change that the model expects."""
    for t in range(len(changes)):
        for k in range(len(sources.signal)):
            i = sources.signal[k]
            outcome.signal[t, k] = values[t, i]
            outcome.baseline[t, k] = deltas.held[t, i]
            outcome.predicted[t, k] = deltas.held[t, i] + changes[t, sources.forecast[k]]
            outcome.ends[t, k] = False
            outcome.cuts[t, k] = deltas.starts[t]
            valid[t, k] = deltas.valid[t, i]
