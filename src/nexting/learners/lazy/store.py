"""A learner's arrays: allocating them, and converting between the lazy form and plain vectors."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Floats, Ints, aligned_zeros
from nexting.learners.lazy.kernels import Memory
from nexting.learners.lazy.layout import Layout
from nexting.learners.lazy.panel import SCALARS
from nexting.learners.lazy.row_pairs import ROW_PAIR, room_for
from nexting.learners.settings import Settings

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
