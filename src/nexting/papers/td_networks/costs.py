"""Section 5: the weight updates in a step, counted and by the paper's formulas.

For the depth d and b actions, TD(1) makes this many times the updates of TD(0):

    chain   (d + 1) / 2
    tree    b / (b − 1) − d / (bᵈ − 1)
"""

import numpy as np
import pandas as pd

from nexting.networks.questions import QuestionNetwork
from nexting.networks.td_network import TDNetwork
from nexting.papers.claims import Claim, Reproduction
from nexting.papers.td_networks.trials import Effort
from nexting.sweeps.runner import Runner

_LINES_IN_THE_PAPER = 14.5


def updates_a_step(
    questions: QuestionNetwork, lam: float = 1.0, lookahead: int | None = None, steps: int = 200
) -> float:
    """The mean number of updates in a step, under random actions, after the first steps."""
    network = TDNetwork(questions, lam=lam, lookahead=lookahead)
    generator = np.random.default_rng(0)
    counts = []
    for length in (questions.depth, steps):
        network.run(generator.integers(questions.n_actions, size=length), np.zeros(length, int))
        counts.append(network.updates)
    return (counts[1] - counts[0]) / steps


def reproduce(runner: Runner, effort: Effort) -> Reproduction:
    """Count the updates. This is quick, so it does not use the runner or the effort."""
    chains = [_row("chain", QuestionNetwork.chain(d), (d + 1) / 2) for d in range(1, 9)]
    trees = [
        _row("tree", QuestionNetwork.tree(b, d), b / (b - 1) - d / (b**d - 1))
        for b, deepest in ((2, 8), (3, 5), (4, 4))
        for d in range(1, deepest + 1)
    ]
    lines = updates_a_step(QuestionNetwork.lines(2, 8), steps=200_000)
    bounded = [updates_a_step(QuestionNetwork.chain(8), lookahead=n) for n in range(1, 9)]
    claims = [
        _formula("A chain takes (d + 1)/2 times TD(0)'s updates", chains),
        _formula("A tree takes b/(b − 1) − d/(b^d − 1) times TD(0)'s updates", trees),
        Claim(
            "Lines of depth 8 take the paper's updates a step, within 5%",
            f"{_LINES_IN_THE_PAPER}",
            f"{lines:.1f}",
            abs(lines / _LINES_IN_THE_PAPER - 1) <= 0.05,
        ),
        Claim(
            "A lookahead tunes a chain's updates from d to d(d + 1)/2",
            "8 to 36 at d = 8",
            ", ".join(f"{count:g}" for count in bounded),
            bounded == sorted(set(bounded)) and (bounded[0], bounded[-1]) == (8, 36),
        ),
    ]
    return Reproduction({"costs": pd.DataFrame(chains + trees)}, claims)


def _row(family: str, questions: QuestionNetwork, formula: float) -> dict[str, object]:
    traced = updates_a_step(questions)
    plain = updates_a_step(questions, lam=0)
    shape = {"family": family, "actions": questions.n_actions, "depth": questions.depth}
    counted = {"updates": traced, "td0_updates": plain, "ratio": traced / plain}
    return {**shape, **counted, "formula": formula}


def _formula(claim: str, rows: list[dict[str, object]]) -> Claim:
    table = pd.DataFrame(rows)
    equal = np.isclose(table["ratio"], table["formula"], rtol=1e-12)
    return Claim(claim, "exactly", f"equal for {equal.sum()} of {len(rows)}", bool(equal.all()))
