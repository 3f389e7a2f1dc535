"""Bounds that hold the truth on a chosen share of the rows.

Each bound is the prediction ± q × the scale of its error. A bound should be passed on a share
α = (1 − coverage)/2 of the rows. When a label arrives,

    q ← q + η (1[the label passed the bound that was given] − α)

so the share of misses tends to α, whatever the errors' distribution. This is quantile tracking:
Angelopoulos, Candès and Tibshirani (2023), https://arxiv.org/abs/2307.16895

A few labels show too little of what can happen. So after n independent ones, α is lowered by a
margin of 2/n, as in conformal prediction, but by no more than 0.012.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.features.changes import Deltas
from nexting.prediction.models.interface import Forecast
from nexting.prediction.uncertainty.goals import Goal, goal_table
from nexting.prediction.uncertainty.labels import N_SLOTS, NO_SLOT, QUEUE, Feedback, follow_labels
from nexting.prediction.uncertainty.regression import set_prior
from nexting.prediction.uncertainty.scale import SCALE_PRIOR, follow_scale, scale_type
from nexting.state import Records, field_views, record_type, records

_STEP = 0.05  # η, for a horizon's labels together, times √α
_SHARED = 0.5  # The share of one bound's step that the other bound takes too.
_MARGIN_LABELS = 2.0
_MOST_MARGIN = 0.012  # of the rows


class Intervals:
    """Gives each goal's prediction a lower and an upper bound."""

    def __init__(self, goals: Sequence[Goal], coverage: float, n_uncertainty: int) -> None:
        self._goals = goal_table(goals)
        self._miss_rate = (1 - coverage) / 2
        self._state = records(
            len(goals),
            queue=QUEUE,
            scale=scale_type(n_uncertainty),
            below=float,  # The lower bound's q.
            above=float,
            labels=np.int64,
            given=(record_type(low=float, high=float, scale=float), (N_SLOTS,)),
        )
        set_prior(self._state["scale"]["regression"], SCALE_PRIOR.values())
        # The quantile of a logistic distribution whose mean absolute value is 1.
        first_q = math.log(1 / self._miss_rate - 1) / math.log(4)
        self._state["below"] = first_q
        self._state["above"] = first_q

    def fill(
        self, deltas: Deltas, forecast: Forecast, learn: bool, low: Floats, high: Floats
    ) -> None:
        """Take in a block of rows, and write the bounds, `[row, goal]`."""
        _bound(self._goals, self._state, self._miss_rate, deltas, *forecast, learn, low, high)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return field_views(self._state)


@kernel
def _bound(
    goals: Records,
    states: Records,
    miss_rate: float,
    deltas: Deltas,
    changes: Floats,
    uncertainty: Floats,
    learn: bool,
    low: Floats,
    high: Floats,
) -> None:
    for k in range(len(goals)):
        goal = goals[k]
        state = states[k]
        for t in range(len(changes)):
            if np.isnan(deltas.held[t, goal.signal]):
                low[t, k] = np.nan
                high[t, k] = np.nan
                continue
            row = follow_labels(state.queue, goal, deltas, changes, t)
            clues = uncertainty[t, goal.source]
            scale = follow_scale(state.scale, goal, row, row.predicted, clues, learn)
            if learn and row.due != NO_SLOT:
                _track_quantiles(state, goal, row, miss_rate)
            low[t, k] = row.predicted - state.below * scale
            high[t, k] = row.predicted + state.above * scale
            if row.taken != NO_SLOT:
                state.given[row.taken].low = low[t, k]
                state.given[row.taken].high = high[t, k]
                state.given[row.taken].scale = scale


@helper
def _track_quantiles(state: Any, goal: Any, row: Feedback, miss_rate: float) -> None:
    given = state.given[row.due]
    if not given.scale:  # The target had never moved, so q played no part.
        return
    state.labels += 1
    step = _STEP / (goal.density * (goal.rows + 2)) / math.sqrt(miss_rate)
    independent_labels = state.labels / goal.overlap
    miss_rate -= min(_MARGIN_LABELS / independent_labels, _MOST_MARGIN, miss_rate / 3)
    below = (row.label < given.low) - miss_rate
    above = (row.label > given.high) - miss_rate
    state.below = max(state.below + step * (below + _SHARED * above), 0.0)
    state.above = max(state.above + step * (above + _SHARED * below), 0.0)
