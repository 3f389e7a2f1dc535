"""Confidence intervals for a mean."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from nexting.arrays import Floats


def margin(samples: NDArray[np.floating[Any]], level: float = 0.95) -> Floats:
    """Half the width of Student's interval for the mean along the first axis.

    For n samples with standard deviation s, that is t·s/√n. It is NaN for one sample.

    >>> margin(np.array([1.0, 2.0, 3.0])).round(2)
    np.float64(2.48)
    """
    count = len(samples)
    if count < 2:
        return np.full(samples.shape[1:], np.nan)
    t = stdtrit(count - 1, (1 + level) / 2)
    half: Floats = t * samples.std(axis=0, ddof=1) / count**0.5
    return half
