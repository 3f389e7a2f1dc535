"""Sources whose signals each have their own clock."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from nexting.data.log import Log
from nexting.data.merging import Batch, merge
from nexting.data.names import find_column
from nexting.data.recordings import Channel
from nexting.data.resampling import Samples
from nexting.errors import InputError


class Channels(Protocol):
    """A recording in a native format, a table in long format, or several files joined on time.

    Attributes:
        kind: What it is, in words.
        notes: What was decided about it.
    """

    @property
    def kind(self) -> str: ...

    @property
    def notes(self) -> list[str]: ...

    @property
    def channels(self) -> list[Channel]: ...

    def find(self, name: str) -> str:
        """The full name of the channel that a user means."""

    def channel(self, name: str) -> Channel:
        """The channel with this full name."""

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The samples of some channels, in time order. Their columns are places in `names`."""


class ListedChannels:
    """`find` and `channel`, for a source that lists all its channels."""

    def __init__(self, kind: str, channels: list[Channel]) -> None:
        self.kind = kind
        self.notes: list[str] = []
        self.channels = channels
        self._by_name = {channel.name: channel for channel in channels}

    def find(self, name: str) -> str:
        """The full name of the channel that a user means."""
        return find_column(name, self._by_name)

    def channel(self, name: str) -> Channel:
        """The channel with this full name."""
        return self._by_name[name]


class TableChannels(ListedChannels):
    """A table as channels that share one clock."""

    def __init__(self, table: Log) -> None:
        schema = table.schema
        if schema.time is None:
            raise InputError(
                f"{table.name} has other columns than the rest, so it is joined with them on time, "
                "but no time column was found in it; for a model for each file, give --each"
            )
        channels = [
            Channel(
                name=name,
                rate=schema.rate,
                unit=table.units.get(name, ""),
                optional=name not in schema.signals,
            )
            for name in schema.numbers
        ]
        super().__init__(table.description, channels)
        table.reading.clock.finds_gaps = False
        self._table = table

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The samples of some columns."""
        places = [self._table.schema.numbers.index(name) for name in names]
        for block in self._table.blocks():
            yield [Samples(block.seconds, block.values[:, places], np.arange(len(names)))]


class JoinedChannels(ListedChannels):
    """Several files joined on time. A channel is named `file/column`."""

    def __init__(self, files: Mapping[str, Channels]) -> None:
        self._files = files
        self._origins = {
            f"{file}/{channel.name}": (file, channel)
            for file, source in files.items()
            for channel in source.channels
        }
        channels = [replace(channel, name=name) for name, (_, channel) in self._origins.items()]
        super().__init__(f"{len(files)} files joined on time", channels)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The samples of some channels. A file with none of them is not read."""
        wanted: dict[str, dict[str, int]] = {}
        for place, name in enumerate(names):
            file, channel = self._origins[name]
            wanted.setdefault(file, {})[channel.name] = place
        sources = [_in_time_order(self._files[file], places) for file, places in wanted.items()]
        return merge(sources, names=list(wanted))


def _in_time_order(source: Channels, places: dict[str, int]) -> Iterator[Samples]:
    """Each batch as one table of samples, whose columns go to `places`."""
    columns = np.array(list(places.values()))
    for batch in source.batches(list(places)):
        if not batch:
            continue
        seconds = np.concatenate([part.seconds for part in batch])
        values = np.full((len(seconds), len(places)), np.nan)
        first = 0
        for part in batch:
            values[first : first + len(part.seconds), part.columns] = part.values
            first += len(part.seconds)
        order = np.argsort(seconds, kind="stable") if len(batch) > 1 else slice(None)
        yield Samples(seconds[order], values[order], columns)
