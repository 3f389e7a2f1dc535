"""The realised return: what a prediction should have been, known once the rows have arrived."""

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.compiled import kernel

OBSERVED_SHARE = 0.99
"""A row is scored where at least this much of its return's weight was observed."""

MAX_WAIT = 1_000_000
"""A row is not scored if its event comes more than this many rows later."""

_NEGLIGIBLE = 1e-12


def realised_returns(
    signal: Floats, gamma: float, cuts: Bools, ends: Bools | None = None
) -> tuple[Floats, int]:
    """Each row's return, NaN where the row is not scored; and how many rows are settled.

    No row that may yet follow would change the returns of the settled rows, which come first.

    Args:
        signal: NaN where it is missing.
        cuts: The rows that no return reaches from before.
        ends: The rows of an event. With these the return is a sum up to the next event, and
            without them a weighted mean.
    """
    realised = np.empty(len(signal))
    events = np.zeros(len(signal), bool) if ends is None else np.array(ends)
    settled = _look_back(
        np.array(signal), gamma, np.array(cuts), events, ends is not None, realised
    )
    return realised, settled


@kernel
def _look_back(
    signal: Floats, gamma: float, cuts: Bools, ends: Bools, is_sum: bool, realised: Floats
) -> int:
    value = weight = 0.0  # The return, and the share of its weight that was observed.
    unseen, waited, settled = 1.0, 0, len(signal)  # The share that lies beyond the last row.
    for t in range(len(signal) - 1, -1, -1):
        missing = np.isnan(signal[t])
        # The slack lets in a share that is 0.99 but for rounding.
        realised[t] = value if weight >= OBSERVED_SHARE - 1e-12 and not missing else np.nan
        settled = t if unseen else settled
        discount = 0.0 if ends[t] else gamma
        waited = 1 if ends[t] else waited + 1
        unseen = discount * unseen if unseen > _NEGLIGIBLE else 0.0
        weight = discount * weight if weight > _NEGLIGIBLE else 0.0
        if cuts[t] or (is_sum and (missing or (gamma == 1 and waited > MAX_WAIT))):
            value = weight = unseen = 0.0
        elif is_sum:
            value, weight = signal[t] + discount * value, weight + (1 - discount)
        elif not missing:
            # As a running mean, the return of a constant signal is exactly that constant.
            later, weight = weight, weight + (1 - discount)
            value = signal[t] + (later / weight) * (value - signal[t])
    return settled
