"""`open_log` gives any source as a `Log`, and `read_log` gives a whole log as a frame."""

import io
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import pandas as pd

from nexting.data.channel_log import ChannelLog, EpisodeFiles, ResampledTable, TableChannels
from nexting.data.channels import Channels, JoinedChannels
from nexting.data.formats import text
from nexting.data.formats.binary import WorkbookReader, open_feather, open_numpy, open_parquet
from nexting.data.formats.delimited import DelimitedReader, open_text
from nexting.data.formats.keyed import open_json
from nexting.data.formats.stream import ObjectStream, RowStream, TextStream
from nexting.data.formats.table import TableFile, TableReader, as_frame, frame_table, is_table
from nexting.data.frame_marks import Marks, marked_starts, without_held
from nexting.data.log import Log, ReadingState, StreamLog, TableLog, naming
from nexting.data.log_warnings import WarningCounter, handled_by, warn
from nexting.data.long_format import LongFile, LongStream
from nexting.data.names import listed, select_columns
from nexting.data.options import ReadOptions, Request, column_names
from nexting.data.recordings import is_recording, open_recording
from nexting.data.schema import SAMPLE_ROWS, Block, Schema
from nexting.data.stamps import UNITS
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.options import declared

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
                log = _resampled_if_asked(stack.enter_context(table), options, request, earlier)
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
            stream: RowStream = TextStream(_as_text(source, options, stack), inner[0], inner[1])
        else:
            stream = ObjectStream(source, inner[1])
        log = StreamLog(name, stream, *inner)
        if not options.series:
            return _resampled_if_asked(log, options, request, earlier)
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


def _resampled_if_asked(
    log: Log, options: ReadOptions, request: Request, earlier: ReadingState | None
) -> Log:
    return ResampledTable(log, options, request, earlier) if options.resample else log


@contextmanager
def _table_log(
    source: Any, options: ReadOptions, request: Request, earlier: ReadingState | None
) -> Iterator[Log]:
    warnings = WarningCounter()
    starts = None
    with ExitStack() as stack:
        if isinstance(source, str):
            table = stack.enter_context(open_table(source, options, request, warnings))
            is_file = source != STANDARD_INPUT and not Path(source).expanduser().is_fifo()
            is_short = table.sample.n_rows < SAMPLE_ROWS // 2
            if is_file and (request.targets or is_short):  # Only a model is worth a second pass.
                read_all = partial(_all_cells, source, options, request)
                table.sample = table.sample._replace(read_all=read_all)
        else:
            frame = as_frame(source, request.array_order)
            table = frame_table(without_held(frame, request.targets))
            starts = marked_starts(frame)
        log = TableLog(_name(source), table, warnings, options, request, earlier)
        log.marked_starts = starts
        log.most_rows = _most_rows(source, table)
        yield log


def _all_cells(path: str, options: ReadOptions, request: Request, schema: Schema) -> Iterator[Any]:
    with open_table(path, options, request, WarningCounter()) as table:
        yield from (chunk.columns for chunk in table.chunks(schema))


def _most_rows(source: Any, table: TableReader) -> int | None:
    """A row of plain text takes at least one byte for each column."""
    if not isinstance(source, str):
        return len(source)
    file = Path(source).expanduser()
    if isinstance(table, DelimitedReader) and text.without_archive_suffix(source) == source:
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
        with _table_log(source, *_before_resampling(options, request, None)) as table:
            return LongFile(table, options, stack, earlier.schema.numbers if earlier else ())
    return None


def _as_channels(path: str, options: ReadOptions, request: Request, stack: ExitStack) -> Channels:
    if channels := _own_channels(path, options, request, stack):
        return channels
    whole_table = Request(max_magnitude=request.max_magnitude)
    with _table_log(path, _for_channels(options), whole_table, None) as table:
        return TableChannels(table, stack)


def _column_names(path: str, options: ReadOptions) -> frozenset[str]:
    with ExitStack() as stack, naming(path), handled_by(lambda _: None):
        if is_recording(path) and (channels := _own_channels(path, options, Request(), stack)):
            return frozenset(channel.name for channel in channels.channels)
        table = stack.enter_context(open_table(path, options, Request(), WarningCounter()))
        return frozenset(name.casefold() for name in table.sample.header)


# The formats of tables. A new one is one reader, and one line here.

_FORMATS: dict[tuple[str, ...], Callable[[TableFile], TableReader]] = {
    (".jsonl", ".ndjson", ".json"): open_json,
    (".parquet", ".pq"): open_parquet,
    (".feather", ".arrow", ".ipc"): open_feather,
    (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"): WorkbookReader,
    (".npy", ".npz"): open_numpy,
}


@contextmanager
def open_table(
    path: str, options: ReadOptions, request: Request, warnings: WarningCounter
) -> Iterator[TableReader]:
    """Read as far as the sample. The extension names the format, and any other means delimited."""
    suffix = text.format_suffix(path)
    adapters = (adapter for suffixes, adapter in _FORMATS.items() if suffix in suffixes)
    adapter = open_parquet if Path(path).expanduser().is_dir() else next(adapters, open_text)
    if options.sheet is not None and adapter is not WorkbookReader:
        raise InputError("it is not a workbook, so it has no sheets; leave out --sheet")
    with ExitStack() as stack:
        yield adapter(
            TableFile(path, stack.enter_context(text.open_bytes(path)), options, request, warnings)
        )


# A whole log as a frame


def read_log(
    path: PathLike | Sequence[PathLike],
    *,
    time: str | Literal[False] | None = None,
    rate: float | None = None,
    episode: str | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    time_unit: str | None = None,
    header: int | None = None,
    sheet: str | int | None = None,
    time_format: str | None = None,
    resample: float | str | None = None,
    series: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read a recording as a robot, a logger or a spreadsheet saved it.

    Whatever is not given is decided from the first 1,000 rows. Anything irregular, such as missing
    values or uneven time, gives one `LogWarning` for each kind, with its count and first line.

    Args:
        path: A file in any format that the manual lists, or several. Files with the same columns
            follow one another. Others are joined on time.
        time: The time column, if it is not found by itself. False ignores every clock.
        rate: Rows a second. By default, measured from the time column.
        episode: A column whose every change starts an episode. It is kept even if it holds text.
        missing: A number or word that means that there is no value, or a list of them.
            With `"none"`, codes such as −9999 are kept.
        encoding: The encoding of text that is not UTF-8.
        delimiter: What separates cells: one sign, `"tab"`, or `"space"` for runs of spaces.
        decimal: `"."` reads `1,234` as 1234, and `","` as 1.234.
        day_first: Whether `03/04/2024` is 3 April.
        time_unit: The unit of a numeric time column, from `"ns"` to `"d"`.
        header: The line that names the columns, counted from 1; or 0 for none.
        sheet: A workbook's sheet, by name or by number from 1.
        time_format: The `strptime` format of the time column.
        resample: Make one row a tick from the latest samples: `"100Hz"`, or a period as `"10ms"`.
            A source with several clocks always is, by default at its fastest channel's rate.
        series: For long format: the column that names the signal on each row, or a list.
        exclude: Names or patterns of columns to leave out.
        columns: Names or patterns of the columns to load. By default, all.

    Returns:
        A frame that `Predictor.run` takes as it is: the time column, and every numeric column as
        float64 with NaN where a value is missing. A column with 2 to 32 labels keeps its text,
        and on and off are 1 and 0. Other text and empty columns are left out.
        `attrs["rate"]` is the rate in Hz or None, and `attrs["notes"]` says what was decided.
        `attrs["marks"]` tells a predictor where each file starts, and which values are only held.

    Raises:
        InputError: The file cannot be read, or could be read in two ways.
    """
    arguments = locals()
    options = ReadOptions(**{name: arguments[name] for name in declared(ReadOptions)})
    wanted = None if columns is None else column_names("columns", columns)
    request = Request(inputs=wanted, takes_labels=True, max_magnitude=math.inf)
    if (paths := as_paths(path)) is None:
        raise InputError(f"the log is a {type(path).__name__}; give a file's path")
    with open_as_file(paths, options, request) as log:
        schema = log.schema
        names = list(schema.numbers)
        if wanted is not None:
            names = select_columns(wanted, [*schema.numbers, *filter(None, [schema.time_name])])
        names = [name for name in schema.numbers if name in names and name not in schema.excluded]
        marks = Marks(schema.numbers, has_several_files=len(paths) > 1)
        blocks = map(marks.add, log.blocks_without_codes())
        frame = pd.concat([_frame(block, schema, names) for block in blocks], ignore_index=True)
    empty = [name for name in names if not frame[name].count()]
    for name in schema.labelled.keys() & set(names) - {*empty, *schema.labels}:
        empty += [name] if wanted is None and frame[name].nunique(dropna=False) == 1 else []
        texts = log.reading.labels.texts(name, frame[name].to_numpy())
        frame[name] = pd.Series(texts, dtype=np.dtype(object))
    empty.sort(key=names.index)
    if unused := [*(schema.text if wanted is None else ()), *empty]:
        warn(f"columns of text, or with no value, are left out: {listed(unused)}")
    frame = frame.drop(columns=empty)
    marks.put_on(frame)
    frame.attrs["rate"] = schema.rate
    frame.attrs["notes"] = "\n".join(log.notes())
    return frame


def _frame(block: Block, schema: Schema, names: list[str]) -> pd.DataFrame:
    """A block's columns, in the file's order."""
    places = {name: place for place, name in enumerate(schema.numbers)}
    columns: dict[str, Any] = {name: block.values[:, places[name]] for name in names}
    for name, labels in block.labels.items():
        columns[name] = pd.Series([label or None for label in labels], dtype=np.dtype(object))
    order = schema.places()
    if schema.time:
        columns[schema.time.name] = block.times
        order[schema.time.name] = order.get(schema.time.parts[-1], -1)
    return pd.DataFrame({name: columns[name] for name in sorted(columns, key=order.__getitem__)})
