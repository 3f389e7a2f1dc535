"""Where the predictions go: CSV files, and open streams."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import numpy as np

from nexting.arrays import Floats
from nexting.files import PathLike, csv_file, is_closed_pipe
from nexting.pipeline import csv_text

STANDARD_OUTPUT = "-"

Destination = PathLike | IO[str] | IO[bytes]


def is_file(destination: object) -> bool:
    """Whether a destination is a path."""
    return isinstance(destination, str | os.PathLike) and destination != STANDARD_OUTPUT


class CsvWriter:
    """Writes a header, and then a line for each row: its time, if any, and its outputs.

    Attributes:
        reader_left: Whether a stream was closed by its reader. The streams then get no more.
    """

    def __init__(
        self, files: Sequence[IO[bytes]], streams: Sequence[Callable[[bytes], None]]
    ) -> None:
        self.reader_left = False
        self._files = files
        self._streams = streams
        self._has_time = False
        self._places: list[int] | None = None

    def begin(self, time: str | None, names: Sequence[str], written: Sequence[str]) -> None:
        """Write the header. Of the outputs `names`, only the columns `written` are kept."""
        self._has_time = time is not None
        if len(written) < len(names):
            kept = set(written)
            self._places = [place for place, name in enumerate(names) if name in kept]
        self._write(csv_text.header([time, *written] if time else written))

    def add(self, outputs: Floats, stamps: Sequence[str] | None) -> None:
        """Write the next rows."""
        if not (self._files or self._streams):
            return
        if self._places is not None:
            outputs = np.take(outputs, self._places, axis=1)
        times = (stamps or [""] * len(outputs)) if self._has_time else None
        self._write(csv_text.lines(times, outputs))

    def _write(self, text: bytes) -> None:
        for file in self._files:
            file.write(text)
        try:
            for write in self._streams:
                write(text)
        except OSError as error:
            if not is_closed_pipe(error):
                raise
            self._streams = []
            self.reader_left = True


@contextmanager
def open_writer(destinations: Sequence[Destination]) -> Iterator[CsvWriter]:
    """A stream gets each line at once. A file appears only if the `with` block ends well."""
    with ExitStack() as stack:
        files = []
        streams = []
        for destination in destinations:
            if isinstance(destination, str | os.PathLike) and is_file(destination):
                files.append(stack.enter_context(csv_file(destination)))
            elif destination == STANDARD_OUTPUT:
                streams.append(_flushing(getattr(sys.stdout, "buffer", sys.stdout)))
            else:
                streams.append(_flushing(destination))
        yield CsvWriter(files, streams)


def _flushing(stream: Any) -> Callable[[bytes], None]:
    is_text = not isinstance(stream, io.BufferedIOBase | io.RawIOBase) and hasattr(
        stream, "encoding"
    )

    def write(text: bytes) -> None:
        stream.write(text.decode() if is_text else text)
        stream.flush()

    return write
