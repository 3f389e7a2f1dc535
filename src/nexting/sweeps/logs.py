"""A grid's errors on a log, which is held in memory so that every setting sees the same rows.

A setting's error is the mean of |vₜ − Gₜ| over the scored rows, where vₜ is its prediction on row t
and Gₜ is the realised return.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Floats, Ints
from nexting.data.log import Log
from nexting.data.options import ReadOptions
from nexting.errors import InputError
from nexting.features.changes import Changes
from nexting.features.sparse import Sparse
from nexting.files import PathLike
from nexting.prediction.columns import Columns
from nexting.prediction.models.td_learners import Tiles
from nexting.prediction.predictor import Predictor
from nexting.prediction.settings import Settings
from nexting.prediction.targets import Prediction, realised_returns
from nexting.sweeps.grid import DIVERGED_RATIO, Bank, Grid
from nexting.sweeps.runner import Runner

MAX_VALUES = 250_000_000

N_SEGMENTS = 20
"""A recording is one run, so intervals come from the means of this many consecutive segments."""

_PART_WORK = 2e9  # Settings × rows × (active features + 20), which is about a second.
_PART_WEIGHTS = 2**23  # The most weights in a bank
_MIN_BANK_SIZE = 4  # settings
_MAX_BANK_SIZE = 64  # settings
_ENTRIES_PER_BLOCK = 2**19  # The most features or predictions that one call of `run` holds


@dataclass(frozen=True)
class WholeLog:
    """Signals by row, with NaN where a value is missing.

    Attributes:
        inputs: `[row, input]`.
        starts: The rows that open episodes.
        targets: Each prediction, with its target's values.
    """

    input_names: list[str]
    inputs: Floats
    starts: Bools
    targets: list[tuple[Prediction, Floats]]


def read_recording(
    source: PathLike | pd.DataFrame,
    options: ReadOptions,
    tell: Callable[[str], object] = lambda _: None,
    **asked: Any,
) -> WholeLog:
    """Read a file or a frame just as a `Predictor` would.

    Args:
        tell: Hears what was decided about a file.
        asked: The predictor's `targets`, `horizons` and `inputs`.
    """
    predictor = Predictor(**asked)
    with predictor._open(source, options) as log:
        for note in log.notes():
            tell(note)
        return _gather(log, predictor._settings)


def _gather(log: Log, settings: Settings) -> WholeLog:
    columns = Columns.in_schema(settings, log.schema)
    places = columns.places_in(log.schema)
    predictions = settings.predictions(columns.rate, columns.days_a_week)
    blocks = []
    starts = []
    size = 0
    for block in log.blocks_without_codes():
        size += len(block.values) * (len(columns.numeric) + len(predictions))
        if size > MAX_VALUES:
            raise InputError(
                f"rows × (inputs + predictions) is past a study's limit of {MAX_VALUES:,}; "
                "use fewer of them, or a shorter log"
            )
        blocks.append(columns.widened(block.values[:, places]))
        starts.append(block.starts)
    values = np.concatenate(blocks)
    names = columns.numeric[: columns.n_inputs]
    signals = {name: values[:, columns.place(name)].copy() for name in settings.targets}
    targets = [(prediction, signals[str(prediction.target)]) for prediction in predictions]
    used = [
        place for place in range(len(names)) if columns.readings[place] or values[:, place].any()
    ]
    names = [names[place] for place in used]  # Without the inputs that no label took.
    inputs = values.take(used, axis=1)
    return WholeLog(names, inputs, np.concatenate(starts), targets)


class Coding(Protocol):
    """A recording's features, of which `n_active` are on in each row."""

    @property
    def n_features(self) -> int: ...

    @property
    def n_active(self) -> int: ...

    def reader(self) -> Callable[[slice], Sparse]:
        """A function from a slice of rows to their features. Call it with consecutive slices."""


class Segments(NamedTuple):
    """Consecutive parts of a recording, with nearly equal numbers of scored rows."""

    edges: Ints  # [segment + 1]: the first row of each, and then the end
    n_scored: Ints  # [segment]


@dataclass(frozen=True)
class Problem:
    """One prediction problem. Each array has a value for each row.

    Attributes:
        starts: Whether the row starts an episode.
        learn: Whether its cumulant is valid.
        returns: The realised return, or NaN where the row is not scored.
    """

    name: str
    gamma: float
    cumulants: Floats
    starts: Bools
    learn: Bools
    returns: Floats

    def __post_init__(self) -> None:
        if np.isnan(self.returns).all():
            needed = max(1, np.ceil(np.log(0.01) / np.log(max(self.gamma, 1e-9))))
            raise InputError(
                f"{self.name} cannot be scored: no row is followed by the {needed:,.0f} values "
                "that its return needs, within its episode; use a longer log or a shorter horizon"
            )

    @property
    def zero_weights_error(self) -> float:
        """The mean error of zero weights."""
        return float(np.nanmean(abs(self.returns)))

    def segments(self) -> Segments:
        """Cut the rows into `N_SEGMENTS`, or fewer if there are few scored rows."""
        scored = np.flatnonzero(~np.isnan(self.returns))
        groups = np.array_split(scored, min(N_SEGMENTS, len(scored)))
        edges = [0, *(group[0] for group in groups[1:]), len(self.returns)]
        return Segments(np.array(edges), np.array([len(group) for group in groups]))


class Errors(NamedTuple):
    """Mean absolute errors, which are NaN for a setting that diverged."""

    overall: Floats  # [setting]
    by_segment: Floats  # [segment, setting]


@dataclass(frozen=True)
class _BankOnLog:
    bank: Bank
    problem: str

    def __str__(self) -> str:
        return f"{self.bank}, for {self.problem},"


def log_errors(
    runner: Runner, grid: Grid, coding: Coding, problems: Sequence[Problem]
) -> list[Errors]:
    """Each problem's errors. A setting's step size is its α over the number of active features."""
    work_per_setting = len(problems[0].returns) * (coding.n_active + 20)
    bank_size = min(_PART_WORK / work_per_setting, _PART_WEIGHTS / coding.n_features)
    bank_size = int(np.clip(bank_size, _MIN_BANK_SIZE, _MAX_BANK_SIZE))
    # Each bank has one λ. With many features, a short trace slows the long ones in its bank.
    banks = list(grid.banks(n_alphas=bank_size, n_lams=1))
    calls = [
        (_BankOnLog(bank, problem.name), coding, problem) for problem in problems for bank in banks
    ]
    parts = iter(runner.starmap(_error_sums, calls))
    results = []
    for problem in problems:
        n_scored = problem.segments().n_scored
        sums = np.empty((len(n_scored), len(grid)))
        for bank in banks:
            sums[:, bank.places] = next(parts)
        results.append(Errors(sums.sum(axis=0) / n_scored.sum(), sums / n_scored[:, None]))
    return results


def _error_sums(task: _BankOnLog, coding: Coding, problem: Problem) -> Floats:
    """The sums of absolute errors, [segment, setting]."""
    bank = task.bank.build(coding.n_features, problem.gamma, coding.n_active)
    features = coding.reader()
    segments = problem.segments()
    sums = np.zeros((len(segments.n_scored), len(task.bank.alpha)))
    block_length = 1 + _ENTRIES_PER_BLOCK // max(coding.n_active, _MAX_BANK_SIZE)
    for segment, rows in _blocks(segments.edges, block_length):
        predicted = bank.run(
            features(rows),
            problem.cumulants[rows],
            starts=problem.starts[rows],
            learn=problem.learn[rows],
        )
        returns = problem.returns[rows]
        errors = abs(predicted - returns[:, None])
        sums[segment] += errors[~np.isnan(returns)].sum(axis=0)
    scale = max(problem.zero_weights_error, abs(problem.cumulants).mean())
    is_bounded = sums.sum(axis=0) <= DIVERGED_RATIO * scale * segments.n_scored.sum()
    sums[:, bank.diverged | ~is_bounded] = np.nan
    return sums


def _blocks(edges: Ints, length: int) -> Iterator[tuple[int, slice]]:
    """Cut each segment into blocks of at most `length` rows. Yields the segment and the rows."""
    for segment, (first, end) in enumerate(pairwise(edges)):
        for row in range(first, end, length):
            yield segment, slice(row, min(row + length, end))


def log_table(runner: Runner, grid: Grid, recording: WholeLog) -> pd.DataFrame:
    """Each setting learns what a `Predictor` with that learner would, from the same features."""
    problems = [_problem(*target, recording.starts) for target in recording.targets]
    tiles = Tiles(len(recording.input_names))
    coding = _TiledInputs(recording.inputs, recording.starts, tiles.n_features, tiles.n_active)
    results = log_errors(runner, grid, coding, problems)
    tables = []
    for (prediction, _), problem, errors in zip(recording.targets, problems, results, strict=True):
        table = grid.error_table("mae", errors.overall, errors.by_segment)
        table.insert(1, "target", prediction.target)
        table.insert(2, "horizon", prediction.horizon)
        table.insert(6, "persistence_mae", problem.zero_weights_error)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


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
class _TiledInputs:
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
