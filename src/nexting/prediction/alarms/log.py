"""From the detector's rows to a list of alarms, and the sentences that describe them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from nexting.prediction.alarms.detector import WARM_UP, Detector
from nexting.prediction.alarms.thresholds import (
    ACCEPTED,
    NO_DATA,
    RECOVERED,
    REPLACED,
    STUCK,
    UNEXPECTED,
)
from nexting.prediction.alarms.traces import Traces
from nexting.state import Records

MAX_LISTED = 10_000  # alarms
MAX_NAMED = 3  # signals in a sentence

_KINDS = {UNEXPECTED: "unexpected", STUCK: "stuck", NO_DATA: "no data"}
_ENDINGS = {RECOVERED: "recovered", ACCEPTED: "accepted", REPLACED: None}
_PHRASES = {"unexpected": "has unexpected values", "stuck": "is stuck", "no data": "has no data"}
_ENDING_PHRASES = {
    "recovered": "It recovered.",
    "accepted": "It did not recover, and is now accepted as normal.",
    None: "Another alarm replaces it.",
}


@dataclass(frozen=True)
class Alarm:
    """One alarm. Rows count from 0, and the alarm is on in both `start_row` and `end_row`.

    Attributes:
        start: The time stamp of `start_row`, or None without a clock.
        end: The time stamp of `end_row`, or None without a clock.
        signal: The target most to blame.
        kind: "unexpected", "stuck" or "no data".
        signals: All the targets that are blamed, from the most to the least.
        ended: "recovered" or "accepted". None if it is still on, or another kind replaced it.
        number: Counts a model's alarms from 1, over all of its runs.
    """

    start_row: int
    end_row: int
    start: object
    end: object
    signal: str
    kind: str
    signals: tuple[str, ...] = ()
    ended: str | None = None
    number: int | None = None

    def as_json(self) -> dict[str, Any]:
        """Its fields. Times are text, as the log wrote them, or None without a clock."""
        times = {"start": self.start, "end": self.end}
        texts = {key: str(time) for key, time in times.items() if time is not None}
        return asdict(self) | texts | {"signals": list(self.signals)}

    @property
    def finding(self) -> str:
        """What is wrong, as a sentence."""
        sentence = f"{self.signal} {_PHRASES[self.kind]}."
        if others := ", ".join(self.signals[1:MAX_NAMED]):
            n_unnamed = len(self.signals[MAX_NAMED:])
            sentence += f" Also blamed: {others}{f' and {n_unnamed:,} more' if n_unnamed else ''}."
        return sentence

    def __str__(self) -> str:
        start = _place(self.start_row, self.start)
        end = _place(self.end_row, self.end)
        ending = f" {_ENDING_PHRASES[self.ended]}" if self.ended else ""
        return f"From {start} to {end}: {self.finding}{ending}"


@dataclass(frozen=True)
class AlarmEvent:
    """Something to tell the user as it happens. `str` gives the sentence."""

    what: Literal["warming up", "ready", "start", "end"]
    row: int
    stamp: object
    alarm: Alarm | None = None

    def __str__(self) -> str:
        place = _place(self.row, self.stamp)
        alarm = self.alarm
        if alarm is None and self.what == "ready":
            return f"Warm-up is over at {place}: the signals are now watched."
        if alarm is None:
            return f"Alarms are warming up: they are silent until {WARM_UP} rows have been learned."
        if self.what == "start":
            return f"Alarm starts at {place}: {alarm.finding}"
        length = _counted(alarm.end_row - alarm.start_row + 1, "row")
        ending = _ENDING_PHRASES[alarm.ended]
        return f"Alarm ends at {place}, after {length}: {alarm.signal}, {alarm.kind}. {ending}"


@dataclass
class _ActiveAlarm:
    """An alarm that is on.

    Attributes:
        blame: For each target that has been part of it, by index.
        ending: The least favourable way in which one of those has left it.
    """

    kind: int
    start_row: int
    start: object
    blame: dict[int, float] = field(default_factory=dict)
    ending: int = RECOVERED


class AlarmLog:
    """The alarms of one run. Make it before the detector takes the run's first row.

    An alarm that an earlier run left on is listed from row 0, and has no "start" event.

    Attributes:
        count: The number of all alarms.
        is_ready: Whether the warm-up is over.
        traces: What the report draws, if it is drawn.
    """

    def __init__(self, signals: Sequence[str], detector: Detector, *, drawn: bool = False) -> None:
        self.signals = list(signals)
        self.count = 0
        self.traces = Traces(len(self.signals)) if drawn else None
        self.is_ready = detector.is_ready
        self._rows = 0
        self._silent_rows = 0
        self._last_row = detector.last_row()
        self._last_stamp: object = None
        self._active: dict[int, _ActiveAlarm] = {}
        self._listed: dict[int, Alarm | None] = {}

    @property
    def alarms(self) -> list[Alarm]:
        """The first `MAX_LISTED` alarms. One that is still on ends at the last row so far."""
        return [alarm or self._alarm(number) for number, alarm in self._listed.items()]

    @property
    def active(self) -> list[Alarm]:
        """The alarms that are on at the last row so far."""
        return [self._alarm(number) for number in self._active]

    @property
    def is_on(self) -> bool:
        """Whether there is any such alarm."""
        return bool(self._active)

    def add(self, watched: Records, stamps: Sequence[object] | None) -> list[AlarmEvent]:
        """Take in what `Detector.fill` gave for the next rows, and their times if they have any."""
        if len(watched) == 0:
            return []
        numbers = watched["alarm"]
        is_ready = watched["is_ready"][:, 0]
        changes = []
        if len(watched) > 1:
            differs = (numbers[1:] != numbers[:-1]).any(axis=1) | (is_ready[1:] != is_ready[:-1])
            changes = (np.flatnonzero(differs) + 1).tolist()
        events = []
        for first, stop in zip([0, *changes], [*changes, len(watched)], strict=True):
            events += self._change(watched[first], None if stamps is None else stamps[first])
            self._rows += stop - first
            self._silent_rows += 0 if self.is_ready else stop - first
            self._last_row = watched[stop - 1].copy()
            self._last_stamp = None if stamps is None else stamps[stop - 1]
            if self._active:
                self._note_blame(self._last_row)
        if self.traces:
            self.traces.add(watched)
        return events

    def summary(self) -> str:
        """How many alarms there were, and how much of the run was warm-up."""
        if not self.is_ready:
            return f"Alarms are still warming up: they need to learn from {WARM_UP} rows."
        watched = _counted(self._rows - self._silent_rows, "row")
        sentences = [
            f"{_counted(self.count, 'alarm') if self.count else 'No alarms'} in {watched}."
        ]
        if self.count > MAX_LISTED:
            sentences.append(f"The first {MAX_LISTED:,} are listed.")
        if self.is_on:
            sentences.append("An alarm is still on at the last row.")
        if self._silent_rows:
            warm_up = _counted(self._silent_rows, "row")
            sentences.append(f"Before those, alarms were silent for {warm_up} while warming up.")
        return " ".join(sentences)

    def _change(self, row: Records, stamp: object) -> list[AlarmEvent]:
        """The events between the last row and this one."""
        events = []
        if self._rows == 0:
            self._last_stamp = stamp
            self._open(self._last_row, stamp)
            if not self.is_ready:
                events.append(AlarmEvent("warming up", 0, stamp))
        if not self.is_ready and row["is_ready"][0]:
            self.is_ready = True
            events.append(AlarmEvent("ready", self._rows, stamp))
        if row["alarm"].tobytes() == self._last_row["alarm"].tobytes():
            return events
        for before, now in zip(self._last_row, row, strict=True):
            if before["alarm"] not in (0, now["alarm"]):
                left = self._active[before["alarm"]]
                left.ending = max(left.ending, int(now["ending"]))
        events += [self._close(n) for n in list(self._active) if n not in row["alarm"]]
        for number in self._open(row, stamp):
            alarm = self._alarm(number, end=(self._rows, stamp))
            events.append(AlarmEvent("start", self._rows, stamp, alarm))
        return events

    def _open(self, row: Records, stamp: object) -> list[int]:
        """Note the row's alarms that are not active yet, and return their numbers."""
        kinds = dict(zip(row["alarm"].tolist(), row["kind"].tolist(), strict=True))
        numbers = sorted(kinds.keys() - self._active.keys() - {0})
        for number in numbers:
            self._active[number] = _ActiveAlarm(kinds[number], self._rows, stamp)
            self.count += 1
            if self.count <= MAX_LISTED:
                self._listed[number] = None
                if self.traces:
                    self.traces.mark(number, self._rows)
        self._note_blame(row)
        return numbers

    def _close(self, number: int) -> AlarmEvent:
        alarm = self._alarm(number, _ENDINGS[self._active[number].ending])
        del self._active[number]
        if number in self._listed:
            self._listed[number] = alarm
        return AlarmEvent("end", alarm.end_row, alarm.end, alarm)

    def _note_blame(self, row: Records) -> None:
        for i in np.flatnonzero(row["alarm"]).tolist():
            self._active[row["alarm"][i]].blame[i] = float(row["blame"][i])

    def _alarm(
        self, number: int, ended: str | None = None, end: tuple[int, object] | None = None
    ) -> Alarm:
        """An active alarm as it is now. By default, its `end` is the last row and its time."""
        active = self._active[number]
        end_row, end_stamp = end or (max(self._rows - 1, 0), self._last_stamp)
        ranked = sorted(active.blame, key=lambda i: (-active.blame[i], i))
        signals = tuple(self.signals[i] for i in ranked)
        return Alarm(
            start_row=active.start_row,
            end_row=end_row,
            start=active.start,
            end=end_stamp,
            signal=signals[0],
            kind=_KINDS[active.kind],
            signals=signals,
            ended=ended,
            number=number,
        )


def _place(row: int, stamp: object) -> str:
    return f"row {row}" if stamp is None else f"row {row} (time {stamp})"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
