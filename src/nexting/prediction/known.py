"""Known inputs: columns whose coming values are given, by a plan or by a log's later rows.

A log's row *waits* until enough later rows have come, and only then reaches the engine. So a model
learns the same from a log in any pieces. At a log's end, its last rows are answered by a copy of
the engine, and go on waiting. A checkpoint keeps them.

The *forecast rows* are those at a log's end whose targets are all empty. They supply known values
and are answered by that copy, but the model forgets them. A later log may bring them filled in.
"""

import copy
import math
import reprlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.data.cells import cell_text, cells_of, mark_missing, missing_numbers, parse_numbers
from nexting.data.frames import as_frame
from nexting.data.log import ReadingState
from nexting.data.names import find_column, is_known, listed
from nexting.data.options import Request
from nexting.data.schema import Block
from nexting.data.time import MOST_TICKS, at_ticks
from nexting.errors import InputError
from nexting.prediction.engine import Engine
from nexting.state import ANY_FLOAT, between, records, restore, stored

MOST_FORECAST_ROWS = 100_000
"""Beyond the engine's `reach`. Earlier rows with empty targets are ordinary rows."""

PlanColumns = Mapping[str, NDArray[Any]]


def plan_columns(given: Any, what: str) -> PlanColumns:
    """The cells of a frame, or of a dict of sequences, by column. `what` names it in errors."""
    if isinstance(given, Mapping):
        columns = {str(name): _cells(cells, name, what) for name, cells in given.items()}
        lengths = {name: len(cells) for name, cells in columns.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"the columns of {what} differ in length: {reprlib.repr(lengths)}")
        return columns
    is_named_series = isinstance(given, pd.Series) and given.name is not None
    if not (isinstance(given, pd.DataFrame) or is_named_series or hasattr(given, "to_pandas")):
        raise InputError(
            f"{what} is a {type(given).__name__}, which has no column names; "
            "give a frame, or a dict of sequences"
        )
    return {str(name): cells_of(column) for name, column in as_frame(given, None).items()}


def _cells(given: Any, name: object, what: str) -> NDArray[Any]:
    try:
        cells = cells_of(given) if isinstance(given, pd.Series) else np.asarray(given)
    except ValueError:  # Its rows differ in length.
        cells = np.empty((len(given), 0))
    if cells.ndim != 1:
        raise InputError(f"{name!r} in {what} has the wrong shape; give one value for each row")
    return cells if cells.dtype.kind in "biufmM" else np.asarray(given, object)


def plan_values(
    plan: PlanColumns,
    names: Sequence[str],
    reading: ReadingState,
    missing: Sequence[str],
    what: str,
    *,
    allows_gaps: bool = False,
) -> Floats:
    """Some columns of a plan, read as a log's are, `[row, name]`. Nothing changes.

    Args:
        missing: The words that the user gave for "no value".
    """
    if absent := [name for name in names if not is_known(name, plan)]:
        raise InputError(f"{what} has no column {listed(absent)}; it needs {listed(names)}")
    labels = copy.deepcopy(reading.labels) if reading.labels.labels else reading.labels
    codes = reading.codes.found() if reading.codes else {}
    markers = missing_numbers(missing, reading.schema.decimal)
    values = np.empty((len(next(iter(plan.values()), ())), len(names)))
    rows = range(1, len(values) + 1)
    for place, name in enumerate(names):
        cells = plan[name if name in plan else find_column(name, plan)]
        column = values[:, place]
        if name in labels.labelled:
            column[:] = labels.numbers(name, cells)  # A blank label is no gap, as in a log.
            continue
        column[:], words = parse_numbers(cells, rows, ".", missing)
        for row, word in words.items():
            if (number := labels.switch(name, word)) is None:
                raise InputError(
                    f"{what} has {reprlib.repr(cell_text(cells[row]))} in {name!r}, on its row "
                    f"{row + 1}; give a number"
                )
            column[row] = number
        mark_missing(column, markers.union(codes.get(name, ())), Request.max_magnitude)
        if not allows_gaps and (is_gap := np.isnan(column)).any():
            raise InputError(
                f"{what} has a gap: {name!r} has no value on its row {is_gap.argmax() + 1}; "
                "give a value on every row"
            )
    return values


def with_gaps_held(values: Floats, before: Floats) -> Floats:
    """Values `[row, signal]`, in which each missing one is the last before it."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values
    rows = np.where(is_missing, 0, np.arange(1, len(values) + 1)[:, None])
    return np.take_along_axis(np.vstack([before, values]), np.maximum.accumulate(rows), axis=0)


def padded(coming: Floats, n_rows: int) -> Floats:
    """The first rows of some coming values, with NaN where they run out."""
    result = np.full((n_rows, coming.shape[1]), np.nan)
    result[: len(coming)] = coming[:n_rows]
    return result


class EngineRows(NamedTuple):
    """Rows as the engine takes them.

    Attributes:
        block: The same rows as they were read. None if they need no answer.
        ticks: As in `Answers`.
        is_scored: False for rows that the model learned before.
    """

    block: Block | None
    values: Floats
    starts: Bools
    rho: Floats | None
    ticks: Ints | None
    learn: bool
    is_scored: bool = True

    @property
    def each_ticks(self) -> Ints:
        """The `ticks`, also where each is 1."""
        return np.ones(len(self.values), np.int64) if self.ticks is None else self.ticks

    def rows(self, rows: slice) -> "EngineRows":
        """A view of some of the rows."""
        return self._replace(
            block=self.block and self.block.rows(rows),
            values=self.values[rows],
            starts=self.starts[rows],
            rho=None if self.rho is None else self.rho[rows],
            ticks=None if self.ticks is None else self.ticks[rows],
        )


class WaitingRows:
    """The rows that wait for later rows' known values.

    Attributes:
        parts: Those rows, oldest first.
        coming: The known values that were given for the time after the last row,
            `[row, known signal]`. They come from forecast rows, or from `step`.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._places = engine.columns.known_places
        self.parts: deque[EngineRows] = deque()
        self.coming = np.empty((0, len(self._places)))

    def add(self, rows: EngineRows) -> None:
        """Take in the next rows."""
        self.parts.append(rows)
        self.coming = self.coming[:0]

    def drop_answers(self) -> None:
        """The rows so far belong to an earlier call, which has answered them."""
        self.parts = deque(part._replace(block=None) for part in self.parts)

    def ready(self, ending: Floats | None = None) -> Iterator[tuple[EngineRows, Floats]]:
        """Give out the rows that need not wait, each part with its `coming` for the engine.

        Args:
            ending: The known values after the last row. If given, no row waits.
        """
        if not self.parts:
            return
        reach = self._engine.reach
        ticks = np.concatenate([part.each_ticks for part in self.parts])
        starts = np.concatenate([part.starts for part in self.parts])
        known = np.concatenate([part.values[:, self._places] for part in self.parts])
        known = at_ticks(known, ticks, np.nan)
        known = known if ending is None else np.vstack([known, ending])
        known = with_gaps_held(known, self._engine.held[self._places])

        first_ticks = np.append(0, np.cumsum(ticks))  # Of each row, and of the one to come.
        openings = np.flatnonzero(starts)
        n_ready = len(ticks)
        if ending is None:
            n_complete = np.count_nonzero(first_ticks[1:] + reach <= len(known))
            n_ready = int(max(n_complete, openings.max(initial=0)))
        row = 0
        while row < n_ready:
            later = openings[np.searchsorted(openings, row, side="right") :][:1].tolist()
            end = min(*later, n_ready, row + len(self.parts[0].values))
            part = self.parts.popleft()
            if end - row < len(part.values):
                self.parts.appendleft(part.rows(slice(end - row, None)))
            episode = known[first_ticks[row] + 1 : first_ticks[later[0]] if later else None]
            n_ticks = first_ticks[end] - first_ticks[row]
            yield part.rows(slice(end - row)), padded(episode, n_ticks - 1 + reach)
            row = end

    def state(self) -> State:
        """What a checkpoint stores."""
        rows = self._new_records(sum(len(part.values) for part in self.parts))
        first = 0
        for part in self.parts:
            stretch = rows[first : first + len(part.values)]
            stretch["values"] = part.values
            stretch["starts"] = part.starts
            stretch["rho"] = 1.0 if part.rho is None else part.rho
            stretch["ticks"] = part.each_ticks
            stretch["learn"] = part.learn
            first += len(stretch)
        return {**stored(rows), "coming": self.coming}

    def load_state(self, state: Section) -> None:
        """Continue from a `state`."""
        rows = self._new_records(len(state.array("starts", (None,), bool)))
        restore(rows, state)
        changes = np.flatnonzero(np.diff(rows["learn"])) + 1
        for stretch in np.split(rows, changes) if len(rows) else ():
            values, starts, rho, ticks = (stretch[name].copy() for name in _ARRAYS)
            self.add(EngineRows(None, values, starts, rho, ticks, bool(stretch["learn"][0])))
        self.coming = state.array("coming", (None, len(self._places)), finite=False)

    def _new_records(self, n_rows: int) -> NDArray[Any]:
        return records(
            n_rows,
            values=(ANY_FLOAT, (len(self._engine.columns.numeric),)),
            starts=bool,
            rho=(float, (len(self._engine.settings.questions),)),
            ticks=between(0, MOST_TICKS + 1),
            learn=bool,
        )


_ARRAYS = ("values", "starts", "rho", "ticks")


class ForecastRows:
    """Holds back the latest rows whose targets are all empty, since the log may end with them.

    Attributes:
        second: The time of the last row that was passed on, or NaN.
    """

    def __init__(self, engine: Engine, second: float = math.nan) -> None:
        self._engine = engine
        self._held: list[Block] = []
        self.second = second

    def pass_on(self, block: Block) -> list[Block]:
        """Take the next block, and give out the rows that are no forecast rows."""
        engine = self._engine
        if not engine.reach:
            return [block]
        has_target = ~np.isnan(block.values[:, engine.columns.predicted_places]).all(axis=1)
        end = np.flatnonzero(has_target).max(initial=-1) + 1
        passed = [*self._held, block.rows(slice(end))] if end else []
        self._held = [] if end else self._held
        if end < len(block.values):
            self._held.append(block.rows(slice(end, None)))
        most_held = engine.reach + MOST_FORECAST_ROWS
        while sum(len(held.values) for held in self._held[1:]) > most_held:
            passed.append(self._held.pop(0))
        self.second = float(passed[-1].seconds[-1]) if passed else self.second
        return passed

    @property
    def rows(self) -> Block | None:
        """At the log's end, its forecast rows, if it has any."""
        return Block.joined(self._held) if self._held else None
