"""The `nexting` command: its short subcommands, the list of all, and its exit codes."""

import functools
import io
import logging
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from nexting import __version__
from nexting.cli.console import (
    compile_progress,
    discard,
    print_json,
    print_lines,
    print_scores,
    print_table,
    progress_bar,
    tell,
)
from nexting.cli.flags import READING, Files, Force, flag, with_options
from nexting.cli.network import network
from nexting.cli.predict import predict
from nexting.cli.studies import reproduce, sweep
from nexting.data.demo_recording import RECORDING, TARGET
from nexting.data.options import ReadOptions
from nexting.errors import DivergenceError, InputError
from nexting.files import is_closed_pipe

_PICTURE = "nexting-demo.png"
_TARGET_HELP = (
    "x86_64-linux-gnu, aarch64-linux-gnu, arm-linux-gnueabihf or arm-linux-gnueabi. "
    "By default this machine, with all that its processor can do."
)

_PLAN_HELP = (
    "The coming rows: each known input, and perhaps the controls and the time. "
    "By default, the rows with empty targets at the end of the model's log."
)

Model = Annotated[str, typer.Argument(help="A checkpoint of `nexting predict --save`.")]
Json = Annotated[
    bool, flag(None, None, "Print the rows, rate, time and signals as JSON.", "--json")
]


def demo(force: Force = False) -> None:
    """Predict a real recording of muscle activity, and save a picture as nexting-demo.png."""
    tell("A biceps during repeated curls, recorded by PLUX Wireless Biosignals (MIT licence).")

    from nexting.pipeline.run import DEMO_HORIZON, DEMO_INTERVAL, run_demo

    with compile_progress(shown=not sys.stderr.isatty()):  # A terminal shows it in any command.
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


def _with_exit_codes(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has its own exit codes for Ctrl-C and for a closed pipe, so it must not see those."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
        except KeyboardInterrupt as stop:
            tell(str(stop) or "stopped by SIGINT")
            raise typer.Exit(1) from None
        except OSError as error:
            if not is_closed_pipe(error):
                raise
            discard(sys.stdout)

    return run


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (demo, predict, forecast, export, inspect, sweep, network, reproduce):
    app.command()(_with_exit_codes(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nexting {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn, online, to predict what a stream of signals will do next."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exit with 0 on success, 2 on bad input or usage, and 1 otherwise."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may lack λ, for example.
    try:
        with _printing_messages(), compile_progress(shown=sys.stderr.isatty()):
            app(arguments, prog_name="nexting")
    except InputError as error:
        _fail(str(error), 2)
    except (DivergenceError, OSError) as error:
        _fail(str(error), 1)
    except Exception as error:
        if os.environ.get("NEXTING_TRACEBACK"):
            raise
        _fail(f"{type(error).__name__}: {error}", 1)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@contextmanager
def _printing_messages() -> Iterator[None]:
    """Print the package's notes and warnings on standard error."""
    logger = logging.getLogger("nexting")
    printer = _Printer(logging.INFO)
    level = logger.level
    logger.addHandler(printer)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(level)


def _fail(message: str, code: int) -> NoReturn:
    tell("error: " + " ".join(message.splitlines()))
    sys.exit(code)
