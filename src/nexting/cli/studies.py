"""`nexting sweep` and `nexting reproduce`: long studies that run in parts, and can be resumed."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from nexting.cli.console import parts_progress, print_json, print_table, tell
from nexting.cli.flags import READING, REPEATS, Force, flag, with_options
from nexting.data.options import ReadOptions
from nexting.options import given, option

_ARM = "For myoelectric"
_EXPERIMENTS = "One of one-state, two-state, random-mrp, myoelectric, cost, td-networks; or all."
_LEARNERS = f"true-online (the default), accumulating, replacing or swift. {REPEATS}"
_WORLDS = "In place of FILE: one-state, two-state, random:K,B,SIGMA."


@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    """The columns of a log."""

    targets: list[str] | None = option(
        str, "NAME", "A column to predict.", flag="--target", repeats=True
    )
    inputs: list[str] | None = option(
        str, "NAME", "A column to tile. By default, every signal.", flag="--input", repeats=True
    )


@dataclass(frozen=True, kw_only=True)
class LogOptions(TargetOptions):
    """What a sweep predicts in a log."""

    horizons: list[str] | None = option(
        str, "H", "Rows (33), or a duration (0.5s).", flag="--horizon", repeats=True
    )


@dataclass(frozen=True, kw_only=True)
class WorldOptions:
    """A sweep's world, in place of a log."""

    world: str | None = option(str, "NAME", _WORLDS)
    features: str | None = option(
        str, "KIND", "Of a random world: tabular (the default), binary or normal."
    )
    steps: int | None = option(int, "N", "Transitions in a run. By default, 1,000.")
    runs: int | None = option(int, "N", "Runs of each setting. By default, 50.")
    seed: int | None = option(int, "N", "The seed of the world and its runs. By default, 0.")


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    """Where the parts run."""

    workers: int | None = option(int, "N", "Local threads. By default, one for each core.")
    scheduler: str | None = option(str, "ADDRESS", "Run on the Dask cluster of this scheduler.")


@with_options(log="A log", world="A world", where="Where it runs", reading=READING)
def sweep(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The log.")] = None,
    *,
    alpha: Annotated[list[str], flag(None, "A,B", "Step sizes.")],
    lam: Annotated[list[str], flag(None, "A,B", "Trace decays, from 0 to 1.")],
    learners: Annotated[list[str] | None, flag(None, "NAME", _LEARNERS, "--learner")] = None,
    out: Annotated[Path, flag(None, "FILE.csv", "Write a row for each setting.")],
    figure: Annotated[Path | None, flag(None, "FILE.png", "Draw the errors.")] = None,
    force: Force = False,
    log: LogOptions,
    world: WorldOptions,
    where: WorkerOptions,
    reading: ReadOptions,
) -> None:
    """Try learners at many α and λ, on a log or a world. If stopped, run it again to resume."""
    from nexting.pipeline.studies import Workers, best_settings, grid_of, run_sweep

    grid = grid_of(learners, alpha, lam)
    with parts_progress() as progress:
        workers = Workers(where.workers, where.scheduler, progress)
        table = run_sweep(
            file, given(log), given(world), reading, grid, workers, out, figure, overwrite=force
        )
    print_table(*best_settings(table))


@with_options(columns=_ARM, where="Where it runs", reading=READING)
def reproduce(
    name: Annotated[str, typer.Argument(help=_EXPERIMENTS)],
    out: Annotated[Path, flag(None, "DIR", "The folder for figures and tables.")],
    quick: Annotated[bool, flag(None, None, "A smaller, less exact run.", "--quick")] = False,
    json: Annotated[bool, flag(None, None, "Print the claims as JSON.", "--json")] = False,
    force: Force = False,
    data: Annotated[Path | None, flag(_ARM, "FILE", "A log. By default, the demo's.")] = None,
    *,
    columns: TargetOptions,
    where: WorkerOptions,
    reading: ReadOptions,
) -> None:
    """Run a paper's experiment, and set its claims beside what was measured."""
    from nexting.pipeline.studies import Workers, reproductions

    claims = []
    with parts_progress() as progress:
        workers = Workers(where.workers, where.scheduler, progress)
        for result in reproductions(
            name, data, given(columns), reading, workers, out, quick=quick, overwrite=force
        ):
            claims += result.claims
            for note in result.notes:
                (tell if json else print)(note)
    if json:
        print_json({"claims": [asdict(claim) for claim in claims]})
    else:
        rows = [(c.claim, c.paper, c.measured, "yes" if c.holds else "NO") for c in claims]
        print_table(("Claim", "Paper", "Measured", "Holds"), rows)
