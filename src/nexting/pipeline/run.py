"""`run`: a source of rows in; predictions, scores, a report and a saved model out."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

from nexting import checks, files
from nexting.checkpoint import Section, State
from nexting.data.demo_recording import RATE, RECORDING, TARGET
from nexting.data.log_warnings import handled_by, warn
from nexting.data.opening import STANDARD_INPUT, as_paths, short_names
from nexting.data.options import ReadOptions
from nexting.data.recordings import is_recording
from nexting.errors import DivergenceError, InputError, unknown
from nexting.files import PathLike
from nexting.options import declared
from nexting.pipeline.loop import run_job
from nexting.pipeline.notes import logger, silenced
from nexting.pipeline.outputs import DEFAULT_SAVE_INTERVAL, Destination, Job
from nexting.pipeline.outputs.predictions import is_file
from nexting.pipeline.results import Scores, ScoresByFile
from nexting.pipeline.signals import StopSignals
from nexting.prediction.predictor import Predictor

DEMO_HORIZON = 33  # rows
DEMO_INTERVAL = 0.9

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
    events: PathLike | None = None,
    serve: int | None = None,
    save: PathLike | None = None,
    overwrite: bool = False,
    learn: bool = True,
    repeat: bool = False,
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
        events: A file to which a JSON line is added when an alarm starts or ends, or a stream
            falls silent.
        serve: A port of 127.0.0.1. While the run lasts, it has metrics for Prometheus at
            `/metrics`, and the report so far at `/`. With 0, a free port is chosen and logged.
        save: Where to save the predictor: at intervals, at the end, and if a signal stops the run.
        overwrite: Replace files that are not earlier outputs of the same kind, and a checkpoint
            that this predictor was not loaded from or saved to. An input is never replaced.
        learn: With False, all that was learned stays as it is.
        repeat: Learn rows again that the predictor has learned. Otherwise they are skipped.
        save_every: The seconds between saves.
        surprise: With False, `out` leaves out the predictor's columns of surprise.
        each: Give each file its own model. `out`, `report`, `events` and `save` are then folders.
            A file that fails gives a `LogWarning`, and does not stop the rest.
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
        events=events,
        serve=None if serve is None else checks.whole_number("serve", serve, 0, 65_535),
        save=save,
        overwrite=checks.flag("overwrite", overwrite),
        save_every=checks.positive("save_every", save_every),
        learn=checks.flag("learn", learn),
        repeat=checks.flag("repeat", repeat),
        surprise=checks.flag("surprise", surprise),
        progress=progress,
    )
    if checks.flag("each", each):
        return _run_each(source, predictor, job, workers, scheduler)
    if workers is not None or scheduler is not None:
        raise InputError("--workers and --scheduler share out the files of --each; give --each too")
    checks.instance("predictor", predictor, Predictor)
    assert isinstance(predictor, Predictor)
    inputs: Sequence[str | None] = as_paths(source) or [_file_of_stream(source)]
    files.check_outputs(_output_files(job, predictor), inputs, overwrite=job.overwrite)
    return Scores(run_job(source, predictor, job))


def run_demo(picture: PathLike, *, overwrite: bool) -> Scores:
    """Predict the recording that ships with the package, and save a picture."""
    from nexting.reports.prediction_figures import draw_demo  # Matplotlib is slow to import.
    from nexting.reports.style import save_png

    files.check_outputs([files.figure(picture)], overwrite=overwrite)
    predictor = Predictor(TARGET, DEMO_HORIZON, interval=DEMO_INTERVAL)
    board = run_job(RECORDING, predictor, Job(drawn=True))
    save_png(draw_demo(board, RATE), picture)
    return Scores(board)


def _output_files(job: Job, predictor: Predictor) -> list[files.OutputFile]:
    questions = [question.name for question in predictor._settings.questions]
    paths: list[Any] = [destination for destination in job.out if is_file(destination)]
    checkpoints = predictor._checkpoint_files
    files.check_not_inputs([*paths, job.report, job.events], checkpoints)
    return [
        *(files.predictions(path, questions) for path in paths),
        files.report(job.report),
        files.events(job.events),
        files.checkpoint(job.save, checkpoints),
    ]


def _file_of_stream(source: object) -> str | None:
    name = getattr(source, "name", None)
    return STANDARD_INPUT if name == "<stdin>" else name if isinstance(name, str) else None


def _destinations(out: Any) -> list[Destination]:
    destinations = list(out) if isinstance(out, list | tuple) else [] if out is None else [out]
    for destination in destinations:
        if not isinstance(destination, str | os.PathLike) and not hasattr(destination, "write"):
            raise InputError(
                f"out is a {type(destination).__name__}; give a path or an open stream"
            )
    return destinations


# A separate model for each file, on threads or on a Dask cluster


class _FileResult(NamedTuple):
    """What a worker returns, with the warnings about its file."""

    scores_or_error: Scores | Exception
    warnings: Sequence[str] = ()


def _run_each(
    source: Any,
    predictor: Predictor | PredictorOfFile,
    job: Job,
    workers: int | None,
    scheduler: str | None,
) -> ScoresByFile:
    """Run the job on each file. The results do not depend on where the work was done."""
    from nexting.sweeps.runner import open_executor

    if not callable(predictor):
        checks.instance("predictor", predictor, Predictor)
    if job.serve is not None:
        raise InputError("--serve shows one model; leave out --each")
    paths = _files_of(source)
    folders = _output_folders(job)
    results: dict[str, _FileResult] = {}
    tasks: dict[str, Callable[[], _FileResult]] = {}
    outputs = []
    for path, name in zip(paths, short_names(paths), strict=True):
        try:
            model = predictor(name) if callable(predictor) else predictor
        except Exception as error:
            results[path] = _FileResult(_explained(error))
            continue
        file_job = _job_of_file(name, job)
        outputs += _output_files(file_job, model)
        # Bound beforehand, since Dask takes apart and rebuilds a call's arguments.
        located = str(Path(path).expanduser().absolute()) if scheduler else path
        tasks[path] = partial(_run_file, located, model._snapshot(), file_job)
    inputs = [*paths, *(as_paths(source) or ())]
    files.check_outputs(outputs, inputs, overwrite=job.overwrite, makes_folders=True)

    with StopSignals(), open_executor(workers, scheduler) as executor:
        for folder in folders if tasks else ():
            folder.mkdir(parents=True, exist_ok=True)
        with closing(_results_of(tasks, executor)) as finished:
            for path, result in finished:
                results[path] = result
                if job.progress:
                    job.progress(len(results) / len(paths))
    scores = _gathered({path: results[path] for path in paths})
    for folder in folders if scores else ():
        logger.info("wrote the files' results to %s", folder)
    return scores


def _results_of(
    tasks: dict[str, Callable[[], _FileResult]], executor: Executor
) -> Generator[tuple[str, _FileResult], None, None]:
    """Each file's result, as it comes.

    When a worker dies, Dask fails all the tasks that it held. So each of those is tried again
    alone, and only the one that is to blame fails again.
    """
    futures = {executor.submit(task): path for path, task in tasks.items()}
    lost = []
    try:
        for future in as_completed(futures):
            if future.cancelled() or future.exception():
                lost.append(futures[future])
            else:
                yield futures[future], future.result()
    finally:
        for future in futures:
            future.cancel()
    for path in lost:
        try:
            result = executor.submit(tasks[path]).result()
        except Exception as error:
            result = _FileResult(_explained(error))
        yield path, result


def _run_file(path: str, state: State, job: Job) -> _FileResult:
    warnings: list[str] = []
    try:
        with handled_by(warnings.append), silenced():
            board = run_job(path, Predictor._restore(Section(state)), job)
        return _FileResult(Scores(board), warnings)
    except Exception as error:
        return _FileResult(_explained(error), warnings)


def _explained(error: Exception) -> Exception:
    """An error that nobody foresaw may mean little without the name of its type."""
    if isinstance(error, DivergenceError | InputError | OSError):
        return error
    explained = RuntimeError(f"{type(error).__name__}: {error}")
    explained.__cause__ = error
    return explained


def _gathered(results: dict[str, _FileResult]) -> ScoresByFile:
    scores = ScoresByFile()
    for path, (result, warnings) in results.items():
        for warning in warnings:
            warn(f"{path}: {warning}")
        if isinstance(result, Exception):
            warn(f"{path} failed: {result}")
            scores.failures[path] = result
        else:
            scores[path] = result
    return scores


def _files_of(source: Any) -> list[str]:
    """The paths. A folder stands for the files in it, unless it is itself one recording."""
    paths = as_paths(source)
    if paths is None or STANDARD_INPUT in paths:
        raise InputError("--each needs files; a frame or a stream is one log")
    folder = Path(paths[0]).expanduser()
    if len(paths) > 1 or not folder.is_dir() or is_recording(paths[0]):
        return paths
    found = sorted(str(path) for path in folder.iterdir() if not path.name.startswith("."))
    if not found:
        raise InputError(f"the folder {folder} holds no files")
    return found


def _output_folders(job: Job) -> list[Path]:
    """The folders to write to, each once."""
    if len(job.out) > 1 or not all(map(is_file, job.out)):
        raise InputError("with --each, --out names one folder")
    named: list[Any] = [*job.out, job.report, job.events, job.save]
    folders = list(dict.fromkeys(Path(folder) for folder in named if folder is not None))
    for folder in folders:
        if str(folder) == "-" or (folder.exists() and not folder.is_dir()):
            raise InputError(f"cannot write {folder}: with --each it must be a folder, not a file")
    return folders


def _job_of_file(name: str, job: Job) -> Job:
    def inside(folder: Any, extension: str) -> Any:
        return None if folder is None else Path(folder).absolute() / (name + extension)

    return replace(
        job,
        out=[inside(folder, ".csv") for folder in job.out],
        report=inside(job.report, ".html"),
        events=inside(job.events, ".jsonl"),
        save=inside(job.save, ".nx"),
        progress=None,
    )
