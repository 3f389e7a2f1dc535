"""Which column of a sample is the time, and in which format."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats
from nexting.data import dates
from nexting.data.durations import UNITS
from nexting.data.labels import label
from nexting.data.names import find_column
from nexting.data.options import ReadOptions
from nexting.data.stamp_parser import StampParser
from nexting.data.stamps import Kind, TimeFormat, split_unit
from nexting.errors import InputError

Cells = Mapping[str, NDArray[Any]]

_SURE_NAME = re.compile(
    r"(local|unix|epoch|elapsed|sys|system|host|device|ros|gps|utc|date|rel|relative|sample)?"
    r"(time|timestamp)(utc|local|elapsed)?|t|elapsed|zeit|tiempo|temps"
)
_LIKELY_NAME = re.compile(r".*(time|stamp|elapsed)|time.*|ts|epoch|unix|clock|xvalue|")
_NAME_FOR_ONE_ROW = re.compile(r"date|millis|micros|ts|unix|clock|.*stamp", re.IGNORECASE)
_FIELD_NAMES = (
    "year|yyyy|yy|yr", "month|mm|mo|mon", "day|dd|dy", "hour|hh|hr", "minute|min|mm|mn",
    "second|sec|ss",
)  # fmt: skip
_KIND_SAMPLE = 60  # Stamps that vote on a column's kind.
_SINCE_2001 = 1e9  # seconds from 1970


class Evidence(IntEnum):
    """How strongly a column seems to be the time."""

    NONE = 0
    LIKELY_NAME = 1  # It is the time only if its values rise.
    SURE_NAME = 2
    DATES = 3


def name_evidence(name: str) -> Evidence:
    """What a column's name alone suggests.

    >>> [int(name_evidence(name)) for name in ("Time (ms)", "T", "CycleTime", "T (°C)", "force")]
    [2, 1, 1, 0, 0]
    """
    stem, unit = split_unit(name)
    if name == "T":  # It is as often a temperature.
        return Evidence.LIKELY_NAME
    if not stem and (unit is None or unit > 1):
        return Evidence.NONE
    if _SURE_NAME.fullmatch(stem):
        return Evidence.SURE_NAME
    return Evidence.LIKELY_NAME if _LIKELY_NAME.fullmatch(stem) else Evidence.NONE


def decide_time(
    cells: Cells,
    numeric: Collection[str],
    units: Mapping[str, str],
    options: ReadOptions,
    earlier: TimeFormat | None,
) -> TimeFormat | None:
    """The format of the time column that the options name, or else of the likeliest one.

    Args:
        cells: The columns that may be the time.
        earlier: The format in an earlier part of the log. It supplies what this part cannot show.
    """
    given = TimeFormat("", (), unit=options.time_unit, pattern=options.time_format)
    candidates = _combined_columns(cells, numeric, given)
    if options.time:
        time = _named(options.time, cells, candidates, given)
    else:
        in_use = {part for candidate in candidates for part in candidate.parts}
        singles = [name for name in cells if name not in in_use]
        candidates += [replace(given, name=name, parts=(name,)) for name in singles]
        best = _likeliest(candidates, cells, numeric)
        if best is None:
            return None
        time = best
    stamps = _stamps(time, cells)
    time = replace(time, kind=_usual_kind(time, stamps))
    if time.kind is None and len(filled := [s for s in stamps if label(s)]) > 1:
        raise InputError(
            f"the time column {time.name!r} holds {label(filled[0])[:40]!r}, which is not a "
            "number, a date or a time of day; give its format with --time-format, or name another "
            "with --time"
        )
    unit_below = units.get(time.name, "").strip("()[] ").lower()
    unit = time.unit or (unit_below if unit_below in UNITS else None)
    day_first = options.day_first
    if day_first is None and time.kind == "date" and not time.pattern:
        texts = (stamp.strip() for stamp in stamps if isinstance(stamp, str))
        day_first = dates.day_comes_first(texts, earlier.day_first if earlier else None)
    return replace(time, unit=unit or (earlier.unit if earlier else None), day_first=day_first)


def sample_seconds(time: TimeFormat, cells: Cells, decimal: str | None) -> Floats:
    """The seconds of a sample's rows. They are all NaN if the stamps are ambiguous."""
    parts = [cells[name] for name in time.parts]
    with suppress(InputError):  # It is raised again, with its line, when the rows are read.
        parsed = StampParser(time, decimal, ()).parse(parts, range(len(parts[0])))
        return time.to_seconds(parsed.times)
    return np.full(len(parts[0]), np.nan)


def _stamps(time: TimeFormat, cells: Cells) -> list[Any]:
    columns = [cells[name] for name in time.parts]
    columns = [c.astype("M8[us]") if c.dtype.kind == "M" else c for c in columns]
    typed = [list(c) if c.dtype.kind == "m" else c.tolist() for c in columns]
    return [time.join(row) for row in zip(*typed, strict=True)]


def _usual_kind(time: TimeFormat, stamps: list[Any]) -> Kind | None:
    """The kind of most of the stamps that are not blank."""
    filled = [stamp for stamp in stamps if label(stamp)]
    kinds = Counter(map(time.kind_of, filled[:: len(filled) // _KIND_SAMPLE + 1]))
    if "number" in kinds and all(isinstance(stamp, int | float) for stamp in filled):
        return "number"  # Some of a clock's numbers may happen to look like dates.
    return kinds.most_common(1)[0][0] if kinds else None


def _combined_columns(
    cells: Cells, numeric: Collection[str], given: TimeFormat
) -> list[TimeFormat]:
    """The times that are spread over several columns."""
    combined = []
    if len(pair := _date_and_time(cells, numeric, given)) == 2:
        combined.append(replace(given, name=pair[1], parts=pair))
    if len(fields := _date_fields(list(cells))) >= 3:
        time = replace(given, name="time" if "time" not in cells else fields[0], parts=fields)
        stamps = _stamps(time, cells)
        if not stamps or _usual_kind(time, stamps) == "date":
            combined.append(time)
    return combined


def _date_and_time(cells: Cells, numeric: Collection[str], given: TimeFormat) -> tuple[str, ...]:
    """The first column of dates alone, and the first of times of day."""
    date_columns = []
    time_columns = []
    for name, column in cells.items():
        if not len(column):
            date_columns += [name] if name.lower() == "date" else []
            time_columns += [name] if name.lower() == "time" else []
        elif name not in numeric or "date" in name.lower():
            single = replace(given, name=name, parts=(name,), pattern=None)
            stamps = _stamps(single, cells)
            kind = _usual_kind(single, stamps)
            if kind == "time of day":
                time_columns.append(name)
            elif kind == "date" and _mostly_midnight(single, stamps):
                date_columns.append(name)
    return (*date_columns[:1], *time_columns[:1])


def _mostly_midnight(time: TimeFormat, stamps: list[Any]) -> bool:
    some = stamps[:: len(stamps) // _KIND_SAMPLE + 1]
    counts = [replace(time, day_first=True).microseconds(stamp, "date") for stamp in some]
    counts += [replace(time, day_first=False).microseconds(stamp, "date") for stamp in some]
    at_midnight = [count % dates.DAY == 0 for count in counts if count is not None]
    return 2 * sum(at_midnight) > len(at_midnight)


def _date_fields(names: list[str]) -> tuple[str, ...]:
    """Neighbouring columns named as year, month, day, and perhaps hour, minute and second."""
    for first in range(len(names)):
        fields = []
        for name, pattern in zip(names[first:], _FIELD_NAMES, strict=False):
            if not re.fullmatch(pattern, name.strip("# "), re.IGNORECASE):
                break
            fields.append(name)
        if len(fields) >= 3:
            return tuple(fields)
    return ()


def _named(name: str, cells: Cells, combined: list[TimeFormat], given: TimeFormat) -> TimeFormat:
    """Naming one part of a combined time, or all of them as in `Date,Time`, means the whole."""
    without_separators = re.sub(r"[\s,+_]", "", name).lower()
    for time in combined:
        if without_separators in ("".join(time.parts).lower(), time.name.lower()):
            return time
    column = find_column(name, cells)
    whole = (time for time in combined if column in time.parts)
    return next(whole, replace(given, name=column, parts=(column,)))


def _likeliest(
    candidates: list[TimeFormat], cells: Cells, numeric: Collection[str]
) -> TimeFormat | None:
    order = {name: place for place, name in enumerate(cells)}
    candidates = sorted(candidates, key=lambda time: order[time.parts[-1]])
    ranks = {time: _rank(time, cells, time.name in numeric) for time in candidates}
    return max((time for time in ranks if ranks[time]), key=ranks.__getitem__, default=None)


def _rank(time: TimeFormat, cells: Cells, is_numeric: bool) -> tuple[int, ...]:
    """How good a clock a column is. Empty if it is none."""
    evidence = Evidence.DATES if len(time.parts) > 1 else name_evidence(time.name)
    if is_numeric and not evidence and "date" not in time.name.lower() and not time.pattern:
        return ()
    stamps = _stamps(time, cells)
    time = replace(time, kind=_usual_kind(time, stamps))
    if time.kind not in (None, "number"):
        evidence = Evidence.DATES
    if len(stamps) < 2:
        return _rank_without_steps(time, evidence, sample_seconds(time, cells, "."))
    if time.kind is None or not evidence:
        return ()
    orders = (True, False) if time.kind == "date" else (None,)
    readings = [sample_seconds(replace(time, day_first=order), cells, ".") for order in orders]
    known = max((seconds[np.isfinite(seconds)] for seconds in readings), key=len)
    rises = int((known[1:] > known[:-1]).sum())
    falls = int((known[1:] < known[:-1]).sum())
    is_steady = 2 * rises >= len(known)
    # Nanoseconds that start again each second are only a part of the time.
    is_fraction = falls > 0 and known.max() < 1
    is_rising = is_steady and rises > 9 * falls and not is_fraction
    if evidence == Evidence.LIKELY_NAME and not is_rising:
        return ()
    return is_steady, rises + falls > 0, rises > 0, evidence


def _rank_without_steps(time: TimeFormat, evidence: Evidence, seconds: Floats) -> tuple[int, ...]:
    """With one row or none, no rise can be seen. A likely name needs further evidence."""
    if evidence >= Evidence.SURE_NAME and (time.kind or np.isnan(seconds).all()):
        return (evidence,)
    is_since_1970 = evidence == Evidence.LIKELY_NAME and bool((seconds > _SINCE_2001).any())
    return (
        (Evidence.LIKELY_NAME,) if is_since_1970 or _NAME_FOR_ONE_ROW.fullmatch(time.name) else ()
    )
