"""A panel's predictions for rows other than the current one.

For a row r they are w·r = (ŵ + S·ê)·r + U·(x·r). The caller passes x·r as `x_r`, because it is
the same for every panel.
"""

from typing import Any

from nexting.arrays import Floats
from nexting.compiled import helper, strict_helper
from nexting.features.rows import Rows, entry
from nexting.learners.lazy.panel import Panel, copy_to_bank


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
