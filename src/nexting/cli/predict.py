"""`nexting predict`: learn from a log or a live stream, row by row, and score the predictions."""

from typing import Annotated, Any

import typer

from nexting.cli.console import print_scores, progress_bar
from nexting.cli.flags import READING, Files, flag, with_options
from nexting.data.options import ReadOptions
from nexting.pipeline.options import Config, RunOptions, with_config_file
from nexting.prediction.settings import Settings

_PREDICTING = "What to predict"

ConfigFile = Annotated[
    str | None,
    flag(_PREDICTING, "FILE.toml", "Options, and general questions. Flags take precedence."),
]


@with_options(asked=_PREDICTING, results="Results and checkpoints", options=READING)
def predict(
    file: Files,
    *,
    asked: Annotated[dict[str, Any], Settings],
    config: ConfigFile = None,
    results: RunOptions,
    options: ReadOptions,
) -> None:
    """Predict what signals will do next, learning row by row, and score the result.

    With - as FILE, answer each row of standard input as it arrives.
    """
    from nexting.pipeline.configured import destinations, run_configured
    from nexting.pipeline.signals import Stopped

    chosen = with_config_file(Config(asked, results, options), config)
    try:
        with progress_bar("Predicting", hidden=file == ["-"]) as move_bar:
            scores = run_configured(file, chosen, config, lambda done: move_bar(done, 1))
    except Stopped as stopped:
        if stopped.scores is None:
            raise
        scores = stopped.scores  # A signal is the usual end of a live stream.
    print_scores(scores, as_json=bool(chosen.run.json), aside="-" in destinations(file, chosen))
    if getattr(scores, "failures", None):
        raise typer.Exit(2)
