"""Runs of missing values, or of equal values, that are too long for their signal.

With L the longest recent run, N the rows learned and P the rows for each false alarm, a run is too
long past

    MIN_LIMIT + (2 + ln(1 + P/N)/2) · L

Each signal has its own L, so one that is logged rarely, or that often rests, raises no alarm.
"""

import math
from typing import Any

import numpy as np

from nexting.compiled import helper
from nexting.state import Records, records

MIN_LIMIT = 10  # rows
MIN_RUNS = 20  # before L is trusted


def runs(n_signals: int) -> Records:
    """The state of one kind of run for each signal."""
    return records(n_signals, length=np.int64, longest=float, count=np.int64)


@helper
def is_too_long(run: Any, period_over_rows: float) -> bool:
    """Whether the present run is past its limit."""
    return bool(run.length > MIN_LIMIT and run.length > _limit(run, period_over_rows))


@helper
def end_run(run: Any, period_over_rows: float, memory: float, learn: bool) -> None:
    """End the present run, which may be empty. A fault is learned as a run at the limit."""
    if learn:
        length = float(run.length)
        if run.count >= MIN_RUNS and is_too_long(run, period_over_rows):
            length = _limit(run, period_over_rows)
        run.longest = max(length, run.longest * (1 - (length + 1) / memory))
        if run.longest < 1:
            run.longest = 0.0
        run.count += 1
    run.length = 0


@helper
def _limit(run: Any, period_over_rows: float) -> float:
    return float(MIN_LIMIT + (2 + math.log1p(period_over_rows) / 2) * run.longest)
