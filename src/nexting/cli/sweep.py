"""`nexting sweep`: try learners at many α and λ, on a log or a world."""

from pathlib import Path
from typing import Annotated

import typer

from nexting.cli.console import print_table
from nexting.cli.flags import READING, REPEATS, flag, with_options
from nexting.cli.progress import parts_progress
from nexting.data.options import ReadOptions
from nexting.pipeline.studies.options import LogOptions, WorkerOptions, WorldOptions

File = Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The log.")]
Alpha = Annotated[list[str], flag(None, "A,B", "Step sizes.")]
Lam = Annotated[list[str], flag(None, "A,B", "Trace decays, from 0 to 1.")]
_LEARNERS = f"true-online (the default), accumulating, replacing or swift. {REPEATS}"
Learners = Annotated[list[str] | None, flag(None, "NAME", _LEARNERS, "--learner")]
Out = Annotated[Path, flag(None, "FILE.csv", "Write a row for each setting.")]
Figure = Annotated[Path | None, flag(None, "FILE.png", "Draw the errors.")]


@with_options(log="A log", world="A world", where="Where it runs", reading=READING)
def sweep(
    file: File = None,
    *,
    alpha: Alpha,
    lam: Lam,
    learners: Learners = None,
    out: Out,
    figure: Figure = None,
    log: LogOptions,
    world: WorldOptions,
    where: WorkerOptions,
    reading: ReadOptions,
) -> None:
    """Try learners at many α and λ, on a log or a world. If stopped, run it again to resume."""
    from nexting.pipeline.studies.sweep import best_settings, grid_of, run_sweep

    grid = grid_of(learners, alpha, lam)
    with parts_progress() as progress:
        table = run_sweep(
            file, log, world, reading, grid, out=out, figure=figure, where=where, progress=progress
        )
    print_table(*best_settings(table))
