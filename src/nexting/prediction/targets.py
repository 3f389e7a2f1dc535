"""The kinds of thing to predict, and what a perfect prediction of each would have been.

A kind is a subclass of `Prediction`. It gives its output names, its realised value, and the simple
rules that it is compared with. To add a kind, write such a class, and list it in `Settings.asked`.
"""

import math
import numbers
import re
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nexting import checks
from nexting.arrays import Bools, Floats
from nexting.compiled import kernel
from nexting.data.cells import cell_text
from nexting.data.time import Duration, parse_duration
from nexting.errors import InputError, unknown
from nexting.prediction.baselines import (
    Baseline,
    EarlierMean,
    EventRules,
    MeanSoFar,
    MovingAverages,
    Persistence,
    seasons,
)

UNSEEN_SHARE = 0.01
"""A row is scored where at most this share of its return's weight lies beyond its episode."""

NEGLIGIBLE = 1e-12
"""A share of a return's weight that is treated as 0."""

MAX_WAIT = 1_000_000  # rows
"""A row is not scored if its event comes later than this."""

VALUE, PEAK, MEAN = range(3)
"""The kinds of label, which `labels.py` defines."""

MAX_HORIZON = 10_000_000  # rows


@dataclass(frozen=True)
class Horizon:
    """A length that a setting was given: a number of rows, or a duration.

    Attributes:
        setting: The setting's name, for errors.
        limit: The most rows that it may have.
    """

    duration: Duration
    setting: str
    limit: float

    @classmethod
    def parse(cls, given: object, setting: str = "horizon", limit: float = MAX_HORIZON) -> Self:
        """Read a number, a time delta, or text such as `33` or `250ms`.

        >>> Horizon.parse("0.25s").rows(rate=40), Horizon.parse(33.0).label
        (10.0, '33')
        """
        if isinstance(given, int) and abs(given) > 1e30:  # It may be too long even to print.
            raise InputError(f"{setting} must be from 1 to {limit:,.0f} rows")
        duration = parse_duration(given)
        if duration is None:
            raise InputError(
                f"{setting} {reprlib.repr(given)} is neither a number of rows nor a duration; "
                "write one like 33 or 0.5s (units: ms, s, min, h, d, w)"
            )
        horizon = cls(duration, setting, limit)
        if not duration.unit:
            horizon.rows(None)
        elif duration.amount <= 0:
            raise InputError(f"{setting} {horizon.label} must be longer than 0")
        return horizon

    @property
    def label(self) -> str:
        """How it appears in a prediction's name."""
        return self.duration.text

    def rows(self, rate: float | None, days_a_week: int = 7) -> float:
        """The length in rows, which need not be whole."""
        rows = self.duration.amount
        subject = f"{self.setting} {self.label} is"
        if self.duration.unit:
            if rate is None:
                raise InputError(
                    f"{subject} a duration, and the rate is not known; "
                    "give the rate (--rate), a number of rows, "
                    "or, for a file, its time column (--time)"
                )
            rows = self.duration.rows(rate, days_a_week)
            subject += f" {rows:g} rows at {rate:g} Hz,"
        if rows < 1:
            raise InputError(f"{subject} below 1; it must be at least 1 row")
        if rows > self.limit:
            raise InputError(f"{subject} past the limit of {self.limit:,.0f} rows")
        return rows

    def whole_rows(self, rate: float | None, days_a_week: int = 7) -> int:
        """The length in whole rows. A duration is rounded to the nearest row.

        >>> Horizon.parse("0.5s").whole_rows(rate=93.7)
        47
        """
        rows = self.rows(rate, days_a_week)
        if not self.duration.unit and not rows.is_integer():
            raise InputError(f"{self.setting} {self.label} must be a whole number of rows")
        return int(rows + 0.5)


@dataclass(frozen=True)
class Question:
    """A prediction that ends when a column says so, or that supposes one action is kept, or both.

    | Given | The prediction |
    |---|---|
    | `until` | The number of rows until the event |
    | `until`, `target` | The sum of the target's coming values, the event's row included |
    | `keep`, `target`, `horizon` | The target's coming mean, were that action always taken |

    Args:
        name: The name of the prediction's column.
        target: The column to add up or to average.
        horizon: As for `Predictor`. With `until` it is optional, and discounts the sum.
        until: A column that is not 0 on the rows where the event happens.
        keep: The action that is supposed to be taken on this row and on all that follow.
        action: The column of the action taken on each row, whose effect shows on the next.
        actions: Every action that this column may hold.
        probability: The column of the probability with which each row's action was chosen.

    Examples:
        >>> Question("rows_to_bump", until="bump").until
        'bump'
    """

    name: str
    _: KW_ONLY
    target: str | None = None
    horizon: int | float | str | None = None
    until: str | None = None
    keep: int | float | str | None = None
    action: str | None = None
    actions: Sequence[int | float | str] | None = None
    probability: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"a question's name is {reprlib.repr(self.name)}; it must be text")
        for part in ("target", "until", "action", "probability"):
            if not isinstance(value := getattr(self, part), str | None) or value == "":
                raise self._refusal(f"has {part}={reprlib.repr(value)}; give a column's name")
        if self.horizon is not None:
            object.__setattr__(self, "horizon", Horizon.parse(self.horizon).label)
        if self.until is None and (self.keep is None or None in (self.target, self.horizon)):
            raise self._refusal("needs until=, or else keep= with a target= and a horizon=")
        parts = {f: getattr(self, f) for f in ("keep", "action", "actions", "probability")}
        absent = [f"{part}=" for part, value in parts.items() if value is None]
        if 0 < len(absent) < len(parts):
            raise self._refusal(f"supposes that an action is kept, so it needs {', '.join(absent)}")
        if not absent:
            self._spell_actions()

    def _spell_actions(self) -> None:
        given = [*self.actions, self.keep] if checks.is_many(self.actions) else [None]
        if not all(
            isinstance(action, str | numbers.Real) and cell_text(action) for action in given
        ):
            raise self._refusal("needs a list of names or numbers as actions=, and one as keep=")
        *actions, keep = (cell_text(action) for action in given)
        if keep not in actions:
            raise self._refusal(f"keeps an {unknown('action', keep, actions)}")
        object.__setattr__(self, "actions", tuple(actions))
        object.__setattr__(self, "keep", keep)

    def _refusal(self, fault: str) -> InputError:
        return InputError(f"question {self.name!r} {fault}")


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

    is_estimate: ClassVar[bool] = False
    """Whether it is about this row. It may then not use its signal, so persistence is no rule."""

    def at_rate(self, rate: float | None, days_a_week: int = 7) -> Self:
        """The same prediction with its horizon in rows, for a log of `rate` rows a second."""
        if self.horizon is None:
            return self
        return replace(self, rows=Horizon.parse(self.horizon).rows(rate, days_a_week))

    @property
    def gamma(self) -> float:
        """The discount, γ = 1 − 1/rows."""
        return 1 - 1 / self.rows

    @property
    def has_interval(self) -> bool:
        """Whether `interval=` gives it bounds."""
        return self.question is None and not (self.is_chance or self.is_estimate)

    @property
    def has_surprise(self) -> bool:
        """Whether `surprise=` gives it a column of surprise."""
        return not (self.is_chance or self.is_estimate)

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

    def at_rate(self, rate: float | None, days_a_week: int = 7) -> Self:
        return replace(
            self, rows=Horizon.parse(self.horizon, "ahead").whole_rows(rate, days_a_week)
        )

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
class LimitChance(ValueAhead):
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

    @property
    def table_cells(self) -> tuple[str, str]:
        return self.limit.label, f"within {self.horizon}"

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


class Estimate(Prediction):
    """y[t] itself, from the other inputs alone."""

    realised_name = "measured value"
    is_estimate = True
    label_kind = VALUE

    @classmethod
    def asked(cls, signals: Sequence[str]) -> list[Prediction]:
        """One for each signal."""
        return [cls(f"{signal}:estimate", signal, None) for signal in signals]

    @property
    def table_cells(self) -> tuple[str, str]:
        return str(self.target), "estimate"

    @property
    def rows_to_score(self) -> int:
        return 0

    def realised(self, signal: Floats, cuts: Bools, ends: Bools) -> tuple[Floats, int]:
        return signal, len(signal)

    def baselines(self, rate: float | None) -> list[Baseline]:
        return [EarlierMean()]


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
