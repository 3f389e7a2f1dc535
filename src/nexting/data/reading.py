"""A log file, block by block or whole."""

import os
import reprlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO

import numpy as np
import pandas as pd

from nexting.checkpoint import Section, State
from nexting.data import source
from nexting.data.blocks import Block, to_block
from nexting.data.columns import decide_columns
from nexting.data.episodes import episode_changes, labels
from nexting.data.findings import Findings, warn
from nexting.data.formats import open_table
from nexting.data.log import Earlier, Log, listed, naming
from nexting.data.options import LogOptions
from nexting.data.roles import SAMPLE_ROWS, decide_roles
from nexting.data.stamps import irregularities
from nexting.errors import InputError
from nexting.files import PathLike


def read_log(
    path: PathLike,
    *,
    time: str | None = None,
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
) -> pd.DataFrame:
    """Read a sensor log as a logger or a spreadsheet saved it.

    Whatever is not given is decided from the first 1,000 rows. Anything odd, such as missing
    values or irregular time, gives one `LogWarning` for each kind, with its count and first line.

    Args:
        path: Delimited text or JSON Lines, compressed or not; or a Parquet, Excel or NumPy file.
        time: The time column, where its name or its dates do not give it away.
        rate: Rows a second, by which gaps are reported.
        episode: A column whose changes open episodes. It is kept even if it holds text.
        missing: A number or word that means "missing", or a list of them.
        encoding: The encoding of text that is not UTF-8.
        delimiter: What separates cells: one sign, `"tab"`, or `"space"` for runs of spaces.
        decimal: `"."` or `","`, to settle a number such as `1,234`.
        day_first: Whether the day comes first, to settle a date such as `03/04/2024`.
        time_unit: The unit of a numeric time column, from `"ns"` to `"d"`.
        header: The line that names the columns, counted from 1; or 0 for none.
        sheet: A workbook's sheet, by name or by number from 1.

    Returns:
        A frame that `Predictor.run` takes as it is: the time column, and every numeric column as
        float64 with NaN where a value is missing. Text and empty columns are left out.
        Its `attrs["notes"]` says what was decided, as `nexting inspect` does.

    Raises:
        InputError: The file cannot be read, or could be read in two ways.
    """
    options = LogOptions(
        time=time, rate=rate, episode=episode, missing=missing, encoding=encoding,
        delimiter=delimiter, decimal=decimal, day_first=day_first, time_unit=time_unit,
        header=header, sheet=sheet,
    )  # fmt: skip
    with open_log(path, options) as log:
        frame = pd.concat([block.frame for block in log.blocks()], ignore_index=True)
    empty = [name for name in log.columns if not frame[name].count()]
    if unused := log.text_columns + empty:
        warn(f"columns of text, or with no value, are left out: {listed(unused)}")
    frame = frame.drop(columns=empty)
    frame.attrs["notes"] = "\n".join(log.notes)
    return frame


@contextmanager
def open_log(
    path: PathLike, options: LogOptions, decided: State | Section | None = None
) -> Iterator["FileLog"]:
    """Open a log and decide how to read it, or read it as an earlier `state()` decided."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the log is a {type(path).__name__}; give a file's path")
    with ExitStack() as stack:
        with naming(str(path)):
            stream = stack.enter_context(source.open_bytes(os.fspath(path)))
            log = FileLog(stream, os.fspath(path), Earlier.of(options, decided))
        yield log
        log.findings.report()


class FileLog(Log):
    """An open log file."""

    def __init__(self, stream: IO[bytes], path: str, earlier: Earlier) -> None:
        options, self.findings, self._path = earlier.options, Findings(), path
        table = open_table(stream, path, options, self.findings)
        self.findings.place = table.place
        header = earlier.spelled(table.names)
        signals = earlier.roles.signals if earlier.roles else ()
        columns = decide_columns(header, table.units, table.sample, options, signals)
        if not columns.numbers and not columns.labels:
            row = reprlib.repr(table.sample[0] if table.sample else [])
            raise InputError(
                f"no signal holds plain numbers in rows such as {row} ({table.description}); "
                "if that layout is wrong, give --delimiter or --header"
            )
        if columns.time:
            columns.time.latest = earlier.latest
        frames = table.frames(columns)
        blocks = (to_block(raw, columns, options, self.findings) for raw in frames if len(raw))
        self._rest = (b._replace(done=source.fraction_read(stream)) for b in blocks if len(b.lines))
        self._head = deque[Block]()
        roles = decide_roles(
            self._first_rows(),
            time=columns.time.name if columns.time else None,
            episode=options.episode,
            rate=options.rate,
        )
        roles = replace(roles, signals=tuple(n for n in roles.signals if n not in columns.labels))
        super().__init__(table.description, header, columns, roles, earlier)
        self._second, self._episode = np.nan, ""

    def blocks(self) -> Iterator[Block]:
        """All the rows, once, in constant memory. The warnings follow the last of them."""
        rows = 0
        with naming(self._path):
            while block := self._head.popleft() if self._head else next(self._rest, None):
                block.frame.index = pd.RangeIndex(rows, rows := rows + len(block.lines))
                if self.roles.time in block.frame:
                    self._note_steps(block)
                yield block
        if (time := self._columns.time) and time.only_date:
            warn(f"{time.only_date!r} is read with the day first; if it is not, give --month-first")
        self.findings.forget("missing", rows)  # A column with no value at all is not a signal.
        self.findings.report()

    @np.errstate(over="ignore")
    def _note_steps(self, block: Block) -> None:
        seconds = self.roles.seconds(block.frame[self.roles.time])
        steps, self._second = np.diff(seconds, prepend=self._second), seconds[-1]
        if self.roles.episode:  # A clock may well start again with an episode.
            episodes = labels(block.frame[self.roles.episode])
            changes, self._episode = episode_changes(episodes, self._episode)
            steps[changes] = np.nan
        for (topic, what), odd in irregularities(steps, self.roles).items():
            self.findings.add_each(topic, what, block.lines[odd])

    def _first_rows(self) -> pd.DataFrame:
        for block in self._rest:
            self._head.append(block)
            if sum(len(block.lines) for block in self._head) >= SAMPLE_ROWS:
                break
        if not self._head:
            raise InputError("it holds no rows")
        return pd.concat([block.frame.iloc[:SAMPLE_ROWS] for block in self._head])
