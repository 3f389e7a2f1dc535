"""`load`, which finds the class that saved a checkpoint and restores an instance of it."""

from typing import Any

import nexting
from nexting import checkpoint
from nexting.errors import InputError
from nexting.files import PathLike


def load(path: PathLike) -> Any:
    """Load what `save` wrote, ready to continue where it stopped.

    A checkpoint holds only data, so loading runs no code from it and imports nothing that it
    names. To load a learner whose class you wrote yourself, import that class first.
    """
    with checkpoint.reading(path) as (version, name, state):
        kind = kind_named(name)
        if kind is None and "." in name:
            raise InputError(f"it holds a {name!r}; import that class before you call load")
        if kind is None:
            raise InputError(f"it holds a {name!r}, which this release does not know")
        if version < checkpoint.FORMAT_VERSION:
            from nexting.migrations import migrate  # It imports every model.

            migrate(kind, state, version)
        model = kind._restore(checkpoint.Section(state))
    model._note_checkpoint(path)
    return model


def kind_named(name: str) -> type[checkpoint.Saveable] | None:
    """The class whose checkpoints have this kind, if there is one."""
    if name in checkpoint.USER_CLASSES:
        return checkpoint.USER_CLASSES[name]
    found = getattr(nexting, name) if name in dir(nexting) else None
    return found if isinstance(found, type) and issubclass(found, checkpoint.Saveable) else None
