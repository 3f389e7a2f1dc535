"""The steps that turn rows of values into predictions.

values → changes → model → intervals → questions → surprise → chances → alarm → output columns
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel
from nexting.features.changes import Changes, Deltas
from nexting.prediction.alarms.detector import WATCHED, Detector
from nexting.prediction.answers import QuestionBank
from nexting.prediction.columns import Columns
from nexting.prediction.horizons import Horizon
from nexting.prediction.models import table
from nexting.prediction.models.interface import Explanation, ModelSpec
from nexting.prediction.outputs import OutputTable, PredictedRows
from nexting.prediction.settings import Settings
from nexting.prediction.surprise import Surprise
from nexting.prediction.targets import DiscountedMean, Prediction, ValueAhead
from nexting.prediction.uncertainty.chances import Chances
from nexting.prediction.uncertainty.goals import Goal
from nexting.prediction.uncertainty.intervals import Intervals
from nexting.state import restore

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
        output_names: The names of the columns of `PredictedRows.outputs`.
        n_intervals: How many of the first predictions have an interval.
        answers: The learners of the general questions, if there are any.
        detector: What raises the alarm, if one was asked for.
        uses_only_kernels: Whether `fill` can be recorded as a `CallSequence`.
    """

    def __init__(self, settings: Settings, columns: Columns) -> None:
        self.settings = settings
        self.columns = columns
        self.predictions = settings.predictions(columns.rate)
        self._outputs = OutputTable(settings.output_columns)
        self.output_names = self._outputs.names
        self._changes = Changes(len(columns.numeric))
        self._surprise = Surprise(self.predictions)

        task, goals = plan(settings, columns, self.predictions)
        self._model = None
        if task.n_predictions:
            self._model = table.build(settings.model, task, settings.alpha, settings.lam)
        self.uses_only_kernels = table.MODELS[settings.model].uses_only_kernels
        self._sources = _Sources(
            signal=np.array([goal.signal for goal in goals], np.int64),
            forecast=np.array([goal.source for goal in goals], np.int64),
        )

        n_uncertainty = self._model.n_uncertainty if self._model else 0
        n_values = sum(prediction.has_interval for prediction in self.predictions)
        self.n_intervals = 0
        self._intervals = None
        if settings.interval:
            self.n_intervals = n_values
            self._intervals = Intervals(goals[:n_values], settings.interval, n_uncertainty)
        self._chances = None
        if settings.limits:
            self._chances = Chances(goals[n_values:], n_values, n_uncertainty)

        self.detector = None
        self._watched = np.empty(0, np.int64)
        if period := settings.alarm_rows(columns.rate):
            self._watched = task.targets[: len(settings.targets)]
            self.detector = Detector(self._watched, period)

        questions = [prediction for prediction in self.predictions if prediction.question]
        self.answers = None
        if questions:
            self.answers = QuestionBank(questions, columns, task.ranges[: task.n_inputs])

        n_times = len(task.horizons) + len(task.aheads)
        width = 64 * len(self.predictions) + len(task.ranges) * (8 + 4 * n_times)  # numbers a row
        self._piece = max(_CACHED_NUMBERS // width, min(_FEWEST_ROWS, 1 + _MOST_NUMBERS // width))

    def advance(
        self, values: Floats, starts: Bools, rho: Floats | None, learn: bool
    ) -> PredictedRows:
        """Take in rows, and predict on each.

        Args:
            values: `[row, column]`, in the order of `columns.numeric`, with NaN where missing.
            starts: The rows that open episodes.
            rho: What `answers.ratios` gave for these rows, if there are questions.
            learn: With False, the signals are followed, but nothing is learned.
        """
        outcome = self.empty_rows(len(values))
        for first in range(0, len(values), self._piece):
            rows = slice(first, first + self._piece)
            ratios = None if rho is None else rho[rows]
            self.fill(outcome.rows(rows), values[rows], starts[rows], ratios, learn)
        return outcome

    def fill(
        self, outcome: PredictedRows, values: Floats, starts: Bools, rho: Floats | None, learn: bool
    ) -> None:
        """The work of `advance`, on a few rows."""
        deltas = self._changes(values, starts, learn)
        valid = np.empty(outcome.signal.shape, bool)
        if self._model:
            forecast = self._model(deltas, learn)
            _add_changes(self._sources, values, deltas, forecast.changes, outcome, valid)
            if self._intervals:
                self._intervals.fill(deltas, forecast, learn, outcome.low, outcome.high)
        if self.answers and rho is not None:
            self.answers.fill(outcome, valid, deltas, rho, learn)
        self._surprise.fill(outcome, valid, learn)
        if self._chances:
            self._chances.fill(deltas, forecast, learn, outcome.predicted)
        if self.detector:
            self.detector.fill(values, starts, learn, outcome.alarm, outcome.watched)
        self._outputs.fill(outcome)

    def empty_rows(self, n_rows: int) -> PredictedRows:
        """An outcome of the right shapes, whose arrays have not been filled."""
        shape = n_rows, len(self.predictions)
        alarm_shape = n_rows, 1 if self.detector else 0
        return PredictedRows(
            signal=np.empty(shape),
            predicted=np.empty(shape),
            baseline=np.empty(shape),
            surprise=np.empty(shape),
            ends=np.empty(shape, bool),
            cuts=np.empty(shape, bool),
            low=np.empty((n_rows, self.n_intervals)),
            high=np.empty((n_rows, self.n_intervals)),
            watched=np.empty((n_rows, len(self._watched)), WATCHED),
            alarm=np.empty(alarm_shape),
            outputs=np.empty((n_rows, len(self.output_names))),
        )

    def explain(self) -> list[Explanation]:
        """What each prediction that is no question rests on. A chance has its value ahead's."""
        explanations = self._model.explain() if self._model else []
        return [explanations[k] for k in self._sources.forecast]

    def state(self) -> State:
        """What a checkpoint stores."""
        return {
            "changes": self._changes.state(),
            "surprise": self._surprise.state(),
            "model": self._model and self._model.state(),
            "answers": self.answers and self.answers.state(),
            "intervals": self._intervals and self._intervals.state(),
            "chances": self._chances and self._chances.state(),
            "alarm": self.detector and self.detector.state(),
        }

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        self._changes.load_state(state.section("changes"))
        self._surprise.load_state(state.section("surprise"))
        if self._model:
            self._model.load_state(state.section("model"))
        if self.answers:
            self.answers.load_state(state.section("answers"))
        if self._intervals:
            restore(self._intervals.state(), state.section("intervals"))
        if self._chances:
            restore(self._chances.state(), state.section("chances"))
        if self.detector:
            self.detector.load_state(state.section("alarm"))


@kernel
def _add_changes(
    sources: _Sources,
    values: Floats,
    deltas: Deltas,
    changes: Floats,
    outcome: PredictedRows,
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
            valid[t, k] = deltas.valid[t, i] or deltas.change[t, i] != 0


def plan(
    settings: Settings, columns: Columns, predictions: Sequence[Prediction]
) -> tuple[ModelSpec, list[Goal]]:
    """The model's task, and a goal for each prediction that is no question.

    The model also predicts a column that has a limit but is no target.
    """
    asked = [prediction for prediction in predictions if not prediction.question]
    targets = list(settings.targets)
    target_at = {columns.place(name): name for name in targets}
    for name in (str(prediction.target) for prediction in asked):
        if columns.place(name) not in target_at:
            target_at[columns.place(name)] = name
            targets.append(name)

    fixed = {columns.find(name): ends for name, ends in settings.ranges.items()}
    task = ModelSpec(
        n_inputs=columns.n_inputs,
        ranges=[fixed.get(name) for name in columns.numeric],
        targets=np.array([columns.place(name) for name in targets], np.int64),
        horizons=[Horizon.parse(label).rows(columns.rate) for label in settings.horizons],
        aheads=[Horizon.parse(label).whole_rows(columns.rate) for label in settings.ahead],
        threads=settings.threads,
    )

    forecast = DiscountedMean.asked(targets, settings.horizons)
    forecast += ValueAhead.asked(targets, settings.ahead)
    place_in_forecast = {prediction.name: k for k, prediction in enumerate(forecast)}
    goals = []
    for prediction in asked:
        signal = columns.place(str(prediction.target))
        source = replace(prediction, target=target_at[signal]).source_name
        goals.append(prediction.goal(signal, place_in_forecast[source]))
    return task, goals
