"""The experiments of van Seijen, Mahmood, Pilarski and Sutton (2015).

"An Empirical Evaluation of True Online TD(λ)" compares the three methods named here.
https://arxiv.org/abs/1507.00353
"""

import numpy as np

from nexting.sweeps.grid import Grid

ACCUMULATING = "accumulating"
REPLACING = "replacing"
TRUE_ONLINE = "true-online"
CONVENTIONAL = (ACCUMULATING, REPLACING)
METHODS = (*CONVENTIONAL, TRUE_ONLINE)

# From 0.001 in five steps a decade, and then from 0.1 to 2 in steps of 0.1.
ALPHAS = np.r_[10 ** (np.arange(-15, -5) / 5), np.arange(1, 21) / 10]
# From 0 to 0.9 in steps of 0.1, and then to 1 in steps of 0.01.
LAMS = np.r_[np.arange(10) / 10, np.arange(91, 101) / 100]

NEGLIGIBLE = 0.005
"""Normalised errors that differ by less than this count as a tie."""


def paper_grid(quick: bool) -> Grid:
    """The three methods at the authors' 30 α and 20 λ, or at every third of each."""
    stride = 3 if quick else 1
    return Grid(METHODS, ALPHAS[::stride], LAMS[::stride])
