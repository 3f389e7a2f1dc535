"""Bounds that hold the truth on a chosen share of the rows.

Each bound is the prediction ± q × the scale of its error. A bound should be passed on a share
α = (1 − coverage)/2 of the rows. When a label arrives,

    log q ← log q + η (1[the label passed the bound that was given] − α)

so the share of misses tends to α, whatever the errors' distribution. This is quantile tracking:
Angelopoulos, Candès and Tibshirani (2023), https://arxiv.org/abs/2307.16895
"""

import math
from collections.abc import Sequence

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import State
from nexting.compiled import kernel
from nexting.features.changes import Deltas
from nexting.features.records import Records, field_views, records
from nexting.prediction.models.task import Forecast
from nexting.prediction.uncertainty.labels import (
    N_SLOTS,
    NO_SLOT,
    Feedback,
    Goal,
    Labels,
    goal_table,
)
from nexting.prediction.uncertainty.scale import ErrorScale


class Intervals:
    """Gives each goal's prediction a lower and an upper bound."""

    def __init__(self, goals: Sequence[Goal], coverage: float, n_uncertainty: int) -> None:
        self._goals = goal_table(goals)
        self._miss_rate = (1 - coverage) / 2
        self._labels = Labels(self._goals)
        self._scale = ErrorScale(self._goals, n_uncertainty)
        self._quantiles = records(len(goals), labels=np.int64, below=float, above=float)
        self._quantiles["below"] = self._quantiles["above"] = math.log(
            1 / self._miss_rate - 1
        ) / math.log(4)
        self._samples = records((len(goals), N_SLOTS), low=float, high=float)

    def fill(
        self, deltas: Deltas, forecast: Forecast, learn: bool, low: Floats, high: Floats
    ) -> None:
        """Take in a block of rows, and write the bounds, `[row, goal]`."""
        feedback = self._labels(deltas, forecast.changes)
        scales = self._scale(
            feedback, feedback.predicted, forecast.uncertainty, deltas.starts, learn
        )
        state = self._quantiles, self._samples
        _bound(self._goals, self._miss_rate, *state, feedback, scales, learn, low, high)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {
            "labels": self._labels.state(),
            "scale": self._scale.state(),
            "quantiles": field_views(self._quantiles),
            "samples": field_views(self._samples),
        }


@kernel
def _bound(
    goals: Records,
    miss_rate: float,
    quantiles: Records,
    samples: Records,
    feedback: Feedback,
    scales: Floats,
    learn: bool,
    low: Floats,
    high: Floats,
) -> None:
    for k in range(len(goals)):
        goal = goals[k]
        q = quantiles[k]
        for t in range(len(scales)):
            if learn and feedback.due[t, k] != NO_SLOT:
                sample = samples[k, feedback.due[t, k]]
                label = feedback.label[t, k]
                q.labels += 1
                step = 0.05 / (goal.density * (goal.rows + 2)) / math.sqrt(miss_rate)
                below = (label < sample.low) - miss_rate
                above = (label > sample.high) - miss_rate
                shared = 0.5
                if sample.high > sample.low:
                    q.below = max(q.below + step * (below + shared * above), 0.0)
                    q.above = max(q.above + step * (above + shared * below), 0.0)
            low[t, k] = feedback.predicted[t, k] - q.below * scales[t, k]
            high[t, k] = feedback.predicted[t, k] + q.above * scales[t, k]
            if feedback.taken[t, k] != NO_SLOT:
                sample = samples[k, feedback.taken[t, k]]
                sample.low = low[t, k]
                sample.high = high[t, k]
