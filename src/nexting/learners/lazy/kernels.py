"""The kernels that take a rule through a stream: the loops over rows and panels.

They receive `Arrays`, `Block` and `Rows` as plain tuples, which are quicker to pass.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import kernel, strict_helper
from nexting.features.sparse import Rows, is_valid
from nexting.learners.arguments import DIVERGED, Signals, named_block
from nexting.learners.lazy.panel import (
    CUMULANT,
    Panel,
    copy_from_bank,
    copy_to_bank,
    predict,
    probe,
)
from nexting.learners.lazy.row_pairs import (
    Buffer,
    GivenRow,
    Indices,
    dot_with_next,
    edit_tiles,
    find_room,
    pair_for_bank,
    pair_for_single,
    rewind,
)
from nexting.learners.lazy.transition import transition_for
from nexting.learners.rule import Rule
from nexting.vectors import LINE, as_column, prefetch

DECLINED = np.inf
"""What `step` returns, with nothing changed, if its input is invalid or the buffer is too short."""

_PREFETCH_DISTANCE = 16  # entries past the start of the next row


class Arrays(NamedTuple):
    """A learner's whole state. `Panel` and `Buffer` describe the parts."""

    scalars: NDArray[np.void]  # [panel]
    weights: Floats  # [panel, ŵ or ĥ, feature, column]
    traces: Floats  # [panel, feature, column]
    features: Indices  # [panel, list, place]
    is_listed: Bools  # [panel, list, feature]
    pairs: NDArray[np.void]  # The last row pair, and then room for those of a block.
    indices: Indices
    values: Floats
    latest: Indices


class Kernels(NamedTuple):
    """One rule's kernels.

    Attributes:
        learn: Goes through a block.
        step: Checks one row, and steps with the signals of the last block. It returns the first
            prediction, or NaN if any prediction has diverged, or `DECLINED`. A single prediction
            takes `cumulant`. A bank takes `bank`, and overwrites it with its predictions.
    """

    learn: Callable[..., None]
    step: Callable[..., float]


@functools.cache
def single_kernels(rule: Rule) -> Kernels:
    """The kernels for a learner with one prediction."""
    transition = transition_for(rule, single=True)
    needs_x = rule.replacing

    @strict_helper
    def next_pair(memory: Arrays, given: GivenRow) -> None:
        buffer = _buffer(memory)
        if needs_x or not edit_tiles(buffer, memory.pairs[0], given):
            pair_for_single(buffer, memory.pairs[0], memory.pairs[1], given)
            memory.pairs[0] = memory.pairs[1]

    @kernel
    def learn(arrays: tuple[Any, ...], plain_block: tuple[Any, ...]) -> None:
        memory = Arrays(*arrays)
        block = named_block(plain_block)
        rows = block.rows
        buffer = _buffer(memory)
        pair = memory.pairs[0]
        panel = Panel(memory.scalars[0], *_single_views(memory))
        n_varying = _count_varying(block.signals)
        for t in range(len(block.starts)):
            start = rows.bounds[t]
            end = rows.bounds[t + 1]
            _prefetch_later_rows(panel, buffer, rows, start, end)
            find_room(buffer, pair, end - start)
            next_pair(memory, GivenRow(rows.indices, rows.values, start, end))
            _load_signals(panel, block.signals, n_varying, t)
            transition(panel, buffer, pair, block.starts[t])
            block.predictions[t, 0] = panel.scalars.w.at_x[0]
            for q in range(len(block.probes.bounds) - 1):
                x_r = dot_with_next(buffer, pair, block.probes, q)
                probe(panel, block.probes, block.targets, q, x_r, block.probed[t])

    @kernel
    def step(
        arrays: tuple[Any, ...], indices: Ints, values: Floats, cumulant: float, bank: Floats
    ) -> float:
        memory = Arrays(*arrays)
        given = GivenRow(indices, values, 0, max(len(indices), len(values)))
        if not (abs(cumulant) < np.inf and _can_take(memory, given)):
            return DECLINED
        buffer = _buffer(memory)
        panel = Panel(memory.scalars[0], *_single_views(memory))
        _prefetch_features(panel, buffer, indices)
        next_pair(memory, given)
        panel.scalars.signals[CUMULANT, 0] = cumulant
        transition(panel, buffer, memory.pairs[0], False)
        prediction: float = panel.scalars.w.at_x[0]
        return prediction if abs(prediction) < DIVERGED else np.nan

    return Kernels(learn, step)


@functools.cache
def bank_kernels(rule: Rule) -> Kernels:
    """The kernels for a bank. `pair_rows` must run before its `learn`."""
    transition = transition_for(rule, single=False)

    @kernel
    def learn(
        arrays: tuple[Any, ...], plain_block: tuple[Any, ...], x_r: Floats, first: int, end: int
    ) -> None:
        """Take each panel from `first` to `end` through the block, while it is in the cache."""
        memory = Arrays(*arrays)
        block = named_block(plain_block)
        buffer = _buffer(memory)
        n_varying = _count_varying(block.signals)
        for index in range(first, end):
            panel = Panel(memory.scalars[index], *_bank_views(memory, index))
            for t in range(len(block.starts)):
                _prefetch_columns(panel, block.signals.cumulant, t + 1)
                _prefetch_columns(panel, block.predictions, t)
                _load_signals(panel, block.signals, n_varying, t)
                transition(panel, buffer, memory.pairs[t + 1], block.starts[t])
                copy_to_bank(panel, panel.scalars.w.at_x, block.predictions[t])
                for q in range(x_r.shape[1]):
                    probe(panel, block.probes, block.targets, q, x_r[t, q], block.probed[t])

    @kernel
    def step(
        arrays: tuple[Any, ...], indices: Ints, values: Floats, cumulant: float, bank: Floats
    ) -> float:
        memory = Arrays(*arrays)
        given = GivenRow(indices, values, 0, max(len(indices), len(values)))
        if not (_all_below(bank, np.inf) and _can_take(memory, given)):
            return DECLINED
        buffer = _buffer(memory)
        pair_for_bank(buffer, memory.pairs[0], memory.pairs[1], given)
        for index in range(len(memory.scalars)):
            panel = Panel(memory.scalars[index], *_bank_views(memory, index))
            copy_from_bank(panel, bank, panel.scalars.signals[CUMULANT])
            transition(panel, buffer, memory.pairs[1], False)
            copy_to_bank(panel, panel.scalars.w.at_x, bank)
        memory.pairs[0] = memory.pairs[1]
        return bank[0] if _all_below(bank, DIVERGED) else np.nan

    return Kernels(learn, step)


@kernel
def pair_rows(arrays: tuple[Any, ...], plain_block: tuple[Any, ...], x_r: Floats) -> None:
    """Fill in a bank's row pairs for a block, and `x_r` [row, probe]: each row times each probe."""
    memory = Arrays(*arrays)
    block = named_block(plain_block)
    rows = block.rows
    buffer = _buffer(memory)
    rewind(buffer, memory.pairs[0])
    for t in range(len(x_r)):
        given = GivenRow(rows.indices, rows.values, rows.bounds[t], rows.bounds[t + 1])
        pair_for_bank(buffer, memory.pairs[t], memory.pairs[t + 1], given)
        for q in range(x_r.shape[1]):
            x_r[t, q] = dot_with_next(buffer, memory.pairs[t + 1], block.probes, q)
    memory.pairs[0] = memory.pairs[len(x_r)]


@kernel
def predict_rows(arrays: tuple[Any, ...], plain_rows: tuple[Any, ...], out: Floats) -> None:
    """Fill in `out` [row, prediction], and learn nothing."""
    memory = Arrays(*arrays)
    rows = Rows(*plain_rows)
    for t in range(len(out)):
        x_r = dot_with_next(_buffer(memory), memory.pairs[0], rows, t)
        for index in range(len(memory.scalars)):
            panel = Panel(memory.scalars[index], *_bank_views(memory, index))
            predict(panel, rows, t, x_r)
            copy_to_bank(panel, panel.scalars.w.gain, out[t])


@strict_helper
def _buffer(memory: Arrays) -> Buffer:
    return Buffer(memory.indices, memory.values, memory.latest)


@strict_helper
def _bank_views(memory: Arrays, index: int) -> Any:
    """The fields of a `Panel` after `scalars`. Numba cannot return a record inside a tuple."""
    scalars = memory.scalars[index]
    return (
        memory.weights[index, 0],
        memory.weights[index, -1],
        memory.traces[index],
        memory.features[index],
        memory.is_listed[index],
        scalars.members[: scalars.width],
        memory.traces.shape[2] == 1,
    )


@strict_helper
def _single_views(memory: Arrays) -> Any:
    """As `_bank_views`, but the compiler can see that there is one column."""
    return (
        as_column(memory.weights[0, 0]),
        as_column(memory.weights[0, -1]),
        as_column(memory.traces[0]),
        memory.features[0],
        memory.is_listed[0],
        (np.uint64(0),),
        True,
    )


@strict_helper
def _can_take(memory: Arrays, given: GivenRow) -> bool:
    """Whether a row is valid, and fits in the buffer."""
    if not is_valid(given.indices, given.values, len(memory.latest)):
        return False
    return find_room(_buffer(memory), memory.pairs[0], given.end)


@strict_helper
def _all_below(values: Floats, limit: float) -> bool:
    n_outside = 0
    for k in range(len(values)):
        n_outside += not abs(values[k]) < limit
    return n_outside == 0


@strict_helper
def _count_varying(signals: Signals) -> int:
    """The number of signals up to the last that has a value for each row. Often that is 1."""
    count = 0
    for k in range(len(signals)):
        if len(signals[k]) > 1:
            count = k + 1
    return count


@strict_helper
def _load_signals(panel: Panel, signals: Signals, n_varying: int, t: int) -> None:
    """Copy row t's signals into the panel. A signal with only one row is copied once, and stays."""
    if t > 0 and n_varying == 1:
        _load_signal(panel, signals.cumulant, t, CUMULANT)
        return
    for k in range(len(signals) if t == 0 else n_varying):
        if t < len(signals[k]):
            _load_signal(panel, signals[k], t, k)


@strict_helper
def _load_signal(panel: Panel, signal: Floats, t: int, k: int) -> None:
    columns = panel.scalars.signals[k]
    if len(panel.members) == 1 and signal.shape[1] == 1:
        columns[0] = signal[t, 0]
    elif signal.shape[1] > 1:
        copy_from_bank(panel, signal[t], columns)
    else:
        for j in range(len(panel.members)):
            columns[j] = signal[t, 0]


@strict_helper
def _prefetch_features(panel: Panel, buffer: Buffer, indices: Ints) -> None:
    """Hashed features are scattered through memory, so the processor cannot foresee them."""
    for i in indices:
        prefetch(buffer.latest, i)
        prefetch(panel.w, i)
        prefetch(panel.e, i)
        prefetch(panel.is_listed, i)


@strict_helper
def _prefetch_later_rows(panel: Panel, buffer: Buffer, rows: Rows, start: int, end: int) -> None:
    """Prefetch as many later entries as the row from `start` to `end` has."""
    length = end - start
    ahead = end + _PREFETCH_DISTANCE
    _prefetch_features(panel, buffer, rows.indices[ahead : ahead + length])
    if len(rows.values):
        for k in range(0, length, LINE):
            prefetch(rows.values, end + length + k)


@strict_helper
def _prefetch_columns(panel: Panel, bank: Floats, t: int) -> None:
    """Prefetch a panel's part of row t of an array of shape [row, prediction]."""
    first = t * bank.shape[1] + np.int64(panel.members[0])
    for j in range(0, len(panel.members) + LINE, LINE):
        prefetch(bank, first + j)
