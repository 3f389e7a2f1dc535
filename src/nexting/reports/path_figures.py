"""Pictures of paths: the error at each step, and one forecast with its plan."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from nexting.data.names import find_column, is_known
from nexting.prediction.engine import Engine
from nexting.prediction.forecasts import ROWS_AHEAD
from nexting.prediction.scores import MAX_DRAWN, Result
from nexting.reports.prediction_figures import label_rows
from nexting.reports.style import BLUE, GREEN, GREY, plain, styled_figure

_MOST_MARKED = 60  # points of a line
_MOST_PLANNED = 6  # columns
_LABEL_WIDTH = 14  # characters


def draw_path_errors(steps: Sequence[Result], coverage: float | None) -> Figure:
    """Each step's error beside the simple rules', and how often its interval held the truth."""
    scores = [step.score for step in steps if step.score.scored_rows]
    rows = [step.prediction.rows for step in steps if step.score.scored_rows]
    marker = "." if len(rows) <= _MOST_MARKED else ""
    with styled_figure(10, 3.2) as figure:
        panels = figure.subplots(1, 2 if coverage else 1, squeeze=False)[0]
        for field, label, colour, style in (
            ("persistence_mae", "persistence", GREY, ":"),
            ("baseline_mae", "best simple rule", GREY, "-"),
            ("mae", "prediction", BLUE, marker + "-"),
        ):
            errors = [getattr(score, field) for score in scores]
            panels[0].plot(rows, errors, style, color=colour, label=label)
        panels[0].set(title="Mean absolute error", ylim=(0, None))
        if coverage:
            shares = np.array([score.coverage for score in scores], float)
            panels[1].axhline(coverage, color=GREY, linestyle="--", label="coverage asked for")
            panels[1].plot(rows, shares, color=BLUE, marker=marker)
            lowest = max(min(shares.min(), coverage) - 0.1, 0)
            panels[1].set(title="Values inside the interval", ylim=(lowest, 1))
            panels[1].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            panels[1].locator_params(axis="y", steps=[1, 2, 5, 10])
        for axes in panels:
            _count_rows(axes, {})
        figure.legend(loc="outside lower center", ncols=4)
    return figure


def draw_forecast(forecast: pd.DataFrame, plan: pd.DataFrame | None, engine: Engine) -> Figure:
    """Each target's path, above the plan's columns. An index of text is shown as the times."""
    targets = engine.settings.targets[:MAX_DRAWN]
    coverage = engine.settings.interval
    plan = pd.DataFrame() if plan is None else plan
    planned = engine.columns.holding(engine.columns.planned_places)
    used = [name for name in planned if is_known(name, plan.columns)]
    plan = plan[[find_column(name, plan) for name in used[:_MOST_PLANNED]]]
    x = np.arange(1, len(forecast) + 1)
    times = {row: t for row, t in enumerate(forecast.index, start=1) if isinstance(t, str)}
    marker = "." if len(x) <= _MOST_MARKED else ""
    heights = [2.6 if len(targets) <= 2 else 1.6] * len(targets) + [0.9] * plan.shape[1]
    with styled_figure(10, 0.8 + sum(heights)) as figure:
        lanes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
        for axes, name in zip(lanes[:, 0], targets, strict=False):
            axes.plot(x, forecast[name], color=BLUE, marker=marker)
            if coverage:
                low, high = forecast[f"{name}:low"], forecast[f"{name}:high"]
                axes.fill_between(x, low, high, low <= high, color=BLUE, alpha=0.2, lw=0, zorder=2)
        for axes, name in zip(lanes[len(targets) :, 0], plan.columns, strict=True):
            values = plan[name]
            if not pd.api.types.is_numeric_dtype(values):
                values = values.map(lambda label: plain(str(label)[:_LABEL_WIDTH]))
            axes.step(x, values.to_numpy(), where="post", color=GREEN, marker=marker)
            axes.margins(y=0.15)
        for axes, name in zip(lanes[:, 0], [*targets, *plan.columns], strict=True):
            label = textwrap.fill(name, _LABEL_WIDTH, max_lines=3, placeholder="…")
            axes.set_ylabel(plain(label), rotation=0, ha="right", va="center")
        interval = f", with its {coverage:.0%} interval" if coverage else ""
        lanes[0, 0].set_title(f"The forecast{interval}")
        if plan.shape[1]:
            lanes[len(targets), 0].set_title("The plan")
        _count_rows(lanes[-1, 0], times)
        figure.align_ylabels()
    return figure


def _count_rows(axes: Axes, times: Mapping[int, str]) -> None:
    label_rows(axes, times, n_ticks=8 if times else 10)
    axes.set(xlabel=ROWS_AHEAD, xlim=(0, None))
