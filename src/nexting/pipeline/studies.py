"""What `nexting sweep` and `nexting reproduce` do: run a study in parts, and write its results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from nexting import files, worlds
from nexting.data.demo_recording import RECORDING, TARGET
from nexting.data.options import ReadOptions
from nexting.errors import InputError, unknown
from nexting.papers import td_networks, true_online
from nexting.papers.claims import Reproduction
from nexting.pipeline.notes import logger
from nexting.reports import network_figures, true_online_figures
from nexting.reports.style import save_png
from nexting.reports.sweep_figure import plot_sweep
from nexting.sweeps.grid import Grid
from nexting.sweeps.logs import log_table, read_recording
from nexting.sweeps.runner import Parts, Runner, open_executor
from nexting.sweeps.worlds import Study, world_table

Given = dict[str, Any]
"""The flags of one group that the user gave, by their names in Python."""


class Workers(NamedTuple):
    """Where the parts run. `progress` is told the number of parts done, and the number in all."""

    threads: int | None
    scheduler: str | None
    progress: Callable[[int, int], None]

    @contextmanager
    def runner(self, folder: Path | None) -> Iterator[Runner]:
        """Yield a runner that keeps its parts in `folder` until the block has ended well."""
        with open_executor(self.threads, self.scheduler) as executor:
            parts = Parts(folder) if folder else None
            try:
                yield Runner(executor, parts, self.progress)
                if parts:
                    parts.discard()
            except KeyboardInterrupt:
                raise KeyboardInterrupt("interrupted") from None
            finally:
                if parts and (kept := parts.close()):
                    advice = "the same command does the rest"
                    logger.info("%d finished parts are kept in %s; %s", kept, folder, advice)


def grid_of(learners: Sequence[str] | None, alpha: Sequence[str], lam: Sequence[str]) -> Grid:
    """Each value of `alpha` and `lam` is a list of numbers with commas."""
    return Grid(learners or "true-online", _numbers("--alpha", alpha), _numbers("--lam", lam))


def run_sweep(
    file: Path | None,
    log: Given,
    world: Given,
    reading: ReadOptions,
    grid: Grid,
    workers: Workers,
    out: Path,
    figure: Path | None,
    *,
    overwrite: bool,
) -> pd.DataFrame:
    """Sweep a log or a world, and write the table."""
    if str(file) == "-":
        raise InputError("a sweep cannot resume on standard input; save the log to a file")
    outputs = [files.table(out, _is_sweep_header, "a sweep's table"), files.figure(figure)]
    files.check_outputs(outputs, [file], overwrite=overwrite)
    if "world" in world:
        if file or log or reading != ReadOptions():
            raise InputError("--world takes the place of FILE and its flags; give one or the other")
        work = partial(world_table, study=_study(**world))
    elif not (file and "targets" in log and "horizons" in log):
        raise InputError("give a FILE with --target and --horizon, or give --world")
    elif world:
        raise InputError(f"--{next(iter(world))} is for --world; a log is one run as it is")
    else:
        work = partial(log_table, recording=read_recording(file, reading, logger.info, **log))
    with workers.runner(None if files.is_device(out) else Path(f"{out}.parts")) as runner:
        table = work(runner, grid)
        files.write_csv(table.drop(columns=["mae_low", "mae_high"], errors="ignore"), out)
        if figure:
            save_png(plot_sweep(table), figure)
    return table


def best_settings(table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """Each learner's best setting for each prediction: headings, and rows of text."""
    keys = [name for name in ("target", "horizon", "learner") if name in table]
    errors = ["mae", "persistence_mae"] if "mae" in table else ["mse"]
    rows = []
    for names, group in table.groupby(keys, sort=False):
        best = group.sort_values(errors[0], kind="stable").iloc[0]
        cells = ["-" if best["diverged"] else f"{best[c]:.4g}" for c in ("alpha", "lam", *errors)]
        rows.append([*map(str, names), *cells, f"{group['diverged'].sum()} of {len(group)}"])
    return [*keys, "best alpha", "best lam", *errors, "diverged"], rows


def _is_sweep_header(header: list[str]) -> bool:
    return ",".join(header) in (
        "learner,alpha,lam,mse,diverged,mse_low,mse_high",
        "learner,target,horizon,alpha,lam,mae,persistence_mae,diverged",
    )


def _study(world: str, features: str | None = None, **sampling: int) -> Study:
    named = {"one-state": worlds.one_state, "two-state": worlds.two_state}
    if world in named:
        if features:
            raise InputError(f"{world} has its one feature; --features is for a random world")
        return Study(named[world](), **sampling)
    if not world.startswith("random:"):
        raise unknown("world", world, [*named, "random:K,B,SIGMA"])
    shape = _numbers("--world", [world.removeprefix("random:")])
    if len(shape) != 3 or shape[0] % 1 or shape[1] % 1:
        raise InputError(
            f"--world is {world!r}; give states, successors and noise: random:10,3,0.1"
        )
    n_states, n_successors, noise = shape
    seed = sampling.get("seed", 0)
    process = worlds.random_process(
        int(n_states), int(n_successors), noise, features=features or "tabular", seed=seed
    )
    return Study(process, **sampling)


def _numbers(flag: str, lists: Sequence[str]) -> list[float]:
    text = ",".join(lists)
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} has {text!r}; give numbers with commas, like 0.1,0.5") from None


class Experiment(NamedTuple):
    """A paper's experiment, and the files that it writes beside its claims.

    Attributes:
        run: Takes a runner, and whether to be quick.
        draw: Gives the figures, by their files' stems.
        headers: How the first lines of its tables begin.
        drawn: The stems that have a table and a figure.
        not_drawn: The stems that have only a table.
    """

    run: Callable[..., Reproduction]
    draw: Callable[[Reproduction], dict[str, Any]]
    headers: tuple[str, ...]
    drawn: Sequence[str]
    not_drawn: Sequence[str] = ()

    def outputs(self, name: str, folder: Path) -> list[files.OutputFile]:
        """Every file that it will write."""

        def is_header(header: list[str]) -> bool:
            return ",".join(header).startswith((*self.headers, "claim,paper,measured,holds"))

        stems = [*self.drawn, *self.not_drawn, f"{name}-claims"]
        what = "a table of this experiment"
        tables = [files.table(folder / f"{stem}.csv", is_header, what) for stem in stems]
        return tables + [files.figure(folder / f"{stem}.png") for stem in self.drawn]


def _td_networks(stems: str) -> list[str]:
    return [f"td-networks-{stem}" for stem in stems.split()]


EXPERIMENTS = {
    "one-state": Experiment(
        true_online.one_state,
        true_online_figures.one_state,
        headers=("learner,alpha,lam,error",),
        drawn=["one-state"],
    ),
    "two-state": Experiment(
        true_online.two_state,
        true_online_figures.two_state,
        headers=("learner,alpha,lam,error",),
        drawn=["two-state"],
    ),
    "random-mrp": Experiment(
        true_online.random_mrp,
        true_online_figures.random_mrp,
        headers=("process,features,learner,", "process,features,draw,"),
        drawn=["random-mrp"],
        not_drawn=["random-mrp-draws"],
    ),
    "myoelectric": Experiment(
        true_online.myoelectric,
        true_online_figures.myoelectric,
        headers=("target,learner,alpha,lam,",),
        drawn=["myoelectric"],
    ),
    "cost": Experiment(
        true_online.cost, true_online_figures.cost, headers=("features,n,m,",), drawn=["cost"]
    ),
    "td-networks": Experiment(
        td_networks.reproduce,
        network_figures.figures,
        headers=("problem,learner,lam,", "problem,em_steps,", "family,actions,depth,"),
        drawn=_td_networks("figure-5 figure-7 figure-8 other-worlds history learners costs"),
        not_drawn=_td_networks("scan table-1 other-scan learners-summary"),
    ),
}


def reproductions(
    name: str,
    data: Path | None,
    columns: Given,
    reading: ReadOptions,
    workers: Workers,
    folder: Path,
    *,
    quick: bool,
    overwrite: bool,
) -> Iterator[Reproduction]:
    """Run one experiment, or `all`. Each result comes once its files have been written."""
    if name not in (*EXPERIMENTS, "all"):
        raise unknown("experiment", name, [*EXPERIMENTS, "all"])
    chosen = {key: EXPERIMENTS[key] for key in (EXPERIMENTS if name == "all" else [name])}
    outputs = [file for key in chosen for file in chosen[key].outputs(key, folder)]
    files.check_outputs(outputs, [data], overwrite=overwrite, makes_folders=True)
    if "myoelectric" in chosen:
        on_arm = partial(true_online.myoelectric, arm=_arm(data, reading, **columns))
        chosen["myoelectric"] = chosen["myoelectric"]._replace(run=on_arm)
    elif data or columns or reading != ReadOptions():
        raise InputError(f"{name} reads no log; --data and its flags are for myoelectric")
    folder.mkdir(parents=True, exist_ok=True)
    with workers.runner(folder / f"{name}.parts") as runner:
        for key, experiment in chosen.items():
            logger.info("running %s", key)
            result = experiment.run(runner, quick)
            tables = result.tables | {f"{key}-claims": pd.DataFrame(result.claims)}
            for stem, table in tables.items():
                files.write_csv(table, folder / f"{stem}.csv")
            for stem, figure in experiment.draw(result).items():
                save_png(figure, folder / f"{stem}.png")
            yield result
    logger.info("figures and tables are in %s", folder)


def _arm(
    data: Path | None,
    reading: ReadOptions,
    targets: list[str] | None = None,
    inputs: list[str] | None = None,
) -> true_online.Arm:
    if data and not targets:
        raise InputError("--data needs a column to predict; name it with --target")
    recording = read_recording(
        data or RECORDING,
        reading,
        logger.info,
        targets=targets or TARGET,
        horizons=1 / (1 - true_online.GAMMA),
        inputs=inputs,
    )
    return true_online.Arm.of(recording)
