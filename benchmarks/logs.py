"""`nexting predict` on long logs and on a live stream: `python -m benchmarks.logs`.

The logs have a time column and five smooth signals. One is predicted, by the `fast` model, and
the predictions are written to a file.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import nexting as nx
from benchmarks.timing import duration, race, report
from benchmarks.workloads import signals
from nexting.pipeline.outputs import predictions as csv_text

MILLION = 1_000_000
RATE = 1000
ASKED = ["--target", "a", "--horizon", "33", "--rate", str(RATE), "--learner", "fast"]
PREDICT = [sys.executable, "-m", "nexting", "predict", *ASKED]

# A child's peak memory starts from its parent's, so a small parent has to do the measuring.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
ECHO = "import sys\nfor line in sys.stdin: print(line, end='', flush=True)"


def write_log(path: Path, millions: int) -> None:
    """The same million rows of signals again and again, while the time runs on."""
    values = (100 * signals(MILLION, 5, smooth=True)).round(3)
    with path.open("wb") as log:
        log.write(csv_text.header(["time", *"abcde"]))
        for part in range(millions):
            seconds = (part * MILLION + np.arange(MILLION)) / RATE
            log.write(csv_text.lines(None, np.column_stack([seconds, values])))


def against_read_csv(log: Path) -> None:
    """Both in a process that is running already, and then each in a new one."""
    out = str(log.with_name("out.csv"))
    read_csv = [sys.executable, "-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", str(log)]

    def predict() -> None:
        nx.run(log, nx.Predictor("a", 33, learner="fast"), out=out)

    def run(command: list[str]) -> None:
        subprocess.run(command, check=True, capture_output=True)

    ratio = race(lambda: pd.read_csv(log), predict, rounds=3)
    report("pandas.read_csv against predict, without start-up", ratio, "million rows")
    ratio = race(lambda: run(read_csv), lambda: run([*PREDICT, str(log), "--out", out]), rounds=3)
    report("The same as whole commands", ratio, "million rows")


def growth(logs: list[Path]) -> None:
    """Time and peak memory of the whole command, with every output, and the report's size."""
    costs = []
    for log in logs:
        page = log.with_suffix(".html")
        outputs = ["--out", log.with_name("out.csv"), "--report", page, "--save", f"{log}.nx"]
        began = time.perf_counter()
        peak = _peak_memory([*PREDICT, *map(str, [log, *outputs])])
        costs.append((time.perf_counter() - began, peak))
        sizes = f"peak memory {peak / 1e6:.0f} MB, report {page.stat().st_size / 1e6:.2f} MB"
        print(f"{log.stem:<20}{duration(costs[-1][0])}, {sizes}", flush=True)
    (fixed, _), (short, small), (long, large) = costs
    net = (long - fixed) / (short - fixed)
    slower = f"{long / short:.1f} times the time ({net:.1f} without start-up)"
    print(f"Ten times the rows: {slower}, {large / small - 1:+.1%} peak memory")


def long_horizons(log: Path) -> None:
    """Peak memory while 15 predictions up to an hour ahead are scored on two million rows."""
    asked = [f"--target={name}" for name in "abc"]
    asked += [f"--horizon={horizon}" for horizon in ("1s", "10s", "1min", "10min", "1h")]
    predict = [sys.executable, "-m", "nexting", "predict", str(log), *asked, "--learner", "fast"]
    peak = _peak_memory([*predict, "--no-time", "--exclude", "time", "--rate", "40"])
    print(f"15 predictions up to 1h at 40 Hz: peak memory {peak / 1e6:.0f} MB", flush=True)


def _peak_memory(command: list[str]) -> int:
    """In bytes."""
    peak = int(subprocess.check_output([sys.executable, "-c", MEASURE, *command]))
    return peak * (1 if sys.platform == "darwin" else 1024)


def delays(name: str, command: list[str], log: Path, n_rows: int = 5000) -> None:
    """From writing a row into one pipe until its answer is read from another, at `RATE`."""
    with log.open("rb") as text:
        lines = [text.readline() for _ in range(n_rows + 1)]
    pipe, taken = subprocess.PIPE, []
    with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
        assert child.stdin
        assert child.stdout
        for line in lines:
            began = time.perf_counter()
            child.stdin.write(line)
            if not child.stdout.read(2**16).endswith(b"\n"):
                raise RuntimeError(f"{name} did not answer {line!r}")
            taken.append(time.perf_counter() - began)
            time.sleep(max(0.0, 1 / RATE - taken[-1]))
        child.communicate()
    _print_delays(name, taken[1:])


class _Feed(io.RawIOBase):
    """Hands over a line at each read, and notes when it is asked."""

    def __init__(self, log: IO[bytes], n_rows: int) -> None:
        self._lines, self.asked = islice(log, n_rows + 1), list[float]()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.asked.append(time.perf_counter())
        line = next(self._lines, b"")
        buffer[: len(line)] = line
        return len(line)


def own_delays(log: Path, n_rows: int = 20_000) -> None:
    """From one read until the next, with no pipe: so no core has to be woken."""
    with log.open("rb") as text, Path(os.devnull).open("w") as sink:
        sys.stdin = io.TextIOWrapper(io.BufferedReader(feed := _Feed(text, n_rows)))
        with redirect_stdout(sink), redirect_stderr(sink):
            nx.run("-", nx.Predictor("a", 33, rate=RATE, learner="fast"), out="-")
    _print_delays("Delay within the command", np.diff(feed.asked)[1:])


def _print_delays(name: str, taken: ArrayLike) -> None:
    median, high, worst = map(duration, np.percentile(taken, [50, 99, 100]))
    print(f"{name:<40}median {median}, 99th percentile {high}, worst {worst}", flush=True)


def main() -> None:
    """Print all the figures."""
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "1 million rows.csv"), Path(folder, "10 million rows.csv")
        write_log(short, 1)
        against_read_csv(short)
        saving = ["--save", str(Path(folder, "live.nx")), "--save-every", "1"]
        own_delays(short)
        delays("Delay of the pipes alone", [sys.executable, "-c", ECHO], short)
        delays("Delay of a live prediction", [*PREDICT, "-"], short)
        delays("The same, saving every second", [*PREDICT, "-", *saving], short)
        write_log(long, 2)
        long_horizons(long)
        write_log(long, 10)
        pd.read_csv(short, nrows=1000).to_csv(tiny := Path(folder, "1,000 rows.csv"), index=False)
        growth([tiny, short, long])


if __name__ == "__main__":
    main()
