"""`run`, with its arguments and its predictor taken from flags, a config file and a checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nexting.checkpoint import is_checkpoint
from nexting.data.names import select_columns
from nexting.errors import InputError
from nexting.files import PathLike, check_not_inputs
from nexting.loading import load
from nexting.options import checked, given
from nexting.pipeline.notes import logger
from nexting.pipeline.options import Config
from nexting.pipeline.outputs import DEFAULT_SAVE_INTERVAL
from nexting.pipeline.outputs.predictions import STANDARD_OUTPUT, is_file
from nexting.pipeline.results import Scores, ScoresByFile
from nexting.pipeline.run import run
from nexting.prediction.columns import WITH_PATTERNS, differing_settings, expanded
from nexting.prediction.models.table import AUTO
from nexting.prediction.predictor import Predictor
from nexting.prediction.settings import Settings

_MAY_CHANGE = ("alarm", "limits", "surprise", "threads")  # when a model is resumed


def destinations(files: Sequence[str], config: Config) -> list[str]:
    """Where the predictions go. A pipe is answered on standard output, unless JSON needs that."""
    out = config.run.out
    named = [] if out is None else [out]
    if list(files) != ["-"] or out == STANDARD_OUTPUT or (config.run.json and out):
        return named
    return [*named, STANDARD_OUTPUT]


def run_configured(
    files: Sequence[str],
    config: Config,
    config_path: str | None = None,
    progress: Callable[[float], object] | None = None,
) -> Scores | ScoresByFile:
    """Do what `nexting predict` does. `config_path` is kept from being overwritten."""
    options = config.run
    arguments: dict[str, Any] = {
        "out": destinations(files, config),
        "report": options.report,
        "events": options.events,
        "serve": options.serve,
        "save": options.save,
        "save_every": options.save_every or DEFAULT_SAVE_INTERVAL,
        "overwrite": bool(options.force),
        "learn": not options.frozen,
        "repeat": bool(options.repeat),
        "surprise": bool(config.asked.get("surprise")),
        "workers": options.workers,
        "scheduler": options.scheduler,
        "progress": progress,
        **given(config.reading),
    }
    check_not_inputs(
        [
            options.out if is_file(options.out) else None,
            options.report,
            options.events,
            options.save,
        ],
        [config_path],
    )
    if options.each:
        predictor = partial(predictor_of, config) if options.resume else predictor_of(config)
        return run(files, predictor, each=True, **arguments)
    return run(files, predictor_of(config), each=False, **arguments)


def predictor_of(config: Config, short_name: str | None = None) -> Predictor:
    """The predictor for a run: a new one, or a saved one that agrees with the options.

    With `--each`, `--resume` may be a folder that has one for each file.
    """
    options = config.run
    if options.resume is None:
        return Predictor(**config.asked)
    path = Path(options.resume).expanduser()
    is_saved_there = options.save and Path(options.save).expanduser().resolve() == path.resolve()
    if short_name and (path.is_dir() or is_saved_there):
        path /= f"{short_name}.nx"
    if is_saved_there and not options.frozen and not path.exists():
        logger.info("%s does not exist yet, so a new model starts", path)
        return Predictor(**config.asked)
    return _resumed(load_predictor(path), config.asked)


def load_predictor(path: PathLike) -> Predictor:
    """Refuse a checkpoint of anything else."""
    saved = load(path)
    if not isinstance(saved, Predictor):
        raise InputError(f"cannot use {path}: it holds a {type(saved).__name__}, not a Predictor")
    return saved


def _resumed(saved: Predictor, asked: dict[str, Any]) -> Predictor:
    """The saved predictor, with those of the asked settings that may change."""
    changes = {name: value for name, value in asked.items() if name in _MAY_CHANGE}
    _check_agrees(saved, {name: asked[name] for name in asked.keys() - changes.keys()})
    if saved._engine and "inputs" in asked:  # Named inputs let the log have further columns.
        changes["inputs"] = saved._engine.columns.inputs
    if (settings := replace(saved._settings, **changes)) != saved._settings:
        saved._change(settings)
    return saved


def _check_agrees(saved: Predictor, asked: dict[str, Any]) -> None:
    before = saved._settings
    if asked.get("learner") == AUTO and before.model in ("full", "fast"):
        asked = asked | {"learner": before.model}
    after = {name: checked(Settings, name, value) for name, value in asked.items()}
    if saved._engine:
        columns = saved._engine.columns
        schema = saved._reading.schema
        known = dict.fromkeys([*columns.named, *schema.columns])
        before = replace(before, inputs=columns.inputs)
        if "inputs" in after:
            after["inputs"] = select_columns(after["inputs"], known, columns.inputs)
        settings = vars(before) | after
        after |= {name: expanded(name, settings, schema) for name in after.keys() & WITH_PATTERNS}
    pairs = {name: (getattr(before, name), after[name]) for name in sorted(after)}
    if differences := {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}:
        raise differing_settings(differences)


def describe_checkpoint(path: str) -> dict[str, Any] | None:
    """What a saved model is, as JSON values. None if the file is no checkpoint."""
    if not is_checkpoint(path):
        return None
    model = load(path)
    details = model._description() if isinstance(model, Predictor) else {}
    return {"checkpoint": type(model).__name__, **details}
