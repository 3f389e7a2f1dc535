"""What a format's adapter offers."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, NamedTuple, Protocol

import numpy as np
import pandas as pd

from nexting.data.column_numbers import cells_of
from nexting.data.decoding import Chunk
from nexting.data.log_warnings import WarningCounter
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import SAMPLE_ROWS, Sample, Schema
from nexting.errors import InputError

MAX_COLUMNS = 10_000
CHUNK_ROWS = 20_000
CHUNK_CELLS = 1_000_000


class Source(NamedTuple):
    """What an adapter is given.

    Attributes:
        stream: The open file. For a folder it is empty.
        warnings: Where it counts the lines that it skips.
    """

    path: str
    stream: IO[bytes]
    options: ReadOptions
    request: Request
    warnings: WarningCounter


class Table(Protocol):
    """A table's cells. Where its format has types, the cells keep them.

    Attributes:
        description: The format and layout, in words.
        place: The word for a row's position: `line` or `row`.
    """

    description: str
    place: str
    sample: Sample

    def chunks(self, schema: Schema) -> Iterator[Chunk]:
        """All the rows, those of the sample too. No chunk is empty."""


class FrameTable:
    """A table that comes as frames with the same columns, each indexed by its rows' positions."""

    def __init__(self, frames: Iterator[pd.DataFrame], description: str, place: str) -> None:
        head: list[pd.DataFrame] = []
        while sum(map(len, head)) < SAMPLE_ROWS and (frame := next(frames, None)) is not None:
            head.append(frame)
        if not sum(map(len, head)):
            raise InputError("it holds no rows")
        check_width(head[0].shape[1])
        first_rows = pd.concat([frame.iloc[:SAMPLE_ROWS] for frame in head]).iloc[:SAMPLE_ROWS]
        header = [" ".join(str(name).split("\n")).strip() for name in first_rows.columns]
        self.description = description
        self.place = place
        self.sample = Sample(header, [cells_of(column) for _, column in first_rows.items()])
        self._frames = chain(head, frames)

    def chunks(self, schema: Schema) -> Iterator[Chunk]:
        """All the rows."""
        for frame in self._frames:
            if len(frame):
                columns = [cells_of(column) for _, column in frame.items()]
                yield Chunk(columns, np.array(frame.index), frame=frame)


def numbered(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The frames, with their rows numbered from 1."""
    first = 1
    for frame in frames:
        yield frame.set_axis(range(first, first + len(frame)))
        first += len(frame)


def chunk_rows(width: int) -> int:
    """How many rows of this width make a chunk."""
    return min(CHUNK_ROWS, CHUNK_CELLS // max(width, 1))


def check_width(count: int) -> None:
    """Refuse a table that is too wide."""
    if count > MAX_COLUMNS:
        raise InputError(
            f"it has {count:,} columns, past the limit of {MAX_COLUMNS:,}; "
            "a log has one column for each signal and one row for each step"
        )


@contextmanager
def reading_as(format_name: str) -> Iterator[None]:
    """Turn another library's failure on a damaged file into a refusal."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0].partition(". ")[0][:100]
        raise InputError(
            f"it is not {format_name} ({reason}); if it is text, name it .csv"
        ) from error
