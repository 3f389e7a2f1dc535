"""`load`. A checkpoint's kind is the public name of the class that saved it."""

from typing import Any

import nexting
from nexting import checkpoint
from nexting.errors import InputError
from nexting.files import PathLike


def load(path: PathLike) -> Any:
    """Bring back whatever `save` wrote, ready to carry on where it stopped.

    A checkpoint holds only data, so loading runs no code from it.
    """
    with checkpoint.reading(path) as (name, state):
        if not (kind := kind_named(name)):
            raise InputError(f"it holds a {name!r}, which this release does not know")
        return kind._restore(state)


def kind_named(name: str) -> type[checkpoint.Saveable] | None:
    """The public class of this name, if there is one that can be saved."""
    found = getattr(nexting, name) if name in dir(nexting) else None
    return found if isinstance(found, type) and issubclass(found, checkpoint.Saveable) else None
