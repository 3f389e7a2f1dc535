"""`nexting inspect`: what was decided about a log, and a command to try on it."""

import shlex
from typing import TYPE_CHECKING

from nexting.cli.console import print_table
from nexting.cli.log_options import File, with_log_options

if TYPE_CHECKING:
    from nexting.logs.options import LogOptions
    from nexting.logs.roles import Roles
    from nexting.logs.survey import Survey


@with_log_options
def inspect(file: File, *, options: "LogOptions") -> None:
    """Show how a log is read: its layout, rate, roles, ranges and gaps."""
    from nexting.logs.reading import open_log
    from nexting.logs.survey import survey

    with open_log(file, options) as log:
        found = survey(log)
    for note in log.notes:
        print(note)
    print(f"rows: {found.rows:,}" + (f", from {found.first} to {found.last}" if found.last else ""))
    if log.roles.time:
        print(f"long gaps: {log.findings.count('gap') or 'none'}")
    print()
    print_table(
        ["column", "role", "lowest", "highest", "missing"],
        [_row(name, log.roles, found) for name in log.columns],
    )
    if log.roles.signals:
        print(f"\nTry:\n  {shlex.join(_command(file, options, log.roles, found))}")


def _row(name: str, roles: "Roles", found: "Survey") -> list[str]:
    low, high = found.ranges.get(name, (None, None))
    if name in (roles.time, roles.episode):
        role = "time" if name == roles.time else "episode"
    elif name in roles.signals:
        role = "signal (constant)" if low == high else "signal"
    else:
        role = "blank at first" if name in found.blank_at_first else "counter"
    ends = ["" if end is None else f"{end:.6g}" for end in (low, high)]
    return [name, role, *ends, f"{found.missing[name]:,}"]


def _command(file: str, options: "LogOptions", roles: "Roles", found: "Survey") -> list[str]:
    """A `predict` command for the first signal that varies, with the flags that were given."""
    varying = (name for name in roles.signals if len(set(found.ranges[name])) > 1)
    flags = [("target", next(varying, roles.signals[0])), ("horizon", _horizon(roles, found))]
    for name, value in vars(options).items():
        if name not in ("missing", "day_first", "labels") and value is not None:
            flags.append((name.replace("_", "-"), "tab" if value == "\t" else str(value)))
    flags += [("missing", word) for word in options.words]
    words = ["nexting", "predict", file]
    for flag, value in flags:
        words += [f"--{flag}={value}"] if value.startswith("-") else [f"--{flag}", value]
    return words + {True: ["--day-first"], False: ["--month-first"], None: []}[options.day_first]


def _horizon(roles: "Roles", found: "Survey") -> str:
    """A round duration of some tens of rows, and short enough to be scored."""
    rows = min(50, max(found.rows // 20, 2))
    durations = {"1d": 86400, "6h": 21600, "1h": 3600, "10min": 600, "1min": 60, "10s": 10, "1s": 1}
    durations_in_rows = {
        name: seconds * (roles.rate or 0)
        for name, seconds in (durations | {"250ms": 0.25, "100ms": 0.1, "10ms": 0.01}).items()
    }
    fitting = (name for name, length in durations_in_rows.items() if 2 <= length <= rows)
    return next(fitting, str(min(rows, 20)))
