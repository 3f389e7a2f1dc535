"""`run`: a source of rows in; predictions, scores, a report and a saved model out."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

from nexting import checks
from nexting.data.opening import as_paths
from nexting.data.options import ReadOptions
from nexting.errors import InputError, unknown
from nexting.files import PathLike
from nexting.options import declared
from nexting.pipeline.loop import DEFAULT_SAVE_INTERVAL, Job, run_job
from nexting.pipeline.output_checks import check_outputs
from nexting.pipeline.results import Scores, ScoresByFile
from nexting.pipeline.writers import Destination, is_file
from nexting.prediction.predictor import Predictor

PredictorOfFile = Callable[[str], Predictor]


@overload
def run(
    source: Any, predictor: Predictor, *, each: Literal[False] = ..., **rest: Any
) -> Scores: ...


@overload
def run(
    source: Any, predictor: Predictor | PredictorOfFile, *, each: Literal[True], **rest: Any
) -> ScoresByFile: ...


def run(
    source: Any,
    predictor: Predictor | PredictorOfFile,
    *,
    out: Destination | Sequence[Destination] | None = None,
    report: PathLike | None = None,
    save: PathLike | None = None,
    learn: bool = True,
    save_every: float = DEFAULT_SAVE_INTERVAL,
    surprise: bool = True,
    each: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[float], object] | None = None,
    **reading: Any,
) -> Scores | ScoresByFile:
    """Run a predictor over a recording or a live stream, and score it. This is `nexting predict`.

    Memory does not grow with the source's length. A predictor that has seen rows, such as one
    from `load`, continues from them. What was decided about the source goes to the logger
    `nexting` as `INFO`, and anything irregular in it gives a `LogWarning`.

    Args:
        source: A path, a list of paths or a frame. Or, answered row by row as they arrive: an open
            text stream, `"-"` for standard input, or any iterable of rows.
        predictor: It learns from the rows. With `each`, it does not change: every file gets a copy.
            It may then also be a function from a file's short name to that file's predictor.
        out: Where to write the predictions as CSV: a path, an open stream, `"-"` for standard
            output, or a list of those.
        report: Where to write the HTML page.
        save: Where to save the predictor: at intervals, at the end, and if a signal stops the run.
        learn: With False, all that was learned stays as it is.
        save_every: The seconds between saves.
        surprise: With False, `out` leaves out the predictor's columns of surprise.
        each: Give each file its own model. `out`, `report` and `save` are then folders. A file
            that fails gives a `LogWarning`, and does not stop the rest.
        workers: With `each`, the number of threads. By default, one for each core.
        scheduler: With `each`, the address of a Dask scheduler to run on.
        progress: Called with the fraction of the source that is done.
        reading: How to read the source: the arguments of `read_log`, apart from `columns`.

    Returns:
        Each prediction's `Score`, by its name. This dict also has the attributes `rows`, `alarms`
        and `json`. With `each`, such a dict for each file's path, and `failures` for the others.

    Raises:
        InputError: The source cannot be read, or does not fit the predictor.
        KeyboardInterrupt: SIGINT, SIGTERM or SIGHUP stopped the run. The model has been saved.

    Examples:
        >>> rows = ({"force": float(t % 7)} for t in range(500))
        >>> scores = run(rows, Predictor("force", 3, learner="fast"))
        >>> scores.rows, scores["force@3"].ratio < 1
        (500, True)
    """
    for name in reading.keys() - declared(ReadOptions).keys():
        raise unknown("argument", name, declared(ReadOptions))
    job = Job(
        options=ReadOptions(**reading),
        out=_destinations(out),
        report=report,
        save=save,
        save_every=checks.positive("save_every", save_every),
        learn=checks.flag("learn", learn),
        surprise=checks.flag("surprise", surprise),
        progress=progress,
    )
    if checks.flag("each", each):
        from nexting.pipeline.each import run_each  # It imports the executors.

        return run_each(source, predictor, job, workers, scheduler)
    if workers is not None or scheduler is not None:
        raise InputError("--workers and --scheduler share out the files of --each; give --each too")
    checks.instance("predictor", predictor, Predictor)
    assert isinstance(predictor, Predictor)
    files: list[Any] = [destination for destination in job.out if is_file(destination)]
    for path in files or [None]:
        check_outputs(as_paths(source) or (), out=path, report=report, save=save)
    return Scores(run_job(source, predictor, job))


def _destinations(out: Any) -> list[Destination]:
    destinations = list(out) if isinstance(out, list | tuple) else [] if out is None else [out]
    for destination in destinations:
        if not isinstance(destination, str | os.PathLike) and not hasattr(destination, "write"):
            raise InputError(
                f"out is a {type(destination).__name__}; give a path or an open stream"
            )
    return destinations
