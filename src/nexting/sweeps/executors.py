"""The executors that a sweep can run on: local threads, or a Dask cluster."""

import asyncio
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from types import ModuleType

from nexting import checks
from nexting.cores import usable_cores
from nexting.errors import InputError
from nexting.extras import require

MAX_WORKERS = 1024
_CONNECT_TIMEOUT = 4  # seconds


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


def share(executor: Executor, data: object) -> object:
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
