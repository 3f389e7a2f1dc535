"""A panel's predictions for rows other than x, read from its lazy form."""

from typing import Any

from nexting.arrays import Floats
from nexting.compiled import helper, strict_helper
from nexting.features.rows import Rows, entry
from nexting.learners.lazy.panel import Panel, put


@strict_helper
def predict(panel: Panel, rows: Rows, t: int, with_x: float, bank: Floats) -> None:
    """Put w times row t into `bank`, given that row's product with x."""
    p = panel.p
    total = bank[p.member[0] :] if p.in_order else p.w.gain[:]
    _multiply(panel, rows, t, with_x, total)
    if not p.in_order:
        put(panel, total, bank)


@strict_helper
def probe(
    panel: Panel, probes: Rows, targets: Floats, q: int, with_x: float, probed: Floats
) -> None:
    """Do probe q's part of one row of a block's `probed`. The probes must come in order."""
    if not len(targets):
        predict(panel, probes, q, with_x, probed[q])
        return
    p, target, first = panel.p, targets[q], probes.bounds[q]
    if q == 0:
        for j in range(panel.width):
            p.probe_error[j] = 0.0
    if probes.bounds[q + 1] == first + 1 and with_x == 0:  # As nearly all are, for a table.
        i, value = entry(probes.indices, probes.values, first, first)
        _add_weight_error(panel, i, value, target)
    else:
        _multiply(panel, probes, q, with_x, p.w.gain)
        for j in range(panel.width):
            gap = p.w.gain[j] - target
            p.probe_error[j] += gap * gap
    if q == len(targets) - 1:
        put(panel, p.probe_error, probed[0])


@helper
def _add_weight_error(panel: Panel, i: int, value: float, target: float) -> None:
    for j in range(panel.width):
        gap = value * _weight(panel, i, j) - target
        panel.p.probe_error[j] += gap * gap


@strict_helper
def _multiply(panel: Panel, rows: Rows, t: int, with_x: float, total: Floats) -> None:
    for j in range(panel.width):
        total[j] = with_x * panel.p.w.U[j]
    for k in range(rows.bounds[t], rows.bounds[t + 1]):
        i, value = entry(rows.indices, rows.values, rows.bounds[t], k)
        for j in range(panel.width):
            total[j] += value * _weight(panel, i, j)


@strict_helper
def _weight(panel: Panel, i: int, j: int) -> Any:
    """ŵ + S·ê"""
    return panel.w[i, j] + panel.p.w.S[j] * (panel.e[i, 0] if panel.shared else panel.e[i, j])
