"""Rollouts and estimates, computed in the obvious way from whole arrays of levels."""

import numpy as np

from nexting.prediction.models.full.network import AVERAGE
from tests.reference.full import lag_features, network_output


def windows(lags, levels, t):
    """The constant, and each signal's features. `levels` is `[tick, signal]`."""
    x = [1.0]
    for signal, (first, end) in enumerate(zip(lags.firsts, lags.firsts[1:], strict=False)):
        x += lag_features(levels[:, signal], t, lags.ends[first:end])
    return x


def features(expert, levels, t, seen):
    """On tick t, a driver's level is its mean on the way to the next tick."""
    x = windows(expert.behind.lags, levels, t)
    factors = np.clip(levels[t], *seen)
    x += [factors[i] * factors[j] for i in range(expert.n_multiplied) for j in range(i + 1)]
    return np.pad(x, (0, expert.ridge.n_shared - len(x)))


def changes(expert, x, is_corrected):
    linear = expert.ridge.weights[0] @ x
    if not is_corrected:
        return linear
    network = expert.network
    inputs = np.clip((x - network.moments[0]) * network.moments[2], -6, 6)
    inputs[0] = 1
    layers = [layer[AVERAGE] for layer in (network.first, network.second, network.output)]
    return linear + network.sizes["label"] * network_output(layers, inputs[None])[0]


def rollout(expert, is_corrected, controls, states, plan):
    """The states after each row of a plan. `states` has one more row than `controls`."""
    drivers = np.vstack([controls, plan])
    seen = [np.append(end(controls, axis=0), end(states, axis=0)) for end in (np.min, np.max)]
    for _ in plan:
        x = features(expert, np.hstack([drivers[: len(states)], states]), len(states) - 1, seen)
        states = np.vstack([states, states[-1] + changes(expert, x, is_corrected)])
    return states[-len(plan) :]


def weights(losses, power):
    shares = (losses.min() / losses) ** power
    shares[shares <= 0.03] = 0
    return shares / shares.sum()


def half_width(errors, miss_rate):
    """The interval's, after fewer than 1,700 absolute errors of a model that learns."""
    q, scale = -np.log(miss_rate), errors[0]
    for n, error in enumerate(errors[1:], start=2):
        eta = np.clip(0.4 / (miss_rate * n), 0.012, 0.15)
        q *= np.exp(eta * ((error > q * scale) - miss_rate))
        scale += (min(error, 20 * scale) - scale) / (1 + (n - 1) / 5)
    return q * scale
