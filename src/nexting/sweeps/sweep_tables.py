"""A sweep's results as a tidy table, with one row for each setting."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Floats
from nexting.features.changes import Changes
from nexting.features.sparse import Sparse
from nexting.prediction.models.tiles import Tiles
from nexting.prediction.returns import realised_returns
from nexting.prediction.targets.prediction import Prediction
from nexting.sweeps.grid import Grid
from nexting.sweeps.intervals import margin
from nexting.sweeps.log_errors import Goal, log_errors
from nexting.sweeps.recording import Recording
from nexting.sweeps.runner import Runner
from nexting.sweeps.world_errors import Study, world_errors


def world_table(runner: Runner, grid: Grid, study: Study) -> pd.DataFrame:
    """A setting has diverged if it did so in any run."""
    (errors,) = world_errors(runner, grid, [study])
    return _table(grid, "mse", errors.mean(axis=0), errors)


def log_table(runner: Runner, grid: Grid, recording: Recording) -> pd.DataFrame:
    """Each setting learns what a `Predictor` with that learner would, from the same features."""
    goals = [_goal(*target, recording.starts) for target in recording.targets]
    tiles = Tiles(len(recording.input_names))
    coding = _Coding(recording.inputs, recording.starts, tiles.n_features, tiles.n_active)
    results, tables = log_errors(runner, grid, coding, goals), []
    for (prediction, _), goal, errors in zip(recording.targets, goals, results, strict=True):
        table = _table(grid, "mae", *errors)
        table.insert(1, "target", prediction.target)
        table.insert(2, "horizon", prediction.horizon)
        table.insert(6, "persistence_mae", goal.unlearned)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _table(grid: Grid, measure: str, errors: Floats, samples: Floats) -> pd.DataFrame:
    half = margin(samples)
    interval = {f"{measure}_low": np.maximum(errors - half, 0), f"{measure}_high": errors + half}
    return grid.table().assign(**{measure: errors}, diverged=np.isnan(errors), **interval)


def _goal(prediction: Prediction, signal: Floats, starts: Bools) -> Goal:
    """The learner predicts how far the target will move, so zero weights are persistence."""
    name, gamma, deltas = (
        prediction.name,
        prediction.gamma,
        Changes(1)(signal[:, None], starts, True),
    )
    wanted = realised_returns(signal, gamma, starts)[0] - signal
    return Goal(name, gamma, deltas.change[:, 0], starts, deltas.valid[:, 0], wanted)


@dataclass(frozen=True)
class _Coding:
    """Each task tiles the inputs afresh, since tiles take far more room than signals do."""

    inputs: Floats
    starts: Bools
    n_features: int
    n_active: int

    def reader(self) -> Callable[[slice], Sparse]:
        changes, tiles = Changes(self.inputs.shape[1]), Tiles(self.inputs.shape[1])
        return lambda rows: tiles(changes(self.inputs[rows], self.starts[rows], True), True)
