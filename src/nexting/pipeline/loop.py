"""One pass of a predictor over one log."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from nexting.data.log import Log
from nexting.data.log_warnings import warn
from nexting.data.opening import as_paths
from nexting.data.options import ReadOptions
from nexting.data.schema import Block
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.pipeline.notes import Notes, logger
from nexting.pipeline.results import Scores
from nexting.pipeline.saving import Checkpoints
from nexting.pipeline.signals import Stopped, StopSignals
from nexting.pipeline.writers import CsvWriter, Destination, is_file, open_writer
from nexting.prediction.engine import Engine
from nexting.prediction.predictor import Answers, Predictor, warm_up
from nexting.prediction.scores import Scoreboard

DEFAULT_SAVE_INTERVAL = 60.0  # seconds

_DRAWING = Lock()  # Matplotlib's settings are global, and several files may run on threads.


@dataclass(frozen=True)
class Job:
    """The arguments of `run`, checked. `drawn` keeps what a figure needs, even without a report."""

    options: ReadOptions = field(default_factory=ReadOptions)
    out: Sequence[Destination] = ()
    report: PathLike | None = None
    save: PathLike | None = None
    save_every: float = DEFAULT_SAVE_INTERVAL
    overwrite: bool = False
    learn: bool = True
    surprise: bool = True
    progress: Callable[[float], object] | None = None
    drawn: bool = False


def run_job(source: Any, predictor: Predictor, job: Job) -> Scoreboard:
    """Predict every row of a source, write what the job asks for, and return the scores."""
    notes = Notes()
    with (
        StopSignals() as signals,
        notes.keeping_warnings(),
        predictor._open(source, job.options) as log,
    ):
        loop = _Loop(log, predictor, job, signals, notes)
        if log.is_live:
            loop.follow_stream()
        else:
            paths = as_paths(source) or ()
            loop.replay(may_wait=any(Path(path).is_fifo() for path in paths))
    return loop.board


class _Loop:
    def __init__(
        self, log: Log, predictor: Predictor, job: Job, signals: StopSignals, notes: Notes
    ) -> None:
        self._log = log
        self._predictor = predictor
        self._job = job
        self._signals = signals
        self._notes = notes
        self._checkpoints = Checkpoints(predictor, job.save, job.save_every)
        self._position = "from the first"
        self._bind()

    def replay(self, *, may_wait: bool) -> None:
        """Predict a log that can be read again.

        The model is saved last. A run that fails has changed no file, unless it lasted until a
        save at the interval, and then it says where to resume.
        """
        job = self._job
        self._note_decisions()
        if job.save:
            self._signals.defer()
        with self._checkpoints.noting_where_to_resume(), open_writer(job.out) as writer:
            self._write_header(writer)
            has_files = job.save or job.report or any(map(is_file, job.out))
            for block in self._signals.until_received(self._log.blocks(), may_wait=may_wait):
                self._predict(block, writer)
                self._position = self._log.position(block)
                self._save_if_due(block)
                if job.progress:
                    job.progress(block.progress)
                if writer.reader_left and not has_files:
                    raise BrokenPipeError
            if self._signals.cut_short:
                raise self._stopped_replay()
            if writer.reader_left:
                warn("the reader of the predictions closed its pipe; the files are still written")
            self.board.finish()
            self._write_report()
        self._save()
        self._note_files()

    def follow_stream(self) -> None:
        """Answer each row as it arrives, until the input or the output ends or a signal comes.

        The model is saved first, and also if reading or writing fails, because the rows that it
        learned from cannot be read again.
        """
        ending: Exception | None = None
        with ExitStack() as stack:
            stack.enter_context(_without_long_pauses(self._engine))
            self._signals.defer()
            writer = stack.enter_context(open_writer(self._job.out))
            self._write_header(writer)
            with self._signals.waiting():
                self._log.wait_for_first_row()
            self._bind()
            self._note_decisions()
            try:
                self._answer_rows(writer)
            except InputError as error:  # The lines written so far are whole, and are kept.
                ending = error
            except OSError:
                self._save()
                raise
            self._save()
            self.board.finish()
        self._write_report()
        if ending or writer.reader_left:
            raise ending or BrokenPipeError
        self._note_files()
        if self._signals.cut_short:
            stopped = Stopped(f"stopped by {self._signals.received}")
            stopped.scores = Scores(self.board)
            raise stopped

    def _answer_rows(self, writer: CsvWriter) -> None:
        for block in self._signals.until_received(self._log.blocks(), may_wait=True):
            self._predict(block, writer)
            if writer.reader_left:
                return
            self._save_if_due(block)

    def _predict(self, block: Block, writer: CsvWriter) -> None:
        learn = self._job.learn
        for answers in self._predictor._answer(self._log, self._engine, [block], learn=learn):
            self._write(answers, writer)

    def _write(self, answers: Answers, writer: CsvWriter) -> None:
        writer.add(answers.outputs, answers.stamps)
        events = answers.add_to(self.board)
        if self._log.is_live:
            for event in events:
                logger.warning("%s", event)

    def _bind(self) -> None:
        self._engine = self._predictor._engine_for(self._log)
        drawn = self._job.drawn or self._job.report is not None
        self.board = Scoreboard(self._engine, drawn=drawn, most_rows=self._log.most_rows)

    def _write_header(self, writer: CsvWriter) -> None:
        engine = self._engine
        columns = engine.settings.output_columns
        written = [c.name for c in columns if self._job.surprise or c.field != "surprise"]
        writer.begin(self._log.schema.time_name, engine.output_names, written)

    def _save_if_due(self, block: Block) -> None:
        if self._checkpoints.is_due():
            self._checkpoints.save_in_background(self._log.position(block))

    def _save(self) -> None:
        self._checkpoints.save()

    def _stopped_replay(self) -> Stopped:
        message = f"stopped by {self._signals.received}"
        if self._job.save:
            self._save()
            advice = self._checkpoints.how_to_resume(self._position)
            message += f"; only the model was written: {advice}"
        return Stopped(message)

    def _write_report(self) -> None:
        if self._job.report is None:
            return
        from nexting.reports.page import write_page  # Matplotlib is slow to import.

        title = f"Predictions for {self._log.title}"
        settings = self._predictor._resolved()
        with _DRAWING:
            write_page(self._job.report, self.board, title, settings, self._notes.lines())

    def _note_decisions(self) -> None:
        model = f"model: {self._engine.settings.model}"
        if rows := self._predictor._rows_seen:
            model += f", resumed after {rows:,} rows"
        if not self._job.learn:
            model += ", frozen"
        self._notes.add([*self._log.notes(), model])

    def _note_files(self) -> None:
        files = [("predictions", path) for path in self._job.out if is_file(path)]
        for kind, path in [*files, ("report", self._job.report), ("model", self._job.save)]:
            if path is not None:
                logger.info("wrote the %s to %s", kind, path)


@contextmanager
def _without_long_pauses(engine: Engine) -> Iterator[None]:
    """Load the kernels before the first row, and keep garbage collections short."""
    warm_up(engine)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
