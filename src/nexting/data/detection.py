"""`decide_schema`: the one function that decides what each column of a table is."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats
from nexting.data.cells import missing_numbers
from nexting.data.clock import usual_step
from nexting.data.column_numbers import mark_missing, parse_numbers
from nexting.data.decimals import DecimalMark
from nexting.data.labels import label, labels
from nexting.data.names import distinct, find_column, is_known, is_pattern, matches, select_columns
from nexting.data.options import ReadOptions, Request
from nexting.data.rates import measure_rate
from nexting.data.schema import Sample, Schema
from nexting.data.series_check import VALUE_NAME
from nexting.data.stamps import TimeFormat
from nexting.data.time_detection import Cells, decide_time, name_evidence, sample_seconds
from nexting.errors import InputError

_FEWEST_RISES = 20  # A column that rises on so many rows, and on all, may be a second clock.
_FEWEST_FALLS = 2  # And a clock that falls on so many, and on nearly all, runs backward.
_UNNAMED_INDEX = ("1", "1.1", "Unnamed: 0")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_COUNTER_WORDS = "frame|seq|sequence|index|idx|sample|packet|counter"
_COUNTER_IN_NAME = re.compile(_COUNTER_WORDS, re.IGNORECASE)
_COUNTER_NAME = re.compile(rf"({_COUNTER_WORDS})[ _]?(#|no|number|id|index)?", re.IGNORECASE)


def decide_schema(
    sample: Sample, options: ReadOptions, request: Request, earlier: Schema | None = None
) -> Schema:
    """Decide from a table's first rows, of which there may be none.

    Files, streams, frames and single rows all come here. What the options say is never overruled.

    Args:
        earlier: The schema of an earlier part of the log. Its names, roles and rate are kept, and
            only the formats are decided again.
    """
    names = _names(sample.header, earlier)
    has_name = dict(zip(names, map(bool, sample.header), strict=True))
    cells = dict(zip(names, sample.columns, strict=True))
    expected = {name for name in names if has_name[name]}.union(earlier.numbers if earlier else ())
    cells = {name: column for name, column in cells.items() if name in expected or _any(column)}
    episode = _episode(cells, options, earlier)
    label_names = _label_names(cells, request, options, episode)
    named = _named_columns(request.named, cells)
    others = {n: column for n, column in cells.items() if n not in label_names or n in named}

    known_numeric = set(earlier.signals if earlier else ())
    if earlier or sample.n_rows < 2:  # One word does not show that a column holds text.
        known_numeric.update(named)
    if options.series:  # Some series may hold text, and may come first.
        known_numeric.update(filter(VALUE_NAME.fullmatch, others))
    numeric = [n for n in others if n in known_numeric or _is_numeric(others[n], options)]
    decimal = _decimal_mark({name: others[name] for name in numeric}, sample, options, earlier)

    units = dict(zip(names, sample.units, strict=False))
    time = _time(others, numeric, units, options, request, earlier)
    time_parts = time.parts if time else ()
    numbers = [name for name in numeric if name not in time_parts or name in named]
    candidates = {n: others[n] for n in numbers if n not in time_parts and n not in label_names}
    episodes = labels(cells[episode]) if episode else None
    signals = _signals(candidates, decimal.mark, options, episodes, has_name)
    excluded = select_columns(options.exclude or (), cells)

    schema = Schema(
        columns=tuple(names),
        numbers=tuple(numbers),
        signals=tuple(name for name in signals if name not in excluded),
        excluded=tuple(excluded),
        labels=tuple(label_names),
        text=tuple(name for name in others if name not in numeric and name not in time_parts),
        time=None if options.time is False else time,
        episode=episode,
        rate=options.rate,
        sample_rows=sample.n_rows,
        decimal=decimal.mark,
        with_hundreds=tuple(sorted(decimal.with_hundreds)),
        missing=options.missing_words,
    )
    return _with_timing(schema, cells)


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


def _any(column: NDArray[Any]) -> bool:
    return any(map(label, column))


def _episode(cells: Cells, options: ReadOptions, earlier: Schema | None) -> str | None:
    if options.episode is not None:
        return find_column(options.episode, cells)
    return earlier.episode if earlier and earlier.episode in cells else None


def _label_names(
    cells: Cells, request: Request, options: ReadOptions, episode: str | None
) -> list[str]:
    wanted = [*request.labels, *(options.series or ()), *([episode] if episode else [])]
    wanted += [name for name in request.optional_labels if matches(name, cells)]
    return list(dict.fromkeys(find_column(name, cells) for name in wanted))


def _named_columns(names: Sequence[str], cells: Cells) -> set[str]:
    """The columns that some names mean. An unknown name is left for its user to refuse."""
    plain = [name for name in names if name in cells or not is_pattern(name)]
    return {n if n in cells else find_column(n, cells) for n in plain if is_known(n, cells)}


def _is_numeric(cells: NDArray[Any], options: ReadOptions) -> bool:
    """Whether numbers are at least as many as words."""
    if cells.dtype.kind in "mM":
        return False
    values, words = parse_numbers(cells, range(len(cells)), ".", options.missing_words)
    return bool(np.count_nonzero(~np.isnan(values)) >= len(words))


def _decimal_mark(
    numeric: Cells, sample: Sample, options: ReadOptions, earlier: Schema | None
) -> DecimalMark:
    """A mark detected earlier is assumed only for the rest of that file, which has no header."""
    decimal = DecimalMark(options.decimal)
    assumed = None
    if earlier and (earlier.decimal_may_be_given or not any(sample.header)):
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


def _time(
    cells: Cells,
    numeric: list[str],
    units: dict[str, str],
    options: ReadOptions,
    request: Request,
    earlier: Schema | None,
) -> TimeFormat | None:
    earlier_time = earlier.time if earlier else None
    if options.time:
        return decide_time(cells, numeric, units, options, earlier_time)
    if earlier_time:
        present = [name for name in (earlier_time.name, *earlier_time.parts) if name in cells]
        if not present:
            return None
        return decide_time(cells, numeric, units, replace(options, time=present[0]), earlier_time)
    if earlier:
        return None
    targets = _named_columns(request.targets, cells)
    inputs = _named_columns(request.inputs or (), cells)
    candidates = {name: column for name, column in cells.items() if name not in targets}
    if options.time is False:  # The clock is still found, so that it does not become an input.
        options = replace(options, day_first=True)
    time = decide_time(candidates, numeric, units, options, None)
    return None if time and len(time.parts) > 2 and inputs.intersection(time.parts) else time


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
def _with_timing(schema: Schema, cells: Cells) -> Schema:
    """Add the direction of time, the rate and the usual step."""
    if schema.time is None:
        return schema
    seconds = sample_seconds(schema.time, cells, schema.decimal)
    steps = np.diff(seconds)
    falls = np.count_nonzero(steps < 0)
    newest_first = bool(falls >= _FEWEST_FALLS and falls > 9 * np.count_nonzero(steps > 0))
    newest_first &= schema.time.name != "t"  # A falling `t` is as often a temperature.
    if newest_first:
        seconds = seconds[::-1]
    step = usual_step(seconds, schema.rate)
    rate = schema.rate or measure_rate(seconds)
    return replace(schema, rate=rate, step=step, newest_first=newest_first)
