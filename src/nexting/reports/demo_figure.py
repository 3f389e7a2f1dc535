"""The demo's picture: the whole recording, and the first and the last curls close up."""

from matplotlib.figure import Figure

from nexting.prediction.scores.scoreboard import Scoreboard
from nexting.reports import summary
from nexting.reports.prediction_figures import draw_lines, lines_of
from nexting.reports.style import AMBER, styled_figure

_CLOSE_UPS = {"The first curls: still learning": (0, 20), "Later: it sees them coming": (95, 115)}
_LEGEND = ("signal", "realised return: the mean of what came next", "prediction of it")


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
