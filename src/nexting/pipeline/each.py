"""A separate model for each file, on threads or on a Dask cluster."""

from collections.abc import Callable
from concurrent.futures import Future, as_completed
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nexting import checks
from nexting.checkpoint import Section, State
from nexting.data.log_warnings import handled_by, warn
from nexting.data.opening import STANDARD_INPUT, as_paths, short_names
from nexting.data.recordings import is_recording
from nexting.errors import DivergenceError, InputError
from nexting.files import PathLike
from nexting.pipeline.loop import Job, run_job
from nexting.pipeline.notes import logger, silenced
from nexting.pipeline.output_checks import check_outputs
from nexting.pipeline.results import Scores, ScoresByFile
from nexting.pipeline.signals import StopSignals
from nexting.pipeline.writers import is_file
from nexting.prediction.predictor import Predictor
from nexting.sweeps.executors import open_executor

_FAULTS_OF_ONE_FILE = (DivergenceError, InputError, OSError)


class _Result(NamedTuple):
    """What a worker returns: the scores or the error, and the warnings about the file."""

    outcome: Scores | Exception
    warnings: list[str]


def run_each(
    source: Any,
    predictor: Predictor | Callable[[str], Predictor],
    job: Job,
    workers: int | None,
    scheduler: str | None,
) -> ScoresByFile:
    """Run the job on each file. The results do not depend on where the work was done."""
    if not callable(predictor):
        checks.instance("predictor", predictor, Predictor)
    paths = _files(source)
    names = short_names(paths)
    folders = _check_folders(job)
    results: dict[str, _Result] = {}
    futures: dict[Future[_Result], str] = {}
    with StopSignals(), open_executor(workers, scheduler) as executor:
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        jobs = [_job_for(name, job, paths) for name in names]
        try:
            for path, name, own_job in zip(paths, names, jobs, strict=True):
                try:
                    state = (predictor(name) if callable(predictor) else predictor)._snapshot()
                except InputError as error:
                    results[path] = _Result(error, [])
                    continue
                # Bound beforehand, since Dask takes apart and rebuilds a call's arguments.
                absolute = str(Path(path).expanduser().absolute()) if scheduler else path
                futures[executor.submit(partial(_run_one, absolute, state, own_job))] = path
            for future in as_completed(futures):
                results[futures[future]] = future.result()
                if job.progress:
                    job.progress(len(results) / len(paths))
        finally:
            for future in futures:
                future.cancel()
    return _gather({path: results[path] for path in paths}, folders)


def _run_one(path: str, state: State, job: Job) -> _Result:
    warnings: list[str] = []
    try:
        with handled_by(warnings.append), silenced():
            board = run_job(path, Predictor._restore(Section(state)), job)
    except _FAULTS_OF_ONE_FILE as error:
        return _Result(error, warnings)
    return _Result(Scores(board), warnings)


def _gather(results: dict[str, _Result], folders: list[Path]) -> ScoresByFile:
    scores = ScoresByFile()
    for path, (outcome, warnings) in results.items():
        for warning in warnings:
            warn(f"{path}: {warning}")
        if isinstance(outcome, Exception):
            warn(f"{path} failed: {outcome}")
            scores.failures[path] = outcome
        else:
            scores[path] = outcome
    for folder in folders if scores else ():
        logger.info("wrote the files' results to %s", folder)
    return scores


def _files(source: Any) -> list[str]:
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


def _check_folders(job: Job) -> list[Path]:
    """The folders to write to, each once."""
    if len(job.out) > 1 or not all(map(is_file, job.out)):
        raise InputError("with --each, --out names one folder")
    named: list[Any] = [*job.out, job.report, job.save]
    folders = list(dict.fromkeys(Path(folder) for folder in named if folder is not None))
    for folder in folders:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"cannot write {folder}: with --each it must be a folder, not a file")
    return folders


def _job_for(name: str, job: Job, inputs: list[str]) -> Job:
    def inside(folder: Any, extension: str) -> PathLike | None:
        return None if folder is None else Path(folder).absolute() / (name + extension)

    out = inside(job.out[0] if job.out else None, ".csv")
    report = inside(job.report, ".html")
    save = inside(job.save, ".nx")
    check_outputs(inputs, out=out, report=report, save=save)
    return replace(job, out=[out] if out else [], report=report, save=save, progress=None)
