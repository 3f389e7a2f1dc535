"""TD(λ) with replacing traces.

Singh and Sutton (1996), "Reinforcement learning with replacing eligibility traces".
https://doi.org/10.1007/BF00114726
"""

from nexting.learners.accumulating import accumulate
from nexting.learners.lazy.learner import LazyLearner
from nexting.learners.rule import Rule


class ReplacingTD(LazyLearner):
    """TD(λ) in which a visit resets a feature's trace.

        eᵢ ← xᵢ where xᵢ ≠ 0, and γλeᵢ elsewhere
        w ← w + αδe

    This is the accumulating rule, after the trace has been set to 0 at the active features. The
    features need not be binary.
    """

    _rule = Rule(accumulate, replacing=True)
