"""Joining sources of samples on time, with a bounded number of samples in memory."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from nexting.data.resampling import Samples
from nexting.errors import InputError

Batch = list[Samples]
"""Samples of several sources from one stretch of time. The next batch holds later ones."""

RESET_SECONDS = 2.0
"""A source that runs back by more than this has had its clock reset."""


def merge(sources: Sequence[Iterable[Samples]]) -> Iterator[Batch]:
    """Join sources that are each in time order. One chunk of each is in memory at a time.

    A source whose clock is reset waits until the others have been reset too, or have ended.
    """
    cursors = [_Cursor(source) for source in sources]
    while active := [cursor for cursor in cursors if cursor.chunk is not None]:
        resets = min(cursor.resets for cursor in active)
        current = [cursor for cursor in active if cursor.resets == resets]
        reached = min(cursor.latest for cursor in current)
        batch = [cursor.take(reached) for cursor in current]
        yield [part for part in batch if len(part.seconds)]


def check_sources_overlap(sources: Mapping[str, Iterable[Samples]]) -> None:
    """Refuse sources of which one ends before another begins. Each is read only until then.

    A source with a single stamp, such as a setting, may come before the others.
    """
    cursors = {name: _Cursor(source) for name, source in sources.items()}
    cursors = {name: cursor for name, cursor in cursors.items() if cursor.chunk is not None}
    late = max(cursors, key=lambda name: cursors[name].first, default="")
    for name, cursor in cursors.items():
        while cursor.chunk is not None and cursor.latest < cursors[late].first:
            cursor.take(math.inf)
        if cursor.first < cursor.latest:
            _check_order(name, cursor.latest, late, cursors[late].first)


def check_overlap(spans: Mapping[str, tuple[float, float]], margin: float = 0.0) -> None:
    """Refuse sources of which one ends more than `margin` seconds before another begins."""
    if spans:
        early = min(spans, key=lambda name: spans[name][1])
        late = max(spans, key=lambda name: spans[name][0])
        if spans[early][1] + margin < spans[late][0]:
            _check_order(early, spans[early][1], late, spans[late][0])


def split_at(samples: Samples, seconds: float) -> tuple[Samples, Samples]:
    """The samples that come before the first one later than a time, and the rest."""
    later = samples.seconds > seconds
    end = int(later.argmax()) if later.any() else len(later)
    return _rows(samples, slice(end)), _rows(samples, slice(end, None))


def _check_order(early: str, end: float, late: str, start: float) -> None:
    if end < start:
        raise InputError(
            f"the clocks do not overlap: {early!r} ends at {end:,.3f} s, "
            f"and {late!r} begins at {start:,.3f} s"
        )


def _rows(samples: Samples, rows: slice) -> Samples:
    return Samples(samples.seconds[rows], samples.values[rows], samples.columns)


class _Cursor:
    """The chunk of one source that is in memory.

    Attributes:
        chunk: Its samples that have not been taken, or None once the source has ended.
        resets: How often the source's clock was reset before this chunk.
        first: The source's first stamp.
        latest: Its latest stamp since the last reset, including this chunk.
    """

    def __init__(self, source: Iterable[Samples]) -> None:
        self._runs = _runs(source)
        self.chunk: Samples | None = None
        self.resets = 0
        self.latest = -math.inf
        self._read()
        self.first = math.inf if self.chunk is None else float(self.chunk.seconds[0])

    def take(self, seconds: float) -> Samples:
        """Remove and return the samples up to a time."""
        assert self.chunk is not None
        taken, self.chunk = split_at(self.chunk, seconds)
        if not len(self.chunk.seconds):
            self._read()
        return taken

    def _read(self) -> None:
        self.chunk, is_reset = next(self._runs, (None, False))
        if is_reset:
            self.resets += 1
            self.latest = -math.inf
        if self.chunk is not None:
            self.latest = max(self.latest, float(self.chunk.seconds.max()))


def _runs(source: Iterable[Samples]) -> Iterator[tuple[Samples | None, bool]]:
    """The samples that have stamps, cut at each reset, and whether a reset comes before them."""
    previous = -math.inf
    for chunk in source:
        if not (stamped := np.isfinite(chunk.seconds)).all():
            chunk = Samples(chunk.seconds[stamped], chunk.values[stamped], chunk.columns)
        if not len(chunk.seconds):
            continue
        resets = np.diff(chunk.seconds, prepend=previous) < -RESET_SECONDS
        firsts = sorted({0, *np.flatnonzero(resets).tolist()})
        for first, end in zip(firsts, [*firsts[1:], None], strict=True):
            yield _rows(chunk, slice(first, end)), bool(resets[first])
        previous = float(chunk.seconds[-1])
