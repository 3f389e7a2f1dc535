"""Load or compile an engine's kernels before the rows of a stream come."""

from nexting.prediction.engine import Engine
from nexting.prediction.scores import Scoreboard
from nexting.prediction.single_rows import SingleRows


def warm_up(engine: Engine) -> None:
    """Predict and score a few rows with a new engine of the same settings."""
    spare = Engine(engine.settings, engine.columns)
    rows = SingleRows(spare)
    board = Scoreboard(spare, most_rows=3)
    for value in (0.5, 1.0, 0.25):
        rows.advance([value] * len(engine.columns.numeric), False, None, True)
        board.add(rows.outcome, None)
    board.finish()
