"""SIGINT and SIGTERM end a run between rows, where the model is in a state fit to save."""

import signal
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Self, TypeVar

Item = TypeVar("Item")


class _WaitEnded(BaseException):
    """Breaks out of a read that might never return."""


class Interruptions:
    """While this context is open, the first signal is only noted. A second has its usual effect.

    Where there is nothing to save, and so no call to be `patient`, the first one exits.
    """

    def __init__(self, *, patient: bool = True) -> None:
        self._patient = patient
        self.received: str | None = None
        self.cut_short = False
        self._waiting = False

    def __enter__(self) -> Self:
        numbers = (signal.SIGINT, signal.SIGTERM)
        self._usual = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)

    def until_signalled(self, items: Iterable[Item], *, may_stall: bool) -> Iterator[Item]:
        """Yield the items. A signal ends them; if they `may_stall`, even in the wait for one."""
        remaining = iter(items)
        try:
            self._waiting = may_stall
            while not self.received:
                item = next(remaining)
                self._waiting = False
                yield item
                self._waiting = may_stall
            self.cut_short = True
        except _WaitEnded:
            self.cut_short = True
        except StopIteration:
            pass
        finally:
            self._waiting = False

    def _note(self, number: int, _: FrameType | None) -> None:
        self.__exit__()
        self.received = signal.Signals(number).name
        if not self._patient:
            raise SystemExit(f"stopped by {self.received}")
        if self._waiting:
            raise _WaitEnded
