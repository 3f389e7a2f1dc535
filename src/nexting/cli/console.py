"""Printing. Results go to standard output; progress and notes go to standard error."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from nexting.pipeline.results import Scores, ScoresByFile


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
