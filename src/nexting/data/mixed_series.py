"""Finding out that one label of `--series` covers several series, such as a field of two hosts."""

import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Ints
from nexting.data.formats.table import MAX_COLUMNS
from nexting.data.log_warnings import warn
from nexting.data.schema import Block
from nexting.errors import InputError

_FEWEST_STEPS = 10  # of one kind, to be more than an accident
_SURE_SHARE = 0.9  # of a tag's changes
_ROWS_FOR_EACH_TAG = 5  # A column with more distinct cells than that allows is free text.


class _Steps:
    """From each row to the next one of its series, the steps of each kind: `[series]`."""

    def __init__(self) -> None:
        self.total = np.zeros(MAX_COLUMNS, np.int64)
        self.still = np.zeros(MAX_COLUMNS, np.int64)
        self.back = np.zeros(MAX_COLUMNS, np.int64)

    def add(self, series: Ints, seconds: Any, counted: Bools) -> None:
        self.total += np.bincount(series[counted], minlength=MAX_COLUMNS)
        self.still += np.bincount(series[counted & (seconds == 0)], minlength=MAX_COLUMNS)
        self.back += np.bincount(series[counted & (seconds < 0)], minlength=MAX_COLUMNS)


class MixedSeriesCheck:
    """Watches the other columns of text, here called tags, inside each series.

    A tag that changes only where time stands still or runs back names a further series, and the
    table is refused. Weaker signs give a warning.
    """

    def __init__(self, tags: Sequence[str], is_newest_first: bool) -> None:
        self._direction = -1.0 if is_newest_first else 1.0
        self._steps = _Steps()
        self._changes = {tag: _Steps() for tag in tags}
        self._last_seconds = np.full(MAX_COLUMNS, np.nan)
        self._last_cells = {tag: np.full(MAX_COLUMNS, "", object) for tag in tags}
        self._is_first_block = True

    def add(self, block: Block, series: Ints) -> None:
        """Look at further rows. A series of −1 marks a row that is not used."""
        rows = np.argsort(series, kind="stable")[np.count_nonzero(series < 0) :]
        if not len(rows):
            return
        series = series[rows]
        seconds = block.seconds[rows]
        steps = self._direction * (seconds - _previous(seconds, series, self._last_seconds))
        self._steps.add(series, steps, np.isfinite(steps))
        for tag, changes in list(self._changes.items()):
            cells = block.labels[tag][rows]
            if self._is_first_block and _is_free_text(cells):
                del self._changes[tag]
                continue
            changed = cells != _previous(cells, series, self._last_cells[tag])
            changes.add(series, steps, changed & np.isfinite(steps))
        self._is_first_block = False

    def finish(self, labels: Sequence[str]) -> None:
        """Refuse, or warn, after the last row."""
        for tag, changes in self._changes.items():
            is_sure = changes.still + changes.back >= _SURE_SHARE * changes.total
            is_mixed = is_sure & ((changes.back > 0) | (changes.still >= _FEWEST_STEPS))
            if is_mixed.any():
                label = labels[int(is_mixed.argmax())]
                raise InputError(
                    f"{label!r} is several series, which {tag!r} tells apart; "
                    f"also give --series {shlex.quote(tag)}"
                )
        often = np.maximum(self._steps.total / 2, _FEWEST_STEPS)
        for tag, changes in self._changes.items():
            if (alternates := changes.total >= often).any():
                warn(
                    f"{tag!r} changes on most rows of {labels[int(alternates.argmax())]!r}; "
                    f"if it tells series apart, also give --series {shlex.quote(tag)}"
                )
                return
        if repeats := int(self._steps.still.sum()):
            warn(
                f"{repeats:,} rows have the label and the time of an earlier row, and replace it, "
                f"as in {labels[int(self._steps.still.argmax())]!r}; if another column tells them "
                "apart, give --series for it too"
            )


def _previous(cells: Any, series: Ints, last: Any) -> Any:
    """For rows sorted by series, the cell before each in its series. `last[series]` is updated."""
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    previous = np.roll(cells, 1)
    previous[firsts] = last[series[firsts]]
    last[series[firsts]] = cells[np.append(firsts[1:], len(cells)) - 1]
    return previous


def _is_free_text(cells: Any) -> bool:
    return len(pd.unique(cells)) > max(len(cells) / _ROWS_FOR_EACH_TAG, _FEWEST_STEPS)
