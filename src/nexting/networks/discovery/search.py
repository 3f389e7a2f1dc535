"""The search for the model that best explains a window of steps."""

import numpy as np

from nexting.networks.discovery.fitting import refit
from nexting.networks.discovery.merging import merge_states
from nexting.networks.discovery.model import Model
from nexting.networks.discovery.passes import Passes, Task
from nexting.networks.discovery.proposals import propose

REFIT_EM_PASSES = 8

_PROPOSAL_EM_PASSES = 100
_MAX_PROPOSALS = 24
_PATIENCE = 8  # Proposals in a row without a clear gain.
_CLEAR_GAIN = 1.0  # Nats.
_SHORT_PATIENCE = 2  # Where the new steps were predicted without error.
_SAME_SCORE = 1.0  # Nats.


def search(passes: Passes, model: Model, random: np.random.Generator) -> Task[Model]:
    """Refit a model to the window, and then try proposals, each made from the best so far."""
    best = yield from refit(passes, model, REFIT_EM_PASSES)
    patience = _SHORT_PATIENCE if learned_nothing(model, best) else _PATIENCE
    failures = 0
    for turn in range(_MAX_PROPOSALS):
        proposal = yield from propose(turn, best, passes, random)
        proposal = yield from refit(passes, proposal, _PROPOSAL_EM_PASSES)
        proposal = yield from merge_states(passes, proposal)
        failures = 0 if proposal.score > best.score + _CLEAR_GAIN else failures + 1
        if proposal.score > best.score:
            best = proposal
        if failures == patience:
            break
    return best


def learned_nothing(before: Model, after: Model) -> bool:
    """Whether new steps left the score as it was, which means that they were fully predicted."""
    return abs(after.score - before.score) < _SAME_SCORE
