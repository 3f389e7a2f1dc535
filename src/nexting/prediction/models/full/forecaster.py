"""The parts of the model for one prediction, and the order in which rows pass through them."""

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel
from nexting.features.changes import Deltas
from nexting.prediction.models.full import seasons
from nexting.prediction.models.full.base import FromFast
from nexting.prediction.models.full.ensemble import Ensemble
from nexting.prediction.models.full.examples import Examples
from nexting.prediction.models.full.goal import TickGoal
from nexting.prediction.models.full.labels import Labeller
from nexting.prediction.models.full.lags import Lags
from nexting.prediction.models.full.levels import Levels
from nexting.prediction.models.full.neighbours import (
    CHANGE,
    DISTANCE,
    N_OUTPUTS,
    SPREAD,
    Neighbours,
)
from nexting.prediction.models.full.network import Network
from nexting.prediction.models.full.ridge import PENALTIES, Ridge
from nexting.prediction.models.full.ticks import Ticker
from nexting.prediction.models.full.vectors import Singles, padded
from nexting.prediction.models.task import Explanation, Forecast
from nexting.state import Records

EXPERTS = (
    "fast",
    "persistence",
    "neural network",
    "light ridge",
    "heavy ridge",
    "short neighbours",
    "medium neighbours",
    "long neighbours",
    "seasonal change",
    "seasonal level",
    "shifted seasonal level",
)

N_UNCERTAINTY = 3
"""The neighbours' spread, the distance to the nearest of them, and the experts' spread."""


def search_memories(horizon: float) -> list[float]:
    """The memory of each search for neighbours, in ticks."""
    return [max(horizon / 4, 1.5), 2 * horizon, 16 * horizon]


class Forecaster:
    """Corrects one prediction of `fast`. It shares no state with any other.

    The parts share one row of numbers for each tick: the lag features, what each search found,
    the seasons, the network's prediction, and the ridge predictions.
    """

    def __init__(self, goal: TickGoal, target: int, inputs: list[int]) -> None:
        self._ticker = Ticker(target, np.array(inputs, np.int64), goal.stride)
        self._labeller = Labeller(goal)
        self._lags = Lags(goal.horizon, len(inputs))
        self._searches = [Neighbours(m, goal.delay) for m in search_memories(goal.horizon)]
        self._search_columns = self._lags.width + N_OUTPUTS * np.arange(len(self._searches))
        self._seasons = seasons.Seasons(goal.horizon, goal.delay)
        self._season_column = self._lags.width + N_OUTPUTS * len(self._searches)
        self._network_column = self._season_column + seasons.N_OUTPUTS
        self._ridge_column = self._network_column + 1
        end = self._ridge_column + len(PENALTIES)
        self._width = padded(end)
        self._examples = Examples(goal.delay, self._width, self._lags.per_input)
        self._network = Network(self._lags.width, self._lags.per_input)
        self._ridge = Ridge(self._network_column, self._lags.per_input)
        experts = [*range(self._network_column, end), *(self._search_columns + CHANGE)]
        experts += range(self._season_column, self._network_column)
        self._ensemble = Ensemble(goal, experts)
        self._uncertainty = np.zeros(2)  # The neighbours' spread and distance at the last tick.

    def explain(self) -> Explanation:
        """The present inputs, and each expert's share of the prediction."""
        weights = dict(zip(EXPERTS, self._ensemble.weights.tolist(), strict=True))
        return Explanation(self._ticker.inputs.tolist(), weights)

    def fill(
        self,
        forecast: Forecast,
        place: int,
        deltas: Deltas,
        levels: Levels,
        fast: FromFast,
        learn: bool,
    ) -> None:
        """Take in a block of rows, and fill this prediction's place in the forecast."""
        ticks = self._ticker(deltas, levels, *fast, learn)
        labels = self._labeller(ticks, learn)
        features = np.empty((len(labels), self._width), np.float32)
        self._lags(ticks, features)
        for search, column in zip(self._searches, self._search_columns.tolist(), strict=True):
            search(ticks, labels, learn, features, column)
        self._seasons(ticks, labels, learn, features, self._season_column)
        labelled = self._examples(ticks, features, learn)
        self._network(ticks, features, labelled, labels, self._network_column)
        self._ridge(ticks, features, labelled, labels, self._ridge_column)
        combined = self._ensemble(ticks, features, labels, learn)
        found = features, self._search_columns, self._uncertainty
        _to_units(ticks.rows, fast.changes, fast.column, combined, *found, *forecast, place)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return {
            "ticks": self._ticker.state(),
            "labels": self._labeller.state(),
            "lags": self._lags.state(),
            "neighbours": {str(i): search.state() for i, search in enumerate(self._searches)},
            "seasons": self._seasons.state(),
            "examples": self._examples.state(),
            "network": self._network.state(),
            "ridge": self._ridge.state(),
            "ensemble": self._ensemble.state(),
            "uncertainty": self._uncertainty,
        }


@kernel
def _to_units(
    ticks: Records,
    fast: Floats,
    column: int,
    combined: Floats,
    features: Singles,
    search_columns: Ints,
    latest: Floats,
    changes: Floats,
    uncertainty: Floats,
    place: int,
) -> None:
    for t in range(len(ticks)):
        if ticks[t].due:
            latest[0] = latest[1] = 0.0
            for first in search_columns:
                latest[0] += features[t, first + SPREAD] / len(search_columns)
                latest[1] += features[t, first + DISTANCE] / len(search_columns)
        unit = ticks[t].unit
        changes[t, place] = fast[t, column] + unit * combined[t, 0]
        uncertainty[t, place, 0] = abs(unit) * latest[0]
        uncertainty[t, place, 1] = abs(unit) * latest[1]
        uncertainty[t, place, 2] = abs(unit) * combined[t, 1]
