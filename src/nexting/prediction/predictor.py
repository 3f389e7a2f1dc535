"""`Predictor`: named signals at named horizons, from a log or inside a control loop."""

import copy
import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.checkpoint import Saveable, Section, State
from nexting.data.cells import canonical_missing
from nexting.data.frames import as_frame, as_row, frame_sample, marked_starts, without_held
from nexting.data.log import Log, ReadingState
from nexting.data.names import listed
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions
from nexting.data.python_rows import PythonRows, first_reading, row_sample
from nexting.data.repeats import LearnedRows, Repeats
from nexting.data.schema import Block, Sample, Schema, stored_names, stored_positive
from nexting.data.time import at_ticks, count_ticks, new_pace
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.locks import locked
from nexting.options import given, with_arguments_of
from nexting.prediction.columns import (
    Columns,
    check_same_columns,
    differing_settings,
    request_of,
    with_targets_in,
)
from nexting.prediction.engine import Engine
from nexting.prediction.forecasts import check_plan, forecast_frame, planned_controls, widths_for
from nexting.prediction.known import (
    EngineRows,
    ForecastRows,
    WaitingRows,
    padded,
    plan_columns,
    plan_values,
    with_gaps_held,
)
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.scores import Scoreboard
from nexting.prediction.settings import Settings
from nexting.prediction.single_rows import SingleRows
from nexting.state import ANY_FLOAT, Records, restore, stored

if TYPE_CHECKING:
    from nexting.prediction.controls.what_if import WhatIf

Row = Mapping[Any, Any] | ArrayLike
Result = TypeVar("Result")

_PIECE_NUMBERS = 2**19  # Outputs in one piece of a block. This bounds the memory of a run.

logger = logging.getLogger("nexting")


@dataclass
class Answers:
    """What came of some rows. The next rows may overwrite it.

    Attributes:
        outputs: `[row, output column]`.
        predicted: What the engine gave for each tick.
        ticks: The ticks from the row before to each row. None where each row is one tick.
    """

    rows: Block
    outputs: Floats
    predicted: PredictedRows
    ticks: Ints | None
    _stamps: list[str] | None = None  # `cached_property` takes a lock, which is slow.

    @property
    def stamps(self) -> list[str] | None:
        """Each row's time as text, if there is a clock."""
        self._stamps = self._stamps or self.rows.stamp_texts()
        return self._stamps

    def add_to(self, board: Scoreboard) -> list[Any]:
        """Score the rows, and return the alarm events to announce."""
        return board.add(self.predicted, self.stamps, self.ticks)


class Predictor(Saveable):
    """Learns, row by row, the weighted mean of each target's coming values, in its own units.

    At a horizon of h rows, the prediction on row t estimates (1 − γ) Σₖ γᵏ target[t + 1 + k], with
    γ = 1 − 1/h. The first row or frame decides the columns' roles and the rate. Given those, no
    later row reaches a prediction but by its `known` inputs, and single steps, blocks of any size
    and resuming from a checkpoint all give the same bits.

    A missing value is replaced by the last one observed, and is never learned as a target. A
    prediction is NaN only before its target's first value. A step in time of over ten usual steps
    starts a new episode. A duration stays the same time if the rate changes.

    Examples:
        >>> p = Predictor(targets=["force"], horizons=["0.25s", "1s"], rate=40)
        >>> p.step({"force": 1279.0, "emg": 2.7})
        {'force@0.25s': 1279.0, 'force@1s': 1279.0}
    """

    _settings: Settings
    _rows_seen = 0
    _engine: Engine | None = None  # The first rows decide it, and set the next five.
    _reading: ReadingState
    _learned: LearnedRows
    _pace: Records | None  # None if no horizon is a duration.
    _single_rows: SingleRows
    _waiting: WaitingRows
    _python_rows: PythonRows | None = None
    _what_if: "WhatIf | None" = None

    @with_arguments_of(Settings)
    def __init__(self, settings: Settings) -> None:
        """Each argument is also a flag of `nexting predict`, or a key of its config file."""
        self._settings = settings

    @property
    def names(self) -> list[str]:
        """The predictions' names: `target@horizon` for each target in turn, then the questions'.

        A pattern among the targets stands as it is until the first row shows the columns.
        """
        return self._settings.names

    def step(self, row: Row, *, learn: bool = True, known: Any = None) -> dict[str, float]:
        """Learn from one row, and return the predictions made on it, by name.

        Args:
            row: Values by column. Or an array: the inputs in order, then any other targets.
            learn: With False, all that was learned stays as it is, while the signals are followed.
            known: The known inputs from the next row on, as a frame or a dict of sequences.
                A prediction is NaN if they do not reach as far as it looks.
        """
        if learn is not True:
            learn = checks.flag("learn", learn)
        with self._lock:  # Quicker than `@locked`.
            cells = row if type(row) is dict else dict(as_row(row, self._array_order()))
            engine = self._engine
            if engine is None:
                again = partial(self.step, cells, learn=learn, known=known)
                return self._first_call(row_sample(cells), again)
            single_rows = self._single_rows
            if known is None and single_rows.step_if_usual(cells, learn, self._rows_seen):
                self._rows_seen += 1
                return single_rows.named_outputs()
            return self._general_step(engine, cells, learn, known)

    @locked
    def warm_up(self, row: Row) -> None:
        """Compile or load all that `step` needs, so that a loop's first steps are not slow.

        Args:
            row: An example of the loop's rows. Nothing is learned from it, and nothing changes.
        """
        spare = copy.deepcopy(self)
        spare.step(row)
        spare.step(row, learn=False)
        for predictor in (spare, self) if self._engine else (spare,):
            predictor._single_rows.prepare(learn=True)
            predictor._single_rows.prepare(learn=False)

    @locked
    def run(
        self, frame: pd.DataFrame | ArrayLike, *, learn: bool = True, repeat: bool = False
    ) -> pd.DataFrame:
        """Take `step` on each row of a frame, and return a frame with the same index.

        An Arrow or Polars table is read by name too. An array is read as `step` reads one.

        Args:
            learn: As for `step`.
            repeat: Learn rows again that were learned before. Otherwise they are refused, because
                a model that has seen the answers looks better than it is.
        """
        index = frame.index if isinstance(frame, pd.DataFrame | pd.Series) else None
        is_empty = index is not None and not len(index)
        table = pd.DataFrame() if is_empty else as_frame(frame, self._array_order())
        if not len(table):
            return pd.DataFrame(index=index, columns=self._settings.output_names, dtype=float)
        parts = [answers.outputs for answers in self._run(table, learn, repeat)]
        outputs = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return pd.DataFrame(outputs, index, self._single_rows.engine.output_names, copy=False)

    @locked
    def forecast(self, plan: Any = None) -> pd.DataFrame:
        """Each target's path from the last row on. Nothing changes.

        Args:
            plan: The coming rows, as a frame or a dict of sequences, with each known input and
                perhaps the controls. It may be shorter than the path. By default, the known values
                that were last given. Without the controls, they are chosen as usual.

        Returns:
            A row for each coming row, and a column for each target, with `:low` and `:high` if
            there is an interval. The index is that of a frame, or else the number of rows ahead.

        Examples:
            >>> p = Predictor("x", path=3)
            >>> _ = p.run(pd.DataFrame({"x": [0.0, 1.0, 2.0, 3.0] * 200}))
            >>> p.forecast()["x"].round().tolist()
            [0.0, 1.0, 2.0]
        """
        if not self._settings.path:
            raise InputError("a forecast needs a model that has learned a path (--path)")
        engine = self._engine
        if engine is None or engine.paths is None or not self._rows_seen:
            raise InputError("the predictor has seen no rows, so it has nothing to forecast from")
        coming = self._waiting.coming
        n_rows = min(len(coming), engine.paths.length) if engine.reach else engine.paths.length
        controls = np.empty((n_rows, 0))
        if plan is not None:
            columns = plan_columns(plan, "the plan")
            coming = self._known_values(columns, "the plan", allows_gaps=False)
            names = planned_controls(columns, engine, self._reading)
            controls = plan_values(columns, names, self._reading, self._missing_words(), "the plan")
            n_rows = check_plan(columns, engine, self._reading)
        if not n_rows:
            raise InputError(
                f"the forecast needs the coming values of {listed(engine.columns.known)}; "
                "give a plan (--plan)"
            )
        latest = self._latest(coming)
        planned = np.hstack([controls, padded(coming, n_rows)])
        if latest.controls and controls.size:
            latest.controls.check()
            path = latest.controls.path(planned, widths_for(planned, latest))
        else:
            is_other_plan = plan is not None and engine.reach and not self._waiting.parts
            other = padded(coming, engine.reach) if is_other_plan else None
            path = latest.path(widths_for(planned, latest), other)
        return forecast_frame(path, self._settings.targets, plan)

    @locked
    def what_if(self, row: Row, plans: ArrayLike, *, known: Any = None) -> Floats:
        """The targets' paths under each of some plans, for a control loop. Nothing changes.

        Args:
            row: The present measurements, before `step` is given them. It needs no controls.
            plans: The controls' values, `[plan, row, control]`. `plans[:, 0]` is chosen on the
                present row. Plans may be shorter than the path.
            known: The known inputs from the next row on, as for `step`.

        Returns:
            The targets' values, `[plan, row ahead, target]`. The first row is the next one.

        Examples:
            >>> flow = np.random.default_rng(0).uniform(-1, 1, 500)
            >>> log = pd.DataFrame({"level": np.append(0, flow[:-1]).cumsum(), "flow": flow})
            >>> p = Predictor("level", path=3, controls="flow")
            >>> _ = p.run(log)
            >>> p.start()
            >>> p.what_if({"level": 5.0}, [[[1], [1], [-1]]]).round(1).tolist()
            [[[6.0], [7.0], [6.0]]]
        """
        from nexting.prediction.controls.what_if import WhatIf

        if not self._settings.controls:
            raise InputError("the predictor has no controls; name them with controls=")
        if self._engine is None or not self._rows_seen:
            raise InputError("the predictor has seen no rows, so it knows no control's effect")
        asker = self._what_if = self._what_if or WhatIf(self._reading, self._missing_words())
        if asker.rows_seen != self._rows_seen:
            asker.use(self._latest(self._waiting.coming), self._rows_seen)
        coming = None if known is None else self._known_values(known, "known")
        return asker(row, plans, coming)

    @locked
    def start(self) -> None:
        """Start an episode at the next row. Traces and moving averages restart; weights stay."""
        if self._engine:
            self._reading.clock.start()
            self._single_rows.expect_nothing()

    @locked
    def export(
        self,
        out: PathLike = ".",
        name: str = "model",
        *,
        target: str | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write `name.h`, `name.o` and `example.c`, with which `step` runs and learns in C.

        Args:
            out: The folder. It is made if it is missing.
            name: The start of each name in C.
            target: A machine such as `"aarch64-linux-gnu"`. By default, this one.
            overwrite: Replace files that are not an earlier export.

        Returns:
            The three paths.
        """
        from nexting.prediction.export import export  # A program that only predicts needs none.

        if self._engine is None:
            raise InputError("the predictor has seen no rows, so it has nothing to export")
        return export(
            self._engine,
            self._reading,
            self._missing_words(),
            folder=out,
            name=name,
            target_name=target,
            overwrite=checks.flag("overwrite", overwrite),
            checkpoints=self._checkpoint_files,
        )

    # Frames and rows that a program passes

    def _general_step(
        self, engine: Engine, cells: dict[Any, Any], learn: bool, known: Any
    ) -> dict[str, float]:
        single_rows = self._single_rows
        single_rows.expect_nothing()
        line = self._rows_seen
        decoder = (self._python_rows or self._new_python_rows(engine)).row_decoder(cells)
        values = as_read = decoder.numbers(cells, line)
        columns = engine.columns
        if columns.label_places:
            values = columns.widened(np.array([values], float))[0].tolist()
        answers = engine.answers
        rho = answers.row_ratios(values, decoder.labels(cells), line) if answers else None
        coming = None if known is None else self._known_values(known, "known")
        starts = decoder.starts(cells, line)
        clock = self._reading.clock
        ticks = single_rows.note(as_read, clock.second, clock.episode, starts, learn)
        if codes := self._reading.codes:
            values = codes.of_row(values, columns.readings, line, "row")
        self._rows_seen += 1
        if engine.reach and self._step_waits(values, rho, ticks, learn, coming):
            return dict(zip(engine.output_names, self._waiting_outputs().tolist(), strict=True))
        single_rows.take(values, rho, learn)
        single_rows.expect(cells, decoder, self._reading)
        return single_rows.named_outputs()

    def _run(self, rows: object, learn: bool = True, repeat: bool = False) -> Iterator[Answers]:
        """Check a frame, and then predict it part by part. One that is refused changes nothing."""
        learn = checks.flag("learn", learn)
        repeat = checks.flag("repeat", repeat)
        frame = as_frame(rows, self._array_order())
        if not len(frame):
            raise InputError("the frame has no rows")
        engine = self._engine
        if engine is None:
            return self._first_call(frame_sample(frame), partial(self._run, frame, learn, repeat))
        self._single_rows.expect_nothing()
        clock_before = self._reading.clock.state()
        ending = ForecastRows(engine, self._reading.clock.second)
        learned_before = copy.deepcopy(self._learned.state())
        try:
            reader = self._python_rows or self._new_python_rows(engine)
            block = reader.block(without_held(frame, self._settings.needed_columns))
            block = block._replace(starts=block.starts | marked_starts(frame))
            _ratios(engine, block)
            repeats = Repeats(
                self._learned, self._reading.schema, learn=learn, repeat=repeat or not learn
            )
            blocks = ending.pass_on(block)
            for part, is_learned in chain(*map(repeats.split, [*blocks, None])):
                if is_learned:
                    raise InputError(
                        f"the model has learned {_rows(len(part.values))} already, from row "
                        f"{part.lines[0]}; give only new rows, or repeat=True to learn them again"
                    )
        except InputError:
            self._reading.clock.load_state(Section(clock_before))
            self._learned.load_state(Section(learned_before))
            raise
        self._waiting.drop_answers()
        parts = (self._advance(engine, block, learn) for block in blocks)
        return chain(*parts, self._end(engine, ending, learn))

    @locked
    def _scored(self, frame: pd.DataFrame, repeat: bool) -> Scoreboard:
        """Learn from a frame, and return all that a report shows."""
        parts = self._run(frame, repeat=repeat)
        board = Scoreboard(self._single_rows.engine, drawn=True, most_rows=len(frame))
        for answers in parts:
            answers.add_to(board)
        board.finish()
        return board

    def _first_call(self, sample: Sample, call: Callable[[], Result]) -> Result:
        """Decide the columns from a sample, and call again. A call that fails decides nothing."""
        settings = self._settings
        reading = first_reading(sample, settings.read_options, request_of(settings))
        self._hold(self._new_engine(reading.schema), reading, LearnedRows.new(reading.schema))
        try:
            return call()
        except InputError:
            self._settings = settings
            self._engine = None
            raise

    def _new_python_rows(self, engine: Engine) -> PythonRows:
        columns = engine.columns
        missing = self._missing_words()
        self._python_rows = PythonRows(self._reading, columns.read, columns.actions, missing)
        return self._python_rows

    def _array_order(self) -> list[str] | None:
        if self._engine:
            return self._engine.columns.read
        return request_of(self._settings).array_order

    # Logs

    def _open(self, source: Any, options: ReadOptions) -> AbstractContextManager[Log]:
        """Open a source to read what is needed, in the way that the earlier rows were read."""
        if self._engine is None:
            options = _combined(self._settings.read_options, options)
            return open_log(source, options, request_of(self._settings))
        self._check_same_options(options)
        missing = dict.fromkeys([*self._missing_words(), *options.missing_words])
        options = replace(options, missing=list(missing) or None)
        return open_log(source, options, self._engine.columns.request, self._reading)

    def _engine_for(self, log: Log) -> Engine:
        """The engine that will predict a log. It is a new one if no rows have been seen."""
        if self._engine is None:
            return self._new_engine(log.schema)
        check_same_columns(self._settings, self._engine.columns, self._reading, log.schema)
        return self._engine

    def _answer(
        self,
        log: Log,
        engine: Engine,
        blocks: Iterable[Block],
        *,
        learn: bool,
        repeat: bool = False,
    ) -> Iterator[Answers]:
        """Predict on a log's blocks, with the engine that `_engine_for` gave.

        Whenever the next block is asked for, the predictor is whole and can be saved.
        """
        learned = self._learned if self._engine else LearnedRows.new(log.schema)
        repeats = Repeats(learned, log.schema, learn=learn, repeat=repeat, log=log)
        rows_before = self._rows_seen
        n_learned = 0
        ending = ForecastRows(engine, self._reading.clock.second if self._engine else math.nan)
        if self._engine:
            self._waiting.drop_answers()

        def answer(piece: Block | None) -> Iterator[Answers]:
            nonlocal n_learned
            for rows, is_learned in repeats.split(piece):
                n_learned += len(rows.values) if is_learned else 0
                if is_learned and learn:
                    continue
                self._hold(engine, log.reading, learned)
                yield from self._advance(
                    engine, rows, learn, is_live=log.is_live, is_scored=not is_learned
                )

        pieces = chain.from_iterable(map(ending.pass_on, _pieces(log, engine, blocks)))
        for piece in chain(pieces, [None]):
            parts = answer(piece)
            while answers := self._next(parts):
                yield answers
        if self._engine is None:  # A stream without rows still decides the columns.
            self._hold(engine, log.reading, learned)
        has_new_rows = self._rows_seen > rows_before
        parts = self._end(engine, ending, learn, is_answered=has_new_rows or not n_learned)
        while answers := self._next(parts):
            yield answers
        _tell_of_repeats(n_learned, learn, has_new_rows=has_new_rows)

    @locked
    def _next(self, parts: Iterator[Answers]) -> Answers | None:
        """Other threads wait while rows are predicted, but not while they are read or written."""
        return next(parts, None)

    def _check_same_options(self, options: ReadOptions) -> None:
        saved = self._resolved()
        for rate in filter(None, [options.resample or options.rate]):
            if rate != saved["rate"] and not (self._reading.resampler and options.rate):
                raise differing_settings({"rate": (saved["rate"], rate)})
        if options.missing and (missing := canonical_missing(options.missing)) != saved["missing"]:
            raise differing_settings({"missing": (saved["missing"], missing)})

    # What all sources share

    def _new_engine(self, schema: Schema) -> Engine:
        settings = with_targets_in(self._settings, schema)
        return Engine(settings, Columns.in_schema(settings, schema))

    def _hold(self, engine: Engine, reading: ReadingState, learned: LearnedRows) -> None:
        """Go on with this engine, from where this reading stands."""
        if engine is not self._engine:
            self._engine = engine
            self._settings = engine.settings
            self._learned = learned
            self._pace = _pace_of(engine) if reading.schema.time else None
            self._single_rows = SingleRows(engine, learned, self._pace)
            self._waiting = WaitingRows(engine)
        self._reading = reading
        self._python_rows = self._what_if = None
        self._single_rows.expect_nothing()

    def _advance(
        self,
        engine: Engine,
        rows: Block,
        learn: bool,
        *,
        is_live: bool = False,
        is_scored: bool = True,
    ) -> Iterator[Answers]:
        """Predict on rows whose values are the columns `engine.columns.read`."""
        values = np.ascontiguousarray(engine.columns.widened(rows.values))
        if codes := self._reading.codes:
            names = engine.columns.readings
            place = self._reading.clock.warnings.place
            if is_live and len(values) == 1:
                row = values[0].tolist()
                if (cleaned := codes.of_row(row, names, rows.lines[0], place)) is not row:
                    values = np.array([cleaned])
            else:
                values = codes.of_rows(values, names, rows.lines, place)
        rho = _ratios(engine, rows)
        starts = rows.starts.copy()
        ticks = None
        if self._pace is not None:
            counted = np.empty(len(values), np.int64)
            is_even = count_ticks(self._pace, np.array(rows.seconds, float), starts, counted)
            ticks = None if is_even else counted
        ready = EngineRows(rows, values, starts, rho, ticks, learn, is_scored)
        self._rows_seen += len(values)
        if engine.reach:
            self._waiting.add(ready)
            yield from self._release()
        else:
            yield from self._predict(ready, None, is_live)

    def _predict(self, rows: EngineRows, coming: Floats | None, is_live: bool) -> Iterator[Answers]:
        """Pass rows through the engine, tick by tick. `coming` is as for `Engine.advance`."""
        if rows.ticks is None:
            predicted = self._fill(rows, coming, is_live)
            if rows.block:
                yield Answers(rows.block, predicted.outputs, predicted, None)
            return
        n_rows = max(_piece_rows(self._single_rows.engine) // max(rows.ticks.max(), 1), 1)
        for first in range(0, len(rows.values), n_rows):
            part = rows.rows(slice(first, first + n_rows))
            spread = partial(at_ticks, ticks=part.each_ticks)
            earlier = self._single_rows.outputs.copy()
            ticks = part._replace(
                values=spread(part.values, filler=np.nan),
                starts=spread(part.starts, filler=False),
                rho=None if part.rho is None else spread(part.rho, filler=1.0),
            )
            predicted = self._fill(ticks, coming, False)
            coming = None if coming is None else coming[len(ticks.values) :]
            between_rows = spread(np.zeros_like(part.starts), filler=True)
            predicted.predicted[between_rows] = predicted.steps[between_rows] = np.nan
            outputs = np.vstack([earlier, predicted.outputs])[np.cumsum(part.each_ticks)]
            if part.block:
                yield Answers(part.block, outputs, predicted, part.ticks)

    def _fill(self, ticks: EngineRows, coming: Floats | None, is_live: bool) -> PredictedRows:
        single_rows = self._single_rows
        _, values, starts, rho, _, learn, is_scored = ticks
        if is_live and len(values) == 1:
            single_rows.advance(
                values[0].tolist(), starts[0], None if rho is None else rho[0], learn
            )
            predicted = single_rows.predicted
        else:
            predicted = single_rows.engine.advance(values, starts, rho, learn, coming)
            if len(values):
                single_rows.outputs[:] = predicted.outputs[-1]
        if not is_scored:  # A model that has seen the answers cannot be scored on them.
            predicted.predicted[:] = predicted.steps[:] = np.nan
            if controls := single_rows.engine.controls:
                controls.clear_scores()
        return predicted

    # Known inputs

    def _known_values(self, given: Any, what: str, *, allows_gaps: bool = True) -> Floats:
        """The known inputs in a frame or a dict of sequences, `[row, known signal]`."""
        columns = self._single_rows.engine.columns
        if not columns.known and what == "known":
            raise InputError("known= is given, but the predictor has no known inputs")
        plan = plan_columns(given, what)
        missing = self._missing_words()
        return columns.known_signals(
            plan_values(plan, columns.known, self._reading, missing, what, allows_gaps=allows_gaps)
        )

    def _release(self, ending: Floats | None = None) -> Iterator[Answers]:
        """Predict on the rows that need not wait. `ending` is as for `WaitingRows.ready`."""
        for rows, coming in self._waiting.ready(ending):
            yield from self._predict(rows, coming, False)

    def _spare(self) -> Self:
        """A copy that can take in further rows, while this predictor stays as it is."""
        spare = copy.copy(self)
        parts = self._single_rows, self._waiting, self._pace, self._reading.codes
        spare._single_rows, spare._waiting, spare._pace, codes = copy.deepcopy(parts)
        spare._engine = spare._single_rows.engine
        spare._reading = replace(self._reading, codes=codes)
        return spare

    def _caught_up(self, coming: Floats) -> Self:
        """This predictor if no row waits, or else a copy whose last rows got these known values."""
        if not self._waiting.parts:
            return self
        spare = self._spare()
        deque(spare._release(coming), maxlen=0)
        return spare

    def _latest(self, coming: Floats) -> Engine:
        """An engine that has taken in the last row. It must not be changed."""
        return self._caught_up(coming)._single_rows.engine

    def _end(
        self, engine: Engine, ending: ForecastRows, learn: bool, *, is_answered: bool = True
    ) -> Iterator[Answers]:
        """At the end of a log, answer the rows that wait, and its forecast rows."""
        if not engine.reach:
            return
        clock = self._reading.clock
        rows = ending.rows
        if rows and (is_answered or not abs(ending.second - clock.second) > 0):
            n_same = np.append(rows.starts, True).argmax()  # Up to the next episode.
            values = engine.columns.widened(rows.values[:n_same])
            self._waiting.coming = values[:, engine.columns.known_places]
        if not is_answered:
            return
        spare = self._spare()
        if rows:
            clock.take_back(ending.second, rows.starts)
            yield from spare._advance(spare._single_rows.engine, rows, learn)
        yield from spare._release(self._waiting.coming[:0])

    def _step_waits(
        self,
        values: Sequence[float],
        rho: Sequence[float] | None,
        ticks: int,
        learn: bool,
        coming: Floats | None,
    ) -> bool:
        """Let a single row wait if its `coming` values are too few. Otherwise prepare its step."""
        single_rows = self._single_rows
        engine = single_rows.engine
        waiting = self._waiting
        coming = waiting.coming[:0] if coming is None else coming
        row = np.array([values], float)
        if waits := len(coming) < engine.reach or ticks != 1:
            ratios = None if rho is None else np.array([rho], float)
            starts = single_rows.starts.copy()
            waiting.add(EngineRows(None, row, starts, ratios, np.array([ticks]), learn))
            deque(self._release(), maxlen=0)
        else:
            places = engine.columns.known_places
            known = np.vstack([row[:, places], coming])
            deque(self._release(known[:0] if single_rows.starts[0] else known), maxlen=0)
            known = with_gaps_held(known, engine.held[places])
            single_rows.coming[:] = known[1 : 1 + engine.reach]
        waiting.coming = coming
        return waits

    def _waiting_outputs(self) -> Floats:
        """The outputs on the last row, which waits."""
        coming = self._waiting.coming
        if self._single_rows.engine.all_need_known and not len(coming):
            return np.full_like(self._single_rows.outputs, np.nan)
        return self._caught_up(coming)._single_rows.outputs

    # Settings

    def _missing_words(self) -> list[str]:
        """All that the user has said means "no value"."""
        return list(dict.fromkeys([*(self._settings.missing or ()), *self._reading.schema.missing]))

    def _resolved(self) -> State:
        """The settings that shape the predictions, with what the first rows decided."""
        resolved = self._settings.state()
        for name in ("surprise", "exclude", "threads"):
            del resolved[name]
        if self._engine is None:
            return resolved
        columns = self._engine.columns
        ranges = self._settings.ranges
        return resolved | {
            "inputs": columns.inputs,
            "rate": columns.rate,
            "time": self._reading.schema.time_name,
            "episode": self._reading.schema.episode,
            "ranges": {columns.find(name): ends for name, ends in ranges.items()},
            "missing": canonical_missing(self._missing_words()),
        }

    # Checkpoints

    def _description(self) -> State:
        """What `nexting inspect` says of a saved predictor."""
        description = {
            "model": self._settings.model,
            "rows seen": self._rows_seen,
            "outputs": self._settings.output_names,
        }
        resolved = self._resolved()
        decided = ("inputs", "rate", "time", "episode") if self._engine else ()
        return description | {name: resolved[name] for name in decided}

    def _state(self) -> State:
        state = {"settings": self._settings.state(), "rows_seen": self._rows_seen}
        if self._engine is None:
            return state
        columns = self._engine.columns
        return state | {
            "reading": self._reading.state(),
            "columns": columns.named,
            "inputs": columns.inputs,
            "read": columns.read,
            "rate": columns.rate,
            "learned": self._learned.state(),
            "ticks": stored(self._ticks_state()) or None,
            "waiting": self._waiting.state() if self._engine.reach else None,
            **self._engine.state(),
        }

    @classmethod
    def _restore(cls, state: Section) -> Self:
        predictor = cls.__new__(cls)
        predictor._load_state(state)
        return predictor

    def _load_state(self, state: Section) -> None:
        settings = self._settings = Settings.restore(state.section("settings"))
        self._rows_seen = state.integer("rows_seen")
        if "reading" in state:
            reading = ReadingState.restore(state.section("reading"))
            inputs = stored_names(state, "inputs")
            available = list(dict.fromkeys([*inputs, *stored_names(state, "columns")]))
            rate = stored_positive(state, "rate")
            read = stored_names(state, "read") if "read" in state else ()
            columns = Columns(settings, inputs, available, rate, reading.schema, read)
            engine = Engine(settings, columns)
            engine.load_state(state)
            self._hold(engine, reading, LearnedRows.new(reading.schema))
            if "learned" in state:
                self._learned.load_state(state.section("learned"))
            if "ticks" in state:
                restore(self._ticks_state(), state.section("ticks"))
            if engine.reach:
                self._waiting.load_state(state.section("waiting"))

    def _ticks_state(self) -> State:
        """A row between two ticks repeats the last outputs, so they are stored too."""
        outputs = self._single_rows.outputs.view(ANY_FLOAT)
        return {} if self._pace is None else {"pace": self._pace, "outputs": outputs}

    def _change(self, settings: Settings) -> None:
        """Go on with other settings, and keep what was learned."""
        state = self._snapshot() | {"settings": settings.state()}
        if state.get("ticks") and settings.output_names != self._settings.output_names:
            state["ticks"]["outputs"] = None
        self._load_state(Section(state))


def warm_up(engine: Engine) -> None:
    """Load or compile the kernels that a stream needs, with a new engine of the same settings."""
    spare = Engine(engine.settings, engine.columns)
    rows = SingleRows(spare, LearnedRows.new(Schema()), _pace_of(engine))
    board = Scoreboard(spare, most_rows=3)
    for value in (0.5, 1.0, 0.25):
        rows.note([value] * len(engine.columns.read), value, "", False, True)
        rows.advance([value] * len(engine.columns.numeric), False, None, True)
        board.add(rows.predicted, None)
    board.finish()


def _pace_of(engine: Engine) -> Records | None:
    """What follows changes of rate, if some horizon is a duration."""
    rate = engine.columns.rate
    return new_pace(rate) if rate and engine.settings.has_durations else None


def _ratios(engine: Engine, rows: Block) -> Floats | None:
    """The importance ratios of some rows, if there are questions. They may refuse a row."""
    if engine.answers is None:
        return None
    return engine.answers.ratios(engine.columns.widened(rows.values), rows.labels, rows.lines)


def _piece_rows(engine: Engine) -> int:
    return max(_PIECE_NUMBERS // (len(engine.output_names) + engine.n_steps), 1)


def _pieces(log: Log, engine: Engine, blocks: Iterable[Block]) -> Iterator[Block]:
    """A log's rows with the engine's columns, in pieces whose outputs are small."""
    places = np.array(engine.columns.places_in(log.schema), np.int64)
    n_rows = _piece_rows(engine)
    takes_all = log.is_live and np.array_equal(places, range(len(log.schema.numbers)))
    for block in blocks:
        rows = block if takes_all else block._replace(values=block.values.take(places, axis=1))
        try:
            _ratios(engine, rows)
        except InputError as error:
            if not log.is_live:
                raise
            log.skip(block, error)
            continue
        if len(rows.values) <= n_rows:
            yield rows
            continue
        for first in range(0, len(rows.values), n_rows):
            yield rows.rows(slice(first, first + n_rows))


def _tell_of_repeats(n_learned: int, learn: bool, *, has_new_rows: bool) -> None:
    if not n_learned:
        return
    rows = _rows(n_learned)
    if not learn:
        logger.warning("not scored: %s that the model has learned", rows)
    elif has_new_rows:
        logger.info("skipped %s that the model has learned", rows)
    else:
        logger.warning("no new rows: skipped %s that the model has learned (see --repeat)", rows)


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _combined(of_predictor: ReadOptions, of_run: ReadOptions) -> ReadOptions:
    """Both sets of options. Lists are joined, and any other option must not differ."""
    options = given(of_run)
    for name, value in given(of_predictor).items():
        if isinstance(value, tuple):
            options[name] = (*value, *options.get(name, ()))
        elif options.setdefault(name, value) != value:
            raise InputError(f"the predictor has {name} {value!r}, not {options[name]!r}; give one")
    return ReadOptions(**options)
