"""Slow, obvious versions of the kernels that search for a hidden-state model."""

import numpy as np
from scipy.special import digamma, gammaln

from nexting.networks.discovery.passes import CONTINUES, STARTS_EPISODE


def forward_backward(transitions, emissions, start, actions, observations, links):
    """ln Z, the three tables of expected counts, and the messages f and g of each step."""
    n_states = len(start[0, 0])
    layers = actions if len(emissions) > 1 else np.zeros_like(actions)
    shown = emissions[layers, :, observations]
    befores, totals, belief = [], [], None
    for action, e, link in zip(actions, shown, links, strict=True):
        if link != CONTINUES:
            belief = start[0, 0] if link == STARTS_EPISODE else np.full(n_states, 1 / n_states)
        befores.append(belief)
        reached = belief @ transitions[action] * e
        totals.append(reached.sum())
        belief = reached / reached.sum()

    counts = [np.zeros_like(table) for table in (transitions, emissions, start)]
    f, g = np.zeros((2, len(actions), n_states))
    beta = np.ones(n_states)
    for t in reversed(range(len(actions))):
        f[t] = befores[t] @ transitions[actions[t]]
        g[t] = shown[t] * beta / totals[t]
        pairs = np.outer(befores[t], g[t]) * transitions[actions[t]]
        counts[0][actions[t]] += pairs
        counts[1][layers[t], :, observations[t]] += pairs.sum(axis=0)
        if links[t] == STARTS_EPISODE:
            counts[2][0, 0] += pairs.sum(axis=1)
        beta = transitions[actions[t]] @ g[t] if links[t] == CONTINUES else np.ones(n_states)
    return np.log(totals).sum(), counts, f, g


def merge_loss(f, g, visits, i, j):
    share = visits[i] / (visits[i] + visits[j])
    factors = 1 - (f[:, i] - share * (f[:, i] + f[:, j])) * (g[:, i] - g[:, j])
    return -np.log(np.clip(factors, 0.001, 1000)).sum()


def log_evidence(counts, prior):
    alpha = prior / counts.shape[2]
    rows = gammaln(prior) - gammaln(prior + counts.sum(axis=2))
    return rows.sum() + (gammaln(counts + alpha) - gammaln(alpha)).sum()


def variational_weights(counts, prior):
    """The weights, and the divergence of the posterior from the prior."""
    logs = digamma(counts + prior / counts.shape[2])
    logs = np.maximum(logs - digamma(counts.sum(axis=2, keepdims=True) + prior), np.log(1e-9))
    return np.exp(logs), (counts * logs).sum() - log_evidence(counts, prior)


def em_weights(counts, prior, max_boost, previous):
    theta = (counts + prior / counts.shape[2]) / (counts.sum(axis=2, keepdims=True) + prior)
    if max_boost:
        theta = theta * np.minimum(theta / previous, max_boost)
    return np.maximum(theta / theta.sum(axis=2, keepdims=True), 1e-9)


def balanced(transitions, rounds):
    for _ in range(rounds):
        transitions = transitions / transitions.sum(axis=1, keepdims=True)
        transitions = transitions / transitions.sum(axis=2, keepdims=True)
    return transitions


def change_evidence(predictions, observations):
    """The two CUSUM sums after the last step: for flatter, and for sharper predictions."""
    sums = np.zeros(2)
    for p, symbol in zip(predictions, observations, strict=True):
        ratios = [(p**power / (p**power).sum())[symbol] / p[symbol] for power in (0.5, 2)]
        sums = np.maximum(0, sums + np.minimum(np.log(ratios), 5))
    return sums


def memory_gain(actions, observations, chances, length):
    steps = list(zip(actions, observations, strict=True))
    followers, gain = {}, 0.0
    for t, (action, symbol) in enumerate(steps):
        context = (*steps[max(0, t - length) : t], action)
        last, repeats = followers.get(context, (None, 0))
        gain += np.log((chances[t] + repeats * (symbol == last)) / (1 + repeats) / chances[t])
        followers[context] = (symbol, repeats + 1 if symbol == last else 1)
    return gain
