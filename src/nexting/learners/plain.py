"""What learners share that hold their weights as a plain array."""

from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.features.rows import Rows, entry
from nexting.learners.base import Learner


@helper
def probe(w: Floats, probes: Rows, targets: Floats, probed: Floats, k: int) -> None:
    """Fill column k of one row of a block's `probed`."""
    if len(targets):
        error = 0.0
        for q in range(len(targets)):
            error += (_product(w, probes, q) - targets[q]) ** 2
        probed[0, k] = error
    else:
        for q in range(len(probed)):
            probed[q, k] = _product(w, probes, q)


@helper
def _product(w: Floats, rows: Rows, t: int) -> float:
    total = 0.0
    for place in range(rows.bounds[t], rows.bounds[t + 1]):
        i, value = entry(rows.indices, rows.values, rows.bounds[t], place)
        total += value * w[i]
    return total


@kernel
def _predict(weights: Floats, rows: tuple[Any, ...], out: Floats) -> None:
    for k in range(len(weights)):
        for t in range(len(out)):
            out[t, k] = _product(weights[k], Rows(*rows), t)


class PlainLearner(Learner):
    """Keeps `_w` as [prediction, feature], and each prediction's last TD error in `_delta`."""

    def _reset(self, weights: Floats) -> None:
        self._w, self._delta = weights.copy(), np.zeros(len(weights))

    def _read(self, rows: Rows, out: Floats) -> None:
        _predict(self._w, tuple(rows), out)

    def _plain_weights(self) -> Floats:
        return self._w.copy()

    def _td_errors(self) -> Floats:
        return self._delta

    def _memory(self) -> State:
        return {"td_error": self._delta}

    def _recall(self, memory: Section, finite: bool) -> None:
        self._delta[:] = memory.array("td_error", self._delta.shape, finite=finite)
