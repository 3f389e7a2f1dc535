"""A few predictions' traces and weights, held so that an update costs a few scalars.

With x the current features, each prediction's vectors are

    e = g·ê + E·x
    w =   ŵ + S·ê + U·x
    h = s·ĥ + S·ê + U·x     (with an S and a U of its own)

Decaying e, adding x to e, and adding e or x to w change only g, E, S and U. When x changes, ê and
ŵ are corrected at just the features that changed. Before g strays far enough from 1 to cost
precision, it is folded into the live features: those whose ê is not yet negligible.

ŵ is stored [feature, prediction], so that the inner loops are vector instructions. ê has a column
for each prediction too, or one column that all share.
"""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import strict_helper
from nexting.learners.lazy.columns import add, multiply
from nexting.learners.lazy.moves import Indices

MAX_WIDTH = 128


def _columns(names: str) -> list[tuple[str, str, tuple[int]]]:
    # One cache line more than needed, or every field would fall in the same few cache sets.
    return [(name, "f8", (MAX_WIDTH + 8,)) for name in names.split()]


_VECTOR = np.dtype(_columns("s S U at_x at_next gain"), align=True)
SCALARS = np.dtype(
    [
        *_columns("cumulant alpha beta rho learn gamma_next lam_next interest_next"),
        *_columns("gamma lam interest v_old delta carried_0 carried_1 along_next"),
        *_columns("g E e_x e_next e_gain probe_error"),
        ("w", _VECTOR),
        ("h", _VECTOR),
        ("member", "u8", (MAX_WIDTH,)),  # Each column's place in the bank.
        ("width", "i8"),
        ("in_order", "?"),  # Whether the members follow one another in the bank.
        ("n_live", "i8"),  # `order` lists the live features,
        ("n_known", "i8"),  # and then, up to here, those that were live once.
        ("age", "i8"),  # Steps since the last fold.
        ("padding", "i8", (3,)),  # To whole cache lines.
    ],
    align=True,
)
"""A panel's scalars, a column each prediction. In one record, they are known not to overlap."""


class Panel(NamedTuple):
    """Views of one panel. `place[i]` is 1 more than feature i's place in `order`, or 0."""

    p: Any
    w: Floats
    h: Floats
    e: Floats
    order: Indices
    place: Indices
    width: int
    shared: bool
    auxiliary: bool


@strict_helper
def take(panel: Panel, bank: Floats, columns: Floats) -> None:
    """Copy this panel's part of a value for each prediction into its columns."""
    p, first = panel.p, panel.p.member[0]
    if p.in_order:
        for j in range(panel.width):
            columns[j] = bank[first + np.uint64(j)]
    else:
        for j in range(panel.width):
            columns[j] = bank[p.member[j]]


@strict_helper
def put(panel: Panel, columns: Floats, bank: Floats) -> None:
    """The reverse of `take`."""
    p, first = panel.p, panel.p.member[0]
    if p.in_order:
        for j in range(panel.width):
            bank[first + np.uint64(j)] = columns[j]
    else:
        for j in range(panel.width):
            bank[p.member[j]] = columns[j]


@strict_helper
def look(panel: Panel, indices: Indices, values: Floats, whole: bool) -> None:
    """Multiply ê, ŵ and ĥ by a row, into `e_next` and each `at_next`."""
    p = panel.p
    multiply(panel.w, panel.width, indices, values, whole, p.w.at_next)
    if panel.auxiliary:
        multiply(panel.h, panel.width, indices, values, whole, p.h.at_next)
    if panel.shared:
        multiply(panel.e, 1, indices, values, whole, p.e_next)
        for j in range(1, panel.width):
            p.e_next[j] = p.e_next[0]
    else:
        multiply(panel.e, panel.width, indices, values, whole, p.e_next)


@strict_helper
def release(panel: Panel, indices: Indices, values: Floats, whole: bool, sign: float) -> None:
    """Keep e, w and h as they are while `sign` times this row is taken out of x."""
    p = panel.p
    for j in range(panel.width):
        gain = p.e_gain[j] = sign * p.E[j] / p.g[j]
        p.w.gain[j] = sign * p.w.U[j] - p.w.S[j] * gain
        if panel.auxiliary:
            p.h.gain[j] = (sign * p.h.U[j] - p.h.S[j] * gain) / p.h.s[j]
    add(panel.w, panel.width, indices, values, whole, p.w.gain)
    if panel.auxiliary:
        add(panel.h, panel.width, indices, values, whole, p.h.gain)
    add(panel.e, 1 if panel.shared else panel.width, indices, values, whole, p.e_gain)
    if p.n_live < len(panel.order):
        for i in indices:
            _wake(panel, i)


@strict_helper
def _wake(panel: Panel, i: int) -> None:
    p = panel.p
    if panel.place[i] == 0:
        panel.order[p.n_known] = i
        p.n_known += 1
        panel.place[i] = p.n_known
    if panel.place[i] > p.n_live:
        swap(panel, panel.place[i] - 1, p.n_live)
        p.n_live += 1


@strict_helper
def swap(panel: Panel, a: int, b: int) -> None:
    """Exchange two places in the order of features."""
    panel.order[a], panel.order[b] = panel.order[b], panel.order[a]
    panel.place[panel.order[a]], panel.place[panel.order[b]] = a + 1, b + 1
