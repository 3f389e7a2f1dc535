"""The executors that a study can run on: local threads, or a Dask cluster."""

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
_PATIENCE = 4  # seconds


@contextmanager
def open_executor(
    workers: int | None, scheduler: str | None, executor: Executor | None = None
) -> Iterator[Executor]:
    """Yield the one that was chosen, or else a thread for each core."""
    choices = {"workers": workers, "scheduler": scheduler, "executor": executor}
    if len(given := [name for name, choice in choices.items() if choice is not None]) > 1:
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
    if (client := getattr(executor, "_client", None)) is None:
        return data
    # Scattered data dies with the worker that holds it. A task's result can be made again.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_itself, data), pure=False)


def _itself(data: object) -> object:
    return data


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    distributed = require("distributed", "dask", "a scheduler")
    malformed = InputError(f"scheduler is {address!r}; give an address like tcp://HOST:8786")
    if not isinstance(address, str) or not address.strip():
        raise malformed
    try:
        with ThreadPoolExecutor(1) as thread:  # The caller's own may be running an event loop.
            thread.submit(asyncio.run, _shake_hands(distributed, address)).result()
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except OSError as error:
        raise InputError(
            f"no Dask scheduler answered at {address} within {_PATIENCE} s; "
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


async def _shake_hands(distributed: ModuleType, address: str) -> None:
    """A client's timeout covers connecting. It would wait for ever on a port that stays silent."""
    security = distributed.Security().get_connection_args("client")
    connection = await asyncio.wait_for(distributed.comm.connect(address, **security), _PATIENCE)
    await connection.close()
