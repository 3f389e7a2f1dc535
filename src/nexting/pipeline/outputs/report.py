"""`--report`: the HTML page."""

from threading import Lock

from nexting.files import PathLike, whole_file
from nexting.pipeline.outputs import Output, Run
from nexting.prediction.scores import Scoreboard

_DRAWING = Lock()  # Matplotlib's settings are global, and pages may be drawn on several threads.


class ReportWriter(Output):
    """Writes the page when the run is finished."""

    def __init__(self, run: Run, path: PathLike) -> None:
        self._run = run
        self._path = path

    def finish(self) -> None:
        content = page(self._run, self._run.board)
        with whole_file(self._path) as stream:
            stream.write(content)


def page(run: Run, board: Scoreboard, refresh: int | None = None) -> bytes:
    """The report on a finished board. With `refresh`, it reloads after that many seconds."""
    from nexting.reports.page import render_page  # Matplotlib is slow to import.

    title = f"Predictions for {run.log.title}"
    with _DRAWING:
        text = render_page(board, title, run.predictor._resolved(), list(run.notes), refresh)
    return text.encode(errors="replace")
