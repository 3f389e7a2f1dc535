"""What each column of a table is: the time, a signal, a label, a counter, or a series' name."""

import math
import re
import reprlib
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats
from nexting.data.cells import (
    DecimalMark,
    Labels,
    Tag,
    cell_text,
    column_labels,
    mark_missing,
    missing_numbers,
    parse_numbers,
    plain_label,
    to_number,
)
from nexting.data.log_warnings import warn
from nexting.data.names import (
    distinct,
    find_column,
    is_known,
    is_pattern,
    listed,
    matches,
    select_columns,
    select_known,
)
from nexting.data.options import ReadOptions, Request
from nexting.data.schema import Chunk, Sample, Schema
from nexting.data.stamps import (
    DATE_NAME,
    DAY,
    UNITS,
    Kind,
    StampParser,
    TimeFormat,
    day_comes_first,
    day_count,
    kind_of_text,
    split_unit,
)
from nexting.data.time import days_a_week, duration_in_words, measure_rate, usual_step
from nexting.data.values import MAX_LABELS, SWITCH_WORDS
from nexting.errors import InputError

Cells = Mapping[str, NDArray[Any]]

VALUE_NAME = re.compile(r"_?(value|val|state|reading|measurement)", re.IGNORECASE)
"""How long-format exports name the column of values."""

_FEWEST_RISES = 20  # A column that rises on so many rows, and on all, may be a second clock.
_FEWEST_FALLS = 2  # And a clock that falls on so many, and on nearly all, runs backward.
_FEWEST_REPEATS = 10  # of a time, to be more than an accident
_FAULT = re.compile(r"#|err|fail|ovf|invalid|timeout|\W*$", re.IGNORECASE)
_FRACTION = re.compile(r"[+-]?\d+[.,]\d")
_UNNAMED_INDEX = ("1", "1.1", "Unnamed: 0")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_COUNTER_WORDS = "frame|seq|sequence|index|idx|sample|packet|counter"
_COUNTER_IN_NAME = re.compile(_COUNTER_WORDS, re.IGNORECASE)
_COUNTER_NAME = re.compile(rf"({_COUNTER_WORDS})[ _]?(#|no|number|id|index)?", re.IGNORECASE)


def decide_schema(
    sample: Sample,
    options: ReadOptions,
    request: Request,
    earlier: Schema | None = None,
    *,
    may_drop_rows: bool = False,
) -> Schema:
    """Decide from a table's first rows, of which there may be none.

    Files, streams, frames and single rows all come here. What the options say is never overruled.

    Args:
        earlier: The schema of an earlier part of the log. Its names, roles and rate are kept, and
            only the formats are decided again.
        may_drop_rows: False where every row must get its answer.
    """
    names = _names(sample.header, earlier)
    has_name = dict(zip(names, map(bool, sample.header), strict=True))
    cells = dict(zip(names, sample.columns, strict=True))
    expected = {name for name in names if has_name[name]}.union(earlier.numbers if earlier else ())
    cells = {n: cells[n] for n in names if n in expected or any(map(cell_text, cells[n]))}
    episode = earlier.episode if earlier and earlier.episode in cells else None
    episode = episode if options.episode is None else find_column(options.episode, cells)
    wanted = [*request.labels, *(options.series or ()), *([episode] if episode else [])]
    wanted += [name for name in request.optional_labels if matches(name, cells)]
    label_names = list(dict.fromkeys(find_column(name, cells) for name in wanted))
    named = _named_columns(request.named, cells)
    others = {n: column for n, column in cells.items() if n not in label_names or n in named}

    known_numeric = set(earlier.signals if earlier else ())
    if earlier or sample.n_rows < 2:  # One word does not show that a column holds text.
        known_numeric.update(named)
    if options.series:  # Some series may hold text, and may come first.
        known_numeric.update(filter(VALUE_NAME.fullmatch, others))
    with_numbers = {n for n in others if _is_numeric(others[n], options, is_named=n in named)}
    numeric = [name for name in others if name in known_numeric or name in with_numbers]
    units = dict(zip(names, sample.units, strict=False))
    if time := _time_column(others, numeric, options, request, earlier):
        time = _with_format(time, others, units, options, earlier.time if earlier else None)
    time_parts = time.parts if time else ()
    excluded = select_columns(options.exclude or (), cells)

    if earlier:
        words = Schema(
            labelled={name: labels for name, labels in earlier.labelled.items() if name in others},
            switches=tuple(name for name in earlier.switches if name in others),
            open_switches=tuple(name for name in earlier.open_switches if name in others),
        )
    else:
        left_out = {*with_numbers, *time_parts, *excluded}
        worded = {name: column for name, column in others.items() if name not in left_out}
        words = _word_columns(worded, numeric, options, request)
    with_words = {*words.labelled, *words.switches}
    plain = {name: others[name] for name in numeric if name not in words.labelled}
    decimal = _decimal_mark(plain, sample, options, earlier)
    numbers = [name for name in others if name in plain or name in with_words]
    numbers = [name for name in numbers if name not in time_parts or name in named]
    candidates = [name for name in numbers if name not in time_parts and name not in label_names]
    episodes = column_labels(cells[episode]) if episode else None
    measured = {name: others[name] for name in candidates if name not in with_words}
    signals = with_words.union(_signals(measured, decimal.mark, options, episodes, has_name))

    used = {*numbers, *time_parts}
    schema = replace(
        words,
        columns=tuple(names),
        numbers=tuple(numbers),
        signals=tuple(name for name in candidates if name in signals and name not in excluded),
        excluded=tuple(excluded),
        labels=tuple(label_names),
        text=tuple(name for name in others if name not in used),
        time=None if options.time is False else time,
        episode=episode,
        rate=options.rate or (None if time and options.time is not False else sample.rate),
        sample_rows=sample.n_rows,
        decimal=decimal.mark,
        with_hundreds=tuple(sorted(decimal.with_hundreds)),
        missing=options.missing_words,
    )
    if not earlier:
        schema = _without_constant_labels(schema, sample, named)
    return _with_timing(schema, cells, earlier, may_drop_rows and not options.series)


def _names(header: list[str], earlier: Schema | None) -> list[str]:
    """Distinct names, spelled as they were earlier. The rest of a log may also have no header."""
    if earlier is None:
        return distinct(header)
    if not any(header) and len(header) == len(earlier.columns):
        return list(earlier.columns)
    names = distinct(header)
    earlier_names = {*earlier.columns, *earlier.numbers, *earlier.labels}
    earlier_names.update(earlier.time.parts if earlier.time else ())
    new_names = set(names) - earlier_names
    spellings = {}
    for name in sorted(earlier_names.difference(names)) if new_names else ():
        if len(found := matches(name, new_names)) == 1:
            spellings[found[0]] = name
    return [spellings.get(name, name) for name in names]


def _named_columns(names: Sequence[str], cells: Cells) -> set[str]:
    """The columns that some names mean. An unknown name is left for its user to refuse."""
    return set(select_known([n for n in names if n in cells or not is_pattern(n)], cells))


def _is_tag(cells: NDArray[Any]) -> bool:
    return len(cells) > 0 and type(cells[0]) is Tag


def _is_numeric(cells: NDArray[Any], options: ReadOptions, *, is_named: bool) -> bool:
    """Whether numbers are at least as many as words."""
    if cells.dtype.kind in "mM" or (not is_named and _is_tag(cells)):
        return False
    values, words = parse_numbers(cells, range(len(cells)), ".", options.missing_words)
    return bool(np.count_nonzero(~np.isnan(values)) >= len(words))


def _decimal_mark(
    numeric: Cells, sample: Sample, options: ReadOptions, earlier: Schema | None
) -> DecimalMark:
    """A mark detected earlier is assumed only for the rest of that file, which has no header."""
    decimal = DecimalMark(options.decimal)
    assumed = None
    if earlier and (earlier.assumes_decimal or not any(sample.header)):
        assumed = earlier.decimal
    missing = options.missing_words
    texts = {
        name: [cell for cell in column if isinstance(cell, str) and cell not in missing]
        for name, column in numeric.items()
        if column.dtype == object
    }
    try:
        decimal.observe(texts)
    except InputError:
        if not assumed:
            raise
    decimal.mark = decimal.mark or assumed
    return decimal


def _signals(
    columns: Cells,
    decimal: str | None,
    options: ReadOptions,
    episodes: NDArray[Any] | None,
    has_name: dict[str, bool],
) -> list[str]:
    """The numeric columns that have a value and are not counters."""
    markers = missing_numbers(options.missing_words, decimal)
    filled = {}
    for name, cells in columns.items():
        values = parse_numbers(cells, range(len(cells)), decimal or ".", ()).values.copy()
        mark_missing(values, markers, np.inf)
        if len(values) < 2 or np.isfinite(values).any():
            filled[name] = values
    crossings = None if episodes is None else episodes[1:] != episodes[:-1]
    has_header = any(has_name.values())
    unnamed = {name for name in filled if has_header and not has_name[name]}
    signals = [n for n in filled if not _is_counter(n, filled[n], crossings, unnamed)]
    return signals or list(filled)


@np.errstate(all="ignore")
def _is_counter(
    name: str, values: Floats, crossings: Bools | None, unnamed: Collection[str]
) -> bool:
    """Whether a column counts rows, or is a second clock or an index that always rises.

    Args:
        crossings: The steps from one episode to the next, at which a counter may start again.
    """
    is_whole = not (values[np.isfinite(values)] % 1).any()
    if _PANDAS_INDEX.fullmatch(name):
        return True
    if len(values) < 2:  # Only its name can tell.
        is_index = name == "Unnamed: 0" or (name in _UNNAMED_INDEX and name in unnamed)
        return is_whole and (is_index or bool(_COUNTER_NAME.fullmatch(name)))
    steps = np.diff(values)
    if crossings is not None:
        steps[crossings] = np.nan
    known = np.isfinite(steps)
    is_named_like_clock = bool(name_evidence(name)) and name != "T"
    always_rises = known.sum() >= _FEWEST_RISES and (steps[known] > 0).all()
    if always_rises and (is_named_like_clock or name in _UNNAMED_INDEX):
        return True
    counts = steps == 1
    if known.sum() < 2 or not counts.any() or not is_whole:
        return False
    if _COUNTER_IN_NAME.search(name):  # It may also stay, or wrap round.
        counts |= (steps == 0) | (values[1:] == np.nanmin(values))
    return bool(counts[known].mean() >= 0.99)


@np.errstate(all="ignore")
def _with_timing(
    schema: Schema, cells: Cells, earlier: Schema | None, may_drop_rows: bool
) -> Schema:
    """Add the direction of time, the rate and the usual step."""
    if earlier:
        schema = replace(schema, days_a_week=earlier.days_a_week)
    if schema.time is None:
        return schema
    seconds = _sample_seconds(schema.time, cells, schema.decimal)
    steps = np.diff(seconds)
    falls = np.count_nonzero(steps < 0)
    newest_first = bool(falls >= _FEWEST_FALLS and falls > 9 * np.count_nonzero(steps > 0))
    newest_first &= schema.time.name != "t"  # A falling `t` is as often a temperature.
    if may_drop_rows and (
        earlier.drops_repeats if earlier else _repeats_rows(schema, cells, steps)
    ):
        schema = replace(schema, drops_repeats=True)
        seconds = seconds[np.append(True, steps != 0)]
    if newest_first:
        seconds = seconds[::-1]
    if not earlier and schema.time and schema.time.kind == "date":
        schema = replace(schema, days_a_week=days_a_week(seconds))
    if schema.days_a_week < 7:
        day = UNITS["d"]
        return replace(schema, rate=schema.rate or 1 / day, step=day, newest_first=newest_first)
    step = usual_step(seconds, schema.rate)
    rate = schema.rate or measure_rate(seconds)
    return replace(schema, rate=rate, step=step, newest_first=newest_first)


def _repeats_rows(schema: Schema, cells: Cells, steps: Floats) -> bool:
    """Whether rows that share a time are copies, as where each kind of weather has its own row.

    The rows of a coarse clock share their times too, but their numbers change as often as ever.
    """
    names = [name for name in schema.signals if name not in {*schema.labelled, *schema.switches}]
    moves = np.abs(steps) > 0
    if np.count_nonzero(steps == 0) < _FEWEST_REPEATS or not moves.any() or not names:
        return False
    values = np.column_stack([_sample_numbers(cells[name], schema) for name in names])
    changes = np.asarray((np.abs(np.diff(values, axis=0)) > 0).any(axis=1))
    return bool(changes[steps == 0].mean() < 0.05 and changes[moves].mean() > 0.5)


def _sample_numbers(cells: NDArray[Any], schema: Schema) -> Floats:
    return parse_numbers(cells, range(len(cells)), schema.decimal or ".", schema.missing).values


# Which columns of words are inputs


def _word_columns(
    columns: Cells, numeric: list[str], options: ReadOptions, request: Request
) -> Schema:
    """Sort the columns that have more words than numbers into labels and switches."""
    targets = _named_columns(request.targets, columns)
    labelled = {}
    switches = list(filter(VALUE_NAME.fullmatch, numeric)) if options.series else []
    open_switches = []
    for name, cells in columns.items():
        if cells.dtype != object or name in switches:
            continue
        texts = [text for text in map(cell_text, cells) if text not in options.missing_words]
        texts = list(filter(None, texts))
        state_of = {text: SWITCH_WORDS.get(text.lower(), to_number(text, ".")) for text in {*texts}}
        states = [state_of[text] for text in texts]
        n_switched = sum(state in (0, 1) for state in states)
        n_others = sum(state is None or not math.isnan(state) for state in states) - n_switched
        if n_switched and (not n_others or (name in targets and n_switched > n_others)):
            switches.append(name)
            if name not in targets and not {0, 1} <= set(states):
                open_switches.append(name)
        elif request.takes_labels and name not in targets and not options.series:
            is_named = any(is_known(wanted, [name]) for wanted in request.named)
            is_tag = any(type(cell) is Tag for cell in cells)
            is_wanted = is_named or (request.inputs is None and not is_tag)
            spellings: dict[str, str] = {}
            labels = [spellings.setdefault(plain_label(text), text) for text in texts]
            if is_wanted and _are_labels(labels, cells):
                labelled[name] = tuple(spellings.values())
    return Schema(labelled=labelled, switches=tuple(switches), open_switches=tuple(open_switches))


def _are_labels(texts: list[str], cells: NDArray[Any]) -> bool:
    """Whether a column has a few words that come again, and not notes, times or measurements."""
    labels = set(texts)
    if not 0 < len(labels) <= MAX_LABELS or 1 < len(labels) == len(cells):
        return False
    if any(isinstance(cell, Collection) and not isinstance(cell, str) for cell in cells):
        return False
    if len(cells) == 1 and _FAULT.match(texts[0]):  # It may stand in a column of numbers.
        return False
    return not any(
        kind_of_text(label) or _FRACTION.match(label) or "\n" in label for label in labels
    )


def _without_constant_labels(schema: Schema, sample: Sample, named: Collection[str]) -> Schema:
    """Leave out a column such as a device's name, so that it changes no prediction.

    This reads on past the sample, as far as the first change. A stream must keep the column.
    """
    constant = {n: labels for n, labels in schema.labelled.items() if len(labels) == 1}
    constant = {name: labels for name, labels in constant.items() if name not in named}
    if not constant or sample.read_all is None or sample.n_rows < 2:
        return schema
    places = schema.places()
    for columns in sample.read_all(schema):
        for name, (label,) in list(constant.items()):
            found = set(column_labels(columns[places[name]])) - {name}  # It may be in a header.
            if any(plain_label(text) != plain_label(label) for text in found):
                del constant[name]
        if not constant:
            return schema
    return replace(
        schema,
        numbers=tuple(name for name in schema.numbers if name not in constant),
        signals=tuple(name for name in schema.signals if name not in constant),
        labelled={n: labels for n, labels in schema.labelled.items() if n not in constant},
        text=tuple(name for name in schema.columns if name in constant or name in schema.text),
    )


# Which column is the time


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
_DAYS_IN_1990 = 32_874  # as a spreadsheet counts them
_DAYS_IN_2060 = 58_441
_ROUND_STEPS = (1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600)  # seconds
_SINCE_2001 = 1e9  # seconds from 1970


class TimeEvidence(IntEnum):
    """How strongly a column seems to be the time."""

    NONE = 0
    LIKELY_NAME = 1  # It is the time only if its values rise.
    SURE_NAME = 2
    DATES = 3


def name_evidence(name: str) -> TimeEvidence:
    """What a column's name alone suggests.

    >>> [int(name_evidence(name)) for name in ("Time (ms)", "T", "CycleTime", "T (°C)", "force")]
    [2, 1, 1, 0, 0]
    """
    stem, unit = split_unit(name)
    if name == "T":  # It is as often a temperature.
        return TimeEvidence.LIKELY_NAME
    if not stem and (unit is None or unit > 1):
        return TimeEvidence.NONE
    if _SURE_NAME.fullmatch(stem):
        return TimeEvidence.SURE_NAME
    return TimeEvidence.LIKELY_NAME if _LIKELY_NAME.fullmatch(stem) else TimeEvidence.NONE


def _time_column(
    cells: Cells, numeric: list[str], options: ReadOptions, request: Request, earlier: Schema | None
) -> TimeFormat | None:
    """The time that the options name, or that the earlier rows had, or else the likeliest."""
    given = TimeFormat("", (), unit=options.time_unit, pattern=options.time_format)
    if options.time or earlier:
        before = (earlier.time.name, *earlier.time.parts) if earlier and earlier.time else ()
        name = options.time or next((name for name in before if name in cells), None)
        return (
            _named(name, cells, _combined_columns(cells, numeric, given), given) if name else None
        )
    targets = _named_columns([*request.targets, *request.known], cells)
    inputs = _named_columns(request.inputs or (), cells)
    cells = {name: column for name, column in cells.items() if name not in targets}
    candidates = _combined_columns(cells, numeric, given)
    in_use = {part for candidate in candidates for part in candidate.parts}
    candidates += [replace(given, name=name, parts=(name,)) for name in cells if name not in in_use]
    order = {name: place for place, name in enumerate(cells)}
    candidates.sort(key=lambda time: order[time.parts[-1]])
    ranks = {time: _rank(time, cells, time.name in numeric) for time in candidates}
    best = max((time for time in ranks if ranks[time]), key=ranks.__getitem__, default=None)
    return None if best and len(best.parts) > 2 and inputs.intersection(best.parts) else best


def _with_format(
    time: TimeFormat,
    cells: Cells,
    units: Mapping[str, str],
    options: ReadOptions,
    earlier: TimeFormat | None,
) -> TimeFormat:
    """Add how the time is written. An `earlier` part of the log supplies what this cannot show."""
    counts_days = earlier.counts_days if earlier else _counts_days(time, cells)
    unit_below = units.get(time.name, "").strip("()[] ").lower()
    unit = time.unit or (unit_below if unit_below in UNITS else None)
    time = replace(time, counts_days=counts_days and not unit)
    stamps = _stamps(time, cells)
    time = replace(time, kind=_usual_kind(time, stamps))
    if time.kind is None and len(filled := [s for s in stamps if cell_text(s)]) > 1:
        raise InputError(
            f"the time column {time.name!r} holds {cell_text(filled[0])[:40]!r}, which is not a "
            "number, a date or a time of day; give its format with --time-format, or name another "
            "with --time"
        )
    # A clock that is ignored is still found, so that it does not become an input.
    day_first = True if options.time is False else options.day_first
    if day_first is None and time.kind == "date" and not time.pattern:
        texts = (stamp.strip() for stamp in stamps if isinstance(stamp, str))
        day_first = day_comes_first(texts, earlier.day_first if earlier else None)
    return replace(time, unit=unit or (earlier.unit if earlier else None), day_first=day_first)


def _sample_seconds(time: TimeFormat, cells: Cells, decimal: str | None) -> Floats:
    """The seconds of a sample's rows. They are all NaN if the stamps are ambiguous."""
    parts = [cells[name] for name in time.parts]
    with suppress(InputError):  # It is raised again, with its line, when the rows are read.
        parsed = StampParser(time, decimal, ()).parse(parts, range(len(parts[0])))
        return time.to_seconds(parsed.times)
    return np.full(len(parts[0]), np.nan)


@np.errstate(all="ignore")
def _counts_days(time: TimeFormat, cells: Cells) -> bool:
    """Whether numbers such as 45000.04167 are a spreadsheet's dates, and not seconds.

    They must lie from 1990 to 2060. Unless the column is named as a date, their step must also be
    a round time: as seconds, it would give a rate that loggers do not use, such as 24 or 144 Hz.
    """
    if len(time.parts) > 1 or time.unit or time.name_unit or time.pattern:
        return False
    column = cells[time.parts[0]]
    days = np.array([day_count(cell) for cell in column], float)
    days = days[np.isfinite(days)]
    if not len(days) or days.min() < _DAYS_IN_1990 or days.max() > _DAYS_IN_2060:
        return False
    if DATE_NAME.match(time.name):
        return True
    rate = measure_rate(np.sort(days)) if len(days) > _FEWEST_REPEATS else None
    return rate is not None and bool(np.isclose(UNITS["d"] / rate, _ROUND_STEPS, rtol=3e-3).any())


def _stamps(time: TimeFormat, cells: Cells) -> list[Any]:
    return time.joined([cells[name] for name in time.parts])


def _usual_kind(time: TimeFormat, stamps: list[Any]) -> Kind | None:
    """The kind of most of the stamps that are not blank."""
    filled = [stamp for stamp in stamps if cell_text(stamp)]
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
    at_midnight = [count % DAY == 0 for count in counts if count is not None]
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


def _rank(time: TimeFormat, cells: Cells, is_numeric: bool) -> tuple[int, ...]:
    """How good a clock a column is. Empty if it is none."""
    evidence = TimeEvidence.DATES if len(time.parts) > 1 else name_evidence(time.name)
    if is_numeric and not evidence and "date" not in time.name.lower() and not time.pattern:
        return ()
    time = replace(time, counts_days=_counts_days(time, cells))
    stamps = _stamps(time, cells)
    time = replace(time, kind=_usual_kind(time, stamps))
    if time.kind not in (None, "number"):
        evidence = TimeEvidence.DATES
    if len(stamps) < 2:
        return _rank_without_steps(time, evidence, _sample_seconds(time, cells, "."))
    if time.kind is None or not evidence:
        return ()
    orders = (True, False) if time.kind == "date" else (None,)
    readings = [_sample_seconds(replace(time, day_first=order), cells, ".") for order in orders]
    known = max((seconds[np.isfinite(seconds)] for seconds in readings), key=len)
    rises = int((known[1:] > known[:-1]).sum())
    falls = int((known[1:] < known[:-1]).sum())
    is_steady = 2 * rises >= len(known)
    # Nanoseconds that start again each second are only a part of the time.
    is_fraction = falls > 0 and known.max() < 1
    is_rising = is_steady and rises > 9 * falls and not is_fraction
    if evidence == TimeEvidence.LIKELY_NAME and not is_rising:
        return ()
    return is_steady, rises + falls > 0, rises > 0, evidence


def _rank_without_steps(
    time: TimeFormat, evidence: TimeEvidence, seconds: Floats
) -> tuple[int, ...]:
    """With one row or none, no rise can be seen. A likely name needs further evidence."""
    if evidence >= TimeEvidence.SURE_NAME and (time.kind or np.isnan(seconds).all()):
        return (evidence,)
    is_since_1970 = evidence == TimeEvidence.LIKELY_NAME and bool((seconds > _SINCE_2001).any())
    is_likely = is_since_1970 or _NAME_FOR_ONE_ROW.fullmatch(time.name)
    return (TimeEvidence.LIKELY_NAME,) if is_likely else ()


# Advice on a clock that was probably misread

_SLOW_STEP = 5.0  # seconds. A bare number that steps by this much is often in a smaller unit.
_SINCE_1990 = 6.3e8  # seconds from 1970


def advise_on_time(schema: Schema, sample: Sample, options: ReadOptions) -> None:
    """Warn if the sample suggests that the time needs `--time-unit` or `--time-format`."""
    cells = dict(zip(schema.columns, sample.columns, strict=True))
    time = schema.time
    is_bare_number = time and time.kind == "number" and not (time.unit or time.name_unit)
    if time and is_bare_number and schema.rate and not options.rate:
        is_slow = schema.rate * _SLOW_STEP <= 1
        if is_slow and np.nanmax(_sample_seconds(time, cells, schema.decimal)) < _SINCE_1990:
            warn(
                f"{time.name!r} has no unit, so it is read as seconds, with a row every "
                f"{duration_in_words(1 / schema.rate)}; if that is wrong, give --time-unit, "
                "such as ms or us"
            )
    if time or options.time is not None:
        return
    for name in (*schema.text, *schema.labelled):
        first = next(filter(None, map(cell_text, cells[name])), "")
        if (name_evidence(name) or "date" in name.lower()) and any(map(str.isdigit, first)):
            warn(
                f"{name!r} is named like a time, but {reprlib.repr(first)} is in no known format; "
                "to use it, give --time-format"
            )
            return


# Refusing a table in long format, whose signals would otherwise be merged into one

_SERIES_NAME = re.compile(
    r"_?(entity|sensor|series|metric|tag|signal|channel|variable|parameter|field|measurement|topic"
    r"|device|station|node|host|name|key|probe|meter|unit(?=.))[ _]?(id|name|no|nr|num|number)?|id",
    re.IGNORECASE,
)
_FEWEST_CHANGES = 10
_SMOOTHER = 0.2


class SeriesCheck:
    """Looks for a column that names the signal on each row. There are two signs of one:

    - Its label changes on most rows, and it is a format's tag or passes `_are_series`.
    - It is named like `sensor`, has several labels, and stands beside a column named like `value`.
      In a stacked export the second label may come late, so this is watched to the end.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, schema: Schema, sample: Sample, options: ReadOptions, request: Request
    ) -> None:
        self._watched: dict[str, str] = {}
        self._places = schema.places()
        if options.series or not schema.time or not schema.signals:
            return
        cells = dict(zip(schema.columns, sample.columns, strict=True))
        worded = [*schema.text, *schema.labelled]
        seconds = _sample_seconds(schema.time, cells, schema.decimal)
        if _repeats_rows(schema, cells, np.diff(seconds)):
            return
        measured = [name for name in schema.signals if name not in schema.labelled]
        numbers = {name: _sample_numbers(cells[name], schema) for name in measured}
        whole = [name for name, values in numbers.items() if _may_be_ids(values)]
        candidates = [name for name in (*worded, *whole) if name not in request.named]
        candidates.sort(key=lambda name: not _SERIES_NAME.fullmatch(name))
        tags = [name for name in worded if _is_tag(cells[name])]
        for name in candidates:
            series = column_labels(cells[name])
            if not _alternates(series):
                continue
            if name in tags or _are_series(name, series, seconds, numbers):
                raise _long_format(name, series)
        has_values = any(map(VALUE_NAME.fullmatch, schema.numbers))
        named = [name for name in candidates if name in worded and _SERIES_NAME.fullmatch(name)]
        if not schema.episode:
            self._watched = {name: "" for name in named if has_values or name in tags}
            self.add(Chunk(sample.columns, range(sample.n_rows)))

    def add(self, chunk: Chunk) -> None:
        """Look at further rows."""
        for name, first in self._watched.items():
            found = [first, *pd.unique(column_labels(chunk.columns[self._places[name]]))]
            distinct = [text for text in dict.fromkeys(found) if text and text != name]
            if len(distinct) > 1:
                raise _long_format(name, np.array(distinct, object))
            self._watched[name] = distinct[0] if distinct else ""


@np.errstate(all="ignore")
def _may_be_ids(values: Floats) -> bool:
    return not (values % 1).any() and 2 * len(np.unique(values)) <= len(values)


def _alternates(series: Labels) -> bool:
    """Whether a few labels change on most rows."""
    changes = (series[1:] != series[:-1]) & (series[1:] != "") & (series[:-1] != "")
    are_few = 2 * len(set(series)) <= len(series)
    return are_few and bool(changes.sum() >= max(_FEWEST_CHANGES, len(changes) / 2))


@np.errstate(all="ignore")
def _are_series(name: str, series: Labels, seconds: Floats, numbers: Mapping[str, Floats]) -> bool:
    """Whether a column alternates because its rows belong to different series.

    That takes two of three signs: the time stands still where it changes, it is named like
    `sensor`, and the values are smooth only within its labels. For text, the first is enough.
    """
    changes = series[1:] != series[:-1]
    repeats = pd.DataFrame({"series": series, "seconds": seconds}).duplicated()
    shares_times = bool((np.diff(seconds) == 0)[changes].mean() > 0.3 and repeats.mean() < 0.1)
    is_named = bool(_SERIES_NAME.fullmatch(name))
    if not (shares_times or is_named):
        return False
    others = {other: values for other, values in numbers.items() if other != name}
    if shares_times and (is_named or name not in numbers):
        return True
    if is_named and any(map(VALUE_NAME.fullmatch, others)):
        return True
    return any(_separates(series, values) for values in others.values())


def _separates(series: Labels, values: Floats) -> bool:
    """Whether a column's steps are far smaller within each series than from row to row."""
    column = pd.Series(values)
    within = column.groupby(series).diff().abs().median()
    return bool(0 < within < _SMOOTHER * column.diff().abs().median())


def _long_format(name: str, series: Labels) -> InputError:
    found = [str(text) for text in pd.unique(series) if text]
    return InputError(
        f"it is in long format: {name!r} names the signal on each row ({listed(found)}); "
        f"give --series {shlex.quote(name)}"
    )
