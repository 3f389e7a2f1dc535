"""What was odd in a log: counted as it is read, and told once for each topic."""

import reprlib
import warnings
from dataclasses import dataclass, field

from nexting.arrays import Ints
from nexting.data.clock import GAP_STEPS
from nexting.errors import LogWarning

_TOPICS = {
    "skipped": "lines were skipped: {}",
    "text": "text among numbers counts as missing: {}",
    "words": "text is left out: {}",
    "missing": "missing values are never learned from, and as inputs hold the last value: {}",
    "late": "keys that the first rows lack are left out: {}",
    "time": "time is irregular, but every row counts as one step: {}",
    "gap": f"no return crosses a gap of more than {GAP_STEPS} usual steps: {{}}",
}
_SHOWN = 8


@dataclass
class _Finding:
    line: int
    example: str | None
    count: int = 0


@dataclass
class Findings:
    """A tally, in constant memory. Where it is `prompt`, each kind is told as it first appears."""

    place: str = "line"
    prompt: bool = False
    _topics: dict[str, dict[str, _Finding]] = field(default_factory=dict)
    _reported: bool = False

    def add(
        self, topic: str, what: str, line: int, count: int = 1, example: str | None = None
    ) -> None:
        """Count `what`, of which this is the first on `line`."""
        kinds = self._topics.setdefault(topic, {})
        new = what not in kinds
        if new or line < kinds[what].line:
            kinds[what] = _Finding(line, example, 0 if new else kinds[what].count)
        kinds[what].count += count
        if new and self.prompt:
            warn(_TOPICS[topic].format(self._told(what, kinds[what])))

    def add_each(self, topic: str, what: str, lines: Ints) -> None:
        """Count `what` on each of some lines, which may be none."""
        if len(lines):
            self.add(topic, what, int(lines[0]), len(lines))

    def forget(self, topic: str, count: int) -> None:
        """Drop the kinds that were found just `count` times."""
        kinds = self._topics.get(topic, {})
        self._topics[topic] = {what: found for what, found in kinds.items() if found.count != count}

    def count(self, topic: str) -> int:
        """How many findings a topic has."""
        return sum(finding.count for finding in self._topics.get(topic, {}).values())

    def report(self) -> None:
        """Warn, once, of all that has not been told."""
        if self._reported:
            return
        self._reported = True
        for topic, sentence in _TOPICS.items():
            kinds = self._topics.get(topic, {})
            ordered = sorted(kinds.items(), key=lambda kind: (kind[1].line, kind[0]))
            told = [self._told(*kind) for kind in ordered if kind[1].count > self.prompt]
            if rest := ordered[_SHOWN:] if len(told) > _SHOWN else []:
                told[_SHOWN:] = [f"and {sum(kind[1].count for kind in rest):,} more elsewhere"]
            if told:
                warn(sentence.format("; ".join(told)))

    def _told(self, what: str, finding: _Finding) -> str:
        times = f" {finding.count:,} times, first" if finding.count > 1 else ""
        example = "" if finding.example is None else f" ({reprlib.repr(finding.example)})"
        return f"{what}{times} on {self.place} {finding.line}{example}"


def warn(message: str) -> None:
    """Issue a `LogWarning`. No registry remembers it, for a stream may give them without end."""
    warnings.warn_explicit(message, LogWarning, "nexting", 0, module="nexting.data")
