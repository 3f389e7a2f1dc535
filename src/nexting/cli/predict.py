"""`nexting predict`: learn from a log or a live stream, row by row, and score the predictions."""

from typing import TYPE_CHECKING, Annotated

from nexting.cli.flags import flag
from nexting.cli.log_options import File, with_log_options
from nexting.cli.outputs import check_outputs

if TYPE_CHECKING:
    from nexting.data.options import LogOptions

_ASKS, _RESULTS, _KEEPS = "What to predict", "Results", "Checkpoints"

Target = Annotated[list[str] | None, flag(_ASKS, "NAME", "A column to predict. Repeats.")]
Horizon = Annotated[
    list[str] | None, flag(_ASKS, "H", "How far ahead: rows (33) or a duration (0.5s). Repeats.")
]
Input = Annotated[
    list[str] | None,
    flag(_ASKS, "NAME", "A column to predict from. Repeats. By default, every signal."),
]
Learner = Annotated[
    str | None,
    flag(_ASKS, "NAME", "auto (the default), true-online, accumulating, replacing, lstd or swift."),
]
Alpha = Annotated[
    float | None,
    flag(_ASKS, "A", "For a learner on tiles: the step size, as `nexting sweep` gives it."),
]
Lam = Annotated[
    float | None, flag(_ASKS, "L", "For a learner other than auto: the trace decay, λ.")
]
Config = Annotated[
    str | None, flag(_ASKS, "FILE.toml", "Settings, and general questions. Flags take precedence.")
]
Out = Annotated[
    str | None, flag(_RESULTS, "FILE", "Write the predictions as CSV; - for standard output.")
]
Surprise = Annotated[
    bool | None, flag(_RESULTS, None, "Add a column of surprise for each prediction.", "--surprise")
]
Report = Annotated[
    str | None, flag(_RESULTS, "FILE.html", "Write a page that shows whether to trust them.")
]
Json = Annotated[bool | None, flag(_RESULTS, None, "Print the scores as JSON.", "--json")]
Save = Annotated[
    str | None,
    flag(_KEEPS, "FILE", "Save the model while running, on SIGINT or SIGTERM, and at the end."),
]
SaveEvery = Annotated[
    float | None, flag(_KEEPS, "SECONDS", "The time between saves. By default, 60.")
]
Resume = Annotated[
    str | None, flag(_KEEPS, "FILE", "Carry on from a saved model, with its settings.")
]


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
    from nexting.cli.predicting.replay import replay
    from nexting.cli.predicting.settings import Settings, read_config

    flags = {
        "target": target, "horizon": horizon, "input": input, "learner": learner, "alpha": alpha,
        "lam": lam, "out": out, "surprise": surprise, "report": report, "as_json": json,
        "save": save, "save_every": save_every, "resume": resume,
    }  # fmt: skip
    settings = (read_config(config) if config else Settings()).overridden(flags | vars(options))
    written = {"out": settings.out_file, "report": settings.report, "save": settings.save}
    check_outputs([file, config], settings.resume, **written)
    if file == "-":
        follow(settings)
    else:
        replay(file, settings)
