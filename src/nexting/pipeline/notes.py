"""What a run says while it works. The command prints these messages on standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nexting.data.log_warnings import handled_by

logger = logging.getLogger("nexting")
"""What was decided and written is `INFO`. A live alarm, or a failed save, is a `WARNING`."""

_MOST_NOTES_KEPT = 40

_is_silenced = ContextVar("is_silenced", default=False)
logger.addFilter(lambda record: record.levelno > logging.INFO or not _is_silenced.get())


@contextmanager
def keeping_warnings(notes: list[str]) -> Iterator[None]:
    """Add the first warnings about a log to some notes, for a report. They are still issued."""

    def keep(message: str) -> None:
        if len(notes) < _MOST_NOTES_KEPT:
            notes.append(f"warning: {message}")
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
