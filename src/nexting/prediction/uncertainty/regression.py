"""Online weighted ridge regression with few features, at a fixed cost for each sample.

For a sample with features x `[feature]`, weight u and label y, and with k = 1 − 1/memory:

    A ← kA + u xxᵀ;    b ← kb + u y x

The weights w minimise the weighted squared error plus penalty × ‖w − prior‖², so they solve
(A + penalty I) w = b + penalty × prior. Each sample moves w there by one Gauss-Seidel sweep.
"""

from typing import Any

from nexting.arrays import Floats
from nexting.compiled import helper
from nexting.features.records import Records, records

_NEGLIGIBLE = 1e-100  # Keeps decaying sums out of the slow subnormal range.


def regressions(count: int, prior: Floats) -> Records:
    """The state of some regressions, whose weights start at `prior`."""
    n = len(prior)
    state = records(count, A=(float, (n, n)), b=(float, (n,)), w=(float, (n,)))
    state["w"] = prior
    return state


@helper
def predict(regression: Any, x: Floats) -> float:
    """w·x"""
    total = 0.0
    for i in range(len(regression.w)):
        total += regression.w[i] * x[i]
    return total


@helper
def add_sample(regression: Any, x: Floats, weight: float, label: float, memory: float) -> None:
    """Update A and b. `memory` is in samples."""
    kept = 1 - 1 / memory
    n = len(regression.w)
    for i in range(n):
        weighted = weight * x[i]
        regression.b[i] = kept * regression.b[i] + weighted * label + _NEGLIGIBLE
        for j in range(n):
            regression.A[i, j] = kept * regression.A[i, j] + (weighted * x[j] + _NEGLIGIBLE)


@helper
def improve(regression: Any, prior: Floats, penalty: float) -> None:
    """One Gauss-Seidel sweep: set each weight in turn to its best value, given the others."""
    for i in range(len(regression.w)):
        residual = regression.b[i] - predict(regression, regression.A[i])
        residual += penalty * (prior[i] - regression.w[i])
        regression.w[i] += residual / (regression.A[i, i] + penalty)
