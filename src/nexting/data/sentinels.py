"""Values such as 99 or −999, which loggers write where they have no measurement."""

import numpy as np

from nexting.arrays import Floats
from nexting.data.log_warnings import warn
from nexting.data.schema import Schema

_NINES = [99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999]
_SENTINELS = np.array([sign * nines for nines in _NINES for sign in (1, -1)])
_LEAST_SHARE = 0.01  # Of a column's rows.


class SentinelCounter:
    """Warns of such a value where it is common, and further from the others than their range."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._n_rows = 0
        self._counts: dict[tuple[int, float], int] = {}
        self._lowest = np.full(len(schema.numbers), np.nan)
        self._highest = np.full(len(schema.numbers), np.nan)

    def add(self, values: Floats) -> None:
        """Take in further rows. A sentinel that matters is the lowest or the highest value."""
        self._n_rows += len(values)
        lowest = np.fmin.reduce(values)
        highest = np.fmax.reduce(values)
        for column in np.flatnonzero(np.isin(lowest, _SENTINELS) | np.isin(highest, _SENTINELS)):
            others = values[:, column]
            for sentinel in _SENTINELS[np.isin(_SENTINELS, [lowest[column], highest[column]])]:
                key = (int(column), float(sentinel))
                self._counts[key] = self._counts.get(key, 0) + int((others == sentinel).sum())
                others = others[others != sentinel]
            lowest[column] = np.fmin.reduce(others, initial=np.nan)
            highest[column] = np.fmax.reduce(others, initial=np.nan)
        self._lowest = np.fmin(self._lowest, lowest)
        self._highest = np.fmax(self._highest, highest)

    def report(self) -> None:
        """Warn of each signal's sentinel."""
        for (column, sentinel), count in self._counts.items():
            name = self._schema.numbers[column]
            lowest = self._lowest[column]
            highest = self._highest[column]
            is_far = max(sentinel - highest, lowest - sentinel) > highest - lowest > 0
            if (
                is_far
                and count >= max(_LEAST_SHARE * self._n_rows, 2)
                and name in self._schema.signals
            ):
                warn(
                    f"{name!r} is {sentinel:g} on {count:,} of {self._n_rows:,} rows, far from its "
                    f"other values; if that means no value, give --missing={sentinel:g}"
                )
