"""The terms in which an update rule is written.

A transition goes from the features x to the features x′, and brings the cumulant c. A rule reads
some numbers about it, and returns the coefficients of an update. `nexting.learners.lazy` applies
those to the vectors. So one rule serves dense and sparse features, one prediction and a bank.

The vectors all have the shape `(n_features,)`:

    w  the weights. The prediction at x is v = w·x.
    e  the eligibility trace
    h  the auxiliary weights, which only gradient TD methods have
"""

from collections.abc import Callable
from typing import NamedTuple

from nexting.compiled import strict_helper


class Transition(NamedTuple):
    """What a rule may read. Every product uses the vectors from before this step."""

    delta: float  # The TD error, δ = c + γ′v′ − v
    v: float  # w·x
    v_old: float  # What v′ was on the previous step
    alpha: float  # The step size
    gamma: float  # γ at x
    lam: float  # λ at x
    gamma_next: float  # γ′ at x′
    lam_next: float  # λ′ at x′
    rho: float  # The importance ratio of the action taken at x
    interest: float  # The interest in x
    e_x: float  # e·x
    x_x: float  # x·x
    h_x: float  # h·x
    beta: float  # The step size for h. It is 0 while learning is off.
    carried: tuple[float, float]  # `carried` of the last update, or zeros when an episode starts


class Update(NamedTuple):
    """The coefficients that a rule returns. `update` gives their meaning."""

    decay: float
    increment: float
    along_e: float
    along_x: float
    along_next: float
    h_kept: float
    h_along_e: float
    h_along_x: float
    carried: tuple[float, float]


@strict_helper
def update(
    decay: float,
    increment: float,
    along_e: float,
    along_x: float = 0.0,
    along_next: float = 0.0,
    h_kept: float = 1.0,
    h_along_e: float = 0.0,
    h_along_x: float = 0.0,
    carried: tuple[float, float] = (0.0, 0.0),
) -> Update:
    """Make an `Update`. The trace changes first, and the other two lines use the new trace.

        e ← decay·e + increment·x
        w ← w + along_e·e + along_x·x + along_next·x′
        h ← h_kept·h + h_along_e·e + h_along_x·x

    `carried` holds any two numbers that the rule wants to read on the next step.
    """
    return Update(
        decay, increment, along_e, along_x, along_next, h_kept, h_along_e, h_along_x, carried
    )


class Rule(NamedTuple):
    """An update rule.

    Attributes:
        decide: A `strict_helper` that computes the update.
        auxiliary: Whether the rule uses h.
        replacing: Whether to set the trace to 0 wherever x is not 0, before each update.
    """

    decide: Callable[[Transition], Update]
    auxiliary: bool = False
    replacing: bool = False
