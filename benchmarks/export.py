"""An exported step in a C loop, beside a row by block in Python: `python -m benchmarks.export`."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import nexting as nx
from benchmarks.step import HORIZON, N_ROWS, frame_of, our_blocks
from benchmarks.timing import race, report, seconds

LOOP = """
#include "model.h"
static model_state state;
const long state_bytes = sizeof state;
void init(void) { model_init(&state); }
void run(const double *inputs, double *outputs, int n_rows) {
    for (int t = 0; t < n_rows; t++)
        model_step(&state, inputs + t * MODEL_INPUTS, outputs + t * MODEL_OUTPUTS, 1);
}
"""


def compare(learner: str, folder: Path) -> None:
    """Both sides learn 2,000 rows in Python, and then go on from there."""
    frame = frame_of(5, 2000 + N_ROWS)
    predictor = nx.Predictor("s0", ahead=HORIZON, learner=learner)
    predictor.run(frame[:2000])
    predictor.export(folder)
    exporting = seconds(lambda: predictor.export(folder))
    (folder / "loop.c").write_text(LOOP)
    build = ["cc", "-O2", "-shared", "-fPIC", "loop.c", "model.o", "-lm", "-o", "loop.so"]
    subprocess.run(build, cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "loop.so"))
    library.init()
    size = ctypes.c_long.in_dll(library, "state_bytes").value
    print(f"{learner}: exported in {exporting:.1f} s, with a state of {size / 1000:,.0f} kB")

    rest = frame[2000:]
    inputs = np.ascontiguousarray(rest)
    in_c = np.empty(N_ROWS)

    def steps() -> None:
        library.run(inputs.ctypes, in_c.ctypes, N_ROWS)

    steps()
    in_python = predictor.run(rest).to_numpy()[:, 0]
    gap = np.abs(in_c - in_python).max() / in_python.std()
    errors = [np.abs(side[:-HORIZON] - inputs[HORIZON:, 0]).mean() for side in (in_c, in_python)]
    print(f"  differs by {gap:.0e} spreads; its error is {errors[0] / errors[1]:.4f} of Python's")
    blocks = our_blocks(rest, horizons=(), ahead=HORIZON, learner=learner)
    report("  run; an exported step", race(blocks, steps, (N_ROWS, N_ROWS)), "row")


if __name__ == "__main__":
    for name in ("fast", "full"):
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, Path(scratch))
