"""A file's bytes as text, in chunks of whole lines."""

import codecs
import io
import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from pandas.io.common import get_handle, infer_compression  # type: ignore[import-not-found]

from nexting.errors import InputError

MAX_LINE_CHARACTERS = 1_000_000

CHUNK_LINES = 20_000
_CHUNK_CHARACTERS = 4_000_000
_PIECE_CHARACTERS = 2**16
_DAMAGE = (
    EOFError, ImportError, OSError, RuntimeError, ValueError, lzma.LZMAError, tarfile.TarError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def open_bytes(path: str) -> Any:
    """Open a local file, or standard input for `-`."""
    try:
        return nullcontext(sys.stdin.buffer) if path == "-" else Path(path).expanduser().open("rb")
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(getattr(error, "strerror", None) or str(error)) from error


def fraction_read(stream: IO[bytes]) -> float:
    """How much of a file has been read. A pipe has no known end, and stays at 0."""
    try:
        return min(stream.tell() / os.fstat(stream.fileno()).st_size, 1.0)
    except (OSError, ZeroDivisionError):
        return 0.0


def suffix(path: str) -> str:
    """The extension that names the format: `.csv` for `a.CSV.gz`."""
    name = Path(path.lower())
    return Path(name.stem).suffix if infer_compression(name.name, "infer") else name.suffix


def decoded(stream: IO[bytes], encoding: str | None, errors: str = "strict") -> io.TextIOWrapper:
    """A stream as text, in which every kind of line end is a newline."""
    return io.TextIOWrapper(stream, codecs.lookup(encoding or "utf-8").name, errors)


def cleaned(text: str) -> str:
    """Text without byte-order marks, no-break spaces, or the NULs that a power cut leaves."""
    return text.replace("\0", "").replace("\ufeff", "").replace("\xa0", " ")


def chunks(stream: IO[bytes], path: str, encoding: str | None) -> Iterator[str]:
    """The text in chunks of whole lines. Only the file's last line may lack its newline."""
    pieces: list[str] = []
    pending, lines, done = "", 0, 0
    with _text(stream, path, encoding) as text:
        while piece := text.read(_PIECE_CHARACTERS):
            pending += cleaned(piece)
            if len(pending.partition("\n")[0]) > MAX_LINE_CHARACTERS:
                raise InputError(f"line {done + lines + 1} is {too_long()}")
            whole, newline, pending = pending.rpartition("\n")
            pieces.append(whole + newline)
            lines += pieces[-1].count("\n")
            if lines >= CHUNK_LINES or sum(map(len, pieces)) >= _CHUNK_CHARACTERS:
                yield "".join(pieces)
                pieces, lines, done = [], 0, done + lines
    if rest := "".join(pieces) + pending:
        yield rest


def too_long() -> str:
    """What to say of a line past the limit."""
    return f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters"


@contextmanager
def decoding(encoding: str | None) -> Iterator[None]:
    """Say what to do about text that is in another encoding."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"it is not {encoding or 'UTF-8'} text; name its encoding with --encoding, such as "
            "cp1252 or utf-16, or give a compressed or binary file its own extension"
        ) from error


@contextmanager
def _text(stream: IO[bytes], path: str, encoding: str | None) -> Iterator[IO[str]]:
    compression = infer_compression(Path(path.lower()).name, "infer")
    try:
        with get_handle(stream, "rb", compression=compression, is_text=False) as handles:
            text = decoded(handles.handle, encoding)
            try:
                with decoding(encoding):
                    yield text
            finally:
                if not text.closed:
                    text.detach()  # The stream is its opener's to close.
    except _DAMAGE as error:
        if compression is None or isinstance(error, InputError):
            raise
        raise InputError(
            f"it cannot be unpacked as {compression} ({error}); unpack what you can of it first, "
            "or mend its extension"
        ) from error
