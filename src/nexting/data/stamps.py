"""The formats of a time column, and how a stamp in each becomes seconds."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Floats
from nexting.data import dates
from nexting.data.cells import to_number
from nexting.data.durations import UNITS
from nexting.data.labels import label
from nexting.errors import InputError

Kind = Literal["number", "date", "time of day", "duration"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# A number of at least this size counts this many seconds from 1970.
_EPOCH_UNITS = {1e17: 1e-9, 1e14: 1e-6, 1e11: 1e-3}
_DATE_NAME = re.compile(r"(?<![a-z])date|yyyymmdd", re.IGNORECASE)
_DATE_DIRECTIVE = re.compile("%[YyjdxcG]")


@dataclass(frozen=True)
class TimeFormat:
    """Where a log has its time, and how that is written.

    Attributes:
        name: The time's name in the outputs.
        parts: Its columns: one; a date and a time of day; or year, month, day and so on.
        kind: What a stamp is. None where no stamp had been seen: each is then judged alone.
        unit: The unit of a number, if the user or a row of units gave it.
        pattern: The user's `strptime` format.
    """

    name: str
    parts: tuple[str, ...]
    kind: Kind | None = None
    unit: str | None = None
    day_first: bool | None = None
    pattern: str | None = None

    @cached_property
    def name_unit(self) -> float | None:
        """The seconds in the unit that the column's name ends with, if any."""
        return split_unit(self.name)[1]

    @cached_property
    def scale(self) -> float:
        """The factor from `unit` to the unit of the column's name, which by default is seconds."""
        return UNITS[self.unit] / (self.name_unit or 1.0) if self.unit else 1.0

    def join(self, cells: Sequence[Any]) -> Any:
        """One stamp from a row's cells in the `parts`."""
        if len(cells) == 1:
            return cells[0]
        texts = [label(cell) for cell in cells]
        if len(texts) == 2:
            return f"{texts[0].removesuffix(' 00:00:00')} {texts[1]}".strip()
        date = "-".join(text.zfill(2) for text in texts[:3])
        return f"{date} {':'.join(text.zfill(2) for text in texts[3:])}".strip()

    def kind_of(self, stamp: object) -> Kind | None:
        """What one stamp is, or None if it is blank or no time at all."""
        if not label(stamp):
            return None
        if isinstance(stamp, dt.date | np.datetime64):
            return "date"
        if isinstance(stamp, dt.timedelta | np.timedelta64):
            return "duration"
        if self.pattern:
            kind: Kind = "date" if _DATE_DIRECTIVE.search(self.pattern) else "time of day"
            return None if self.microseconds(stamp, kind) is None else kind
        if (number := to_number(stamp, ".")) is not None:
            needs_time = not _DATE_NAME.search(self.name)
            if not self.unit and dates.is_date_in_digits(label(stamp), needs_time=needs_time):
                return "date"
            return None if math.isnan(number) else "number"
        if dates.parse_in_either_order(label(stamp)) is not None:
            return "date"
        return None if dates.parse_time_of_day(label(stamp)) is None else "time of day"

    def microseconds(self, stamp: Any, kind: Kind) -> int | None:
        """A date from 1970, or a time from 0:00. None if the stamp is not of this kind."""
        if not isinstance(stamp, str):
            if stamp is pd.NaT or (isinstance(stamp, np.generic) and stamp != stamp):
                return None
            if isinstance(stamp, dt.date | np.datetime64):
                return dates.timestamp_microseconds(pd.Timestamp(stamp))
            if isinstance(stamp, dt.timedelta | np.timedelta64):
                return int(pd.Timedelta(stamp).asm8.astype("m8[us]").astype(np.int64))
        text = stamp.strip() if isinstance(stamp, str) else label(stamp)
        if self.pattern:
            parsed = _parse_with_pattern(text, self.pattern)
            if pd.isna(parsed):
                return None
            count = dates.timestamp_microseconds(parsed)
            return count if kind == "date" else count % dates.DAY
        if kind == "date":
            return dates.parse_date(text, self.day_first)
        return dates.parse_time_of_day(text)

    def parse_dates(self, stamps: Sequence[str]) -> NDArray[np.datetime64] | None:
        """What `microseconds` gives for each text, but faster. None if that cannot be done."""
        if not self.pattern:
            return dates.parse_iso_dates(stamps)
        parsed = _parse_with_pattern(list(stamps), self.pattern)
        return None if parsed.hasnans else parsed.tz_localize(None).to_numpy("M8[us]")

    def number_to_second(self, number: float) -> float:
        """A number, already multiplied by `scale`, as seconds.

        Without a unit in the column's name it is seconds, unless it is so large that it must count
        milliseconds, microseconds or nanoseconds from 1970.
        """
        if not math.isfinite(number):
            return math.nan
        if self.name_unit:
            return number * self.name_unit
        for size, unit in _EPOCH_UNITS.items():
            if number >= size:
                return number * unit
        return number

    @np.errstate(over="ignore")
    def to_seconds(self, times: NDArray[Any]) -> Floats:
        """Parsed stamps as seconds. For numbers, this is `number_to_second` on each."""
        if times.dtype.kind in "mM":
            microseconds = times.astype(f"{times.dtype.kind}8[us]").astype(np.int64)
            return np.where(np.isnat(times), np.nan, microseconds / 1e6)
        by_size = [times >= size for size in _EPOCH_UNITS]
        unit = self.name_unit or np.select(by_size, list(_EPOCH_UNITS.values()), 1.0)
        return np.where(np.isfinite(times), times * unit, np.nan)


@lru_cache(maxsize=256)
def split_unit(name: str) -> tuple[str, float | None]:
    """A column's name without case, separators or unit of time; and the seconds in that unit.

    >>> split_unit("Elapsed Time [min]"), split_unit("force")
    (('elapsedtime', 60.0), ('force', None))
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    words = re.findall(r"[^\W_]+", spaced.lower())
    if words and words[-1] in UNITS:
        return "".join(words[:-1]).removesuffix("in"), UNITS[words[-1]]
    return "".join(words), None


def _parse_with_pattern(stamps: Any, pattern: str) -> Any:
    try:
        return pd.to_datetime(stamps, format=pattern, utc=True, errors="coerce")
    except (re.error, ValueError) as error:
        raise InputError(f"the time format {pattern!r} cannot be used: {error}") from error
