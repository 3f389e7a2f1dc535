"""Reading a file's time column, stamp by stamp, and watching its steps."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from nexting.data.cells import to_number
from nexting.data.clock import UNITS, named_unit
from nexting.data.dates import DAY, either_date, is_iso, to_daytime, to_moment, unordered_date
from nexting.data.roles import Roles
from nexting.errors import InputError

_UNEVEN = 0.5


@dataclass
class TimeColumn:
    """A time column, or a date and a time apart, with what must be remembered to read on.

    Attributes:
        only_date: The one date so far, where it does not show whether the day comes first.
        latest: The latest time of day, in microseconds from the first midnight.
    """

    name: str
    places: tuple[int, ...]
    kind: Literal["number", "date", "daytime"]
    day_first: bool | None = None
    unit: str | None = None
    decimal: str | None = None
    only_date: str | None = None
    latest: int = 0

    @property
    def scale(self) -> float:
        """What turns numbers in a unit given apart into those that the column's name implies."""
        return UNITS[self.unit] / (named_unit(self.name) or 1.0) if self.unit else 1.0

    def number(self, stamp: str) -> float | None:
        """A numeric stamp."""
        value = to_number(stamp, self.decimal)
        return None if value is None or math.isinf(value) else value * self.scale

    def microseconds(self, stamp: str) -> int | None:
        """A date; or a time of day, which runs on past each midnight."""
        if self.kind == "date":
            if self.day_first is None and not is_iso(stamp):
                self._check_order(stamp)
            return to_moment(stamp, self.day_first)
        if (daytime := to_daytime(stamp)) is None:
            return None
        # Take the day that puts it nearest the stamp before.
        self.latest = daytime + DAY * max((self.latest - daytime + DAY // 2) // DAY, 0)
        return self.latest

    def _check_order(self, stamp: str) -> None:
        """Which of day and month comes first does not matter until the date changes."""
        if date := unordered_date(stamp):
            self.only_date = self.only_date or date
            if date != self.only_date:
                raise InputError(either_date(self.only_date))


def irregularities(steps: Any, roles: Roles) -> dict[tuple[str, str], Any]:
    """For each kind of irregular step, whether a step in seconds is one, or which of many are."""
    usual = roles.step or math.nan
    gaps = roles.long_gap(steps)
    back = steps < 0
    uneven = (steps > 0) & (abs(steps - usual) > (_UNEVEN + 0.01) * usual)
    return {
        ("time", "it repeats"): steps == 0,
        ("time", "it runs backward"): back > gaps,
        ("time", "a step is uneven"): uneven > gaps,
        ("gap", "time jumps forward"): gaps & (steps > 0),
        ("gap", "time jumps backward"): gaps & back,
    }
