"""Running the papers' experiments, and writing their tables and figures."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from nexting.data.demo_recording import RECORDING, TARGET
from nexting.data.options import ReadOptions
from nexting.errors import InputError, unknown
from nexting.options import given
from nexting.papers import td_networks
from nexting.papers.claims import Reproduction
from nexting.papers.true_online import cost, examples, myoelectric, random_mrp
from nexting.pipeline.notes import logger
from nexting.pipeline.output_checks import check_outputs
from nexting.pipeline.studies.options import EXPERIMENTS, ColumnOptions, WorkerOptions
from nexting.pipeline.studies.resumable import Progress, resumable
from nexting.reports import network_figures, true_online_figures
from nexting.reports.style import save_png
from nexting.sweeps.recording import read_recording
from nexting.tables import write_csv


class _Experiment(NamedTuple):
    """`run` takes a runner and whether to be quick. `draw` gives figures by their files' stems."""

    run: Callable[..., Reproduction]
    draw: Callable[[Reproduction], dict[str, Any]]


_EXPERIMENTS = {
    "one-state": _Experiment(examples.one_state, true_online_figures.one_state),
    "two-state": _Experiment(examples.two_state, true_online_figures.two_state),
    "random-mrp": _Experiment(random_mrp.reproduce, true_online_figures.random_mrp),
    "myoelectric": _Experiment(myoelectric.reproduce, true_online_figures.myoelectric),
    "cost": _Experiment(cost.reproduce, true_online_figures.cost),
    "td-networks": _Experiment(td_networks.reproduce, network_figures.figures),
}


def reproductions(
    name: str,
    folder: Path,
    data: Path | None,
    columns: ColumnOptions,
    reading: ReadOptions,
    *,
    quick: bool,
    where: WorkerOptions,
    progress: Progress,
) -> Iterator[Reproduction]:
    """Do what `nexting reproduce` does. Each result comes once its files have been written."""
    if name not in (*EXPERIMENTS, "all"):
        raise unknown("experiment", name, [*EXPERIMENTS, "all"])
    runs = {own: _EXPERIMENTS[own].run for own in (EXPERIMENTS if name == "all" else [name])}
    if "myoelectric" in runs:
        runs["myoelectric"] = partial(myoelectric.reproduce, arm=_arm(data, columns, reading))
    elif data or given(columns) or reading != ReadOptions():
        raise InputError(f"{name} reads no log; --data and its flags are for myoelectric")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    with resumable(folder / f"{name}.parts", where, progress) as runner:
        for own, run in runs.items():
            logger.info("running %s", own)
            result = run(runner, quick)
            _write(own, result, folder, data)
            yield result
    logger.info("figures and tables are in %s", folder)


def _arm(data: Path | None, columns: ColumnOptions, reading: ReadOptions) -> myoelectric.Arm:
    if data and not columns.targets:
        raise InputError("--data needs a column to predict; name it with --target")
    recording = read_recording(
        data or RECORDING,
        reading,
        logger.info,
        targets=columns.targets or TARGET,
        horizons=1 / (1 - myoelectric.GAMMA),
        inputs=columns.inputs,
    )
    return myoelectric.Arm.of(recording)


def _write(name: str, result: Reproduction, folder: Path, data: Path | None) -> None:
    for stem, table in {**result.tables, f"{name}-claims": pd.DataFrame(result.claims)}.items():
        check_outputs([data], out=folder / f"{stem}.csv")
        write_csv(table, folder / f"{stem}.csv")
    for stem, figure in _EXPERIMENTS[name].draw(result).items():
        save_png(figure, folder / f"{stem}.png")
