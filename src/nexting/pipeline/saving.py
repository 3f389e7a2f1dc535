"""Checkpoints while running. The rows wait only for a copy of the state, never for the disk."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from nexting.checkpoint import Saveable, State
from nexting.errors import DivergenceError, InputError
from nexting.files import PathLike
from nexting.pipeline.notes import logger


class Checkpoints:
    """Saves a model at intervals and on request. Without a path it does nothing.

    Args:
        interval: The seconds between saves.
    """

    def __init__(self, model: Saveable, path: PathLike | None, interval: float) -> None:
        self._model = model
        self._path = path
        self._interval = interval
        self._due = time.monotonic() + interval
        self._writer: threading.Thread | None = None
        self._saved_position: str | None = None

    def is_due(self) -> bool:
        """Whether the interval has passed, and the last save is done."""
        if self._path is None or time.monotonic() < self._due:
            return False
        return self._writer is None or not self._writer.is_alive()

    def save_in_background(self, position: str) -> None:
        """Begin a save. `position` says where the later rows begin, as in `after line 300`."""
        self._writer = threading.Thread(
            target=self._write, args=(self._model._snapshot(), position)
        )
        self._writer.start()
        self._due = time.monotonic() + self._interval

    def save(self) -> None:
        """Save now, and wait until it is on the disk."""
        if self._path is not None:
            self._wait()
            self._model._write_checkpoint(self._path, self._model._snapshot())

    def how_to_resume(self, position: str) -> str:
        """What to tell a user whose saved model has learned up to `position`."""
        return f"give --resume {self._path} the rows {position}"

    @contextmanager
    def noting_where_to_resume(self) -> Iterator[None]:
        """If the run fails after a save, say how far the saved model had got."""
        try:
            yield
        except (DivergenceError, InputError, OSError):
            self._wait()
            if self._saved_position:
                advice = self.how_to_resume(self._saved_position)
                logger.warning("the model was saved during the run: %s", advice)
            raise

    def _wait(self) -> None:
        if self._writer is not None:
            self._writer.join()

    def _write(self, state: State, position: str) -> None:
        """A full disk is no reason to stop predicting: the next save may find room."""
        assert self._path
        try:
            self._model._write_checkpoint(self._path, state)
            self._saved_position = position
        except (InputError, OSError) as error:
            logger.warning(
                "warning: %s was not saved, and will be tried again: %s", self._path, error
            )
