"""The kernels that take a rule through a stream."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import kernel, strict_helper
from nexting.features.rows import Rows, is_sound
from nexting.learners.lazy.moves import Move, Pool, overlap, plan, rewind, room_for
from nexting.learners.lazy.panel import Panel, clear_trace, keep_precise, look, release
from nexting.learners.rule import Rule, Transition, Update, update
from nexting.learners.signals import Signals

DECLINED = np.inf


class Memory(NamedTuple):
    """A bank's whole state. `moves[0]` is the last move made, and the rest is room to plan in."""

    scalars: NDArray[np.void]  # [panel]
    weights: Floats  # [panel, ŵ or ĥ, feature, column]
    traces: Floats  # [panel, feature, column]
    lists: NDArray[np.uint32]  # [panel, order or place, feature]
    moves: NDArray[np.void]
    indices: Ints
    values: Floats
    slot: NDArray[np.uint32]


class Kernels(NamedTuple):
    """One rule's kernels. They take plain tuples, which are quicker to pass than named ones."""

    learn: Callable[..., None]
    step: Callable[..., float]


@functools.cache
def kernels_for(rule: Rule, lone: bool) -> Kernels:
    """Join a rule to the machinery. For a lone prediction, the loops over columns compile away."""
    decide, auxiliary, replacing = rule

    @strict_helper
    def transition(memory: Memory, index: int, move: Move, starts: bool) -> None:
        panel = Panel(memory.scalars[index], *_views(memory, index, lone, auxiliary))
        p, whole = panel.p, lone and move.whole
        left = memory.indices[move.left : move.left_end], memory.values[move.left : move.left_end]
        if replacing:
            clear_trace(panel, left[0], left[1])
        by_changes = not lone and move.by_changes
        first, end = (move.end, move.changes_end) if by_changes else (move.first, move.end)
        seen = memory.indices[first:end], memory.values[first:end]
        look(panel, seen[0], seen[1], whole)
        _complete_products(panel, move, by_changes)
        if starts:
            for j in range(panel.width):
                _apply(panel, move, j, update(0.0, 0.0, 0.0))
                p.delta[j] = 0.0
        else:
            for j in range(panel.width):
                _apply(panel, move, j, decide(_transition(p, move, j)))
        keep_precise(panel)
        if by_changes:
            release(panel, seen[0], seen[1], False, -1.0)
        else:
            release(panel, left[0], left[1], lone and move.left_whole, 1.0)
        _arrive(panel, by_changes)

    @kernel
    def learn(
        arrays: tuple[Any, ...],
        inputs: tuple[Any, ...],
        outputs: tuple[Floats, Floats, Floats],
        panels: tuple[int, int],
        planned: bool,
    ) -> None:
        memory, (predictions, probed, overlaps) = Memory(*arrays), outputs
        rows, signals, starts = Rows(*inputs[0]), Signals(*inputs[1]), inputs[2]
        probes = Rows(*inputs[3])
        if not planned:
            _plan_block(memory, rows, probes, overlaps, lone)
        for index in range(panels[0], panels[1]):
            panel = Panel(memory.scalars[index], *_views(memory, index, lone, auxiliary))
            for t in range(len(starts)):
                _receive(panel, signals, t)
                transition(memory, index, memory.moves[t + 1], starts[t])
                for j in range(panel.width):
                    predictions[t, panel.p.member[j]] = panel.p.w.at_x[j]
                for q in range(overlaps.shape[1]):
                    _read_row(panel, probes, q, overlaps[t, q], probed[t, q])

    @kernel
    def step(arrays: tuple[Any, ...], indices: Ints, values: Floats, cumulant: float) -> float:
        """Check and take one step with the signals last received, for a lone prediction."""
        memory, n_entries = Memory(*arrays), max(len(indices), len(values))
        pool, last, move = _pool(memory), memory.moves[0], memory.moves[1]
        fits = room_for(n_entries, last.end - last.first) <= len(pool.indices)
        if not (fits and is_sound(indices, values, len(pool.slot)) and abs(cumulant) < np.inf):
            return DECLINED
        rewind(pool, last)
        plan(pool, last, move, (indices, values, 0, n_entries), lone)
        memory.scalars[0].cumulant[0] = cumulant
        transition(memory, 0, move, False)
        memory.moves[0] = move
        prediction: float = memory.scalars[0].w.at_x[0]
        return prediction if abs(prediction) < np.inf else np.nan

    return Kernels(learn, step)


@kernel
def read(arrays: tuple[Any, ...], asked: tuple[Ints, Ints, Floats], out: Floats) -> None:
    """Predict for each row."""
    memory, rows = Memory(*arrays), Rows(*asked)
    for t in range(len(out)):
        with_x = overlap(_pool(memory), memory.moves[0], rows, t)
        for index in range(len(memory.scalars)):
            panel = Panel(memory.scalars[index], *_views(memory, index, False, False))
            _read_row(panel, rows, t, with_x, out[t])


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
def _plan_block(memory: Memory, rows: Rows, probes: Rows, overlaps: Floats, lone: bool) -> None:
    pool, moves = _pool(memory), memory.moves
    rewind(pool, moves[0])
    for t in range(len(overlaps)):
        row = rows.indices, rows.values, rows.bounds[t], rows.bounds[t + 1]
        plan(pool, moves[t], moves[t + 1], row, lone)
        for q in range(overlaps.shape[1]):
            overlaps[t, q] = overlap(pool, moves[t + 1], probes, q)
    moves[0] = moves[len(overlaps)]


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
    if t < len(signal):  # A signal of one row is loaded once, and stays.
        for j in range(panel.width):
            columns[j] = signal[t, panel.p.member[j] if signal.shape[1] > 1 else np.uint64(0)]


@strict_helper
def _complete_products(panel: Panel, move: Move, by_changes: bool) -> None:
    """Turn what `look` found into w·x′, h·x′ and e·x′."""
    p, w, h = panel.p, panel.p.w, panel.p.h
    with_x = move.x_next - move.x_x if by_changes else move.x_next
    for j in range(panel.width):
        w.at_next[j] += w.S[j] * p.e_next[j] + w.U[j] * with_x + (w.at_x[j] if by_changes else 0.0)
        if panel.auxiliary:
            lazy = h.s[j] * h.at_next[j] + h.S[j] * p.e_next[j] + h.U[j] * with_x
            h.at_next[j] = lazy + (h.at_x[j] if by_changes else 0.0)
        p.e_next[j] = p.g[j] * p.e_next[j] + p.E[j] * with_x + (p.e_x[j] if by_changes else 0.0)


@strict_helper
def _transition(p: Any, move: Move, j: int) -> Transition:
    p.delta[j] = p.cumulant[j] + p.gamma_next[j] * p.w.at_next[j] - p.w.at_x[j]
    return Transition(
        delta=p.delta[j],
        v=p.w.at_x[j],
        v_old=p.v_old[j],
        alpha=p.alpha[j],
        gamma=p.gamma[j],
        lam=p.lam[j],
        gamma_next=p.gamma_next[j],
        lam_next=p.lam_next[j],
        rho=p.rho[j],
        interest=p.interest[j],
        e_x=p.e_x[j],
        x_x=move.x_x,
        h_x=p.h.at_x[j],
        beta=p.beta[j] * p.learn[j],
        carried=(p.carried_0[j], p.carried_1[j]),
    )


@strict_helper
def _apply(panel: Panel, move: Move, j: int, u: Update) -> None:
    """Absorb an update in the scalars, and bring the products with x′ up to date."""
    p, w, h, learn = panel.p, panel.p.w, panel.p.h, panel.p.learn[j]
    decay, increment, along_e, along_x, along_next, h_kept, h_along_e, h_along_x = u[:8]
    g = p.g[j] = decay * p.g[j]
    E = p.E[j] = decay * p.E[j] + increment
    e_next = p.e_x[j] = decay * p.e_next[j] + increment * move.x_next
    along_e, along_x, along_next = learn * along_e, learn * along_x, learn * along_next
    w.S[j] += along_e * g
    w.U[j] += along_e * E + along_x
    change = along_e * e_next + along_x * move.x_next + along_next * move.next_next
    p.v_old[j], w.at_x[j], p.along_next[j] = w.at_next[j], w.at_next[j] + change, along_next
    if panel.auxiliary:
        h.s[j] *= h_kept
        h.S[j] = h_kept * h.S[j] + h_along_e * g
        h.U[j] = h_kept * h.U[j] + h_along_e * E + h_along_x
        h.at_x[j] = h_kept * h.at_next[j] + h_along_e * e_next + h_along_x * move.x_next
    p.carried_0[j], p.carried_1[j] = u[8:]


@strict_helper
def _arrive(panel: Panel, by_changes: bool) -> None:
    """x′ becomes x. Unless only changes were released, nothing is owed along it any more."""
    p = panel.p
    for j in range(panel.width):
        if not by_changes:
            p.E[j] = p.w.U[j] = p.h.U[j] = 0.0
        p.w.U[j] += p.along_next[j]
        p.gamma[j], p.lam[j], p.interest[j] = p.gamma_next[j], p.lam_next[j], p.interest_next[j]


@strict_helper
def _read_row(panel: Panel, rows: Rows, t: int, with_x: float, out: Floats) -> None:
    p, first, end = panel.p, rows.bounds[t], rows.bounds[t + 1]
    look(panel, rows.indices[first:end], rows.values[first:end], False)
    for j in range(panel.width):
        out[p.member[j]] = p.w.at_next[j] + p.w.S[j] * p.e_next[j] + p.w.U[j] * with_x
