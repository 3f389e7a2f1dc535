"""Ridge regression with many features, for several outputs and penalties.

With x the features of an example and y its label, the sums forget with memory
m = min(8000, 200 + examples so far):

    A ← (1 − 1/m) A + x xᵀ,    b ← (1 − 1/m) b + x y

The weights solve (A + λ diag(v)) w = b, where v is each feature's variance. That equals a penalty
of λ on standardised features. The first feature is the constant 1. It has no variance, so the
intercept is free.

A row of features is the shared ones, and then a block for each output. An output's regression uses
the shared features and its own block, so most of A, and of its factorisation, is shared too:

    | shared × shared   shared × block 0    shared × block 1   …
    |                   block 0 × block 0   block 1 × block 1  …

The sums take in examples a batch at a time. The penalties take turns to be solved by Cholesky
factorisation, a few rows of the matrix at each example, so that no example takes long.

Hoerl and Kennard (1970): https://doi.org/10.1080/00401706.1970.10488634
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nexting.arrays import Floats, aligned_zeros
from nexting.compiled import helper
from nexting.state import Records, between, records, scratch
from nexting.vectors import (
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

_BATCH = 16  # examples
_FIRST_MEMORY = 200  # examples
_LONGEST_MEMORY = 8000  # examples
_SLOWDOWN = 32  # The wait between two solves is the number of examples over this.
_LONGEST_WAIT = 64  # examples
_ROWS_AT_ONCE = 16  # of the factorisation, for each example, if that ends it within a batch
_LEAST_VARIANCE = 1e-9  # as a share of a feature's mean square, which rounding could hide
_TINY = 1e-30  # Keeps a decaying sum out of the subnormal range.


class Ridge(NamedTuple):
    """Only the upper triangles are used. In each block, the label follows the features."""

    counts: Records
    batch: Floats  # [example, column]
    sums: Floats  # A and b
    factor: Floats  # The penalised sums, which become U and U⁻ᵀb row by row, where UᵀU = A + λv.
    weights: Floats  # [penalty, output, shared feature and then its own]
    penalties: Floats
    n_shared: int
    block: int  # The columns of a block.

    @classmethod
    def of(cls, n_shared: int, n_in_block: int, n_outputs: int, penalties: Sequence[float]) -> Self:
        """`n_shared` is a multiple of 16. A block has the next multiple above `n_in_block`."""
        block = padded(n_in_block + 1, DOUBLE_LANES)
        shape = n_shared + block, n_shared + n_outputs * block
        rows_left = between(0, n_shared + n_in_block)
        return cls(
            records(
                1, examples=np.int64, next_solve=np.int64, solves=np.int64, rows_left=rows_left
            ),
            batch=aligned_zeros((_BATCH, shape[1])),
            sums=aligned_zeros(shape),
            factor=aligned_zeros(shape),
            weights=np.zeros((len(penalties), n_outputs, n_shared + n_in_block)),
            penalties=np.array(penalties, scratch()),
            n_shared=n_shared,
            block=block,
        )


@helper
def predict(ridge: Ridge, penalty: int, output: int, features: Singles) -> float:
    """One output by the weights of one penalty, each given by its index."""
    weights = ridge.weights[penalty, output]
    total = 0.0
    for j in range(ridge.n_shared):
        total += weights[j] * features[j]
    in_block = features[ridge.n_shared + output * ridge.block :]
    of_block = weights[ridge.n_shared :]
    for j in range(len(of_block)):
        total += of_block[j] * in_block[j]
    return total


@helper
def learn(ridge: Ridge, features: Singles, labels: Floats) -> None:
    """Take in one example. The present prediction stands in for a label that is NaN."""
    counts = ridge.counts[0]
    n_features = ridge.weights.shape[2]
    example = ridge.batch[counts.examples % _BATCH]
    for j in range(len(example)):
        example[j] = features[j]
    for k in range(len(labels)):
        label = labels[k] if labels[k] == labels[k] else predict(ridge, 0, k, features)
        example[n_features + k * ridge.block] = label
    counts.examples += 1

    if counts.examples % _BATCH == 0:
        _add_batch(ridge, 1 - _BATCH / min(_FIRST_MEMORY + counts.examples, _LONGEST_MEMORY))
        if counts.examples >= counts.next_solve:
            counts.next_solve = counts.examples + min(counts.examples // _SLOWDOWN, _LONGEST_WAIT)
            counts.solves += 1
            counts.rows_left = n_features
            _start_solve(ridge, ridge.penalties[counts.solves % len(ridge.penalties)])
    elif counts.rows_left > 0:
        first = n_features - counts.rows_left
        last = min(first + max(_ROWS_AT_ONCE, n_features // (_BATCH - 1) + 1), n_features)
        for row in range(first, last):
            is_shared = row < ridge.n_shared
            for k in range(1 if is_shared else len(labels)):
                end = ridge.factor.shape[1] if is_shared else len(ridge.factor) + k * ridge.block
                _factorise_row(ridge.factor, row, row + k * ridge.block, end)
        counts.rows_left = n_features - last
        for k in range(len(labels) if counts.rows_left == 0 else 0):
            _substitute(ridge, ridge.weights[counts.solves % len(ridge.penalties), k], k)


@helper
def forget_feature(ridge: Ridge, column: int) -> None:
    """Go on as if a shared feature had always been 0. The intercept takes over its mean effect."""
    mean = ridge.sums[0, column] / max(ridge.sums[0, 0], 1.0)
    for penalty in range(ridge.weights.shape[0]):
        for k in range(ridge.weights.shape[1]):
            ridge.weights[penalty, k, 0] += ridge.weights[penalty, k, column] * mean
            ridge.weights[penalty, k, column] = 0.0
    for i in range(len(ridge.batch)):
        ridge.batch[i, column] = 0.0
    for i in range(ridge.sums.shape[0]):
        ridge.sums[i, column] = 0.0
    for j in range(ridge.sums.shape[1]):
        ridge.sums[column, j] = 0.0
    ridge.counts[0].rows_left = 0


@helper
def _block_offset(ridge: Ridge, column: int) -> int:
    """How far a column's block lies after the first block. It is 0 for a shared column."""
    return max(column - ridge.n_shared, 0) // ridge.block * ridge.block


@helper
def _add_batch(ridge: Ridge, kept: float) -> None:
    for column in range(0, ridge.sums.shape[1], DOUBLE_LANES):
        offset = _block_offset(ridge, column)
        for row in range(0, column - offset + DOUBLE_LANES, TILE_ROWS):
            feature = row if row < ridge.n_shared else row + offset
            tile = product_tile(ridge.batch.T, feature, ridge.batch, column)
            for i in range(TILE_ROWS):
                index = row + i, column
                store(ridge.sums, index, kept * load(ridge.sums, index) + (tile[i] + _TINY))


@helper
def _start_solve(ridge: Ridge, penalty: float) -> None:
    sums = ridge.sums
    for row in range(len(sums)):
        for column in range(row - row % DOUBLE_LANES, sums.shape[1], DOUBLE_LANES):
            store(ridge.factor, (row, column), load(sums, (row, column)))
    for column in range(sums.shape[1]):
        row = column - _block_offset(ridge, column)
        mean_square = sums[row, column] / sums[0, 0]
        variance = max(mean_square - (sums[0, column] / sums[0, 0]) ** 2, 0.0)
        ridge.factor[row, column] += penalty * (variance + _LEAST_VARIANCE * mean_square + 1e-12)


@helper
def _factorise_row(factor: Floats, row: int, diagonal: int, end: int) -> None:
    """U[i, j] = (A[i, j] − Σ_{k<i} U[k, i] U[k, j]) / U[i, i]. A lost pivot drops its feature.

    It fills the row from the column of its `diagonal` entry up to the column `end`.
    """
    first = diagonal - diagonal % DOUBLE_LANES
    whole = factor[row, diagonal]
    scale = 0.0
    for column in range(first, end, DOUBLE_LANES):
        even = odd = filled(factor, 0.0)  # Two sums, which the processor adds at the same time.
        for k in range(0, row - 1, 2):
            even = even + repeat(factor, (k, diagonal)) * load(factor, (k, column))
            odd = odd + repeat(factor, (k + 1, diagonal)) * load(factor, (k + 1, column))
        if row % 2:
            even = even + repeat(factor, (row - 1, diagonal)) * load(factor, (row - 1, column))
        remainder = load(factor, (row, column)) - (even + odd)
        if column == first:
            store(factor, (row, column), remainder)
            pivot = factor[row, diagonal]
            scale = 1 / math.sqrt(pivot) if pivot > 1e-13 * whole > 0 else 0.0
        store(factor, (row, column), scale * remainder)
    for column in range(first, diagonal):
        factor[row, column] = 0.0


@helper
def _substitute(ridge: Ridge, weights: Floats, output: int) -> None:
    offset = output * ridge.block
    for row in range(len(weights) - 1, -1, -1):
        shared = ridge.factor[row]
        in_block = ridge.factor[row, offset:]
        remainder = in_block[len(weights)]
        for j in range(np.uint64(row + 1), np.uint64(ridge.n_shared)):
            remainder -= shared[j] * weights[j]
        for j in range(np.uint64(max(row + 1, ridge.n_shared)), np.uint64(len(weights))):
            remainder -= in_block[j] * weights[j]
        diagonal = shared[row] if row < ridge.n_shared else in_block[row]
        weights[row] = remainder / diagonal if diagonal > 0 else 0.0
