"""What a replay and a live run share: the model, its scores, its checkpoints and its report."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nexting.cli.console import tell
from nexting.cli.predicting.model import Model
from nexting.cli.predicting.outputs import print_results
from nexting.cli.predicting.saving import Checkpoints
from nexting.cli.predicting.settings import Settings
from nexting.data.log import Log
from nexting.prediction.scores.scoreboard import Scoreboard

_MOST_NOTES = 30


class Run:
    """One pass of a predictor over an open log."""

    def __init__(self, log: Log, model: Model, settings: Settings, *, drawn: bool = False) -> None:
        self.model, self._settings = model, settings
        self.predictor = model.predictor_for(log)
        self.digest = Scoreboard(self.predictor._bound, drawn=drawn or bool(settings.report))
        self.checkpoints = Checkpoints(self.predictor, log, settings.save, settings.save_every)
        self._notes = list(log.notes)
        if settings.resume:
            self._notes.append(
                f"resumed: {settings.resume}, after {self.predictor._rows_seen:,} rows"
            )
        for note in self._notes:
            tell(note)

    @contextmanager
    def noting_warnings(self) -> Iterator[None]:
        """Keep the first warnings for the report, whose reader has not seen standard error."""
        show = warnings.showwarning

        def note_and_show(message: Warning | str, *rest: Any, **named: Any) -> None:
            if len(self._notes) < _MOST_NOTES:
                self._notes.append(f"warning: {message}")
            show(message, *rest, **named)

        with warnings.catch_warnings():
            warnings.showwarning = note_and_show
            yield

    def write_report(self, source: str) -> None:
        """Write the report, if one was asked for."""
        if self._settings.report:
            from nexting.reports.page import write_page  # Matplotlib is slow to import.

            title, resolved = f"Predictions for {source}", self.predictor._resolved()
            write_page(self._settings.report, self.digest, title, resolved, self._notes)

    def print_results(self, *, aside: bool) -> None:
        """Print the scores, and say which files were written."""
        settings, digest = self._settings, self.digest
        files = {"predictions": settings.out, "report": settings.report, "model": settings.save}
        for kind, path in files.items():
            if path not in (None, "-"):
                tell(f"wrote the {kind} to {path}")
        print_results(digest, as_json=settings.as_json, aside=aside)
