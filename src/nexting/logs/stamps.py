"""Reading a file's time column, stamp by stamp, and watching its steps."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.errors import InputError
from nexting.logs.cells import to_number
from nexting.logs.clock import UNITS, named_unit
from nexting.logs.dates import DAY, either_date, to_daytime, to_moment, unordered_date
from nexting.logs.findings import Findings
from nexting.logs.roles import Roles

_UNEVEN = 0.5


@dataclass
class TimeColumn:
    """A time column, or a date and a time apart, with what must be remembered to read on."""

    name: str
    places: tuple[int, ...]
    kind: Literal["number", "date", "daytime"]
    day_first: bool | None = None
    unit: str | None = None
    decimal: str | None = None
    _only_date: str | None = None
    _daytime: int = 0
    _midnights: int = 0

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
            if self.day_first is None and stamp[4:5] != "-":
                self._check_order(stamp)
            return to_moment(stamp, self.day_first)
        if (daytime := to_daytime(stamp)) is None:
            return None
        self._midnights += daytime < self._daytime - DAY // 2 and self._daytime < DAY
        self._daytime = daytime
        return daytime + self._midnights * DAY

    def _check_order(self, stamp: str) -> None:
        """Which of day and month comes first does not matter until the date changes."""
        if date := unordered_date(stamp):
            self._only_date = self._only_date or date
            if date != self._only_date:
                raise InputError(either_date(self._only_date))


def irregularities(steps: Floats | float, roles: Roles) -> dict[tuple[str, str], object]:
    """For each kind of irregular step, whether a step in seconds is one, or which of many are."""
    usual = roles.step or math.nan
    gaps = roles.long_gap(steps)
    uneven = (steps > 0) & (abs(steps - usual) > (_UNEVEN + 0.01) * usual)
    return {
        ("time", "it repeats"): steps == 0,
        ("time", "it runs backward"): steps < 0,
        ("time", "a step is uneven"): uneven > gaps,
        ("gap", "time jumps"): gaps,
    }


def note_steps(steps: Floats, lines: Ints, roles: Roles, findings: Findings) -> None:
    """Count the irregular ones among the steps into some lines."""
    for (topic, what), odd in irregularities(steps, roles).items():
        if len(found := np.flatnonzero(np.asarray(odd))):
            findings.add(topic, what, int(lines[found[0]]), len(found))
