"""The base class of learners that keep their weights in a plain array, not in the lazy form."""

from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.features.rows import Rows, entry
from nexting.learners.base import Learner


@helper
def probe(w: Floats, probes: Rows, targets: Floats, probed: Floats, k: int) -> None:
    """Fill in prediction k's part of one row of `Block.probed`, from its weights w."""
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
    """w times row t."""
    total = 0.0
    for place in range(rows.bounds[t], rows.bounds[t + 1]):
        i, value = entry(rows.indices, rows.values, rows.bounds[t], place)
        total += value * w[i]
    return total


@kernel
def _predict_rows(weights: Floats, plain_rows: tuple[Any, ...], out: Floats) -> None:
    rows = Rows(*plain_rows)
    for k in range(len(weights)):
        for t in range(len(out)):
            out[t, k] = _product(weights[k], rows, t)


class PlainLearner(Learner):
    """Keeps `_w` as [prediction, feature], and each prediction's last TD error in `_delta`."""

    def _reset(self, weights: Floats) -> None:
        self._w = weights.copy()
        self._delta = np.zeros(len(weights))

    def _predict(self, rows: Rows, out: Floats) -> None:
        _predict_rows(self._w, tuple(rows), out)

    def _plain_weights(self) -> Floats:
        return self._w.copy()

    def _td_errors(self) -> Floats:
        return self._delta

    def _extra_state(self) -> State:
        return {"td_error": self._delta}

    def _load_extra_state(self, stored: Section, finite: bool) -> None:
        self._delta[:] = stored.array("td_error", self._delta.shape, finite=finite)
