"""The kinds of thing to predict, and what a perfect prediction of each would have been.

A kind is a subclass of `Prediction`. It gives its output names, its realised value, and the simple
rules that it is compared with. To add a kind, write such a class, and list it in `Settings.asked`.
"""

import math
import re
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.compiled import kernel
from nexting.errors import InputError
from nexting.prediction.baselines import (
    Baseline,
    EventRules,
    MeanSoFar,
    MovingAverages,
    Persistence,
    seasons,
)
from nexting.prediction.horizons import Horizon
from nexting.prediction.question import Question

UNSEEN_SHARE = 0.01
"""A row is scored where at most this share of its return's weight lies beyond its episode."""

NEGLIGIBLE = 1e-12
"""A share of a return's weight that is treated as 0."""

MAX_WAIT = 1_000_000  # rows
"""A row is not scored if its event comes later than this."""

VALUE, PEAK, MEAN = range(3)
"""The kinds of label, which `labels.py` defines."""


@dataclass(frozen=True)
class Prediction(ABC):
    """One thing that is predicted on every row.

    Attributes:
        name: The name of its output column.
        target: The column that it is about, as given. A question that counts rows has none.
        horizon: How far it looks, as given. A question that ends at an event may have none.
        rows: The horizon in rows. It is infinite where there is none, and before `at_rate`.
        question: The general question that it answers, if any.
    """

    name: str
    target: str | None
    horizon: str | None
    rows: float = math.inf
    question: Question | None = None

    realised_name: ClassVar[str]
    """What the report calls the realised value."""

    label_kind: ClassVar[int] = MEAN
    """What its interval or chance learns from."""

    is_chance: ClassVar[bool] = False
    """A chance is scored by its squared error, the Brier score. All else, by absolute error."""

    is_sum: ClassVar[bool] = False
    """Whether it is a sum up to an event. A sum is on another scale than its signal."""

    def at_rate(self, rate: float | None) -> Self:
        """The same prediction with its horizon in rows, for a log of `rate` rows a second."""
        if self.horizon is None:
            return self
        return replace(self, rows=Horizon.parse(self.horizon).rows(rate))

    @property
    def gamma(self) -> float:
        """The discount, γ = 1 − 1/rows."""
        return 1 - 1 / self.rows

    @property
    def has_interval(self) -> bool:
        """Whether `interval=` gives it bounds."""
        return self.question is None and not self.is_chance

    @property
    def has_surprise(self) -> bool:
        """Whether `surprise=` gives it a column of surprise."""
        return not self.is_chance

    @property
    def bound_names(self) -> tuple[str, str]:
        """The names of the output columns for its interval."""
        return f"{self.name}:low", f"{self.name}:high"

    @property
    def surprise_name(self) -> str:
        """The name of the output column for its surprise."""
        return f"{self.name}:surprise"

    @property
    def table_cells(self) -> tuple[str, str]:
        """What is predicted and how far ahead, for the first two cells of a table."""
        return self.name if self.question else str(self.target), self.horizon or "–"

    @property
    def label_sign(self) -> float:
        """−1 if its labels are about the signal turned upside down."""
        return 1.0

    @property
    @abstractmethod
    def rows_to_score(self) -> int:
        """How many rows of the same episode must follow a row for it to be scored."""

    @property
    def rows_to_settle(self) -> int:
        """After how many rows a realised value can no longer change."""
        return self.rows_to_score

    @abstractmethod
    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        """What a perfect prediction would have been on each row.

        Args:
            signal: The target, NaN where it is missing, `[row]`.
            cuts: The rows that cannot be reached from the row before, such as episode starts.
            ends: The rows of a question's event. It is empty unless this `is_sum`.

        Returns:
            The values, NaN on a row that cannot be scored. And the number of settled rows: the
            first rows, whose values no further row could change.
        """

    @abstractmethod
    def baselines(self, rate: float | None) -> list[Baseline]:
        """New simple rules to compare it with. The first one is persistence, or its equivalent."""


# A season's rule needs the return of a season ago, so nearly all of that must be in the past.
_HORIZONS_IN_A_SEASON = 3


class DiscountedMean(Prediction):
    """G[t] = (1 − γ) Σₖ γᵏ y[t + 1 + k], with γ = 1 − 1/h for a horizon of h rows.

    This is a nexting prediction (Modayil, White and Sutton, 2014, https://arxiv.org/abs/1112.1133),
    scaled to the signal's own units.
    """

    realised_name = "realised return"

    @classmethod
    def asked(cls, targets: Sequence[str], horizons: Sequence[str]) -> list[Prediction]:
        """Each target at each horizon."""
        return [cls(f"{target}@{h}", target, h) for target in targets for h in horizons]

    @property
    def rows_to_score(self) -> int:
        return rows_to_fade(self.gamma, UNSEEN_SHARE)

    @property
    def rows_to_settle(self) -> int:
        return rows_to_fade(self.gamma, NEGLIGIBLE)

    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        return realised_returns(signal, self.gamma, cuts)

    def baselines(self, rate: float | None) -> list[Baseline]:
        same_time = seasons(rate, _HORIZONS_IN_A_SEASON * self.rows, self.gamma)
        return [Persistence(), MovingAverages(self.rows), *same_time]


class ValueAhead(Prediction):
    """y[t + n], where row t + n has a value and lies in the same episode as row t."""

    realised_name = "value that came"
    label_kind = VALUE

    @classmethod
    def asked(cls, targets: Sequence[str], aheads: Sequence[str]) -> list[Prediction]:
        """Each target at each time ahead."""
        return [cls(f"{target}+{n}", target, n) for target in targets for n in aheads]

    def at_rate(self, rate: float | None) -> Self:
        return replace(self, rows=Horizon.parse(self.horizon, "ahead").whole_rows(rate))

    @property
    def table_cells(self) -> tuple[str, str]:
        return str(self.target), f"+{self.horizon}"

    @property
    def rows_to_score(self) -> int:
        return int(self.rows)

    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        n = self.rows_to_score
        later = signal[n:]
        realised = np.full(len(signal), np.nan)
        realised[: len(later)] = np.where(any_within(cuts, n), np.nan, later)
        return realised, len(later)

    def baselines(self, rate: float | None) -> list[Baseline]:
        return [Persistence(), MovingAverages(self.rows), *seasons(rate, self.rows)]


def any_within(flags: Bools, n: int) -> Bools:
    """Whether a flag is set on any of the next n rows, for each row that has n rows after it.

    >>> any_within(np.array([True, False, False, True, False]), 2).tolist()
    [False, True, True]
    """
    counts = np.cumsum(flags)
    later = counts[n:]
    return later > counts[: len(later)]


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
    label_kind = PEAK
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
    def table_cells(self) -> tuple[str, str]:
        return self.limit.label, f"within {self.horizon}"

    @property
    def rows_to_score(self) -> int:
        return int(self.rows)

    @property
    def label_sign(self) -> float:
        return self.limit.sign

    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        n = self.rows_to_score
        passed = any_within(self.limit.is_past(signal), n)
        is_known = any_within(~np.isnan(signal), n) & ~any_within(cuts, n)
        realised = np.full(len(signal), np.nan)
        realised[: len(passed)] = np.where(is_known, passed, np.nan)
        return realised, len(passed)

    def baselines(self, rate: float | None) -> list[Baseline]:
        return [EventRules(self.limit.sign, self.limit.level, self.rows_to_score)]


class QuestionSum(Prediction):
    """G[t] = Σₖ γᵏ y[t + 1 + k], up to and including the next row on which the event happens.

    Without a target, y is 1. Without a horizon, γ is 1.
    """

    realised_name = "realised return"
    is_sum = True

    @property
    def rows_to_score(self) -> int:
        return 1  # The event may come on the next row.

    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        return realised_returns(signal, self.gamma, cuts, ends)

    def baselines(self, rate: float | None) -> list[Baseline]:
        return [MeanSoFar()]


# Realised returns.


def rows_to_fade(gamma: float, share: float) -> int:
    """The least number of rows after which no more than `share` of a return's weight is left.

    >>> rows_to_fade(0.9, 0.01), rows_to_fade(0.0, 0.01)
    (44, 1)
    """
    return math.ceil(math.log(share) / math.log(gamma)) if gamma else 1


def realised_returns(
    signal: Floats, gamma: float, cuts: Bools, ends: Bools | None = None
) -> tuple[Floats, int]:
    """Each row's return, NaN where the row is not scored; and how many rows are settled.

    The settled rows come first. No row that may yet follow would change their returns.

    A mean is taken over the rows that have a value, with their weights scaled to add up to 1. It is
    scored on a row that has a value itself, if another follows before the weights have faded to
    `UNSEEN_SHARE`. A sum is not scored if any of its values is missing.

    Args:
        signal: NaN where it is missing.
        cuts: The rows that no return reaches from before.
        ends: The rows of an event. With these the return is a sum up to the next event, and
            without them a weighted mean.
    """
    realised = np.empty(len(signal))
    signal = np.require(signal, requirements=["C", "W"])
    cuts = np.require(cuts, requirements=["C", "W"])
    if ends is None:
        return realised, _means(signal, gamma, cuts, realised)
    return realised, _sums(signal, gamma, cuts, np.require(ends, requirements=["C", "W"]), realised)


@kernel
def _means(signal: Floats, gamma: float, cuts: Bools, realised: Floats) -> int:
    mean = 0.0
    observed = 0.0  # The share of the weight that lies on rows with a value.
    beyond = 1.0  # The share that lies beyond the episode, or beyond the last row.
    in_last_episode = True
    settled = len(signal)
    for t in range(len(signal) - 1, -1, -1):
        has_value = not np.isnan(signal[t])
        is_complete = beyond <= UNSEEN_SHARE + NEGLIGIBLE
        is_observed = observed >= UNSEEN_SHARE * (1 - gamma)
        realised[t] = mean if has_value and is_complete and is_observed else np.nan
        if in_last_episode and beyond > 0:
            settled = t
        beyond = gamma * beyond if beyond > NEGLIGIBLE else 0.0
        observed = gamma * observed if observed > NEGLIGIBLE else 0.0
        if cuts[t]:
            observed = 0.0
            beyond = 1.0
            in_last_episode = False
        elif has_value:
            # In this form, the return of a constant signal is exactly that constant.
            later = observed
            observed += 1 - gamma
            mean = signal[t] + (later / observed) * (mean - signal[t])
    return settled


@kernel
def _sums(signal: Floats, gamma: float, cuts: Bools, ends: Bools, realised: Floats) -> int:
    total = 0.0
    unknown = 1.0  # The share of the weight that lies beyond a cut, a missing value or the end.
    may_change = True
    waited = 0
    settled = len(signal)
    for t in range(len(signal) - 1, -1, -1):
        has_value = not np.isnan(signal[t])
        realised[t] = total if has_value and unknown <= UNSEEN_SHARE + NEGLIGIBLE else np.nan
        if may_change and unknown > 0:
            settled = t
        discount = 0.0 if ends[t] else gamma
        waited = 1 if ends[t] else waited + 1
        if cuts[t] or not has_value or (gamma == 1 and waited > MAX_WAIT):
            total = 0.0
            unknown = 1.0
            may_change = False
        else:
            total = signal[t] + discount * total
            unknown = discount * unknown if unknown > NEGLIGIBLE else 0.0
    return settled
