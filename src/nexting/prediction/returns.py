"""The realised return: what a discounted prediction should have been, once the rows have come."""

import math

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.compiled import kernel

UNSEEN_SHARE = 0.01
"""A row is scored where at most this share of its return's weight lies beyond its episode."""

NEGLIGIBLE = 1e-12
"""A share of a return's weight that is treated as 0."""

MAX_WAIT = 1_000_000  # rows
"""A row is not scored if its event comes later than this."""


def rows_to_fade(gamma: float, share: float) -> int:
    """The least number of rows after which no more than `share` of a return's weight is left.

    >>> rows_to_fade(0.9, 0.01), rows_to_fade(0.0, 0.01)
    (44, 1)
    """
    return math.ceil(math.log(share) / math.log(gamma)) if gamma else 1


def realised_returns(
    signal: Floats, gamma: float, cuts: Bools, ends: Bools | None = None
) -> tuple[Floats, int]:
    """Each row's return, NaN where the row is not scored; and how many rows are settled.

    The settled rows come first. No row that may yet follow would change their returns.

    A mean is taken over the rows that have a value, with their weights scaled to add up to 1. It is
    scored on a row that has a value itself, if another follows before the weights have faded to
    `UNSEEN_SHARE`. A sum is not scored if any of its values is missing.

    Args:
        signal: NaN where it is missing.
        cuts: The rows that no return reaches from before.
        ends: The rows of an event. With these the return is a sum up to the next event, and
            without them a weighted mean.
    """
    realised = np.empty(len(signal))
    signal = np.require(signal, requirements=["C", "W"])
    cuts = np.require(cuts, requirements=["C", "W"])
    if ends is None:
        return realised, _means(signal, gamma, cuts, realised)
    return realised, _sums(signal, gamma, cuts, np.require(ends, requirements=["C", "W"]), realised)


@kernel
def _means(signal: Floats, gamma: float, cuts: Bools, realised: Floats) -> int:
    mean = 0.0
    observed = 0.0  # The share of the weight that lies on rows with a value.
    beyond = 1.0  # The share that lies beyond the episode, or beyond the last row.
    in_last_episode = True
    settled = len(signal)
    for t in range(len(signal) - 1, -1, -1):
        has_value = not np.isnan(signal[t])
        is_complete = beyond <= UNSEEN_SHARE + NEGLIGIBLE
        is_observed = observed >= UNSEEN_SHARE * (1 - gamma)
        realised[t] = mean if has_value and is_complete and is_observed else np.nan
        if in_last_episode and beyond > 0:
            settled = t
        beyond = gamma * beyond if beyond > NEGLIGIBLE else 0.0
        observed = gamma * observed if observed > NEGLIGIBLE else 0.0
        if cuts[t]:
            observed = 0.0
            beyond = 1.0
            in_last_episode = False
        elif has_value:
            # In this form, the return of a constant signal is exactly that constant.
            later = observed
            observed += 1 - gamma
            mean = signal[t] + (later / observed) * (mean - signal[t])
    return settled


@kernel
def _sums(signal: Floats, gamma: float, cuts: Bools, ends: Bools, realised: Floats) -> int:
    total = 0.0
    unknown = 1.0  # The share of the weight that lies beyond a cut, a missing value or the end.
    may_change = True
    waited = 0
    settled = len(signal)
    for t in range(len(signal) - 1, -1, -1):
        has_value = not np.isnan(signal[t])
        realised[t] = total if has_value and unknown <= UNSEEN_SHARE + NEGLIGIBLE else np.nan
        if may_change and unknown > 0:
            settled = t
        discount = 0.0 if ends[t] else gamma
        waited = 1 if ends[t] else waited + 1
        if cuts[t] or not has_value or (gamma == 1 and waited > MAX_WAIT):
            total = 0.0
            unknown = 1.0
            may_change = False
        else:
            total = signal[t] + discount * total
            unknown = discount * unknown if unknown > NEGLIGIBLE else 0.0
    return settled
