"""The results of finished tasks, or *parts*, stored on disk so that a sweep can resume.

A part's file is named by a digest of everything that the part depends on.
"""

import hashlib
import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nexting import __version__
from nexting.errors import InputError
from nexting.files import PathLike, check_output, whole_file

Part = NDArray[Any] | Mapping[str, NDArray[Any]]

_UNNAMED = "arr_0"  # NumPy's name for an array that was saved without one.
_PART_FILE = re.compile(r"\.?[0-9a-f]{64}\.npz(\..*\.tmp)?")


class _Digested(NamedTuple):
    value: object  # Kept alive, so that Python does not give its id to another object.
    digest: str


_Known = dict[int, _Digested]  # By the object's id


class Parts:
    """A folder with one file for each finished task."""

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
        """Delete every part, including any that a killed process left half written."""
        for path in self._folder.iterdir():
            if _PART_FILE.fullmatch(path.name):
                path.unlink()

    def close(self) -> int:
        """Remove the folder if it is empty. Returns the number of parts left in it."""
        with suppress(OSError):
            self._folder.rmdir()
        return sum(bool(_PART_FILE.fullmatch(path.name)) for path in self._folder.glob("*.npz"))


def write_part(path: Path, part: Part) -> None:
    """Store a part, whole or not at all."""
    arrays: dict[str, Any] = dict(part) if isinstance(part, Mapping) else {_UNNAMED: part}
    with whole_file(path) as stream:
        np.savez(stream, **arrays)


def read_part(path: Path) -> Part | None:
    """A stored part, or None if it is missing or damaged."""
    try:
        with path.open("rb") as stream:
            arrays = dict(np.load(stream))
    except (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None
    return arrays.get(_UNNAMED, arrays) if arrays else None


def _digest(value: Any, known: _Known) -> str:
    """A digest of a value's content. A pickle's would also depend on which objects are identical.

    Tasks share large values, such as a log, so each object is read once.
    """
    if id(value) not in known:
        known[id(value)] = _Digested(value, hashlib.sha256(_content(value, known)).hexdigest())
    return known[id(value)].digest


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
