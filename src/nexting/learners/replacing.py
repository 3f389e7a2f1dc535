"""TD(λ) with replacing traces: Singh and Sutton (1996)."""

from nexting.learners.accumulating import accumulate
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.rule import Rule


class ReplacingTD(LazyLearner):
    """TD(λ) in which a visit resets a feature's trace.

    eᵢ ← xᵢ where xᵢ ≠ 0, and γλeᵢ elsewhere. That is an accumulating step from a trace that was
    first cleared at the active features, and it holds for features that are not binary too.
    """

    _rule = Rule(accumulate, replacing=True)
