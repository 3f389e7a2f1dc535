"""What was irregular in a log: counted while it is read, and reported once for each topic."""

import reprlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum
from typing import Any

from nexting.errors import LogWarning

_MOST_CASES_SHOWN = 8


class Topic(Enum):
    """The text of a warning. Its cases take the place of the braces."""

    SKIPPED = "lines were skipped: {}"
    TEXT = "text among numbers counts as missing: {}"
    MISSING = "missing values are not learned from, and a missing input keeps its last value: {}"
    LATE_KEY = "keys that the first rows lack are left out, unless they are named: {}"
    UNEVEN = (
        "time is irregular: {}. Each row counts as one step, but a duration follows a lasting "
        "change of rate. For even steps, use --resample"
    )
    GAP = "{}. A new episode starts at such a gap. If time is not in seconds, use --time-unit"
    NOT_LEARNING = "{}"


@dataclass
class _Case:
    line: Any
    example: str | None
    count: int = 0


class WarningCounter:
    """Counts in constant memory.

    Args:
        place: The word for a row's position, such as `line`.
        at_once: The topics whose cases are also reported when they first occur, as a stream needs.
    """

    def __init__(self, place: str = "line", at_once: Iterable[Topic] = ()) -> None:
        self.place = place
        self._at_once = list(at_once)
        self._cases: dict[Topic, dict[str, _Case]] = {topic: {} for topic in Topic}
        self._reported = False

    def add(
        self, topic: Topic, what: str, line: Any, count: int = 1, example: str | None = None
    ) -> None:
        """Count `what`, which first occurs on `line`. The example is shown as it is given."""
        cases = self._cases[topic]
        is_new = what not in cases
        if is_new:
            cases[what] = _Case(line, example)
        elif not self._at_once and line < cases[what].line:
            cases[what] = _Case(line, example, cases[what].count)
        cases[what].count += count
        if is_new and topic in self._at_once:
            warn(topic.value.format(self._describe(what, cases[what])))

    def add_text(self, topic: Topic, what: str, line: Any, text: object, count: int = 1) -> None:
        """As `add`, with some of the user's text as the example."""
        self.add(topic, what, line, count, reprlib.repr(text))

    def add_each(self, topic: Topic, what: str, lines: Any) -> None:
        """Count `what` on each of some lines, which may be none."""
        if len(lines):
            self.add(topic, what, lines[0], len(lines))

    def discard(self, topic: Topic, count: int) -> None:
        """Drop the cases that occurred exactly `count` times."""
        cases = self._cases[topic]
        self._cases[topic] = {what: case for what, case in cases.items() if case.count != count}

    def count(self, topic: Topic) -> int:
        """How often the cases of a topic occurred in all."""
        return sum(case.count for case in self._cases[topic].values())

    def report(self) -> None:
        """Warn of all that has not been reported yet. A second call does nothing."""
        if self._reported:
            return
        self._reported = True
        for topic, cases in self._cases.items():
            reported = 1 if topic in self._at_once else 0
            left = [(what, case) for what, case in cases.items() if case.count > reported]
            left.sort(key=lambda pair: (pair[1].line, pair[0]))
            parts = [self._describe(what, case) for what, case in left[:_MOST_CASES_SHOWN]]
            if rest := sum(case.count for _, case in left[_MOST_CASES_SHOWN:]):
                parts.append(f"and {rest:,} more elsewhere")
            if parts:
                warn(topic.value.format("; ".join(parts)))

    def _describe(self, what: str, case: _Case) -> str:
        times = f" {case.count:,} times, first" if case.count > 1 else ""
        example = "" if case.example is None else f" ({case.example})"
        return f"{what}{times} on {self.place} {case.line}{example}"


def warn(message: str) -> None:
    """Issue a `LogWarning`. Python keeps no record of it, since a stream may never end."""
    _handler.get()(message)


def _issue_warning(message: str) -> None:
    """What `warn` does, unless it is `handled_by` something else."""
    warnings.warn_explicit(message, LogWarning, "nexting", 0, module="nexting.data")


_handler: ContextVar[Callable[[str], object]] = ContextVar("handler", default=_issue_warning)


@contextmanager
def handled_by(handler: Callable[[str], object]) -> Iterator[Callable[[str], object]]:
    """Send this thread's warnings to `handler`. Yield the handler that it replaces."""
    outer = _handler.get()
    token = _handler.set(handler)
    try:
        yield outer
    finally:
        _handler.reset(token)


def naming_warnings(file: str, items: Iterator[Any]) -> Iterator[Any]:
    """The same items. A warning that arises while one is made begins with the file's name."""

    def next_item() -> Any:
        with handled_by(lambda message: outer(f"{file}: {message}")) as outer:
            return next(items, None)

    while (item := next_item()) is not None:
        yield item
