"""The kernels that take a rule through a stream."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints
from nexting.compiled import kernel, strict_helper
from nexting.features.rows import Rows, is_sound
from nexting.learners.block import DIVERGED
from nexting.learners.lazy.moves import Indices, Pool, find_room, overlap, plan, rewind
from nexting.learners.lazy.panel import Panel, put, take
from nexting.learners.lazy.predictions import predict, probe
from nexting.learners.lazy.prefetch import prefetch
from nexting.learners.lazy.transition import transition_for
from nexting.learners.rule import Rule
from nexting.learners.signals import Signals

DECLINED = np.inf
_AHEAD = 16  # Entries, past the next row's first, from which to prefetch.


class Memory(NamedTuple):
    """A bank's whole state. `moves[0]` is the last move made, and the rest is room to plan in."""

    scalars: NDArray[np.void]  # [panel]
    weights: Floats  # [panel, ŵ or ĥ, feature, column]
    traces: Floats  # [panel, feature, column]
    lists: Indices  # [panel, order or place, feature]
    moves: NDArray[np.void]
    indices: Indices
    values: Floats
    slot: Indices


class Kernels(NamedTuple):
    """One rule's kernels. They take plain tuples, which are quicker to pass than named ones."""

    learn: Callable[..., None]
    step: Callable[..., float]


@functools.cache
def kernels_for(rule: Rule, lone: bool) -> Kernels:
    """Join a rule to the machinery. For a lone prediction, the loops over columns compile away."""
    transition, auxiliary = transition_for(rule, lone), rule.auxiliary

    @kernel
    def learn_alone(arrays: tuple[Any, ...], block: tuple[Any, ...]) -> None:
        """Plan each move and make it at once."""
        memory, rows, signals = Memory(*arrays), Rows(*block[0]), Signals(*block[1])
        starts, probes, (predictions, probed, targets) = block[2], Rows(*block[3]), block[4:]
        pool, last, move = _pool(memory), memory.moves[0], memory.moves[1]
        panel = Panel(memory.scalars[0], *_views(memory, 0, True, auxiliary))
        for t in range(len(starts)):
            first, end = rows.bounds[t], rows.bounds[t + 1]
            _expect(panel, pool, rows.indices[end + _AHEAD : 2 * end - first + _AHEAD])
            _expect_values(rows.values[2 * end - first : 3 * end - 2 * first])
            find_room(pool, last, end - first)
            plan(pool, last, move, (rows.indices, rows.values, first, end), True)
            _receive(panel, signals, t)
            transition(panel, pool, move, starts[t])
            memory.moves[0] = move
            predictions[t, 0] = panel.p.w.at_x[0]
            for q in range(len(probes.bounds) - 1):
                probe(panel, probes, targets, q, overlap(pool, move, probes, q), probed[t])

    @kernel
    def learn_panels(
        arrays: tuple[Any, ...], block: tuple[Any, ...], overlaps: Floats, first: int, end: int
    ) -> None:
        """Take some panels, one after another, through a block whose moves are planned."""
        memory, signals, starts = Memory(*arrays), Signals(*block[1]), block[2]
        probes, (predictions, probed, targets) = Rows(*block[3]), block[4:]
        for index in range(first, end):
            panel = Panel(memory.scalars[index], *_views(memory, index, False, auxiliary))
            for t in range(len(starts)):
                _receive(panel, signals, t)
                transition(panel, _pool(memory), memory.moves[t + 1], starts[t])
                put(panel, panel.p.w.at_x, predictions[t])
                for q in range(overlaps.shape[1]):
                    probe(panel, probes, targets, q, overlaps[t, q], probed[t])

    @kernel
    def step(
        arrays: tuple[Any, ...], indices: Ints, values: Floats, cumulant: float, each: Floats
    ) -> float:
        """Check and take one step with the signals last received.

        A bank's cumulants come in `each`, where its predictions then replace them. Returns the
        first prediction; NaN if any has diverged; or `DECLINED`, with nothing changed.
        """
        memory, n_entries = Memory(*arrays), max(len(indices), len(values))
        pool, last, move = _pool(memory), memory.moves[0], memory.moves[1]
        sound = is_sound(indices, values, len(pool.slot)) and is_sound(indices[:0], each, 0)
        if not (sound and abs(cumulant) < np.inf and find_room(pool, last, n_entries)):
            return DECLINED
        if lone:
            _expect(Panel(memory.scalars[0], *_views(memory, 0, True, auxiliary)), pool, indices)
        plan(pool, last, move, (indices, values, 0, n_entries), lone)
        for index in range(len(memory.scalars)):
            panel = Panel(memory.scalars[index], *_views(memory, index, lone, auxiliary))
            if lone:
                panel.p.cumulant[0] = cumulant
            else:
                take(panel, each, panel.p.cumulant)
            transition(panel, pool, move, False)
            if not lone:
                put(panel, panel.p.w.at_x, each)
        memory.moves[0] = move
        result: float = memory.scalars[0].w.at_x[0]
        faults = int(not abs(result) < DIVERGED)
        for k in range(len(each)):
            faults += not abs(each[k]) < DIVERGED
        return np.nan if faults else result

    return Kernels(learn_alone if lone else learn_panels, step)


@kernel
def plan_block(arrays: tuple[Any, ...], block: tuple[Any, ...], overlaps: Floats) -> None:
    """Plan a bank's moves, and find each row's product with each probe."""
    memory, rows, probes = Memory(*arrays), Rows(*block[0]), Rows(*block[3])
    pool, moves = _pool(memory), memory.moves
    rewind(pool, moves[0])
    for t in range(len(overlaps)):
        row = rows.indices, rows.values, rows.bounds[t], rows.bounds[t + 1]
        plan(pool, moves[t], moves[t + 1], row, False)
        for q in range(overlaps.shape[1]):
            overlaps[t, q] = overlap(pool, moves[t + 1], probes, q)
    moves[0] = moves[len(overlaps)]


@kernel
def read(arrays: tuple[Any, ...], asked: tuple[Any, ...], out: Floats) -> None:
    """Predict for each row."""
    memory, rows = Memory(*arrays), Rows(*asked)
    for t in range(len(out)):
        with_x = overlap(_pool(memory), memory.moves[0], rows, t)
        for index in range(len(memory.scalars)):
            panel = Panel(memory.scalars[index], *_views(memory, index, False, False))
            predict(panel, rows, t, with_x, out[t])


@strict_helper
def _pool(memory: Memory) -> Pool:
    return Pool(memory.indices, memory.values, memory.slot)


@strict_helper
def _views(memory: Memory, index: int, lone: bool, auxiliary: bool) -> Any:
    """All of a `Panel` but its record of scalars, which Numba cannot return in a tuple."""
    weights, traces, lists = memory.weights[index], memory.traces[index], memory.lists[index]
    width, shared = 1 if lone else memory.scalars[index]["width"], lone or traces.shape[1] == 1
    return weights[0], weights[-1], traces, lists[0], lists[1], width, shared, auxiliary


@strict_helper
def _expect(panel: Panel, pool: Pool, indices: Ints) -> None:
    """Prefetch what a lone prediction keeps for these features."""
    for k in range(len(indices)):
        prefetch(pool.slot, indices[k])
        prefetch(panel.w, indices[k])
        prefetch(panel.e, indices[k])
        prefetch(panel.place, indices[k])


@strict_helper
def _expect_values(values: Floats) -> None:
    """Prefetch a later row, a cache line at a time."""
    for k in range(0, len(values), 8):
        prefetch(values, k)


@strict_helper
def _receive(panel: Panel, signals: Signals, t: int) -> None:
    p = panel.p
    _load(panel, signals.cumulant, t, p.cumulant)
    _load(panel, signals.gamma, t, p.gamma_next)
    _load(panel, signals.lam, t, p.lam_next)
    _load(panel, signals.alpha, t, p.alpha)
    _load(panel, signals.beta, t, p.beta)
    _load(panel, signals.rho, t, p.rho)
    _load(panel, signals.interest, t, p.interest_next)
    _load(panel, signals.learn, t, p.learn)


@strict_helper
def _load(panel: Panel, signal: Floats, t: int, columns: Floats) -> None:
    if t >= len(signal):  # A signal of one row is loaded once, and stays.
        return
    if signal.shape[1] > 1:
        take(panel, signal[t], columns)
    else:
        for j in range(panel.width):
            columns[j] = signal[t, 0]
