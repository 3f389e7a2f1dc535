"""`nexting reproduce`: run a paper's experiment, and set its claims beside what was measured."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from nexting.cli.console import print_json, print_table, tell
from nexting.cli.flags import READING, flag, with_options
from nexting.cli.progress import parts_progress
from nexting.data.options import ReadOptions
from nexting.pipeline.studies.options import EXPERIMENTS, ColumnOptions, WorkerOptions

_ARM = "For myoelectric"

Name = Annotated[str, typer.Argument(help=f"One of {', '.join(EXPERIMENTS)}; or all.")]
Out = Annotated[Path, flag(None, "DIR", "The folder for figures and tables.")]
Quick = Annotated[bool, flag(None, None, "A smaller, less exact run.", "--quick")]
Json = Annotated[bool, flag(None, None, "Print the claims as JSON.", "--json")]
Data = Annotated[Path | None, flag(_ARM, "FILE", "A log. By default, the demo's recording.")]


@with_options(columns=_ARM, where="Where it runs", reading=READING)
def reproduce(
    name: Name,
    out: Out,
    quick: Quick = False,
    json: Json = False,
    data: Data = None,
    *,
    columns: ColumnOptions,
    where: WorkerOptions,
    reading: ReadOptions,
) -> None:
    """Run a paper's experiment, and set its claims beside what was measured."""
    from nexting.pipeline.studies.reproduce import reproductions

    claims = []
    with parts_progress() as progress:
        for result in reproductions(
            name, out, data, columns, reading, quick=quick, where=where, progress=progress
        ):
            claims += result.claims
            for note in result.notes:
                (tell if json else print)(note)
    if json:
        print_json({"claims": [asdict(claim) for claim in claims]})
    else:
        rows = [(c.claim, c.paper, c.measured, "yes" if c.holds else "NO") for c in claims]
        print_table(("Claim", "Paper", "Measured", "Holds"), rows)
