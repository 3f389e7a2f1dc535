"""The `nexting` command: its subcommands, and how failures become exit codes."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from nexting import __version__
from nexting.cli.console import tell
from nexting.cli.demo import demo
from nexting.cli.inspect import inspect
from nexting.cli.network import network
from nexting.cli.predict import predict
from nexting.cli.reproduce import reproduce
from nexting.cli.sweep import sweep
from nexting.errors import DivergenceError, InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (demo, predict, inspect, sweep, network, reproduce):
    app.command()(command)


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
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            app(arguments, prog_name="nexting")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except InputError as error:
        _fail(str(error), 2)
    except (DivergenceError, OSError) as error:
        _fail(str(error), 1)
    except Exception as error:
        if os.environ.get("NEXTING_TRACEBACK"):
            raise
        _fail(f"{type(error).__name__}: {error}", 1)


def _fail(message: str, code: int) -> NoReturn:
    tell("error: " + " ".join(message.splitlines()))
    sys.exit(code)
