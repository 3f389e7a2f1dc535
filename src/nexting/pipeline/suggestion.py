"""A `nexting predict` command to try on a log that was inspected."""

import re
import shlex
from collections.abc import Sequence

from nexting.data.options import ReadOptions
from nexting.options import declared, flag_name, given
from nexting.pipeline.inspection import ColumnSummary, Inspection

_EPISODE_NAME = re.compile(r"(episode|trial|run|session)[ _]?(id|no|number)?", re.IGNORECASE)
_CALENDAR_NAME = re.compile(
    r"(is[ _]?)?(year|yr|season|quarter|month|mnth|week|day|hour|hr|minute|dow|doy|holiday"
    r"|(week|work|working)[ _]?(day|end))([ _]?of[ _]?(day|week|month|year))?([ _]?(sin|cos))?",
    re.IGNORECASE,
)
_DURATIONS = {
    "7d": 604_800, "1d": 86_400, "6h": 21_600, "1h": 3600, "10min": 600, "1min": 60, "10s": 10,
    "1s": 1, "250ms": 0.25, "100ms": 0.1, "10ms": 0.01,
}  # fmt: skip
_LONGEST_HORIZON = 50  # rows
_LEAST_TURNS = 0.02  # A real signal moves in its rarer direction on this share of its changes.


def suggested_command(files: Sequence[str], options: ReadOptions, found: Inspection) -> str | None:
    """The command as it can be typed, with the flags that were given. None without a signal."""
    if not (signals := [signal for signal in found.signals if signal.role != "label"]):
        return None
    target = _target(signals)
    rate = options.resample or target.rate or found.schema.rate
    if list(files) == ["-"]:
        rate = options.resample or options.rate
    rows = found.rows * (rate / found.schema.rate if rate and found.schema.rate else 1)
    words = ["nexting", "predict", *(f"./{f}" if re.match("-.", f) else f for f in files)]
    words += _flag("--target", target.name)
    words += _flag("--horizon", _horizon(rate, int(rows)))
    if options.episode is None and not target.rate and (episode := _episode(found, target)):
        words += _flag("--episode", episode)
    return " ".join(map(_quoted, words + _as_flags(options)))


def _target(signals: list[ColumnSummary]) -> ColumnSummary:
    """The first signal that changes often, and in both directions, as a counter does not."""
    signals = [s for s in signals if s.changes and not _is_calendar(s)] or signals
    turning = [s for s in signals if min(s.rises, s.falls) > _LEAST_TURNS * s.changes] or signals
    most_changes = max(signal.changes for signal in turning)
    return next(signal for signal in turning if 2 * signal.changes >= most_changes)


def _is_calendar(signal: ColumnSummary) -> bool:
    """Whether it is named as a part of a date, or counts up and starts again as those do."""
    counts_up = signal.rises_by_one > 0.95 * signal.rises and signal.rises > 3 * signal.falls
    return counts_up or bool(_CALENDAR_NAME.fullmatch(signal.name))


def _episode(found: Inspection, target: ColumnSummary) -> str | None:
    steady = [s.name for s in found.signals if s is not target and 0 < 20 * s.changes < found.rows]
    return next(filter(_EPISODE_NAME.fullmatch, [*steady, *found.schema.text]), None)


def _horizon(rate: float | None, rows: int) -> str:
    """A round duration of some tens of rows, and short enough to be scored."""
    most = min(_LONGEST_HORIZON, max(rows // 20, 2))
    fitting = (name for name, seconds in _DURATIONS.items() if 2 <= seconds * (rate or 0) <= most)
    return next(fitting, str(min(most, 20)))


def _as_flags(options: ReadOptions) -> list[str]:
    words = []
    for name, value in given(options).items():
        option = declared(options)[name]
        flag, _, opposite = flag_name(name, option).partition("/")
        if isinstance(value, bool):
            words.append(flag if value else opposite or f"--no-{name}")
        else:
            for item in value if option.repeats else [value]:
                words += _flag(flag, "tab" if item == "\t" else str(item))
    return words


def _flag(flag: str, value: str) -> list[str]:
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _quoted(word: str) -> str:
    """A word for a shell. A control character is written as an escape, never sent to a terminal."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (c if c.isprintable() and c not in "\\'" else _escape(c) for c in word)
    return "$'" + "".join(escaped) + "'"


def _escape(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))
