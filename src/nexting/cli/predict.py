"""`nexting predict`: learn from a log or a live stream, row by row, and score the predictions."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from nexting.cli.log_options import File, with_log_options

if TYPE_CHECKING:
    from nexting.logs.options import LogOptions


def _asks(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="What to predict")


def _gives(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Results")


def _keeps(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Checkpoints")


Target = Annotated[list[str] | None, _asks("NAME", "A column to predict. Repeats.")]
Horizon = Annotated[
    list[str] | None, _asks("H", "How far ahead: rows (33) or a duration (0.5s). Repeats.")
]
Input = Annotated[
    list[str] | None, _asks("NAME", "A column to predict from. Repeats. By default, every signal.")
]
Learner = Annotated[
    str | None,
    _asks("NAME", "auto (the default), true-online, accumulating, replacing, lstd or swift."),
]
Alpha = Annotated[
    float | None, _asks("A", "For a learner on tiles: the step size, as `nexting sweep` gives it.")
]
Lam = Annotated[float | None, _asks("L", "For a learner other than auto: the trace decay, λ.")]
Config = Annotated[
    str | None, _asks("FILE.toml", "Settings, and general questions. Flags take precedence.")
]
Out = Annotated[
    str | None, _gives(metavar="FILE", help="Write the predictions as CSV; - for standard output.")
]
Surprise = Annotated[
    bool | None, _gives("--surprise", help="Add a column of surprise for each prediction.")
]
Report = Annotated[
    str | None, _gives(metavar="FILE.html", help="Write a page that shows whether to trust them.")
]
Json = Annotated[bool | None, _gives("--json", help="Print the scores as JSON.")]
Save = Annotated[
    str | None,
    _keeps("FILE", "Save the model while running, on SIGINT or SIGTERM, and at the end."),
]
SaveEvery = Annotated[float | None, _keeps("SECONDS", "The time between saves. By default, 60.")]
Resume = Annotated[str | None, _keeps("FILE", "Carry on from a saved model, with its settings.")]


@with_log_options
def predict(
    file: File,
    target: Target = None,
    horizon: Horizon = None,
    input: Input = None,
    learner: Learner = None,
    alpha: Alpha = None,
    lam: Lam = None,
    config: Config = None,
    out: Out = None,
    surprise: Surprise = None,
    report: Report = None,
    json: Json = None,
    save: Save = None,
    save_every: SaveEvery = None,
    resume: Resume = None,
    *,
    options: "LogOptions",
) -> None:
    """Predict what columns of a log will do next, learning as it goes, and score the result.

    With - as FILE, answer each row of standard input as it arrives.
    """
    from nexting.cli.predicting.live import follow
    from nexting.cli.predicting.outputs import check_outputs
    from nexting.cli.predicting.replay import replay
    from nexting.cli.predicting.settings import Settings, read_config

    flags = {
        "target": target, "horizon": horizon, "input": input, "learner": learner, "alpha": alpha,
        "lam": lam, "out": out, "surprise": surprise, "report": report, "as_json": json,
        "save": save, "save_every": save_every, "resume": resume,
    }  # fmt: skip
    settings = (read_config(config) if config else Settings()).overridden(flags | vars(options))
    check_outputs(settings, file, config)
    if file == "-":
        follow(settings)
    else:
        replay(file, settings)
