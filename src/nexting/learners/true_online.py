"""True online TD(λ).

van Seijen, Mahmood, Pilarski and Sutton (2015), "An empirical evaluation of true online TD(λ)",
Algorithm 1. https://arxiv.org/abs/1507.00353
"""

from nexting.compiled import strict_helper
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.rule import Rule, Transition, Update, update


@strict_helper
def _true_online(t: Transition) -> Update:
    """e ← γλe + α(1 − γλ e·x)x
    w ← w + δe + (v − v_old)(e − αx)

    The paper keeps α outside the trace. That is the same while α is constant, but only this form
    equals the online λ-return algorithm when α varies.
    """
    decay = t.gamma * t.lam
    return update(
        decay=decay,
        increment=t.alpha * (1 - decay * t.e_x),
        along_e=t.delta + (t.v - t.v_old),
        along_x=-t.alpha * (t.v - t.v_old),
    )


class TrueOnlineTD(LazyLearner):
    """True online TD(λ), whose weights equal the online λ-return algorithm's at every step.

    Examples:
        >>> td = TrueOnlineTD(1, alpha=0.5, gamma=1, lam=1)
        >>> td.run([[1], [1], [1]], cumulants=1)
        array([0.   , 0.5  , 1.375])
        >>> td.end(1)
        >>> td.weights
        array([1.375])
    """

    _rule = Rule(_true_online)
