"""Figures 5, 7 and 8 of the TD(λ) networks paper, and ours, drawn from what was measured."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nexting.networks.curves import SOLVED
from nexting.papers.claims import Reproduction
from nexting.reports.style import GREY, styled_figure

Label = Callable[[Any], str]  # Names a curve from its first row.

_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
_INSIDE: dict[str, Any] = {"loc": "upper right", "fontsize": "small"}


def figures(result: Reproduction) -> dict[str, Figure]:
    """A figure for each table of curves, and one of the costs."""
    labels: dict[str, Label] = {
        "figure-5": _lambda_and_alpha,
        "figure-7": _lambda_and_alpha,
        "figure-8": _lambda_and_alpha,
        "other-worlds": _lambda_and_alpha,
        "history": lambda row: f"λ = {row.lam:g}, history {row.history}",
        "learners": lambda row: str(row.learner),
    }
    stems = {f"td-networks-{stem}": label for stem, label in labels.items()}
    drawn = {stem: _panels(result.tables[stem], label) for stem, label in stems.items()}
    return drawn | {"td-networks-costs": _costs(result.tables["td-networks-costs"])}


def _lambda_and_alpha(row: Any) -> str:
    return f"λ = {row.lam:g}, α = {row.alpha:g}"


def _panels(table: pd.DataFrame, label: Label) -> Figure:
    """A panel for each problem."""
    problems = table.groupby("problem", sort=False)
    n_rows = 2 if len(problems) > 1 else 1
    n_columns = len(problems) // n_rows
    with styled_figure(2.6 + 2.6 * n_columns + 1.2 * (n_columns < 3), 0.6 + 2.8 * n_rows) as figure:
        panels = figure.subplots(n_rows, n_columns, squeeze=False).flat
        for axes, (problem, curves) in zip(panels, problems, strict=True):
            _curves(axes, curves, label)
            axes.set(title=str(problem), xscale="log", ylim=(0, None))
            if n_columns < 3:
                axes.legend(**(_BESIDE if n_rows == 1 else _INSIDE))
        if n_columns == 3:
            figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
        figure.supxlabel("Steps", fontsize="medium")
        figure.supylabel("Mean RMSE", fontsize="medium")
    return figure


def _curves(axes: Axes, table: pd.DataFrame, label: Label) -> None:
    """Means with their 95% intervals, and the error below which a model is good."""
    axes.axhline(SOLVED, color=GREY, linestyle=":")
    for _, curve in table.groupby(["learner", "lam", "history"], sort=False, dropna=False):
        steps = curve["steps"]
        error = curve["error"]
        margin = curve["margin"]
        (line,) = axes.plot(steps, error, label=label(curve.iloc[0]))
        if margin.max() < 0.12:  # A wider band, from very few trials, would hide the lines.
            band = error - margin, error + margin
            axes.fill_between(steps, *band, color=line.get_color(), alpha=0.2, linewidth=0)


def _costs(table: pd.DataFrame) -> Figure:
    with styled_figure(5.2, 3.4) as figure:
        axes = figure.subplots()
        for (family, actions), rows in table.groupby(["family", "actions"], sort=False):
            name = "chain" if family == "chain" else f"tree, {actions} actions"
            (line,) = axes.plot(rows["depth"], rows["formula"], label=name)
            axes.plot(rows["depth"], rows["ratio"], "o", color=line.get_color())
        axes.set(xlabel="Depth", ylabel="Updates over TD(0)'s")
        axes.set_title("Counted (dots) and by the paper's formulas (lines)")
        axes.legend()
    return figure
