"""Fitting a model of a given size: EM to explore, and variational Bayes to sharpen and score.

Variational Bayes for hidden Markov models is from Beal (2003), "Variational algorithms for
approximate Bayesian inference", chapter 3. A model's score is its free energy, with a discount on
the cost of its parameters:

    F = ln Z − 0.8 KL

Z is the likelihood under the variational weights, and KL the divergence of the posterior from the
prior. A discount of 1 is the exact bound, and learns a little later. At 0.5, models
grow to fit noise.
"""

import math
from dataclasses import replace

import numpy as np

from nexting.networks.discovery.model import (
    Model,
    Tables,
    balance_columns,
    em_weights,
    variational_weights,
)
from nexting.networks.discovery.passes import Passes, Task

KL_DISCOUNT = 0.8

_EM_PRIOR = 0.02  # κ during EM: nearly none.
_EM_MAX_BOOST = 4.0
_EM_TOLERANCE = 0.02  # Nats of ln Z.
_BALANCED_PASSES = 40
_BALANCING_ROUNDS = 3
_VB_MAX_PASSES = 20
_VB_TOLERANCE = 0.1  # Nats of F.
_MIN_PASSES = 3
_MIN_VISITS = 0.3  # A state with no more expected visits than this is dropped.
_EM_ENTRY_WORK = 0.004  # For each weight; see `Task`.
_VB_ENTRY_WORK = 0.03  # For each weight.
_POLISH_ENTRY_WORK = 0.1  # For each count.
_POLISH_WORK = 60.0


def fit_by_em(passes: Passes, model: Model, max_passes: int) -> Task[Model]:
    """Climb ln Z from a model's counts. Steps are lengthened for as long as ln Z rises."""
    counts = Tables._make(table.copy() for table in model.counts)
    weights = counts.empty_like()
    work = _EM_ENTRY_WORK * _size(counts)
    previous = -math.inf
    boost = 0.0
    for done in range(1, max_passes + 1):
        em_weights(counts.transitions, _EM_PRIOR, boost, weights.transitions)
        em_weights(counts.emissions, _EM_PRIOR, boost, weights.emissions)
        em_weights(counts.start, _EM_PRIOR, 0.0, weights.start)
        yield work
        log_z = yield from passes.run(weights, counts)
        if done >= _MIN_PASSES and abs(log_z - previous) < _EM_TOLERANCE:
            break
        boost = _EM_MAX_BOOST if done > 1 and log_z > previous else 0.0
        previous = log_z
    return replace(model, counts=counts)


def fit_balanced(passes: Passes, model: Model) -> Task[Model]:
    """EM in which the columns of the transition matrices also sum to 1.

    That is true of actions that can be undone, such as moves in open space. Plain EM often stops
    at a model in which two distant states are one, and this constraint keeps them apart. It only
    gives a starting point: the fits that follow are free of it.
    """
    counts = Tables._make(table.copy() for table in model.counts)
    weights = counts.empty_like()
    work = _EM_ENTRY_WORK * _size(counts) * (1 + _BALANCING_ROUNDS)
    for _ in range(_BALANCED_PASSES):
        for table, table_weights in zip(counts, weights, strict=True):
            em_weights(table, _EM_PRIOR, 0.0, table_weights)
        balance_columns(weights.transitions, _BALANCING_ROUNDS)
        yield work
        yield from passes.run(weights, counts)
    return replace(model, counts=counts)


def fit_by_vb(passes: Passes, model: Model, max_passes: int = _VB_MAX_PASSES) -> Task[Model]:
    """Climb F from a model's counts, under its priors. The result has its score."""
    counts = Tables._make(table.copy() for table in model.counts)
    weights = counts.empty_like()
    work = _VB_ENTRY_WORK * _size(counts)
    previous = score = -math.inf
    for done in range(1, max_passes + 1):
        divergence = sum(map(variational_weights, counts, model.priors, weights))
        yield work
        log_z = yield from passes.run(weights, counts)
        score = log_z - KL_DISCOUNT * divergence
        if done >= _MIN_PASSES and abs(score - previous) < _VB_TOLERANCE:
            break
        previous = score
    return replace(model, counts=counts, score=score)


def polish(passes: Passes, model: Model) -> Task[Model]:
    """Drop the unused states, choose the priors, and fit by variational Bayes."""
    visits = model.visits()
    used = (visits > _MIN_VISITS) | (visits == visits.max())
    model = model.regrouped(np.eye(model.n_states)[:, used]).with_best_priors()
    yield _POLISH_WORK + _POLISH_ENTRY_WORK * _size(model.counts)
    return (yield from fit_by_vb(passes, model))


def refit(passes: Passes, model: Model, max_em_passes: int) -> Task[Model]:
    """EM, then variational Bayes with neutral priors, then `polish`."""
    model = yield from fit_by_em(passes, model, max_em_passes)
    model = yield from fit_by_vb(passes, model.with_neutral_priors())
    return (yield from polish(passes, model))


def _size(tables: Tables) -> int:
    return sum(table.size for table in tables)
