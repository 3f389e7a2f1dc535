"""A learner's arrays: their layout, their plain form, and what a checkpoint holds of them."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints, aligned_zeros
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.learners.arguments import Settings
from nexting.learners.lazy.kernels import Memory
from nexting.learners.lazy.panel import FOLD_EVERY, MAX_WIDTH, SCALARS
from nexting.learners.lazy.row_pairs import LONGEST_STREAK, ROW_PAIR, room_for
from nexting.vectors import LINE

_PANEL_OVERHEAD = 16  # columns: a panel's fixed cost is about that of so many more.
_WIDTHS = (1, 2, 3, 4, *range(LINE, MAX_WIDTH + 1, LINE))  # Wide panels take whole cache lines.


class Layout(NamedTuple):
    """Each panel's predictions, and how many columns its weights and its traces have."""

    panels: list[Ints]
    width: int
    trace_width: int


def lay_out(settings: Settings) -> Layout:
    """Give each panel one shared trace, unless so few share one that a trace each is cheaper.

    A panel folds as often as its shortest trace needs, and keeps features live for as long as its
    longest trace needs. So predictions are sorted by γλ.
    """
    decay = (settings.rates["gamma"] * settings.rates["lam"])[0]
    order = np.lexsort((settings.trace_of, decay))
    shared_cost, shared_width = _cheapest_width(np.bincount(settings.trace_of), n_matrices=1)
    own_cost, own_width = _cheapest_width(np.array([len(order)]), n_matrices=2)
    if own_cost < shared_cost:
        return Layout(_cut(order, own_width), own_width, trace_width=own_width)
    groups = np.split(order, np.flatnonzero(np.diff(settings.trace_of[order])) + 1)
    panels = [panel for group in groups for panel in _cut(group, shared_width)]
    return Layout(panels, shared_width, trace_width=1)


def _cheapest_width(group_sizes: Ints, n_matrices: int) -> tuple[int, int]:
    """The least cost of cutting these groups into panels, and the width that has it."""

    def cost(width: int) -> int:
        n_panels = int(np.ceil(group_sizes / width).sum())
        return n_panels * (n_matrices * width + _PANEL_OVERHEAD)

    return min((cost(width), width) for width in _WIDTHS)


def _cut(members: Ints, width: int) -> list[Ints]:
    return np.split(members, range(width, len(members), width))


Vector = Literal["w", "h"]
_LAYER = {"w": 0, "h": 1}


class Store:
    """Owns a `Memory`. Every page is written at once, so that no step waits for a page fault.

    Attributes:
        arrays: The memory as a plain tuple, for the kernels.
        panel_of: Each prediction's panel.
        column_of: Each prediction's column in its panel.
    """

    def __init__(
        self, settings: Settings, layout: Layout, auxiliary: bool, weights: Floats
    ) -> None:
        self.settings = settings
        self.layout = layout
        self.auxiliary = auxiliary
        n_panels = len(layout.panels)
        n_features = settings.n_features
        self.memory = Memory(
            scalars=aligned_zeros((n_panels,), SCALARS),
            weights=aligned_zeros((n_panels, 2 if auxiliary else 1, n_features, layout.width)),
            traces=aligned_zeros((n_panels, n_features, layout.trace_width)),
            features=aligned_zeros((n_panels, n_features), np.uint32),
            ranks=aligned_zeros((n_panels, n_features), np.uint32),
            pairs=np.zeros(2, ROW_PAIR),
            indices=np.zeros(1, np.uint32),
            values=np.zeros(1),
            latest=aligned_zeros((n_features,), np.uint32),
        )
        self.arrays = tuple(self.memory)
        self.panel_of = np.empty(settings.n_predictions, np.int64)
        self.column_of = np.empty(settings.n_predictions, np.int64)
        for index, members in enumerate(layout.panels):
            self.panel_of[members] = index
            self.column_of[members] = range(len(members))
            self._field("width")[index] = len(members)
            self._field("members")[index, : len(members)] = members
            self._field("is_consecutive")[index] = (np.diff(members) == 1).all()
        self._field("g")[:] = 1.0
        self._field("h.s")[:] = 1.0
        self.set_vectors("w", weights)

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

    def scalar(self, name: str) -> Floats:
        """A field of `SCALARS`, such as `"g"` or `"w.S"`, for each prediction."""
        values: Floats = self._field(name)[self.panel_of, self.column_of]
        return values

    def set_scalar(self, name: str, values: Floats) -> None:
        """Assign to what `scalar` reads."""
        self._field(name)[self.panel_of, self.column_of] = values

    def vectors(self, vector: Vector) -> Floats:
        """Plain w or h, as [prediction, feature]."""
        memory = self.memory
        plain = np.empty((self.settings.n_predictions, self.settings.n_features))
        indices, values = self.current_row()
        with np.errstate(all="ignore"):  # A diverged prediction holds infinities.
            for index, members in enumerate(self.layout.panels):
                scalars = memory.scalars[index][vector]
                used = slice(self.layout.width)
                s = scalars["s"][used] if vector == "h" else 1.0
                live = memory.features[index, : memory.scalars["n_live"][index]]
                columns = memory.weights[index, _LAYER[vector]] * s
                columns[live] += scalars["S"][used] * memory.traces[index, live]
                columns[indices] += np.outer(values, scalars["U"][used])
                plain[members] = columns.T[: len(members)]
        return plain

    def set_vectors(self, vector: Vector, plain: Floats) -> None:
        """Set w or h in a new store."""
        if plain.any():
            self.memory.weights[self.panel_of, _LAYER[vector], :, self.column_of] = plain

    def traces(self) -> Floats:
        """Plain e, as [trace, feature]."""
        owners = self.settings.first_user
        indices, values = self.current_row()
        columns = np.minimum(self.column_of[owners], self.layout.trace_width - 1)
        with np.errstate(all="ignore"):
            traces: Floats = self.memory.traces[self.panel_of[owners], :, columns]
            traces *= self.scalar("g")[owners, None]
            traces[:, indices] += np.outer(self.scalar("E")[owners], values)
        return traces

    def set_traces(self, traces: Floats) -> None:
        """Set e in a new store, after h."""
        memory = self.memory
        for index, members in enumerate(self.layout.panels):
            own = traces[self.settings.trace_of[members[: self.layout.trace_width]]]
            memory.traces[index, :, : len(own)] = own.T
            has_h = memory.weights[index, _LAYER["h"] :].any(axis=(0, 2))
            live = np.flatnonzero(own.any(axis=0) | has_h)
            self.set_features(index, live, len(live))

    def set_features(self, index: int, known: Ints, n_live: int) -> None:
        """Set a panel's list of features in a new store. The first `n_live` are live."""
        self.memory.features[index, : len(known)] = known
        self.memory.ranks[index, known] = np.arange(len(known)) + 1
        self._field("n_known")[index] = len(known)
        self._field("n_live")[index] = n_live

    def current_row(self) -> tuple[Ints, Floats]:
        """The indices and values of x."""
        last = self.memory.pairs[0]
        span = slice(last["next_start"], last["next_end"])
        return self.memory.indices[span].astype(np.int64), self.memory.values[span]

    def set_current_row(self, indices: Ints, values: Floats) -> None:
        """Set x in a new store. The indices must be distinct."""
        length = len(indices)
        self.make_room(1, length)
        self.memory.indices[:length] = indices
        self.memory.values[:length] = values
        self.memory.latest[indices] = range(length)
        last = self.memory.pairs[0]
        last["next_end"] = length
        last["difference_end"] = length
        last["next_next"] = np.square(values).sum()

    def _field(self, name: str) -> NDArray[Any]:
        field: NDArray[Any] = self.memory.scalars
        for part in name.split("."):
            field = field[part]
        return field


def _grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """A copy with a quarter more room than `length`."""
    return np.concatenate([array, np.zeros(length + length // 4 - len(array), array.dtype)])


_LAZY_VERSION = 1
_PLAIN_SCALARS = {  # The key in a checkpoint, and the field of `SCALARS`.
    "td_error": "delta",
    "v": "w.at_x",
    "v_old": "v_old",
    "e_x": "e_x",
    "h_x": "h.at_x",
    "gamma": "gamma",
    "lam": "lam",
    "interest": "interest",
    "carried_0": "carried_0",
    "carried_1": "carried_1",
}
_LAZY_SCALARS = ("g", "E", "w.S", "w.U", "h.s", "h.S", "h.U")


def state(store: Store) -> State:
    """Everything but the plain weights, which every learner stores."""
    indices, values = store.current_row()
    return {
        "traces": store.traces(),
        "h": store.vectors("h") if store.auxiliary else None,
        "x_indices": indices,
        "x_values": values,
        **{key: store.scalar(name) for key, name in _PLAIN_SCALARS.items()},
        "lazy": _lazy_state(store),
    }


def load_state(store: Store, stored: Section, finite: bool) -> None:
    """Fill a new store that has the plain weights already. `finite` is False after divergence."""
    settings = store.settings
    for key, name in _PLAIN_SCALARS.items():
        store.set_scalar(name, stored.array(key, (settings.n_predictions,), finite=finite))
    indices = _distinct(_features(store, stored, "x_indices"))
    store.set_current_row(indices, stored.array("x_values", indices.shape))
    if "lazy" in stored and _fits(store, stored.section("lazy")):
        _load_lazy_state(store, stored.section("lazy"), finite)
        return
    if store.auxiliary:
        shape = (settings.n_predictions, settings.n_features)
        store.set_vectors("h", stored.array("h", shape, finite=finite))
    shape = (settings.n_traces, settings.n_features)
    store.set_traces(stored.array("traces", shape, finite=finite))


def _lazy_state(store: Store) -> State:
    memory = store.memory
    last = memory.pairs[0]
    is_known = np.arange(store.settings.n_features) < memory.scalars["n_known"][:, None]
    return {
        "version": _LAZY_VERSION,
        "panel_of": store.panel_of,
        "weights": memory.weights,
        "traces": memory.traces,
        "order": memory.features[is_known],
        "n_live": memory.scalars["n_live"],
        "n_known": memory.scalars["n_known"],
        "age": memory.scalars["age"],
        "streak": last["streak"].item(),
        "binary": last["next_is_binary"].item(),
        "whole": last["next_is_dense"].item(),
        "next_next": last["next_next"].item(),
        **{name: store.scalar(name) for name in _LAZY_SCALARS},
    }


def _fits(store: Store, lazy: Section) -> bool:
    return (
        lazy.integer("version") == _LAZY_VERSION
        and lazy.value("weights", np.ndarray).shape == store.memory.weights.shape
        and np.array_equal(lazy.value("panel_of", np.ndarray), store.panel_of)
    )


def _load_lazy_state(store: Store, lazy: Section, finite: bool) -> None:
    memory = store.memory
    memory.weights[:] = lazy.array("weights", memory.weights.shape, finite=finite)
    memory.traces[:] = lazy.array("traces", memory.traces.shape, finite=finite)
    for name in _LAZY_SCALARS:
        store.set_scalar(name, lazy.array(name, store.panel_of.shape, finite=finite))
    memory.scalars["age"] = _counts(store, lazy, "age", FOLD_EVERY)
    _load_features(store, lazy)
    last = memory.pairs[0]
    last["streak"] = lazy.integer("streak", 0, LONGEST_STREAK)
    last["next_is_binary"] = lazy.value("binary", bool)
    last["next_is_dense"] = lazy.value("whole", bool)
    last["next_next"] = lazy.value("next_next", float)
    if last["next_is_dense"] and not _can_be_dense(store):
        raise InputError("its last row of features is marked as dense, but is not")


def _can_be_dense(store: Store) -> bool:
    indices, _ = store.current_row()
    return np.array_equal(indices, np.arange(store.settings.n_features))


def _load_features(store: Store, lazy: Section) -> None:
    n_live = _counts(store, lazy, "n_live", store.settings.n_features)
    n_known = _counts(store, lazy, "n_known", store.settings.n_features)
    features = _features(store, lazy, "order")
    if len(features) != n_known.sum() or (n_live > n_known).any():
        raise InputError("its lists of features do not fit together")
    for index, known in enumerate(np.split(features, n_known.cumsum()[:-1])):
        store.set_features(index, _distinct(known), n_live[index])


def _counts(store: Store, lazy: Section, key: str, most: int) -> Ints:
    """One count for each panel."""
    return lazy.array(key, store.memory.scalars.shape, np.int64, low=0, high=most)


def _features(store: Store, stored: Section, key: str) -> Ints:
    return stored.array(key, (None,), np.int64, low=0, high=store.settings.n_features - 1)


def _distinct(features: Ints) -> Ints:
    if len(np.unique(features)) != len(features):
        raise InputError("it lists a feature twice")
    return features
