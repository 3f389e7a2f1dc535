"""The inner loops: a row of features against a matrix held as [feature, column]."""

from nexting.arrays import Floats
from nexting.compiled import helper, strict_helper
from nexting.learners.lazy.moves import Indices


@strict_helper
def multiply(
    matrix: Floats, width: int, indices: Indices, values: Floats, whole: bool, out: Floats
) -> None:
    """out ← x·matrix. A `whole` row lists every feature in order, and meets one column."""
    if whole:
        out[0] = _dot(matrix, values)
    elif width == 1:
        total = 0.0
        for k in range(len(indices)):
            total += values[k] * matrix[indices[k], 0]
        out[0] = total
    else:
        for j in range(width):
            out[j] = 0.0
        _add_rows(matrix, width, indices, values, out)


@strict_helper
def add(
    matrix: Floats, width: int, indices: Indices, values: Floats, whole: bool, gains: Floats
) -> None:
    """matrix ← matrix + x·gainsᵀ"""
    gain = gains[0]
    if whole:
        for i in range(len(values)):
            matrix[i, 0] += values[i] * gain
    elif width == 1:
        for k in range(len(indices)):
            matrix[indices[k], 0] += values[k] * gain
    else:
        for k in range(len(indices)):
            i, value = indices[k], values[k]
            for j in range(width):
                matrix[i, j] += value * gains[j]


@strict_helper
def _add_rows(matrix: Floats, width: int, indices: Indices, values: Floats, out: Floats) -> None:
    """Four rows at a time, which keeps four streams from memory going and saves stores."""
    fours = len(indices) // 4 * 4
    for k in range(0, fours, 4):
        a, b, c, d = indices[k], indices[k + 1], indices[k + 2], indices[k + 3]
        x_a, x_b, x_c, x_d = values[k], values[k + 1], values[k + 2], values[k + 3]
        for j in range(width):
            out[j] += (x_a * matrix[a, j] + x_b * matrix[b, j]) + (
                x_c * matrix[c, j] + x_d * matrix[d, j]
            )
    for k in range(fours, len(indices)):
        i, value = indices[k], values[k]
        for j in range(width):
            out[j] += value * matrix[i, j]


@helper
def _dot(column: Floats, values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i] * column[i, 0]
    return total
