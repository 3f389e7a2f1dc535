"""Where each tiling lies, and the compiled search for the tiles that hold a point."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints
from nexting.compiled import entry_point, kernel, strict_helper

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
"""One signal's part in one group."""

_GOLDEN = (math.sqrt(5) - 1) / 2


def offsets(n_signals: int, tilings: int) -> Floats:
    """Each signal's offset in each tiling, as a fraction of a tile.

    From one tiling to the next, the signals move by 1, 3, 5, … steps of 1/tilings (Miller and
    Glanz, 1996). Only moves coprime with the number of tilings visit every step, and they soon run
    out. Further signals visit the steps in a shuffled order, and are nudged if that is taken too.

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
            steps += signal * _GOLDEN % 1
        orders.append((0.0, *steps))
        taken.add(orders[-1])
    return np.array(orders[:n_signals], np.float64) / tilings


@strict_helper
def scramble(z: Any) -> Any:
    """The SplitMix64 finaliser (Steele, Lea and Flood, 2014), on unsigned 64-bit integers."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@strict_helper
def _position(axis: Any, value: float) -> float:
    """How many tiles from the low end a value lies, short of the high end."""
    fraction = (value - axis.low) / axis.span
    if axis.wraps:
        fraction -= np.floor(fraction)
    return float(min(fraction, 1 - 1e-12) * axis.tiles) if fraction > 0 else 0.0


@functools.cache
def tile_finder() -> Callable[..., bool]:
    """`_find_tiles`, ready to be called at half the usual cost."""
    grids = np.empty(0, AXIS), np.empty((0, 0)), np.empty(0, np.uint64), 0, 0
    return entry_point(_find_tiles, np.empty(0), 0, *grids, np.empty(0, np.int64))


@kernel
def _find_tiles(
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
    tilings, n_active = shifts.shape[1], len(origins) + (bias >= 0)
    finite = True
    for t in range(len(x) // n_signals):
        row, numbers = x[t * n_signals :], out.view(np.uint64)[t * n_active :]
        for signal in range(n_signals):
            finite &= abs(row[signal]) < np.inf
        numbers[n_active - 1] = bias
        for k in range(len(origins)):
            numbers[k] = origins[k]
        first = np.uint64(0)
        for a in range(len(axes)):
            axis = axes[a]
            position, stride = _position(axis, row[axis["signal"]]), axis["stride"]
            beyond = axis["tiles"] if axis["wraps"] else -1
            for k in range(tilings):
                tile = int(position + shifts[a, k])
                numbers[first + np.uint64(k)] += np.uint64(tile * (tile != beyond)) * stride
            first += np.uint64(tilings * axis["ends_group"])
        for k in range(len(origins) if size else 0):
            high_half = scramble(numbers[k]) >> np.uint64(32)
            numbers[k] = (high_half * np.uint64(size)) >> np.uint64(32)
    return finite
