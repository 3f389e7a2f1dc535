"""State that is kept as an array of records, so that kernels and checkpoints share its names."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.checkpoint import Section, State

Records = NDArray[Any]


def records(shape: int | tuple[int, ...], **fields: Any) -> Records:
    """Zeroed records. A field is a type, or a pair of a type and a shape."""
    return np.zeros(shape, np.dtype(list(fields.items()), align=True))


def stored(state: Records) -> State:
    """One plain array for each field."""
    return {name: state[name] for name in state.dtype.names or ()}


def recall(state: Records, section: Section) -> None:
    """Fill records from what `stored` gave. Whole numbers are counts or places, so not negative."""
    for name, field in stored(state).items():
        low = 0 if field.dtype.kind == "i" else -np.inf
        field[...] = section.array(name, field.shape, field.dtype, low=low)
