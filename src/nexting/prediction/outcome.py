"""What came of predicting a block of rows."""

from typing import NamedTuple

from nexting.arrays import Bools, Floats, Ints
from nexting.prediction.alarms.detector import AlarmRows


class Outcome(NamedTuple):
    """Arrays that are indexed `[row, prediction]`, unless their description gives another shape.

    Attributes:
        signal: The target, NaN where it is missing. A question that counts rows has ones.
        baseline: The target's last observed value. For a sum, the mean of the sums so far.
        ends: Where a question's event happened.
        cuts: Where no return may reach from the row before to this one: at a new episode, after
            a long gap, or after an action other than the one that a question supposes.
        low: The interval's lower bound, `[row, prediction with an interval]`. Those predictions
            come first.
        high: Its upper bound.
        watched: The targets' values, `[row, target]`. Without alarms, this and the next three
            have no column.
        alarm: 1 while an alarm is on, `[row, 1]`.
        alarm_kind: As `AlarmRows.kind`, `[row, 1]`.
        alarm_signal: As `AlarmRows.signal`, `[row, 1]`.
        outputs: What the user gets, `[row, column]`, in the order of `Settings.output_names`.
    """

    signal: Floats
    predicted: Floats
    baseline: Floats
    surprise: Floats
    ends: Bools
    cuts: Bools
    low: Floats
    high: Floats
    watched: Floats
    alarm: Floats
    alarm_kind: Ints
    alarm_signal: Ints
    outputs: Floats

    @property
    def alarm_rows(self) -> AlarmRows:
        """A view of the fields about alarms."""
        return AlarmRows(self.alarm[:, 0], self.alarm_kind[:, 0], self.alarm_signal[:, 0])

    def rows(self, rows: slice) -> "Outcome":
        """A view of some of the rows."""
        return Outcome._make(array[rows] for array in self)
