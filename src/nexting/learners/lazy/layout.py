"""How a bank is cut into panels. The cut depends on the settings alone, never on the threads."""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Ints
from nexting.learners.lazy.panel import MAX_WIDTH
from nexting.learners.settings import Settings
from nexting.vectors import LINE

_PANEL_OVERHEAD = 16  # columns: a panel's fixed cost is about that of so many more.
_WIDTHS = (1, 2, 3, 4, *range(LINE, MAX_WIDTH + 1, LINE))  # Wide panels take whole cache lines.


class Layout(NamedTuple):
    """Each panel's predictions, and how many columns its weights and its traces have."""

    panels: list[Ints]
    width: int
    trace_width: int


def lay_out(settings: Settings) -> Layout:
    """Give each panel one shared trace, unless so few share one that a trace each is cheaper.

    A panel folds as often as its shortest trace needs, and keeps features live for as long as its
    longest trace needs. So predictions are sorted by γλ.
    """
    decay = (settings.rates["gamma"] * settings.rates["lam"])[0]
    order = np.lexsort((settings.trace_of, decay))
    shared_cost, shared_width = _cheapest_width(np.bincount(settings.trace_of), n_matrices=1)
    own_cost, own_width = _cheapest_width(np.array([len(order)]), n_matrices=2)
    if own_cost < shared_cost:
        return Layout(_cut(order, own_width), own_width, trace_width=own_width)
    groups = np.split(order, np.flatnonzero(np.diff(settings.trace_of[order])) + 1)
    panels = [panel for group in groups for panel in _cut(group, shared_width)]
    return Layout(panels, shared_width, trace_width=1)


def _cheapest_width(group_sizes: Ints, n_matrices: int) -> tuple[int, int]:
    """The least cost of cutting these groups into panels, and the width that has it."""

    def cost(width: int) -> int:
        n_panels = int(np.ceil(group_sizes / width).sum())
        return n_panels * (n_matrices * width + _PANEL_OVERHEAD)

    return min((cost(width), width) for width in _WIDTHS)


def _cut(members: Ints, width: int) -> list[Ints]:
    return np.split(members, range(width, len(members), width))
