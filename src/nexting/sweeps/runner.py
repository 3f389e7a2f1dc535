"""Run tasks on an executor, and store each result as it arrives."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nexting import __version__
from nexting.errors import InputError
from nexting.sweeps.executors import share
from nexting.sweeps.parts import Part, Parts, read_part, write_part

Task = TypeVar("Task")
Result = TypeVar("Result", bound=Part)
Call = tuple[Any, ...]


@dataclass(frozen=True)
class Runner:
    """Where tasks run, where their results are stored, and how progress is reported.

    Attributes:
        executor: By default, one local thread.
        parts: With this, a task that has finished before is not run again.
        progress: Called with the number of tasks done and the number in all.
    """

    executor: Executor | None = None
    parts: Parts | None = None
    progress: Callable[[int, int], object] | None = None

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """`function(task)` for each task, in the tasks' order.

        The function is defined at the top of a module, and its result depends on the task alone.
        A task is a frozen dataclass of plain values and arrays; its `str` names it if it fails.
        """
        return self.starmap(function, [(task,) for task in tasks])

    def starmap(self, function: Callable[..., Result], calls: list[Call]) -> list[Result]:
        """As `map`, where a call is a task followed by large values that many tasks share."""
        paths = self.parts.paths(function, calls) if self.parts else []
        results: list[Any] = [read_part(path) for path in paths] or [None] * len(calls)
        to_run = [place for place, result in enumerate(results) if result is None]
        self._report(len(calls) - len(to_run), len(calls))
        with ExitStack() as stack:
            executor = self.executor or stack.enter_context(ThreadPoolExecutor(1))
            needed = {id(data): data for place in to_run for data in calls[place][1:]}
            shared = {key: share(executor, data) for key, data in needed.items()}
            pending: dict[Future[Result], int] = {}
            stack.callback(_finish_running_tasks, pending, paths)
            for place in to_run:
                task, *values = calls[place]
                # Bound beforehand, since Dask takes apart and rebuilds a call's arguments.
                bound = partial(_call, __version__, function, task)
                pending[executor.submit(bound, *(shared[id(data)] for data in values))] = place
            for future in as_completed(list(pending)):
                place = pending.pop(future)
                results[place] = _result(future, calls[place][0])
                if paths:
                    write_part(paths[place], results[place])
                self._report(len(calls) - len(pending), len(calls))
        return results

    def _report(self, done: int, total: int) -> None:
        if self.progress:
            self.progress(done, total)


def _call(version: str, function: Callable[..., Result], *arguments: object) -> Result:
    if version != __version__:
        raise InputError(f"a worker has nexting {__version__}; install {version} on it")
    return function(*arguments)


def _result(future: Future[Result], task: object) -> Result:
    try:
        return future.result()
    except InputError as error:
        raise InputError(f"{task} failed: {error}") from error
    except CancelledError as error:
        raise ConnectionError(f"{task} was cancelled: its executor has gone away") from error
    except Exception as error:
        raise RuntimeError(f"{task} failed: {error!r}") from error


def _finish_running_tasks(pending: dict[Future[Result], int], paths: list[Path]) -> None:
    """After a failure or Ctrl-C, cancel the waiting tasks, and store the running ones' results."""
    running = [future for future in pending if not future.cancel()]
    for future in running:
        if paths and not future.exception():
            write_part(paths[pending[future]], future.result())
