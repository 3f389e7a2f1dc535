"""Printing. Results go to standard output; progress and notes go to standard error."""

import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, TextIO

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from nexting.pipeline.results import Scores, ScoresByFile

_SECONDS_BETWEEN_LINES = 4


def tell(message: str) -> None:
    """Print a note on standard error. If nobody reads that any more, the command goes on."""
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send all further writes to a closed stream nowhere, those at Python's exit too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def printable(text: str) -> str:
    r"""Text whose control characters are escapes, so that a terminal does not obey them.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def print_lines(*lines: str) -> None:
    """Print lines that may hold users' text."""
    print(*map(printable, lines), sep="\n")


def print_json(result: object) -> None:
    """Print a result as strict JSON, in which a missing figure is None and never NaN."""
    print(json.dumps(result, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose cells are plain text, never markup, and are never cut short."""
    columns = (Column(Text(printable(heading)), overflow="fold") for heading in headings)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_scores(
    scores: "Scores | ScoresByFile", *, as_json: bool = False, aside: bool = False
) -> None:
    """Print a run's scores. They go `aside`, to standard error, if predictions took their place."""
    with redirect_stdout(sys.stderr if aside else sys.stdout):
        if as_json:
            print_json(scores.json)
            return
        print_lines("", scores.heading, "")
        headings, rows = scores.table
        if rows:
            print_table(headings, rows)
            print()
        print_lines(*scores.sentences)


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
