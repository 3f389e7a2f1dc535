"""A sweep's figure: error against α for each λ, and against λ at the best α."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.typing import ColorType

from nexting.errors import InputError
from nexting.reports.style import COLOURS, GREY, plain, styled_figure

MAX_ROWS = 24
_MAX_NAMED_LAMS = 10
_MEASURES = {"mae": "Mean absolute error", "mse": "Mean squared error"}


def plot_sweep(table: pd.DataFrame) -> Figure:
    """Draw the table that `sweep` returns, with its 95% intervals.

    Each learner has a panel of error against α, with a line for each λ. A last panel sets the
    learners side by side, against λ at the best α. A cross marks each α that diverged. A log
    has a row of panels for each target and horizon, up to 24.

    Returns:
        A Matplotlib figure. Write it with its `savefig`.
    """
    measure = _measure(table)
    names = {measure: "error", f"{measure}_low": "low", f"{measure}_high": "high"}
    table = table.rename(columns=names)
    titles = [""] * len(table)
    if "target" in table:
        titles = [f"{row.target}@{row.horizon}" for row in table.itertuples()]
    rows = list(table.groupby(np.array(titles), sort=False))
    n_rows = min(len(rows), MAX_ROWS)
    with styled_figure(1.4 + 3.2 * (table["learner"].nunique() + 1), 3.5 * n_rows) as figure:
        strips = figure.subfigures(n_rows, squeeze=False).flat
        for strip, (title, results) in zip(strips, rows, strict=False):
            strip.suptitle(plain(str(title)))
            _draw_row(strip, results, _MEASURES[measure])
        if n_rows < len(rows):
            figure.supxlabel(f"The first {n_rows} of {len(rows)} predictions")
    return figure


def _measure(table: pd.DataFrame) -> str:
    for measure in _MEASURES:
        if {"learner", "alpha", "lam", measure} <= set(getattr(table, "columns", ())) and len(
            table
        ):
            return measure
    raise InputError("plot_sweep takes a sweep's table: rows of learner, alpha, lam and mae or mse")


def _draw_row(strip: FigureBase, results: pd.DataFrame, measure: str) -> None:
    bottom, top = _frame(results)
    if "low" in results:  # A point far above the frame may have an interval that reaches into it.
        results = results.assign(low=results["low"].where(results["error"] <= top))
    learners = results.groupby("learner", sort=False)
    *panels, last = strip.subplots(1, len(learners) + 1)
    for axes, colour, (name, of_learner) in zip(panels, COLOURS, learners, strict=False):
        _against_alpha(axes, of_learner)
        axes.set(title=plain(str(name)), ylim=(bottom, top))
        best = of_learner.sort_values("error", kind="stable").drop_duplicates("lam")
        _curve(last, best, "lam", colour, plain(str(name)))
    panels[0].set_ylabel(measure)
    panels[-1].legend(title="λ", fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    if "persistence_mae" in results:
        level = results["persistence_mae"].iloc[0]
        for axes in (*panels, last):
            axes.axhline(level, color=GREY, linestyle="--", label="persistence")
    last.set(title="At the best α", xlabel="λ")
    if last.get_ylim()[1] > top:
        last.set_ylim(bottom, top)
    last.legend(fontsize="small")


def _against_alpha(axes: Axes, results: pd.DataFrame) -> None:
    low = results["alpha"].min()
    high = results["alpha"].max()
    axes.set(xlabel="α", xscale="log" if high >= 20 * low > 0 else "linear")
    curves = results.groupby("lam")
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.9, len(curves)))
    named = np.linspace(0, len(curves) - 1, _MAX_NAMED_LAMS).round()
    for place, (lam, curve) in enumerate(curves):
        _curve(axes, curve, "alpha", colours[place], f"{lam:g}" if place in named else None)
    if len(diverged := results["alpha"][results["error"].isna()].unique()):
        at_top: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(diverged, np.ones(len(diverged)), "x", color="black", markersize=4, **at_top)
        axes.set_xlabel("α  (×: some λ diverged)")


def _curve(axes: Axes, curve: pd.DataFrame, x: str, colour: ColorType, label: str | None) -> None:
    curve = curve.sort_values(x)
    axes.plot(curve[x], curve["error"], ".-", color=colour, markersize=4, label=label)
    if "low" in curve:
        axes.vlines(curve[x], curve["low"], curve["high"], color=colour, alpha=0.45, linewidth=1)


def _frame(results: pd.DataFrame) -> tuple[float, float]:
    """Keep the good settings in view, however large the errors of those close to diverging."""
    errors = results["error"]
    shown = errors[errors <= max(3 * errors.min(), errors.quantile(0.25))]
    levels = pd.Series([*shown, *results.get("persistence_mae", ())], dtype=float).dropna()
    if not levels.any():
        return 0, 1
    room = 0.15 * (levels.max() - levels.min() or levels.max())
    return max(0, levels.min() - 1.5 * room), levels.max() + room
