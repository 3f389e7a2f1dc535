"""`nexting demo`: predict a real recording that ships with the package, and draw the result."""

import shlex
import sys

from nexting.cli.console import print_scores, tell
from nexting.cli.progress import compile_progress
from nexting.data.demo_recording import RECORDING, TARGET

_PICTURE = "nexting-demo.png"


def demo() -> None:
    """Predict a real recording of muscle activity, and save a picture as nexting-demo.png."""
    tell("A biceps during repeated curls, recorded by PLUX Wireless Biosignals (MIT licence).")

    from nexting.pipeline.demo import HORIZON, INTERVAL, run_demo

    with compile_progress(shown=not sys.stderr.isatty()):  # A terminal shows it in any command.
        print_scores(run_demo(_PICTURE))
    flags = f"--target {TARGET} --horizon {HORIZON} --interval {INTERVAL} --report report.html"
    print(f"\nThe picture is in {_PICTURE}. For the full report, or with a log of your own:")
    print(f"  nexting predict {shlex.quote(str(RECORDING))} {flags}")
