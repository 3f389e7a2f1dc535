"""From the detector's rows to a list of alarms, and the sentences that describe them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nexting.prediction.alarms.detector import WARM_UP, WARMING_UP, AlarmRows
from nexting.prediction.alarms.monitor import NO_DATA, NORMAL, STUCK, UNEXPECTED

MAX_LISTED = 10_000  # alarms

_KINDS = {UNEXPECTED: "unexpected", STUCK: "stuck", NO_DATA: "no data"}
_PHRASES = {"unexpected": "has unexpected values", "stuck": "is stuck", "no data": "has no data"}


@dataclass(frozen=True)
class Alarm:
    """One alarm. Rows count from 0, and the alarm is on in both `start_row` and `end_row`.

    Attributes:
        start: The time stamp of `start_row`, or None without a clock.
        end: The time stamp of `end_row`, or None without a clock.
        signal: The target most to blame.
        kind: "unexpected", "stuck" or "no data".
    """

    start_row: int
    end_row: int
    start: object
    end: object
    signal: str
    kind: str

    def __str__(self) -> str:
        start = _place(self.start_row, self.start)
        end = _place(self.end_row, self.end)
        return f"From {start} to {end}: {self.signal} {_PHRASES[self.kind]}."


@dataclass(frozen=True)
class AlarmEvent:
    """Something to tell the user as it happens. `str` gives the sentence."""

    what: Literal["warming up", "ready", "start", "end"]
    row: int
    stamp: object
    alarm: Alarm | None = None

    def __str__(self) -> str:
        place = _place(self.row, self.stamp)
        if self.alarm is None and self.what == "ready":
            return f"Warm-up is over at {place}: the signals are now watched."
        if self.alarm is None:
            return f"Alarms are warming up: they are silent until {WARM_UP} rows have been learned."
        if self.what == "start":
            return f"Alarm starts at {place}: {self.alarm.signal} {_PHRASES[self.alarm.kind]}."
        length = _counted(self.alarm.end_row - self.alarm.start_row + 1, "row")
        return f"Alarm ends at {place}, after {length}: {self.alarm.signal}, {self.alarm.kind}."


class AlarmLog:
    """The alarms of one run.

    Attributes:
        alarms: The first `MAX_LISTED` alarms. One that is still on ends at the last row so far.
        count: The number of all alarms.
    """

    def __init__(self, signals: Sequence[str]) -> None:
        self.alarms: list[Alarm] = []
        self.count = 0
        self._signals = list(signals)
        self._rows = 0
        self._warm_up_rows = 0
        self._kind = NORMAL
        self._signal = -1
        self._open: Alarm | None = None

    @property
    def is_on(self) -> bool:
        """Whether an alarm is on at the last row so far."""
        return self._open is not None

    def add(self, rows: AlarmRows, stamps: Sequence[object] | None) -> list[AlarmEvent]:
        """Take in the next rows, with a time stamp for each if there is a clock."""
        n_rows = len(rows.kind)
        if n_rows == 0:
            return []
        changes = []
        if n_rows > 1:
            differs = (rows.kind[1:] != rows.kind[:-1]) | (rows.signal[1:] != rows.signal[:-1])
            changes = (np.flatnonzero(differs) + 1).tolist()
        events = []
        for first, stop in zip([0, *changes], [*changes, n_rows], strict=True):
            kind = int(rows.kind[first])
            signal = int(rows.signal[first])
            if kind != self._kind or signal != self._signal:
                events += self._change(kind, signal, None if stamps is None else stamps[first])
            self._rows += stop - first
            if kind == WARMING_UP:
                self._warm_up_rows += stop - first
            if self._open:
                end = None if stamps is None else stamps[stop - 1]
                self._open = replace(self._open, end_row=self._rows - 1, end=end)
                if self.count <= MAX_LISTED:
                    self.alarms[-1] = self._open
        return events

    def summary(self) -> str:
        """How many alarms there were, and how much of the run was warm-up."""
        if self._kind == WARMING_UP:
            return f"Alarms are still warming up: they need to learn from {WARM_UP} rows."
        watched = _counted(self._rows - self._warm_up_rows, "row")
        sentences = [
            f"{_counted(self.count, 'alarm') if self.count else 'No alarms'} in {watched}."
        ]
        if self.count > MAX_LISTED:
            sentences.append(f"The first {MAX_LISTED:,} are listed.")
        if self.is_on:
            sentences.append("An alarm is still on at the last row.")
        if self._warm_up_rows:
            warm_up = _counted(self._warm_up_rows, "row")
            sentences.append(f"Before those, alarms were silent for {warm_up} while warming up.")
        return " ".join(sentences)

    def _change(self, kind: int, signal: int, stamp: object) -> list[AlarmEvent]:
        events = []
        if self._open:
            events.append(AlarmEvent("end", self._open.end_row, self._open.end, self._open))
            self._open = None
        if self._kind == WARMING_UP:
            events.append(AlarmEvent("ready", self._rows, stamp))
        if kind == WARMING_UP:
            events.append(AlarmEvent("warming up", self._rows, stamp))
        elif kind != NORMAL:
            name = self._signals[signal]
            self._open = Alarm(self._rows, self._rows, stamp, stamp, name, _KINDS[kind])
            self.count += 1
            if self.count <= MAX_LISTED:
                self.alarms.append(self._open)
            events.append(AlarmEvent("start", self._rows, stamp, self._open))
        self._kind = kind
        self._signal = signal
        return events


def _place(row: int, stamp: object) -> str:
    return f"row {row}" if stamp is None else f"row {row} (time {stamp})"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
