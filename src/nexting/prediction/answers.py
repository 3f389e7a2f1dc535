"""Learning the answers to general questions: a learner for each, all on the same tiles.

Each learner is true online TD(λ), with a discount, a trace decay and a step size for each row. With
W the usual number of rows until the event, and n the number of updates so far,

    λ = 1 − 1/(10 + W/5)
    α = max(0.5/(1 + n/1000), 0.02) / (1 + W/30) × ρ/ρ̄,  at most 1, and shared by the active tiles

Where an action is supposed, any other action cuts the trace (Watkins, 1989), and ρ is the row's
importance ratio. No product of ratios arises, so the updates stay bounded.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel, strict_helper
from nexting.data.cells import column_labels
from nexting.errors import InputError, unknown
from nexting.features.changes import Deltas
from nexting.features.memory import Ranges
from nexting.features.sparse import NO_ROWS, NO_VALUES, Rows, Sparse
from nexting.learners.arguments import Block, Signals
from nexting.learners.base import Learner
from nexting.learners.true_online import TrueOnlineTD
from nexting.prediction.columns import Columns
from nexting.prediction.models.td_learners import Tiles, restored
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.targets import Prediction, Question
from nexting.state import Records, records, restore, stored

_SHORTEST_TRACE = 10  # rows
_TRACE_SHARE = 0.2  # of the wait for the event
_FIRST_STEP = 0.5
_LAST_STEP = 0.02
_HALVED_AFTER = 1000  # updates
_LONG_WAIT = 30  # rows. The rows of one wait share an outcome, so such a wait halves each step.
_NONE = -1
_LEAST_PROBABILITY = 1e-12
_TRENDS = (8, 128)  # rows. They tell rising from falling, and how long ago an event was.


class QuestionBank:
    """Fills in the last columns of `PredictedRows`."""

    def __init__(self, asked: Sequence[Prediction], columns: Columns, ranges: Ranges) -> None:
        self._tiles = Tiles(len(ranges), ranges, _TRENDS)
        questions = [(each.question, each.gamma) for each in asked if each.question]
        self._learners = [QuestionLearner(*pair, columns, self._tiles) for pair in questions]
        self._ratios = {
            k: ImportanceRatio(question, columns)
            for k, (question, _) in enumerate(questions)
            if question.action
        }

    def ratios(self, values: Floats, cells: Mapping[str, Any], rows: Sequence[Any]) -> Floats:
        """The importance ratio of each row's action, `[row, question]`. Nothing changes.

        Args:
            cells: The columns of actions.
            rows: What to call each row in an error.
        """
        rho = np.ones((len(values), len(self._learners)))
        for k, ratio in self._ratios.items():
            probabilities = values[:, ratio.probability].tolist()
            rho[:, k] = list(map(ratio, column_labels(cells[ratio.action]), probabilities, rows))
        return rho

    def row_ratios(
        self, values: Sequence[float], actions: Mapping[str, str], row: int
    ) -> list[float]:
        """The same for one row."""
        rho = [1.0] * len(self._learners)
        for k, ratio in self._ratios.items():
            rho[k] = ratio(actions[ratio.action], float(values[ratio.probability]), row)
        return rho

    def fill(
        self,
        out: PredictedRows,
        valid: Bools,
        values: Floats,
        deltas: Deltas,
        rho: Floats,
        learn: bool,
    ) -> None:
        """Learn from a block, and fill in the questions' columns of `out` and `valid`.

        For a mean, `out.predicted` gets only the change from the target's last value.
        """
        features = self._tiles(deltas, learn)
        for k, learner in enumerate(self._learners):
            learner.fill(out, valid, features, values, deltas, rho, k, learn)

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"tiles": self._tiles.state(), "each": [each.state() for each in self._learners]}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        self._tiles.load_state(state.section("tiles"))
        if len(each := state.sections("each")) != len(self._learners):
            raise InputError("its answers do not fit its questions")
        for learner, section in zip(self._learners, each, strict=True):
            learner.load_state(section)


class ImportanceRatio:
    """It is 1/probability where the action was kept, 0 where not, and NaN where it is not known.

    Attributes:
        action: The column of actions.
        probability: The index of the probability among a row's values.
    """

    def __init__(self, question: Question, columns: Columns) -> None:
        self._question = question
        self._known = [*map(str, question.actions or ())]
        self.action = columns.find(str(question.action))
        self.probability = columns.place(str(question.probability))

    def __call__(self, taken: str, probability: float, row: Any) -> float:
        """The ratio of one row. `row` is what to call it in an error."""
        question = self._question
        if not taken:
            return math.nan
        if taken not in self._known:
            fault = unknown("action", taken, self._known)
            raise InputError(f"{question.action!r} on row {row} holds an {fault}")
        if probability <= 0 or probability > 1:
            raise InputError(
                f"{question.probability!r} is {probability:g} on row {row}; the probability "
                "of an action that was taken must be above 0 and at most 1"
            )
        return (taken == question.keep) / max(probability, _LEAST_PROBABILITY)


class _Spec(NamedTuple):
    """A question for kernels. `target` and `until` are indices of signals, or `_NONE`."""

    target: int
    until: int
    gamma: float
    n_active: int


class QuestionLearner:
    """Turns rows into the signals of a TD learner, and its values into answers."""

    def __init__(self, question: Question, gamma: float, columns: Columns, tiles: Tiles) -> None:
        self._spec = _Spec(
            target=_NONE if question.target is None else columns.place(question.target),
            until=_NONE if question.until is None else columns.place(question.until),
            gamma=float(gamma),
            n_active=tiles.n_active,
        )
        self._learner: Learner = TrueOnlineTD(tiles.n_features, gamma=gamma)
        self._state = records(
            1,
            updates=np.int64,
            rho=float,  # Of the last row's action.
            mean_rho=float,
            waiting=float,  # The discounted number of rows since the last event.
            usual_wait=float,
            pending=float,  # What those rows have added to their sums.
            total=float,
            weight=float,
        )

    def fill(
        self,
        out: PredictedRows,
        valid: Bools,
        features: Sparse,
        values: Floats,
        deltas: Deltas,
        rho: Floats,
        number: int,
        learn: bool,
    ) -> None:
        """Learn from a block, and fill in this question's column of `out` and `valid`.

        Args:
            rho: `[row, question]`.
            number: This question's place among the questions.
        """
        n_rows = len(rho)
        column = valid.shape[1] - rho.shape[1] + number
        one = np.ones((1, 1))
        signals = Signals(
            cumulant=np.empty((n_rows, 1)),
            gamma=np.empty((n_rows, 1)),
            lam=np.empty((n_rows, 1)),
            alpha=np.empty((n_rows, 1)),
            beta=one,
            rho=one,
            interest=one,
            learn=np.empty((n_rows, 1)),
        )
        given = values, deltas, rho, number, learn
        _pose(self._state, self._spec, *given, signals, out, valid, column)
        bounds = self._spec.n_active * np.arange(n_rows + 1)
        rows = Rows(bounds, features.indices.ravel(), NO_VALUES)
        answers = np.empty((n_rows, 1))
        no_probes = np.empty((n_rows, 0, 1))
        block = Block(rows, signals, deltas.starts, NO_ROWS, answers, no_probes, NO_VALUES)
        self._learner._learn(block)  # `run` would check the signals, which are valid already.
        _answer(self._spec, answers, out.predicted, column)

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"learner": self._learner._state(), **stored(self._state)}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        self._learner = restored(self._learner, state.section("learner"))
        restore(self._state, state)


@helper
def _mean_so_far(state: Any, cumulant: float, gamma: float, cut: bool, learn: bool) -> float:
    """The mean of the sums that have been seen, each weighted by the share of it that has."""
    if cut:
        state.waiting = 0.0
        state.pending = 0.0
    state.pending += state.waiting * cumulant
    if gamma < 1:
        state.total += learn * state.pending
        state.weight += learn * state.waiting * (1 - gamma)
        state.pending = 0.0
    state.waiting = gamma * state.waiting + 1
    state.usual_wait += learn * (state.waiting - state.usual_wait) / (state.updates + 1)
    return float(state.total / state.weight)


@helper
def _step_size(state: Any) -> float:
    """Count an update, and return its α."""
    state.updates += 1
    state.mean_rho += (state.rho - state.mean_rho) / state.updates
    step = max(_FIRST_STEP / (1 + state.updates / _HALVED_AFTER), _LAST_STEP)
    step /= 1 + state.usual_wait / _LONG_WAIT
    return float(min(step * state.rho / state.mean_rho, 1.0))


@helper
def _lambda(state: Any) -> float:
    """Raise λ when events are rare. With a small λ, bootstrapping overestimates the wait."""
    wait = max(state.waiting, state.usual_wait)
    return float(1 - 1 / (_SHORTEST_TRACE + _TRACE_SHARE * wait))


@strict_helper
def _share(step: float, n_active: int) -> float:
    return step / n_active


@kernel
def _pose(
    states: Records,
    spec: _Spec,
    values: Floats,
    deltas: Deltas,
    rho: Floats,
    number: int,
    learn: bool,
    signals: Signals,
    out: PredictedRows,
    valid: Bools,
    column: int,
) -> None:
    """Turn rows into a learner's signals. A row's action shows in the transition out of it."""
    state = states[0]
    target = spec.target
    until = spec.until
    for t in range(len(rho)):
        has_target = target == _NONE or deltas.observed[t, target]
        known = has_target and (until == _NONE or deltas.observed[t, until])
        signal = 1.0 if target == _NONE else values[t, target]
        ends = until != _NONE and deltas.observed[t, until] and values[t, until] != 0
        gamma = 0.0 if ends else spec.gamma
        cut = deltas.starts[t] or state.rho == 0
        if until == _NONE:
            cumulant = deltas.change[t, target]
            is_valid = deltas.valid[t, target]
        else:
            cumulant = signal if known else 0.0
            is_valid = known and not deltas.starts[t]
            mean = _mean_so_far(state, cumulant, gamma, cut or not known, learn)
            out.mean_so_far[t, column] = mean
        step = _step_size(state) if learn and is_valid and not cut else 0.0
        state.rho = rho[t, number] if rho[t, number] > 0 else 0.0

        signals.cumulant[t, 0] = cumulant
        signals.gamma[t, 0] = gamma
        signals.lam[t, 0] = _lambda(state) if state.rho else 0.0
        signals.alpha[t, 0] = _share(step, spec.n_active)
        signals.learn[t, 0] = learn and is_valid
        out.signal[t, column] = signal if known else np.nan
        out.ends[t, column] = ends
        out.cuts[t, column] = cut
        valid[t, column] = is_valid


@kernel
def _answer(spec: _Spec, answers: Floats, predicted: Floats, column: int) -> None:
    for t in range(len(answers)):
        predicted[t, column] = answers[t, 0]
        if spec.target == _NONE:  # The next event is at least a row away.
            predicted[t, column] = max(answers[t, 0], 1.0)
