"""How the parts of the model appear in a checkpoint."""

from typing import Any

from nexting.checkpoint import State
from nexting.state import field_views


def views(memory: Any) -> State:
    """The arrays of a named tuple, by name. An array of records gives a view of each field."""
    arrays: State = memory._asdict()
    return {name: field_views(a) if a.dtype.names else a for name, a in arrays.items()}
