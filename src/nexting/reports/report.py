"""`report`: run a predictor over a frame, and write the page that shows whether to trust it."""

from typing import Any

import pandas as pd

from nexting import checks
from nexting.files import PathLike, check_output
from nexting.prediction.predictor import Predictor
from nexting.prediction.scoring import Score
from nexting.reports.digest import Digest
from nexting.reports.page import write_page


def report(
    predictor: Predictor, frame: pd.DataFrame, path: PathLike, *, title: str = "Predictions"
) -> dict[str, Score]:
    """Run a predictor over a log, and write the page that `nexting predict --report` writes.

    The page is one HTML file that opens offline. It shows each prediction beside the signal and
    the realised return, the error beside persistence's, and the most surprising moments.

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
    outcome = predictor._run(frame)
    settings = predictor._resolved()
    digest = Digest(predictor._predictions, drawn=True)
    digest.add(outcome, _stamps(frame, settings["time"]))
    digest.finish()
    write_page(path, digest, title, settings)
    return {result.prediction.name: result.score for result in digest.results()}


def _stamps(frame: object, time: str | None) -> Any:
    """Each row's time, from the time column or else from an index of times."""
    if isinstance(frame, pd.DataFrame) and time in frame:
        return frame[time].array
    if isinstance(frame, pd.DataFrame | pd.Series) and frame.index.dtype.kind in "mM":
        return frame.index
    return None
