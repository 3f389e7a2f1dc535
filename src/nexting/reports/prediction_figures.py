"""Pictures of a run: each prediction beside the truth, and surprise."""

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
    Line(SIGNAL, "signal", "#c4c4c4", 0.8),
    Line(REALISED, "realised return: what came next", ORANGE, 1.4),
    Line(PREDICTED, "prediction", BLUE, 1.4),
)
_LONGEST_LABEL = 25


def draw_prediction(history: History, result: Result, times: Mapping[int, str]) -> Figure:
    """The whole run, a close-up, and the error over time. `times` labels rows, if not empty."""
    with styled_figure(10, 5.6) as figure:
        panels = figure.subplot_mosaic([["whole"] * 2, ["close", "error"]], width_ratios=[3, 2])
        # A sum is on another scale than the signal that it adds up.
        series = [line for line in LINES if line.series != SIGNAL or not result.prediction.is_sum]
        _whole_run(panels["whole"], history, series)
        _close_up(panels["close"], history, series)
        _errors(panels["error"], history, result.rival)
        _label_rows(panels["whole"], times)
        _label_rows(panels["close"], {})
        _label_rows(panels["error"], {}, n_ticks=4)
        lines = panels["close"].lines
        figure.legend(handles=lines, loc="outside lower center", ncols=len(lines))
    return figure


def draw_surprise(
    surprise: Timeline, moments: Sequence[Moment], times: Mapping[int, str]
) -> Figure:
    """The greatest surprise of any prediction over the run, with its peaks numbered."""
    with styled_figure(10, 2.4) as figure:
        axes = figure.subplots()
        axes.fill_between(surprise.starts, 0, surprise.high[:, 0], color=PINK, linewidth=0.8)
        for rank, moment in enumerate(moments, start=1):
            peak = (moment.row, moment.surprise)
            axes.annotate(str(rank), peak, (0, 3), textcoords="offset points", ha="center")
        axes.set(ylabel="surprise", xlim=(0, surprise.rows))
        axes.margins(y=0.12)
        axes.set_ylim(bottom=0)
        _label_rows(axes, times)
    return figure


def _whole_run(axes: Axes, history: History, lines: Sequence[Line]) -> None:
    whole, close_up = history.whole, history.close_up
    for series, _, colour, width in lines:
        low, high = whole.low[:, series], whole.high[:, series]
        axes.fill_between(whole.starts, low, high, color=colour, linewidth=0.7 * width, alpha=0.8)
    shown = close_up.first_row, close_up.first_row + len(close_up.values)
    axes.axvspan(*shown, color=AMBER, alpha=0.15, linewidth=0, zorder=0)
    axes.set(title="The whole run", xlim=(0, whole.rows))


def _close_up(axes: Axes, history: History, lines: Sequence[Line]) -> None:
    values = history.close_up.values
    rows = history.close_up.first_row + np.arange(len(values))
    for series, label, colour, width in lines:
        axes.plot(rows, values[:, series], color=colour, linewidth=width, label=label)
    axes.set(title="Close-up of the shaded rows", xlim=(rows[0], rows[-1] + 1))


def _errors(axes: Axes, history: History, rival: str) -> None:
    edges, means = history.stretches()
    for series, label, colour in ((RIVAL_ERROR, rival, GREY), (ERROR, "prediction", BLUE)):
        axes.stairs(means[:, series], edges, baseline=None, color=colour, lw=1.4, label=label)
    axes.margins(y=0.4)
    axes.set(title="Mean absolute error", xlim=(0, history.whole.rows), ylim=(0, None))
    axes.legend(loc="upper center", ncols=2)


def _label_rows(axes: Axes, times: Mapping[int, str], n_ticks: int = 6) -> None:
    """Number the rows along the x axis, each above its time."""

    def label(row: float, _: int) -> str:
        return f"{row:,.0f}\n{plain(times.get(int(row), '')[:_LONGEST_LABEL])}".strip()

    axes.xaxis.set_major_locator(MaxNLocator(n_ticks, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(label)
    axes.set_xlabel("row, and its time" if times else "row")
