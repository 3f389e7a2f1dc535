"""One prediction's view of the rows: its target and its inputs, averaged over each tick.

A tick ends after `stride` rows, and also on the first row of an episode. The other parts of the
model work only on the rows where a tick ends.
"""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel
from nexting.features.changes import Deltas
from nexting.prediction.models.full.levels import Levels, bounded
from nexting.prediction.models.full.storage import views
from nexting.state import Records, records

TICK = np.dtype(
    [
        ("due", bool),  # A tick ends on this row. Otherwise only the last three fields are set.
        ("start", bool),  # It is the first tick of an episode.
        ("observed", bool),  # The target had a value and a unit in it.
        ("replaced", np.int64),  # The column of `means` that now holds another input, or 0.
        ("level", float),  # The target's mean level.
        ("fast", float),  # The prediction of `fast`, as a level, minus the last tick's `level`.
        ("present", float),  # The row's level, minus the last tick's `level`.
        ("unit", float),  # The target's unit.
    ],
    align=True,
)


class Ticks(NamedTuple):
    """A block of rows.

    Attributes:
        rows: A `TICK` for each row.
        means: The mean level of the target, and then of each input, `[row, 1 + n_inputs]`.
    """

    rows: Records
    means: Floats


class _Memory(NamedTuple):
    own: Records
    sums: Floats
    inputs: Ints


class Ticker:
    """Averages the levels of the target, and of the selected inputs, over `stride` rows."""

    def __init__(self, target: int, inputs: Ints, stride: int) -> None:
        self._target = target
        self._stride = stride
        own = records(1, rows=np.int64, level=float, observed=bool)
        self._memory = _Memory(own, np.zeros(1 + len(inputs)), inputs.copy())

    @property
    def inputs(self) -> Ints:
        """The signals that are now the inputs."""
        return self._memory.inputs

    def __call__(
        self, deltas: Deltas, levels: Levels, fast: Floats, column: int, selected: Ints, learn: bool
    ) -> Ticks:
        """Take in a block of rows.

        Args:
            fast: The changes that `fast` predicts, `[row, prediction]`.
            column: This prediction's place in `fast`.
            selected: The inputs to use, `[row, slot]`.
        """
        n_rows = len(deltas.starts)
        ticks = Ticks(np.empty(n_rows, TICK), np.empty((n_rows, len(self._memory.sums))))
        given = deltas.observed, deltas.starts, levels.level, levels.unit, fast, column, selected
        own, sums, inputs = self._memory
        _tick(own, sums, inputs, self._target, self._stride, *given, learn, *ticks)
        return ticks

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return views(self._memory)


@kernel
def _tick(
    state: Records,
    sums: Floats,
    inputs: Ints,
    target: int,
    stride: int,
    observed: Bools,
    starts: Bools,
    levels: Floats,
    units: Floats,
    fast: Floats,
    column: int,
    selected: Ints,
    learn: bool,
    ticks: Records,
    means: Floats,
) -> None:
    own = state[0]
    for t in range(len(ticks)):
        tick = ticks[t]
        tick.unit = units[t, target]
        tick.start = starts[t]
        own.rows = 1 if starts[t] else own.rows + 1
        first = own.rows == 1
        tick.due = starts[t] or own.rows >= stride
        own.observed = (observed[t, target] and tick.unit != 0) or (own.observed and not first)
        for j in range(len(sums)):
            level = levels[t, inputs[j - 1] if j else target]
            sums[j] = level if first else sums[j] + level
            means[t, j] = sums[j] / own.rows

        if tick.due:
            tick.observed = own.observed
            tick.level = own.level = means[t, 0]
            tick.replaced = own.rows = 0
            for slot in range(len(inputs) if learn else 0):
                if inputs[slot] != selected[t, slot]:
                    inputs[slot] = selected[t, slot]
                    means[t, 1 + slot] = levels[t, inputs[slot]]
                    tick.replaced = 1 + slot
                    break
        tick.present = levels[t, target] - own.level
        tick.fast = tick.present + (bounded(fast[t, column] / tick.unit) if tick.unit else 0.0)
