"""The picture of a run's alarms, on the signals that were watched."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from nexting.prediction.alarms.log import MAX_DRAWN, Alarm, AlarmLog
from nexting.reports.prediction_figures import PIXELS, label_rows
from nexting.reports.style import GREEN, ORANGE, SKY, plain, styled_figure

_MOST_LANES = 8
_COLOURS = {"unexpected": ORANGE, "stuck": SKY, "no data": GREEN}
_OPACITY = 0.45


def draw_alarms(log: AlarmLog, times: Mapping[int, str]) -> Figure:
    """A lane for each signal, shaded where it is blamed. Of many, those blamed most are drawn.

    Args:
        times: The times of some rows. It is empty if the log has none.
    """
    signals, names, alarms = log.history, log.signals[:MAX_DRAWN], log.alarms
    assert signals is not None
    blamed = Counter(alarm.signal for alarm in alarms)
    by_blame = sorted(range(len(names)), key=lambda i: -blamed[names[i]])
    shown = sorted(by_blame[:_MOST_LANES])
    rows, low, high = signals.envelope(PIXELS)
    with styled_figure(10, 1.3 + 0.85 * len(shown)) as figure:
        lanes = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for lane, i in zip(lanes, shown, strict=True):
            lane.fill_between(rows, low[:, i], high[:, i], color="#555555", linewidth=0.7, zorder=2)
            _shade(lane, [alarm for alarm in alarms if alarm.signal == names[i]])
            name = textwrap.fill(names[i], 16, max_lines=3, placeholder="…")
            lane.set_ylabel(plain(name), rotation=0, ha="right", va="center")
            lane.yaxis.set_major_locator(MaxNLocator(3))
        lanes[-1].set_xlim(0, signals.rows)
        label_rows(lanes[-1], times)
        keys = [Patch(color=c, alpha=_OPACITY, label=kind) for kind, c in _COLOURS.items()]
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))
    return figure


def _shade(axes: Axes, alarms: Sequence[Alarm]) -> None:
    """The outline keeps a short alarm visible in a long run."""
    for kind, colour in _COLOURS.items():
        spans = [(a.start_row, a.end_row + 1 - a.start_row) for a in alarms if a.kind == kind]
        place = axes.get_xaxis_transform()
        axes.broken_barh(spans, (0, 1), transform=place, color=colour, alpha=_OPACITY, lw=1.5)
