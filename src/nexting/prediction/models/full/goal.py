"""What one prediction is asked for, measured in ticks.

A tick is the mean of `stride` rows. With a long horizon the model learns from ticks, so its memory
and its time for a row do not grow with the horizon.
"""

import math
from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats

MAX_HORIZON_TICKS = 128
MAX_AHEAD_TICKS = 256  # A single value varies faster than a mean, so it needs finer ticks.

_LABEL_HORIZONS = 3  # A label waits until all but exp(−3) of its weight has arrived.
_LONG_LABEL_HORIZONS = 5  # With ticks of several rows. Such logs are long, so labels can wait.


class TickGoal(NamedTuple):
    """A weighted mean of the coming ticks.

    Attributes:
        stride: The rows in a tick.
        horizon: In ticks.
        weights: Of the next `delay` ticks. The weight that they leave lies on later ticks.
        is_mean: False for a value ahead.
    """

    stride: int
    horizon: float
    weights: Floats
    is_mean: bool

    @property
    def delay(self) -> int:
        """The ticks after which a label is known."""
        return len(self.weights)

    @classmethod
    def mean(cls, horizon: float) -> "TickGoal":
        """The return (1 − γ) Σₖ γᵏ y[t + 1 + k], with γ = 1 − 1/horizon."""
        stride = math.ceil(horizon / MAX_HORIZON_TICKS)
        gamma = (1 - 1 / horizon) ** stride
        horizons = _LABEL_HORIZONS if stride == 1 else _LONG_LABEL_HORIZONS
        delay = math.ceil(-horizons / math.log(gamma)) if gamma else 1
        return cls(stride, horizon / stride, (1 - gamma) * gamma ** np.arange(delay), is_mean=True)

    @classmethod
    def ahead(cls, rows: int) -> "TickGoal":
        """The value y[t + rows]."""
        stride = math.ceil(rows / MAX_AHEAD_TICKS)
        # A tick's mean is half a stride old when it ends, and it then serves for another stride.
        delay = round((rows + stride - 1) / stride)
        weights = np.zeros(delay)
        weights[-1] = 1.0
        return cls(stride, rows / stride, weights, is_mean=False)
