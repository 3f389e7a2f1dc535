"""The search for the model that best explains a window of steps: propose, fit and merge."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import xlogy

from nexting.arrays import Floats, Ints
from nexting.compiled import kernel
from nexting.networks.discovery.model import (
    Model,
    Tables,
    balance_columns,
    em_weights,
    variational_weights,
)
from nexting.networks.discovery.passes import (
    CONTINUES,
    Messages,
    Packed,
    Passes,
    Pausable,
    Window,
    emission_index,
)
from nexting.vectors import Singles

REFIT_EM_PASSES = 8

_PROPOSAL_EM_PASSES = 100
_MAX_PROPOSALS = 24
_PATIENCE = 8  # Proposals in a row without a clear gain.
_CLEAR_GAIN = 1.0  # Nats.
_SHORT_PATIENCE = 2  # Where the new steps were predicted without error.
_SAME_SCORE = 1.0  # Nats.


def search(passes: Passes, model: Model, random: np.random.Generator) -> Pausable[Model]:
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


# Fitting a model of a given size: EM to explore, and variational Bayes to sharpen and score.
#
# Variational Bayes for hidden Markov models is from Beal (2003), "Variational algorithms for
# approximate Bayesian inference", chapter 3. A model's score is its free energy, with a discount on
# the cost of its parameters:
#
#     F = ln Z − 0.8 KL
#
# Z is the likelihood under the variational weights, and KL the divergence of the posterior from the
# prior. A discount of 1 is the exact bound, and learns a little later. At 0.5, models
# grow to fit noise.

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
_EM_ENTRY_WORK = 0.004  # For each weight; see `Pausable`.
_VB_ENTRY_WORK = 0.03  # For each weight.
_POLISH_ENTRY_WORK = 0.1  # For each count.
_POLISH_WORK = 60.0


def fit_by_em(passes: Passes, model: Model, max_passes: int) -> Pausable[Model]:
    """Climb ln Z from a model's counts. Steps are lengthened for as long as ln Z rises."""
    counts = model.counts.copy()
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


def fit_balanced(passes: Passes, model: Model) -> Pausable[Model]:
    """EM in which the columns of the transition matrices also sum to 1.

    That is true of actions that can be undone, such as moves in open space. Plain EM often stops
    at a model in which two distant states are one, and this constraint keeps them apart. It only
    gives a starting point: the fits that follow are free of it.
    """
    counts = model.counts.copy()
    weights = counts.empty_like()
    work = _EM_ENTRY_WORK * _size(counts) * (1 + _BALANCING_ROUNDS)
    for _ in range(_BALANCED_PASSES):
        for table, table_weights in zip(counts, weights, strict=True):
            em_weights(table, _EM_PRIOR, 0.0, table_weights)
        balance_columns(weights.transitions, _BALANCING_ROUNDS)
        yield work
        yield from passes.run(weights, counts)
    return replace(model, counts=counts)


def fit_by_vb(passes: Passes, model: Model, max_passes: int = _VB_MAX_PASSES) -> Pausable[Model]:
    """Climb F from a model's counts, under its priors. The result has its score."""
    counts = model.counts.copy()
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


def polish(passes: Passes, model: Model) -> Pausable[Model]:
    """Drop the unused states, choose the priors, and fit by variational Bayes."""
    visits = model.visits()
    used = (visits > _MIN_VISITS) | (visits == visits.max())
    model = model.regrouped(np.eye(model.n_states)[:, used]).with_best_priors()
    yield _POLISH_WORK + _POLISH_ENTRY_WORK * _size(model.counts)
    return (yield from fit_by_vb(passes, model))


def refit(passes: Passes, model: Model, max_em_passes: int) -> Pausable[Model]:
    """EM, then variational Bayes with neutral priors, then `polish`."""
    model = yield from fit_by_em(passes, model, max_em_passes)
    model = yield from fit_by_vb(passes, model.with_neutral_priors())
    return (yield from polish(passes, model))


def _size(tables: Tables) -> int:
    return sum(table.size for table in tables)


# Making a model smaller, by merging the states that predict alike.
#
# The loss of a merge is estimated from one pass, as in Petrov, Barrett, Thibaux and Klein (2006),
# https://doi.org/10.3115/1220175.1220230. Let f_t(i) be the probability of state i before the
# symbol of step t is seen, g_t as in `passes`, and s the share of i in the visits to i and j:
#
#     L_ij = −Σ_t ln clip(1 − [f_t(i) − s (f_t(i) + f_t(j))] [g_t(i) − g_t(j)], 0.001, 1000)

_TRIAL_PASSES = 3
_MAX_REFUSALS = 3  # In one round.
_MIN_FACTOR = 0.001
_MAX_FACTOR = 1000.0
_CHUNK = 96  # Steps. A product of this many factors is finite in float64.
_STEPS_PER_CALL = 10 * _CHUNK
_FACTOR_WORK = 0.0008  # For each pair and step; see `Pausable`.
_TRIAL_WORK = 40.0


def merge_states(passes: Passes, model: Model) -> Pausable[Model]:
    """Merge pairs of states, in rounds, for as long as that raises the score."""
    while model.n_states > 1:
        merged = yield from _merge_round(passes, model)
        if merged is model:
            break
        model = yield from polish(passes, merged)
    return model


def _merge_round(passes: Passes, model: Model) -> Pausable[Model]:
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


def merge_losses(passes: Passes, model: Model) -> Pausable[Floats]:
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


# Starting points for a fit. Each has more states than it needs, and merging removes the rest.

_FEW_STATES = 3  # How many states a small change is made at.
_NEW_STATES = 5  # How many states are inserted there.
_MIN_FRESH_STATES = 16
_FRESH_GROWTH = 1.5  # The size of a fresh model, over that of the best.
_UNASSIGNED = -1
_PROPOSAL_WORK = 300.0  # See `Pausable`.
_PROPOSAL_ENTRY_WORK = 0.05  # For each transition count.
_PATH_WORK = 20.0  # For each state on a path.
_PATH_STEP_WORK = 0.005  # For each such state and each step.


class _Turn(NamedTuple):
    """A kind of proposal, and whether it is first fitted by `fit_balanced`."""

    kind: Literal["split all", "split few", "untie", "insert", "fresh", "paths"]
    balanced: bool = False


_TURNS = (
    _Turn("untie"),
    _Turn("insert", balanced=True),
    _Turn("split all"),
    _Turn("fresh"),
    _Turn("insert"),
    _Turn("split all", balanced=True),
    _Turn("paths"),
    _Turn("split few", balanced=True),
)


def propose(turn: int, best: Model, passes: Passes, random: np.random.Generator) -> Pausable[Model]:
    """The proposal for one turn of a search. Where no state can be added, it is a fresh model."""
    kind, balanced = _TURNS[turn % len(_TURNS)]
    room = passes.max_states - best.n_states
    n_actions = len(best.counts.transitions)
    frequencies = np.bincount(passes.window.observations, minlength=best.counts.emissions.shape[2])
    if kind == "paths":
        n_states = _path_states(passes, frequencies)
        counts = yield from _from_paths(passes.window, frequencies, n_actions, n_states, random)
    elif kind == "fresh" or not room:
        n_seen = int(np.count_nonzero(frequencies))
        n_states = max(_MIN_FRESH_STATES, int(_FRESH_GROWTH * best.n_states), 2 * n_seen)
        counts = _fresh(frequencies, n_actions, min(n_states, passes.max_states), random)
    elif kind == "insert":
        counts = _insert(best.counts, min(room, _NEW_STATES), random)
    else:
        n_split = min(room, best.n_states if kind == "split all" else _FEW_STATES)
        counts = _split(best.counts, _uncertain_states(best.counts, n_split, random), random)
        if kind == "untie":
            counts = _untied(counts)
        if len(counts.emissions) > 1:
            noise = random.uniform(0.5, 1.5, counts.emissions.shape)
            counts = counts._replace(emissions=(counts.emissions + 0.1) * noise)
    yield _PROPOSAL_WORK + _PROPOSAL_ENTRY_WORK * counts.transitions.size
    proposal = Model(Tables._make(map(np.ascontiguousarray, counts)))
    if balanced:
        proposal = yield from fit_balanced(passes, proposal)
    return proposal


def _uncertain_states(counts: Tables, size: int, random: np.random.Generator) -> Ints:
    """Up to `size` states, drawn in proportion to 1 − Σ n ln(n / N) over each one's rows."""
    weights = np.ones(counts.n_states)
    for table in (counts.transitions, counts.emissions):
        totals = table.sum(axis=2)
        entropy = xlogy(totals, totals) - xlogy(table, table).sum(axis=2)
        weights += np.maximum(entropy, 0).sum(axis=0)
    size = min(size, counts.n_states)
    return random.choice(counts.n_states, size, replace=False, p=weights / weights.sum())


def _split(counts: Tables, states: Ints, random: np.random.Generator) -> Tables:
    """Divide each of `states` in two. They share its counts equally, except those that lead in.

    Each count that leads in is divided at random, and often unevenly, so that EM can find a
    difference between the two.
    """
    n_before = counts.n_states
    origin = np.append(np.arange(n_before), states)
    share = np.where(np.isin(origin, states), 0.5, 1.0)
    transitions = counts.transitions[:, origin][:, :, origin] * share[:, None]
    kept = 0.05 + 0.9 * random.beta(0.5, 0.5, (*transitions.shape[:2], len(states)))
    transitions[:, :, states] *= kept
    transitions[:, :, n_before:] *= 1 - kept
    transitions += 0.2 * random.exponential(size=transitions.shape) / len(origin)
    return Tables(
        transitions=transitions,
        emissions=counts.emissions[:, origin] * share[:, None],
        start=counts.start[:, :, origin] * share + 1 / len(origin),
    )


def _insert(counts: Tables, n_new: int, random: np.random.Generator) -> Tables:
    """Add states next to a few uncertain ones, and connect all of those at random.

    The rest of the model is kept, so EM can use the new states for a part of the world that the
    model lacks.
    """
    n_actions, n_before, _ = counts.transitions.shape
    n_states = n_before + n_new
    uncertain = _uncertain_states(counts, _FEW_STATES, random)
    group = np.append(uncertain, np.arange(n_before, n_states))
    links = random.exponential(size=(n_actions, len(group), len(group))) ** 2
    transitions = 0.002 * random.exponential(size=(n_actions, n_states, n_states)) / n_states
    transitions[:, :n_before, :n_before] += _normalised(counts.transitions)
    transitions[:, group[:, None], group] += _normalised(links)
    origin = np.append(np.arange(n_before), random.choice(uncertain, n_new))
    return Tables(100 * transitions, counts.emissions[:, origin], np.ones((1, 1, n_states)))


def _normalised(table: Floats) -> Floats:
    rows: Floats = table / (table.sum(axis=2, keepdims=True) + 1e-9)
    return rows


def _untied(counts: Tables) -> Tables:
    """Let the emissions differ between actions, as they do in the tiger problem."""
    if len(counts.emissions) > 1:
        return counts
    n_actions = len(counts.transitions)
    return counts._replace(emissions=np.repeat(counts.emissions / n_actions, n_actions, axis=0))


def _fresh(frequencies: Ints, n_actions: int, n_states: int, random: np.random.Generator) -> Tables:
    """Random transitions between states that each show mostly one symbol.

    Each symbol seen gets a state. The other states draw theirs in proportion to √frequency.
    """
    common_first = np.argsort(-frequencies, kind="stable")
    seen = common_first[: min(np.count_nonzero(frequencies), n_states)]
    chances = np.sqrt(frequencies) / np.sqrt(frequencies).sum()
    drawn = random.choice(len(frequencies), n_states - len(seen), p=chances)
    emissions = np.full((1, n_states, len(frequencies)), 10 / len(frequencies))
    emissions[0, np.arange(n_states), np.append(seen, drawn)] += 100
    transitions = 10 * random.exponential(size=(n_actions, n_states, n_states)) ** 2
    return Tables(transitions, emissions, np.ones((1, 1, n_states)))


def _anchor(frequencies: Ints) -> int:
    """The rarest symbol that was seen."""
    return int(np.argmin(np.where(frequencies > 0, frequencies, np.inf)))


def _path_states(passes: Passes, frequencies: Ints) -> int:
    """Enough states for a path half as long again as the mean wait for the anchor."""
    mean_wait = passes.window.n_steps / frequencies[_anchor(frequencies)]
    return min(max(_MIN_FRESH_STATES, int(_FRESH_GROWTH * mean_wait)), passes.max_states)


def _from_paths(
    window: Window, frequencies: Ints, n_actions: int, n_states: int, random: np.random.Generator
) -> Pausable[Tables]:
    """A state for each of the commonest sequences of steps that follow a rare symbol.

    EM from a random start seldom learns to count through a long stretch of equal symbols. This
    model counts from the beginning.
    """
    n_observations = len(frequencies)
    n_pairs = n_actions * n_observations
    pairs = window.actions * n_observations + window.observations
    continues = window.links == CONTINUES
    states = np.where(window.observations == _anchor(frequencies), 0, _UNASSIGNED)
    n_used = 1
    while n_used < n_states - 1:
        ends = continues[1:] & (states[:-1] != _UNASSIGNED) & (states[1:] == _UNASSIGNED)
        steps = np.flatnonzero(ends) + 1
        if not len(steps):
            break
        extensions = states[steps - 1] * n_pairs + pairs[steps]
        states[steps[extensions == np.bincount(extensions).argmax()]] = n_used
        n_used += 1
        yield _PATH_WORK + _PATH_STEP_WORK * window.n_steps
    states[states == _UNASSIGNED] = min(n_used, n_states - 1)
    size = int(states.max()) + 1
    steps = np.flatnonzero(continues)
    taken = (window.actions[steps], states[steps - 1], states[steps])
    transitions = _tally(taken, (n_actions, size, size))
    transitions += 0.2 * random.exponential(size=transitions.shape) / size
    emissions = _tally((states, window.observations), (size, n_observations))
    return Tables(transitions, emissions[None], np.ones((1, 1, size)))


def _tally(indices: tuple[Ints, ...], shape: tuple[int, ...]) -> Floats:
    """How often each entry of a table is named."""
    flat = np.ravel_multi_index(indices, shape)
    return np.bincount(flat, minlength=int(np.prod(shape))).reshape(shape).astype(np.float64)
