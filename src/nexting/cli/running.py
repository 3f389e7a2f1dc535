"""What the commands that run studies share: where the work goes, resuming, and progress."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nexting.cli.console import progress_bar, tell

if TYPE_CHECKING:
    from nexting.sweeps.runner import Runner

Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Local threads.", show_default="one a core")
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is here."),
]


@contextmanager
def resumable(
    folder: Path | None, workers: int | None, scheduler: str | None
) -> Iterator["Runner"]:
    """Yield a runner that keeps its parts in `folder` until the block has ended well."""
    from nexting.sweeps.executors import open_executor
    from nexting.sweeps.parts import Parts
    from nexting.sweeps.runner import Runner

    if scheduler:  # Or Dask would log a traceback for a failure that also reaches us as an error.
        logging.basicConfig(handlers=[logging.NullHandler()])
    with open_executor(workers, scheduler) as executor, progress_bar("Parts") as move_bar:
        parts = Parts(folder) if folder else None
        try:
            yield Runner(executor, parts, _Progress(move_bar))
            if parts:
                parts.discard()
        except KeyboardInterrupt:
            tell("interrupted")
            raise typer.Exit(1) from None
        finally:
            if parts and (kept := parts.close()):
                tell(f"{kept} finished parts are kept in {folder}; the same command does the rest")


class _Progress:
    """Moves the bar. Where there is no terminal to show it, prints a line for each tenth."""

    def __init__(self, move_bar: Callable[[float, float], None]) -> None:
        self._move_bar = move_bar
        self._under_way = False

    def __call__(self, done: int, total: int) -> None:
        self._move_bar(done, total)
        if done and not self._under_way:
            tell(f"resuming: {done} of {total} parts were done before")
        elif not sys.stderr.isatty() and (not done or 10 * done % total < 10):
            tell(f"{done} of {total} parts done")
        self._under_way = done < total
