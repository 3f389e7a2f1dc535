"""`--report`: the HTML page."""

from threading import Lock

from nexting.files import PathLike
from nexting.pipeline.outputs import Output, Run

_DRAWING = Lock()  # Matplotlib's settings are global, and pages may be drawn on several threads.


class ReportWriter(Output):
    """Writes the page when the run is finished."""

    def __init__(self, run: Run, path: PathLike) -> None:
        self._run = run
        self._path = path

    def finish(self) -> None:
        from nexting.reports.page import write_page  # Matplotlib is slow to import.

        run = self._run
        title = f"Predictions for {run.log.title}"
        with _DRAWING:
            write_page(self._path, run.board, title, run.predictor._resolved(), run.notes)
