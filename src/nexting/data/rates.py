"""The rate of a log, measured from its time stamps, and the step that counts as a long gap."""

import math
from dataclasses import dataclass

import numpy as np

from nexting.arrays import Floats

GAP_STEPS = 10
"""A step of more than this many usual steps, forward or back, is a long gap."""

GAP_FACTOR = GAP_STEPS + 0.01
"""`GAP_STEPS` with a margin, so that rounding does not make a gap of exactly that many steps."""

MAX_PACKET_SPACING = 2.0
"""Seconds. Bursts of rows that are further apart are separate episodes, not packets."""

_MAX_TINY_BURST = 5  # rows: too few for an episode, so they are a packet at any spacing
_MIN_PACKETS = 3  # packets, where the steps inside them are uneven
_MIN_EVEN_PACKETS = 8  # packets, where the steps inside them could be a real clock's
_FEW_STEPS = 3  # steps that may be odd in an evenly stamped log of any length
_FEW_SHARE = 0.01  # share of the steps that may be odd in a long one
_MAX_ROUNDING = 5e-4  # share of the rate by which it may be moved to a round number
_MIN_STEP = 1e-12  # seconds
_MAX_STEP = 1e12  # seconds


@dataclass(frozen=True)
class Timing:
    """How fast the rows of a log come.

    Attributes:
        rate: Rows a second, outside long gaps.
        step: The usual seconds between arrivals. This is `1 / rate`, unless rows come in packets
            or share the stamps of a coarse clock.
    """

    rate: float
    step: float

    @property
    def gap(self) -> float:
        """The seconds beyond which a step is a long gap."""
        return GAP_FACTOR * self.step


def measure_rate(seconds: Floats) -> float | None:
    """Rows a second: the number of rows over the time they took, outside long gaps.

    >>> measure_rate(1.7e9 + np.arange(100) / 1000)
    1000.0
    >>> measure_rate(np.round(np.arange(1000) / 256, 3))
    256.0
    """
    timing = measure_timing(seconds)
    return timing.rate if timing else None


def measure_timing(seconds: Floats) -> Timing | None:
    """The timing of stamps, of which some may be NaN. It is None if time does not move forward."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.diff(seconds)
    steps = steps[np.isfinite(steps)]
    if not (steps > 0).any():
        return None
    median = float(np.median(steps))
    if median < 0:
        return None
    sizes = np.abs(seconds[np.isfinite(seconds)])
    noise = 2 * float(np.spacing(np.median(sizes)))
    tolerance = max(4 * float(np.spacing(sizes.max())), 1e-6 * median)

    spacing = _packet_spacing(steps, median, tolerance)
    if spacing is not None:
        step, error = _mean_step_of_packets(steps, median, spacing)
    elif _is_even(steps, median, tolerance):
        step = median
        error = 0.0
    else:
        step, error = _mean_step(steps, median)
    if not _MIN_STEP < step < _MAX_STEP:
        return None
    rate = _round_rate(step, max(noise, min(error, _MAX_ROUNDING * step)))
    return Timing(rate, max(1 / rate, spacing or 0.0))


def _is_even(steps: Floats, median: float, tolerance: float) -> bool:
    """Whether all steps are equal, apart from gaps, restarts and a few lost or repeated rows."""
    errors = np.abs(steps[(steps >= 0) & (steps <= GAP_FACTOR * median)] - median)
    odd = errors[errors > tolerance]
    are_few = len(odd) <= max(_FEW_STEPS, _FEW_SHARE * len(steps)) and 2 * len(odd) <= len(errors)
    return are_few and bool((odd >= median / 2 - tolerance).all())


def _packet_spacing(steps: Floats, median: float, tolerance: float) -> float | None:
    """The usual pause between packets of rows, or None if the rows do not come in packets."""
    ends = np.flatnonzero(steps > GAP_FACTOR * median)
    if len(ends) < 2:
        return None
    spacing = float(np.median(steps[ends]))
    if median == 0:  # A coarse clock, with several rows to each of its ticks.
        return float(np.quantile(steps[ends], 0.75, method="lower"))
    rows = float(np.median(np.diff(ends)))
    may_be_episodes = rows > _MAX_TINY_BURST and _is_even(steps, median, tolerance)
    needed = _MIN_EVEN_PACKETS if may_be_episodes else _MIN_PACKETS
    are_short = rows * median < spacing
    are_close = spacing <= MAX_PACKET_SPACING or rows <= _MAX_TINY_BURST
    fill_the_log = rows * len(ends) >= len(steps) / 4
    return spacing if len(ends) >= needed and are_short and are_close and fill_the_log else None


def _mean_step_of_packets(steps: Floats, median: float, spacing: float) -> tuple[float, float]:
    """The seconds a row, and their uncertainty, over whole packets that hold no long gap.

    A packet is stamped when it arrives, so its rows were measured during the pause before it.
    """
    ends = np.flatnonzero(steps > GAP_FACTOR * median)
    inner = steps[ends[0] : ends[-1]]
    firsts = ends[:-1] - ends[0]
    durations = np.add.reduceat(inner, firsts)
    whole = (np.maximum.reduceat(np.abs(inner), firsts) <= GAP_FACTOR * spacing) & (durations > 0)
    if not whole.any():
        return math.nan, 0.0
    rows = int(np.diff(ends)[whole].sum())
    return float(durations[whole].sum()) / rows, float(np.ptp(durations[whole])) / rows


def _mean_step(steps: Floats, median: float) -> tuple[float, float]:
    """The mean of the steps that are not long gaps, and its uncertainty."""
    step = median
    kept = steps
    for _ in range(3):  # A gap is judged against the mean, which depends on the gaps.
        kept = steps[np.abs(steps) <= GAP_FACTOR * max(step, median)]
        forward = kept[kept >= 0]
        if not len(forward):
            return math.nan, 0.0
        if kept.sum() < forward.sum() / 2:  # The clock restarts; the rows are not just swapped.
            kept = forward
        step = float(kept.mean())
    # The sum of a run of steps is wrong only by the errors of its first and last stamps.
    runs = len(steps) - len(kept) + 1
    return step, 4 * float(kept.std()) * math.sqrt(runs) / len(kept)


def _round_rate(step: float, error: float) -> float:
    """The rate, or the rate of the step, with the fewest digits within `error` seconds a step."""
    for digits in range(17):
        for rate in (1 / float(f"{step:.{digits}e}"), float(f"{1 / step:.{digits}e}")):
            if abs(1 / rate - step) <= max(error, step * 1e-12):
                return float(f"{rate:.15g}") if rate > 1 else rate
    return 1 / step
