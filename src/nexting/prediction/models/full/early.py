"""A faster start: in the first horizons, trust nearest neighbours by the quality of their match.

The ensemble's limiter waits for a long record of gains. But a signal that has plainly repeated
itself can be predicted at once. Two searches, of memories h and 4h, keep for each lag P

    K[P] = (mean of d² − 0.7 (mean of d)²) (1 + h/n),    d = x[t] − x[t − P]

over the n ticks that have been compared. The means are plain ones until the memory is full. A lag
counts once n ≥ h/4. The four lowest local minima of K are the neighbours, with weights (K₁/K)².

Each search says that the level will move as it did after its neighbours. A third expert is their
mean, and a fourth says that the level will go to where it went then. They are weighted by their
absolute errors over the last 20 horizons. The prediction moves towards them by the larger of:

- **Their gain.** With g the best one's gain over the prediction so far, as a share of its error,
  and s the labels so far, this is 3 (g − 0.6 / √min(s/h, 20)).
- **Their match.** This is 1 where the long search's K₁ is under 4% of its mean K, and 0 from 12%.
  One step matches any other step, so it needs a dozen comparable changes in its memory. It also
  needs a g that is not far below 0, and later above 0.

A mean learns of a mistake three times as late as a value ahead, so both rules are stricter for it.
It also moves by at most its usual error so far, since trust that was earned on small noise says
nothing of a large movement.

From 40 to 60 horizons all this fades out, and then it costs nothing.
"""

from typing import Any

import numpy as np

from nexting.arrays import aligned_zeros
from nexting.compiled import helper, strict_helper
from nexting.prediction.models.full.searches import LONG_RING
from nexting.prediction.models.full.ticks import N_EARLY_EXPERTS, Band
from nexting.prediction.online import ramp
from nexting.state import Records, aligned_type, between, record_type, scratch
from nexting.vectors import Singles

_SHORT, _LONG, _MEAN_CHANGE, _MEAN_LEVEL = range(N_EARLY_EXPERTS)
_OFFSET_IGNORED = 0.7
_YOUTH = 0.25  # horizons
_LAGS = 4096
_MEMORIES = (1.0, 4.0)  # horizons
_NEIGHBOURS = 4
_CHOICES = 16  # in a horizon
_LOSS_MEMORY = 20  # horizons
_FADING = (60.0, 40.0)  # horizons, for no effect and for all of it
_LEAST_DISTANCE = 1e-12  # Keeps a decaying number out of the subnormal range.
_SHARPNESS = 20.0  # of the experts' weights
_DOUBT = 0.6
_GAIN_SLOPE = 3.0
_STRICTER = 1.5  # for a mean
# Each pair is a value for no trust, and one for all of it.
_MATCH = (0.12, 0.04)
_CHANGES = (6.0, 12.0)  # (Σ|Δ|)² / ΣΔ²
_FIRST_GAIN = (-0.15, -0.1)
_GAIN_RISE = 0.02  # Both rise by so much in each of the first 10 horizons of labels.

_SEARCH = aligned_type(
    squares=(np.float32, _LAGS),  # The mean of d², by lag.
    means=(np.float32, _LAGS),  # The mean of d.
    distances=(scratch(np.float32), _LAGS),  # K
    lags=(between(0, _LAGS - 1), _NEIGHBOURS),
    least=(float, _NEIGHBOURS),  # Their K, or 0 where there are fewer neighbours.
    match=float,  # How far the match is trusted.
    travel=float,  # Σ|Δ|, with the search's memory.
    travel_square=float,  # ΣΔ²
    ticks=np.int64,
)

TRUST = record_type(
    experts=(float, N_EARLY_EXPERTS),
    losses=(float, N_EARLY_EXPERTS),
    baseline=float,  # The loss of the prediction so far.
    labels=np.int64,
    target=float,  # What the experts say, weighted.
    share=float,  # How far to move towards it.
)
"""What one prediction makes of the searches."""


def early_searches() -> Records:
    """The short search and the long one."""
    return aligned_zeros((len(_MEMORIES),), _SEARCH)


@helper
def is_early(stored: Any, band: Band, tick: Any) -> bool:
    """Whether the searches are still at work. They need the ticks that a frozen model drops."""
    return bool(stored.stored < _FADING[0] * band.horizon and tick.unit and not stored.frozen)


@helper
def search(searches: Records, stored: Any, band: Band) -> None:
    """Take in the newest stored tick."""
    levels = stored.levels[-stored.stored % LONG_RING :]
    count = min(searches[0].ticks + 1, _LAGS)
    for s in range(len(searches)):
        its = searches[s]
        its.ticks += 1
        longest = np.float32(_MEMORIES[s] * band.horizon)
        for lag in range(np.uint64(count)):
            rate = np.float32(1) / min(np.float32(its.ticks - np.int64(lag)), longest)
            difference = levels[0] - levels[lag] + np.float32(_LEAST_DISTANCE)
            its.means[lag] += rate * (difference - its.means[lag])
            its.squares[lag] += rate * (difference * difference - its.squares[lag])
        step = abs(levels[0] - levels[1]) if its.ticks > 1 else 0.0
        its.travel = (1 - 1 / longest) * its.travel + step + _LEAST_DISTANCE
        its.travel_square = (1 - 1 / longest) ** 2 * its.travel_square + step**2 + _LEAST_DISTANCE
        if its.ticks % int(band.horizon / _CHOICES + 1) == 0:
            _choose(its, band)


@strict_helper
def _choose(its: Any, band: Band) -> None:
    shortest = _shortest_lag(band)
    end = min(int(its.ticks - _YOUTH * band.horizon) + 1, _LAGS)
    K = its.distances
    total = 0.0
    for lag in range(shortest - 1, end):
        shape_distance = its.squares[lag] - _OFFSET_IGNORED * its.means[lag] ** 2
        K[lag] = (shape_distance + _LEAST_DISTANCE) * (1 + band.horizon / (its.ticks - lag))
        total += K[lag]
    for i in range(_NEIGHBOURS):
        its.least[i] = 0.0
    for lag in range(shortest, end - 1):
        if not (0 < K[lag] < K[lag - 1] and K[lag] <= K[lag + 1]):
            continue
        place = _NEIGHBOURS  # It is sorted into the neighbours.
        while place and (its.least[place - 1] == 0 or its.least[place - 1] > K[lag]):
            place -= 1
            if place + 1 < _NEIGHBOURS:
                its.least[place + 1] = its.least[place]
                its.lags[place + 1] = its.lags[place]
        if place < _NEIGHBOURS:
            its.least[place] = K[lag]
            its.lags[place] = lag
    share = its.least[0] * (end - shortest + 1) / total if its.least[0] else 1.0
    its.match = ramp(share * (_STRICTER if band.is_mean else 1.0), _MATCH)
    its.match *= ramp(its.travel**2 / its.travel_square, _CHANGES)


@helper
def _shortest_lag(band: Band) -> int:
    """What followed a neighbour must have come by now."""
    longest = 2.0
    for k in range(len(band.predictions)):
        longest = max(
            longest, band.predictions[k].horizon if band.is_mean else band.predictions[k].delay
        )
    return int(longest + 0.5)


@strict_helper
def _what_followed(levels: Singles, lag: int, band: Band, k: int) -> float:
    """The label of the tick `lag` ticks ago. A mean's is taken from the ticks that have come."""
    prediction = band.predictions[k]
    if not band.is_mean:
        return float(levels[max(lag - prediction.delay, 0)] - levels[lag])
    weighted = total = 0.0
    weight = 1.0
    for later in range(1, min(lag, prediction.delay) + 1):
        weighted += weight * (levels[lag - later] - levels[lag])
        total += weight
        weight *= prediction.gamma
    return weighted / total if total else 0.0


@strict_helper
def ask(searches: Records, stored: Any, band: Band, k: int, experts: Any) -> None:
    """Fill in what the experts say of prediction k. One that has no neighbours says NaN."""
    levels = stored.levels[-stored.stored % LONG_RING :]
    experts[_MEAN_CHANGE] = experts[_MEAN_LEVEL] = 0.0
    for s in range(len(searches)):
        its = searches[s]
        change = offset = total = 0.0
        for i in range(_NEIGHBOURS):
            if its.least[i] > 0:
                weight = (its.least[0] / its.least[i]) ** 2
                change += weight * _what_followed(levels, its.lags[i], band, k)
                offset += weight * (levels[its.lags[i]] - levels[0])
                total += weight
        scale = 1 / total if total else np.nan
        experts[s] = scale * change
        experts[_MEAN_CHANGE] += scale * change / 2
        experts[_MEAN_LEVEL] += scale * (change + offset) / 2


@strict_helper
def score(trust: Any, experts: Any, predicted: float, label: float, horizon: float) -> None:
    """Add the errors of what was said on a tick that has now got its label."""
    trust.labels += 1
    kept = 1 - 1 / (_LOSS_MEMORY * horizon)
    trust.baseline = kept * trust.baseline + abs(predicted - label) + _LEAST_DISTANCE
    for i in range(N_EARLY_EXPERTS):
        trust.losses[i] = kept * trust.losses[i] + abs(experts[i] - label) + _LEAST_DISTANCE


@strict_helper
def decide(trust: Any, experts: Any, predicted: float, band: Band, tick: Any) -> None:
    """Set `target` and `share`. An expert that has no neighbours agrees with `predicted`."""
    least = np.inf
    for i in range(N_EARLY_EXPERTS):
        trust.experts[i] = experts[i] if experts[i] == experts[i] else predicted
        least = min(least, trust.losses[i])
    weighted = total = 0.0
    for i in range(N_EARLY_EXPERTS):
        weight = np.exp(-_SHARPNESS * (trust.losses[i] / least - 1)) if least else 1.0
        weighted += weight * trust.experts[i]
        total += weight
    trust.target = weighted / total
    if band.is_mean:
        usual_error = trust.baseline / min(trust.labels + 1, _LOSS_MEMORY * band.horizon)
        trust.target = min(max(trust.target, predicted - usual_error), predicted + usual_error)

    gain = 1 - least / trust.baseline if trust.baseline else 0.0
    record = (trust.labels + 1) / band.horizon
    doubt = _DOUBT * (_STRICTER if band.is_mean else 1.0) / np.sqrt(min(record, _LOSS_MEMORY))
    by_gain = _GAIN_SLOPE * (gain - doubt)
    by_match = tick.match * ramp(gain - _GAIN_RISE * min(record, 10), _FIRST_GAIN)
    trust.share = min(max(by_gain, by_match), 1.0) * ramp(tick.age, _FADING)
