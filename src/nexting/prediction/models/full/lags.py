"""Features of the recent past: each signal's level, and its means over windows that grow with age.

A signal with k features has its level z[t], and for k − 1 adjoining windows that start at lag 1,

    the mean of z over the window, minus z[t].

Window i is round(rⁱ) ticks wide, with the least r ≥ 1 for which the windows reach back far enough.
Ticks before the start of an episode count as its first tick.

A row of features is: the constant 1, the target's, each input's, and zeros up to `width`.
"""

from typing import NamedTuple

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.checkpoint import State
from nexting.compiled import kernel
from nexting.prediction.models.full.storage import views
from nexting.prediction.models.full.ticks import Ticks
from nexting.prediction.models.full.vectors import LANES, Singles, padded, store
from nexting.state import Records, records

TARGET_FEATURES = 31
INPUT_FEATURES = 64  # shared equally among the inputs
FIRST_INPUT = 1 + TARGET_FEATURES  # The column of the first input's level.

_REACH = 5  # horizons
_LEAST_REACH = 64  # ticks


def window_ends(count: int, reach: float) -> Ints:
    """The last lag of each window, after a 0 for the level.

    Examples:
        >>> window_ends(4, reach=15).tolist()
        [0, 1, 3, 7, 15]
    """
    powers = np.arange(count)
    low = 1.0
    high = reach + 1.0
    for _ in range(60):
        ratio = (low + high) / 2
        if np.round(ratio**powers).sum() >= reach:
            high = ratio
        else:
            low = ratio
    return np.append(0, np.round(high**powers).cumsum()).astype(np.int64)


class _Memory(NamedTuple):
    own: Records
    history: Floats  # [signal, tick], a ring
    sums: Floats  # Each feature's sum over its window.


class Lags:
    """The lag features of a target and its inputs.

    Attributes:
        per_input: The number of features of each input.
        width: The number of columns that it fills.
    """

    def __init__(self, horizon: float, n_inputs: int) -> None:
        self.per_input = INPUT_FEATURES // max(n_inputs, 1)
        self.width = padded(FIRST_INPUT + self.per_input * n_inputs)
        reach = max(_REACH * horizon, _LEAST_REACH)
        self._target_ends = window_ends(TARGET_FEATURES - 1, reach)
        self._input_ends = window_ends(self.per_input - 1, reach)
        longest = int(max(self._target_ends[-1], self._input_ends[-1]))
        history = np.zeros((1 + n_inputs, 1 << (longest + 1).bit_length()))
        self._memory = _Memory(records(1, ticks=np.int64), history, np.zeros(self.width))

    def __call__(self, ticks: Ticks, features: Singles) -> None:
        """On the rows where a tick ends, fill `width` columns of `features` and clear the rest."""
        _lag(*self._memory, self._target_ends, self._input_ends, *ticks, features)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return views(self._memory)


@kernel
def _lag(
    state: Records,
    history: Floats,
    sums: Floats,
    target_ends: Ints,
    input_ends: Ints,
    ticks: Records,
    means: Floats,
    features: Singles,
) -> None:
    own = state[0]
    wrap = history.shape[1] - 1  # The length is a power of two.
    for t in range(len(ticks)):
        if not ticks[t].due:
            continue
        own.ticks += 1
        for column in range(0, features.shape[1], LANES):
            store(features, (t, column), 0.0)
        features[t, 0] = 1.0
        column = 1
        for signal in range(len(history)):
            ends = input_ends if signal else target_ends
            level = means[t, signal]
            restart = ticks[t].start or (signal > 0 and signal == ticks[t].replaced)
            for lag in range(ends[-1] + 2 if restart else 1):
                history[signal, (own.ticks - lag) & wrap] = level
            features[t, column] = level
            entering = history[signal, (own.ticks - 1) & wrap]
            for i in range(1, len(ends)):
                leaving = history[signal, (own.ticks - 1 - ends[i]) & wrap]
                length = ends[i] - ends[i - 1]
                window = level * length if restart else sums[column + i] + (entering - leaving)
                sums[column + i] = window
                features[t, column + i] = window / length - level
                entering = leaving
            column += len(ends)
