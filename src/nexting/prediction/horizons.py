"""Lengths of time, as users write them: a number of rows, or a duration such as `250ms`."""

import numbers
import re
import reprlib
from dataclasses import dataclass

from nexting.errors import InputError

MAX_HORIZON = 10_000_000  # rows

_SECONDS = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_FORM = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *(ms|s|min|h|d|)", re.ASCII)
_LONGEST_TEXT = 63  # characters


@dataclass(frozen=True)
class Horizon:
    """An amount of rows, or of a unit of time.

    Attributes:
        label: How it appears in a prediction's name.
        setting: The setting that it was given for. Errors name it.
        limit: The most rows that it may have.
    """

    label: str
    amount: float
    unit: str
    setting: str = "horizon"
    limit: float = MAX_HORIZON

    @classmethod
    def parse(
        cls, given: object, setting: str = "horizon", limit: float = MAX_HORIZON
    ) -> "Horizon":
        """Read a number, or text such as `33` or `250ms`.

        >>> Horizon.parse("0.25s").rows(rate=40), Horizon.parse(33.0).label
        (10.0, '33')
        """
        if isinstance(given, int) and abs(given) > 1e30:  # It may be too long even to print.
            raise InputError(f"{setting} must be from 1 to {limit:,.0f} rows")
        is_number = isinstance(given, numbers.Real) and not isinstance(given, bool)
        text = str(given).removesuffix(".0") if is_number else given
        found = None
        if isinstance(text, str) and len(text) <= _LONGEST_TEXT:
            found = _FORM.fullmatch(text.strip())
        if not found:
            raise InputError(
                f"{setting} {reprlib.repr(given)} is neither a number of rows nor a duration; "
                f"write one like 33 or 0.5s (units: {', '.join(_SECONDS)})"
            )
        amount, unit = found.groups()
        horizon = cls(amount + unit, float(amount), unit, setting, limit)
        if not horizon.unit:
            horizon.rows(None)
        elif horizon.amount <= 0:
            raise InputError(f"{setting} {horizon.label} must be longer than 0")
        return horizon

    def rows(self, rate: float | None) -> float:
        """The length in rows, which need not be whole."""
        rows = self.amount
        subject = f"{self.setting} {self.label} is"
        if self.unit:
            if rate is None:
                raise InputError(
                    f"{subject} a duration, and the rate is not known; "
                    "give the rate (--rate), a number of rows, "
                    "or, for a file, its time column (--time)"
                )
            # A rate measured from time stamps carries their rounding, which should not show.
            rows = float(f"{self.amount * _SECONDS[self.unit] * rate:.6g}")
            subject += f" {rows:g} rows at {rate:g} Hz,"
        if rows < 1:
            raise InputError(f"{subject} below 1; it must be at least 1 row")
        if rows > self.limit:
            raise InputError(f"{subject} past the limit of {self.limit:,.0f} rows")
        return rows

    def whole_rows(self, rate: float | None) -> int:
        """The length in whole rows. A duration is rounded to the nearest row.

        >>> Horizon.parse("0.5s").whole_rows(rate=93.7)
        47
        """
        rows = self.rows(rate)
        if not self.unit and not rows.is_integer():
            raise InputError(f"{self.setting} {self.label} must be a whole number of rows")
        return int(rows + 0.5)
