"""`nexting sweep`: try learners at many α and λ, on a log or a world."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nexting.cli.console import print_table, tell
from nexting.cli.flags import READING, flag, with_options
from nexting.cli.running import Scheduler, Workers, resumable
from nexting.data.options import ReadOptions
from nexting.errors import InputError, unknown
from nexting.files import is_device
from nexting.pipeline.output_checks import check_outputs

if TYPE_CHECKING:
    import pandas as pd

    from nexting.sweeps.world_errors import Study

_Names = list[str] | None
_WORLDS = "one-state", "two-state", "random:K,B,SIGMA"
_WORLD = "A world"


@with_options(options=READING)
def sweep(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The log.")] = None,
    *,
    targets: Annotated[
        _Names, flag(None, "NAME", "A column to predict. Repeats.", "--target")
    ] = None,
    horizons: Annotated[
        _Names, flag(None, "H", "Rows, or a duration. Repeats.", "--horizon")
    ] = None,
    inputs: Annotated[
        _Names, flag(None, "NAME", "By default, every signal. Repeats.", "--input")
    ] = None,
    alpha: Annotated[list[str], typer.Option(metavar="A,B", help="Step sizes.")],
    lam: Annotated[list[str], typer.Option(metavar="A,B", help="Trace decays, from 0 to 1.")],
    learners: Annotated[
        _Names,
        flag(
            None,
            "NAME",
            "true-online (the default), accumulating, replacing, swift. Repeats.",
            "--learner",
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="A row for each setting.")],
    figure: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the errors.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    world: Annotated[
        str | None, flag(_WORLD, "NAME", f"In place of FILE: {', '.join(_WORLDS)}.")
    ] = None,
    features: Annotated[
        str | None,
        flag(_WORLD, "KIND", "Of a random world: tabular (the default), binary or normal."),
    ] = None,
    steps: Annotated[
        int | None, flag(_WORLD, "N", "Transitions in a run. By default, 1,000.")
    ] = None,
    runs: Annotated[int | None, flag(_WORLD, "N", "Runs of each setting. By default, 50.")] = None,
    seed: Annotated[
        int | None, flag(_WORLD, "N", "Draws the world and its runs. By default, 0.")
    ] = None,
    options: ReadOptions,
) -> None:
    """Try learners at many α and λ, on a log or a world. If stopped, run it again to resume."""
    from nexting.sweeps.grid import Grid
    from nexting.sweeps.recording import read_recording
    from nexting.sweeps.sweep_tables import log_table, world_table

    grid = Grid(learners or "true-online", _numbers("--alpha", alpha), _numbers("--lam", lam))
    if str(file) == "-":
        raise InputError("a sweep cannot resume on standard input; save the log to a file")
    check_outputs([file], out=out, figure=figure)
    sampling = {"features": features, "steps": steps, "runs": runs, "seed": seed}
    sampling = {name: value for name, value in sampling.items() if value is not None}
    work: Callable[..., pd.DataFrame]
    if world is not None:
        if file or targets or horizons or inputs or options != type(options)():
            raise InputError("--world takes the place of FILE and its flags; give one or the other")
        work = partial(world_table, study=_study(world, **sampling))
    else:
        if not (file and targets and horizons):
            raise InputError("give a FILE with --target and --horizon, or give --world")
        if sampling:
            raise InputError(f"--{next(iter(sampling))} is for --world; a log is one run as it is")
        asked = {"targets": targets, "horizons": horizons, "inputs": inputs}
        work = partial(log_table, recording=read_recording(file, options, tell, **asked))
    with resumable(None if is_device(out) else Path(f"{out}.parts"), workers, scheduler) as runner:
        table = work(runner, grid)
        _write(table, out, figure)
    _print_best(table)


def _numbers(name: str, lists: list[str]) -> list[float]:
    text = ",".join(lists)
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"{name} has {text!r}; give numbers with commas, like 0.1,0.5") from None


def _study(name: str, **sampling: Any) -> "Study":
    from nexting import worlds
    from nexting.sweeps.world_errors import Study

    examples = {"one-state": worlds.one_state, "two-state": worlds.two_state}
    if name in examples:
        if "features" in sampling:
            raise InputError(f"{name} has its one feature; --features is for a random world")
        return Study(examples[name](), **sampling)
    if not name.startswith("random:"):
        raise unknown("world", name, _WORLDS)
    shape = _numbers("--world", [name.removeprefix("random:")])
    if len(shape) != 3 or shape[0] % 1 or shape[1] % 1:
        raise InputError(f"--world is {name!r}; give states, successors and noise: random:10,3,0.1")
    features, seed = sampling.pop("features", "tabular"), sampling.get("seed", 0)
    k, b, sigma = int(shape[0]), int(shape[1]), shape[2]
    return Study(worlds.random_process(k, b, sigma, features=features, seed=seed), **sampling)


def _write(table: "pd.DataFrame", out: Path, figure: Path | None) -> None:
    from nexting.tables import write_csv

    write_csv(table.drop(columns=["mae_low", "mae_high"], errors="ignore"), out)
    if figure:
        from nexting.reports.style import save_png
        from nexting.reports.sweep_figure import plot_sweep

        save_png(plot_sweep(table), figure)


def _print_best(table: "pd.DataFrame") -> None:
    """Each learner's best setting for each prediction."""
    keys = [name for name in ("target", "horizon", "learner") if name in table]
    errors = ["mae", "persistence_mae"] if "mae" in table else ["mse"]
    rows = []
    for names, own in table.groupby(keys, sort=False):
        best = own.sort_values(errors[0], kind="stable").iloc[0]
        cells = ["-" if best["diverged"] else f"{best[c]:.4g}" for c in ("alpha", "lam", *errors)]
        rows.append([*map(str, names), *cells, f"{own['diverged'].sum()} of {len(own)}"])
    print_table([*keys, "best alpha", "best lam", *errors, "diverged"], rows)
