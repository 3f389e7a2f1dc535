"""The chance that a signal passes a limit soon: `force>2500 within 0.5s`."""

import math
import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.errors import InputError
from nexting.prediction.baselines import Baseline, EventRules
from nexting.prediction.horizons import Horizon
from nexting.prediction.targets.ahead import ValueAhead, any_within
from nexting.prediction.targets.prediction import Prediction
from nexting.prediction.uncertainty.goals import PEAK, Goal

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)


class Limit(NamedTuple):
    """A value is past the limit if `sign * value > sign * level`.

    Attributes:
        label: How it appears in a prediction's name.
        sign: 1 for an upper limit, and −1 for a lower one.
    """

    label: str
    column: str
    sign: float
    level: float

    @classmethod
    def parse(cls, given: object) -> "Limit":
        """Read text such as `force>2500` or `battery < 11.5`.

        >>> Limit.parse("battery < 11.5")
        Limit(label='battery<11.5', column='battery', sign=-1.0, level=11.5)
        """
        text = given if isinstance(given, str) else ""
        at = max(text.rfind(">"), text.rfind("<"), 0)
        column = text[:at].strip()
        number = text[at + 1 :].strip()
        if not (column and _NUMBER.fullmatch(number) and math.isfinite(float(number))):
            raise InputError(
                f"limit {reprlib.repr(given)} cannot be read; write a column, > or <, and a "
                "number, in quotes, like 'force>2500'"
            )
        sign = 1.0 if text[at] == ">" else -1.0
        return cls(column + text[at] + number, column, sign, float(number))

    def is_past(self, signal: Floats) -> Bools:
        """Where a signal is past the limit. A missing value is not."""
        return self.sign * signal > self.sign * self.level


@dataclass(frozen=True)
class LimitChance(Prediction):
    """The probability that any of y[t + 1], ..., y[t + n] is past the limit.

    A row is scored if those n rows lie in its episode, and at least one of them has a value.
    """

    limit: Limit = field(kw_only=True)

    realised_name = "passed"
    is_chance = True

    @classmethod
    def asked(cls, limits: Sequence[str], aheads: Sequence[str]) -> list[Prediction]:
        """Each limit at each time ahead."""
        return [
            cls(f"{limit.label} within {n}", limit.column, n, limit=limit)
            for limit in map(Limit.parse, limits)
            for n in aheads
        ]

    def at_rate(self, rate: float | None) -> Self:
        return replace(self, rows=Horizon.parse(self.horizon, "ahead").whole_rows(rate))

    @property
    def labels(self) -> tuple[str, str]:
        return self.limit.label, f"within {self.horizon}"

    @property
    def rows_to_score(self) -> int:
        return int(self.rows)

    @property
    def source_name(self) -> str:
        return ValueAhead.asked([str(self.target)], [str(self.horizon)])[0].name

    def goal(self, signal: int, source: int) -> Goal:
        return Goal(PEAK, signal, self.rows, source, self.limit.sign, self.limit.level)

    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        n = self.rows_to_score
        passed = any_within(self.limit.is_past(signal), n)
        is_known = any_within(~np.isnan(signal), n) & ~any_within(cuts, n)
        realised = np.full(len(signal), np.nan)
        realised[: len(passed)] = np.where(is_known, passed, np.nan)
        return realised, len(passed)

    def baselines(self, rate: float | None) -> list[Baseline]:
        return [EventRules(self.limit.sign, self.limit.level, self.rows_to_score)]
