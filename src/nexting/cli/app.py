"""The `nexting` command: its subcommands, and how failures become exit codes."""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import typer

from nexting.cli.console import tell
from nexting.errors import DivergenceError, InputError

COMMANDS = ("demo", "predict", "inspect", "sweep", "network", "reproduce")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exit with 0 on success, 2 on bad input or usage, and 1 otherwise."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            _application(arguments)(arguments, prog_name="nexting")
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


def _application(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

    @app.callback()
    def nexting() -> None:
        """Learn, online, to predict what a stream of signals will do next."""

    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command(name)(getattr(importlib.import_module(f"nexting.cli.{name}"), name))
    return app


def _fail(message: str, code: int) -> NoReturn:
    tell("error: " + " ".join(message.splitlines()))
    sys.exit(code)
