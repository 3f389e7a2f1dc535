"""`Predictor`: named signals at named horizons, from a log or inside a control loop."""

import copy
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats
from nexting.checkpoint import Saveable, Section, State
from nexting.data.cells import canonical_missing
from nexting.data.frames import as_frame, as_row, frame_sample, marked_starts, without_held
from nexting.data.log import Log, ReadingState
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions
from nexting.data.python_rows import PythonRows, first_reading, row_sample
from nexting.data.repeats import LearnedRows, Repeats
from nexting.data.schema import Block, Sample, Schema, stored_names, stored_positive
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.locks import locked
from nexting.options import given, with_arguments_of
from nexting.prediction.columns import (
    Columns,
    absent_from,
    check_same_columns,
    differing_settings,
    request_of,
    with_targets_in,
)
from nexting.prediction.engine import Engine
from nexting.prediction.forecasts import forecast
from nexting.prediction.intake import Answers, Intake, pieces_of, ratios
from nexting.prediction.known import (
    ForecastRows,
    plan_columns,
    plan_values,
)
from nexting.prediction.scores import Scoreboard
from nexting.prediction.settings import Settings

if TYPE_CHECKING:
    from nexting.prediction.controls.what_if import WhatIf

Row = Mapping[Any, Any] | ArrayLike
Result = TypeVar("Result")

logger = logging.getLogger("nexting")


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
    _engine: Engine | None = None  # The first rows decide it, and set the next two.
    _intake: Intake
    _reading: ReadingState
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
            single_rows = self._intake.single_rows
            if known is None and single_rows.step_if_usual(cells, learn, self._rows_seen):
                self._rows_seen += 1
                return single_rows.named_outputs()
            return self._general_step(engine, cells, learn, known)

    @locked
    def warm_up(self, row: Row) -> None:
        """Compile or load all that `step` and `what_if` need, so that a loop starts at speed.

        Args:
            row: An example of the loop's rows. Nothing is learned from it, and nothing changes.
        """
        spare = copy.deepcopy(self)
        spare.step(row)
        spare.step(row, learn=False)
        if controls := spare._intake.engine.controls:
            controls.warm_up()
        for predictor in (spare, self) if self._engine else (spare,):
            predictor._intake.single_rows.prepare(learn=True)
            predictor._intake.single_rows.prepare(learn=False)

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
        return pd.DataFrame(outputs, index, self._intake.engine.output_names, copy=False)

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
        if not self._rows_seen:
            raise InputError("the predictor has seen no rows, so it has nothing to forecast from")
        return forecast(self._intake, self._reading, self._missing_words(), plan)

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
        if not self._rows_seen:
            raise InputError("the predictor has seen no rows, so it knows no control's effect")
        if self._what_if is None:
            self._what_if = WhatIf(self._intake.engine, self._reading, self._missing_words())
        return self._what_if(row, plans, self._coming(known))

    @locked
    def start(self) -> None:
        """Start an episode at the next row. Traces and moving averages restart; weights stay."""
        if self._engine:
            self._reading.clock.start()
            self._intake.single_rows.expect_nothing()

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
        single_rows = self._intake.single_rows
        single_rows.expect_nothing()
        line = self._rows_seen
        columns = engine.columns
        if columns.optional:
            cells = cells | absent_from(cells, columns.optional)
        decoder = (self._python_rows or self._new_python_rows(engine)).row_decoder(cells)
        values = as_read = decoder.numbers(cells, line)
        if columns.label_places:
            values = columns.widened(np.array([values], float))[0].tolist()
        answers = engine.answers
        rho = answers.row_ratios(values, decoder.labels(cells), line) if answers else None
        coming = self._coming(known)
        starts = decoder.starts(cells, line)
        clock = self._reading.clock
        ticks = single_rows.note(as_read, clock.second, clock.episode, starts, learn)
        if codes := self._reading.codes:
            values = codes.of_row(values, columns.readings, line, "row")
        self._rows_seen += 1
        if engine.reach:
            outputs = self._intake.step_with_known(values, rho, ticks, learn, coming)
            return dict(zip(engine.output_names, outputs.tolist(), strict=True))
        single_rows.take(values, rho, learn)
        single_rows.expect(cells, decoder, self._reading)
        return single_rows.named_outputs()

    def _coming(self, known: Any) -> Floats | None:
        """The argument `known`, as `[row, known signal]`."""
        if known is None:
            return None
        columns = self._intake.engine.columns
        if not columns.known:
            raise InputError("known= is given, but the predictor has no known inputs")
        plan = plan_columns(known, "known")
        reading = self._reading, self._missing_words()
        values = plan_values(plan, columns.known, *reading, "known", allows_gaps=True)
        return columns.known_signals(values)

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
        self._intake.single_rows.expect_nothing()
        clock_before = self._reading.clock.state()
        ending = ForecastRows(engine, self._reading.clock.second)
        learned_before = copy.deepcopy(self._intake.learned.state())
        try:
            reader = self._python_rows or self._new_python_rows(engine)
            values = without_held(frame, self._settings.needed_columns)
            absent = absent_from(frame.columns, engine.columns.optional)
            block = reader.block(values.assign(**absent) if absent else values)
            block = block._replace(starts=block.starts | marked_starts(frame))
            ratios(engine, block)
            repeats = Repeats(
                self._intake.learned, self._reading.schema, learn=learn, repeat=repeat or not learn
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
            self._intake.learned.load_state(Section(learned_before))
            raise
        self._intake.waiting.drop_answers()
        parts = (self._advance(block, learn) for block in blocks)
        return chain(*parts, self._intake.end(ending, self._reading, learn))

    @locked
    def _scored(self, frame: pd.DataFrame, repeat: bool) -> Scoreboard:
        """Learn from a frame, and return all that a report shows."""
        parts = self._run(frame, repeat=repeat)
        board = Scoreboard(self._intake.engine, drawn=True, most_rows=len(frame))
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
        learned = self._intake.learned if self._engine else LearnedRows.new(log.schema)
        repeats = Repeats(learned, log.schema, learn=learn, repeat=repeat, log=log)
        rows_before = self._rows_seen
        n_learned = 0
        ending = ForecastRows(engine, self._reading.clock.second if self._engine else math.nan)
        if self._engine:
            self._intake.waiting.drop_answers()

        def answer(piece: Block | None) -> Iterator[Answers]:
            nonlocal n_learned
            for rows, is_learned in repeats.split(piece):
                n_learned += len(rows.values) if is_learned else 0
                if is_learned and learn:
                    continue
                self._hold(engine, log.reading, learned)
                yield from self._advance(rows, learn, is_live=log.is_live, is_scored=not is_learned)

        pieces = chain.from_iterable(map(ending.pass_on, pieces_of(log, engine, blocks)))
        for piece in chain(pieces, [None]):
            parts = answer(piece)
            while answers := self._next(parts):
                yield answers
        if self._engine is None:  # A stream without rows still decides the columns.
            self._hold(engine, log.reading, learned)
        has_new_rows = self._rows_seen > rows_before
        parts = self._intake.end(
            ending, self._reading, learn, is_answered=has_new_rows or not n_learned
        )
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
            self._intake = Intake(engine, learned, has_clock=reading.schema.time is not None)
        self._reading = reading
        self._python_rows = self._what_if = None
        self._intake.single_rows.expect_nothing()

    def _advance(self, rows: Block, learn: bool, **modes: bool) -> Iterator[Answers]:
        self._rows_seen += len(rows.values)
        yield from self._intake.advance(rows, self._reading, learn, **modes)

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
            **self._intake.state(),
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
            self._intake.load_state(state)

    def _change(self, settings: Settings) -> None:
        """Go on with other settings, and keep what was learned."""
        state = self._snapshot() | {"settings": settings.state()}
        if state.get("ticks") and settings.output_names != self._settings.output_names:
            state["ticks"]["outputs"] = None
        self._load_state(Section(state))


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
