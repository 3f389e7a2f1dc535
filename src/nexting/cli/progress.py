"""Showing progress on standard error."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from nexting.cli.console import tell

_SECONDS_BETWEEN_LINES = 4


@contextmanager
def progress_bar(
    description: str, *, hidden: bool = False
) -> Iterator[Callable[[float, float], None]]:
    """Yield a function of (done, total) that moves a bar, where standard error is a terminal."""
    console = Console(stderr=True)
    disable = hidden or not console.is_terminal
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=disable
    ) as progress:
        task = progress.add_task(description, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


@contextmanager
def parts_progress() -> Iterator[Callable[[int, int], None]]:
    """The same for a study's parts. Without a terminal, a line is printed for each tenth."""
    # Without a handler, Dask logs a traceback for a failure that also reaches us as an error.
    logging.basicConfig(handlers=[logging.NullHandler()])
    under_way = False

    def show(done: int, total: int) -> None:
        nonlocal under_way
        move_bar(done, total)
        if done and not under_way:
            tell(f"resuming: {done} of {total} parts were done before")
        elif not sys.stderr.isatty() and (not done or 10 * done % total < 10):
            tell(f"{done} of {total} parts done")
        under_way = done < total

    with progress_bar("Parts") as move_bar:
        yield show


@contextmanager
def compile_progress(*, shown: bool) -> Iterator[None]:
    """Print a line every few seconds while kernels are compiled."""
    logger = logging.getLogger("nexting.kernel_cache")
    counter = _CompileCounter()
    level = logger.level
    if shown:
        logger.addHandler(counter)
        logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(counter)
        logger.setLevel(level)


class _CompileCounter(logging.Handler):
    """Each record stands for one kernel that was not in the cache."""

    def __init__(self) -> None:
        super().__init__()
        self._count = 0
        self._last_line = 0.0  # seconds

    def emit(self, record: logging.LogRecord) -> None:
        self._count += 1
        if self._count == 1:
            tell("compiling for this machine, which is done only once")
        elif time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            tell(f"compiling: {self._count} kernels are done")
        else:
            return
        self._last_line = time.monotonic()
