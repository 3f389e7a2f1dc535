"""Tasks, run on local threads or on a Dask cluster, with each result stored as it arrives.

A stored result is a *part*. Its file is named by a digest of everything that it depends on, so a
study that is run again does only the rest.
"""

import asyncio
import hashlib
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nexting import __version__, checks
from nexting.cores import usable_cores
from nexting.errors import InputError
from nexting.extras import require
from nexting.files import PathLike, check_writable, whole_file

Part = NDArray[Any] | Mapping[str, NDArray[Any]]
Task = TypeVar("Task")
Result = TypeVar("Result", bound=Part)
Call = tuple[Any, ...]

MAX_WORKERS = 1024
_CONNECT_TIMEOUT = 4  # seconds

_UNNAMED = "arr_0"  # NumPy's name for an array that was saved without one.
_Digests = dict[int, tuple[object, str]]
"""By an object's id: the object, kept alive so that its id is not given to another; its digest."""

_PART_FILE = re.compile(r"\.?[0-9a-f]{64}\.npz(\..*\.tmp)?")


@dataclass(frozen=True)
class Runner:
    """Where tasks run, where their results are stored, and how progress is reported.

    Attributes:
        executor: By default, one local thread.
        parts: With this, a task that has finished before is not run again.
        progress: Called with the number of tasks done and the number in all.
    """

    executor: Executor | None = None
    parts: "Parts | None" = None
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
        results: list[Any] = [_read_part(path) for path in paths] or [None] * len(calls)
        to_run = [place for place, result in enumerate(results) if result is None]
        self._report(len(calls) - len(to_run), len(calls))
        with ExitStack() as stack:
            executor = self.executor or stack.enter_context(ThreadPoolExecutor(1))
            needed = {id(data): data for place in to_run for data in calls[place][1:]}
            shared = {key: _share(executor, data) for key, data in needed.items()}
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
                    _write_part(paths[place], results[place])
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
            _write_part(paths[pending[future]], future.result())


@contextmanager
def open_executor(
    workers: int | None, scheduler: str | None, executor: Executor | None = None
) -> Iterator[Executor]:
    """Yield the executor that the arguments choose. By default, it has a thread for each core."""
    choices = {"workers": workers, "scheduler": scheduler, "executor": executor}
    given = [name for name, choice in choices.items() if choice is not None]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each say where the work goes; give only one")
    if executor is not None:
        if not isinstance(executor, Executor):
            raise InputError(
                f"executor is a {type(executor).__name__}; give a concurrent.futures.Executor, "
                "such as a Dask client's get_executor()"
            )
        yield executor
    elif scheduler is not None:
        with _cluster(scheduler) as cluster:
            yield cluster
    else:
        count = usable_cores() if workers is None else workers
        with ThreadPoolExecutor(checks.whole_number("workers", count, 1, MAX_WORKERS)) as threads:
            yield threads


def _share(executor: Executor, data: object) -> object:
    """What to pass to each task that needs this data. To a Dask cluster it is sent only once."""
    client = getattr(executor, "_client", None)
    if client is None:
        return data
    # `client.scatter` would lose the data if its worker died. Dask can compute a task again.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_identity, data), pure=False)


def _identity(data: object) -> object:
    return data


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = require("distributed", "dask", "a scheduler")
    malformed = InputError(f"scheduler is {address!r}; give an address like tcp://HOST:8786")
    if not isinstance(address, str) or not address.strip():
        raise malformed
    try:
        with ThreadPoolExecutor(1) as thread:  # This thread may have an event loop already.
            thread.submit(asyncio.run, _check_connection(distributed, address)).result()
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except OSError as error:
        raise InputError(
            f"no Dask scheduler answered at {address} within {_CONNECT_TIMEOUT} s; "
            "check the address, or start one with: dask scheduler"
        ) from error
    except (TypeError, ValueError) as error:
        raise malformed from error
    with client:
        if not client.nthreads():
            advice = f"waiting for one: dask worker {address}"
            warnings.warn(f"the scheduler has no workers yet; {advice}", stacklevel=1)
        # A pure task would be hashed once more, and its result shared with other clients.
        yield client.get_executor(pure=False)


async def _check_connection(distributed: ModuleType, address: str) -> None:
    """Time out on a port that accepts a connection and never answers. A `Client` would not."""
    security = distributed.Security().get_connection_args("client")
    connection = await asyncio.wait_for(
        distributed.comm.connect(address, **security), _CONNECT_TIMEOUT
    )
    await connection.close()


class Parts:
    """A folder with one file for each finished task."""

    def __init__(self, folder: PathLike) -> None:
        self._folder = Path(folder)
        try:
            self._folder.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot keep parts in {folder}: {error.strerror}") from error
        check_writable(self._folder / "part")

    def paths(self, function: object, tasks: Sequence[object]) -> list[Path]:
        """Where the result of each `function(task)` belongs."""
        digests: _Digests = {}
        names = (_digest((__version__, function, task), digests) for task in tasks)
        return [self._folder / f"{name}.npz" for name in names]

    def discard(self) -> None:
        """Delete every part, including any that a killed process left half written."""
        for path in self._folder.iterdir():
            if _PART_FILE.fullmatch(path.name):
                path.unlink()

    def close(self) -> int:
        """Remove the folder if it is empty. Returns the number of parts left in it."""
        with suppress(OSError):
            self._folder.rmdir()
        return sum(bool(_PART_FILE.fullmatch(path.name)) for path in self._folder.glob("*.npz"))


def _write_part(path: Path, part: Part) -> None:
    """Store a part, whole or not at all."""
    arrays: dict[str, Any] = dict(part) if isinstance(part, Mapping) else {_UNNAMED: part}
    with whole_file(path) as stream:
        np.savez(stream, **arrays)


def _read_part(path: Path) -> Part | None:
    """A stored part, or None if it is missing or damaged."""
    try:
        with path.open("rb") as stream:
            arrays = dict(np.load(stream))
    except (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None
    return arrays.get(_UNNAMED, arrays) if arrays else None


def _digest(value: Any, digests: _Digests) -> str:
    """A digest of a value's content. A pickle's would also depend on which objects are identical.

    Tasks share large values, such as a log, so each object is read once.
    """
    if id(value) not in digests:
        digests[id(value)] = value, hashlib.sha256(_content(value, digests)).hexdigest()
    return digests[id(value)][1]


def _content(value: Any, digests: _Digests) -> bytes:
    if isinstance(value, str | int | float | range | np.generic | None):
        return repr(value).encode()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"{value.dtype}{value.shape}".encode() + value.tobytes()
    if isinstance(value, tuple | list):
        return repr([_digest(item, digests) for item in value]).encode()
    if isinstance(value, Mapping):
        return _content(list(value.items()), digests)
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}".encode()
    if hasattr(value, "__dict__"):
        return _content([type(value), vars(value)], digests)
    raise TypeError(f"a task cannot hold a {type(value).__name__}; use dataclasses and arrays")
