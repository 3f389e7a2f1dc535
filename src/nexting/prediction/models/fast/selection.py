"""Choosing the few inputs that a prediction listens to, so that cost grows linearly with inputs."""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel, strict_helper
from nexting.features.memory import INPUT_FEATURES
from nexting.features.records import Records, field_views, records
from nexting.prediction.models.fast.least_squares import LAMBDA
from nexting.prediction.models.fast.transitions import MISSING, STEP, Kinds, Transitions
from nexting.prediction.models.task import Task

SEATS = 6

_MEMORY, _ERROR_MEMORY, _EVERY = 3000, 100, 50  # updates
_FACTOR, _MARGIN = 1.5, 4.0  # By which a challenger's score must pass the weakest seat's.
_TIE_BREAK = 1e-6  # Between copies of one input, which rounding would otherwise decide.
_NEGLIGIBLE = 1e-100


class Selection:
    """Seats the inputs whose features best explain the TD errors of the target's own model.

    An input's score is the sum over its features of (Σzδ)² / Σ(zδ)², which is about 1 for a feature
    that explains nothing. An empty seat holds the number of inputs.
    """

    def __init__(self, task: Task) -> None:
        self._targets, n_inputs = task.target_of, task.n_inputs
        n_others = n_inputs - bool((self._targets < n_inputs).all())
        self.n_seats, self._contested = min(SEATS, n_others), n_others > SEATS
        firsts = [[i for i in range(min(n_inputs, SEATS + 1)) if i != own] for own in self._targets]
        self.seats = np.array([[*first, n_inputs][: self.n_seats] for first in firsts], np.int64)
        count = len(self._targets)
        self._sums = np.zeros((count, 3, INPUT_FEATURES * n_inputs * self._contested))
        self._own, self._scores = records(count, updates=np.int64, size=float), np.empty(n_inputs)

    def __call__(
        self, memory: Floats, firsts: Ints, errors: Floats, transitions: Transitions
    ) -> Ints:
        """Who sits where on each row, indexed [prediction, row, seat].

        Args:
            memory: The inputs' memory features, [row, feature].
            firsts: Where each prediction's inputs begin among them.
            errors: The TD errors to be explained, [prediction, row].
        """
        seated = np.empty((*errors.shape, self.n_seats), np.int64)
        if self._contested:
            state = self.seats, self._sums, self._own, self._scores, self._targets
            _select(*state, memory, firsts, errors, transitions.kind, transitions.discount, seated)
        else:
            seated[:] = self.seats[:, None]
        return seated

    def state(self) -> State:
        """What a checkpoint keeps, as views."""
        sums = {name: self._sums[:, i] for i, name in enumerate(("trace", "sum", "squares"))}
        return {"seats": self.seats, **sums, **field_views(self._own)}


@strict_helper
def _tally(sums: Floats, x: Floats, error: float, kept: float, decay: float) -> None:
    """Add zδ and its square to their sums, then take x into z. Nothing decays to a subnormal."""
    for j in range(sums.shape[1]):
        product = sums[0, j] * error + _NEGLIGIBLE
        sums[0, j] = decay * sums[0, j] + x[j] + _NEGLIGIBLE
        sums[1, j] = kept * sums[1, j] + product
        sums[2, j] = kept * sums[2, j] + product * product


@strict_helper
def _challenge(seats: Ints, sums: Floats, target: int, scores: Floats) -> None:
    """Give the weakest seat to the best input without one, if that is clearly better."""
    for i in range(len(scores)):
        score = 0.0
        for j in range(INPUT_FEATURES * i, INPUT_FEATURES * (i + 1)):
            score += sums[1, j] * sums[1, j] / (sums[2, j] + 1e-9)
        scores[i] = (i != target) * (score + _TIE_BREAK) * (1 - _TIE_BREAK * i)
    weakest, least, best = 0, np.inf, 0
    for seat in range(len(seats)):
        if seats[seat] < len(scores):
            if scores[seats[seat]] < least:
                weakest, least = seat, scores[seats[seat]]
            scores[seats[seat]] = 0.0
    for i in range(len(scores)):
        best = i if scores[i] > scores[best] else best
    if scores[best] > _FACTOR * least + _MARGIN:
        seats[weakest] = best


@kernel
def _select(
    seats: Ints,
    all_sums: Floats,
    state: Records,
    scores: Floats,
    targets: Ints,
    memory: Floats,
    firsts: Ints,
    errors: Floats,
    kind: Kinds,
    discount: Floats,
    seated: Ints,
) -> None:
    for k in range(len(state)):
        sums, own = all_sums[k], state[k]
        for t in range(kind.shape[1]):
            x, steps = memory[t, firsts[k] :], kind[k, t] == STEP
            error, kept, decay = 0.0, 1.0, 0.0
            if steps:
                own.updates += 1
                pull = abs(errors[k, t]) + _NEGLIGIBLE - own.size
                own.size += pull / min(own.updates, _ERROR_MEMORY)
                error, kept, decay = (
                    errors[k, t] / own.size,
                    1 - 1 / _MEMORY,
                    discount[k, t] * LAMBDA,
                )
            if kind[k, t] != MISSING:
                _tally(sums, x, error, kept, decay)
            if steps and own.updates % _EVERY == 0:
                _challenge(seats[k], sums, targets[k], scores)
            for seat in range(seats.shape[1]):
                seated[k, t, seat] = seats[k, seat]
