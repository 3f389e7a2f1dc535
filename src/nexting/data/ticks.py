"""A duration is a time: how rows become a model's ticks after their rate has changed.

A model counts its horizons in *ticks* of the rate at which it began. Usually each row is one tick,
and jitter, packets, weekends or a lost row do not alter that. But once the rows keep coming slower
or faster, their stamps decide. A slow row then comes after ticks with no values, and a fast row
may fall between two ticks.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.arrays import Bools, Floats, Ints
from nexting.compiled import helper, kernel
from nexting.state import ANY_FLOAT, Records, between, records, scratch

MOST_TICKS = 1000
"""A row that is more ticks than this after the last one starts an episode."""

_TOLERANCE = 0.1  # A step is odd if it differs from one tick by more than this share.
_EVEN_SHARE = 0.25  # With more odd steps than this, a new rate must differ by `_LARGE_FACTOR`.
_LARGE_FACTOR = 2.5
_MEMORY = 256  # steps, over which the share of odd ones is measured
_LEAST_SHARE = 0.01
_CHANCE = 2e-6  # Odd steps in a row that are less likely than this show a new rate.
_PATIENCE = 8  # So many usual steps end the new rate.


def new_pace(rate: float) -> Records:
    """The state of `count_ticks`.

    `run` counts the odd steps in a row, and is negative for short ones. `patience` is above 0
    while the stamps decide. `lag` is then the time from the last tick, in ticks.
    """
    pace = records(
        1,
        rate=scratch(),
        second=ANY_FLOAT,
        odd_share=between(0, 1, float),
        n_steps=between(1, _MEMORY),
        run=between(-(2**62), 2**62),
        patience=between(0, _PATIENCE),
        lag=between(-1, 1, float),
    )
    pace[0] = (rate, math.nan, 1.0, 1, 0, 0, 0.0)  # A clock must first show that it is even.
    return pace


@kernel
def count_ticks(state: Records, seconds: Floats, starts: Bools, ticks: Ints) -> bool:
    """Fill in the ticks from the row before to each row. Return whether all of them are 1."""
    pace = state[0]
    all_are_one = True
    for t in range(len(seconds)):
        step = (seconds[t] - pace.second) * pace.rate
        pace.second = seconds[t]
        if step >= 0:
            side = (step > 1 + _TOLERANCE) - (step < 1 - _TOLERANCE)
            if side * pace.run < 0:
                pace.patience = 0
            if pace.patience:
                pace.patience = _PATIENCE if side else pace.patience - 1
            elif side * pace.run > 0 and step > 0:  # Equal stamps show no rate.
                pace.run += side
                if _shows_new_rate(pace, step):
                    pace.patience = _PATIENCE
            else:  # The run was only jitter, so it shows how common odd steps are.
                n_odd = min(abs(pace.run), _MEMORY - 1)
                n_new = n_odd + (side == 0)
                pace.n_steps = min(pace.n_steps + n_new, _MEMORY)
                pace.odd_share += (n_odd - n_new * pace.odd_share) / pace.n_steps
                pace.run = side
        ticks[t] = 1
        if pace.patience and step > MOST_TICKS:
            starts[t] = True
        if pace.patience and step >= 0 and not starts[t]:
            ticks[t] = math.floor(pace.lag + step + min(step, 1) / 2)  # The nearest row is taken.
            ticks[t] = max(ticks[t], 0)
            pace.lag += step - ticks[t]
            all_are_one &= ticks[t] == 1
        else:
            pace.lag = 0
    return all_are_one


@helper
def _shows_new_rate(pace: Any, step: float) -> bool:
    """Whether a run of odd steps is more than jitter."""
    is_large = not 1 / _LARGE_FACTOR < step < _LARGE_FACTOR
    is_unlikely = max(pace.odd_share, _LEAST_SHARE) ** abs(pace.run) < _CHANCE
    return bool(is_unlikely and (is_large or pace.odd_share < _EVEN_SHARE))


def at_ticks(rows: NDArray[Any], ticks: Ints, filler: object) -> NDArray[Any]:
    """An entry for each tick: that of the row which falls on it, or else the filler.

    >>> at_ticks(np.array([1, 2, 3]), np.array([1, 0, 3]), -1).tolist()
    [1, -1, -1, 3]
    """
    spread = np.full((ticks.sum(), *rows.shape[1:]), filler, rows.dtype)
    has_tick = ticks > 0
    spread[np.cumsum(ticks)[has_tick] - 1] = rows[has_tick]
    return spread
