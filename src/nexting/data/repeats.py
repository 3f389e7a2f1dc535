"""A row is learned once: what remembers the learned rows, and what finds them in a later log.

A row's *fingerprint* is a hash of its stamp, its episode label and its values. A *mark* holds one
row's fingerprint, and a checksum of all the rows up to it. Every recent row has a mark. Older marks
are thinned out, so memory is bounded, and the rows between two marks are checked by the checksum.

One equal row proves little, because two devices on one clock often agree. So rows are repeats only
as a *run* that follows the learned rows. `_is_timed_repeat` and `_is_untimed_repeat` say which runs
count. Rows are held back while that is open, and in doubt they are new.
"""

import functools
import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nexting.arrays import Bools, Floats, Ints
from nexting.checkpoint import Section, State
from nexting.compiled import entry_point, helper, kernel, strict_helper
from nexting.data.log import Log
from nexting.data.resampling import Resampler
from nexting.data.schema import Block, Schema
from nexting.state import ANY_FLOAT, Records, between, records, restore, stored

RECENT_ROWS = 4096  # Each of these has a mark.
SPACED_MARKS = 8192  # The older marks, which are evenly spaced.
MARKED_EPISODES = 1024  # These latest episodes keep marks on their first and last rows.
MOST_MARKS = 2 * RECENT_ROWS + SPACED_MARKS + 3 * MARKED_EPISODES
LONGEST_WAIT = 2**16  # rows. It bounds the spacing of marks, and the rows that are held back.

_SURE_CHANGES = 32  # A run whose values change this often is no coincidence.
_FEW_CHANGES = 3
_MANY_VALUES = 7
_SURE_ROWS = 32  # A run of this length vouches for the rows beside it that no mark can check.
_UNSETTLED_TICKS = 2048  # A resampled log's first rows depend on where it begins.
_LONG_RUN = 1000  # rows. Without a clock, a run that ends in a difference needs this many.
_MOST_WORK = 2 * 10**7  # rows compared in the search for one run, without a clock
_FIRST_DATE = 1e9  # seconds. A clock past this tells the date, so it does not restart.
_INDEX_SIZE = 2**15
_IGNORED_BITS = 12  # of a value. Two parsers of one text may differ in the last bit.


class LearnedRows(NamedTuple):
    """The memory of the rows that a model has learned.

    Attributes:
        marks: The first `count` are in use, episode by episode. `gap` is the number of rows from
            the mark before, `row` decides which marks are kept, and `opens` starts an episode.
        summary: One record. `latest` is the greatest stamp, and `second` is the last one.
            `is_behind` says that the model has since followed rows without learning them.
    """

    marks: Records
    summary: Records

    @classmethod
    def new(cls, schema: Schema) -> "LearnedRows":
        """An empty memory. A time of day comes again, so it does not tell one row from another."""
        marks = records(
            MOST_MARKS, fingerprint=int, checksum=int, row=int, gap=between(1, 2**40), opens=bool
        )
        summary = records(
            1,
            count=between(0, MOST_MARKS),
            spacing=between(1, LONGEST_WAIT),
            latest=ANY_FLOAT,
            second=ANY_FLOAT,
            has_clock=bool,
            shares_stamps=bool,
            is_behind=bool,
        )
        has_clock = schema.time is not None and schema.time.kind != "time of day"
        summary[0] = (0, 1, -math.inf, math.nan, has_clock, False, False)
        return cls(marks, summary)

    @property
    def used_marks(self) -> Records:
        """A view of the marks that are in use."""
        return self.marks[: self.summary["count"][0]]

    def state(self) -> State:
        return stored({"summary": self.summary, "marks": self.used_marks})

    def load_state(self, state: Section) -> None:
        restore(self.summary, state.section("summary"))
        restore(self.used_marks, state.section("marks"))

    def continue_after(self, mark: int) -> None:
        """Move the episode of a mark to the end, and forget what followed the mark in it."""
        marks = self.used_marks
        openings = np.flatnonzero(marks["opens"] & (marks["gap"] == 1))
        first = openings[openings <= mark].max(initial=0)
        end = openings[openings > mark].min(initial=len(marks))
        moved = np.concatenate([marks[end:], marks[first : mark + 1]])
        marks[first : first + len(moved)] = moved
        self.summary["count"] = first + len(moved)


@functools.lru_cache(maxsize=64)
def episode_number(label: str) -> float:
    """An episode's label as a number, for fingerprints. No label is 0."""
    return float(zlib.crc32(label.encode(errors="replace")))


@kernel
def remember(
    learned: LearnedRows, values: Floats, times: Floats, opens: Bools, learn: bool
) -> None:
    """Add a mark for each row. A row of `times` is its second and its `episode_number`."""
    marks = learned.marks
    summary = learned.summary[0]
    if not learn:
        summary.is_behind = True
        return
    for t in range(len(values)):
        if summary.count == MOST_MARKS:
            _thin(marks, summary)
        mark = marks[summary.count]
        before = marks[max(summary.count - 1, 0)]
        mark.fingerprint = _fingerprint(_hash(values[t]), times[t], summary.has_clock)
        mark.checksum = _mix(before.checksum if summary.count else 0, mark.fingerprint)
        mark.row = before.row + 1 if summary.count else 0
        mark.gap = 1
        mark.opens = opens[t] or summary.is_behind or summary.count == 0
        summary.count += 1
        summary.is_behind = False
        second = times[t, 0]
        summary.shares_stamps |= second == summary.second
        summary.second = second
        if second > summary.latest:
            summary.latest = second


@helper
def _mix(state: int, word: int) -> int:
    """A hash of 62 bits, by the finaliser of SplitMix64: https://doi.org/10.1145/2714064.2660195"""
    x = np.uint64(state) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(word) + np.uint64(1)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(2))  # type: ignore[return-value]


@strict_helper
def _bits(value: float) -> int:
    """All NaNs have the same bits here, and so have 0 and −0."""
    return -1 if math.isnan(value) else np.float64(value + 0.0).view(np.int64)  # type: ignore[return-value]


@helper
def _hash(values: Floats) -> int:
    state = 0
    for value in values:
        state = _mix(state, (_bits(value) + 2 ** (_IGNORED_BITS - 1)) >> _IGNORED_BITS)
    return state


@helper
def _fingerprint(of_values: int, time: Floats, has_clock: bool) -> int:
    """A stamp counts to the microsecond, so that the rounding of a unit or a grid does not show."""
    stamp = np.rint(time[0] * 1e6) if has_clock else 0.0
    return _mix(_mix(of_values, _bits(time[1])), _bits(stamp))


@helper
def _thin(marks: Records, summary: Any) -> None:
    """Make room. Keep the recent marks, those at episodes' ends, and evenly spaced ones."""
    n_old = MOST_MARKS - RECENT_ROWS
    oldest_end = n_old
    n_episodes = 0
    while oldest_end > 0 and n_episodes < MARKED_EPISODES:
        oldest_end -= 1
        n_episodes += marks[oldest_end].opens
    while True:
        excess = -SPACED_MARKS
        for m in range(n_old):
            excess += marks[m].row & (summary.spacing - 1) == 0
        if excess <= 0 or 2 * summary.spacing > LONGEST_WAIT:
            break
        summary.spacing *= 2
    summary.count = 0
    gap = 0
    for m in range(MOST_MARKS):
        gap += marks[m].gap
        is_kept = m >= n_old
        if not is_kept:
            is_spaced = marks[m].row & (summary.spacing - 1) == 0
            excess -= is_spaced  # At the widest spacing, the oldest marks go.
            is_at_end = marks[m].opens or marks[m + 1].opens or marks[m + 2].opens
            is_kept = (is_spaced and excess < 0) or (is_at_end and m >= oldest_end)
        if is_kept:
            marks[summary.count] = marks[m]
            marks[summary.count].gap = gap
            summary.count += 1
            gap = 0


class Repeats:
    """Tells the learned rows of one log from its new ones, and remembers the new ones.

    Args:
        learn: With False, nothing is remembered.
        repeat: With True, every row counts as new.
        log: Where the rows come from, unless they are a frame. Live rows are seldom held back.
    """

    def __init__(
        self,
        learned: LearnedRows,
        schema: Schema,
        *,
        learn: bool,
        repeat: bool,
        log: Log | None = None,
    ) -> None:
        self._learned = learned
        self._episode = schema.episode
        self._learn = learn
        self._repeat = repeat
        self._is_log = log is not None
        self._is_live = bool(log and log.is_live)
        self._has_clock = bool(learned.summary["has_clock"][0])
        self._recent_seconds = RECENT_ROWS / 2 * (schema.step or 0)
        self._unsettled_rows = 0
        if log and isinstance(log.reading.resampler, Resampler):
            log.reading.resampler.skips_overlap = learn and not repeat
            self._unsettled_rows = _UNSETTLED_TICKS
        self._remember: Callable[..., None] | None = None
        self._held: list[Block] = []
        self._n_held = 0
        self._n_when_searched = 0
        self._is_first = True  # No row has been judged.
        self._second = math.nan  # Of the last row that was judged.
        self._run: _Run | None = None  # The run of repeats that this row belongs to.
        self._has_repeated = False  # Learned rows may go on after a row that was changed.

    def split(self, block: Block | None) -> Iterator[tuple[Block, bool]]:
        """Take the next block, or None at the end. Give out the rows that can now be judged.

        They come in order, in parts, each with whether it was learned before.
        """
        if block is None:
            if self._held:
                yield from self._judge_held(is_last=True)
            return
        if self._is_first and np.isnan(block.seconds).all():
            self._has_clock = False
        if not self._held and self._is_plainly_new(block):
            yield self._new(block), False
            return
        self._held.append(block)
        self._n_held += len(block.values)
        if self._n_held > self._n_when_searched * 1.02:  # Or a long wait would be slow.
            yield from self._judge_held(is_last=False)

    def _is_plainly_new(self, block: Block) -> bool:
        """A quick test, which nearly all rows pass."""
        if self._repeat or self._run or self._has_repeated:
            return self._repeat
        seconds = block.seconds
        if self._is_live and len(seconds) == 1 and not self._is_first:
            return not (seconds[0] < self._second if self._has_clock else block.starts[0])
        summary = self._learned.summary[0]
        if not self._has_clock:
            starts = block.starts if summary["count"] else block.starts[1:]
            return not ((self._is_first and summary["count"]) or starts.any())
        is_later = seconds[0] > summary["latest"] or seconds[0] == self._second == summary["latest"]
        return bool(is_later and (seconds[1:] >= seconds[:-1]).all())

    def _judge_held(self, *, is_last: bool) -> Iterator[tuple[Block, bool]]:
        block = Block.joined(self._held)
        rows = self._described(block)
        # A log can repeat its own rows, so those before a likely place are remembered first.
        stops = np.flatnonzero(rows["opens"] & pd.Series(rows["fingerprint"]).duplicated())
        first = 0
        while first < len(rows):
            later = np.searchsorted(stops, first, side="right")
            stop = stops[later] if later < len(stops) else len(rows)
            run = self._next_run(rows[first:], stop - first, is_last)
            if run.first:
                yield self._new(block.rows(slice(first, first + run.first))), False
            if run.end > run.first:
                self._note_repeats(run, block.seconds[first + run.end - 1])
                yield block.rows(slice(first + run.first, first + run.end)), True
            first += run.end
            if run.ending == _OPEN:
                break
        self._held = [block.rows(slice(first, None))] if first < len(rows) else []
        self._n_held = self._n_when_searched = len(rows) - first

    def _described(self, block: Block) -> Records:
        """What the search needs of each row. A run is expected where a row `opens`."""
        rows = records(
            len(block.values), fingerprint=int, second=float, changes=bool, starts=bool, opens=bool
        )
        _describe(self._learned, np.ascontiguousarray(block.values), self._times(block), rows)
        rows["starts"] = block.starts
        rows["opens"] = block.starts
        if self._has_clock:
            rows["opens"] |= np.diff(block.seconds, prepend=self._second) < 0
        rows["opens"][0] |= self._is_first
        return rows

    def _next_run(self, rows: Records, stop: int, is_last: bool) -> "_Run":
        """The first run of repeats that begins before `stop`. It is empty if there is none."""
        if self._run and self._run.ending == _OPEN:
            run = _Run(*_go_on(self._learned, rows, self._run.mark, is_last))
            if run.end or run.ending == _OPEN:
                return run
            self._note_repeats(run, self._second)
        old_before = float(self._learned.summary["latest"][0] - self._recent_seconds)
        search = _Search(
            self._has_clock,
            self._is_live,
            self._is_first,
            self._has_repeated,
            is_last,
            old_before,
            self._unsettled_rows,
        )
        index = np.full(_INDEX_SIZE + MOST_MARKS, -1)
        return _Run(*_find_run(self._learned, index, rows, int(stop), search))

    def _note_repeats(self, run: "_Run", second: float) -> None:
        self._run = run
        self._second = second
        self._is_first = False
        self._learned.summary["is_behind"] |= not self._learn
        self._has_repeated = run.mark + 1 + (run.ending == _CUT) < len(self._learned.used_marks)

    def _new(self, block: Block) -> Block:
        """Remember new rows. They start an episode, unless they follow the last learned row."""
        opens = block.starts
        starts_episode = self._has_repeated and opens.any()
        if self._learn and self._run and not opens[0]:
            is_next = not (self._has_repeated or self._learned.summary["is_behind"][0])
            if not is_next:
                block = block._replace(starts=np.append(True, opens[1:]))
            if self._run.ending in (_LEARNED_END, _CUT):  # A log that grows stays in one piece.
                self._learned.continue_after(self._run.mark)
                self._learned.summary["is_behind"] = self._has_repeated = False
            else:
                opens = block.starts
        elif self._is_first and self._is_log and not self._has_clock:  # It may grow later.
            opens = np.append(True, opens[1:])
        if self._has_repeated:
            is_old = block.seconds[-1] <= self._learned.summary["latest"][0]
            self._has_repeated = bool(self._has_clock and is_old and not starts_episode)
        rows = np.ascontiguousarray(block.values), self._times(block), np.ascontiguousarray(opens)
        if self._remember is None:  # A live row has no time for the check of the types.
            self._remember = entry_point(remember, self._learned, *rows, self._learn)
        self._remember(self._learned, *rows, self._learn)
        self._run = None
        self._is_first = False
        self._second = block.seconds[-1]
        return block

    def _times(self, block: Block) -> Floats:
        times = np.zeros((len(block.values), 2))
        times[:, 0] = block.seconds
        if self._episode and self._episode in block.labels:
            times[:, 1] = [*map(episode_number, block.labels[self._episode])]
        return times


# How a run ends.
_OPEN = 0  # More rows are needed to tell.
_DIFFERS = 1
_LOG_ENDS = 2  # Or its episode does.
_LEARNED_END = 3  # The learned episode ends.
_CUT = 4  # Only the last row of the learned episode differs: its line was still being written.


class _Run(NamedTuple):
    """The rows from `first` up to `end` are repeats. `mark` is the last one that they passed."""

    first: int
    end: int
    mark: int
    ending: int


class _Match(NamedTuple):
    """How far rows follow the marks. Those up to `checked` were compared, and `changes` moved."""

    checked: int
    end: int
    mark: int
    ending: int
    changes: int


class _Place(NamedTuple):
    """A row where a run may begin. It `is_expected` at an opening, or after other repeats."""

    row: int
    opening: int
    is_expected: bool
    any_recur: bool


class _Search(NamedTuple):
    """What is known of some rows: they are their log's first, or its last, or follow repeats.

    A row with a stamp before `old_before` may be too old to have a mark of its own. The first
    `unsettled_rows` of an episode may differ from what was learned, and still be repeats.
    """

    has_clock: bool
    is_live: bool
    is_first: bool
    has_repeated: bool
    is_last: bool
    old_before: float
    unsettled_rows: int


@kernel
def _describe(learned: LearnedRows, values: Floats, times: Floats, rows: Records) -> None:
    before = 0
    for t in range(len(rows)):
        of_values = _hash(values[t])
        rows[t].fingerprint = _fingerprint(of_values, times[t], learned.summary[0].has_clock)
        rows[t].second = times[t, 0]
        rows[t].changes = of_values != before
        before = of_values


@kernel
def _go_on(learned: LearnedRows, rows: Records, mark: int, is_last: bool) -> tuple[int, ...]:
    """The rest of a run whose last row had this mark."""
    match = _follow(learned, rows, 0, mark, is_last)
    return 0, match.end, match.mark, match.ending


@kernel
def _find_run(
    learned: LearnedRows, index: Ints, rows: Records, stop: int, search: _Search
) -> tuple[int, ...]:
    """The fields of the first `_Run`. If it is empty and open, the rows from there must wait."""
    spacing = learned.summary[0].spacing
    reach = spacing if search.is_live else max(spacing, search.unsettled_rows)
    any_recur = _fill_index(learned, index)
    opening = 0 if search.has_repeated else -LONGEST_WAIT
    work = 0
    for t in range(stop):
        if rows[t].opens:
            opening = t
            work = 0
        is_expected = t == opening or (search.has_repeated and opening == 0)
        if not (is_expected or _may_wait(rows[t], search)):
            continue
        if search.has_clock or (t - opening < spacing and work < _MOST_WORK):
            place = _Place(t, opening, is_expected, any_recur)
            run, more_work = _run_at(learned, index, rows, place, search)
            if run.end > run.first or run.ending == _OPEN:
                return run.first, run.end, run.mark, run.ending
            work += more_work
    is_near = opening >= 0 and stop == len(rows) and stop - opening < reach
    if is_near and not search.is_last and rows[opening].opens and _may_wait(rows[opening], search):
        return opening, opening, 0, _OPEN  # The first mark that they pass may be yet to come.
    return stop, stop, 0, _DIFFERS


@helper
def _run_at(
    learned: LearnedRows, index: Ints, rows: Records, place: _Place, search: _Search
) -> tuple[_Run, int]:
    """The longest run from any mark that one row has, and how many rows were compared."""
    marks = learned.marks
    t = place.row
    none = best = waiting = _Run(t, t, t, _DIFFERS)
    work = 0
    mark = oldest = _next_equal(
        marks, index, rows[t].fingerprint % _INDEX_SIZE, rows[t].fingerprint
    )
    while mark >= 0 and work < _MOST_WORK:
        later = _next_equal(marks, index, _INDEX_SIZE + mark, rows[t].fingerprint)
        n_head = t - place.opening
        has_head = _may_precede(marks, mark, n_head, search) and rows[place.opening].opens
        first = place.opening if has_head else t
        is_expected = place.is_expected or has_head
        if is_expected or (search.has_clock and _begins(marks, mark, rows, t)):
            match = _follow(learned, rows, t + 1, mark, search.is_last)
            n_rows = match.checked - t
            work += n_rows
            if search.has_clock:
                is_repeat = _is_timed_repeat(learned, rows, t, mark, match, search, is_expected)
            else:
                is_unique = mark == oldest and later < 0
                is_repeat = _is_untimed_repeat(learned, rows, t, mark, match, search, is_unique)
                if (is_repeat or search.is_live) and _goes_on(learned, rows, first, t, mark):
                    return none, _MOST_WORK
            is_repeat &= n_rows >= _SURE_ROWS or not (has_head or match.end > match.checked)
            is_likely = search.has_clock or marks[mark].opens or not place.any_recur
            if is_repeat and match.end >= best.end:
                best = _Run(first, match.end, match.mark, match.ending)
            elif (
                match.ending == _OPEN
                and n_rows < LONGEST_WAIT
                and (is_likely or not search.is_live)
            ):
                waiting = _Run(first, first, mark, _OPEN)
        mark = later
    return waiting if waiting.ending == _OPEN and best.ending != _OPEN else best, work


@helper
def _is_timed_repeat(
    learned: LearnedRows,
    rows: Records,
    t: int,
    mark: int,
    match: _Match,
    search: _Search,
    is_expected: bool,
) -> bool:
    """Whether rows that have the stamps and values of learned ones are no coincidence."""
    n_rows = match.checked - t
    is_whole = _is_whole(match, n_rows)
    opens_episode = learned.marks[mark].opens
    if match.changes >= _SURE_CHANGES:
        return True
    if not is_expected:
        return is_whole and opens_episode and match.changes >= _FEW_CHANGES
    if learned.summary[0].shares_stamps and rows[match.checked - 1].second == rows[t].second:
        return is_whole and search.has_repeated  # A coarse clock gives equal rows that are new.
    if search.has_repeated or (search.is_first and t < learned.summary[0].spacing):
        return is_whole or n_rows >= LONGEST_WAIT
    # Within a log, a constant signal on a clock that wraps round is no repeat.
    return is_whole and (match.changes > 0 or (rows[t].starts and not opens_episode))


@helper
def _is_untimed_repeat(
    learned: LearnedRows,
    rows: Records,
    t: int,
    mark: int,
    match: _Match,
    search: _Search,
    is_unique: bool,
) -> bool:
    """The same for values alone. `is_unique` says that only one mark has those of row `t`."""
    n_rows = match.checked - t
    is_whole = _is_whole(match, n_rows)
    if match.changes >= _SURE_CHANGES or not is_whole:
        return match.changes >= _SURE_CHANGES and (is_whole or n_rows >= _LONG_RUN)
    if search.has_repeated and rows[t].starts and learned.marks[mark].opens:
        return True  # It is the next episode of a log that is repeated.
    if is_unique and match.changes >= _FEW_CHANGES and match.ending != _LOG_ENDS:
        return True
    seen = 0
    n_values = 0
    for later in range(t, match.checked):
        bit = 1 << (rows[later].fingerprint % 61)
        n_values += seen & bit == 0
        seen |= bit
    reaches_last_row = match.mark + 1 + (match.ending == _CUT) == learned.summary[0].count
    return n_values >= _MANY_VALUES and (is_unique or reaches_last_row)


@helper
def _is_whole(match: _Match, n_rows: int) -> bool:
    """Whether the rows agree for as long as both sides have any."""
    if match.ending == _CUT:
        return n_rows >= _FEW_CHANGES
    return match.ending in (_LOG_ENDS, _LEARNED_END)


@helper
def _follow(learned: LearnedRows, rows: Records, t: int, mark: int, is_last: bool) -> _Match:
    """Compare the rows from `t` on with the learned rows after a mark, to their episode's end."""
    marks = learned.marks
    changes = 0
    while not _ends_episode(learned, mark):
        following = marks[mark + 1]
        end = t + following.gap
        checksum = marks[mark].checksum
        more_changes = 0
        opening = -1
        for later in range(t, min(end, len(rows))):
            checksum = _mix(checksum, rows[later].fingerprint)
            more_changes += rows[later].changes
            if rows[later].opens and opening < 0:
                opening = later
        if following.gap > LONGEST_WAIT:
            return _Match(t, t, mark, _DIFFERS, changes)
        if end > len(rows) and not is_last:
            return _Match(t, t, mark, _OPEN, changes)
        if end > len(rows) or checksum != following.checksum:
            if opening >= 0 or end > len(rows):
                return _Match(t, opening if opening >= 0 else len(rows), mark, _LOG_ENDS, changes)
            is_cut = following.gap == 1 and _ends_episode(learned, mark + 1)
            return _Match(t, t, mark, _CUT if is_cut else _DIFFERS, changes)
        changes += more_changes
        t = end
        mark += 1
    return _Match(t, t, mark, _LEARNED_END, changes)


@helper
def _ends_episode(learned: LearnedRows, mark: int) -> bool:
    if mark + 1 >= learned.summary[0].count:
        return True
    following = learned.marks[mark + 1]
    return bool(following.opens and following.gap == 1)


@helper
def _goes_on(learned: LearnedRows, rows: Records, first: int, t: int, mark: int) -> bool:
    """Whether the last learned rows also came before this match. The signal is then periodic."""
    marks = learned.marks
    count = learned.summary[0].count
    earlier = mark
    n_before = first - t
    while earlier > 0 and n_before < _SURE_ROWS:
        n_before += marks[earlier].gap
        earlier -= 1
    if not 0 < n_before <= count:
        return False
    checksum = marks[earlier].checksum
    for m in range(count - n_before + 1, count):
        checksum = _mix(checksum, marks[m].fingerprint)
    for later in range(first, t + 1):
        checksum = _mix(checksum, rows[later].fingerprint)
    is_same = marks[count - n_before].fingerprint == marks[earlier].fingerprint
    return bool(is_same and checksum == marks[mark].checksum)


@helper
def _may_precede(marks: Records, mark: int, n_rows: int, search: _Search) -> bool:
    """Whether some rows that cannot be checked may be those just before a mark."""
    if not 0 < n_rows < max(marks[mark].gap, search.unsettled_rows):
        return False
    while n_rows > 0 and mark > 0 and not (marks[mark].opens and marks[mark].gap == 1):
        n_rows -= marks[mark].gap
        mark -= 1
    return n_rows <= 0


@helper
def _begins(marks: Records, mark: int, rows: Records, t: int) -> bool:
    """Whether a match is not just the rest of one that began a row earlier."""
    if t == 0 or mark == 0 or marks[mark].opens:
        return True
    return bool(marks[mark - 1].fingerprint != rows[t - 1].fingerprint)


@helper
def _may_wait(row: Any, search: _Search) -> bool:
    """A live row waits only if its date shows that it is old."""
    return bool(not search.is_live or _FIRST_DATE < row.second < search.old_before)


@helper
def _fill_index(learned: LearnedRows, index: Ints) -> bool:
    """Make a hash table of the marks, and return whether a fingerprint comes twice.

    The first `_INDEX_SIZE` entries begin chains, oldest first. Each mark's link follows those.
    """
    marks = learned.marks
    any_recur = False
    for m in range(learned.summary[0].count - 1, -1, -1):
        slot = marks[m].fingerprint % _INDEX_SIZE
        later = index[slot]
        any_recur |= later >= 0 and marks[later].fingerprint == marks[m].fingerprint
        index[_INDEX_SIZE + m] = later
        index[slot] = m
    return any_recur


@helper
def _next_equal(marks: Records, index: Ints, link: int, fingerprint: int) -> int:
    """The next mark of a chain that has this fingerprint, or −1."""
    mark = index[link]
    while mark >= 0 and marks[mark].fingerprint != fingerprint:
        mark = index[_INDEX_SIZE + mark]
    return mark  # type: ignore[no-any-return]
