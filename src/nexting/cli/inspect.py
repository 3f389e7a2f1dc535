"""`nexting inspect`: what was decided about a log, and a command to try on it."""

import re
import shlex
from collections import Counter
from typing import TYPE_CHECKING

from nexting.cli.console import print_table, progress_bar
from nexting.cli.log_options import File, as_flags, with_log_options

if TYPE_CHECKING:
    from nexting.data.log import Log
    from nexting.data.options import LogOptions
    from nexting.data.roles import Roles
    from nexting.data.survey import Summary, Survey

_EPISODE_NAME = re.compile(r"(episode|trial|run|session)[ _]?(id|no|number)?", re.IGNORECASE)
_DURATIONS = {
    "7d": 604_800, "1d": 86_400, "6h": 21_600, "1h": 3600, "10min": 600, "1min": 60, "10s": 10,
    "1s": 1, "250ms": 0.25, "100ms": 0.1, "10ms": 0.01,
}  # fmt: skip


@with_log_options
def inspect(file: File, *, options: "LogOptions") -> None:
    """Show how a log is read: its layout, rate, roles, ranges and gaps."""
    from nexting.data.reading import open_log
    from nexting.data.survey import Survey

    survey = Survey()
    with open_log(file, options) as log, progress_bar("Reading") as move_bar:
        for block in log.blocks():
            survey.add(block)
            move_bar(block.done, 1)
    print(*log.notes, sep="\n")
    span = f", from {survey.first} to {survey.last}" if survey.last else ""
    print(f"rows: {survey.rows:,}{span}")
    if log.roles.time:
        print(f"long gaps: {log.findings.count('gap') or 'none'}")
    print()
    print_table(
        ["column", "role", "lowest", "highest", "missing"],
        [_row(name, summary, log.roles) for name, summary in survey.columns.items()],
    )
    if (marker := _marker(log.roles, survey)) is not None:
        print(
            f"\n{marker} may be a logger's mark for a missing value; if so, add --missing={marker}"
        )
    if log.roles.signals:
        print(f"\nTry:\n  {shlex.join(_command(file, options, log, survey))}")


def _row(name: str, summary: "Summary", roles: "Roles") -> list[str]:
    if name in (roles.time, roles.episode):
        role = "time" if name == roles.time else "episode"
    elif name in roles.signals:
        role = "signal" if summary.changes else "signal (constant)"
    else:
        role = "blank at first" if summary.blank_at_first else "counter"
    ranged = summary.low <= summary.high and name != roles.time
    ends = [f"{end:.6g}" if ranged else "" for end in (summary.low, summary.high)]
    return [name, role, *ends, f"{summary.missing:,}"]


def _marker(roles: "Roles", survey: "Survey") -> str | None:
    """A lowest value such as -999, or a round negative one that most signals share."""
    lows = Counter(f"{survey.columns[name].low:.10g}" for name in roles.signals)
    for low, count in lows.most_common():
        shared = count > max(len(roles.signals) / 2, 1) and re.fullmatch(r"-\d+00", low)
        if shared or re.fullmatch(r"-9{3,}(\.9+)?", low):
            return low
    return None


def _command(file: str, options: "LogOptions", log: "Log", survey: "Survey") -> list[str]:
    """A `predict` command for the first lively signal, with the flags that were given."""
    changes = {name: survey.columns[name].changes for name in log.roles.signals}
    liveliest = max(changes.values())
    target = next(name for name in changes if 2 * changes[name] >= liveliest)
    rate = options.rate if file == "-" else log.roles.rate
    flags = [("target", target), ("horizon", _horizon(rate, survey.rows))]
    steady = [name for name in changes if name != target and 0 < 20 * changes[name] < survey.rows]
    episodes = list(filter(_EPISODE_NAME.fullmatch, steady + log.text_columns))
    if episodes and options.episode is None:
        flags.append(("episode", episodes[0]))
    words = ["nexting", "predict", file]
    for flag, value in flags + as_flags(options):
        words += [f"--{flag}={value}"] if value.startswith("-") else [f"--{flag}", value]
    return words + {True: ["--day-first"], False: ["--month-first"], None: []}[options.day_first]


def _horizon(rate: float | None, rows: int) -> str:
    """A round duration of some tens of rows, and short enough to be scored."""
    most = min(50, max(rows // 20, 2))
    fitting = (name for name, seconds in _DURATIONS.items() if 2 <= seconds * (rate or 0) <= most)
    return next(fitting, str(min(most, 20)))
