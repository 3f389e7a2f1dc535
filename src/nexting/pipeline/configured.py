"""`run`, with its arguments taken from flags and a config file."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from nexting.errors import InputError
from nexting.options import given
from nexting.pipeline.config import Config, read_config
from nexting.pipeline.loop import DEFAULT_SAVE_INTERVAL
from nexting.pipeline.output_checks import check_outputs
from nexting.pipeline.results import Scores, ScoresByFile
from nexting.pipeline.resuming import predictor_of
from nexting.pipeline.run import run
from nexting.pipeline.writers import STANDARD_OUTPUT, is_file


def with_config_file(flags: Config, path: str | None) -> Config:
    """The options of a config file, if there is one, and the flags, which take precedence."""
    config = read_config(path).overridden_by(flags) if path else flags
    if flags.run.save_every and config.run.save is None:
        raise InputError("--save-every needs --save, which names the checkpoint")
    return config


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
        "save": options.save,
        "save_every": options.save_every or DEFAULT_SAVE_INTERVAL,
        "learn": not options.frozen,
        "surprise": bool(options.surprise),
        "workers": options.workers,
        "scheduler": options.scheduler,
        "progress": progress,
        **given(config.reading),
    }
    if options.each:
        predictor = partial(predictor_of, config) if options.resume else predictor_of(config)
        return run(files, predictor, each=True, **arguments)
    out = options.out if is_file(options.out) else None
    check_outputs(
        [*files, config_path], options.resume, out=out, report=options.report, save=options.save
    )
    return run(files, predictor_of(config), each=False, **arguments)
