"""Making a model smaller, by merging the states that predict alike.

The loss of a merge is estimated from one pass, as in Petrov, Barrett, Thibaux and Klein (2006),
https://doi.org/10.3115/1220175.1220230. Let f_t(i) be the probability of state i before the symbol
of step t is seen, g_t as in `passes`, and s the share of i in the visits to i and j:

    L_ij = −Σ_t ln clip(1 − [f_t(i) − s (f_t(i) + f_t(j))] [g_t(i) − g_t(j)], 0.001, 1000)
"""

import math

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import kernel
from nexting.networks.discovery.buffer import Window
from nexting.networks.discovery.fitting import fit_by_vb, polish
from nexting.networks.discovery.model import Model
from nexting.networks.discovery.passes import (
    Messages,
    Packed,
    Passes,
    Singles,
    Task,
    emission_index,
)

_TRIAL_PASSES = 3
_MAX_REFUSALS = 3  # In one round.
_MIN_FACTOR = 0.001
_MAX_FACTOR = 1000.0
_CHUNK = 96  # Steps. A product of this many factors is finite in float64.
_STEPS_PER_CALL = 10 * _CHUNK
_FACTOR_WORK = 0.0008  # For each pair and step; see `Task`.
_TRIAL_WORK = 40.0


def merge_states(passes: Passes, model: Model) -> Task[Model]:
    """Merge pairs of states, in rounds, for as long as that raises the score."""
    while model.n_states > 1:
        merged = yield from _merge_round(passes, model)
        if merged is model:
            break
        model = yield from polish(passes, merged)
    return model


def _merge_round(passes: Passes, model: Model) -> Task[Model]:
    """Try pairs from the least loss up. Each state takes part in at most one merge."""
    losses = yield from merge_losses(passes, model)
    pairs = np.transpose(np.triu_indices(model.n_states, 1))
    pairs = pairs[np.argsort(losses[pairs[:, 0], pairs[:, 1]], kind="stable")]
    membership = np.eye(model.n_states)
    merged_states: set[int] = set()
    best = model
    refusals = 0
    for i, j in pairs.tolist():
        if i in merged_states or j in merged_states:
            continue
        trial = membership.copy()
        trial[j] = trial[i]
        smaller = model.regrouped(trial[:, trial.any(axis=0)])
        yield _TRIAL_WORK
        smaller = yield from fit_by_vb(passes, smaller, _TRIAL_PASSES)
        if smaller.score > best.score:
            best = smaller
            membership = trial
            merged_states |= {i, j}
        else:
            refusals += 1
            if refusals == _MAX_REFUSALS:
                break
    return best


def merge_losses(passes: Passes, model: Model) -> Task[Floats]:
    """L, of shape `(S, S)`. Only the entries with i < j are filled in."""
    yield from passes.run(model.probabilities(), model.counts.empty_like())
    visits = model.visits()
    losses = np.zeros((model.n_states, model.n_states))
    scratch = np.empty((2, model.n_states, _CHUNK), np.float32)
    for first in range(0, passes.window.n_steps, _STEPS_PER_CALL):
        stop = min(first + _STEPS_PER_CALL, passes.window.n_steps)
        _add_losses(
            passes.window, passes.packed, passes.messages, visits, first, stop, scratch, losses
        )
        yield _FACTOR_WORK * (stop - first) * losses.size / 2
    return losses


@kernel
def _add_losses(
    window: Window,
    packed: Packed,
    messages: Messages,
    visits: Floats,
    first: int,
    stop: int,
    scratch: Singles,
    losses: Floats,
) -> None:
    """Add the terms of the steps from `first` up to `stop`, with one logarithm for each chunk."""
    f = scratch[0]
    g = scratch[1]
    for begin in range(first, stop, _CHUNK):
        length = min(_CHUNK, stop - begin)
        for k in range(length):
            emissions = packed.emissions[emission_index(packed, window, begin + k)]
            for i in range(len(visits)):
                f[i, k] = messages.forward[begin + k, i] / emissions[i]
                g[i, k] = messages.backward[begin + k, i]
        for i in range(len(visits)):
            for j in range(i + 1, len(visits)):
                share = np.float32(visits[i] / (visits[i] + visits[j] + 1e-30))
                product = 1.0
                for k in range(length):
                    moved = f[i, k] - share * (f[i, k] + f[j, k])
                    factor = np.float32(1) - moved * (g[i, k] - g[j, k])
                    factor = min(max(factor, np.float32(_MIN_FACTOR)), np.float32(_MAX_FACTOR))
                    product *= float(factor)
                losses[i, j] -= math.log(product)
