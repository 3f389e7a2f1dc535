"""The output columns: their names, their order, and where their values come from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.compiled import kernel
from nexting.prediction.outcome import Outcome
from nexting.prediction.targets.prediction import Prediction


class OutputColumn(NamedTuple):
    """The column `name` is a copy of the column `place` in the `field` of an `Outcome`."""

    name: str
    field: str
    place: int


def output_columns(
    predictions: Sequence[Prediction], *, interval: bool, surprise: bool, alarm: bool
) -> list[OutputColumn]:
    """Each prediction followed by its bounds, then the surprises, and then the alarm."""
    columns = []
    for k, prediction in enumerate(predictions):
        columns.append(OutputColumn(prediction.name, "predicted", k))
        if interval and prediction.has_interval:
            low, high = prediction.bound_names
            columns.append(OutputColumn(low, "low", k))
            columns.append(OutputColumn(high, "high", k))
    for k, prediction in enumerate(predictions):
        if surprise and prediction.has_surprise:
            columns.append(OutputColumn(prediction.surprise_name, "surprise", k))
    if alarm:
        columns.append(OutputColumn("alarm", "alarm", 0))
    return columns


class OutputTable:
    """Fills in `Outcome.outputs` from the outcome's other fields."""

    def __init__(self, columns: Sequence[OutputColumn]) -> None:
        self.names = [column.name for column in columns]
        copies: dict[str, list[tuple[int, int]]] = {}
        for at, column in enumerate(columns):
            copies.setdefault(column.field, []).append((column.place, at))
        self._copies = {field: np.array(pairs, np.int64) for field, pairs in copies.items()}

    def fill(self, outcome: Outcome) -> None:
        """Copy each column into place."""
        for field, pairs in self._copies.items():
            copy_columns(getattr(outcome, field), pairs, outcome.outputs)


@kernel
def copy_columns(source: Floats, pairs: Ints, outputs: Floats) -> None:
    """Each row of `pairs` is a column of `source`, and its place in `outputs`."""
    for t in range(len(source)):
        for j in range(len(pairs)):
            outputs[t, pairs[j, 1]] = source[t, pairs[j, 0]]
