"""A sweep's results as a tidy table, with one row for each setting."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Floats
from nexting.features.changes import Changes
from nexting.features.sparse import Sparse
from nexting.prediction.models.td_learners import Tiles
from nexting.prediction.targets import Prediction, realised_returns
from nexting.sweeps.grid import Grid
from nexting.sweeps.intervals import margin
from nexting.sweeps.log_errors import Problem, log_errors
from nexting.sweeps.recording import Recording
from nexting.sweeps.runner import Runner
from nexting.sweeps.world_errors import Study, world_errors


def world_table(runner: Runner, grid: Grid, study: Study) -> pd.DataFrame:
    """A setting has diverged if it did so in any run."""
    (errors,) = world_errors(runner, grid, [study])
    return _table(grid, "mse", errors.mean(axis=0), errors)


def log_table(runner: Runner, grid: Grid, recording: Recording) -> pd.DataFrame:
    """Each setting learns what a `Predictor` with that learner would, from the same features."""
    problems = [_problem(*target, recording.starts) for target in recording.targets]
    tiles = Tiles(len(recording.input_names))
    coding = _Coding(recording.inputs, recording.starts, tiles.n_features, tiles.n_active)
    results = log_errors(runner, grid, coding, problems)
    tables = []
    for (prediction, _), problem, errors in zip(recording.targets, problems, results, strict=True):
        table = _table(grid, "mae", errors.overall, errors.by_segment)
        table.insert(1, "target", prediction.target)
        table.insert(2, "horizon", prediction.horizon)
        table.insert(6, "persistence_mae", problem.zero_weights_error)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _table(grid: Grid, measure: str, errors: Floats, samples: Floats) -> pd.DataFrame:
    """`errors` is [setting]. Its intervals come from `samples`, which is [sample, setting]."""
    half = margin(samples)
    interval = {f"{measure}_low": np.maximum(errors - half, 0), f"{measure}_high": errors + half}
    return grid.table().assign(**{measure: errors}, diverged=np.isnan(errors), **interval)


def _problem(prediction: Prediction, signal: Floats, starts: Bools) -> Problem:
    """The learner predicts how far the target will move, so zero weights are persistence."""
    deltas = Changes(1)(signal[:, None], starts)
    means, _ = realised_returns(signal, prediction.gamma, starts)
    return Problem(
        name=prediction.name,
        gamma=prediction.gamma,
        cumulants=deltas.change[:, 0],
        starts=starts,
        learn=deltas.valid[:, 0],
        returns=means - signal,
    )


@dataclass(frozen=True)
class _Coding:
    """Each task tiles the inputs again, since tiles take far more memory than signals do."""

    inputs: Floats
    starts: Bools
    n_features: int
    n_active: int

    def reader(self) -> Callable[[slice], Sparse]:
        changes = Changes(self.inputs.shape[1])
        tiles = Tiles(self.inputs.shape[1])

        def read(rows: slice) -> Sparse:
            deltas = changes(self.inputs[rows], self.starts[rows])
            return tiles(deltas, learn=True)

        return read
