"""What `run` returns."""

import os
from pathlib import Path
from typing import Any

from nexting.prediction.scores import Score, Scoreboard
from nexting.reports import summary


class Scores(dict[str, Score]):
    """Each prediction's `Score`, by its name.

    Attributes:
        rows: The number of rows in the run.
        alarms: As in `json`: a dict for each alarm. Empty if the predictor has no alarm.
        json: What `nexting predict --json` prints.
        heading: The line that the command prints above its table.
        table: That table's headings, and its rows of cells.
        sentences: The verdicts that it prints below.
    """

    def __init__(self, board: Scoreboard) -> None:
        super().__init__(board.scores())
        self.rows = board.rows
        self.json = summary.json_document(board)
        self.alarms: list[dict[str, Any]] = self.json.get("alarms", [])
        self.heading = summary.heading(board)
        self.table = summary.table(board.results() if board.rows else [])
        self.sentences = summary.sentences(board)


class ScoresByFile(dict[str, Scores]):
    """Each file's `Scores`, by its path as it was given. Its name alone also finds it.

    Attributes:
        failures: For each file that gave no scores, the error.
    """

    def __init__(self) -> None:
        super().__init__()
        self.failures: dict[str, Exception] = {}

    def __missing__(self, file: Any) -> Scores:
        name = os.fspath(file)
        found = [path for path in self if name in (path, Path(path).name, Path(path).stem)]
        if len(found) != 1:
            raise KeyError(file)
        return self[found[0]]

    @property
    def json(self) -> dict[str, Any]:
        """What `nexting predict --each --json` prints."""
        scored = [{"file": path, **scores.json} for path, scores in self.items()]
        failed = [{"file": path, "error": str(error)} for path, error in self.failures.items()]
        return {"files": scored + failed}

    @property
    def heading(self) -> str:
        """The line above the table."""
        rows = sum(scores.rows for scores in self.values())
        return f"{len(self):,} of {len(self) + len(self.failures):,} files, {rows:,} rows in all."

    @property
    def sentences(self) -> list[str]:
        """The lines below the table."""
        return [f"{path}: failed: {error}" for path, error in self.failures.items()]

    @property
    def table(self) -> tuple[list[str], list[list[str]]]:
        """One table for all files: its headings, and its rows of cells."""
        headings = max((scores.table[0] for scores in self.values() if scores), key=len, default=[])
        has_alarms = any("alarms" in scores.json for scores in self.values())
        rows = []
        for path, scores in self.items():
            alarms = [f"{len(scores.alarms):,}"] if has_alarms else []
            for cells in scores.table[1] or [[]]:
                rows.append([path, *cells, *[""] * (len(headings) - len(cells)), *alarms])
        return ["File", *headings, *(["Alarms"] if has_alarms else [])], rows
