"""The `nexting` command: the list of its subcommands, its messages and its exit codes."""

import functools
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, NoReturn

import typer

from nexting import __version__
from nexting.cli.commands import demo, export, forecast, inspect, network, predict
from nexting.cli.console import compile_progress, discard, tell
from nexting.cli.studies import reproduce, sweep
from nexting.errors import DivergenceError, InputError
from nexting.files import is_closed_pipe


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


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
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
