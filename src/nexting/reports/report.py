"""`report`: run a predictor over a frame, and write the page that shows whether to trust it."""

import pandas as pd

from nexting import checks
from nexting.files import PathLike, check_output
from nexting.prediction.predictor import Predictor
from nexting.prediction.scores.score import Score
from nexting.prediction.scores.scoreboard import Scoreboard
from nexting.reports.page import write_page


def report(
    predictor: Predictor, frame: pd.DataFrame, path: PathLike, *, title: str = "Predictions"
) -> dict[str, Score]:
    """Run a predictor over a log, and write the page that `nexting predict --report` writes.

    The page is one HTML file that opens offline. It shows each prediction beside the signal and
    the realised return, the error beside the best simple rule's, and the most surprising moments.

    Args:
        predictor: It learns from the rows, just as in `Predictor.run`.
        frame: The log, such as `read_log` gives.
        path: The file to write, whole or not at all.
        title: The page's heading.

    Returns:
        Each prediction's score by its name, general questions included.
    """
    checks.instance("predictor", predictor, Predictor)
    check_output(path)
    binding, block, outcome = predictor._run(frame)
    board = Scoreboard(binding.engine, drawn=True, most_rows=len(block.values))
    board.add(outcome, block.stamp_texts())
    board.finish()
    write_page(path, board, title, binding.resolved())
    return board.scores()
