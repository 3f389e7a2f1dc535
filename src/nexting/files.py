"""Files that are written: which may be replaced, and how each appears whole or not at all.

An output replaces only an earlier output of its kind, which is told by its content. A checkpoint
replaces only the one that its model was loaded from or saved to. `overwrite` lifts those two rules.
Nothing ever replaces an input, or is written inside an input folder.

Each command and each call lists its outputs for `check_outputs`, before any work.
"""

import csv
import errno
import gzip
import io
import os
import re
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO, NamedTuple, cast

from nexting.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

FORCE_HELP = "Replace files that are not earlier outputs of the same kind. Never an input."
FIGURE_MAKER = "nexting"
"""What our PNG files name as their software."""

_RENAME_WAITS = (0.01, 0.1, 0.5)  # seconds
_SAMPLE_BYTES = 2**23  # How much of an earlier table is read. The longest header fits.
_SAMPLE_LINES = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NOT_CSV = (
    ".bz2", ".json", ".jsonl", ".npy", ".npz", ".parquet", ".xls", ".xlsx", ".xz", ".zip", ".zst",
)  # fmt: skip
_TIME_UNIT = r"[nuµμm]?s(ec\w*)?|(nano|micro|milli)\w+|min\w*|h(rs?|ours?)?|d(ays?)?|w(eeks?)?"
_LENGTH = rf"\+?[\d.]+(e[+-]?\d+)?({_TIME_UNIT})?"
_PREDICTION_NAME = re.compile(rf"((@|\+| within ){_LENGTH}|:estimate|^alarm)$")
_PREDICTION_CELL = re.compile(r"(-?(\d+\.\d+|\d(\.\d+)?e[+-]?\d+|Infinity))?")


class OutputFile(NamedTuple):
    """A file that is to be written.

    Attributes:
        path: None if the user did not ask for this output.
        what: What it may replace, in words.
        may_replace: Whether a file that is already there is such a one.
    """

    flag: str
    path: PathLike | None
    what: str
    may_replace: Callable[[Path], bool]


def table(path: PathLike | None, is_header: Callable[[list[str]], bool], what: str) -> OutputFile:
    """A CSV file, whose kind is told by its column names."""
    return OutputFile("--out", path, what, lambda file: is_header(_first_rows(file)[0]))


def predictions(path: PathLike | None, names: Collection[str] = ()) -> OutputFile:
    """A CSV file of a time, if any, and of predictions. `names` are those that the user chose."""

    def is_output(column: str) -> bool:
        name = re.sub(":(low|high|surprise)$", "", column)
        return bool(_PREDICTION_NAME.search(name)) or name in map(as_text, names)

    def holds_predictions(file: Path) -> bool:
        header, *rows = _first_rows(file)
        first = int(len(header) > 1)  # The first of several columns may be the time.
        cells = [cell for row in rows for cell in row[first:]]
        has_names = bool(header) and all(map(is_output, header[first:]))
        return has_names and all(map(_PREDICTION_CELL.fullmatch, cells))

    return OutputFile("--out", path, "an earlier file of predictions", holds_predictions)


def report(path: PathLike | None) -> OutputFile:
    """The HTML page."""

    def is_report(file: Path) -> bool:
        is_page = _first_bytes(file, 15) == b"<!doctype html>"
        return is_page and b"Made by nexting" in last_bytes(file, 300)

    return OutputFile("--report", path, "an earlier report", is_report)


def figure(path: PathLike | None) -> OutputFile:
    """A PNG file."""

    def is_figure(file: Path) -> bool:
        head = _first_bytes(file, 300)
        return head.startswith(b"\x89PNG") and f"tEXtSoftware\0{FIGURE_MAKER}".encode() in head

    return OutputFile("--figure", path, "an earlier figure", is_figure)


def events(path: PathLike | None) -> OutputFile:
    """A file of JSON lines, which is added to."""

    def holds_events(file: Path) -> bool:
        return bool(re.match(rb'{.*"event": ?"(start|end)"', _first_bytes(file, _SAMPLE_BYTES)))

    return OutputFile("--events", path, "a file of events", holds_events)


def checkpoint(path: PathLike | None, checksums: Mapping[Path, bytes]) -> OutputFile:
    """The checkpoint of a run. `checksums` are those of the files that hold its model."""

    def holds_this_model(file: Path) -> bool:
        checksum = checksums.get(file.resolve())
        return checksum is not None and last_bytes(file, len(checksum)) == checksum

    what = "the checkpoint that this model was resumed from (--resume) or saved to"
    return OutputFile("--save", path, what, holds_this_model)


def any_checkpoint(path: PathLike) -> OutputFile:
    """What an object's `save` writes. In a ZIP archive, the first name begins at byte 30."""

    def is_checkpoint(file: Path) -> bool:
        start = _first_bytes(file, 45)
        return start.startswith(b"PK") and start[30:] == b"checkpoint.json"

    return OutputFile("save", path, "a checkpoint", is_checkpoint)


def check_outputs(
    outputs: Iterable[OutputFile],
    inputs: Iterable[PathLike | None] = (),
    *,
    overwrite: bool = False,
    makes_folders: bool = False,
) -> None:
    """Refuse outputs that cannot be written, or that would destroy another file.

    Args:
        inputs: The files and folders that are read; `-` is standard input.
        makes_folders: Whether the caller will make any folder that is missing.
    """
    asked = [(Path(output.path), output) for output in outputs if output.path is not None]
    flags: dict[Path, str] = {}
    for path, output in asked:
        if str(path) == "-":
            raise InputError(f"{output.flag} cannot go to standard output; name a file")
        try:
            check_writable(path, makes_folders=makes_folders)
        except (OSError, RuntimeError) as error:  # Its name is too long, or its links form a loop.
            raise InputError(f"cannot write {path}: {error}") from error
        if earlier := flags.get(path.resolve()):
            raise InputError(
                f"{earlier} and {output.flag} both name {path}; give each its own file"
            )
        flags[path.resolve()] = output.flag
    check_not_inputs([path for path, _ in asked], inputs)
    for path, output in asked:
        _check_suffix(output.flag, path)
        if not overwrite and would_destroy(output):
            raise InputError(
                f"cannot write {path}: a file is there, and it is not {output.what}; "
                "choose another name, or replace it with --force (overwrite=True)"
            )


def would_destroy(output: OutputFile) -> bool:
    """Whether an output's path holds something that it may not replace."""
    if output.path is None or not (path := Path(output.path)).is_file():
        return False
    try:
        return path.stat().st_size > 0 and not output.may_replace(path)
    except (OSError, EOFError, ValueError, csv.Error, zlib.error):
        return True


def check_not_inputs(paths: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse paths that are inputs, under any name, or that lie inside an input folder."""
    named = [Path("/dev/stdin" if one == "-" else one).expanduser() for one in inputs if one]
    read = {identity: source for source in named if (identity := _identity(source))}
    folders = {source.resolve(): source for source in read.values() if source.is_dir()}
    inside = (file for folder in folders.values() for file in folder.rglob("*"))
    read |= {identity: file for file in inside if (identity := _identity(file))}
    for path in (Path(path) for path in paths if path is not None):
        if (identity := _identity(path)) in read:
            source = read[identity]
            raise InputError(f"cannot write {path}: that would overwrite the input {source}")
        for parent in folders.keys() & Path(os.path.realpath(path)).parents:
            raise InputError(
                f"cannot write {path}: it is inside the input folder {folders[parent]}; "
                "name a place outside it"
            )


def check_writable(path: PathLike, *, makes_folders: bool = False) -> None:
    """Refuse a path at which no file can be written."""
    target = Path(path)
    folder = target.resolve().parent
    if makes_folders:
        folder = next(parent for parent in target.resolve().parents if parent.exists())
        if not folder.is_dir():
            raise InputError(f"cannot make the folder {target.parent}: {folder.name} is a file")
    if target.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied")
    if not is_device(target) and not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: permission denied in the folder {folder}")


def _check_suffix(flag: str, path: Path) -> None:
    if flag == "--out" and path.suffix.lower() in _NOT_CSV:
        raise InputError(f"cannot write {path}: --out writes CSV; end it in .csv or .csv.gz")
    if flag == "--figure" and path.suffix.lower() != ".png":
        raise InputError(f"cannot write {path}: --figure writes PNG; end it in .png")


def _identity(path: Path) -> tuple[int, int] | None:
    """What all the names of one file share. None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _first_bytes(path: Path, size: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(size)


def last_bytes(path: Path, size: int) -> bytes:
    """The end of a file."""
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - size, 0))
        return stream.read()


def _first_rows(path: Path) -> list[list[str]]:
    """The cells of a CSV file's first whole lines. There is always a header, perhaps empty."""
    with gzip.open(path) if _is_compressed(path) else path.open("rb") as stream:
        lines = stream.read(_SAMPLE_BYTES).rpartition(b"\n")[0]
    return list(islice(csv.reader(io.StringIO(lines.decode())), _SAMPLE_LINES)) or [[]]


def _is_compressed(path: PathLike) -> bool:
    return str(path).lower().endswith(".gz")


def is_closed_pipe(error: BaseException) -> bool:
    """Whether a write failed because the pipe's reader has gone. Windows reports that as EINVAL."""
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32")


def is_device(path: Path) -> bool:
    """Whether an output is a pipe or a device, which is written to and never replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def whole_file(path: PathLike) -> Iterator[BinaryIO]:
    """Write a temporary file beside `path`, and rename it to `path` once it is all on the disk.

    An unfinished file is deleted. A finished one never is: if it cannot be renamed, the error
    says where it is.
    """
    check_writable(path)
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


@contextmanager
def csv_file(path: PathLike) -> Iterator[IO[bytes]]:
    """As `whole_file`, and compressed if the name ends in `.gz`."""
    with whole_file(path) as stream:
        if _is_compressed(path):
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0) as packed:
                yield cast("IO[bytes]", packed)
        else:
            yield stream


def write_csv(frame: "pd.DataFrame", path: PathLike) -> None:
    """Write a table's `csv_text`, whole or not at all."""
    with csv_file(path) as stream:
        stream.write(csv_text(frame).encode())


def csv_text(frame: "pd.DataFrame") -> str:
    """A table without its index. Booleans are `true` and `false`."""

    def cell(value: object) -> object:
        if isinstance(value, bool):
            return str(value).lower()
        return as_text(value) if isinstance(value, str) else value

    text_columns = frame.select_dtypes(exclude="number").columns
    shown = frame.assign(**{name: frame[name].map(cell) for name in text_columns})
    return shown.rename(columns=as_text).to_csv(index=False, lineterminator="\n")


def as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> as_text("=SUM(A1)"), as_text("force"), as_text("-1.5")
    ("'=SUM(A1)", 'force', '-1.5')
    """
    if not cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return cell
    try:
        float(cell)
    except ValueError:
        return f"'{cell}"
    return cell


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
