"""Load or compile an engine's kernels before the rows come."""

import numpy as np

from nexting.prediction.engine import Engine
from nexting.prediction.scores.scoreboard import Scoreboard


def warm_up(engine: Engine, *, scored: bool = False) -> None:
    """Run a few rows through a new engine of the same settings. `engine` does not change."""
    spare = Engine(engine.settings, engine.columns)
    board = Scoreboard(spare, most_rows=3) if scored else None
    n_questions = len(engine.settings.questions)
    for value in (0.5, 1.0, 0.25):
        values = np.full((1, len(engine.columns.numeric)), value)
        rho = np.ones((1, n_questions)) if n_questions else None
        outcome = spare.advance(values, np.zeros(1, bool), rho, True)
        if board:
            board.add(outcome, None)
    if board:
        board.finish()
