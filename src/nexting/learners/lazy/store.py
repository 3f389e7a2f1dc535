"""A bank's arrays: making them, reading plain vectors from them, and checkpointing them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints, aligned_zeros
from nexting.checkpoint import Section, State
from nexting.errors import InputError
from nexting.learners.lazy.driver import Memory
from nexting.learners.lazy.folding import FOLD_EVERY
from nexting.learners.lazy.layout import Layout
from nexting.learners.lazy.moves import LONGEST_STREAK, MOVE, room_for
from nexting.learners.lazy.panel import SCALARS
from nexting.learners.settings import Settings

_LAZY_VERSION = 1
_PLAIN_SCALARS = {
    "td_error": "delta", "v": "w.at_x", "v_old": "v_old", "e_x": "e_x", "h_x": "h.at_x",
    "gamma": "gamma", "lam": "lam", "interest": "interest",
    "carried_0": "carried_0", "carried_1": "carried_1",
}  # fmt: skip
_LAZY_SCALARS = ("g", "E", "w.S", "w.U", "h.s", "h.S", "h.U")


class Store:
    """Owns a `Memory`. Its pages are touched at once, so that no step waits for the system."""

    def __init__(
        self, settings: Settings, layout: Layout, auxiliary: bool, weights: Floats
    ) -> None:
        self.settings, self.layout, self.auxiliary = settings, layout, auxiliary
        count, n = len(self.layout.panels), settings.n_features
        self.memory = Memory(
            scalars=aligned_zeros((count,), SCALARS),
            weights=aligned_zeros((count, 1 + auxiliary, n, self.layout.width)),
            traces=aligned_zeros((count, n, self.layout.trace_width)),
            lists=np.full((count, 2, n), 0, np.uint32),
            moves=np.zeros(2, MOVE),
            indices=np.zeros(1, np.uint32),
            values=np.zeros(1),
            slot=np.full(n, 0, np.uint32),
        )
        self._panel_of, self._column_of = np.empty((2, settings.n_predictions), np.int64)
        for index, members in enumerate(self.layout.panels):
            self._panel_of[members], self._column_of[members] = index, range(len(members))
            self.memory.scalars["width"][index] = len(members)
            self.memory.scalars["member"][index, : len(members)] = members
            self.memory.scalars["in_order"][index] = (np.diff(members) == 1).all()
        self._field("g")[:] = self._field("h.s")[:] = 1.0
        self._set_vectors(0, weights)
        self.arrays = tuple(self.memory)

    def make_room(self, n_rows: int, n_entries: int) -> None:
        """Grow the pool and the moves, if need be, to plan so many rows and entries."""
        memory, last = self.memory, self.memory.moves[0]
        needed = room_for(n_entries, int(last["end"] - last["first"]))
        if needed > len(memory.indices):
            memory = memory._replace(
                indices=_grown(memory.indices, needed), values=_grown(memory.values, needed)
            )
        if n_rows >= len(memory.moves):
            memory = memory._replace(moves=_grown(memory.moves, n_rows + 1))
        self.memory, self.arrays = memory, tuple(memory)

    def scalar(self, name: str) -> Floats:
        """One of `SCALARS`, for each prediction."""
        values: Floats = self._field(name)[self._panel_of, self._column_of]
        return values

    def vectors(self, layer: int) -> Floats:
        """Plain w (layer 0) or h (layer 1), as [prediction, feature]."""
        plain = np.empty((self.settings.n_predictions, self.settings.n_features))
        indices, values = self._last_row()
        scalars = self.memory.scalars["wh"[layer]]
        with np.errstate(all="ignore"):  # A diverged prediction holds infinities.
            for index, members in enumerate(self.layout.panels):
                s, S, U = (scalars[name][index, : self.layout.width] for name in "sSU")
                columns = self.memory.weights[index, layer] * (s if layer else 1.0)
                live = self.memory.lists[index, 0, : self.memory.scalars["n_live"][index]]
                columns[live] += S * self.memory.traces[index, live]
                columns[indices] += np.outer(values, U)
                plain[members] = columns.T[: len(members)]
        return plain

    def state(self) -> State:
        """Plain vectors and scalars, and the lazy form that makes resuming exact to the bit."""
        (indices, values), memory, last = self._last_row(), self.memory, self.memory.moves[0]
        known = np.arange(self.settings.n_features) < memory.scalars["n_known"][:, None]
        return {
            "traces": self._plain_traces(),
            "h": self.vectors(1) if self.auxiliary else None,
            "x_indices": indices,
            "x_values": values,
            **{key: self.scalar(name) for key, name in _PLAIN_SCALARS.items()},
            "lazy": {
                "version": _LAZY_VERSION,
                "panel_of": self._panel_of,
                "weights": memory.weights,
                "traces": memory.traces,
                "order": memory.lists[:, 0][known],
                **{name: memory.scalars[name] for name in ("n_live", "n_known", "age")},
                **{name: last[name].item() for name in ("streak", "binary", "whole", "next_next")},
                **{name: self.scalar(name) for name in _LAZY_SCALARS},
            },
        }

    def restore(self, state: Section, finite: bool) -> None:
        """Take up a state, given the plain weights already. `finite` is False after divergence."""
        shape = (self.settings.n_predictions,)
        for key, name in _PLAIN_SCALARS.items():
            self._set_scalar(name, state.array(key, shape, finite=finite))
        indices = self._features(state, "x_indices")
        self._set_last_row(_distinct(indices), state.array("x_values", indices.shape))
        lazy = state.section("lazy") if "lazy" in state else None
        if lazy and self._fits(lazy):
            self._restore_lazy(lazy, finite)
        else:
            self._restore_plain(state, finite)

    def _fits(self, lazy: Section) -> bool:
        return (
            lazy.integer("version") == _LAZY_VERSION
            and lazy.value("weights", np.ndarray).shape == self.memory.weights.shape
            and np.array_equal(lazy.value("panel_of", np.ndarray), self._panel_of)
        )

    def _restore_lazy(self, lazy: Section, finite: bool) -> None:
        memory, n = self.memory, self.settings.n_features
        memory.weights[:] = lazy.array("weights", memory.weights.shape, finite=finite)
        memory.traces[:] = lazy.array("traces", memory.traces.shape, finite=finite)
        for name in _LAZY_SCALARS:
            self._set_scalar(name, lazy.array(name, self._panel_of.shape, finite=finite))
        n_live, n_known, memory.scalars["age"] = (
            lazy.array(name, memory.scalars.shape, np.int64, low=0, high=high)
            for name, high in (("n_live", n), ("n_known", n), ("age", FOLD_EVERY))
        )
        order, last = self._features(lazy, "order"), memory.moves[0]
        whole = lazy.value("whole", bool)
        in_order = np.array_equal(self._last_row()[0], np.arange(n)) if whole else True
        if len(order) != n_known.sum() or (n_live > n_known).any() or not in_order:
            raise InputError("its lists of features do not fit together")
        for index, known in enumerate(np.split(order, n_known.cumsum()[:-1])):
            self._set_lists(index, _distinct(known), n_live[index])
        last["streak"] = lazy.integer("streak", 0, LONGEST_STREAK)
        last["binary"], last["whole"] = lazy.value("binary", bool), whole
        last["next_next"] = lazy.value("next_next", float)

    def _restore_plain(self, state: Section, finite: bool) -> None:
        settings, memory = self.settings, self.memory
        traces = state.array("traces", (len(settings.first_on), settings.n_features), finite=finite)
        if self.auxiliary:
            shape = (settings.n_predictions, settings.n_features)
            self._set_vectors(1, state.array("h", shape, finite=finite))
        for index, members in enumerate(self.layout.panels):
            own = traces[settings.trace_of[members[: self.layout.trace_width]]]
            memory.traces[index, :, : len(own)] = own.T
            live = np.flatnonzero(own.any(axis=0) | memory.weights[index, 1:].any(axis=(0, 2)))
            self._set_lists(index, live, len(live))

    def _plain_traces(self) -> Floats:
        leaders, (indices, values) = self.settings.first_on, self._last_row()
        columns = np.minimum(self._column_of[leaders], self.layout.trace_width - 1)
        with np.errstate(all="ignore"):
            traces: Floats = self.memory.traces[self._panel_of[leaders], :, columns]
            traces *= self.scalar("g")[leaders, None]
            traces[:, indices] += np.outer(self.scalar("E")[leaders], values)
        return traces

    def _field(self, name: str) -> NDArray[Any]:
        vector, _, field = name.rpartition(".")
        return (self.memory.scalars[vector] if vector else self.memory.scalars)[field]

    def _set_scalar(self, name: str, values: Floats) -> None:
        self._field(name)[self._panel_of, self._column_of] = values

    def _set_vectors(self, layer: int, plain: Floats) -> None:
        if plain.any():
            self.memory.weights[self._panel_of, layer, :, self._column_of] = plain

    def _set_lists(self, index: int, known: Ints, n_live: int) -> None:
        order, place = self.memory.lists[index]
        order[: len(known)], place[known] = known, np.arange(len(known)) + 1
        self.memory.scalars["n_known"][index] = len(known)
        self.memory.scalars["n_live"][index] = n_live

    def _last_row(self) -> tuple[Ints, Floats]:
        span = slice(self.memory.moves["first"][0], self.memory.moves["end"][0])
        return self.memory.indices[span].astype(np.int64), self.memory.values[span]

    def _set_last_row(self, indices: Ints, values: Floats) -> None:
        self.make_room(1, len(indices))
        memory, last, end = self.memory, self.memory.moves[0], len(indices)
        memory.indices[:end], memory.values[:end], memory.slot[indices] = (
            indices,
            values,
            range(end),
        )
        last["end"], last["changes_end"], last["next_next"] = end, end, np.square(values).sum()

    def _features(self, state: Section, key: str) -> Ints:
        return state.array(key, (None,), np.int64, low=0, high=self.settings.n_features - 1)


def _grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    return np.concatenate([array, np.zeros(length + length // 4 - len(array), array.dtype)])


def _distinct(features: Ints) -> Ints:
    if len(np.unique(features)) != len(features):
        raise InputError("it lists a feature twice")
    return features
