"""`--out`: the predictions as CSV. Every number reads back as the very float that was written."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
from pydantic_core import to_json

from nexting.arrays import Floats
from nexting.files import as_text, csv_file, is_closed_pipe
from nexting.pipeline.outputs import Output, Run
from nexting.prediction.intake import Answers

STANDARD_OUTPUT = "-"

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_SIGNS_TO_LOOK_AT = (*',"\r\n\t=@', "\0 ", "\0+", "\0-")


def is_file(destination: object) -> bool:
    """Whether a destination is a path."""
    return isinstance(destination, str | os.PathLike) and destination != STANDARD_OUTPUT


class PredictionWriter(Output):
    """A stream gets each line at once. A file appears only when the run is finished.

    Attributes:
        reader_left: Whether a stream was closed by its reader. The streams then get no more.
    """

    def __init__(self, run: Run) -> None:
        self.reader_left = False
        self._run = run
        self._unfinished = ExitStack()
        self._files: list[IO[bytes]] = []
        self._streams = [_flushing(out) for out in run.job.out if not is_file(out)]

    def begin(self) -> None:
        job = self._run.job
        paths: list[Any] = list(filter(is_file, job.out))
        self._files = [self._unfinished.enter_context(csv_file(path)) for path in paths]
        engine = self._run.board.engine
        columns = enumerate(engine.settings.output_columns)
        self._places = [k for k, column in columns if job.surprise or column.field != "surprise"]
        names = [engine.output_names[place] for place in self._places]
        self._time = self._run.log.schema.time_name
        self._write(header([self._time, *names] if self._time else names))

    def add(self, answers: Answers) -> None:
        if not (self._files or self._streams):
            return
        values = answers.outputs
        if len(self._places) < values.shape[1]:
            values = values.take(self._places, axis=1)
        stamps = (answers.stamps or [""] * len(values)) if self._time else None
        self._write(lines(stamps, values))

    def finish(self) -> None:
        self._unfinished.close()

    def close(self) -> None:
        self._unfinished.__exit__(GeneratorExit, GeneratorExit(), None)  # Deletes their drafts.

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


def _flushing(stream: Any) -> Callable[[bytes], None]:
    if stream == STANDARD_OUTPUT:
        stream = getattr(sys.stdout, "buffer", sys.stdout)
    is_binary = isinstance(stream, io.BufferedIOBase | io.RawIOBase)
    is_text = not is_binary and hasattr(stream, "encoding")

    def write(text: bytes) -> None:
        stream.write(text.decode() if is_text else text)
        stream.flush()

    return write


def header(names: Iterable[str]) -> bytes:
    """The first line."""
    return (",".join(map(_cell, names)) + "\n").encode()


def lines(stamps: Sequence[str] | None, values: Floats) -> bytes:
    """A line for each row: its time as the log had it, if any, then its values. NaN is blank.

    >>> lines(["0,5", "1"], np.array([[0.1, np.nan], [1 / 3, 2.0]]))
    b'"0,5",0.1,\\n1,0.3333333333333333,2.0\\n'
    """
    if not len(values):
        return b""
    # A lone blank cell is quoted, or its row would be taken for an empty line.
    blank = b'""' if stamps is None and values.shape[1] == 1 else b""
    text = _numbers(values).replace(b"NaN", blank)
    if stamps is None:
        return text
    if not _are_plain(stamps):
        stamps = [_cell(stamp) for stamp in stamps]
    template = "%s," + text.decode().replace("\n", "\n%s,")
    return (template.removesuffix("%s,") % tuple(stamps)).encode()


def _numbers(values: Floats) -> bytes:
    """JSON's shortest exact digits come several times faster than `repr`'s."""
    cells = to_json(values.ravel().tolist())[1:-1]
    if len(values) == 1:
        return cells + b"\n"
    text = np.frombuffer(cells + b",", np.uint8).copy()
    width = values.shape[1]
    text[np.flatnonzero(text == ord(","))[width - 1 :: width]] = ord("\n")
    return text.tobytes()


def _are_plain(stamps: Sequence[str]) -> bool:
    """A quick test, on all the cells at once, that none needs quotes or might be a formula."""
    together = "\0" + "\0".join(stamps)
    return not any(map(together.__contains__, _SIGNS_TO_LOOK_AT))


def _cell(text: str) -> str:
    text = as_text(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
