"""A column of labels as numbers."""

import reprlib
import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nexting.arrays import Ints
from nexting.data.cells import warn_of_similar_labels
from nexting.errors import InputError
from nexting.networks.symbols import Names

MAX_LABELS = 1_000


class Labels:
    """Numbers a column's labels as they come, or refuses any that `known` lacks."""

    def __init__(self, column: str, known: Names | None) -> None:
        self.column = column
        self._fixed = known is not None
        self._codes = {name: code for code, name in enumerate(known or ())}
        self._blocks: list[NDArray[np.int16]] = []

    def add(self, labels: NDArray[np.object_], lines: Ints) -> None:
        """Take a block's labels, none of them blank."""
        places, spellings = pd.factorize(labels)
        kinds = [unicodedata.normalize("NFC", label) for label in spellings]
        for place, label in enumerate(kinds):
            if label not in self._codes:
                if self._fixed or len(self._codes) == MAX_LABELS:
                    raise self._refusal(label, lines[np.argmax(places == place)])
                self._codes[label] = len(self._codes)
        self._blocks.append(np.array([self._codes[label] for label in kinds], np.int16)[places])

    def finish(self) -> tuple[Names, NDArray[np.int16]]:
        """The names in an order that does not depend on the rows', and each row's number."""
        names = tuple(self._codes)
        if not self._fixed:
            names = tuple(sorted(names, key=_numerals_by_size))
            warn_of_similar_labels(names, self.column)
        order = np.array([names.index(name) for name in self._codes], np.int16)
        return names, order[np.concatenate(self._blocks)]

    def _refusal(self, label: str, line: int) -> InputError:
        found = f"line {line}: {self.column!r} is {reprlib.repr(label)}"
        if self._fixed:
            return InputError(f"{found}; the network knows only {reprlib.repr(list(self._codes))}")
        return InputError(
            f"{found}, past the limit of {MAX_LABELS:,} different labels; put measurements into "
            "bands first, or use nexting predict"
        )


def _numerals_by_size(name: str) -> tuple[int, str]:
    return len(name) if name.isdecimal() else 0, name
