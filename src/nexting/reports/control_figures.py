"""Pictures of a model that has controls: its rollouts' errors, and its step responses."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nexting.reports.style import BLUE, GREY, plain, styled_figure

if TYPE_CHECKING:
    from nexting.prediction.controls.effects import RolloutScore


def draw_rollouts(score: "RolloutScore") -> Figure:
    """One target's error at each step, and then its response to each control."""
    responses = score.responses
    n_columns = min(1 + len(responses), 3)
    n_lines = len(responses) // n_columns + 1
    with styled_figure(10, 3 * n_lines) as figure:
        panels = [figure.add_subplot(n_lines, n_columns, 1 + i) for i in range(1 + len(responses))]
        marker = "o" if len(score.rows) == 1 else None
        panels[0].plot(
            score.rows, score.persistence_mae, c=GREY, marker=marker, label="persistence"
        )
        panels[0].plot(score.rows, score.mae, c=BLUE, marker=marker, label="rollout")
        panels[0].set(title="Mean absolute error", ylim=(0, None))
        panels[0].legend()
        for axes, (control, before, after, changes) in zip(panels[1:], responses, strict=True):
            axes.axhline(0, color=GREY, linewidth=0.8)
            axes.plot(np.append(0, changes), color=BLUE)
            axes.set_title(plain(f"{control} steps from {before:.3g} to {after:.3g}"), wrap=True)
            axes.set_ylabel(plain(f"change of {score.target}"))
        for axes in panels:
            axes.set(xlabel="rows ahead", xlim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    return figure
