"""CSV output. Users' text is escaped, so that a spreadsheet does not run it as a formula."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

import pandas as pd

from nexting.files import PathLike, whole_file

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> as_text("=SUM(A1)"), as_text("force"), as_text("-1.5")
    ("'=SUM(A1)", 'force', '-1.5')
    """
    if not cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return cell
    try:
        float(cell)
    except ValueError:
        return f"'{cell}"
    return cell


@contextmanager
def csv_file(path: PathLike) -> Iterator[IO[bytes]]:
    """As `whole_file`, and compressed if the name ends in `.gz`."""
    with whole_file(path) as stream:
        if str(path).lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0) as packed:
                yield cast("IO[bytes]", packed)
        else:
            yield stream


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write a table without its index, whole or not at all. Booleans are `true` and `false`."""
    text_columns = table.select_dtypes(exclude="number").columns
    shown = table.assign(**{name: table[name].map(_cell) for name in text_columns})
    with csv_file(path) as stream:
        shown.rename(columns=as_text).to_csv(stream, index=False, lineterminator="\n")


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return as_text(value) if isinstance(value, str) else value
