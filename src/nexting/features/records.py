"""State that is kept in arrays, under names that kernels and checkpoints share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting.checkpoint import Section, State

Records = NDArray[Any]


def records(shape: int | tuple[int, ...], **fields: Any) -> Records:
    """Zeroed records. A field is a type, or a pair of a type and a shape."""
    return np.zeros(shape, np.dtype(list(fields.items()), align=True))


def stored(state: Records) -> State:
    """A view of each field, as a plain array."""
    return {name: state[name] for name in state.dtype.names or ()}


def recall(state: Records, section: Section) -> None:
    """Fill records from what `stored` gave."""
    refill(stored(state), section)


def refill(arrays: State, section: Section) -> None:
    """Fill arrays, and states of them, in place. Whole numbers are counts, so not negative."""
    for name, array in arrays.items():
        if isinstance(array, dict):
            refill(array, section.section(name))
        else:
            low, high = (0, 2**62) if array.dtype.kind == "i" else (-np.inf, np.inf)
            array[...] = section.array(name, array.shape, array.dtype, low=low, high=high)
