"""A sweep with its arguments taken from flags, and its table written to a file."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from nexting import worlds
from nexting.data.options import ReadOptions
from nexting.errors import InputError, unknown
from nexting.files import is_device
from nexting.options import given
from nexting.pipeline.notes import logger
from nexting.pipeline.output_checks import check_outputs
from nexting.pipeline.studies.options import WORLDS, LogOptions, WorkerOptions, WorldOptions
from nexting.pipeline.studies.resumable import Progress, resumable
from nexting.sweeps.grid import Grid
from nexting.sweeps.recording import read_recording
from nexting.sweeps.sweep_tables import log_table, world_table
from nexting.sweeps.world_errors import Study
from nexting.tables import write_csv

Work = Callable[..., pd.DataFrame]
"""Takes a runner and a grid, and returns the sweep's table."""


def grid_of(learners: Sequence[str] | None, alpha: Sequence[str], lam: Sequence[str]) -> Grid:
    """Each value of `alpha` and `lam` is a list of numbers with commas."""
    return Grid(learners or "true-online", _numbers("--alpha", alpha), _numbers("--lam", lam))


def run_sweep(
    file: Path | None,
    log: LogOptions,
    world: WorldOptions,
    reading: ReadOptions,
    grid: Grid,
    *,
    out: Path,
    figure: Path | None,
    where: WorkerOptions,
    progress: Progress,
) -> pd.DataFrame:
    """Do what `nexting sweep` does."""
    if str(file) == "-":
        raise InputError("a sweep cannot resume on standard input; save the log to a file")
    check_outputs([file], out=out, figure=figure)
    work = _work(file, log, world, reading)
    with resumable(None if is_device(out) else Path(f"{out}.parts"), where, progress) as runner:
        table = work(runner, grid)
        write_csv(table.drop(columns=["mae_low", "mae_high"], errors="ignore"), out)
        if figure:
            from nexting.reports.style import save_png  # Matplotlib is slow to import.
            from nexting.reports.sweep_figure import plot_sweep

            save_png(plot_sweep(table), figure)
    return table


def best_settings(table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """Each learner's best setting for each prediction: headings, and rows of text."""
    keys = [name for name in ("target", "horizon", "learner") if name in table]
    errors = ["mae", "persistence_mae"] if "mae" in table else ["mse"]
    rows = []
    for names, own in table.groupby(keys, sort=False):
        best = own.sort_values(errors[0], kind="stable").iloc[0]
        cells = ["-" if best["diverged"] else f"{best[c]:.4g}" for c in ("alpha", "lam", *errors)]
        rows.append([*map(str, names), *cells, f"{own['diverged'].sum()} of {len(own)}"])
    return [*keys, "best alpha", "best lam", *errors, "diverged"], rows


def _work(file: Path | None, log: LogOptions, world: WorldOptions, reading: ReadOptions) -> Work:
    if world.world is not None:
        if file or given(log) or reading != ReadOptions():
            raise InputError("--world takes the place of FILE and its flags; give one or the other")
        return partial(world_table, study=_study(world))
    if not (file and log.targets and log.horizons):
        raise InputError("give a FILE with --target and --horizon, or give --world")
    for name in given(world):
        raise InputError(f"--{name} is for --world; a log is one run as it is")
    return partial(log_table, recording=read_recording(file, reading, logger.info, **vars(log)))


def _study(options: WorldOptions) -> Study:
    sampling = given(options)
    name = sampling.pop("world")
    features = sampling.pop("features", "tabular")
    examples = {"one-state": worlds.one_state, "two-state": worlds.two_state}
    if name in examples:
        if options.features:
            raise InputError(f"{name} has its one feature; --features is for a random world")
        return Study(examples[name](), **sampling)
    if not name.startswith("random:"):
        raise unknown("world", name, WORLDS)
    shape = _numbers("--world", [name.removeprefix("random:")])
    if len(shape) != 3 or shape[0] % 1 or shape[1] % 1:
        raise InputError(f"--world is {name!r}; give states, successors and noise: random:10,3,0.1")
    n_states, n_successors, noise = shape
    process = worlds.random_process(
        int(n_states), int(n_successors), noise, features=features, seed=options.seed or 0
    )
    return Study(process, **sampling)


def _numbers(flag: str, lists: Sequence[str]) -> list[float]:
    text = ",".join(lists)
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} has {text!r}; give numbers with commas, like 0.1,0.5") from None
