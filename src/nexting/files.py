"""Output files that appear whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nexting.errors import InputError

PathLike = str | os.PathLike[str]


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
    if not is_device(target) and not os.access(folder := target.resolve().parent, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied in the folder {folder}")
    for source in inputs:
        if target.exists() and Path(source).exists() and target.samefile(source):
            raise InputError(f"cannot write {path}: that would overwrite the input {source}")


@contextmanager
def whole_file(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once all is on the disk."""
    check_output(path)
    if is_device(Path(path)):
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            error.filename = error.filename or str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
