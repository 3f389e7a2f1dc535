"""How a bank is cut into panels. The cut depends on the settings alone, never on the threads."""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Ints
from nexting.learners.lazy.panel import MAX_WIDTH
from nexting.learners.settings import Settings

_PANEL_OVERHEAD = 16
"""A panel costs about as much as this many more columns."""


class Layout(NamedTuple):
    """Each panel's predictions, and how many columns its weights and its traces have."""

    panels: list[Ints]
    width: int
    trace_width: int


def lay_out(settings: Settings) -> Layout:
    """Give each panel one shared trace, unless so few share that a trace each is cheaper.

    A panel folds as often as its fastest trace needs, and keeps features live as long as its
    slowest needs. So predictions are sorted by γλ.
    """
    decay = (settings.rates["gamma"] * settings.rates["lam"])[0]
    order = np.lexsort((settings.trace_of, decay))
    shared_cost, shared_width = _cheapest_width(np.bincount(settings.trace_of), 1)
    own_cost, own_width = _cheapest_width(np.array([len(order)]), 2)
    if shared_cost <= own_cost:
        groups = np.split(order, np.flatnonzero(np.diff(settings.trace_of[order])) + 1)
        panels = [panel for group in groups for panel in _cut(group, shared_width)]
        return Layout(panels, shared_width, 1)
    return Layout(_cut(order, own_width), own_width, own_width)


def _cheapest_width(sizes: Ints, vectors: int) -> tuple[int, int]:
    widths = (1, 2, 3, 4, *range(8, MAX_WIDTH + 1, 8))  # Whole cache lines, where it matters.
    return min((int((-(-sizes // w)).sum()) * (vectors * w + _PANEL_OVERHEAD), w) for w in widths)


def _cut(members: Ints, width: int) -> list[Ints]:
    return np.split(members, range(width, len(members), width))
