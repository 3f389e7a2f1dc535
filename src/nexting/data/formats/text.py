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
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from nexting.data.formats import table
from nexting.data.formats.table import TableFile
from nexting.data.names import listed
from nexting.errors import InputError
from nexting.extras import require

MAX_LINE_CHARACTERS = 1_000_000
TOO_LONG = f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters"

_CHUNK_CHARACTERS = 4_000_000
_PIECE_CHARACTERS = 2**16
_ARCHIVE = re.compile(r"\.(tar(\.gz|\.bz2|\.xz)?|gz|bz2|xz|zip|zst)$", re.IGNORECASE)
_CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_BINARY_SHARE = 0.03  # Random bytes are 10% control bytes. A serial port's noise is far less.
_DAMAGE = (
    EOFError, OSError, RuntimeError, ValueError, lzma.LZMAError, tarfile.TarError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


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
    try:
        return min(stream.tell() / os.fstat(stream.fileno()).st_size, 1.0)
    except (OSError, ZeroDivisionError):
        return 0.0


def format_suffix(path: str) -> str:
    """The extension that names the format: `.csv` for `a.CSV.gz`."""
    return Path(without_archive_suffix(path)).suffix.lower()


def without_archive_suffix(path: str) -> str:
    """`a.csv` for `a.csv.gz`."""
    return _ARCHIVE.sub("", path)


def decoded(stream: IO[bytes], encoding: str | None, errors: str = "strict") -> io.TextIOWrapper:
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
        try:
            while piece := text.read(_PIECE_CHARACTERS):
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
        if len(unended.partition("\n")[0]) > MAX_LINE_CHARACTERS:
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
        with ExitStack() as stack:
            yield stack.enter_context(unpack(stream))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"it cannot be unpacked as {name} ({error}); unpack what you can of it first, "
            "or correct its extension"
        ) from error


def _only_file(names: list[str]) -> str:
    """The one file of an archive, apart from those that macOS adds."""
    files = [
        n for n in names if "__MACOSX" not in n and not Path(n).name.startswith(("._", ".DS_"))
    ]
    if len(files) != 1:
        raise InputError(f"it must hold one file, and holds {listed(files) or 'none'}; unpack it")
    return files[0]


def _unzip(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stream)
    return archive.open(_only_file([m.filename for m in archive.infolist() if not m.is_dir()]))


def _untar(stream: IO[bytes]) -> Any:
    archive = tarfile.open(fileobj=stream)  # noqa: SIM115  (It holds nothing but the stream.)
    return archive.extractfile(_only_file([member.name for member in archive if member.isfile()]))


def _unzstd(stream: IO[bytes]) -> Any:
    return io.BufferedReader(require("zstandard", "ros", "reading .zst").open(stream, "rb"))


_UNPACKERS: dict[str, tuple[str, Callable[[IO[bytes]], Any]]] = {
    "gz": ("gzip", gzip.open),
    "bz2": ("bzip2", bz2.open),
    "xz": ("xz", lzma.open),
    "zip": ("zip", _unzip),
    "tar": ("tar", _untar),
    "zst": ("Zstandard", _unzstd),
}
