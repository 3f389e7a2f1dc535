"""Finished parts of a study, kept on disk under a digest of everything that they depend on."""

import dataclasses
import hashlib
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting import __version__
from nexting.errors import InputError
from nexting.files import PathLike, check_output, whole_file

Part = NDArray[Any] | Mapping[str, NDArray[Any]]

_BARE = "arr_0"  # NumPy's name for an array that was saved without one.
_OURS = re.compile(r"\.?[0-9a-f]{64}\.npz(\..*\.tmp)?")


class Parts:
    """A folder with one file a finished task."""

    def __init__(self, folder: PathLike) -> None:
        self._folder = Path(folder)
        try:
            self._folder.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot keep parts in {folder}: {error.strerror}") from error
        check_output(self._folder / "part")

    def path(self, function: object, task: object) -> Path:
        """Where the result of `function(task)` belongs."""
        digest = hashlib.sha256()
        _feed(digest, (__version__, function, task))
        return self._folder / f"{digest.hexdigest()}.npz"

    def discard(self) -> None:
        """Delete every part, and the folder unless it holds something else."""
        for path in self._folder.iterdir():
            if _OURS.fullmatch(path.name):
                path.unlink()
        with suppress(OSError):
            self._folder.rmdir()


def write_part(path: Path, part: Part) -> None:
    """Keep a part, whole or not at all."""
    arrays: dict[str, Any] = dict(part) if isinstance(part, Mapping) else {_BARE: part}
    with whole_file(path) as stream:
        np.savez(stream, **arrays)


def read_part(path: Path) -> Part | None:
    """A kept part, or None where it is absent or damaged and must be made again."""
    try:
        with path.open("rb") as stream:
            arrays = dict(np.load(stream))
    except (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None
    return arrays.get(_BARE, arrays) if arrays else None


def _feed(digest: "hashlib._Hash", value: Any) -> None:
    """Add a value by its content. Pickles will not do: they also record which objects are one."""
    if isinstance(value, np.ndarray):
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(value.tobytes())
    elif isinstance(value, tuple | list):
        digest.update(f"[{len(value)}]".encode())
        for item in value:
            _feed(digest, item)
    elif isinstance(value, Mapping):
        _feed(digest, list(value.items()))
    elif hasattr(value, "__qualname__"):
        _feed(digest, f"{value.__module__}.{value.__qualname__}")
    elif dataclasses.is_dataclass(value):
        _feed(digest, [type(value), *(getattr(value, f.name) for f in dataclasses.fields(value))])
    elif isinstance(value, str | int | float | range | np.generic | None):
        digest.update(f"{value!r};".encode())
    else:
        raise TypeError(f"a task cannot hold a {type(value).__name__}; use dataclasses and arrays")
