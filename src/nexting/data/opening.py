"""`open_log` gives any source as a `Log`, and `read_log` gives a whole log as a frame."""

import io
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from nexting.data.channel_log import ChannelLog, ResampledTable
from nexting.data.channels import Channels, JoinedChannels
from nexting.data.formats import text
from nexting.data.formats.binary import open_feather, open_numpy, open_parquet, open_workbook
from nexting.data.formats.delimited import open_text
from nexting.data.formats.keyed import open_json
from nexting.data.formats.stream import ObjectStream, TextStream
from nexting.data.formats.table import FrameReader, TableFile, TableReader
from nexting.data.frames import (
    as_frame,
    frame_sample,
    is_table,
    marked_starts,
    put_marks,
    without_held,
)
from nexting.data.log import Log, Opening, ReadingState, StreamLog, TableLog, naming
from nexting.data.log_warnings import WarningCounter, handled_by, naming_warnings, warn
from nexting.data.long_format import LongFile, LongStream, TableChannels
from nexting.data.names import listed, select_columns
from nexting.data.options import ReadOptions, Request, column_names
from nexting.data.recordings import is_recording, open_recording
from nexting.data.schema import SAMPLE_ROWS, Block, Schema
from nexting.data.stamps import UNITS
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.options import declared

STANDARD_INPUT = "-"
_FRAME = "the frame"


@contextmanager
def open_log(
    source: Any,
    options: ReadOptions,
    request: Request = Request(),
    earlier: ReadingState | None = None,
    *,
    as_file: bool = False,
) -> Iterator[Log]:
    """Open a source, and decide how to read it.

    Args:
        source: A path; a list of paths; a frame; or, read live, `-` for standard input, an open
            stream of text or any iterable of rows.
        earlier: How the rows before these were read.
        as_file: Read standard input as a file is read, for a reader that can wait.
    """
    opening = Opening(earlier.completed(options) if earlier else options, request, earlier)
    paths = as_paths(source)
    with ExitStack() as stack:
        if paths is None:
            log = (_open_whole if is_table(source) else _open_live)(source, opening, stack)
        elif paths == [STANDARD_INPUT] and not as_file:
            log = _open_live(sys.stdin.buffer, opening, stack)
        elif len(paths) == 1:
            log = _open_whole(paths[0], opening, stack)
        else:
            log = _open_files(paths, opening, stack)
        yield log
        log.warnings.report()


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


def _open_live(source: Any, opening: Opening, stack: ExitStack) -> Log:
    is_text = hasattr(source, "readline")
    if not is_text and not isinstance(source, Iterable):
        raise InputError(
            f"the source is a {type(source).__name__}; give a path, a list of paths, a frame, "
            "an open text stream or an iterable of rows"
        )
    name = "standard input" if source is getattr(sys.stdin, "buffer", None) else "the stream"
    of_table = options, request, _ = opening.for_table()
    if isinstance(source, io.BufferedIOBase | io.RawIOBase):
        source = text.decoded(source, options.encoding, "replace")
        stack.callback(source.detach)  # Whoever opened the stream closes it.
    with naming(name):
        stream = TextStream(source, options, request) if is_text else ObjectStream(source, request)
        log = StreamLog(name, stream, of_table)
        if options.series:
            return ChannelLog(name, LongStream(log, opening), opening, is_live=True)
        return ResampledTable(log, opening) if options.resample else log


def _open_whole(source: Any, opening: Opening, stack: ExitStack) -> Log:
    """One file, or one frame. Its first rows are seen before any is used."""
    name = source if isinstance(source, str) else _FRAME
    with naming(name):
        if channels := _open_channels(source, opening, stack):
            return ChannelLog(name, channels, opening)
        table = _open_table(source, opening.for_table(), stack)
        return ResampledTable(table, opening) if opening.options.resample else table


def _open_channels(source: Any, opening: Opening, stack: ExitStack) -> Channels | None:
    """The channels of a source that has several clocks, or None for a plain table."""
    options = opening.options
    if isinstance(source, str) and is_recording(source):
        unit = UNITS[options.time_unit] if options.time_unit else None
        return stack.enter_context(open_recording(source, options.rate, options.time, unit))
    if options.series:
        with ExitStack() as of_table:
            return LongFile(_open_table(source, opening.for_channels(), of_table), opening, stack)
    return None


# Tables. A new format is one reader, and one line here.

_FORMATS: dict[tuple[str, ...], Callable[[TableFile], TableReader]] = {
    (".jsonl", ".ndjson", ".json"): open_json,
    (".parquet", ".pq"): open_parquet,
    (".feather", ".arrow", ".ipc"): open_feather,
    (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"): open_workbook,
    (".npy", ".npz"): open_numpy,
}


def _open_table(source: Any, opening: Opening, stack: ExitStack) -> Log:
    request = opening.request
    warnings = WarningCounter()
    if not isinstance(source, str):
        frame = as_frame(source, request.array_order)
        rows = without_held(frame, request.targets).reset_index(drop=True)
        whole = FrameReader.whole(rows, "a frame")
        whole.sample.read_all = frame_sample(rows).read_all
        whole.marked_starts = marked_starts(frame)
        return TableLog(_FRAME, whole, warnings, opening)
    table = stack.enter_context(_reader(source, opening, warnings))
    is_file = source != STANDARD_INPUT and not Path(source).expanduser().is_fifo()
    is_short = table.sample.n_rows < SAMPLE_ROWS // 2
    if is_file and (request.targets or is_short):  # Only a model is worth a second pass.
        table.sample.read_all = partial(_all_cells, source, opening)
    return TableLog(source, table, warnings, opening)


@contextmanager
def _reader(path: str, opening: Opening, warnings: WarningCounter) -> Iterator[TableReader]:
    """Read as far as the sample. The extension names the format, and any other means text."""
    suffix = Path(text.without_archive_suffix(path)).suffix.lower()
    fitting = (read for suffixes, read in _FORMATS.items() if suffix in suffixes)
    read = open_parquet if Path(path).expanduser().is_dir() else next(fitting, open_text)
    if opening.options.sheet is not None and read is not open_workbook:
        raise InputError("it is not a workbook, so it has no sheets; leave out --sheet")
    with text.open_bytes(path) as stream:
        yield read(TableFile(path, stream, opening.options, opening.request, warnings))


def _all_cells(path: str, opening: Opening, schema: Schema) -> Iterator[Any]:
    with _reader(path, opening, WarningCounter()) as table:
        yield from (chunk.columns for chunk in table.chunks(schema))


# Several files


def _open_files(paths: list[str], opening: Opening, stack: ExitStack) -> Log:
    """Files with the same columns follow one another. Others are joined on time."""
    if STANDARD_INPUT in paths:
        raise InputError("standard input cannot be read together with files")
    if len({_column_names(path, opening.options) for path in paths}) == 1:
        return _EpisodeFiles(paths, opening, stack)
    files = {}
    for name, path in zip(short_names(paths), paths, strict=True):
        with naming(path), ExitStack() as of_table:
            channels = _open_channels(path, opening._replace(earlier=None), stack)
            if channels is None:
                channels = TableChannels(_open_table(path, opening.for_channels(), of_table), stack)
        files[name] = channels
    with naming(" and ".join(paths)):
        return ChannelLog(" and ".join(paths), JoinedChannels(files), opening)


def _column_names(path: str, options: ReadOptions) -> frozenset[str]:
    opening = Opening(options, Request())
    with ExitStack() as stack, naming(path), handled_by(lambda _: None):
        if is_recording(path) and (channels := _open_channels(path, opening, stack)):
            return frozenset(channel.name for channel in channels.channels)
        table = stack.enter_context(_reader(path, opening, WarningCounter()))
        return frozenset(name.casefold() for name in table.sample.header)


class _EpisodeFiles(Log):
    """Each file starts an episode. The first one decides the columns and the rate."""

    def __init__(self, paths: list[str], opening: Opening, stack: ExitStack) -> None:
        first = self._file = _open_whole(paths[0], opening, stack)
        super().__init__(f"{first.name} and {len(paths) - 1} more", opening, first.warnings)
        self.description = f"{len(paths)} files as episodes; {first.description}"
        self.units = first.units
        self.reading = first.reading
        self._schema = first.schema
        self._paths = paths

    @property
    def schema(self) -> Schema:
        return self._schema

    def position(self, block: Block) -> str:
        return f"{self._file.position(block)} of {self._file.name}"

    def blocks(self) -> Iterator[Block]:
        yield from self._blocks_of_file(0)
        for number, path in enumerate(self._paths[1:], 1):
            for part in filter(None, (self.reading, self.reading.before_resampling)):
                part.clock.restart()
            opening = Opening(self._options, self._request, replace(self.reading, resampler=None))
            with ExitStack() as stack:
                self._file = _open_whole(path, opening, stack)
                self.reading = self._file.reading
                self.warnings = self._file.warnings
                yield from self._blocks_of_file(number)

    def _blocks_of_file(self, number: int) -> Iterator[Block]:
        order = pd.Index(self._file.schema.numbers).get_indexer(pd.Index(self._schema.numbers))
        for block in naming_warnings(self._file.name, self._file.blocks()):
            # A column that this file lacks has the place −1.
            values = np.column_stack([block.values, np.full(len(block.values), np.nan)])[:, order]
            held = None if block.held is None else block.held[:, order] & (order >= 0)
            progress = (number + block.progress) / len(self._paths)
            yield block._replace(values=values, held=held, progress=progress)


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
    with open_log(paths, options, request, as_file=True) as log:
        schema = log.schema
        names = list(schema.numbers)
        if wanted is not None:
            names = select_columns(wanted, [*schema.numbers, *filter(None, [schema.time_name])])
        names = [name for name in schema.numbers if name in names and name not in schema.excluded]
        pieces = []
        marks = []
        for block in log.blocks_without_codes():
            pieces.append(_frame(block, schema, names))
            marks.append((block.starts, block.held))
    frame = pd.concat(pieces, ignore_index=True)
    empty = [name for name in names if not frame[name].count()]
    for name in schema.labelled.keys() & set(names) - {*empty, *schema.labels}:
        empty += [name] if wanted is None and frame[name].nunique(dropna=False) == 1 else []
        texts = log.reading.labels.texts(name, frame[name].to_numpy())
        frame[name] = pd.Series(texts, dtype=np.dtype(object))
    empty.sort(key=names.index)
    if unused := [*(schema.text if wanted is None else ()), *empty]:
        warn(f"columns of text, or with no value, are left out: {listed(unused)}")
    frame = frame.drop(columns=empty)
    if len(paths) > 1 or log.reading.resampler:  # One plain table shows all by itself.
        put_marks(frame, marks, schema.numbers)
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
