"""Atomic output: a file is written completely, or is left as it was."""

import errno
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from nexting.errors import InputError

PathLike = str | os.PathLike[str]

_RENAME_WAITS = (0.01, 0.1, 0.5)  # seconds


def is_closed_pipe(error: BaseException) -> bool:
    """Whether a write failed because the pipe's reader has gone. Windows reports that as EINVAL."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32")


def is_device(path: Path) -> bool:
    """Whether an output is a pipe or a device, which is written to and never replaced."""
    return path.exists() and not path.is_file()


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that is one of the inputs."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")
    folder = target.resolve().parent
    if not is_device(target) and not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied in the folder {folder}")
    for source in inputs:
        if target.exists() and Path(source).exists() and target.samefile(source):
            raise InputError(f"cannot write {path}: that would overwrite the input {source}")


@contextmanager
def whole_file(path: PathLike) -> Iterator[BinaryIO]:
    """Write a temporary file beside `path`, and rename it to `path` once it is all on the disk.

    An unfinished file is deleted. A finished one never is: if it cannot be renamed, the error
    says where it is.
    """
    check_output(path)
    if is_device(Path(path)):
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
    except BaseException as error:
        temporary.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            error.filename = error.filename or str(path)
        raise
    with suppress(OSError):  # The target may be new, or its file system may have no permissions.
        shutil.copymode(target, temporary)
    try:
        _rename(temporary, target)
    except OSError as error:
        reason = (
            f"cannot replace {path}: {error.strerror}; the finished file is kept as {temporary}"
        )
        raise type(error)(error.errno, reason) from error
    _sync_folder(target.parent)


def _rename(temporary: Path, target: Path) -> None:
    """Windows refuses to replace a file that is open. Often it is open only for a moment."""
    for wait in _RENAME_WAITS:
        try:
            temporary.replace(target)
        except PermissionError:
            time.sleep(wait)
        else:
            return
    temporary.replace(target)


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some file systems cannot sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
