"""Which inputs and experts each prediction uses, in words."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nexting.prediction.engine import Engine

_MOST_PREDICTIONS = 100
_MOST_INPUTS = 20
_LEAST_WEIGHT = 0.005  # A smaller weight would be shown as 0%.


class ExplanationRow(NamedTuple):
    """The cells of one line of the report's table."""

    prediction: str
    inputs: str
    experts: str


def explanations(engine: Engine) -> list[ExplanationRow]:
    """A line for each of the first predictions. General questions have none."""
    rows = []
    for prediction, used in zip(engine.predictions, engine.explain(), strict=False):
        names = [engine.columns.numeric[i] for i in used.inputs]
        rows.append(ExplanationRow(prediction.name, _inputs(names), _experts(used.experts)))
    return rows[:_MOST_PREDICTIONS]


def _inputs(names: Sequence[str]) -> str:
    if len(names) > _MOST_INPUTS:
        return f"{', '.join(names[:_MOST_INPUTS])} and {len(names) - _MOST_INPUTS:,} more"
    return ", ".join(names) or "only its own past"


def _experts(weights: Mapping[str, float]) -> str:
    """The experts that have a weight, greatest first.

    >>> _experts({"persistence": 0.0, "ridge": 0.25, "neighbours": 0.75}), _experts({})
    ('neighbours 75%, ridge 25%', 'none')
    """
    used = [name for name, weight in weights.items() if weight >= _LEAST_WEIGHT]
    used.sort(key=lambda name: -weights[name])
    return ", ".join(f"{name} {weights[name]:.0%}" for name in used) or "none"
