"""Horizons: a number of rows, or a duration where the rate is known."""

import numbers
import re
import reprlib
from dataclasses import dataclass

from nexting.errors import InputError

MAX_HORIZON = 10_000_000  # rows

_SECONDS = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_FORM = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *(ms|s|min|h|d|)", re.ASCII)


@dataclass(frozen=True)
class Horizon:
    """An amount of rows, or of a unit of time. `label` is how it appears in a prediction's name."""

    label: str
    amount: float
    unit: str

    @classmethod
    def parse(cls, given: object) -> "Horizon":
        """Read a number, or text such as `33` or `250ms`.

        >>> Horizon.parse("0.25s").rows(rate=40), Horizon.parse(33.0).label
        (10.0, '33')
        """
        is_number = isinstance(given, numbers.Real) and not isinstance(given, bool)
        if isinstance(given, int) and abs(given) > 1e30:  # It may be too long even to print.
            raise InputError(f"a horizon must be from 1 to {MAX_HORIZON:,} rows")
        text = str(given).removesuffix(".0") if is_number else given
        found = _FORM.fullmatch(text.strip()) if isinstance(text, str) and len(text) < 64 else None
        if not found:
            raise InputError(
                f"horizon {reprlib.repr(given)} is neither a number of rows nor a duration; "
                f"write one like 33 or 0.5s (units: {', '.join(_SECONDS)})"
            )
        horizon = cls(found[1] + found[2], float(found[1]), found[2])
        if not horizon.unit:
            horizon.rows(None)
        elif horizon.amount <= 0:
            raise InputError(f"horizon {horizon.label} must be longer than 0")
        return horizon

    def rows(self, rate: float | None) -> float:
        """The length in rows, which need not be whole. The discount is 1 − 1/rows."""
        rows, length = self.amount, f"horizon {self.label} is"
        if self.unit:
            if rate is None:
                raise InputError(
                    f"{length} a duration, and the rate is not known; "
                    "give the rate (--rate), a time column (--time), or a number of rows"
                )
            # A rate measured from time stamps carries their rounding, which should not show.
            rows = float(f"{self.amount * _SECONDS[self.unit] * rate:.6g}")
            length += f" {rows:g} rows at {rate:g} Hz,"
        if rows < 1:
            raise InputError(f"{length} below 1; it must be at least 1 row")
        if rows > MAX_HORIZON:
            raise InputError(f"{length} past the limit of {MAX_HORIZON:,} rows")
        return rows
