"""Pictures of a run: each prediction beside the truth, surprise, and the demo's picture."""

import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nexting.arrays import Floats, Ints
from nexting.prediction.history import (
    HIGH,
    LOW,
    PREDICTED,
    REALISED,
    SIGNAL,
    Bins,
    History,
    Moment,
    TimeLabels,
)
from nexting.prediction.possible_values import LINE, short_way, turn_of, unwrap
from nexting.prediction.scores import Result, Scoreboard
from nexting.prediction.targets import Prediction
from nexting.reports import summary
from nexting.reports.style import AMBER, BLUE, GREY, ORANGE, PINK, plain, styled_figure

PIXELS = 1200
_LONGEST_LABEL = 19  # characters
_LONG_FRACTION = re.compile(r"(\.\d{4})\d+$")
_DATE_THEN_TIME = re.compile(r"(?<=\d)[T ]+(?=\d\d?[:.])")
_LOG_SCALE_ABOVE = 30  # surprise

# For the demo.
_CLOSE_UPS = {"The first curls: still learning": (0, 20), "Later: it sees them coming": (95, 115)}
_LEGEND = ("signal", "realised return: the mean of what came next", "prediction of it")


class Line(NamedTuple):
    """How one series of a history is drawn."""

    series: int
    label: str
    colour: str
    width: float


def lines_of(prediction: Prediction) -> list[Line]:
    """The series that are drawn. The signal is left out where it is on another scale."""
    label = "estimate" if prediction.is_estimate else "prediction"
    lines = [
        Line(REALISED, prediction.realised_name, ORANGE, 1.4),
        Line(PREDICTED, "chance" if prediction.is_chance else label, BLUE, 1.4),
    ]
    if prediction.is_sum or prediction.is_chance or prediction.is_estimate:
        return lines
    return [Line(SIGNAL, "signal", "#b0b0b0", 0.8), *lines]


def draw_lines(axes: Axes, x: Floats | Ints, values: Floats, lines: Sequence[Line]) -> None:
    """Draw `values[row, series]` row by row, with the interval as a band if there is one."""
    for series, label, colour, width in lines:
        axes.plot(x, values[:, series], color=colour, linewidth=width, label=label)
    _band(axes, x, values[:, LOW], values[:, HIGH])


def draw_prediction(history: History, result: Result, times: TimeLabels) -> Figure:
    """The whole run, a close-up, the error over time, and for a chance its calibration."""
    lines = lines_of(result.prediction)
    is_chance = result.prediction.is_chance
    with styled_figure(10, 5.8 if is_chance else 6.8) as figure:
        grid = figure.add_gridspec(2, height_ratios=[0.9 if is_chance else 1.3, 1])
        lanes = figure.add_subfigure(grid[0]).subplots(len(lines), sharex=True, sharey=True)
        for lane, line in zip(lanes, lines, strict=True):
            _whole_run(lane, history, line)
        lanes[0].set_title("The whole run, with the close-up shaded")
        label_rows(lanes[-1], times.labels, row_at=times.row_at)
        widths = [4, 4, 3] if is_chance else [3, 2]
        panels = figure.add_subfigure(grid[1]).subplots(1, len(widths), width_ratios=widths)
        if is_chance:
            panels[0].update_datalim([(0, 0), (0, 1)], updatex=False)
        _close_up(panels[0], history, lines)
        _errors(panels[1], history, result)
        label_rows(panels[0], {}, 4, times.row_at)
        label_rows(panels[1], {}, 4 if history.whole.rows < 10**6 else 3, times.row_at)
        if is_chance:
            _calibration(panels[2], history)
    return figure


def draw_surprise(surprise: Bins, moments: Sequence[Moment], times: TimeLabels) -> Figure:
    """The greatest surprise of any prediction over the run, with its peaks numbered."""
    with styled_figure(10, 2.7) as figure:
        axes = figure.subplots()
        rows, _, high = surprise.envelope(PIXELS)
        axes.fill_between(rows, 0, high[:, 0], color=PINK, linewidth=0.8, zorder=2)
        if moments[0].surprise > _LOG_SCALE_ABOVE:
            axes.set_yscale("symlog", linthresh=1)
            axes.locator_params(axis="y", numticks=7)
        for peak, ranks in _groups(moments, within=surprise.rows / 15).items():
            label = ", ".join(map(str, ranks[:3])) + "…" * (len(ranks) > 3)
            place = peak.tick, peak.surprise
            axes.annotate(label, place, (0, 3), textcoords="offset points", ha="center")
        axes.margins(y=0.12)
        axes.set(ylabel="surprise", xlim=(0, surprise.rows), ylim=(0, None))
        label_rows(axes, times.labels, row_at=times.row_at)
    return figure


def _groups(moments: Sequence[Moment], within: float) -> dict[Moment, list[int]]:
    """The moments' ranks, listed at the highest of those whose labels would overlap."""
    groups: dict[Moment, list[int]] = {}
    for rank, moment in enumerate(moments, start=1):
        highest = next((peak for peak in groups if abs(peak.tick - moment.tick) < within), moment)
        groups.setdefault(highest, []).append(rank)
    return groups


def _whole_run(axes: Axes, history: History, line: Line) -> None:
    """A lane of its own for each series, since over many rows one would hide the others."""
    rows, low, high = history.whole.envelope(PIXELS)
    band = low[:, line.series], high[:, line.series]
    axes.fill_between(rows, *band, color=line.colour, linewidth=0.8, zorder=2)
    if line.series == PREDICTED and history.circle == LINE:
        _band(axes, rows, low[:, LOW], high[:, HIGH])
    shown = history.close_up.first_row + np.array([0, len(history.close_up.values)])
    axes.axvspan(*shown, color=AMBER, alpha=0.2, linewidth=1, zorder=0)
    axes.set_xlim(0, history.whole.rows)
    axes.set_ylabel(textwrap.fill(line.label, 10), rotation=0, ha="right", va="center")
    axes.yaxis.set_major_locator(MaxNLocator(3))


def _close_up(axes: Axes, history: History, lines: Sequence[Line]) -> None:
    values = history.close_up.values
    if history.circle != LINE:
        values = _unwrapped(values, history.circle)
    rows = history.close_up.first_row + np.arange(len(values))
    draw_lines(axes, rows, values, lines)
    axes.set(title="Close-up", xlim=(rows[0], rows[-1] + 1))
    _legend_above(axes, n_columns=4)


def _unwrapped(values: Floats, circle: int) -> Floats:
    """An angle's series, moved by whole turns so that no line jumps at the circle's seam."""
    turn = turn_of(circle)
    signal = values[:, [SIGNAL]]
    moved: Floats = unwrap(signal, circle) + short_way(values - signal, turn)
    for bound, sign in ((LOW, -1), (HIGH, 1)):
        width = sign * (values[:, bound] - values[:, PREDICTED]) % turn
        moved[:, bound] = moved[:, PREDICTED] + sign * width
    return moved


def _band(axes: Axes, x: Floats | Ints, low: Floats, high: Floats) -> None:
    if not np.isnan(low).all():
        axes.fill_between(x, low, high, color=BLUE, alpha=0.2, lw=0, zorder=1.9, label="interval")


def _errors(axes: Axes, history: History, result: Result) -> None:
    edges, of_model, of_rule = history.losses(result.score.baseline)
    rule = result.score.baseline or "simple rule"
    for losses, label, colour in ((of_rule, rule, GREY), (of_model, "prediction", BLUE)):
        axes.stairs(losses, edges, baseline=None, color=colour, lw=1.4, label=label, zorder=2)
    title = "Brier score" if result.prediction.is_chance else "Mean absolute error"
    axes.set(title=title, xlim=(0, history.whole.rows))
    _legend_above(axes, n_columns=1)
    axes.set_ylim(bottom=0)


def _calibration(axes: Axes, history: History) -> None:
    """A dot for each tenth of the chances. Its area grows with the number of rows."""
    rows, chances, shares = history.calibration()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    sizes = 10 + 70 * np.sqrt(rows / rows.max(initial=1))
    axes.scatter(chances, shares, sizes, color=BLUE, zorder=2, clip_on=False)
    axes.set(title="Calibration", xlabel="chance", ylabel="share of rows that passed")
    axes.set(xlim=(0, 1), ylim=(0, 1))


def _legend_above(axes: Axes, n_columns: int) -> None:
    """Make room above the data, and put the legend there."""
    n_lines = math.ceil(len(axes.get_legend_handles_labels()[1]) / n_columns)
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.16 * n_lines * (high - low))
    axes.legend(loc="upper center", ncols=n_columns, borderaxespad=0, columnspacing=1.2)


def label_rows(
    axes: Axes, times: Mapping[int, str], n_ticks: int = 6, row_at: Callable[[float], float] = float
) -> None:
    """Number the rows along the x axis, each above its time."""

    def label(x: float, _: float) -> str:
        return f"{row_at(x):,.0f}\n{plain(_narrow(times.get(int(x), '')))}".strip()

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


def draw_demo(board: Scoreboard, rate: float) -> Figure:
    """Draw a run that is short enough for its history to hold every row."""
    history = board.histories[0]
    prediction, score = board.results()[0]
    rows, values, _ = history.whole.envelope(board.rows)
    seconds = (rows + 1) / rate
    with styled_figure(10, 5.4) as figure:
        panels = figure.subplot_mosaic(
            [["whole"] * 2, list(_CLOSE_UPS)], sharey=True, height_ratios=[2, 3]
        )
        for axes in panels.values():
            draw_lines(axes, seconds, values, lines_of(prediction))
        handles, _ = panels["whole"].get_legend_handles_labels()
        for title, (start, end) in _CLOSE_UPS.items():
            ticks = range(start, end + 1, 5)
            panels[title].set(title=title, xlim=(start, end), xlabel="seconds", xticks=ticks)
            panels["whole"].axvspan(start, end, color=AMBER, alpha=0.13, linewidth=0, zorder=0)
        panels["whole"].set(xlim=(0, seconds[-1]), ylim=(0, None))
        figure.supylabel("biceps activity (EMG amplitude)", fontsize="medium")
        figure.suptitle(
            f"Predicting a muscle's next {prediction.rows / rate:.1f} s, learned as it happens\n"
            f"{summary.percent_less_error(score)}% less error than the best simple rule, "
            f"{summary.rule_in_words(score)}",
            fontweight="bold",
        )
        labels = list(_LEGEND)
        if score.coverage is not None:
            labels.append(f"interval, which held it {score.coverage:.0%} of the time")
        figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))
    return figure
