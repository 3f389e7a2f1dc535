"""From raw values to row-to-row changes that are safe to learn from.

Each signal has a limit L on the size of a change. A change Δ with |Δ| > L is a *jump*: a spike or a
new offset. It is set aside, so that it swamps no statistic and no weight. After each change,

    L ← min(max(0.999 L, π² |Δ|), 2L)

So L is about ten times the largest recent change, and jumps that keep coming are soon let in.
L follows the signal even while a model is frozen, so that the model can still see its own errors.

A signal turns *calm* when three changes in a row are far smaller than any three before, though not
0. Its moving averages then restart, since what they hold is on the wrong scale. It stays calm until
a change comes near the largest recent one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.compiled import helper, kernel
from nexting.state import Records, records

# The first two are irrational, so that a quantised signal never lands exactly on a threshold, where
# rounding would decide.
_HEADROOM = math.pi**2
_NEARLY = 1 / math.pi  # share of a jump
_CUT = 0.25  # A jump is cut down to this share of the limit.
_GROWTH = 2.0
_DECAY = 0.999
_FIRST_CHANGES = 3  # The least of so many sets the first limit. One spike makes only two.
_CALM = 1 / math.pi  # share of the quietest three changes so far
_CALM_AFTER = 200  # changes
_AWAKE = 1 / math.pi**3  # share of the limit


class Deltas(NamedTuple):
    """A block of rows, as models receive it. All but `starts` are `[row, signal]`.

    Attributes:
        held: The last value that was observed, or NaN before the first.
        observed: Whether the row had a value.
        change: How far `held` moved. It is 0 at a jump, and on an episode's first value.
        jump: A jump, cut down to a few times the largest recent change. Otherwise 0.
        valid: Whether `change` is the true difference between this row and the one before.
        calm: Whether the signal is calm.
        restarts: Whether an episode starts, or the signal has just turned calm.
        starts: Whether each row starts an episode, `[row]`.
    """

    held: Floats
    observed: Bools
    change: Floats
    jump: Floats
    valid: Bools
    calm: Bools
    restarts: Bools
    starts: Bools

    def with_jumps(self) -> Floats:
        """`change + jump`"""
        total = np.empty(self.change.shape)
        _add(self.change, self.jump, total)
        return total


class Changes:
    """Turns values into `Deltas`: it holds missing values, and sets jumps aside."""

    def __init__(self, n_signals: int) -> None:
        self.state = records(
            n_signals,
            last=float,
            limit=float,
            open_jump=float,  # The last jump, unless it has been undone.
            open_jump_cut=float,  # That jump, cut down.
            first_changes=np.int64,
            sizes=(float, 2),  # Of the last two changes.
            quietest=float,  # The least size of the largest of three changes in a row.
            n_windows=np.int64,  # How many such threes there have been.
            calm=bool,
            ever_observed=bool,
            observed_in_episode=bool,
            just_observed=bool,
        )

    def __call__(self, values: Floats, starts: Bools) -> Deltas:
        """Take in `values[row, signal]`, in which NaN is missing."""
        deltas = Deltas(
            held=np.empty(values.shape),
            observed=np.empty(values.shape, bool),
            change=np.empty(values.shape),
            jump=np.empty(values.shape),
            valid=np.empty(values.shape, bool),
            calm=np.empty(values.shape, bool),
            restarts=np.empty(values.shape, bool),
            starts=starts,
        )
        _follow(self.state, values, deltas)
        return deltas


@helper
def undoes(step: float, jump: float) -> bool:
    """Whether a step takes a signal nearly back to where it was before a jump."""
    return abs(step + jump) < _NEARLY * abs(jump)


@helper
def _classify(signal: Any, step: float) -> tuple[bool, float]:
    """Whether a step is set aside, and its size when cut down if it is a jump."""
    wanted_limit = _HEADROOM * abs(step)
    if signal.first_changes < _FIRST_CHANGES:
        signal.limit = min(signal.limit, wanted_limit) if signal.first_changes else wanted_limit
        signal.first_changes += 1
        return True, 0.0
    cut = 0.0
    if undoes(step, signal.open_jump):
        cut = -signal.open_jump_cut
        signal.open_jump = 0.0
    elif abs(step) > signal.limit:
        cut = math.copysign(_CUT * signal.limit, step)
        signal.open_jump = step
        signal.open_jump_cut = cut
    signal.limit = min(max(_DECAY * signal.limit, wanted_limit), _GROWTH * signal.limit)
    return cut != 0, cut


@helper
def _turns_calm(signal: Any, size: float) -> bool:
    """Take in the size of a change, and set `signal.calm`."""
    largest = max(size, signal.sizes[0], signal.sizes[1])
    is_moving = min(size, signal.sizes[0], signal.sizes[1]) > 0
    signal.sizes[1] = signal.sizes[0]
    signal.sizes[0] = size
    signal.calm &= size <= _AWAKE * signal.limit
    if not is_moving:
        return False
    is_quiet = signal.n_windows >= _CALM_AFTER and largest < _CALM * signal.quietest
    turns_calm = bool(is_quiet and not signal.calm)
    signal.quietest = min(signal.quietest, largest) if signal.n_windows else largest
    signal.n_windows += 1
    signal.calm |= turns_calm
    return turns_calm


@kernel
def _follow(signals: Records, values: Floats, out: Deltas) -> None:
    for t in range(len(values)):
        for i in range(len(signals)):
            signal = signals[i]
            value = values[t, i]
            if out.starts[t]:
                signal.observed_in_episode = False
                signal.just_observed = False
                signal.open_jump = 0.0
            observed = value == value
            step = value - signal.last if observed and signal.observed_in_episode else 0.0
            set_aside, cut = _classify(signal, step) if step != 0 else (False, 0.0)
            out.change[t, i] = 0.0 if set_aside else step
            out.jump[t, i] = cut
            out.valid[t, i] = observed and signal.just_observed and not set_aside
            out.observed[t, i] = observed
            turns_calm = observed and _turns_calm(signal, abs(step))
            out.restarts[t, i] = out.starts[t] or turns_calm
            out.calm[t, i] = signal.calm
            signal.just_observed = observed
            if observed:
                signal.last = value
                signal.ever_observed = True
                signal.observed_in_episode = True
            out.held[t, i] = signal.last if signal.ever_observed else np.nan


@kernel
def _add(left: Floats, right: Floats, total: Floats) -> None:
    for t in range(len(total)):
        for i in range(total.shape[1]):
            total[t, i] = left[t, i] + right[t, i]
