"""The demo's picture: the whole recording, and the first and the last curls close up."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nexting.arrays import Floats
from nexting.reports.digest import Digest
from nexting.reports.prediction_figures import LINES
from nexting.reports.style import AMBER, styled_figure

_CLOSE_UPS = {"The first curls: still learning": (0, 20), "Later: it sees them coming": (95, 115)}
_LEGEND = ("signal", "realised return: the mean of what came next", "prediction of it")


def draw_demo(digest: Digest, rate: float) -> Figure:
    """Draw a run that is short enough for its history to hold every row."""
    history, result = digest.histories[0], digest.results()[0]
    seconds, values = (history.whole.starts + 1) / rate, history.whole.low
    with styled_figure(10, 5.2) as figure:
        panels = figure.subplot_mosaic(
            [["whole"] * 2, list(_CLOSE_UPS)], sharey=True, height_ratios=[2, 3]
        )
        for axes in panels.values():
            _draw_lines(axes, seconds, values)
        for title, span in _CLOSE_UPS.items():
            panels[title].set(
                title=title, xlim=span, xlabel="seconds", xticks=range(span[0], span[1] + 1, 5)
            )
            panels["whole"].axvspan(*span, color=AMBER, alpha=0.13, linewidth=0, zorder=0)
        panels["whole"].set(xlim=(0, seconds[-1]), ylim=(0, None))
        figure.supylabel("biceps activity (EMG amplitude)", fontsize="medium")
        figure.suptitle(
            f"Predicting a muscle's next {history.horizon / rate:.1f} s, learned as it happens: "
            f"{result.percent_less_error}% less error than “it stays where it is”",
            fontweight="bold",
        )
        figure.legend(panels["whole"].lines, _LEGEND, loc="outside lower center", ncols=len(LINES))
    return figure


def _draw_lines(axes: Axes, seconds: Floats, values: Floats) -> None:
    for series, _, colour, width in LINES:
        axes.plot(seconds, values[:, series], color=colour, linewidth=width)
