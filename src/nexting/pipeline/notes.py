"""What a run says while it works. The command prints these messages on standard error."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nexting.data.log_warnings import handled_by

logger = logging.getLogger("nexting")
"""What was decided and written is `INFO`. A live alarm, or a failed save, is a `WARNING`."""

_MOST_WARNINGS_KEPT = 30

_is_silenced = ContextVar("is_silenced", default=False)
logger.addFilter(lambda record: record.levelno > logging.INFO or not _is_silenced.get())


class Notes:
    """Logs a run's notes, and keeps them for its report, whose reader has not seen the log."""

    def __init__(self) -> None:
        self._notes: list[str] = []
        self._warnings: list[str] = []

    def add(self, notes: Iterable[str]) -> None:
        """Log and keep some notes."""
        for note in notes:
            logger.info("%s", note)
            self._notes.append(note)

    def lines(self) -> list[str]:
        """The notes, and then the first warnings."""
        return self._notes + self._warnings

    @contextmanager
    def keeping_warnings(self) -> Iterator[None]:
        """Keep the warnings about the log, which are still issued."""

        def keep(message: str) -> None:
            if len(self._warnings) < _MOST_WARNINGS_KEPT:
                self._warnings.append(f"warning: {message}")
            issue(message)

        with handled_by(keep) as issue:
            yield


@contextmanager
def silenced() -> Iterator[None]:
    """Drop this thread's `INFO` messages, which would mix with those of other files."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)
