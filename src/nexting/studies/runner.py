"""Run a study's tasks on an executor, keeping each result as it arrives."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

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
    progress: Callable[[int, int], None] = lambda done, total: None

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """`function(task)` for each task, in the tasks' order.

        The function is defined at the top of a module, and its result depends on the task alone.
        A task is a frozen dataclass of plain values and arrays; its `str` names it if it fails.
        """
        tasks = list(tasks)
        paths = [self.parts and self.parts.path(function, task) for task in tasks]
        results: list[Any] = [path and read_part(path) for path in paths]
        left = [place for place, result in enumerate(results) if result is None]
        self.progress(len(tasks) - len(left), len(tasks))
        with ExitStack() as stack:
            executor = self.executor or stack.enter_context(ThreadPoolExecutor(1))
            places = {}
            for place in left:
                # Bound beforehand, since Dask takes apart and rebuilds a call's arguments.
                future = executor.submit(partial(function, tasks[place]))
                stack.callback(future.cancel)
                places[future] = place
            for done, future in enumerate(as_completed(places), len(tasks) - len(left) + 1):
                place = places[future]
                results[place] = _result(future, tasks[place])
                if path := paths[place]:
                    write_part(path, results[place])
                self.progress(done, len(tasks))
        return results


def _result(future: Future[Result], task: object) -> Result:
    try:
        return future.result()
    except Exception as error:
        kind = InputError if isinstance(error, InputError) else RuntimeError
        raise kind(f"{task} failed: {error!r}") from error
