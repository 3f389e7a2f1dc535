"""The alarm's statistics and thresholds, computed in the obvious way from whole arrays."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import boxcox

SHAPES = np.array([0.0, 0.5, 1.0, 2.0, 4.0])


def running_mean(values, memory):
    means = [values[0]]
    for count, value in enumerate(values[1:], 2):
        means.append(means[-1] + (value - means[-1]) / min(count, memory))
    return np.array(means)


def statistics(y):
    """Error, noise, shift and drift after each value but the first, with nothing learned."""
    steps = np.abs(np.diff(y))
    short, long, longest = (running_mean(y[1:], memory) for memory in (6, 128, 2048))
    return np.column_stack([steps, steps, np.abs(short - long), np.abs(long - longest)])


def threshold(peaks, chance):
    """The level that the next peak passes with this chance, for peaks well above 0."""
    k = min(31, len(peaks) // 2)
    *largest, base = np.sort(peaks)[::-1][: k + 1]
    ratios = np.array(largest) / base
    sums = np.array([boxcox(ratios, shape).sum() for shape in SHAPES])
    prior = (k / np.log(ratios).sum() / 5) ** np.minimum(SHAPES, 2)
    weights = prior * sums**-k * np.prod(ratios) ** (SHAPES - 1)
    weights /= weights.sum()

    def excess(ratio):
        return k / len(peaks) * weights @ (1 + boxcox(ratio, SHAPES) / sums) ** -k - chance

    return base * brentq(excess, 1, 1e6)


def misfit(x, scored, penalty=10.0):
    """eᵀPe / n of the last row's `scored` signals, by a ridge fitted to all rows before it."""
    n_rows, n = x.shape
    recent = [x[0]]
    for row in x[:-1]:
        recent.append(recent[-1] + (row - recent[-1]) / 8)
    samples = np.hstack([np.vstack([x[0], x[:-1]]), recent, x])
    samples = (samples - samples[:-1].mean(axis=0)) / np.tile(x[:-1].std(axis=0), 3)
    X, Y, learned = samples[:-1, : 2 * n], samples[:-1, 2 * n :], n_rows - 1
    weights = np.linalg.solve(X.T @ X + penalty * np.eye(2 * n), X.T @ Y)
    covariance = Y.T @ (Y - X @ weights) / learned + (1e-4 + 0.5 / learned) * np.eye(n)
    covariance /= (1 - 2 * n / learned) ** 2 * (1 - n / learned)
    errors = (samples[-1, 2 * n :] - samples[-1, : 2 * n] @ weights)[scored]
    return errors @ np.linalg.solve(covariance[np.ix_(scored, scored)], errors) / len(scored)
