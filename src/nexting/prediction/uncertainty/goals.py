"""What an interval or a chance is about, as constants for kernels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nexting.state import Records, records

# The kinds of label. `labels.py` defines them.
VALUE = 0
PEAK = 1
MEAN = 2

SAMPLES = 10 * math.pi
"""The most rows that are sampled in one delay. It is irrational, so no period of a signal fits."""

_PREDICTED_SHARE = 0.01  # of a mean's label
_MEMORY_ROWS = 2000
_MEMORY_HORIZONS = 100


class Goal(NamedTuple):
    """One label to follow.

    Attributes:
        kind: `VALUE`, `PEAK` or `MEAN`.
        signal: The target's index among the signals.
        rows: The horizon, or the number of rows ahead.
        source: The column of a model's forecast that predicts it. For a peak, the value ahead.
        sign: −1 turns the signal upside down, so that its peak is its lowest value.
        limit: For a peak, the level that it may pass, in the target's own sign.
    """

    kind: int
    signal: int
    rows: float
    source: int
    sign: float = 1.0
    limit: float = 0.0


def goal_table(goals: Sequence[Goal]) -> Records:
    """A record for each goal, with its fields and the rates that follow from its horizon."""
    table = records(
        len(goals),
        kind=np.int64,
        signal=np.int64,
        rows=float,
        source=np.int64,
        sign=float,
        limit=float,
        gamma=float,
        delay=np.int64,  # Rows until a label is known.
        density=float,  # Samples a row.
        overlap=float,  # About so many samples in a row have nearly the same error.
        memory=float,  # What is learned fades over so many samples.
    )
    for entry, goal in zip(table, goals, strict=True):
        gamma = 1 - 1 / goal.rows if goal.kind == MEAN else 1.0
        delay = int(goal.rows)
        if goal.kind == MEAN and gamma:
            delay = math.ceil(math.log(_PREDICTED_SHARE) / math.log(gamma))
        density = min(1.0, SAMPLES / delay)
        for name, value in goal._asdict().items():
            entry[name] = value
        entry["gamma"] = gamma
        entry["delay"] = delay
        entry["density"] = density
        entry["overlap"] = 1 + density * goal.rows
        entry["memory"] = density * (_MEMORY_ROWS + _MEMORY_HORIZONS * goal.rows)
    return table
