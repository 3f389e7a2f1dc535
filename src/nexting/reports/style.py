"""The look that all figures share. Figures are built without pyplot, so they need no display."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from nexting.files import FIGURE_MAKER, PathLike, whole_file

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PINK, SKY, AMBER = COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00",
)  # fmt: skip
GREY = "#9a9a9a"

_DOTS_PER_INCH = 120
_STYLE: dict[Any, Any] = {
    "axes.grid": True,
    "axes.prop_cycle": f"cycler('color', {list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "font.size": 9.5,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
}


@contextmanager
def styled_figure(width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of this size in inches. Whatever is drawn meanwhile takes the shared look."""
    with mpl.rc_context(_STYLE):
        yield Figure(figsize=(width, height))


def plain(text: str) -> str:
    """Keep a user's text from being typeset as mathematics."""
    return text.replace("$", r"\$")


def save_png(figure: Figure, path: PathLike) -> None:
    """Write a figure, whole or not at all."""
    with whole_file(path) as stream:
        figure.savefig(
            stream, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": FIGURE_MAKER}
        )
