"""The arrays and scalars of one panel. The package's docstring defines the symbols."""

from typing import Any, NamedTuple

import numpy as np

from nexting.arrays import Floats
from nexting.compiled import strict_helper
from nexting.learners.lazy.row_pairs import Indices
from nexting.learners.signals import Signals
from nexting.vectors import LINE

MAX_WIDTH = 128  # columns

# The rows of the field `signals`. γ, λ and the interest arrive with x′, and so belong to it.
CUMULANT = Signals._fields.index("cumulant")
GAMMA_NEXT = Signals._fields.index("gamma")
LAM_NEXT = Signals._fields.index("lam")
ALPHA = Signals._fields.index("alpha")
BETA = Signals._fields.index("beta")
RHO = Signals._fields.index("rho")
INTEREST_NEXT = Signals._fields.index("interest")
LEARN = Signals._fields.index("learn")

# One cache line more than needed, or every field would fall in the same few sets of the cache.
_PER_COLUMN = np.dtype((np.float64, MAX_WIDTH + LINE))

_WEIGHT_SCALARS = np.dtype(  # For w, and again for h.
    [
        ("s", _PER_COLUMN),  # Only h has this factor.
        ("S", _PER_COLUMN),
        ("U", _PER_COLUMN),
        ("at_x", _PER_COLUMN),  # w·x
        ("at_next", _PER_COLUMN),  # w·x′, before the update
        ("gain", _PER_COLUMN),  # The multiple of a row that a flush adds to ŵ. Otherwise scratch.
    ],
    align=True,
)

SCALARS = np.dtype(
    [
        ("signals", _PER_COLUMN, len(Signals._fields)),  # Those that came with the latest row
        ("gamma", _PER_COLUMN),  # At x
        ("lam", _PER_COLUMN),  # At x
        ("interest", _PER_COLUMN),  # At x
        ("v_old", _PER_COLUMN),  # w·x, before the last update
        ("delta", _PER_COLUMN),  # The last TD error
        ("carried_0", _PER_COLUMN),  # See `Transition.carried`.
        ("carried_1", _PER_COLUMN),
        ("along_next", _PER_COLUMN),  # The multiple of x′ that this update adds to w
        ("g", _PER_COLUMN),
        ("E", _PER_COLUMN),
        ("e_x", _PER_COLUMN),  # e·x
        ("e_next", _PER_COLUMN),  # e·x′, before the update
        ("e_gain", _PER_COLUMN),  # The multiple of a row that a flush adds to ê
        ("probe_error", _PER_COLUMN),  # The sum of the probes' squared errors so far
        ("w", _WEIGHT_SCALARS),
        ("h", _WEIGHT_SCALARS),
        ("members", "u8", MAX_WIDTH),  # Each column's place in the bank
        ("width", "i8"),  # The number of columns in use
        ("is_consecutive", "?"),  # Whether the members follow one another in the bank
        ("n_live", "i8"),  # See `Panel`.
        ("n_known", "i8"),
        ("age", "i8"),  # Steps since the last fold
        ("padding", "i8", 3),  # Up to a whole number of cache lines
    ],
    align=True,
)
"""A panel's scalars. They are in one record so that the compiler knows they do not overlap."""


class Panel(NamedTuple):
    """Views of one panel's state.

    Attributes:
        scalars: A record of `SCALARS`.
        w: ŵ, [feature, column]. With the columns innermost, loops become vector instructions.
        h: ĥ, [feature, column].
        e: ê, [feature, column]. It has only one column if the predictions share their trace.
        features: First the `n_live` live features. Then, up to `n_known`, those that were live
            once, and so may have an ĥ that is not 0.
        ranks: For each feature, its place in `features` counting from 1, or 0 if it is not there.
        members: Each column's place in the bank. For a single prediction this is the tuple `(0,)`,
            whose length the compiler knows, so that the loops over columns disappear.
        shares_trace: Whether ê has only one column.
    """

    scalars: Any
    w: Floats
    h: Floats
    e: Floats
    features: Indices
    ranks: Indices
    members: Any
    shares_trace: bool


@strict_helper
def copy_from_bank(panel: Panel, bank: Floats, columns: Floats) -> None:
    """Copy this panel's part of `bank`, which has a value for each prediction, into `columns`."""
    if panel.scalars.is_consecutive:
        first = panel.members[0]
        for j in range(len(panel.members)):
            columns[j] = bank[first + np.uint64(j)]
    else:
        for j in range(len(panel.members)):
            columns[j] = bank[panel.members[j]]


@strict_helper
def copy_to_bank(panel: Panel, columns: Floats, bank: Floats) -> None:
    """The reverse of `copy_from_bank`."""
    if panel.scalars.is_consecutive:
        first = panel.members[0]
        for j in range(len(panel.members)):
            bank[first + np.uint64(j)] = columns[j]
    else:
        for j in range(len(panel.members)):
            bank[panel.members[j]] = columns[j]
