"""The online λ-return algorithm, by brute force."""

import numpy as np


def online_lambda_return(weights, X, cumulants, starts, alpha, gamma, lam):
    """The weights after each row. Every row redoes its whole episode with the longer returns."""
    history = []
    for horizon in range(len(X)):
        if horizon == 0 or starts[horizon]:
            first, opening = horizon, np.array(history[-1] if history else weights, float)
        returns, following = {}, None
        for t in range(horizon, first, -1):
            bootstrap = history[t - 1] @ X[t]
            onward = bootstrap if t == horizon else (1 - lam[t]) * bootstrap + lam[t] * following
            following = returns[t - 1] = cumulants[t] + gamma[t] * onward
        w = opening.copy()
        for t in range(first, horizon):
            w += alpha[t + 1] * (returns[t] - w @ X[t]) * X[t]
        history.append(w)
    return np.array(history)
