"""The predictor that some options mean: a new one, or a saved one that agrees with them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nexting.checkpoint import Section
from nexting.data.names import select_columns
from nexting.errors import InputError
from nexting.loading import load
from nexting.options import given
from nexting.pipeline.config import Config
from nexting.prediction.feed import differing_settings
from nexting.prediction.predictor import Predictor
from nexting.prediction.settings import Settings


def predictor_of(config: Config, short_name: str | None = None) -> Predictor:
    """The predictor for a run. With `--each`, `--resume` may be a folder with one for each file."""
    asked = given(config.predictor)
    surprise = bool(config.run.surprise)
    path = config.run.resume
    if path is None:
        _check_complete(asked)
        return Predictor(**asked, surprise=surprise)
    if short_name and Path(path).is_dir():
        path = str(Path(path) / f"{short_name}.nx")
    saved = load(path)
    if not isinstance(saved, Predictor):
        raise InputError(
            f"cannot resume from {path}: it holds a {type(saved).__name__}, not a Predictor"
        )
    threads = asked.pop("threads", saved._settings.threads)
    _check_agrees(saved, asked)
    surprise |= saved._settings.surprise
    settings = replace(saved._settings, surprise=surprise, threads=threads)
    if saved._binding and "inputs" in asked:  # Named inputs let the log have further columns.
        settings = replace(settings, inputs=saved._binding.engine.columns.inputs)
    if settings == saved._settings:
        return saved
    return Predictor._restore(Section(saved._snapshot() | {"settings": settings.state()}))


def _check_complete(asked: dict[str, Any]) -> None:
    if not asked.keys() & {"targets", "questions", "limits"}:
        raise InputError("name a column to predict with --target; `nexting inspect` lists them")
    if "targets" in asked and not asked.keys() & {"horizons", "ahead", "alarm"}:
        raise InputError(
            "say how far ahead with --horizon or --ahead: rows (33) or a duration (0.5s)"
        )


def _check_agrees(saved: Predictor, asked: dict[str, Any]) -> None:
    before = saved._settings
    if asked.get("learner") == before.model.name:
        asked = asked | {"learner": before.learner}
    after = Settings.checked(vars(before) | _without_other_rates(before, asked) | asked)
    if binding := saved._binding:
        columns = binding.engine.columns
        before = replace(before, inputs=columns.inputs)
        known = [*columns.named, *binding.reading.schema.columns]
        inputs = select_columns(after.inputs or (), dict.fromkeys(known), columns.inputs)
        after = replace(after, inputs=inputs)
    pairs = {name: (getattr(before, name), getattr(after, name)) for name in asked}
    if differences := {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}:
        raise differing_settings(differences)


def _without_other_rates(saved: Settings, asked: dict[str, Any]) -> dict[str, None]:
    """Another learner may not take the saved α and λ. It is the learner that is then reported."""
    is_same = asked.get("learner", saved.learner) == saved.learner
    return {} if is_same else {"alpha": None, "lam": None}
