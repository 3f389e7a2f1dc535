"""Moving a panel's scalars into its vectors, before they stray far enough to cost precision."""

from nexting.arrays import Floats
from nexting.compiled import strict_helper
from nexting.learners.lazy.moves import Indices
from nexting.learners.lazy.panel import Panel, swap

SMALLEST_G, LARGEST_G, FOLD_EVERY = 1e-4, 16.0, 1024
NEGLIGIBLE = 1e-30
"""Traces are cut off here. Left to decay they would turn subnormal, which is very slow."""


@strict_helper
def keep_precise(panel: Panel) -> None:
    """Fold s or g into the vectors if it is due. That depends on the stream alone."""
    p = panel.p
    strays = shrunk = 0
    for j in range(panel.width):
        strays += (p.g[j] < SMALLEST_G) | (p.g[j] > LARGEST_G)
        if panel.auxiliary:
            shrunk += (abs(p.h.s[j]) < 1e-100) | (abs(p.h.s[j]) > 1e100)
    if shrunk:
        _fold_s(panel)
    p.age += 1
    if strays or p.age >= FOLD_EVERY:
        _fold_g(panel)


@strict_helper
def clear_trace(panel: Panel, indices: Indices, values: Floats) -> None:
    """Set e to 0 wherever x, which is this row, is not 0."""
    for k in range(len(indices)):
        i = indices[k]
        if values[k] != 0 and not (panel.shared and panel.e[i, 0] == 0):
            _settle(panel, i)
            for j in range(1 if panel.shared else panel.width):
                panel.e[i, j] = 0.0
    for j in range(panel.width):
        panel.p.E[j] = panel.p.e_x[j] = 0.0


@strict_helper
def _fold_g(panel: Panel) -> None:
    p = panel.p
    for position in range(p.n_live - 1, -1, -1):
        i = panel.order[position]
        _settle(panel, i)
        alive = 0
        for j in range(1 if panel.shared else panel.width):
            trace = panel.e[i, j] * p.g[j]
            panel.e[i, j] = trace if abs(trace) > NEGLIGIBLE else 0.0
            alive += abs(trace) > NEGLIGIBLE
        if not alive:
            p.n_live -= 1
            swap(panel, position, p.n_live)
    for j in range(panel.width):
        p.g[j], p.w.S[j], p.h.S[j] = 1.0, 0.0, 0.0
    p.age = 0


@strict_helper
def _fold_s(panel: Panel) -> None:
    """A feature whose h has shrunk to nothing is forgotten, so this too costs nothing a weight."""
    p = panel.p
    for position in range(p.n_known - 1, -1, -1):
        i = panel.order[position]
        alive = 0
        for j in range(panel.width):
            h = panel.h[i, j] * p.h.s[j]
            panel.h[i, j] = h if abs(h) > NEGLIGIBLE else 0.0
            alive += abs(h) > NEGLIGIBLE
        if not alive and position >= p.n_live:
            p.n_known -= 1
            swap(panel, position, p.n_known)
            panel.place[i] = 0
    for j in range(panel.width):
        p.h.s[j] = 1.0


@strict_helper
def _settle(panel: Panel, i: int) -> None:
    """Move feature i's S·ê into ŵ and ĥ."""
    p = panel.p
    if panel.shared:
        trace = panel.e[i, 0]
        for j in range(panel.width):
            panel.w[i, j] += p.w.S[j] * trace
    else:
        for j in range(panel.width):
            panel.w[i, j] += p.w.S[j] * panel.e[i, j]
    if panel.auxiliary:
        for j in range(panel.width):
            panel.h[i, j] += p.h.S[j] / p.h.s[j] * panel.e[i, 0 if panel.shared else j]
