"""TDRC(λ), TD with regularised corrections.

Ghiassian and others (2020), "Gradient temporal-difference learning with regularized corrections".
https://arxiv.org/abs/2007.00611
"""

from nexting.compiled import strict_helper
from nexting.learners.gtd import gradient_td
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.rule import Rule, Transition, Update


@strict_helper
def _tdrc(t: Transition) -> Update:
    """e and w are updated as in GTD(λ), and h ← h + α[δe − (h·x)x − h]."""
    return gradient_td(t, kappa=1.0)


class TDRC(LazyLearner):
    """Off-policy TD(λ) that is stable, with one step size. Give each transition's ratio as `rho=`.

    The arguments are those of `TrueOnlineTD`.
    """

    _rule = Rule(_tdrc, auxiliary=True)
    _overrides = ("gamma", "lam", "alpha", "rho")
