"""Finished parts of a study, kept on disk under a digest of everything that they depend on."""

import hashlib
import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nexting import __version__
from nexting.errors import InputError
from nexting.files import PathLike, check_output, whole_file

Part = NDArray[Any] | Mapping[str, NDArray[Any]]

_Known = dict[int, tuple[object, str]]  # By id: an object, held so that its id stays its own.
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

    def paths(self, function: object, tasks: Sequence[object]) -> list[Path]:
        """Where the result of each `function(task)` belongs."""
        known: _Known = {}
        names = (_digest((__version__, function, task), known) for task in tasks)
        return [self._folder / f"{name}.npz" for name in names]

    def discard(self) -> None:
        """Delete every part, and any that a kill left half written."""
        for path in self._folder.iterdir():
            if _OURS.fullmatch(path.name):
                path.unlink()

    def tidy(self) -> int:
        """Remove the folder if it is empty, and say how many parts it holds."""
        with suppress(OSError):
            self._folder.rmdir()
        return sum(bool(_OURS.fullmatch(path.name)) for path in self._folder.glob("*.npz"))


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


def _digest(value: Any, known: _Known) -> str:
    """A digest of a value's content. Pickles will not do: they also record which objects are one.

    Tasks share large values, such as a log, so each object is read once.
    """
    if id(value) not in known:
        known[id(value)] = value, hashlib.sha256(_content(value, known)).hexdigest()
    return known[id(value)][1]


def _content(value: Any, known: _Known) -> bytes:
    if isinstance(value, str | int | float | range | np.generic | None):
        return repr(value).encode()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"{value.dtype}{value.shape}".encode() + value.tobytes()
    if isinstance(value, tuple | list):
        return repr([_digest(item, known) for item in value]).encode()
    if isinstance(value, Mapping):
        return _content(list(value.items()), known)
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}".encode()
    if hasattr(value, "__dict__"):
        return _content([type(value), vars(value)], known)
    raise TypeError(f"a task cannot hold a {type(value).__name__}; use dataclasses and arrays")
