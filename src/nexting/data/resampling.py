"""Causal resampling: samples at any times in, one row for each tick of an even clock out.

Files, pipes and frames all pass through the one kernel here. It decides how long a sample is held,
and which values of a row are only held.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pandas.util import hash_array

from nexting import checks
from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import kernel, strict_helper
from nexting.data.time import GAP_STEPS, MAX_PACKET_SPACING, longest_step
from nexting.errors import InputError
from nexting.state import ANY_FLOAT, Records, records, restore, scratch, stored

MAX_ROWS = 100_000_000
"""The most rows that resampling a file may make."""

MAX_ROWS_AT_ONCE = 1_000_000
"""The most rows that one step in the time of a live stream may make."""

CALENDAR = 1e8
"""Seconds. A larger stamp tells the date, so two clocks do not reach it by chance."""

NO_COLUMNS = np.empty(0, np.int64)
"""For `Samples` whose values are not yet those of a row."""

_PIECE_CELLS = 2**19  # values in one piece of output
_RECENT_SAMPLES = 4096  # A later log may begin with this many that were taken before.
_RECENT_BATCHES = 32  # They are hashed for a checkpoint, while a live stream waits.
_END = math.inf  # a stamp that says that no more samples have come


class Samples(NamedTuple):
    """Samples of some columns that share their stamps.

    Attributes:
        seconds: `[sample]`. A sample whose stamp is NaN is skipped.
        values: `[sample, k]`. NaN says that the column has no value from then on.
        columns: `[k]`, the place of each column in the resampled rows.
        is_sparse: Whether a NaN may also be a blank: the sample is of other columns only.
        resets: How often the source's clock was reset before these samples.
    """

    seconds: Floats
    values: Floats
    columns: Ints
    is_sparse: bool = False
    resets: int = 0

    def rows(self, rows: Any) -> "Samples":
        return self._replace(seconds=self.seconds[rows], values=self.values[rows])

    def after(self, earlier: "Samples | None") -> "Samples":
        """These samples, with some earlier ones of the same columns in front."""
        if earlier is None or not len(earlier.seconds):
            return self
        seconds = np.concatenate([earlier.seconds, self.seconds])
        return self._replace(seconds=seconds, values=np.concatenate([earlier.values, self.values]))


class Ticks(NamedTuple):
    """Resampled rows.

    Attributes:
        values: `[row, column]`, with NaN where a column has no sample that is young enough.
        starts: The rows that start episodes.
        held: `[row, column]`, the values that only repeat an older sample, and so are no evidence.
    """

    seconds: Floats
    values: Floats
    starts: Bools
    held: Bools


class Resampler:
    """Makes one row a tick, which holds each column's latest sample at or before that tick.

    Tick k is at `origin + k / rate`, where the origin is the first stamp. A row is made once a
    later stamp has come, and is never changed. No rows are made inside a long gap, and the row
    after it opens an episode. When time runs back, a new episode starts, with a new origin and no
    held values.

    Args:
        rate: Ticks a second.
        n_columns: The width of a row.
        is_live: Whether the samples may never end, so that only the rows of one step are limited.

    Attributes:
        skips_overlap: Whether to leave out the samples with which a resumed log overlaps the
            earlier one. The rows then go on exactly as in one log.

    >>> resampler = Resampler(rate=2, n_columns=1)
    >>> samples = Samples(np.array([0, 0.7, 1.6]), np.array([[1.0], [2], [3]]), np.array([0]))
    >>> [ticks.values[:, 0].tolist() for ticks in resampler.add(samples)]
    [[1.0, 1.0, 2.0, 2.0]]
    """

    def __init__(self, rate: float, n_columns: int, is_live: bool = False) -> None:
        self.rate = checks.positive("the resampling rate", rate)
        self.n_columns = n_columns
        self._is_live = is_live
        self._n_rows = 0
        self._resets = 0
        self._has_begun = False
        self.skips_overlap = False
        self._earlier_hashes = np.empty(0, np.int64)
        self._recent: deque[_Cells] = deque(maxlen=_RECENT_BATCHES)
        self._clock = _clock()
        self._columns = _columns(n_columns)

    @property
    def late(self) -> int:
        """How many samples came after their tick's row was made. They count for the next row."""
        return int(self._clock["late"][0])

    def add(self, *parts: Samples, starts: Bools | None = None) -> Iterator[Ticks]:
        """Take in samples, and yield the rows that they finish, in pieces of bounded size.

        Use up the iterator before the next call.

        Args:
            parts: Each is taken in its own order. Several are interleaved by time.
            starts: For each sample, whether it is known to open an episode.
        """
        if not any(len(part.seconds) for part in parts):
            return
        cells = _interleaved(parts, starts, self.n_columns)
        cells.starts[0] |= parts[0].resets != self._resets
        self._resets = parts[0].resets
        if not self._has_begun and (stamps := cells.seconds[~np.isnan(cells.seconds)]).size:
            cells = self._without_overlap(cells) if self.skips_overlap else cells
            self._begin(stamps[0])
        if len(cells.seconds) >= _RECENT_SAMPLES:
            self._recent.clear()
        self._recent.append(cells)
        yield from self._ticks(cells)

    def finish(self) -> Iterator[Ticks]:
        """Yield the row of a tick that is exactly on the last stamp. More samples may follow."""
        cells = _interleaved([Samples(np.zeros(1), np.empty((1, 0)), NO_COLUMNS)], None, 0)
        cells.seconds[0] = _END
        return self._ticks(cells)

    def state(self) -> State:
        """What a resumed run needs to make the same rows as an unbroken one."""
        hashes = np.concatenate([self._earlier_hashes, *map(_hashes, self._recent)])
        parts = {"clock": self._clock.copy(), "columns": self._columns.copy()}
        return stored(parts) | {"recent": hashes[-_RECENT_SAMPLES:]}

    def load_state(self, state: Section) -> None:
        restore({"clock": self._clock, "columns": self._columns}, state)
        if "recent" in state:
            self._earlier_hashes = state.array("recent", (None,), np.int64)
        clock = self._clock[0]
        if not math.isnan(clock["origin"]):
            with np.errstate(all="ignore"):
                reached = _ticks_until(clock["latest"], clock["origin"], self.rate)
            if not (abs(reached) <= _MAX_TICK and clock["next_tick"] in (reached - 1, reached)):
                raise InputError(f"the stored ticks are not those of {self.rate:g} Hz")

    def _without_overlap(self, cells: "_Cells") -> "_Cells":
        """Leave out the first samples, if they are the last ones taken and new ones follow."""
        hashes = _hashes(cells.rows(slice(_RECENT_SAMPLES)))
        n_taken = int(np.isin(hashes, self._earlier_hashes).argmin())
        if n_taken and self._earlier_hashes[-1] in hashes[:n_taken]:
            return cells.rows(slice(n_taken, None))
        return cells

    def _begin(self, stamp: float) -> None:
        """A log that overlaps the earlier one keeps its ticks, so that its old rows are known."""
        clock = self._clock[0]
        if stamp != clock["first_stamp"]:
            are_dates = stamp > CALENDAR and clock["origin"] > CALENDAR  # False with no origin.
            overlaps = are_dates or stamp >= clock["origin"]
            clock["first_origin"] = clock["origin"] if overlaps else stamp
            clock["first_stamp"] = stamp
        clock["keeps_ticks"] = True
        self._has_begun = True

    def _ticks(self, cells: "_Cells") -> Iterator[Ticks]:
        most_rows = max(_PIECE_CELLS // max(self.n_columns, 1), 1)
        room = min(len(cells.seconds) + 1, most_rows)
        sample = 0
        while sample < len(cells.seconds):
            values = np.empty((room, self.n_columns))
            out = Ticks(np.empty(room), values, np.empty(room, bool), np.empty_like(values, bool))
            sample, made, due = _resample(cells, sample, self.rate, self._clock, self._columns, out)
            self._n_rows += made
            self._check_length(made, due)
            room = int(min(max(2 * room, due), most_rows))
            if made:
                yield Ticks._make(array[:made] for array in out)

    def _check_length(self, made: int, due: float) -> None:
        if not self._is_live:
            check_row_count(self._n_rows + due, self.rate)
        elif made + due > MAX_ROWS_AT_ONCE:
            raise InputError(
                f"one step in time would make {made + due:,.0f} rows, past the limit of "
                f"{MAX_ROWS_AT_ONCE:,}; lower --resample, or give --time-unit"
            )


def check_row_count(n_rows: float, rate: float) -> None:
    """Refuse to make more than `MAX_ROWS` rows."""
    if n_rows > MAX_ROWS:
        raise InputError(
            f"resampling at {rate:g} Hz would make more than the limit of {MAX_ROWS:,} rows; "
            "give --resample a lower rate, or check the unit of time"
        )


class _Cells(NamedTuple):
    """Samples of any widths, in flat arrays. All but the last two have one entry a sample."""

    seconds: Floats
    starts: Bools
    is_sparse: Bools
    first_value: Ints
    first_column: Ints
    width: Ints
    values: Floats
    columns: Ints

    def rows(self, rows: slice) -> "_Cells":
        return _Cells._make([*(array[rows] for array in self[:-2]), self.values, self.columns])


def _hashes(cells: _Cells) -> Ints:
    """A hash of the stamp, the columns and the values of each of the last samples."""
    cells = cells.rows(slice(-_RECENT_SAMPLES, None))
    sample = np.arange(len(cells.width)).repeat(cells.width)
    place = np.arange(len(sample)) - (cells.width.cumsum() - cells.width)[sample]
    values = np.nan_to_num(cells.values[cells.first_value[sample] + place], nan=math.pi)
    columns = cells.columns[cells.first_column[sample] + place]
    hashes = hash_array(cells.seconds)
    np.add.at(hashes, sample, hash_array(hash_array(values) + columns.astype(np.uint64)))
    return np.asarray(hashes).view(np.int64)


def _interleaved(parts: Sequence[Samples], starts: Bools | None, n_columns: int) -> _Cells:
    """Check the parts, and put their samples in the order in which they are taken."""
    for part in parts:
        if part.values.shape != (len(part.seconds), len(part.columns)):
            raise ValueError(f"values of shape {part.values.shape} do not fit their stamps")
    columns = np.concatenate([part.columns for part in parts], dtype=np.int64)
    if len(columns) and not 0 <= columns.min() <= columns.max() < n_columns:
        raise ValueError(f"columns must be from 0 to {n_columns - 1}")
    seconds = np.concatenate([part.seconds for part in parts], dtype=np.float64)
    seconds[np.isinf(seconds)] = np.nan
    opens = np.zeros(len(seconds), bool)
    if starts is not None:
        opens[:] = starts
    values = np.concatenate([part.values.ravel() for part in parts], dtype=np.float64)
    lengths = [len(part.seconds) for part in parts]
    is_sparse = np.array([part.is_sparse for part in parts]).repeat(lengths)
    widths = np.array([len(part.columns) for part in parts], np.int64)
    width = widths.repeat(lengths)
    first_value = width.cumsum() - width
    first_column = (widths.cumsum() - widths).repeat(lengths)
    by_sample: list[Any] = [seconds, opens, is_sparse, first_value, first_column, width]
    if len(parts) > 1:
        reached = np.concatenate([np.fmax.accumulate(part.seconds) for part in parts])
        order = np.argsort(reached, kind="stable")
        by_sample = [array[order] for array in by_sample]
    return _Cells._make([*by_sample, values, columns])


# A column: its latest sample, and how long that is held

_N_STEPS = 16  # recent steps from which a column's clock is judged
_FEWEST_ALIKE = 4  # steps that can show an even clock
_SLOW = 1.25  # ticks. A column with a longer usual step is slow.
_JITTER = 1.5  # usual steps. Up to this age, a column that is not slow has only missed its tick.
_DUE = 0.9  # of a column's last step. From this age on, a blank stands where a value should be.
_DENSE = 5  # samples for each run of blanks, in a column that is meant to have a value on each row


def _columns(n_columns: int) -> Records:
    columns = records(
        n_columns,
        value=ANY_FLOAT,
        stamp=ANY_FLOAT,
        is_new=bool,  # Whether no row has shown this sample yet.
        last_step=float,
        new_step=float,  # The longest step to any sample that no row has shown.
        steps=(float, _N_STEPS),  # A ring of the last `new_step`s.
        n_steps=np.int64,
        other_value=ANY_FLOAT,  # The value before the last change.
        n_samples=np.int64,
        n_repeats=np.int64,  # Samples that equal the one before.
        n_returns=np.int64,  # Samples that equal `other_value`.
        n_blank_runs=np.int64,
        is_blank=bool,
        is_lost=bool,  # Whether the present run of blanks stands for lost values.
        usual_step=float,  # It is measured only when a sample is held.
        is_even=bool,
        n_steps_measured=np.int64,  # `n_steps` at that time.
        sorted_steps=(scratch(), _N_STEPS),
    )
    columns["value"] = np.nan
    columns["stamp"] = -np.inf
    return columns


@strict_helper
def _forget(column: Any) -> None:
    column.value = np.nan
    column.stamp = -np.inf
    column.is_new = False
    column.last_step = 0.0
    column.new_step = 0.0
    column.n_steps = 0
    column.n_steps_measured = 0
    column.usual_step = 0.0
    column.is_even = False
    column.n_samples = 0
    column.n_repeats = 0
    column.n_returns = 0
    column.n_blank_runs = 0


@strict_helper
def _take_sample(column: Any, seconds: float, value: float) -> None:
    if column.n_samples == 0:
        column.other_value = np.nan
    elif value == column.value:
        column.n_repeats += 1
    else:
        column.n_returns += value == column.other_value
        column.other_value = column.value
    if -np.inf < column.stamp < seconds:
        column.last_step = seconds - column.stamp
        column.new_step = max(column.new_step, column.last_step)
    column.n_samples += 1
    column.value = value
    column.stamp = seconds
    column.is_new = True
    column.is_blank = False


@strict_helper
def _take_blank(column: Any, seconds: float, others_begin: bool) -> None:
    """A blank is no sample. But a column that has a value on nearly every row is then missing.

    Args:
        others_begin: Whether a column that was blank has a value here, as when sources take turns.
    """
    if not column.is_blank:
        column.is_blank = True
        column.is_lost = not others_begin and _DENSE * column.n_blank_runs < column.n_samples
        column.n_blank_runs += 1
    if column.is_lost and seconds - column.stamp >= _DUE * column.last_step > 0:
        column.value = np.nan


@strict_helper
def _is_switch(column: Any) -> bool:
    """Whether the values show that only changes are reported: they go back, and do not repeat."""
    often_returns = column.n_returns >= max(2, column.n_samples / 4)
    return bool(often_returns and 10 * column.n_repeats <= column.n_returns)


@strict_helper
def _usual_step(column: Any) -> tuple[float, bool]:
    """The column's usual step, and whether its clock is even.

    It is the median of the recent steps, each weighted by its length, so that the steps inside a
    packet do not count. The longest one or two are left out, since they may be dropouts.
    """
    steps = column.sorted_steps
    n_steps = min(column.n_steps, _N_STEPS)
    for i in range(n_steps):
        j = i
        while j > 0 and steps[j - 1] > column.steps[i]:
            steps[j] = steps[j - 1]
            j -= 1
        steps[j] = column.steps[i]
    n_kept = n_steps - (n_steps + 5) // 8
    total = 0.0
    for i in range(n_kept):
        total += steps[i]
    usual = 0.0
    shorter = 0.0
    for i in range(n_kept):
        if shorter < total / 2:
            usual = steps[i]
        shorter += steps[i]
    # A few steps are alike by chance more easily, so they must be closer.
    factor = 1 + n_steps / (2 * _N_STEPS)
    share = 0.6 if n_steps == _N_STEPS else 0.9
    alike = 0.0
    n_alike = 0
    for i in range(n_kept):
        if usual / factor <= steps[i] <= usual * factor:
            alike += steps[i]
            n_alike += 1
    return usual, n_alike >= _FEWEST_ALIKE and alike >= share * total


@strict_helper
def _is_outdated(column: Any) -> bool:
    """Whether to measure the usual step again. That is slow, so a steady clock waits a little."""
    n_new = column.n_steps - column.n_steps_measured
    is_known = column.is_even and column.n_steps_measured >= _N_STEPS
    is_steady = is_known and column.usual_step / 2 < column.last_step < 2 * column.usual_step
    return bool(n_new >= (_N_STEPS if is_steady else 1))


@strict_helper
def _began_with_ticks(column: Any, rate: float) -> bool:
    """Whether a column with too few steps for `is_even` has had a new reading on each tick."""
    follows_ticks = 1 / _SLOW < column.usual_step * rate < _SLOW
    is_steady = 1 / _SLOW < column.last_step * rate < _SLOW
    is_young = 2 <= column.n_steps <= _FEWEST_ALIKE
    return bool(is_young and follows_ticks and is_steady and not column.n_returns)


@strict_helper
def _show(column: Any, seconds: float, rate: float) -> tuple[float, bool]:
    """The column's value on the row at some time, and whether it is only held."""
    if column.is_new:
        column.is_new = False
        if column.new_step > 0:
            column.steps[column.n_steps % _N_STEPS] = column.new_step
            column.n_steps += 1
            column.new_step = 0.0
        return column.value, False
    if math.isnan(column.value) or _is_switch(column):
        return column.value, False
    if _is_outdated(column):
        column.usual_step, column.is_even = _usual_step(column)
        column.n_steps_measured = column.n_steps
    age = seconds - column.stamp
    is_polled = column.n_steps > _FEWEST_ALIKE and 10 * column.n_repeats > column.n_samples
    if (column.is_even or is_polled or _began_with_ticks(column, rate)) and age > longest_step(
        column.usual_step
    ):
        return np.nan, False
    is_slow = column.usual_step * rate > _SLOW
    return column.value, is_slow or age > _JITTER * column.usual_step


# The clock: the ticks, and the usual step between the stamps of all columns together

_MAX_TICK = 2.0**52  # ticks from the origin that float64 still counts exactly
_STAMP_ERROR = 2.5e-16  # relative error of the difference of two float64 stamps
_MAX_ROUNDED = 1e6  # seconds, and also ticks a second: beyond it, times are not rounded
_MIN_SLACK = 1e-9  # ticks by which a sample may miss a tick and still be on it
_MAX_SLACK = 0.25  # ticks
_SWAP_STEPS = 1.5  # usual steps by which a column may run back without a new episode
_MIN_STEP_WEIGHT = 1 / 256  # weight of one step in the usual step, so that it forgets


def _clock() -> Records:
    clock = records(
        1,
        origin=ANY_FLOAT,  # The time of tick 0, or NaN before the first sample.
        next_tick=float,  # The number of the first tick that has no row yet.
        latest=float,
        step=float,
        steps_seen=np.int64,  # Samples so far that replaced an earlier one.
        episode_start=float,
        last_gap=float,  # The last step if it was a long gap, else 0.
        opens=bool,  # Whether the next row opens an episode.
        late=np.int64,
        first_stamp=ANY_FLOAT,  # Of the last log that was begun.
        first_origin=ANY_FLOAT,  # The origin that this log had there.
        keeps_ticks=scratch(bool),  # Whether the next sample is that first one.
    )
    clock[["origin", "first_stamp", "first_origin"]] = np.nan
    return clock


@strict_helper
def _row_time(clock: Any, rate: float) -> float:
    """The next tick's time, in whole nanoseconds, and never before a sample that its row holds."""
    seconds = clock.origin + clock.next_tick / rate
    if abs(seconds) < _MAX_ROUNDED and rate < _MAX_ROUNDED:
        seconds = np.rint(seconds * 1e9) / 1e9
    return float(max(seconds, clock.latest))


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
def _is_gap(step: float, rate: float, clock: Any, columns: Records) -> bool:
    """Whether a step that is too long for the usual step so far is truly a long gap."""
    episode = clock.latest - clock.episode_start
    if step <= MAX_PACKET_SPACING and episode < step and clock.last_gap == 0:
        return False  # The pause after a first packet.
    is_first_instant = (clock.latest - clock.origin) * rate < 1 and clock.step * rate < 0.5
    if clock.steps_seen < 2 or is_first_instant:
        return step * rate > MAX_ROWS
    n_switches = 0
    for k in range(len(columns)):
        n_switches += _is_switch(columns[k])
    return n_switches < len(columns) or step * rate > MAX_ROWS_AT_ONCE  # Switches may all rest.


@strict_helper
def _learn_step(step: float, is_gap: bool, clock: Any) -> None:
    """Move the usual step u by w (step − u), where w = step / (step + 10 u)."""
    if not is_gap:
        weight = max(step / (step + GAP_STEPS * clock.step), _MIN_STEP_WEIGHT)
        clock.step += weight * (step - clock.step)
        clock.last_gap = 0.0
        return
    if clock.last_gap > 0:  # Two gaps in a row: the samples have become slower.
        clock.step = min(step, clock.last_gap)
    clock.last_gap = step


@strict_helper
def _runs_back(cells: _Cells, sample: int, rate: float, clock: Any, columns: Records) -> bool:
    """Whether the clock was set back. A sample that is only a little late does not show that."""
    seconds = cells.seconds[sample]
    step = max(clock.step, 1 / rate)
    if clock.latest - seconds > max(longest_step(step), MAX_PACKET_SPACING):
        return True
    for k in range(cells.width[sample]):
        column = columns[cells.columns[cells.first_column[sample] + k]]
        has_value = not math.isnan(cells.values[cells.first_value[sample] + k])
        if has_value and column.stamp - seconds > _SWAP_STEPS * step:
            return True
    return False


@kernel
def _resample(
    cells: _Cells, first: int, rate: float, clocks: Records, columns: Records, out: Ticks
) -> tuple[int, int, float]:
    """Take samples from `first` on, until `out` is full.

    Returns the first sample that was not taken, the rows that were made, and the further rows that
    are due before that sample.
    """
    clock = clocks[0]
    row = 0
    for sample in range(first, len(cells.seconds)):
        seconds = cells.seconds[sample]
        if math.isnan(seconds):
            continue
        origin = clock.origin
        is_first = math.isnan(origin)
        step = seconds - clock.latest
        runs_back = step < 0 and _runs_back(cells, sample, rate, clock, columns)
        is_too_far = (seconds - origin) * rate > _MAX_TICK
        restarts = is_first or cells.starts[sample] or runs_back or is_too_far
        is_long = step > longest_step(max(clock.step, 1 / rate))
        is_gap = is_long and not restarts and _is_gap(step, rate, clock, columns)

        # Make the rows that this sample finishes.
        if is_first:
            end = 0.0
        elif restarts or is_gap:
            end = _ticks_until(clock.latest, origin, rate)
        else:
            end = _ticks_before(seconds, origin, rate)
        while clock.next_tick < end:
            if row == len(out.seconds):
                return sample, row, end - clock.next_tick
            out.seconds[row] = _row_time(clock, rate)
            out.starts[row] = clock.opens
            for k in range(len(columns)):
                out.values[row, k], out.held[row, k] = _show(columns[k], out.seconds[row], rate)
            clock.opens = False
            clock.next_tick += 1
            row += 1
        if seconds == _END:
            break

        # Move the clock.
        if restarts or is_gap:
            clock.episode_start = seconds
            clock.opens = not is_first
            for k in range(len(columns)):
                columns[k].is_new = False
        if runs_back:  # A log that is read again must give the same rows again.
            clock.step = 0.0
            clock.steps_seen = 0
            clock.last_gap = 0.0
        if restarts:
            clock.origin = clock.first_origin if runs_back and clock.keeps_ticks else seconds
            clock.latest = seconds
            clock.next_tick = _ticks_before(seconds, clock.origin, rate)
            for k in range(len(columns)):
                _forget(columns[k])
        elif step > 0:
            clock.latest = seconds
            clock.next_tick = max(clock.next_tick, _ticks_before(seconds, origin, rate))
            _learn_step(step, is_gap, clock)
        elif _ticks_before(max(seconds, clock.episode_start), origin, rate) < clock.next_tick:
            clock.late += 1
        clock.keeps_ticks = False

        # Hold its values.
        others_begin = False
        for k in range(cells.width[sample] if cells.is_sparse[sample] else 0):
            column = columns[cells.columns[cells.first_column[sample] + k]]
            value = cells.values[cells.first_value[sample] + k]
            others_begin |= column.is_blank and not math.isnan(value)
        replaces = False
        for k in range(cells.width[sample]):
            column = columns[cells.columns[cells.first_column[sample] + k]]
            value = cells.values[cells.first_value[sample] + k]
            if math.isnan(value) and cells.is_sparse[sample]:
                _take_blank(column, seconds, others_begin)
            elif seconds >= column.stamp:
                replaces |= -np.inf < column.stamp < seconds
                _take_sample(column, seconds, value)
        clock.steps_seen += replaces
    return len(cells.seconds), row, 0.0
