"""The parts of the `full` model, computed in the obvious way from whole arrays of levels."""

import numpy as np
from scipy.optimize import minimize


def labels(z, fast, observed, weights):
    """Each tick's label, where one episode has enough observed ticks after it. Otherwise NaN."""
    found = np.full(len(z), np.nan)
    for s in range(len(z) - len(weights)):
        later = np.arange(s + 1, s + 1 + len(weights))
        seen = observed[later]
        if seen.any():
            last = np.flatnonzero(seen)[-1]
            rest = 1 - weights[: last + 1].sum()
            mean = np.average(z[later][seen], weights=weights[seen] + 1e-300)
            if rest < 0.51:
                found[s] = (1 - rest) * mean + rest * (z + fast)[later[last]] - z[s]
    return found


def lag_features(z, t, ends):
    """The level, and the mean of each window minus the level."""
    past = z[np.maximum(t - np.arange(1, ends[-1] + 1), 0)]
    return [z[t], *(past[ends[i] : ends[i + 1]].mean() - z[t] for i in range(len(ends) - 1))]


def running_mean(values, memory):
    means = np.array(values, float)
    for t in range(1, len(means)):
        means[t] = means[t - 1] + (means[t] - means[t - 1]) / min(t + 1, memory)
    return means


def neighbours(z, labels, delay, memory):
    """What the search gives on the last tick: change, offset, spread and distance.

    `labels` is `[prediction, tick]`, and the result has a row for each prediction.
    """
    mean = running_mean(z, memory)
    variance = running_mean((z - mean) ** 2, 4000)
    t = len(z) - 1
    distances = {}
    for lag in range(delay, t + 1):
        distance = 4 * variance[lag] + (mean[lag] - mean[0]) ** 2
        for s in range(lag, t + 1):
            distance += ((z[s] - z[s - lag]) ** 2 - distance) / memory
        distances[lag] = max(distance - 0.9 * (mean[t] - mean[t - lag]) ** 2, 0)
    classes = [[lag for lag in distances if lag % 31 == r] for r in range(31)]
    lags = sorted((min(own, key=distances.get) for own in classes), key=distances.get)
    nearest = np.array([distances[lag] for lag in lags[:9]])
    weights = (1 - nearest[:8] / nearest[8]) ** 2
    then = t - np.array(lags[:8])
    change = np.average(labels[:, then], 1, weights)
    spread = np.average((labels[:, then] - change[:, None]) ** 2, 1, weights) ** 0.5
    offset = np.average(z[then] - z[t], weights=weights)
    return np.transpose(np.broadcast_arrays(change, offset, spread, nearest[0] ** 0.5))


def early_experts(z, h, shortest, ahead):
    """What the four early experts say on the last tick, and the long search's match."""
    changes, levels = [], []
    for memory in (h, 4 * h):
        K = {}
        for lag in range(shortest - 1, int(len(z) - h / 4) + 1):
            d = z[lag:] - z[:-lag]
            shape = running_mean(d**2, memory)[-1] - 0.7 * running_mean(d, memory)[-1] ** 2
            K[lag] = shape * (1 + h / len(d))
        minima = [lag for lag in [*K][1:-1] if K[lag - 1] > K[lag] <= K[lag + 1]]
        lags = np.array(sorted(minima, key=K.get)[:4])
        weights = [K[lag] ** -2 for lag in lags]
        levels.append(np.average(z[ahead - 1 - lags] - z[-1], weights=weights))
        changes.append(np.average(z[ahead - 1 - lags] - z[-1 - lags], weights=weights))
    return [*changes, np.mean(changes), np.mean(levels)], K[lags[0]] / np.mean([*K.values()])


def seasons(z, labels, delay):
    """The three seasonal changes on the last tick of a short log, where a choice has been made."""
    x = running_mean(z, 8)
    t = len(z) - 1
    updates = np.arange(10, t + 1, 11)
    distances = []
    for index in range(t + 1 - delay):
        compared = updates[updates >= delay + index]
        if len(compared) >= max(100, 0.4 * index) / 11:
            distances.append(np.mean((x[compared] - x[compared - delay - index]) ** 2))
    count = len(distances)
    lags, least = [], []
    for r in range(32):
        indices = range(max(r * count // 32, 1), min((r + 1) * count // 32, count - 1))
        best = min(indices, key=distances.__getitem__)
        a, b, c = distances[best - 1 : best + 2]
        if a >= b <= c:
            lags.append(delay + best + (a - c) / (2 * (a + c - 2 * b)))
            least.append(b)
    weights = (min(least) / np.array(least)) ** 3
    weights[weights <= 0.01] = 0

    def then(series):
        return np.average(np.interp(t - np.array(lags), range(t + 1), series), weights=weights)

    same_level = then(labels + z) - z[t]
    return [then(labels), same_level, same_level + x[t] - then(x)]


def ridge(X, y, penalty):
    """The weights after whole batches of 16 examples. The first feature is the constant 1."""
    kept = 1 - 16 / (200 + np.arange(16, len(y) + 1, 16))
    weights = np.repeat([kept[b + 1 :].prod() for b in range(len(kept))], 16)
    variances = np.diag(np.cov(X.T, aweights=weights, ddof=0))
    return np.linalg.solve((X.T * weights) @ X + penalty * np.diag(variances), (X.T * weights) @ y)


def network_output(layers, inputs):
    first, second, output = layers
    for weights in (first, second):
        inputs = np.maximum(inputs @ weights, 0)
        inputs[:, 0] = 1
    return inputs @ output.T


def network_gradient(layers, inputs, labels, error_size, layer, index):
    """Of Huber's loss by one weight, from central differences."""

    def loss(step):
        moved = [weights.astype(float) for weights in layers]
        moved[layer][index] += step
        errors = np.abs(network_output(moved, inputs) - labels)
        inner = np.minimum(errors, error_size)
        return np.nansum(inner**2 / (2 * error_size) + errors - inner) / len(inputs)

    return (loss(1e-6) - loss(-1e-6)) / 2e-6


def adam_step(weights, mean, square, gradient, k):
    """The weights after step k of AdamW."""
    size = 0.003 / np.sqrt(1 + k / 1000)
    mean = (0.9 * mean + 0.1 * gradient) / (1 - 0.9**k)
    square = (0.999 * square + 0.001 * gradient**2) / (1 - 0.999**k)
    return (1 - 0.1 * size) * weights - size * mean / (np.sqrt(square) + 1e-6)


def ensemble_weights(products, prior):
    """The weights that minimise the ensemble's objective."""
    first = np.eye(len(products))[0]
    return minimize(
        lambda w: w @ products @ w + prior * np.sum((w - first) ** 2),
        first,
        bounds=[(0, 1)] * len(first),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    ).x


def trusted_share(fast_errors, errors, horizon):
    weights = (1 - 1 / (500 + 50 * horizon)) ** np.arange(len(errors))[::-1]
    gain = 1 - weights @ np.abs(errors) / (weights @ np.abs(fast_errors))
    return np.clip(7 * min(1, len(errors) / (55 * horizon)) ** 2 * gain, 0, 1)


def absolute_error_regression(X, y, memory):
    """The read-out's weights after a multiple of 8 samples."""
    w, mean_error, weights = np.zeros(X.shape[1]), 0.0, []
    for n in range(1, len(y) + 1):
        error = abs(y[n - 1] - w @ X[n - 1])
        mean_error += (error - mean_error) / min(n, memory)
        weights.append(mean_error / max(error, 0.3 * mean_error))
        if n % 8 == 0:
            weighted = X[:n].T * weights * (1 - 1 / memory) ** np.arange(n)[::-1]
            w = np.linalg.solve(weighted @ X[:n] + 0.1 * np.eye(len(w)), weighted @ y[:n])
    return w
