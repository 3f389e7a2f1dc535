"""Predict named signals at named horizons, from a log or inside a control loop."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nexting import checks
from nexting.checkpoint import Saveable, Section, State
from nexting.data.roles import Roles
from nexting.errors import InputError
from nexting.prediction.columns import Columns, as_array, as_frame, frame_roles, row_roles
from nexting.prediction.engine import Engine
from nexting.prediction.outcome import Outcome
from nexting.prediction.question import Question
from nexting.prediction.settings import Settings
from nexting.prediction.targets.prediction import Prediction
from nexting.prediction.timeline import Timeline

Row = Mapping[Any, Any] | ArrayLike


class Predictor(Saveable):
    """Learns, row by row, the weighted mean of each target's coming values, in its own units.

    At a horizon of h rows, the prediction on row t estimates (1 − γ) Σₖ γᵏ target[t + 1 + k], with
    γ = 1 − 1/h. The first row or frame settles the columns' roles and the rate. Given those, no
    later row reaches a prediction, and single steps, blocks of any size and resuming from a
    checkpoint all give the same bits.

    A missing value is replaced by the last one observed, and is never learned as a target. A
    prediction is NaN only before its target's first value. A step in time of over ten usual steps
    opens a new episode.

    Args:
        targets: The columns to predict. Names match whatever their case and spacing.
        horizons: Numbers of rows, or durations such as `"250ms"`, `"1s"`, `"5min"`, `"2h"`, `"1d"`.
        inputs: The columns to predict from. By default, every numeric column but the time, the
            episode and plain counters. The default learner also uses each target's own past.
        rate: Rows a second. By default, from the time column's median step in the first frame.
        time: The time column, where its name or its dates do not give it away.
        episode: A column whose every change opens an episode, as `start` does.
        missing: A number or word that means "no value", or a list. NaN and infinity always do.
        learner: `"auto"`, which needs no tuning; `"lstd"`, on moving averages; or, on tiles,
            `"true-online"`, `"accumulating"`, `"replacing"` or `"swift"`.
        alpha: For a learner on tiles, the step size before it is divided by the number of active
            tiles, as in `sweep`. By default 0.1.
        lam: For any learner but `"auto"`, the trace decay λ. By default 0.9.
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

    Examples:
        >>> p = Predictor(targets=["force"], horizons=["0.25s", "1s"], rate=40)
        >>> p.step({"force": 1279.0, "emg": 2.7})
        {'force@0.25s': 1279.0, 'force@1s': 1279.0}
    """

    _engine: Engine | None
    _rows_seen: int

    def __init__(
        self,
        targets: str | Sequence[str] = (),
        horizons: float | str | Sequence[float | str] = (),
        inputs: str | Sequence[str] | None = None,
        *,
        rate: float | None = None,
        time: str | None = None,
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
        values = self._step(row, learn).outputs[0].tolist()
        return dict(zip(self._outputs, values, strict=True))

    def run(self, frame: pd.DataFrame | ArrayLike, *, learn: bool = True) -> pd.DataFrame:
        """Take `step` on each row of a frame, and return a frame with the same index."""
        index = frame.index if isinstance(frame, pd.DataFrame | pd.Series) else None
        if index is not None and not len(index):
            return pd.DataFrame(index=index, columns=self._outputs, dtype=float)
        return pd.DataFrame(self._run(frame, learn).outputs, index, self._outputs, copy=False)

    def start(self) -> None:
        """Open an episode at the next row. Traces and moving averages restart; weights stay."""
        if self._engine:
            self._timeline.start()

    # What the command line uses as well.

    def _bind(self, roles: Roles, columns: Sequence[str]) -> None:
        """Take a log's roles. If they are settled already, check that its columns will do."""
        if self._engine:
            self._engine.columns.spellings(columns)
        else:
            self._engine = self._engine_for(roles, columns)

    def _add_surprise_columns(self) -> None:
        self._bound.add_surprise_columns()
        self._settings = self._bound.settings
        self._outputs = self._bound.output_names

    def _step(self, given: Any, learn: bool = True) -> Outcome:
        learn = checks.flag("learn", learn)
        row = given if type(given) is dict else self._as_mapping(given)
        engine = self._engine or self._engine_for(row_roles(self._settings, row), [*map(str, row)])
        row = engine.columns.spelled_row(row)
        values, rho = engine.columns.row_values(row), None
        if engine.answers:
            actions = {name: [row[name]] for name in engine.columns.actions}
            rho = engine.answers.ratios(values, actions, [self._rows_seen])
        self._engine, self._rows_seen = engine, self._rows_seen + 1
        return engine.advance(values, np.array([self._timeline.opens(row)]), rho, learn)

    def _run(self, given: object, learn: bool = True) -> Outcome:
        learn, frame = checks.flag("learn", learn), as_frame(given, self._array_order())
        engine = self._engine or self._engine_for(frame_roles(self._settings, frame), [*frame])
        frame = engine.columns.spelled_frame(frame)
        values, rho = engine.columns.frame_values(frame), None
        if engine.answers:
            rho = engine.answers.ratios(values, frame, frame.index)  # type: ignore[arg-type]
        self._engine, self._rows_seen = engine, self._rows_seen + len(frame)
        return engine.advance(values, self._timeline.starts(frame), rho, learn)

    @property
    def _predictions(self) -> list[Prediction]:
        return self._bound.predictions

    def _resolved(self) -> State:
        """The settings that shape the predictions, with what the first rows settled."""
        settings, columns = self._settings, self._bound.columns
        roles, ranges = columns.roles, {columns.find(n): r for n, r in settings.ranges.items()}
        settled = replace(settings, rate=roles.rate, time=roles.time, episode=roles.episode)
        resolved = replace(settled, inputs=list(roles.signals), ranges=ranges).state()
        del resolved["surprise"], resolved["model"]
        return resolved | {"missing": columns.missing}

    def _begin(self, settings: Settings) -> None:
        self._settings, self._rows_seen = settings, 0
        self._outputs = settings.output_names
        self._engine = None
        self._log: State | None = None  # How the command line read its log.

    @property
    def _bound(self) -> Engine:
        if self._engine is None:
            raise InputError("the predictor has seen no rows, so its columns are not settled")
        return self._engine

    def _engine_for(self, roles: Roles, columns: Sequence[Any]) -> Engine:
        self._timeline = Timeline(roles)
        return Engine(self._settings, Columns(self._settings, roles, columns))

    def _array_order(self) -> list[str] | None:
        settings = self._settings
        if self._engine:
            return self._engine.columns.numeric
        return settings.inputs and list(dict.fromkeys(settings.inputs + settings.targets))

    def _as_mapping(self, row: Any) -> Mapping[Any, Any]:
        if isinstance(row, Mapping):
            return row
        if isinstance(row, pd.Series):
            return row.to_dict()
        if hasattr(row, "_asdict"):
            return dict(row._asdict())
        names = self._array_order()
        values = as_array("row", row, names, 1).tolist()
        return dict(zip(names or (), values, strict=True))

    # Checkpoints.

    def _state(self) -> State:
        state = {"settings": self._settings.state(), "rows_seen": self._rows_seen, "log": self._log}
        if engine := self._engine:
            state |= {"roles": engine.columns.roles.state(), "columns": engine.columns.named}
            state |= {"timeline": self._timeline.state(), **engine.state()}
        return state

    @classmethod
    def _restore(cls, state: Section) -> Self:
        predictor = cls.__new__(cls)
        predictor._begin(Settings.restore(state.section("settings")))
        predictor._rows_seen = state.integer("rows_seen")
        predictor._log = state.value("log", (dict, type(None)))
        if "roles" in state:
            columns = [str(name) for name in state.value("columns", list)]
            predictor._bind(Roles.restore(state.section("roles")), columns)
            predictor._timeline.load_state(state.section("timeline"))
            predictor._bound.load_state(state)
        return predictor
