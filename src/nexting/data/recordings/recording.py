"""What all formats of recordings share: the open file, its damage, and its compression."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from nexting.data.channels import CHUNK_CELLS, Channels, check_overlap
from nexting.data.formats.table import row_ranges
from nexting.data.formats.text import check_expansion
from nexting.data.log_warnings import warn
from nexting.data.resampling import Samples
from nexting.errors import InputError

STALE_SECONDS = 5.0
"""A topic's first message may repeat an old value. If it is this old, it counts at the start."""

_PIECE_BYTES = 2**16
_CUT_EARLY = "it is cut short before its first whole block of samples"


class RecordingFile(NamedTuple):
    """A file to open, and what the user said of its time. `stack` closes what is put on it."""

    path: Path
    stack: ExitStack
    rate: float | None
    time: str | bool | None
    time_unit: float | None

    def refuse_choice_of_time(self) -> None:
        """For a format in which each channel has exactly one clock."""
        if self.time is not None:
            raise InputError("its channels have their own clocks; leave out --time and --no-time")

    def scratch_folder(self) -> Path:
        """A new temporary folder, since nothing may be written beside an input."""
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory()))

    def unpacked(self, unpack: Callable[[IO[bytes]], Any]) -> "RecordingFile":
        """A compressed file as a temporary plain one, without its last extension."""
        path = self.scratch_folder() / self.path.stem
        with self.path.open("rb") as packed, unpack(packed) as stream, path.open("wb") as plain:
            plain.writelines(limited_pieces(stream, self.path.stat().st_size))
        return self._replace(path=path)


class Recording(Channels):
    """The channels of one file. Any failure of its format's library becomes an `InputError`."""

    def groups(self, places: Mapping[str, int]) -> list[Iterator[Samples]]:
        check_overlap({name: [self.channel(name)] for name in places}, allows_pause=True)
        with library_errors():
            return list(map(_with_library_errors, super().groups(places)))

    def check_not_empty(self) -> None:
        if not self.channels and not self._long_arrays:
            raise self.no_channel("can be read")


def _with_library_errors(chunks: Iterator[Samples]) -> Iterator[Samples]:
    with library_errors():
        yield from chunks


def limited_pieces(stream: IO[bytes], packed_bytes: int) -> Iterator[bytes]:
    """What a decompressor gives, if it does not pass the limit. For formats that state no size."""
    n_bytes = 0
    while piece := stream.read(_PIECE_BYTES):
        n_bytes += len(piece)
        check_expansion(n_bytes, packed_bytes)
        yield piece


def chunk_ranges(n_rows: int, n_columns: int) -> Iterator[slice]:
    """The samples of each chunk."""
    return row_ranges(n_rows, CHUNK_CELLS // (n_columns + 1))


def check_beginning(start: bytes, kind: str, *magics: bytes) -> None:
    """Refuse a file that does not begin with one of its format's marks."""
    if start.startswith(magics):
        return
    if any(magic.startswith(start) for magic in magics):
        raise InputError(_CUT_EARLY)
    raise InputError(f"it is damaged, or not {kind}: it does not begin as that format does")


def tell_of_loss(path: Path, *, has_samples: bool, is_cut: bool, is_damaged: bool = False) -> None:
    """Warn of a file that is not whole, or refuse it if nothing can be recovered."""
    if is_cut and not has_samples:
        raise InputError(_CUT_EARLY)
    if is_damaged:
        warn(f"{path.name} is damaged; the parts that can be read are used")
    elif is_cut:
        warn(f"{path.name} is cut short; what comes before the cut is used")


@contextmanager
def library_errors() -> Iterator[None]:
    """Turn a library's failure on a file into an `InputError`. They raise errors of every type."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(error.strerror or str(error)) from error
    except Exception as error:
        raise InputError(f"it is damaged or cut short ({in_one_line(error)})") from error


def in_one_line(error: Exception) -> str:
    """A library's message, made short and printable."""
    text = "".join(filter(str.isprintable, " ".join(str(error).split())))
    return text[:160].rstrip(".") or type(error).__name__
