"""Limits the distance from the prediction of `fast` by the ensemble's gain over it so far.

B is the discounted sum of `fast`'s absolute errors, and Γ that of `fast`'s minus the ensemble's.
Both have a memory of 500 + 50h labels. With s labels so far, the prediction is

    fast + clip(7 min(1, s/55h)² Γ/B, 0, 1) (ensemble − fast)
"""

from typing import Any

import numpy as np

from nexting.compiled import helper

LIMITER = np.dtype([("baseline", float), ("gain", float)], align=True)
"""B and Γ."""

_SLOPE = 7.0  # The ensemble is trusted in full once its error is 1/7 below that of `fast`.
_WARM_UP = 55.0  # horizons
_TINY = 1e-30  # Keeps a decaying sum out of the subnormal range.


@helper
def record_errors(limiter: Any, horizon: float, fast_error: float, ensemble_error: float) -> None:
    """Add the errors on a newly labelled tick."""
    kept = 1 - 1 / (500 + 50 * horizon)
    limiter.baseline = kept * limiter.baseline + abs(fast_error) + _TINY
    limiter.gain = kept * limiter.gain + abs(fast_error) - abs(ensemble_error) - _TINY


@helper
def trusted_share(limiter: Any, horizon: float, n_labels: int) -> float:
    """How far to go from `fast` towards the ensemble, from 0 to 1."""
    maturity = min(1.0, n_labels / (_WARM_UP * horizon)) ** 2
    share: float = min(max(_SLOPE * maturity * limiter.gain / limiter.baseline, 0.0), 1.0)
    return share
