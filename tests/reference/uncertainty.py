"""Labels, regressions and bounds, computed in the obvious way from whole arrays."""

import math

import numpy as np


def label(kind, y, predicted, row, delay, gamma):
    """What came after a row, from the values and predictions that followed it."""
    later = y[row + 1 : row + 1 + delay]
    if kind == "value":
        return later[-1]
    if np.isnan(later).all():
        return math.nan
    if kind == "peak":
        return np.nanmax(later)
    weights = gamma ** np.arange(delay) * ~np.isnan(later)
    mean = np.nansum(weights * later) / weights.sum()
    return (1 - gamma**delay) * mean + gamma**delay * predicted[row + delay]


def ridge(X, weights, labels, memory, penalty, prior):
    """The exact solution that the online regression approaches."""
    weights = weights * (1 - 1 / memory) ** np.arange(len(X))[::-1]
    A = X.T @ (weights[:, None] * X) + penalty * np.eye(X.shape[1])
    return np.linalg.solve(A, X.T @ (weights * labels) + penalty * prior)


def tracked_quantiles(y, predicted, scales, coverage):
    """Each row's two multiples of the scale, for the value one row ahead."""
    miss_rate = (1 - coverage) / 2
    q = np.full((len(y), 2), math.log(1 / miss_rate - 1) / math.log(4))
    n_labels = 0
    for t in range(1, len(y)):
        q[t] = q[t - 1]
        if scales[t - 1] > 0:
            n_labels += 1
            low, high = predicted[t - 1] + [-1, 1] * q[t - 1] * scales[t - 1]
            aim = miss_rate - min(4 / n_labels, 0.012, miss_rate / 3)
            misses = np.array([y[t] < low, y[t] > high]) - aim
            q[t] = np.maximum(
                q[t] + 0.05 / 3 / math.sqrt(miss_rate) * (misses + misses[::-1] / 2), 0
            )
    return q
