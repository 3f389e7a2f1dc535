"""`nexting demo`: predict a real recording that ships with the package, and draw the result."""

import shlex
from pathlib import Path

from nexting.cli.console import tell

RECORDING, TARGET = Path(__file__).with_name("demo_data") / "biceps_emg.csv", "amplitude"

_PICTURE, _HORIZON, _RATE = "nexting-demo.png", 33, 40


def demo() -> None:
    """Predict a real recording of muscle activity, and save a picture as nexting-demo.png."""
    tell("A biceps during repeated curls, recorded by PLUX Wireless Biosignals (MIT licence).")
    tell("The first run on a machine also compiles the learners, which takes a while.\n")

    from nexting.cli.predicting.replay import replay
    from nexting.cli.predicting.settings import Settings
    from nexting.files import check_output
    from nexting.reports.demo_figure import draw_demo
    from nexting.reports.style import save_png

    check_output(_PICTURE)
    digest = replay(str(RECORDING), Settings(target=[TARGET], horizon=[_HORIZON]), drawn=True)
    save_png(draw_demo(digest, _RATE), _PICTURE)
    same = f"nexting predict {shlex.quote(str(RECORDING))} --target {TARGET} --horizon {_HORIZON}"
    print(f"\nThe picture is in {_PICTURE}. For the full report, or with a log of your own:")
    print(f"  {same} --report report.html")
