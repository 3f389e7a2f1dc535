"""TDRC(λ), TD with regularised corrections: Ghiassian and others (2020)."""

from nexting.compiled import strict_helper
from nexting.learners.gtd import corrected
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.rule import Rule, Transition, Update


@strict_helper
def _tdrc(t: Transition) -> Update:
    """GTD(λ) with β = α, whose auxiliary weights also shrink by βκh, with κ = 1."""
    return corrected(t, 1.0)


class TDRC(LazyLearner):
    """Off-policy TD(λ) that is stable, with one step size. Give each transition's ratio as `rho=`.

    The arguments are those of `TrueOnlineTD`.
    """

    _rule = Rule(_tdrc, auxiliary=True)
    _overrides = ("gamma", "lam", "alpha", "rho")
