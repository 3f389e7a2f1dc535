"""`--save`: checkpoints while running. Rows wait for a copy of the state, never for the disk."""

import threading
import time

from nexting.checkpoint import State
from nexting.errors import InputError
from nexting.files import PathLike
from nexting.pipeline.notes import logger
from nexting.pipeline.outputs import Output, Run


class Checkpoints(Output):
    """Saves the model at intervals, and when the run is finished."""

    def __init__(self, run: Run, path: PathLike) -> None:
        self._run = run
        self._path = path
        self._due = time.monotonic() + run.job.save_every
        self._writer: threading.Thread | None = None
        self._saved_position: str | None = None

    def is_due(self) -> bool:
        """Whether the interval has passed, and the last save is done."""
        return time.monotonic() >= self._due and not (self._writer and self._writer.is_alive())

    def save_in_background(self, position: str) -> None:
        """Begin a save. `position` says where the later rows begin, as in `after line 300`."""
        snapshot = self._run.predictor._snapshot()
        self._writer = threading.Thread(target=self._write, args=(snapshot, position))
        self._writer.start()
        self._due = time.monotonic() + self._run.job.save_every

    def finish(self) -> None:
        self.close()
        predictor = self._run.predictor
        predictor._write_checkpoint(self._path, predictor._snapshot())

    def close(self) -> None:
        if self._writer:
            self._writer.join()

    def how_to_resume(self, position: str) -> str:
        """What to tell a user whose saved model has learned up to `position`."""
        return f"give --resume {self._path} the rows {position}"

    def note_last_save(self) -> None:
        """After a failure, say how far the saved model had got, if there is one."""
        self.close()
        if self._saved_position:
            advice = self.how_to_resume(self._saved_position)
            logger.warning("the model was saved during the run: %s", advice)

    def _write(self, snapshot: State, position: str) -> None:
        """A full disk is no reason to stop predicting: the next save may find room."""
        try:
            self._run.predictor._write_checkpoint(self._path, snapshot)
            self._saved_position = position
        except (InputError, OSError) as error:
            logger.warning(
                "warning: %s was not saved, and will be tried again: %s", self._path, error
            )
