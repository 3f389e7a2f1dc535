"""Choosing, as a stream goes by, one stretch of it to show row by row."""

from collections.abc import Callable

import numpy as np

from nexting.arrays import Floats

_HORIZONS_SHOWN = 20
_FEWEST_ROWS = 200
_MOST_ROWS = 20_000


class CloseUp:
    """A late stretch in which the signal moved a lot. How well it was predicted plays no part.

    The stream is cut into equal stretches. Each is rated by persistence's median error in it,
    times the row on which it ends. For a chance the mean is used, because most errors are 0.
    """

    def __init__(self, horizon: float, is_chance: bool = False) -> None:
        self._average: Callable[..., Floats] = np.mean if is_chance else np.median
        self._length = int(np.clip(_HORIZONS_SHOWN * horizon, _FEWEST_ROWS, _MOST_ROWS))
        self._waiting: Floats | None = None
        self._start = 0
        self._rating = -1.0
        self.first_row = 0
        self.values: Floats = np.empty((0, 0))

    def add(self, values: Floats) -> None:
        """Take in the next rows. The last column is persistence's error."""
        rows = values if self._waiting is None else np.concatenate([self._waiting, values])
        n_whole = len(rows) // self._length
        if n_whole:
            self._keep_best(rows[: n_whole * self._length].reshape(n_whole, self._length, -1))
        elif self._start == 0:
            self.values = rows
        self._start += n_whole * self._length
        self._waiting = rows[n_whole * self._length :].copy()

    def _keep_best(self, stretches: Floats) -> None:
        ends = self._start + self._length * np.arange(1, len(stretches) + 1)
        ratings = self._average(np.nan_to_num(stretches[:, :, -1]), axis=1) * ends
        best = int(ratings.argmax())
        if ratings[best] > self._rating:
            self._rating = ratings[best]
            self.first_row = int(ends[best]) - self._length
            self.values = stretches[best].copy()
