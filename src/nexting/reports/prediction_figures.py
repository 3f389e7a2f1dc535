"""Pictures of a run: each prediction beside the truth, and surprise."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nexting.reports.digest import ERROR, PREDICTED, REALISED, RIVAL_ERROR, SIGNAL, History
from nexting.reports.moments import Moment
from nexting.reports.results import Result
from nexting.reports.style import AMBER, BLUE, GREY, ORANGE, PINK, plain, styled_figure
from nexting.reports.timeline import Timeline


class Line(NamedTuple):
    """How one series of a history is drawn."""

    series: int
    label: str
    colour: str
    width: float


LINES = (
    Line(SIGNAL, "signal", "#b0b0b0", 0.8),
    Line(REALISED, "realised return", ORANGE, 1.4),
    Line(PREDICTED, "prediction", BLUE, 1.4),
)
_PIXELS = 1200
_LONGEST_LABEL = 19
_LONG_FRACTION = re.compile(r"(\.\d{4})\d+$")
_TOWERING_SURPRISE = 30
_DATE_THEN_TIME = re.compile(r"(?<=\d)[T ]+(?=\d\d?[:.])")


def draw_prediction(history: History, result: Result, times: Mapping[int, str]) -> Figure:
    """The whole run, a close-up, and the error over time. `times` labels rows, if not empty."""
    # A sum is on another scale than the signal that it adds up.
    lines = [line for line in LINES if line.series != SIGNAL or not result.prediction.is_sum]
    with styled_figure(10, 6.8) as figure:
        grid = figure.add_gridspec(2, height_ratios=[1.3, 1])
        above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        lanes = above.subplots(len(lines), sharex=True, sharey=True)
        for lane, line in zip(lanes, lines, strict=True):
            _whole_run(lane, history, line)
        lanes[0].set_title("The whole run, with the close-up shaded")
        _label_rows(lanes[-1], times)
        close_up, errors = below.subplots(1, 2, width_ratios=[3, 2])
        _close_up(close_up, history, lines)
        _errors(errors, history, result.rival)
    return figure


def draw_surprise(
    surprise: Timeline, moments: Sequence[Moment], times: Mapping[int, str]
) -> Figure:
    """The greatest surprise of any prediction over the run, with its peaks numbered."""
    with styled_figure(10, 2.7) as figure:
        axes = figure.subplots()
        rows, _, high = surprise.envelope(_PIXELS)
        axes.fill_between(rows, 0, high[:, 0], color=PINK, linewidth=0.8, zorder=2)
        if moments[0].surprise > _TOWERING_SURPRISE:
            axes.set_yscale("symlog", linthresh=1)
            axes.locator_params(axis="y", numticks=7)
        for peak, ranks in _crowds(moments, within=surprise.rows / 15).items():
            label = ", ".join(map(str, ranks[:3])) + "…" * (len(ranks) > 3)
            place = peak.row, peak.surprise
            axes.annotate(label, place, (0, 3), textcoords="offset points", ha="center")
        axes.margins(y=0.12)
        axes.set(ylabel="surprise", xlim=(0, surprise.rows), ylim=(0, None))
        _label_rows(axes, times)
    return figure


def _crowds(moments: Sequence[Moment], within: float) -> dict[Moment, list[int]]:
    """The moments' ranks, gathered at the highest of those whose labels would overlap."""
    crowds: dict[Moment, list[int]] = {}
    for rank, moment in enumerate(moments, start=1):
        highest = next((peak for peak in crowds if abs(peak.row - moment.row) < within), moment)
        crowds.setdefault(highest, []).append(rank)
    return crowds


def _whole_run(axes: Axes, history: History, line: Line) -> None:
    """A lane of its own for each series, since over many rows one would hide the others."""
    rows, low, high = history.whole.envelope(_PIXELS)
    band = low[:, line.series], high[:, line.series]
    axes.fill_between(rows, *band, color=line.colour, linewidth=0.8, zorder=2)
    shown = history.close_up.first_row + np.array([0, len(history.close_up.values)])
    axes.axvspan(*shown, color=AMBER, alpha=0.2, linewidth=1, zorder=0)
    axes.set_xlim(0, history.whole.rows)
    axes.set_ylabel(line.label.replace(" ", "\n"), rotation=0, ha="right", va="center")
    axes.yaxis.set_major_locator(MaxNLocator(3))


def _close_up(axes: Axes, history: History, lines: Sequence[Line]) -> None:
    values = history.close_up.values
    rows = history.close_up.first_row + np.arange(len(values))
    for series, label, colour, width in lines:
        axes.plot(rows, values[:, series], color=colour, linewidth=width, label=label)
    axes.set(title="Close-up", xlim=(rows[0], rows[-1] + 1))
    _legend_above(axes)
    _label_rows(axes, {}, n_ticks=5)


def _errors(axes: Axes, history: History, rival: str) -> None:
    edges, means = history.stretches()
    for series, label, colour in ((RIVAL_ERROR, rival, GREY), (ERROR, "prediction", BLUE)):
        axes.stairs(
            means[:, series], edges, baseline=None, color=colour, lw=1.4, label=label, zorder=2
        )
    axes.set(title="Mean absolute error", xlim=(0, history.whole.rows))
    _legend_above(axes)
    axes.set_ylim(bottom=0)
    _label_rows(axes, {}, n_ticks=5 if history.whole.rows < 10**6 else 3)


def _legend_above(axes: Axes) -> None:
    """Make room above the data, and put the legend there in one line."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.18 * (high - low))
    axes.legend(loc="upper center", ncols=3, borderaxespad=0)


def _label_rows(axes: Axes, times: Mapping[int, str], n_ticks: int = 6) -> None:
    """Number the rows along the x axis, each above its time."""

    def label(row: float, _: float) -> str:
        return f"{row:,.0f}\n{plain(_narrow(times.get(int(row), '')))}".strip()

    axes.xaxis.set_major_locator(MaxNLocator(n_ticks, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(label)
    axes.set_xlabel("row, and its time" if times else "row")


def _narrow(stamp: str) -> str:
    """A time that fits below a tick.

    >>> _narrow("40.00030064582825"), _narrow("2024-01-31T12:00:05")
    ('40.0003', '2024-01-31\\n12:00:05')
    """
    parts = _DATE_THEN_TIME.split(_LONG_FRACTION.sub(r"\1", stamp), maxsplit=1)
    return "\n".join(part[:_LONGEST_LABEL] for part in parts)
