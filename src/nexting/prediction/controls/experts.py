"""Models of one step, which learn online and are rolled forward.

A controller reacts to its targets, so the logged future controls give the future targets away. A
regression on them scores well on the log, and is wrong about any other plan. A model of one step
sees only controls that were chosen before that step, so it does not have this fault.

The *states* are the signals that are rolled forward: the targets, and the other inputs. The
*drivers* are the signals that a plan gives: the controls and the known signals. With z the levels
of the states on a tick, and d those of the drivers on the way to the next tick, an expert is

    z[t + 1] = z[t] + ridge(x) + network(x),    x = the windows of z and d, up to z[t] and d[t]

Every expert sees the other inputs. A controller may react to one that also moves the targets, such
as the weather. An expert without it would score better on the log, and blame the control.

An expert that sees only the present row has the products of its levels in place of windows.
Each expert gives two *rollouts*: one by its ridge alone, and one with the network's correction.

An expert learns one whole path behind the newest tick. From there it is also rolled forward under
the drivers that really came. It has learned from none of those ticks, so its errors are honest.

A missing state is replaced by its prediction. An example ends when a target has a value. Its
features are the mean of x since the last example, and its labels are the mean changes. A state that
jumps takes its whole past along, so that the jump is not taken for a trend.

Ljung and Forssell (1999), on learning under feedback: https://doi.org/10.1016/S0005-1098(99)00022-9
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nexting.arrays import Floats, Ints, aligned_zeros
from nexting.compiled import helper, kernel
from nexting.prediction.models.full import network, ridge
from nexting.prediction.models.full.network import Network
from nexting.prediction.models.full.ridge import Ridge
from nexting.prediction.models.full.ticks import Lags, add_lags, bounded
from nexting.prediction.online import copy_features
from nexting.state import Records, record_type, records, scratch
from nexting.vectors import Singles, padded

NO_TICK = -1
N_ROLLOUTS = 2  # of an expert

_PENALTY = 0.1
_NETWORK_INTERVAL = 2  # examples
_RELABELLED = 8  # of the network's examples, for each new one
_MOST_MULTIPLIED = 9  # signals
_LONGEST_GAP = 64  # ticks. A value after a longer gap gives no label.

CELL = record_type(
    level=float,  # A state's last level. A driver's mean level on the way to this tick.
    has_level=bool,  # The signal has had a value, and a state has a unit too.
    observed=bool,  # It had a value in this tick.
    jumped=bool,  # A value in this tick may be a spike.
    doubted=bool,  # The last value was left out, to see whether it lasts.
    least=float,  # The levels seen are between these two.
    greatest=float,
    low=float,  # A rollout stays between these two.
    high=float,
    turn=float,  # For an angle, the length of its circle in levels. Otherwise 0.
    seam=float,  # The level at which that circle begins.
)
"""One signal on one tick."""


class Layout(NamedTuple):
    """The signals are in this order: controls, known signals, targets, other inputs.

    Attributes:
        stride: The rows in a tick.
        delay: The ticks in a path.
        fewest_examples: An expert that has learned from fewer is not rolled forward.
    """

    n_controls: int
    n_drivers: int
    n_targets: int
    stride: int
    delay: int
    fewest_examples: int


class Ring(NamedTuple):
    """The latest ticks. Tick n is in the slot n modulo their number."""

    ticks: Records  # Whether each `starts` an episode, `teaches`, and `has_past` enough to teach.
    cells: Records  # [slot, signal]

    @classmethod
    def of(cls, n_slots: int, n_signals: int) -> Self:
        """Before the first tick."""
        ticks = records(n_slots, starts=bool, teaches=bool, has_past=bool)
        return cls(ticks, np.zeros((n_slots, n_signals), CELL))


class Position(NamedTuple):
    """Where an expert stands: the levels on one tick, and the lags of the ticks before it."""

    lags: Lags
    levels: Floats
    gaps: Ints  # For each signal, the ticks since its last value.
    starts: Ints  # One number: 1 if the tick starts an episode.

    @classmethod
    def of(cls, counts: Sequence[int], reach: int) -> Self:
        """Signal i has `counts[i]` features."""
        gaps = np.full(len(counts), _LONGEST_GAP)
        return cls(Lags.of(counts, reach), np.zeros(len(counts)), gaps, np.ones(1, np.int64))


class Example(NamedTuple):
    """The sums of the features and of the predicted changes, over the ticks since the last one."""

    ticks: Ints  # One number.
    features: Floats
    changes: Floats


class Expert(NamedTuple):
    """It uses the first signals, as many as its positions have."""

    ridge: Ridge
    network: Network
    labels: Singles  # Those of the network's examples, before the ridge's part is taken away.
    behind: Position  # On the last tick that it has learned.
    features: Singles
    changes: Floats  # [state]: the last prediction
    errors: Floats  # [state]: its error, over the ticks since the last value. NaN without a value.
    example: Example
    n_multiplied: int  # The products of the levels of so many signals are features too.

    @classmethod
    def of(cls, counts: Sequence[int], reach: int, n_drivers: int) -> Self:
        """Before the first tick."""
        n_multiplied = min(len(counts), _MOST_MULTIPLIED) if max(counts) == 1 else 0
        n_features = padded(1 + sum(counts) + math.comb(n_multiplied + 1, 2))
        n_states = len(counts) - n_drivers
        linear = Ridge.of(n_features, 0, n_states, [_PENALTY])
        neural = Network.of(n_features, n_states, _NETWORK_INTERVAL)
        width = linear.batch.shape[1]
        return cls(
            ridge=linear,
            network=neural,
            labels=np.zeros_like(neural.labels),
            behind=Position.of(counts, reach),
            features=aligned_zeros((width,), scratch(np.float32)),
            changes=np.zeros(n_states, scratch()),
            errors=np.zeros(n_states, scratch()),
            example=Example(np.zeros(1, np.int64), np.zeros(width), np.zeros(n_states)),
            n_multiplied=n_multiplied,
        )


class Workspace(NamedTuple):
    """What one expert needs to be rolled forward. None of it is stored."""

    present: Position
    rolling: Position
    sums: Floats  # Of the lags, while a tick is unfinished.
    drivers: Floats  # [row, driver]: their levels
    totals: Floats  # [driver]: their sums in the unfinished tick
    path: Floats  # [row, target]: their levels

    @classmethod
    def of(cls, counts: Sequence[int], reach: int, layout: Layout, n_rows: int) -> Self:
        """For plans of up to `n_rows`."""
        present = Position.of(counts, reach)
        return cls(
            present=present,
            rolling=Position.of(counts, reach),
            sums=np.zeros_like(present.lags.sums),
            drivers=np.zeros((n_rows, layout.n_drivers)),
            totals=np.zeros(layout.n_drivers),
            path=np.zeros((n_rows, layout.n_targets)),
        )


@helper
def copy_position(source: Position, destination: Position) -> None:
    """Both belong to one expert."""
    destination.lags.ticks[0] = source.lags.ticks[0]
    destination.starts[0] = source.starts[0]
    copy_features(source.lags.sums, destination.lags.sums)
    for i in range(len(source.levels)):
        destination.levels[i] = source.levels[i]
        destination.gaps[i] = source.gaps[i]
        copy_features(source.lags.history[i], destination.lags.history[i])


@helper
def _factor(level: float, cell: Any) -> float:
    """Beyond the levels seen, a product would soon explode. So the ridge is linear there."""
    return level if cell.turn else float(min(max(level, cell.least), cell.greatest))


@helper
def _shift_past(lags: Lags, signal: int, shift: float) -> None:
    for tick in range(lags.history.shape[1]):
        lags.history[signal, tick] += shift
    for j in range(lags.firsts[signal] + 1, lags.firsts[signal + 1]):
        lags.sums[j] += shift * (lags.ends[j] - lags.ends[j - 1])


@helper
def _predict(expert: Expert, position: Position, cells: Records, is_corrected: bool) -> None:
    """Add the position's levels to its lags, and fill `expert.changes`."""
    features = expert.features
    add_lags(position.lags, position.levels, position.starts[0] > 0, 0, features)
    for i in range(len(position.levels)):
        if cells[i].turn:
            on_circle = cells[i].seam + (position.levels[i] - cells[i].seam) % cells[i].turn
            features[position.lags.firsts[i]] = on_circle
    column = len(position.lags.sums)
    for i in range(expert.n_multiplied):
        for j in range(i + 1):
            product = _factor(features[1 + i], cells[i]) * _factor(features[1 + j], cells[j])
            features[column] = bounded(product)
            column += 1
    for k in range(len(expert.changes)):
        expert.changes[k] = ridge.predict(expert.ridge, 0, k, features)
    if is_corrected:
        activations = network.predict(expert.network, features)
        for k in range(len(expert.changes)):
            expert.changes[k] += network.output_of(expert.network, activations, k)


@helper
def _is_ready(expert: Expert, layout: Layout) -> bool:
    return bool(expert.ridge.counts[0].examples >= layout.fewest_examples)


@helper
def _within(level: float, cell: Any) -> float:
    return level if cell.turn else float(min(max(level, cell.low), cell.high))


@helper
def follow(
    expert: Expert, position: Position, layout: Layout, cells: Records, starts: bool
) -> None:
    """Move a position on to the next tick, and fill `expert.errors`."""
    for j in range(layout.n_drivers):
        position.levels[j] = cells[j].level
    _predict(expert, position, cells, True)
    position.starts[0] = starts
    for k in range(len(expert.changes)):
        if not _is_ready(expert, layout):  # A wild prediction would spoil the next examples.
            expert.changes[k] = 0.0
        i = layout.n_drivers + k
        cell = cells[i]
        has_value = cell.observed and not cell.jumped
        gap = _LONGEST_GAP if starts or cell.jumped else min(position.gaps[i] + 1, _LONGEST_GAP)
        predicted = position.levels[i] + expert.changes[k]
        is_stopped = cell.level == _within(predicted, cell)  # At a floor, which hides the rest.
        error = 0.0 if is_stopped else (cell.level - predicted) / gap
        expert.errors[k] = error if has_value and gap < _LONGEST_GAP else math.nan
        if cell.observed and cell.jumped:
            _shift_past(position.lags, i, cell.level - predicted)
        is_predicted = cell.has_level and not (cell.observed or starts)
        position.levels[i] = _within(predicted, cell) if is_predicted else cell.level
        position.gaps[i] = 0 if has_value else gap


@helper
def roll(
    expert: Expert,
    work: Workspace,
    layout: Layout,
    cells: Records,
    is_corrected: bool,
    stride: int,
    phase: int,
    n_rows: int,
) -> None:
    """Roll `work.rolling` forward under `work.drivers`, and fill `work.path`.

    Inside a tick, the states move by a share of the change that the drivers so far would bring
    about. So no row depends on a later driver.

    Args:
        cells: Those of the row from which it starts.
        phase: The rows of the unfinished tick up to that row. `work.totals` has their drivers.
    """
    position = work.rolling
    first_phase = phase
    for row in range(n_rows):
        phase += 1
        for j in range(layout.n_drivers):
            work.totals[j] += work.drivers[row, j]
            position.levels[j] = work.totals[j] / phase
        if phase < stride:
            copy_features(position.lags.sums, work.sums)
        _predict(expert, position, cells, is_corrected)
        share = (phase - first_phase) / stride
        for k in range(len(expert.changes)):
            i = layout.n_drivers + k
            is_fresh = first_phase > 0 and cells[i].observed
            level = cells[i].level if is_fresh else position.levels[i]
            level = _within(level + share * expert.changes[k], cells[i])
            if k < layout.n_targets:
                work.path[row, k] = level
            if phase == stride:
                position.levels[i] = level
        if phase < stride:
            copy_features(work.sums, position.lags.sums)
            position.lags.ticks[0] -= 1
        else:
            position.starts[0] = first_phase = phase = 0
            for j in range(layout.n_drivers):
                work.totals[j] = 0.0


@helper
def _extend_example(expert: Expert) -> None:
    example = expert.example
    kept = 1.0 if example.ticks[0] else 0.0
    example.ticks[0] += 1
    for j in range(len(example.features)):
        example.features[j] = kept * example.features[j] + expert.features[j]
    for k in range(len(example.changes)):
        example.changes[k] = kept * example.changes[k] + expert.changes[k]


@helper
def _learn_example(expert: Expert, layout: Layout) -> None:
    """The network learns the ridge's errors. The ridge moves, so old errors are measured again."""
    neural = expert.network
    example = expert.example
    labels = expert.errors
    for j in range(len(example.features)):
        expert.features[j] = example.features[j] / example.ticks[0]
    for k in range(len(labels)):
        labels[k] += example.changes[k] / example.ticks[0]
    count = neural.counts[0].examples
    n_held = min(count, len(expert.labels))
    for draw in range(count * _RELABELLED, (count + 1) * _RELABELLED if count else 0):
        place = int(network.uniform(draw) * n_held)
        for k in range(len(labels)):
            linear = ridge.predict(expert.ridge, 0, k, neural.examples[place])
            neural.labels[place, k] = expert.labels[place, k] - linear
    ridge.learn(expert.ridge, expert.features, labels)
    for k in range(len(labels)):
        expert.labels[count % len(expert.labels), k] = labels[k]
        labels[k] -= ridge.predict(expert.ridge, 0, k, expert.features)
    if _is_ready(expert, layout):
        network.learn(neural, expert.features, labels)


@kernel
def learn_ticks(
    expert: Expert,
    work: Workspace,
    layout: Layout,
    ring: Ring,
    due: Records,
    learn: bool,
    paths: Floats,
) -> None:
    """Take in the ticks of a block of rows.

    Args:
        due: For each row, the `tick` to go on from, or `NO_TICK`, and whether it `is_sampled`.
        paths: On sampled rows it gets the targets' levels, `[row, rollout, tick ahead, target]`.
            They are NaN past the end of the episode.
    """
    n_slots = len(ring.ticks)
    for t in range(len(due)):
        tick = due[t].tick
        if tick == NO_TICK:
            continue
        if due[t].is_sampled:
            _roll_behind(expert, work, layout, ring, tick, paths[t])
        slot = (tick + 1) % n_slots
        follow(expert, expert.behind, layout, ring.cells[slot], ring.ticks[slot].starts)
        _extend_example(expert)
        has_label = False
        ends_example = ring.ticks[slot].starts
        for k in range(layout.n_targets):
            has_label |= not np.isnan(expert.errors[k])
            ends_example |= ring.cells[slot, layout.n_drivers + k].observed
        has_features = ring.ticks[slot].has_past or expert.n_multiplied > 0
        if learn and has_label and has_features and ring.ticks[slot].teaches:
            _learn_example(expert, layout)
        if ends_example:
            expert.example.ticks[0] = 0


@helper
def _roll_behind(
    expert: Expert, work: Workspace, layout: Layout, ring: Ring, tick: int, paths: Floats
) -> None:
    n_ticks = 0
    while _is_ready(expert, layout) and n_ticks < layout.delay:
        slot = (tick + 1 + n_ticks) % len(ring.ticks)
        if ring.ticks[slot].starts:
            break
        for j in range(layout.n_drivers):
            work.drivers[n_ticks, j] = ring.cells[slot, j].level
        n_ticks += 1
    for rollout in range(N_ROLLOUTS):
        copy_position(expert.behind, work.rolling)
        for j in range(layout.n_drivers):
            work.totals[j] = 0.0
        cells = ring.cells[tick % len(ring.ticks)]
        roll(expert, work, layout, cells, rollout > 0, 1, 0, n_ticks)
        for ahead in range(layout.delay):
            for k in range(layout.n_targets):
                paths[rollout, ahead, k] = work.path[ahead, k] if ahead < n_ticks else math.nan
