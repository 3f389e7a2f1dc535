"""Run a study's tasks on an executor, keeping each result as it arrives."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nexting import __version__
from nexting.errors import InputError
from nexting.studies.parts import Part, Parts, read_part, write_part

Task = TypeVar("Task")
Result = TypeVar("Result", bound=Part)


@dataclass(frozen=True)
class Runner:
    """Where tasks run, where their results are kept, and who hears of progress.

    Attributes:
        executor: By default, one local thread.
        parts: With this, a task that has finished before is not run again.
        progress: Called with the number of tasks done and the number in all.
    """

    executor: Executor | None = None
    parts: Parts | None = None
    progress: Callable[[int, int], None] | None = None

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """`function(task)` for each task, in the tasks' order.

        The function is defined at the top of a module, and its result depends on the task alone.
        A task is a frozen dataclass of plain values and arrays; its `str` names it if it fails.
        """
        tasks = list(tasks)
        paths = self.parts.paths(function, tasks) if self.parts else []
        results: list[Any] = [read_part(path) for path in paths] or [None] * len(tasks)
        left = [place for place, result in enumerate(results) if result is None]
        self._report(len(tasks) - len(left), len(tasks))
        with ExitStack() as stack:
            executor = self.executor or stack.enter_context(ThreadPoolExecutor(1))
            awaited: dict[Future[Result], int] = {}
            stack.callback(_salvage, awaited, paths)
            for place in left:
                # Bound beforehand, since Dask takes apart and rebuilds a call's arguments.
                awaited[executor.submit(partial(_call, __version__, function, tasks[place]))] = (
                    place
                )
            for future in as_completed(list(awaited)):
                place = awaited.pop(future)
                results[place] = _result(future, tasks[place])
                if paths:
                    write_part(paths[place], results[place])
                self._report(len(tasks) - len(awaited), len(tasks))
        return results

    def _report(self, done: int, total: int) -> None:
        if self.progress:
            self.progress(done, total)


def _call(version: str, function: Callable[[Task], Result], task: Task) -> Result:
    if version != __version__:
        raise InputError(f"a worker has nexting {__version__}; install {version} on it")
    return function(task)


def _result(future: Future[Result], task: object) -> Result:
    try:
        return future.result()
    except InputError as error:
        raise InputError(f"{task} failed: {error}") from error
    except Exception as error:
        raise RuntimeError(f"{task} failed: {error!r}") from error


def _salvage(awaited: dict[Future[Result], int], paths: list[Path]) -> None:
    """After a failure or Ctrl-C, drop the tasks that have not begun and keep what the rest give."""
    begun = [future for future in awaited if not future.cancel()]
    for future in begun:
        if paths and not future.exception():
            write_part(paths[awaited[future]], future.result())
