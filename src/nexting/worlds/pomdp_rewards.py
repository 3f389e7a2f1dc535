"""A POMDP's rewards, R(action, state left, state reached, observation)."""

import numpy as np

from nexting.arrays import Floats

Index = tuple[int | slice, ...]


class Rewards:
    """Entries that may have wildcards. The last that matches a step gives its reward, or else 0.

    The full table is never made, since it can be far larger than the rest of the model.
    """

    def __init__(self) -> None:
        # By index, with None for a wildcard: the entry's position among all, and its values.
        self._entries: dict[tuple[int | None, ...], tuple[int, Floats]] = {}
        self._patterns: set[tuple[bool, ...]] = set()  # Which axes an entry names exactly.
        self._n_written = 0

    def write(self, index: Index, values: Floats) -> None:
        """Do as `table[index] = values`. Each slice is a whole axis, and `values` has the rest."""
        key = tuple(None if isinstance(part, slice) else part for part in index)
        self._entries[key] = (self._n_written, values)
        self._patterns.add(tuple(part is not None for part in key))
        self._n_written += 1

    def __call__(self, action: int, left: int, reached: int, observation: int) -> float:
        step = (action, left, reached, observation)
        latest = -1
        reward = 0.0
        for pattern in self._patterns:
            key = tuple(step[axis] if is_exact else None for axis, is_exact in enumerate(pattern))
            position, values = self._entries.get(key, (-1, np.zeros(())))
            if position > latest:
                latest = position
                reward = float(values[step[len(key) :]])
        return reward
