"""The channels of a file of named arrays, such as HDF5 or MATLAB."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nexting.data.recordings.array_clocks import Array, ArrayClock, ArrayClocks
from nexting.data.recordings.recording import (
    MAX_ITEMS,
    Recording,
    Selection,
    Source,
    row_ranges,
    varies,
)
from nexting.data.resampling import Samples

_FIRST_ROWS = 1000  # that are looked at to see whether a channel varies
_NO_CLOCK = "no array of time has the same length, and no rate is stored; give --rate, or --time"


class _Item(NamedTuple):
    array: Array
    place: int  # among the items of one sample


class ArrayRecording(Recording):
    """A channel is the path of an array, or `path.1` and so on for its columns.

    Args:
        scalars: The single numbers and the attributes, by path. A rate may be among them.
        left_out: The reason for each array that the adapter does not offer.
    """

    def __init__(
        self,
        kind: str,
        arrays: Sequence[Array],
        scalars: Mapping[str, float],
        source: Source,
        left_out: Mapping[str, str],
    ) -> None:
        super().__init__(kind)
        self._unusable.update(left_out)
        self._clocks: dict[str, ArrayClock] = {}
        clocks = ArrayClocks(arrays, scalars, source)
        timed = []
        for array in arrays:
            if found := clocks.find(array):
                timed.append(found)
            else:
                self._leave_out(array.name, _NO_CLOCK)
        longest = max((clock.length for _, clock in timed), default=0)
        for array, clock in timed:
            # Beside the signals, a rate is also inherited by short tables such as a calibration.
            is_table = clock.stamps is None and clock.length <= MAX_ITEMS and clock.length < longest
            self._add_array(array, clock, is_optional=is_table or clocks.is_time(array))
        self._notes += dict.fromkeys(clock.note for clock in self._clocks.values())

    def is_table(self, names: Sequence[str]) -> bool:
        """They are if they share one clock."""
        usual = [channel.name for channel in self.channels if not channel.optional]
        return len({self._origins[name][0] for name in [*names, *usual]}) == 1

    def _add_array(self, array: Array, clock: ArrayClock, is_optional: bool) -> None:
        self._clocks[clock.name] = clock
        channel = replace(clock.channel, name=array.name, unit=array.unit, optional=is_optional)
        n_items = math.prod(array.shape[1:])
        if n_items > MAX_ITEMS:
            self._add_long_array(channel, n_items, clock.name, partial(_Item, array))
            return
        for place, values in enumerate(array.rows(slice(0, _FIRST_ROWS)).T):
            name = f"{array.name}.{place + 1}" if n_items > 1 else array.name
            is_time = name == clock.name
            item = replace(channel, name=name, varies=varies(values))
            self._add(
                replace(item, optional=is_optional or is_time), clock.name, _Item(array, place)
            )

    def _read(self, selections: Mapping[str, Selection]) -> list[Iterator[Samples]]:
        return [_chunks(self._clocks[name], selection) for name, selection in selections.items()]


def _chunks(clock: ArrayClock, selection: Selection) -> Iterator[Samples]:
    """Each array is read once, however many of its items are used."""
    by_array: dict[Array, dict[int, int]] = {}
    for column, item in enumerate(selection.keys):
        by_array.setdefault(item.array, {})[column] = item.place
    for rows in row_ranges(clock.length, sum(math.prod(array.shape[1:]) for array in by_array)):
        values = np.empty((len(selection.keys), rows.stop - rows.start))
        for array, places in by_array.items():
            table = array.rows(rows)
            for column, place in places.items():
                values[column] = table[:, place]
        yield Samples(clock.seconds(rows), values.T, selection.columns)
