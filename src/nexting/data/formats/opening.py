"""The table of formats. A new format is one adapter, and one line here."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nexting.data.formats import text
from nexting.data.formats.arrow import open_feather, open_parquet
from nexting.data.formats.delimited import DelimitedTable
from nexting.data.formats.json_rows import open_json
from nexting.data.formats.numpy_files import open_numpy
from nexting.data.formats.table import Source, Table
from nexting.data.formats.workbook import WorkbookTable
from nexting.data.log_warnings import WarningCounter
from nexting.data.options import ReadOptions, Request
from nexting.errors import InputError

_FORMATS: dict[tuple[str, ...], Callable[[Source], Table]] = {
    (".jsonl", ".ndjson", ".json"): open_json,
    (".parquet", ".pq"): open_parquet,
    (".feather", ".arrow", ".ipc"): open_feather,
    (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"): WorkbookTable,
    (".npy", ".npz"): open_numpy,
}


@contextmanager
def open_table(
    path: str, options: ReadOptions, request: Request, warnings: WarningCounter
) -> Iterator[Table]:
    """Read as far as the sample. The extension names the format, and any other means delimited."""
    suffix = text.format_suffix(path)
    adapters = (adapter for suffixes, adapter in _FORMATS.items() if suffix in suffixes)
    adapter = open_parquet if Path(path).expanduser().is_dir() else next(adapters, DelimitedTable)
    if options.sheet is not None and adapter is not WorkbookTable:
        raise InputError("it is not a workbook, so it has no sheets; leave out --sheet")
    with ExitStack() as stack:
        yield adapter(
            Source(path, stack.enter_context(text.open_bytes(path)), options, request, warnings)
        )
