"""Tile coding, which turns continuous signals into a few active binary features.

Sutton and Barto (2018), "Reinforcement learning: an introduction", section 9.5.4.
http://incompleteideas.net/book/the-book-2nd.html

An *axis* is one signal within one group. In tiling k, a value y on axis a has the coordinate

    cₐₖ = ⌊tilesₐ·(y − lowₐ)/spanₐ + offsetₐₖ⌋

The number of the tile is originₖ + Σₐ strideₐ·cₐₖ, summed over the group's axes. Without hashing,
that is its feature's index. With hashing, the index is ⌊size·scramble(number)/2⁶⁴⌋, computed from
the upper 32 bits. Saved weights mean something only with the same tiles, so this must not change.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Saveable, Section, State
from nexting.compiled import entry_point, kernel, strict_helper
from nexting.errors import InputError
from nexting.features.sparse import Sparse
from nexting.state import Records, record_type
from nexting.vectors import LINE, if_less, load_line, store, whole_part

MAX_FEATURES = 2**31
MAX_TILES = 1_000_000
MAX_TILINGS = 4096
_MAX_OFFSETS = 2**22

AXIS = record_type(
    signal=np.int64,
    low=float,
    span=float,
    tiles=np.int64,
    wraps=bool,
    stride=np.uint64,  # What one tile along this axis adds to a tile's number.
    ends_group=bool,
)

Unsigned = NDArray[np.uint64]

_ROUNDS = tuple(
    (np.uint64(shift), np.uint64(factor))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
)
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2  # Its multiples, modulo 1, are spread evenly.


class Grids(NamedTuple):
    """All the tilings of a tile coder."""

    axes: Records  # [axis], of `AXIS`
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
    axes: Records,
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


class TileCoder(Saveable):
    """Cover the signals' ranges with several offset grids, and find a point's tile in each.

    The same settings give the same indices on every run and machine.

    Args:
        ranges: Each signal's `(low, high)`. Values outside fall in the edge tiles.
        tiles: Tiles across a range, for all signals or for each. A tile is that fraction of the
            range wide, however many tilings there are.
        tilings: Grids for each group. A row activates one tile in each.
        size: Hash the tiles into this many features. Without it, each tile has its own.
        bias: Add a last feature that is always on.
        wrap: Signals whose two ends meet, such as angles: a bool for all or for each, or a list
            of signal numbers.
        groups: Lists of signal numbers, each tiled separately. By default there is one group.

    Examples:
        >>> tiles = TileCoder([(0, 1), (-5, 5)], tiles=4, tilings=2)
        >>> tiles.n_features
        51
        >>> tiles([0.3, 0.0])
        Sparse([11, 36, 50])
    """

    def __init__(
        self,
        ranges: ArrayLike,
        tiles: int | Sequence[int] = 10,
        tilings: int = 8,
        *,
        size: int | None = None,
        bias: bool = True,
        wrap: bool | Sequence[bool] | Sequence[int] = False,
        groups: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self._ranges = _checked_ranges(ranges)
        n_signals = len(self._ranges)
        self._tiles = _checked_tiles(tiles, n_signals)
        self._tilings = checks.whole_number("tilings", tilings, 1, MAX_TILINGS)
        self._size = 0 if size is None else checks.whole_number("size", size, 1, MAX_FEATURES)
        self._bias = checks.flag("bias", bias)
        self._wrap = _checked_wrap(wrap, n_signals)
        self._groups = _checked_groups(groups, n_signals)
        if sum(map(len, self._groups)) * self._tilings > _MAX_OFFSETS:
            raise InputError(f"signals × tilings is past the limit of {_MAX_OFFSETS:,}; use fewer")
        self._number_tiles()

    @property
    def n_features(self) -> int:
        """How many features there are, the bias included."""
        return self._n_tiles + self._bias

    def __call__(self, x: ArrayLike) -> Sparse:
        """The active features for one row of signals, or for each row of a `(T, signals)` block."""
        signals = checks.floats("x", x)
        n_signals = len(self._ranges)
        if signals.ndim > 2 or (signals.shape[-1] if signals.ndim else 1) != n_signals:
            raise InputError(f"x has shape {signals.shape}; a row needs {n_signals} signals")
        out = np.empty((*signals.shape[:-1], self._n_active), np.int64)
        all_finite = tile_finder()(signals.ravel(), n_signals, *self._grids, out.ravel())
        if not all_finite:
            checks.finite("x", signals)
        return Sparse._unchecked(out)

    def _unchecked(self, points: Floats) -> Ints:
        """The active features of finite points, `[row, active]`. It only calls a kernel."""
        out = np.empty((len(points), self._n_active), np.int64)
        find_tiles(points.ravel(), len(self._ranges), *self._grids, out.ravel())
        return out

    def _number_tiles(self) -> None:
        """Give each axis its stride, and each tiling its origin. `tilings` defines them."""
        axes = np.zeros(sum(map(len, self._groups)), AXIS)
        axes["signal"] = np.concatenate(self._groups)
        low, high = self._ranges[axes["signal"]].T
        axes["low"] = low
        axes["span"] = high - low
        axes["tiles"] = np.take(self._tiles, axes["signal"])
        axes["wraps"] = self._wrap[axes["signal"]]
        axes["ends_group"] = [signal == group[-1] for group in self._groups for signal in group]
        if self._size:
            strides, origins = hash_keys(len(axes), len(self._groups) * self._tilings)
            self._n_tiles = self._size
        else:
            strides, origins, self._n_tiles = self._consecutive_numbers()
        axes["stride"] = strides
        all_offsets = offsets(max(map(len, self._groups)), self._tilings)
        self._grids = Grids(
            axes=axes,
            offsets=np.concatenate([all_offsets[: len(group)] for group in self._groups]),
            origins=origins,
            size=self._size,
            bias=self._n_tiles if self._bias else -1,
        )
        self._n_active = len(origins) + self._bias

    def _consecutive_numbers(self) -> tuple[Unsigned, Unsigned, int]:
        """The strides and origins that give each tile its own number, and the number of tiles."""
        strides = []
        origins = []
        n_tiles = 0
        for group in self._groups:
            tiles_in_grid = 1
            for signal in group:
                strides.append(tiles_in_grid)
                # An offset grid needs one more tile to cover the range, unless the signal wraps.
                needs_extra_tile = self._tilings > 1 and not self._wrap[signal]
                tiles_in_grid *= self._tiles[signal] + int(needs_extra_tile)
            origins += [n_tiles + tiling * tiles_in_grid for tiling in range(self._tilings)]
            n_tiles += self._tilings * tiles_in_grid
        if n_tiles > MAX_FEATURES:
            raise InputError(
                f"about 1e{math.log10(n_tiles):.0f} tiles is past the limit of {MAX_FEATURES:,}; "
                "hash them with size=, or split the signals with groups="
            )
        return np.array(strides, np.uint64), np.array(origins, np.uint64), n_tiles

    def _state(self) -> State:
        return {
            "ranges": self._ranges,
            "tiles": self._tiles,
            "tilings": self._tilings,
            "size": self._size or None,
            "bias": self._bias,
            "wrap": self._wrap,
            "groups": self._groups,
        }

    @classmethod
    def _restore(cls, state: Section) -> Self:
        options = {name: state.value(name) for name in ("ranges", "tiles", "tilings", "size")}
        return cls(
            **options,
            bias=state.value("bias", bool),
            wrap=state.value("wrap"),
            groups=state.value("groups"),
        )


def _checked_ranges(ranges: ArrayLike) -> Floats:
    pairs = checks.floats("ranges", ranges).copy()
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise InputError(f"ranges has shape {pairs.shape}; give one (low, high) for each signal")
    for signal, (low, high) in enumerate(pairs.tolist()):
        if not 0 < high - low < math.inf:
            raise InputError(
                f"signal {signal} has range ({low:g}, {high:g}); give finite ends with low < high"
            )
    return pairs


def _checked_tiles(tiles: object, n_signals: int) -> list[int]:
    counts = list(tiles) if checks.is_many(tiles) else [tiles] * n_signals
    if len(counts) != n_signals:
        raise InputError(f"tiles has {len(counts)} entries; give one, or one for each signal")
    return [checks.whole_number("tiles", count, 1, MAX_TILES) for count in counts]


def _checked_wrap(wrap: object, n_signals: int) -> Bools:
    wrap = list(wrap) if checks.is_many(wrap) else wrap
    entries = wrap if isinstance(wrap, list) else [wrap] * n_signals
    if not entries or not all(isinstance(entry, bool | np.bool_) for entry in entries):
        return np.isin(np.arange(n_signals), _signal_numbers("wrap", wrap, n_signals))
    if len(entries) != n_signals:
        raise InputError(f"wrap has {len(entries)} entries; give one, or one for each signal")
    return np.array(entries)


def _checked_groups(groups: object, n_signals: int) -> list[list[int]]:
    if groups is None:
        return [list(range(n_signals))]
    given = groups if checks.is_many(groups) else []
    lists = [_signal_numbers("a group", group, n_signals) for group in given]
    if not lists or not all(0 < len(group) == len(set(group)) for group in lists):
        raise InputError(f"groups is {groups!r}; give lists of signal numbers, without repeats")
    return lists


def _signal_numbers(name: str, signals: object, n_signals: int) -> list[int]:
    if not checks.is_many(signals):
        raise InputError(f"{name} is {signals!r}; give a list of signal numbers")
    return [checks.whole_number(f"a signal in {name}", s, 0, n_signals - 1) for s in signals]
