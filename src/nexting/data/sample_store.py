"""Samples that come in any order, kept in a temporary file and given back in time order."""

import math
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from nexting.arrays import Bools

RECORD = np.dtype([("seconds", "f8"), ("value", "f8"), ("signal", "i4")])
"""One sample. `signal` is a number that stands for its signal's name."""


class _Run(NamedTuple):
    """Records that are sorted by time."""

    first: float  # seconds
    offset: int  # bytes
    size: int  # bytes


class SampleStore:
    """An external merge sort. Only the runs that overlap in time are in memory together."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._runs: list[_Run] = []

    def add(self, records: Any) -> None:
        """Store some `RECORD`s."""
        if len(records):
            records = _by_time(records)
            self._runs.append(_Run(records["seconds"][0], self._file.tell(), records.nbytes))
            self._file.write(records.tobytes())

    def in_time_order(self, is_wanted: Bools) -> Iterator[Any]:
        """The records of some signals, in pieces. Those with equal stamps keep their order."""
        runs = sorted(self._runs)
        next_firsts = [*(run.first for run in runs[1:]), math.inf]
        held: dict[int, Any] = {}
        for run, next_first in zip(runs, next_firsts, strict=False):
            self._file.seek(run.offset)
            records = np.frombuffer(self._file.read(run.size), RECORD)
            held[run.offset] = records[is_wanted[records["signal"]]]
            finished = []
            for offset, records in sorted(held.items()):
                end = np.searchsorted(records["seconds"], next_first)
                finished.append(records[:end])
                held[offset] = records[end:]
            held = {offset: records for offset, records in held.items() if len(records)}
            yield _by_time(np.concatenate(finished))


def _by_time(records: Any) -> Any:
    return records.take(np.argsort(records["seconds"], kind="stable"))
