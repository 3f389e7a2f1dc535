"""What a skilled user would write without this package."""

from typing import Any

import numpy as np
import swifttd
from scipy.linalg.blas import daxpy, dger, dscal

from benchmarks.workloads import LAM
from nexting.arrays import Floats, Ints

_PLAIN = {"meta_step_size": 0, "eta": 1e6, "decay": 1, "eta_min": 1e-30, "epsilon": 1e-5}
"""With these, SwiftTD is true online TD(λ)."""


def swift(n_features: int, alpha: float, gamma: float, dense: bool = False) -> Any:
    """SwiftTD's C++ learner. Its `step` returns the prediction from before the update."""
    kind = swifttd.SwiftTDNonSparse if dense else swifttd.SwiftTDBinaryFeatures
    return kind(n_features, lambda_=LAM, alpha=alpha, gamma=gamma, **_PLAIN)


def dense_algorithm_1(
    n_features: int, active: Ints, cumulants: Floats, alpha: float, gamma: float
) -> Floats:
    """The paper's Algorithm 1 with dense θ and e, updated in place. Returns θ."""
    theta, e, v_old, k = np.zeros(n_features), np.zeros(n_features), 0.0, gamma * LAM
    for x, x_next, cumulant in zip(active, active[1:], cumulants[1:], strict=False):
        v, v_next, e_x = theta[x].sum(), theta[x_next].sum(), e[x].sum()
        delta = cumulant + gamma * v_next - v
        dscal(k, e)
        np.add.at(e, x, 1 - alpha * k * e_x)
        daxpy(e, theta, a=alpha * (delta + v - v_old))
        np.add.at(theta, x, -alpha * (v - v_old))
        v_old = v_next
    return theta


def shared_trace(
    n_features: int, active: Ints, cumulants: Floats, alpha: float, gamma: float
) -> Floats:
    """Many predictions on one trace, with a rank-one BLAS update. Returns their weights."""
    w, e, k = np.zeros((n_features, cumulants.shape[1])), np.zeros(n_features), gamma * LAM
    v = v_old = np.zeros(cumulants.shape[1])
    for x, x_next, cumulant in zip(active, active[1:], cumulants[1:], strict=False):
        v_next, increment = w[x_next].sum(axis=0), alpha * (1 - k * e[x].sum())
        along_e, along_x = cumulant + gamma * v_next - v_old, alpha * (v_old - v)
        e *= k
        e[x] += increment
        if k:
            dger(1.0, along_e, e, a=w.T, overwrite_a=True)
            w[x] += along_x
        else:
            w[x] += alpha * along_e + along_x
        v, v_old = v_next + along_e * e[x_next].sum() + along_x * (x == x_next).sum(), v_next
    return w.T


def dense_gtd(
    n_features: int, active: Ints, cumulants: Floats, rho: Floats, alpha: float, gamma: float
) -> Floats:
    """GTD(λ) for many target policies, as [feature, prediction] arrays. Returns the weights."""
    w, h, z, change = np.zeros((4, n_features, rho.shape[1]))
    for t in range(1, len(active)):
        x, x_next = active[t - 1], active[t]
        delta = cumulants[t] + gamma * w[x_next].sum(axis=0) - w[x].sum(axis=0)
        z *= rho[t] * gamma * LAM
        z[x] += rho[t]
        z_h, h_x = np.einsum("ik,ik->k", z, h), h[x].sum(axis=0)
        np.multiply(z, alpha * delta, out=change)
        w += change
        h += change
        w[x_next] -= alpha * gamma * (1 - LAM) * z_h
        h[x] -= alpha * h_x
    return w.T
