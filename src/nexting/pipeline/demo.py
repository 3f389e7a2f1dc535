"""The demo: a real recording that ships with the package, predicted and drawn."""

from nexting.data.demo_recording import RATE, RECORDING, TARGET
from nexting.files import PathLike, check_output
from nexting.pipeline.loop import Job, run_job
from nexting.pipeline.results import Scores
from nexting.prediction.predictor import Predictor
from nexting.reports.prediction_figures import draw_demo
from nexting.reports.style import save_png

HORIZON = 33  # rows
INTERVAL = 0.9


def run_demo(picture: PathLike) -> Scores:
    """Predict the recording, and save the picture."""
    check_output(picture)
    board = run_job(RECORDING, Predictor(TARGET, HORIZON, interval=INTERVAL), Job(drawn=True))
    save_png(draw_demo(board, RATE), picture)
    return Scores(board)
