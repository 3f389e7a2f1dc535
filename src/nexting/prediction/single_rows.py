"""An engine's quick path for rows that come one at a time."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nexting.call_sequence import CallSequence
from nexting.prediction.engine import Engine


class SingleRows:
    """Gives the same results as `Engine.advance`, with arrays that are made only once.

    Attributes:
        outcome: That of the last row. The next row overwrites it.
        outputs: Its one row of outputs.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._values = np.zeros((1, len(engine.columns.numeric)))
        self._starts = np.zeros(1, bool)
        self._rho = np.ones((1, len(engine.settings.questions)))
        row_format = struct.Struct(f"{self._values.size}d")  # Quicker than NumPy's assignment.
        self._set_values = partial(row_format.pack_into, self._values.data, 0)
        self._sequences: dict[bool, Callable[[], None]] = {}
        self.outcome = engine.empty_rows(1)
        self.outputs = self.outcome.outputs[0]

    def advance(
        self, values: Sequence[float], starts: bool, rho: Sequence[float] | None, learn: bool
    ) -> None:
        """Take in one row. The arguments are one row of those of `Engine.advance`."""
        sequence = self._sequences.get(learn) or self.prepare(learn)
        self._set_values(*values)
        self._starts[0] = starts
        if rho is not None:
            self._rho[0] = rho
        sequence()

    def prepare(self, learn: bool) -> Callable[[], None]:
        """Record, and so compile, the calls for one row. The engine does not change."""
        engine = self._engine
        fill = partial(engine.fill, self.outcome, self._values, self._starts, self._rho, learn)
        self._sequences[learn] = CallSequence(fill) if engine.uses_only_kernels else fill
        return self._sequences[learn]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy records its calls again, because its arrays have other addresses."""
        return SingleRows, (self._engine,)
