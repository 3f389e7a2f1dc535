"""Slow, obvious twins for walking a chain and for a setting's error on a reward process."""

import numpy as np


def walk(transitions, start, draws):
    """The state that each draw leads to. The terminal state is followed by the start."""
    state, arrivals = start, []
    for draw in draws:
        arrival = 0
        while draw >= transitions[state, : arrival + 1].sum():
            arrival += 1
        arrivals.append(arrival)
        state = start if arrival == len(transitions) else arrival
    return arrivals


def mean_squared_error(learner, world, sample):
    """Step one learner, and after each transition weigh every state's error."""
    shares, features, best = world.stationary, world.features, world.least_squares
    errors = []
    for x, reward, starts in zip(sample.features, sample.rewards, sample.starts, strict=True):
        if starts:
            learner.start(x)
        else:
            learner.step(x, reward)
            errors.append(shares @ (features @ (learner.weights - best)) ** 2)
    return np.mean(errors)
