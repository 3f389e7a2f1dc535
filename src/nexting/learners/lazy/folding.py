"""Folding scalars into a panel's vectors before they cost precision, and the list of live features.

A fold changes how e, w and h are stored, and not their values:

    ŵ ← ŵ + S·ê,  ĥ ← ĥ + (S/s)·ê,  ê ← g·ê,  and then g = 1 and each S = 0

When a fold happens depends on the stream alone, so blocks and checkpoints do not change it.
"""

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import strict_helper
from nexting.learners.lazy.matrices import add_scaled
from nexting.learners.lazy.panel import Panel
from nexting.learners.lazy.row_pairs import Indices, Row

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
