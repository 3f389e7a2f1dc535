"""A row's way through a predictor, from its values to its outcome."""

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel
from nexting.features.changes import Changes, Deltas
from nexting.features.records import field_views, load_records
from nexting.prediction.columns import Columns
from nexting.prediction.models import table
from nexting.prediction.models.task import Task
from nexting.prediction.outcome import Outcome
from nexting.prediction.question_bank import QuestionBank
from nexting.prediction.settings import Settings
from nexting.prediction.surprise import Surprise

# A block goes through in pieces, whose numbers stay in the cache. With many predictions they have
# more rows than that, to be worth fetching each model, but never so many that Ctrl-C has to wait.
_CACHED, _MOST, _WORTHWHILE = 2**19, 2**21, 128


class Engine:
    """All that a predictor holds once it knows its columns."""

    def __init__(self, settings: Settings, columns: Columns) -> None:
        self.columns = columns
        self.predictions = settings.predictions(columns.rate)
        self._changes, self._surprise = Changes(len(columns.numeric)), Surprise(self.predictions)
        fixed = {columns.find(name): ends for name, ends in settings.ranges.items()}
        ranges = [fixed.get(name) for name in columns.numeric]
        n_inputs = columns.n_inputs
        targets = np.array([columns.place(name) for name in settings.targets], np.int64)
        horizons = [prediction.rows for prediction in self.predictions[: len(settings.horizons)]]
        task = Task(n_inputs, ranges, targets, horizons)
        rates = settings.alpha, settings.lam
        self._model = table.build(settings.model, task, *rates) if settings.targets else None
        self._targets = task.target_of
        asked = self.predictions[len(self._targets) :]
        self.answers = QuestionBank(asked, columns, ranges[:n_inputs]) if asked else None
        width = 64 * len(self.predictions) + len(ranges) * (8 + 4 * len(horizons))
        self._piece = max(_CACHED // width, min(_WORTHWHILE, 1 + _MOST // width))

    def advance(self, values: Floats, starts: Bools, rho: Floats | None, learn: bool) -> Outcome:
        """Take in rows. `rho` is what `answers.ratios` gave for them."""
        shape = len(values), len(self.predictions)
        numbers = np.empty(shape), np.empty(shape), np.empty(shape), np.empty(shape)
        outcome = Outcome(*numbers, np.zeros(shape, bool), np.empty(shape, bool))
        if len(values) == 1:
            self._fill(outcome, values, starts, rho, learn)
            return outcome
        for first in range(0, len(values), self._piece):
            rows = slice(first, first + self._piece)
            piece = Outcome._make(array[rows] for array in outcome)
            self._fill(piece, values[rows], starts[rows], rho if rho is None else rho[rows], learn)
        return outcome

    def state(self) -> State:
        """What a checkpoint keeps."""
        return {
            "changes": self._changes.state(),
            "surprise": field_views(self._surprise.state),
            "model": self._model and self._model.state(),
            "answers": self.answers and self.answers.state(),
        }

    def load_state(self, state: Section) -> None:
        """Take up a `state`."""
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
            self._fill_plain(outcome, valid, values, deltas, self._model(deltas, learn).changes)
        if self.answers and rho is not None:
            self.answers.fill(outcome, valid, deltas, rho, learn)
        self._surprise.fill(outcome, valid, learn)

    def _fill_plain(
        self, outcome: Outcome, valid: Bools, values: Floats, deltas: Deltas, changes: Floats
    ) -> None:
        given = values, deltas.held, deltas.valid, deltas.starts
        filled = outcome.signal, outcome.predicted, outcome.baseline, outcome.cuts, valid
        _add_changes(self._targets, changes, given, filled)


@kernel
def _add_changes(
    targets: Ints,
    changes: Floats,
    given: tuple[Floats, Floats, Bools, Bools],
    filled: tuple[Floats, Floats, Floats, Bools, Bools],
) -> None:
    values, held, valid_signals, starts = given
    signal, predicted, baseline, cuts, valid = filled
    for t in range(len(changes)):
        for k in range(len(targets)):
            i = targets[k]
            signal[t, k], baseline[t, k] = values[t, i], held[t, i]
            predicted[t, k] = held[t, i] + changes[t, k]
            cuts[t, k], valid[t, k] = starts[t], valid_signals[t, i]
