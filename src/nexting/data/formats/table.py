"""What the reader of a format is given and what it offers; and tables that are Python objects."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting import checks
from nexting.arrays import Floats
from nexting.data.cells import cells_of
from nexting.data.decoding import Chunk
from nexting.data.log_warnings import WarningCounter
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import SAMPLE_ROWS, Sample, Schema
from nexting.errors import InputError

MAX_COLUMNS = 10_000
CHUNK_ROWS = 20_000
CHUNK_CELLS = 1_000_000


class TableFile(NamedTuple):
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


class TableReader(Protocol):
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


class FrameReader:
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


# Frames, arrays and rows from Python

_TIME_TYPES = (pd.Timestamp, pd.Timedelta)


def is_table(given: object) -> bool:
    """Whether `as_frame` takes this as many rows."""
    return isinstance(given, pd.DataFrame | pd.Series | np.ndarray) or hasattr(given, "to_pandas")


def as_frame(given: Any, names: Sequence[str] | None) -> pd.DataFrame:
    """A frame whose columns have distinct text names. An index of times becomes a column too.

    Args:
        given: A frame; an Arrow or Polars table; or an array whose columns are `names`.
    """
    if hasattr(given, "to_pandas"):
        given = given.to_pandas()
    if isinstance(given, pd.Series) and given.name is not None:
        given = given.to_frame()
    if isinstance(given, np.ndarray) and given.dtype.names:
        given = pd.DataFrame(given)
    if not isinstance(given, pd.DataFrame):
        return pd.DataFrame(_as_array("frame", given, names, 2), columns=list(names or ()))
    frame = given if all(isinstance(name, str) for name in given) else given.rename(columns=str)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"two columns are named {twice!r}; rename or drop one")
    if frame.index.dtype.kind in "mM" and (time := str(frame.index.name or "time")) not in frame:
        frame = frame.copy(deep=False)
        frame[time] = frame.index
    return frame


def as_row(given: Any, names: Sequence[str] | None) -> Mapping[Any, Any]:
    """A row's cells by column. As in `as_frame`, an index is kept only if it is a time.

    Args:
        given: A mapping, a series or a named tuple; or an array whose entries are `names`.
    """
    if isinstance(given, Mapping):
        return given
    if isinstance(given, pd.Series):
        return _with_index(given.to_dict(), given.name)
    if hasattr(given, "_asdict"):
        row = dict(given._asdict())
        is_from_pandas = type(given).__name__ == "Pandas" or type(given).__module__.startswith(
            "pandas"
        )
        return _with_index(row, row.pop("Index", None)) if is_from_pandas else row
    return dict(zip(names or (), _as_array("row", given, names, 1).tolist(), strict=True))


def frame_sample(frame: pd.DataFrame) -> Sample:
    """A frame's first rows."""
    first_rows = frame.iloc[:SAMPLE_ROWS]
    columns = [cells_of(column) for _, column in first_rows.items()]
    return Sample(list(frame.columns), columns, read_all=lambda _: [_LazyColumns(frame)])


def frame_chunk(frame: pd.DataFrame) -> Chunk:
    """A whole frame as one chunk. Only the columns that are used are converted."""
    return Chunk(_LazyColumns(frame), frame.index, frame=frame)


def frame_table(frame: pd.DataFrame) -> TableReader:
    """A frame as a table, whose rows are numbered from 0."""
    size = chunk_rows(frame.shape[1])
    numbered = frame.reset_index(drop=True)
    pieces = (numbered.iloc[first : first + size] for first in range(0, len(frame), size))
    table = FrameReader(pieces, "a frame", "row")
    table.sample = table.sample._replace(read_all=lambda _: [_LazyColumns(frame)])
    return table


class _LazyColumns(dict[int, NDArray[Any]]):
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    def __missing__(self, place: int) -> NDArray[Any]:
        return cells_of(self._frame[self._frame.columns[place]])


def _with_index(row: dict[Any, Any], index: object) -> dict[Any, Any]:
    if isinstance(index, _TIME_TYPES):
        row.setdefault("time", index)
    return row


def _as_array(what: str, given: object, names: Sequence[str] | None, ndim: int) -> Floats:
    kind = "a DataFrame" if ndim == 2 else "a dict"
    if names is None:
        raise InputError(f"{what} has no column names; give {kind}, or name them with inputs=")
    array = checks.floats(what, given)
    if array.ndim != ndim or array.shape[-1] != len(names):
        raise InputError(
            f"{what} has shape {array.shape}; give {kind}, or {len(names)} values a row: "
            f"{reprlib.repr(list(names))}"
        )
    return array
