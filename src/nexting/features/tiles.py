"""Tile coding, which turns continuous signals into a few active binary features.

Sutton and Barto (2018), "Reinforcement learning: an introduction", section 9.5.4.
http://incompleteideas.net/book/the-book-2nd.html
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Saveable, Section, State
from nexting.errors import InputError
from nexting.features.sparse import Sparse
from nexting.features.tilings import (
    AXIS,
    HASH_VERSION,
    Grids,
    Unsigned,
    find_tiles,
    hash_keys,
    offsets,
    tile_finder,
)

MAX_FEATURES = 2**31
MAX_TILES = 1_000_000
MAX_TILINGS = 4096
_MAX_OFFSETS = 2**22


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
            "hash_version": HASH_VERSION,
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
        state.integer("hash_version", HASH_VERSION, HASH_VERSION)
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
