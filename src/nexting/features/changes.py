"""From raw readings to row-to-row changes that are safe to learn from."""

import math
from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.compiled import helper, kernel
from nexting.features.records import Records, field_views, load_records, records

# The limit is about ten times the largest recent change. Neither factor is a fraction, so that a
# quantised signal never lands exactly on a threshold, where rounding would decide.
_HEADROOM = math.pi**2
_NEARLY = 1 / math.pi  # A change that undoes a jump to within this share is its way back.
_CUT = 0.25  # A jump is cut down to this share of the limit.
_GROWTH = 2.0  # A jump raises the limit by this factor, so jumps that keep coming are let in.
_DECAY = 0.999  # Each change lowers it by this factor.
_FIRST_CHANGES = 3  # The least of so many sets the first limit. One spike makes only two.


class Deltas(NamedTuple):
    """A block of rows. All but `starts` are indexed [row, signal].

    Attributes:
        held: The last value that was observed, or NaN before the first.
        observed: Whether the row had a value.
        change: How far `held` moved. It is 0 at a jump, and never crosses episodes.
        jump: A jump, cut down to a few times the largest recent change. Otherwise 0.
        valid: Whether `change` is a true step between two values on neighbouring rows.
        starts: The rows that open episodes.
    """

    held: Floats
    observed: Bools
    change: Floats
    jump: Floats
    valid: Bools
    starts: Bools


class Changes:
    """Holds missing values, and sets aside jumps: changes far larger than any of late.

    A spike or a new offset therefore swamps no statistic and no weight.
    """

    def __init__(self, n_signals: int) -> None:
        self.records = records(
            n_signals,
            last=float,
            limit=float,
            open_jump=float,
            open_jump_cut=float,
            first_changes=np.int64,
            ever_observed=bool,
            observed_in_episode=bool,
            just_observed=bool,
        )

    def __call__(self, values: Floats, starts: Bools, learn: bool) -> Deltas:
        """Take in rows of values, in which NaN is missing."""
        shape = values.shape
        held, change, jump = np.empty(shape), np.empty(shape), np.empty(shape)
        observed, valid = np.empty(shape, bool), np.empty(shape, bool)
        _follow(self.records, values, starts, learn, held, observed, change, jump, valid)
        return Deltas(held, observed, change, jump, valid, starts)

    def state(self) -> State:
        """What a checkpoint stores, as views."""
        return field_views(self.records)

    def load_state(self, state: Section) -> None:
        """Continue from a stored `state`."""
        load_records(self.records, state)


@helper
def _judge(signal: Any, step: float, learn: bool) -> tuple[bool, float]:
    """Whether a step is a jump, and if so its size when cut down."""
    room = _HEADROOM * abs(step)
    if signal.first_changes < _FIRST_CHANGES:
        if learn:
            signal.limit = min(signal.limit, room) if signal.first_changes else room
            signal.first_changes += 1
        return True, 0.0
    cut = 0.0
    if abs(step + signal.open_jump) < _NEARLY * abs(signal.open_jump):
        cut, signal.open_jump = -signal.open_jump_cut, 0.0
    elif abs(step) > signal.limit:
        cut = math.copysign(_CUT * signal.limit, step)
        signal.open_jump, signal.open_jump_cut = step, cut
    if learn:
        signal.limit = min(max(_DECAY * signal.limit, room), _GROWTH * signal.limit)
    return cut != 0, cut


@kernel
def _follow(
    state: Records,
    values: Floats,
    starts: Bools,
    learn: bool,
    held: Floats,
    observed: Bools,
    change: Floats,
    jump: Floats,
    valid: Bools,
) -> None:
    for t in range(len(values)):
        for i in range(len(state)):
            signal, value = state[i], values[t, i]
            if starts[t]:
                signal.observed_in_episode = signal.just_observed = False
                signal.open_jump = 0.0
            present = value == value
            step = value - signal.last if present and signal.observed_in_episode else 0.0
            jumped, jump[t, i] = _judge(signal, step, learn) if step != 0 else (False, 0.0)
            change[t, i] = 0.0 if jumped else step
            valid[t, i] = present and signal.just_observed and not jumped
            observed[t, i] = signal.just_observed = present
            if present:
                signal.last = value
                signal.ever_observed = signal.observed_in_episode = True
            held[t, i] = signal.last if signal.ever_observed else np.nan
