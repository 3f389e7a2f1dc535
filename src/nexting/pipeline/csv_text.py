"""Predictions as CSV text. Every number reads back as the very float that was written."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from pydantic_core import to_json

from nexting.arrays import Floats
from nexting.files import as_text

_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_SIGNS_TO_LOOK_AT = (*',"\r\n\t=@', "\0 ", "\0+", "\0-")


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
    text = np.frombuffer(to_json(values.ravel().tolist())[1:-1] + b",", np.uint8).copy()
    width = values.shape[1]
    text[np.flatnonzero(text == ord(","))[width - 1 :: width]] = ord("\n")
    return text.tobytes()


def _are_plain(stamps: Sequence[str]) -> bool:
    """A quick test, on all the cells at once, that none needs quotes or might be a formula."""
    together = "\0" + "\0".join(stamps)
    return not any(sign in together for sign in _SIGNS_TO_LOOK_AT)


def _cell(text: str) -> str:
    text = as_text(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
