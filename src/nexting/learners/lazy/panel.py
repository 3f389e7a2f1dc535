"""One panel: its arrays and scalars, their products with a row, and the fold.

The package's docstring defines the symbols.
"""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.compiled import helper, strict_helper
from nexting.features.sparse import Rows, entry
from nexting.learners.arguments import Signals
from nexting.learners.lazy.row_pairs import Indices, Row
from nexting.state import record_type
from nexting.vectors import LINE, load_line, prefetch, store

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

LIVE = 0
VISITED = 1

# One cache line more than needed, or every field would fall in the same few sets of the cache.
_PER_COLUMN = np.dtype((np.float64, MAX_WIDTH + LINE))

_WEIGHT_SCALARS = record_type(  # For w, and again for h.
    s=_PER_COLUMN,  # Only h has this factor.
    S=_PER_COLUMN,
    U=_PER_COLUMN,
    at_x=_PER_COLUMN,  # w·x
    at_next=_PER_COLUMN,  # w·x′, before the update
    gain=_PER_COLUMN,  # The multiple of a row that a flush adds to ŵ. Otherwise scratch.
)

SCALARS = record_type(
    signals=(_PER_COLUMN, len(Signals._fields)),  # Those that came with the latest row
    gamma=_PER_COLUMN,  # At x
    lam=_PER_COLUMN,  # At x
    interest=_PER_COLUMN,  # At x
    v_old=_PER_COLUMN,  # w·x, before the last update
    delta=_PER_COLUMN,  # The last TD error
    carried_0=_PER_COLUMN,  # See `Transition.carried`.
    carried_1=_PER_COLUMN,
    along_next=_PER_COLUMN,  # The multiple of x′ that this update adds to w
    g=_PER_COLUMN,
    E=_PER_COLUMN,
    e_x=_PER_COLUMN,  # e·x
    e_next=_PER_COLUMN,  # e·x′, before the update
    e_gain=_PER_COLUMN,  # The multiple of a row that a flush adds to ê
    probe_error=_PER_COLUMN,  # The sum of the probes' squared errors so far
    w=_WEIGHT_SCALARS,
    h=_WEIGHT_SCALARS,
    members=(np.uint64, MAX_WIDTH),  # Each column's place in the bank
    width=np.int64,  # The number of columns in use
    is_consecutive=bool,  # Whether the members follow one another in the bank
    n_listed=(np.int64, 2),  # The lengths of the lists of features. See `Panel`.
    age=np.int64,  # Steps since the last fold
    padding=(np.int64, 3),  # Up to a whole number of cache lines
)
"""A panel's scalars. They are in one record so that the compiler knows they do not overlap."""

# The fields for each column that last from one step to the next.
LASTING = ("gamma", "lam", "interest", "v_old", "delta", "carried_0", "carried_1", "g", "E", "e_x")
LASTING_OF_WEIGHTS = ("s", "S", "U", "at_x")


class Panel(NamedTuple):
    """Views of one panel's state.

    Attributes:
        scalars: A record of `SCALARS`.
        w: ŵ, [feature, column]. With the columns innermost, loops become vector instructions.
        h: ĥ, [feature, column].
        e: ê, [feature, column]. It has only one column if the predictions share their trace.
        features: Lists of features, [list, place], in any order. `LIVE` has all whose ê may not be
            0. A rule with h also has the list `VISITED`, of those whose ê or ĥ may not be 0.
        is_listed: Whether a feature is in a list, [list, feature].
        members: Each column's place in the bank. For a single prediction this is the tuple `(0,)`,
            whose length the compiler knows, so that the loops over columns disappear.
        shares_trace: Whether ê has only one column.
    """

    scalars: Any
    w: Floats
    h: Floats
    e: Floats
    features: Indices
    is_listed: Bools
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
# Only the first `width` columns of a matrix are in use. A wide matrix has whole lines, so its loops
# run on into the unused columns, which hold zeros. The functions for a single prediction take the
# same arguments as those for a panel, so that `transition` can use either.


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
    # Backwards, because the rows of the matrix that were read last may still be in the cache.
    for k in range(len(row.indices) - 1, -1, -1):
        i = row.indices[k]
        value = row.values[k]
        if width < LINE:
            add_scaled(matrix[i], width, value, gains)
            continue
        later = row.indices[max(k - 4, 0)]
        for j in range(0, width, LINE):
            prefetch(matrix, later * matrix.shape[1] + j)
            store(matrix, (i, j), load_line(matrix, (i, j)) + value * load_line(gains, j))


@strict_helper
def add_scaled(out: Floats, width: int, scale: float, vector: Floats) -> None:
    """out ← out + scale·vector"""
    if width < LINE:
        for j in range(width):
            out[j] += scale * vector[j]
        return
    for j in range(0, width, LINE):
        store(out, j, load_line(out, j) + scale * load_line(vector, j))


@strict_helper
def _add_four_features(out: Floats, width: int, matrix: Floats, row: Row, k: int) -> None:
    """Add the products of the row's entries k to k + 3 with their rows of the matrix."""
    x = (row.values[k], row.values[k + 1], row.values[k + 2], row.values[k + 3])
    a, b, c, d = _four_features(row, k)
    if width < LINE:
        for j in range(width):
            first_two = x[0] * matrix[a, j] + x[1] * matrix[b, j]
            out[j] += first_two + (x[2] * matrix[c, j] + x[3] * matrix[d, j])
        return
    later = _four_features(row, min(k + 4, len(row.indices) - 4))
    for j in range(0, width, LINE):
        for i in later:
            prefetch(matrix, i * matrix.shape[1] + j)
        first_lines = x[0] * load_line(matrix, (a, j)) + x[1] * load_line(matrix, (b, j))
        last_lines = x[2] * load_line(matrix, (c, j)) + x[3] * load_line(matrix, (d, j))
        store(out, j, load_line(out, j) + (first_lines + last_lines))


@strict_helper
def _four_features(row: Row, k: int) -> tuple[int, int, int, int]:
    return row.indices[k], row.indices[k + 1], row.indices[k + 2], row.indices[k + 3]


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
    has_S = len(panel.members) == 1  # For one column, the test would cost more than it saves.
    for j in range(len(panel.members)):
        has_S |= scalars.w.S[j] != 0  # With γλ = 0, S stays 0.
    n_kept = np.uint64(0)
    for i in panel.features[LIVE, : scalars.n_listed[LIVE]]:
        if has_S:
            _fold_feature(panel, i)
        if panel.shares_trace:
            is_live = _rescale(panel.e[i], scalars.g, 1)
        else:
            is_live = _rescale(panel.e[i], scalars.g, len(panel.members))
        n_kept = _keep_if(is_live, panel, LIVE, i, n_kept)
    scalars.n_listed[LIVE] = n_kept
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
    n_kept = np.uint64(0)
    for i in panel.features[VISITED, : scalars.n_listed[VISITED]]:
        has_h = _rescale(panel.h[i], s, len(panel.members))
        n_kept = _keep_if(has_h or panel.is_listed[LIVE, i], panel, VISITED, i, n_kept)
    scalars.n_listed[VISITED] = n_kept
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
def add_to_list(panel: Panel, which: int, features: Indices) -> None:
    """List those that are not listed yet. The loop has no branch for the processor to guess."""
    length = np.uint64(panel.scalars.n_listed[which])
    if length == np.uint64(panel.is_listed.shape[1]):
        return
    for i in features:
        panel.features[which, length] = i
        length += np.uint64(not panel.is_listed[which, i])
        panel.is_listed[which, i] = True
    panel.scalars.n_listed[which] = length


@strict_helper
def _keep_if(stays: bool, panel: Panel, which: int, i: int, n_kept: np.uint64) -> np.uint64:
    """Keep or drop feature i, in a pass through a list. Returns how many are kept so far."""
    if not stays:
        panel.is_listed[which, i] = False
        return n_kept
    panel.features[which, n_kept] = i
    return n_kept + np.uint64(1)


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
    if width == 1:  # The caller branches on the result, so a branch here costs nothing.
        values[0] *= factors[0]
        if abs(values[0]) > NEGLIGIBLE:
            return True
        values[0] = 0.0
        return False
    n_left = 0
    for j in range(width):
        value = values[j] * factors[j]
        values[j] = value if abs(value) > NEGLIGIBLE else 0.0
        n_left += abs(value) > NEGLIGIBLE
    return n_left > 0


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
        if panel.shares_trace:
            for j in range(len(panel.members)):
                w.gain[j] += value * _weight(panel, i, j, panel.e[i, 0])
        else:
            for j in range(len(panel.members)):
                w.gain[j] += value * _weight(panel, i, j, panel.e[i, j])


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
    total = panel.scalars.probe_error
    if panel.shares_trace:
        for j in range(len(panel.members)):
            total[j] += (value * _weight(panel, i, j, panel.e[i, 0]) - target) ** 2
    else:
        for j in range(len(panel.members)):
            total[j] += (value * _weight(panel, i, j, panel.e[i, j]) - target) ** 2


@strict_helper
def _weight(panel: Panel, i: int, j: int, trace: float) -> Any:
    """ŵ + S·ê, at feature i of column j. A test of `shares_trace` here would halve the speed."""
    return panel.w[i, j] + panel.scalars.w.S[j] * trace
