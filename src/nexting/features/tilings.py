"""The offsets of the tilings, and the kernel that finds the tiles that contain a point.

An *axis* is one signal within one group. In tiling k, a value y on axis a has the coordinate

    cₐₖ = ⌊tilesₐ·(y − lowₐ)/spanₐ + offsetₐₖ⌋

The number of the tile is originₖ + Σₐ strideₐ·cₐₖ, summed over the group's axes. Without hashing,
that is its feature's index. With hashing, the index is ⌊size·scramble(number)/2⁶⁴⌋, computed from
the upper 32 bits.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints
from nexting.compiled import entry_point, kernel, strict_helper
from nexting.vectors import LINE, if_less, load_line, store, whole_part

HASH_VERSION = 1
"""Saved weights mean something only with the same tiles. Change nothing here under this number."""

AXIS = np.dtype(
    [
        ("signal", "i8"),
        ("low", "f8"),
        ("span", "f8"),
        ("tiles", "i8"),
        ("wraps", "?"),
        ("stride", "u8"),  # What one tile along this axis adds to a tile's number.
        ("ends_group", "?"),
    ],
    align=True,
)

Unsigned = NDArray[np.uint64]

_ROUNDS = tuple(
    (np.uint64(shift), np.uint64(factor))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
)
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2  # Its multiples, modulo 1, are spread evenly.


class Grids(NamedTuple):
    """All the tilings of a tile coder."""

    axes: NDArray[np.void]  # [axis], of `AXIS`
    offsets: Floats  # [axis, tiling]
    origins: Unsigned  # [group × tiling]
    size: int  # The number of features to hash into, or 0 for no hashing
    bias: int  # The index of the bias feature, or -1 for none


def offsets(n_signals: int, tilings: int) -> Floats:
    """Each signal's offset in each tiling, as a fraction of a tile.

    From one tiling to the next, the signals move by 1, 3, 5, … steps of 1/tilings (Miller and
    Glanz, 1996). Only a move that is coprime with the number of tilings visits every step, and
    there are few such moves. Further signals visit the steps in a shuffled order. If another signal
    has that order too, a fraction of a step is added.

    >>> offsets(3, 4) * 4
    array([[0., 1., 2., 3.],
           [0., 3., 2., 1.],
           [0., 2., 3., 1.]])
    """
    moves = [move for move in range(1, tilings) if math.gcd(move, tilings) == 1]
    orders = [tuple(float(t * move % tilings) for t in range(tilings)) for move in moves]
    taken = set(orders)
    for signal in range(len(orders), n_signals):
        keys = scramble(np.arange(1, tilings, dtype=np.uint64) + np.uint64(signal * tilings))
        steps = 1.0 + np.argsort(keys)
        if (0.0, *steps) in taken:
            steps += signal * _GOLDEN_RATIO % 1
        orders.append((0.0, *steps))
        taken.add(orders[-1])
    return np.array(orders[:n_signals], np.float64) / tilings


def hash_keys(n_axes: int, n_origins: int) -> tuple[Unsigned, Unsigned]:
    """Arbitrary strides and origins. The strides are odd, so overflow loses no coordinate."""
    keys = scramble(np.arange(1, 1 + n_axes + n_origins, dtype=np.uint64))
    return keys[:n_axes] | np.uint64(1), keys[n_axes:]


@strict_helper
def scramble(z: Any) -> Any:
    """The SplitMix64 finaliser (Steele, Lea and Flood, 2014), on unsigned 64-bit integers."""
    for shift, factor in _ROUNDS:
        z = (z ^ (z >> shift)) * factor
    return z


@strict_helper
def _position(axis: Any, value: float) -> float:
    """A value's distance from the low end, in tiles. It is at least 0, and below `axis.tiles`."""
    fraction = (value - axis.low) / axis.span
    if axis.wraps:
        fraction -= np.floor(fraction)
    return float(min(fraction, 1 - 1e-12) * axis.tiles) if fraction > 0 else 0.0


@functools.cache
def tile_finder() -> Callable[..., bool]:
    """`find_tiles`, without the check of its arguments' types, which takes half of a call."""
    grids = Grids(np.empty(0, AXIS), np.empty((0, 0)), np.empty(0, np.uint64), size=0, bias=0)
    return entry_point(find_tiles, np.empty(0), 0, *grids, np.empty(0, np.int64))


@kernel
def find_tiles(
    x: Floats,
    n_signals: int,
    axes: NDArray[np.void],
    shifts: Floats,
    origins: NDArray[np.uint64],
    size: int,
    bias: int,
    out: Ints,
) -> bool:
    """Fill in each row's indices, hashed into `size` unless that is 0, then `bias` unless it is -1.

    In `x` and `out`, the rows lie end to end. Returns whether every value was finite.
    """
    n_rows = len(x) // n_signals
    n_active = len(origins) + (bias >= 0)
    n_tilings = shifts.shape[1]
    numbers = out.view(np.uint64)
    for t in range(n_rows):
        numbers[(t + 1) * n_active - 1] = bias
        first = 0  # This group's first tiling, among those of all groups.
        starts_group = True
        for a in range(len(axes)):
            axis = axes[a]
            position = _position(axis, x[np.uint64(t * n_signals + axis["signal"])])
            n_tiles = axis["tiles"] + (not axis["wraps"])  # The tile after these is the first.
            to = t * n_active + first
            sums, start = (origins, first) if starts_group else (numbers, to)
            for vector in range(n_tilings // LINE):
                k = vector * LINE
                tiles = whole_part(position + load_line(shifts, (a, k)))
                tiles = if_less(tiles, n_tiles, tiles, 0)
                store(numbers, to + k, load_line(sums, start + k) + tiles * axis["stride"])
            for k in range(n_tilings // LINE * LINE, n_tilings):
                tile = int(position + shifts[a, k])
                numbers[to + k] = (
                    sums[start + k] + np.uint64(tile * (tile < n_tiles)) * axis["stride"]
                )
            starts_group = axis["ends_group"]
            first += n_tilings * starts_group
    for t in range(n_rows if size else 0):
        _hash(numbers, t * n_active, len(origins), size)
    n_not_finite = 0
    for i in range(len(x)):
        n_not_finite += not abs(x[i]) < np.inf
    return n_not_finite == 0


@strict_helper
def _hash(numbers: Unsigned, first: int, count: int, size: int) -> None:
    for vector in range(count // LINE):
        k = first + vector * LINE
        store(numbers, k, _hashed(load_line(numbers, k), size))
    for k in range(first + count // LINE * LINE, first + count):
        numbers[k] = _hashed(numbers[k], size)


@strict_helper
def _hashed(number: Any, size: int) -> Any:
    high_half = scramble(number) >> np.uint64(32)
    return (high_half * np.uint64(size)) >> np.uint64(32)
