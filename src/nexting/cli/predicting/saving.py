"""Checkpoints while running. The rows wait only for a copy of the state, never for the disk."""

import copy
import threading
import time

from nexting import checkpoint
from nexting.checkpoint import State
from nexting.cli.console import tell
from nexting.errors import InputError
from nexting.logs.log import Log
from nexting.streams.predictor import Predictor


class Checkpoints:
    """Saves a predictor, with what was decided about its log. Without a path it does nothing."""

    def __init__(self, predictor: Predictor, log: Log, path: str | None, interval: float) -> None:
        self._predictor, self._log, self._path, self._interval = predictor, log, path, interval
        self._due = time.monotonic() + interval
        self._writer: threading.Thread | None = None

    def save_if_due(self) -> None:
        """Begin a save in the background, if the interval has passed and the last one is done."""
        if self._path is None or time.monotonic() < self._due:
            return
        if self._writer is None or not self._writer.is_alive():
            self._predictor._log = self._log.state()
            state = copy.deepcopy(self._predictor._state())
            self._writer = threading.Thread(target=_write_or_warn, args=(self._path, state))
            self._writer.start()
            self._due = time.monotonic() + self._interval

    def save(self) -> None:
        """Save now, and wait until it is on the disk."""
        if self._path is None:
            return
        if self._writer is not None:
            self._writer.join()
        self._predictor._log = self._log.state()
        self._predictor.save(self._path)


def _write_or_warn(path: str, state: State) -> None:
    """A full disk is no reason to stop predicting: the next save may find room."""
    try:
        checkpoint.write(path, Predictor.__name__, state)
    except (InputError, OSError) as error:
        tell(f"warning: {path} was not saved, and will be tried again: {error}")
