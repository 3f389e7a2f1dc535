"""The experiments of Tanner and Sutton (2005), and some that they leave open.

"TD(λ) Networks: Temporal-Difference Networks with Eligibility Traces",
https://doi.org/10.1145/1102351.1102463.
"""

from nexting.papers.claims import Reproduction
from nexting.papers.td_networks.further import five_learners, open_questions
from nexting.papers.td_networks.published import costs, effect_of_lambda, table_1
from nexting.papers.td_networks.trials import FULL, QUICK
from nexting.sweeps.runner import Runner

_NOTES = (
    "Steps are those until the error, averaged over trials, is below 0.05, at the best α.",
    "In stochastic worlds the error is from the exact belief, the best that a learner can know.",
)
_QUICK_NOTE = "This quick run has fewer trials, step sizes, steps and EM restarts than the paper."


def reproduce(runner: Runner, quick: bool) -> Reproduction:
    """Figures 5, 7 and 8, Table 1, the costs of section 5, the open questions, and our learners."""
    effort = QUICK if quick else FULL
    experiments = (effect_of_lambda, table_1, costs, open_questions, five_learners)
    parts = [experiment(runner, effort) for experiment in experiments]
    return Reproduction(
        {f"td-networks-{stem}": table for part in parts for stem, table in part.tables.items()},
        [claim for part in parts for claim in part.claims],
        (*_NOTES, _QUICK_NOTE) if quick else _NOTES,
    )
