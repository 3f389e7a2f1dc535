"""Labels: the text by which episodes, actions, observations and series are told apart."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.data.log_warnings import warn

Labels = NDArray[np.object_]

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0*")
_BLANK = ("", "nan", "NaN", "<NA>", "NaT")


def label(value: object) -> str:
    """A cell as a label, which is empty where the cell is blank.

    >>> label(1), label(1.0), label(" 1"), label("left"), label(float("nan"))
    ('1', '1', '1', 'left', '')
    """
    text = str(value).strip()
    if value is None or text in _BLANK:
        return ""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def labels(column: Any) -> Labels:
    """The `label` of each cell of a column."""
    if len(column) == 1:
        return np.array([label(value) for value in column], object)
    codes, values = pd.factorize(pd.Series(column))
    return np.array([*map(label, values), ""], object)[codes]  # A blank cell has the code −1.


def warn_of_similar_labels(names: Iterable[str], column: str) -> None:
    """Warn if two labels differ only in their case, their Unicode form or a last full stop."""
    first: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (other := first.setdefault(plain, name)) != name:
            warn(f"{other!r} and {name!r} in {column!r} count as different labels")
            return
