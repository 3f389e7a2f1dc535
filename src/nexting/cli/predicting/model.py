"""The predictor for a run: a new one, or a saved one that fits the log and the settings."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd

from nexting.checkpoint import State
from nexting.cli.predicting.settings import Settings
from nexting.data.clock import rate_of
from nexting.data.log import Log, listed
from nexting.data.options import LogOptions
from nexting.data.roles import SAMPLE_ROWS
from nexting.errors import InputError
from nexting.loading import load
from nexting.prediction.predictor import Predictor

_ROWS_THAT_SHOW_A_RATE, _RATE_TOLERANCE = 100, 0.2


class Model:
    """Says how to open the log, and then gives the predictor for it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._saved = _load(settings.resume) if settings.resume else None
        if self._saved is None:
            _check_complete(settings)

    @property
    def decided(self) -> State | None:
        """What was decided about the log on which the saved model ran."""
        return self._saved._log if self._saved else None

    @property
    def options(self) -> LogOptions:
        """How to read the log."""
        options, questions = self._settings.log_options(), self._settings.question or []
        if self._saved:
            questions, engine = self._saved._settings.questions, self._saved._engine
            saved = engine.columns.roles if engine else self._saved._settings
            unsaid = [key for key in ("time", "episode", "rate") if getattr(options, key) is None]
            options = replace(options, **{key: getattr(saved, key) for key in unsaid})
        return replace(options, labels=tuple(q.action for q in questions if q.action))

    def predictor_for(self, log: Log) -> Predictor:
        """The predictor, ready for the log's first row."""
        if self._saved is None:
            for name in (*(self._settings.target or ()), *(self._settings.input or ())):
                log.find(name)  # Only the log can say that a column was left out as text.
            return _bound(self._given(), log)
        try:
            self._saved._bind(log.roles, log.columns)
            self._check_settings(self._saved, log)
            self._check_no_new_columns(self._saved, log)
        except InputError as error:
            raise InputError(f"cannot resume from {self._settings.resume}: {error}") from error
        if self._settings.surprise:
            self._saved._add_surprise_columns()
        return self._saved

    def check_rate(self, first_rows: pd.DataFrame) -> None:
        """Refuse to resume on a file whose clock shows that horizons would mean something else."""
        if self._saved is None or self._settings.rate or len(first_rows) < _ROWS_THAT_SHOW_A_RATE:
            return
        roles = self._saved._bound.columns.roles
        if roles.time in first_rows and roles.rate and roles.step == 1 / roles.rate:
            rate = rate_of(roles.seconds(first_rows[roles.time].iloc[:SAMPLE_ROWS]))
            if rate and not math.isclose(rate, roles.rate, rel_tol=_RATE_TOLERANCE):
                raise InputError(
                    f"cannot resume from {self._settings.resume}: it was saved at {roles.rate:g} "
                    f"Hz, and this log has {rate:g} Hz; to go on anyway, give --rate {roles.rate}"
                )

    def _given(self) -> dict[str, Any]:
        """The settings that were given, as arguments of `Predictor`."""
        settings = self._settings
        arguments = {
            "targets": settings.target,
            "horizons": settings.horizon,
            "inputs": settings.input,
            "questions": settings.question,
            "learner": settings.learner,
            "alpha": settings.alpha,
            "lam": settings.lam,
            "ranges": settings.ranges,
            "time": settings.time,
            "rate": settings.rate,
            "episode": settings.episode,
            "missing": settings.missing,
            "surprise": settings.surprise or None,
        }
        return {name: value for name, value in arguments.items() if value is not None}

    def _check_no_new_columns(self, saved: Predictor, log: Log) -> None:
        """Where every signal is an input, a new one would be ignored against expectation."""
        if self.decided is None or self._settings.input or saved._settings.inputs is not None:
            return
        header = self.decided["header"]
        known = [*header, *saved._bound.columns.named, log.roles.time]
        if all(header) and (added := [name for name in log.columns if name not in known]):
            raise InputError(
                f"this log has {listed(added)}, which the model's did not; to leave that out, "
                f"name the model's inputs with --input: {listed(saved._resolved()['inputs'])}"
            )

    def _check_settings(self, predictor: Predictor, log: Log) -> None:
        given, saved = self._given(), predictor._resolved()
        unchanged = saved | {"questions": predictor._settings.questions}
        asked = _bound(unchanged | given, log)._resolved()
        differences = [
            f"{name} {_shown(saved[name])}, not {_shown(asked[name])}"
            for name in given
            if saved.get(name) != asked.get(name)
        ]
        if differences:
            raise InputError(
                f"it was saved with {'; and '.join(differences)}; "
                "leave out what differs, or start again without --resume"
            )


def _load(path: str) -> Predictor:
    saved = load(path)
    if not isinstance(saved, Predictor):
        raise InputError(
            f"cannot resume from {path}: it holds a {type(saved).__name__}, not a Predictor"
        )
    return saved


def _check_complete(settings: Settings) -> None:
    if not settings.target and not settings.question:
        raise InputError("name a column to predict with --target; `nexting inspect` lists them")
    if settings.target and not settings.horizon:
        raise InputError("say how far ahead with --horizon: rows (33) or a duration (0.5s)")


def _bound(arguments: dict[str, Any], log: Log) -> Predictor:
    predictor = Predictor(**arguments)
    predictor._bind(log.roles, log.columns)
    return predictor


def _shown(value: object) -> str:
    return "none" if value in (None, [], {}) else repr(value)
