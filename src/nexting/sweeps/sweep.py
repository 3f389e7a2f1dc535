"""`sweep`: learners × α × λ, over a world or a log."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from nexting.data.options import ReadOptions
from nexting.errors import InputError
from nexting.files import PathLike, check_not_inputs
from nexting.sweeps.grid import Grid
from nexting.sweeps.logs import log_table, read_recording
from nexting.sweeps.runner import Parts, Runner, open_executor
from nexting.sweeps.worlds import Study, world_table
from nexting.worlds.reward_process import RewardProcess


def sweep(
    source: RewardProcess | pd.DataFrame | PathLike,
    *,
    alpha: ArrayLike,
    lam: ArrayLike,
    learners: str | Iterable[str] = "true-online",
    steps: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
    targets: str | Iterable[str] | None = None,
    horizons: float | str | Iterable[float | str] | None = None,
    inputs: str | Iterable[str] | None = None,
    time: str | None = None,
    rate: float | None = None,
    episode: str | None = None,
    missing: float | str | list[float | str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    parts: PathLike | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> pd.DataFrame:
    """Try every learner at every α and λ, all on the same data.

    The table is the same however the work is shared out.

    Args:
        source: A reward process from `nexting.worlds`; or a log, as a frame or a file's path.
        alpha: The step sizes. On a log each is divided by the number of active tiles.
        lam: The trace decays.
        learners: Any of `"true-online"`, `"accumulating"`, `"replacing"` and `"swift"`.
        steps: For a world, the transitions in a run; 1,000 by default.
        runs: For a world, the number of runs; 50 by default.
        seed: For a world. Run r sees `source.sample(steps, seed=(seed, r))`; 0 by default.
        targets: For a log, the columns to predict.
        horizons: For a log, numbers of rows or durations.
        inputs: For a log, the columns to predict from; by default, every signal.
        time: For a log, as for `read_log`.
        rate: For a log, as for `read_log`.
        episode: For a log, as for `read_log`.
        missing: For a log, as for `read_log`.
        workers: Run on this many local threads; by default, one a core.
        scheduler: Or run on the Dask cluster whose scheduler has this address.
        executor: Or run on this, such as a Dask client's `get_executor()`.
        parts: A folder in which to keep finished parts, so that a later call does only the rest.
        progress: Called with the number of parts done and the number in all.

    Returns:
        A row for each setting. For a world: `learner, alpha, lam, mse, diverged, mse_low,
        mse_high`. For a log: `learner, target, horizon, alpha, lam, mae, persistence_mae,
        diverged, mae_low, mae_high`. The last two bound a 95% interval. A setting that diverged
        has NaN errors.

    Examples:
        >>> from nexting.worlds import one_state
        >>> both = ["accumulating", "true-online"]
        >>> sweep(one_state(), learners=both, alpha=1, lam=1).diverged.tolist()
        [True, False]
    """
    grid = Grid(learners, alpha, lam)
    sampling = _given(steps=steps, runs=runs, seed=seed)
    asked = _given(targets=targets, horizons=horizons, inputs=inputs)
    reading = _given(time=time, rate=rate, episode=episode, missing=missing)
    work: Callable[[Runner], pd.DataFrame]
    if isinstance(source, RewardProcess):
        _refuse(asked | reading, "a world")
        work = partial(world_table, grid=grid, study=Study(source, **sampling))
    elif isinstance(source, pd.DataFrame | str | os.PathLike):
        _refuse(sampling, "a log")
        if targets is None or horizons is None:
            raise InputError("a sweep over a log needs targets= and horizons=")
        if not isinstance(source, pd.DataFrame):
            check_not_inputs([parts], [source])
        recording = read_recording(source, ReadOptions(**reading), **asked)
        work = partial(log_table, grid=grid, recording=recording)
    else:
        kind = type(source).__name__
        raise InputError(f"source is a {kind}; give a RewardProcess, a DataFrame or a log's path")
    with open_executor(workers, scheduler, executor) as opened:
        return work(Runner(opened, None if parts is None else Parts(parts), progress))


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _refuse(arguments: dict[str, Any], source: str) -> None:
    if arguments:
        raise InputError(f"a sweep over {source} takes no {next(iter(arguments))}=; leave it out")
