"""The report: one HTML page that needs no other file, no network and no script."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jinja2
import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import nexting
from nexting import checks, files
from nexting.files import PathLike
from nexting.prediction.history import N_MOMENTS, History
from nexting.prediction.predictor import Predictor
from nexting.prediction.scores import MAX_DRAWN, Result, Score, Scoreboard
from nexting.reports import summary
from nexting.reports.alarm_figure import draw_alarms
from nexting.reports.control_figures import draw_rollouts
from nexting.reports.path_figures import draw_path_errors
from nexting.reports.prediction_figures import draw_prediction, draw_surprise

_MOST_NAMED = 8  # predictions, or signals of an alarm
_MOST_ALARMS = 100
_DOTS_PER_INCH = 150
_COLOURS = 128
_MOST_EXPLAINED = 100  # predictions
_MOST_INPUTS = 20
_LEAST_WEIGHT = 0.005  # A smaller weight would be shown as 0%.


def report(
    predictor: Predictor,
    frame: pd.DataFrame,
    path: PathLike,
    *,
    title: str = "Predictions",
    overwrite: bool = False,
    repeat: bool = False,
) -> dict[str, Score]:
    """Run a predictor over a log, and write the page that `nexting predict --report` writes.

    The page is one HTML file that opens offline. It shows each prediction beside the signal and
    the realised return, the error beside the best simple rule's, and the most surprising moments.

    Args:
        predictor: It learns from the rows, just as in `Predictor.run`.
        frame: The log, such as `read_log` gives.
        path: The file to write, whole or not at all.
        title: The page's heading.
        repeat: As for `Predictor.run`.
        overwrite: Replace a file that is not an earlier report.

    Returns:
        Each prediction's score by its name, general questions included.
    """
    checks.instance("predictor", predictor, Predictor)
    files.check_outputs([files.report(path)], overwrite=checks.flag("overwrite", overwrite))
    board = predictor._scored(frame, repeat)
    page = render_page(board, title, predictor._resolved())
    with files.whole_file(path) as stream:
        stream.write(page.encode(errors="replace"))
    return board.scores()


class _Picture(NamedTuple):
    result: Result
    caption: str
    source: str


def render_page(
    board: Scoreboard,
    title: str,
    settings: Mapping[str, object],
    notes: Sequence[str] = (),
    refresh: int | None = None,
) -> str:
    """The report on a finished scoreboard. A browser loads it again every `refresh` seconds."""
    results = board.results()
    times = board.time_labels
    moments = board.moments.peaks[:N_MOMENTS]
    headings, cells = summary.table(results)
    pictures = []
    for history, result in zip(board.histories, results, strict=False):
        if board.rows:
            source = _png(draw_prediction(history, result, times))
            pictures.append(_Picture(result, _caption(history, result.score), source))
    coverage = board.engine.settings.interval
    paths = [
        (target, summary.path_verdict(steps), _png(draw_path_errors(steps, coverage)))
        for target, steps in list(board.paths().items())[:MAX_DRAWN]
        if steps[0].score.scored_rows
    ]
    rollouts = [
        (score, _experts(score.weights), _png(draw_rollouts(score)))
        for score in board.rollouts[:MAX_DRAWN]
        if len(score.rows)
    ]
    alarm_figures = []
    if board.alarms and board.rows:
        alarm_figures = draw_alarms(board.alarms, board.alarm_time_labels.labels)
    return _template().render(
        refresh=refresh,
        title=title,
        rows=board.rows,
        headings=headings,
        cells=cells,
        results=results,
        winners=[result for result in results if summary.wins(result.score)],
        others=[result for result in results if not summary.wins(result.score)],
        summary=summary,
        most_named=_MOST_NAMED,
        pictures=pictures,
        paths=paths,
        rollouts=rollouts,
        refusal=summary.plans_refused(board),
        has_known=bool(board.engine.settings.known),
        alarms=board.alarms,
        alarm_pictures=list(map(_png, alarm_figures)),
        most_alarms=_MOST_ALARMS,
        model=board.engine.settings.model,
        explanations=explanations(board),
        moments=moments,
        surprise=_png(draw_surprise(board.surprise, moments, times)) if moments else None,
        timed=bool(times.labels),
        settings={name: _worded(value) for name, value in settings.items()},
        notes=notes,
        version=nexting.__version__,
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nexting.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.filters["percent_less_error"] = summary.percent_less_error
    return environment.get_template("report.html")


def _caption(history: History, score: Score) -> str:
    """Say where, along the run, the prediction was worse than the best simple rule."""
    edges, of_model, of_rule = history.losses(score.baseline)
    shortfall = of_model - of_rule
    n_scored = (of_model >= 0).sum()
    n_lost = (shortfall > 0).sum()
    if n_scored < 2:
        return ""
    if not n_lost:
        return f"It was no worse than that rule in any of {n_scored} stretches of the run."
    worst = np.nanargmax(shortfall)
    where = f"{', most of all in' if n_lost > 1 else ':'} rows {edges[worst]:,}"
    return (
        f"It was worse than that rule in {n_lost} of {n_scored} stretches of the run"
        f"{where} to {edges[worst + 1] - 1:,}."
    )


def _png(figure: Figure) -> str:
    """With a palette, a picture takes a third of the room and looks the same."""
    figure.set_dpi(_DOTS_PER_INCH)
    canvas = FigureCanvasAgg(figure)
    pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
    image = io.BytesIO()
    colours = Image.frombytes("RGBA", size, pixels).convert("RGB")
    colours.quantize(_COLOURS, Image.Quantize.MAXCOVERAGE).save(image, "png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _worded(value: object) -> str:
    """A setting as a reader would write it.

    >>> _worded({"force": [0.0, 2.5], "grip": None}), _worded([])
    ('force = 0, 2.5', 'none')
    """
    if isinstance(value, Mapping):
        parts = [f"{key} = {_worded(item)}" for key, item in value.items() if item is not None]
        return "; ".join(parts) or "none"
    if isinstance(value, list | tuple):
        between = "\n" if any(isinstance(item, Mapping) for item in value) else ", "
        return between.join(map(_worded, value)) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return "none" if value is None else str(value)


class ExplanationRow(NamedTuple):
    """The cells of one line of the report's table."""

    prediction: str
    inputs: str
    experts: str


def explanations(board: Scoreboard) -> list[ExplanationRow]:
    """A line for each of the first predictions. General questions have none."""
    engine = board.engine
    rows = []
    for prediction, used in zip(engine.predictions, board.explanations, strict=False):
        names = engine.columns.holding(used.inputs)
        rows.append(ExplanationRow(prediction.name, _inputs(names), _experts(used.experts)))
    return rows[:_MOST_EXPLAINED]


def _inputs(names: Sequence[str]) -> str:
    if len(names) > _MOST_INPUTS:
        return f"{', '.join(names[:_MOST_INPUTS])} and {len(names) - _MOST_INPUTS:,} more"
    return ", ".join(names) or "only its own past"


def _experts(weights: Mapping[str, float]) -> str:
    """The experts that have a weight, greatest first.

    >>> _experts({"persistence": 0.0, "ridge": 0.25, "neighbours": 0.75}), _experts({})
    ('neighbours 75%, ridge 25%', 'none')
    """
    used = [name for name, weight in weights.items() if weight >= _LEAST_WEIGHT]
    used.sort(key=lambda name: -weights[name])
    return ", ".join(f"{name} {weights[name]:.0%}" for name in used) or "none"
