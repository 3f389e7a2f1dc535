"""The options of `nexting predict`, beside those for reading. Each is a flag and a config key."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from nexting import checks
from nexting.options import apply_checks, option

_LENGTH = 'a number of rows, or a duration such as "0.5s"'


@dataclass(frozen=True, kw_only=True)
class PredictorOptions:
    """The arguments of `Predictor`, which checks their values."""

    targets: list[str] | None = option(
        str, "NAME", "A column to predict.", flag="--target", repeats=True
    )
    horizons: list[Any] | None = option(
        str,
        "H",
        "Predict the weighted mean of the coming values, over rows (33) or a duration (0.5s).",
        flag="--horizon",
        repeats=True,
        also=(int, float),
        wanted=_LENGTH,
    )
    ahead: list[Any] | None = option(
        str,
        "N",
        "Predict the value exactly this much later: rows or a duration.",
        repeats=True,
        also=(int, float),
        wanted=_LENGTH,
    )
    interval: float | None = option(
        float, "SHARE", "Add bounds that hold the truth this often, such as 0.9."
    )
    limits: list[str] | None = option(
        str,
        "LIMIT",
        "Predict the chance of passing a limit, such as 'force>2500', within each --ahead.",
        flag="--limit",
        repeats=True,
    )
    alarm: Any = option(
        str,
        "TIME",
        "Raise alarms on the targets, with about one false alarm in this time (1h) or rows.",
        also=(int, float),
        wanted=_LENGTH,
    )
    inputs: list[str] | None = option(
        str,
        "NAME",
        "A column to predict from, or a pattern such as 'imu/*'. By default, every signal.",
        flag="--input",
        repeats=True,
    )
    learner: str | None = option(
        str,
        "NAME",
        "auto (the default), full, fast, true-online, accumulating, replacing, lstd or swift.",
    )
    alpha: float | None = option(
        float, "A", "For a learner on tiles: the step size, as `nexting sweep` gives it."
    )
    lam: float | None = option(float, "L", "For lstd or a learner on tiles: the trace decay λ.")
    threads: int | None = option(int, "N", "Share the predictions out among this many threads.")
    questions: list[Any] | None = option(
        dict,
        None,
        "General questions.",
        flag="--question",
        repeats=True,
        has_flag=False,
        wanted="a [[question]] table with a name",
    )
    ranges: dict[str, Any] | None = option(
        dict, None, "Ranges for the tiles.", has_flag=False, wanted="a table of name = [low, high]"
    )


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What a run writes and prints, and where it starts from."""

    out: str | None = option(str, "FILE", "Write the predictions as CSV; - for standard output.")
    surprise: bool | None = option(bool, None, "Add a column of surprise for each prediction.")
    report: str | None = option(str, "FILE.html", "Write a page that shows whether to trust them.")
    json: bool | None = option(bool, None, "Print the scores as JSON.")
    save: str | None = option(
        str, "FILE", "Save the model at intervals, at the end, and when a signal stops the run."
    )
    save_every: float | None = option(
        float,
        "SECONDS",
        "The time between saves. By default, 60.",
        check=partial(checks.positive, "--save-every"),
    )
    resume: str | None = option(str, "FILE", "Continue from a saved model, with its settings.")
    frozen: bool | None = option(bool, None, "Predict without learning. Use it with --resume.")
    each: bool | None = option(
        bool, None, "Give each file its own model. --out, --report and --save are then folders."
    )
    workers: int | None = option(int, "N", "With --each: threads. By default, one for each core.")
    scheduler: str | None = option(str, "ADDRESS", "With --each: run on this Dask scheduler.")

    def __post_init__(self) -> None:
        apply_checks(self)
