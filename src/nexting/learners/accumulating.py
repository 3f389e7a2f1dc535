"""TD(λ) with accumulating traces.

Sutton (1988), "Learning to predict by the methods of temporal differences".
https://doi.org/10.1007/BF00115009
"""

from nexting.compiled import strict_helper
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.rule import Rule, Transition, Update, update


@strict_helper
def accumulate(t: Transition) -> Update:
    """e ← γλe + x
    w ← w + αδe
    """
    return update(decay=t.gamma * t.lam, increment=1.0, along_e=t.alpha * t.delta)


class AccumulatingTD(LazyLearner):
    """Conventional TD(λ). A feature's trace grows with each visit, so a large α can diverge."""

    _rule = Rule(accumulate)
