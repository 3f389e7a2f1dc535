"""One call's rows, as a learner's kernel receives them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import kernel, strict_helper
from nexting.features.rows import Rows
from nexting.learners.signals import Signals

DIVERGED = 1e100
"""A prediction of this size has diverged. It is far from overflowing, so it is caught in time."""


class Block(NamedTuple):
    """A call's checked inputs, and the arrays for its results.

    Attributes:
        rows: The features.
        signals: The cumulant and the other values that arrive with each row.
        starts: Whether each row starts an episode, [row].
        probes: Features to predict after every row. There may be none.
        predictions: The result, [row, prediction].
        probed: The probes' predictions, [row, probe, prediction]. With `targets`, it is the sum of
            their squared errors instead, [row, 1, prediction]. A sweep needs only that sum, and
            writing out each probe would take most of its time.
        targets: The true value of each probe, [probe], or an empty array.
    """

    rows: Rows
    signals: Signals
    starts: Bools
    probes: Rows
    predictions: Floats
    probed: Floats
    targets: Floats

    def plain(self) -> tuple[Any, ...]:
        """The block as plain tuples, which are quicker to pass to a kernel than named ones."""
        return (
            tuple(self.rows),
            tuple(self.signals),
            self.starts,
            tuple(self.probes),
            self.predictions,
            self.probed,
            self.targets,
        )


@strict_helper
def named_block(plain: tuple[Any, ...]) -> Block:
    """The reverse of `Block.plain`, for use inside a kernel."""
    rows, signals, starts, probes, predictions, probed, targets = plain
    return Block(
        Rows(*rows), Signals(*signals), starts, Rows(*probes), predictions, probed, targets
    )


def pieces(block: Block, length: int) -> Iterator[Block]:
    """Cut a block into views of at most `length` rows."""
    if len(block.starts) <= length:
        yield block
        return
    for first in range(0, len(block.starts), length):
        span = slice(first, first + length)
        signals = (signal[span] if len(signal) > 1 else signal for signal in block.signals)
        yield block._replace(
            rows=block.rows._replace(bounds=block.rows.bounds[first : first + length + 1]),
            signals=Signals._make(signals),
            starts=block.starts[span],
            predictions=block.predictions[span],
            probed=block.probed[span],
        )


@kernel
def mark_divergence(predictions: Floats, probed: Floats, diverged_at: Ints, first_row: int) -> bool:
    """Record the row where each prediction diverges, and set its results to NaN from there on.

    `diverged_at` is -1 for a prediction that has not diverged. Returns whether any has.
    """
    n_found = 0
    for value in predictions.flat:
        n_found += not abs(value) < DIVERGED
    for row in diverged_at:
        n_found += row >= 0
    if n_found == 0:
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
