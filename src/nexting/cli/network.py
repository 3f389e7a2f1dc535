"""`nexting network`: learn a TD network from a world, or from a file of steps."""

from typing import Annotated

import typer

from nexting.cli.console import print_json, print_lines, print_table, progress_bar
from nexting.cli.flags import READING, with_options
from nexting.data.options import ReadOptions
from nexting.pipeline.networks.options import (
    ColumnOptions,
    ModelOptions,
    ResultOptions,
    WalkOptions,
)

File = Annotated[
    str | None,
    typer.Argument(
        metavar="FILE",
        help="One row for each step: the action taken, and the observation that it produced.",
    ),
]


@with_options(
    walk="From a world",
    columns="From a file",
    model="The network",
    results="Results and checkpoints",
    reading=READING,
)
def network(
    file: File = None,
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
