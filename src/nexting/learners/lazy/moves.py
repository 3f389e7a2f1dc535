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
        ("left", "i8"),  # x is the entries from here to `left_end`,
        ("left_end", "i8"),
        ("first", "i8"),  # x′ is those from here to `end`,
        ("end", "i8"),
        ("changes_end", "i8"),  # and x′ − x is those from `end` to here.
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


class Pool(NamedTuple):
    """Entries, and `slot[i]`, where feature i's latest entry is. A stale slot is harmless."""

    indices: Ints
    values: Floats
    slot: NDArray[np.uint32]


@strict_helper
def room_for(n_entries: int, n_last: int) -> int:
    """The pool that is enough for rows with so many entries, after a row with `n_last`."""
    return 2 * n_last + 3 * n_entries + 1


@strict_helper
def rewind(pool: Pool, last: Move) -> None:
    """Bring the last row to the front of the pool, to make room for more."""
    for k in range(last.end - last.first):
        i = pool.indices[k] = pool.indices[last.first + k]
        pool.values[k] = pool.values[last.first + k]
        pool.slot[i] = k
    last.end = last.changes_end = last.end - last.first
    last.first = 0


@strict_helper
def plan(pool: Pool, last: Move, move: Move, row: tuple[Ints, Floats, int, int], lone: bool) -> None:
    """Fill in the move that follows `last`. A lone prediction has too little to gain by changes."""
    indices, values, first, end = row
    move.left, move.left_end, move.left_whole = last.first, last.end, last.whole
    move.first, move.x_x = last.changes_end, last.next_next
    move.whole = lone and end > first and len(indices) == 0
    if move.whole and last.whole:
        _copy_whole(pool, move, values[first:end])
    else:
        _merge(pool, move, row)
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
        i = rows.indices[k]
        slot = move.first + i if move.whole else np.int64(pool.slot[i])
        if _holds(pool, slot, i, move.first, move.end):
            total += rows.values[k] * pool.values[slot]
    return total


@strict_helper
def _holds(pool: Pool, slot: Any, i: int, first: int, end: int) -> bool:
    return bool(first <= slot < end and pool.indices[slot] == i)


@strict_helper
def _merge(pool: Pool, move: Move, row: tuple[Ints, Floats, int, int]) -> None:
    """Append a row. Its features' former values are parked one row's length further on."""
    indices, values, row_first, row_end = row
    first, left, left_end, whole = move.first, move.left, move.left_end, move.whole
    end, parked, binary = first, row_end - row_first, True
    for k in range(row_first, row_end):
        i, value = entry(indices, values, row_first, k)
        if value == 0 and not whole:
            continue
        binary &= value == 1
        slot = np.int64(pool.slot[i])
        if _holds(pool, slot, i, first, end):
            pool.values[slot] += value
            continue
        former = pool.values[slot] if _holds(pool, slot, i, left, left_end) else 0.0
        pool.indices[end], pool.values[end], pool.values[end + parked] = i, value, former
        pool.slot[i] = end
        end += 1
    x_next = next_next = 0.0
    for k in range(first, end):
        x_next += pool.values[k] * pool.values[k + parked]
        next_next += pool.values[k] * pool.values[k]
        pool.values[k + end - first] = pool.values[k + parked]
    move.end, move.binary, move.x_next, move.next_next = end, binary, x_next, next_next


@strict_helper
def _list_changes(pool: Pool, move: Move) -> None:
    """Append x′ − x, writing over the former values that `_merge` left straight after x′."""
    end = move.end
    for k in range(move.first, move.end):
        change = pool.values[k] - pool.values[k + move.end - move.first]
        if change != 0:
            pool.indices[end], pool.values[end] = pool.indices[k], change
            end += 1
    for k in range(move.left, move.left_end):
        if pool.slot[pool.indices[k]] == k:
            pool.indices[end], pool.values[end] = pool.indices[k], -pool.values[k]
            end += 1
    move.changes_end = end


@helper
def _copy_whole(pool: Pool, move: Move, row: Floats) -> None:
    move.end = move.first + len(row)
    x = pool.values[move.left : move.left_end]
    indices, values = pool.indices[move.first : move.end], pool.values[move.first : move.end]
    x_next = next_next = 0.0
    for i in range(len(row)):
        indices[i], values[i] = i, row[i]
        x_next += x[i] * row[i]
        next_next += row[i] * row[i]
    move.binary, move.x_next, move.next_next = False, x_next, next_next
