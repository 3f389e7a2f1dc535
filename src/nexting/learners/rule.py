"""The terms in which an update rule is written.

A transition leaves features x, with cumulant c, for features x′. A rule turns what is known about
it into a few numbers, and `nexting.learners.lazy` applies them to the vectors. So a rule is the
same for dense and sparse features, for one prediction and for a bank.
"""

from collections.abc import Callable
from typing import NamedTuple

from nexting.compiled import strict_helper


class Transition(NamedTuple):
    """What a rule may read. Every product uses the vectors from before this step."""

    delta: float  # c + γ′v′ − v
    v: float  # w·x
    v_old: float  # What v′ was on the step before
    alpha: float
    gamma: float  # γ and λ at x
    lam: float
    gamma_next: float  # γ′ and λ′ at x′
    lam_next: float
    rho: float  # The importance ratio of the action taken at x
    interest: float  # At x
    e_x: float  # e·x
    x_x: float  # x·x
    h_x: float  # h·x, where the rule has auxiliary weights h
    beta: float  # The step size for h, which is 0 while learning is off
    carried: tuple[float, float]  # From this rule's last update; zeros as an episode opens


Update = tuple[float, ...]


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
    """What a rule decides. The trace moves first, and the weights move along the new trace.

    e ← decay·e + increment·x
    w ← w + along_e·e + along_x·x + along_next·x′
    h ← h_kept·h + h_along_e·e + h_along_x·x
    """
    return decay, increment, along_e, along_x, along_next, h_kept, h_along_e, h_along_x, *carried


class Rule(NamedTuple):
    """An update, and what it needs of the machinery.

    Attributes:
        auxiliary: Keep a second weight vector, h.
        replacing: Before each update, clear the trace wherever x is not 0.
    """

    decide: Callable[[Transition], Update]
    auxiliary: bool = False
    replacing: bool = False
