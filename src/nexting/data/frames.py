"""Frames, arrays and rows from Python as tables, and the marks that `read_log` puts on a frame."""

import base64
import reprlib
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting import checks
from nexting.arrays import Bools, Floats
from nexting.data.cells import cells_of
from nexting.data.names import select_known
from nexting.data.schema import SAMPLE_ROWS, Chunk, Sample
from nexting.errors import InputError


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
        kind = type(given)
        is_from_pandas = kind.__name__ == "Pandas" or kind.__module__.startswith("pandas")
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


class _LazyColumns(dict[int, NDArray[Any]]):
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    def __missing__(self, place: int) -> NDArray[Any]:
        return cells_of(self._frame[self._frame.columns[place]])


def _with_index(row: dict[Any, Any], index: object) -> dict[Any, Any]:
    if isinstance(index, pd.Timestamp | pd.Timedelta):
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


# Marks hold what a frame's cells cannot show. They are plain JSON values in `attrs`, so pandas can
# copy and save them. They go by the rows' numbers, so they also hold for a slice of the frame.


def put_marks(
    frame: pd.DataFrame, marks: Sequence[tuple[Bools, Bools | None]], names: Sequence[str]
) -> None:
    """Note the `starts` and the `held` values of each block, whose columns are `names`."""
    starts = np.concatenate([rows for rows, _ in marks])
    starts[0] = False
    is_held = [np.zeros((len(rows), len(names)), bool) if h is None else h for rows, h in marks]
    columns = zip(names, np.concatenate(is_held).T, strict=True)
    held = {name: _packed(rows) for name, rows in columns if name in frame and rows.any()}
    if held or starts.any():
        frame.attrs["marks"] = {"rows": len(frame), "starts": _packed(starts), "held": held}


def marked_starts(frame: pd.DataFrame) -> Bools:
    """For each row, whether it was marked as the start of an episode."""
    if "marks" not in frame.attrs:
        return np.zeros(len(frame), bool)
    return _unpacked(frame.attrs["marks"]["starts"], frame)


def without_held(frame: pd.DataFrame, targets: Iterable[str]) -> pd.DataFrame:
    """The frame with NaN for each held value of some columns, given by names or patterns."""
    held = frame.attrs.get("marks", {}).get("held")
    if not held:
        return frame
    names = select_known(targets, list(frame.columns))
    masked = frame.copy(deep=False)
    for name in [name for name in names if name in held and frame[name].dtype.kind == "f"]:
        values = frame[name].to_numpy(float, na_value=np.nan)
        repeats = np.diff(values, prepend=values[:1]) == 0  # The user may have changed the frame.
        masked[name] = np.where(_unpacked(held[name], frame) & repeats, np.nan, values)
    return masked


def _packed(rows: Bools) -> str:
    return base64.b64encode(zlib.compress(np.packbits(rows).tobytes())).decode()


def _unpacked(text: str, frame: pd.DataFrame) -> Bools:
    bits = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    marked = np.unpackbits(bits, count=frame.attrs["marks"]["rows"]).astype(bool)
    if len(frame) == len(marked):
        return marked
    if frame.index.dtype.kind not in "iu":
        return np.zeros(len(frame), bool)
    return np.isin(frame.index, np.flatnonzero(marked))
