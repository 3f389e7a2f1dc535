"""The statements of a file in Cassandra's POMDP format, in which line breaks mean nothing."""

import re
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from nexting.errors import InputError

TABLES = ("T", "O", "OO", "R")

_KEYWORDS = ("discount", "values", "states", "actions", "observations", *TABLES)
_STARTS = ("start", "start include", "start exclude")
_WORD = re.compile(r"start\s+(?:in|ex)clude(?=\s*:)|[^\s:]+|:")


@dataclass
class Statement:
    """A keyword and the words after its colon, each with its line."""

    keyword: str
    line: int
    words: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def error(self, message: str, index: int | None = None) -> InputError:
        """An error in the statement as a whole, or in one of its words."""
        return InputError(f"line {self.line if index is None else self.lines[index]}: {message}")


def statements(lines: Iterable[str]) -> Iterator[Statement]:
    """Split before each keyword that a colon follows. A keyword in a table's field is a name.

    >>> [(s.keyword, s.words) for s in statements(["actions: L R  # Two.", "T: R : 0", "1"])]
    [('actions', ['L', 'R']), ('T', ['R', ':', '0', '1'])]
    """
    current = Statement("", 1)
    for number, line in enumerate(lines, 1):
        for word in _WORD.findall(line.partition("#")[0]):
            if word == ":" and (keyword := _keyword(current)):
                current.words.pop()
                following = Statement(keyword, current.lines.pop())
                yield from _finished(current)
                current = following
            else:
                current.words.append(word)
                current.lines.append(number)
        if not current.keyword and len(current.words) > 1:
            break
    yield from _finished(current)


def _keyword(current: Statement) -> str | None:
    """The last word, if a colon after it opens a statement."""
    words = current.words
    if not words:
        return None
    is_field = words[-2] == ":" if len(words) > 1 else current.keyword in TABLES
    if is_field:  # Such as the action R in `T: R : 0`.
        return None
    word = " ".join(words[-1].split())
    return word if word in _KEYWORDS or word in _STARTS else None


def _finished(statement: Statement) -> Iterator[Statement]:
    if statement.keyword:
        yield statement
    elif statement.words:
        raise statement.error(
            f"{reprlib.repr(statement.words[0])} opens no statement; a POMDP file is UTF-8 text "
            "that begins with discount:, values:, states:, actions: and observations:",
            0,
        )
