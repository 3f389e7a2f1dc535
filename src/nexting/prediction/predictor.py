"""Predict named signals at named horizons, from a log or inside a control loop."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import pandas as pd
from numpy.typing import ArrayLike

from nexting import checks
from nexting.checkpoint import Saveable, Section, State
from nexting.data.formats.table import as_frame, as_row, frame_sample
from nexting.data.python_rows import first_reading, row_sample
from nexting.data.schema import Block, Sample
from nexting.errors import InputError
from nexting.locks import locked
from nexting.prediction.binding import Binding
from nexting.prediction.columns import read_options_of, request_of
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.question import Question
from nexting.prediction.settings import Settings

Row = Mapping[Any, Any] | ArrayLike


class Predictor(Saveable):
    """Learns, row by row, the weighted mean of each target's coming values, in its own units.

    At a horizon of h rows, the prediction on row t estimates (1 − γ) Σₖ γᵏ target[t + 1 + k], with
    γ = 1 − 1/h. The first row or frame decides the columns' roles and the rate. Given those, no
    later row reaches a prediction, and single steps, blocks of any size and resuming from a
    checkpoint all give the same bits.

    A missing value is replaced by the last one observed, and is never learned as a target. A
    prediction is NaN only before its target's first value. A step in time of over ten usual steps
    starts a new episode.

    Args:
        targets: The columns to predict. Names match whatever their case and spacing.
        horizons: Numbers of rows, or durations such as `"250ms"`, `"1s"`, `"5min"`, `"2h"`, `"1d"`.
        inputs: The columns to predict from, or patterns such as `"imu/*"`. By default, every
            numeric column but the time, the episode and counters. `full` and `fast` also use
            each target's own past.
        rate: Rows a second. By default, measured from the time column of the first frame.
        time: The time column, if it is not found by itself. False ignores every clock.
        episode: A column whose every change starts an episode, as `start` does.
        missing: A number or word that means "no value", or a list. NaN and infinity always do.
        learner: `"full"` and `"fast"` need no tuning. `"auto"` is `"full"` for up to 16
            predictions, and `"fast"` for more. There are also `"lstd"`, on moving averages, and on
            tiles `"true-online"`, `"accumulating"`, `"replacing"` and `"swift"`.
        alpha: For a learner on tiles, the step size before it is divided by the number of active
            tiles, as in `sweep`. By default 0.1.
        lam: For `"lstd"` or a learner on tiles, the trace decay λ. By default 0.9.
        ranges: `{column: (low, high)}` for the tiles. Other inputs are scaled from their past.
        questions: Further predictions, each a `Question`.
        surprise: Also give each prediction's surprise, named `force@1s:surprise`: its recent TD
            error over the usual size, which is about 1 while the stream behaves as learned.
        ahead: Also predict each target's value exactly this much later, named `force+0.5s`. Whole
            numbers of rows, or durations. With `ahead`, `horizons` can be left out.
        interval: A share such as 0.9. Each mean and value ahead gets bounds that hold the truth
            that often, named `force+0.5s:low` and `force+0.5s:high`.
        limits: Such as `"force>2500"`. For each `ahead`, the chance that any of the coming rows is
            past the limit, named `force>2500 within 0.5s`.
        alarm: Adds `alarm`, which is 1 while a target behaves unusually. Normal running gives
            about one false alarm in this duration or number of rows. It needs no horizon.
        exclude: Names or patterns of columns that are not inputs.
        threads: How many threads `full` and `fast` use for a frame or a file, if there are several
            predictions. It changes no result.

    Examples:
        >>> p = Predictor(targets=["force"], horizons=["0.25s", "1s"], rate=40)
        >>> p.step({"force": 1279.0, "emg": 2.7})
        {'force@0.25s': 1279.0, 'force@1s': 1279.0}
    """

    _settings: Settings
    _binding: Binding | None
    _rows_seen: int

    def __init__(
        self,
        targets: str | Sequence[str] = (),
        horizons: float | str | Sequence[float | str] = (),
        inputs: str | Sequence[str] | None = None,
        *,
        rate: float | None = None,
        time: str | Literal[False] | None = None,
        episode: str | None = None,
        missing: float | str | Sequence[float | str] | None = None,
        learner: str = "auto",
        alpha: float | None = None,
        lam: float | None = None,
        ranges: Mapping[str, tuple[float, float]] | None = None,
        questions: Question | Sequence[Question] = (),
        surprise: bool = False,
        ahead: float | str | Sequence[float | str] = (),
        interval: float | None = None,
        limits: str | Sequence[str] = (),
        alarm: float | str | None = None,
        exclude: str | Sequence[str] = (),
        threads: int = 1,
    ) -> None:
        self._begin(Settings.checked(locals()))

    @property
    def names(self) -> list[str]:
        """The predictions' names: `target@horizon` for each target in turn, then the questions'."""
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
            binding = self._binding or self._first_binding(row_sample(cells))
            outputs = binding.step(cells, self._rows_seen, learn)
            self._binding = binding
            self._rows_seen += 1
        return dict(zip(binding.engine.output_names, outputs))  # noqa: B905 (`strict` is slow.)

    @locked
    def warm_up(self, row: Row) -> None:
        """Compile or load all that `step` needs, so that a loop's first steps are not slow.

        Args:
            row: An example of the loop's rows. Nothing is learned from it, and nothing changes.
        """
        spare = copy.deepcopy(self)
        spare.step(row)
        spare.step(row, learn=False)
        if self._binding:
            self._binding.single_rows.prepare(learn=True)
            self._binding.single_rows.prepare(learn=False)

    def run(self, frame: pd.DataFrame | ArrayLike, *, learn: bool = True) -> pd.DataFrame:
        """Take `step` on each row of a frame, and return a frame with the same index.

        An Arrow or Polars table is read by name too. An array is read as `step` reads one.
        """
        index = frame.index if isinstance(frame, pd.DataFrame | pd.Series) else None
        is_empty = index is not None and not len(index)
        table = pd.DataFrame() if is_empty else as_frame(frame, self._array_order())
        if not len(table):
            return pd.DataFrame(index=index, columns=self._settings.output_names, dtype=float)
        binding, _, outcome = self._run(table, learn)
        return pd.DataFrame(outcome.outputs, index, binding.engine.output_names, copy=False)

    @locked
    def start(self) -> None:
        """Start an episode at the next row. Traces and moving averages restart; weights stay."""
        if self._binding:
            self._binding.reading.clock.start()

    @locked
    def _run(self, given: object, learn: bool = True) -> tuple[Binding, Block, PredictedRows]:
        learn = checks.flag("learn", learn)
        frame = as_frame(given, self._array_order())
        if not len(frame):
            raise InputError("the frame has no rows")
        binding = self._binding or self._first_binding(frame_sample(frame))
        block, outcome = binding.run(frame, learn)
        self._binding = binding
        self._rows_seen += len(frame)
        return binding, block, outcome

    def _begin(self, settings: Settings) -> None:
        self._settings = settings
        self._binding = None
        self._rows_seen = 0

    def _first_binding(self, sample: Sample) -> Binding:
        settings = self._settings
        reading = first_reading(sample, read_options_of(settings), request_of(settings))
        return Binding.first(settings, reading)

    def _array_order(self) -> list[str] | None:
        if self._binding:
            return self._binding.engine.columns.numeric
        return request_of(self._settings).array_order

    def _state(self) -> State:
        state = {"settings": self._settings.state(), "rows_seen": self._rows_seen}
        return state | (self._binding.state() if self._binding else {})

    @classmethod
    def _restore(cls, state: Section) -> Self:
        predictor = cls.__new__(cls)
        predictor._begin(Settings.restore(state.section("settings")))
        predictor._rows_seen = state.integer("rows_seen")
        predictor._binding = Binding.restore(predictor._settings, state)
        return predictor
