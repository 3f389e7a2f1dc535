"""`Predictor.step` in a loop, the `full` model, and threads: `python -m benchmarks.step`.

A row is a dict of five smooth signals. All calls go through the public interface, with its checks.
Arguments such as `against_river` choose some of the parts.
"""

import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, preprocessing

import nexting as nx
from benchmarks.timing import Work, duration, race, report
from benchmarks.workloads import signals

N_ROWS = 20_000
HORIZON = 33
RATE = 100  # rows a second

Rows = list[dict[Any, Any]]


def frame_of(n_signals: int, n_rows: int = N_ROWS) -> pd.DataFrame:
    """The signals `s0`, `s1`, and so on."""
    return pd.DataFrame(signals(n_rows, n_signals, smooth=True)).add_prefix("s")


def river_steps(rows: Rows) -> Work:
    """River's scaler and linear regression: `predict_one` and `learn_one` on each row."""
    model = preprocessing.StandardScaler() | linear_model.LinearRegression()

    def work() -> None:
        for row in rows:
            model.predict_one(row)
            model.learn_one(row, row["s0"])

    return work


def our_steps(passes: Iterator[Rows], **options: Any) -> Work:
    """`step` on each row of the next pass."""
    predictor = nx.Predictor("s0", HORIZON, **options)

    def work() -> None:
        for row in next(passes):
            predictor.step(row)

    return work


def repeated(frame: pd.DataFrame, *, with_time: bool = False) -> Iterator[Rows]:
    """Enough passes over a frame's rows for one race. They are made beforehand."""
    if not with_time:
        return iter([frame.to_dict("records")] * 10)
    rows = count()
    timed = (frame.assign(time=[next(rows) / RATE for _ in frame.index]) for _ in range(10))
    return iter([part.to_dict("records") for part in timed])


def our_blocks(frame: pd.DataFrame, targets: Any = "s0", horizons: Any = HORIZON, **o: Any) -> Work:
    """`run` on a frame, with a predictor that goes on learning."""
    return partial(nx.Predictor(targets, horizons, **o).run, frame, repeat=True)


def against_river() -> None:
    """Above 1, the first of each pair is the faster."""
    frame = frame_of(5)
    river = river_steps(frame.to_dict("records"))
    ours = {
        "step, fast": our_steps(repeated(frame), learner="fast"),
        "step, fast, with a time column": our_steps(
            repeated(frame, with_time=True), learner="fast"
        ),
        "run, fast": our_blocks(frame, learner="fast"),
    }
    for name, work in ours.items():
        report(f"{name}, against River's step", race(work, river, (N_ROWS, N_ROWS)), "row")
    full = our_blocks(frame, learner="full")
    report("River's step, against run, full", race(river, full, (N_ROWS, N_ROWS)), "row")
    steps = our_steps(repeated(frame), learner="full")
    report("run, full, against step, full", race(full, steps, (N_ROWS, N_ROWS)), "row")


def costs() -> None:
    """How many times as long the second of each pair takes."""
    frame = frame_of(5)
    marked = frame.assign(s4=(frame["s4"] > frame["s4"].quantile(0.95)).astype(float))
    chosen = frame.assign(action=np.arange(N_ROWS) // 7 % 2, s4=0.5)
    until = nx.Question("wait", until="s4")
    kept = nx.Question(
        "kept", target="s0", horizon=9, keep=1, action="action", actions=[0, 1], probability="s4"
    )
    limit = f"s0>{frame['s0'].quantile(0.9)}"
    fast_step = partial(our_steps, learner="fast")
    full_run = partial(our_blocks, learner="full")
    pairs = {
        "step, fast; with a question about an event": (
            fast_step(repeated(marked)),
            fast_step(repeated(marked), questions=until),
        ),
        "step, fast; with a question about an action": (
            fast_step(repeated(chosen)),
            fast_step(repeated(chosen), questions=kept),
        ),
        "run, fast; step": (our_blocks(frame, learner="fast"), fast_step(repeated(frame))),
        "run, fast; full": (our_blocks(frame, learner="fast"), full_run(frame)),
        "run, full, a value ahead; with interval, limit and alarm": (
            full_run(frame, horizons=(), ahead=HORIZON),
            full_run(frame, horizons=(), ahead=HORIZON, interval=0.9, limits=limit, alarm=10_000),
        ),
        "run, full, a mean; with all those and the value ahead": (
            full_run(frame),
            full_run(frame, ahead=HORIZON, interval=0.9, limits=limit, alarm=10_000),
        ),
    }
    for name, (plain, other) in pairs.items():
        report(name, race(plain, other, (N_ROWS, N_ROWS)), "row")


def slowest_steps() -> None:
    """The spread of single steps' times."""
    rows = frame_of(5).to_dict("records")
    for learner in ("fast", "full"):
        predictor = nx.Predictor("s0", HORIZON, learner=learner)
        predictor.warm_up(rows[0])
        times = []
        for row in rows * 3:
            began = time.perf_counter()
            predictor.step(row)
            times.append(time.perf_counter() - began)
        median, high = np.percentile(times, [50, 99.9])
        print(
            f"step, {learner}: median {duration(median)}, 99.9th percentile {duration(high)} "
            f"({high / median:.1f} times the median), first {duration(times[0])}"
        )


def threads() -> None:
    """Two threads against one."""
    for learner, n_targets, n_horizons, n_rows in (("full", 4, 4, 4000), ("fast", 50, 20, 1000)):
        frame = frame_of(n_targets, n_rows)
        horizons = np.geomspace(3, 60, n_horizons).round(1).tolist()
        blocks = partial(our_blocks, frame, list(frame), horizons, learner=learner)
        name = f"{n_targets * n_horizons:,} predictions, {learner}, two threads against one"
        report(name, race(blocks(threads=2), blocks(threads=1), (n_rows, n_rows)), "row")


if __name__ == "__main__":
    for part in (against_river, costs, slowest_steps, threads):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
