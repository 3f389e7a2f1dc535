"""What `read_log` knows about a frame's rows that its cells cannot show.

The marks are plain JSON values in `attrs`, so pandas can copy and save them. They go by the rows'
numbers, so they also hold for a slice of the frame.
"""

import base64
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from nexting.arrays import Bools
from nexting.data.names import is_known, select_columns
from nexting.data.schema import Block


class Marks:
    """Gathers them from the blocks of a log whose columns are `names`."""

    def __init__(self, names: Sequence[str], has_several_files: bool) -> None:
        self._names = names
        self._has_several_files = has_several_files
        self._starts: list[Bools] = []
        self._held: list[Bools] = []
        self._is_resampled = False

    def add(self, block: Block) -> Block:
        """Look at the next block, and return it."""
        self._is_resampled |= block.held is not None
        self._starts.append(block.starts)
        nothing_held = np.broadcast_to(False, block.values.shape)
        self._held.append(nothing_held if block.held is None else block.held)
        return block

    def put_on(self, frame: pd.DataFrame) -> None:
        """Mark the frame of those blocks. One plain table shows all by itself."""
        if not (self._is_resampled or self._has_several_files):
            return
        starts = np.concatenate(self._starts)
        starts[0] = False
        columns = zip(self._names, np.concatenate(self._held).T, strict=True)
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
    columns = list(frame.columns)
    names = select_columns([name for name in targets if is_known(name, columns)], columns)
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
    numbers = frame.index.to_numpy()
    return np.isin(numbers, np.flatnonzero(marked))
