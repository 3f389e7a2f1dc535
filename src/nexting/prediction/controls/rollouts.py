"""From rows to ticks, from the experts' rollouts to their blend, and from a plan to its path.

| Kernel | On each row that is given |
|---|---|
| `_add_rows` | Levels and ticks |
| `experts.learn_ticks` | Each expert is rolled forward on sampled ticks, and then learns |
| `_score` | The rollouts' weights, the intervals, and the sums of errors |

| Kernel | For a plan. These write only to working space. |
|---|---|
| `_catch_up` | An expert goes from the last tick that it has learned to the present |
| `_roll_plans` | It is rolled forward under each plan, and added to the blend |
| `_to_values` | The blend goes back to the targets' units |
"""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import helper, kernel
from nexting.features.changes import Changes, Deltas
from nexting.prediction.controls import experts
from nexting.prediction.controls.experts import (
    CELL,
    N_ROLLOUTS,
    NO_TICK,
    Expert,
    Layout,
    Ring,
    Workspace,
)
from nexting.prediction.models.full import ticks
from nexting.prediction.models.interface import run_jobs
from nexting.prediction.online import toward, weigh_by_loss
from nexting.prediction.possible_values import (
    LINE,
    RANGE,
    PossibleValues,
    bounded,
    short_way,
    start_of,
    turn_of,
    wrapped,
)
from nexting.state import Records, between, record_type, records, scratch

MAX_TICKS = 128  # in a path
MAX_INPUTS = 32

_LEAST_REACH = 32  # ticks
_SHORT_EPISODE = 4  # An episode gives up at most one tick in so many.
_PIECE = 128  # rows
_SAMPLES = math.pi * math.e  # in a path. It is irrational, so no period of a signal fits.
_ROUNDING = 1e-9  # levels. A path that stops at a floor gives exactly that value.
_FARTHEST = 30.0  # A rollout may leave the range seen by so many times its width.
_HARD_EDGE = 8  # See `_drop_soft_edges`.
_GLITCH = 30.0  # times the width of the range seen
_LONGEST_STILL = 1024  # ticks. Later ticks with no move of a control would wear their effects away.
_SPARE_EXAMPLES = 32  # beyond the number of features, before the first rollout

# The features of one signal: the fewest, the most, and those that all of its kind share.
_OF_CONTROLS = (9, 33, 99)
_OF_KNOWN = (2, 13, 52)
_OF_TARGETS = (4, 13, 104)
_OF_INPUTS = (2, 8, 48)

_DUE = record_type(tick=np.int64, is_sampled=bool)


class Signals(NamedTuple):
    """Places among the engine's values."""

    controls: Sequence[int]
    known: Sequence[int]
    targets: Sequence[int]
    inputs: Sequence[int]


class Ticker(NamedTuple):
    """The last row, and the tick that is being made. All but `clock` is indexed by signal."""

    clock: Records
    levellers: Records
    possible: Records
    stays: Records  # The `rows` at the present value, and the longest stays at each kind of value.
    cells: Records
    totals: Floats  # Of the drivers' levels.
    doubted: Floats  # The value of each control that is doubted.
    places: Ints

    @classmethod
    def of(cls, places: list[int], layout: Layout) -> Self:
        """Before the first row."""
        phase = between(0, layout.stride - 1)
        return cls(
            clock=records(
                1,
                ticks=np.int64,
                phase=phase,  # The rows of the unfinished tick.
                excused=np.int64,  # On so many more rows, a control's jump explains a state's.
                still=np.int64,  # The rows since a control moved.
                age=np.int64,  # The ticks of this episode.
                last_length=np.int64,  # Those of the episode before, or 0.
            ),
            levellers=ticks.levellers(len(places), range(layout.n_drivers)),
            possible=np.zeros(len(places), RANGE),
            stays=records(
                len(places), rows=float, at_edge=bool, floor=float, ceiling=float, inside=float
            ),
            cells=np.zeros(len(places), CELL),
            totals=np.zeros(layout.n_drivers),
            doubted=np.zeros(layout.n_controls),
            places=np.array(places, scratch(np.int64)),
        )


class _Front(NamedTuple):
    """All that a row changes before it reaches the experts."""

    possible_values: PossibleValues
    changes: Changes
    ticker: Ticker

    @property
    def arrays(self) -> dict[str, Any]:
        states = {"possible_values": self.possible_values.state, "changes": self.changes.state}
        return states | self.ticker._asdict()


class Rollouts:
    """The experts of one predictor. Its methods call only kernels, so they can be recorded.

    Attributes:
        names: Those of the rollouts.
        n_rows: The length of the path.
        blend: How well the rollouts did. See `Blend`.
    """

    def __init__(
        self, signals: Signals, n_values: int, n_rows: int, coverage: float | None, threads: int
    ) -> None:
        self.n_rows = n_rows
        self._threads = threads
        stride = math.ceil(n_rows / MAX_TICKS)
        delay = math.ceil(n_rows / stride)
        reach = max(2 * delay, _LEAST_REACH)
        inputs = signals.inputs[:MAX_INPUTS]
        places = [*signals.controls, *signals.known, *signals.targets, *inputs]

        counts = _counts(len(signals.controls), *_OF_CONTROLS)
        counts += _counts(len(signals.known), *_OF_KNOWN)
        n_drivers = len(counts)
        counts += _counts(len(signals.targets), *_OF_TARGETS)
        counts += _counts(len(inputs), *_OF_INPUTS)
        kinds = {"the past": counts, "the present row": [1] * len(places)}
        self.names = [f"{how} on {kind}" for kind in kinds for how in ("ridge", "network")]
        fewest = sum(counts) + _SPARE_EXAMPLES
        self.layout = layout = Layout(
            len(signals.controls), n_drivers, len(signals.targets), stride, delay, fewest
        )
        self.experts = [Expert.of(each, reach, n_drivers) for each in kinds.values()]
        self._workspaces = [Workspace.of(each, reach, layout, n_rows) for each in kinds.values()]
        self.blend = Blend.of(layout, len(self.names), coverage or 0.9)

        possible_values = PossibleValues(n_values, places[n_drivers:])
        self._front = _Front(possible_values, Changes(n_values), Ticker.of(places, layout))
        self._ring = Ring.of(delay + 1 + _PIECE, len(places))
        self._spare_front = copy.deepcopy(self._front)
        self._spare_ring = Ring.of(1, len(places))

    @property
    def ticker(self) -> Ticker:
        """That of the last row that was given."""
        return self._front.ticker

    @property
    def moving_shares(self) -> Floats:
        """For each signal, the share of rows on which it made a third move in a row."""
        n_rows = self.layout.stride * self.ticker.clock["ticks"].item()
        shares: Floats = self._front.changes.state["n_windows"][self.ticker.places] / n_rows
        return shares

    def fill(self, values: Floats, starts: Bools, learn: bool) -> None:
        """Take in a block of rows."""
        layout = self.layout
        shape = N_ROLLOUTS, layout.delay, layout.n_targets
        paths = np.empty((len(self.experts), min(len(values), _PIECE), *shape))
        for first in range(0, len(values), _PIECE):
            rows = slice(first, first + _PIECE)
            due = self._add(self._front, self._ring, values[rows], starts[rows], learn)
            jobs = [
                partial(experts.learn_ticks, expert, work, layout, self._ring, due, learn, its)
                for expert, work, its in zip(self.experts, self._workspaces, paths, strict=True)
            ]
            run_jobs(jobs, self._threads, len(due))
            _score(self.blend, layout, self._ring, due, paths, learn)

    def begin(self, values: Floats, starts: Bools) -> None:
        """Prepare to `roll` from a present row, or from the last row if `values` has no rows."""
        spare = self._spare_front
        for source, copied in zip(self._front.arrays.values(), spare.arrays.values(), strict=True):
            _copy_bytes(source.view(np.uint8), copied.view(np.uint8))
        self._add(spare, self._spare_ring, values, starts, False)
        clocks = self.ticker.clock, spare.ticker.clock
        for expert, work in zip(self.experts, self._workspaces, strict=True):
            _catch_up(expert, work, self.layout, self._ring, self._spare_ring, *clocks)

    def roll(self, plans: Floats, known: Floats, out: Floats) -> None:
        """Fill `out[plan, row, target]`, from `plans[plan, row, control]` and `known[row, signal]`.

        A NaN ends a rollout. The known values are those of the same rows as `out`.
        """
        ticker = self._spare_front.ticker
        for e, (expert, work) in enumerate(zip(self.experts, self._workspaces, strict=True)):
            _roll_plans(expert, work, self.layout, ticker, self.blend.weights, e, plans, known, out)
        _to_values(self.layout, ticker, plans, known, out)

    def arrays(self) -> dict[str, Any]:
        """What a checkpoint stores."""
        learned = {"ring": self._ring, "experts": self.experts, "blend": self.blend}
        return self._front.arrays | learned

    def _add(
        self, front: _Front, ring: Ring, values: Floats, starts: Bools, learn: bool
    ) -> Records:
        unwrapped, ranges = front.possible_values(values, starts)
        deltas = front.changes(unwrapped, starts)
        due = np.empty(len(values), _DUE)
        _add_rows(front.ticker, self.layout, deltas, ranges, learn, ring, due)
        return due


def _counts(n_signals: int, fewest: int, most: int, shared: int) -> list[int]:
    return [min(max(shared // n_signals, fewest), most) for _ in range(n_signals)]


# Ticks. A tick ends after `stride` rows, and also on the first row of an episode.


@helper
def _level_of(leveller: Any, value: float) -> float:
    """The level that a signal would have at a value."""
    change = (value - leveller.value) / leveller.unit if leveller.unit else 0.0
    return ticks.bounded(leveller.level + change)


@helper
def _count_stay(stays: Any, possible: Any, value: float, has_moved: bool) -> None:
    if has_moved and not stays.at_edge:
        stays.inside = max(stays.inside, stays.rows)
    stays.rows = 1 if has_moved else stays.rows + 1
    stays.at_edge = value == possible.floor or value == possible.ceiling
    at_floor = max(stays.floor, stays.rows * (value == possible.floor))
    at_ceiling = max(stays.ceiling, stays.rows * (value == possible.ceiling))
    stays.floor = at_floor if possible.floor > -math.inf else 0
    stays.ceiling = at_ceiling if possible.ceiling < math.inf else 0


@helper
def _drop_soft_edges(stays: Any, possible: Any) -> None:
    """A thermostat gives a rounded temperature a floor, which another plan would pass.

    So an edge counts only if it is 0, or the signal stayed there far longer than at other values.
    """
    if possible.floor != 0 and stays.floor <= _HARD_EDGE * stays.inside:
        possible.floor = -math.inf
    if possible.ceiling != 0 and stays.ceiling <= _HARD_EDGE * stays.inside:
        possible.ceiling = math.inf


@helper
def _fill_state(cell: Any, leveller: Any, possible: Any) -> None:
    cell.level = leveller.level
    cell.low = cell.high = leveller.level
    cell.turn = 0.0
    if not cell.has_level:
        return
    room = _FARTHEST * (cell.greatest - cell.least)
    floor = _level_of(leveller, possible.floor)
    ceiling = _level_of(leveller, possible.ceiling)
    cell.low = max(cell.least - room, min(floor, ceiling))
    cell.high = min(cell.greatest + room, max(floor, ceiling))
    if possible.circle != LINE:
        cell.turn = turn_of(possible.circle) / leveller.unit
        cell.seam = _level_of(leveller, start_of(possible.circle))


@helper
def _follow_driver(
    ticker: Ticker, layout: Layout, i: int, deltas: Deltas, t: int, learn: bool
) -> None:
    """A control's value far beyond all others is a glitch, unless the next row is far out too."""
    clock = ticker.clock[0]
    place = ticker.places[i]
    leveller = ticker.levellers[i]
    cell = ticker.cells[i]
    value = deltas.held[t, place]
    if i < layout.n_controls:
        width = (leveller.high - leveller.low) * abs(leveller.unit)
        is_huge = 0 < _GLITCH * width < abs(value - leveller.value)
        if is_huge and cell.doubted:
            ticks.follow_value(leveller, ticker.doubted[i], False, learn)
        cell.doubted = is_huge and not cell.doubted
        ticker.doubted[i] = value if cell.doubted else 0.0
        ticker.totals[i] += leveller.level  # The row before chose what acts on this one.
        cell.has_level = leveller.seen
        if leveller.seen and value != leveller.value:
            clock.still = 0
            if deltas.jump[t, place] or not leveller.unit:
                clock.excused = layout.stride * max(layout.delay, _LEAST_REACH)
    if not (np.isnan(value) or cell.doubted):
        ticks.follow_value(leveller, value, False, learn)
    if i >= layout.n_controls:
        ticker.totals[i] += leveller.level


@helper
def _follow_state(
    ticker: Ticker, i: int, deltas: Deltas, ranges: Records, t: int, learn: bool
) -> None:
    clock = ticker.clock[0]
    place = ticker.places[i]
    leveller = ticker.levellers[i]
    cell = ticker.cells[i]
    value = deltas.held[t, place]
    jumped = ticks.is_jump(leveller, deltas, t, place)
    cell.doubted = jumped and clock.excused > 0 and not cell.doubted
    jumped &= not clock.excused
    has_value = deltas.observed[t, place] and not cell.doubted
    if has_value:
        _count_stay(ticker.stays[i], ranges[t, place], value, value != leveller.value)
        ticks.follow_value(leveller, value, jumped, learn)
    is_continued = clock.phase > 0 and not deltas.starts[t]
    cell.has_level = ticks.has_unit(leveller)
    cell.observed = (cell.has_level and has_value) or (is_continued and cell.observed)
    cell.jumped = jumped or (is_continued and cell.jumped)
    ticker.possible[i] = ranges[t, place]
    _drop_soft_edges(ticker.stays[i], ticker.possible[i])


@helper
def _add_row(
    ticker: Ticker, layout: Layout, deltas: Deltas, ranges: Records, t: int, learn: bool
) -> None:
    clock = ticker.clock[0]
    clock.excused = max(clock.excused - 1, 0)
    clock.still += 1
    for i in range(len(ticker.places)):
        leveller = ticker.levellers[i]
        cell = ticker.cells[i]
        if i < layout.n_drivers:
            _follow_driver(ticker, layout, i, deltas, t, learn)
        else:
            _follow_state(ticker, i, deltas, ranges, t, learn)
        cell.least = min(leveller.low, leveller.level)
        cell.greatest = max(leveller.high, leveller.level)
        if i >= layout.n_drivers:
            _fill_state(cell, leveller, ticker.possible[i])
    clock.phase += 1


@helper
def _has_past(clock: Any, layout: Layout) -> bool:
    """The controls before an episode are not known, and they still act on its first ticks.

    A few such ticks can bias the effect by a tenth. But short episodes cannot spare many.
    """
    is_short = 0 < clock.last_length < _SHORT_EPISODE * clock.age
    return bool(is_short or clock.age > max(layout.delay, _LEAST_REACH // 2))


@kernel
def _add_rows(
    ticker: Ticker,
    layout: Layout,
    deltas: Deltas,
    ranges: Records,
    learn: bool,
    ring: Ring,
    due: Records,
) -> None:
    clock = ticker.clock[0]
    density = min(_SAMPLES / layout.delay, 1.0)
    for t in range(len(due)):
        _add_row(ticker, layout, deltas, ranges, t, learn)
        due[t].tick = NO_TICK
        due[t].is_sampled = False
        if clock.phase < layout.stride and not deltas.starts[t]:
            continue
        clock.ticks += 1
        if deltas.starts[t]:
            clock.last_length = clock.age
            clock.age = 0
        clock.age += 1
        slot = clock.ticks % len(ring.ticks)
        ring.ticks[slot].starts = deltas.starts[t]
        ring.ticks[slot].teaches = learn and clock.still < _LONGEST_STILL * layout.stride
        ring.ticks[slot].has_past = _has_past(clock, layout)
        for j in range(layout.n_drivers):
            ticker.cells[j].level = ticker.totals[j] / clock.phase
            ticker.totals[j] = 0.0
            ring.ticks[slot].teaches &= j >= layout.n_controls or ticker.cells[j].has_level
        for i in range(len(ticker.cells)):
            ring.cells[slot, i] = ticker.cells[i]
        clock.phase = 0
        if clock.ticks >= layout.delay:
            due[t].tick = clock.ticks - layout.delay
            due[t].is_sampled = int(density * clock.ticks) > int(density * (clock.ticks - 1))


# The blend and its intervals.
#
# For each target, a rollout's loss L is the running mean of its absolute errors along the path. Its
# weight is in proportion to (least L / L)ᵖ. A small weight becomes 0, so that it costs no time.
#
# At each tick ahead, the interval is the blend ± q s, with s the running mean of the blend's
# absolute error there. With α the share of misses that was asked for, and after n samples,
#
#     q ← q exp(η (1[the interval missed] − α)),    η = 0.4/(α n), but within limits
#
# The intervals follow the errors even while the model is frozen. The weights do not.

_POWER = 12.0
_MEMORY = 40 * _SAMPLES  # samples
_EARLY_MEMORY = 0.2  # of the samples so far. The first errors are large, and soon say nothing.
_LARGEST_ERROR = 20.0  # times s. A larger error moves s no more than this one.
_Q_GAIN = 0.4
_LARGEST_STEP = 0.15
_LEAST_STEP = 0.012
_FROZEN_STEP = 0.025
_SUMS = ("count", "error", "persistence", "covered")


class Blend(NamedTuple):
    """All errors are in levels.

    Attributes:
        steps: `[tick ahead, target]`: s as `scale`, and `q`.
        sums: `[tick ahead, target]`: of the scored rollouts, their `count`, their absolute `error`,
            that of `persistence`, and how many were `covered`. They belong to one run.
    """

    samples: Ints  # [target]
    losses: Floats  # [target, rollout]
    weights: Floats  # [target, rollout]
    errors: Floats  # [rollout]: summed along one path
    steps: Records
    sums: Records
    miss_rate: float

    @classmethod
    def of(cls, layout: Layout, n_rollouts: int, coverage: float) -> Self:
        """At first the simplest rollout has all the weight."""
        shape = layout.delay, layout.n_targets
        weights = np.zeros((layout.n_targets, n_rollouts))
        weights[:, 0] = 1.0
        steps = records(shape, samples=np.int64, scale=float, q=float)
        steps["q"] = -math.log(1 - coverage)  # The quantile of a Laplace distribution.
        sums = records(shape, **dict.fromkeys(_SUMS, scratch()))
        samples = np.zeros(layout.n_targets, np.int64)
        errors = np.zeros(n_rollouts, scratch())
        return cls(samples, np.zeros_like(weights), weights, errors, steps, sums, 1 - coverage)


@helper
def _memory(samples: int) -> float:
    return min(1 + _EARLY_MEMORY * (samples - 1), _MEMORY)


@helper
def _follow_error(step: Any, error: float, miss_rate: float, learn: bool) -> bool:
    """Return whether the interval held."""
    is_covered: bool = error <= step.q * step.scale
    step.samples += 1
    if step.scale > 0:
        eta = min(_Q_GAIN / (miss_rate * step.samples), _LARGEST_STEP)
        eta = max(eta, _LEAST_STEP if learn else _FROZEN_STEP)
        step.q = max(step.q * math.exp(eta * (1 - is_covered - miss_rate)), 1 / _LARGEST_ERROR)
        error = min(error, _LARGEST_ERROR * step.scale)
    step.scale = toward(step.scale, error, _memory(step.samples))
    return is_covered


@kernel
def _score(
    blend: Blend, layout: Layout, ring: Ring, due: Records, paths: Floats, learn: bool
) -> None:
    """`paths` is `[expert, row, rollout, tick ahead, target]`."""
    n_slots = len(ring.ticks)
    for t in range(len(due)):
        for k in range(layout.n_targets if due[t].is_sampled else 0):
            origin = ring.cells[due[t].tick % n_slots, layout.n_drivers + k]
            n_scored = 0
            for ahead in range(layout.delay if origin.has_level else 0):
                cell = ring.cells[(due[t].tick + 1 + ahead) % n_slots, layout.n_drivers + k]
                if np.isnan(paths[0, t, 0, ahead, k]) or not cell.observed:
                    continue
                blended = 0.0
                for r in range(len(blend.errors)):
                    level = paths[r // N_ROLLOUTS, t, r % N_ROLLOUTS, ahead, k]
                    blended += blend.weights[k, r] * level
                    error = abs(short_way(level - cell.level, cell.turn))
                    blend.errors[r] = error + (blend.errors[r] if n_scored else 0.0)
                n_scored += 1
                error = abs(short_way(blended - cell.level, cell.turn))
                sums = blend.sums[ahead, k]
                sums.count += 1
                sums.error += error
                sums.persistence += abs(short_way(origin.level - cell.level, cell.turn))
                sums.covered += _follow_error(blend.steps[ahead, k], error, blend.miss_rate, learn)
            if not (learn and n_scored and ring.ticks[(due[t].tick + 1) % n_slots].teaches):
                continue
            blend.samples[k] += 1
            for r in range(len(blend.errors)):
                loss = blend.errors[r] / n_scored
                blend.losses[k, r] = toward(blend.losses[k, r], loss, _memory(blend.samples[k]))
            weigh_by_loss(blend.losses[k], _POWER, blend.weights[k])


# Plans.


@kernel
def _copy_bytes(source: Any, destination: Any) -> None:
    for i in range(len(source)):
        destination[i] = source[i]


@kernel
def _catch_up(
    expert: Expert,
    work: Workspace,
    layout: Layout,
    ring: Ring,
    spare_ring: Ring,
    clock: Records,
    spare_clock: Records,
) -> None:
    """If the present row ends a tick, that tick is in the spare ring."""
    experts.copy_position(expert.behind, work.present)
    newest = clock[0].ticks
    for tick in range(max(newest - layout.delay + 2, 1), spare_clock[0].ticks + 1):
        source = ring if tick <= newest else spare_ring
        slot = tick % len(source.ticks)
        experts.follow(expert, work.present, layout, source.cells[slot], source.ticks[slot].starts)


@helper
def _rows_given(plan: Floats, known: Floats) -> int:
    """The rows before the first NaN."""
    for row in range(len(plan)):
        for j in range(plan.shape[1]):
            if np.isnan(plan[row, j]):
                return row
        for j in range(known.shape[1]):
            if np.isnan(known[row, j]):
                return row
    return len(plan)


@kernel
def _roll_plans(
    expert: Expert,
    work: Workspace,
    layout: Layout,
    ticker: Ticker,
    weights: Floats,
    number: int,
    plans: Floats,
    known: Floats,
    out: Floats,
) -> None:
    """Add an expert's part to `out`. The expert whose `number` is 0 first clears it."""
    for p in range(len(plans)):
        n_rows = _rows_given(plans[p], known)
        for row in range(n_rows):
            for k in range(layout.n_targets if number == 0 else 0):
                out[p, row, k] = 0.0
            for j in range(layout.n_drivers):
                is_control = j < layout.n_controls
                value = plans[p, row, j] if is_control else known[row, j - layout.n_controls]
                work.drivers[row, j] = _level_of(ticker.levellers[j], value)
        for rollout in range(N_ROLLOUTS):
            is_used = False
            for k in range(layout.n_targets):
                is_used |= weights[k, N_ROLLOUTS * number + rollout] > 0
            if not is_used:
                continue
            experts.copy_position(work.present, work.rolling)
            for j in range(layout.n_drivers):
                work.totals[j] = ticker.totals[j]
            phase = ticker.clock[0].phase
            experts.roll(
                expert, work, layout, ticker.cells, rollout > 0, layout.stride, phase, n_rows
            )
            for row in range(n_rows):
                for k in range(layout.n_targets):
                    out[p, row, k] += weights[k, N_ROLLOUTS * number + rollout] * work.path[row, k]


@kernel
def _to_values(layout: Layout, ticker: Ticker, plans: Floats, known: Floats, out: Floats) -> None:
    for p in range(len(plans)):
        n_rows = _rows_given(plans[p], known)
        for k in range(layout.n_targets):
            leveller = ticker.levellers[layout.n_drivers + k]
            possible = ticker.possible[layout.n_drivers + k]
            for row in range(out.shape[1]):
                value = leveller.value + leveller.unit * (out[p, row, k] - leveller.level)
                for edge in (possible.floor, possible.ceiling):
                    value = edge if abs(value - edge) < _ROUNDING * abs(leveller.unit) else value
                value = wrapped(bounded(value, possible) - possible.offset, possible.circle)
                out[p, row, k] = value if leveller.seen and row < n_rows else math.nan
