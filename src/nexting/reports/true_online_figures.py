"""Figures 2 to 4 of the true online paper, and its costs, drawn from what was measured."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nexting.papers.claims import Reproduction
from nexting.papers.true_online import (
    ACCUMULATING,
    LEAST_SQUARES_ERROR,
    METHODS,
    REPLACING,
    TRUE_ONLINE,
)
from nexting.reports.style import BLUE, GREEN, GREY, ORANGE, plain, styled_figure

_COLOURS = {ACCUMULATING: ORANGE, REPLACING: GREEN, TRUE_ONLINE: BLUE}


def one_state(result: Reproduction) -> dict[str, Figure]:
    """Figure 2, left."""
    with styled_figure(5.2, 3.6) as figure:
        axes = figure.subplots()
        _curves(axes, result.tables["one-state"], "alpha", "error")
        axes.set(title="One state, λ = 1", xlabel="α", ylim=(-0.02, 1.05))
        axes.set(ylabel="RMS error, first 10 episodes")
        axes.legend(loc="upper center")
    return {"one-state": figure}


def two_state(result: Reproduction) -> dict[str, Figure]:
    """Figure 2, right."""
    with styled_figure(5.2, 3.6) as figure:
        axes = figure.subplots()
        _curves(axes, result.tables["two-state"], "lam", "error")
        axes.axhline(LEAST_SQUARES_ERROR, color=GREY, linestyle=":", label="least squares")
        axes.set(title="Two states, α = 0.01", xlabel="λ", ylabel="RMS error after convergence")
        axes.legend(loc="center right")
    return {"two-state": figure}


def random_mrp(result: Reproduction) -> dict[str, Figure]:
    """Figure 3. Bars are means with 95% intervals, and dots are the drawn processes."""
    cells = result.tables["random-mrp"]
    draws = result.tables["random-mrp-draws"]
    with styled_figure(10, 3.7) as figure:
        (panels,) = figure.subplots(1, cells["process"].nunique(), sharey=True, squeeze=False)
        for axes, (process, means) in zip(
            panels, cells.groupby("process", sort=False), strict=True
        ):
            _bars(axes, means, draws[draws["process"] == process])
            axes.set_title(f"(k, b, σ) = {process}")
        panels[0].set_ylabel("Best error over the best at λ = 0")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return {"random-mrp": figure}


def myoelectric(result: Reproduction) -> dict[str, Figure]:
    """Figure 4, with a panel for each target."""
    targets = result.tables["myoelectric"].groupby("target", sort=False)
    n_rows = -(-len(targets) // 3)
    n_columns = min(len(targets), 3)
    with styled_figure(1.6 + 3.6 * n_columns, 0.4 + 3.3 * n_rows) as figure:
        for place, (target, curves) in enumerate(targets, 1):
            axes = figure.add_subplot(n_rows, n_columns, place)
            _curves(axes, curves, "lam", "normalised")
            axes.set(title=plain(str(target)), xlabel="λ", ylabel="Best error over that at λ = 0")
        figure.axes[0].legend()
        figure.suptitle("The paper's protocol, but not its recording")
    return {"myoelectric": figure}


def cost(result: Reproduction) -> dict[str, Figure]:
    """True online's costs over accumulating's."""
    table = result.tables["cost"]
    labels = {"operations": "operations, by the paper", "time": "time", "memory": "memory"}
    with styled_figure(5.6, 3.6) as figure:
        axes = figure.subplots()
        places = np.arange(len(table))
        for shift, (name, label) in enumerate(labels.items(), -1):
            bars = axes.bar(places + 0.27 * shift, table[f"{name}_ratio"], 0.25, label=label)
            axes.bar_label(bars, fmt="%.2f")
        axes.set_xticks(places, [f"{r.features}: {r.m:,} of {r.n:,}" for r in table.itertuples()])
        axes.set(ylabel="True online over accumulating", xlabel="Active features", axisbelow=True)
        axes.legend()
    return {"cost": figure}


def _curves(axes: Axes, table: pd.DataFrame, x: str, y: str) -> None:
    """A line a method. True online's is dashed, since it can lie exactly on another."""
    for name in METHODS:
        curve = table[table["learner"] == name]
        colour = _COLOURS[name]
        dashes = "--" if name == TRUE_ONLINE else "-"
        axes.plot(curve[x], curve[y], dashes, color=colour, linewidth=1.8, label=name)
        if "margin" in curve:
            sure = curve[curve["margin"] < curve[y] / 2]  # A wider band would hide the lines.
            band = sure[y] - sure["margin"], sure[y] + sure["margin"]
            axes.fill_between(sure[x], *band, color=colour, alpha=0.15, linewidth=0)


def _bars(axes: Axes, means: pd.DataFrame, draws: pd.DataFrame) -> None:
    kinds = pd.Index(means["features"].unique())
    for shift, name in enumerate(METHODS, -1):
        bars = means[means["learner"] == name]
        dots = draws[draws["learner"] == name]
        places = np.arange(len(kinds)) + 0.28 * shift
        axes.bar(
            places, bars["normalised"], 0.26, yerr=bars["margin"], color=_COLOURS[name], label=name
        )
        beside = places[kinds.get_indexer(pd.Index(dots["features"]))] + 0.06
        axes.plot(beside, dots["normalised"], ".", color="black", markersize=3, alpha=0.5)
    axes.set_xticks(range(len(kinds)), kinds)
    axes.set_axisbelow(True)
