"""The `Clock`: from stamps to seconds, and from seconds and labels to the starts of episodes."""

import math
from typing import Any

import numpy as np

from nexting.arrays import Bools, Floats
from nexting.checkpoint import Section, State
from nexting.data.durations import duration_in_words
from nexting.data.labels import Labels
from nexting.data.log_warnings import Topic, WarningCounter
from nexting.data.rates import Timing, measure_timing
from nexting.data.schema import SAMPLE_ROWS, Schema, stored_positive
from nexting.data.stamp_parser import StampParser

_UNEVEN = 0.51  # A step is uneven if it differs from the usual one by more than this share.
_FEW_STAMPS = 16  # rows. Fewer may all belong to one packet, and then show too short a step.
_LONG_RUN = 20  # rows. So many starts, or backward steps, one after another show a wrong clock.


def usual_step(seconds: Floats, rate: float | None) -> float | None:
    """The seconds between stamps against which gaps are judged, given the user's `rate` if any.

    The stamps overrule a rate that is far from them, for they may be in another unit.
    """
    measured = measure_timing(seconds)
    if measured is None:
        return None
    if rate and 0.5 < measured.step * rate < 2:
        return 1 / rate
    return measured.step


class Clock:
    """Starts an episode at a new episode label, after a long gap in time, or on request.

    The usual step comes from the schema. If that was decided from fewer than `SAMPLE_ROWS` rows, as
    a stream's is, the step is measured again from the rows so far until there are that many.

    Attributes:
        parser: Turns stamps into seconds. None while the rows have no time.
        warnings: Where irregular steps are counted.
        finds_gaps: False where the rows are resampled afterwards, which has its own rule for gaps.
    """

    def __init__(self, schema: Schema, warnings: WarningCounter, finds_gaps: bool = True) -> None:
        self.warnings = warnings
        self.finds_gaps = finds_gaps
        self.parser: StampParser | None = None
        self._latest_time_of_day = 0
        self.use_format(schema)
        self._rate = schema.rate
        self._set_step(schema.step)
        self._measured_rows = schema.sample_rows
        self._first_seconds: tuple[float, ...] = ()
        self._is_measuring = schema.time is not None and schema.sample_rows < SAMPLE_ROWS
        self._second = math.nan
        self._episode = ""
        self._start_next = True
        self._starts_in_a_row = 0
        self._back_in_a_row = 0

    def use_format(self, schema: Schema) -> None:
        """Parse the next stamps as this schema says. A log may continue in another format."""
        latest = self._latest()
        self.parser = None
        if schema.time:
            self.parser = StampParser(schema.time, schema.decimal, schema.missing)
        self._set_latest(latest)

    def start(self) -> None:
        """Let the next row start an episode."""
        self._start_next = True

    def restart(self) -> None:
        """The same, for a row whose time has nothing to do with the last one's."""
        self.start()
        self._second = math.nan
        self._set_latest(0)

    def next_row(self, second: float, episode: str, line: Any) -> bool:
        """Whether the next row starts an episode. `second` may be NaN, and `episode` empty."""
        starts = False
        if episode:
            starts = self._episode not in ("", episode)
            self._episode = episode
        step = second - self._second
        self._second = second
        if self._is_measuring:
            self._measure(second, step)
        if abs(step - self._step) > self._tolerance and self.finds_gaps and not starts:
            starts = self._judge_step(step, line)
        else:
            self._back_in_a_row = 0
        if starts:
            self._count_start(step, line)
        else:
            self._starts_in_a_row = 0
        starts |= self._start_next
        self._start_next = False
        return starts

    @np.errstate(over="ignore", invalid="ignore")
    def next_rows(self, seconds: Floats, episodes: Labels | None, lines: Any) -> Bools:
        """What `next_row` gives for each row, but faster."""
        n_rows = len(seconds)
        starts = np.zeros(n_rows, bool)
        first = 0
        while first < n_rows and (self._is_measuring or not first):
            episode = "" if episodes is None else episodes[first]
            starts[first] = self.next_row(float(seconds[first]), episode, lines[first])
            first += 1
        if first < n_rows:
            rest = None if episodes is None else episodes[first:]
            starts[first:] = self._after_measuring(seconds[first:], rest, lines[first:])
        return starts

    def state(self) -> State:
        """What a checkpoint stores."""
        return {
            "episode": self._episode,
            "second": None if math.isnan(self._second) else self._second,
            "opening": self._start_next,
            "latest": self._latest(),
            "step": None if math.isnan(self._step) else self._step,
            "starts_in_a_row": self._starts_in_a_row,
            "measured_rows": self._measured_rows,
            "first_seconds": np.array(self._first_seconds) if self._is_measuring else None,
        }

    def load_state(self, state: Section) -> None:
        """Continue from a `state`."""
        self._episode = state.value("episode", str)
        self._second = state.value("second", float) if "second" in state else math.nan
        self._start_next = state.value("opening", bool)
        self._set_latest(state.integer("latest"))
        self._set_step(stored_positive(state, "step"))
        self._starts_in_a_row = state.integer("starts_in_a_row")
        self._measured_rows = state.integer("measured_rows")
        self._is_measuring = "first_seconds" in state
        if self._is_measuring:
            seconds = state.array("first_seconds", (None,), finite=False)
            self._first_seconds = tuple(seconds.tolist())

    def _latest(self) -> int:
        return self.parser.latest if self.parser else self._latest_time_of_day

    def _set_latest(self, latest: int) -> None:
        self._latest_time_of_day = latest
        if self.parser:
            self.parser.latest = latest

    def _set_step(self, step: float | None) -> None:
        """While the step is not known it is NaN, so that no comparison with it is true."""
        self._step = step or math.nan
        self._tolerance = _UNEVEN * self._step
        self._gap = Timing(1 / self._step, self._step).gap

    def _measure(self, second: float, step: float) -> None:
        """Measure again when the stamps have doubled, and before calling a step a gap."""
        count = len(self._first_seconds)
        is_last = count >= SAMPLE_ROWS
        is_due = is_last or count >= 2 * self._measured_rows or abs(step) > self._gap
        if is_due and count > self._measured_rows:
            self._measured_rows = count
            measured = usual_step(np.array(self._first_seconds), self._rate)
            if count >= _FEW_STAMPS:
                self._set_step(measured)
            elif measured and self._rate:
                self._set_step(max(measured, 1 / self._rate))
        self._is_measuring = not is_last
        self._first_seconds = () if is_last else (*self._first_seconds, second)

    def _judge_step(self, step: float, line: Any) -> bool:
        """Count an irregular step, and say whether it is a long gap."""
        self._back_in_a_row = self._back_in_a_row + 1 if step < 0 else 0
        if self._back_in_a_row == _LONG_RUN:
            what = "the rows come newest first, so the past is predicted; sort them. This shows"
            self.warnings.add(Topic.NOT_LEARNING, what, line)
        if abs(step) > self._gap:
            self._count_gap(step, line)
            return True
        what = "it repeats" if step == 0 else "it runs backward" if step < 0 else "a step is uneven"
        self.warnings.add(Topic.UNEVEN, what, line)
        return False

    def _count_gap(self, step: float, line: Any) -> None:
        what = "time jumps forward" if step > 0 else "time jumps backward"
        sizes = f"by {duration_in_words(abs(step))}, expected {duration_in_words(self._step)}"
        self.warnings.add(Topic.GAP, what, line, example=sizes)

    def _count_start(self, step: float, line: Any) -> None:
        """Nothing is learned while every row starts an episode, so never let that pass silently."""
        self._starts_in_a_row += 1
        if self._starts_in_a_row != _LONG_RUN:
            return
        if abs(step) > self._gap and math.isfinite(step):
            self._set_step(abs(step))
            self._starts_in_a_row = 0
            what = f"{_LONG_RUN} gaps came one after another, so their size becomes the usual step"
            self.warnings.add(Topic.NOT_LEARNING, what, line, example=duration_in_words(abs(step)))
        else:
            what = "nothing is learned while the episode column changes on every row, as it does"
            self.warnings.add(Topic.NOT_LEARNING, what, line)

    def _after_measuring(self, seconds: Floats, episodes: Labels | None, lines: Any) -> Bools:
        steps = np.diff(seconds, prepend=self._second)
        changes, last_episode = _episode_changes(episodes, self._episode, len(seconds))
        irregular = (np.abs(steps - self._step) > self._tolerance) & ~changes & self.finds_gaps
        gaps = irregular & (np.abs(steps) > self._gap)
        starts: Bools = changes | gaps
        backward = irregular & (steps < 0)
        starts_in_a_row = _run_lengths(starts, self._starts_in_a_row)
        back_in_a_row = _run_lengths(backward, self._back_in_a_row)
        if max(starts_in_a_row.max(), back_in_a_row.max()) >= _LONG_RUN:
            labels = [""] * len(seconds) if episodes is None else episodes
            return np.array([*map(self.next_row, seconds.tolist(), labels, lines)], bool)
        for row in np.flatnonzero(gaps).tolist():
            self._count_gap(steps[row], lines[row])
        uneven = irregular & ~gaps
        self.warnings.add_each(Topic.UNEVEN, "it repeats", lines[uneven & (steps == 0)])
        self.warnings.add_each(Topic.UNEVEN, "it runs backward", lines[uneven & backward])
        self.warnings.add_each(Topic.UNEVEN, "a step is uneven", lines[uneven & (steps > 0)])
        self._second = float(seconds[-1])
        self._episode = last_episode
        self._starts_in_a_row = int(starts_in_a_row[-1])
        self._back_in_a_row = int(back_in_a_row[-1])
        return starts


def _episode_changes(episodes: Labels | None, previous: str, n_rows: int) -> tuple[Bools, str]:
    """The rows whose label differs from the last one given, and the last label of all."""
    changes = np.zeros(n_rows, bool)
    if episodes is None:
        return changes, previous
    given = episodes != ""
    known = np.concatenate([np.array([previous], object), episodes[given]])
    changes[given] = (known[1:] != known[:-1]) & (known[:-1] != "")
    return changes, known[-1]


def _run_lengths(mask: Bools, before: int) -> Any:
    """For each row, how many rows up to it are true without a break. `before` came earlier."""
    if not mask.any():
        return np.zeros(1, np.int64)
    rows = np.arange(len(mask))
    return rows - np.maximum.accumulate(np.where(mask, -1 - before, rows))
