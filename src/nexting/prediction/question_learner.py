"""Learning the answer to one general question."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.compiled import helper, kernel
from nexting.data.labels import labels
from nexting.errors import InputError, unknown
from nexting.features.changes import Deltas
from nexting.features.records import Records, records
from nexting.features.sparse import Sparse
from nexting.learners.base import Learner
from nexting.learners.true_online import TrueOnlineTD
from nexting.prediction.columns import Columns
from nexting.prediction.models.tiles import Tiles
from nexting.prediction.outcome import Outcome
from nexting.prediction.question import Question

_SHORTEST_TRACE, _TRACE_SHARE = 10, 0.2  # In rows, and as a share of the wait.
_FIRST_STEP, _LAST_STEP, _HALVED_AFTER = 0.5, 0.02, 1000  # Steps are shared by the active tiles.
_LONG_WAIT = 30  # Rows of one wait share an outcome, so a wait this long halves each step.
_NONE = -1


class QuestionLearner:
    """True online TD(λ), with a discount, a trace decay and a step size for each row.

    Where an action is supposed, any other action cuts the trace (Watkins, 1989), and each row's
    step is weighted by its importance ratio. No product of ratios arises, so none can blow up.
    """

    def __init__(self, question: Question, gamma: float, columns: Columns, tiles: Tiles) -> None:
        self._question, self._gamma, self._n_active = question, gamma, tiles.n_active
        self._action = question.action and columns.find(question.action)
        self._target, self._until, self._chance = (
            _NONE if name is None else columns.place(name)
            for name in (question.target, question.until, question.probability)
        )
        self.learner: Learner = TrueOnlineTD(tiles.n_features, gamma=gamma)
        sums = ("rho", "mean_rho", "waiting", "usual_wait", "pending", "total", "weight")
        self.memory = records(1, updates=np.int64, **dict.fromkeys(sums, float))

    def ratios(self, values: Floats, cells: Mapping[str, Any], rows: Sequence[Any]) -> Floats:
        """1/probability where the action was kept, 0 where not, and NaN where it is not known."""
        if not self._action:
            return np.ones(len(values))
        question, chance = self._question, values[:, self._chance]
        taken, known = labels(cells[self._action]), [*map(str, question.actions or ())]
        if strangers := set(taken).difference(known, [""]):
            at = next(row for row, action in enumerate(taken) if action in strangers)
            fault = unknown("action", taken[at], known)
            raise InputError(f"{question.action!r} on row {rows[at]} holds an {fault}")
        if (impossible := (taken != "") & ((chance <= 0) | (chance > 1))).any():
            at = int(impossible.argmax())
            raise InputError(
                f"{question.probability!r} is {chance[at]:g} on row {rows[at]}; the probability "
                "of an action that was taken must be above 0 and at most 1"
            )
        return np.where(taken == "", np.nan, (taken == question.keep) / np.maximum(chance, 1e-12))

    def fill(
        self, own: Outcome, features: Sparse, deltas: Deltas, rho: Floats, learn: bool
    ) -> Bools:
        """Learn from a block, fill in its outcome, and return the rows that were fit to learn."""
        numbers, flags = np.empty((6, len(rho))), np.empty((3, len(rho)), bool)
        asked = self._target, self._until, self._gamma
        given = deltas.held, deltas.observed, deltas.change, deltas.valid, deltas.starts, rho.copy()
        _pose(self.memory, asked, *given, learn, numbers, flags)
        own.signal[:], own.baseline[:], cumulant, gamma, step, lam = numbers
        own.ends[:], own.cuts[:], valid = flags
        rates = {"gamma": gamma, "lam": lam, "alpha": step / self._n_active}
        values = self.learner.run(
            features, cumulant, starts=deltas.starts, learn=valid & learn, **rates
        )
        if self._until == _NONE:
            own.predicted[:] = own.baseline + values
        else:  # The next event is at least a row away.
            own.predicted[:] = np.maximum(values, 1) if self._target == _NONE else values
        fit: Bools = valid
        return fit


@helper
def _mean_so_far(own: Any, cumulant: float, gamma: float, cut: bool, learn: bool) -> float:
    """The mean of the sums that have been seen, each weighted by the share of it that has."""
    if cut:
        own.waiting = own.pending = 0.0
    own.pending += own.waiting * cumulant
    if gamma < 1:
        own.total += learn * own.pending
        own.weight += learn * own.waiting * (1 - gamma)
        own.pending = 0.0
    own.waiting = gamma * own.waiting + 1
    own.usual_wait += learn * (own.waiting - own.usual_wait) / (own.updates + 1)
    return float(own.total / own.weight)


@helper
def _step_size(own: Any) -> float:
    """Count an update. Its step falls as they add up, and follows its ratio as far as is safe."""
    own.updates += 1
    own.mean_rho += (own.rho - own.mean_rho) / own.updates
    step = max(_FIRST_STEP / (1 + own.updates / _HALVED_AFTER), _LAST_STEP)
    step /= 1 + own.usual_wait / _LONG_WAIT
    return float(min(step * own.rho / own.mean_rho, 1.0))


@helper
def _lambda(own: Any) -> float:
    """Traces lengthen with the wait: short ones chain guesses into far too long an answer."""
    wait = max(own.waiting, own.usual_wait)
    return float(1 - 1 / (_SHORTEST_TRACE + _TRACE_SHARE * wait))


@kernel
def _pose(
    memory: Records,
    asked: tuple[int, int, float],
    held: Floats,
    observed: Bools,
    change: Floats,
    true_step: Bools,
    starts: Bools,
    rho: Floats,
    learn: bool,
    numbers: Floats,
    flags: Bools,
) -> None:
    """Turn rows into a learner's signals. A row's action shows in the transition out of it."""
    own, (target, until, discount) = memory[0], asked
    for t in range(len(starts)):
        known = (target == _NONE or observed[t, target]) and (until == _NONE or observed[t, until])
        signal = np.nan if not known else 1.0 if target == _NONE else held[t, target]
        ends = until != _NONE and observed[t, until] and held[t, until] != 0
        gamma, cut = 0.0 if ends else discount, starts[t] or own.rho == 0
        if until == _NONE:
            cumulant, valid, baseline = change[t, target], true_step[t, target], held[t, target]
        else:
            cumulant, valid = signal if known else 0.0, known and not starts[t]
            baseline = _mean_so_far(own, cumulant, gamma, cut or not known, learn)
        step = _step_size(own) if learn and valid and not cut else 0.0
        own.rho = rho[t] if rho[t] > 0 else 0.0
        row = signal, baseline, cumulant, gamma, step, _lambda(own) if own.rho else 0.0
        for i in range(len(row)):
            numbers[i, t] = row[i]
        flags[0, t], flags[1, t], flags[2, t] = ends, cut, valid
