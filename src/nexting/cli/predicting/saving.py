"""Checkpoints while running. The rows wait only for a copy of the state, never for the disk."""

import copy
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from nexting import checkpoint
from nexting.checkpoint import State
from nexting.cli.console import tell
from nexting.data.log import Log
from nexting.errors import DivergenceError, InputError
from nexting.prediction.predictor import Predictor


class Checkpoints:
    """Saves a predictor, with what was decided about its log. Without a path it does nothing."""

    def __init__(self, predictor: Predictor, log: Log, path: str | None, interval: float) -> None:
        self._predictor, self._log, self._path, self._interval = predictor, log, path, interval
        self._due = time.monotonic() + interval
        self._writer: threading.Thread | None = None
        self._saved_line = 0

    def save_if_due(self, line: int) -> None:
        """Begin a save in the background, if the interval has passed and the last one is done."""
        if self._path is None or time.monotonic() < self._due:
            return
        if self._writer is None or not self._writer.is_alive():
            self._predictor._log = self._log.state()
            state = copy.deepcopy(self._predictor._state())
            self._writer = threading.Thread(target=self._write, args=(self._path, state, line))
            self._writer.start()
            self._due = time.monotonic() + self._interval

    def save(self) -> None:
        """Save now, and wait until it is on the disk."""
        if self._path is None:
            return
        self._wait()
        self._predictor._log = self._log.state()
        self._predictor.save(self._path)

    def how_to_resume(self, line: int) -> str:
        """What to tell a user whose saved model has learned up to `line`."""
        return f"give --resume {self._path} the rows after {self._log.findings.place} {line}"

    @contextmanager
    def telling_where_to_resume(self) -> Iterator[None]:
        """If the block fails after a save, say how far the saved model had got."""
        try:
            yield
        except (DivergenceError, InputError, OSError):
            self._wait()
            if self._saved_line:
                tell(f"the model was saved on the way: {self.how_to_resume(self._saved_line)}")
            raise

    def _wait(self) -> None:
        if self._writer is not None:
            self._writer.join()

    def _write(self, path: str, state: State, line: int) -> None:
        """A full disk is no reason to stop predicting: the next save may find room."""
        try:
            checkpoint.write(path, Predictor.__name__, state)
            self._saved_line = line
        except (InputError, OSError) as error:
            tell(f"warning: {path} was not saved, and will be tried again: {error}")
