"""Figures of TD networks: a question network with its answers, and the paper's learning curves."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from nexting import checks
from nexting.arrays import Floats, Ints
from nexting.errors import InputError
from nexting.networks.questions import COMPASS_COLOURS, OBSERVATION, QuestionNetwork
from nexting.papers.claims import Reproduction
from nexting.reports.style import AMBER, BLUE, GREEN, GREY, plain, styled_figure
from nexting.worlds import compass
from nexting.worlds.network_scores import SOLVED, NetworkScore
from nexting.worlds.pomdp import LongWalk

_ROW = 0.42  # inches
_LEVEL = 1.15  # inches
_OPTION_LEVEL = 2.0  # inches
_CURVE = 2.4  # inches
_ROOM = 3.8  # inches
_SHARPNESS = 4.0  # A state that contradicts one more answer than the best has e⁻⁴ of its shade.
_PAINTS = {"orange": AMBER, "yellow": "#f0e442", "red": "#c0272d", "blue": BLUE, "green": GREEN}
_MOST_NODES = 128
_MOST_LEVELS = 16
_LONGEST_NAME = 14
_LONGEST_RULE = 22
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8.5}


def plot_network(questions: QuestionNetwork, score: NetworkScore | None = None) -> Figure:
    """Draw a question network. Each arrow leads to a node's target, and names its condition.

    The arrow of an option is thick, and also says when the option stops.

    Of a network too large to read, only the first 16 levels, and at most 128 nodes, are drawn.

    Args:
        questions: The network. Its nodes show their numbers.
        score: What `score_network` gave. The nodes then show their answers, below the curve.
    """
    checks.instance("questions", questions, QuestionNetwork)
    fits = isinstance(score, NetworkScore) and len(score.questions) == len(questions)
    if score is not None and not fits:
        raise InputError("score is not one of these questions; give what score_network returned")
    return network_figure(questions, score)


def network_figure(
    questions: QuestionNetwork, score: NetworkScore | None, in_compass: LongWalk | None = None
) -> Figure:
    """As `plot_network`. After a walk in Compass World, the room is drawn beside the curve."""
    drawn = _nearest(questions)
    rows = _rows(questions, drawn)
    n_rows = rows[drawn].max() + 1
    n_levels = questions._depths[drawn].max()
    level = _OPTION_LEVEL if questions._has_options else _LEVEL
    heights = [_ROOM if in_compass else _CURVE] * (score is not None) + [_ROW * n_rows + 0.6]
    width = max(9.0 if in_compass else 6.0, level * n_levels + 1.6 * _LEVEL)
    with styled_figure(width, sum(heights)) as figure:
        grid = figure.add_gridspec(len(heights), 2, height_ratios=heights)
        answers = None
        if score is not None:
            answers = score.questions["answer"].to_numpy()
            axes = figure.add_subplot(grid[0, 0] if in_compass else grid[0, :])
            axes.plot(score.curve["steps"], score.curve["error"], marker=".")
            axes.set(xlabel="Steps", ylabel="Mean RMSE", ylim=(0, None))
            if in_compass:
                axes.locator_params("x", nbins=5)
                errors = in_compass.world.answers(questions) - answers
                _draw_room(figure.add_subplot(grid[0, 1]), errors, in_compass.state)
        axes = figure.add_subplot(grid[-1, :])
        _draw(axes, questions, drawn, rows, answers)
        axes.set(xlim=(-1.1 * _LEVEL / level, n_levels + 0.4), ylim=(n_rows - 0.5, -0.5))
        if len(drawn) < len(questions):
            axes.set_title(f"{len(drawn):,} of the {len(questions):,} questions")
    return figure


def _draw_room(axes: Axes, errors: Floats, state: int) -> None:
    """Compass World. Each state is an arrowhead in its cell, which points the way that it faces.

    `errors[state]` is what the errors of the network's answers would be, if it were in that state.
    """
    size = math.isqrt(len(errors) // 4)
    row, column, heading = np.indices((size, size, 4)).reshape(3, -1)
    centre = np.column_stack([column, row])
    to_sides = np.array([[0, -1], [1, 0], [0, 1], [-1, 0]]) / 2  # North, east, south and west.
    ahead = to_sides[heading]
    right = to_sides[(heading + 1) % 4]

    seen = compass(size)._dynamics.emissions[0, 0].argmax(axis=1)
    walls = np.stack([centre + ahead - right, centre + ahead + right], axis=1)[seen > 0]
    colours = [_PAINTS[COMPASS_COLOURS[symbol]] for symbol in seen[seen > 0]]
    axes.add_collection(LineCollection(list(walls), colors=colours, linewidths=5))

    squares = np.sum(errors**2, axis=1)
    shades = colormaps["Purples"](0.8 * np.exp(_SHARPNESS * (squares.min() - squares)))
    corners = [0.85 * ahead, 0.3 * (ahead - right), 0.3 * (ahead + right)]
    heads = centre[:, None] + np.stack(corners, axis=1)
    axes.add_collection(PolyCollection(list(heads), facecolors=shades, edgecolors="#d8d8d8"))
    axes.fill(*heads[state].T, facecolor="none", edgecolor="black", linewidth=2)
    axes.set(aspect="equal", xlim=(-0.7, size - 0.3), ylim=(size - 0.3, -0.7))
    axes.set_title(
        "The agent (black outline), and the places\nand headings that fit its answers (purple)"
    )
    axes.set_axis_off()


def _nearest(questions: QuestionNetwork) -> Ints:
    """The nodes to draw, level by level."""
    order = np.lexsort((questions._asked, questions._depths))[:_MOST_NODES]
    return order[questions._depths[order] <= _MOST_LEVELS]


def _rows(questions: QuestionNetwork, drawn: Ints) -> Floats:
    """Each leaf has a row, in the order of a depth-first walk. A parent lies amid its leaves."""
    parents = questions._wiring.parent
    leaves = np.zeros(len(parents) + 1)  # The last entry is that of the observation.
    for node in drawn[::-1]:
        leaves[node] = max(leaves[node], 1)
        leaves[parents[node]] += leaves[node]
    rows = np.zeros(len(parents))
    free = np.zeros(len(parents) + 1)
    for node in drawn:
        free[node] = free[parents[node]]
        free[parents[node]] += leaves[node]
        rows[node] = free[node] + (leaves[node] - 1) / 2
    return rows


def _draw(
    axes: Axes, questions: QuestionNetwork, drawn: Ints, rows: Floats, answers: Floats | None
) -> None:
    axes.set_axis_off()
    parents = questions._wiring.parent
    depths = questions._depths
    roots = drawn[parents[drawn] == OBSERVATION]
    ends = {}
    for asked in np.unique(questions._asked[roots]):
        ends[asked] = rows[roots[questions._asked[roots] == asked]].mean()
        name = f"{'bit' if questions._bits else 'observation'}\n"
        name += _short(questions.observation_names[asked])
        box: dict[str, Any] = {"boxstyle": "square", "facecolor": "#f0f0f0", "edgecolor": GREY}
        axes.text(0.1, ends[asked], name, ha="right", va="center", bbox=box)
    for node in drawn:
        x = depths[node]
        y = rows[node]
        parent = parents[node]
        onto = ends[questions._asked[node]] if parent == OBSERVATION else rows[parent]
        stopping = [_short(words, _LONGEST_RULE) for words in questions._stopping_words(node)]
        arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 12, "shrinkB": 14}
        axes.annotate("", (x - 1, onto), (x, y), arrowprops=arrow | {"lw": 2.5 if stopping else 1})
        action = questions.actions(node)[0]
        words = stopping if action is None else [_short(questions.action_names[action]), *stopping]
        if words:
            behind = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
            axes.text(x - 0.45, y + 0.45 * (onto - y), "\n".join(words), bbox=behind, **_CENTRED)
        shade = 0.0 if answers is None else 0.6 * answers[node]
        box = {"boxstyle": "round", "facecolor": colormaps["Blues"](shade), "edgecolor": GREY}
        text = str(node) if answers is None else f"{answers[node]:.2f}"
        axes.text(x, y, text, bbox=box, **_CENTRED)


def _short(name: str, longest: int = _LONGEST_NAME) -> str:
    return plain(name if len(name) <= longest else name[: longest - 1] + "…")


# Figures 5, 7 and 8 of the TD(λ) networks paper, and ours, drawn from what was measured.

CurveName = Callable[[Any], str]  # Names a curve from its first row.

_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
_INSIDE: dict[str, Any] = {"loc": "upper right", "fontsize": "small"}


def figures(result: Reproduction) -> dict[str, Figure]:
    """A figure for each table of curves, and one of the costs."""
    curve_names: dict[str, CurveName] = {
        "figure-5": _lambda_and_alpha,
        "figure-7": _lambda_and_alpha,
        "figure-8": _lambda_and_alpha,
        "other-worlds": _lambda_and_alpha,
        "history": lambda row: f"λ = {row.lam:g}, history {row.history}",
        "learners": lambda row: str(row.learner),
    }
    stems = {f"td-networks-{stem}": name for stem, name in curve_names.items()}
    drawn = {stem: _panels(result.tables[stem], name) for stem, name in stems.items()}
    return drawn | {"td-networks-costs": _costs(result.tables["td-networks-costs"])}


def _lambda_and_alpha(row: Any) -> str:
    return f"λ = {row.lam:g}, α = {row.alpha:g}"


def _panels(table: pd.DataFrame, name: CurveName) -> Figure:
    """A panel for each problem."""
    problems = table.groupby("problem", sort=False)
    n_rows = 2 if len(problems) > 1 else 1
    n_columns = len(problems) // n_rows
    with styled_figure(2.6 + 2.6 * n_columns + 1.2 * (n_columns < 3), 0.6 + 2.8 * n_rows) as figure:
        panels = figure.subplots(n_rows, n_columns, squeeze=False).flat
        for axes, (problem, curves) in zip(panels, problems, strict=True):
            _curves(axes, curves, name)
            axes.set(title=str(problem), xscale="log", ylim=(0, None))
            if n_columns < 3:
                axes.legend(**(_BESIDE if n_rows == 1 else _INSIDE))
        if n_columns == 3:
            figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
        figure.supxlabel("Steps", fontsize="medium")
        figure.supylabel("Mean RMSE", fontsize="medium")
    return figure


def _curves(axes: Axes, table: pd.DataFrame, name: CurveName) -> None:
    """Means with their 95% intervals, and the error below which a model is good."""
    axes.axhline(SOLVED, color=GREY, linestyle=":")
    for _, curve in table.groupby(["learner", "lam", "history"], sort=False, dropna=False):
        steps = curve["steps"]
        error = curve["error"]
        margin = curve["margin"]
        (line,) = axes.plot(steps, error, label=name(curve.iloc[0]))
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
