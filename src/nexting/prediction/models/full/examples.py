"""Keeps each tick's features until its label is known."""

from typing import NamedTuple

import numpy as np

from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.prediction.models.full.lags import FIRST_INPUT
from nexting.prediction.models.full.storage import views
from nexting.prediction.models.full.ticks import Ticks
from nexting.prediction.models.full.vectors import LANES, Singles, load, store
from nexting.state import Records, records


class _Memory(NamedTuple):
    own: Records
    waiting: Singles  # [tick, feature], a ring


class Examples:
    """Delays rows of features by `delay` ticks."""

    def __init__(self, delay: int, width: int, per_input: int) -> None:
        self._per_input = per_input
        self._memory = _Memory(records(1, ticks=np.int64), np.zeros((delay, width), np.float32))

    def __call__(self, ticks: Ticks, features: Singles, learn: bool) -> Singles:
        """The features that belong to each row's label, `[row, feature]`."""
        labelled = np.empty(features.shape, np.float32)
        _delay(*self._memory, self._per_input, ticks.rows, features, learn, labelled)
        return labelled

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return views(self._memory)


@helper
def replaced_columns(replaced: int, per_input: int) -> range:
    """The features of the input that a tick replaced. The learners set their past values to 0."""
    first = FIRST_INPUT + (replaced - 1) * per_input
    return range(first, first + per_input if replaced else first)


@kernel
def _delay(
    state: Records,
    waiting: Singles,
    per_input: int,
    ticks: Records,
    features: Singles,
    learn: bool,
    labelled: Singles,
) -> None:
    own = state[0]
    for t in range(len(ticks) if learn else 0):
        if not ticks[t].due:
            continue
        for column in replaced_columns(ticks[t].replaced, per_input):
            for place in range(len(waiting)):
                waiting[place, column] = 0.0
        place = own.ticks % len(waiting)
        own.ticks += 1
        for column in range(0, waiting.shape[1], LANES):
            store(labelled, (t, column), load(waiting, (place, column)))
            store(waiting, (place, column), load(features, (t, column)))
