"""The three representations of a state in van Seijen et al. (2015), Appendix A."""

import numpy as np
from numpy.typing import ArrayLike

from nexting import checks
from nexting.arrays import Floats
from nexting.errors import InputError, unknown

REPRESENTATIONS = ("tabular", "binary", "normal")
_NORMAL_FEATURES = 5


def state_features(features: str | ArrayLike, n_states: int, seed: int) -> Floats:
    """One row a state: a representation by name, or the caller's own matrix, checked.

    >>> state_features("binary", 4, seed=0)
    array([[0., 0., 1.],
           [0., 1., 0.],
           [0., 1., 1.],
           [1., 0., 0.]])
    """
    if not isinstance(features, str):
        return _checked(features, n_states)
    if features == "tabular":
        return np.eye(n_states)
    if features == "binary":
        digits = np.arange(n_states.bit_length())[::-1]
        return ((np.arange(1, n_states + 1)[:, None] >> digits) & 1).astype(float)
    if features == "normal":
        drawn = np.random.default_rng((seed, 1)).standard_normal((n_states, _NORMAL_FEATURES))
        return np.asarray(drawn / np.linalg.norm(drawn, axis=1, keepdims=True))
    raise unknown("features", features, REPRESENTATIONS)


def _checked(features: ArrayLike, n_states: int) -> Floats:
    matrix = checks.finite("features", features)
    if matrix.ndim != 2 or len(matrix) != n_states or not matrix.size:
        raise InputError(
            f"features has shape {matrix.shape}; it must have one row for each of {n_states} states"
        )
    return matrix
