"""What each tick should have predicted: an n-step TD return that bootstraps from `fast`.

With z the target's level, wₖ the goal's weights and a the prediction of `fast`, tick s has

    label = (1 − r) Σₖ wₖ z[s + k] / Σₖ wₖ + r a[s + K] − z[s],    r = 1 − (w₁ + … + w_K)

The two sums run over the observed ticks up to s + K. That is the last observed tick of the episode
within `delay` ticks. A tick has no label if r > 1/2, or if its own level was older than both a
horizon and 8 ticks.

See Sutton and Barto (2018), section 7.1: http://incompleteideas.net/book/the-book-2nd.html
"""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import State
from nexting.compiled import kernel
from nexting.prediction.models.full.goal import TickGoal
from nexting.prediction.models.full.storage import views
from nexting.prediction.models.full.ticks import Ticks
from nexting.state import Records, records

LABEL = np.dtype([("known", bool), ("change", float)], align=True)
"""The label of the tick that ended `delay` ticks before this row."""

_MOST_BOOTSTRAPPED = 0.51  # of a label's weight
_LEAST_AGE = 8  # ticks. A level this old is still recent, however short the horizon.


class _Memory(NamedTuple):
    own: Records
    waiting: Records


class Labeller:
    """Keeps the last `delay` ticks, and labels the oldest. While frozen it keeps nothing."""

    def __init__(self, goal: TickGoal) -> None:
        self._weights = goal.weights
        self._max_age = max(int(goal.horizon), _LEAST_AGE)
        own = records(1, ticks=np.int64, fresh_for=np.int64, interrupted=bool)
        waiting = records(
            goal.delay + 1, level=float, fast=float, start=bool, observed=bool, fresh=bool
        )
        self._memory = _Memory(own, waiting)

    def __call__(self, ticks: Ticks, learn: bool) -> Records:
        """A `LABEL` for each row."""
        labels = np.empty(len(ticks.rows), LABEL)
        _label(*self._memory, self._weights, self._max_age, ticks.rows, learn, labels)
        return labels

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return views(self._memory)


@kernel
def _label(
    state: Records,
    waiting: Records,
    weights: Floats,
    max_age: int,
    ticks: Records,
    learn: bool,
    labels: Records,
) -> None:
    own = state[0]
    for t in range(len(ticks)):
        tick = ticks[t]
        labels[t].known = False
        labels[t].change = 0.0
        if not learn:
            own.interrupted = True
        if not (learn and tick.due):
            continue
        newest = waiting[own.ticks % len(waiting)]
        newest.level = tick.level
        newest.fast = tick.level + tick.fast
        newest.start = tick.start or own.interrupted
        newest.observed = tick.observed
        if tick.observed:
            own.fresh_for = max_age + 1
        else:
            own.fresh_for = 0 if newest.start else max(own.fresh_for - 1, 0)
        newest.fresh = own.fresh_for > 0
        own.interrupted = False
        own.ticks += 1

        place = own.ticks % len(waiting)
        oldest = waiting[place]
        weighted = observed_weight = passed_weight = bootstrap = 0.0
        rest = 1.0
        for weight in weights:
            place = place + 1 if place + 1 < len(waiting) else 0
            later = waiting[place]
            if later.start:
                break
            passed_weight += weight
            if later.observed:
                weighted += weight * (later.level - oldest.level)
                observed_weight += weight
                rest = 1 - passed_weight
                bootstrap = later.fast - oldest.level
        if oldest.fresh and rest < _MOST_BOOTSTRAPPED:
            labels[t].known = True
            labels[t].change = (1 - rest) * weighted / observed_weight + rest * bootstrap
