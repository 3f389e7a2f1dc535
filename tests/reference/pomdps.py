"""Slow, obvious references for partially observable worlds. They sum over every path of states."""

import itertools

import numpy as np


def paths(start, transitions, emissions, actions, observations):
    """Each path of states from the start, with its chance of being taken and showing all that."""
    for path in itertools.product(range(len(start)), repeat=len(actions) + 1):
        chance = start[path[0]]
        for a, o, left, reached in zip(actions, observations, path, path[1:], strict=False):
            shows = emissions[a, reached] if emissions.ndim == 3 else emissions[a, left, reached]
            chance *= transitions[a, left, reached] * shows[o]
        yield path, chance


def belief(start, transitions, emissions, actions, observations):
    chances = np.zeros(len(start))
    for path, chance in paths(start, transitions, emissions, actions, observations):
        chances[path[-1]] += chance
    return chances / chances.sum()


def answer(state, transitions, emissions, actions, symbol):
    """The chance that the last of the actions shows the symbol. None is a random action."""
    start, n_symbols = np.eye(transitions.shape[1])[state], emissions.shape[-1]
    courses = list(
        itertools.product(*(range(len(transitions)) if a is None else [a] for a in actions))
    )
    return sum(
        chance / len(courses)
        for course in courses
        for earlier in itertools.product(range(n_symbols), repeat=len(actions) - 1)
        for _, chance in paths(start, transitions, emissions, course, [*earlier, symbol])
    )


def walk(start, transitions, emissions, steps, seed):
    """Four uniform draws a step: for a start, the action, the state and the observation."""
    draws, taken = np.random.default_rng(seed).random((steps, 4)), []
    state = np.searchsorted(np.cumsum(start), draws[0, 0])
    for _, act, move, show in draws:
        action, left = int(act * len(transitions)), state
        state = np.searchsorted(np.cumsum(transitions[action, left]), move)
        shows = emissions[action, state] if emissions.ndim == 3 else emissions[action, left, state]
        taken.append((action, np.searchsorted(np.cumsum(shows), show), state))
    return np.array(taken).T


def baum_welch(start, transitions, emissions, actions, observations):
    """One iteration: count what each path does, weighted by its chance."""
    counts = first, moves, shows = [np.zeros_like(t) for t in (start, transitions, emissions)]
    for path, chance in paths(start, transitions, emissions, actions, observations):
        first[path[0]] += chance
        for a, o, left, reached in zip(actions, observations, path, path[1:], strict=False):
            moves[a, left, reached] += chance
            shows[a, reached, o] += chance
    return [table / table.sum(axis=-1, keepdims=True) for table in counts]


def random_tables(seed, by_state_left=False, n_states=3):
    """The start, transitions and emissions of a world with 2 actions and 3 observations."""
    generator, flat = np.random.default_rng(seed), np.ones(n_states)
    rows = (2, n_states, n_states) if by_state_left else (2, n_states)
    return (
        generator.dirichlet(flat),
        generator.dirichlet(flat, (2, n_states)),
        generator.dirichlet(np.ones(3), rows),
    )
