"""A short way to declare a flag."""

from typing import Any

import typer


def flag(panel: str | None, metavar: str | None, help: str, *names: str) -> Any:
    """A flag that `--help` shows under the heading `panel`. By default its argument names it."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel)
