"""Two rules that keep a prediction from doing much worse than persistence.

**Blending.** A blend is a fixed weighted sum of some experts' predicted changes. The first blend is
always 0, which is persistence. With Lⱼ the recent absolute error of blend j, the blends are
averaged with weights

    exp(−25 (Lⱼ / min L − 1)),  doubled for persistence.

**Limiting.** A predicted change of size c can add at most c to persistence's absolute error. With B
the recent sum of persistence's errors, G the sum of what the limited predictions gained over it,
and G′ the same for the predictions before limiting, the changes of one horizon may add up to

    1.3 max(G + 0.008 B, 0) + 3 max(G′ − 0.3 B, 0).

The first term risks about what has been gained, and a small allowance. The second lets a model that
is clearly better than persistence start sooner.
"""

import math

from nexting.arrays import Floats
from nexting.compiled import strict_helper

TINY = 1e-300
"""Added to a decaying sum, so that it is never 0 and never a slow subnormal number."""

LOSS_MEMORY = 40  # horizons
GAIN_MEMORY = 100  # horizons

_SHARPNESS = 25.0
_LARGEST_EXPONENT = 100.0
_PERSISTENCE_FACTOR = 2.0
_ALLOWANCE = 0.008  # share of persistence's error
_GAIN_FACTOR = 1.3
_CLEAR_LEAD = 0.3  # share of persistence's error
_LEAD_FACTOR = 3.0


@strict_helper
def weigh_experts(losses: Floats, blends: Floats, count: int, weights: Floats) -> None:
    """Average the first `count` rows of `blends[blend, expert]` into `weights[expert]`."""
    least = losses[0]
    for j in range(count):
        least = min(least, losses[j])
    for i in range(len(weights)):
        weights[i] = 0.0
    total = _PERSISTENCE_FACTOR * TINY
    for j in range(count if least > 0 else 0):
        exponent = min(_SHARPNESS * (losses[j] / least - 1), _LARGEST_EXPONENT)
        share = math.exp(-exponent) * (_PERSISTENCE_FACTOR if j == 0 else 1.0)
        total += share
        for i in range(len(weights)):
            weights[i] += share * blends[j, i]
    for i in range(len(weights)):
        weights[i] /= total


@strict_helper
def add_losses(losses: Floats, blends: Floats, experts: Floats, truth: float, kept: float) -> None:
    """L ← kept · L + |truth − the blend of `experts`|, for each blend."""
    for j in range(len(losses)):
        error = truth
        for i in range(blends.shape[1]):
            error -= blends[j, i] * experts[i]
        losses[j] = kept * losses[j] + abs(error) + TINY


@strict_helper
def budget(baseline: float, gain: float, unlimited_gain: float) -> float:
    """What the sizes of one horizon's predicted changes may add up to, given B, G and G′."""
    balance = gain + _ALLOWANCE * baseline
    clear_lead = unlimited_gain - _CLEAR_LEAD * baseline
    return _GAIN_FACTOR * max(balance, 0.0) + _LEAD_FACTOR * max(clear_lead, 0.0)
