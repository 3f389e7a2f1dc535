"""A signal's value on this row, from the other inputs alone: a sensor in software.

The features are windows of each other input's past. These experts learn from the rows on which the
signal has a value:

| Expert | What it is for |
|---|---|
| The mean so far | Inputs that say nothing |
| Two ridges, light and heavy, of all rows | A lasting linear relation |
| The same two, of this episode's rows | Another person or machine in each episode |
| The same two, of the last few hundred rows | A relation that drifts |
| A neural network | A relation that is not linear |

With L an expert's recent absolute error, its weight is in proportion to (least L / L)ᵖ.

Several estimated signals may lose their sensors together. So each is learned twice: without the
others, and with them on the rows where they all have values.

A row is estimated before it is learned, and the signal's own values are never features. So they
reach an estimate only through what earlier rows taught, and not at all while the model is frozen.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import helper, kernel
from nexting.errors import InputError
from nexting.features.changes import Changes, Deltas
from nexting.prediction.columns import Columns
from nexting.prediction.models.full import network, ridge, ticks
from nexting.prediction.models.full.network import Network
from nexting.prediction.models.full.ridge import Ridge
from nexting.prediction.models.full.ticks import Lags
from nexting.prediction.models.interface import Explanation, run_jobs
from nexting.prediction.online import toward, weigh_by_loss
from nexting.prediction.outputs import PredictedRows
from nexting.prediction.possible_values import LINE, RANGE, bounded, turn_of, wrapped
from nexting.state import Records, records, scratch
from nexting.vectors import Singles, padded

MAX_INPUTS = 512

EXPERTS = (
    "running mean",
    "neural network",
    "light ridge",
    "heavy ridge",
    "light ridge of the episode",
    "heavy ridge of the episode",
    "light ridge of recent rows",
    "heavy ridge of recent rows",
)
_MEAN, _NETWORK, _FIRST_RIDGE = range(3)
_ALL_ROWS, _EPISODE, _RECENT_ROWS = _MEMORIES = range(3)

# What is learned: the signal's level, and for an angle its cosine and sine.
_LEVEL, _COSINE, _SINE = _OUTPUTS = range(3)
_N_OUTPUTS = len(_OUTPUTS)

_PENALTIES = (0.1, 50.0)
_RECENT_EXAMPLES = 64  # A ridge's memory grows with its count of examples, so this one's is held.
_FEATURES = 95  # shared equally among the inputs
_MOST_FEATURES = 24  # of one input
_REACH = 48  # rows
_LOSS_MEMORY = 300.0  # rows
_POWER = 6.0


class _Estimator(NamedTuple):
    """All that is learned of one signal, but for its regressions."""

    places: Ints  # Of the inputs, among the engine's values.
    needed: Ints  # It learns and answers only on rows where these have values.
    levellers: Records
    levels: Floats
    lags: Lags
    scale: Records  # One record. A level is (value − `origin`)/`unit`.
    possible: Records  # One `RANGE`: that of the last row that was learned.
    means: Floats  # [output]
    losses: Floats  # [expert]
    weights: Floats  # [expert]
    signal: int
    column: int  # Among the predictions.

    @classmethod
    def of(cls, signal: int, column: int, inputs: Sequence[int], needed: Sequence[int]) -> Self:
        per_input = min(max(_FEATURES // len(inputs), 1), _MOST_FEATURES)
        return cls(
            places=np.array(inputs, scratch(np.int64)),
            needed=np.array(needed, scratch(np.int64)),
            levellers=ticks.levellers(len(inputs)),
            levels=np.zeros(len(inputs), scratch()),
            lags=Lags.of([per_input] * len(inputs), min(_REACH, 2**per_input)),
            scale=records(1, examples=np.int64, origin=float, unit=float),
            possible=np.zeros(1, RANGE),
            means=np.zeros(_N_OUTPUTS),
            losses=np.zeros(len(EXPERTS)),
            weights=np.eye(len(EXPERTS))[_MEAN].copy(),
            signal=signal,
            column=column,
        )


class _Rows(NamedTuple):
    """A block of rows, as one estimator's kernels pass it on."""

    features: Singles  # [row, feature]
    labels: Floats  # [row, output]. NaN where nothing is learned.
    scales: Records  # [row]: as it was before the row.
    guesses: Floats  # [row, expert, output]
    is_complete: Bools  # [row]: it has the values that are needed.


class Estimates:
    """Gives the estimates. `asked` has each one's signal, by its place among the predictions."""

    def __init__(self, asked: Mapping[int, str], columns: Columns, threads: int) -> None:
        self._threads = threads
        self._changes = Changes(len(columns.numeric))  # The engine's has its angles unwrapped.
        self._estimators = []
        estimated = {columns.place(name) for name in asked.values()}
        for column, name in asked.items():
            signal = columns.place(name)
            inputs = [place for place in range(columns.n_inputs) if place != signal]
            if not 0 < len(inputs) <= MAX_INPUTS:
                raise InputError(
                    f"{name!r} cannot be estimated from {len(inputs):,} other inputs; "
                    f"give from 1 to {MAX_INPUTS} with --input"
                )
            lasting = [place for place in inputs if place not in estimated] or inputs
            self._estimators.append(_Estimator.of(signal, column, lasting, []))
            if others := sorted(set(inputs) - set(lasting)):
                self._estimators.append(_Estimator.of(signal, column, inputs, others))
        widths = [padded(len(estimator.lags.ends)) for estimator in self._estimators]
        self._networks = [Network.of(width, _N_OUTPUTS) for width in widths]
        self._ridges = [
            [Ridge.of(width, 0, _N_OUTPUTS, _PENALTIES) for _ in _MEMORIES] for width in widths
        ]

    def fill(
        self, out: PredictedRows, values: Floats, ranges: Records, starts: Bools, learn: bool
    ) -> None:
        """Take in a block of rows, and write the estimates' columns of `out`."""
        deltas = self._changes(values, starts)
        blocks = [self._empty_rows(e, len(values)) for e in range(len(self._estimators))]
        jobs = [partial(self._ask, e, rows, deltas, ranges, learn) for e, rows in enumerate(blocks)]
        run_jobs(jobs, self._threads, len(values))
        for estimator, rows in zip(self._estimators, blocks, strict=True):
            _combine(estimator, ranges, rows, out.predicted, out.circle)

    def explain(self) -> list[Explanation]:
        """What each estimate rests on at present."""
        return [
            Explanation(
                each.places.tolist(), dict(zip(EXPERTS, each.weights.tolist(), strict=True))
            )
            for each in {each.column: each for each in self._estimators}.values()
        ]

    def arrays(self) -> dict[str, Any]:
        """What a checkpoint stores."""
        return {
            "changes": self._changes.state,
            "estimators": self._estimators,
            "networks": self._networks,
            "ridges": self._ridges,
        }

    def _empty_rows(self, e: int, n_rows: int) -> _Rows:
        return _Rows(
            features=np.empty((n_rows, self._ridges[e][0].batch.shape[1]), np.float32),
            labels=np.empty((n_rows, _N_OUTPUTS)),
            scales=np.empty(n_rows, self._estimators[e].scale.dtype),
            guesses=np.empty((n_rows, len(EXPERTS), _N_OUTPUTS)),
            is_complete=np.empty(n_rows, bool),
        )

    def _ask(self, e: int, rows: _Rows, deltas: Deltas, ranges: Records, learn: bool) -> None:
        _prepare(self._estimators[e], deltas, ranges, learn, rows)
        _ask_network(self._networks[e], rows)
        for memory, linear in enumerate(self._ridges[e]):
            _ask_ridge(linear, memory, deltas.starts, learn, rows)


@kernel
def _prepare(
    estimator: _Estimator, deltas: Deltas, ranges: Records, learn: bool, rows: _Rows
) -> None:
    scale = estimator.scale[0]
    for t in range(len(ranges)):
        for i, place in enumerate(estimator.places):
            leveller = estimator.levellers[i]
            if deltas.observed[t, place]:
                jumped = ticks.is_jump(leveller, deltas, t, place)
                ticks.follow_value(leveller, deltas.held[t, place], jumped, learn)
            estimator.levels[i] = leveller.level
        ticks.clear_features(rows.features[t])
        ticks.add_lags(estimator.lags, estimator.levels, deltas.starts[t], 0, rows.features[t])

        rows.scales[t] = scale
        for k in range(_N_OUTPUTS):
            rows.labels[t, k] = math.nan
            rows.guesses[t, _MEAN, k] = estimator.means[k]
        rows.is_complete[t] = True
        for place in estimator.needed:
            rows.is_complete[t] &= deltas.observed[t, place]
        value = deltas.held[t, estimator.signal]
        turn = turn_of(ranges[t, estimator.signal].circle)
        is_spike = deltas.jump[t, estimator.signal] != 0 and not turn
        if not (learn and rows.is_complete[t] and deltas.observed[t, estimator.signal]) or is_spike:
            continue
        scale.origin = scale.origin if scale.examples else value
        scale.unit = scale.unit or value - scale.origin
        scale.examples += 1
        rows.labels[t, _LEVEL] = ticks.bounded((value - scale.origin) / (scale.unit or 1.0))
        if turn:
            rows.labels[t, _COSINE] = math.cos(value * math.tau / turn)
            rows.labels[t, _SINE] = math.sin(value * math.tau / turn)
        for k in range(_N_OUTPUTS if turn else 1):
            estimator.means[k] = toward(estimator.means[k], rows.labels[t, k], scale.examples)


@kernel
def _ask_network(neural: Network, rows: _Rows) -> None:
    for t in range(len(rows.labels)):
        activations = network.predict(neural, rows.features[t])
        for k in range(_N_OUTPUTS):
            rows.guesses[t, _NETWORK, k] = network.output_of(neural, activations, k)
        if not np.isnan(rows.labels[t, _LEVEL]):
            network.learn(neural, rows.features[t], rows.labels[t])


@kernel
def _ask_ridge(linear: Ridge, memory: int, starts: Bools, learn: bool, rows: _Rows) -> None:
    counts = linear.counts[0]
    n_penalties = len(linear.penalties)
    for t in range(len(starts)):
        for penalty in range(n_penalties):
            guesses = rows.guesses[t, _FIRST_RIDGE + memory * n_penalties + penalty]
            for k in range(_N_OUTPUTS):
                guesses[k] = ridge.predict(linear, penalty, k, rows.features[t])
        if memory == _EPISODE and starts[t] and learn:
            counts.examples = counts.next_solve = 0
            for row in range(len(linear.sums)):
                for column in range(linear.sums.shape[1]):
                    linear.sums[row, column] = 0.0
        if memory == _RECENT_ROWS and counts.examples == 2 * _RECENT_EXAMPLES:
            counts.examples = counts.next_solve = _RECENT_EXAMPLES
        if not np.isnan(rows.labels[t, _LEVEL]):
            ridge.learn(linear, rows.features[t], rows.labels[t])


@helper
def _blended(weights: Floats, guesses: Floats, output: int) -> float:
    total = 0.0
    for expert in range(len(weights)):
        total += weights[expert] * guesses[expert, output]
    return total


@kernel
def _combine(
    estimator: _Estimator, ranges: Records, rows: _Rows, predicted: Floats, circles: Ints
) -> None:
    possible = estimator.possible[0]
    weights = estimator.weights
    i = estimator.signal
    k = estimator.column
    for t in range(len(ranges)):
        guesses = rows.guesses[t]
        scale = rows.scales[t]
        value = bounded(scale.origin + scale.unit * _blended(weights, guesses, _LEVEL), possible)
        if possible.circle != LINE:
            angle = math.atan2(
                _blended(weights, guesses, _SINE), _blended(weights, guesses, _COSINE)
            )
            value = wrapped(angle * turn_of(possible.circle) / math.tau, possible.circle)
        if rows.is_complete[t]:
            predicted[t, k] = value if scale.examples else math.nan
        circles[t, k] = ranges[t, i].circle

        labels = rows.labels[t]
        if np.isnan(labels[_LEVEL]):
            continue
        changes_circle = possible.circle != ranges[t, i].circle
        estimator.possible[0] = ranges[t, i]
        memory = 1.0 if changes_circle else min(1 + scale.examples / 4, _LOSS_MEMORY)
        for expert in range(len(weights)):
            loss = abs(guesses[expert, _LEVEL] - labels[_LEVEL])
            if possible.circle != LINE:
                cosine = guesses[expert, _COSINE] - labels[_COSINE]
                loss = math.hypot(cosine, guesses[expert, _SINE] - labels[_SINE])
            estimator.losses[expert] = toward(estimator.losses[expert], loss, memory)
        weigh_by_loss(estimator.losses, _POWER, weights)
