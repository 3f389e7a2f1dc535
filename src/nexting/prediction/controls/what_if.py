"""`Predictor.what_if`: a present row and some plans, checked and passed to the engine."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nexting import checks
from nexting.arrays import Bools, Floats
from nexting.call_sequence import CallSequence
from nexting.checkpoint import Section
from nexting.data.frames import as_row
from nexting.data.log import ReadingState
from nexting.data.log_warnings import WarningCounter, warn
from nexting.data.names import listed
from nexting.data.python_rows import PythonRows
from nexting.data.time import Clock
from nexting.errors import InputError
from nexting.prediction.columns import Columns, absent_from
from nexting.prediction.engine import Engine
from nexting.prediction.forecasts import FAR

_MOST_RECORDED = 8  # shapes of plans


class _Call(NamedTuple):
    """The arguments of `Engine.what_if`, for plans of one shape."""

    out: Floats
    values: Floats
    starts: Bools
    plans: Floats
    known: Floats


class WhatIf:
    """It reads a row as `step` would, but with a spare clock and spare labels."""

    def __init__(self, engine: Engine, reading: ReadingState, missing: Sequence[str]) -> None:
        self._engine = engine
        self._reading = reading
        self._missing = missing
        clock = Clock(reading.schema, WarningCounter())
        self._spare = ReadingState(reading.schema, clock, copy.copy(reading.labels), None)
        self._rows = PythonRows(self._spare, engine.columns.read, [], missing)
        self._recorded: dict[tuple[int, ...], tuple[_Call, Callable[[], None]]] = {}
        self._told: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy records its calls again, because its arrays have other addresses."""
        return WhatIf, (self._engine, self._reading, self._missing)

    def __call__(self, row: Any, given: Any, coming: Floats | None) -> Floats:
        """`coming` has the known signals from the next row on."""
        engine = self._engine
        assert engine.controls
        plans = _checked_plans(given, engine.columns.controls, engine.controls.rollouts.n_rows)
        known = _checked_known(coming, plans.shape[1], engine)
        values, starts = self._read(row)
        engine.controls.check()
        self._tell_if_far(plans, known)
        call, run = self._recorded.get(plans.shape) or self._record(plans, known)
        call.values[:] = values
        call.starts[0] = starts
        call.plans[:] = plans
        call.known[:] = known
        run()
        return call.out.copy()

    def _read(self, row: Any) -> tuple[Floats, bool]:
        """The row's values, and whether it starts an episode."""
        columns = self._engine.columns
        cells = _cells(row, columns)
        self._spare.labels.labels = {n: its[:] for n, its in self._reading.labels.labels.items()}
        decoder = self._rows.row_decoder(cells)
        values = columns.widened(np.array([decoder.numbers(cells, line=0)], float))
        for name, codes in (self._reading.codes.found() if self._reading.codes else {}).items():
            if values[0, place := columns.readings.index(name)] in codes:
                values[0, place] = math.nan
        self._spare.clock.load_state(Section(self._reading.clock.state()))
        return values, decoder.starts(cells, line=0)

    def _record(self, plans: Floats, known: Floats) -> tuple[_Call, Callable[[], None]]:
        engine = self._engine
        if len(self._recorded) >= _MOST_RECORDED:
            self._recorded.clear()
        call = _Call(
            out=np.zeros((*plans.shape[:2], len(engine.settings.targets))),
            values=np.zeros((1, len(engine.columns.numeric))),
            starts=np.zeros(1, bool),
            plans=np.zeros(plans.shape),
            known=np.zeros(known.shape),
        )
        self._recorded[plans.shape] = call, CallSequence(partial(engine.what_if, *call))
        return self._recorded[plans.shape]

    def _tell_if_far(self, plans: Floats, known: Floats) -> None:
        """A loop asks many times a second, so each column is named only once."""
        engine = self._engine
        signals = zip([*plans.T, *known.T], engine.columns.planned_places, strict=True)
        for (values, place), (low, high) in zip(signals, engine.spans.tolist(), strict=True):
            if max(low - values.min(), values.max() - high) > FAR * (high - low):
                (name,) = engine.columns.holding([place])
                if name not in self._told:
                    warn(
                        f"a plan is far outside the values seen of {name!r}, which are from "
                        f"{low:g} to {high:g}; its path is a guess"
                    )
                self._told.add(name)


def _cells(row: Any, columns: Columns) -> dict[Any, Any]:
    """A row's cells, with NaN for each control that it lacks. An array may lack all of them."""
    is_short = isinstance(row, list | tuple | np.ndarray) and len(row) < len(columns.read)
    cells = as_row(row, [n for n in columns.read if not (is_short and n in columns.controls)])
    return {**cells, **absent_from(cells, columns.controls + columns.optional)}


def _checked_plans(given: Any, controls: Sequence[str], path_rows: int) -> Floats:
    plans = checks.floats("plans", given)
    if plans.ndim != 3 or plans.shape[2] != len(controls) or not plans.size:
        raise InputError(
            f"plans has shape {plans.shape}; give [plan, row, control], with at least one row "
            f"and the controls {controls}"
        )
    if plans.shape[1] > path_rows:
        raise InputError(
            f"the plans have {plans.shape[1]:,} rows, so they are longer than the path of "
            f"{path_rows:,}; shorten them, or learn a longer path"
        )
    return checks.finite("plans", plans)


def _checked_known(coming: Floats | None, n_rows: int, engine: Engine) -> Floats:
    """The known signals on the rows of the answer."""
    if not engine.reach:
        return np.empty((n_rows, 0))
    names = listed(engine.columns.known)
    if coming is None or len(coming) < n_rows:
        raise InputError(f"the plans need {names} on the next {n_rows:,} rows; give them as known=")
    if (is_gap := np.isnan(coming[:n_rows]).any(axis=1)).any():
        raise InputError(f"known has a gap on its row {is_gap.argmax() + 1}; give {names} on each")
    return coming[:n_rows]
