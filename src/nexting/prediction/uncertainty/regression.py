"""Online weighted ridge regression with few features, at a fixed cost for each sample.

For a sample with features x `[feature]`, weight u and label y, and with k = 1 − 1/memory:

    A ← kA + u xxᵀ;    b ← kb + u y x

The weights w minimise the weighted squared error plus penalty × ‖w − prior‖², so they solve
(A + penalty I) w = b + penalty × prior. Each sample moves w there by one Gauss-Seidel sweep.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import helper
from nexting.state import Records, record_type

_NEGLIGIBLE = 1e-100  # Keeps decaying sums out of the slow subnormal range.


def regression_type(n_features: int) -> np.dtype[Any]:
    """The state of one regression."""
    vector = (float, (n_features,))
    return record_type(A=(float, (n_features, n_features)), b=vector, w=vector, prior=vector)


def set_prior(regressions: Records, prior: Iterable[float]) -> None:
    """Give the first features their weights before anything is learned. Any others have 0."""
    for j, weight in enumerate(prior):
        regressions["prior"][:, j] = weight
        regressions["w"][:, j] = weight


@helper
def predict(regression: Any, x: Floats) -> float:
    """w·x"""
    total = 0.0
    for i in range(len(regression.w)):
        total += regression.w[i] * x[i]
    return total


@helper
def update(
    regression: Any, x: Floats, weight: float, label: float, memory: float, penalty: float
) -> None:
    """Learn from one sample. `memory` is in samples."""
    kept = 1 - 1 / memory
    n = len(regression.w)
    for i in range(n):
        weighted = weight * x[i]
        regression.b[i] = kept * regression.b[i] + weighted * label + _NEGLIGIBLE
        for j in range(n):
            regression.A[i, j] = kept * regression.A[i, j] + (weighted * x[j] + _NEGLIGIBLE)
    for i in range(n):  # Set each weight in turn to its best value, given the others.
        residual = regression.b[i] - predict(regression, regression.A[i])
        residual += penalty * (regression.prior[i] - regression.w[i])
        regression.w[i] += residual / (regression.A[i, i] + penalty)


@helper
def copy_features(source: Floats, destination: Floats) -> None:
    """A plain loop compiles much faster than a slice assignment."""
    for j in range(len(source)):
        destination[j] = source[j]
