"""Running means, and ratios to them that are safe when a mean is 0."""

from typing import Any

from nexting.compiled import helper

_NEGLIGIBLE = 1e-290  # Keeps decaying means out of the slow subnormal range.


@helper
def toward(mean: float, value: float, memory: float) -> float:
    """One step of a running mean."""
    moved = mean + (value - mean) / memory
    return moved if abs(moved) > _NEGLIGIBLE else 0.0


@helper
def rows_in(memory: tuple[float, float], goal: Any) -> float:
    """The length of a memory that is given as so many rows, plus so many of a goal's horizons."""
    rows, horizons = memory
    return float(rows + horizons * goal.rows)


@helper
def ratio(value: float, unit: float, largest: float) -> float:
    """value/unit, cut down to ±largest. It is 0 if the unit is."""
    return min(max(value / unit, -largest), largest) if unit > 0 else 0.0
