"""Floors and unwrapped angles, computed in the obvious way from whole arrays."""

import numpy as np


def floors(y):
    """The floor that is known on each row, or −∞."""
    found, needed, passed, floor = [], 3, 0.0, -np.inf

    def visits(level, past):
        """The arrivals at a level since the signal was last below it."""
        since = max(np.flatnonzero(past < level), default=0)
        return np.sum((past[since + 1 :] == level) & (past[since:-1] > level))

    for t in range(len(y)):
        past = y[: t + 1]
        if y[t] < floor:
            needed, passed = 2 * needed, floor
        levels = [level for level in (past.min(), passed) if visits(level, past) >= needed]
        floor = levels[0] if levels else -np.inf
        found.append(0.0 if past.min() == 0 and np.sum(past == 0) >= 3 else floor)
    return np.array(found)


def circular_error(a, b, turn):
    """The length of the shorter arc between two angles."""
    return np.abs(np.angle(np.exp(2j * np.pi * (a - b) / turn))) * turn / (2 * np.pi)
