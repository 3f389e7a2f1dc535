"""The commands that read a log or a model. Each imports its work late, so `--help` is quick."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from nexting.cli import console
from nexting.cli.console import print_json, print_lines, print_scores, print_table, progress_bar
from nexting.cli.flags import READING, Force, flag, with_options
from nexting.data.demo_recording import RECORDING, TARGET
from nexting.data.options import ReadOptions
from nexting.pipeline.networks.options import (
    ColumnOptions,
    ModelOptions,
    ResultOptions,
    WalkOptions,
)
from nexting.pipeline.options import Config, RunOptions, with_config_file
from nexting.prediction.settings import Settings

_PICTURE = "nexting-demo.png"
_TARGET_HELP = (
    "x86_64-linux-gnu, aarch64-linux-gnu, arm-linux-gnueabihf or arm-linux-gnueabi. "
    "By default this machine, with all that its processor can do."
)

_PLAN_HELP = (
    "The coming rows: each known input, and perhaps the controls and the time. "
    "By default, the rows with empty targets at the end of the model's log."
)
_FILES_HELP = (
    "The log: text, JSON, Parquet, Excel, NumPy, ROS, MCAP, ULog, EDF, XDF, HDF5 or "
    "MATLAB; - for standard input. Several are episodes, or are joined on time."
)
_STEPS_HELP = "One row for each step: the action taken, and the observation that it produced."
_CONFIG_HELP = "Options, and general questions. Flags take precedence."
_JSON_HELP = "Print the rows, rate, time and signals as JSON."
_PREDICTING = "What to predict"
_RESULTS = "Results and checkpoints"

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help=_FILES_HELP)]
Model = Annotated[str, typer.Argument(help="A checkpoint of `nexting predict --save`.")]
Json = Annotated[bool, flag(None, None, _JSON_HELP, "--json")]


def demo(force: Force = False) -> None:
    """Predict a real recording of muscle activity, and save a picture as nexting-demo.png."""
    console.tell(
        "A biceps during repeated curls, recorded by PLUX Wireless Biosignals (MIT licence)."
    )

    from nexting.pipeline.run import DEMO_HORIZON, DEMO_INTERVAL, run_demo

    with console.compile_progress(shown=not sys.stderr.isatty()):  # A terminal always shows it.
        print_scores(run_demo(_PICTURE, overwrite=force))
    flags = f"--target {TARGET} --horizon {DEMO_HORIZON} --interval {DEMO_INTERVAL}"
    print(f"\nThe picture is in {_PICTURE}. For the full report, or with a log of your own:")
    print(f"  nexting predict {shlex.quote(str(RECORDING))} {flags} --report report.html")


@with_options(options=READING)
def inspect(file: Files, *, json: Json = False, options: ReadOptions) -> None:
    """Show how a log is read: layout, rates, signals and gaps. Or describe a checkpoint."""
    from nexting.pipeline.configured import describe_checkpoint
    from nexting.pipeline.inspection import inspect_log, suggested_command

    if len(file) == 1 and (description := describe_checkpoint(file[0])):
        if json:
            print_json(description)
        else:
            print_lines(*(f"{topic}: {value}" for topic, value in description.items()))
        return
    with progress_bar("Reading") as move_bar:
        found = inspect_log(file, options, lambda done: move_bar(done, 1))
    if json:
        print_json(found.json)
        return
    print_lines(*found.notes, "")
    print_table(*found.table)
    if command := suggested_command(file, options, found):
        print_lines("", "Try:", f"  {command}")


@with_options(asked=_PREDICTING, results=_RESULTS, options=READING)
def predict(
    file: Files,
    *,
    asked: Annotated[dict[str, Any], Settings],
    config: Annotated[str | None, flag(_PREDICTING, "FILE.toml", _CONFIG_HELP)] = None,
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


def forecast(
    model: Model,
    plan: Annotated[str | None, flag(None, "FILE", _PLAN_HELP)] = None,
    out: Annotated[str, flag(None, "FILE", "Where to write the CSV; - for standard output.")] = "-",
    figure: Annotated[str | None, flag(None, "FILE.png", "Draw the forecast.")] = None,
    force: Force = False,
) -> None:
    """Give each target's coming values, from a model that was saved with --path."""
    from nexting.pipeline.forecasting import run_forecast

    run_forecast(model, plan, out, figure, overwrite=force)


def export(
    model: Model,
    out: Annotated[Path, flag(None, "FOLDER", "Where to write the three files.")] = Path(),
    name: Annotated[str, flag(None, "NAME", "The start of each name in C.")] = "model",
    target: Annotated[str | None, flag(None, "MACHINE", _TARGET_HELP, "--for")] = None,
    force: Force = False,
) -> None:
    """Write a saved model as a C header and an object file, which go on learning without Python."""
    from nexting.pipeline.configured import load_predictor

    print(*load_predictor(model).export(out, name, target=target, overwrite=force), sep="\n")


@with_options(
    walk="From a world",
    columns="From a file",
    model="The network",
    results=_RESULTS,
    reading=READING,
)
def network(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help=_STEPS_HELP)] = None,
    *,
    walk: WalkOptions,
    columns: ColumnOptions,
    model: ModelOptions,
    results: ResultOptions,
    reading: ReadOptions,
) -> None:
    """Learn what will be observed after each course of action, in a world or from a file."""
    from nexting.pipeline.networks.run import run_network

    with progress_bar("Steps") as move_bar:
        result = run_network(file, walk, columns, model, results, reading, move_bar)
    if results.json:
        print_json(result.json)
        return
    for table in result.tables:
        print_table(*table)
        print()
    print_lines(*result.sentences)
