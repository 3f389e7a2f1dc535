"""One pass of a predictor over one log, with its results given to a list of outputs."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from nexting.data.frames import is_table
from nexting.data.log_warnings import warn
from nexting.data.names import is_pattern
from nexting.data.opening import STANDARD_INPUT, as_paths
from nexting.data.schema import Block
from nexting.errors import DivergenceError, InputError
from nexting.pipeline.notes import keeping_warnings, logger
from nexting.pipeline.outputs import Job, Output, Run
from nexting.pipeline.outputs.checkpoints import Checkpoints
from nexting.pipeline.outputs.events import EventWriter
from nexting.pipeline.outputs.predictions import PredictionWriter, is_file
from nexting.pipeline.outputs.report import ReportWriter
from nexting.pipeline.outputs.server import Server
from nexting.pipeline.results import Scores
from nexting.pipeline.signals import Stopped, StopSignals
from nexting.pipeline.watchdog import Watchdog
from nexting.prediction.alarms.log import AlarmEvent
from nexting.prediction.intake import warm_up
from nexting.prediction.predictor import Predictor
from nexting.prediction.scores import Scoreboard

SomeOutput = TypeVar("SomeOutput", bound=Output)


def run_job(source: Any, predictor: Predictor, job: Job) -> Scoreboard:
    """Predict every row of a source, write what the job asks for, and return the scores."""
    if predictor._settings.known and _is_live(source):
        raise InputError(
            "a pipe or a live stream cannot supply known inputs (--known), which come from later "
            "rows; give a file, or call step(row, known=...) in Python"
        )
    run = Run(job, predictor)
    with ExitStack() as stack:
        loop = _Loop(run, stack)
        is_watched = job.events or job.serve is not None or predictor._settings.alarm
        if is_watched and _is_live(source):
            loop.watchdog.start()
        with loop.watchdog.waiting():  # Opening a stream waits for its first line.
            run.log = stack.enter_context(predictor._open(source, job.options))
        if run.log.is_live:
            loop.follow_stream()
        else:
            loop.replay(may_wait=any(Path(path).is_fifo() for path in as_paths(source) or ()))
    return run.board


def _is_live(source: Any) -> bool:
    """As `Log.is_live`, for a source that is not open yet."""
    return as_paths(source) in (None, [STANDARD_INPUT]) and not is_table(source)


class _Loop:
    def __init__(self, run: Run, stack: ExitStack) -> None:
        self._run = run
        self._stack = stack
        self._signals = stack.enter_context(StopSignals())
        stack.enter_context(keeping_warnings(run.notes))
        self._position = "from the first"

        job = run.job
        self._outputs: list[Output] = []
        if job.report is not None:
            self._use(ReportWriter(run, job.report))
        if job.serve is not None:
            self._use(Server(run, job.serve))
        if job.events is not None:
            self._use(EventWriter(run, job.events))
        self._writer = self._use(PredictionWriter(run))
        self._checkpoints = None if job.save is None else self._use(Checkpoints(run, job.save))
        self.watchdog = Watchdog(run, self._announce)
        stack.callback(self.watchdog.close)

    def replay(self, *, may_wait: bool) -> None:
        """Predict a log that can be read again.

        The model is saved last. So a run that fails has replaced no file, unless it lasted until a
        save at the interval, and then it says where to resume.
        """
        self._prepare()
        self._note_decisions()
        if self._checkpoints:
            self._signals.defer()
        try:
            self._begin()
            self._answer(self._blocks_of_file(may_wait))
            if self._signals.cut_short:
                raise self._stopped_replay()
            if self._writer.reader_left:
                warn("the reader of the predictions closed its pipe; the files are still written")
            self._finish(self._outputs)
        except (DivergenceError, InputError, OSError):
            if self._checkpoints:
                self._checkpoints.note_last_save()
            raise
        self._note_files()

    def follow_stream(self) -> None:
        """Answer each row as it arrives, until the input or the output ends or a signal comes.

        The model is saved first, and also if reading or writing fails, because the rows that it
        learned from cannot be read again.
        """
        run = self._run
        self._prepare()
        warm_up(run.board.engine)
        gc.freeze()  # This keeps later garbage collections short.
        self._stack.callback(gc.unfreeze)
        self._signals.defer()
        # The header is answered at once, unless the first row must show what fits a pattern.
        has_patterns = any(map(is_pattern, run.predictor._settings.targets))
        if not has_patterns:
            self._begin()
        with self._signals.waiting(), self.watchdog.waiting():
            run.log.wait_for_first_row()
        self._prepare()
        if has_patterns:
            self._begin()
        self._note_decisions()
        ending: Exception | None = None
        try:
            self._answer(self._blocks_of_stream())
        except InputError as error:  # The lines written so far are whole, and are kept.
            ending = error
        except OSError:
            if self._checkpoints:
                self._checkpoints.finish()
            raise
        self._finish(self._outputs[::-1])
        if ending or self._writer.reader_left:
            raise ending or BrokenPipeError
        self._note_files()
        if self._signals.cut_short:
            stopped = Stopped(f"stopped by {self._signals.received}")
            stopped.scores = Scores(run.board)
            raise stopped

    def _use(self, output: SomeOutput) -> SomeOutput:
        self._outputs.append(output)
        self._stack.callback(output.close)
        return output

    def _prepare(self) -> None:
        """Check that the log fits the predictor, and make the board that keeps the engine."""
        run = self._run
        drawn = run.job.drawn or run.job.report is not None or run.job.serve is not None
        engine = run.predictor._engine_for(run.log)
        run.board = Scoreboard(engine, drawn=drawn, most_rows=run.log.most_rows)

    def _begin(self) -> None:
        for output in self._outputs:
            output.begin()

    def _answer(self, blocks: Iterator[Block]) -> None:
        run = self._run
        modes = {"learn": run.job.learn, "repeat": run.job.repeat}
        for answers in run.predictor._answer(run.log, run.board.engine, blocks, **modes):
            with run.board_lock:
                events = answers.add_to(run.board)
            for event in events:
                self._announce(event)
            for output in self._outputs:
                output.add(answers)

    def _announce(self, event: AlarmEvent) -> None:
        for output in self._outputs:
            output.announce(event)
        if event.alarm and event.alarm.number is None:
            change = "is silent" if event.what == "start" else "is back"
            logger.warning("The stream %s, at row %d.", change, event.row)
        elif self._run.log.is_live:
            logger.warning("%s", event)

    def _finish(self, outputs: list[Output]) -> None:
        self.watchdog.close()
        with self._run.board_lock:
            self._run.board.finish()
        for output in outputs:
            output.finish()

    # After each `yield` below, the predictor is whole and can be saved.

    def _blocks_of_file(self, may_wait: bool) -> Iterator[Block]:
        job = self._run.job
        for block in self._signals.until_received(self._run.log.blocks(), may_wait=may_wait):
            yield block
            self._position = self._run.log.position(block)
            self._save_if_due(block)
            if job.progress:
                job.progress(block.progress)
            if self._writer.reader_left and not self._files():
                raise BrokenPipeError

    def _blocks_of_stream(self) -> Iterator[Block]:
        blocks = self._signals.until_received(self._run.log.blocks(), may_wait=True)
        for block in self.watchdog.watching(blocks):
            yield block
            if self._writer.reader_left:
                return
            self._save_if_due(block)

    def _save_if_due(self, block: Block) -> None:
        if self._checkpoints and self._checkpoints.is_due():
            self._checkpoints.save_in_background(self._run.log.position(block))

    def _stopped_replay(self) -> Stopped:
        message = f"stopped by {self._signals.received}"
        if self._checkpoints:
            self._checkpoints.finish()
            advice = self._checkpoints.how_to_resume(self._position)
            message += f"; only the model was written: {advice}"
        return Stopped(message)

    def _note_decisions(self) -> None:
        run = self._run
        model = f"model: {run.board.engine.settings.model}"
        if rows := run.predictor._rows_seen:
            model += f", resumed after {rows:,} rows"
        if not run.job.learn:
            model += ", frozen"
        decisions = [*run.log.notes(), model]
        run.notes[:0] = decisions
        for note in decisions:
            logger.info("%s", note)

    def _files(self) -> list[tuple[str, Any]]:
        job = self._run.job
        files: list[tuple[str, Any]] = [("predictions", out) for out in job.out if is_file(out)]
        files += [("report", job.report), ("events", job.events), ("model", job.save)]
        return [(kind, path) for kind, path in files if path is not None]

    def _note_files(self) -> None:
        for kind, path in self._files():
            logger.info("wrote the %s to %s", kind, path)
