"""Learning the answers to general questions, on tiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.compiled import kernel
from nexting.errors import InputError, unknown
from nexting.features.changes import Moves
from nexting.features.records import Records, recall, records, stored
from nexting.features.sparse import Sparse
from nexting.learners.base import Learner
from nexting.learners.tdrc import TDRC
from nexting.learners.true_online import TrueOnlineTD
from nexting.streams.columns import Columns
from nexting.streams.models import restored
from nexting.streams.outcome import Outcome, Prediction
from nexting.streams.question import Question
from nexting.streams.task import Ranges
from nexting.streams.tiled import Tiles
from nexting.streams.timeline import labels

_LAMBDA = 0.9
_FIRST_STEP, _LAST_STEP, _HALVED_AFTER = 0.5, 0.02, 1000  # Steps are over the active tiles.
_OFF_POLICY_STEP = 0.25  # TDRC's traces accumulate, so it takes this share of those.
_LARGEST_OFF_POLICY_STEP = 0.25  # With its ratio included.


class Answers:
    """The last columns of an outcome: a learner for each question, all on the same tiles."""

    def __init__(self, asked: Sequence[Prediction], columns: Columns, ranges: Ranges) -> None:
        self._tiles = Tiles(len(ranges), ranges)
        self._answers = [_Answer(p, p.question, columns, self._tiles) for p in asked if p.question]

    def ratios(self, values: Floats, cells: Mapping[str, Any], rows: Sequence[Any]) -> Floats:
        """The importance ratio of each row's action, for each question. Nothing changes.

        Args:
            cells: The columns of actions.
            rows: What to call each row in an error.
        """
        return np.column_stack([answer.ratios(values, cells, rows) for answer in self._answers])

    def fill(self, outcome: Outcome, sound: Bools, moves: Moves, rho: Floats, learn: bool) -> None:
        """Learn from a block, and fill in the questions' columns of `outcome` and `sound`."""
        features = self._tiles(moves, learn)
        for k, answer in enumerate(self._answers, -len(self._answers)):
            own = Outcome._make(array[:, k] for array in outcome)
            sound[:, k] = answer.fill(own, features, moves, rho[:, k], learn)

    def state(self) -> State:
        """What a checkpoint keeps."""
        each = [{"learner": a.learner._state(), **stored(a.memory)} for a in self._answers]
        return {"tiles": self._tiles.state(), "each": each}

    def recall(self, state: Section) -> None:
        """Take up a `state`."""
        self._tiles.recall(state.section("tiles"))
        if len(each := state.sections("each")) != len(self._answers):
            raise InputError("its answers do not fit its questions")
        for answer, section in zip(self._answers, each, strict=True):
            answer.learner = restored(answer.learner, section.section("learner"))
            recall(answer.memory, section)


class _Answer:
    """True online TD(λ), or TDRC(λ) where an action is supposed."""

    def __init__(
        self, asked: Prediction, question: Question, columns: Columns, tiles: Tiles
    ) -> None:
        self._question, self._gamma, self._n_active = question, asked.gamma, tiles.n_active
        self._action = question.action and columns.find(question.action)
        self._target, self._until, self._chance = (
            None if name is None else columns.place(name)
            for name in (question.target, question.until, question.probability)
        )
        kind = TrueOnlineTD if question.keep is None else TDRC
        self.learner: Learner = kind(tiles.n_features, gamma=asked.gamma, lam=_LAMBDA)
        self.memory = records(
            1, rho=float, updates=np.int64, trace=float, pending=float, total=float, weight=float
        )

    def ratios(self, values: Floats, cells: Mapping[str, Any], rows: Sequence[Any]) -> Floats:
        """1/probability where the action was kept, 0 where not, and NaN where it is not known."""
        if not self._action:
            return np.ones(len(values))
        question, taken, chance = (
            self._question,
            labels(cells[self._action]),
            values[:, self._chance],
        )
        known = [str(action) for action in question.actions or ()]
        for at in np.flatnonzero(~np.isin(taken, [*known, ""]))[:1]:
            fault = unknown("action", taken[at], known)
            raise InputError(f"{question.action!r} on row {rows[at]} holds an {fault}")
        for at in np.flatnonzero((taken != "") & ((chance <= 0) | (chance > 1)))[:1]:
            raise InputError(
                f"{question.probability!r} is {chance[at]:g} on row {rows[at]}; the probability "
                "of an action that was taken must be above 0 and at most 1"
            )
        rho: Floats = np.where(taken == "", np.nan, (taken == question.keep) / chance.clip(1e-12))
        return rho

    def fill(self, own: Outcome, features: Sparse, moves: Moves, rho: Floats, learn: bool) -> Bools:
        """Learn from a block, fill in its outcome, and return the rows that were fit to learn."""
        arrived = np.append(self.memory["rho"], rho[:-1])  # An action shows on the next row.
        self.memory["rho"] = np.nan_to_num(rho[-1])
        cumulant, sound = self._read(own, moves)
        sound &= ~moves.starts
        own.cuts[:] = moves.starts | ~(arrived > 0)
        gamma = np.where(own.ends, 0.0, self._gamma)
        rates = self._rates(np.nan_to_num(arrived), np.nan_to_num(rho), sound & ~own.cuts & learn)
        values = self.learner.run(
            features, cumulant, starts=moves.starts, gamma=gamma, learn=sound & learn, **rates
        )
        if self._until is None:
            own.baseline[:] = moves.held[:, self._target]
            own.predicted[:] = own.baseline + values
        else:
            own.predicted[:] = values if self._target is not None else values.clip(1)
            baseline = np.empty(len(values))
            _mean_so_far(self.memory, cumulant, gamma, own.cuts | ~sound, learn, baseline)
            own.baseline[:] = baseline
        return sound

    def _read(self, own: Outcome, moves: Moves) -> tuple[Floats, Bools]:
        """Fill in the signal and the events. Return the cumulant, and where it is sound."""
        target, until = self._target, self._until
        observed = np.all([moves.observed[:, i] for i in (target, until) if i is not None], axis=0)
        own.signal[:] = np.where(observed, 1.0 if target is None else moves.held[:, target], np.nan)
        if until is None:
            return moves.change[:, target].copy(), moves.sound[:, target].copy()
        own.ends[:] = moves.observed[:, until] & (moves.held[:, until] != 0)
        return np.nan_to_num(own.signal), observed

    def _rates(self, arrived: Floats, leaving: Floats, updates: Bools) -> dict[str, Any]:
        """The step size falls as updates add up. No ratio may stretch a step or a trace too far."""
        counts = self.memory["updates"] + np.cumsum(updates)
        self.memory["updates"] = counts[-1]
        step = np.maximum(_FIRST_STEP / (1 + counts / _HALVED_AFTER), _LAST_STEP)
        if self._question.keep is None:
            return {"alpha": step / self._n_active}
        step = np.minimum(_OFF_POLICY_STEP * step, _LARGEST_OFF_POLICY_STEP / arrived.clip(1))
        return {"alpha": step / self._n_active, "rho": arrived, "lam": _LAMBDA / leaving.clip(1)}


@kernel
def _mean_so_far(
    memory: Records, cumulant: Floats, gamma: Floats, cuts: Bools, learn: bool, mean: Floats
) -> None:
    """The mean of the sums that have been seen, each weighted by the share of it that has."""
    own = memory[0]
    for t in range(len(mean)):
        if cuts[t]:
            own.trace = own.pending = 0.0
        own.pending += own.trace * cumulant[t]
        if gamma[t] < 1:
            if learn:
                own.total += own.pending
                own.weight += own.trace * (1 - gamma[t])
            own.pending = 0.0
        own.trace = gamma[t] * own.trace + 1
        mean[t] = own.total / own.weight
