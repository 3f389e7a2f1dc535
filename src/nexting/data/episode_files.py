"""Several files with the same columns, read one after another as episodes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from nexting.data.log import Log, ReadingState
from nexting.data.log_warnings import handled_by
from nexting.data.schema import Block, Schema

Opener = Callable[[str, ReadingState | None], AbstractContextManager[Log]]


class EpisodeFiles(Log):
    """The first file decides the columns and the rate. Each later one starts an episode."""

    def __init__(self, first: Log, later_paths: Sequence[str], open_file: Opener) -> None:
        self.name = f"{first.name} and {len(later_paths)} more"
        self.description = f"{len(later_paths) + 1} files as episodes; {first.description}"
        self.units = first.units
        self._schema = first.schema
        self._later_paths = later_paths
        self._open_file = open_file
        self._use(first)

    @property
    def schema(self) -> Schema:
        """The first file's."""
        return self._schema

    def position(self, block: Block) -> str:
        """Where the rows after a block begin."""
        return f"{self._file.position(block)} of {self._file.name}"

    def blocks(self) -> Iterator[Block]:
        """The rows of all the files. A warning names its file."""
        yield from self._blocks_of_file(0)
        for number, path in enumerate(self._later_paths, 1):
            earlier = self.reading
            for part in filter(None, (earlier, earlier.before_resampling)):
                part.clock.restart()
            with self._open_file(path, replace(earlier, resampler=None)) as file:
                self._use(file)
                yield from self._blocks_of_file(number)

    def _use(self, file: Log) -> None:
        self._file = file
        self.reading = file.reading
        self.warnings = file.warnings

    def _blocks_of_file(self, number: int) -> Iterator[Block]:
        places = {name: place for place, name in enumerate(self._file.schema.numbers)}
        order = [places.get(name, -1) for name in self._schema.numbers]  # −1: a column of NaN.
        blocks = self._file.blocks()
        while block := self._next_block(blocks):
            values = np.column_stack([block.values, np.full(len(block.values), np.nan)])[:, order]
            progress = (number + block.progress) / (len(self._later_paths) + 1)
            yield block._replace(values=values, progress=progress)

    def _next_block(self, blocks: Iterator[Block]) -> Block | None:
        with handled_by(lambda message: outer(f"{self._file.name}: {message}")) as outer:
            return next(blocks, None)
