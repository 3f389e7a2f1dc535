"""What the reader of a format is given, and what it offers."""

from collections.abc import Iterator
from itertools import chain
from typing import IO, NamedTuple, Self

import numpy as np
import pandas as pd

from nexting.arrays import Bools
from nexting.data.cells import cells_of
from nexting.data.log_warnings import WarningCounter
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import SAMPLE_ROWS, Chunk, Sample, Schema
from nexting.errors import InputError

MAX_COLUMNS = 10_000
CHUNK_ROWS = 20_000
CHUNK_CELLS = 1_000_000


class TableFile(NamedTuple):
    """What a reader is given.

    Attributes:
        stream: The open file. For a folder it is empty.
        warnings: Where it counts the lines that it skips.
    """

    path: str
    stream: IO[bytes]
    options: ReadOptions
    request: Request
    warnings: WarningCounter


class TableReader:
    """A table's cells. Where its format has types, the cells keep them.

    Attributes:
        description: The format and layout, in words.
        place: The word for a row's position: `line` or `row`.
        most_rows: An upper bound on the number of rows, if one is known.
        marked_starts: For each row of a frame, whether `read_log` marked it as a start.
    """

    description: str
    place = "line"
    sample: Sample
    most_rows: int | None = None
    marked_starts: Bools | None = None

    def chunks(self, schema: Schema) -> Iterator[Chunk]:
        """All the rows, those of the sample too. No chunk is empty."""
        raise NotImplementedError


class FrameReader(TableReader):
    """A table that comes as frames with the same columns, each indexed by its rows' positions."""

    def __init__(self, frames: Iterator[pd.DataFrame], description: str, place: str) -> None:
        head: list[pd.DataFrame] = []
        while sum(map(len, head)) < SAMPLE_ROWS and (frame := next(frames, None)) is not None:
            head.append(frame)
        if not sum(map(len, head)):
            raise InputError("it holds no rows")
        check_width(head[0].shape[1])
        first_rows = pd.concat([frame.iloc[:SAMPLE_ROWS] for frame in head]).iloc[:SAMPLE_ROWS]
        header = [str(name).replace("\n", " ").strip() for name in first_rows.columns]
        self.description = description
        self.place = place
        self.sample = Sample(header, [cells_of(column) for _, column in first_rows.items()])
        self._frames = chain(head, frames)

    @classmethod
    def whole(cls, frame: pd.DataFrame, description: str) -> Self:
        """A table that is in memory as one frame."""
        pieces = (frame.iloc[rows] for rows in row_ranges(len(frame), chunk_rows(frame.shape[1])))
        table = cls(pieces, description, "row")
        table.most_rows = len(frame)
        return table

    def chunks(self, schema: Schema) -> Iterator[Chunk]:
        n_rows = 0
        for frame in filter(len, self._frames):
            n_rows += len(frame)
            columns = [cells_of(column) for _, column in frame.items()]
            progress = n_rows / self.most_rows if self.most_rows else 0.0
            yield Chunk(columns, np.array(frame.index), progress, frame)


def chunk_rows(width: int) -> int:
    """How many rows of this width make a chunk."""
    return min(CHUNK_ROWS, CHUNK_CELLS // max(width, 1))


def row_ranges(n_rows: int, size: int) -> Iterator[slice]:
    """The rows of each chunk. A chunk has at least one."""
    size = max(size, 1)
    return (slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size))


def check_width(count: int) -> None:
    """Refuse a table that is too wide."""
    if count > MAX_COLUMNS:
        raise InputError(
            f"it has {count:,} columns, past the limit of {MAX_COLUMNS:,}; "
            "a log has one column for each signal and one row for each step"
        )
