"""The inner loops: a row of features against a matrix of shape [feature, column].

Only the first `width` columns of a matrix are in use. The functions for a single prediction take
the same arguments as those for a panel, so that `transition` can use either.
"""

from nexting.arrays import Floats
from nexting.compiled import helper, strict_helper
from nexting.learners.lazy.row_pairs import Row
from nexting.vectors import LINE, load_line, store


@strict_helper
def multiply_single(matrix: Floats, width: int, row: Row, out: Floats) -> None:
    """out ← row·matrix, for one column."""
    out[0] = _dense_dot(matrix, row.values) if row.is_dense else _sparse_dot(matrix, row)


@strict_helper
def add_single(matrix: Floats, width: int, row: Row, gains: Floats) -> None:
    """matrix ← matrix + row·gainsᵀ, for one column."""
    gain = gains[0]
    if row.is_dense:
        for i in range(len(row.values)):
            matrix[i, 0] += row.values[i] * gain
    else:
        _sparse_add(matrix, row, gain)


@strict_helper
def multiply_panel(matrix: Floats, width: int, row: Row, out: Floats) -> None:
    """out ← row·matrix"""
    if width == 1:
        out[0] = _sparse_dot(matrix, row)
        return
    for j in range(width):
        out[j] = 0.0
    # Four features at a time keep four reads from memory in progress, and save stores.
    in_fours = len(row.indices) // 4 * 4
    for k in range(0, in_fours, 4):
        _add_four_features(out, width, matrix, row, k)
    for k in range(in_fours, len(row.indices)):
        add_scaled(out, width, row.values[k], matrix[row.indices[k]])


@strict_helper
def add_panel(matrix: Floats, width: int, row: Row, gains: Floats) -> None:
    """matrix ← matrix + row·gainsᵀ"""
    if width == 1:
        _sparse_add(matrix, row, gains[0])
        return
    for k in range(len(row.indices)):
        add_scaled(matrix[row.indices[k]], width, row.values[k], gains)


@strict_helper
def add_scaled(out: Floats, width: int, scale: float, vector: Floats) -> None:
    """out ← out + scale·vector"""
    for line in range(width // LINE):
        j = line * LINE
        store(out, j, load_line(out, j) + scale * load_line(vector, j))
    for j in range(width // LINE * LINE, width):
        out[j] += scale * vector[j]


@strict_helper
def _add_four_features(out: Floats, width: int, matrix: Floats, row: Row, k: int) -> None:
    """Add the products of the row's entries k to k + 3 with their rows of the matrix."""
    x = (row.values[k], row.values[k + 1], row.values[k + 2], row.values[k + 3])
    a = matrix[row.indices[k]]
    b = matrix[row.indices[k + 1]]
    c = matrix[row.indices[k + 2]]
    d = matrix[row.indices[k + 3]]
    for line in range(width // LINE):
        j = line * LINE
        first_two = x[0] * load_line(a, j) + x[1] * load_line(b, j)
        last_two = x[2] * load_line(c, j) + x[3] * load_line(d, j)
        store(out, j, load_line(out, j) + (first_two + last_two))
    for j in range(width // LINE * LINE, width):
        out[j] += (x[0] * a[j] + x[1] * b[j]) + (x[2] * c[j] + x[3] * d[j])


@strict_helper
def _sparse_dot(column: Floats, row: Row) -> float:
    total = 0.0
    for k in range(len(row.indices)):
        total += row.values[k] * column[row.indices[k], 0]
    return total


@strict_helper
def _sparse_add(column: Floats, row: Row, gain: float) -> None:
    for k in range(len(row.indices)):
        column[row.indices[k], 0] += row.values[k] * gain


@helper
def _dense_dot(column: Floats, values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i] * column[i, 0]
    return total
