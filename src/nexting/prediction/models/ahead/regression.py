"""Online ridge regression for the absolute error, by reweighted least squares.

For a sample with features x `[feature]` and label y, with e = |y − w·x| and ē its running mean:

    u = ē / max(e, 0.3ē);    A ← kA + u xxᵀ;    b ← kb + u y x

The sums forget by k = 1 − 1/memory. After every few samples, w solves (A + 0.1 I) w = b. The weight
u bounds the effect of any one label, however wrong it is.
"""

import math
from typing import Any

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import strict_helper
from nexting.state import Records, records

_PENALTY = 0.1
_ERROR_FLOOR = 0.3  # share of the mean error
_SOLVE_EVERY = 8  # samples
_NEGLIGIBLE = 1e-140  # Keeps decaying sums out of the slow subnormal range.


def regressions(shape: tuple[int, ...], n_features: int) -> Records:
    """The state of some regressions. Only the lower triangle of each A is used."""
    return records(
        shape,
        A=(float, (n_features, n_features)),
        b=(float, (n_features,)),
        w=(float, (n_features,)),
        mean_error=float,
        samples=np.int64,
    )


@strict_helper
def predict(regression: Any, x: Floats) -> float:
    """w·x"""
    total = 0.0
    for i in range(len(x)):
        total += regression.w[i] * x[i]
    return total


@strict_helper
def update(regression: Any, x: Floats, label: float, memory: float, factor: Floats) -> None:
    """Learn from one sample. `memory` is in samples, and `factor` is scratch of the shape of A."""
    regression.samples += 1
    error = abs(label - predict(regression, x)) + _NEGLIGIBLE
    regression.mean_error += (error - regression.mean_error) / min(regression.samples, memory)
    weight = regression.mean_error / max(error, _ERROR_FLOOR * regression.mean_error)
    kept = 1 - 1 / memory
    A = regression.A
    for i in range(len(x)):
        weighted = weight * x[i]
        regression.b[i] = kept * regression.b[i] + weighted * label + _NEGLIGIBLE**2
        for j in range(i + 1):
            A[i, j] = kept * A[i, j] + weighted * x[j] + _NEGLIGIBLE
    if regression.samples % _SOLVE_EVERY == 0:
        _solve(A, regression.b, factor, regression.w)


@strict_helper
def _solve(A: Floats, b: Floats, L: Floats, w: Floats) -> None:
    """Cholesky's method: factor A + 0.1 I as LLᵀ, then solve Lv = b and Lᵀw = v."""
    for i in range(len(w)):
        for j in range(i + 1):
            entry = A[i, j]
            for m in range(j):
                entry -= L[i, m] * L[j, m]
            L[i, j] = entry / L[j, j] if j < i else math.sqrt(max(entry, 0.0) + _PENALTY)
        entry = b[i]
        for m in range(i):
            entry -= L[i, m] * w[m]
        w[i] = entry / L[i, i]
    for i in range(len(w) - 1, -1, -1):
        entry = w[i]
        for m in range(i + 1, len(w)):
            entry -= L[m, i] * w[m]
        w[i] = entry / L[i, i]
