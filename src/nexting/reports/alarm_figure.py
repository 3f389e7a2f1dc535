"""The pictures of a run's alarms: on the signals that are blamed, beside what was expected."""

import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from nexting.prediction.alarms.log import Alarm, AlarmLog
from nexting.prediction.alarms.traces import N_CLOSE_UPS
from nexting.reports.prediction_figures import PIXELS, label_rows
from nexting.reports.style import AMBER, BLUE, GREEN, PINK, plain, styled_figure

_FEWEST_LANES = 8  # Signals that are not blamed fill them up.
_MOST_LANES = 20
_COLUMNS = 3  # of close-ups
_COLOURS = {"unexpected": AMBER, "stuck": PINK, "no data": GREEN}
_VALUES = "#333333"
_OPACITY = 0.3


def draw_alarms(log: AlarmLog, times: Mapping[int, str]) -> list[Figure]:
    """The whole run, and then close-ups of the latest alarms, if there are any.

    Args:
        times: The times of some rows. It is empty if the log has none.
    """
    assert log.traces is not None
    log.traces.flush()
    figures = [_draw_run(log, times)]
    return [*figures, _draw_close_ups(log)] if log.count else figures


def _draw_run(log: AlarmLog, times: Mapping[int, str]) -> Figure:
    """A strip with every alarm, and a lane for each signal, shaded where it is blamed."""
    assert log.traces is not None
    alarms = log.alarms
    shown = _most_blamed(log.signals, alarms)
    rows, low, high = log.traces.whole.envelope(PIXELS)
    heights = [0.2] + [0.85] * len(shown)
    with styled_figure(10, 1.4 + sum(heights)) as figure:
        strip, *lanes = figure.subplots(len(heights), sharex=True, height_ratios=heights)
        _shade(strip, alarms)
        strip.set_yticks([0.5], ["all alarms"])
        for lane, i in zip(lanes, shown, strict=True):
            for k, colour, opacity in ((2 * i, _VALUES, 1.0), (2 * i + 1, BLUE, 0.7)):
                band = low[:, k], high[:, k]
                lane.fill_between(rows, *band, color=colour, alpha=opacity, lw=0.7, zorder=2)
            _shade(lane, [alarm for alarm in alarms if log.signals[i] in alarm.signals])
            name = textwrap.fill(log.signals[i], 16, max_lines=3, placeholder="…")
            lane.set_ylabel(plain(name), rotation=0, ha="right", va="center")
            lane.yaxis.set_major_locator(MaxNLocator(3))
        lanes[-1].set_xlim(0, log.traces.whole.rows)
        label_rows(lanes[-1], times)
        keys = [Patch(color=_VALUES, label="values"), Patch(color=BLUE, label="expected")]
        keys += [Patch(color=c, alpha=_OPACITY, label=kind) for kind, c in _COLOURS.items()]
        figure.legend(handles=keys, loc="outside upper right", ncols=len(keys))
    return figure


def _most_blamed(signals: Sequence[str], alarms: Sequence[Alarm]) -> list[int]:
    """The signals that get a lane. Those that an alarm blames first come before the others."""
    ranks: dict[str, float] = dict.fromkeys(signals, math.inf)
    for alarm in alarms:
        for rank, name in enumerate(alarm.signals):
            ranks[name] = min(ranks[name], rank)
    count = np.clip(sum(map(math.isfinite, ranks.values())), _FEWEST_LANES, _MOST_LANES)
    return sorted(sorted(range(len(signals)), key=lambda i: ranks[signals[i]])[:count])


def _draw_close_ups(log: AlarmLog) -> Figure:
    """The start of each of the latest alarms, row by row, on the signal most to blame."""
    assert log.traces is not None
    alarms = log.alarms[-N_CLOSE_UPS:]
    n_columns = min(len(alarms), _COLUMNS)
    n_lines = math.ceil(len(alarms) / n_columns)
    with styled_figure(10, 0.3 + 1.9 * n_lines) as figure:
        for place, alarm in enumerate(alarms, start=1):
            axes = figure.add_subplot(n_lines, n_columns, place)
            first, series = log.traces.close_ups[alarm.number or 0]
            rows = first + np.arange(len(series))
            i = log.signals.index(alarm.signal)
            # The dots show a signal that has a value on only some rows.
            axes.plot(rows, series[:, 2 * i], ".-", color=_VALUES, lw=0.8, ms=1.5)
            axes.plot(rows, series[:, 2 * i + 1], color=BLUE, lw=1.1)
            _shade(axes, [alarm])
            axes.set_xlim(first, first + len(series))
            axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
            axes.xaxis.set_major_formatter("{x:,.0f}")
            title = f"Row {alarm.start_row:,}: {alarm.signal[-24:]}"
            axes.set_title(plain(title), loc="left", fontsize="medium")
    return figure


def _shade(axes: Axes, alarms: Sequence[Alarm]) -> None:
    """The outline keeps a short alarm visible in a long run."""
    place = axes.get_xaxis_transform()
    for kind, colour in _COLOURS.items():
        spans = [(a.start_row, a.end_row + 1 - a.start_row) for a in alarms if a.kind == kind]
        axes.broken_barh(
            spans, (0, 1), transform=place, color=colour, alpha=_OPACITY, lw=2, zorder=0.9
        )
