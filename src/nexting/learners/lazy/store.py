"""A learner's arrays: their layout, their plain form, and what a checkpoint holds of them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints, aligned_zeros
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.learners.arguments import Settings
from nexting.learners.lazy.kernels import Arrays
from nexting.learners.lazy.panel import (
    LASTING,
    LASTING_OF_WEIGHTS,
    LIVE,
    MAX_WIDTH,
    SCALARS,
    VISITED,
)
from nexting.learners.lazy.row_pairs import ROW_PAIR, room_for
from nexting.state import restore, stored
from nexting.vectors import LINE

_PANEL_OVERHEAD = 16  # columns: a panel's fixed cost is about that of so many more.
_WIDTHS = (1, 2, 3, 4, *range(LINE, MAX_WIDTH + 1, LINE))  # Wide panels take whole cache lines.


class _Entries(NamedTuple):
    indices: Ints
    values: Floats


def _lay_out(settings: Settings) -> tuple[list[Ints], int, int]:
    """Each panel's predictions, and how many columns the weights and the traces of a panel have.

    A panel has one shared trace, unless so few share one that a trace each is cheaper. It folds as
    often as its shortest trace needs, and keeps features live for as long as its longest trace
    needs. So predictions are sorted by γλ. The cut depends on the settings, never on the threads.
    """
    decay = (settings.rates["gamma"] * settings.rates["lam"])[0]
    order = np.lexsort((settings.trace_of, decay))
    shared_cost, shared_width = _cheapest_width(np.bincount(settings.trace_of), n_matrices=1)
    own_cost, own_width = _cheapest_width(np.array([len(order)]), n_matrices=2)
    if own_cost < shared_cost:
        return _cut(order, own_width), own_width, own_width
    groups = np.split(order, np.flatnonzero(np.diff(settings.trace_of[order])) + 1)
    panels = [panel for group in groups for panel in _cut(group, shared_width)]
    return panels, shared_width, 1


def _cheapest_width(group_sizes: Ints, n_matrices: int) -> tuple[int, int]:
    """The least cost of cutting these groups into panels, and the width that has it."""

    def cost(width: int) -> int:
        n_panels = int(np.ceil(group_sizes / width).sum())
        return n_panels * (n_matrices * width + _PANEL_OVERHEAD)

    return min((cost(width), width) for width in _WIDTHS)


def _cut(members: Ints, width: int) -> list[Ints]:
    return np.split(members, range(width, len(members), width))


class Store:
    """Owns a `Arrays`. Every page is written at once, so that no step waits for a page fault.

    Attributes:
        arrays: The memory as a plain tuple, for the kernels.
        panels: Each panel's predictions.
    """

    def __init__(self, settings: Settings, auxiliary: bool, weights: Floats) -> None:
        self.panels, width, trace_width = _lay_out(settings)
        n_panels = len(self.panels)
        n_vectors = 2 if auxiliary else 1
        n_features = self._n_features = settings.n_features
        scalars = aligned_zeros((n_panels,), SCALARS)
        self.memory = Arrays(
            scalars=scalars,
            weights=aligned_zeros((n_panels, n_vectors, n_features, width)),
            traces=aligned_zeros((n_panels, n_features, trace_width)),
            features=aligned_zeros((n_panels, n_vectors, n_features + 1), np.uint32),
            is_listed=aligned_zeros((n_panels, n_vectors, n_features), bool),
            pairs=np.zeros(2, ROW_PAIR),
            indices=np.zeros(1, np.uint32),
            values=np.zeros(1),
            latest=aligned_zeros((n_features,), np.uint32),
        )
        self.arrays = tuple(self.memory)
        self._panel_of = np.empty(settings.n_predictions, np.int64)
        self._column_of = np.empty(settings.n_predictions, np.int64)
        for index, members in enumerate(self.panels):
            self._panel_of[members] = index
            self._column_of[members] = range(len(members))
            scalars["width"][index] = len(members)
            scalars["members"][index, : len(members)] = members
            scalars["is_consecutive"][index] = (np.diff(members) == 1).all()
        scalars["g"] = 1.0
        scalars["h"]["s"] = 1.0
        if weights.any():
            self.memory.weights[self._panel_of, 0, :, self._column_of] = weights

    def make_room(self, n_rows: int, n_entries: int) -> None:
        """Grow the buffer and the row pairs, if needed, for rows with `n_entries` in all."""
        memory = self.memory
        last = memory.pairs[0]
        needed = room_for(n_entries, int(last["next_end"] - last["next_start"]))
        if needed > len(memory.indices):
            memory = memory._replace(
                indices=_grown(memory.indices, needed), values=_grown(memory.values, needed)
            )
        if n_rows >= len(memory.pairs):
            memory = memory._replace(pairs=_grown(memory.pairs, n_rows + 1))
        self.memory = memory
        self.arrays = tuple(memory)

    def per_prediction(self, field: Floats) -> Floats:
        """A copy of a field of `SCALARS`, with a value for each prediction."""
        return field[self._panel_of, self._column_of]

    def weights(self) -> Floats:
        """w = ŵ + S·ê + U·x, as [prediction, feature]."""
        memory = self.memory
        plain = np.empty((len(self._panel_of), self._n_features))
        indices, values = self._current_row()
        with np.errstate(all="ignore"):  # A diverged prediction holds infinities.
            for index, members in enumerate(self.panels):
                scalars = memory.scalars[index]
                columns = memory.weights[index, 0].copy()
                width = columns.shape[1]
                live = memory.features[index, LIVE, : scalars["n_listed"][LIVE]]
                columns[live] += scalars["w"]["S"][:width] * memory.traces[index, live]
                columns[indices] += np.outer(values, scalars["w"]["U"][:width])
                plain[members] = columns.T[: len(members)]
        return plain

    # A checkpoint holds the lazy form itself, which makes resuming exact to the bit.

    def state(self) -> State:
        """What a checkpoint stores."""
        return stored(self._tree() | {"x": self._current_row()})

    def load_state(self, section: Section, finite: bool) -> None:
        """Fill a new store from a `state`. `finite` is False after divergence."""
        tree = self._tree()
        restore(tree, section, finite)
        for name, field in self._lasting_scalars().items():
            field[self._panel_of, self._column_of] = tree[name]
        x = section.section("x")
        indices = x.array("indices", (None,), np.int64, low=0, high=self._n_features - 1)
        self._set_current_row(indices, x.array("values", indices.shape))
        self._list_features()

    def _tree(self) -> State:
        """The arrays whose shapes the settings fix. Only those for each prediction are copies."""
        memory = self.memory
        lasting = self._lasting_scalars()
        return {
            "weights": memory.weights,
            "traces": memory.traces,
            "age": memory.scalars["age"],
            **{name: self.per_prediction(field) for name, field in lasting.items()},
            "pair": memory.pairs[:1],
        }

    def _lasting_scalars(self) -> dict[str, Floats]:
        """The fields of `SCALARS` that last from one step to the next."""
        scalars = self.memory.scalars
        fields = {name: scalars[name] for name in LASTING}
        for vector in ("w", "h"):
            fields |= {f"{vector}.{name}": scalars[vector][name] for name in LASTING_OF_WEIGHTS}
        return fields

    def _list_features(self) -> None:
        memory = self.memory
        memory.is_listed[:] = np.expand_dims(memory.traces.any(axis=2), 1)
        memory.is_listed[:, VISITED:] |= memory.weights[:, 1:].any(axis=3)
        memory.scalars["n_listed"] = memory.is_listed.sum(axis=2)
        for place in np.ndindex(memory.is_listed.shape[:2]):
            features = np.flatnonzero(memory.is_listed[place])
            memory.features[place][: len(features)] = features

    def _current_row(self) -> _Entries:
        last = self.memory.pairs[0]
        span = slice(last["next_start"], last["next_end"])
        return _Entries(self.memory.indices[span].astype(np.int64), self.memory.values[span])

    def _set_current_row(self, indices: Ints, values: Floats) -> None:
        length = len(indices)
        if len(np.unique(indices)) != length:
            raise InputError("it lists a feature twice")
        self.make_room(1, length)
        self.memory.indices[:length] = indices
        self.memory.values[:length] = values
        self.memory.latest[indices] = range(length)
        last = self.memory.pairs[0]
        last["next_end"] = length
        last["difference_end"] = length
        if last["next_is_dense"] and not np.array_equal(indices, np.arange(self._n_features)):
            raise InputError("its last row of features is marked as dense, but is not")


def _grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """A copy with a quarter more room than `length`."""
    return np.concatenate([array, np.zeros(length + length // 4 - len(array), array.dtype)])
