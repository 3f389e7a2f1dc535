"""The `full` model: the predictions of `fast`, corrected by slower and stronger experts.

A row passes through these files in turn. `forecaster.py` joins those from `ticks.py` on.

1. `base.py`: the predictions of `fast`, and the inputs that it selects.
2. `levels.py`: each signal without its units, its offset and its spikes.
3. `ticks.py`: the target and its inputs, averaged over several rows if the horizon is long.
4. `labels.py` and `examples.py`: what earlier ticks should have predicted, and their features.
5. `lags.py`: features of the recent past.
6. `neighbours.py`, `seasons.py`, `network.py` and `ridge.py`: the experts.
7. `ensemble.py` and `limiter.py`: their weighted mean, and the limit on its distance from `fast`.
8. `skew.py`: a correction from the median to the mean, for rare events.
"""

from functools import partial

import numpy as np

from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.features.changes import Deltas
from nexting.prediction.models.full.base import Base
from nexting.prediction.models.full.forecaster import N_UNCERTAINTY, Forecaster
from nexting.prediction.models.full.goal import TickGoal
from nexting.prediction.models.full.levels import Leveller
from nexting.prediction.models.task import Explanation, Forecast, Task
from nexting.prediction.models.threads import run_jobs
from nexting.state import restore

MAX_PREDICTIONS = 256
MAX_MEGABYTES = 4
"""The state of one prediction is never larger, whatever its horizon."""


def check_size(n_predictions: int) -> None:
    """Refuse more predictions than fit in about 1 GB."""
    if n_predictions > MAX_PREDICTIONS:
        raise InputError(
            f"the learner 'full' takes up to {MAX_MEGABYTES} MB for each prediction, and "
            f"{n_predictions:,} predictions is past its limit of {MAX_PREDICTIONS}; "
            "ask for fewer, or choose the learner 'fast'"
        )


class Full:
    """Predicts a task's means and its values ahead."""

    n_uncertainty = N_UNCERTAINTY

    def __init__(self, task: Task) -> None:
        self._base = Base(task)
        self._leveller = Leveller(len(task.ranges))
        self._n_inputs = task.n_inputs
        self._threads = task.threads
        means = [TickGoal.mean(horizon) for horizon in task.horizon_of.tolist()]
        aheads = [TickGoal.ahead(rows) for rows in task.ahead_of.tolist()]
        inputs = [explanation.inputs for explanation in self._base.explain()]
        self._forecasters = list(map(Forecaster, means + aheads, task.target_of.tolist(), inputs))

    def __call__(self, deltas: Deltas, learn: bool) -> Forecast:
        """Take in a block of rows."""
        from_fast = self._base(deltas, learn)
        levels = self._leveller(deltas, learn)
        shape = len(deltas.starts), len(self._forecasters)
        forecast = Forecast(np.empty(shape), np.empty((*shape, N_UNCERTAINTY)))
        jobs = [
            partial(forecaster.fill, forecast, place, deltas, levels, from_fast[place], learn)
            for place, forecaster in enumerate(self._forecasters)
        ]
        run_jobs(jobs, self._threads, len(deltas.starts))
        return forecast

    def explain(self) -> list[Explanation]:
        """Each prediction's inputs, and its experts' weights."""
        return [forecaster.explain() for forecaster in self._forecasters]

    def state(self) -> State:
        """What a checkpoint stores."""
        return {"fast": self._base.state(), **self._own_state()}

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        self._base.load_state(state.section("fast"))
        restore(self._own_state(), state)
        if any(i >= self._n_inputs for used in self.explain() for i in used.inputs):
            raise InputError("it selects an input that does not exist")

    def _own_state(self) -> State:
        states = {str(i): forecaster.state() for i, forecaster in enumerate(self._forecasters)}
        return {"levels": self._leveller.state(), "predictions": states}
