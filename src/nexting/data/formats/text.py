"""A file's bytes as text."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from nexting.data.formats import table
from nexting.data.formats.table import TableFile
from nexting.data.names import listed
from nexting.errors import InputError
from nexting.extras import require

MAX_LINE_CHARACTERS = 1_000_000
TOO_LONG = f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters"

MAX_UNPACKED_BYTES = 500_000_000
MAX_EXPANSION = 100
"""A compressed file may hold `MAX_UNPACKED_BYTES`, or this many times its own size if that is more.

Real logs shrink to a tenth or so. The limit therefore lets a log of any length be streamed, while a
small file cannot take minutes or fill the memory.
"""

_READ_AHEAD = 2**18  # bytes that an unpacker may have taken but not yet used
_CHUNK_CHARACTERS = 4_000_000
_PIECE_CHARACTERS = 2**16
_ARCHIVE = re.compile(r"\.(tar(\.gz|\.bz2|\.xz)?|gz|bz2|xz|zip|zst)$", re.IGNORECASE)
_CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_BINARY_SHARE = 0.03  # Random bytes are 10% control bytes. A serial port's noise is far less.


def open_bytes(path: str) -> AbstractContextManager[IO[bytes]]:
    """Open a local file, or standard input for `-`."""
    if path == "-":
        return nullcontext(sys.stdin.buffer)
    try:
        file = Path(path).expanduser()
        return io.BytesIO() if file.is_dir() else file.open("rb")
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(getattr(error, "strerror", None) or str(error)) from error


def fraction_read(stream: IO[bytes]) -> float:
    """How much of a file has been read. A pipe has no known end, and stays at 0."""
    size = file_size(stream)
    return min(stream.tell() / size, 1.0) if size else 0.0


def file_size(stream: IO[bytes]) -> int:
    """The bytes in an open file, or 0 for a pipe."""
    try:
        return os.fstat(stream.fileno()).st_size if stream.seekable() else 0
    except OSError:
        return 0


def check_expansion(unpacked_bytes: int, file_bytes: int) -> None:
    """Refuse a compressed file that holds too much for its size."""
    if unpacked_bytes > max(MAX_UNPACKED_BYTES, MAX_EXPANSION * file_bytes):
        raise InputError(
            f"its {file_bytes / 1e6:,.1f} MB unpack to at least {unpacked_bytes / 1e6:,.0f} MB, "
            f"past the limit of {MAX_UNPACKED_BYTES / 1e6:,.0f} MB or {MAX_EXPANSION} times a "
            "file's size; if it is a real log, save it without compression"
        )


def check_zip(stream: IO[bytes]) -> None:
    """If a file is a zip archive, as .npz and most workbooks are, check its stated sizes."""
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_expansion(unpacked, file_size(stream))
    stream.seek(0)


def without_archive_suffix(path: str) -> str:
    """`a.csv` for `a.csv.gz`."""
    return _ARCHIVE.sub("", path)


def decoded(stream: Any, encoding: str | None, errors: str = "strict") -> io.TextIOWrapper:
    """A stream as text, in which every kind of line end is a newline."""
    return io.TextIOWrapper(stream, codecs.lookup(encoding or "utf-8").name, errors)


def cleaned(text: str) -> str:
    """Text without byte-order marks, no-break spaces, or the NULs that a power cut leaves."""
    return text.replace("\0", "").replace("\ufeff", "").replace("\xa0", " ")


def wrong_encoding(encoding: str | None) -> InputError:
    """The error for text that is in another encoding."""
    return InputError(
        f"it is not {encoding or 'UTF-8'} text; name its encoding with --encoding, "
        "such as cp1252 or utf-16"
    )


def pieces(source: TableFile) -> Iterator[str]:
    """The text, unpacked and cleaned, in pieces that may end anywhere."""
    encoding = source.options.encoding
    with _unpacked(source.stream, source.path) as stream:
        _check_not_binary(stream.peek(4096)[:4096], encoding)
        text = decoded(stream, encoding)
        size = file_size(source.stream) if _ARCHIVE.search(source.path) else 0
        n_characters = 0
        try:
            while piece := text.read(_PIECE_CHARACTERS):
                n_characters += len(piece)
                if size:
                    check_expansion(n_characters, size)
                if piece := cleaned(piece):
                    yield piece
        except UnicodeError as error:
            raise wrong_encoding(encoding) from error
        finally:
            if not text.closed:
                text.detach()  # Whoever opened the stream closes it.


def line_chunks(source: TableFile) -> Iterator[str]:
    """The text in chunks of whole lines. Only the file's last line may lack its newline."""
    parts: list[str] = []
    unended = ""
    lines_held = 0
    lines_given = 0
    for piece in pieces(source):
        unended += piece
        if len(unended) > MAX_LINE_CHARACTERS < len(unended.partition("\n")[0]):
            raise InputError(f"line {lines_given + lines_held + 1} is {TOO_LONG}")
        whole, newline, unended = unended.rpartition("\n")
        parts.append(whole + newline)
        lines_held += parts[-1].count("\n")
        if lines_held >= table.CHUNK_ROWS or sum(map(len, parts)) >= _CHUNK_CHARACTERS:
            yield "".join(parts)
            parts = []
            lines_given += lines_held
            lines_held = 0
    if rest := "".join(parts) + unended:
        yield rest


def _check_not_binary(start: bytes, encoding: str | None) -> None:
    is_wide = codecs.lookup(encoding or "utf-8").name.startswith(("utf-16", "utf-32"))
    if is_wide or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return
    if len(_CONTROL_BYTE.findall(start)) > max(_BINARY_SHARE * len(start), 2):
        raise InputError(
            "it is a binary file of an unknown kind; if it is in a format that the manual lists, "
            "or compressed, give it that format's extension"
        )


@contextmanager
def _unpacked(stream: IO[bytes], path: str) -> Iterator[Any]:
    archive = _ARCHIVE.search(path.lower())
    if archive is None:
        yield stream
        return
    name, unpack = _UNPACKERS[archive[1].partition(".")[0]]
    try:
        if size := file_size(stream):
            _check_first_bytes(stream, unpack, size)
        with unpack(stream) as unpacked:
            yield unpacked
    except InputError:
        raise
    except Exception as error:  # Each unpacker has its own kinds of error.
        raise InputError(
            f"it cannot be unpacked as {name} ({error}); unpack what you can of it first, "
            "or correct its extension"
        ) from error


def _check_first_bytes(stream: IO[bytes], unpack: Callable[[IO[bytes]], Any], size: int) -> None:
    """Unpack and discard for as long as the file expands too fast. Most stop after one piece.

    These formats state no size that can be trusted, and this is far quicker than reading the rows.
    """
    n_bytes = 0
    with unpack(stream) as unpacked:
        while piece := unpacked.read(_READ_AHEAD):
            n_bytes += len(piece)
            check_expansion(n_bytes, size)
            if stream.tell() > _READ_AHEAD + n_bytes / MAX_EXPANSION:
                break
    stream.seek(0)


def _only_file(names: list[str]) -> str:
    """The one file of an archive, apart from those that macOS adds."""
    files = [
        n for n in names if "__MACOSX" not in n and not Path(n).name.startswith(("._", ".DS_"))
    ]
    if len(files) != 1:
        raise InputError(f"it must hold one file, and holds {listed(files) or 'none'}; unpack it")
    return files[0]


def _unzip(stream: IO[bytes]) -> IO[bytes]:
    check_zip(stream)
    archive = zipfile.ZipFile(stream)
    return archive.open(_only_file([m.filename for m in archive.infolist() if not m.is_dir()]))


def _untar(stream: IO[bytes]) -> Any:
    archive = tarfile.open(fileobj=stream)  # noqa: SIM115  (It holds nothing but the stream.)
    names = []
    for member in archive:  # To list the next member, tarfile must unpack this one.
        check_expansion(member.offset_data + member.size, file_size(stream))
        names += [member.name] if member.isfile() else []
    return archive.extractfile(_only_file(names))


def _unzstd(stream: IO[bytes]) -> Any:
    zstandard = require("zstandard", "ros", "reading .zst")
    return io.BufferedReader(zstandard.open(stream, "rb", closefd=False))


_UNPACKERS: dict[str, tuple[str, Callable[[IO[bytes]], Any]]] = {
    "gz": ("gzip", gzip.open),
    "bz2": ("bzip2", bz2.open),
    "xz": ("xz", lzma.open),
    "zip": ("zip", _unzip),
    "tar": ("tar", _untar),
    "zst": ("Zstandard", _unzstd),
}
