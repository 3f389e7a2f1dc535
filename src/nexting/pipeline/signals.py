"""SIGINT, SIGTERM and SIGHUP end a run between rows, where the model can be saved."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, Self, TypeVar

Item = TypeVar("Item")

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")


class Stopped(KeyboardInterrupt):
    """A signal ended the run. The message says which, and what was saved.

    Attributes:
        scores: For a live stream, the scores so far. Its outputs have all been written.
    """

    scores: Any = None


class StopSignals:
    """While this context is open, a signal raises `Stopped`, at once or after `defer` when asked.

    A second signal has its usual effect. So does one that the process was told to ignore, as
    `nohup` does. Only the main thread can handle signals, so in any other this does nothing.

    Attributes:
        received: The name of the first signal, if one came.
        cut_short: Whether it ended the input.
    """

    def __init__(self) -> None:
        self.received: str | None = None
        self.cut_short = False
        self._is_deferred = False
        self._usual: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
            for number in numbers:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._usual[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)

    def defer(self) -> None:
        """From now on, only note a signal. `until_received` then ends the input."""
        self._is_deferred = True

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Let a signal end a wait for input that might never come."""
        was_deferred = self._is_deferred
        with suppress(Stopped):
            try:
                self._is_deferred = False
                yield
            finally:
                self._is_deferred = was_deferred

    def until_received(self, items: Iterable[Item], *, may_wait: bool) -> Iterator[Item]:
        """Yield the items until a signal comes. If they `may_wait`, it also ends the wait."""
        remaining = iter(items)
        was_deferred = self._is_deferred
        try:
            self._is_deferred = was_deferred and not may_wait
            while not self.received:
                item = next(remaining)
                self._is_deferred = was_deferred
                yield item
                self._is_deferred = was_deferred and not may_wait
            self.cut_short = True
        except Stopped:
            self.cut_short = True
        except StopIteration:
            pass
        finally:
            self._is_deferred = was_deferred

    def _handle(self, number: int, _: FrameType | None) -> None:
        self.__exit__()
        self.received = signal.Signals(number).name
        if not self._is_deferred:
            raise Stopped(f"stopped by {self.received}")
