"""`--events`: a JSON line when an alarm starts, and one when it ends.

The file can be ahead of the checkpoint: a run may be killed after an event and before its next
save. So a resumed run first reads the file, and then keeps three rules:

- An alarm that the file already has is not written again when the model raises it again.
- An alarm gets one end.
- An alarm that the file has as on, and that the model does not raise, gets an end whose `ended` is
  null. Its rows were lost with the killed run.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nexting import files
from nexting.errors import InputError
from nexting.pipeline.notes import logger
from nexting.pipeline.outputs import Output, Run
from nexting.prediction.alarms.log import AlarmEvent
from nexting.prediction.intake import Answers

Fields = dict[str, Any]

_NEEDED = {"event", "number", "kind", "signal", "start", "model_row"}


@dataclass(eq=False)
class _WrittenAlarm:
    """An alarm that is in the file, with the fields of its start."""

    start: Fields
    has_end: bool = False


class EventWriter(Output):
    """Appends each event in one write, so that a kill leaves only whole lines."""

    def __init__(self, run: Run, path: files.PathLike) -> None:
        self._run = run
        self._path = Path(path)
        self._is_new = not self._path.exists()
        self._has_begun = False
        self._has_seen_rows = False
        self._rows_before = run.predictor._rows_seen
        self._unwritten = b""
        self._known: dict[int | None, _WrittenAlarm] = {}  # By number. A silence has none.
        self._ahead: dict[object, _WrittenAlarm] = {}  # Later than the checkpoint, by `_identity`
        self._doubtful: list[_WrittenAlarm] = []  # Those of them that have no end
        self._cut_at: int | None = None
        try:
            if files.would_destroy(files.events(path)):  # Then `overwrite` has allowed it.
                self._cut_at = 0
            elif self._path.is_file():
                self._read_file()
            self._file = self._path.open("ab", buffering=0)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error

    def begin(self) -> None:
        if not (self._run.board.alarms or self._run.log.is_live):
            raise InputError("--events needs --alarm: a file has no other events")

    def announce(self, event: AlarmEvent) -> None:
        if event.alarm is None:
            return
        model_row = self._model_row(event) if event.alarm.number else self._rows_before
        fields = {"event": event.what, **event.alarm.as_json(), "model_row": model_row}
        if event.what == "start":
            self._start(fields)
        else:
            self._end(fields)

    def add(self, answers: Answers) -> None:
        if not self._has_seen_rows:
            self._has_seen_rows = True
            self._end_earlier_alarms()
        self._rows_before = self._run.predictor._rows_seen
        if self._doubtful:
            self._end_doubtful(lambda start: start["model_row"] < self._rows_before)

    def finish(self) -> None:
        self._flush()

    def close(self) -> None:
        self._file.close()
        if self._is_new and not self._has_begun:  # The run was refused.
            self._path.resolve().unlink(missing_ok=True)

    def _model_row(self, event: AlarmEvent) -> int:
        """It lies among the rows just answered. An end may lie on the row before those."""
        rows_seen = self._run.predictor._rows_seen
        first = self._rows_before - (event.what == "end")
        return max(first, min(rows_seen - self._run.board.rows + event.row, rows_seen - 1))

    def _start(self, fields: Fields) -> None:
        number = fields["number"]
        if number is None and None in self._known:  # The silence began in an earlier run.
            return
        if alarm := self._ahead.pop(_identity(fields), None):
            self._doubtful = [other for other in self._doubtful if other is not alarm]
            self._known[number] = alarm
            return
        self._end_doubtful(lambda start: start["number"] == number)
        self._known[number] = _WrittenAlarm(fields)
        self._write(fields)

    def _end(self, fields: Fields) -> None:
        if (alarm := self._known.pop(fields["number"], None)) is None:
            self._write(fields)
        elif not alarm.has_end:
            self._write(fields | {key: alarm.start[key] for key in ("start", "number")})

    def _end_earlier_alarms(self) -> None:
        """At the first rows, end an earlier run's silence, and alarms that are no longer on."""
        alarms = self._run.board.alarms
        active = {alarm.number for alarm in alarms.active} if alarms else set()
        for number in self._known.keys() - active:
            self._write_end(self._known.pop(number), "recovered" if number is None else None)

    def _end_doubtful(self, is_lost: Callable[[Fields], bool]) -> None:
        for alarm in self._doubtful:
            if is_lost(alarm.start):
                self._write_end(alarm)
        self._doubtful = [alarm for alarm in self._doubtful if not alarm.has_end]

    def _write_end(self, alarm: _WrittenAlarm, ended: str | None = None) -> None:
        """End an alarm whose last row is not known."""
        if not alarm.has_end:
            alarm.has_end = True
            self._write(alarm.start | {"event": "end", "ended": ended})

    def _read_file(self) -> None:
        """Find the alarms that still matter."""
        rows_seen = self._run.predictor._rows_seen
        # A run that neither resumes nor saves has nothing to do with the runs before it.
        is_one_of_many = rows_seen or self._run.job.save is not None
        latest: dict[int | None, _WrittenAlarm] = {}
        with self._path.open("rb") as lines:
            for line in lines:
                fields = _parsed(line)
                if not line.endswith(b"\n"):  # A power cut can leave half a line.
                    self._cut_at = None if fields else lines.tell() - len(line)
                    self._unwritten = b"\n" if fields else b""
                if fields is None or not is_one_of_many:
                    continue
                number = fields["number"]
                if fields["event"] == "start":
                    alarm = latest[number] = _WrittenAlarm(fields)
                    if number and fields["model_row"] >= rows_seen:
                        self._ahead[_identity(fields)] = alarm
                    else:
                        self._known[number] = alarm
                elif ended := latest.pop(number, None):
                    ended.has_end = True
                    # The model learns of an end on the row after it.
                    if number is None or fields["model_row"] + 1 < rows_seen:
                        self._known.pop(number, None)
        self._doubtful = [alarm for alarm in self._ahead.values() if not alarm.has_end]

    def _write(self, fields: Fields) -> None:
        """A full disk is no reason to stop watching: the next write may find room."""
        self._unwritten += json.dumps(fields).encode() + b"\n"
        try:
            self._flush()
        except OSError as error:
            logger.warning("warning: an event was not written, and will be tried again: %s", error)

    def _flush(self) -> None:
        if not self._has_begun and self._cut_at is not None:
            self._file.truncate(self._cut_at)
        self._has_begun = True
        written = 0
        try:
            while written < len(self._unwritten):
                written += self._file.write(self._unwritten[written:])
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(os.fstat(self._file.fileno()).st_size - written)
            error.filename = str(self._path)
            raise
        self._unwritten = b""


def _identity(start: Fields) -> tuple[object, ...]:
    """What is the same when a model raises an alarm again on the same rows."""
    return start["kind"], start["signal"], start["start"] or start["model_row"]


def _parsed(line: bytes) -> Fields | None:
    """An event's fields. None for a line that someone else added."""
    with suppress(ValueError):
        fields = json.loads(line)
        if isinstance(fields, dict) and fields.keys() >= _NEEDED:
            return fields
    return None
