"""`Predictor`: named signals at named horizons, from a log or inside a control loop."""

import copy
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats
from nexting.call_sequence import CallSequence
from nexting.checkpoint import Saveable, Section, State
from nexting.data.cells import canonical_missing
from nexting.data.formats.table import as_frame, as_row, frame_sample
from nexting.data.log import Log, ReadingState
from nexting.data.opening import open_log
from nexting.data.options import ReadOptions
from nexting.data.python_rows import PythonRows, first_reading, row_sample
from nexting.data.schema import Block, Sample, Schema, stored_names, stored_positive
from nexting.errors import InputError
from nexting.locks import locked
from nexting.options import given, with_arguments_of
from nexting.prediction.columns import Columns, check_same_columns, differing_settings, request_of
from nexting.prediction.engine import Engine
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.scores import Scoreboard
from nexting.prediction.settings import Settings

Row = Mapping[Any, Any] | ArrayLike
Result = TypeVar("Result")

_PIECE_NUMBERS = 2**19  # Outputs in one piece of a block. This bounds the memory of a run.


class Answers(NamedTuple):
    """What came of some rows of a log. The next rows may overwrite it.

    Attributes:
        outputs: `[row, output column]`.
        stamps: Each row's time as text, if the log has a clock.
    """

    outputs: Floats
    stamps: list[str] | None
    predicted: PredictedRows

    def add_to(self, board: Scoreboard) -> list[Any]:
        """Score the rows, and return the alarm events to announce."""
        return board.add(self.predicted, self.stamps)


class Predictor(Saveable):
    """Learns, row by row, the weighted mean of each target's coming values, in its own units.

    At a horizon of h rows, the prediction on row t estimates (1 − γ) Σₖ γᵏ target[t + 1 + k], with
    γ = 1 − 1/h. The first row or frame decides the columns' roles and the rate. Given those, no
    later row reaches a prediction, and single steps, blocks of any size and resuming from a
    checkpoint all give the same bits.

    A missing value is replaced by the last one observed, and is never learned as a target. A
    prediction is NaN only before its target's first value. A step in time of over ten usual steps
    starts a new episode.

    Examples:
        >>> p = Predictor(targets=["force"], horizons=["0.25s", "1s"], rate=40)
        >>> p.step({"force": 1279.0, "emg": 2.7})
        {'force@0.25s': 1279.0, 'force@1s': 1279.0}
    """

    _settings: Settings
    _rows_seen = 0
    _engine: Engine | None = None  # The first rows decide it, and set the next two.
    _reading: ReadingState
    _single_rows: "SingleRows"
    _python_rows: PythonRows | None = None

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

    def step(self, row: Row, *, learn: bool = True) -> dict[str, float]:
        """Learn from one row, and return the predictions made on it, by name.

        Args:
            row: Values by column. Or an array: the inputs in order, then any other targets.
            learn: With False, all that was learned stays as it is, while the signals are followed.
        """
        if learn is not True:
            learn = checks.flag("learn", learn)
        with self._lock:  # Quicker than `@locked`.
            cells = row if type(row) is dict else as_row(row, self._array_order())
            engine = self._engine
            if engine is None:
                return self._first_call(row_sample(cells), partial(self.step, cells, learn=learn))
            line = self._rows_seen
            decoder = (self._python_rows or self._new_python_rows(engine)).row_decoder(cells)
            values = decoder.numbers(cells, line)
            columns = engine.columns
            if columns.label_places:
                values = columns.widened(np.array([values], float))[0].tolist()
            answers = engine.answers
            rho = answers.row_ratios(values, decoder.labels(cells), line) if answers else None
            if codes := self._reading.codes:
                values = codes.of_row(values, columns.readings, line, "row")
            single_rows = self._single_rows
            single_rows.advance(values, decoder.starts(cells, line), rho, learn)
            self._rows_seen += 1
            outputs = single_rows.outputs.tolist()
        return dict(zip(engine.output_names, outputs))  # noqa: B905 (`strict` is slow.)

    @locked
    def warm_up(self, row: Row) -> None:
        """Compile or load all that `step` needs, so that a loop's first steps are not slow.

        Args:
            row: An example of the loop's rows. Nothing is learned from it, and nothing changes.
        """
        spare = copy.deepcopy(self)
        spare.step(row)
        spare.step(row, learn=False)
        if self._engine:
            self._single_rows.prepare(learn=True)
            self._single_rows.prepare(learn=False)

    def run(self, frame: pd.DataFrame | ArrayLike, *, learn: bool = True) -> pd.DataFrame:
        """Take `step` on each row of a frame, and return a frame with the same index.

        An Arrow or Polars table is read by name too. An array is read as `step` reads one.
        """
        index = frame.index if isinstance(frame, pd.DataFrame | pd.Series) else None
        is_empty = index is not None and not len(index)
        table = pd.DataFrame() if is_empty else as_frame(frame, self._array_order())
        if not len(table):
            return pd.DataFrame(index=index, columns=self._settings.output_names, dtype=float)
        engine, _, predicted = self._run(table, learn)
        return pd.DataFrame(predicted.outputs, index, engine.output_names, copy=False)

    @locked
    def start(self) -> None:
        """Start an episode at the next row. Traces and moving averages restart; weights stay."""
        if self._engine:
            self._reading.clock.start()

    # Frames and rows that a program passes

    @locked
    def _run(self, rows: object, learn: bool = True) -> tuple[Engine, Block, PredictedRows]:
        """Predict on each row of a frame. A frame that is refused changes nothing."""
        learn = checks.flag("learn", learn)
        frame = as_frame(rows, self._array_order())
        if not len(frame):
            raise InputError("the frame has no rows")
        engine = self._engine
        if engine is None:
            return self._first_call(frame_sample(frame), partial(self._run, frame, learn))
        clock_before = self._reading.clock.state()
        try:
            block = (self._python_rows or self._new_python_rows(engine)).block(frame)
            return engine, block, self._advance(engine, block, learn, is_live=False)
        except InputError:
            self._reading.clock.load_state(Section(clock_before))
            raise

    def _first_call(self, sample: Sample, call: Callable[[], Result]) -> Result:
        """Decide the columns from a sample, and call again. A call that fails decides nothing."""
        settings = self._settings
        reading = first_reading(sample, settings.read_options, request_of(settings))
        self._hold(self._new_engine(reading.schema), reading)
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
        places = np.array(engine.columns.places_in(log.schema), np.int64)
        piece_rows = max(_PIECE_NUMBERS // len(engine.output_names), 1)
        for block in blocks:
            for piece in _pieces(block, piece_rows):
                rows = piece._replace(values=piece.values.take(places, axis=1))
                try:
                    with self._lock:
                        self._hold(engine, log.reading)
                        predicted = self._advance(engine, rows, learn, is_live=log.is_live)
                except InputError as error:
                    if not log.is_live:
                        raise
                    log.skip(piece, error)
                else:
                    yield Answers(predicted.outputs, rows.stamp_texts(), predicted)
        if self._engine is None:  # A stream without rows still decides the columns.
            self._hold(engine, log.reading)

    def _check_same_options(self, options: ReadOptions) -> None:
        saved = self._resolved()
        for rate in filter(None, [options.resample or options.rate]):
            if rate != saved["rate"] and not (self._reading.resampler and options.rate):
                raise differing_settings({"rate": (saved["rate"], rate)})
        if options.missing and (missing := canonical_missing(options.missing)) != saved["missing"]:
            raise differing_settings({"missing": (saved["missing"], missing)})

    # What all sources share

    def _new_engine(self, schema: Schema) -> Engine:
        return Engine(self._settings, Columns.in_schema(self._settings, schema))

    def _hold(self, engine: Engine, reading: ReadingState) -> None:
        """Go on with this engine, from where this reading stands."""
        if engine is not self._engine:
            self._engine = engine
            self._settings = engine.settings
            self._single_rows = SingleRows(engine)
        self._reading = reading
        self._python_rows = None

    def _advance(self, engine: Engine, rows: Block, learn: bool, *, is_live: bool) -> PredictedRows:
        """Predict on rows whose values are the columns `engine.columns.read`."""
        values = np.ascontiguousarray(engine.columns.widened(rows.values))
        rho = engine.answers.ratios(values, rows.labels, rows.lines) if engine.answers else None
        codes = self._reading.codes
        names = engine.columns.readings
        place = self._reading.clock.warnings.place
        if is_live and len(values) == 1:
            row = values[0].tolist()
            row = codes.of_row(row, names, rows.lines[0], place) if codes else row
            self._single_rows.advance(row, rows.starts[0], None if rho is None else rho[0], learn)
            predicted = self._single_rows.predicted
        else:
            values = codes.of_rows(values, names, rows.lines, place) if codes else values
            predicted = engine.advance(values, rows.starts, rho, learn)
        self._rows_seen += len(values)
        return predicted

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
            "rate": columns.rate,
            **self._engine.state(),
        }

    @classmethod
    def _restore(cls, state: Section) -> Self:
        predictor = cls.__new__(cls)
        settings = predictor._settings = Settings.restore(state.section("settings"))
        predictor._rows_seen = state.integer("rows_seen")
        if "reading" in state:
            reading = ReadingState.restore(state.section("reading"))
            inputs = stored_names(state, "inputs")
            available = list(dict.fromkeys([*inputs, *stored_names(state, "columns")]))
            rate = stored_positive(state, "rate")
            columns = Columns(settings, inputs, available, rate, reading.schema.labelled)
            engine = Engine(settings, columns)
            engine.load_state(state)
            predictor._hold(engine, reading)
        return predictor


class SingleRows:
    """Gives the same results as `Engine.advance` for one row, with arrays that are made only once.

    Attributes:
        predicted: That of the last row. The next row overwrites it.
        outputs: Its one row of outputs.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._values = np.zeros((1, len(engine.columns.numeric)))
        self._starts = np.zeros(1, bool)
        self._rho = np.ones((1, len(engine.settings.questions)))
        row_format = struct.Struct(f"{self._values.size}d")  # Quicker than NumPy's assignment.
        self._set_values = partial(row_format.pack_into, self._values.data, 0)
        self._sequences: dict[bool, Callable[[], None]] = {}
        self.predicted = engine.empty_rows(1)
        self.outputs = self.predicted.outputs[0]

    def advance(
        self, values: Sequence[float], starts: bool, rho: Sequence[float] | None, learn: bool
    ) -> None:
        """Take in one row. The arguments are one row of those of `Engine.advance`."""
        sequence = self._sequences.get(learn) or self.prepare(learn)
        self._set_values(*values)
        self._starts[0] = starts
        if rho is not None:
            self._rho[0] = rho
        sequence()

    def prepare(self, learn: bool) -> Callable[[], None]:
        """Record, and so compile, the calls for one row. The engine does not change."""
        engine = self._engine
        fill = partial(engine.fill, self.predicted, self._values, self._starts, self._rho, learn)
        self._sequences[learn] = CallSequence(fill) if engine.uses_only_kernels else fill
        return self._sequences[learn]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy records its calls again, because its arrays have other addresses."""
        return SingleRows, (self._engine,)


def warm_up(engine: Engine) -> None:
    """Load or compile the kernels that a stream needs, with a new engine of the same settings."""
    spare = Engine(engine.settings, engine.columns)
    rows = SingleRows(spare)
    board = Scoreboard(spare, most_rows=3)
    for value in (0.5, 1.0, 0.25):
        rows.advance([value] * len(engine.columns.numeric), False, None, True)
        board.add(rows.predicted, None)
    board.finish()


def _pieces(block: Block, piece_rows: int) -> Iterable[Block]:
    n_rows = len(block.values)
    if n_rows <= piece_rows:
        return [block]
    return (block.rows(slice(first, first + piece_rows)) for first in range(0, n_rows, piece_rows))


def _combined(of_predictor: ReadOptions, of_run: ReadOptions) -> ReadOptions:
    """Both sets of options. Lists are joined, and any other option must not differ."""
    options = given(of_run)
    for name, value in given(of_predictor).items():
        if isinstance(value, tuple):
            options[name] = (*value, *options.get(name, ()))
        elif options.setdefault(name, value) != value:
            raise InputError(f"the predictor has {name} {value!r}, not {options[name]!r}; give one")
    return ReadOptions(**options)
