"""One row at a time, on arrays that are made once, with kernel calls that are recorded once.

A row is *usual* if it has the keys of the row before, and each of its values is NaN or a number
like those that its column has held. It needs no decision in Python, which only copies the numbers
in and the outputs out. A kernel tests the numbers first. Any other row is declined with nothing
changed, and takes the general path of `Predictor.step`.
"""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from nexting.arrays import Floats, Ints
from nexting.call_sequence import CallSequence, StopCalls
from nexting.compiled import kernel
from nexting.data.decoding import RowDecoder
from nexting.data.log import ReadingState
from nexting.data.options import Request
from nexting.data.repeats import LearnedRows, episode_number, remember
from nexting.data.time import count_ticks
from nexting.data.values import N_USUAL_VALUES
from nexting.prediction.engine import Engine
from nexting.state import Records

_NO_ROW = -1  # As the number of keys, it declines every row.
_LARGEST = Request.max_magnitude


class SingleRows:
    """Passes single rows to an engine, with the same results as `Engine.advance`.

    Attributes:
        predicted: That of the last row. The next row overwrites it.
        outputs: Its one row of outputs.
        coming: The known values that the next tick gets.
    """

    def __init__(
        self,
        engine: Engine,
        learned: LearnedRows,
        pace: Records | None,
        outputs: Floats | float = np.nan,
    ) -> None:
        columns = engine.columns
        self.engine = engine
        self._learned = learned
        self._pace = pace
        self._values = np.zeros((1, len(columns.numeric)))
        self._set_values = _setter(self._values)
        self._as_read = np.zeros((1, len(columns.read)))
        self._set_as_read = _setter(self._as_read)
        self._times = np.zeros((1, 2))  # As `remember` takes them.
        self._set_times = _setter(self._times)
        self._ticks = np.ones(1, np.int64)
        self._rho = np.ones((1, len(engine.settings.questions)))
        self._notes: dict[bool, Callable[[], None]] = {}
        self._advances: dict[bool, Callable[[], None]] = {}
        self.starts = np.zeros(1, bool)
        self.coming = np.full((engine.reach, len(columns.known_places)), np.nan)
        self.predicted = engine.empty_rows(1)
        self.outputs: Floats = self.predicted.outputs[0]
        self.outputs[:] = outputs

        needs_python = columns.label_places or columns.actions or engine.reach
        self._has_usual_rows = engine.uses_only_kernels and not needs_python
        self._usual_values = np.full((len(columns.read), N_USUAL_VALUES), np.nan)
        self._usual_values[:, :2] = -np.inf, np.inf
        self._set_usual_values = _setter(self._usual_values)
        self._usual_steps: dict[bool, Callable[[], bool]] = {}
        self._n_keys = _NO_ROW
        self._output_numbers = self.outputs.data
        self._output_places = list(enumerate(engine.output_names))

    def prepare(self, learn: bool) -> None:
        """Record, and so compile, the calls for one row. Nothing changes."""
        engine = self.engine
        coming = self.coming if engine.reach else None

        def note() -> None:
            remember(self._learned, self._as_read, self._times, self.starts, learn)
            if self._pace is not None:
                count_ticks(self._pace, self._times[0, :1], self.starts, self._ticks)

        def fill(values: Floats = self._values) -> None:
            engine.fill(self.predicted, values, self.starts, self._rho, learn, coming)

        def test() -> None:
            _stop_unless_usual(self._as_read, self._usual_values)

        def usual_step() -> None:
            test()
            note()
            _stop_unless_one(self._ticks)
            fill(self._as_read)

        if self._has_usual_rows:
            self._usual_steps[learn] = CallSequence(usual_step).run
            self._is_unusual = CallSequence(test).run
        self._advances[learn] = CallSequence(fill) if engine.uses_only_kernels else fill
        self._notes[learn] = CallSequence(note)

    # The general path

    def note(
        self, values: Sequence[float], second: float, episode: str, starts: bool, learn: bool
    ) -> int:
        """Remember a row, set `starts`, and return the ticks since the row before."""
        if learn not in self._notes:
            self.prepare(learn)
        self._set_as_read(*values)
        self._set_clock(second, episode, starts)
        self._notes[learn]()
        return self._ticks.item()

    def take(self, values: Sequence[float], rho: Sequence[float] | None, learn: bool) -> None:
        """Take in the row that was noted, after any ticks that have no values."""
        ticks = self._ticks.item()
        for _ in range(ticks - 1):
            self._rho[0] = 1
            self.advance([math.nan] * len(values), False, None, learn)
        if ticks:
            self.advance(values, self.starts[0], rho, learn)

    def advance(
        self, values: Sequence[float], starts: bool, rho: Sequence[float] | None, learn: bool
    ) -> None:
        """Take in one tick."""
        if learn not in self._advances:
            self.prepare(learn)
        self._set_values(*values)
        self.starts[0] = starts
        if rho is not None:
            self._rho[0] = rho
        self._advances[learn]()

    def named_outputs(self) -> dict[str, float]:
        """`outputs`, by name."""
        outputs = {}
        for place, name in self._output_places:  # This is quicker than `zip`, or a comprehension.
            outputs[name] = self._output_numbers[place]
        return outputs

    def _set_clock(self, second: float, episode: str, starts: bool) -> None:
        self._set_times(second, episode_number(episode) if episode else 0.0)
        self.starts[0] = starts

    # Usual rows

    def expect(self, row: Mapping[Any, Any], decoder: RowDecoder, reading: ReadingState) -> None:
        """Let the next rows be usual if they are like this one, which took the general path."""
        if not self._has_usual_rows:
            return
        if reading.codes:
            self._set_usual_values(*reading.codes.usual_values(self.engine.columns.readings))
        keys = decoder.number_keys
        self._get_numbers = itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)
        self._other_keys = frozenset(row).difference(keys)
        self._n_keys = len(row)
        self._has_clock = decoder.moves_clock or reading.schema.time is not None
        self._decoder = decoder
        self._reading = reading
        self.starts[0] = False

    def expect_nothing(self) -> None:
        """Call this when anything else may change the decoder, the clock or the codes."""
        self._n_keys = _NO_ROW

    def step_if_usual(self, row: dict[Any, Any], learn: bool, line: int) -> bool:
        """Take in a row if it is usual, and return whether it was."""
        if len(row) != self._n_keys or (self._other_keys and not row.keys() >= self._other_keys):
            return False
        decoder = self._decoder
        try:
            numbers = self._get_numbers(row)
            self._set_as_read(*numbers)
            if decoder.markers and not decoder.markers.isdisjoint(numbers):
                return False
            run = self._usual_steps[learn]
        except (KeyError, OverflowError, TypeError, struct.error):
            return False
        if self._has_clock:
            if self._is_unusual():
                return False
            starts = decoder.starts(row, line)
            clock = self._reading.clock
            self._set_clock(clock.second, clock.episode, starts)
        if run():
            if self._is_unusual():
                return False
            self.take(self._as_read[0].tolist(), None, learn)  # The rate has changed.
        if codes := self._reading.codes:
            codes.n_rows += 1
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy records its calls again, because its arrays have other addresses."""
        return SingleRows, (self.engine, self._learned, self._pace, self.outputs)


def _setter(array: Floats) -> Callable[..., None]:
    """A function that fills an array with its arguments. It is quicker than NumPy's assignment."""
    return partial(struct.Struct(f"{array.size}d").pack_into, array.data, 0)


@kernel
def _stop_unless_usual(values: Floats, usual: Floats) -> None:
    """Each row of `usual` is one column's `Codes.usual_values`."""
    for i in range(len(usual)):
        value = values[0, i]
        is_usual = usual[i, 0] <= value <= usual[i, 1] or np.isnan(value)
        for k in range(2, 2 if is_usual else usual.shape[1]):
            is_usual |= value == usual[i, k]
        if not is_usual or abs(value) > _LARGEST:
            raise StopCalls


@kernel
def _stop_unless_one(ticks: Ints) -> None:
    if ticks[0] != 1:
        raise StopCalls
