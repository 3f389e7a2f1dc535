"""What the engine gives for a block of rows, and which parts of that are the output columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import kernel
from nexting.prediction.targets import Prediction
from nexting.state import Records


class PredictedRows(NamedTuple):
    """Arrays that are indexed `[row, prediction]`, unless their description gives another shape.

    Attributes:
        signal: The target, NaN where it is missing. A question that counts rows has ones.
        mean_so_far: For a sum, the mean of the sums so far. It is not filled for other kinds.
        circle: The circle on which the target lies, if it is an angle. See `possible_values.py`.
        ends: Where a question's event happened.
        cuts: Where no return may reach from the row before to this one: at a new episode, after
            a long gap, or after an action other than the one that a question supposes.
        low: The interval's lower bound, `[row, prediction with an interval]`. Those predictions
            come first.
        high: Its upper bound.
        steps: The learned steps of each target's path, `[row, step]`.
        steps_low: Their lower bounds. Without an interval, this and the next have no column.
        steps_high: Their upper bounds.
        watched: What the detector says, `[row, target]`. Without alarms, this and the next have
            no column.
        alarm: 1 while an alarm is on, `[row, 1]`.
        outputs: What the user gets, `[row, column]`, in the order of `Settings.output_names`.
    """

    signal: Floats
    predicted: Floats
    mean_so_far: Floats
    circle: Ints
    surprise: Floats
    ends: Bools
    cuts: Bools
    low: Floats
    high: Floats
    steps: Floats
    steps_low: Floats
    steps_high: Floats
    watched: Records
    alarm: Floats
    outputs: Floats

    def rows(self, rows: slice) -> "PredictedRows":
        """A view of some of the rows."""
        return PredictedRows._make(array[rows] for array in self)


class OutputColumn(NamedTuple):
    """The column `name` is a copy of the column `place` in the `field` of `PredictedRows`."""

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
            columns += [OutputColumn(f"{prediction.name}:{end}", end, k) for end in ("low", "high")]
    for k, prediction in enumerate(predictions):
        if surprise and prediction.has_surprise:
            columns.append(OutputColumn(f"{prediction.name}:surprise", "surprise", k))
    if alarm:
        columns.append(OutputColumn("alarm", "alarm", 0))
    return columns


class OutputTable:
    """Fills in `PredictedRows.outputs` from the other fields."""

    def __init__(self, columns: Sequence[OutputColumn]) -> None:
        self.names = [column.name for column in columns]
        copies: dict[str, list[tuple[int, int]]] = {}
        for at, column in enumerate(columns):
            copies.setdefault(column.field, []).append((column.place, at))
        self._copies = {field: np.array(pairs, np.int64) for field, pairs in copies.items()}

    def fill(self, out: PredictedRows) -> None:
        """Copy each column into place."""
        for field, pairs in self._copies.items():
            _copy_columns(getattr(out, field), pairs, out.outputs)


@kernel
def _copy_columns(source: Floats, pairs: Ints, outputs: Floats) -> None:
    """Each row of `pairs` is a column of `source`, and its place in `outputs`."""
    for t in range(len(source)):
        for j in range(len(pairs)):
            outputs[t, pairs[j, 1]] = source[t, pairs[j, 0]]
