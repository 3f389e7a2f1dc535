"""What changes from each row of features to the next, worked out once for a whole bank.

Entries go into a pool, with repeated indices merged. A move names the pool's spans for the row
left, the row reached and, where that is shorter, the difference between them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints
from nexting.compiled import helper, strict_helper
from nexting.features.rows import Rows, entry

MOVE = np.dtype(
    [
        ("left", "u4"),  # x is the entries from here to `left_end`,
        ("left_end", "u4"),
        ("first", "u4"),  # x′ is those from here to `end`,
        ("end", "u4"),
        ("changes_end", "u4"),  # and x′ − x is those from `end` to here.
        ("by_changes", "?"),  # Whether to move by x′ − x. If not, that span is empty.
        ("binary", "?"),  # Whether x′ came as zeros and ones.
        ("left_whole", "?"),  # Whether x, and x′, list every feature in order.
        ("whole", "?"),
        ("streak", "i8"),  # Moves by changes since the last that was not.
        ("x_x", "f8"),
        ("x_next", "f8"),
        ("next_next", "f8"),
    ],
    align=True,
)

LONGEST_STREAK = 256
"""Moving by changes keeps running sums. Starting afresh this often bounds their rounding."""

Move = Any
Indices = NDArray[np.uint32]
"""Unsigned, so that compiled code need not allow for negative indices."""


class Pool(NamedTuple):
    """Entries, and `slot[i]`, where feature i's latest entry is. A stale slot is harmless."""

    indices: Indices
    values: Floats
    slot: Indices


@strict_helper
def room_for(n_entries: int, n_last: int) -> int:
    """The pool that is enough for rows with so many entries, after a row with `n_last`."""
    return 2 * n_last + 3 * n_entries + 1


@strict_helper
def find_room(pool: Pool, last: Move, n_entries: int) -> bool:
    """Rewind if a row with so many entries needs it, and say whether the row then fits."""
    needed = room_for(n_entries, np.int64(last.end) - last.first)
    if last.changes_end + needed > len(pool.indices):
        rewind(pool, last)
    return needed <= len(pool.indices)


@strict_helper
def rewind(pool: Pool, last: Move) -> None:
    """Bring the last row to the front of the pool, to make room for more."""
    first, length = np.int64(last.first), np.int64(last.end) - last.first
    for k in range(length):
        i = pool.indices[k] = pool.indices[first + k]
        pool.values[k] = pool.values[first + k]
        pool.slot[i] = k
    last.first, last.end, last.changes_end = 0, length, length


@strict_helper
def plan(
    pool: Pool, last: Move, move: Move, row: tuple[Ints, Floats, int, int], lone: bool
) -> None:
    """Fill in the move that follows `last`. A lone prediction has too little to gain by changes."""
    indices, values, first, end = row
    move.left, move.left_end, move.left_whole = last.first, last.end, last.whole
    move.first, move.x_x = last.changes_end, last.next_next
    move.whole = lone and end > first and len(indices) == 0
    if move.whole and last.whole:
        _copy_whole(pool, move, values[first:end])
    else:
        _merge(pool, move, row, lone)
    move.changes_end, move.by_changes, move.streak = move.end, False, 0
    # With other values than 0 and 1, a difference could cancel away a running sum's precision.
    if not lone and move.binary and last.binary and last.streak < LONGEST_STREAK:
        _list_changes(pool, move)
        if move.changes_end - move.end < move.end - move.first:
            move.by_changes, move.streak = True, last.streak + 1
        else:
            move.changes_end = move.end


@strict_helper
def overlap(pool: Pool, move: Move, rows: Rows, t: int) -> float:
    """The product of row t with x′, which must be the last row planned."""
    total = 0.0
    for k in range(rows.bounds[t], rows.bounds[t + 1]):
        i, value = entry(rows.indices, rows.values, rows.bounds[t], k)
        slot = move.first + i if move.whole else np.int64(pool.slot[i])
        if _holds(pool, slot, i, move.first, move.end):
            total += value * pool.values[slot]
    return total


@strict_helper
def _holds(pool: Pool, slot: Any, i: Any, first: int, end: int) -> bool:
    return bool(first <= slot < end and pool.indices[slot] == i)


@strict_helper
def _merge(pool: Pool, move: Move, row: tuple[Ints, Floats, int, int], lone: bool) -> None:
    """Append a row. For a bank, its features' former values are left straight after it."""
    indices, values, row_first, row_end = row
    first, left, left_end, whole = move.first, move.left, move.left_end, move.whole
    end, parked, binary = first, np.uint32(row_end - row_first), True
    x_next = next_next = 0.0
    for k in range(row_first, row_end):
        index, value = entry(indices, values, row_first, k)
        if value == 0 and not whole:
            continue
        binary &= value == 1
        i = np.uint32(index)
        slot = pool.slot[i]
        if _holds(pool, slot, i, first, end):
            pool.values[slot] += value
            continue
        slot = np.uint32(left + i) if move.left_whole else slot  # Whole rows keep no slots.
        former = pool.values[slot] if _holds(pool, slot, i, left, left_end) else 0.0
        pool.indices[end], pool.values[end], pool.values[end + parked] = i, value, former
        pool.slot[i] = end
        end = np.uint32(end + 1)
    for at in range(first, end):
        x_next += pool.values[at] * pool.values[at + parked]
        next_next += pool.values[at] * pool.values[at]
        if not lone:
            pool.values[at + end - first] = pool.values[at + parked]
    move.end, move.binary, move.x_next, move.next_next = end, binary, x_next, next_next


@strict_helper
def _list_changes(pool: Pool, move: Move) -> None:
    """Append x′ − x, writing over the former values that `_merge` left straight after x′."""
    end, length = np.uint64(move.end), move.end - move.first
    for k in range(move.first, move.end):
        change = pool.values[k] - pool.values[k + length]
        pool.indices[end], pool.values[end] = pool.indices[k], change
        end += np.uint64(change != 0)
    for k in range(move.left, move.left_end):
        pool.indices[end], pool.values[end] = pool.indices[k], -pool.values[k]
        end += np.uint64(pool.slot[pool.indices[k]] == k)
    move.changes_end = end


@helper
def _copy_whole(pool: Pool, move: Move, row: Floats) -> None:
    move.end = move.first + len(row)
    x = pool.values[move.left : move.left_end]
    indices, values = pool.indices[move.first : move.end], pool.values[move.first : move.end]
    for i in range(len(row)):
        indices[i], values[i] = i, row[i]
    x_next = next_next = 0.0
    for i in range(len(row)):
        x_next += x[i] * row[i]
        next_next += row[i] * row[i]
    move.binary, move.x_next, move.next_next = False, x_next, next_next
