"""How many numbers it takes to predict a world linearly, and how many some questions give.

The *linear dimension* is the rank of the matrix of P(future | history), over all histories and
futures: Singh, James and Rudary (2004), https://arxiv.org/abs/1207.4167. With M_ao[s, s′] =
P(s′, o | s, a), histories span the rows start · M ⋯ M, and futures span the columns M ⋯ M · 1.
"""

from collections.abc import Callable

import numpy as np

from nexting.arrays import Floats
from nexting.worlds.pomdp_walk import Dynamics

_TOLERANCE = 1e-9  # A singular value below this is taken as rounding.


def linear_dimension(dynamics: Dynamics) -> int:
    """The rank of (a basis of the histories) × (a basis of the futures)."""
    futures = _closure(dynamics, np.ones_like(dynamics.start), lambda rows, joint: rows @ joint.T)
    return rank_on_beliefs(dynamics, futures.T)


def rank_on_beliefs(dynamics: Dynamics, columns: Floats) -> int:
    """The rank of vectors `[state, vector]`, as functions of the beliefs that can occur."""
    histories = _closure(dynamics, dynamics.start, lambda rows, joint: rows @ joint)
    return int(np.linalg.matrix_rank(histories @ columns, tol=_TOLERANCE))


def _closure(
    dynamics: Dynamics, first: Floats, apply: Callable[[Floats, Floats], Floats]
) -> Floats:
    """Orthonormal rows that span `first`, and all that any sequence of M_ao makes of it."""
    n_actions, _, n_states, n_observations = dynamics.emissions.shape
    basis = first[None] / np.linalg.norm(first)
    n_followed = 0
    while n_followed < len(basis) < n_states:
        newest = basis[n_followed:]
        n_followed = len(basis)
        for action, symbol in np.ndindex(n_actions, n_observations):
            joint = dynamics.transitions[action] * dynamics.emissions[action, :, :, symbol]
            basis = _extended(basis, apply(newest, joint))
    return basis


def _extended(basis: Floats, rows: Floats) -> Floats:
    """An orthonormal basis that also spans `rows`."""
    remainder = rows - rows @ basis.T @ basis
    _, sizes, directions = np.linalg.svd(remainder, full_matrices=False)
    added = directions[sizes > _TOLERANCE]
    added -= added @ basis.T @ basis  # Again, for a small remainder has a large relative error.
    return np.vstack([basis, added / np.linalg.norm(added, axis=1, keepdims=True)])
