"""Testing whether the steps follow a pattern that the best model misses.

The rival is the model with a memory added. If the last L steps and the next action have occurred
before, and the same symbol followed on the last n occasions, the rival predicts

    q = (p + n [o is that symbol]) / (1 + n)

If the model's p is right, the probability that Σ ln(q / p) passes x is at most e^−x, since the
product of the ratios is a martingale. So a large sum shows that the model is too simple.
"""

import math

import numpy as np

from nexting.arrays import Ints
from nexting.compiled import helper, kernel
from nexting.networks.discovery.buffer import Window
from nexting.networks.discovery.model import Model
from nexting.networks.discovery.passes import Passes, Singles, Task

_LENGTHS = (6, 8, 12, 16, 32, 64, 128, 256, 512, 1024)  # L.
_CLEAR_GAIN = 20.0  # Nats.
_NO_LOSS = 0.01  # Nats a step. A model that loses less than this predicts almost without error.
_SLOT_BITS = 15
_MULTIPLIER = 0x5851F42D4C957F2D  # Any large odd number.
_TABLE_WORK = 60.0  # See `Task`.
_STEP_WORK = 0.02

# The columns of the hash table.
_KEY = 0
_SYMBOL = 1
_REPEATS = 2


def is_too_simple(passes: Passes, model: Model) -> Task[bool]:
    """Whether a model is at the limit on states and still makes errors, or misses a pattern."""
    window = passes.window
    log_z = yield from passes.forward(model.probabilities())
    if model.n_states >= passes.max_states - 1 and -log_z > _NO_LOSS * window.n_steps:
        return True
    table = np.empty((2**_SLOT_BITS, 3), np.int64)
    for length in _LENGTHS:
        table.fill(0)
        gain = memory_gain(window, passes.messages.totals, length, table)
        yield _TABLE_WORK + _STEP_WORK * window.n_steps
        if gain > _CLEAR_GAIN:
            return True
    return False


@kernel
def memory_gain(window: Window, chances: Singles, length: int, table: Ints) -> float:
    """Σ ln(q / p), where `chances` has the model's p for each step. `table` starts as zeros.

    The last `length` steps are found by a rolling hash, whose arithmetic wraps around.
    """
    oldest_factor = 1
    for _ in range(length):
        oldest_factor *= _MULTIPLIER
    context = 0
    gain = 0.0
    for t in range(len(chances)):
        symbol = window.observations[t]
        key = (context + window.actions[t] + 1) * _MULTIPLIER
        entry = table[(key >> (64 - _SLOT_BITS)) & (2**_SLOT_BITS - 1)]
        repeats = entry[_REPEATS] if entry[_KEY] == key else 0
        is_same = entry[_SYMBOL] == symbol
        if repeats:
            gain += math.log((1 + repeats * is_same / chances[t]) / (1 + repeats))
        entry[_KEY] = key
        entry[_SYMBOL] = symbol
        entry[_REPEATS] = repeats + 1 if is_same else 1
        context += _code(window, t)
        if t >= length:
            context -= _code(window, t - length) * oldest_factor
        context *= _MULTIPLIER
    return gain


@helper
def _code(window: Window, t: int) -> int:
    """A different number for each action and symbol."""
    return int(((window.actions[t] + 1) << 32) + (window.observations[t] << 16))
