"""What came of predicting a block of rows."""

from typing import NamedTuple

from nexting.arrays import Bools, Floats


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
    outputs: Floats

    def rows(self, rows: slice) -> "Outcome":
        """A view of some of the rows."""
        return Outcome._make(array[rows] for array in self)
