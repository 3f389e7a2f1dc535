"""Moves a prediction from the median of what may come to its mean, where the two differ much.

The experts are weighted for their absolute error, which the median minimises. For a rare event the
median is 0, though the mean is the event's rate. With e = label − prediction, keep the long means

    b of e,    a of |e|,    s of 1[e is beyond b, on the side away from 0]

A large |b|/a shows a bias, and a small s shows that a few large errors cause it. A trend would give
s ≈ 1/2. Where both hold, a shorter running mean of e is added to the prediction. It is cut down to
the mean gain over persistence, so that the absolute error stays below that of persistence.
"""

from typing import Any

from nexting.compiled import helper
from nexting.state import record_type

SKEW = record_type(bias=float, magnitude=float, beyond=float, recent_bias=float, recent_gain=float)
"""b, a, s, and the two shorter means."""

_SHORT_MEMORY = (1000, 20)  # So many labels, plus so many horizons.
_LONG_MEMORY = (8000, 400)
_BIAS = (0.2, 0.32)  # |b|/a, for none of the correction and for all of it
_BEYOND = (0.42, 0.35)  # s
_AGE = (20.0, 60.0)  # horizons
_TINY = 1e-30  # Keeps a decaying mean out of the subnormal range.


@helper
def record_error(
    skew: Any, horizon: float, n_labels: int, error: float, of_persistence: float
) -> None:
    """Add the errors of the prediction and of persistence on a newly labelled tick."""
    memory = min(n_labels, _LONG_MEMORY[0] + _LONG_MEMORY[1] * horizon)
    is_beyond = (error - skew.bias) * skew.bias > 0
    skew.beyond += (is_beyond + _TINY - skew.beyond) / memory
    skew.bias += (error + _TINY - skew.bias) / memory
    skew.magnitude += (abs(error) + _TINY - skew.magnitude) / memory
    short_memory = _SHORT_MEMORY[0] + _SHORT_MEMORY[1] * horizon
    skew.recent_bias += (error + _TINY - skew.recent_bias) / short_memory
    gain = abs(of_persistence) - abs(error)
    skew.recent_gain += (gain + _TINY - skew.recent_gain) / short_memory


@helper
def skew_correction(skew: Any, horizon: float, n_labels: int) -> float:
    """What to add to the prediction."""
    share = _ramp(abs(skew.bias) / skew.magnitude, _BIAS) * _ramp(skew.beyond, _BEYOND)
    room = max(skew.recent_gain, 0.0)
    return float(share * _ramp(n_labels / horizon, _AGE) * min(max(skew.recent_bias, -room), room))


@helper
def _ramp(value: float, ends: tuple[float, float]) -> float:
    """0 at the first end, and 1 at the second."""
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)
