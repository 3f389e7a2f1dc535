"""One call's rows, as a learner's kernel receives them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import kernel
from nexting.features.rows import Rows
from nexting.learners.signals import Signals

DIVERGED = 1e100
"""No sound prediction is this large, and one that is has not yet overflowed."""


class Block(NamedTuple):
    """Checked inputs, and room for `predictions` [row, k] and `probed` [row, probe, k].

    Given `targets`, one a probe, `probed` is [row, 1, k]: the sum of the probes' squared errors.
    Writing out each probe, only to sum them, would take most of a sweep's time.
    """

    rows: Rows
    signals: Signals
    starts: Bools
    probes: Rows
    predictions: Floats
    probed: Floats
    targets: Floats

    def plain(self) -> tuple[Any, ...]:
        """The same in plain tuples, which are quicker to pass to a kernel than named ones."""
        return tuple(self.rows), tuple(self.signals), self.starts, tuple(self.probes), *self[4:]


def pieces(block: Block, length: int) -> Iterator[Block]:
    """Cut a block into views of at most `length` rows."""
    if len(block.starts) <= length:
        yield block
        return
    for first in range(0, len(block.starts), length):
        span = slice(first, first + length)
        yield Block(
            block.rows._replace(bounds=block.rows.bounds[first : first + length + 1]),
            Signals._make(signal[span] if len(signal) > 1 else signal for signal in block.signals),
            block.starts[span],
            block.probes,
            block.predictions[span],
            block.probed[span],
            block.targets,
        )


@kernel
def mark_divergence(predictions: Floats, probed: Floats, diverged_at: Ints, first_row: int) -> bool:
    """Note the row where each prediction diverges, and blank its results from there on.

    `diverged_at` is -1 for a sound prediction. Returns whether any has diverged.
    """
    faults = 0
    for value in predictions.flat:
        faults += not abs(value) < DIVERGED
    for row in diverged_at:
        faults += row >= 0
    if faults == 0:
        return False
    for t in range(len(predictions)):
        for k in range(len(diverged_at)):
            if diverged_at[k] < 0 and not abs(predictions[t, k]) < DIVERGED:
                diverged_at[k] = first_row + t
            if diverged_at[k] >= 0:
                predictions[t, k] = np.nan
        for q in range(probed.shape[1]):
            for k in range(len(diverged_at)):
                if diverged_at[k] >= 0:
                    probed[t, q, k] = np.nan
    return True
