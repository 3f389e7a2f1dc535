"""One panel: its arrays and scalars, their products with a row, and the fold.

The package's docstring defines the symbols.
"""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import helper, strict_helper
from nexting.features.sparse import Rows, entry
from nexting.learners.arguments import Signals
from nexting.learners.lazy.row_pairs import Indices, Row
from nexting.vectors import LINE, load_line, store

MAX_WIDTH = 128  # columns

# The rows of the field `signals`. γ, λ and the interest arrive with x′, and so belong to it.
CUMULANT = Signals._fields.index("cumulant")
GAMMA_NEXT = Signals._fields.index("gamma")
LAM_NEXT = Signals._fields.index("lam")
ALPHA = Signals._fields.index("alpha")
BETA = Signals._fields.index("beta")
RHO = Signals._fields.index("rho")
INTEREST_NEXT = Signals._fields.index("interest")
LEARN = Signals._fields.index("learn")

# One cache line more than needed, or every field would fall in the same few sets of the cache.
_PER_COLUMN = np.dtype((np.float64, MAX_WIDTH + LINE))

_WEIGHT_SCALARS = np.dtype(  # For w, and again for h.
    [
        ("s", _PER_COLUMN),  # Only h has this factor.
        ("S", _PER_COLUMN),
        ("U", _PER_COLUMN),
        ("at_x", _PER_COLUMN),  # w·x
        ("at_next", _PER_COLUMN),  # w·x′, before the update
        ("gain", _PER_COLUMN),  # The multiple of a row that a flush adds to ŵ. Otherwise scratch.
    ],
    align=True,
)

SCALARS = np.dtype(
    [
        ("signals", _PER_COLUMN, len(Signals._fields)),  # Those that came with the latest row
        ("gamma", _PER_COLUMN),  # At x
        ("lam", _PER_COLUMN),  # At x
        ("interest", _PER_COLUMN),  # At x
        ("v_old", _PER_COLUMN),  # w·x, before the last update
        ("delta", _PER_COLUMN),  # The last TD error
        ("carried_0", _PER_COLUMN),  # See `Transition.carried`.
        ("carried_1", _PER_COLUMN),
        ("along_next", _PER_COLUMN),  # The multiple of x′ that this update adds to w
        ("g", _PER_COLUMN),
        ("E", _PER_COLUMN),
        ("e_x", _PER_COLUMN),  # e·x
        ("e_next", _PER_COLUMN),  # e·x′, before the update
        ("e_gain", _PER_COLUMN),  # The multiple of a row that a flush adds to ê
        ("probe_error", _PER_COLUMN),  # The sum of the probes' squared errors so far
        ("w", _WEIGHT_SCALARS),
        ("h", _WEIGHT_SCALARS),
        ("members", "u8", MAX_WIDTH),  # Each column's place in the bank
        ("width", "i8"),  # The number of columns in use
        ("is_consecutive", "?"),  # Whether the members follow one another in the bank
        ("n_live", "i8"),  # See `Panel`.
        ("n_known", "i8"),
        ("age", "i8"),  # Steps since the last fold
        ("padding", "i8", 3),  # Up to a whole number of cache lines
    ],
    align=True,
)
"""A panel's scalars. They are in one record so that the compiler knows they do not overlap."""


class Panel(NamedTuple):
    """Views of one panel's state.

    Attributes:
        scalars: A record of `SCALARS`.
        w: ŵ, [feature, column]. With the columns innermost, loops become vector instructions.
        h: ĥ, [feature, column].
        e: ê, [feature, column]. It has only one column if the predictions share their trace.
        features: First the `n_live` live features. Then, up to `n_known`, those that were live
            once, and so may have an ĥ that is not 0.
        ranks: For each feature, its place in `features` counting from 1, or 0 if it is not there.
        members: Each column's place in the bank. For a single prediction this is the tuple `(0,)`,
            whose length the compiler knows, so that the loops over columns disappear.
        shares_trace: Whether ê has only one column.
    """

    scalars: Any
    w: Floats
    h: Floats
    e: Floats
    features: Indices
    ranks: Indices
    members: Any
    shares_trace: bool


@strict_helper
def copy_from_bank(panel: Panel, bank: Floats, columns: Floats) -> None:
    """Copy this panel's part of `bank`, which has a value for each prediction, into `columns`."""
    if panel.scalars.is_consecutive:
        first = panel.members[0]
        for j in range(len(panel.members)):
            columns[j] = bank[first + np.uint64(j)]
    else:
        for j in range(len(panel.members)):
            columns[j] = bank[panel.members[j]]


@strict_helper
def copy_to_bank(panel: Panel, columns: Floats, bank: Floats) -> None:
    """The reverse of `copy_from_bank`."""
    if panel.scalars.is_consecutive:
        first = panel.members[0]
        for j in range(len(panel.members)):
            bank[first + np.uint64(j)] = columns[j]
    else:
        for j in range(len(panel.members)):
            bank[panel.members[j]] = columns[j]


# The inner loops: a row of features against a matrix of shape [feature, column].
#
# Only the first `width` columns of a matrix are in use. The functions for a single prediction take
# the same arguments as those for a panel, so that `transition` can use either.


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


# Folding scalars into a panel's vectors before they cost precision, and the list of live features.
#
# A fold changes how e, w and h are stored, and not their values:
#
#     ŵ ← ŵ + S·ê,  ĥ ← ĥ + (S/s)·ê,  ê ← g·ê,  and then g = 1 and each S = 0
#
# When a fold happens depends on the stream alone, so blocks and checkpoints do not change it.

SMALLEST_G = 1e-4
LARGEST_G = 16.0
SMALLEST_S = 1e-100
LARGEST_S = 1e100
FOLD_EVERY = 1024  # steps, at most
NEGLIGIBLE = 1e-30
"""Smaller traces are set to 0. Left to decay they would become subnormal, which is very slow."""


@strict_helper
def fold_is_due(panel: Panel) -> bool:
    """Count a step, and say whether to fold now."""
    scalars = panel.scalars
    n_out_of_range = 0
    for j in range(len(panel.members)):
        n_out_of_range += (scalars.g[j] < SMALLEST_G) | (scalars.g[j] > LARGEST_G)
    scalars.age += 1
    return bool(n_out_of_range > 0 or scalars.age >= FOLD_EVERY)


@strict_helper
def fold(panel: Panel) -> None:
    """Fold g and w's S. A feature whose trace has become negligible stops being live."""
    scalars = panel.scalars
    for place in range(scalars.n_live - 1, -1, -1):
        i = panel.features[np.uint64(place)]
        _fold_feature(panel, i)
        if panel.shares_trace:
            is_live = _rescale(panel.e[i], scalars.g, 1)
        else:
            is_live = _rescale(panel.e[i], scalars.g, len(panel.members))
        if not is_live:
            scalars.n_live -= 1
            _swap(panel, place, scalars.n_live)
    for j in range(len(panel.members)):
        scalars.g[j] = 1.0
        scalars.w.S[j] = 0.0
        scalars.h.S[j] = 0.0
    scalars.age = 0


@strict_helper
def fold_auxiliary(panel: Panel, features: Indices) -> None:
    """ĥ ← ĥ + (S/s)·ê at these features. This comes before anything that rescales or clears ê."""
    h = panel.scalars.h
    for j in range(len(panel.members)):
        h.gain[j] = h.S[j] / h.s[j]
    for i in features:
        if panel.shares_trace:
            add_scaled(panel.h[i], len(panel.members), panel.e[i, 0], h.gain)
        else:
            for j in range(len(panel.members)):
                panel.h[i, j] += h.gain[j] * panel.e[i, j]


@strict_helper
def keep_s_in_range(panel: Panel) -> None:
    """ĥ ← s·ĥ and s = 1, if s is about to underflow or overflow.

    A feature whose ĥ has become negligible leaves the list, so that it is not visited again.
    """
    scalars = panel.scalars
    s = scalars.h.s
    n_out_of_range = 0
    for j in range(len(panel.members)):
        n_out_of_range += (abs(s[j]) < SMALLEST_S) | (abs(s[j]) > LARGEST_S)
    if n_out_of_range == 0:
        return
    for place in range(scalars.n_known - 1, -1, -1):
        i = panel.features[place]
        if not _rescale(panel.h[i], s, len(panel.members)) and place >= scalars.n_live:
            scalars.n_known -= 1
            _swap(panel, place, scalars.n_known)
            panel.ranks[i] = 0
    for j in range(len(panel.members)):
        s[j] = 1.0


@strict_helper
def clear_trace(panel: Panel, x: Row) -> None:
    """Set e to 0 wherever x is not 0, as replacing traces do. w keeps its value."""
    for k in range(len(x.indices)):
        i = x.indices[k]
        if x.values[k] != 0 and not (panel.shares_trace and panel.e[i, 0] == 0):
            _fold_feature(panel, i)
            for j in range(1 if panel.shares_trace else len(panel.members)):
                panel.e[i, j] = 0.0
    for j in range(len(panel.members)):
        panel.scalars.E[j] = 0.0
        panel.scalars.e_x[j] = 0.0


@strict_helper
def mark_live(panel: Panel, features: Indices) -> None:
    """Put these features among the live ones."""
    scalars = panel.scalars
    if scalars.n_live == len(panel.features):
        return
    for i in features:
        if panel.ranks[i] == 0:
            panel.features[scalars.n_known] = i
            scalars.n_known += 1
            panel.ranks[i] = scalars.n_known
        if panel.ranks[i] > scalars.n_live:
            _swap(panel, panel.ranks[i] - 1, scalars.n_live)
            scalars.n_live += 1


@strict_helper
def _fold_feature(panel: Panel, i: int) -> None:
    """ŵ ← ŵ + S·ê at feature i."""
    S = panel.scalars.w.S
    if panel.shares_trace:
        add_scaled(panel.w[i], len(panel.members), panel.e[i, 0], S)
    else:
        for j in range(len(panel.members)):
            panel.w[i, j] += S[j] * panel.e[i, j]


@strict_helper
def _rescale(values: Floats, factors: Floats, width: int) -> bool:
    """Multiply by the factors, and set negligible results to 0. Returns whether any are left."""
    n_left = 0
    for j in range(width):
        value = values[j] * factors[j]
        values[j] = value if abs(value) > NEGLIGIBLE else 0.0
        n_left += abs(value) > NEGLIGIBLE
    return n_left > 0


@strict_helper
def _swap(panel: Panel, a: int, b: int) -> None:
    """Exchange two places in the list of features."""
    from_a = panel.features[np.uint64(a)]
    from_b = panel.features[np.uint64(b)]
    panel.features[np.uint64(a)] = from_b
    panel.features[np.uint64(b)] = from_a
    panel.ranks[from_b] = a + 1
    panel.ranks[from_a] = b + 1


# A panel's predictions for rows other than the current one.
#
# For a row r they are w·r = (ŵ + S·ê)·r + U·(x·r). The caller passes x·r as `x_r`, because it is
# the same for every panel.


@strict_helper
def predict(panel: Panel, rows: Rows, t: int, x_r: float) -> None:
    """Put w times row t into the scratch field `w.gain`."""
    w = panel.scalars.w
    for j in range(len(panel.members)):
        w.gain[j] = x_r * w.U[j]
    for k in range(rows.bounds[t], rows.bounds[t + 1]):
        i, value = entry(rows.indices, rows.values, rows.bounds[t], k)
        for j in range(len(panel.members)):
            w.gain[j] += value * _weight(panel, i, j)


@strict_helper
def probe(panel: Panel, probes: Rows, targets: Floats, q: int, x_r: float, probed: Floats) -> None:
    """Do probe q's part of one row of `Block.probed`. The probes must come in order."""
    scalars = panel.scalars
    has_targets = len(targets) > 0
    if q == 0:
        for j in range(len(panel.members)):
            scalars.probe_error[j] = 0.0
    start = probes.bounds[q]
    if has_targets and probes.bounds[q + 1] == start + 1 and x_r == 0:
        # With tabular features nearly every probe is like this, and one loop is enough.
        i, value = entry(probes.indices, probes.values, start, start)
        _add_weight_error(panel, i, value, targets[q])
    else:
        predict(panel, probes, q, x_r)
        if has_targets:
            for j in range(len(panel.members)):
                error = scalars.w.gain[j] - targets[q]
                scalars.probe_error[j] += error * error
    if not has_targets:
        copy_to_bank(panel, scalars.w.gain, probed[q])
    elif q == len(targets) - 1:
        copy_to_bank(panel, scalars.probe_error, probed[0])


@helper
def _add_weight_error(panel: Panel, i: int, value: float, target: float) -> None:
    for j in range(len(panel.members)):
        error = value * _weight(panel, i, j) - target
        panel.scalars.probe_error[j] += error * error


@strict_helper
def _weight(panel: Panel, i: int, j: int) -> Any:
    """ŵ + S·ê, at feature i of column j."""
    trace = panel.e[i, 0] if panel.shares_trace else panel.e[i, j]
    return panel.w[i, j] + panel.scalars.w.S[j] * trace
