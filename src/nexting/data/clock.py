"""Time columns: which names are theirs, their values as seconds, and the rate that they imply."""

import math
import numbers
import re
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from nexting.arrays import Floats
from nexting.data.cells import to_number
from nexting.data.dates import to_daytime, to_moment

GAP_STEPS = 10
"""A step of more than this many usual steps, forward or back, is a long gap."""

UNITS = {
    word: seconds
    for seconds, words in {
        1e-9: "ns nsec nanos nanosec nanoseconds",
        1e-6: "us µs μs usec micros microsec microseconds",
        1e-3: "ms msec millis millisec millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
    }.items()
    for word in words.split()
}

_EPOCH_UNITS = ((1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3))
_SURE_NAME = re.compile(
    r"(local|unix|epoch|elapsed|sys|system|host|device|ros|gps|utc|date|rel|relative|sample)?"
    r"(time|timestamp)(utc|local|elapsed)?|t|elapsed|zeit|tiempo|temps"
)
_LIKELY_NAME = re.compile(r".*(time|stamp|elapsed)|time.*|ts|epoch|unix|clock|xvalue|")


def likeness(name: str) -> int:
    """How much a name sounds like the time column's: 2 surely, 1 if its values rise, 0 not.

    >>> [likeness(name) for name in ("Time (ms)", "t_s", "T", "CycleTime", "T (°C)", "force")]
    [2, 2, 1, 1, 0, 0]
    """
    stem, unit = _parts(name)
    if name == "T":  # As often a temperature.
        return 1
    if not stem and (unit is None or unit > 1):
        return 0
    return 2 if _SURE_NAME.fullmatch(stem) else 1 if _LIKELY_NAME.fullmatch(stem) else 0


def named_unit(name: str) -> float | None:
    """The seconds in the unit that a name such as `time_ms` or `Time [min]` ends with."""
    return _parts(name)[1]


def to_seconds(column: "pd.Series[Any]", name: str, day_first: bool | None = None) -> Floats:
    """A time column as seconds, with NaN where it has no time.

    Numbers are in the unit of the name. Without one they are seconds, unless they are so large
    that they must count milli-, micro- or nanoseconds from 1970.
    """
    if column.dtype.kind in "mM":
        ticks = np.asarray(column.values)
        microseconds = ticks.astype(f"{column.dtype.kind}8[us]").astype(np.int64)
        return np.where(np.isnat(ticks), np.nan, microseconds / 1e6)
    if column.dtype.kind not in "iuf":
        return np.array([to_second(value, name, day_first) for value in column.tolist()], float)
    values = column.to_numpy(np.float64, na_value=np.nan)
    sizes, units = zip(*_EPOCH_UNITS, strict=True)
    unit = named_unit(name) or np.select([values >= size for size in sizes], units, 1.0)
    return np.where(np.isfinite(values), values * unit, np.nan)


def to_second(value: object, name: str, day_first: bool | None = None) -> float:
    """One value of a time column, exactly as `to_seconds` reads it."""
    if not isinstance(value, float):
        if isinstance(value, np.timedelta64):
            value = pd.Timedelta(value)
        text = str(value).strip()
        value = float(value) if isinstance(value, numbers.Real) else to_number(text, ".")
        if value is None:
            ticks = to_moment(text, day_first)
            ticks = to_daytime(text) if ticks is None else ticks
            return math.nan if ticks is None else float(ticks) / 1e6
    if not math.isfinite(value):
        return math.nan
    return value * (named_unit(name) or next((u for size, u in _EPOCH_UNITS if value >= size), 1.0))


def rate_of(seconds: Floats) -> float | None:
    """Rows a second, from the median step, rid of the noise of subtracting large numbers.

    >>> rate_of(1.7e9 + np.arange(100) / 1000)
    1000.0
    """
    steps = np.diff(seconds)
    steps = steps[np.isfinite(steps)]
    ticks = np.flatnonzero(steps > 0)
    step = float(np.median(steps)) if len(ticks) else 0.0
    if step == 0 and len(ticks) > 1:  # A coarse clock, with several rows to each of its ticks.
        step = float(np.median(steps[ticks]) / np.median(np.diff(ticks)))
    if not 1e-12 < step < 1e12:
        return None
    noise = 2 * np.spacing(np.nanmedian(np.abs(seconds)))
    for digits in range(17):
        for rate in (1 / float(f"{step:.{digits}e}"), float(f"{1 / step:.{digits}e}")):
            if abs(1 / rate - step) <= max(noise, step * 1e-12):
                return float(f"{rate:.15g}") if rate > 1 else rate
    return 1 / step


@lru_cache(maxsize=256)
def _parts(name: str) -> tuple[str, float | None]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())
    if words and words[-1] in UNITS:
        return "".join(words[:-1]).removesuffix("in"), UNITS[words[-1]]
    return "".join(words), None
