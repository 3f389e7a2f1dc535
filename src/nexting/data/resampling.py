"""Causal resampling: samples at any times in, one row for each tick of an even clock out."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel, strict_helper
from nexting.data.time import GAP_FACTOR, GAP_STEPS, MAX_PACKET_SPACING
from nexting.errors import InputError

MAX_ROWS = 100_000_000
"""The most rows that resampling a file may make."""

MAX_ROWS_AT_ONCE = 1_000_000
"""The most rows that one step in the time of a live stream may make."""

_PIECE_CELLS = 2**19  # values in one piece of output
_MAX_TICK = 2.0**52  # ticks from the origin that float64 still counts exactly
_STAMP_ERROR = 2.5e-16  # relative error of the difference of two float64 stamps
_MAX_ROUNDED = 1e6  # seconds, and also ticks a second: beyond it, times are not rounded
_MIN_SLACK = 1e-9  # ticks by which a sample may miss a tick and still be on it
_MAX_SLACK = 0.25  # ticks
_SWAP_STEPS = 1.5  # usual steps by which a column may run back without a new episode
_MIN_STEP_WEIGHT = 1 / 256  # weight of one step in the usual step, so that it forgets

# The places in the clock, which is an array so that the kernel can update it.
_ORIGIN = 0  # seconds: the time of tick 0, or NaN before the first sample
_NEXT_TICK = 1  # the number of the first tick that has no row yet
_LATEST = 2  # seconds: the latest stamp
_STEP = 3  # seconds: the usual step between stamps
_STEPS_SEEN = 4  # samples so far that replaced an earlier one, up to 2
_EPISODE_START = 5  # seconds
_LAST_GAP = 6  # seconds: the last step if it was a long gap, else 0
_OPENS = 7  # 1 if the next row opens an episode
_LATE = 8  # samples so far that came after their tick's row was made
_CLOCK_SIZE = 9


class Samples(NamedTuple):
    """Samples of some columns that share their stamps.

    Attributes:
        seconds: `[sample]`. A sample whose stamp is NaN is skipped.
        values: `[sample, k]`. NaN means that the column has no sample at that time.
        columns: `[k]`, the place of each column in the resampled rows.
    """

    seconds: Floats
    values: Floats
    columns: Ints


class Ticks(NamedTuple):
    """Resampled rows: `seconds[row]`, `values[row, column]`, and where episodes start."""

    seconds: Floats
    values: Floats
    starts: Bools


class _Cells(NamedTuple):
    """Samples of any widths, in flat arrays. The first five have one entry a sample."""

    seconds: Floats
    starts: Bools
    first_value: Ints
    first_column: Ints
    width: Ints
    values: Floats
    columns: Ints


class Resampler:
    """Makes one row a tick, which holds each column's latest sample at or before that tick.

    Tick k is at `origin + k / rate`, where the origin is the first stamp. A column is NaN before
    its first sample. A row is made once a later stamp has come, and is never changed.

    No rows are made inside a long gap, and the row after it opens an episode. A long gap is a
    step of more than 10 ticks and more than 10 usual steps. The usual step is a moving average of
    the steps so far, each weighted by its length, so the steps inside a packet do not lower it.
    When time runs back, a new episode starts, with a new origin and no held values.

    Args:
        rate: Ticks a second.
        n_columns: The width of a row.
        step: The usual seconds between samples, if it is known beforehand.
        max_rows: The most rows to make, or None for a stream that has no end.

    >>> resampler = Resampler(rate=2, n_columns=1)
    >>> samples = Samples(np.array([0, 0.7, 1.6]), np.array([[1.0], [2], [3]]), np.array([0]))
    >>> [ticks.values[:, 0].tolist() for ticks in resampler.add(samples)]
    [[1.0, 1.0, 2.0, 2.0]]
    """

    def __init__(
        self,
        rate: float,
        n_columns: int,
        step: float | None = None,
        max_rows: int | None = MAX_ROWS,
    ) -> None:
        self.rate = checks.positive("the resampling rate", rate)
        self.n_columns = n_columns
        self._rows_left = math.inf if max_rows is None else max_rows
        self._max_rows = max_rows
        self._held = np.full(n_columns, np.nan)
        self._stamps = np.full(n_columns, -np.inf)
        self._clock = np.zeros(_CLOCK_SIZE)
        self._clock[_ORIGIN] = np.nan
        if step is not None:
            self._clock[_STEP] = checks.positive("step", step)
            self._clock[_STEPS_SEEN] = 2

    @property
    def late(self) -> int:
        """How many samples came after their tick's row was made. They count for the next row."""
        return int(self._clock[_LATE])

    def add(self, *parts: Samples, starts: Bools | None = None) -> Iterator[Ticks]:
        """Take in samples, and yield the rows that they finish, in pieces of bounded size.

        Use up the iterator before the next call.

        Args:
            parts: Each is taken in its own order. Several are interleaved by time.
            starts: For each sample, whether it is known to open an episode.
        """
        if not parts:
            return
        cells = _flatten(parts, starts, self.n_columns)
        rows = self._count_rows(cells)
        if self._max_rows is not None and rows > self._rows_left:
            raise _too_many_rows(self.rate, self._max_rows)
        if self._max_rows is None and rows > MAX_ROWS_AT_ONCE:
            raise InputError(
                f"one step in time would make {rows:,.0f} rows, past the limit of "
                f"{MAX_ROWS_AT_ONCE:,}; lower --resample, or give --time-unit"
            )
        self._rows_left -= rows
        piece_rows = max(_PIECE_CELLS // max(self.n_columns, 1), 1)
        sample = 0
        while sample < len(cells.seconds):
            ticks = self._empty_ticks(int(min(rows, piece_rows)))
            sample, made = _resample(
                cells, sample, self.rate, self._clock, self._held, self._stamps, ticks, True
            )
            rows -= made
            if made:
                yield ticks

    def finish(self) -> Iterator[Ticks]:
        """Yield the row of a tick that is exactly on the last stamp. More samples may follow."""
        clock = self._clock
        if math.isnan(clock[_ORIGIN]):
            return
        if clock[_NEXT_TICK] < _ticks_until(clock[_LATEST], clock[_ORIGIN], self.rate):
            seconds = np.array([_row_time(clock, self.rate)])
            starts = np.array([clock[_OPENS] == 1])
            clock[_NEXT_TICK] += 1
            clock[_OPENS] = 0
            yield Ticks(seconds, self._held[np.newaxis].copy(), starts)

    def state(self) -> State:
        """What a resumed run needs to make the same rows as an unbroken one."""
        return {
            "clock": self._clock.copy(),
            "held": self._held.copy(),
            "stamps": self._stamps.copy(),
        }

    def load_state(self, state: Section) -> None:
        """Continue from a stored state."""
        clock = state.array("clock", (_CLOCK_SIZE,), finite=False)
        held = state.array("held", (self.n_columns,), finite=False)
        stamps = state.array("stamps", (self.n_columns,), finite=False)
        checks.finite("the resampler's clock", clock[_NEXT_TICK:])
        if not math.isnan(clock[_ORIGIN]):
            with np.errstate(all="ignore"):
                reached = _ticks_until(clock[_LATEST], clock[_ORIGIN], self.rate)
            if not (0 <= reached <= _MAX_TICK and clock[_NEXT_TICK] in (reached - 1, reached)):
                raise InputError(f"the stored ticks are not those of {self.rate:g} Hz")
        self._clock[:] = clock
        self._held[:] = held
        self._stamps[:] = stamps

    def _count_rows(self, cells: _Cells) -> float:
        """The rows that the samples will finish, found on a copy of the state."""
        state = (self._clock.copy(), self._held.copy(), self._stamps.copy())
        return _resample(cells, 0, self.rate, *state, self._empty_ticks(0), False)[1]

    def _empty_ticks(self, rows: int) -> Ticks:
        return Ticks(np.empty(rows), np.empty((rows, self.n_columns)), np.empty(rows, bool))


def check_row_count(seconds: float, rate: float) -> None:
    """Refuse to resample this much time if that would make more than `MAX_ROWS` rows."""
    if seconds * rate > MAX_ROWS:
        raise _too_many_rows(rate, MAX_ROWS)


def _too_many_rows(rate: float, limit: int) -> InputError:
    return InputError(
        f"resampling at {rate:g} Hz would make more than the limit of {limit:,} rows; "
        "give --resample a lower rate, or check the unit of time"
    )


def _flatten(parts: Sequence[Samples], starts: Bools | None, n_columns: int) -> _Cells:
    """Check the parts, and put their samples in the order in which they are taken."""
    for part in parts:
        if part.values.shape != (len(part.seconds), len(part.columns)):
            raise ValueError(f"values of shape {part.values.shape} do not fit their stamps")
    columns = np.concatenate([part.columns for part in parts], dtype=np.int64)
    if len(columns) and not 0 <= columns.min() <= columns.max() < n_columns:
        raise ValueError(f"columns must be from 0 to {n_columns - 1}")
    seconds = np.concatenate([part.seconds for part in parts], dtype=np.float64)
    opens = np.zeros(len(seconds), bool)
    if starts is not None:
        opens[:] = starts
    values = np.concatenate([part.values.ravel() for part in parts], dtype=np.float64)
    lengths = [len(part.seconds) for part in parts]
    widths = np.array([len(part.columns) for part in parts], np.int64)
    width = widths.repeat(lengths)
    first_value = width.cumsum() - width
    first_column = (widths.cumsum() - widths).repeat(lengths)
    if len(parts) == 1:
        return _Cells(seconds, opens, first_value, first_column, width, values, columns)
    reached = np.concatenate([np.fmax.accumulate(part.seconds) for part in parts])
    order = np.argsort(reached, kind="stable")
    return _Cells(
        seconds[order],
        opens[order],
        first_value[order],
        first_column[order],
        width[order],
        values,
        columns,
    )


@strict_helper
def _row_time(clock: Floats, rate: float) -> float:
    """The next tick's time, in whole nanoseconds, and never before a sample that its row holds."""
    seconds = clock[_ORIGIN] + clock[_NEXT_TICK] / rate
    if abs(seconds) < _MAX_ROUNDED and rate < _MAX_ROUNDED:
        seconds = np.rint(seconds * 1e9) / 1e9
    return float(max(seconds, clock[_LATEST]))


@strict_helper
def _slack(seconds: float, origin: float, rate: float) -> float:
    """The ticks by which rounding may have moved a stamp."""
    size = max(abs(seconds), abs(origin)) + 2 * abs(seconds - origin)
    return min(_STAMP_ERROR * size * rate + _MIN_SLACK, _MAX_SLACK)


@strict_helper
def _ticks_before(seconds: float, origin: float, rate: float) -> float:
    """How many ticks are earlier than a stamp."""
    return float(np.ceil((seconds - origin) * rate - _slack(seconds, origin, rate)))


@strict_helper
def _ticks_until(seconds: float, origin: float, rate: float) -> float:
    """How many ticks are earlier than a stamp, or on it."""
    return float(np.floor((seconds - origin) * rate + _slack(seconds, origin, rate))) + 1


@strict_helper
def _is_gap(step: float, rate: float, clock: Floats) -> bool:
    """Whether a step forward is a long gap."""
    if step * rate <= GAP_FACTOR or step <= GAP_FACTOR * clock[_STEP]:
        return False
    episode = clock[_LATEST] - clock[_EPISODE_START]
    if step <= MAX_PACKET_SPACING and episode < step and clock[_LAST_GAP] == 0:
        return False  # The pause after a first packet.
    is_first_instant = (clock[_LATEST] - clock[_ORIGIN]) * rate < 1 and clock[_STEP] * rate < 0.5
    if clock[_STEPS_SEEN] < 2 or is_first_instant:  # The usual step is not known yet.
        return step * rate > MAX_ROWS
    return True


@strict_helper
def _learn_step(step: float, is_gap: bool, clock: Floats) -> None:
    """Move the usual step u by w (step − u), where w = step / (step + 10 u)."""
    if not is_gap:
        weight = max(step / (step + GAP_STEPS * clock[_STEP]), _MIN_STEP_WEIGHT)
        clock[_STEP] += weight * (step - clock[_STEP])
        clock[_LAST_GAP] = 0.0
        return
    if clock[_LAST_GAP] > 0:  # Two gaps in a row: the samples have become slower.
        clock[_STEP] = min(step, clock[_LAST_GAP])
    clock[_LAST_GAP] = step


@strict_helper
def _runs_back(cells: _Cells, sample: int, rate: float, clock: Floats, stamps: Floats) -> bool:
    """Whether the clock was set back. A sample that is only a little late does not show that."""
    seconds = cells.seconds[sample]
    if seconds >= clock[_LATEST]:
        return False
    step = max(clock[_STEP], 1 / rate)
    if clock[_LATEST] - seconds > max(GAP_FACTOR * step, MAX_PACKET_SPACING):
        return True
    for k in range(cells.width[sample]):
        column = cells.columns[cells.first_column[sample] + k]
        has_value = not math.isnan(cells.values[cells.first_value[sample] + k])
        if has_value and stamps[column] - seconds > _SWAP_STEPS * step:
            return True
    return False


@kernel
def _resample(
    cells: _Cells,
    first: int,
    rate: float,
    clock: Floats,
    held: Floats,
    stamps: Floats,
    out: Ticks,
    write: bool,
) -> tuple[int, float]:
    """Take samples from `first` on, until `out` is full. Without `write`, only count the rows.

    Returns the first sample that was not taken, and the number of rows.
    """
    made = 0.0
    for sample in range(first, len(cells.seconds)):
        seconds = cells.seconds[sample]
        if not math.isfinite(seconds):
            continue
        origin = clock[_ORIGIN]
        is_first = math.isnan(origin)
        step = seconds - clock[_LATEST]
        restarts = (
            is_first
            or cells.starts[sample]
            or (seconds - origin) * rate > _MAX_TICK
            or _runs_back(cells, sample, rate, clock, stamps)
        )
        is_gap = not restarts and _is_gap(step, rate, clock)

        # Make the rows that this sample finishes.
        if is_first:
            end = 0.0
        elif restarts or is_gap:
            end = _ticks_until(clock[_LATEST], origin, rate)
        else:
            end = _ticks_before(seconds, origin, rate)
        while write and clock[_NEXT_TICK] < end:
            row = int(made)
            if row == len(out.seconds):
                return sample, made
            out.seconds[row] = _row_time(clock, rate)
            out.starts[row] = clock[_OPENS] == 1
            for column in range(len(held)):
                out.values[row, column] = held[column]
            clock[_OPENS] = 0.0
            clock[_NEXT_TICK] += 1
            made += 1
        if clock[_NEXT_TICK] < end:
            made += end - clock[_NEXT_TICK]
            clock[_NEXT_TICK] = end

        # Move the clock.
        if restarts or is_gap:
            clock[_EPISODE_START] = seconds
            clock[_OPENS] = 0.0 if is_first else 1.0
        if restarts:
            clock[_ORIGIN] = seconds
            clock[_LATEST] = seconds
            clock[_NEXT_TICK] = 0.0
            for column in range(len(held)):
                held[column] = np.nan
                stamps[column] = -np.inf
        elif step > 0:
            clock[_LATEST] = seconds
            clock[_NEXT_TICK] = max(clock[_NEXT_TICK], _ticks_before(seconds, origin, rate))
            _learn_step(step, is_gap, clock)
        elif max(_ticks_before(seconds, origin, rate), 0.0) < clock[_NEXT_TICK]:
            clock[_LATE] += 1

        # Hold its values.
        replaces = False
        for k in range(cells.width[sample]):
            column = cells.columns[cells.first_column[sample] + k]
            value = cells.values[cells.first_value[sample] + k]
            if not math.isnan(value) and seconds >= stamps[column]:
                replaces |= -np.inf < stamps[column] < seconds
                held[column] = value
                stamps[column] = seconds
        if replaces:
            clock[_STEPS_SEEN] = min(clock[_STEPS_SEEN] + 1, 2.0)
    return len(cells.seconds), made
