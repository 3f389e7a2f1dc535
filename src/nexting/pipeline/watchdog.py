"""The watchdog: an alarm of the kind `no data`, while a live stream is silent."""

import math
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from nexting.data.schema import Block
from nexting.pipeline.outputs import Run
from nexting.prediction.alarms.log import Alarm, AlarmEvent

SILENT_STEPS = 10
LEAST_SILENCE = 5.0  # seconds
FIRST_SILENCE = 60.0  # seconds, while the usual step is not known
_CHECK_INTERVAL = 0.1  # seconds
_STEPS_KEPT = 101


class Watchdog:
    """Announces a silence from a thread of its own, and its end when the next row comes.

    Only the time spent waiting for a row counts. So a run that compiles, or whose reader is slow,
    is not taken for a silent stream.
    """

    def __init__(self, run: Run, announce: Callable[[AlarmEvent], None]) -> None:
        self._run = run
        self._announce = announce
        self._lock = threading.Lock()
        self._is_closed = threading.Event()
        self._waiting_since: float | None = None
        self._alarm: Alarm | None = None
        self._last_block: Block | None = None
        self._last_arrival = math.nan
        self._clock_steps: deque[float] = deque(maxlen=_STEPS_KEPT)
        self._arrival_steps: deque[float] = deque(maxlen=_STEPS_KEPT)
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        """Begin to watch."""
        self._thread.start()

    def close(self) -> None:
        """Stop watching. An alarm that is on stays on."""
        self._is_closed.set()
        if self._thread.is_alive():
            self._thread.join()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count the time in this block as silence."""
        self._waiting_since = time.monotonic()
        try:
            yield
        finally:
            self._stop_waiting()

    def watching(self, blocks: Iterable[Block]) -> Iterable[Block]:
        """The blocks. Once it has started, the time between them is counted as silence."""
        return self._timed(blocks) if self._thread.is_alive() else blocks

    def _timed(self, blocks: Iterable[Block]) -> Iterator[Block]:
        self._waiting_since = time.monotonic()
        for block in blocks:
            self._stop_waiting()
            self._note_arrival(block)
            yield block
            self._waiting_since = time.monotonic()
        self._stop_waiting()

    def _stop_waiting(self) -> None:
        with self._lock:
            self._waiting_since = None

    def _note_arrival(self, block: Block) -> None:
        now = time.monotonic()
        if self._last_block:
            self._arrival_steps.append(now - self._last_arrival)
            if (step := block.seconds[0] - self._last_block.seconds[-1]) > 0:
                self._clock_steps.append(step)
        self._last_arrival = now
        self._last_block = block
        if self._alarm:
            row = self._run.board.rows
            stamp = _stamp(block, 0)
            alarm = replace(self._alarm, end_row=row, end=stamp, ended="recovered")
            self._alarm = None
            self._announce(AlarmEvent("end", row, stamp, alarm))

    def _watch(self) -> None:
        while not self._is_closed.wait(_CHECK_INTERVAL):
            with self._lock:
                since = self._waiting_since
                if since is None or self._alarm:
                    continue
                silence = time.monotonic() - since
                if silence >= LEAST_SILENCE and silence >= self._allowed_silence():
                    self._raise_alarm()

    def _allowed_silence(self) -> float:
        """The usual step comes from the rate, or else the rows' clock, or else their arrivals."""
        run = self._run
        rate = run.job.options.resample or run.job.options.rate or run.predictor._resolved()["rate"]
        if rate:
            return SILENT_STEPS / float(rate)
        steps = self._clock_steps or self._arrival_steps
        return SILENT_STEPS * statistics.median(steps) if steps else FIRST_SILENCE

    def _raise_alarm(self) -> None:
        """It starts at the last row that came, and blames every target."""
        run = self._run
        row = max(run.board.rows - 1, 0) if self._last_block else 0
        stamp = _stamp(self._last_block, -1) if self._last_block else None
        signals = tuple(run.predictor._settings.targets or run.predictor.names)
        self._alarm = Alarm(row, row, stamp, stamp, signals[0], "no data", signals)
        self._announce(AlarmEvent("start", row, stamp, self._alarm))


def _stamp(block: Block, row: int) -> str | None:
    stamps = block.stamp_texts()
    return stamps[row] if stamps else None
