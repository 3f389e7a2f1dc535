"""Moves a prediction from the median of what may come to its mean, where the two differ much.

Experts are weighted for their absolute error, which the median minimises. For a rare event the
median is 0, though the mean is the event's rate. With e = label − prediction, keep the long means

    b of e,    a of |e|,    s of 1[e is beyond b, on the side away from 0]

A large |b|/a shows a bias, and a small s shows that a few large errors cause it. A trend would give
s ≈ 1/2. Where both hold, a shorter running mean of e is added to the prediction. It is cut down to
the mean gain over persistence, so that the absolute error stays below that of persistence.
"""

from typing import Any

import numpy as np

from nexting.compiled import strict_helper
from nexting.state import record_type

SKEW = record_type(
    labels=np.int64,
    bias=float,  # b
    magnitude=float,  # a
    beyond=float,  # s
    recent_bias=float,
    recent_gain=float,
    correction=float,  # What to add to the prediction.
)

_SHORT_MEMORY = (1000, 20)  # So many labels, plus so many horizons.
_LONG_MEMORY = (8000, 400)
_BIAS = (0.2, 0.32)  # |b|/a, for none of the correction and for all of it
_BEYOND = (0.42, 0.35)  # s
_AGE = (20.0, 60.0)  # horizons
_TINY = 1e-290  # Keeps a decaying mean out of the subnormal range.


@strict_helper
def ramp(value: float, ends: tuple[float, float]) -> float:
    """0 at the first end, and 1 at the second."""
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)


@strict_helper
def follow_skew(skew: Any, horizon: float, error: float, of_persistence: float) -> None:
    """Take in the errors of the uncorrected prediction and of persistence on one label.

    Args:
        horizon: The number of labels in a horizon.
    """
    skew.labels += 1
    memory = min(skew.labels, _LONG_MEMORY[0] + _LONG_MEMORY[1] * horizon)
    is_beyond = error > skew.bias > 0 or error < skew.bias < 0
    skew.beyond += (is_beyond + _TINY - skew.beyond) / memory
    skew.bias += (error + _TINY - skew.bias) / memory
    skew.magnitude += (abs(error) + _TINY - skew.magnitude) / memory
    short_memory = _SHORT_MEMORY[0] + _SHORT_MEMORY[1] * horizon
    skew.recent_bias += (error + _TINY - skew.recent_bias) / short_memory
    gain = abs(of_persistence) - abs(error)
    skew.recent_gain += (gain + _TINY - skew.recent_gain) / short_memory

    share = ramp(abs(skew.bias) / skew.magnitude, _BIAS) * ramp(skew.beyond, _BEYOND)
    room = max(skew.recent_gain, 0.0)
    share *= ramp(skew.labels / horizon, _AGE)
    skew.correction = share * min(max(skew.recent_bias, -room), room)
