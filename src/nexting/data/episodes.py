"""Columns of labels, and the rows on which an episode's label changes."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Bools
from nexting.data.cells import label


def labels(column: Any) -> NDArray[np.object_]:
    """Each entry as the text by which it is told apart, which is empty where it is missing."""
    if len(column) == 1:
        return np.array([label(value) or "" for value in column], object)
    codes, distinct = pd.factorize(pd.Series(column))
    return np.array([*(label(value) or "" for value in distinct), ""], object)[codes]


def episode_changes(episodes: NDArray[np.object_], previous: str) -> tuple[Bools, str]:
    """The rows whose label differs from the last one given, and the last label of all.

    >>> episode_changes(labels([1, 1, None, 2]), "1")
    (array([False, False, False,  True]), '2')
    """
    given = episodes != ""
    known = np.concatenate([np.array([previous], object), episodes[given]])
    changes = np.zeros(len(episodes), bool)
    changes[given] = (known[1:] != known[:-1]) & (known[:-1] != "")
    return changes, known[-1]
