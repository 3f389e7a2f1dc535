"""What a step needs to know about the row x that it leaves and the row x′ that it reaches.

This is worked out once for all the panels of a bank. Each row's entries are appended to a `Buffer`,
with repeated indices merged. A *row pair* says where its two rows are in the buffer:

    … | x | … | x′ | x′ − x |

Tile codes change little from one row to the next. Where x′ − x is short, a step works with that
difference, and so touches only the features that changed. A bank finds it for any binary rows. For
a single prediction that would cost more than it saves, so `edit_tiles` compares place by place.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints
from nexting.compiled import helper, strict_helper
from nexting.features.sparse import Rows, entry
from nexting.state import record_type, scratch

_PLACE = scratch(np.uint32)

ROW_PAIR = record_type(
    x_start=_PLACE,
    x_end=_PLACE,
    next_start=_PLACE,
    next_end=_PLACE,  # The difference starts here.
    difference_end=_PLACE,
    uses_difference=scratch(bool),  # If not, the difference is empty.
    next_is_binary=bool,  # Whether x′ was given as zeros and ones.
    x_is_dense=scratch(bool),
    next_is_dense=bool,
    streak=np.int64,  # How many pairs in a row have used their difference.
    x_x=scratch(),  # x·x
    x_next=scratch(),  # x·x′
    next_next=float,  # x′·x′
)
RowPair = Any
"""A record of `ROW_PAIR`."""

LONGEST_STREAK = 256  # steps
"""Differences are added to running sums. Computing the sums afresh this often limits rounding."""

Indices = NDArray[np.uint32]
"""Unsigned, so that compiled code need not allow for negative indices."""


class Buffer(NamedTuple):
    """The entries of recent rows, one row after another."""

    indices: Indices  # [entry]
    values: Floats  # [entry]
    latest: Indices  # [feature]: its latest entry. This may be out of date, so see `_is_at`.


class Row(NamedTuple):
    """A view of one row in the buffer."""

    indices: Indices
    values: Floats
    is_dense: bool  # Whether it lists every feature in order. A bank has no such rows.


class GivenRow(NamedTuple):
    """A row as the caller gave it: entries `start` to `end` of arrays like those of `Rows`."""

    indices: Ints
    values: Floats
    start: int
    end: int


@strict_helper
def row_at(buffer: Buffer, start: int, end: int, is_dense: bool) -> Row:
    """The row between two places in the buffer."""
    return Row(buffer.indices[start:end], buffer.values[start:end], is_dense)


@strict_helper
def room_for(n_entries: int, n_current: int) -> int:
    """The buffer length for new rows with `n_entries` in all, after a row with `n_current`."""
    return 2 * n_current + 3 * n_entries + 1


@strict_helper
def find_room(buffer: Buffer, last: RowPair, n_entries: int) -> bool:
    """Rewind the buffer if a new row needs that. Returns whether the row then fits."""
    needed = room_for(n_entries, np.int64(last.next_end) - last.next_start)
    if last.difference_end + needed > len(buffer.indices):
        rewind(buffer, last)
    return needed <= len(buffer.indices)


@strict_helper
def rewind(buffer: Buffer, last: RowPair) -> None:
    """Move the current row to the front of the buffer, and drop everything else."""
    start = np.uint64(last.next_start)
    length = np.uint64(last.next_end) - start
    for k in range(length):
        i = buffer.indices[start + k]
        buffer.indices[k] = i
        buffer.values[k] = buffer.values[start + k]
        buffer.latest[i] = k
    last.next_start = 0
    last.next_end = length
    last.difference_end = length


@strict_helper
def pair_for_single(buffer: Buffer, last: RowPair, pair: RowPair, given: GivenRow) -> None:
    """Append x′, and fill in the pair that follows `last`."""
    _begin_pair(last, pair)
    pair.next_is_dense = given.end > given.start and len(given.indices) == 0
    if pair.next_is_dense and pair.x_is_dense:
        _append_dense(buffer, pair, given.values[given.start : given.end])
    elif len(given.values) or pair.x_is_dense or not _append_distinct_ones(buffer, pair, given):
        _append_merged(buffer, pair, given)
    pair.difference_end = pair.next_end


@strict_helper
def edit_tiles(buffer: Buffer, pair: RowPair, given: GivenRow) -> bool:
    """Turn x into x′ where it lies, append x′ − x, and make `pair` the next pair. x is then gone.

    That needs two rows of equally many distinct ones, most of which are in the same places, as tile
    codes are. Otherwise this returns False, and `pair` and its row are as they were.
    """
    start = np.uint64(pair.next_start)
    end = np.uint64(pair.next_end)
    length = end - start
    is_all_ones = pair.next_is_binary and pair.next_next == length and not len(given.values)
    if not (is_all_ones and given.end - given.start == length and pair.streak < LONGEST_STREAK):
        return False

    # List the places that change, with no branch for the processor to guess.
    indices = given.indices[given.start : given.end]
    middle = end
    for k in range(length):
        buffer.indices[middle] = k
        middle += np.uint64(buffer.indices[start + k] != indices[k])
    n_changes = middle - end
    if n_changes + n_changes > length:
        return False

    # After that list come the features that enter.
    for n in range(n_changes):
        i = np.uint32(indices[buffer.indices[end + n]])
        place = buffer.latest[i]
        if _is_at(buffer, i, place, start, end) | _is_at(buffer, i, place, middle, middle + n):
            return False
        buffer.indices[middle + n] = i
        buffer.values[middle + n] = 1.0
        buffer.latest[i] = middle + n

    # The features that leave replace the list.
    for n in range(n_changes):
        place = start + buffer.indices[end + n]
        buffer.indices[end + n] = buffer.indices[place]
        buffer.values[end + n] = -1.0
        buffer.indices[place] = buffer.indices[middle + n]
        buffer.latest[buffer.indices[place]] = place
    pair.difference_end = middle + n_changes
    pair.uses_difference = True
    pair.streak += 1
    pair.x_x = pair.next_next
    pair.x_next = pair.next_next - n_changes
    return True


@strict_helper
def pair_for_bank(buffer: Buffer, last: RowPair, pair: RowPair, given: GivenRow) -> None:
    """Append x′ and, if that is shorter, x′ − x. Fill in the pair that follows `last`."""
    _begin_pair(last, pair)
    _append_merged(buffer, pair, given)
    pair.difference_end = pair.next_end
    # With values other than 0 and 1, a difference could cancel a running sum's leading digits.
    if pair.next_is_binary and last.next_is_binary and last.streak < LONGEST_STREAK:
        end = _append_difference(buffer, pair, given.end - given.start)
        if end - pair.next_end < pair.next_end - pair.next_start:
            pair.difference_end = end
            pair.uses_difference = True
            pair.streak = last.streak + 1


@strict_helper
def dot_with_next(buffer: Buffer, pair: RowPair, rows: Rows, t: int) -> float:
    """Row t times x′. No other row may have been appended since x′."""
    total = 0.0
    for k in range(rows.bounds[t], rows.bounds[t + 1]):
        i, value = entry(rows.indices, rows.values, rows.bounds[t], k)
        place = pair.next_start + i if pair.next_is_dense else np.int64(buffer.latest[i])
        if _is_at(buffer, i, place, pair.next_start, pair.next_end):
            total += value * buffer.values[place]
    return total


@strict_helper
def _is_at(buffer: Buffer, i: Any, place: Any, start: Any, end: Any) -> bool:
    """Whether feature i's entry is at `place`, within the row from `start` to `end`."""
    return bool((start <= place) & (place < end) & (buffer.indices[place] == i))


@strict_helper
def _begin_pair(last: RowPair, pair: RowPair) -> None:
    """The last pair's x′ is this pair's x."""
    pair.x_start = last.next_start
    pair.x_end = last.next_end
    pair.x_is_dense = last.next_is_dense
    pair.x_x = last.next_next
    pair.next_start = last.difference_end
    pair.next_is_dense = False
    pair.uses_difference = False
    pair.streak = 0


@strict_helper
def _append_merged(buffer: Buffer, pair: RowPair, given: GivenRow) -> None:
    """Append any row. Repeated indices are added up, and zeros are left out unless it is dense.

    Each feature's value in x is noted too, as many places after its entry as `given` is long.
    """
    to_x_value = np.uint32(given.end - given.start)
    start = pair.next_start
    end = start
    is_binary = True
    for k in range(given.start, given.end):
        index, value = entry(given.indices, given.values, given.start, k)
        if value == 0 and not pair.next_is_dense:
            continue
        is_binary &= value == 1
        i = np.uint32(index)
        place = buffer.latest[i]
        if _is_at(buffer, i, place, start, end):
            buffer.values[place] += value
            continue
        if pair.x_is_dense:  # Dense rows do not update `latest`.
            place = np.uint32(pair.x_start + i)
        is_in_x = _is_at(buffer, i, place, pair.x_start, pair.x_end)
        buffer.values[end + to_x_value] = buffer.values[place] if is_in_x else 0.0
        buffer.indices[end] = i
        buffer.values[end] = value
        buffer.latest[i] = end
        end = np.uint32(end + 1)
    x_next = 0.0
    next_next = 0.0
    for place in range(start, end):
        x_next += buffer.values[place] * buffer.values[place + to_x_value]
        next_next += buffer.values[place] * buffer.values[place]
    _end_row(pair, end, is_binary, x_next, next_next)


@strict_helper
def _append_distinct_ones(buffer: Buffer, pair: RowPair, given: GivenRow) -> bool:
    """Append a row of ones, such as a tile code, faster than `_append_merged` would.

    The loop has no branch that depends on the data, so the processor never has to guess which
    tiles changed. If an index was repeated, this undoes its work and returns False.
    """
    x_start = pair.x_start
    x_end = pair.x_end
    start = pair.next_start
    end = start
    has_repeat = False
    x_next = 0.0
    for index in given.indices[given.start : given.end]:
        i = np.uint32(index)
        place = buffer.latest[i]
        has_repeat |= _is_at(buffer, i, place, start, end)
        x_next += _select(_is_at(buffer, i, place, x_start, x_end), buffer.values[place])
        buffer.indices[end] = i
        buffer.values[end] = 1.0
        buffer.latest[i] = end
        end = np.uint32(end + 1)
    if has_repeat:
        for place in range(x_start, x_end):
            buffer.latest[buffer.indices[place]] = place
        return False
    _end_row(pair, end, True, x_next, float(given.end - given.start))
    return True


@strict_helper
def _select(condition: bool, value: float) -> float:
    return value * condition


@helper
def _append_dense(buffer: Buffer, pair: RowPair, given: Floats) -> None:
    """Append a dense row that follows a dense row."""
    end = pair.next_start + len(given)
    x = buffer.values[pair.x_start : pair.x_end]
    row = row_at(buffer, pair.next_start, end, True)
    for i in range(len(given)):
        row.indices[i] = i
        row.values[i] = given[i]
    x_next = 0.0
    next_next = 0.0
    for i in range(len(given)):
        x_next += x[i] * given[i]
        next_next += given[i] * given[i]
    _end_row(pair, end, False, x_next, next_next)


@strict_helper
def _end_row(pair: RowPair, end: int, is_binary: bool, x_next: float, next_next: float) -> None:
    pair.next_end = end
    pair.next_is_binary = is_binary
    pair.x_next = x_next
    pair.next_next = next_next


@strict_helper
def _append_difference(buffer: Buffer, pair: RowPair, to_x_value: int) -> Any:
    """Append x′ − x after `_append_merged`, and return where it ends.

    Every candidate entry is written, but `end` moves on only past those that belong. The values of
    x that this overwrites have been read by then.
    """
    end = np.uint64(pair.next_end)
    for place in range(pair.next_start, pair.next_end):
        change = buffer.values[place] - buffer.values[np.uint64(place + to_x_value)]
        buffer.indices[end] = buffer.indices[place]
        buffer.values[end] = change
        end += np.uint64(change != 0)
    for place in range(pair.x_start, pair.x_end):
        i = buffer.indices[place]
        buffer.indices[end] = i
        buffer.values[end] = -buffer.values[place]
        is_only_in_x = buffer.latest[i] == place
        end += np.uint64(is_only_in_x)
    return end
