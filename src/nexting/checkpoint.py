"""The checkpoint file: a ZIP archive of one JSON document and its arrays.

The file ends with a SHA-256 checksum of all the bytes before it, stored as the archive's comment.
"""

import copy
import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nexting import checks, files
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.locks import Lock, locked

FORMAT_VERSION = 3
MAX_UNPACKED_BYTES = 8 * 2**30

_DOCUMENT = "checkpoint.json"
_MAX_DOCUMENT_BYTES = 64 * 2**20
_DTYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1", "float32": "<f4"}
_CHECKSUM_BYTES = 64

State = dict[str, Any]
"""What an object stores: JSON values, arrays, and further states."""


class Section:
    """A state read from a file. Nothing in it is trusted, so each getter checks what it returns."""

    def __init__(self, content: object, name: str = "state") -> None:
        if not isinstance(content, dict):
            raise InputError(f"{name} is not a section")
        self._content = content
        self._name = name

    def __contains__(self, key: str) -> bool:
        return self._content.get(key) is not None

    def value(self, key: str, kind: type | tuple[type, ...] = object) -> Any:
        """A value of the given type, for a constructor to check further."""
        if key not in self._content or not isinstance(self._content[key], kind):
            raise InputError(f"{self._name}.{key} is missing or of the wrong type")
        return self._content[key]

    def section(self, key: str) -> "Section":
        """A nested state."""
        return Section(self.value(key), f"{self._name}.{key}")

    def sections(self, key: str) -> list["Section"]:
        """A list of nested states."""
        return [Section(item, f"{self._name}.{key}") for item in self.value(key, list)]

    def integer(self, key: str, low: int = 0, high: int = 2**62) -> int:
        """A whole number from `low` to `high`."""
        return checks.whole_number(f"{self._name}.{key}", self.value(key), low, high)

    def array(
        self,
        key: str,
        shape: tuple[int | None, ...],
        dtype: DTypeLike = np.float64,
        *,
        low: float = -math.inf,
        high: float = math.inf,
        finite: bool = True,
    ) -> NDArray[Any]:
        """An array of the given shape, in which None stands for any length."""
        array: NDArray[Any] = self.value(key, np.ndarray)
        if array.dtype.kind in "iu":  # A file has these in 64 bits, but a snapshot may not.
            array = array.astype(np.int64, copy=False)
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if not fits or array.dtype != dtype:
            raise InputError(f"{self._name}.{key} is {array.dtype} {array.shape}, not {shape}")
        if finite:
            checks.finite(f"{self._name}.{key}", array, low, high)
        return array


USER_CLASSES: dict[str, type["Saveable"]] = {}
"""The classes defined outside the package that have their own kind, by module and name."""


class Saveable:
    """An object that `nexting.load` can restore, and that threads can share.

    Each method that reads or changes the learned state holds `_lock`.

    A checkpoint names its *kind*. For a class of the package, that is its public name. A user's
    subclass has the kind of its base class, unless it defines one of `_defining_members`.
    """

    _lock: Lock
    _checkpoint_files: Mapping[Path, bytes] = {}  # Where it was loaded or saved, with checksums
    _kind: ClassVar[str]
    _defining_members: ClassVar[tuple[str, ...]] = ("_state", "_restore")

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__module__.startswith("nexting."):
            cls._kind = cls.__name__
        elif any(member in vars(cls) for member in cls._defining_members):
            cls._kind = f"{cls.__module__}.{cls.__qualname__}"
            USER_CLASSES[cls._kind] = cls

    def __new__(cls, *_: Any, **__: Any) -> Self:
        instance = super().__new__(cls)
        instance._lock = Lock()
        return instance

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a checkpoint, whole or not at all. `nexting.load` continues from it exactly.

        It replaces a checkpoint or an empty file. To replace any other file, give `overwrite`.
        """
        files.check_outputs([files.any_checkpoint(path)], overwrite=overwrite)
        self._write_checkpoint(path, self._snapshot())

    def _write_checkpoint(self, path: PathLike, snapshot: State) -> None:
        write(path, self._kind, snapshot)
        self._note_checkpoint(path)

    def _note_checkpoint(self, path: PathLike) -> None:
        """Note that a file holds this model, so that a later run may save over it."""
        if (file := Path(path).resolve()).is_file():
            checksum = files.last_bytes(file, _CHECKSUM_BYTES)
            self._checkpoint_files = {**self._checkpoint_files, file: checksum}

    @locked
    def _snapshot(self) -> State:
        """A copy of the state. It can be written out while another thread goes on learning."""
        return copy.deepcopy(self._state())

    def _state(self) -> State:
        raise NotImplementedError

    @classmethod
    def _restore(cls, state: Section) -> Self:
        raise NotImplementedError


def write(path: PathLike, kind: str, state: Mapping[str, Any]) -> None:
    """Store a state. The same state always gives the same bytes."""
    arrays: list[NDArray[Any]] = []

    def to_json(value: NDArray[Any] | np.generic) -> object:
        """An array is stored separately, and the document only refers to it."""
        if isinstance(value, np.generic):
            return value.item()
        dtype = _DTYPES.get(value.dtype.name) or _DTYPES[value.dtype.kind]
        arrays.append(np.asarray(value, dtype, order="C"))
        return {"$array": len(arrays) - 1, "dtype": arrays[-1].dtype.str, "shape": value.shape}

    content = {"format": FORMAT_VERSION, "kind": kind, "state": state}
    document = json.dumps(content, default=to_json, indent=1).encode()
    _check_size(len(document), len(document) + sum(array.nbytes for array in arrays))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), document, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            member = zipfile.ZipInfo(f"arrays/{number}")
            archive.writestr(member, array.tobytes(), zipfile.ZIP_DEFLATED, compresslevel=1)
        archive.comment = bytes(_CHECKSUM_BYTES)  # A placeholder, which is replaced below.
    body = packed.getbuffer()[:-_CHECKSUM_BYTES]
    with files.whole_file(path) as stream:
        stream.write(body)
        stream.write(_checksum(body))


@contextmanager
def reading(path: PathLike) -> Iterator[tuple[int, str, State]]:
    """Yield a checkpoint's format, kind and state. An `InputError` gains the file's name."""
    try:
        content = _unpack(_verified_bytes(Path(path)))
        if (version := content.integer("format", 1)) > FORMAT_VERSION:
            raise InputError(f"it has format {version}; upgrade nexting to read it")
        yield version, content.value("kind", str), content.value("state", dict)
    except InputError as error:
        raise InputError(f"cannot load checkpoint {path}: {error}") from error


def is_checkpoint(path: PathLike) -> bool:
    """Whether a file has the form of a checkpoint. It may still be damaged."""
    if not Path(path).is_file() or not zipfile.is_zipfile(path):
        return False
    with suppress(zipfile.BadZipFile, ValueError), zipfile.ZipFile(path) as archive:
        return _DOCUMENT in archive.namelist()
    return False


def _verified_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            if stream.read(2) != b"PK":
                raise InputError("it is not a nexting checkpoint")
        _check_size(0, path.stat().st_size)
        packed = path.read_bytes()
    except OSError as error:
        raise InputError(error.strerror) from error
    if _checksum(memoryview(packed)[:-_CHECKSUM_BYTES]) != packed[-_CHECKSUM_BYTES:]:
        raise InputError("it is damaged: cut short, altered, or not written by nexting")
    return packed


def _unpack(packed: bytes) -> Section:
    def from_json(entry: dict[str, Any]) -> object:
        if "$array" not in entry:
            return entry
        if entry["dtype"] not in _DTYPES.values():
            raise InputError(f"it holds an array of type {entry['dtype']!r}")
        with archive.open(members.pop(f"arrays/{entry['$array']}")) as member:
            data = bytearray(member.read())
        return np.frombuffer(data, entry["dtype"]).reshape(entry["shape"])

    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            members = {member.filename: member for member in archive.infolist()}
            _check_size(members[_DOCUMENT].file_size, sum(m.file_size for m in members.values()))
            return Section(json.loads(archive.read(_DOCUMENT), object_hook=from_json), "checkpoint")
    except InputError:
        raise
    except (
        zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, OverflowError, RuntimeError,
        TypeError, ValueError,
    ) as error:  # fmt: skip
        raise InputError(f"it is damaged ({error})") from error


def _checksum(body: memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _check_size(document: int, total: int) -> None:
    for size, limit in ((document, _MAX_DOCUMENT_BYTES), (total, MAX_UNPACKED_BYTES)):
        if size > limit:
            raise InputError(f"{size:,} bytes unpacked is past the checkpoint limit of {limit:,}")
