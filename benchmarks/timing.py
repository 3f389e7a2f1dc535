"""Timing side by side. Contenders take turns, so that a noisy moment hits all of them."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

Work = Callable[[], object]


@dataclass(frozen=True)
class Ratio:
    """Seconds for each unit of work, a pair from each round."""

    ours: list[float]
    theirs: list[float]

    @property
    def ratios(self) -> list[float]:
        """How many times faster we were in each round."""
        return [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True)]


def seconds(work: Work) -> float:
    """The wall-clock time of one call."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def race(ours: Work, theirs: Work, units: tuple[float, float] = (1, 1), rounds: int = 7) -> Ratio:
    """Time both in turn, after a warm-up of each. `units` says how much work each call does."""
    ours()
    theirs()
    pairs = [(seconds(ours) / units[0], seconds(theirs) / units[1]) for _ in range(rounds)]
    return Ratio([pair[0] for pair in pairs], [pair[1] for pair in pairs])


def report(name: str, ratio: Ratio, unit: str = "step") -> None:
    """Print the median ratio, its range over the rounds, and both median times."""
    ratios = ratio.ratios
    spread = f"({_figure(min(ratios))} to {_figure(max(ratios))})"
    ours, theirs = (duration(statistics.median(times)) for times in (ratio.ours, ratio.theirs))
    times = f"{ours} against {theirs} a {unit}"
    print(f"{name:<62}{_figure(statistics.median(ratios)):>7}× {spread:<20}{times}", flush=True)


def duration(time_taken: float) -> str:
    """Seconds, in the unit that suits them."""
    units = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"))
    scale, unit = next((pair for pair in units if time_taken >= pair[0]), (1e-9, "ns"))
    return f"{_figure(time_taken / scale)} {unit}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
