"""The watched values and those that were expected, kept in bounded memory for the report."""

import numpy as np

from nexting.arrays import Floats
from nexting.prediction.history import Bins
from nexting.state import Records

N_CLOSE_UPS = 12
ROWS_BEFORE = 100  # an alarm's start, in its close-up
ROWS_AFTER = 200

_MOST_BINS = 3000
_BATCH = 1024  # rows


class Traces:
    """Each has two series for every signal: its values, and then what was expected of them.

    Attributes:
        whole: The whole run.
        close_ups: For the latest alarms, by number: the first row, and the series row by row.
    """

    def __init__(self, n_signals: int) -> None:
        self.whole = Bins(2 * n_signals, most=_MOST_BINS)
        self.close_ups: dict[int, tuple[int, Floats]] = {}
        self._recent: Floats = np.empty((0, 2 * n_signals))
        self._waiting: list[Floats] = []
        self._n_waiting = 0

    def mark(self, number: int, start_row: int) -> None:
        """Keep a close-up of an alarm that starts in the rows that are added next."""
        self.close_ups[number] = max(start_row - ROWS_BEFORE, 0), np.empty(0)
        if len(self.close_ups) > N_CLOSE_UPS:
            del self.close_ups[next(iter(self.close_ups))]

    def add(self, watched: Records) -> None:
        """Take in the detector's next rows."""
        pairs = np.stack([watched["value"], watched["expected"]], axis=2)
        self._waiting.append(pairs.reshape(len(watched), -1))
        self._n_waiting += len(watched)
        if self._n_waiting >= _BATCH:
            self.flush()

    def flush(self) -> None:
        """Bring the attributes up to the last row."""
        if not self._waiting:
            return
        rows = np.concatenate([self._recent, *self._waiting])
        offset = self.whole.rows - len(self._recent)
        self.whole.add(rows[len(self._recent) :])
        length = ROWS_BEFORE + ROWS_AFTER
        for number, (first, _) in self.close_ups.items():
            if first >= offset:
                self.close_ups[number] = first, rows[first - offset :][:length].copy()
        self._recent = rows[-length:].copy()
        self._waiting = []
        self._n_waiting = 0
