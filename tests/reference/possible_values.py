"""Floors and unwrapped angles, computed in the obvious way from whole arrays."""

import numpy as np


def floors(y):
    """The floor that is known on each row, or −∞."""
    found, passes, passed, floor = [], 0, y[0], -np.inf

    def visits(level, past):
        """The arrivals at a level since the signal was last below it."""
        since = max(np.flatnonzero(past < level), default=0)
        return np.sum((past[since + 1 :] == level) & (past[since:-1] > level))

    for t in range(len(y)):
        past = y[: t + 1]
        if y[t] < floor:
            passes, passed = passes + 1, floor
        lowest = past.min()
        if visits(lowest, past) >= 3 * 2**passes or np.sum(past == lowest) >= 3 * 8**passes:
            floor = lowest
        else:
            floor = passed if visits(passed, past) >= 3 * 2**passes else -np.inf
        found.append(floor)
    return np.array(found)


def circular_error(a, b, turn):
    """The length of the shorter arc between two angles."""
    return np.abs(np.angle(np.exp(2j * np.pi * (a - b) / turn))) * turn / (2 * np.pi)
