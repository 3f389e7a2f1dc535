"""`open_log`: any source as a `Log`."""

import io
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from nexting.data.channel_log import ChannelLog
from nexting.data.channels import Channels, JoinedChannels, TableChannels
from nexting.data.durations import UNITS
from nexting.data.episode_files import EpisodeFiles
from nexting.data.formats import stream as streams
from nexting.data.formats import text
from nexting.data.formats.delimited import DelimitedTable
from nexting.data.formats.frames import as_frame, frame_table, is_table
from nexting.data.formats.opening import open_table
from nexting.data.formats.table import Table
from nexting.data.log import Log, naming
from nexting.data.log_warnings import WarningCounter, handled_by
from nexting.data.long_format import LongFile, LongStream
from nexting.data.options import ReadOptions, Request
from nexting.data.reading_state import ReadingState
from nexting.data.recordings import is_recording, open_recording
from nexting.data.resampled_log import ResampledTable
from nexting.data.stream_log import StreamLog
from nexting.data.table_log import TableLog
from nexting.errors import InputError

STANDARD_INPUT = "-"


@contextmanager
def open_log(
    source: Any,
    options: ReadOptions,
    request: Request = Request(),
    earlier: ReadingState | None = None,
) -> Iterator[Log]:
    """Open a source, and decide how to read it.

    Args:
        source: A path; a list of paths; a frame; or, read live, `-` for standard input, an open
            stream of text or any iterable of rows.
        earlier: How the rows before these were read.
    """
    options = earlier.completed(options) if earlier else options
    paths = as_paths(source)
    with ExitStack() as stack:
        if paths == [STANDARD_INPUT] or (paths is None and not is_table(source)):
            log = _open_live(
                sys.stdin.buffer if paths else source, options, request, earlier, stack
            )
        elif paths is None:
            log = stack.enter_context(open_whole(source, options, request, earlier))
        else:
            log = _open_files(paths, options, request, earlier, stack)
        yield log
        log.warnings.report()


def open_as_file(
    source: Any,
    options: ReadOptions,
    request: Request,
    earlier: ReadingState | None = None,
) -> AbstractContextManager[Log]:
    """As `open_log`, but standard input is read as a file is, by a reader that can wait."""
    if as_paths(source) != [STANDARD_INPUT]:
        return open_log(source, options, request, earlier)
    options = earlier.completed(options) if earlier else options
    return open_whole(STANDARD_INPUT, options, request, earlier)


def as_paths(source: Any) -> list[str] | None:
    """The paths that a source names, or None if it is rows."""
    if isinstance(source, str | os.PathLike):
        return [os.fspath(source)]
    is_list = isinstance(source, list | tuple) and len(source) > 0
    if is_list and all(isinstance(item, str | os.PathLike) for item in source):
        return [os.fspath(item) for item in source]
    return None


def short_names(paths: Sequence[str]) -> list[str]:
    """A distinct name for each file: its own without extensions, and its folders' where needed."""
    files = [Path(path).expanduser().absolute() for path in paths]
    stems = [text.without_archive_suffix(file.name).rsplit(".", 1)[0] for file in files]
    for names in (stems, [file.name for file in files]):
        for depth in range(max(len(file.parts) for file in files)):
            pairs = zip(files, names, strict=True)
            chosen = ["_".join([*f.parts[1:-1][::-1][:depth][::-1], name]) for f, name in pairs]
            if len(set(chosen)) == len(chosen):
                return chosen
    raise InputError("a file is named twice; name each once")


@contextmanager
def open_whole(
    source: Any, options: ReadOptions, request: Request, earlier: ReadingState | None
) -> Iterator[Log]:
    """One file, or one frame. Its first rows are seen before any is used."""
    name = _name(source)
    with ExitStack() as stack:
        with naming(name):
            log: Log
            if channels := _own_channels(source, options, request, stack, earlier):
                log = ChannelLog(name, channels, options, request, earlier)
            else:
                table = _table_log(source, *_before_resampling(options, request, earlier))
                log = _resampled_if_asked(stack.enter_context(table), options, earlier)
        yield log


def _open_files(
    paths: list[str],
    options: ReadOptions,
    request: Request,
    earlier: ReadingState | None,
    stack: ExitStack,
) -> Log:
    def open_file(path: str, before: ReadingState | None) -> Any:
        return open_whole(path, options, request, before)

    if STANDARD_INPUT in paths:
        raise InputError("standard input cannot be read together with files")
    if len(paths) == 1:
        return stack.enter_context(open_whole(paths[0], options, request, earlier))
    if len({_column_names(path, options) for path in paths}) == 1:
        return EpisodeFiles(stack.enter_context(open_file(paths[0], earlier)), paths[1:], open_file)
    files = {}
    for name, path in zip(short_names(paths), paths, strict=True):
        with naming(path):
            files[name] = _as_channels(path, options, request, stack)
    with naming(" and ".join(paths)):
        return ChannelLog(" and ".join(paths), JoinedChannels(files), options, request, earlier)


def _open_live(
    source: Any,
    options: ReadOptions,
    request: Request,
    earlier: ReadingState | None,
    stack: ExitStack,
) -> Log:
    is_stream = hasattr(source, "readline")
    if not is_stream and not isinstance(source, Iterable):
        raise InputError(
            f"the source is a {type(source).__name__}; give a path, a list of paths, a frame, "
            "an open text stream or an iterable of rows"
        )
    name = "standard input" if source is getattr(sys.stdin, "buffer", None) else "the stream"
    inner = _before_resampling(options, request, earlier)
    with naming(name):
        if is_stream:
            lines = streams.numbered_lines(_as_text(source, options, stack))
            stream = streams.open_text_stream(lines, inner[0], inner[1])
        else:
            stream = streams.open_object_stream(source, inner[1])
        log = StreamLog(name, stream, *inner)
        if not options.series:
            return _resampled_if_asked(log, options, earlier)
        channels = LongStream(log, options, request)
        return ChannelLog(name, channels, options, request, earlier, is_live=True)


def _as_text(stream: IO[Any], options: ReadOptions, stack: ExitStack) -> IO[str]:
    if not isinstance(stream, io.BufferedIOBase | io.RawIOBase):
        return stream
    decoded = text.decoded(stream, options.encoding, "replace")
    stack.callback(decoded.detach)  # Whoever opened the stream closes it.
    return decoded


def _name(source: Any) -> str:
    return source if isinstance(source, str) else "the frame"


def _before_resampling(
    options: ReadOptions, request: Request, earlier: ReadingState | None
) -> tuple[ReadOptions, Request, ReadingState | None]:
    """The arguments for reading the table itself, whose columns or rate may not be the log's."""
    if options.series:
        return _for_channels(options), Request(max_magnitude=request.max_magnitude), None
    if options.resample:
        return replace(options, rate=None), request, earlier and earlier.before_resampling
    return options, request, earlier


def _for_channels(options: ReadOptions) -> ReadOptions:
    if options.time is False:
        raise InputError("its signals are joined on time, so --no-time cannot be used")
    return replace(options, rate=None, exclude=None)


def _resampled_if_asked(log: Log, options: ReadOptions, earlier: ReadingState | None) -> Log:
    return ResampledTable(log, options, earlier) if options.resample else log


@contextmanager
def _table_log(
    source: Any, options: ReadOptions, request: Request, earlier: ReadingState | None
) -> Iterator[Log]:
    warnings = WarningCounter()
    with ExitStack() as stack:
        if isinstance(source, str):
            table = stack.enter_context(open_table(source, options, request, warnings))
        else:
            table = frame_table(as_frame(source, request.array_order))
        log = TableLog(_name(source), table, warnings, options, request, earlier)
        log.most_rows = _most_rows(source, table)
        yield log


def _most_rows(source: Any, table: Table) -> int | None:
    """A row of plain text takes at least one byte for each column."""
    if not isinstance(source, str):
        return len(source)
    file = Path(source).expanduser()
    if isinstance(table, DelimitedTable) and text.without_archive_suffix(source) == source:
        return file.stat().st_size // len(table.sample.header) if file.is_file() else None
    return None


def _own_channels(
    source: Any,
    options: ReadOptions,
    request: Request,
    stack: ExitStack,
    earlier: ReadingState | None = None,
) -> Channels | None:
    """The channels of a source that has several clocks, or None for a plain table."""
    if isinstance(source, str) and is_recording(source):
        unit = UNITS[options.time_unit] if options.time_unit else None
        recording = open_recording(source, rate=options.rate, time=options.time, time_unit=unit)
        return stack.enter_context(recording)
    if options.series:
        scratch = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with _table_log(source, *_before_resampling(options, request, None)) as table:
            return LongFile(table, options, scratch, earlier.schema.numbers if earlier else ())
    return None


def _as_channels(path: str, options: ReadOptions, request: Request, stack: ExitStack) -> Channels:
    if channels := _own_channels(path, options, request, stack):
        return channels
    whole_table = Request(max_magnitude=request.max_magnitude)
    return TableChannels(partial(_table_log, path, _for_channels(options), whole_table, None))


def _column_names(path: str, options: ReadOptions) -> frozenset[str]:
    with ExitStack() as stack, naming(path), handled_by(lambda _: None):
        if is_recording(path) and (channels := _own_channels(path, options, Request(), stack)):
            return frozenset(channel.name for channel in channels.channels)
        table = stack.enter_context(open_table(path, options, Request(), WarningCounter()))
        return frozenset(name.casefold() for name in table.sample.header)
