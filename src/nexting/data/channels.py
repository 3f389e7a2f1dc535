"""Sources whose signals each have their own clock."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Protocol

import numpy as np

from nexting.data.log import Log
from nexting.data.log_warnings import handled_by
from nexting.data.merging import Batch, check_sources_overlap, merge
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

    def is_table(self, names: Sequence[str]) -> bool:
        """Whether these channels and all the usual ones are the columns of one table."""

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

    def is_table(self, names: Sequence[str]) -> bool:
        """They are not: each channel may have its own clock."""
        return False


class TableChannels(ListedChannels):
    """A table as channels that share one clock. It is opened anew for each pass."""

    def __init__(self, open_table: Callable[[], AbstractContextManager[Log]]) -> None:
        self._open_table = open_table
        with open_table() as table:
            schema = table.schema
            if schema.time is None:
                raise InputError(
                    "it has other columns than the rest, so it is joined with them on time, "
                    "but no time column was found in it; for a model for each file, give --each"
                )
            with handled_by(lambda _: None):
                first = next(table.blocks())
        count = round(len(first.lines) / (first.progress or 1.0))
        channels = [
            Channel(
                name=name,
                rate=schema.rate,
                unit=table.units.get(name, ""),
                count=count,
                optional=name not in schema.signals,
            )
            for name in schema.numbers
        ]
        super().__init__(table.description, channels)

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The samples of some columns."""
        with ExitStack() as stack:
            with handled_by(lambda _: None):  # The first opening gave these warnings.
                table = stack.enter_context(self._open_table())
            table.reading.clock.finds_gaps = False
            places = [table.schema.numbers.index(name) for name in names]
            for block in table.blocks():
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
        self.notes = [f"{file}: {note}" for file, source in files.items() for note in source.notes]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """The samples of some channels. A file with none of them is not read."""
        wanted: dict[str, dict[str, int]] = {}
        for place, name in enumerate(names):
            file, channel = self._origins[name]
            wanted.setdefault(file, {})[channel.name] = place

        def sources() -> dict[str, Iterator[Samples]]:
            return {file: _in_time_order(self._files[file], wanted[file]) for file in wanted}

        with handled_by(lambda _: None):
            check_sources_overlap(sources())
        return merge([_naming_warnings(file, chunks) for file, chunks in sources().items()])


def _naming_warnings(file: str, chunks: Iterator[Samples]) -> Iterator[Samples]:
    def next_chunk() -> Samples | None:
        with handled_by(lambda message: outer(f"{file}: {message}")) as outer:
            return next(chunks, None)

    while (chunk := next_chunk()) is not None:
        yield chunk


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
