"""TD(λ) with accumulating traces, and with replacing traces.

Sutton (1988), "Learning to predict by the methods of temporal differences".
https://doi.org/10.1007/BF00115009

Singh and Sutton (1996), "Reinforcement learning with replacing eligibility traces".
https://doi.org/10.1007/BF00114726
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


class ReplacingTD(LazyLearner):
    """TD(λ) in which a visit resets a feature's trace.

        eᵢ ← xᵢ where xᵢ ≠ 0, and γλeᵢ elsewhere
        w ← w + αδe

    This is the accumulating rule, after the trace has been set to 0 at the active features. The
    features need not be binary.
    """

    _rule = Rule(accumulate, replacing=True)
