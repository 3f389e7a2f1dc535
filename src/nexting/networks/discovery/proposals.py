"""Starting points for a fit. Each has more states than it needs, and merging removes the rest."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import xlogy

from nexting.arrays import Floats, Ints
from nexting.networks.discovery.buffer import CONTINUES, Window
from nexting.networks.discovery.fitting import fit_balanced
from nexting.networks.discovery.model import Model, Tables
from nexting.networks.discovery.passes import Passes, Task

_FEW_STATES = 3  # How many states a small change is made at.
_NEW_STATES = 5  # How many states are inserted there.
_MIN_FRESH_STATES = 16
_FRESH_GROWTH = 1.5  # The size of a fresh model, over that of the best.
_UNASSIGNED = -1
_PROPOSAL_WORK = 300.0  # See `Task`.
_ENTRY_WORK = 0.05  # For each transition count.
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


def propose(turn: int, best: Model, passes: Passes, random: Generator) -> Task[Model]:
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
    yield _PROPOSAL_WORK + _ENTRY_WORK * counts.transitions.size
    proposal = Model(Tables._make(map(np.ascontiguousarray, counts)))
    if balanced:
        proposal = yield from fit_balanced(passes, proposal)
    return proposal


def _uncertain_states(counts: Tables, size: int, random: Generator) -> Ints:
    """Up to `size` states, drawn in proportion to 1 − Σ n ln(n / N) over each one's rows."""
    weights = np.ones(counts.n_states)
    for table in (counts.transitions, counts.emissions):
        totals = table.sum(axis=2)
        entropy = xlogy(totals, totals) - xlogy(table, table).sum(axis=2)
        weights += np.maximum(entropy, 0).sum(axis=0)
    size = min(size, counts.n_states)
    return random.choice(counts.n_states, size, replace=False, p=weights / weights.sum())


def _split(counts: Tables, states: Ints, random: Generator) -> Tables:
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


def _insert(counts: Tables, n_new: int, random: Generator) -> Tables:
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


def _fresh(frequencies: Ints, n_actions: int, n_states: int, random: Generator) -> Tables:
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
    window: Window, frequencies: Ints, n_actions: int, n_states: int, random: Generator
) -> Task[Tables]:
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
