"""Ridge regression on the lag features and on what the neighbours found, with two penalties.

With x the features of a labelled tick and y its label, the sums forget with memory
m = min(8000, 200 + examples so far):

    A ← (1 − 1/m) A + x xᵀ,    b ← (1 − 1/m) b + x y

The weights solve (A + λ diag(v)) w = b, where v is each feature's variance. That equals a penalty
of λ on standardised features. The constant feature has no variance, so the intercept is free.

The sums take in examples a batch at a time. The two penalties take turns to be solved by Cholesky
factorisation, a few rows of the matrix at each example, so that no tick takes long.

Hoerl and Kennard (1970): https://doi.org/10.1080/00401706.1970.10488634
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats, aligned_zeros
from nexting.checkpoint import State
from nexting.compiled import helper, kernel
from nexting.prediction.models.full.examples import replaced_columns
from nexting.prediction.models.full.storage import views
from nexting.prediction.models.full.ticks import Ticks
from nexting.prediction.models.full.vectors import (
    DOUBLE_LANES,
    TILE_ROWS,
    Singles,
    filled,
    load,
    padded,
    product_tile,
    repeat,
    store,
)
from nexting.state import Records, records

PENALTIES = (0.02, 100.0)

_BATCH = 16  # examples
_FIRST_MEMORY = 200  # examples
_LONGEST_MEMORY = 8000  # examples
_SLOWDOWN = 32  # The wait between two solves is the number of examples over this.
_LONGEST_WAIT = 64  # examples
_ROWS_AT_ONCE = 16  # of the factorisation, for each example
_LEAST_VARIANCE = 1e-9  # as a share of a feature's mean square, which rounding could hide
_TINY = 1e-30  # Keeps a decaying sum out of the subnormal range.


class _Memory(NamedTuple):
    """Only the upper triangles are used. Column `n_features` is the label's."""

    own: Records
    batch: Floats  # [example, column]
    sums: Floats  # A and b
    factor: Floats  # The penalised sums, which become U and U⁻ᵀb row by row, where UᵀU = A + λv.
    weights: Floats  # [penalty, feature]


class Ridge:
    """An expert for each of `PENALTIES`, on the first `n_features` features."""

    def __init__(self, n_features: int, per_input: int) -> None:
        self._per_input = per_input
        size = padded(n_features + 1, DOUBLE_LANES)
        self._memory = _Memory(
            records(1, examples=np.int64, next_solve=np.int64, solves=np.int64, rows_left=np.int64),
            batch=aligned_zeros((_BATCH, size)),
            sums=aligned_zeros((size, size)),
            factor=aligned_zeros((size, size)),
            weights=np.zeros((len(PENALTIES), n_features)),
        )

    def __call__(
        self, ticks: Ticks, features: Singles, labelled: Singles, labels: Records, output: int
    ) -> None:
        """Write each penalty's predicted change into `features`, from column `output` on."""
        _ridge(*self._memory, self._per_input, ticks.rows, features, labelled, labels, output)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return views(self._memory)


@helper
def _add_batch(batch: Floats, kept: float, sums: Floats) -> None:
    for row in range(0, len(sums), TILE_ROWS):
        for column in range(row - row % DOUBLE_LANES, len(sums), DOUBLE_LANES):
            tile = product_tile(batch.T, row, batch, column)
            for i in range(TILE_ROWS):
                index = row + i, column
                store(sums, index, kept * load(sums, index) + (tile[i] + _TINY))


@helper
def _start_solve(sums: Floats, penalty: float, factor: Floats) -> None:
    for row in range(len(sums)):
        for column in range(row - row % DOUBLE_LANES, len(sums), DOUBLE_LANES):
            store(factor, (row, column), load(sums, (row, column)))
        mean_square = sums[row, row] / sums[0, 0]
        variance = max(mean_square - (sums[0, row] / sums[0, 0]) ** 2, 0.0)
        factor[row, row] += penalty * (variance + _LEAST_VARIANCE * mean_square + 1e-12)


@helper
def _factorise_row(factor: Floats, row: int) -> None:
    """U[i, j] = (A[i, j] − Σ_{k<i} U[k, i] U[k, j]) / U[i, i]. A lost pivot drops its feature."""
    first = row - row % DOUBLE_LANES
    diagonal = factor[row, row]
    scale = 0.0
    for column in range(first, len(factor), DOUBLE_LANES):
        even = odd = filled(factor, 0.0)  # Two sums, which the processor adds at the same time.
        for k in range(0, row - 1, 2):
            even = even + repeat(factor, (k, row)) * load(factor, (k, column))
            odd = odd + repeat(factor, (k + 1, row)) * load(factor, (k + 1, column))
        if row % 2:
            even = even + repeat(factor, (row - 1, row)) * load(factor, (row - 1, column))
        remainder = load(factor, (row, column)) - (even + odd)
        if column == first:
            store(factor, (row, column), remainder)
            pivot = factor[row, row]
            scale = 1 / math.sqrt(pivot) if pivot > 1e-13 * diagonal > 0 else 0.0
        store(factor, (row, column), scale * remainder)
    for column in range(first, row):
        factor[row, column] = 0.0


@helper
def _substitute(factor: Floats, weights: Floats) -> None:
    for row in range(len(weights) - 1, -1, -1):
        remainder = factor[row, len(weights)]
        for column in range(row + 1, len(weights)):
            remainder -= factor[row, column] * weights[column]
        weights[row] = remainder / factor[row, row] if factor[row, row] > 0 else 0.0


@helper
def _forget_feature(column: int, batch: Floats, sums: Floats, weights: Any) -> None:
    """Continue as if the feature had always been 0. The intercept takes over its mean effect."""
    for i in range(len(weights)):
        weights[i, 0] += weights[i, column] * sums[0, column] / max(sums[0, 0], 1.0)
        weights[i, column] = 0.0
    for i in range(len(batch)):
        batch[i, column] = 0.0
    for i in range(len(sums)):
        sums[i, column] = sums[column, i] = 0.0


@kernel
def _ridge(
    state: Records,
    batch: Floats,
    sums: Floats,
    factor: Floats,
    weights: Floats,
    per_input: int,
    ticks: Records,
    features: Singles,
    labelled: Singles,
    labels: Records,
    output: int,
) -> None:
    own = state[0]
    n_features = weights.shape[1]
    for t in range(len(ticks)):
        if not ticks[t].due:
            continue
        for column in replaced_columns(ticks[t].replaced, per_input):
            _forget_feature(column, batch, sums, weights)
            own.rows_left = 0

        if labels[t].known:
            place = own.examples % _BATCH
            for j in range(n_features):
                batch[place, j] = labelled[t, j]
            batch[place, n_features] = labels[t].change
            own.examples += 1
            if place == _BATCH - 1:
                memory = min(_FIRST_MEMORY + own.examples, _LONGEST_MEMORY)
                _add_batch(batch, 1 - _BATCH / memory, sums)
                if own.examples >= own.next_solve:
                    own.next_solve = own.examples + min(own.examples // _SLOWDOWN, _LONGEST_WAIT)
                    own.solves += 1
                    own.rows_left = n_features
                    _start_solve(sums, PENALTIES[own.solves % len(PENALTIES)], factor)
            elif own.rows_left > 0:
                first = max(n_features - own.rows_left, 0)
                last = min(first + _ROWS_AT_ONCE, n_features)
                for row in range(first, last):
                    _factorise_row(factor, row)
                own.rows_left = n_features - last
                if own.rows_left == 0:
                    _substitute(factor, weights[own.solves % len(PENALTIES)])

        for i in range(len(weights)):
            change = 0.0
            for j in range(n_features):
                change += weights[i, j] * features[t, j]
            features[t, output + i] = change
